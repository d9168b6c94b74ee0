"""A histogram that is cheap enough for the order path."""

from typing import final

from librt.vecs import vec
from mypy_extensions import i64


@final
class Histogram:
    """Bucket n counts values up to `first_bound << n`; one more counts the rest."""

    def __init__(self, first_bound: i64, bounds: i64) -> None:
        self.first_bound = first_bound
        self.counts = vec[i64]([0] * int(bounds + 1))
        self.total = 0.0

    def observe(self, value: i64, times: i64 = 1) -> None:
        bucket: i64 = 0
        last = len(self.counts) - 1
        while bucket < last and value > self.first_bound << bucket:
            bucket += 1
        self.counts[bucket] += times
        self.total += float(value * times)


def durations() -> Histogram:
    """For nanoseconds, from 1 µs to 8 s."""
    return Histogram(1_000, 24)


def sizes() -> Histogram:
    return Histogram(1, 17)
