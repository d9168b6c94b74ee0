"""A disk that keeps only the promises of gapless.journal.storage."""

import errno
import os

from gapless.journal.storage import MARK_COUNT

SECTOR_BYTES = 128


class CrashError(Exception):
    """The process died, or the power failed, in the middle of a disk operation."""


class File:
    """`cache` is what a read sees, and `stored` what outlasts the power."""

    def __init__(self, disk, data):
        self.disk = disk
        self.cache = bytearray(data)
        self.stored = bytearray(data)
        self.dirty = set()

    def read(self, offset, size):
        return bytes(self.cache[offset : offset + size])

    def write(self, offset, data):
        try:
            self.disk.operate("write")
        except (CrashError, OSError):
            self._write(offset, data[: self.disk.random.randint(0, len(data))])
            raise
        self._write(offset, data)

    def size(self):
        return len(self.cache)

    def truncate(self, size):
        self.disk.operate("truncate")
        del self.cache[size:]

    def sync(self):
        try:
            self.disk.operate("sync")
        except OSError:
            # As on Linux: the pages that failed stay readable, and count as clean.
            self._store(0.5)
            raise
        del self.stored[len(self.cache) :]
        self._store(1)

    def close(self):
        pass

    def lose_power(self):
        self._store(self.disk.random.choice((0, 0.5, 0.9, 1)))
        self.cache = bytearray(self.stored)

    def evict(self):
        """Clean pages are read from the disk again."""
        for sector in range(len(self.cache) // SECTOR_BYTES + 1):
            if sector not in self.dirty:
                start = sector * SECTOR_BYTES
                end = min(start + SECTOR_BYTES, len(self.cache))
                self.cache[start:end] = self.stored[start:end]

    def _write(self, offset, data):
        end = offset + len(data)
        for image in (self.cache, self.stored):
            image.extend(bytes(max(end - len(image), 0)))
        self.cache[offset:end] = data
        self.dirty.update(range(offset // SECTOR_BYTES, (end - 1) // SECTOR_BYTES + 1))

    def _store(self, share):
        for sector in sorted(self.dirty):
            if share == 1 or self.disk.random.random() < share:
                start = sector * SECTOR_BYTES
                data = self.cache[start : start + SECTOR_BYTES]
                self.stored[start : start + len(data)] = data
        self.dirty.clear()


class Disk:
    def __init__(self, random):
        self.random = random
        self.files = {}
        self.listings = [{}]  # the directory as last synced, and after each change since
        self.errors = 0  # raised so far
        self.full = False
        self.failing_syncs = 0
        self.fuse = 0  # if not 0, the operation with this number from now crashes
        self._marks = [0] * MARK_COUNT
        self._stored_marks = list(self._marks)

    def operate(self, kind):
        if self.fuse:
            self.fuse -= 1
            if not self.fuse:
                raise CrashError(kind)
        if kind == "sync" and self.failing_syncs:
            self.failing_syncs -= 1
            self._fail(errno.EIO)
        # A write into allocated space needs room too, where the file system copies on write.
        if self.full and (kind == "create" or (kind == "write" and self.random.random() < 0.1)):
            self._fail(errno.ENOSPC)

    def lose_power(self):
        self.files = dict(self.random.choice(self.listings))
        self.listings = [dict(self.files)]
        for file in self.files.values():
            file.lose_power()
        self._marks = list(self.random.choice((self._marks, self._stored_marks)))
        self._stored_marks = list(self._marks)

    def evict(self):
        for file in self.files.values():
            file.evict()

    def copy(self):
        """As a snapshot of the volume would take it."""
        other = Disk(self.random)
        other.files = {name: File(other, file.cache) for name, file in self.files.items()}
        other._marks = list(self._marks)
        return other

    def names(self):
        return list(self.files)

    def path(self, name):
        return f"journal/{name}"

    def open(self, name, writable=False):
        if name not in self.files:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.path(name))
        return self.files[name]

    def open_to_append(self, name, mapped):
        return self.open(name)

    def allocate(self, name, size, zero_fill):
        self._create(name, bytes(size))

    def read(self, name):
        return bytes(self.open(name).cache)

    def replace(self, name, data):
        self._create(name, data)
        self.sync()

    def rename(self, old, new):
        self.operate("rename")
        self.files[new] = self.open(old)
        del self.files[old]
        self.listings.append(dict(self.files))

    def remove(self, name):
        self.operate("remove")
        self.open(name)
        del self.files[name]
        self.listings.append(dict(self.files))

    def sync(self):
        self.operate("sync")
        self.listings = [dict(self.files)]

    def marks(self):
        return self._marks

    def sync_marks(self):
        self.operate("sync")
        self._stored_marks = list(self._marks)

    def _create(self, name, data):
        self.operate("create")
        self.files[name] = File(self, data)
        self.listings.append(dict(self.files))

    def _fail(self, code):
        self.errors += 1
        raise OSError(code, os.strerror(code))
