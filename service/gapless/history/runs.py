"""Cuts the journal into runs of reports, and notes each run's keys."""

from typing import Final, NamedTuple, final

from librt.vecs import vec
from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.codecs import reports
from gapless.history import keys
from gapless.history.filters import RUN_KEYS, SPAN_RUNS, Filters
from gapless.journal.reader import Reader, Record
from gapless_protocol import mold

RUN_REPORTS: Final = 2_048
RECENT_SCOPES: Final = 256


class Run(NamedTuple):
    """Reports in a row, in one segment. A large record holds several runs."""

    first_seq: int
    last_seq: int
    earliest_ns: int  # not that of the first report, if the clock was set back
    latest_ns: int
    segment: int
    offset: int  # of its first record
    record_seq: int  # that record's first report
    size: int  # of its records


@final
class OpenSpan(keys.KeyTaker):
    """The newest runs, which are stored once there are SPAN_RUNS of them."""

    def __init__(self, id_base: i64, after_seq: i64) -> None:
        super().__init__(id_base, 0)
        self.seq = after_seq
        self.filters: Final = Filters()
        self.movements: list[tuple[int, bytes]] = []  # reports that move money outside a trade; the owner takes them
        self._closed: list[Run] = []
        self._recent = vec[i64]([0] * RECENT_SCOPES)
        self._run_index: i64 = 0
        self._keys: i64 = 0
        self._first_seq = after_seq + 1
        self._earliest_ns: i64 = 0
        self._latest_ns: i64 = 0
        self._segment: i64 = 0
        self._offset: i64 = 0
        self._record_seq: i64 = 0
        self._end: i64 = 0
        self._at: i64 = 0  # where the next report starts in its record, if known

    def is_full(self) -> bool:
        return len(self._closed) == SPAN_RUNS

    def runs(self) -> list[Run]:
        return [*self._closed, self._run()] if self.seq >= self._first_seq else self._closed

    def read(self, reader: Reader, record: Record | None, last_seq: i64) -> Record | None:
        """Goes on in `record`, as far as `last_seq` or until the span is full. Returns the record that it is in."""
        while self.seq < last_seq and not self.is_full():
            if record is None or record.last_seq <= self.seq:
                record = reader.expect()
            else:
                self._take(record, min(record.last_seq, last_seq))
        return record

    def take(self, key: i64) -> None:
        self.filters.add(key, self._run_index)
        self._keys += 1

    def take_scopes(self, topic: i64, account: i64, instrument: i64) -> None:
        if self._take_once(keys.scope(topic, account, instrument)):
            self.take(keys.scope(topic, account, 0))
            self._take_once(keys.scope(topic, 0, instrument))
            self._take_once(keys.scope(topic, 0, 0))

    def close_run(self) -> None:
        if self.seq >= self._first_seq:
            self._closed.append(self._run())
            self._first_seq = self.seq + 1
            self._run_index += 1
            self.filters.begin_run(self._run_index)
            self._keys = 0
            for slot in range(RECENT_SCOPES):
                self._recent[slot] = 0

    def _take_once(self, key: i64) -> bool:
        """Returns False if the run has it already."""
        slot = (key + (key >> 16) * 31 + keys.topic_of(key) * 85) & (RECENT_SCOPES - 1)
        if self._recent[slot] == key:
            return False
        self._recent[slot] = key
        self.take(key)
        return True

    def _take(self, record: Record, last_seq: i64) -> None:
        """Takes reports until the run or the record ends."""
        data = record.data
        # A large record shares no run, or each search that meets its neighbours would read it.
        is_large = record.last_seq - record.first_seq >= RUN_REPORTS
        is_new = self.seq + 1 == record.first_seq
        if self.seq >= self._first_seq and is_new and (is_large or record.segment != self._segment):
            self.close_run()
            return
        at = self._at if self._at and not is_new else _start_of(record, self.seq + 1)
        if self.seq < self._first_seq:
            self._segment, self._offset, self._record_seq = record.segment, record.offset, record.first_seq
            self._earliest_ns = self._latest_ns = reports.header_time(data, at)
        self._end = record.end_offset()
        full_seq = self._first_seq + RUN_REPORTS - 1
        stop_seq = min(last_seq, full_seq)
        while self.seq < stop_seq and self._keys < RUN_KEYS:
            self.seq += 1
            time_ns = reports.header_time(data, at)
            self._earliest_ns, self._latest_ns = min(self._earliest_ns, time_ns), max(self._latest_ns, time_ns)
            end = mold.block_end(data, at)
            if not self.take_report(self.seq, data, at) and is_movement(data, at):
                self.movements.append((int(self.seq), data[at:end]))
            at = end
        self._at = at
        if self.seq == full_seq or self._keys >= RUN_KEYS or (is_large and self.seq == record.last_seq):
            self.close_run()

    def _run(self) -> Run:
        size = self._end - self._offset
        bounds = (self._first_seq, self.seq, self._earliest_ns, self._latest_ns)
        return Run(bounds[0], bounds[1], bounds[2], bounds[3], self._segment, self._offset, self._record_seq, size)


def is_movement(data: bytes, at: i64) -> bool:
    """For a report that is not about an order. Each trade's fees and tax are too frequent for a table."""
    kind = reports.header_kind(data, at)
    return reports.header_legs(data, at) > 0 and kind != kinds.FEE and kind != kinds.TAX


@final
class Matcher(keys.KeyTaker):
    """Finds the reports that have any of some keys."""

    def __init__(self, id_base: i64, upgrade_seq: i64, wanted: set[int]) -> None:
        super().__init__(id_base, upgrade_seq)
        self._wanted = wanted
        self._low_bytes = vec[i64]([0] * 256)  # which spares most keys a look at the set
        for key in wanted:
            self._low_bytes[key & 0xFF] |= 1 << keys.topic_of(key)
        self._is_hit = False

    def take(self, key: i64) -> None:
        if self._low_bytes[key & 0xFF] >> keys.topic_of(key) & 1 and key in self._wanted:
            self._is_hit = True

    def select(self, records: list[Record], first_seq: i64, last_seq: i64) -> list[tuple[int, bytes]]:
        found: list[tuple[int, bytes]] = []
        for record in records:
            data = record.data
            seq = max(first_seq, record.first_seq)
            stop_seq = min(last_seq, record.last_seq)
            at = _start_of(record, seq) if seq <= stop_seq else i64(0)
            while seq <= stop_seq:
                end = mold.block_end(data, at)
                self._is_hit = False
                self.take_report(seq, data, at)
                if self._is_hit:
                    found.append((int(seq), data[at:end]))
                seq += 1
                at = end
        return found


def read_run(reader: Reader, run: Run) -> list[Record]:
    reader.jump(run.segment, run.offset, run.record_seq, run.size)
    records = [reader.expect()]
    while records[-1].last_seq < run.last_seq:
        records.append(reader.expect())
    return records


def _start_of(record: Record, seq: i64) -> i64:
    if seq == record.first_seq:
        return record.reports_at
    return mold.fit_blocks(record.data, record.reports_at, len(record.data), seq - record.first_seq)[0]
