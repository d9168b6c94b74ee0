"""State that one task keeps current while others wait on it."""

import asyncio
from collections.abc import Callable


class Watched:
    def __init__(self) -> None:
        self._activity = asyncio.Event()  # set whenever the state may have changed, and on a failure
        self._failure: BaseException | None = None

    async def until(self, condition: Callable[[], object]) -> None:
        """Checks the condition after each change. If the updates have failed, raises their error."""
        while not condition():
            if self._failure is not None:
                raise self._failure
            self._activity.clear()
            await self._activity.wait()
