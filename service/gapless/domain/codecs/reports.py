"""Generated from gapless.domain.layouts.reports by `make codecs`. Do not edit."""

from typing import Final

from librt.strings import (
    BytesWriter,
    read_i8,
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

from gapless.domain.money import Amount
from gapless.domain.slots import read_amount

HEADER_SIZE: Final = 29


def header_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at))


def header_kind(data: bytes, at: i64) -> i64:
    return i64(data[at + 2])


def header_legs(data: bytes, at: i64) -> i64:
    return i64(data[at + 3])


def header_route(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 4))


def header_account(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 4)) & 0xFFFFF


def header_key(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 4)) >> 20 & 0x7FF


def header_stream(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 4)) & 0x7FFFFFFF


def header_has_details(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 4)) >> 31 & 0x1


def header_time(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 8)


def header_zone(data: bytes, at: i64) -> i64:
    return i64(read_i8(data, at + 16))


def header_source(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 17))


def header_number(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 21)


def write_header(
    out: BytesWriter, length: i64, kind: i64, legs: i64, route: i64, time: i64, zone: i64, source: i64, number: i64
) -> None:
    write_u32_be(out, u32((length & 0xFFFF) << 16 | (kind & 0xFF) << 8 | legs & 0xFF))
    write_u32_le(out, u32(route & 0xFFFFFFFF))
    write_i64_le(out, time)
    write_u32_le(out, u32(zone & 0xFF | (source & 0xFFFFFF) << 8))
    out.append(u8(source >> 24 & 0xFF))
    write_i64_le(out, number)


LEG_SIZE: Final = 18


def leg_asset(data: bytes, at: i64) -> i64:
    return i64(read_u16_le(data, at))


def leg_total(data: bytes, at: i64) -> Amount:
    return read_amount(data, at, 2)


def leg_held(data: bytes, at: i64) -> Amount:
    return read_amount(data, at, 10)


def write_leg(out: BytesWriter, asset: i64, total: i64, held: i64) -> None:
    write_u16_le(out, u16(asset & 0xFFFF))
    write_i64_le(out, total)
    write_i64_le(out, held)


PLACED_SIZE: Final = 68


def placed_old_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 47))


def placed_order_id(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 51)


def placed_symbol(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 59)


def placed_place(data: bytes, at: i64) -> i64:
    return i64(data[at + 67])


def write_placed(out: BytesWriter, old_ref: i64, order_id: i64, symbol: i64, place: i64) -> None:
    write_u32_le(out, u32(old_ref & 0xFFFFFFFF))
    write_i64_le(out, order_id)
    write_i64_be(out, symbol)
    out.append(u8(place & 0xFF))


REDUCED_SIZE: Final = 84


def reduced_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 47))


def reduced_order_id(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 51)


def reduced_instrument(data: bytes, at: i64) -> i64:
    return i64(read_u16_le(data, at + 59))


def reduced_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 61])


def reduced_open(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 62))


def reduced_shown(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 66))


def reduced_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 70))


def reduced_reason(data: bytes, at: i64) -> i64:
    return i64(data[at + 74])


def reduced_crossed(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 75))


def reduced_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 79))


def reduced_liquidity(data: bytes, at: i64) -> i64:
    return i64(data[at + 83])


def write_reduced(
    out: BytesWriter,
    ref: i64,
    order_id: i64,
    instrument: i64,
    side: i64,
    open: i64,
    shown: i64,
    quantity: i64,
    reason: i64,
    crossed: i64,
    price: i64,
    liquidity: i64,
) -> None:
    write_u32_le(out, u32(ref & 0xFFFFFFFF))
    write_i64_le(out, order_id)
    write_u64_le(out, u64(instrument & 0xFFFF | (side & 0xFF) << 16 | (open & 0xFFFFFFFF) << 24 | (shown & 0xFF) << 56))
    write_u64_le(out, u64(shown >> 8 & 0xFFFFFF | (quantity & 0xFFFFFFFF) << 24 | (reason & 0xFF) << 56))
    write_u64_le(out, u64(crossed & 0xFFFFFFFF | (price & 0xFFFFFFFF) << 32))
    out.append(u8(liquidity & 0xFF))


EXECUTED_SIZE: Final = 113


def executed_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 65))


def executed_order_id(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 69)


def executed_instrument(data: bytes, at: i64) -> i64:
    return i64(read_u16_le(data, at + 77))


def executed_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 79])


def executed_open(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 80))


def executed_shown(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 84))


def executed_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 88))


def executed_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 92))


def executed_liquidity(data: bytes, at: i64) -> i64:
    return i64(data[at + 96])


def executed_match(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 97)


def executed_fee(data: bytes, at: i64) -> Amount:
    return read_amount(data, at, 105)


def write_executed(
    out: BytesWriter,
    ref: i64,
    order_id: i64,
    instrument: i64,
    side: i64,
    open: i64,
    shown: i64,
    quantity: i64,
    price: i64,
    liquidity: i64,
    match: i64,
    fee: i64,
) -> None:
    write_u32_le(out, u32(ref & 0xFFFFFFFF))
    write_i64_le(out, order_id)
    write_u64_le(out, u64(instrument & 0xFFFF | (side & 0xFF) << 16 | (open & 0xFFFFFFFF) << 24 | (shown & 0xFF) << 56))
    write_u64_le(out, u64(shown >> 8 & 0xFFFFFF | (quantity & 0xFFFFFFFF) << 24 | (price & 0xFF) << 56))
    write_u32_le(out, u32(price >> 8 & 0xFFFFFF | (liquidity & 0xFF) << 24))
    write_i64_le(out, match)
    write_i64_le(out, fee)


MOVED_SIZE: Final = 57


def moved_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 29))


def moved_order_id(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 33)


def moved_instrument(data: bytes, at: i64) -> i64:
    return i64(read_u16_le(data, at + 41))


def moved_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 43])


def moved_open(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 44))


def moved_shown(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 48))


def moved_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 52))


def moved_place(data: bytes, at: i64) -> i64:
    return i64(data[at + 56])


def write_moved(
    out: BytesWriter, ref: i64, order_id: i64, instrument: i64, side: i64, open: i64, shown: i64, price: i64, place: i64
) -> None:
    write_u32_le(out, u32(ref & 0xFFFFFFFF))
    write_i64_le(out, order_id)
    write_u64_le(out, u64(instrument & 0xFFFF | (side & 0xFF) << 16 | (open & 0xFFFFFFFF) << 24 | (shown & 0xFF) << 56))
    write_u64_le(out, u64(shown >> 8 & 0xFFFFFF | (price & 0xFFFFFFFF) << 24 | (place & 0xFF) << 56))


REFUSED_SIZE: Final = 44


def refused_reason(data: bytes, at: i64) -> i64:
    return i64(read_u16_le(data, at + 29))


def refused_old_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 31))


def refused_open(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 35))


def refused_filled(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 39))


def refused_ending(data: bytes, at: i64) -> i64:
    return i64(data[at + 43])


def write_refused(out: BytesWriter, reason: i64, old_ref: i64, open: i64, filled: i64, ending: i64) -> None:
    write_u64_le(out, u64(reason & 0xFFFF | (old_ref & 0xFFFFFFFF) << 16 | (open & 0xFFFF) << 48))
    write_u32_le(out, u32(open >> 16 & 0xFFFF | (filled & 0xFFFF) << 16))
    write_u16_le(out, u16(filled >> 16 & 0xFFFF))
    out.append(u8(ending & 0xFF))


REJECTED_CLIENT_ID_AT: Final = 35
REJECTED_SIZE: Final = 49


def rejected_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 29))


def rejected_reason(data: bytes, at: i64) -> i64:
    return i64(read_u16_le(data, at + 33))


def rejected_client_id(data: bytes, at: i64) -> tuple[i64, i64]:
    return (read_i64_be(data, at + 35), read_i64_be(data, at + 35 + 8 - 2) & 0xFFFFFFFFFFFF)


def write_rejected(out: BytesWriter, ref: i64, reason: i64, client_id: tuple[i64, i64]) -> None:
    write_u32_le(out, u32(ref & 0xFFFFFFFF))
    write_u16_le(out, u16(reason & 0xFFFF))
    write_i64_be(out, client_id[0])
    write_u32_be(out, u32(client_id[1] >> 16 & 0xFFFFFFFF))
    write_u16_be(out, u16(client_id[1] & 0xFFFF))


CONTROLLED_SIZE: Final = 47


def controlled_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 29))


def controlled_firm(data: bytes, at: i64) -> i64:
    return i64(read_i32_le(data, at + 33))


def controlled_symbol(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 37)


def controlled_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 45 + 2 : at + 45 + 2 + i64(read_u16_be(data, at + 45))]


def controlled_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 45))


def write_controlled(out: BytesWriter, ref: i64, firm: i64, symbol: i64, appendage: bytes) -> None:
    write_u64_le(out, u64(ref & 0xFFFFFFFF | (firm & 0xFFFFFFFF) << 32))
    write_i64_be(out, symbol)
    write_u16_be(out, u16(i64(len(appendage)) & 0xFFFF))
    if len(appendage):
        out.write(appendage)


TOLD_SIZE: Final = 33


def told_value(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 29))


def write_told(out: BytesWriter, value: i64) -> None:
    write_u32_le(out, u32(value & 0xFFFFFFFF))


NUMBERED_SIZE: Final = 36


def numbered_count(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 29))


def numbered_resets(data: bytes, at: i64) -> i64:
    return i64(data[at + 33])


def numbered_mark(data: bytes, at: i64) -> bytes:
    return data[at + 34 + 2 : at + 34 + 2 + i64(read_u16_be(data, at + 34))]


def numbered_mark_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 34))


def write_numbered(out: BytesWriter, count: i64, resets: i64, mark: bytes) -> None:
    write_u32_le(out, u32(count & 0xFFFFFFFF))
    out.append(u8(resets & 0xFF))
    write_u16_be(out, u16(i64(len(mark)) & 0xFFFF))
    if len(mark):
        out.write(mark)


FEE_SIZE: Final = 57


def fee_instrument(data: bytes, at: i64) -> i64:
    return i64(read_u16_le(data, at + 47))


def fee_match(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 49)


def write_fee(out: BytesWriter, instrument: i64, match: i64) -> None:
    write_u16_le(out, u16(instrument & 0xFFFF))
    write_i64_le(out, match)


BROKEN_SIZE: Final = 143


def broken_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 65))


def broken_order_id(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 69)


def broken_instrument(data: bytes, at: i64) -> i64:
    return i64(read_u16_le(data, at + 77))


def broken_symbol(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 79)


def broken_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 87])


def broken_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 88))


def broken_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 92))


def broken_match(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 96)


def broken_fee(data: bytes, at: i64) -> Amount:
    return read_amount(data, at, 104)


def broken_tax(data: bytes, at: i64) -> Amount:
    return read_amount(data, at, 112)


def broken_order_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 120))


def broken_open(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 124))


def broken_filled(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 128))


def broken_value(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 132)


def broken_ending(data: bytes, at: i64) -> i64:
    return i64(data[at + 140])


def broken_client_id(data: bytes, at: i64) -> bytes:
    return data[at + 141 + 2 : at + 141 + 2 + i64(read_u16_be(data, at + 141))]


def broken_client_id_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 141))


def write_broken(
    out: BytesWriter,
    ref: i64,
    order_id: i64,
    instrument: i64,
    symbol: i64,
    side: i64,
    quantity: i64,
    price: i64,
    match: i64,
    fee: i64,
    tax: i64,
    order_quantity: i64,
    open: i64,
    filled: i64,
    value: i64,
    ending: i64,
    client_id: bytes,
) -> None:
    write_u32_le(out, u32(ref & 0xFFFFFFFF))
    write_i64_le(out, order_id)
    write_u16_le(out, u16(instrument & 0xFFFF))
    write_i64_be(out, symbol)
    write_u64_le(out, u64(side & 0xFF | (quantity & 0xFFFFFFFF) << 8 | (price & 0xFFFFFF) << 40))
    out.append(u8(price >> 24 & 0xFF))
    write_i64_le(out, match)
    write_i64_le(out, fee)
    write_i64_le(out, tax)
    write_u64_le(out, u64(order_quantity & 0xFFFFFFFF | (open & 0xFFFFFFFF) << 32))
    write_u32_le(out, u32(filled & 0xFFFFFFFF))
    write_i64_le(out, value)
    write_u16_be(out, u16((ending & 0xFF) << 8 | i64(len(client_id)) >> 8 & 0xFF))
    out.append(u8(i64(len(client_id)) & 0xFF))
    if len(client_id):
        out.write(client_id)


ADJUSTED_SIZE: Final = 68


def adjusted_cause(data: bytes, at: i64) -> i64:
    return i64(data[at + 65])


def adjusted_id(data: bytes, at: i64) -> bytes:
    return data[at + 66 + 2 : at + 66 + 2 + i64(read_u16_be(data, at + 66))]


def adjusted_id_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 66))


def write_adjusted(out: BytesWriter, cause: i64, id: bytes) -> None:
    write_u16_be(out, u16((cause & 0xFF) << 8 | i64(len(id)) >> 8 & 0xFF))
    out.append(u8(i64(len(id)) & 0xFF))
    if len(id):
        out.write(id)


AUCTION_SIZE: Final = 60


def auction_instrument(data: bytes, at: i64) -> i64:
    return i64(read_u16_le(data, at + 29))


def auction_cross(data: bytes, at: i64) -> i64:
    return i64(data[at + 31])


def auction_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 32))


def auction_paired(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 36)


def auction_imbalance(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 44)


def auction_match(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 52)


def write_auction(
    out: BytesWriter, instrument: i64, cross: i64, price: i64, paired: i64, imbalance: i64, match: i64
) -> None:
    write_u32_le(out, u32(instrument & 0xFFFF | (cross & 0xFF) << 16 | (price & 0xFF) << 24))
    write_u16_le(out, u16(price >> 8 & 0xFFFF))
    out.append(u8(price >> 24 & 0xFF))
    write_i64_le(out, paired)
    write_i64_le(out, imbalance)
    write_i64_le(out, match)


OPEN_ORDER_SIZE: Final = 54


def open_order_order_id(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 29)


def open_order_place(data: bytes, at: i64) -> i64:
    return i64(data[at + 37])


def open_order_shown(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 38))


def open_order_done(data: bytes, at: i64) -> i64:
    return i64(read_u32_le(data, at + 42))


def open_order_expires(data: bytes, at: i64) -> i64:
    return read_i64_le(data, at + 46)


def write_open_order(out: BytesWriter, order_id: i64, place: i64, shown: i64, done: i64, expires: i64) -> None:
    write_i64_le(out, order_id)
    write_u64_le(out, u64(place & 0xFF | (shown & 0xFFFFFFFF) << 8 | (done & 0xFFFFFF) << 40))
    out.append(u8(done >> 24 & 0xFF))
    write_i64_le(out, expires)
