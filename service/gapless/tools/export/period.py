"""The reports of a period, read without folding the ledger."""

import contextlib
from collections.abc import Iterator
from datetime import datetime
from typing import final
from zoneinfo import ZoneInfo

from mypy_extensions import i64

from gapless.domain.codecs import reports
from gapless.journal import checkpoints, files
from gapless.journal.read_only import ReadOnlyJournal
from gapless.journal.reader import Record
from gapless.journal.scan import Progress, Scan
from gapless_protocol import mold


@final
class LocalTimes:
    def __init__(self, timezone: str) -> None:
        self._zone = ZoneInfo(timezone)
        self._second: i64 = -1
        self._whole = ""

    def text(self, time_ns: i64) -> str:
        """ISO 8601, to the nanosecond. The offset tells apart the hour that comes twice in autumn."""
        second = time_ns // 1_000_000_000
        if second != self._second:
            self._second = second
            self._whole = datetime.fromtimestamp(int(second), self._zone).isoformat()
        return f"{self._whole[:19]}.{str(time_ns % 1_000_000_000 + 1_000_000_000)[1:]}{self._whole[19:]}"


def start_of(journal: ReadOnlyJournal, earliest_ns: int, times: LocalTimes) -> int:
    """The report after which to read. Refuses a period whose beginning was pruned."""
    segments = [seq for seq in files.numbers(journal, files.SEGMENT) if seq <= journal.last_seq]
    earlier = 0
    while earlier < len(segments) and _time_at(journal, segments[earlier]) < earliest_ns:
        earlier += 1
    if earlier:
        return segments[earlier - 1] - 1
    origin = checkpoints.origin(journal)
    if origin.seq and origin.time_ns >= earliest_ns:
        raise files.PrunedError(
            f"the reports up to {times.text(origin.time_ns)} were pruned from {journal.journal}; "
            "ask for later dates, or name their archive with --archive"
        )
    return origin.seq


def each_report(
    journal: ReadOnlyJournal, after_seq: int, last_seq: int, account: int, times_ns: tuple[int, int], progress: Progress
) -> Iterator[tuple[int, int, bytes]]:
    """Time, number and report. For an account of 0 these are all; for another, those of its that have legs."""
    with contextlib.closing(Scan(journal, after_seq, progress)) as scan:
        while (record := scan.next(last_seq)) is not None:
            yield from _select(record, after_seq, last_seq, account, times_ns[0], times_ns[1])


def _select(
    record: Record, after_seq: i64, last_seq: i64, account: i64, earliest_ns: i64, latest_ns: i64
) -> list[tuple[int, int, bytes]]:
    found: list[tuple[int, int, bytes]] = []
    data, at = record.data, record.reports_at
    for seq in range(record.first_seq, min(record.last_seq, last_seq) + 1):
        end = mold.block_end(data, at)
        is_wanted = account == 0 or (reports.header_account(data, at) == account and reports.header_legs(data, at) > 0)
        if is_wanted and seq > after_seq and earliest_ns <= reports.header_time(data, at) <= latest_ns:
            found.append((int(reports.header_time(data, at)), int(seq), data[at:end]))
        at = end
    return found


def _time_at(journal: ReadOnlyJournal, seq: int) -> int:
    with contextlib.closing(Scan(journal, seq - 1)) as scan:
        record = scan.next(seq)
    assert record is not None
    return record.time_ns()
