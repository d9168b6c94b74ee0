"""A session's messages on disk: a standard ITCH file, and beside it the offset of every 256th message."""

from pathlib import Path

from gapless.errors import Refusal
from gapless.journal.storage import Disk
from gapless_protocol import mold
from gapless_protocol.codecs.mold import BLOCK_SIZE
from gapless_protocol.marketdata.messages import LENGTHS

STRIDE = 256
ENTRY_BYTES = 8
LONGEST_BLOCK = BLOCK_SIZE + max(LENGTHS)


class StoreError(Refusal):
    pass


class MessageStore:
    def __init__(self, disk: Disk, session: str, count: int = 0, size: int = 0) -> None:
        """Keeps the first `count` messages, which take `size` bytes, and cuts what follows them."""
        self.session = session
        names = f"{session}.itch", f"{session}.index{STRIDE}"
        self.paths = [Path(disk.path(name)) for name in names]
        self.count = count
        self.size = size
        self.ended = False
        try:
            for name in () if count else names:
                disk.replace(name, b"")
            self._file, self._index = (disk.open(name, writable=True) for name in names)
        except OSError as error:
            raise StoreError(f"the feed cannot open {error.filename}: {error.strerror}") from None
        for path, file, kept in zip(self.paths, (self._file, self._index), (size, self._index_bytes()), strict=True):
            if file.size() < kept:
                self.close()
                raise StoreError(f"{path} is shorter than the {kept} bytes that were synced")
            file.truncate(kept)

    def append(self, blocks: bytes, count: int) -> None:
        at, skip, entries = 0, -self.count % STRIDE, []
        for _ in range(skip, count, STRIDE):
            at, skip = mold.fit_blocks(blocks, at, len(blocks), skip)[0], STRIDE
            entries.append((self.size + at).to_bytes(ENTRY_BYTES, "little"))
        try:
            self._file.write(self.size, blocks)
            if entries:
                self._index.write(self._index_bytes(), b"".join(entries))
        except OSError as error:
            # Not left as an OSError, which a role takes for one connection's failure and survives.
            raise StoreError(
                f"the feed cannot write {self.paths[0]}: {error.strerror}; make room and start it"
            ) from None
        self.count += count
        self.size += len(blocks)

    def offset(self, seq: int) -> int:
        """Where message `seq` starts, or will."""
        if seq > self.count:
            return self.size
        entry, skip = divmod(seq - 1, STRIDE)
        base = int.from_bytes(self._index.read(entry * ENTRY_BYTES, ENTRY_BYTES), "little")
        return base + len(self.read(base, skip * LONGEST_BLOCK, skip)[0])

    def read(self, offset: int, max_bytes: int, max_count: int = mold.MAX_COUNT) -> tuple[bytes, int]:
        """The whole messages from `offset` on that fit, and their count."""
        data = self._file.read(offset, min(max_bytes, self.size - offset))
        end, count = mold.fit_blocks(data, 0, len(data), max_count)
        return data[:end], count

    def close(self) -> None:
        self._file.close()
        self._index.close()

    def _index_bytes(self) -> int:
        return -(-self.count // STRIDE) * ENTRY_BYTES
