"""The slow disk work that the archiver does so that the engine need not."""

import errno
from bisect import bisect_right

from gapless.journal import files, storage
from gapless.journal.storage import Disk

KEPT_CHECKPOINTS = 2


def sync_committed(disk: Disk) -> None:
    """Brings the sync mark up to the commit mark. With `ack = "disk"` it is there already."""
    marks = disk.marks()
    committed_seq = marks[storage.COMMITTED]
    synced_seq = marks[storage.SYNCED]
    if marks[storage.SYNC_FAILED]:
        raise OSError(errno.EIO, "an earlier sync failed")
    if committed_seq <= synced_seq:
        return
    segments = files.numbers(disk, files.SEGMENT)
    for segment in segments[max(bisect_right(segments, synced_seq + 1) - 1, 0) :]:
        file = disk.open(files.name(segment, files.SEGMENT), writable=True)
        try:
            file.sync()
        except OSError:
            marks[storage.SYNC_FAILED] = 1
            raise
        finally:
            file.close()
    marks[storage.SYNCED] = committed_seq


def prepare_spare(disk: Disk, size: int, zero_fill: bool) -> None:
    if files.SPARE not in disk.names():
        draft = f"{files.SPARE}.draft"
        disk.allocate(draft, size, zero_fill)
        disk.rename(draft, files.SPARE)


def store_checkpoint(disk: Disk, seq: int, data: bytes) -> None:
    """A checkpoint never gets ahead of what the journal has on the disk."""
    sync_committed(disk)
    for name in disk.names():
        if name.endswith(f"{files.CHECKPOINT}.draft"):  # left by a crash
            disk.remove(name)
    disk.replace(files.name(seq, files.CHECKPOINT), data)
    for old in files.numbers(disk, files.CHECKPOINT)[:-KEPT_CHECKPOINTS]:
        disk.remove(files.name(old, files.CHECKPOINT))
