"""Bloom filters that say which runs of reports may hold a key.

The filters of one span's runs lie across each other: bit n of every word belongs to run n. All of a key's words are in
one bucket, so a search reads one bucket for each span, and gets a bit for each run that it must read.
"""

from typing import Final, final

from librt.strings import BytesWriter, read_i64_le, write_i64_le
from librt.vecs import vec
from mypy_extensions import i64

BUCKETS: Final = 256
BUCKET_WORDS: Final = 256
SPAN_RUNS: Final = 60
RUN_KEYS: Final = 3_000  # so that about one run in a thousand is read in vain
DIGEST_BITS: Final = 48


def _mix(half: i64) -> i64:
    # No product passes 63 bits, so compiled and interpreted code agree.
    half = ((half ^ half >> 16) * 0x45D9F3B) & 0xFFFFFFFF
    half = ((half ^ half >> 16) * 0x45D9F3B) & 0xFFFFFFFF
    return half ^ half >> 16


def digest(key: i64) -> i64:
    """48 bits: a bucket, then a byte for each word in it."""
    low = _mix((key & 0xFFFFFFFF) ^ _mix(key >> 32 & 0xFFFFFFFF))
    return low | (_mix(low ^ (key >> 32 & 0xFFFFFFFF) ^ 0x5BD1E995) & 0xFFFF) << 32


def bucket_of(key: i64) -> i64:
    return digest(key) & 0xFF


def runs_with(bucket: bytes, key: i64) -> i64:
    hashed = digest(key)
    runs: i64 = -1
    for shift in range(i64(8), DIGEST_BITS, 8):
        runs &= read_i64_le(bucket, (hashed >> shift & 0xFF) * 8)
    return runs


@final
class Filters:
    """Those of the span that is being filled."""

    def __init__(self) -> None:
        self.words = vec[i64]([0] * (BUCKETS * BUCKET_WORDS))

    def add(self, key: i64, run_bit: i64) -> None:
        hashed = digest(key)
        start = (hashed & 0xFF) * BUCKET_WORDS
        words = self.words
        for shift in range(i64(8), DIGEST_BITS, 8):
            words[start + (hashed >> shift & 0xFF)] |= run_bit

    def bucket(self, number: i64) -> bytes:
        out = BytesWriter()
        words = self.words
        for at in range(number * BUCKET_WORDS, (number + 1) * BUCKET_WORDS):
            write_i64_le(out, words[at])
        return out.getvalue()
