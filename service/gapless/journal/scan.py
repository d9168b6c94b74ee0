"""Walks a stretch of the journal, for the tools that read it."""

from collections.abc import Callable

from mypy_extensions import i64

from gapless.domain.ledger import Ledger
from gapless.journal.reader import Reader, Record
from gapless.journal.storage import Disk
from gapless_protocol import mold

Progress = Callable[[int], object]  # told now and then how many more reports have been read


def quietly(count: int) -> None:
    pass


class Visitor:
    """Folds reports into a ledger. A subclass looks at each on the way."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger

    def on_record(self, record: Record, last_seq: i64) -> None:
        data = record.data
        size: i64 = len(data)
        at = mold.fit_blocks(data, record.reports_at, size, self.ledger.seq + 1 - record.first_seq)[0]
        while at < size and self.ledger.seq < last_seq:
            self.on_report(record, at)
            at = mold.block_end(data, at)

    def on_report(self, record: Record, at: i64) -> None:
        self.ledger.apply(record.data, at)


class Scan:
    """One pass from the report after `after_seq`, in as many stages as the caller likes. Damage raises."""

    def __init__(self, disk: Disk, after_seq: i64, progress: Progress = quietly) -> None:
        self.reader = Reader(disk)
        self.seq = after_seq
        self.progress = progress
        self.told_seq = after_seq
        self.record: Record | None = None

    def next(self, last_seq: i64) -> Record | None:
        """The record with the next report; None once `last_seq` is reached."""
        if self.seq >= last_seq or self.seq - self.told_seq >= 65_536:
            self.progress(self.seq - self.told_seq)
            self.told_seq = self.seq
        if self.seq >= last_seq:
            return None
        record = self.record
        if record is None:
            self.reader.seek(self.seq + 1)
        while record is None or record.last_seq <= self.seq:
            record = self.reader.expect()
        self.record = record
        self.seq = min(record.last_seq, last_seq)
        return record

    def visit(self, visitor: Visitor, last_seq: i64) -> None:
        while (record := self.next(last_seq)) is not None:
            visitor.on_record(record, last_seq)

    def extents(self, last_seq: i64) -> dict[int, int]:
        """Checks the records, and returns where they end in each segment."""
        ends: dict[int, int] = {}
        while (record := self.next(last_seq)) is not None:
            ends[record.segment] = self.reader.offset
        return ends

    def close(self) -> None:
        self.reader.close()


def fold(disk: Disk, visitor: Visitor, last_seq: i64, progress: Progress = quietly) -> Ledger:
    scan = Scan(disk, visitor.ledger.seq, progress)
    try:
        scan.visit(visitor, last_seq)
    finally:
        scan.close()
    return visitor.ledger
