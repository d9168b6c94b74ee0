"""Folds the stored reports back into a ledger, and makes the journal safe to append to.

| what follows the last whole record         | meaning                  | outcome                  |
|--------------------------------------------|--------------------------|--------------------------|
| anything, and the sync mark is not past it | a torn, unsynced tail    | cut                      |
| anything, and the sync mark is past it     | synced data is damaged   | refused, nothing changed |
| not zeros, and the marks are lost          | cannot be told apart     | refused, nothing changed |
"""

import contextlib
from collections.abc import Callable

from msgspec.structs import replace

from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.journal import checkpoints, files, run_state, storage
from gapless.journal.reader import MAX_READ_BYTES, Reader
from gapless.journal.storage import Disk, Marks

Warn = Callable[[str, str], None]  # an event, and the file concerned


def recover(disk: Disk, warn: Warn) -> Ledger:
    marks = disk.marks()
    if not 0 <= marks[storage.MARKS_VERSION] <= files.FORMAT_VERSION:
        raise Refusal(f"{disk.path('marks')} is damaged or from a later release; run `gapless repair`, or upgrade")
    synced_seq = marks[storage.SYNCED]
    ledger = checkpoints.newest(disk, lambda path: warn("damaged checkpoint skipped", path)).ledger
    segments = files.numbers(disk, files.SEGMENT)
    if segments or known_seq(disk, marks) > min(ledger.seq, max(files.numbers(disk, files.BASE), default=0)):
        reader = Reader(disk)
        try:
            unsynced = _fold(reader, ledger, max(synced_seq, ledger.seq))
            is_tidy = _ends_tidily(reader)
            if not is_tidy and marks[storage.MARKS_VERSION] == 0:
                raise reader.damage()
        finally:
            reader.close()
        if not is_tidy:
            warn("torn journal tail cut", f"{reader.damage().path} at offset {reader.offset}")
        _rewrite(disk, unsynced)
        cut(disk, reader.segment, reader.offset if reader.next_seq > reader.segment else 0)
    if marks[storage.COMMITTED] > ledger.seq:
        # The marks are the only trace of this loss, and they are about to go.
        run_state.save(disk, replace(run_state.load(disk), unsynced_in_boot=run_state.LOST))
    set_marks(disk, ledger.seq)
    return ledger


def recover_replicated(disk: Disk, warn: Warn) -> Ledger:
    """Remembers where the commit mark was, since a leader may yet drop what follows it."""
    marks = disk.marks()
    marks[storage.DOUBTED] = marks[storage.DOUBTED] or marks[storage.COMMITTED] + 1
    return recover(disk, warn)


def set_marks(disk: Disk, last_seq: int) -> None:
    marks = disk.marks()
    marks[storage.SYNCED] = marks[storage.COMMITTED] = last_seq
    marks[storage.SYNC_FAILED] = marks[storage.LEADING] = 0
    marks[storage.MARKS_VERSION] = files.FORMAT_VERSION
    disk.sync_marks()


def known_seq(disk: Disk, marks: Marks) -> int:
    """The last report that is known to have reached the disk."""
    return max([marks[storage.SYNCED], *(seq for seq, _ in checkpoints.stored(disk))])


def stored_end(disk: Disk, marks: Marks) -> int:
    """The last report that a stopped journal holds, or should hold. After power loss the marks may lag."""
    last_seq = known_seq(disk, marks)
    with contextlib.closing(Reader(disk)) as reader, contextlib.suppress(files.PrunedError):
        reader.resume(last_seq)
        while reader.next() is not None:
            pass
        may_be_damage = marks[storage.MARKS_VERSION] == 0 and not _ends_tidily(reader)
        last_seq = max(last_seq, reader.next_seq if may_be_damage else reader.next_seq - 1)
    return max(last_seq, marks[storage.COMMITTED])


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
        reader.resume(ledger.seq)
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


def _ends_tidily(reader: Reader) -> bool:
    """Whether only zeros follow the last whole record."""
    file = reader.file
    if file is None or reader.segment != files.numbers(reader.disk, files.SEGMENT)[-1]:
        return False
    zeros = bytes(MAX_READ_BYTES)
    rest = range(reader.offset, file.size(), MAX_READ_BYTES)
    return all(zeros.startswith(file.read(at, MAX_READ_BYTES)) for at in rest)
