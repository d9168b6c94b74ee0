"""Every open connection: its output, its timers and its end."""

from typing import Final, final

from librt.vecs import append, pop, vec
from mypy_extensions import i64

from gapless.config.settings import GatewaySettings
from gapless.domain import kinds
from gapless.domain.codecs import commands
from gapless.domain.ledger import Ledger
from gapless.entry import connection as states
from gapless.entry.connection import Connection, Port, Wire
from gapless.entry.flights import LOGOUT, Flights
from gapless_protocol import codes, soup

HEARTBEAT_NS: Final = 900_000_000  # with the timer's step, still within a second
END_OF_SESSION_LINGER_NS: Final = 2_000_000_000  # some clients hang if the socket closes right behind it
ABORT_NS: Final = 5_000_000_000
HEARTBEAT: Final = soup.packet(codes.SERVER_HEARTBEAT)


@final
class Sessions:
    def __init__(self, ledger: Ledger, in_flight: Flights, port: Port, settings: GatewaySettings) -> None:
        self.ledger = ledger
        self.flights = in_flight
        self.port = port
        self.settings = settings
        self.max_unsent: i64 = settings.max_unsent_kb * 1024
        self.all: dict[Connection, None] = {}  # a dict, for its order; until the socket is gone
        self.anonymous: dict[Connection, None] = {}
        self.holders = vec[Connection | None]()  # by account number
        self.rate_credits_ns: dict[int, int] = {}  # by account, so that a new login earns no new burst
        self.with_output = vec[Connection]()
        self.stalled: list[Connection] = []
        self.now_ns: i64 = 0
        self.disconnects: dict[str, int] = dict.fromkeys(("slow", "idle", "protocol", "limit", "login"), 0)

    def open(self, wire: Wire, peer: str) -> Connection:
        connection = Connection(wire, peer, self.now_ns)
        # The oldest makes room, so that idle sockets cannot keep a real client out.
        if self.anonymous and (
            len(self.anonymous) >= self.settings.max_anonymous or len(self.all) >= self.settings.max_connections
        ):
            self.drop(next(iter(self.anonymous)), "limit", "too many connections have not logged in")
        elif len(self.all) >= self.settings.max_connections:
            self.drop(connection, "limit", f"the limit is {self.settings.max_connections} connections")
            return connection
        self.all[connection] = None
        self.anonymous[connection] = None
        return connection

    def holder(self, account: i64) -> Connection | None:
        return self.holders[account] if account < len(self.holders) else None

    def hold(self, connection: Connection) -> None:
        """From here on the ledger follows the connection's account. A connection that had it is closed."""
        number = connection.account.number
        earlier = self.holder(number)
        if earlier is not None and earlier is not connection.keeper:
            self.leave(earlier, "the account logged in again")
        while len(self.holders) <= number:
            self.holders = append(self.holders, None)
        self.holders[number] = connection
        self.ledger.put_account(number, connection.account)

    def note_output(self, connection: Connection) -> None:
        if not connection.has_output:
            connection.has_output = True
            self.with_output = append(self.with_output, connection)

    def flush(self) -> None:
        """One write for each connection."""
        while len(self.with_output):
            self.with_output, connection = pop(self.with_output)
            connection.has_output = False
            unsent: i64 = len(connection.out)
            if connection.state == states.LIVE:
                self._write_output(connection)
                unsent = connection.wire.get_write_buffer_size()
            if unsent > self.max_unsent and connection.state != states.CLOSED:
                self.drop(connection, "slow", f"the client left more than {self.max_unsent} bytes unread")
                connection.wire.abort()

    def write(self, connection: Connection, data: bytes) -> None:
        connection.wrote_ns = self.now_ns
        if not connection.wire.is_closing():
            connection.wire.write(data)

    def stall(self, connection: Connection) -> None:
        if not connection.stalled:
            connection.stalled = True
            connection.wire.pause_reading()
            self.stalled.append(connection)

    def drop(self, connection: Connection, reason: str, cause: str) -> None:
        """Closes it for a fault of its own."""
        self.disconnects[reason] += 1
        self.port.log("client disconnected", connection, cause)
        self.close(connection, soup.debug(cause))

    def refuse(self, connection: Connection, code: i64, cause: str) -> None:
        self.disconnects["login"] += 1
        self.port.log("login refused", connection, cause)
        self.close(connection, soup.login_rejected(code, cause))

    def leave(self, connection: Connection, cause: str) -> None:
        """Closes a connection that no longer has its account, so there is nothing to detach."""
        if not connection.is_keeper:
            self.port.log("client displaced", connection, cause)
        tenancy, connection.tenancy = connection.tenancy, None
        self._release(connection)
        if connection.state == states.LIVE and not self.ledger.day_open:
            self._end(connection, soup.packet(codes.END_OF_SESSION))
        elif connection.state >= states.REPLAYING:
            self.close(connection, soup.debug(cause))
        else:
            self.close(connection, soup.login_rejected(codes.SESSION_UNAVAILABLE, cause))
        if tenancy is not None:
            tenancy.on_closed(connection, True)

    def close(self, connection: Connection, last_words: bytes = b"") -> None:
        if connection.state == states.CLOSED:
            return
        if self._release(connection):
            kind: i64 = kinds.RELEASE if connection.if_unowned else kinds.DETACH
            self.flights.begin(connection, kind, commands.HEADER_SIZE, LOGOUT)
        self._end(connection, last_words)
        connection.wire.close()
        tenancy, connection.tenancy = connection.tenancy, None
        if tenancy is not None:
            tenancy.on_closed(connection, False)

    def forget(self, connection: Connection) -> None:
        """Its socket is gone."""
        self.close(connection)
        self.all.pop(connection, None)

    def on_timer(self) -> None:
        login_timeout_ns: i64 = self.settings.login_timeout_ms * 1_000_000
        idle_timeout_ns: i64 = self.settings.idle_timeout_ms * 1_000_000
        for connection in list(self.all):
            age_ns = self.now_ns - connection.state_ns
            if connection.state >= states.REPLAYING:
                if not connection.stalled and self.now_ns - connection.heard_ns > idle_timeout_ns:
                    self.drop(connection, "idle", f"the client was silent for {self.settings.idle_timeout_ms} ms")
                elif self.now_ns - connection.wrote_ns >= HEARTBEAT_NS:
                    self.write(connection, HEARTBEAT)
            elif connection.state == states.CLOSED:
                if age_ns > ABORT_NS:
                    connection.wire.abort()
                elif age_ns > END_OF_SESSION_LINGER_NS:
                    connection.wire.close()
            elif age_ns > login_timeout_ns:
                self._time_out(connection)

    def _time_out(self, connection: Connection) -> None:
        waited = f"{self.settings.login_timeout_ms} ms"
        if connection.state == states.ANONYMOUS:
            self.drop(connection, "idle", f"no login came in {waited}")
        else:
            slow = "account service" if connection.state == states.ASKING else "engine"
            self.refuse(connection, codes.SESSION_UNAVAILABLE, f"the {slow} did not answer in {waited}")

    def _release(self, connection: Connection) -> bool:
        """Returns whether the connection held its account."""
        number = connection.account.number
        if self.holder(number) is not connection:
            return False
        if connection.account.max_rate:
            self.rate_credits_ns[number] = max(int(connection.rate_credit_ns), self.rate_credits_ns.get(number, 0))
        self.holders[number] = connection.keeper
        if connection.keeper is not None:
            return False
        self.ledger.put_account(number, None)
        return True

    def _end(self, connection: Connection, last_words: bytes) -> None:
        if connection.state == states.LIVE:
            self._write_output(connection)
        if last_words:
            self.write(connection, last_words)
        self.anonymous.pop(connection, None)
        connection.state = states.CLOSED
        connection.state_ns = self.now_ns
        connection.inbox = b""
        connection.inbox_at = 0

    def _write_output(self, connection: Connection) -> None:
        if len(connection.out):
            self.write(connection, connection.out.getvalue())
            connection.out.truncate(0)
