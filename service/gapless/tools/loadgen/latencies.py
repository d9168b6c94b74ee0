"""Latency percentiles. hdrhistogram's scheme, compiled: a call into that library costs more than a whole order."""

import math
from typing import Final, final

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
        self._last_ns: i64 = 0  # the answers in one read mostly share a latency
        self._last_bucket: i64 = 0

    def record(self, value_ns: i64) -> None:
        if value_ns != self._last_ns:
            self._last_ns = value_ns
            self.max_ns = max(self.max_ns, value_ns)
            shift: i64 = 0
            while value_ns >> shift >= STEPS:
                shift += 1
            self._last_bucket = shift * STEPS + max(value_ns >> shift, 0)
        self._counts[self._last_bucket] += 1
        self.count += 1

    def percentile_ns(self, percent: float) -> int:
        """Rounded up. It is 0 if nothing was recorded."""
        left = math.ceil(round(int(self.count) * percent / 100, 6))
        for bucket in range(len(self._counts)):
            left -= int(self._counts[bucket])
            if left <= 0:
                shift, step = divmod(int(bucket), STEPS)
                return min(((step + 1) << shift) - 1, int(self.max_ns))
        return int(self.max_ns)
