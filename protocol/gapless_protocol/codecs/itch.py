"""Generated from gapless_protocol.layouts.itch by `make codecs`. Do not edit."""

from typing import Final

from librt.strings import (
    BytesWriter,
    read_i64_be,
    read_u16_be,
    read_u32_be,
    write_i64_be,
    write_u16_be,
    write_u16_le,
    write_u32_be,
    write_u64_be,
)
from mypy_extensions import i64, u8, u16, u32, u64

HEADER_SIZE: Final = 13


def header_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at))


def header_type(data: bytes, at: i64) -> i64:
    return i64(data[at + 2])


def header_locate(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 3))


def header_tracking(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 5))


def header_time(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 7 - 2) & 0xFFFFFFFFFFFF


def write_header(out: BytesWriter, length: i64, type: i64, locate: i64, tracking: i64, time: i64) -> None:
    write_u64_be(
        out,
        u64(
            (length & 0xFFFF) << 48
            | (type & 0xFF) << 40
            | (locate & 0xFFFF) << 24
            | (tracking & 0xFFFF) << 8
            | time >> 40 & 0xFF
        ),
    )
    write_u32_be(out, u32(time >> 8 & 0xFFFFFFFF))
    out.append(u8(time & 0xFF))


EVENT_SIZE: Final = 14


def event_code(data: bytes, at: i64) -> i64:
    return i64(data[at + 13])


def write_event(out: BytesWriter, code: i64) -> None:
    out.append(u8(code & 0xFF))


DIRECTORY_SIZE: Final = 41


def directory_stock(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def directory_market(data: bytes, at: i64) -> i64:
    return i64(data[at + 21])


def directory_financial_status(data: bytes, at: i64) -> i64:
    return i64(data[at + 22])


def directory_round_lot(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 23))


def directory_round_lots_only(data: bytes, at: i64) -> i64:
    return i64(data[at + 27])


def directory_issue_class(data: bytes, at: i64) -> i64:
    return i64(data[at + 28])


def directory_issue_subtype(data: bytes, at: i64) -> bytes:
    return data[at + 29 : at + 29 + 2]


def directory_authenticity(data: bytes, at: i64) -> i64:
    return i64(data[at + 31])


def directory_short_sale_threshold(data: bytes, at: i64) -> i64:
    return i64(data[at + 32])


def directory_ipo(data: bytes, at: i64) -> i64:
    return i64(data[at + 33])


def directory_luld_tier(data: bytes, at: i64) -> i64:
    return i64(data[at + 34])


def directory_etp(data: bytes, at: i64) -> i64:
    return i64(data[at + 35])


def directory_leverage(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 36))


def directory_inverse(data: bytes, at: i64) -> i64:
    return i64(data[at + 40])


def write_directory(
    out: BytesWriter,
    stock: i64,
    market: i64,
    financial_status: i64,
    round_lot: i64,
    round_lots_only: i64,
    issue_class: i64,
    issue_subtype: bytes,
    authenticity: i64,
    short_sale_threshold: i64,
    ipo: i64,
    luld_tier: i64,
    etp: i64,
    leverage: i64,
    inverse: i64,
) -> None:
    write_i64_be(out, stock)
    write_u64_be(
        out,
        u64(
            (market & 0xFF) << 56
            | (financial_status & 0xFF) << 48
            | (round_lot & 0xFFFFFFFF) << 16
            | (round_lots_only & 0xFF) << 8
            | issue_class & 0xFF
        ),
    )
    if len(issue_subtype) != 2:
        raise ValueError("issue_subtype takes 2 bytes")
    out.write(issue_subtype)
    write_u64_be(
        out,
        u64(
            (authenticity & 0xFF) << 56
            | (short_sale_threshold & 0xFF) << 48
            | (ipo & 0xFF) << 40
            | (luld_tier & 0xFF) << 32
            | (etp & 0xFF) << 24
            | leverage >> 8 & 0xFFFFFF
        ),
    )
    write_u16_be(out, u16((leverage & 0xFF) << 8 | inverse & 0xFF))


ACTION_SIZE: Final = 27


def action_stock(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def action_state(data: bytes, at: i64) -> i64:
    return i64(data[at + 21])


def action_reserved(data: bytes, at: i64) -> i64:
    return i64(data[at + 22])


def action_reason(data: bytes, at: i64) -> bytes:
    return data[at + 23 : at + 23 + 4]


def write_action(out: BytesWriter, stock: i64, state: i64, reserved: i64, reason: bytes) -> None:
    write_i64_be(out, stock)
    write_u16_le(out, u16(state & 0xFF | (reserved & 0xFF) << 8))
    if len(reason) != 4:
        raise ValueError("reason takes 4 bytes")
    out.write(reason)


ADD_SIZE: Final = 38


def add_ref(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def add_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 21])


def add_shares(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 22))


def add_stock(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 26)


def add_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 34))


def write_add(out: BytesWriter, ref: i64, side: i64, shares: i64, stock: i64, price: i64) -> None:
    write_i64_be(out, ref)
    write_u32_be(out, u32((side & 0xFF) << 24 | shares >> 8 & 0xFFFFFF))
    out.append(u8(shares & 0xFF))
    write_i64_be(out, stock)
    write_u32_be(out, u32(price & 0xFFFFFFFF))


EXECUTED_SIZE: Final = 33


def executed_ref(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def executed_shares(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 21))


def executed_match(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 25)


def write_executed(out: BytesWriter, ref: i64, shares: i64, match: i64) -> None:
    write_i64_be(out, ref)
    write_u32_be(out, u32(shares & 0xFFFFFFFF))
    write_i64_be(out, match)


EXECUTED_AT_SIZE: Final = 38


def executed_at_ref(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def executed_at_shares(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 21))


def executed_at_match(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 25)


def executed_at_printable(data: bytes, at: i64) -> i64:
    return i64(data[at + 33])


def executed_at_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 34))


def write_executed_at(out: BytesWriter, ref: i64, shares: i64, match: i64, printable: i64, price: i64) -> None:
    write_i64_be(out, ref)
    write_u32_be(out, u32(shares & 0xFFFFFFFF))
    write_i64_be(out, match)
    write_u32_be(out, u32((printable & 0xFF) << 24 | price >> 8 & 0xFFFFFF))
    out.append(u8(price & 0xFF))


CANCEL_SIZE: Final = 25


def cancel_ref(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def cancel_shares(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 21))


def write_cancel(out: BytesWriter, ref: i64, shares: i64) -> None:
    write_i64_be(out, ref)
    write_u32_be(out, u32(shares & 0xFFFFFFFF))


DELETE_SIZE: Final = 21


def delete_ref(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def write_delete(out: BytesWriter, ref: i64) -> None:
    write_i64_be(out, ref)


REPLACE_SIZE: Final = 37


def replace_ref(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def replace_new_ref(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 21)


def replace_shares(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 29))


def replace_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 33))


def write_replace(out: BytesWriter, ref: i64, new_ref: i64, shares: i64, price: i64) -> None:
    write_i64_be(out, ref)
    write_i64_be(out, new_ref)
    write_u64_be(out, u64((shares & 0xFFFFFFFF) << 32 | price & 0xFFFFFFFF))


TRADE_SIZE: Final = 46


def trade_ref(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def trade_side(data: bytes, at: i64) -> i64:
    return i64(data[at + 21])


def trade_shares(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 22))


def trade_stock(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 26)


def trade_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 34))


def trade_match(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 38)


def write_trade(out: BytesWriter, ref: i64, side: i64, shares: i64, stock: i64, price: i64, match: i64) -> None:
    write_i64_be(out, ref)
    write_u32_be(out, u32((side & 0xFF) << 24 | shares >> 8 & 0xFFFFFF))
    out.append(u8(shares & 0xFF))
    write_i64_be(out, stock)
    write_u32_be(out, u32(price & 0xFFFFFFFF))
    write_i64_be(out, match)


CROSS_SIZE: Final = 42


def cross_shares(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def cross_stock(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 21)


def cross_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 29))


def cross_match(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 33)


def cross_cross(data: bytes, at: i64) -> i64:
    return i64(data[at + 41])


def write_cross(out: BytesWriter, shares: i64, stock: i64, price: i64, match: i64, cross: i64) -> None:
    write_i64_be(out, shares)
    write_i64_be(out, stock)
    write_u32_be(out, u32(price & 0xFFFFFFFF))
    write_i64_be(out, match)
    out.append(u8(cross & 0xFF))


IMBALANCE_SIZE: Final = 52


def imbalance_paired(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def imbalance_imbalance(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 21)


def imbalance_direction(data: bytes, at: i64) -> i64:
    return i64(data[at + 29])


def imbalance_stock(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 30)


def imbalance_far_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 38))


def imbalance_near_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 42))


def imbalance_reference_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 46))


def imbalance_cross(data: bytes, at: i64) -> i64:
    return i64(data[at + 50])


def imbalance_variation(data: bytes, at: i64) -> i64:
    return i64(data[at + 51])


def write_imbalance(
    out: BytesWriter,
    paired: i64,
    imbalance: i64,
    direction: i64,
    stock: i64,
    far_price: i64,
    near_price: i64,
    reference_price: i64,
    cross: i64,
    variation: i64,
) -> None:
    write_i64_be(out, paired)
    write_i64_be(out, imbalance)
    out.append(u8(direction & 0xFF))
    write_i64_be(out, stock)
    write_u64_be(out, u64((far_price & 0xFFFFFFFF) << 32 | near_price & 0xFFFFFFFF))
    write_u32_be(out, u32(reference_price & 0xFFFFFFFF))
    write_u16_be(out, u16((cross & 0xFF) << 8 | variation & 0xFF))


PARTICIPANT_SIZE: Final = 28


def participant_participant(data: bytes, at: i64) -> bytes:
    return data[at + 13 : at + 13 + 4]


def participant_stock(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 17)


def participant_primary(data: bytes, at: i64) -> i64:
    return i64(data[at + 25])


def participant_mode(data: bytes, at: i64) -> i64:
    return i64(data[at + 26])


def participant_state(data: bytes, at: i64) -> i64:
    return i64(data[at + 27])


def write_participant(out: BytesWriter, participant: bytes, stock: i64, primary: i64, mode: i64, state: i64) -> None:
    if len(participant) != 4:
        raise ValueError("participant takes 4 bytes")
    out.write(participant)
    write_i64_be(out, stock)
    write_u16_le(out, u16(primary & 0xFF | (mode & 0xFF) << 8))
    out.append(u8(state & 0xFF))


BROKEN_SIZE: Final = 21


def broken_match(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 13)


def write_broken(out: BytesWriter, match: i64) -> None:
    write_i64_be(out, match)


SNAPSHOT_END_SIZE: Final = 23


def snapshot_end_length(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at))


def snapshot_end_type(data: bytes, at: i64) -> i64:
    return i64(data[at + 2])


def snapshot_end_sequence(data: bytes, at: i64) -> bytes:
    return data[at + 3 : at + 3 + 20]


def write_snapshot_end(out: BytesWriter, length: i64, type: i64, sequence: bytes) -> None:
    write_u16_be(out, u16(length & 0xFFFF))
    out.append(u8(type & 0xFF))
    if len(sequence) != 20:
        raise ValueError("sequence takes 20 bytes")
    out.write(sequence)
