"""A run interval by interval. Its samples wait in a file, since working on them would delay the requests."""

import asyncio
import contextlib
import marshal
import time
from collections.abc import Iterator
from typing import IO, NamedTuple

from gapless.tools.loadgen.latencies import unpack
from gapless.tools.loadgen.records import Tally


class Interval(NamedTuple):
    start_s: float  # since the first
    seconds: float
    rate: float  # as asked for; 0 with a window
    sent: int
    answered: int  # accepted orders, and cancels that took effect
    rejected: int
    fills: int
    latencies: list[tuple[int, int]]  # nanoseconds and count, in ascending order


class Series:
    def __init__(self, interval_s: float, spool: IO[bytes]) -> None:
        self.started_s = time.time()
        self._interval_s = interval_s
        self._spool = spool
        self._first_s = 0.0  # on the monotonic clock
        self._count = 0

    @contextlib.contextmanager
    def sampling(self, tally: Tally, rate: float, seconds: float) -> Iterator[None]:
        """An interval that would end about when the planned `seconds` do lasts until the last answer."""
        loop, start_s, before = asyncio.get_running_loop(), time.monotonic(), (0, 0, 0, 0)
        if not self._first_s:
            self.started_s, self._first_s = time.time(), start_s
        end_s = start_s + seconds
        timer: asyncio.TimerHandle
        tally.latencies.take_new()  # the first call is the slow one

        def sample() -> None:
            nonlocal start_s, before
            now_s = time.monotonic()
            counts = tally.sent, tally.accepted + tally.canceled, sum(tally.rejections.values()), tally.fills
            new = [int(count - earlier) for count, earlier in zip(counts, before, strict=True)]
            packed = tally.latencies.take_new()
            marshal.dump((start_s - self._first_s, now_s - start_s, rate, *new, packed), self._spool)
            start_s, before = now_s, counts
            self._count += 1

        def on_timer() -> None:
            nonlocal timer
            if abs(end_s - time.monotonic()) > self._interval_s / 2:
                sample()
            timer = loop.call_later(self._interval_s, on_timer)

        timer = loop.call_later(self._interval_s, on_timer)
        try:
            yield
        finally:
            timer.cancel()
            sample()

    def __iter__(self) -> Iterator[Interval]:
        self._spool.seek(0)
        for _ in range(self._count):
            *fields, packed = marshal.load(self._spool)
            yield Interval._make([*fields, unpack(packed)])
