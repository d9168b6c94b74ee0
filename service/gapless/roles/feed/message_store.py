"""A session's messages on disk: standard ITCH files, each with an index of the offset of every 256th message.

A session has one file until that is full. From then on it has two, and loses the older whenever it starts another.
"""

import contextlib
import re
from pathlib import Path
from typing import NamedTuple

from gapless.errors import Refusal
from gapless.journal.storage import Disk
from gapless_protocol import mold
from gapless_protocol.codecs.mold import BLOCK_SIZE
from gapless_protocol.marketdata.messages import LENGTHS

STRIDE = 256
ENTRY_BYTES = 8
LONGEST_BLOCK = BLOCK_SIZE + max(LENGTHS)
KEPT_PARTS = 2
FILE_NAME = re.compile(rf"(?P<session>.{{10}})(-(?P<seq>\d{{15}})-(?P<offset>\d+))?\.(itch|index{STRIDE})")


class StoreError(Refusal):
    pass


class Start(NamedTuple):
    """Of a part: its first message, and the bytes of the session before that."""

    seq: int
    offset: int


class _Part:
    def __init__(self, disk: Disk, session: str, start: Start, is_new: bool) -> None:
        self.start = start
        stem = session if start.seq == 1 else f"{session}-{start.seq:015}-{start.offset}"
        self.names = f"{stem}.itch", f"{stem}.index{STRIDE}"
        try:
            for name in self.names if is_new else ():
                disk.replace(name, b"")
            self.file, self.index = (disk.open(name, writable=True) for name in self.names)
        except OSError as error:
            raise StoreError(f"the feed cannot open {error.filename}: {error.strerror}") from None

    def index_bytes(self, next_seq: int) -> int:
        return -(-(next_seq - self.start.seq) // STRIDE) * ENTRY_BYTES

    def cut(self, disk: Disk, end: Start) -> None:
        sizes = end.offset - self.start.offset, self.index_bytes(end.seq)
        for name, file, kept in zip(self.names, (self.file, self.index), sizes, strict=True):
            if file.size() < kept:
                raise StoreError(f"{disk.path(name)} is shorter than the {kept} bytes that were synced")
            file.truncate(kept)

    def close(self) -> None:
        self.file.close()
        self.index.close()


class MessageStore:
    def __init__(self, disk: Disk, session: str, count: int = 0, size: int = 0) -> None:
        """Keeps the first `count` messages, which take `size` bytes, and cuts what follows them."""
        self.session = session
        self.count = count
        self.size = size
        self.ended = False
        self._disk = disk
        self._parts: list[_Part] = []
        stored = sorted({start for name, start in self._stored_files().items() if name.endswith(".itch")})
        kept, end = [start for start in stored if start.seq <= count][-KEPT_PARTS:], Start(count + 1, size)
        if count and not stored:
            raise StoreError(f"the feed's files of session {session} are missing")
        try:
            for start, following in zip(kept, [*kept[1:], end], strict=False):
                self._parts.append(_Part(disk, session, start, is_new=False))
                self._parts[-1].cut(disk, following)
        except StoreError:
            self.close()
            raise
        self._parts = self._parts or [_Part(disk, session, end, is_new=True)]
        self._remove_other_files()

    @property
    def paths(self) -> list[Path]:
        return [Path(self._disk.path(name)) for part in self._parts for name in part.names]

    @property
    def oldest(self) -> Start:
        """The first message that is still here."""
        return self._parts[0].start

    def bound(self, file_bytes: int) -> None:
        """Starts another file if the present one has that size."""
        if self.size - self._parts[-1].start.offset >= file_bytes and not self.ended:
            self._parts.append(_Part(self._disk, self.session, Start(self.count + 1, self.size), is_new=True))
            if len(self._parts) > KEPT_PARTS:
                self._parts.pop(0).close()
                self._remove_other_files()

    def append(self, blocks: bytes, count: int) -> None:
        part = self._parts[-1]
        base = self.size - part.start.offset
        at, skip, entries = 0, (part.start.seq - 1 - self.count) % STRIDE, []
        for _ in range(skip, count, STRIDE):
            at, skip = mold.fit_blocks(blocks, at, len(blocks), skip)[0], STRIDE
            entries.append((base + at).to_bytes(ENTRY_BYTES, "little"))
        try:
            part.file.write(base, blocks)
            if entries:
                part.index.write(part.index_bytes(self.count + 1), b"".join(entries))
        except OSError as error:
            # Not left as an OSError, which a role takes for one connection's failure and survives.
            raise StoreError(
                f"the feed cannot write {self.paths[-2]}: {error.strerror}; make room and start it"
            ) from None
        self.count += count
        self.size += len(blocks)

    def offset(self, seq: int) -> int:
        """Where message `seq` starts, or will. It must not be before the oldest."""
        if seq > self.count:
            return self.size
        part = next(part for part in reversed(self._parts) if part.start.seq <= seq)
        entry, skip = divmod(seq - part.start.seq, STRIDE)
        base = part.start.offset + int.from_bytes(part.index.read(entry * ENTRY_BYTES, ENTRY_BYTES), "little")
        return base + len(self.read(base, skip * LONGEST_BLOCK, skip)[0])

    def read(self, offset: int, max_bytes: int, max_count: int = mold.MAX_COUNT) -> tuple[bytes, int]:
        """The whole messages from `offset` on that fit and are in one file, and their count."""
        part = next(part for part in reversed(self._parts) if part.start.offset <= offset)
        data = part.file.read(offset - part.start.offset, min(max_bytes, self.size - offset))
        end, count = mold.fit_blocks(data, 0, len(data), max_count)
        return data[:end], count

    def close(self) -> None:
        for part in self._parts:
            part.close()

    def _stored_files(self) -> dict[str, Start]:
        return {
            found[0]: Start(int(found["seq"] or 1), int(found["offset"] or 0))
            for found in map(FILE_NAME.fullmatch, self._disk.names())
            if found and found["session"] == self.session
        }

    def _remove_other_files(self) -> None:
        for name in sorted(self._stored_files().keys() - {name for part in self._parts for name in part.names}):
            with contextlib.suppress(FileNotFoundError):
                self._disk.remove(name)
