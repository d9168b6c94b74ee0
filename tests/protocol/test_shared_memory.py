"""The transport on two rings, between two protocols in one loop."""

import asyncio
import mmap
import os
import platform
import random
import socket
import sys

import pytest

from gapless_protocol.shm import handover, rings
from gapless_protocol.shm.transport import RingTransport

pytestmark = pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs x86-64 Linux")
RING_BYTES = 4_096


class End(asyncio.Protocol):
    def __init__(self, link, its_rings):
        self.link, self.heard, self.flow = link, b"", []
        self.lost = asyncio.get_running_loop().create_future()
        self.transport = RingTransport(link, its_rings, self, ("", ""))
        self.transport.start()

    def data_received(self, data):
        self.heard += data

    def pause_writing(self):
        self.flow.append("pause")

    def resume_writing(self):
        self.flow.append("resume")

    def connection_lost(self, exc):
        self.lost.set_result(exc)


@pytest.fixture
async def ends():
    near, far = socket.socketpair()
    near.setblocking(False)
    far.setblocking(False)
    pair = End(near, handover.offer(near, False, RING_BYTES)), End(far, handover.take(far, False))
    yield pair
    for end in pair:
        end.transport.abort()
        await end.lost


@pytest.mark.parametrize("ending", ["close", "write_eof"])
async def test_all_that_was_written_arrives_before_the_end(ends, ending):
    server, client = ends
    data = random.Random(1).randbytes(50 * RING_BYTES + 1)
    for at in range(0, len(data), 3_001):
        server.transport.write(data[at : at + 3_001])
    assert server.transport.get_write_buffer_size() == len(data) - RING_BYTES
    getattr(server.transport, ending)()
    assert (await client.lost, await server.lost) == (None, None)
    assert client.heard == data


async def test_a_writer_is_paused_while_its_reader_is(ends):
    server, client = ends
    client.transport.pause_reading()
    server.transport.write(bytes(100_000))
    await asyncio.sleep(0.01)
    assert (server.flow, client.heard) == (["pause"], b"")
    client.transport.resume_reading()
    while server.flow != ["pause", "resume"] or len(client.heard) < 100_000:
        await asyncio.sleep(0.001)


async def test_a_paused_client_still_gets_the_last_words(ends):
    server, client = ends
    client.transport.pause_reading()
    server.transport.write(b"goodbye")
    server.transport.abort()
    await server.lost
    await asyncio.sleep(0.01)
    client.transport.write(b"heartbeat")
    client.transport.resume_reading()
    assert (await client.lost, client.heard) == (None, b"goodbye")


async def test_a_paused_server_notices_that_its_client_died(ends):
    server, client = ends
    server.transport.pause_reading()
    client.transport.write(b"order")
    client.transport.abort()
    assert (await server.lost, server.heard) == (None, b"")


async def test_wake_ups_without_data_end_the_connection(ends):
    server, client = ends
    client.link.send(bytes(100))
    assert "wake-ups" in str(await server.lost)


async def test_a_false_count_of_read_bytes_ends_the_connection(ends):
    server, client = ends
    with memoryview(client.transport.rings.memory).cast("q") as words:
        words[rings.CLIENT_READ] = 1 << 40
    server.transport.write(bytes(RING_BYTES + 1))
    assert "claims to have read" in str(await server.lost)


async def test_memory_that_the_client_gave_back_to_the_kernel_does_not_crash_the_server(ends):
    server, client = ends
    client.transport.write(b"order")
    assert server.transport.poll()
    client.transport.rings.memory.madvise(mmap.MADV_REMOVE)
    assert not server.transport.poll()
    assert "claims to have written 0" in str(await server.lost)


def test_another_version_of_the_layout_is_refused():
    near, far = socket.socketpair()
    with near, far, open(os.memfd_create("rings"), "wb", buffering=0) as memory:
        memory.write(rings.HEADER.pack(rings.MAGIC, 2, RING_BYTES).ljust(rings.total_bytes(RING_BYTES), b"\0"))
        socket.send_fds(near, [b"\0"], [memory.fileno()])
        with pytest.raises(OSError, match="version 1"):
            handover.take(far, False)


async def test_another_processor_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    with pytest.raises(OSError, match="not linux on aarch64; use TCP"):
        await handover.connect(f"shm:{tmp_path}", 17000, asyncio.Protocol())
