"""Orders come through the web role's loop too, so a long answer is made a little at a time."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

AT_ONCE = 100

Item = TypeVar("Item")
Rendered = TypeVar("Rendered")

_turn = asyncio.Lock()  # so that many long answers together take no more of a turn than one


async def rendered(items: Sequence[Item], render: Callable[[Item], Rendered]) -> list[Rendered]:
    made = [render(item) for item in items[:AT_ONCE]]
    for at in range(AT_ONCE, len(items), AT_ONCE):
        async with _turn:
            await asyncio.sleep(0)
            made += map(render, items[at : at + AT_ONCE])
    return made


async def encoded(items: Sequence[Item], render: Callable[[Item], object]) -> list[msgspec.Raw]:
    return await rendered(items, lambda item: msgspec.Raw(msgspec.json.encode(render(item))))
