"""Generated from gapless.domain.layouts.journal by `make codecs`. Do not edit."""

from typing import Final

from librt.strings import (
    BytesWriter,
    read_i8,
    read_i64_le,
    read_u32_le,
    write_i64_le,
    write_u32_le,
    write_u64_le,
)
from mypy_extensions import i64, u8, u32, u64

SEGMENT_SIZE: Final = 20


def segment_magic(data: bytes, at: i64) -> bytes:
    return data[at : at + 8]


def segment_version(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 8))


def segment_first_seq(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 12)


def write_segment(out: BytesWriter, magic: bytes, version: i64, first_seq: i64) -> None:
    if len(magic) != 8:
        raise ValueError("magic takes 8 bytes")
    out.write(magic)
    write_u32_le(out, u32(version & 0xFFFFFFFF))
    write_i64_le(out, first_seq)


RECORD_SIZE: Final = 29


def record_first_seq(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at)


def record_count(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 8))


def record_time(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 12)


def record_zone(data: bytes, at: i64) -> i64:
    return i64(read_i8(data, at + 20))


def record_commands(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 21))


def record_commands_size(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 21)) & 0x7FFFFFFF


def record_is_packed(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 21)) >> 31 & 0x1


def record_reports_size(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 25))


def write_record(
    out: BytesWriter, first_seq: i64, count: i64, time: i64, zone: i64, commands: i64, reports_size: i64
) -> None:
    write_i64_le(out, first_seq)
    write_u32_le(out, u32(count & 0xFFFFFFFF))
    write_i64_le(out, time)
    write_u64_le(out, u64(zone & 0xFF | (commands & 0xFFFFFFFF) << 8 | (reports_size & 0xFFFFFF) << 40))
    out.append(u8(reports_size >> 24 & 0xFF))


CHECKPOINT_SIZE: Final = 20


def checkpoint_magic(data: bytes, at: i64) -> bytes:
    return data[at : at + 8]


def checkpoint_version(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 8))


def checkpoint_ledger_size(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 12)


def write_checkpoint(out: BytesWriter, magic: bytes, version: i64, ledger_size: i64) -> None:
    if len(magic) != 8:
        raise ValueError("magic takes 8 bytes")
    out.write(magic)
    write_u32_le(out, u32(version & 0xFFFFFFFF))
    write_i64_le(out, ledger_size)


SPAN_SIZE: Final = 28


def span_account(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at))


def span_first_seq(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 4)


def span_last_seq(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 12)


def span_sent_before(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 20)


def write_span(out: BytesWriter, account: i64, first_seq: i64, last_seq: i64, sent_before: i64) -> None:
    write_u32_le(out, u32(account & 0xFFFFFFFF))
    write_i64_le(out, first_seq)
    write_i64_le(out, last_seq)
    write_i64_le(out, sent_before)
