"""The OUCH connections of one partition: their limits, timers and turns."""

from typing import Final, final

from librt.vecs import pop
from mypy_extensions import i64

from gapless.domain.instrument import Instrument
from gapless.entry import session as states
from gapless.entry.gateway import Gateway
from gapless.entry.partition import Partition, Port
from gapless.ports.ouch import replies
from gapless.ports.ouch.connection import Connection, Connections
from gapless_protocol.soup_server import Transport

TIMER_STEP_NS: Final = 100_000_000
END_OF_SESSION_LINGER_NS: Final = 2_000_000_000
ABORT_NS: Final = 5_000_000_000


@final
class OuchPort(Port):
    def __init__(self, gateway: Gateway, partition: Partition, partition_port_step: i64) -> None:
        self.partition = partition
        self.settings = partition.settings
        self.connections = Connections(gateway, partition, partition_port_step)
        partition.ports.append(self)

    def connect(self, transport: Transport, peer: str, now_ns: i64) -> Connection:
        self.partition.now_ns = now_ns
        connections = self.connections
        connection = Connection(connections, transport, peer)
        is_full = len(connections.all) >= self.settings.max_connections
        # The oldest makes room, so that idle sockets cannot keep a real client out.
        if connections.anonymous and (is_full or len(connections.anonymous) >= self.settings.max_anonymous):
            next(iter(connections.anonymous)).drop("limit", "too many connections have not logged in")
        elif is_full:
            connection.drop("limit", f"the limit is {self.settings.max_connections} connections")
            return connection
        connections.all[connection] = None
        connections.anonymous[connection] = None
        return connection

    def flush(self) -> None:
        self._write()
        if len(self.connections.stalled):
            self._retry_stalled()
            self._write()

    def on_listing(self, instrument: Instrument) -> None:
        """A client that kept an old lot or tick would send the wrong size or price."""
        for connection in self.connections.all:
            if connection.has_directory and connection.state == states.OPEN:
                replies.write_listing(connection.out, self.partition.ledger, instrument)
                connection.note_output()

    def on_timer(self) -> None:
        now_ns = self.partition.now_ns
        login_ms, idle_ms = self.settings.login_timeout_ms, self.settings.idle_timeout_ms
        for connection in list(self.connections.all):
            age_ns = now_ns - connection.since_ns
            if connection.state == states.OPEN:
                if now_ns - connection.soup.heard_ns > idle_ms * 1_000_000 and not connection.stalled:
                    connection.drop("idle", f"the client was silent for {idle_ms} ms")
                elif self._holds_stale_requests(connection):
                    connection.drop("engine", "the engine is not answering; requests that were not read are dropped")
                else:
                    connection.soup.keep_alive(now_ns, TIMER_STEP_NS)
                    connection.on_writable()
            elif connection.state == states.CLOSED:
                if age_ns > ABORT_NS:
                    connection.soup.transport.abort()
                elif age_ns > END_OF_SESSION_LINGER_NS:
                    connection.soup.transport.close()
            elif connection.state == states.NEW and age_ns > login_ms * 1_000_000:
                connection.drop("idle", f"no login came in {login_ms} ms")

    def _holds_stale_requests(self, connection: Connection) -> bool:
        """Those behind an order that waits for the engine would otherwise be taken for new when it returns."""
        outbox = self.partition.outbox
        waited_ns = self.partition.now_ns - connection.soup.heard_ns
        is_engine_late = outbox.stale_number > outbox.answered_number
        return connection.stalled and is_engine_late and waited_ns > self.settings.stale_order_ms * 1_000_000

    def _write(self) -> None:
        """Once for each connection."""
        connections = self.connections
        while len(connections.with_output):
            connections.with_output, connection = pop(connections.with_output)
            connection.flush()

    def _retry_stalled(self) -> None:
        """Those that got a turn go to the back."""
        waiting: list[Connection] = []
        served: list[Connection] = []
        for connection in self.connections.stalled:
            before = connection.soup.at
            if connection.work():
                connection.stalled = False
                connection.soup.heard_ns = self.partition.now_ns
                if not connection.soup.transport.is_closing():
                    connection.soup.transport.resume_reading()
            elif connection.soup.at == before:
                waiting.append(connection)
            else:
                served.append(connection)
        self.connections.stalled = waiting + served
