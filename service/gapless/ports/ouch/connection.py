"""One OUCH client: its packets in, its account's reports out, and its end."""

from __future__ import annotations

from functools import partial
from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain import keys, kinds
from gapless.domain.codecs import commands, reports
from gapless.entry import session as states
from gapless.entry.connections import Connections
from gapless.entry.session import Ending
from gapless.ports.ouch import replies
from gapless.ports.ouch.long_replies import Directory, LongReply, OpenOrders
from gapless.ports.ouch.replay import UNSENT_BYTES, Replay
from gapless.ports.ouch.requests import OuchSession, Requests, UnanswerableError, check_short
from gapless_protocol import codes, mold, notices, soup
from gapless_protocol.codecs import ouch
from gapless_protocol.reorder import NEVER
from gapless_protocol.soup_server import END_OF_SESSION, ProtocolError, SoupServer, Transport

CHANNEL: Final = "ouch"
TIMER_STEP_NS: Final = 100_000_000


@final
class OuchConnection(OuchSession):
    def __init__(
        self, shared: Connections, transport: Transport, peer: str, requests: Requests, partition_port_step: i64
    ) -> None:
        super().__init__(shared, transport, CHANNEL, peer)
        self.requests: Final = requests
        self.partition_port_step = partition_port_step
        self.soup: Final = SoupServer(transport, shared.partition.now_ns)
        self.wanted_session = ""
        self.wanted_message: i64 = 0
        self.replay: Replay | None = None  # new messages wait in `out` until it is done
        self.long_reply: LongReply | None = None
        self.is_listing = False  # requests wait from a query for open orders or the directory to the end of its reply
        self.out: Final = BytesWriter()
        self.has_directory = False
        self.heard_ahead_seq: i64 = 0

    def receive(self, data: bytes) -> None:
        self.soup.receive(data, self.read_ns)
        self.requests.lookahead.over(self.soup.inbox)

    def use_transport(self, transport: Transport) -> None:
        self.transport = self.soup.transport = transport

    def on_timer(self) -> None:
        now_ns, idle_ms = self.partition.now_ns, self.partition.settings.idle_timeout_ms
        if now_ns - self.heard_ns > idle_ms * 1_000_000 and not self.stalled:
            self.drop("idle", f"the client was silent for {idle_ms} ms")
        else:
            self.soup.keep_alive(now_ns, TIMER_STEP_NS)
            self.on_writable()

    def on_writable(self) -> None:
        if self.replay is not None:
            self.replay.advance()
        elif self.long_reply is not None:
            self.note_output()

    def objection(self) -> str:
        ledger = self.partition.ledger
        if self.wanted_session in ("", ledger.last_session if self.reads_past else ledger.session):
            return ""
        return f"{notices.OTHER_SESSION}{ledger.session}, not {self.wanted_session!r}"

    def on_opened(self) -> None:
        self.count_login()
        if self.reads_past or 0 < self.wanted_message <= self.stream.sent:
            self.wanted_message = max(self.wanted_message, 1)
            self.replay = Replay(self.partition, self, self.soup, self.wanted_message, self._on_replayed)
            self.replay.start()
        else:
            self.wanted_message = self.stream.sent + 1
        name = self.wanted_session or self.partition.ledger.session
        self.soup.send(soup.login_accepted(name, self.wanted_message), self.partition.now_ns)

    def on_report(self, kind: i64, data: bytes, at: i64) -> None:
        if kinds.is_aside(kind) or self.partition.ledger.seq <= self.heard_ahead_seq:
            return
        replies.write_reply(self.out, data, at, self.partition.ledger.id_base)
        self.note_output()
        if kind == kinds.REJECTED:
            self.rejections += 1

    def hear_ahead(self, data: bytes) -> bool:
        """Stops at the first report that could end a session or call back, so the messages keep their order."""
        partition = self.partition
        if self.state != states.OPEN or self.reads_past or self.is_listing or partition.in_flight.callbacks:
            return False
        seq, before, route = partition.ledger.seq, len(self.out), self.route()
        at: i64 = 0
        while at < len(data) and _is_usual(reports.header_kind(data, at)):
            if reports.header_stream(data, at) == route:
                replies.write_reply(self.out, data, at, partition.ledger.id_base)
            seq += 1
            at = mold.block_end(data, at)
        self.heard_ahead_seq = seq
        return len(self.out) > before

    def on_ended(self, ending: Ending, cause: str) -> None:
        self.count_ending(ending, cause)
        if not self.is_logged_in:
            code = codes.NOT_AUTHORIZED if ending is Ending.DENIED else codes.SESSION_UNAVAILABLE
            self._finish(soup.login_rejected(code, cause))
        elif ending is Ending.DISPLACED and self.replay is None and not self.partition.ledger.day_open:
            self._finish(END_OF_SESSION)
            return  # the timer closes it later: some clients hang if the socket closes right behind this packet
        else:
            self._finish(soup.debug(cause))
        self.transport.close()

    def tell_outcome(self, order_id: i64) -> None:
        self.partition.in_flight.when_answered(partial(self._tell_outcome, order_id))

    def write_output(self) -> None:
        if self.replay is None:
            if self.long_reply is not None:
                self._write_page(self.long_reply)
            self._write_output()

    def held_bytes(self) -> i64:
        return len(self.out)

    def overdue_bytes(self) -> i64:
        return self.unsent_bytes() if self.replay is None else self.held_bytes()

    def work(self) -> bool:
        try:
            return self._work_packets()
        except ProtocolError as error:
            self.drop("protocol", str(error))
            return True

    def finish(self, cause: str) -> None:
        self._finish(soup.debug(cause) if cause else b"")

    def _work_packets(self) -> bool:
        server, throttle = self.soup, self.partition.throttle
        while self.state == states.OPEN or self.state == states.NEW:
            kind = server.peek()
            if kind == 0:
                return True
            if not throttle.take_turn(self):
                return False
            if kind == codes.UNSEQUENCED and not self.reads_past:
                if self.is_listing:
                    return False
                if not throttle.admits(self) and not (throttle.admits_live_cancel(self) and self._is_live_cancel()):
                    return False
                if not self._take(server.inbox, server.payload_at(), server.end):
                    return False
                self.count_message()
            elif kind == codes.LOGIN_REQUEST:
                self._log_in(server.login())
            elif kind == codes.LOGOUT:
                if self.in_flight or self.is_listing:
                    return False  # its last requests are answered first
                self.close("")
            server.consume()
        return len(server.inbox) == 0

    def _is_live_cancel(self) -> bool:
        data, at = self.soup.inbox, self.soup.payload_at()
        if data[at] != ouch.CANCEL or self.soup.end - at < ouch.CANCEL_SIZE or ouch.cancel_quantity(data, at):
            return False
        return self.partition.sender.find_own(self, ouch.cancel_ref(data, at)) is not None

    def _take(self, data: bytes, at: i64, end: i64) -> bool:
        kind: i64 = data[at]
        try:
            if not _is_own_query(kind):
                return self.requests.take(self, data, at, end)
            check_short(data, at, end, ouch.BALANCE_QUERY_SIZE)
        except UnanswerableError as error:
            self.out.write(soup.debug(str(error)))
            self.wake()
            return True
        # One at a time, because a reply can be long.
        if self.in_flight:
            return False
        in_flight = self.partition.in_flight
        in_flight.begin(self, kinds.MARK, commands.HEADER_SIZE)
        if kind == ouch.BALANCE_QUERY:
            in_flight.when_answered(self._tell_balances)
        elif kind == ouch.DIRECTORY_QUERY:
            self.is_listing = True
            in_flight.when_answered(self._tell_directory)
        else:
            self.is_listing = True
            in_flight.when_answered(partial(self._tell_orders, kind))
        return True

    def _tell_outcome(self, order_id: int, answer: bytes) -> None:
        replies.write_outcome(self.out, order_id, answer)
        self.note_output()

    def _tell_orders(self, query: int, answer: bytes) -> None:
        if self.state == states.OPEN:
            ledger = self.partition.young_orders.build_all()
            self.long_reply = OpenOrders(ledger, self.attachment.account, self.key_number, query)
            self.note_output()

    def _write_page(self, reply: LongReply) -> None:
        if self.transport.get_write_buffer_size() > UNSENT_BYTES:
            return
        before = len(self.out)
        if reply.write_page(self.out):
            self.partition.services.call_soon(self.note_output)
        else:
            self.long_reply, self.is_listing = None, False
        self.partition.throttle.charge_reply(self, len(self.out) - before)

    def _tell_balances(self, answer: bytes) -> None:
        before = len(self.out)
        replies.write_balances(self.out, self.partition.ledger, self.attachment.account)
        self.partition.throttle.charge_reply(self, len(self.out) - before)
        self.note_output()

    def _tell_directory(self, answer: bytes) -> None:
        if self.state == states.OPEN:
            self.has_directory = True
            self.long_reply = reply = Directory(self.partition.ledger, self.partition_port_step)
            self._write_page(reply)  # a short one ends before any later report
            self.note_output()

    def _log_in(self, login: soup.Login) -> None:
        if login.session == codes.SIDE_SESSION_NAME:
            self.key_number = keys.SIDE_SESSION
            self.takes_over = self.displaces = False
        else:
            self.wanted_session = login.session
            self.reads_past = login.session != "" and login.session == self.partition.ledger.last_session
        self.wanted_message = min(login.sequence, NEVER)
        self.customer = login.customer
        self.log_in(login.username, login.password)

    def _on_replayed(self, failure: str) -> None:
        if self.reads_past and failure:
            self.close(f"{notices.OTHER_SESSION}{self.partition.ledger.session}; of the last, {failure}")
        elif self.reads_past:
            self.end_session()
            self._finish(END_OF_SESSION)  # the timer closes it later
        elif failure:
            self.shared.gateway.close(self, Ending.UNAVAILABLE, failure)
        else:
            self.replay = None
            self.note_output()

    def _finish(self, last_words: bytes) -> None:
        if self.replay is None:
            self._write_output()
        if last_words:
            self.soup.send(last_words, self.partition.now_ns)
        self.replay = self.long_reply = None
        self.soup.discard_input()

    def _write_output(self) -> None:
        if len(self.out):
            self.soup.send(self.out.getvalue(), self.partition.now_ns)
            self.out.truncate(0)


def _is_usual(report: i64) -> bool:
    return report == kinds.ACCEPTED or report == kinds.CANCELED or report == kinds.EXECUTED or report == kinds.REPLACED


def _is_own_query(kind: i64) -> bool:
    """OUCH's own messages have capital letters."""
    return kind > 0x60 and kind in (
        ouch.BALANCE_QUERY,
        ouch.DIRECTORY_QUERY,
        ouch.ORDERS_QUERY,
        ouch.ACCOUNT_ORDERS_QUERY,
    )
