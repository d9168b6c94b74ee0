"""One OUCH client: its packets in, its account's reports out, and its end."""

from __future__ import annotations

from typing import Final, final

from librt.strings import BytesWriter
from librt.vecs import append, vec
from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.codecs import commands
from gapless.domain.order import order_key
from gapless.entry import session as states
from gapless.entry.gateway import Gateway
from gapless.entry.partition import Partition
from gapless.entry.session import Ending
from gapless.ports.ouch import replies
from gapless.ports.ouch.replay import Replay
from gapless.ports.ouch.requests import OuchSession, Requests, UnanswerableError, check_short
from gapless_protocol import codes, soup
from gapless_protocol.codecs import ouch
from gapless_protocol.reorder import NEVER
from gapless_protocol.soup_server import END_OF_SESSION, ProtocolError, SoupServer, Transport

CHANNEL: Final = "ouch"
PARTIAL_READ_BYTES: Final = 250_000  # uvloop reads a socket on and on only while each read fills its buffer


@final
class Connections:
    """What the connections of one port share."""

    def __init__(self, gateway: Gateway, partition: Partition, partition_port_step: i64) -> None:
        self.gateway = gateway
        self.partition = partition
        self.partition_port_step = partition_port_step
        self.requests = Requests(partition)
        self.max_unsent: i64 = partition.settings.max_unsent_kb * 1024
        self.all: dict[Connection, None] = {}  # a dict, for its order; until the socket is gone
        self.anonymous: dict[Connection, None] = {}
        self.with_output = vec[Connection]()
        self.stalled: list[Connection] = []
        self.messages: i64 = 0
        self.logins: i64 = 0
        self.disconnects: dict[str, int] = dict.fromkeys(("slow", "idle", "protocol", "limit", "login", "engine"), 0)


@final
class Connection(OuchSession):
    def __init__(self, shared: Connections, transport: Transport, peer: str) -> None:
        super().__init__(CHANNEL, peer)
        self.shared = shared
        self.partition = shared.partition
        self.soup = SoupServer(transport, shared.partition.now_ns)
        self.since_ns = shared.partition.now_ns  # when it connected, or began to close
        self.wanted_session = ""
        self.wanted_message: i64 = 0
        self.is_logged_in = False  # or was
        self.replay: Replay | None = None  # new messages wait in `out` until it is done
        self.out = BytesWriter()
        self.has_output = False
        self.stalled = False  # reading is paused until the inbox can be worked
        self.has_directory = False
        self.messages: i64 = 0
        self.rejections: i64 = 0

    def on_data(self, data: bytes, now_ns: i64) -> None:
        if self.state == states.CLOSED:
            return
        self.partition.now_ns = now_ns
        self.read_ns = now_ns
        self.soup.receive(data, now_ns)
        if len(data) < PARTIAL_READ_BYTES and self.turn_left > 0:
            self.start_turn()
        if not self.stalled and not self.work():
            self.stalled = True
            self.soup.transport.pause_reading()
            self.shared.stalled.append(self)

    def on_writable(self) -> None:
        if self.replay is not None:
            self.replay.advance()

    def on_closed(self) -> None:
        """Its socket is gone."""
        self.close(b"")
        self.shared.all.pop(self, None)

    def objection(self) -> str:
        session = self.partition.ledger.session
        return "" if self.wanted_session in ("", session) else f"the session is {session}, not {self.wanted_session!r}"

    def on_opened(self) -> None:
        self.shared.logins += 1
        self.is_logged_in = True
        self.read_ns = self.soup.heard_ns = self.partition.now_ns
        if 0 < self.wanted_message <= self.stream.sent:
            self.replay = Replay(self.partition, self, self.soup, self.wanted_message, self._on_replayed)
            self.replay.start()
        else:
            self.wanted_message = self.stream.sent + 1
        self.soup.send(soup.login_accepted(self.partition.ledger.session, self.wanted_message), self.partition.now_ns)

    def on_report(self, kind: i64, data: bytes, at: i64) -> None:
        if kinds.is_aside(kind):
            return
        replies.write_reply(self.out, data, at)
        self.note_output()
        if kind == kinds.REJECTED:
            self.rejections += 1

    def on_ended(self, ending: Ending, cause: str) -> None:
        if ending is Ending.DISPLACED:
            self._log("client displaced", cause)
        else:
            self.shared.disconnects["login"] += 1
            self._log("client disconnected" if self.is_logged_in else "login refused", cause)
        if not self.is_logged_in:
            code = codes.NOT_AUTHORIZED if ending is Ending.DENIED else codes.SESSION_UNAVAILABLE
            self._finish(soup.login_rejected(code, cause))
        elif ending is Ending.DISPLACED and self.replay is None and not self.partition.ledger.day_open:
            self._finish(END_OF_SESSION)
            return  # the timer closes it later: some clients hang if the socket closes right behind this packet
        else:
            self._finish(soup.debug(cause))
        self.soup.transport.close()

    def note_output(self) -> None:
        if not self.has_output:
            self.has_output = True
            self.shared.with_output = append(self.shared.with_output, self)

    def flush(self) -> None:
        self.has_output = False
        if self.state == states.CLOSED:
            return
        unsent: i64 = len(self.out)
        if self.replay is None:
            self._write_output()
            unsent = self.soup.transport.get_write_buffer_size()
        if unsent > self.shared.max_unsent:
            self.drop("slow", f"the client left more than {self.shared.max_unsent} bytes unread")
            self.soup.transport.abort()

    def work(self) -> bool:
        """Takes the packets that have come. Returns False if one has to wait."""
        try:
            return self._work_packets()
        except ProtocolError as error:
            self.drop("protocol", str(error))
            return True

    def drop(self, reason: str, cause: str) -> None:
        """Closes it for a fault of its own."""
        self.shared.disconnects[reason] += 1
        self._log("client disconnected", cause)
        self.close(soup.debug(cause))

    def close(self, last_words: bytes) -> None:
        if self.state != states.CLOSED:
            self.shared.gateway.close(self)
            self._finish(last_words)
            self.soup.transport.close()

    def _work_packets(self) -> bool:
        server, throttle = self.soup, self.partition.throttle
        while self.state == states.OPEN or self.state == states.NEW:
            kind = server.peek()
            if kind == 0:
                return True
            if not throttle.take_turn(self):
                return False
            if kind == codes.UNSEQUENCED:
                if not throttle.admits(self) and not (throttle.admits_live_cancel(self) and self._is_live_cancel()):
                    return False
                if not self._take(server.inbox, server.payload_at(), server.end):
                    return False
                self.messages += 1
                self.shared.messages += 1
            elif kind == codes.LOGIN_REQUEST:
                self._log_in(server.login())
            elif kind == codes.LOGOUT:
                if self.in_flight:
                    return False  # its last orders are answered first
                self.close(b"")
            server.consume()
        return len(server.inbox) == 0

    def _is_live_cancel(self) -> bool:
        data, at = self.soup.inbox, self.soup.payload_at()
        if data[at] != ouch.CANCEL or self.soup.end - at < ouch.CANCEL_SIZE or ouch.cancel_quantity(data, at):
            return False
        return self.attachment.account.order(order_key(self.key_number, ouch.cancel_ref(data, at))) is not None

    def _take(self, data: bytes, at: i64, end: i64) -> bool:
        kind: i64 = data[at]
        try:
            if kind != ouch.BALANCE_QUERY and kind != ouch.DIRECTORY_QUERY:
                return self.shared.requests.take(self, data, at, end)
            check_short(data, at, end, ouch.BALANCE_QUERY_SIZE)
        except UnanswerableError as error:
            self.out.write(soup.debug(str(error)))
            if not self.has_output:
                self.partition.services.call_soon(self.note_output)  # no report will come to cause a flush
            self.note_output()
            return True
        # One at a time, because a reply can be long.
        if self.in_flight:
            return False
        in_flight = self.partition.in_flight
        in_flight.begin(self, kinds.MARK, commands.HEADER_SIZE)
        in_flight.when_answered(self._tell_balances if kind == ouch.BALANCE_QUERY else self._tell_directory)
        return True

    def _tell_balances(self, answer: bytes) -> None:
        before = len(self.out)
        replies.write_balances(self.out, self.partition.ledger, self.attachment.account)
        self.partition.throttle.charge_reply(self, len(self.out) - before)
        self.note_output()

    def _tell_directory(self, answer: bytes) -> None:
        before = len(self.out)
        replies.write_directory(self.out, self.partition.ledger, self.shared.partition_port_step)
        self.partition.throttle.charge_reply(self, len(self.out) - before)
        self.has_directory = True
        self.note_output()

    def _log_in(self, login: soup.Login) -> None:
        self.shared.anonymous.pop(self, None)
        self.username = login.username
        self.wanted_session = login.session
        self.wanted_message = min(login.sequence, NEVER)
        self.shared.gateway.log_in(self.partition, self, login.password)

    def _on_replayed(self, failure: str) -> None:
        if failure:
            self.shared.gateway.close(self, Ending.UNAVAILABLE, failure)
        else:
            self.replay = None
            self.note_output()

    def _finish(self, last_words: bytes) -> None:
        if self.replay is None:
            self._write_output()
        if last_words:
            self.soup.send(last_words, self.partition.now_ns)
        self.shared.anonymous.pop(self, None)
        self.since_ns = self.partition.now_ns
        self.replay = None
        self.soup.discard_input()

    def _write_output(self) -> None:
        if len(self.out):
            self.soup.send(self.out.getvalue(), self.partition.now_ns)
            self.out.truncate(0)

    def _log(self, event: str, cause: str) -> None:
        self.partition.services.log(event, self.peer, self.username, cause)
