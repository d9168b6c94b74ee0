"""Levels by their key, least first. Any of them can be taken out."""

from typing import Final

from librt.vecs import append, pop, vec
from mypy_extensions import i64

from gapless.domain.order import Level

FAN_BITS: Final = 3
FAN: Final = 1 << FAN_BITS  # children of a node: a flat heap moves few levels, and each move misses the cache


class Heap:
    def __init__(self) -> None:
        self.heap = vec[Level]()
        self.keys = vec[i64]()  # those of `heap`, side by side, so that a sift need not visit the levels

    def push(self, level: Level) -> None:
        self.heap = append(self.heap, level)
        self.keys = append(self.keys, level.key)
        self._sift(level, level.key, len(self.heap) - 1)

    def pull(self, level: Level) -> None:
        self.heap, last = pop(self.heap)
        self.keys, key = pop(self.keys)
        if last is not level:
            self._sift(last, key, level.heap_index)

    def touch_end(self) -> i64:
        """Reads what a `push` will change, for the cache."""
        last: i64 = len(self.keys) - 1
        return i64(0) if last < 0 else self.keys[last] + i64(self.heap[last] is self.heap[0])

    def _sift(self, level: Level, key: i64, index: i64) -> None:
        """Puts the level into the hole at `index`, or wherever above or below it belongs."""
        keys = self.keys
        while index > 0 and keys[(index - 1) >> FAN_BITS] > key:
            index = self._move((index - 1) >> FAN_BITS, index)
        size: i64 = len(keys)
        while (index << FAN_BITS) + 1 < size:
            least = child = (index << FAN_BITS) + 1
            least_key = keys[child]
            end = min(child + FAN, size)
            while child < end:
                child_key = keys[child]
                if child_key < least_key:
                    least = child
                    least_key = child_key
                child += 1
            if least_key > key:
                break
            index = self._move(least, index)
        self._set(index, level, key)

    def _move(self, source: i64, hole: i64) -> i64:
        """Returns the new hole."""
        self._set(hole, self.heap[source], self.keys[source])
        return source

    def _set(self, index: i64, level: Level, key: i64) -> None:
        self.heap[index] = level
        self.keys[index] = key
        level.heap_index = index
