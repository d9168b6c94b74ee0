"""The real disk."""

import contextlib
import errno
import mmap
import os
import shutil
import time
import weakref
from collections.abc import Iterator
from pathlib import Path

from gapless.errors import Refusal
from gapless.journal.storage import MARK_COUNT, File, Marks
from gapless.runtime import host

MARKS_FILE = "marks"
# Linux caches a file in units as large as the writes that made it, and a small write is slow in a large unit.
ZEROS_BYTES = 16_384
ZEROS_SYNC_BYTES = 1 << 20
MAPPED_WRITE_BYTES = 8_192
LARGE_FILE_BYTES = 4 << 20
COPY_BYTES = 1 << 20
LOCK_POLL_S = 0.02


class PlainFile:
    def __init__(self, path: Path, flags: int) -> None:
        self.descriptor = os.open(path, flags, 0o600)
        # As with Python's own files, one that is dropped closes itself, and a second close does nothing.
        self._close = weakref.finalize(self, os.close, self.descriptor)
        self._close.atexit = False  # a thread may still be syncing it

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self.descriptor, size, offset)

    def write(self, offset: int, data: bytes) -> None:
        written = os.pwrite(self.descriptor, data, offset)
        while written < len(data):
            written += os.pwrite(self.descriptor, memoryview(data)[written:], offset + written)

    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def truncate(self, size: int) -> None:
        os.ftruncate(self.descriptor, size)

    def sync(self) -> None:
        host.sync_data(self.descriptor)

    def close(self) -> None:
        self._close()


class MappedFile(PlainFile):
    """A small write is a copy into the page cache, with no system call. A large one would fault on every page."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, os.O_RDWR)
        self.map = mmap.mmap(self.descriptor, 0)
        self.map.madvise(mmap.MADV_RANDOM)  # or one fault brings in megabytes

    def write(self, offset: int, data: bytes) -> None:
        if (size := len(data)) < MAPPED_WRITE_BYTES:
            self.map[offset : offset + size] = data
        else:
            super().write(offset, data)

    def close(self) -> None:
        self.map.close()
        super().close()


class Directory:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._marks_file: MappedFile | None = None

    def names(self) -> list[str]:
        return os.listdir(self.root)

    def path(self, name: str) -> str:
        return str(self.root / name)

    def open(self, name: str, writable: bool = False, mapped: bool = False) -> File:
        if mapped:
            return MappedFile(self.root / name)
        return PlainFile(self.root / name, os.O_RDWR if writable else os.O_RDONLY)

    def allocate(self, name: str, size: int, zero_fill: bool) -> None:
        # A large file must leave as much as it takes, or the other roles could not write theirs.
        if size > LARGE_FILE_BYTES and 0 < shutil.disk_usage(self.root).free < 2 * size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        file = PlainFile(self.root / name, os.O_RDWR | os.O_CREAT | os.O_TRUNC)
        try:
            if not host.reserve(file.descriptor, size) or zero_fill:
                zeros = bytes(ZEROS_BYTES)
                # Synced in pieces, so that the engine's own syncs never wait behind a large one.
                for offset in range(0, size, ZEROS_BYTES):
                    file.write(offset, zeros[: size - offset])
                    if (offset + ZEROS_BYTES) % ZEROS_SYNC_BYTES == 0:
                        file.sync()
            file.sync()
        except OSError:
            self.remove(name)
            raise
        finally:
            file.close()

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def replace(self, name: str, data: bytes) -> None:
        draft = f"{name}.draft"
        file = PlainFile(self.root / draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        try:
            file.write(0, data)
            file.sync()
        except OSError:
            self.remove(draft)
            raise
        finally:
            file.close()
        self.rename(draft, name)
        self.sync()

    def copy(self, source: File, name: str) -> None:
        """Like `replace`, in bounded memory."""
        draft = f"{name}.draft"
        try:
            self.patch(source, draft, 0, source.size(), os.O_TRUNC)
        except OSError:
            (self.root / draft).unlink(missing_ok=True)
            raise
        self.rename(draft, name)
        self.sync()

    def patch(self, source: File, name: str, start: int, end: int, flags: int = 0) -> None:
        """Copies those bytes to the same place in the named file, durably."""
        with contextlib.closing(PlainFile(self.root / name, os.O_WRONLY | os.O_CREAT | flags)) as file:
            for offset in range(start, end, COPY_BYTES):
                file.write(offset, source.read(offset, min(COPY_BYTES, end - offset)))
            file.sync()

    def create(self) -> None:
        if not self.root.exists():
            Directory(self.root.parent).create()
            self.root.mkdir(mode=0o700, exist_ok=True)
            _sync_directory(self.root.parent)

    def rename(self, old: str, new: str) -> None:
        os.replace(self.root / old, self.root / new)

    def remove(self, name: str) -> None:
        os.unlink(self.root / name)

    def sync(self) -> None:
        _sync_directory(self.root)

    def marks(self) -> Marks:
        if self._marks_file is None:
            path = self.root / MARKS_FILE
            if not path.exists() or path.stat().st_size != 8 * MARK_COUNT:
                self.replace(MARKS_FILE, bytes(8 * MARK_COUNT))
            self._marks_file = MappedFile(path)
        return memoryview(self._marks_file.map).cast("q")

    def sync_marks(self) -> None:
        if self._marks_file is not None:
            self._marks_file.map.flush()

    def lock(self, owner: str, patience_s: float) -> int:
        """Creates the directory if need be, and keeps any other `owner` out until the descriptor is closed."""
        self.create()
        descriptor = os.open(self.root / f"{owner}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        deadline_s = time.monotonic() + patience_s
        while not host.try_lock(descriptor):
            if time.monotonic() >= deadline_s:
                os.close(descriptor)
                raise Refusal(f"another {owner} is running on {self.root}; stop it first")
            time.sleep(LOCK_POLL_S)
        return descriptor


@contextlib.contextmanager
def locked(disk: Directory, *owners: str, patience_s: float = 1.0) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for owner in owners:
            stack.callback(os.close, disk.lock(owner, patience_s))
        yield


def _sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
