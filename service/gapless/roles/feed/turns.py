"""Shares the feed's time between its live messages and those who ask it questions."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from gapless.errors import Refusal
from gapless.roles.feed.connections import REST_PER_WORK, WORK_S

MAX_WAITING = 1_024
LONGEST_REST_S = 0.1


class Turns:
    """One at a time, in order of arrival, and for a third of the time at most."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._waiting = 0
        self._worked_s = 0.0
        self._rested_s = 0.0  # when the work so far will have been paid for

    @contextlib.asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        if self._waiting >= MAX_WAITING:
            raise Refusal(f"{MAX_WAITING:,} questions are waiting")
        self._waiting += 1
        try:
            async with self._lock:
                if (rest_s := self._rested_s - time.monotonic()) > 0:
                    await asyncio.sleep(rest_s)
                started_s = time.monotonic()
                yield
                self._worked_s += time.monotonic() - started_s
                if self._worked_s >= WORK_S:
                    self._rested_s = time.monotonic() + min(REST_PER_WORK * self._worked_s, LONGEST_REST_S)
                    self._worked_s = 0.0
        finally:
            self._waiting -= 1
