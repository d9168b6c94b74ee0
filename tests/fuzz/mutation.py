"""Damages valid input, and gives the fuzzers something valid to start from."""

import re
from functools import cache

from tests.simulation.scenario import simulate

EDGES = (0, 1, 2, 0x7F, 0x80, 0xFF, 999_999, 1_999_999_900, 2**31 - 1, 2**32 - 1, 2**63 - 1, 2**63, 2**64 - 1)


@cache
def venue():
    """A simulated exchange that has traded, crashed and come to rest."""
    busy = (venue for venue in map(simulate, range(100)) if len(venue.witness.stream) > 500)
    return next(venue for venue in busy if venue.engine.sequencer.executor.market.open_orders > 10)


def overwrite(random, data):
    """Keeps the length."""
    at, size = random.randrange(len(data)), random.choice((1, 1, 2, 4, 8))
    edge = (random.choice(EDGES) % 256**size).to_bytes(size, random.choice(("big", "little")))
    flipped = bytes([data[at] ^ 1 << random.randrange(8)])
    patch = random.choice((edge, edge, flipped, random.randbytes(size)))[: len(data) - at]
    return data[:at] + patch + data[at + len(patch) :]


def _cut(random, data):
    return data[: random.randrange(len(data))]


def _splice(random, data):
    at, source = random.randrange(len(data)), random.randrange(len(data))
    return data[:at] + data[source : source + random.randint(0, 40)] + data[at + random.randint(0, 40) :]


def _change_number(random, data):
    numbers = list(re.finditer(rb"\d+", data))
    if not numbers:
        return data + random.randbytes(random.randint(1, 9))
    start, end = random.choice(numbers).span()
    return data[:start] + b"%d" % (random.choice(EDGES) * random.choice((1, 1, -1))) + data[end:]


def mutate(random, data):
    for _ in range(random.choice((1, 1, 1, 2, 5))):
        change = random.choice((overwrite, overwrite, overwrite, _cut, _splice, _change_number))
        data = change(random, data) if data else random.randbytes(random.randint(0, 40))
    return data


def block(payload):
    return len(payload).to_bytes(2, "big") + payload


def mutate_block(random, blocks):
    """Damages one block of a list and mends its length, so that the damage gets past the framing."""
    blocks, index = list(blocks), random.randrange(len(blocks))
    blocks[index] = block(mutate(random, blocks[index][2:]))
    return b"".join(blocks)


def pieces(random, data):
    """As TCP might deliver it."""
    while data:
        size = random.choice((1, 3, 50, 5_000))
        yield data[:size]
        data = data[size:]
