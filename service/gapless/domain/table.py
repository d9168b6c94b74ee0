"""A hash table whose entries carry their own key and link: a dict would box every key."""

from __future__ import annotations

from typing import Final, cast, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

FIRST_BITS: Final = 2


@mypyc_attr(acyclic=True)
class Entry:
    def __init__(self, key: i64) -> None:
        self.key = key
        self.chain: Entry | None = None


@final
@mypyc_attr(acyclic=True)
class Table:
    """Keys are not negative, and below 2**33."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self.bits: i64 = FIRST_BITS
        self.buckets = vec[Entry | None]([None] * (1 << FIRST_BITS))

    def get(self, key: i64) -> Entry | None:
        slot = self._slot(key)
        entry = self.buckets[slot]
        while entry is not None and entry.key != key:
            entry = entry.chain
        return entry

    def first_in_bucket(self, key: i64) -> Entry | None:
        return self.buckets[self._slot(key)]

    def touch(self, keys: vec[i64], count: i64) -> i64:
        """Reads the first entry in the bucket of each key, for the cache. Turns the keys into those buckets' slots."""
        for index in range(count):
            keys[index] = self._slot(keys[index])
        buckets = self.buckets
        seen: i64 = 0
        for index in range(count):
            entry = buckets[keys[index]]
            if entry is not None:
                seen += entry.key
        return seen

    def add(self, entry: Entry) -> None:
        # At most half full, because each step along a chain misses the cache.
        if self.count >> (self.bits - 1):
            self._grow()
        self._link(entry)
        self.count += 1

    def remove(self, entry: Entry) -> None:
        slot = self._slot(entry.key)
        before = self.buckets[slot]
        if before is entry:
            self.buckets[slot] = entry.chain
        else:
            while before is not None and before.chain is not entry:
                before = before.chain
            if before is None:
                raise KeyError(entry.key)
            before.chain = entry.chain
        entry.chain = None
        self.count -= 1

    def entries(self) -> list[Entry]:
        """In no defined order."""
        found: list[Entry] = []
        for head in self.buckets:
            entry = head
            while entry is not None:
                found.append(entry)
                entry = entry.chain
        return found

    def sorted(self) -> list[Entry]:
        found = self.entries()
        found.sort(key=_key)
        return found

    def _slot(self, key: i64) -> i64:
        # Neighbouring keys stay neighbours, for the cache; mixing in the high bits spreads strided ones.
        return (key + ((key >> self.bits) * 0x9E3779B1 >> 13)) & (len(self.buckets) - 1)

    def _link(self, entry: Entry) -> None:
        slot = self._slot(entry.key)
        entry.chain = self.buckets[slot]
        self.buckets[slot] = entry

    def _grow(self) -> None:
        old = self.buckets
        self.bits += 1
        self.buckets = vec[Entry | None]([None] * (2 * len(old)))
        for head in old:
            entry = head
            while entry is not None:
                following = entry.chain
                self._link(entry)
                entry = following


@final
@mypyc_attr(acyclic=True)
class Spares:
    """Entries kept for reuse. The last one in is the first out, because it is likeliest to be in the cache."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self.entries = vec[Entry | None]()  # popping would cost a call

    def take(self) -> Entry:
        self.count -= 1
        entry = self.entries[self.count]
        self.entries[self.count] = None  # left there, it would be a cache miss when it is overwritten
        return cast(Entry, entry)

    def put(self, entry: Entry) -> None:
        if self.count == len(self.entries):
            self.entries = append(self.entries, entry)
        else:
            self.entries[self.count] = entry
        self.count += 1


def _key(entry: Entry) -> int:
    return entry.key
