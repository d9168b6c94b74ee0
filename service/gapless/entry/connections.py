"""Clients that have a socket of their own, whatever their protocol: their limits, timers and turns."""

from __future__ import annotations

from typing import Final, final

from librt.vecs import append, pop, vec
from mypy_extensions import i64

from gapless.entry import session as states
from gapless.entry.gateway import Gateway
from gapless.entry.partition import Partition, Port
from gapless.entry.session import Ending, Session
from gapless_protocol.soup_server import Transport

PARTIAL_READ_BYTES: Final = 250_000  # uvloop reads a socket on and on only while each read fills its buffer
LINGER_NS: Final = 2_000_000_000
ABORT_NS: Final = 5_000_000_000


class Connection(Session):
    """A port subclasses this, and defines the methods that are empty here."""

    def __init__(self, shared: Connections, transport: Transport, channel: str, peer: str) -> None:
        super().__init__(channel, peer)
        self.shared = shared
        self.partition = shared.partition
        self.transport = transport
        self.since_ns = shared.partition.now_ns  # when it connected, or began to close
        self.heard_ns = shared.partition.now_ns
        self.is_logged_in = False  # or was
        self.has_output = False
        self.stalled = False  # reading is paused until what has come can be worked
        self.messages: i64 = 0
        self.rejections: i64 = 0

    def receive(self, data: bytes) -> None:
        """Keeps the data for `work`."""

    def work(self) -> bool:
        """Takes the messages that have come. Returns False if one has to wait."""
        return True

    def hear_ahead(self, data: bytes) -> bool:
        """Encodes what it can of the partition's next reports, before they are delivered. Says whether it had any."""
        return False

    def write_output(self) -> None:
        pass

    def held_bytes(self) -> i64:
        """Of output that it has not passed to its transport."""
        return 0

    def on_timer(self) -> None:
        """While it is open."""

    def on_writable(self) -> None:
        pass

    def finish(self, cause: str) -> None:
        """Writes its last words, if any. The session is closed."""

    def use_transport(self, transport: Transport) -> None:
        self.transport = transport

    def on_data(self, data: bytes, now_ns: i64) -> None:
        if self.state == states.CLOSED:
            return
        self.partition.now_ns = self.read_ns = self.heard_ns = now_ns
        self.receive(data)
        if len(data) < PARTIAL_READ_BYTES and self.turn_left > 0:
            self.start_turn()
        self.work_or_stall()

    def work_or_stall(self) -> None:
        if not self.stalled and not self.work():
            self.stalled = True
            self.transport.pause_reading()
            self.shared.stalled.append(self)

    def on_closed(self) -> None:
        """Its socket is gone."""
        self.close("")
        self.shared.all.pop(self, None)

    def log_in(self, username: str, password: str) -> None:
        self.shared.anonymous.pop(self, None)
        self.username = username
        self.shared.gateway.log_in(self.partition, self, password)

    def count_login(self) -> None:
        self.shared.logins += 1
        self.is_logged_in = True
        self.read_ns = self.heard_ns = self.partition.now_ns

    def count_message(self) -> None:
        self.messages += 1
        self.shared.messages += 1

    def count_ending(self, ending: Ending, cause: str) -> None:
        self._begin_closing()
        if ending is Ending.DISPLACED:
            self.log("client displaced", cause)
        else:
            self.shared.disconnects["login"] += 1
            self.log("client disconnected" if self.is_logged_in else "login refused", cause)

    def note_output(self) -> None:
        if not self.has_output:
            self.has_output = True
            self.shared.with_output = append(self.shared.with_output, self)

    def wake(self) -> None:
        """For output that no report of its partition will flush."""
        if not self.has_output:
            self.note_output()
            self.partition.services.call_soon(_nothing)

    def unsent_bytes(self) -> i64:
        return self.held_bytes() + self.transport.get_write_buffer_size()

    def overdue_bytes(self) -> i64:
        """What counts against `max_unsent`. A page of a replay does not, since the client's reading paces those."""
        return self.unsent_bytes()

    def flush(self) -> None:
        self.has_output = False
        if self.state == states.CLOSED:
            return
        self.write_output()
        if self.state != states.CLOSED and self.overdue_bytes() > self.shared.max_unsent:
            self.drop("slow", f"the client left more than {self.shared.max_unsent} bytes unread")
            self.transport.abort()

    def drop(self, reason: str, cause: str) -> None:
        """Closes it for a fault of its own."""
        self.shared.disconnects[reason] += 1
        self.log("client disconnected", cause)
        self.close(cause)

    def close(self, cause: str) -> None:
        if self.state != states.CLOSED:
            self.end_session()
            self.finish(cause)
            self.transport.close()

    def end_session(self) -> None:
        """Its socket stays open for a moment."""
        self.shared.gateway.close(self)
        self._begin_closing()

    def log(self, event: str, cause: str) -> None:
        self.partition.services.log(event, self.peer, self.username, cause)

    def _begin_closing(self) -> None:
        self.shared.anonymous.pop(self, None)
        self.since_ns = self.partition.now_ns


@final
class Connections(Port):
    """Those of one partition."""

    def __init__(self, gateway: Gateway, partition: Partition) -> None:
        self.gateway = gateway
        self.partition = partition
        self.settings = partition.settings
        self.max_unsent: i64 = partition.settings.max_unsent_kb * 1024
        self.all: dict[Connection, None] = {}  # a dict, for its order; until the socket is gone
        self.anonymous: dict[Connection, None] = {}
        self.with_output = vec[Connection]()
        self.stalled: list[Connection] = []
        self.messages: i64 = 0
        self.logins: i64 = 0
        self.disconnects: dict[str, int] = dict.fromkeys(("slow", "idle", "protocol", "limit", "login", "engine"), 0)
        partition.ports.append(self)

    def admit(self, connection: Connection) -> None:
        is_full = len(self.all) >= self.settings.max_connections
        # The oldest makes room, so that idle sockets cannot keep a real client out.
        if self.anonymous and (is_full or len(self.anonymous) >= self.settings.max_anonymous):
            next(iter(self.anonymous)).drop("limit", "too many connections have not logged in")
        elif is_full:
            connection.drop("limit", f"the limit is {self.settings.max_connections} connections")
            return
        self.all[connection] = None
        self.anonymous[connection] = None

    def flush(self) -> None:
        self._write()
        if len(self.stalled):
            self._retry_stalled()
            self._write()

    def on_timer(self) -> None:
        login_ms = self.settings.login_timeout_ms
        for connection in list(self.all):
            age_ns = self.partition.now_ns - connection.since_ns
            if connection.state == states.OPEN:
                if self._holds_stale_requests(connection):
                    connection.drop("engine", "the engine is not answering; requests that were not read are dropped")
                else:
                    connection.on_timer()
            elif connection.state == states.CLOSED:
                if age_ns > ABORT_NS:
                    connection.transport.abort()
                elif age_ns > LINGER_NS:
                    connection.transport.close()
            elif connection.state == states.NEW and age_ns > login_ms * 1_000_000:
                connection.drop("idle", f"no login came in {login_ms} ms")

    def _holds_stale_requests(self, connection: Connection) -> bool:
        """Those behind an order that waits for the engine would otherwise be taken for new when it returns."""
        outbox = self.partition.outbox
        waited_ns = self.partition.now_ns - connection.heard_ns
        is_engine_late = outbox.stale_number > outbox.answered_number
        return connection.stalled and is_engine_late and waited_ns > self.settings.stale_order_ms * 1_000_000

    def _write(self) -> None:
        """Once for each connection."""
        while len(self.with_output):
            self.with_output, connection = pop(self.with_output)
            connection.flush()

    def _retry_stalled(self) -> None:
        """Those that got a turn go to the back."""
        waiting: list[Connection] = []
        served: list[Connection] = []
        for connection in self.stalled:
            before = connection.messages
            if connection.work():
                connection.stalled = False
                connection.heard_ns = self.partition.now_ns
                if not connection.transport.is_closing():
                    connection.transport.resume_reading()
            elif connection.messages == before:
                waiting.append(connection)
            else:
                served.append(connection)
        self.stalled = waiting + served


def _nothing() -> None:
    pass
