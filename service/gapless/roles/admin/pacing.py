"""Long work gives way, so that a halt or a kill switch never waits for it."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

TURN_S = 0.002
Item = TypeVar("Item")


async def paced(items: Iterable[Item]) -> AsyncIterator[Item]:
    """The ledger may move on between two items."""
    due_s = time.monotonic() + TURN_S
    for item in items:
        yield item
        if time.monotonic() > due_s:
            await asyncio.sleep(0)
            due_s = time.monotonic() + TURN_S
