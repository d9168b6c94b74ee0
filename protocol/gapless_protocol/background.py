"""What the feed reader and the market view share: a task that keeps state current while others wait on that state."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Self


class Background:
    """Use it with `async with`, or run `run` as a task."""

    def __init__(self) -> None:
        self._activity = asyncio.Event()  # set whenever the state may have changed, and when `run` ends
        self._failure: BaseException | None = None
        self._task: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self.run())
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._task is not None:
            self._task.cancel()
            with suppress(asyncio.CancelledError):
                await self._task

    async def run(self) -> None:
        raise NotImplementedError

    async def until(self, condition: Callable[[], object]) -> None:
        """Looks again after each change, and a few times a second. Raises what ended `run`, if anything did."""
        while not condition():
            if self._failure is not None:
                raise self._failure
            self._activity.clear()
            await self._activity.wait()
