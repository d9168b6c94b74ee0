"""What the feed reader and the market view share: a task of their own that keeps their state current."""

import asyncio
from contextlib import suppress
from typing import Self

from gapless_protocol.watched import Watched


class Background(Watched):
    """Use it with `async with`, or run `run` as a task. `until` also checks its condition a few times a second."""

    def __init__(self) -> None:
        super().__init__()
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
