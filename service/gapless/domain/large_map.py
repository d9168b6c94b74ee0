"""A map of integers that never grows by much at once. One IntMap of a million entries takes 0.1 s to double."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from gapless_protocol.intmap import IntMap

PART_ENTRIES: Final = 100_000


@final
class LargeMap:
    """A key is in one of its parts, and each is asked in turn. A value of 0 means that there is none."""

    def __init__(self) -> None:
        self.parts = vec[IntMap]([IntMap(2)])

    def get(self, key: i64) -> i64:
        for part in self.parts:
            value = part.get(key)
            if value:
                return value
        return 0

    def set(self, key: i64, value: i64) -> None:
        if len(self.parts) > 1:
            self.drop(key)
        for part in self.parts:
            if part.count < PART_ENTRIES:
                part.set(key, value)
                return
        self.parts = append(self.parts, IntMap())
        self.set(key, value)

    def drop(self, key: i64) -> None:
        for part in self.parts:
            slot = part.find(key)
            if part.value(slot):
                part.drop(slot)
                return

    def touch(self, keys: vec[i64], count: i64) -> None:
        for part in self.parts:
            part.touch(keys, count)
