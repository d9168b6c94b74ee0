"""The gateway without its sockets: clients' bytes and reports in, commands and clients' bytes out.

After any call the shell calls `flush`, then sends what the outbox holds.
"""

from typing import Final, final

from mypy_extensions import i64

from gapless.config.settings import GatewaySettings
from gapless.domain import changes, commands, kinds
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger
from gapless.domain.states import Position
from gapless.entry import connection as states
from gapless.entry import flights
from gapless.entry.connection import Connection, Port, Wire
from gapless.entry.flights import Flights
from gapless.entry.login import Logins
from gapless.entry.sessions import Sessions
from gapless.ports.ouch import replies
from gapless.ports.ouch.intake import Intake, ProtocolError
from gapless.ports.ouch.replay import Replays
from gapless_protocol import codes, mold, soup
from gapless_protocol.codecs import soup as framing
from gapless_protocol.reorder import Sink

MAX_PACKET_BYTES: Final = 1_024  # of any type but Debug


@final
class Gateway(Sink):
    def __init__(self, ledger: Ledger, source: i64, port: Port, settings: GatewaySettings) -> None:
        self.ledger = ledger
        self.source = source
        self.port = port
        self.flights = Flights(source)
        self.outbox = self.flights.outbox
        self.sessions = Sessions(ledger, self.flights, port, settings)
        self.intake = Intake(ledger, self.flights)
        self.logins = Logins(self.sessions)
        self.replays = Replays(self.sessions)
        self.rejections: dict[int, int] = {}  # by reason
        self.messages: i64 = 0
        self.partition_port_step: i64 = 0  # for the directory; the shell sets it
        self.flights.add_for_shell(commands.change(changes.Joined("gateway", settings.control)))

    def connect(self, wire: Wire, peer: str, now_ns: i64) -> Connection:
        self.sessions.now_ns = now_ns
        return self.sessions.open(wire, peer)

    def on_data(self, connection: Connection, data: bytes, now_ns: i64) -> None:
        if connection.state == states.CLOSED:
            return
        self.sessions.now_ns = now_ns
        connection.heard_ns = now_ns
        connection.inbox = connection.inbox[connection.inbox_at :] + data if len(connection.inbox) else data
        connection.inbox_at = 0
        if not connection.stalled and not self._work_inbox(connection):
            self.sessions.stall(connection)

    def on_writable(self, connection: Connection) -> None:
        self.replays.advance(connection)

    def on_closed(self, connection: Connection) -> None:
        self.sessions.forget(connection)

    def on_snapshot(self, connection: Connection, position: Position, state: bytes, at: i64 = 0) -> None:
        self.logins.on_snapshot(connection, position, state, at)

    def on_located(self, connection: Connection, after_seq: i64, sent: i64) -> None:
        if connection.state == states.REPLAYING:
            self.replays.on_located(connection, after_seq, sent)

    def on_account_page(self, connection: Connection, blocks: bytes, through_seq: i64) -> None:
        if connection.state == states.RESYNCING:
            self.logins.on_page(connection, blocks, through_seq)
        elif connection.state == states.REPLAYING:
            self.replays.on_page(connection, blocks, through_seq)

    def on_refused(self, connection: Connection, code: i64, cause: str) -> None:
        """The account service or the archiver said no."""
        if connection.state >= states.REPLAYING:
            self.sessions.drop(connection, "login", cause)
        elif connection.state != states.CLOSED:
            self.sessions.refuse(connection, code, cause)

    def withdraw(self, transfer: changes.Transfer) -> i64:
        """Checks it like an order, and returns its command's number; 0 if the check cannot be made just now."""
        connection = self.sessions.holder(transfer.account)
        if connection is None or connection.state < states.REPLAYING or not self.flights.has_room(connection):
            return 0
        balance = connection.account.balance(transfer.asset)
        amount: i64 = -transfer.amount
        fits = amount <= balance.available()
        if not fits and connection.loose_holds:
            return 0
        number = self.flights.add_for_shell(commands.change(transfer, fits))
        self.flights.reserve(balance, amount if fits else 0)
        return number

    def deliver(self, data: bytes, start: i64, end: i64, first_seq: i64) -> None:
        ledger = self.ledger
        logins = self.logins
        ready = start
        while start < end:
            if start == ready:
                ready = ledger.look_ahead(data, start, end)
            ledger.apply(data, start)
            logins.updates.put(ledger.seq, data, start)
            if len(logins.resyncing):
                logins.keep_for_resyncs(data, start)
            if reports.header_source(data, start) == self.source:
                self._on_answer(data, start)
            connection = self.sessions.holder(reports.header_account(data, start))
            if connection is not None and connection.state >= states.REPLAYING:
                self._tell(connection, data, start)
            if ledger.seq >= logins.wake_seq:
                logins.wake()
            start = mold.block_end(data, start)

    def flush(self, now_ns: i64) -> None:
        self.sessions.now_ns = now_ns
        self.sessions.flush()
        self.flights.time_acks(now_ns)
        if len(self.sessions.stalled):
            self._retry_stalled()

    def on_timer(self, now_ns: i64) -> None:
        self.sessions.now_ns = now_ns
        self.sessions.on_timer()
        self.logins.forget_finished()
        for connection in self.sessions.all:
            self.replays.advance(connection)

    def _on_answer(self, data: bytes, at: i64) -> None:
        number = reports.header_number(data, at)
        if self.outbox.is_second_join(number):
            return
        connection = self.flights.land(number)
        purpose = self.flights.purpose(number)
        if purpose <= flights.LOOSE_ORDER:
            return
        if connection is None:
            self.port.answered(number, data[at : mold.block_end(data, at)])
        elif connection.state == states.CLOSED:
            return
        elif purpose == flights.LOGIN:
            self._on_login_answer(connection, reports.header_kind(data, at) == kinds.CHANGED)
        else:
            if purpose == flights.BALANCES:
                replies.write_balances(connection.out, self.ledger, connection.account)
            else:
                replies.write_directory(connection.out, self.ledger, self.partition_port_step)
            self.sessions.note_output(connection)

    def _on_login_answer(self, connection: Connection, refused: bool) -> None:
        if refused and not connection.if_unowned:
            self.sessions.refuse(connection, codes.NOT_AUTHORIZED, "the account is suspended")
        elif refused or connection.account.owner != self.source:
            self.sessions.refuse(connection, codes.SESSION_UNAVAILABLE, "another gateway has the account")
        elif connection.is_keeper and connection.tenancy is not None:
            connection.state = states.LIVE
            connection.tenancy.on_confirmed()
        elif self.logins.has_wanted_session(connection):
            self.replays.welcome(connection)

    def _tell(self, connection: Connection, data: bytes, at: i64) -> None:
        kind = reports.header_kind(data, at)
        if kinds.is_for_client(kind):
            replies.write_reply(connection.out, data, at)
            self.sessions.note_output(connection)
            if kind == kinds.REJECTED:
                reason = int(reports.rejected_reason(data, at))
                self.rejections[reason] = self.rejections.get(reason, 0) + 1
                connection.rejections += 1
        elif connection.account.owner != self.source:
            if kind == kinds.ATTACHED:
                self.sessions.leave(connection, "the account logged in at another gateway")
            else:
                self.sessions.leave(connection, "the day or the account's access has ended")

    def _retry_stalled(self) -> None:
        """Those that got a turn go to the back."""
        waiting: list[Connection] = []
        served: list[Connection] = []
        for connection in self.sessions.stalled:
            before = connection.inbox_at
            if connection.state == states.CLOSED or self._work_inbox(connection):
                connection.stalled = False
                connection.heard_ns = self.sessions.now_ns
                if not connection.wire.is_closing():
                    connection.wire.resume_reading()
            elif connection.inbox_at == before:
                waiting.append(connection)
            else:
                served.append(connection)
        self.sessions.stalled = waiting + served

    def _work_inbox(self, connection: Connection) -> bool:
        """Returns False if something in it has to wait."""
        try:
            return self._work_packets(connection)
        except ProtocolError as error:
            self.sessions.drop(connection, "protocol", str(error))
            return True

    def _work_packets(self, connection: Connection) -> bool:
        data = connection.inbox
        size: i64 = len(data)
        at = connection.inbox_at
        while at + framing.HEADER_SIZE <= size:
            if states.ANONYMOUS < connection.state < states.REPLAYING:
                return False
            kind = framing.header_type(data, at)
            _check_header(connection, kind, framing.header_length(data, at))
            end = soup.packet_end(data, at)
            if end == 0:
                return True
            if kind == codes.UNSEQUENCED:
                if not self.flights.has_room(connection):
                    return False
                if not self.intake.take(connection, data, at + framing.HEADER_SIZE, end):
                    return False
                connection.messages += 1
                self.messages += 1
            elif kind == codes.LOGIN_REQUEST or kind == codes.LOGOUT:
                if not self._log_in_or_out(connection, kind, data[at + framing.HEADER_SIZE : end]):
                    return False
                if connection.state == states.CLOSED:
                    return True
            connection.inbox_at = at = end
        if at == size:
            connection.inbox = b""
            connection.inbox_at = 0
        return True

    def _log_in_or_out(self, connection: Connection, kind: i64, payload: bytes) -> bool:
        if kind == codes.LOGOUT:
            # The client's last orders are answered first.
            if connection.in_flight:
                return False
            self.sessions.close(connection)
            return True
        try:
            login = soup.parse_login_request(payload)
        except ValueError as error:
            raise ProtocolError(str(error)) from None
        self.logins.begin(connection, login)
        return True


def _check_header(connection: Connection, kind: i64, length: i64) -> None:
    if kind == codes.UNSEQUENCED or kind == codes.CLIENT_HEARTBEAT:
        if connection.state == states.ANONYMOUS and kind == codes.UNSEQUENCED:
            raise ProtocolError("data came before the login")
    elif kind == codes.LOGIN_REQUEST:
        if connection.state != states.ANONYMOUS:
            raise ProtocolError("a second login came on one connection")
    elif kind != codes.LOGOUT and kind != codes.DEBUG:
        raise ProtocolError(f"unknown SoupBinTCP packet type {bytes([kind])!r}")
    if length < (2 if kind == codes.UNSEQUENCED else 1) or (length > MAX_PACKET_BYTES and kind != codes.DEBUG):
        raise ProtocolError(f"a packet of type {bytes([kind])!r} cannot have length {length}")
