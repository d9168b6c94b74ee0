"""Amounts in commands, reports and snapshots.

An amount's field is one word. If the amount does not fit, the word says how far from the start of the field's layout a
slot of 16 bytes holds it. So every field keeps its offset, and only a wide amount costs more.
"""

from typing import Final, final

from librt.strings import BytesWriter, read_i64_le, write_i64_le
from librt.vecs import vec
from mypy_extensions import i64, u8

from gapless.domain import money
from gapless.domain.money import Amount
from gapless_protocol.codecs.mold import BLOCK_SIZE

SLOT_SIZE: Final = 16
SLOTS_FOLLOW: Final = 0  # the byte before a report's slots; nothing else that follows its body starts so
POINTER: Final = -0x7FFFFFFFFFFF0000  # plus the distance
MOST_SLOTS: Final = 8  # of one report


def read_amount(data: bytes, at: i64, offset: i64) -> Amount:
    word = read_i64_le(data, at + offset)
    if word > POINTER + 0xFFFF:
        return money.of_word(word)
    slot = at + (word & 0xFFFF)
    return read_i64_le(data, slot), read_i64_le(data, slot + 8) & money.LOW_62


def slot_size(amount: Amount) -> i64:
    return i64(0) if money.fits_word(amount) else i64(SLOT_SIZE)


def word_for(amount: Amount, distance: i64) -> i64:
    return money.to_word(amount) if money.fits_word(amount) else POINTER + distance


def write_slot(out: BytesWriter, amount: Amount) -> None:
    write_i64_le(out, amount[0])
    write_i64_le(out, amount[1])


@final
class Slots:
    """Collects the wide amounts of the report that is being written, and puts them at its end."""

    def __init__(self, out: BytesWriter) -> None:
        self.out: Final = out
        self.start: i64 = 0  # of the report
        self.count: i64 = 0
        self.words = vec[i64]([0] * (2 * MOST_SLOTS))

    def word(self, amount: Amount, written: i64, layout_at: i64) -> i64:
        """`written` bytes of the report are out so far. The field's layout starts `layout_at` bytes into it."""
        return money.to_word(amount) if money.fits_word(amount) else self._pointer(amount, written) - layout_at

    def finish(self) -> None:
        if self.count:
            self._append()

    def _pointer(self, amount: Amount, written: i64) -> i64:
        self.start = len(self.out) - written
        index = self.count
        self.count = index + 1
        self.words[2 * index] = amount[0]
        self.words[2 * index + 1] = amount[1]
        return POINTER + BLOCK_SIZE + self._length() + 1 + index * SLOT_SIZE

    def _length(self) -> i64:
        return i64(self.out[self.start]) << 8 | i64(self.out[self.start + 1])

    def _append(self) -> None:
        out = self.out
        out.append(SLOTS_FOLLOW)
        for index in range(2 * self.count):
            write_i64_le(out, self.words[index])
        length = self._length() + 1 + self.count * SLOT_SIZE
        out[self.start] = u8(length >> 8)
        out[self.start + 1] = u8(length & 0xFF)
        self.count = 0
