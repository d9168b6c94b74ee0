"""A hash table whose entries carry their own key and link: a dict would box every key."""

from __future__ import annotations

import secrets
from typing import Final, cast, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

FIRST_BITS: Final = 2
SPARSE_BITS: Final = 6
LOW_32: Final = 0xFFFFFFFF
# Clients choose the keys, so they must not know which ones collide. No result depends on it.
HASH_SECRET: Final = secrets.randbits(32) | 1


@mypyc_attr(acyclic=True)
class Entry:
    def __init__(self, key: i64) -> None:
        self.key = key
        self.chain: Entry | None = None


@final
@mypyc_attr(acyclic=True)
class Table:
    """Keys are not negative, and below 2**43."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self.bits: i64 = FIRST_BITS
        self.secret: i64 = HASH_SECRET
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
            self._rebuild(self.bits + 1)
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
        return self.entries_in(0, len(self.buckets))

    def entries_in(self, first_slot: i64, end_slot: i64) -> list[Entry]:
        found: list[Entry] = []
        buckets = self.buckets
        for slot in range(first_slot, end_slot):
            entry = buckets[slot]
            while entry is not None:
                found.append(entry)
                entry = entry.chain
        return found

    def sorted(self) -> list[Entry]:
        found = self.entries()
        found.sort(key=_key)
        return found

    def shrink_if_sparse(self) -> None:
        """So that a walk over all the buckets costs in proportion to the entries."""
        bits = self.bits
        while (self.count + 1) << SPARSE_BITS < 1 << bits:
            bits -= 1
        if bits < self.bits:
            self._rebuild(bits)

    def _slot(self, key: i64) -> i64:
        # Neighbouring keys stay neighbours, for the cache. The high bits decide where their run starts.
        bits = self.bits & 31  # which spares each shift a check of its range
        mixed = (key >> bits) * self.secret & LOW_32
        mixed = (mixed ^ mixed >> 15) * 0x2C1B3C6D & LOW_32
        return (key + (mixed << bits >> 32)) & (len(self.buckets) - 1)

    def _link(self, entry: Entry) -> None:
        slot = self._slot(entry.key)
        entry.chain = self.buckets[slot]
        self.buckets[slot] = entry

    def _rebuild(self, bits: i64) -> None:
        old = self.buckets
        self.bits = bits
        self.buckets = vec[Entry | None]([None] * (1 << bits))
        for head in old:
            entry = head
            while entry is not None:
                following = entry.chain
                self._link(entry)
                entry = following


@final
@mypyc_attr(acyclic=True)
class Pool:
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
