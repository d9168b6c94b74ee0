"""How a client gets its rings: the server makes them, and passes them over a Unix socket."""

import asyncio
import contextlib
import errno
import fcntl
import mmap
import os
import platform
import socket
import sys
from collections.abc import Iterator

from gapless_protocol.shm.rings import HEADER, MAGIC, VERSION, Rings, total_bytes
from gapless_protocol.shm.transport import RingTransport

SCHEME = "shm"
POLLING_SCHEME = "shm+poll"
RING_BYTES = 512 << 10
MAX_REFUSAL_BYTES = 256


def is_shared(host: str) -> bool:
    """In `shm:DIRECTORY:PORT`, all before the port stands in for a host."""
    return host.startswith((f"{SCHEME}:", f"{POLLING_SCHEME}:"))


def require_support() -> None:
    if sys.platform != "linux" or platform.machine() != "x86_64" or sys.maxsize < 1 << 32:
        found = f"{sys.platform} on {platform.machine()}"
        raise OSError(errno.ENOTSUP, f"shared memory needs 64-bit Python on Linux and x86-64, not {found}; use TCP")


@contextlib.contextmanager
def socket_path(directory: str | os.PathLike[str], port: int) -> Iterator[str]:
    """Short, since a Unix socket's address has room for only 107 bytes."""
    descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{port}"
    finally:
        os.close(descriptor)


def offer(link: socket.socket, polls: bool, ring_bytes: int = RING_BYTES) -> Rings:
    """The memory has no name, so only this client can map it. Sealed, it cannot be cut short under the server."""
    descriptor = os.memfd_create("gapless-rings", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    try:
        os.fchmod(descriptor, 0o600)
        os.ftruncate(descriptor, total_bytes(ring_bytes))
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
        rings = Rings(mmap.mmap(descriptor, total_bytes(ring_bytes)), True, polls)
        socket.send_fds(link, [b"\0"], [descriptor])
        return rings
    finally:
        os.close(descriptor)


def take(link: socket.socket, polls: bool) -> Rings:
    """Once the socket can be read. Raises OSError."""
    text, descriptors, _, _ = socket.recv_fds(link, MAX_REFUSAL_BYTES, 1)
    if not descriptors:
        cause = ascii(text.decode("latin-1"))[1:-1] or "the server passed no shared memory"
        raise OSError(errno.ECONNREFUSED, cause)
    with open(descriptors[0], "rb", buffering=0) as file:
        magic, version, ring_bytes = HEADER.unpack(os.pread(file.fileno(), HEADER.size, 0).ljust(HEADER.size))
        is_whole = ring_bytes.bit_count() == 1 and os.fstat(file.fileno()).st_size == total_bytes(ring_bytes)
        if (magic, version) != (MAGIC, VERSION) or not is_whole:
            raise OSError(errno.EPROTO, f"the server's shared memory does not have version {VERSION} of the layout")
        return Rings(mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED | mmap.MAP_POPULATE), False, polls)


async def connect(host: str, port: int, protocol: asyncio.Protocol) -> None:
    """Raises OSError."""
    require_support()
    scheme, _, directory = host.partition(":")
    loop, readable, polls = asyncio.get_running_loop(), asyncio.Event(), scheme == POLLING_SCHEME
    with contextlib.ExitStack() as on_failure:
        link = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        link.setblocking(False)
        with socket_path(directory, port) as path:
            link.connect(path)  # a Unix socket connects or fails at once
        loop.add_reader(link.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(link.fileno())
        transport = RingTransport(link, take(link, polls), protocol, (host, str(port)))
        on_failure.pop_all()

    def spin() -> None:
        if not transport.is_closing():
            loop.call_soon(spin)
            transport.poll()

    transport.start()
    if polls:
        loop.call_soon(spin)
