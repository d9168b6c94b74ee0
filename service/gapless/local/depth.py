"""The public book, read from the engine's own. It costs nothing until it is asked for."""

import heapq

from mypy_extensions import i64

from gapless.engine.book import Side
from gapless.engine.heap import FAN


def shown_levels(side: Side, most: i64) -> list[tuple[int, int]]:
    """Prices with the lots that they show, best first."""
    found: list[tuple[int, int]] = []
    size: i64 = len(side.heap)
    reached = [(int(side.keys[0]), 0)] if size else []  # a level comes after its parent in the side's heap
    while len(reached) and len(found) < most:
        index: i64 = heapq.heappop(reached)[1]
        level = side.heap[index]
        first = level.first
        if first is not None and not first.is_hidden() and level.disclosed:
            found.append((int(first.price), int(level.disclosed)))
        if len(found) < most:
            for child in range(index * FAN + 1, min(index * FAN + FAN + 1, size)):
                heapq.heappush(reached, (int(side.keys[child]), int(child)))
    return found
