"""Recorded ITCH: BinaryFILE, or a capture of MoldUDP64 packets; either may be gzipped."""

import gzip
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader, RawIOBase
from os import PathLike
from typing import Any

from gapless_protocol.codecs import mold as mold_codec
from gapless_protocol.marketdata import captures, framing, messages
from gapless_protocol.marketdata.books import Books, Observer

CHUNK_BYTES = 1 << 16  # larger ones would each be mapped afresh, and leave the cache
LONGEST_BLOCK = mold_codec.BLOCK_SIZE + max(messages.LENGTHS)
NO_LENGTH = bytes(mold_codec.BLOCK_SIZE)
GZIP_MAGIC = b"\x1f\x8b"

Warn = Callable[[Warning], None]


class FileError(ValueError):
    """A truncated or foreign file. All that precedes the offset has been read."""

    def __init__(self, path: str | PathLike[str], offset: int, cause: str) -> None:
        super().__init__(f"{path}, byte {offset}: {cause}")
        self.offset = offset


class _GzipError(Exception):
    """Unlike an EOFError, this cannot come from the code that uses what was read."""


class _Unpacker(RawIOBase):
    def __init__(self, packed: BufferedReader) -> None:
        self._file = gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def tell(self) -> int:
        return self._file.tell()

    def readinto(self, buffer: Any) -> int:
        try:
            return self._file.readinto1(buffer)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise _GzipError(error) from None


@contextmanager
def unpacked(path: str | PathLike[str]) -> Iterator[BufferedReader]:
    with open(path, "rb") as raw:
        try:
            yield BufferedReader(_Unpacker(raw)) if raw.peek(2).startswith(GZIP_MAGIC) else raw
        except _GzipError as error:
            raise FileError(path, raw.tell(), f"the gzip stream is damaged or cut short ({error})") from None


def read_blocks(path: str | PathLike[str], warn: Warn = warnings.warn) -> Iterator[tuple[int, bytes]]:
    """Runs of whole messages, each with its first one's number. A message's offset counts unpacked bytes.

    `warn` hears of a capture's gaps and skipped packets.
    """
    with unpacked(path) as file:
        yield from blocks_in(path, file, warn)


def blocks_in(path: str | PathLike[str], file: BufferedReader, warn: Warn) -> Iterator[tuple[int, bytes]]:
    """As `read_blocks`, from a file that is `unpacked` already."""
    if not _is_capture(file):
        for seq, data, end in _binary_file(path, file, framing.valid_blocks):
            yield seq, data[:end]
        return
    capture = captures.Capture(file, warn)
    try:
        yield from capture.runs()
    except ValueError as error:
        raise FileError(path, capture.offset, str(error)) from None


def read_books(path: str | PathLike[str], observer: Observer | None = None, warn: Warn = warnings.warn) -> Books:
    books = Books(observer)
    read_into(books, path, warn)
    return books


def read_into(books: Books, path: str | PathLike[str], warn: Warn) -> bool:
    """Returns whether the file had any message."""
    with unpacked(path) as file:
        if not _is_capture(file):
            if books.seq:
                books.start("", 1)
            return sum(end for _, _, end in _binary_file(path, file, books.deliver_valid)) > 0
        blocks = b""
        for seq, blocks in blocks_in(path, file, warn):
            if 0 < seq <= books.seq:  # the capture goes on with the next session
                books.start("", seq)
            books.deliver(blocks, 0, len(blocks), seq)
        return bool(blocks)


def _is_capture(file: BufferedReader) -> bool:
    return file.peek(4)[:4] in captures.MAGICS


def _binary_file(
    path: str | PathLike[str], file: BufferedReader, take_valid: Callable[[bytes, bytes], tuple[int, int]]
) -> Iterator[tuple[int, bytes, int]]:
    """Each chunk, between its first message's number and the end of its last."""
    offset, seq, data = 0, 1, b""
    lacks_lengths = False
    while chunk := file.read1(CHUNK_BYTES):
        data += chunk
        lacks_lengths = lacks_lengths or (offset == 0 and data.startswith(NO_LENGTH))
        if lacks_lengths:
            data = framing.with_lengths(data, messages.LENGTHS)
        end, count = take_valid(data, messages.LENGTHS)
        if count:
            yield seq, data, end
        offset, seq, data = offset + end, seq + count, data[end:]
        if len(data) >= LONGEST_BLOCK:
            break
    if data and data != NO_LENGTH:  # a record of no length may end the session
        raise FileError(path, offset, messages.objection(data, 0))
