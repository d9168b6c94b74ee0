"""The kinds of open file: plain, mapped, and past the page cache."""

import errno
import fcntl
import mmap
import os
import weakref
from pathlib import Path

from gapless.runtime import host

MAPPED_WRITE_BYTES = 8_192
BLOCK_BYTES = 4_096
BUFFER_BYTES = 4 << 20  # of a direct file; only what is used of it takes memory
ZEROS = memoryview(bytes(BLOCK_BYTES))


class PlainFile:
    def __init__(self, path: Path, flags: int) -> None:
        self.descriptor = os.open(path, flags, 0o600)
        # As with Python's own files, one that is dropped closes itself, and a second close does nothing.
        self._close = weakref.finalize(self, os.close, self.descriptor)
        self._close.atexit = False  # a thread may still be syncing it

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self.descriptor, size, offset)

    def write(self, offset: int, data: bytes | memoryview) -> None:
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

    def write(self, offset: int, data: bytes | memoryview) -> None:
        if (size := len(data)) < MAPPED_WRITE_BYTES:
            self.map[offset : offset + size] = data
        else:
            super().write(offset, data)

    def close(self) -> None:
        self.map.close()
        super().close()


class DirectFile(PlainFile):
    """Bypasses the page cache, whose fresh pages take more processor time than the disk does."""

    def __init__(self, path: Path, flags: int) -> None:
        super().__init__(path, flags | host.DIRECT)
        self._map = mmap.mmap(-1, BUFFER_BYTES, mmap.MAP_PRIVATE)  # which is aligned
        self._buffer = memoryview(self._map)
        self.read(0, 1)  # some file systems refuse only now

    def read(self, offset: int, size: int) -> bytes:
        skipped = offset % BLOCK_BYTES
        if skipped + size > BUFFER_BYTES:
            half = size // 2
            return self.read(offset, half) + self.read(offset + half, size - half)
        end = skipped + size
        count = os.preadv(self.descriptor, [self._buffer[: end + -end % BLOCK_BYTES]], offset - skipped)
        return self._map[skipped : min(count, end)]


class DirectAppender(DirectFile):
    """Takes a new file's bytes in order, and writes them when it syncs: in one system call, which a thread can make.

    As the page cache does, it writes a partly filled block again. The synced bytes in it stay the same, so they
    outlast a torn write.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, os.O_RDWR | os.O_DSYNC)
        self._start = 0  # where in the file the buffer begins
        self._used = 0

    def write(self, offset: int, data: bytes | memoryview) -> None:
        if offset != self._start + self._used:
            raise ValueError(f"offset {offset} is not the end of what was written")
        while len(data) > (room := BUFFER_BYTES - self._used):
            view = memoryview(data)
            self._buffer[self._used :], data, self._used = view[:room], view[room:], BUFFER_BYTES
            self.sync()
        end = self._used + len(data)
        self._buffer[self._used : end] = data
        self._used = end

    def sync(self) -> None:
        buffer, used = self._buffer, self._used
        padding = -used % BLOCK_BYTES
        buffer[used : used + padding] = ZEROS[:padding]
        try:
            super().write(self._start, buffer[: used + padding])
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            # Not aligned, as when a limit on the file's size cuts it short. A plain write works, or says why not.
            fcntl.fcntl(self.descriptor, fcntl.F_SETFL, fcntl.fcntl(self.descriptor, fcntl.F_GETFL) & ~host.DIRECT)
            super().write(self._start, buffer[: used + padding])
        if whole := used - used % BLOCK_BYTES:
            self._start, self._used = self._start + whole, used - whole
            buffer[: used - whole] = buffer[whole:used]


def open_direct(path: Path, appends: bool) -> PlainFile:
    """Gives a plain file where the system has no direct ones."""
    try:
        if host.DIRECT:
            return DirectAppender(path) if appends else DirectFile(path, os.O_RDONLY)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    return PlainFile(path, os.O_RDWR if appends else os.O_RDONLY)
