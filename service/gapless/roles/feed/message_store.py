"""A session's messages on disk: a standard ITCH file, and beside it the offset of every 256th message."""

import os
from pathlib import Path

from gapless.errors import Refusal
from gapless_protocol import mold
from gapless_protocol.codecs.mold import BLOCK_SIZE
from gapless_protocol.marketdata.messages import LENGTHS

STRIDE = 256
ENTRY_BYTES = 8
LONGEST_BLOCK = BLOCK_SIZE + max(LENGTHS)


class StoreError(Refusal):
    pass


class MessageStore:
    def __init__(self, directory: Path, session: str, count: int = 0, size: int = 0) -> None:
        """Keeps the first `count` messages, which take `size` bytes, and cuts what follows them."""
        self.session = session
        self.paths = directory / f"{session}.itch", directory / f"{session}.index{STRIDE}"
        self.count = count
        self.size = size
        self.ended = False
        try:
            self._file, self._index = (path.open("a+b") for path in self.paths)
        except OSError as error:
            raise StoreError(f"the feed cannot open {error.filename}: {error.strerror}") from None
        for file, kept in ((self._file, size), (self._index, -(-count // STRIDE) * ENTRY_BYTES)):
            if os.fstat(file.fileno()).st_size < kept:
                self.close()
                raise StoreError(f"{file.name} is shorter than the {kept} bytes that were synced")
            file.truncate(kept)

    def append(self, blocks: bytes, count: int) -> None:
        at, skip = 0, -self.count % STRIDE
        for _ in range(skip, count, STRIDE):
            at, skip = mold.fit_blocks(blocks, at, len(blocks), skip)[0], STRIDE
            self._index.write((self.size + at).to_bytes(ENTRY_BYTES, "little"))
        try:
            self._file.write(blocks)
            self._file.flush()
            self._index.flush()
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
        base = int.from_bytes(os.pread(self._index.fileno(), ENTRY_BYTES, entry * ENTRY_BYTES), "little")
        return base + len(self.read(base, skip * LONGEST_BLOCK, skip)[0])

    def read(self, offset: int, max_bytes: int, max_count: int = mold.MAX_COUNT) -> tuple[bytes, int]:
        """The whole messages from `offset` on that fit, and their count."""
        data = os.pread(self._file.fileno(), min(max_bytes, self.size - offset), offset)
        end, count = mold.fit_blocks(data, 0, len(data), max_count)
        return data[:end], count

    def close(self) -> None:
        self._file.close()
        self._index.close()
