"""One FIX client. The connection is its session on partition 0, and has another on each further partition."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Final, final

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.entry import session as states
from gapless.entry.connections import Connection, Connections
from gapless.entry.session import Ending, Session
from gapless.ports.fix import acceptor
from gapless.ports.fix.acceptor import Acceptor, Logon
from gapless.ports.fix.executions import has_message
from gapless.ports.fix.numbering import Numbering, last_number
from gapless.ports.fix.pacing import FREE_STEPS, SESSION_MESSAGE_STEPS, Paces
from gapless.ports.fix.pages import Source
from gapless.ports.fix.requests import Requests
from gapless.ports.fix.resend import Resend
from gapless.ports.fix.status import HEARTBEAT, Answers
from gapless_protocol.fix import tags
from gapless_protocol.fix.writer import Draft, Writer, field
from gapless_protocol.soup_server import Transport

COMP_ID: Final = b"GAPLESS"
CHANNEL: Final = "fix"
PACED_BYTES: Final = 65_536  # with more unsent, whatever the journal or the ledger can give later waits
PAGE_BYTES: Final = 4 << 20  # of messages, that one page of the journal can make
SAVE_NS: Final = 1_000_000_000
ENDING_NS: Final = 3_000_000_000  # for the last messages to get their numbers
RESEND_CREDITS: Final = 16
DAY_IS_OVER: Final = "the trading day has ended"
DAY_ENDED: Final = Draft(b"5", field(tags.TEXT, DAY_IS_OVER))
NO_MORE: Final = Draft(b"", b"")
NO_WRITER: Final = Writer(b"", b"")  # until a Logon names the client


@final
class FixConnection(Connection):
    """`utc_ns` is the clock of SendingTime."""

    def __init__(
        self, shared: Connections, transport: Transport, peer: str, requests: Requests, utc_ns: Callable[[], int]
    ) -> None:
        super().__init__(shared, transport, CHANNEL, peer)
        self.key_kind, self.displaces = CHANNEL, False
        self.requests = requests
        self.utc_clock = utc_ns
        self.utc_ns: i64 = 0
        self.acceptor = Acceptor(COMP_ID, requests.message, shared.partition.now_ns)
        self.writer = NO_WRITER
        self.sources = [Source(self.partition, self, self.wake)]
        self.numbering: Numbering | None = None  # from each Logon that is accepted
        self.is_sending = False  # the answer to the Logon has gone out
        self.resend: Iterator[bool] | None = None
        self.answers: Answers | None = None  # to a request that has many; no other is read meanwhile
        self.is_paced = False  # the next message waits for the budget
        self.paces = Paces()  # the account's, once it is known
        self.rested_ns: i64 = 0  # until when the next message waits, if it does
        self.is_day_over = False  # on a further partition
        self.is_denied = False
        self.saved_ns: i64 = 0
        self.ending_ns: i64 = 0

    def receive(self, data: bytes) -> None:
        self._read_clock()
        self.acceptor.receive(data, self.read_ns, self.utc_ns)

    def work(self) -> bool:
        is_done = self._work_messages()
        if self.acceptor.state == acceptor.ENDED or len(self.acceptor.drafts):
            if self.stalled:  # then a flush is under way, and to ask for another would spin
                self.note_output()
            else:
                self.wake()
        return is_done

    def on_opened(self) -> None:
        for partition in self.shared.gateway.partitions[1:]:
            self.sources.append(Source(partition, FurtherSession(self), self.wake))
        for source in self.sources[1:]:
            self.shared.gateway.join(source.partition, source.session, self)
        self.on_session_opened()

    def on_session_opened(self) -> None:
        if all(source.session.state == states.OPEN for source in self.sources) and not self.is_logged_in:
            self.count_login()
            self.paces = self.requests.paces.setdefault(self.account_number, self.paces)
            self._accept()

    def on_report(self, kind: i64, data: bytes, at: i64) -> None:
        numbering = self.numbering
        if numbering is None:
            return
        if self.hears_account and not self.sources[0].is_own(data, at):
            numbering.relays[0].hear(data, at)
        elif self.is_sending:  # or else the client will find a gap, and ask for it
            if not self.has_output:
                self._read_clock()
                self.note_output()
            if has_message(kind):
                self.requests.executions.write(self.writer, last_number(self.stream), False, self, data, at)
            elif kind == kinds.DAY_EVENT and self.acceptor.state == acceptor.ACTIVE:
                self.writer.write(DAY_ENDED, last_number(self.stream))
            else:
                self.writer.write(HEARTBEAT, last_number(self.stream))
            if kind == kinds.REJECTED:
                self.rejections += 1

    def on_ended(self, ending: Ending, cause: str) -> None:
        self.count_ending(ending, cause)
        self.is_denied = ending is Ending.DENIED
        self.finish(cause)
        self.transport.close()

    def on_session_ended(self, cause: str, is_day_over: bool) -> None:
        """On a further partition."""
        if is_day_over and self.is_sending:
            self.is_day_over = True
            self.log_out(DAY_IS_OVER)
        else:
            self.partition.services.call_soon(lambda: self.shared.gateway.close(self, Ending.DISPLACED, cause))

    def on_timer(self) -> None:
        now_ns, session, numbering = self.partition.now_ns, self.acceptor, self.numbering
        session.heard_ns = now_ns if self.stalled else self.heard_ns
        is_answering = len(session.drafts) > 0
        session.on_timer(now_ns)
        if session.state == acceptor.ACTIVE and not is_answering:
            for draft in session.drafts:
                self.send(draft)
            session.drafts.clear()
        if session.state == acceptor.ENDED:
            self.ending_ns = self.ending_ns or now_ns
            if now_ns - self.ending_ns > ENDING_NS:
                self._end()
        elif numbering is not None and len(self.sources) > 1 and now_ns - self.saved_ns >= SAVE_NS:
            self.saved_ns = now_ns
            if numbering.is_idle():
                numbering.save(session.next_in, False)
        self.note_output()

    def on_writable(self) -> None:
        self.note_output()

    def write_output(self) -> None:
        numbering = self.numbering
        self._write()
        if numbering is not None and (numbering.has_relays or numbering.draft_bytes or self._has_work()):
            self._advance(numbering)
            self._write()
        if (
            self.acceptor.state == acceptor.ENDED
            and not self.acceptor.drafts
            and (numbering is None or numbering.is_idle())
        ):
            self._end()

    def held_bytes(self) -> i64:
        return i64(0) if self.numbering is None else self.numbering.draft_bytes

    def overdue_bytes(self) -> i64:
        return self.unsent_bytes() - PAGE_BYTES

    def close(self, cause: str) -> None:
        if self.numbering is not None and self.state == states.OPEN:
            self.numbering.save(self.acceptor.next_in, True)
        self.is_client = not self.is_day_over  # the end of the day is no disconnect
        super().close(cause)

    def finish(self, cause: str) -> None:
        logon = self.acceptor.logon
        if not self.is_logged_in and logon is not None and cause and self.acceptor.client_comp_id:
            self._refuse(logon, cause)
        self._write()
        self.acceptor.end(cause)
        self.resend = self.answers = None
        self.requests.leave(self)
        if len(self.sources) > 1:
            self.partition.services.call_soon(self._close_further_sessions)

    def send(self, draft: Draft) -> None:
        """One that answers no request of the moment."""
        if self.numbering is not None and self.acceptor.state == acceptor.ACTIVE:
            self.numbering.add_unasked(draft)
            self.wake()

    def log_out(self, cause: str) -> None:
        self.acceptor.log_out(cause)
        self.wake()

    def _refuse(self, logon: Logon, cause: str) -> None:
        """QuickFIX counts any Logout, and would then never ask for the report that has that number.

        No report is number 1. A client that is further on gets a Reject instead, which it drops as a duplicate.
        """
        self.writer = Writer(COMP_ID, self.acceptor.client_comp_id)
        self._read_clock()
        if logon.resets or (self.is_denied and logon.number == 1):
            self.writer.write(Draft(b"5", field(tags.TEXT, cause)), 1)
        elif self.is_denied:
            fields = field(45, logon.number) + field(tags.TEXT, cause) + field(372, "A")
            self.writer.write(Draft(b"3", fields), 1, self.utc_ns)

    def _work_messages(self) -> bool:
        session, throttle = self.acceptor, self.partition.throttle
        while session.state != acceptor.ENDED:
            if (not self.is_sending or self._has_work()) and not self._catch_up():
                return not self.is_sending and len(session.inbox) == session.at
            if self.rested_ns > self.partition.now_ns:
                return False
            event = session.next_event()
            if event != acceptor.APPLICATION:
                self._rest(session.steps + (i64(SESSION_MESSAGE_STEPS) if event else i64(0)))
            elif session.steps > FREE_STEPS:  # each time that it is offered
                self._rest(session.steps - FREE_STEPS)
            if event == acceptor.NOTHING:
                return True
            if event == acceptor.APPLICATION:
                if not throttle.take_turn(self) or not self._take():
                    return False
                self.count_message()
                continue
            if event == acceptor.LOGON:
                self.log_in(
                    session.client_comp_id.decode("latin-1"), session.message.text(tags.PASSWORD).decode("latin-1")
                )
            elif event == acceptor.RESEND:
                self._begin_resend(session.resend_first, session.resend_last)
            elif event == acceptor.RESET:
                self.wake()
            if not throttle.take_turn(self):
                return False
        return True

    def _rest(self, steps: i64) -> None:
        if steps:
            self.rested_ns = self.paces.reading.charge(steps, self.partition.now_ns)

    def _take(self) -> bool:
        numbering = self.numbering
        assert numbering is not None
        if self.requests.is_order():
            return self.requests.take_order(self.acceptor, numbering, self.utc_ns)
        if not self.partition.throttle.admits(self) or self.in_flight or not numbering.is_answered_elsewhere():
            return False
        self.partition.throttle.charge(self, 1)
        self.answers = self.requests.take_query(self, self.acceptor, numbering)
        self.wake()
        return True

    def _has_work(self) -> bool:
        """That comes before the next message is read."""
        return (
            len(self.acceptor.drafts) > 0
            or self.is_paced
            or self.resend is not None
            or self.answers is not None
            or self.acceptor.state == acceptor.LOGGING_ON
        )

    def _catch_up(self) -> bool:
        """Returns whether the next message may be read. One that drew an answer has cost a credit."""
        numbering, throttle = self.numbering, self.partition.throttle
        if numbering is None or not self.is_sending:
            return self.state == states.NEW
        if self.acceptor.drafts and self.acceptor.state == acceptor.ACTIVE:
            throttle.charge(self, len(self.acceptor.drafts))
            self._pass_drafts(numbering)
            self.is_paced = True
            self.wake()
        self.is_paced = self.is_paced and not (throttle.admits(self) and numbering.draft_bytes < PACED_BYTES)
        return not self._has_work()

    def _pass_drafts(self, numbering: Numbering) -> None:
        """A Logout waits for the answers of every partition."""
        if self.acceptor.state == acceptor.ACTIVE or all(each.session.in_flight == 0 for each in self.sources[1:]):
            for draft in self.acceptor.drafts:
                numbering.add(draft)
            self.acceptor.drafts.clear()

    def _accept(self) -> None:
        logon = self.acceptor.logon
        assert logon is not None
        if self.writer is NO_WRITER:
            self.writer = Writer(COMP_ID, self.acceptor.client_comp_id)
        self._read_clock()
        self.is_sending, self.resend, self.answers = False, None, None
        self.numbering = Numbering(
            self.sources, self.writer, self.requests.executions, logon, self.utc_ns, self.paces.marks, self._on_marked
        )
        self.acceptor.accept(self.numbering.next_in)
        self._pass_drafts(self.numbering)
        self.wake()

    def _on_marked(self, first_number: int) -> None:
        """Its messages are about to be written."""
        self._read_clock()
        self.note_output()
        logon = self.acceptor.logon
        if not self.is_sending and logon is not None:
            self.is_sending = True
            if 0 < logon.next_expected < first_number and self.acceptor.state == acceptor.ACTIVE:
                self._begin_resend(logon.next_expected, first_number)

    def _begin_resend(self, first: i64, last: i64) -> None:
        sent = last_number(self.stream)
        self.partition.throttle.charge(self, RESEND_CREDITS)
        if first <= sent:
            last = min(last or sent, sent)
            self.resend = Resend(self.sources, self.writer, self.requests.executions, first, last).steps()
            self.wake()

    def _advance(self, numbering: Numbering) -> None:
        has_room = self.transport.get_write_buffer_size() < PACED_BYTES
        session = self.acceptor
        self._pass_drafts(numbering)
        is_quiet = numbering.is_idle() and self.in_flight == 0 and numbering.is_answered_elsewhere()
        if session.state == acceptor.LOGGING_ON and is_quiet and not session.drafts:
            self._accept()
            return
        if self.resend is not None and has_room:
            self._read_clock()
            if not next(self.resend, False):
                self.resend = None
                self.wake()
        while self.answers is not None and has_room and numbering.draft_bytes < PACED_BYTES:
            answer = next(self.answers, NO_MORE)
            if answer is None:
                break
            if answer is NO_MORE:
                self.answers = None
            else:
                numbering.add(answer)
        numbering.advance(session.next_in, has_room)

    def _write(self) -> None:
        if len(self.writer.out):
            self.acceptor.sent_ns = self.partition.now_ns
            data = self.writer.take()
            if not self.transport.is_closing():
                self.transport.write(data)

    def _end(self) -> None:
        cause = self.acceptor.cause
        if cause:
            self.username = self.username or self.acceptor.client_comp_id.decode("latin-1")
            self.drop("idle" if self.acceptor.has_timed_out else "protocol", cause)
        else:
            self.close("")

    def _close_further_sessions(self) -> None:
        for source in self.sources[1:]:
            self.shared.gateway.close(source.session)

    def _read_clock(self) -> None:
        clock = self.utc_clock  # called as a method, it would be looked up by name
        self.utc_ns = clock()
        self.writer.set_time(self.utc_ns)


@final
class FurtherSession(Session):
    def __init__(self, connection: FixConnection) -> None:
        super().__init__(CHANNEL, connection.peer)
        self.connection = connection

    def on_opened(self) -> None:
        self.is_client = False  # only the connection's own end is a disconnect
        self.connection.on_session_opened()

    def on_report(self, kind: i64, data: bytes, at: i64) -> None:
        numbering = self.connection.numbering
        if numbering is not None:
            numbering.relays[self.partition_index].hear(data, at)

    def on_ended(self, ending: Ending, cause: str) -> None:
        ledger = self.connection.sources[self.partition_index].partition.ledger
        self.connection.on_session_ended(cause, not ledger.day_open)
