"""Bloom filters that say which runs of reports may hold a key.

A run's filter has a part for each bucket, and all of a key's bits are in one part. A stored bucket holds that part of
each of a span's runs, so a search reads one bucket for each span.
"""

from typing import Final, final

from librt.strings import BytesWriter, read_u32_le, write_u32_le
from librt.vecs import vec
from mypy_extensions import i64, u32

BUCKETS: Final = 256
PART_BYTES: Final = 32
PART_WORDS: Final = 8
SPAN_RUNS: Final = 60
RUN_KEYS: Final = 3_000  # so that about one run in a thousand is read in vain
LOW_62: Final = 0x3FFFFFFFFFFFFFFF


def digest(key: i64) -> i64:
    """48 bits: a bucket, then 17 for each half of the part, which choose a word there and three of its bits."""
    # The products may wrap: the bits that are kept are the same either way.
    mixed = (key ^ key >> 32) * 0x3F58476D1CE4E5B9 & LOW_62
    mixed = (mixed ^ mixed >> 29) * 0x14D049BB133111EB & LOW_62
    return (mixed ^ mixed >> 31) >> 14


def bucket_of(key: i64) -> i64:
    return digest(key) & 0xFF


def _word_of(choice: i64) -> i64:
    return choice >> 15 & 3


def _mask_of(choice: i64) -> i64:
    return i64(1) << (choice & 31) | i64(1) << (choice >> 5 & 31) | i64(1) << (choice >> 10 & 31)


def runs_with(bucket: bytes, key: i64) -> i64:
    """A bit for each run that may hold the key."""
    hashed = digest(key)
    low_at, low = 4 * _word_of(hashed >> 8), _mask_of(hashed >> 8)
    high_at, high = PART_BYTES // 2 + 4 * _word_of(hashed >> 25), _mask_of(hashed >> 25)
    runs: i64 = 0
    run: i64 = 0
    while run < SPAN_RUNS:
        at = run * PART_BYTES
        if low & ~i64(read_u32_le(bucket, at + low_at)) == 0 and high & ~i64(read_u32_le(bucket, at + high_at)) == 0:
            runs |= i64(1) << run
        run += 1
    return runs


@final
class Filters:
    """Those of the span that is being filled. Each run's lies by itself here, so that it stays in the cache."""

    def __init__(self) -> None:
        self.words = vec[i64]([0] * (SPAN_RUNS * BUCKETS * PART_WORDS))  # of 32 bits each

    def begin_run(self, run: i64) -> None:
        """Brings the run's filter into the cache in order, which is far quicker than at random."""
        at = run * BUCKETS * PART_WORDS
        while at < min((run + 1) * BUCKETS * PART_WORDS, i64(len(self.words))):
            self.words[at] = 0
            at += PART_WORDS

    def add(self, key: i64, run: i64) -> None:
        bits = digest(key)
        start = (run * BUCKETS + (bits & 0xFF)) * PART_WORDS
        words = self.words
        words[start + _word_of(bits >> 8)] |= _mask_of(bits >> 8)
        words[start + PART_WORDS // 2 + _word_of(bits >> 25)] |= _mask_of(bits >> 25)

    def bucket(self, number: i64) -> bytes:
        out = BytesWriter()
        start = number * PART_WORDS
        while start < len(self.words):
            for at in range(start, start + PART_WORDS):
                write_u32_le(out, u32(self.words[at]))
            start += BUCKETS * PART_WORDS
        return out.getvalue()
