"""Latency percentiles. hdrhistogram's scheme, compiled: a call into that library costs more than a whole order."""

import math
import struct
from typing import Final, final

from librt.strings import BytesWriter, write_i64_be
from librt.vecs import vec
from mypy_extensions import i64

STEPS: Final = 512  # a value keeps nine bits, so it is at most 0.4% off
SHIFTS: Final = 55


@final
class Latencies:
    def __init__(self) -> None:
        self.count: i64 = 0
        self.max_ns: i64 = 0
        self._counts = vec[i64]([0] * (STEPS * SHIFTS))
        self._taken = vec[i64]()  # the counts at the last `take_new`
        self._last_ns: i64 = 0  # the answers in one read mostly share a latency
        self._last_bucket: i64 = 0

    def record(self, value_ns: i64) -> None:
        if value_ns != self._last_ns:
            self._last_ns = value_ns
            self.max_ns = max(self.max_ns, value_ns)
            self._last_bucket = _bucket(value_ns)
        self._counts[self._last_bucket] += 1
        self.count += 1

    def percentile_ns(self, percent: float) -> int:
        return percentile_ns(self.distribution(), percent)

    def distribution(self) -> list[tuple[int, int]]:
        """Each latency that occurred, rounded up, and its count. They ascend."""
        return unpack(self._pack(vec[i64]([0] * len(self._counts))))

    def take_new(self) -> bytes:
        """The distribution of what was recorded since the last call, for `unpack`. It takes microseconds."""
        if len(self._taken) == 0:
            self._taken = vec[i64]([0] * len(self._counts))
        return self._pack(self._taken)

    def _pack(self, taken: vec[i64]) -> bytes:
        out, counts = BytesWriter(), self._counts
        for bucket in range(_bucket(self.max_ns) + 1):
            if counts[bucket] != taken[bucket]:
                write_i64_be(out, min(((bucket % STEPS + 1) << (bucket // STEPS)) - 1, self.max_ns))
                write_i64_be(out, counts[bucket] - taken[bucket])
                taken[bucket] = counts[bucket]
        return out.getvalue()


def _bucket(value_ns: i64) -> i64:
    shift: i64 = 0
    while value_ns >> shift >= STEPS:
        shift += 1
    return shift * STEPS + max(value_ns >> shift, 0)


def unpack(packed: bytes) -> list[tuple[int, int]]:
    return list(struct.iter_unpack(">qq", packed))


def percentile_ns(distribution: list[tuple[int, int]], percent: float) -> int:
    """It is 0 if nothing was recorded."""
    left = math.ceil(round(sum([count for _, count in distribution]) * percent / 100, 6))
    for value_ns, count in distribution:
        left -= count
        if left <= 0:
            return value_ns
    return 0
