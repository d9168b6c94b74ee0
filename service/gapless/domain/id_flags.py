"""A flag for each of the latest order ids, in so little memory that it stays in the processor's nearest cache."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

IDS: Final = 32_768  # ids that differ by a multiple of this share a flag
WORD_MASK: Final = IDS // 32 - 1


@final
class IdFlags:
    def __init__(self) -> None:
        self._words = vec[i64]([0] * (WORD_MASK + 1))  # of 32 flags each

    def has(self, order_id: i64) -> bool:
        word = order_id >> 5 & WORD_MASK
        return self._words[word] >> (order_id & 31) & 1 != 0

    def set(self, order_id: i64, is_on: bool) -> None:
        word, bit = order_id >> 5 & WORD_MASK, order_id & 31
        self._words[word] = self._words[word] & ~(i64(1) << bit) | i64(is_on) << bit
