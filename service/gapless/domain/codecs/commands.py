"""Generated from gapless.domain.layouts.commands by `make codecs`. Do not edit."""

from typing import Final

from librt.strings import (
    BytesWriter,
    read_i32_le,
    read_i64_be,
    read_i64_le,
    read_u16_be,
    read_u16_le,
    read_u32_le,
    write_i64_be,
    write_i64_le,
    write_u16_be,
    write_u16_le,
    write_u32_be,
    write_u32_le,
    write_u64_le,
)
from mypy_extensions import i64, u8, u16, u32, u64

BATCH_SIZE: Final = 12


def batch_source(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at))


def batch_first_number(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 4)


def write_batch(out: BytesWriter, source: i64, first_number: i64) -> None:
    write_u32_le(out, u32(source & 0xFFFFFFFF))
    write_i64_le(out, first_number)


HEADER_SIZE: Final = 7


def header_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at))


def header_kind(data: bytes, at: i64) -> i64:
    return i64(data[at + 2])


def header_route(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 3))


def header_account(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 3)) & 0xFFFFF


def header_key(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 3)) >> 20 & 0x7FF


def header_stream(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 3)) & 0x7FFFFFFF


def header_has_details(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 3)) >> 31 & 0x1


def write_header(out: BytesWriter, length: i64, kind: i64, route: i64) -> None:
    write_u16_be(out, u16(length & 0xFFFF))
    out.append(u8(kind & 0xFF))
    write_u32_le(out, u32(route & 0xFFFFFFFF))


REPLACE_SIZE: Final = 11


def replace_old_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 7))


def write_replace(out: BytesWriter, old_ref: i64) -> None:
    write_u32_le(out, u32(old_ref & 0xFFFFFFFF))


RESIZE_SIZE: Final = 16


def resize_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 7))


def resize_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 11))


def resize_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 15])


def write_resize(out: BytesWriter, ref: i64, quantity: i64, side: i64) -> None:
    write_u64_le(out, u64(ref & 0xFFFFFFFF | (quantity & 0xFFFFFFFF) << 32))
    out.append(u8(side & 0xFF))


REJECT_CLIENT_ID_AT: Final = 17
REJECT_SIZE: Final = 31


def reject_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 7))


def reject_old_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 11))


def reject_reason(data: bytes, at: i64) -> i64:
    return i64(read_u16_le(data, at + 15))


def reject_client_id(data: bytes, at: i64) -> tuple[i64, i64]:
    return (read_i64_be(data, at + 17), read_i64_be(data, at + 17 + 8 - 2) & 0xFFFFFFFFFFFF)


def write_reject(out: BytesWriter, ref: i64, old_ref: i64, reason: i64, client_id: tuple[i64, i64]) -> None:
    write_u64_le(out, u64(ref & 0xFFFFFFFF | (old_ref & 0xFFFFFFFF) << 32))
    write_u16_le(out, u16(reason & 0xFFFF))
    write_i64_be(out, client_id[0])
    write_u32_be(out, u32(client_id[1] >> 16 & 0xFFFFFFFF))
    write_u16_be(out, u16(client_id[1] & 0xFFFF))


CONTROL_SIZE: Final = 25


def control_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 7))


def control_firm(data: bytes, at: i64) -> i64:
    return i64(read_i32_le(data, at + 11))


def control_symbol(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 15)


def control_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 23 + 2 : at + 23 + 2 + i64(read_u16_be(data, at + 23))]


def control_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 23))


def write_control(out: BytesWriter, ref: i64, firm: i64, symbol: i64, appendage: bytes) -> None:
    write_u64_le(out, u64(ref & 0xFFFFFFFF | (firm & 0xFFFFFFFF) << 32))
    write_i64_be(out, symbol)
    write_u16_be(out, u16(i64(len(appendage)) & 0xFFFF))
    if len(appendage):
        out.write(appendage)


ATTACH_SIZE: Final = 9


def attach_greet(data: bytes, at: i64) -> i64:
    return i64(data[at + 7])


def attach_if_unowned(data: bytes, at: i64) -> i64:
    return i64(data[at + 8])


def write_attach(out: BytesWriter, greet: i64, if_unowned: i64) -> None:
    write_u16_le(out, u16(greet & 0xFF | (if_unowned & 0xFF) << 8))


NUMBER_SIZE: Final = 14


def number_count(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 7))


def number_resets(data: bytes, at: i64) -> i64:
    return i64(data[at + 11])


def number_mark(data: bytes, at: i64) -> bytes:
    return data[at + 12 + 2 : at + 12 + 2 + i64(read_u16_be(data, at + 12))]


def number_mark_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 12))


def write_number(out: BytesWriter, count: i64, resets: i64, mark: bytes) -> None:
    write_u32_le(out, u32(count & 0xFFFFFFFF))
    out.append(u8(resets & 0xFF))
    write_u16_be(out, u16(i64(len(mark)) & 0xFFFF))
    if len(mark):
        out.write(mark)


CHANGE_SIZE: Final = 10


def change_funds_checked(data: bytes, at: i64) -> i64:
    return i64(data[at + 7])


def change_json(data: bytes, at: i64) -> bytes:
    return data[at + 8 + 2 : at + 8 + 2 + i64(read_u16_be(data, at + 8))]


def change_json_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 8))


def write_change(out: BytesWriter, funds_checked: i64, json: bytes) -> None:
    write_u16_be(out, u16((funds_checked & 0xFF) << 8 | i64(len(json)) >> 8 & 0xFF))
    out.append(u8(i64(len(json)) & 0xFF))
    if len(json):
        out.write(json)
