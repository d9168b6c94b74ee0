"""Takes old segments out of the journal, into an archive if there is one."""

import contextlib
import fcntl
import filecmp
from bisect import bisect_right
from pathlib import Path

from msgspec import Struct

from gapless.domain.ledger import Ledger, concerning
from gapless.errors import Refusal
from gapless.journal import archive as archives
from gapless.journal import checkpoints, files, read_only, transfer_ids
from gapless.journal.account_index import coarse_index
from gapless.journal.disk import Directory, locked
from gapless.journal.scan import Progress, Scan, quietly
from gapless.journal.storage import Disk
from gapless_protocol import mold

KEPT_DAYS = "the days that are kept"
KEPT_HOURS = "the hours that are kept"
NO_ACCOUNT = -1  # a filter that matches only the starts of days


class Pruned(Struct):
    segments: int
    size_bytes: int
    first_kept_seq: int
    kept_for: str  # what needs the first segment that stays
    is_complete: bool  # nothing but the kept days or hours needs it
    archive: str  # where the segments went


def prune(
    journal: Path,
    keep_days: int,
    archive: Path | None,
    feed: Path | None = None,
    dry_run: bool = False,
    progress: Progress = quietly,
    is_replicated: bool = False,
    keep_from_ns: int | None = None,
) -> Pruned:
    """What is before the kept days may go, and so may what is before `keep_from_ns`. A `keep_days` of 0 sets no limit.

    Safe beside a running exchange, and to repeat after a crash. Whatever goes is read and checked first.
    """
    if archive is not None and archive.resolve() == journal.resolve():
        raise Refusal("the archive cannot be the journal's own directory; choose another")
    disk = Directory(journal)
    with read_only.reading(journal, None, is_replicated) as view, locked(disk, "prune"):
        ledger = checkpoints.origin(view)
        limits = {KEPT_DAYS: _first_kept(view, ledger, keep_days, progress) if keep_days else 0}
        if keep_from_ns is not None:
            limits[KEPT_HOURS] = _first_recent(view, keep_from_ns)
        limit = max(limits, key=limits.__getitem__)
        needs = {limit: limits[limit]} | _needs(view, feed)
        segments = files.numbers(view, files.SEGMENT)
        kept_for = min(needs, key=lambda need: bisect_right(segments, needs[need]))
        first_kept = max((seq for seq in segments if seq <= needs[kept_for]), default=view.first_seq())
        names = [files.name(seq, files.SEGMENT) for seq in segments if seq < first_kept]
        size_bytes = sum((journal / name).stat().st_size for name in names)
        destination = ""
        if names and not dry_run:
            transfer_ids.fold_and_keep(view, ledger, first_kept - 1, disk, progress)
            if archive is not None:
                directory = archives.claim(archive, view.last_state())
                _store(disk, [name for _, name in _bases_before(disk, ledger)] + names, directory)
                destination = str(directory.root)
            disk.replace(files.name(ledger.seq, files.BASE), checkpoints.encode(ledger, coarse_index(ledger)))
    if names and not dry_run:
        with read_only.holding(journal, fcntl.LOCK_EX):
            for name in names + [name for _, name in _bases_before(disk, ledger)]:
                (journal / name).unlink(missing_ok=True)
            disk.sync()
    return Pruned(len(names), size_bytes, first_kept, kept_for, kept_for == limit, destination)


def _needs(view: Disk, feed: Path | None) -> dict[str, int]:
    """The first report that each user of the journal needs. A checkpoint needs its own last record."""
    needs = {"the oldest checkpoint": min(files.numbers(view, files.CHECKPOINT), default=0)}
    if feed is not None and feed.is_dir() and (stored := files.numbers(Directory(feed), files.CHECKPOINT)):
        needs["the feed's oldest checkpoint"] = stored[0]
    return needs


def _first_kept(view: read_only.ReadOnlyJournal, ledger: Ledger, keep_days: int, progress: Progress) -> int:
    """The first report of the record that starts the oldest kept day."""
    starts = [ledger.seq + 1]
    with contextlib.closing(Scan(view, ledger.seq, progress)) as scan:
        while (record := scan.next(view.last_seq)) is not None:
            if found := concerning(NO_ACCOUNT, record.data, record.reports_at, len(record.data)):
                starts += [record.first_seq] * mold.fit_blocks(found, 0, len(found), len(found))[1]
    return starts[-keep_days:][0]


def _first_recent(view: read_only.ReadOnlyJournal, from_ns: int) -> int:
    """The first report of the first segment that may hold a record of that time or later."""
    first_seq = view.first_seq()
    for seq in files.numbers(view, files.SEGMENT)[1:]:
        with contextlib.closing(Scan(view, seq - 1)) as scan:
            if (record := scan.next(view.last_seq)) is None or record.time_ns() >= from_ns:
                break
        first_seq = seq
    return first_seq


def _bases_before(disk: Disk, ledger: Ledger) -> list[tuple[int, str]]:
    return [entry for entry in checkpoints.stored(disk, (files.BASE,)) if entry[0] < ledger.seq]


def _store(disk: Directory, names: list[str], archive: Directory) -> None:
    # A base is of use only at the archive's beginning.
    wanted = (files.SEGMENT,) if files.numbers(archive, files.SEGMENT) else (files.SEGMENT, files.BASE)
    for name in (name for name in names if name.endswith(wanted)):
        if not (archive.root / name).exists():
            with contextlib.closing(disk.open(name)) as file:
                archive.copy(file, name)
        if not filecmp.cmp(disk.path(name), archive.path(name), shallow=False):
            raise Refusal(f"{archive.path(name)} differs from the journal's file; give each exchange its own archive")
