"""Sends a flow at a rate or in a window."""

import asyncio
import math
import os
import time
from collections.abc import Callable
from typing import Final, final

from gapless.tools.loadgen.flows import Flow
from gapless.tools.loadgen.plan import MAX_IN_FLIGHT, Plan
from gapless.tools.loadgen.session import CheckError, RunState

BURST: Final = 4_096  # requests made before the sockets get a turn
SPIN_NS: Final = 2_000_000  # timers count whole milliseconds
NANOSECONDS: Final = 1e9


@final
class Sender:
    """`trouble` tells what is wrong with the connections, for the message about a timeout."""

    def __init__(self, run_state: RunState, timeout_s: float, trouble: Callable[[], str]) -> None:
        self.failure: Exception | None = None
        self.is_stopping = False
        self._run_state = run_state
        self._timeout_s = timeout_s
        self._trouble = trouble
        self._waiters: list[asyncio.Future[None]] = []

    async def send(self, flow: Flow, pace: Plan, count: float, seconds: float, may_stop: bool) -> None:
        run_state, loop, made = self._run_state, asyncio.get_running_loop(), 0
        window, gap_ns = (MAX_IN_FLIGHT, NANOSECONDS / pace.rate) if pace.rate else (pace.window, 0.0)
        started_ns = answered_ns = time.monotonic_ns()
        end_ns, answered = started_ns + seconds * NANOSECONDS, 0
        while True:
            now_ns, in_flight = time.monotonic_ns(), int(run_state.in_flight)
            # At a rate, a request that is late keeps the time when it was due, so that stalls count.
            due_ns = started_ns + int(made * gap_ns) if gap_ns else now_ns
            is_over = flow.ended or made >= count or due_ns >= end_ns or (self.is_stopping and may_stop)
            if self.failure is not None:
                raise self.failure
            if is_over and not in_flight:
                return
            if made - in_flight != answered or not in_flight:
                answered, answered_ns = made - in_flight, now_ns
            else:
                self.check_timeout(now_ns - answered_ns, f"answer to {in_flight:,} requests")
            room = 0 if is_over else int(min(float(min(window - in_flight, BURST)), count - made))
            due = math.floor((min(float(now_ns), end_ns - 1) - due_ns) / gap_ns) + 1 if gap_ns else room
            sent = int(flow.send(max(0, min(room, due)), due_ns, gap_ns))
            made += sent
            run_state.flush()
            if (flow.ended and not is_over) or (sent and (gap_ns or run_state.in_flight < window)):
                await asyncio.sleep(0)
            elif not room or due > 0:
                await self.next_news(loop)
            elif pace.sleep or due_ns - now_ns > SPIN_NS:
                wait_ns = max(due_ns - now_ns - (0 if pace.sleep else SPIN_NS), SPIN_NS // 2)
                timer = loop.call_later(wait_ns / NANOSECONDS, self.wake)
                await self.next_news(loop)
                timer.cancel()
            else:
                os.sched_yield()
                await asyncio.sleep(0)

    def check_timeout(self, waited_ns: int, awaited: str) -> None:
        if waited_ns > self._timeout_s * NANOSECONDS:
            raise CheckError(f"no {awaited} in {self._timeout_s:g} s{self._trouble()}")

    def next_news(self, loop: asyncio.AbstractEventLoop) -> asyncio.Future[None]:
        """It is done at the next `wake`. An asyncio.Event would run interpreted code for each read."""
        self._waiters.append(loop.create_future())
        return self._waiters[-1]

    def wake(self) -> None:
        while self._waiters:
            if not (waiter := self._waiters.pop()).done():
                waiter.set_result(None)

    def fail(self, error: Exception) -> None:
        self.failure = self.failure or error
        self.wake()
