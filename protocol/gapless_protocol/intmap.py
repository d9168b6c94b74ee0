"""A map of integers in one flat array. A dict would box keys and values, and cost an extra cache miss."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

FIRST_BITS: Final = 8
CELLS_PER_ENTRY: Final = 5  # so at most two slots in five are taken
GOLDEN: Final = 0x61C8864680B583EB


@final
class IntMap:
    """Open addressing; a value is followed by its key. A value of 0 marks a free slot, so none may be stored."""

    def __init__(self, bits: i64 = FIRST_BITS) -> None:
        self.count: i64 = 0
        self.seen: i64 = 0  # `touch` stores what it reads here, or the compiler would drop the reads
        self.shift: i64 = 63 - bits
        self.mask: i64 = (2 << bits) - 2
        self.cells = vec[i64]([0] * (2 << bits))

    def find(self, key: i64) -> i64:
        """The key's slot, or the free one that it would take. A slot is good until the next `put` or `drop`."""
        slot = self._home(key)
        while self.cells[slot] != 0 and self._key(slot) != key:
            slot = (slot + 2) & self.mask
        return slot

    def get(self, key: i64) -> i64:
        """0 if it is not there."""
        return self.value(self.find(key))

    def touch(self, keys: vec[i64], count: i64) -> None:
        """Prefetches each key's slot. The loop is short, so the processor overlaps the cache misses."""
        cells = self.cells
        seen: i64 = 0
        for index in range(count):
            seen ^= cells[self._home(keys[index])]
        self.seen = seen

    def value(self, slot: i64) -> i64:
        return self.cells[slot]

    def update(self, slot: i64, value: i64) -> None:
        self.cells[slot] = value

    def set(self, key: i64, value: i64) -> None:
        slot = self.find(key)
        if self.cells[slot]:
            self.update(slot, value)
        else:
            self.put(slot, key, value)

    def put(self, free_slot: i64, key: i64, value: i64) -> None:
        cells = self.cells
        cells[free_slot] = value
        cells[free_slot + 1] = key
        self.count += 1
        if self.count * CELLS_PER_ENTRY > self.mask:
            self._grow()

    def drop(self, slot: i64) -> None:
        """Moves later entries back into the hole, so that no tombstones pile up."""
        cells = self.cells
        self.count -= 1
        probe = (slot + 2) & self.mask
        while cells[probe] != 0:
            key = cells[probe + 1]
            if (probe - self._home(key)) & self.mask >= (probe - slot) & self.mask:
                cells[slot] = cells[probe]
                cells[slot + 1] = key
                slot = probe
            probe = (probe + 2) & self.mask
        cells[slot] = 0

    def _key(self, slot: i64) -> i64:
        at = slot + 1  # with a sum as its index, mypyc would count a reference to the array
        return self.cells[at]

    def _home(self, key: i64) -> i64:
        # The product may wrap: the bits that are kept are the same either way.
        return (key * GOLDEN >> self.shift) & self.mask

    def _grow(self) -> None:
        old = self.cells
        self.cells = vec[i64]([0] * (2 * len(old)))
        self.shift -= 1
        self.mask = len(self.cells) - 2
        for at in range(0, len(old), 2):
            if old[at] != 0:
                slot = self.find(old[at + 1])
                self.cells[slot] = old[at]
                self.cells[slot + 1] = old[at + 1]
