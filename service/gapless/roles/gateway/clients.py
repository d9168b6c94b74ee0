"""Takes clients' bytes to their connections: from the event loop, or under busy-poll from rings and sockets."""

from __future__ import annotations

import asyncio
import io
import select
import time
from collections.abc import Callable
from typing import Final, cast, final

from mypy_extensions import i64

from gapless.entry import session as states
from gapless.entry.connections import Connection, Connections
from gapless_protocol.shm.transport import RingTransport
from gapless_protocol.soup_server import Transport

MAX_POLLED_SOCKETS: Final = 8  # each makes every poll a little longer
SILENT_NS: Final = 100_000_000  # after which a polled socket makes room for another
FIRST_READ_BYTES: Final = 448  # small enough for Python's own allocator
NEXT_READ_BYTES: Final = 245_000
FULL_BATCH_BYTES: Final = 16_384  # waits for no other client, so the disk or the engine works while we read the next
# Until the event loop's next turn, in looks at a ring: about 10 µs, and 200 µs after a request.
IDLE_LOOKS: Final = 500
BUSY_LOOKS: Final = 10_000
LOOKS_PER_SOCKET_POLL: Final = 12


@final
class Clients:
    """What one partition's clients share. `read_alone` takes a connection's data, and sends its commands at once."""

    def __init__(
        self,
        connections: Connections,
        rings: list[RingTransport],
        read_alone: Callable[[Connection, bytes], None],
        fail: Callable[[Exception], None],
        polls_sockets: bool,
        answers_at_once: bool,
    ) -> None:
        """With `answers_at_once`, no answer waits for a sync or for the event loop."""
        self.connections: Final = connections
        self.rings: Final = rings
        self.read_alone = read_alone
        self.fail = fail
        self.polls_sockets = polls_sockets
        self.answers_at_once = answers_at_once
        self.has_read = False  # in the last poll
        self.runs_each_read = False  # else the commands of all connections share a batch
        self.sockets: Final[dict[int, Client]] = {}  # those that are polled, by descriptor
        self._lone_client: Client | None = None
        self._poller = select.poll()
        self._poll_sockets = self._poller.poll

    def poll(self) -> None:
        """Returns right after any work, since that is when the event loop's timers delay nobody."""
        rings: i64 = len(self.rings)
        sockets: i64 = len(self.sockets)
        if rings + sockets == 0:
            return
        left: i64 = 0
        if self.answers_at_once and rings + sockets == len(self.connections.all):
            left = i64(BUSY_LOOKS) if self.has_read else i64(IDLE_LOOKS)
        has_read = False
        self.runs_each_read = self.answers_at_once
        while not has_read and left >= 0:
            for ring in self.rings:
                has_read = ring.poll() or has_read
            left -= rings
            if sockets:
                has_read = self._read_sockets() or has_read
                left -= LOOKS_PER_SOCKET_POLL
        self.has_read, self.runs_each_read = has_read, False

    def on_timer(self, now_ns: i64) -> None:
        if len(self.sockets) == MAX_POLLED_SOCKETS:
            for client in list(self.sockets.values()):
                if now_ns - client.connection.heard_ns > SILENT_NS:
                    self.give_back(client)

    def take_over(self, client: Client) -> None:
        """A socket that the event loop watches costs its sender a wake-up call, and us the loop's dispatch."""
        if client.connection.state == states.OPEN and client.may_be_read():
            if client.descriptor not in self.sockets and len(self.sockets) < MAX_POLLED_SOCKETS:
                self.sockets[client.descriptor] = client
                client.read = io.FileIO(client.descriptor, closefd=False).read
                self._note_sockets()
                self._poller.register(client.descriptor, select.POLLIN)
            if self.sockets.get(client.descriptor) is client:
                client.transport.pause_reading()

    def give_back(self, client: Client) -> None:
        if self.sockets.get(client.descriptor) is client:
            del self.sockets[client.descriptor]
            self._poller.unregister(client.descriptor)
            self._note_sockets()
            if client.may_be_read():
                client.transport.resume_reading()

    def _note_sockets(self) -> None:
        self._lone_client = next(iter(self.sockets.values())) if len(self.sockets) == 1 else None

    def _read_sockets(self) -> bool:
        client = self._lone_client
        if client is not None:  # asking first would cost each request a system call
            return self._read_socket(client)
        poll = self._poll_sockets
        ready = poll(0)
        for descriptor, _ in ready:
            self._read_socket(self.sockets[descriptor])
        return len(ready) > 0

    def _read_socket(self, client: Client) -> bool:
        data = client.read_up_to(FIRST_READ_BYTES) if client.may_be_read() else b""
        if data is None:
            return False
        if len(data) == FIRST_READ_BYTES:
            data += client.read_up_to(NEXT_READ_BYTES) or b""
        if len(data):
            client.receive(data)
        else:
            self.give_back(client)  # the loop sees to its end
        return True


@final
class Client:
    """An asyncio protocol. A compiled class cannot inherit that one, and need not."""

    connection: Connection
    transport: Transport
    read: Callable[[int], bytes | None]  # while it is polled; None if nothing has come

    def __init__(self, clients: Clients, connect: Callable[[Transport, str], Connection]) -> None:
        self.clients: Final = clients
        self.descriptor = -1  # if it can be read directly
        self._connect = connect

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(Transport, transport)
        host, port = transport.get_extra_info("peername") or ("gone", 0)
        if self.clients.polls_sockets and not isinstance(self.transport, RingTransport):
            self.descriptor = transport.get_extra_info("socket").fileno()
        connect = self._connect
        self.connection = connect(self.transport, f"{host}:{port}")

    def may_be_read(self) -> bool:
        return not self.connection.stalled and not self.transport.is_closing()

    def read_up_to(self, size: i64) -> bytes | None:
        read = self.read
        try:
            return read(size)
        except OSError:
            return b""

    def data_received(self, data: bytes) -> None:
        self.receive(data)
        if self.descriptor >= 0:
            self.clients.take_over(self)

    def receive(self, data: bytes) -> None:
        clients = self.clients
        try:
            if clients.runs_each_read or len(clients.connections.all) == 1 or len(data) >= FULL_BATCH_BYTES:
                read_alone = clients.read_alone
                read_alone(self.connection, data)
            else:
                self.connection.on_data(data, time.monotonic_ns())
                clients.connections.partition.services.send_soon()
        except Exception as error:
            fail = clients.fail
            fail(error)

    def eof_received(self) -> None:
        pass

    def pause_writing(self) -> None:
        pass

    def resume_writing(self) -> None:
        self.clients.connections.partition.services.call_soon(self.connection.on_writable)

    def connection_lost(self, exc: Exception | None) -> None:
        self.clients.give_back(self)
        self.connection.on_closed()
