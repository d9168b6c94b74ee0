"""Generated from gapless.domain.layouts.details by `make codecs`. Do not edit."""

from typing import Final

from librt.strings import (
    BytesWriter,
    read_i64_be,
    read_i64_le,
    read_u16_be,
    read_u16_le,
    read_u32_le,
    write_i64_be,
    write_i64_le,
    write_u16_be,
    write_u32_be,
    write_u32_le,
    write_u64_le,
)
from mypy_extensions import i64, u8, u16, u32, u64

PROGRESS_SIZE: Final = 21


def progress_first_id(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at)


def progress_filled(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 8))


def progress_value(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 12)


def progress_has_terms(data: bytes, at: i64) -> i64:
    return i64(data[at + 20])


def write_progress(out: BytesWriter, first_id: i64, filled: i64, value: i64, has_terms: i64) -> None:
    write_i64_le(out, first_id)
    write_u32_le(out, u32(filled & 0xFFFFFFFF))
    write_i64_le(out, value)
    out.append(u8(has_terms & 0xFF))


TERMS_CLIENT_ID_AT: Final = 0
TERMS_SIZE: Final = 35


def terms_client_id(data: bytes, at: i64) -> tuple[i64, i64]:
    return (read_i64_be(data, at), read_i64_be(data, at + 8 - 2) & 0xFFFFFFFFFFFF)


def terms_entered(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 14)


def terms_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 22))


def terms_pricing(data: bytes, at: i64) -> i64:
    return i64(data[at + 26])


def terms_time_in_force(data: bytes, at: i64) -> i64:
    return i64(data[at + 27])


def terms_cancel_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 28))


def terms_long_id_length(data: bytes, at: i64) -> i64:
    return i64(data[at + 32])


def terms_other_id_length(data: bytes, at: i64) -> i64:
    return i64(data[at + 33])


def terms_appendage_length(data: bytes, at: i64) -> i64:
    return i64(data[at + 34])


def write_terms(
    out: BytesWriter,
    client_id: tuple[i64, i64],
    entered: i64,
    price: i64,
    pricing: i64,
    time_in_force: i64,
    cancel_ref: i64,
    long_id_length: i64,
    other_id_length: i64,
    appendage_length: i64,
) -> None:
    write_i64_be(out, client_id[0])
    write_u32_be(out, u32(client_id[1] >> 16 & 0xFFFFFFFF))
    write_u16_be(out, u16(client_id[1] & 0xFFFF))
    write_i64_le(out, entered)
    write_u64_le(
        out,
        u64(price & 0xFFFFFFFF | (pricing & 0xFF) << 32 | (time_in_force & 0xFF) << 40 | (cancel_ref & 0xFFFF) << 48),
    )
    write_u32_le(out, u32(cancel_ref >> 16 & 0xFFFF | (long_id_length & 0xFF) << 16 | (other_id_length & 0xFF) << 24))
    out.append(u8(appendage_length & 0xFF))


NAMES_SIZE: Final = 16


def names_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at))


def names_order_id(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 4)


def names_owner(data: bytes, at: i64) -> i64:
    return i64(read_u16_le(data, at + 12))


def names_client_id_length(data: bytes, at: i64) -> i64:
    return i64(data[at + 14])


def names_old_client_id_length(data: bytes, at: i64) -> i64:
    return i64(data[at + 15])


def write_names(
    out: BytesWriter, ref: i64, order_id: i64, owner: i64, client_id_length: i64, old_client_id_length: i64
) -> None:
    write_u32_le(out, u32(ref & 0xFFFFFFFF))
    write_i64_le(out, order_id)
    write_u32_le(out, u32(owner & 0xFFFF | (client_id_length & 0xFF) << 16 | (old_client_id_length & 0xFF) << 24))


ASKED_SIZE: Final = 23


def asked_command(data: bytes, at: i64) -> i64:
    return i64(data[at])


def asked_instrument(data: bytes, at: i64) -> i64:
    return i64(read_u16_le(data, at + 1))


def asked_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 3])


def asked_quantity(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 4)


def asked_price(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 12)


def asked_pricing(data: bytes, at: i64) -> i64:
    return i64(data[at + 20])


def asked_symbol(data: bytes, at: i64) -> bytes:
    return data[at + 21 + 2 : at + 21 + 2 + i64(read_u16_be(data, at + 21))]


def asked_symbol_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 21))


def write_asked(
    out: BytesWriter, command: i64, instrument: i64, side: i64, quantity: i64, price: i64, pricing: i64, symbol: bytes
) -> None:
    write_u32_le(out, u32(command & 0xFF | (instrument & 0xFFFF) << 8 | (side & 0xFF) << 24))
    write_i64_le(out, quantity)
    write_i64_le(out, price)
    write_u16_be(out, u16((pricing & 0xFF) << 8 | i64(len(symbol)) >> 8 & 0xFF))
    out.append(u8(i64(len(symbol)) & 0xFF))
    if len(symbol):
        out.write(symbol)
