"""Looks many keys up at once, each in its own table, so that their waits for main memory overlap.

They overlap only if each loop misses the cache once for each key. A second miss that depends on the first makes the
processor take the keys one at a time, since counting a reference writes to an address that it does not know yet.
"""

from typing import final

from librt.vecs import vec
from mypy_extensions import i64

from gapless.domain.table import Entry, Table


@final
class Lookups:
    """Its reads return a sum of what they saw. Keep that, or the compiler drops the reads."""

    def __init__(self, capacity: int) -> None:
        self.count: i64 = 0
        self.found = vec[Entry | None]([None] * capacity)
        self._tables = vec[Table]([Table()] * capacity)
        self._keys = vec[i64]([0] * capacity)
        self._slots = vec[i64]([0] * capacity)

    def add(self, table: Table, key: i64) -> None:
        index = self.count
        self._tables[index], self._keys[index] = table, key
        self.count = index + 1

    def read_buckets(self) -> i64:
        """With the first entry of each, which is all that adding an entry reads."""
        tables, keys, slots, count = self._tables, self._keys, self._slots, self.count
        seen: i64 = 0
        for index in range(count):
            slots[index] = tables[index].bucket_of(keys[index])
        for index in range(count):
            slot = slots[index]
            seen += i64(tables[index].buckets[slot] is None)
        for index in range(count):
            slot = slots[index]
            first = tables[index].buckets[slot]
            if first is not None:
                seen += first.key
        return seen

    def find(self) -> i64:
        """Fills `found`. It also reads the second entry of each bucket, which removing the first does."""
        tables, keys, slots, found = self._tables, self._keys, self._slots, self.found
        seen = self.read_buckets()
        for index in range(self.count):
            slot = slots[index]
            first = tables[index].buckets[slot]
            if first is not None:
                second = first.chain
                if second is not None:
                    seen += second.key
        for index in range(self.count):
            found[index] = tables[index].get(keys[index])
        return seen
