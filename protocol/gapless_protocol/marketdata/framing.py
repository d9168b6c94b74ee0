"""Moves runs of ITCH messages between SoupBinTCP packets and blocks, and checks the blocks of a file."""

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless_protocol import codes, mold, soup
from gapless_protocol.codecs import itch
from gapless_protocol.codecs import mold as mold_codec
from gapless_protocol.codecs import soup as soup_codec


def to_packets(blocks: bytes) -> bytes:
    out = BytesWriter()
    at: i64 = 0
    while at < len(blocks):
        end = mold.block_end(blocks, at)
        soup.begin_packet(out, codes.SEQUENCED, end - at - mold_codec.BLOCK_SIZE)
        out.write(blocks[at + mold_codec.BLOCK_SIZE : end])
        at = end
    return out.getvalue()


def from_packets(data: bytes, at: i64) -> tuple[bytes, i64, i64]:
    """The run of whole sequenced packets at `at` as blocks, their count, and where the run ends."""
    out = BytesWriter()
    count: i64 = 0
    while True:
        end = soup.packet_end(data, at)
        if end < at + soup_codec.HEADER_SIZE or soup_codec.header_type(data, at) != codes.SEQUENCED:
            return out.getvalue(), count, at
        mold_codec.write_block(out, end - at - soup_codec.HEADER_SIZE)
        out.write(data[at + soup_codec.HEADER_SIZE : end])
        count += 1
        at = end


def has_right_size(kind: i64, size: i64, lengths: bytes) -> bool:
    return size > mold_codec.BLOCK_SIZE and size == mold_codec.BLOCK_SIZE + i64(lengths[kind])


def valid_blocks(data: bytes, lengths: bytes) -> tuple[i64, i64]:
    """The end and count of the leading whole blocks whose length is `lengths[type]`."""
    size: i64 = len(data)
    at: i64 = 0
    count: i64 = 0
    while at + itch.HEADER_SIZE < size:
        end = mold.block_end(data, at)
        if end > size or not has_right_size(itch.header_type(data, at), end - at, lengths):
            break
        at = end
        count += 1
    return at, count


def with_lengths(data: bytes, lengths: bytes) -> bytes:
    """Fills in lengths that were left zero, as some simulators write them, as far as the types are known."""
    out = BytesWriter()
    size: i64 = len(data)
    at: i64 = 0
    while at + itch.HEADER_SIZE < size and itch.header_length(data, at) == 0:
        length: i64 = lengths[itch.header_type(data, at)]
        end = at + mold_codec.BLOCK_SIZE + length
        if length == 0 or end > size:
            break
        mold_codec.write_block(out, length)
        out.write(data[at + mold_codec.BLOCK_SIZE : end])
        at = end
    out.write(data[at:])
    return out.getvalue()
