"""MoldUDP64 datagrams. A run of length-prefixed messages is called "blocks" throughout."""

from typing import Final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless_protocol.codecs import mold

END_OF_SESSION: Final = 0xFFFF
MAX_COUNT: Final = 0xFFFE
MAX_SEQUENCE: Final = 1 << 62
ETHERNET_DATAGRAM_BYTES: Final = 1472


def header(session: bytes, sequence: i64, count: i64) -> bytes:
    """Alone, it is a heartbeat (count 0), an end of session or a re-request."""
    out = BytesWriter()
    mold.write_header(out, session, sequence, count)
    return out.getvalue()


def block_end(data: bytes, at: i64) -> i64:
    return at + mold.BLOCK_SIZE + mold.block_length(data, at)


def fit_blocks(data: bytes, start: i64, limit: i64, most: i64) -> tuple[i64, i64]:
    """The end and count of the whole blocks, `most` at most, that lie in data[start:limit]."""
    at = start
    count: i64 = 0
    while count < most and at + mold.BLOCK_SIZE <= limit:
        end = block_end(data, at)
        if end > limit:
            break
        at = end
        count += 1
    return at, count


def is_well_formed(datagram: bytes, end: i64) -> bool:
    """Whether datagram[:end] is a header and exactly the blocks that it announces."""
    if end < mold.HEADER_SIZE or not 0 < mold.header_sequence(datagram, 0) < MAX_SEQUENCE:
        return False
    count = mold.header_count(datagram, 0)
    if count == END_OF_SESSION:
        count = 0
    blocks_end, blocks = fit_blocks(datagram, mold.HEADER_SIZE, end, count)
    return blocks_end == end and blocks == count


def joined(received: list[bytes]) -> list[bytes]:
    """Makes one datagram of each run that is in sequence, and leaves out those that are not well formed."""
    made: list[bytes] = []
    session, first_seq, count = b"", i64(0), i64(0)
    blocks = BytesWriter()
    for datagram in received:
        if not is_well_formed(datagram, len(datagram)):
            continue
        seq, its_count = mold.header_sequence(datagram, 0), mold.header_count(datagram, 0)
        follows = seq == first_seq + count and 0 < its_count <= MAX_COUNT - count and datagram.startswith(session)
        if count and not follows:
            made.append(header(session, first_seq, count) + blocks.getvalue())
            blocks.truncate(0)
            count = 0
        if its_count == 0 or its_count == END_OF_SESSION:
            made.append(datagram)
            continue
        if count == 0:
            session, first_seq = mold.header_session(datagram, 0), seq
        blocks.write(datagram[mold.HEADER_SIZE :])
        count += its_count
    if count:
        made.append(header(session, first_seq, count) + blocks.getvalue())
    return made


def datagrams(session: bytes, sequence: i64, blocks: bytes, max_bytes: i64) -> list[bytes]:
    """Packs the blocks, the first of which is number `sequence`, into as few datagrams as fit."""
    packed: list[bytes] = []
    size: i64 = len(blocks)
    at: i64 = 0
    while at < size:
        end, count = fit_blocks(blocks, at, min(size, at + max_bytes - mold.HEADER_SIZE), MAX_COUNT)
        if count == 0:
            raise ValueError(f"message {sequence} does not fit in {max_bytes} bytes")
        body = blocks if end - at == size else memoryview(blocks)[at:end]
        packed.append(b"".join([header(session, sequence, count), body]))
        sequence += count
        at = end
    return packed
