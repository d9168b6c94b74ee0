"""Folds the stored reports back into a ledger, and makes the journal safe to append to.

| what follows the last whole record         | meaning                  | outcome                  |
|--------------------------------------------|--------------------------|--------------------------|
| anything, and the sync mark is not past it | a torn, unsynced tail    | cut                      |
| anything, and the sync mark is past it     | synced data is damaged   | refused, nothing changed |
| not zeros, and the marks are lost          | cannot be told apart     | refused, nothing changed |
"""

from collections.abc import Callable

from gapless.errors import Refusal
from gapless.journal import checkpoints, files, storage
from gapless.journal.reader import MAX_READ_BYTES, Reader
from gapless.journal.storage import Disk
from gapless.ledger.ledger import Ledger

Warn = Callable[[str, str], None]  # an event, and the file concerned


def recover(disk: Disk, warn: Warn) -> Ledger:
    marks = disk.marks()
    files.require_version(disk.path("marks"), marks[storage.MARKS_VERSION])
    synced_seq = marks[storage.SYNCED]
    ledger = checkpoints.newest(disk, lambda path: warn("damaged checkpoint skipped", path)).ledger
    segments = files.numbers(disk, files.SEGMENT)
    if segments or synced_seq or files.numbers(disk, files.CHECKPOINT):
        reader = Reader(disk)
        try:
            unsynced = _fold(reader, ledger, max(synced_seq, ledger.seq))
            is_tidy = segments[-1] == reader.segment and _is_blank_from(disk, reader.segment, reader.offset)
            if not is_tidy and marks[storage.MARKS_VERSION] == 0:
                raise reader.damage()
        finally:
            reader.close()
        if not is_tidy:
            warn("torn journal tail cut", f"{reader.damage().path} at offset {reader.offset}")
        _rewrite(disk, unsynced)
        cut(disk, reader.segment, reader.offset if reader.next_seq > reader.segment else 0)
    marks[storage.SYNCED] = marks[storage.COMMITTED] = ledger.seq
    marks[storage.SYNC_FAILED] = 0
    marks[storage.MARKS_VERSION] = files.FORMAT_VERSION
    disk.sync_marks()
    return ledger


def cut(disk: Disk, segment: int, offset: int) -> None:
    """Ends the journal there. At offset 0 the whole segment goes."""
    for later in reversed(files.numbers(disk, files.SEGMENT)):
        if later > segment or (later == segment and offset == 0):
            disk.remove(files.name(later, files.SEGMENT))
    disk.sync()
    if offset:
        file = disk.open(files.name(segment, files.SEGMENT), writable=True)
        file.truncate(offset)
        file.sync()
        file.close()


def _fold(reader: Reader, ledger: Ledger, safe_seq: int) -> dict[int, tuple[int, int]]:
    """Returns, by segment, the extent of the records after `safe_seq`."""
    try:
        # The checkpoint's own last record, so that a journal which ends before it is noticed.
        reader.seek(max(ledger.seq, 1))
    except files.PrunedError as error:
        raise Refusal(f"{error}, and no whole checkpoint covers it; {files.REPAIR_HINT}") from None
    unsynced: dict[int, tuple[int, int]] = {}
    while (record := reader.next()) is not None:
        if record.last_seq > ledger.seq:
            ledger.deliver(record.data, record.reports_at, len(record.data), record.first_seq)
        if record.last_seq > safe_seq:
            unsynced[record.segment] = unsynced.get(record.segment, (record.offset,))[0], reader.offset
    if reader.next_seq <= safe_seq:
        raise reader.damage()
    return unsynced


def _rewrite(disk: Disk, extents: dict[int, tuple[int, int]]) -> None:
    # After a failed sync Linux keeps the pages but calls them clean. Only writing them again gets them to the disk.
    for segment, (start, end) in extents.items():
        file = disk.open(files.name(segment, files.SEGMENT), writable=True)
        file.write(0, file.read(0, min(start, 4096)))
        for offset in range(start, end, MAX_READ_BYTES):
            file.write(offset, file.read(offset, min(MAX_READ_BYTES, end - offset)))
        file.sync()
        file.close()


def _is_blank_from(disk: Disk, segment: int, offset: int) -> bool:
    file = disk.open(files.name(segment, files.SEGMENT))
    zeros = bytes(MAX_READ_BYTES)
    try:
        return all(zeros.startswith(file.read(at, MAX_READ_BYTES)) for at in range(offset, file.size(), MAX_READ_BYTES))
    finally:
        file.close()
