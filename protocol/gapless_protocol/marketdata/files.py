"""Recorded ITCH: BinaryFILE, or a capture of MoldUDP64 packets; either may be gzipped."""

import gzip
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from os import PathLike

from gapless_protocol import mold
from gapless_protocol.codecs import mold as mold_codec
from gapless_protocol.marketdata import framing, messages
from gapless_protocol.marketdata.books import Books, Observer

CHUNK_BYTES = 1 << 18
MAX_RECORD_BYTES = 1 << 24  # of a capture
LONGEST_BLOCK = mold_codec.BLOCK_SIZE + max(messages.LENGTHS)
NO_LENGTH = bytes(mold_codec.BLOCK_SIZE)
GZIP_MAGIC = b"\x1f\x8b"
CAPTURE_MAGICS = {bytes.fromhex(text) for text in ("a1b2c3d4", "d4c3b2a1", "a1b23c4d", "4d3cb2a1", "0a0d0d0a")}


class FileError(ValueError):
    """A truncated or foreign file. All that precedes the offset has been read."""

    def __init__(self, path: str | PathLike[str], offset: int, cause: str) -> None:
        super().__init__(f"{path}, byte {offset}: {cause}")
        self.offset = offset


def read_blocks(path: str | PathLike[str]) -> Iterator[tuple[int, bytes]]:
    """Runs of whole messages, each with its first one's number. Offsets in a gzipped file count unpacked bytes."""
    with open(path, "rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw
        try:
            is_capture = file.peek(4)[:4] in CAPTURE_MAGICS
            yield from _capture(path, file) if is_capture else _binary_file(path, file)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise FileError(path, file.tell(), f"the gzip stream is damaged or cut short ({error})") from None


def read_books(path: str | PathLike[str], observer: Observer | None = None) -> Books:
    books = Books(observer)
    for seq, blocks in read_blocks(path):
        books.deliver(blocks, 0, len(blocks), seq)
    return books


def _binary_file(path: str | PathLike[str], file: BufferedIOBase) -> Iterator[tuple[int, bytes]]:
    offset, seq, data = 0, 1, b""
    lacks_lengths = False
    while chunk := file.read1(CHUNK_BYTES):
        data += chunk
        lacks_lengths = lacks_lengths or (offset == 0 and data.startswith(NO_LENGTH))
        if lacks_lengths:
            data = framing.with_lengths(data, messages.LENGTHS)
        end, count = framing.sound_blocks(data, messages.LENGTHS)
        if count:
            yield seq, data[:end]
        offset, seq, data = offset + end, seq + count, data[end:]
        if len(data) >= LONGEST_BLOCK:
            break
    if data and data != NO_LENGTH:  # a record of no length may end the session
        raise FileError(path, offset, messages.objection(data, 0))


class _Bounded:
    """dpkt asks for as many bytes as a record claims, and a read allocates them all first."""

    def __init__(self, file: BufferedIOBase) -> None:
        self._file = file
        self.seek = file.seek

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_RECORD_BYTES:
            raise ValueError(f"a record of {size} bytes")
        return self._file.read(size)


def _capture(path: str | PathLike[str], file: BufferedIOBase) -> Iterator[tuple[int, bytes]]:
    """In the order captured, repeats included. Packets that are not MoldUDP64 are passed over."""
    import dpkt

    links = {
        dpkt.pcap.DLT_EN10MB: dpkt.ethernet.Ethernet,
        dpkt.pcap.DLT_LINUX_SLL: dpkt.sll.SLL,
        dpkt.pcap.DLT_LINUX_SLL2: dpkt.sll2.SLL2,
    }
    offset, found = 0, False
    try:
        capture = dpkt.pcap.UniversalReader(_Bounded(file))
        if capture.datalink() not in links:
            raise FileError(path, 0, f"link type {capture.datalink()} is neither Ethernet nor Linux's")
        offset = file.tell()
        for _, frame in capture:
            ip = links[capture.datalink()](frame).data
            if isinstance(ip, bytes) and len(ip) < dpkt.ip.IP.__hdr_len__:
                raise dpkt.NeedData
            if isinstance(ip, dpkt.ip.IP) and len(ip) < ip.len:
                raise dpkt.NeedData
            udp = getattr(ip, "data", None)
            if isinstance(udp, dpkt.udp.UDP) and (blocks := _mold_blocks(udp.data)):
                end = framing.sound_blocks(blocks, messages.LENGTHS)[0]
                if end < len(blocks):
                    raise FileError(path, offset, f"in this packet, {messages.objection(blocks, end)}")
                found = True
                yield mold_codec.header_sequence(udp.data, 0), blocks
            offset = file.tell()
    except FileError:
        raise
    except (dpkt.UnpackError, ValueError):
        raise FileError(path, offset, "the capture's record here is cut short or damaged") from None
    if not found:
        raise FileError(path, offset, "the capture ends without a MoldUDP64 packet of messages")


def _mold_blocks(datagram: bytes) -> bytes:
    # Not `is_well_formed`: captures are published with their sequence numbers zeroed.
    if len(datagram) < mold_codec.HEADER_SIZE:
        return b""
    count = mold_codec.header_count(datagram, 0)
    fitted = mold.fit_blocks(datagram, mold_codec.HEADER_SIZE, len(datagram), count)
    return datagram[mold_codec.HEADER_SIZE :] if fitted == (len(datagram), count) else b""
