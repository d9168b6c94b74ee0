"""What a client can do to its shared memory."""

import mmap

from gapless_protocol.shm.rings import CLIENT_READ, CLIENT_WRITTEN, HEADER_BYTES, RingError, Rings, total_bytes
from tests.fuzz.mutation import EDGES, overwrite


def _scribble(random, memory, size):
    if random.random() < 0.3:
        memory[:] = overwrite(random, memory[:])
        return
    at = 8 * random.choice((CLIENT_WRITTEN, CLIENT_READ, random.randrange(CLIENT_READ)))
    near = int.from_bytes(memory[at : at + 8], "little") + random.randint(-2 * size, 2 * size)
    memory[at : at + 8] = (random.choice((near, near, random.choice(EDGES))) % 2**64).to_bytes(8, "little")


def _converse(random, is_honest):
    size = random.choice((8, 16, 64, 1_024))
    memory = mmap.mmap(-1, total_bytes(size))
    server, client = Rings(memory, True, False), Rings(memory, False, False)
    sent, heard = {server: b"", client: b""}, {server: b"", client: b""}
    for _ in range(100):
        side = random.choice((server, client))
        if not is_honest and side is client:
            _scribble(random, memory, size)
        elif random.random() < 0.5:
            data, requests = random.randbytes(random.randint(0, size + 3)), memory[HEADER_BYTES:][:size]
            count = side.write(data)
            assert 0 <= count <= min(len(data), size)
            assert side is client or memory[HEADER_BYTES:][:size] == requests
            sent[side] += data[:count]
        else:
            data = side.read()
            assert len(data) <= size
            assert side is client or data in memory[HEADER_BYTES:][:size]
            heard[side] += data
    for reader, writer in ((server, client), (client, server)) if is_honest else ():
        assert heard[reader] + b"".join(iter(reader.read, b"")) == sent[writer]


def shared_memory(random):
    """An honest client's bytes arrive whole. Whatever another writes, the server stays in its rings or cuts it off."""
    for _ in range(20):
        is_honest = random.random() < 0.3
        try:
            _converse(random, is_honest)
        except RingError:
            assert not is_honest
            yield "cut off"
        else:
            yield "served"
