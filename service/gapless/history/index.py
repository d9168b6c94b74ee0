"""Keeps the index level with the journal, and finds reports by their keys."""

import sqlite3
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger
from gapless.domain.order_report import OrderReport
from gapless.domain.states import Position
from gapless.history import filters, movements
from gapless.history.database import Database, MovementRow, Progress, Span
from gapless.history.dates import END
from gapless.history.runs import Matcher, OpenSpan, Run, read_run
from gapless.journal import checkpoints, files, transfer_ids
from gapless.journal.read_only import ReadOnlyJournal
from gapless.journal.reader import Handover, Reader, Record
from gapless.runtime.log import log

STEP_REPORTS = 65_536
KEPT_RUNS = 8
RUN_WORK = 20  # reading a run takes about as long as this many filters

Found = tuple[int, bytes]  # a report's number, and the report


class Window(NamedTuple):
    """Both ends belong to it."""

    first_seq: int = 1
    last_seq: int = END
    earliest_ns: int = 0
    latest_ns: int = END

    def meets(self, part: Run | Span) -> bool:
        in_time = part.earliest_ns <= self.latest_ns and part.latest_ns >= self.earliest_ns
        return in_time and part.first_seq <= self.last_seq and part.last_seq >= self.first_seq


class Index:
    """For one thread. It reads little more of the ledger than its terms, so another thread may go on folding it."""

    def __init__(
        self, directory: Path, ledger: Ledger, journal: ReadOnlyJournal, handover: Handover | None = None
    ) -> None:
        """Raises an error that is `database.is_unusable` if the directory must be removed first."""
        self.work = 0  # done by searches, in filters read
        self._id_base = ledger.id_base
        self._ledger = ledger
        self._journal = journal
        self._unarchived = ReadOnlyJournal(journal.journal)
        self._kept_seq = checkpoints.first_stored(self._unarchived)
        self._stored_seq = checkpoints.first_stored(journal)
        self._reader, self._browser = Reader(journal), Reader(journal)
        self._reader.handover = handover
        self._record: Record | None = None
        self._records = lru_cache(KEPT_RUNS)(self._read)
        self._span = OpenSpan(self._id_base, 0)
        self._database = Database(directory)
        try:
            self._resume()
        except BaseException:
            self.close()
            raise

    @property
    def seq(self) -> int:
        return self._span.seq

    @property
    def upgrade_seq(self) -> int:
        """The reports before it are of version 1."""
        return self._ledger.upgrade_seq if self._ledger.version > 1 else END

    def close(self) -> None:
        self._reader.close()
        self._browser.close()
        self._database.close()

    def span_count(self) -> int:
        return len(self._spans) + 1

    def read(self, report: bytes) -> OrderReport:
        order = OrderReport(self._id_base)
        order.read(report, 0)
        return order

    def was_pruned(self) -> bool:
        """If so, close it and open it again."""
        return checkpoints.first_stored(self._unarchived) != self._kept_seq

    def advance(self, last_seq: int) -> None:
        """One short step towards that report."""
        if self.seq >= last_seq:
            return
        if self._record is None:
            self._reader.seek(self.seq + 1)
        span = self._span
        span.upgrade_seq = self.upgrade_seq
        try:
            self._record = span.read(self._reader, self._record, min(last_seq, self.seq + STEP_REPORTS))
        except files.DamageError as error:
            if self._reader.next_seq >= self._kept_seq or self.was_pruned():
                raise
            log.warning("history starts after a hole in the archive", cause=str(error))
            self._start_at(
                min(seq for seq in files.numbers(self._journal, files.SEGMENT) if seq > self._reader.segment)
            )
            return
        if span.movements or span.is_full():
            self._database.add_movements(_row(*found) for found in span.movements)
            span.movements.clear()
            if span.is_full():
                self._spans.append(self._open_bounds(span.runs()))
                self._database.add_span(self._spans[-1], span.runs(), span.filters)
                self._span = OpenSpan(self._id_base, span.seq)
            self._commit()

    def search(
        self, wanted: set[int], window: Window, backward: bool = True
    ) -> Iterator[tuple[list[Found], Run | Span]]:
        """The reports with any of these keys, and each time the part of the journal that is now done with.

        The caller may drop keys from `wanted` as it goes.
        """
        matcher = Matcher(self._id_base, self.upgrade_seq, wanted)
        window = window._replace(first_seq=max(window.first_seq, self.first_seq))
        step = -1 if backward else 1
        for span, run_at, bucket in self._spans_in(window, step):
            if not wanted:
                return
            bits = self._runs_with(bucket, wanted)
            for index in range(bits.bit_length())[::step]:
                if bits >> index & 1 and wanted and (run := run_at(index)) is not None and window.meets(run):
                    self.work += RUN_WORK
                    seqs = max(run.first_seq, window.first_seq), min(run.last_seq, window.last_seq)
                    found = matcher.select(self._records(run), *seqs)
                    if run.earliest_ns < window.earliest_ns or run.latest_ns > window.latest_ns:
                        found = [one for one in found if window.earliest_ns <= time_of(one) <= window.latest_ns]
                    yield found[::step], run
            yield [], span

    def begins_within(self, window: Window) -> bool:
        """Whether reports that are no longer stored may lie in the window."""
        first = next(self._runs_in(Window(self.first_seq), 1), None) if self.first_seq > 1 else None
        return self.first_seq > 1 and (first is None or window.earliest_ns < first.earliest_ns)

    def movements(self, equal: dict[str, int | str], window: Window, limit: int) -> list[Found]:
        first_seq, last_seq = window.first_seq, window.last_seq
        if window.earliest_ns or window.latest_ns != END:
            first, last = (next(self._runs_in(window, step), None) for step in (1, -1))
            if first is None or last is None:
                return []
            first_seq, last_seq = max(first_seq, first.first_seq), min(last_seq, last.last_seq)
        return list(self._database.movements(equal, (max(first_seq, self.first_seq), last_seq), window[2:], limit))

    def transfer_content(self, transfer_id: str) -> bytes | None:
        """Of the transfer that had this id, at any time; see gapless.journal.transfer_ids."""
        for _, report in self._database.movements({"id": transfer_id}, (0, END), (0, END), -1):
            if (transfer := movements.transfer_in(report)) is not None:
                return transfer_ids.content(transfer.account, transfer.asset, transfer.amount)
        return self._database.early_transfer(transfer_ids.id_digest(transfer_id))

    def _resume(self) -> None:
        progress = self._database.progress() or Progress(Position(), self._stored_seq, self._stored_seq)
        if not self._ledger.includes(progress.position):
            raise sqlite3.DatabaseError("the journal was restored or cut")
        if self._stored_seq < progress.stored_seq:
            raise sqlite3.DatabaseError("earlier segments have come back")
        self._position = progress.position
        self._spans = self._database.spans()
        if progress.position.seq < self._kept_seq - 1:  # an archive may have holes, so it is not relied on for these
            self._database.add_early_transfers(transfer_ids.before(self._unarchived))
        self._start_at(max(self._stored_seq, progress.first_seq))

    def _start_at(self, first_seq: int) -> None:
        self.first_seq = first_seq  # history is whole from here on
        if gone := bisect_left(self._spans, first_seq, key=attrgetter("last_seq")):
            self._database.drop_spans(self._spans[gone - 1].number)
            del self._spans[:gone]
        self._span = OpenSpan(self._id_base, self._spans[-1].last_seq if self._spans else first_seq - 1)
        self._record = None
        self._commit()

    def _commit(self) -> None:
        if self.seq > self._position.seq:
            term = next(start for start in reversed(self._ledger.terms) if start.seq <= self.seq)
            self._position = Position(term.identity, term.partition, term.term, self.seq)
        self._database.commit(Progress(self._position, self._stored_seq, self.first_seq))

    def _open_bounds(self, runs: list[Run]) -> Span:
        times_ns = min(run.earliest_ns for run in runs), max(run.latest_ns for run in runs)
        return Span(self._spans[-1].number + 1 if self._spans else 0, runs[0].first_seq, runs[-1].last_seq, *times_ns)

    def _spans_in(
        self, window: Window, step: int
    ) -> Iterator[tuple[Span, Callable[[int], Run | None], Callable[[int], bytes]]]:
        """Each with the means to get its runs and its buckets."""
        spans, stored = self._spans, self._database
        start = bisect_left(spans, window.first_seq, key=attrgetter("last_seq"))
        stop = bisect_right(spans, window.last_seq, key=attrgetter("first_seq"))
        for place in range(start, stop + (stop == len(spans)))[::step]:
            if place < len(spans):
                if window.meets(span := spans[place]):
                    yield span, partial(stored.run, span.number), partial(stored.bucket, span.number)
            elif (runs := self._span.runs()) and window.meets(span := self._open_bounds(runs)):
                yield span, dict(enumerate(runs)).get, self._span.filters.bucket

    def _runs_in(self, window: Window, step: int) -> Iterator[Run]:
        for _, run_at, _ in self._spans_in(window, step):
            yield from (run for run in map(run_at, range(filters.SPAN_RUNS)[::step]) if run and window.meets(run))

    def _runs_with(self, bucket: Callable[[int], bytes], wanted: set[int]) -> int:
        self.work += len(wanted)
        bits = 0
        for key in wanted:
            bits |= filters.runs_with(bucket(filters.bucket_of(key)), key)
        return bits

    def _read(self, run: Run) -> list[Record]:
        return read_run(self._browser, run)


def time_of(found: Found) -> int:
    return reports.header_time(found[1], 0)


def _row(seq: int, report: bytes) -> MovementRow:
    time_ns, asset = reports.header_time(report, 0), reports.leg_asset(report, reports.HEADER_SIZE)
    return MovementRow(seq, time_ns, movements.account_of(report), asset, movements.cause_of(report).id, report)
