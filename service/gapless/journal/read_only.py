"""A journal as the tools see it: running or stopped, with its archive, and never written to."""

import contextlib
import errno
import fcntl
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from gapless.config.home import Home
from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.journal import archive as archives
from gapless.journal import backup_manifest, checkpoints, continuity, files, recovery, run_state, storage
from gapless.journal.disk import MARKS_FILE, Directory
from gapless.journal.file_io import PlainFile
from gapless.journal.scan import Progress, Visitor, fold, quietly
from gapless.journal.storage import File, Marks
from gapless.runtime import host


class ReadOnlyJournal:
    """A Disk that only reads, from the journal and then from its archive. History ends at `last_seq`."""

    def __init__(self, journal: Path, direct: bool = False) -> None:
        self.journal = journal
        self._direct = direct
        self.last_seq = 0
        self.is_replicated = False
        self._archived: dict[str, Path] = {}

    def add_archive(self, archive: Path, ledger: Ledger | None = None) -> None:
        """Adds only the segments before our own, since the archive's later ones may be another history's."""
        directories = [archive]
        if archives.is_shared(archive):
            directories = archives.directories_of(archive, ledger or self.last_state())
        for directory in filter(Path.is_dir, directories):
            first_seq = self.first_seq()
            for suffix in (files.SEGMENT, files.BASE):
                for seq in files.numbers(Directory(directory), suffix):
                    if seq < first_seq:
                        self._archived[files.name(seq, suffix)] = directory

    def last_state(self, progress: Progress = quietly) -> Ledger:
        ledger = checkpoints.newest(self, at_most_seq=self.last_seq).ledger
        return fold(self, Visitor(ledger), self.last_seq, progress)

    def first_seq(self) -> int:
        return min(files.numbers(self, files.SEGMENT), default=1)

    def names(self) -> list[str]:
        return list({*os.listdir(self.journal), *self._archived})

    def path(self, name: str) -> str:
        return str((self.journal if (self.journal / name).exists() else self._archived.get(name, self.journal)) / name)

    def open(self, name: str, writable: bool = False) -> File:
        if writable:
            self._refuse()
        return Directory(Path(self.path(name)).parent, self._direct).open(name)

    def read(self, name: str) -> bytes:
        return Path(self.path(name)).read_bytes()

    def marks(self) -> Marks:
        return [files.FORMAT_VERSION, self.last_seq, self.last_seq, 0]

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise OSError(errno.EROFS, "the journal is open for reading only", str(self.journal))

    open_to_append = allocate = replace = rename = remove = sync = sync_marks = _refuse


@contextlib.contextmanager
def reading(journal: Path, archive: Path | None = None, is_replicated: bool = False) -> Iterator[ReadOnlyJournal]:
    """Opens the journal up to the commit mark. Pruning waits meanwhile.

    If no engine runs, up to the last whole record, which the next start will keep. A cluster's may drop it.
    """
    require_journal(journal)
    with holding(journal, fcntl.LOCK_SH):
        view = ReadOnlyJournal(journal)
        view.is_replicated = is_replicated
        if not is_replicated and not is_locked(journal, "engine"):
            view.last_seq = recovery.stored_end(view, stored_marks(journal))
        if is_locked(journal, "engine") or not view.last_seq:
            view.last_seq = released_seq(view)
        if archive is not None:
            view.add_archive(archive)
        yield view


@contextlib.contextmanager
def reading_home(home: Home, archive: Path | None) -> Iterator[ReadOnlyJournal]:
    continuity.require_present(home)
    with reading(home.journal, archive, bool(home.settings.cluster.etcd)) as view:
        view.last_seq = backup_manifest.load(home) or view.last_seq
        yield view


def require_current(view: ReadOnlyJournal, ledger: Ledger, sightings: list[continuity.Sighting]) -> None:
    """Get `sightings` before opening the journal, or those of a running exchange may be past its end."""
    continuity.require_current(ledger, run_state.load(view), host.boot_id(), sightings)


def released_seq(view: ReadOnlyJournal) -> int:
    """The last report that clients may have been told."""
    marks = stored_marks(view.journal)
    if not view.is_replicated:
        return marks[storage.COMMITTED]
    if marks[storage.MARKS_VERSION] == 0 and files.numbers(view, files.SEGMENT):
        raise Refusal(f"{view.path(MARKS_FILE)} is lost or damaged; {files.REPAIR_HINT}")
    released = min(marks[storage.COMMITTED], (marks[storage.DOUBTED] or marks[storage.COMMITTED] + 1) - 1)
    # After power loss the marks may lag behind a checkpoint.
    return max([released, *(seq for seq, _ in checkpoints.stored(view) if not is_locked(view.journal, "engine"))])


@contextlib.contextmanager
def holding(journal: Path, how: int) -> Iterator[None]:
    """Locks the directory. Readers share the lock, and whoever removes segments takes it exclusively."""
    with contextlib.closing(PlainFile(journal, os.O_RDONLY)) as directory:
        fcntl.flock(directory.descriptor, how)
        yield


def require_journal(journal: Path) -> None:
    if not journal.is_dir():
        raise Refusal(f"there is no journal in {journal.parent}: that exchange has never been started")


def stored_marks(journal: Path) -> list[int]:
    """Zeros if they are lost, or make no sense."""
    with (
        contextlib.suppress(FileNotFoundError, ValueError, TypeError),
        open(journal / MARKS_FILE, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
        memoryview(mapped).cast("q") as marks,
    ):
        if len(marks) == storage.MARK_COUNT and 0 < marks[storage.MARKS_VERSION] <= files.FORMAT_VERSION:
            return marks.tolist()
    return [0] * storage.MARK_COUNT


def is_locked(journal: Path, owner: str) -> bool:
    try:
        with contextlib.closing(PlainFile(journal / f"{owner}.lock", os.O_RDONLY)) as lock:
            return not host.try_lock(lock.descriptor)
    except FileNotFoundError:
        return False
