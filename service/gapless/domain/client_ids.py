"""The client ids that one key may not use again: those of its open orders, and of the last ones that finished."""

import secrets
from typing import Final, cast, final

from librt.strings import read_i64_le
from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from gapless.domain.large_map import LargeMap
from gapless.domain.limits import REMEMBERED_CLIENT_IDS

FINISHED: Final = -1
AHEAD: Final = 32  # of the ids that are next to be forgotten, so many are brought into the cache at once
LOW_63: Final = 0x7FFFFFFFFFFFFFFF
MIXER: Final = 0x2545F4914F6CDD1D
# Clients choose the ids, so they must not know which ones share a slot. No result depends on it.
SLOT_SECRET: Final = secrets.randbits(60) | 1


def fingerprint(data: bytes, at: i64, end: i64) -> i64:
    """Snapshots store these. A library's hash would cost an interpreted call for each order."""
    mixed = (end - at) * MIXER & LOW_63
    while at + 8 <= end:
        mixed = _mix(mixed, read_i64_le(data, at))
        at += 8
    rest: i64 = 0
    while at < end:
        rest = rest << 8 | i64(data[at])
        at += 1
    return _mix(mixed, rest)


def _mix(mixed: i64, word: i64) -> i64:
    mixed = (mixed ^ word) * MIXER & LOW_63
    return mixed ^ mixed >> 31


def outcome(first_id: i64, ending: i64) -> i64:
    """What is remembered of an order that has ended. An id that a replace took from its order has 0."""
    return first_id << 8 | ending


@final
@mypyc_attr(acyclic=True)
class ClientIds:
    """Every role keeps the finished ids, for its snapshots. Only the engine and the gateways pay for an index."""

    def __init__(self) -> None:
        self.secret: i64 = SLOT_SECRET
        self.index: LargeMap | None = None  # an open order's key, or -1 less the serial of a finished id
        self.finished = vec[i64]()  # a ring of pairs: a fingerprint and its outcome
        self.count: i64 = 0  # of all that have finished, so the next serial
        self.first: i64 = 0  # the serial of the oldest that is remembered
        self.keys = vec[i64]()  # for `touch`

    def start_index(self) -> None:
        """The caller then opens the ids of the open orders."""
        self.index = index = LargeMap()
        for serial in range(self.first, self.count):
            index.set(self._salted(self.finished[_place(serial)]), -1 - serial)

    def find(self, client_id: bytes) -> i64:
        """The key of its open order, or FINISHED, or 0."""
        return max(self.value(fingerprint(client_id, 0, len(client_id))), FINISHED)

    def outcome_of(self, client_id: bytes) -> i64:
        value = self.value(fingerprint(client_id, 0, len(client_id)))
        return self.finished[_place(-1 - value) + 1] if value < 0 else i64(0)

    def value(self, mark: i64) -> i64:
        """As the index has it for that fingerprint, or 0."""
        value = cast(LargeMap, self.index).get(self._salted(mark))
        return value if value > 0 or -1 - value >= self.first else i64(0)

    def open(self, client_id: bytes, order_key: i64) -> None:
        index = self.index
        if index is not None:
            index.set(self._salted(fingerprint(client_id, 0, len(client_id))), order_key)

    def finish(self, mark: i64, result: i64) -> None:
        """Takes the id's fingerprint, and its `outcome`."""
        serial, index = self.count, self.index
        place = _place(serial)
        if serial < REMEMBERED_CLIENT_IDS:
            self.finished = append(append(self.finished, 0), 0)
        else:
            self.first = max(self.first, serial + 1 - REMEMBERED_CLIENT_IDS)
            if index is not None:
                self._drop(index, serial - REMEMBERED_CLIENT_IDS)
        self.finished[place] = mark
        self.finished[place + 1] = result
        self.count = serial + 1
        if index is not None:
            index.set(self._salted(mark), -1 - serial)

    def amend(self, old: i64, new: i64) -> None:
        """An outcome, if it is remembered."""
        for place in range(1, len(self.finished), 2):
            if self.finished[place] == old:
                self.finished[place] = new

    def oldest_first(self) -> list[int]:
        """Each fingerprint is followed by its outcome."""
        cells: list[int] = []
        for serial in range(self.first, self.count):
            cells.append(self.finished[_place(serial)])
            cells.append(self.finished[_place(serial) + 1])
        return cells

    def forget_finished(self) -> None:
        self.first = self.count

    def touch(self, marks: vec[i64], count: i64) -> None:
        """Brings their places in the index into the cache."""
        index = self.index
        if index is not None:
            for at in range(count):
                marks[at] = self._salted(marks[at])
            index.touch(marks, count)

    def _salted(self, mark: i64) -> i64:
        return mark * self.secret & LOW_63

    def _drop(self, index: LargeMap, serial: i64) -> None:
        place = _place(serial)
        if serial % AHEAD == 0:
            if len(self.keys) == 0:
                self.keys = vec[i64]([0] * AHEAD)
            for ahead in range(AHEAD):
                self.keys[ahead] = self.finished[_place(serial + ahead)]
            self.touch(self.keys, AHEAD)
        key = self._salted(self.finished[place])
        if index.get(key) == -1 - serial:  # else the id has been used again
            index.drop(key)


def _place(serial: i64) -> i64:
    return 2 * (serial % REMEMBERED_CLIENT_IDS)
