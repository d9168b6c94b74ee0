"""A hash table whose entries carry their own key and link: a dict would box every key."""

from __future__ import annotations

import secrets
from typing import Final, cast, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

FIRST_BITS: Final = 2
SPARSE_BITS: Final = 6
MOVED_AT_ONCE: Final = 16_384  # buckets, when a table is resized
MOVED_PER_ADD: Final = 16
DENSE_BITS: Final = 20  # twice that many buckets take 16 MB at once, and fresh memory can cost 2 ms a megabyte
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
    """Keys are not negative, and below 2**43. A large one moves its entries to more buckets a few at a time."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self.bits: i64 = FIRST_BITS
        self.secret: i64 = HASH_SECRET
        self.buckets = vec[Entry | None]([None] * (1 << FIRST_BITS))
        self.grow_at: i64 = 1 << (FIRST_BITS - 1)  # a count; 0 while it grows
        self.unmoved: i64 = 0  # the first this many of `old` may still have entries
        self.old_bits: i64 = 0
        self.old = vec[Entry | None]()

    def get(self, key: i64) -> Entry | None:
        slot = self._slot(key, self.bits)
        entry = self.buckets[slot]
        while entry is not None and entry.key != key:
            entry = entry.chain
        if entry is None and self.unmoved:
            return self._get_unmoved(key)
        return entry

    def bucket_of(self, key: i64) -> i64:
        return self._slot(key, self.bits)

    def add(self, entry: Entry) -> None:
        if self.count >= self.grow_at:
            self._grow()
        self._link(entry)
        self.count += 1

    def remove(self, entry: Entry) -> None:
        if self.unmoved:
            self._move(self._slot(entry.key, self.old_bits))
        slot = self._slot(entry.key, self.bits)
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
        found = self.entries_in(0, len(self.buckets))
        _collect(found, self.old, 0, self.unmoved)
        return found

    def entries_in(self, first_slot: i64, end_slot: i64) -> list[Entry]:
        """Without those that are unmoved."""
        found: list[Entry] = []
        _collect(found, self.buckets, first_slot, end_slot)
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
            self.move_on(self.unmoved)
            self._resize(bits)
            self.move_on(self.unmoved)

    def move_on(self, slots: i64) -> None:
        left = max(self.unmoved - slots, 0)
        for slot in range(left, self.unmoved):
            self._move(slot)
        self.unmoved = left
        if left == 0:
            self.old = vec[Entry | None]()
            # Unless it is huge, about half full at most, because each step along a chain misses the cache.
            self.grow_at = len(self.buckets) // 2 if self.bits < DENSE_BITS else len(self.buckets)
            if len(self.buckets) > MOVED_AT_ONCE << 2:  # or an order's tables would all take new memory in one turn
                self.grow_at += secrets.randbelow(int(self.grow_at) // 8)

    def _slot(self, key: i64, bits: i64) -> i64:
        # Neighbouring keys stay neighbours, for the cache. The high bits decide where their run starts.
        bits &= 31  # which spares each shift a check of its range
        if key >> bits == 0:  # as the mixing would give, but sooner: most assets have such numbers
            return key
        mixed = (key >> bits) * self.secret & LOW_32
        mixed = (mixed ^ mixed >> 15) * 0x2C1B3C6D & LOW_32
        return (key + (mixed << bits >> 32)) & ((i64(1) << bits) - 1)

    def _link(self, entry: Entry) -> None:
        slot = self._slot(entry.key, self.bits)
        entry.chain = self.buckets[slot]
        self.buckets[slot] = entry

    def _get_unmoved(self, key: i64) -> Entry | None:
        entry = self.old[self._slot(key, self.old_bits)]
        while entry is not None and entry.key != key:
            entry = entry.chain
        return entry

    def _grow(self) -> None:
        if self.unmoved:
            self.move_on(MOVED_PER_ADD)
        else:
            self._resize(self.bits + 1)
            self.move_on(MOVED_AT_ONCE)

    def _resize(self, bits: i64) -> None:
        self.old, self.old_bits, self.unmoved = self.buckets, self.bits, len(self.buckets)
        self.bits, self.grow_at = bits, 0
        self.buckets = vec[Entry | None]([None] * (1 << bits))

    def _move(self, old_slot: i64) -> None:
        entry = self.old[old_slot]
        self.old[old_slot] = None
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
        self.count = index = self.count - 1
        entry = self.entries[index]
        self.entries[index] = None  # left there, it would be a cache miss when it is overwritten
        return cast(Entry, entry)

    def put(self, entry: Entry) -> None:
        if self.count == len(self.entries):
            self.entries = append(self.entries, entry)
        else:
            self.entries[self.count] = entry
        self.count += 1


def _collect(found: list[Entry], buckets: vec[Entry | None], first_slot: i64, end_slot: i64) -> None:
    for slot in range(first_slot, end_slot):
        entry = buckets[slot]
        while entry is not None:
            found.append(entry)
            entry = entry.chain


def _key(entry: Entry) -> int:
    return entry.key
