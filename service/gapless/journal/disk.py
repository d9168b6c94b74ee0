"""The real disk."""

import contextlib
import errno
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from gapless.errors import Refusal
from gapless.journal.file_io import MappedFile, PlainFile, open_direct
from gapless.journal.storage import MARK_COUNT, File, Marks
from gapless.runtime import host

MARKS_FILE = "marks"
# Linux caches a file in units as large as the writes that made it, and a small write is slow in a large unit.
ZEROS_BYTES = 16_384
ZEROS_SYNC_BYTES = 1 << 20
LARGE_FILE_BYTES = 4 << 20
COPY_BYTES = 1 << 20
LOCK_POLL_S = 0.02


class Directory:
    """`direct` bypasses the page cache. It does not suit a segment that is mapped, which each read would write out."""

    def __init__(self, root: Path, direct: bool = False) -> None:
        self.root = root
        self.direct = direct
        self._marks_file: MappedFile | None = None

    def names(self) -> list[str]:
        return os.listdir(self.root)

    def path(self, name: str) -> str:
        return str(self.root / name)

    def open(self, name: str, writable: bool = False) -> File:
        if self.direct and not writable:
            return open_direct(self.root / name, appends=False)
        return PlainFile(self.root / name, os.O_RDWR if writable else os.O_RDONLY)

    def open_to_append(self, name: str, mapped: bool) -> File:
        if mapped:
            return MappedFile(self.root / name)
        return open_direct(self.root / name, appends=True) if self.direct else self.open(name, writable=True)

    def allocate(self, name: str, size: int, zero_fill: bool) -> None:
        # A large file must leave as much as it takes, or the other roles could not write theirs.
        if size > LARGE_FILE_BYTES and 0 < shutil.disk_usage(self.root).free < 2 * size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        file = PlainFile(self.root / name, os.O_RDWR | os.O_CREAT | os.O_TRUNC)
        try:
            if not host.reserve(file.descriptor, size) or zero_fill:
                self._fill_with_zeros(name, size)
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
            # The engine's own syncs would wait behind that of a whole checkpoint.
            for offset in range(0, len(data) or 1, LARGE_FILE_BYTES):
                file.write(offset, data[offset : offset + LARGE_FILE_BYTES])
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

    def _fill_with_zeros(self, name: str, size: int) -> None:
        """Syncs in pieces, so that the engine's own syncs never wait behind a large one."""
        zeros = bytes(ZEROS_BYTES)
        with contextlib.closing(self.open_to_append(name, mapped=False)) as file:
            for offset in range(0, size, ZEROS_BYTES):
                file.write(offset, zeros[: size - offset])
                if (offset + ZEROS_BYTES) % ZEROS_SYNC_BYTES == 0:
                    file.sync()
            file.sync()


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
