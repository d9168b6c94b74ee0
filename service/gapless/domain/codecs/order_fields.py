"""Generated from gapless.domain.layouts.order_fields by `make codecs`. Do not edit."""

from typing import Final

from librt.strings import (
    BytesWriter,
    read_i32_le,
    read_i64_be,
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

from gapless.domain.money import Amount
from gapless.domain.slots import read_amount

ORDER_CLIENT_ID_AT: Final = 21
ORDER_SIZE: Final = 53


def order_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at))


def order_instrument(data: bytes, at: i64) -> i64:
    return i64(read_u16_le(data, at + 4))


def order_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 6])


def order_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 7))


def order_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 11))


def order_pricing(data: bytes, at: i64) -> i64:
    return i64(data[at + 15])


def order_time_in_force(data: bytes, at: i64) -> i64:
    return i64(data[at + 16])


def order_display(data: bytes, at: i64) -> i64:
    return i64(data[at + 17])


def order_capacity(data: bytes, at: i64) -> i64:
    return i64(data[at + 18])


def order_sweep(data: bytes, at: i64) -> i64:
    return i64(data[at + 19])


def order_cross(data: bytes, at: i64) -> i64:
    return i64(data[at + 20])


def order_client_id(data: bytes, at: i64) -> tuple[i64, i64]:
    return (read_i64_be(data, at + 21), read_i64_be(data, at + 21 + 8 - 2) & 0xFFFFFFFFFFFF)


def order_lot_hold(data: bytes, at: i64) -> Amount:
    return read_amount(data, at, 35)


def order_maker_rate(data: bytes, at: i64) -> i64:
    return i64(read_i32_le(data, at + 43))


def order_taker_rate(data: bytes, at: i64) -> i64:
    return i64(read_i32_le(data, at + 47))


def order_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 51 + 2 : at + 51 + 2 + i64(read_u16_be(data, at + 51))]


def order_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 51))


def write_order(
    out: BytesWriter,
    ref: i64,
    instrument: i64,
    side: i64,
    quantity: i64,
    price: i64,
    pricing: i64,
    time_in_force: i64,
    display: i64,
    capacity: i64,
    sweep: i64,
    cross: i64,
    client_id: tuple[i64, i64],
    lot_hold: i64,
    maker_rate: i64,
    taker_rate: i64,
    appendage: bytes,
) -> None:
    write_u64_le(
        out, u64(ref & 0xFFFFFFFF | (instrument & 0xFFFF) << 32 | (side & 0xFF) << 48 | (quantity & 0xFF) << 56)
    )
    write_u64_le(out, u64(quantity >> 8 & 0xFFFFFF | (price & 0xFFFFFFFF) << 24 | (pricing & 0xFF) << 56))
    write_u32_le(
        out, u32(time_in_force & 0xFF | (display & 0xFF) << 8 | (capacity & 0xFF) << 16 | (sweep & 0xFF) << 24)
    )
    out.append(u8(cross & 0xFF))
    write_i64_be(out, client_id[0])
    write_u32_be(out, u32(client_id[1] >> 16 & 0xFFFFFFFF))
    write_u16_be(out, u16(client_id[1] & 0xFFFF))
    write_i64_le(out, lot_hold)
    write_u64_le(out, u64(maker_rate & 0xFFFFFFFF | (taker_rate & 0xFFFFFFFF) << 32))
    write_u16_be(out, u16(i64(len(appendage)) & 0xFFFF))
    if len(appendage):
        out.write(appendage)
