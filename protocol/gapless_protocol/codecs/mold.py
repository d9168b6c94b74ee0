"""Generated from gapless_protocol.layouts.mold by `make codecs`. Do not edit."""

from typing import Final

from librt.strings import (
    BytesWriter,
    read_i64_be,
    read_u16_be,
    write_i64_be,
    write_u16_be,
)
from mypy_extensions import i64, u16

HEADER_SIZE: Final = 20


def header_session(data: bytes, at: i64) -> bytes:
    return data[at : at + 10]


def header_sequence(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 10)


def header_count(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 18))


def write_header(out: BytesWriter, session: bytes, sequence: i64, count: i64) -> None:
    if len(session) != 10:
        raise ValueError("session takes 10 bytes")
    out.write(session)
    write_i64_be(out, sequence)
    write_u16_be(out, u16(count & 0xFFFF))


BLOCK_SIZE: Final = 2


def block_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at))


def write_block(out: BytesWriter, length: i64) -> None:
    write_u16_be(out, u16(length & 0xFFFF))
