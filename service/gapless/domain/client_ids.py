"""The client ids that one key may not use again: those of its open orders, and of the last ones that finished."""

import secrets
from typing import Final, final

from librt.strings import read_i64_le
from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from gapless.domain.large_map import LargeMap
from gapless.domain.limits import REMEMBERED_CLIENT_IDS

FINISHED: Final = -1
LOW_63: Final = 0x7FFFFFFFFFFFFFFF
MIXER: Final = 0x2545F4914F6CDD1D
# Clients choose the ids, so they must not know which ones share a slot. No result depends on it.
SLOT_SECRET: Final = secrets.randbits(60) | 1


def fingerprint(text: bytes) -> i64:
    """Snapshots store these. A library's hash would cost every role an interpreted call for each order."""
    size: i64 = len(text)
    mixed = size * MIXER & LOW_63
    at: i64 = 0
    while at < size:
        is_word = at + 8 <= size
        part = read_i64_le(text, at) if is_word else i64(text[at])
        mixed = (mixed ^ part) * MIXER & LOW_63
        mixed ^= mixed >> 31
        at += i64(8) if is_word else i64(1)
    return mixed


@final
@mypyc_attr(acyclic=True)
class ClientIds:
    def __init__(self) -> None:
        self.secret: i64 = SLOT_SECRET
        self.orders = LargeMap()  # the key of each open one, or the `finished_value` of when it finished
        self.finished_value: i64 = FINISHED  # each `forget_finished` lowers it, and so takes no time
        self.finished = vec[i64]()  # a ring of fingerprints
        self.oldest: i64 = 0
        self.forgotten: i64 = 0  # how many of the ring's oldest

    def find(self, client_id: bytes) -> i64:
        """The key of its open order, or FINISHED, or 0."""
        value = self.orders.get(self._salted(fingerprint(client_id)))
        return i64(FINISHED) if value == self.finished_value else max(value, 0)

    def open(self, client_id: bytes, order_key: i64) -> None:
        self.orders.set(self._salted(fingerprint(client_id)), order_key)

    def finish(self, mark: i64) -> None:
        """Takes the id's fingerprint."""
        if len(self.finished) < REMEMBERED_CLIENT_IDS:
            self.finished = append(self.finished, mark)
        else:
            self._drop_oldest()
            self.finished[self.oldest] = mark
            self.oldest = (self.oldest + 1) % REMEMBERED_CLIENT_IDS
        self.orders.set(self._salted(mark), self.finished_value)

    def oldest_first(self) -> list[int]:
        marks: list[int] = [mark for mark in self.finished]  # noqa: C416
        return (marks[self.oldest :] + marks[: self.oldest])[self.forgotten :]

    def forget_finished(self) -> None:
        self.finished_value -= 1
        self.forgotten = len(self.finished)

    def _salted(self, mark: i64) -> i64:
        return mark * self.secret & LOW_63

    def _drop_oldest(self) -> None:
        key = self._salted(self.finished[self.oldest])
        value = self.orders.get(key)
        is_used_again = value > 0 or (self.forgotten > 0 and value == self.finished_value)
        if not is_used_again:
            self.orders.drop(key)
        self.forgotten = max(self.forgotten - 1, 0)
