"""Serves a role's TCP ports through shared memory too, each on a Unix socket that is named after its number."""

import asyncio
import contextlib
import errno
import os
import socket
import stat
import struct
from collections.abc import Callable

from gapless.config.fields import split_address
from gapless.errors import Refusal
from gapless.runtime import open_files
from gapless.runtime.limiter import ACCEPT_PAUSE_S
from gapless.runtime.log import log
from gapless.runtime.metrics import Metrics
from gapless.runtime.role import BACKLOG, Role
from gapless_protocol.shm import handover
from gapless_protocol.shm.transport import RingTransport

CREDENTIALS = struct.Struct("iII")  # process, user and group


class SharedMemoryServer:
    """With `polls`, its owner polls each of `transports`."""

    def __init__(self, role: Role, metrics: Metrics, polls: bool) -> None:
        self.transports: list[RingTransport] = []
        self._role = role
        self._polls = polls
        self._settings = role.home.settings.shared_memory
        # Each mapping keeps a file open, beside the socket that the port's own limit counts.
        self._limit = min(self._settings.max_connections, open_files.most_waiting())
        self._dropped = {"limit": 0, "corrupt": 0}
        metrics.gauge("shared_memory_connections", "Connections through shared memory", lambda: len(self.transports))
        metrics.counters("shared_memory_dropped", "Those refused or cut off", "reason", lambda: self._dropped)

    def listen(self, address: str, protocol: Callable[[], asyncio.Protocol]) -> None:
        """Does nothing unless the settings name a directory."""
        if not self._settings.directory:
            return
        directory, port = self._role.home.path / self._settings.directory, split_address(address)[1]
        try:
            handover.require_support()
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with handover.socket_path(directory, port) as path:
                listener = _bind(path)
        except OSError as error:
            problem = f"the {self._role.name} cannot listen on {directory / str(port)}: {error.strerror}"
            raise Refusal(f"{problem}; change shared_memory.directory in gapless.toml") from None
        self._role.on_stop.callback(self._role.spawn(self._serve(listener, protocol)).cancel)

    async def _serve(self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> None:
        with listener:
            while True:
                try:
                    link, _ = await self._role.loop.sock_accept(listener)
                except OSError as error:
                    log.warning("cannot accept a connection", port="shared memory", cause=error.strerror)
                    await asyncio.sleep(ACCEPT_PAUSE_S)
                else:
                    self._open(link, protocol)
                    await asyncio.sleep(0)

    def _open(self, link: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> None:
        process = CREDENTIALS.unpack(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size))[0]
        peer = "127.0.0.1", f"shm-{process}"  # so that limits by address count it with this host's sockets
        try:
            if not self._make_room():
                raise OSError(errno.EUSERS, f"the limit is {self._limit} connections through shared memory")
            rings = handover.offer(link, self._polls)
        except OSError as error:
            log.warning("connection dropped", peer=":".join(peer), cause=error.strerror)
            with link, contextlib.suppress(OSError):
                link.send(str(error.strerror).encode())
            return
        transport = RingTransport(link, rings, protocol(), peer, self._on_lost)
        self.transports.append(transport)
        transport.start()

    def _make_room(self) -> bool:
        """The oldest that has said nothing gives way, so that idle connections cannot keep a real client out."""
        if len(self.transports) < self._limit:
            return True
        self._dropped["limit"] += 1
        for transport in self.transports:
            if transport.rings.read_count == 0 and not transport.is_closing():
                transport.abort()
                return True
        return False

    def _on_lost(self, transport: RingTransport, error: Exception | None) -> None:
        self.transports.remove(transport)
        if error is not None:
            self._dropped["corrupt"] += 1
            log.warning("connection dropped", peer=":".join(transport.peer), cause=str(error))


def _bind(path: str) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(path) == errno.ECONNREFUSED and stat.S_ISSOCK(os.lstat(path).st_mode):
            os.unlink(path)  # an earlier run's
    listener = socket.create_server(path, family=socket.AF_UNIX, backlog=BACKLOG)
    os.chmod(path, 0o666)  # the directory decides who may connect
    listener.setblocking(False)
    return listener
