"""Generated from gapless_protocol.layouts.ouch by `make codecs`. Do not edit."""

from typing import Final

from librt.strings import (
    BytesWriter,
    read_i32_be,
    read_i64_be,
    read_u16_be,
    read_u32_be,
    write_i64_be,
    write_u16_be,
    write_u16_le,
    write_u32_be,
    write_u32_le,
    write_u64_be,
)
from mypy_extensions import i64, u8, u16, u32, u64

ENTER: Final = 79
ENTER_CLIENT_ID_AT: Final = 31
ENTER_SIZE: Final = 47


def enter_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 1))


def enter_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 5])


def enter_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 6))


def enter_symbol(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 10)


def enter_price(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 18)


def enter_time_in_force(data: bytes, at: i64) -> i64:
    return i64(data[at + 26])


def enter_display(data: bytes, at: i64) -> i64:
    return i64(data[at + 27])


def enter_capacity(data: bytes, at: i64) -> i64:
    return i64(data[at + 28])


def enter_sweep(data: bytes, at: i64) -> i64:
    return i64(data[at + 29])


def enter_cross(data: bytes, at: i64) -> i64:
    return i64(data[at + 30])


def enter_client_id(data: bytes, at: i64) -> tuple[i64, i64]:
    return (read_i64_be(data, at + 31), read_i64_be(data, at + 31 + 8 - 2) & 0xFFFFFFFFFFFF)


def enter_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 45 + 2 : at + 45 + 2 + i64(read_u16_be(data, at + 45))]


def enter_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 45))


def write_enter(
    out: BytesWriter,
    ref: i64,
    side: i64,
    quantity: i64,
    symbol: i64,
    price: i64,
    time_in_force: i64,
    display: i64,
    capacity: i64,
    sweep: i64,
    cross: i64,
    client_id: tuple[i64, i64],
    appendage: bytes,
) -> None:
    write_u64_be(
        out, u64((i64(ENTER) & 0xFF) << 56 | (ref & 0xFFFFFFFF) << 24 | (side & 0xFF) << 16 | quantity >> 16 & 0xFFFF)
    )
    write_u16_be(out, u16(quantity & 0xFFFF))
    write_i64_be(out, symbol)
    write_i64_be(out, price)
    write_u32_le(
        out, u32(time_in_force & 0xFF | (display & 0xFF) << 8 | (capacity & 0xFF) << 16 | (sweep & 0xFF) << 24)
    )
    out.append(u8(cross & 0xFF))
    write_i64_be(out, client_id[0])
    write_u64_be(out, u64((client_id[1] & 0xFFFFFFFFFFFF) << 16 | i64(len(appendage)) & 0xFFFF))
    if len(appendage):
        out.write(appendage)


REPLACE: Final = 85
REPLACE_CLIENT_ID_AT: Final = 24
REPLACE_SIZE: Final = 40


def replace_old_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 1))


def replace_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 5))


def replace_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 9))


def replace_price(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def replace_time_in_force(data: bytes, at: i64) -> i64:
    return i64(data[at + 21])


def replace_display(data: bytes, at: i64) -> i64:
    return i64(data[at + 22])


def replace_sweep(data: bytes, at: i64) -> i64:
    return i64(data[at + 23])


def replace_client_id(data: bytes, at: i64) -> tuple[i64, i64]:
    return (read_i64_be(data, at + 24), read_i64_be(data, at + 24 + 8 - 2) & 0xFFFFFFFFFFFF)


def replace_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 38 + 2 : at + 38 + 2 + i64(read_u16_be(data, at + 38))]


def replace_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 38))


def write_replace(
    out: BytesWriter,
    old_ref: i64,
    ref: i64,
    quantity: i64,
    price: i64,
    time_in_force: i64,
    display: i64,
    sweep: i64,
    client_id: tuple[i64, i64],
    appendage: bytes,
) -> None:
    write_u64_be(out, u64((i64(REPLACE) & 0xFF) << 56 | (old_ref & 0xFFFFFFFF) << 24 | ref >> 8 & 0xFFFFFF))
    write_u32_be(out, u32((ref & 0xFF) << 24 | quantity >> 8 & 0xFFFFFF))
    out.append(u8(quantity & 0xFF))
    write_i64_be(out, price)
    write_u16_le(out, u16(time_in_force & 0xFF | (display & 0xFF) << 8))
    out.append(u8(sweep & 0xFF))
    write_i64_be(out, client_id[0])
    write_u64_be(out, u64((client_id[1] & 0xFFFFFFFFFFFF) << 16 | i64(len(appendage)) & 0xFFFF))
    if len(appendage):
        out.write(appendage)


CANCEL: Final = 88
CANCEL_SIZE: Final = 9


def cancel_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 1))


def cancel_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 5))


def write_cancel(out: BytesWriter, ref: i64, quantity: i64) -> None:
    write_u64_be(out, u64((i64(CANCEL) & 0xFF) << 56 | (ref & 0xFFFFFFFF) << 24 | quantity >> 8 & 0xFFFFFF))
    out.append(u8(quantity & 0xFF))


MODIFY: Final = 77
MODIFY_SIZE: Final = 10


def modify_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 1))


def modify_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 5])


def modify_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 6))


def write_modify(out: BytesWriter, ref: i64, side: i64, quantity: i64) -> None:
    write_u64_be(
        out, u64((i64(MODIFY) & 0xFF) << 56 | (ref & 0xFFFFFFFF) << 24 | (side & 0xFF) << 16 | quantity >> 16 & 0xFFFF)
    )
    write_u16_be(out, u16(quantity & 0xFFFF))


MASS_CANCEL: Final = 67
MASS_CANCEL_SIZE: Final = 19


def mass_cancel_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 1))


def mass_cancel_firm(data: bytes, at: i64) -> i64:
    return i64(read_i32_be(data, at + 5))


def mass_cancel_symbol(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 9)


def mass_cancel_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 17 + 2 : at + 17 + 2 + i64(read_u16_be(data, at + 17))]


def mass_cancel_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 17))


def write_mass_cancel(out: BytesWriter, ref: i64, firm: i64, symbol: i64, appendage: bytes) -> None:
    write_u64_be(out, u64((i64(MASS_CANCEL) & 0xFF) << 56 | (ref & 0xFFFFFFFF) << 24 | firm >> 8 & 0xFFFFFF))
    out.append(u8(firm & 0xFF))
    write_i64_be(out, symbol)
    write_u16_be(out, u16(i64(len(appendage)) & 0xFFFF))
    if len(appendage):
        out.write(appendage)


DISABLE: Final = 68
DISABLE_SIZE: Final = 11


def disable_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 1))


def disable_firm(data: bytes, at: i64) -> i64:
    return i64(read_i32_be(data, at + 5))


def disable_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 9 + 2 : at + 9 + 2 + i64(read_u16_be(data, at + 9))]


def disable_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 9))


def write_disable(out: BytesWriter, ref: i64, firm: i64, appendage: bytes) -> None:
    write_u64_be(out, u64((i64(DISABLE) & 0xFF) << 56 | (ref & 0xFFFFFFFF) << 24 | firm >> 8 & 0xFFFFFF))
    write_u16_be(out, u16((firm & 0xFF) << 8 | i64(len(appendage)) >> 8 & 0xFF))
    out.append(u8(i64(len(appendage)) & 0xFF))
    if len(appendage):
        out.write(appendage)


ENABLE: Final = 69
ENABLE_SIZE: Final = 11


def enable_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 1))


def enable_firm(data: bytes, at: i64) -> i64:
    return i64(read_i32_be(data, at + 5))


def enable_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 9 + 2 : at + 9 + 2 + i64(read_u16_be(data, at + 9))]


def enable_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 9))


def write_enable(out: BytesWriter, ref: i64, firm: i64, appendage: bytes) -> None:
    write_u64_be(out, u64((i64(ENABLE) & 0xFF) << 56 | (ref & 0xFFFFFFFF) << 24 | firm >> 8 & 0xFFFFFF))
    write_u16_be(out, u16((firm & 0xFF) << 8 | i64(len(appendage)) >> 8 & 0xFF))
    out.append(u8(i64(len(appendage)) & 0xFF))
    if len(appendage):
        out.write(appendage)


QUERY: Final = 81
QUERY_SIZE: Final = 1


def write_query(out: BytesWriter) -> None:
    out.append(u8(i64(QUERY) & 0xFF))


SYSTEM_EVENT: Final = 83
SYSTEM_EVENT_SIZE: Final = 10


def system_event_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def system_event_code(data: bytes, at: i64) -> i64:
    return i64(data[at + 9])


def write_system_event(out: BytesWriter, timestamp: i64, code: i64) -> None:
    out.append(u8(i64(SYSTEM_EVENT) & 0xFF))
    write_i64_be(out, timestamp)
    out.append(u8(code & 0xFF))


ACCEPTED: Final = 65
ACCEPTED_SIZE: Final = 9


def accepted_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def write_accepted(out: BytesWriter, timestamp: i64) -> None:
    out.append(u8(i64(ACCEPTED) & 0xFF))
    write_i64_be(out, timestamp)


REPLACED: Final = 85
REPLACED_SIZE: Final = 13


def replaced_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def replaced_old_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 9))


def write_replaced(out: BytesWriter, timestamp: i64, old_ref: i64) -> None:
    out.append(u8(i64(REPLACED) & 0xFF))
    write_i64_be(out, timestamp)
    write_u32_be(out, u32(old_ref & 0xFFFFFFFF))


ORDER_CLIENT_ID_AT: Final = 39
ORDER_SIZE: Final = 55


def order_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at))


def order_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 4])


def order_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 5))


def order_symbol(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 9)


def order_price(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 17)


def order_time_in_force(data: bytes, at: i64) -> i64:
    return i64(data[at + 25])


def order_display(data: bytes, at: i64) -> i64:
    return i64(data[at + 26])


def order_order_id(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 27)


def order_capacity(data: bytes, at: i64) -> i64:
    return i64(data[at + 35])


def order_sweep(data: bytes, at: i64) -> i64:
    return i64(data[at + 36])


def order_cross(data: bytes, at: i64) -> i64:
    return i64(data[at + 37])


def order_state(data: bytes, at: i64) -> i64:
    return i64(data[at + 38])


def order_client_id(data: bytes, at: i64) -> tuple[i64, i64]:
    return (read_i64_be(data, at + 39), read_i64_be(data, at + 39 + 8 - 2) & 0xFFFFFFFFFFFF)


def order_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 53 + 2 : at + 53 + 2 + i64(read_u16_be(data, at + 53))]


def order_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 53))


def write_order(
    out: BytesWriter,
    ref: i64,
    side: i64,
    quantity: i64,
    symbol: i64,
    price: i64,
    time_in_force: i64,
    display: i64,
    order_id: i64,
    capacity: i64,
    sweep: i64,
    cross: i64,
    state: i64,
    client_id: tuple[i64, i64],
    appendage: bytes,
) -> None:
    write_u64_be(out, u64((ref & 0xFFFFFFFF) << 32 | (side & 0xFF) << 24 | quantity >> 8 & 0xFFFFFF))
    out.append(u8(quantity & 0xFF))
    write_i64_be(out, symbol)
    write_i64_be(out, price)
    write_u16_le(out, u16(time_in_force & 0xFF | (display & 0xFF) << 8))
    write_i64_be(out, order_id)
    write_u32_le(out, u32(capacity & 0xFF | (sweep & 0xFF) << 8 | (cross & 0xFF) << 16 | (state & 0xFF) << 24))
    write_i64_be(out, client_id[0])
    write_u64_be(out, u64((client_id[1] & 0xFFFFFFFFFFFF) << 16 | i64(len(appendage)) & 0xFFFF))
    if len(appendage):
        out.write(appendage)


CANCELED: Final = 67
CANCELED_SIZE: Final = 18


def canceled_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def canceled_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 9))


def canceled_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 13))


def canceled_reason(data: bytes, at: i64) -> i64:
    return i64(data[at + 17])


def write_canceled(out: BytesWriter, timestamp: i64, ref: i64, quantity: i64, reason: i64) -> None:
    out.append(u8(i64(CANCELED) & 0xFF))
    write_i64_be(out, timestamp)
    write_u64_be(out, u64((ref & 0xFFFFFFFF) << 32 | quantity & 0xFFFFFFFF))
    out.append(u8(reason & 0xFF))


PREVENTED: Final = 68
PREVENTED_SIZE: Final = 32


def prevented_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def prevented_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 9))


def prevented_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 13))


def prevented_reason(data: bytes, at: i64) -> i64:
    return i64(data[at + 17])


def prevented_crossed(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 18))


def prevented_price(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 22)


def prevented_liquidity(data: bytes, at: i64) -> i64:
    return i64(data[at + 30])


def prevented_strategy(data: bytes, at: i64) -> i64:
    return i64(data[at + 31])


def write_prevented(
    out: BytesWriter,
    timestamp: i64,
    ref: i64,
    quantity: i64,
    reason: i64,
    crossed: i64,
    price: i64,
    liquidity: i64,
    strategy: i64,
) -> None:
    out.append(u8(i64(PREVENTED) & 0xFF))
    write_i64_be(out, timestamp)
    write_u64_be(out, u64((ref & 0xFFFFFFFF) << 32 | quantity & 0xFFFFFFFF))
    write_u32_be(out, u32((reason & 0xFF) << 24 | crossed >> 8 & 0xFFFFFF))
    out.append(u8(crossed & 0xFF))
    write_i64_be(out, price)
    write_u16_le(out, u16(liquidity & 0xFF | (strategy & 0xFF) << 8))


EXECUTED: Final = 69
EXECUTED_SIZE: Final = 36


def executed_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def executed_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 9))


def executed_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 13))


def executed_price(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 17)


def executed_liquidity(data: bytes, at: i64) -> i64:
    return i64(data[at + 25])


def executed_match(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 26)


def executed_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 34 + 2 : at + 34 + 2 + i64(read_u16_be(data, at + 34))]


def executed_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 34))


def write_executed(
    out: BytesWriter, timestamp: i64, ref: i64, quantity: i64, price: i64, liquidity: i64, match: i64, appendage: bytes
) -> None:
    out.append(u8(i64(EXECUTED) & 0xFF))
    write_i64_be(out, timestamp)
    write_u64_be(out, u64((ref & 0xFFFFFFFF) << 32 | quantity & 0xFFFFFFFF))
    write_i64_be(out, price)
    out.append(u8(liquidity & 0xFF))
    write_i64_be(out, match)
    write_u16_be(out, u16(i64(len(appendage)) & 0xFFFF))
    if len(appendage):
        out.write(appendage)


BROKEN: Final = 66
BROKEN_CLIENT_ID_AT: Final = 22
BROKEN_SIZE: Final = 38


def broken_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def broken_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 9))


def broken_match(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def broken_reason(data: bytes, at: i64) -> i64:
    return i64(data[at + 21])


def broken_client_id(data: bytes, at: i64) -> tuple[i64, i64]:
    return (read_i64_be(data, at + 22), read_i64_be(data, at + 22 + 8 - 2) & 0xFFFFFFFFFFFF)


def broken_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 36 + 2 : at + 36 + 2 + i64(read_u16_be(data, at + 36))]


def broken_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 36))


def write_broken(
    out: BytesWriter, timestamp: i64, ref: i64, match: i64, reason: i64, client_id: tuple[i64, i64], appendage: bytes
) -> None:
    out.append(u8(i64(BROKEN) & 0xFF))
    write_i64_be(out, timestamp)
    write_u32_be(out, u32(ref & 0xFFFFFFFF))
    write_i64_be(out, match)
    out.append(u8(reason & 0xFF))
    write_i64_be(out, client_id[0])
    write_u64_be(out, u64((client_id[1] & 0xFFFFFFFFFFFF) << 16 | i64(len(appendage)) & 0xFFFF))
    if len(appendage):
        out.write(appendage)


BROKEN_FILL_SIZE: Final = 21


def broken_fill_symbol(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at)


def broken_fill_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 8])


def broken_fill_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 9))


def broken_fill_price(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def write_broken_fill(out: BytesWriter, symbol: i64, side: i64, quantity: i64, price: i64) -> None:
    write_i64_be(out, symbol)
    write_u32_be(out, u32((side & 0xFF) << 24 | quantity >> 8 & 0xFFFFFF))
    out.append(u8(quantity & 0xFF))
    write_i64_be(out, price)


REJECTED: Final = 74
REJECTED_CLIENT_ID_AT: Final = 15
REJECTED_SIZE: Final = 29


def rejected_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def rejected_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 9))


def rejected_reason(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 13))


def rejected_client_id(data: bytes, at: i64) -> tuple[i64, i64]:
    return (read_i64_be(data, at + 15), read_i64_be(data, at + 15 + 8 - 2) & 0xFFFFFFFFFFFF)


def write_rejected(out: BytesWriter, timestamp: i64, ref: i64, reason: i64, client_id: tuple[i64, i64]) -> None:
    out.append(u8(i64(REJECTED) & 0xFF))
    write_i64_be(out, timestamp)
    write_u32_be(out, u32(ref & 0xFFFFFFFF))
    write_u16_be(out, u16(reason & 0xFFFF))
    write_i64_be(out, client_id[0])
    write_u32_be(out, u32(client_id[1] >> 16 & 0xFFFFFFFF))
    write_u16_be(out, u16(client_id[1] & 0xFFFF))


MODIFIED: Final = 77
MODIFIED_SIZE: Final = 18


def modified_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def modified_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 9))


def modified_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 13])


def modified_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 14))


def write_modified(out: BytesWriter, timestamp: i64, ref: i64, side: i64, quantity: i64) -> None:
    out.append(u8(i64(MODIFIED) & 0xFF))
    write_i64_be(out, timestamp)
    write_u64_be(out, u64((ref & 0xFFFFFFFF) << 32 | (side & 0xFF) << 24 | quantity >> 8 & 0xFFFFFF))
    out.append(u8(quantity & 0xFF))


RESTATED: Final = 82
RESTATED_SIZE: Final = 16


def restated_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def restated_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 9))


def restated_reason(data: bytes, at: i64) -> i64:
    return i64(data[at + 13])


def restated_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 14 + 2 : at + 14 + 2 + i64(read_u16_be(data, at + 14))]


def restated_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 14))


def write_restated(out: BytesWriter, timestamp: i64, ref: i64, reason: i64, appendage: bytes) -> None:
    out.append(u8(i64(RESTATED) & 0xFF))
    write_i64_be(out, timestamp)
    write_u32_be(out, u32(ref & 0xFFFFFFFF))
    write_u16_be(out, u16((reason & 0xFF) << 8 | i64(len(appendage)) >> 8 & 0xFF))
    out.append(u8(i64(len(appendage)) & 0xFF))
    if len(appendage):
        out.write(appendage)


MASS_CANCELED: Final = 88
MASS_CANCELED_SIZE: Final = 27


def mass_canceled_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def mass_canceled_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 9))


def mass_canceled_firm(data: bytes, at: i64) -> i64:
    return i64(read_i32_be(data, at + 13))


def mass_canceled_symbol(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 17)


def mass_canceled_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 25 + 2 : at + 25 + 2 + i64(read_u16_be(data, at + 25))]


def mass_canceled_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 25))


def write_mass_canceled(out: BytesWriter, timestamp: i64, ref: i64, firm: i64, symbol: i64, appendage: bytes) -> None:
    out.append(u8(i64(MASS_CANCELED) & 0xFF))
    write_i64_be(out, timestamp)
    write_u64_be(out, u64((ref & 0xFFFFFFFF) << 32 | firm & 0xFFFFFFFF))
    write_i64_be(out, symbol)
    write_u16_be(out, u16(i64(len(appendage)) & 0xFFFF))
    if len(appendage):
        out.write(appendage)


DISABLED: Final = 71
DISABLED_SIZE: Final = 19


def disabled_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def disabled_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 9))


def disabled_firm(data: bytes, at: i64) -> i64:
    return i64(read_i32_be(data, at + 13))


def disabled_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 17 + 2 : at + 17 + 2 + i64(read_u16_be(data, at + 17))]


def disabled_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 17))


def write_disabled(out: BytesWriter, timestamp: i64, ref: i64, firm: i64, appendage: bytes) -> None:
    out.append(u8(i64(DISABLED) & 0xFF))
    write_i64_be(out, timestamp)
    write_u64_be(out, u64((ref & 0xFFFFFFFF) << 32 | firm & 0xFFFFFFFF))
    write_u16_be(out, u16(i64(len(appendage)) & 0xFFFF))
    if len(appendage):
        out.write(appendage)


ENABLED: Final = 75
ENABLED_SIZE: Final = 19


def enabled_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def enabled_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 9))


def enabled_firm(data: bytes, at: i64) -> i64:
    return i64(read_i32_be(data, at + 13))


def enabled_appendage(data: bytes, at: i64) -> bytes:
    return data[at + 17 + 2 : at + 17 + 2 + i64(read_u16_be(data, at + 17))]


def enabled_appendage_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 17))


def write_enabled(out: BytesWriter, timestamp: i64, ref: i64, firm: i64, appendage: bytes) -> None:
    out.append(u8(i64(ENABLED) & 0xFF))
    write_i64_be(out, timestamp)
    write_u64_be(out, u64((ref & 0xFFFFFFFF) << 32 | firm & 0xFFFFFFFF))
    write_u16_be(out, u16(i64(len(appendage)) & 0xFFFF))
    if len(appendage):
        out.write(appendage)


QUERIED: Final = 81
QUERIED_SIZE: Final = 13


def queried_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def queried_next_ref(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 9))


def write_queried(out: BytesWriter, timestamp: i64, next_ref: i64) -> None:
    out.append(u8(i64(QUERIED) & 0xFF))
    write_i64_be(out, timestamp)
    write_u32_be(out, u32(next_ref & 0xFFFFFFFF))


COPY: Final = 99
COPY_SIZE: Final = 102


def copy_timestamp(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def copy_account(data: bytes, at: i64) -> bytes:
    return data[at + 9 : at + 9 + 64]


def copy_lifelong_id(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 73)


def copy_symbol(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 81)


def copy_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 89])


def copy_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 90))


def copy_price(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 94)


def write_copy(
    out: BytesWriter,
    timestamp: i64,
    account: bytes,
    lifelong_id: i64,
    symbol: i64,
    side: i64,
    quantity: i64,
    price: i64,
) -> None:
    out.append(u8(i64(COPY) & 0xFF))
    write_i64_be(out, timestamp)
    if len(account) != 64:
        raise ValueError("account takes 64 bytes")
    out.write(account)
    write_i64_be(out, lifelong_id)
    write_i64_be(out, symbol)
    write_u32_be(out, u32((side & 0xFF) << 24 | quantity >> 8 & 0xFFFFFF))
    out.append(u8(quantity & 0xFF))
    write_i64_be(out, price)


BALANCE_QUERY: Final = 98
BALANCE_QUERY_SIZE: Final = 1


def write_balance_query(out: BytesWriter) -> None:
    out.append(u8(i64(BALANCE_QUERY) & 0xFF))


DIRECTORY_QUERY: Final = 100
DIRECTORY_QUERY_SIZE: Final = 1


def write_directory_query(out: BytesWriter) -> None:
    out.append(u8(i64(DIRECTORY_QUERY) & 0xFF))


ORDERS_QUERY: Final = 111
ORDERS_QUERY_SIZE: Final = 1


def write_orders_query(out: BytesWriter) -> None:
    out.append(u8(i64(ORDERS_QUERY) & 0xFF))


ACCOUNT_ORDERS_QUERY: Final = 97
ACCOUNT_ORDERS_QUERY_SIZE: Final = 1


def write_account_orders_query(out: BytesWriter) -> None:
    out.append(u8(i64(ACCOUNT_ORDERS_QUERY) & 0xFF))


OPEN_ORDER: Final = 111
OPEN_ORDER_SIZE: Final = 31


def open_order_lifelong_id(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def open_order_key(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 9))


def open_order_filled(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 11))


def open_order_value(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 15)


def open_order_done(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 23))


def open_order_life_ms(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 27))


def write_open_order(
    out: BytesWriter, lifelong_id: i64, key: i64, filled: i64, value: i64, done: i64, life_ms: i64
) -> None:
    out.append(u8(i64(OPEN_ORDER) & 0xFF))
    write_i64_be(out, lifelong_id)
    write_u32_be(out, u32((key & 0xFFFF) << 16 | filled >> 16 & 0xFFFF))
    write_u16_be(out, u16(filled & 0xFFFF))
    write_i64_be(out, value)
    write_u64_be(out, u64((done & 0xFFFFFFFF) << 32 | life_ms & 0xFFFFFFFF))


OUTCOME: Final = 114
OUTCOME_SIZE: Final = 11


def outcome_lifelong_id(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def outcome_reason(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 9))


def write_outcome(out: BytesWriter, lifelong_id: i64, reason: i64) -> None:
    out.append(u8(i64(OUTCOME) & 0xFF))
    write_i64_be(out, lifelong_id)
    write_u16_be(out, u16(reason & 0xFFFF))


BALANCE: Final = 98
BALANCE_SIZE: Final = 26


def balance_asset(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def balance_decimals(data: bytes, at: i64) -> i64:
    return i64(data[at + 9])


def balance_total(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 10)


def balance_held(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 18)


def write_balance(out: BytesWriter, asset: i64, decimals: i64, total: i64, held: i64) -> None:
    out.append(u8(i64(BALANCE) & 0xFF))
    write_i64_be(out, asset)
    out.append(u8(decimals & 0xFF))
    write_i64_be(out, total)
    write_i64_be(out, held)


LISTING: Final = 100
LISTING_SIZE: Final = 43


def listing_symbol(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def listing_base(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 9)


def listing_quote(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 17)


def listing_tick(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 25)


def listing_lot(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 33)


def listing_base_decimals(data: bytes, at: i64) -> i64:
    return i64(data[at + 41])


def listing_quote_decimals(data: bytes, at: i64) -> i64:
    return i64(data[at + 42])


def write_listing(
    out: BytesWriter, symbol: i64, base: i64, quote: i64, tick: i64, lot: i64, base_decimals: i64, quote_decimals: i64
) -> None:
    out.append(u8(i64(LISTING) & 0xFF))
    write_i64_be(out, symbol)
    write_i64_be(out, base)
    write_i64_be(out, quote)
    write_i64_be(out, tick)
    write_i64_be(out, lot)
    write_u16_le(out, u16(base_decimals & 0xFF | (quote_decimals & 0xFF) << 8))


WIDE_BALANCE: Final = 119
WIDE_BALANCE_SIZE: Final = 54


def wide_balance_asset(data: bytes, at: i64) -> bytes:
    return data[at + 1 : at + 1 + 20]


def wide_balance_decimals(data: bytes, at: i64) -> i64:
    return i64(data[at + 21])


def wide_balance_total(data: bytes, at: i64) -> bytes:
    return data[at + 22 : at + 22 + 16]


def wide_balance_held(data: bytes, at: i64) -> bytes:
    return data[at + 38 : at + 38 + 16]


def write_wide_balance(out: BytesWriter, asset: bytes, decimals: i64, total: bytes, held: bytes) -> None:
    out.append(u8(i64(WIDE_BALANCE) & 0xFF))
    if len(asset) != 20:
        raise ValueError("asset takes 20 bytes")
    out.write(asset)
    out.append(u8(decimals & 0xFF))
    if len(total) != 16:
        raise ValueError("total takes 16 bytes")
    out.write(total)
    if len(held) != 16:
        raise ValueError("held takes 16 bytes")
    out.write(held)


WIDE_LISTING: Final = 105
WIDE_LISTING_SIZE: Final = 100


def wide_listing_code(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def wide_listing_symbol(data: bytes, at: i64) -> bytes:
    return data[at + 9 : at + 9 + 20]


def wide_listing_base(data: bytes, at: i64) -> bytes:
    return data[at + 29 : at + 29 + 20]


def wide_listing_quote(data: bytes, at: i64) -> bytes:
    return data[at + 49 : at + 49 + 20]


def wide_listing_tick(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 69)


def wide_listing_lot(data: bytes, at: i64) -> bytes:
    return data[at + 77 : at + 77 + 16]


def wide_listing_base_decimals(data: bytes, at: i64) -> i64:
    return i64(data[at + 93])


def wide_listing_quote_decimals(data: bytes, at: i64) -> i64:
    return i64(data[at + 94])


def wide_listing_price_decimals(data: bytes, at: i64) -> i64:
    return i64(data[at + 95])


def wide_listing_max_quantity(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 96))


def write_wide_listing(
    out: BytesWriter,
    code: i64,
    symbol: bytes,
    base: bytes,
    quote: bytes,
    tick: i64,
    lot: bytes,
    base_decimals: i64,
    quote_decimals: i64,
    price_decimals: i64,
    max_quantity: i64,
) -> None:
    out.append(u8(i64(WIDE_LISTING) & 0xFF))
    write_i64_be(out, code)
    if len(symbol) != 20:
        raise ValueError("symbol takes 20 bytes")
    out.write(symbol)
    if len(base) != 20:
        raise ValueError("base takes 20 bytes")
    out.write(base)
    if len(quote) != 20:
        raise ValueError("quote takes 20 bytes")
    out.write(quote)
    write_i64_be(out, tick)
    if len(lot) != 16:
        raise ValueError("lot takes 16 bytes")
    out.write(lot)
    write_u32_be(
        out,
        u32(
            (base_decimals & 0xFF) << 24
            | (quote_decimals & 0xFF) << 16
            | (price_decimals & 0xFF) << 8
            | max_quantity >> 24 & 0xFF
        ),
    )
    write_u16_be(out, u16(max_quantity >> 8 & 0xFFFF))
    out.append(u8(max_quantity & 0xFF))


RULES: Final = 116
RULES_SIZE: Final = 26


def rules_code(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 1)


def rules_min_value(data: bytes, at: i64) -> bytes:
    return data[at + 9 : at + 9 + 16]


def rules_rows(data: bytes, at: i64) -> i64:
    return i64(data[at + 25])


def write_rules(out: BytesWriter, code: i64, min_value: bytes, rows: i64) -> None:
    out.append(u8(i64(RULES) & 0xFF))
    write_i64_be(out, code)
    if len(min_value) != 16:
        raise ValueError("min_value takes 16 bytes")
    out.write(min_value)
    out.append(u8(rows & 0xFF))


TICK_ROW_SIZE: Final = 8


def tick_row_start(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at))


def tick_row_tick(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 4))


def write_tick_row(out: BytesWriter, start: i64, tick: i64) -> None:
    write_u64_be(out, u64((start & 0xFFFFFFFF) << 32 | tick & 0xFFFFFFFF))


PARTITIONS: Final = 112
PARTITIONS_SIZE: Final = 5


def partitions_partition(data: bytes, at: i64) -> i64:
    return i64(data[at + 1])


def partitions_count(data: bytes, at: i64) -> i64:
    return i64(data[at + 2])


def partitions_port_step(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 3))


def write_partitions(out: BytesWriter, partition: i64, count: i64, port_step: i64) -> None:
    write_u32_be(
        out,
        u32((i64(PARTITIONS) & 0xFF) << 24 | (partition & 0xFF) << 16 | (count & 0xFF) << 8 | port_step >> 8 & 0xFF),
    )
    out.append(u8(port_step & 0xFF))


END_OF_REPLY: Final = 122
END_OF_REPLY_SIZE: Final = 2


def end_of_reply_query(data: bytes, at: i64) -> i64:
    return i64(data[at + 1])


def write_end_of_reply(out: BytesWriter, query: i64) -> None:
    write_u16_le(out, u16(i64(END_OF_REPLY) & 0xFF | (query & 0xFF) << 8))
