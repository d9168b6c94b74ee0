"""One side's view of a connection's two rings. The other side may write anything into them, at any time.

So each side keeps its own counters privately, checks the other's, and parses only its own copy of the bytes.
Plain loads and stores are enough on x86-64, which keeps each kind in order. Other processors are refused.
"""

import struct
from mmap import mmap
from typing import Final, final

from mypy_extensions import i64

MAGIC: Final = b"GAPLRING"
VERSION: Final = 1
HEADER: Final = struct.Struct("<8sqq")  # the magic, the version, and the size of each ring
HEADER_BYTES: Final = 4_096
MAX_READ_BYTES: Final = 131_072  # then the other connections get their turn

# Indexes of the header's 64-bit words. Each counter has two cache lines to itself, as they are fetched in pairs.
SERVER_POLLS: Final = 3
CLIENT_POLLS: Final = 4
CLIENT_WRITTEN: Final = 16
SERVER_READ: Final = 32
SERVER_WRITTEN: Final = 48
CLIENT_READ: Final = 64


class RingError(Exception):
    """The other side broke the rules of the layout."""


def total_bytes(ring_bytes: int) -> int:
    return HEADER_BYTES + 2 * ring_bytes


@final
class Rings:
    def __init__(self, memory: mmap, is_server: bool, polls: bool) -> None:
        """`polls` promises that this side needs no wake-ups."""
        self.memory: Final = memory
        self.is_server = is_server
        self.size: i64 = (len(memory) - HEADER_BYTES) // 2  # of each ring; a power of two
        self.read_count: i64 = 0
        self.written_count: i64 = 0
        self._told_read_count: i64 = 0
        self._writable_until: i64 = self.size
        self._words: Final = memoryview(memory).cast("q")
        self._in_at: i64 = HEADER_BYTES + (0 if is_server else int(self.size))
        self._out_at: i64 = HEADER_BYTES + (int(self.size) if is_server else 0)
        self._own_written = SERVER_WRITTEN if is_server else CLIENT_WRITTEN
        self._own_read = SERVER_READ if is_server else CLIENT_READ
        self._peer_written = CLIENT_WRITTEN if is_server else SERVER_WRITTEN
        self._peer_read = CLIENT_READ if is_server else SERVER_READ
        self._peer_polls = CLIENT_POLLS if is_server else SERVER_POLLS
        self._words[SERVER_POLLS if is_server else CLIENT_POLLS] = int(polls)
        if is_server:
            HEADER.pack_into(memory, 0, MAGIC, VERSION, self.size)

    def peer_polls(self) -> bool:
        return self._words[self._peer_polls] != 0

    def unread_bytes(self) -> i64:
        written: i64 = self._words[self._peer_written]
        if written < self.read_count or written > self.read_count + self.size:
            raise RingError(f"the peer claims to have written {written} bytes, of which {self.read_count} were read")
        return written - self.read_count

    def read(self, tries: i64 = 1) -> bytes:
        """Empty if nothing has come after looking that many times."""
        count = self.unread_bytes()
        while count == 0:
            tries -= 1
            if tries <= 0:
                return b""
            count = self.unread_bytes()
        offset = self.read_count & (self.size - 1)
        count = min(min(count, self.size - offset), MAX_READ_BYTES)
        data = self.memory[self._in_at + offset : self._in_at + offset + count]
        self.read_count += count
        if self.read_count - self._told_read_count > self.size >> 3:  # the peer still has room, and a store takes time
            self._words[self._own_read] = self._told_read_count = self.read_count
        return data

    def room(self) -> i64:
        read: i64 = self._words[self._peer_read]
        if read < self._writable_until - self.size or read > self.written_count:
            raise RingError(f"the peer claims to have read {read} bytes, of {self.written_count} that were written")
        self._writable_until = read + self.size
        return self._writable_until - self.written_count

    def write(self, data: bytes) -> i64:
        """Returns how many of the bytes had room."""
        count: i64 = len(data)
        if self.written_count + count > self._writable_until:  # else the peer's counter stays in its own cache
            count = min(count, self.room())
            data = data[:count]
        offset = self.written_count & (self.size - 1)
        at, first = self._out_at + offset, self.size - offset
        if count <= first:
            self.memory[at : at + count] = data
        else:
            self.memory[at : at + first] = data[:first]
            self.memory[self._out_at : self._out_at + count - first] = data[first:]
        self.written_count += count
        self._words[self._own_written] = self.written_count
        return count

    def close(self) -> None:
        self._words.release()
        self.memory.close()
