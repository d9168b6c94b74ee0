"""Generated from gapless_protocol.layouts.lookup by `make codecs`. Do not edit."""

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

REQUEST: Final = 76
REQUEST_SIZE: Final = 13


def request_id(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 1))


def request_symbol(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 5)


def write_request(out: BytesWriter, id: i64, symbol: i64) -> None:
    write_u32_be(out, u32((i64(REQUEST) & 0xFF) << 24 | id >> 8 & 0xFFFFFF))
    out.append(u8(id & 0xFF))
    write_i64_be(out, symbol)


LONG_REQUEST: Final = 108
LONG_REQUEST_SIZE: Final = 25


def long_request_id(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 1))


def long_request_symbol(data: bytes, at: i64) -> bytes:
    return data[at + 5 : at + 5 + 20]


def write_long_request(out: BytesWriter, id: i64, symbol: bytes) -> None:
    write_u32_be(out, u32((i64(LONG_REQUEST) & 0xFF) << 24 | id >> 8 & 0xFFFFFF))
    out.append(u8(id & 0xFF))
    if len(symbol) != 20:
        raise ValueError("symbol takes 20 bytes")
    out.write(symbol)


HEAD: Final = 68
HEAD_SIZE: Final = 39


def head_version(data: bytes, at: i64) -> i64:
    return i64(data[at + 1])


def head_id(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 2))


def head_symbol(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 6)


def head_locate(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at + 14))


def head_session(data: bytes, at: i64) -> bytes:
    return data[at + 16 : at + 16 + 10]


def head_seq(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 26)


def head_state(data: bytes, at: i64) -> i64:
    return i64(data[at + 34])


def head_reason(data: bytes, at: i64) -> bytes:
    return data[at + 35 : at + 35 + 4]


def write_head(
    out: BytesWriter,
    version: i64,
    id: i64,
    symbol: i64,
    locate: i64,
    session: bytes,
    seq: i64,
    state: i64,
    reason: bytes,
) -> None:
    write_u32_be(out, u32((i64(HEAD) & 0xFF) << 24 | (version & 0xFF) << 16 | id >> 16 & 0xFFFF))
    write_u16_be(out, u16(id & 0xFFFF))
    write_i64_be(out, symbol)
    write_u16_be(out, u16(locate & 0xFFFF))
    if len(session) != 10:
        raise ValueError("session takes 10 bytes")
    out.write(session)
    write_i64_be(out, seq)
    out.append(u8(state & 0xFF))
    if len(reason) != 4:
        raise ValueError("reason takes 4 bytes")
    out.write(reason)


REFERENCE_SIZE: Final = 58


def reference_base(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at)


def reference_quote(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 8)


def reference_base_decimals(data: bytes, at: i64) -> i64:
    return i64(data[at + 16])


def reference_quote_decimals(data: bytes, at: i64) -> i64:
    return i64(data[at + 17])


def reference_lot(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 18)


def reference_tick(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 26))


def reference_par_value(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 30))


def reference_reference_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 34))


def reference_lower_limit(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 38))


def reference_upper_limit(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 42))


def reference_previous_close(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 46))


def reference_previous_volume(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 50)


def write_reference(
    out: BytesWriter,
    base: i64,
    quote: i64,
    base_decimals: i64,
    quote_decimals: i64,
    lot: i64,
    tick: i64,
    par_value: i64,
    reference_price: i64,
    lower_limit: i64,
    upper_limit: i64,
    previous_close: i64,
    previous_volume: i64,
) -> None:
    write_i64_be(out, base)
    write_i64_be(out, quote)
    write_u16_le(out, u16(base_decimals & 0xFF | (quote_decimals & 0xFF) << 8))
    write_i64_be(out, lot)
    write_u64_be(out, u64((tick & 0xFFFFFFFF) << 32 | par_value & 0xFFFFFFFF))
    write_u64_be(out, u64((reference_price & 0xFFFFFFFF) << 32 | lower_limit & 0xFFFFFFFF))
    write_u64_be(out, u64((upper_limit & 0xFFFFFFFF) << 32 | previous_close & 0xFFFFFFFF))
    write_i64_be(out, previous_volume)


TRADING_SIZE: Final = 40


def trading_last_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at))


def trading_last_shares(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 4)


def trading_last_time(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 12)


def trading_volume(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 20)


def trading_open_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 28))


def trading_high_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 32))


def trading_low_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 36))


def write_trading(
    out: BytesWriter,
    last_price: i64,
    last_shares: i64,
    last_time: i64,
    volume: i64,
    open_price: i64,
    high_price: i64,
    low_price: i64,
) -> None:
    write_u32_be(out, u32(last_price & 0xFFFFFFFF))
    write_i64_be(out, last_shares)
    write_i64_be(out, last_time)
    write_i64_be(out, volume)
    write_u64_be(out, u64((open_price & 0xFFFFFFFF) << 32 | high_price & 0xFFFFFFFF))
    write_u32_be(out, u32(low_price & 0xFFFFFFFF))


AUCTION_SIZE: Final = 20


def auction_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at))


def auction_paired(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 4)


def auction_imbalance(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 12)


def write_auction(out: BytesWriter, price: i64, paired: i64, imbalance: i64) -> None:
    write_u32_be(out, u32(price & 0xFFFFFFFF))
    write_i64_be(out, paired)
    write_i64_be(out, imbalance)


LEVEL_SIZE: Final = 16


def level_price(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at))


def level_shares(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at + 4)


def level_orders(data: bytes, at: i64) -> i64:
    return i64(read_u32_be(data, at + 12))


def write_level(out: BytesWriter, price: i64, shares: i64, orders: i64) -> None:
    write_u32_be(out, u32(price & 0xFFFFFFFF))
    write_i64_be(out, shares)
    write_u32_be(out, u32(orders & 0xFFFFFFFF))


SPARE_SIZE: Final = 507


def spare_zeros(data: bytes, at: i64) -> bytes:
    return data[at : at + 507]


def write_spare(out: BytesWriter, zeros: bytes) -> None:
    if len(zeros) != 507:
        raise ValueError("zeros takes 507 bytes")
    out.write(zeros)


WIDE_TERMS_SIZE: Final = 77


def wide_terms_symbol(data: bytes, at: i64) -> bytes:
    return data[at : at + 20]


def wide_terms_base(data: bytes, at: i64) -> bytes:
    return data[at + 20 : at + 20 + 20]


def wide_terms_quote(data: bytes, at: i64) -> bytes:
    return data[at + 40 : at + 40 + 20]


def wide_terms_lot(data: bytes, at: i64) -> bytes:
    return data[at + 60 : at + 60 + 16]


def wide_terms_price_decimals(data: bytes, at: i64) -> i64:
    return i64(data[at + 76])


def write_wide_terms(
    out: BytesWriter, symbol: bytes, base: bytes, quote: bytes, lot: bytes, price_decimals: i64
) -> None:
    if len(symbol) != 20:
        raise ValueError("symbol takes 20 bytes")
    out.write(symbol)
    if len(base) != 20:
        raise ValueError("base takes 20 bytes")
    out.write(base)
    if len(quote) != 20:
        raise ValueError("quote takes 20 bytes")
    out.write(quote)
    if len(lot) != 16:
        raise ValueError("lot takes 16 bytes")
    out.write(lot)
    out.append(u8(price_decimals & 0xFF))


PROVIDERS_SIZE: Final = 50


def providers_count(data: bytes, at: i64) -> i64:
    return i64(read_u16_be(data, at))


def providers_zeros(data: bytes, at: i64) -> bytes:
    return data[at + 2 : at + 2 + 48]


def write_providers(out: BytesWriter, count: i64, zeros: bytes) -> None:
    write_u16_be(out, u16(count & 0xFFFF))
    if len(zeros) != 48:
        raise ValueError("zeros takes 48 bytes")
    out.write(zeros)


PROVIDED_SIZE: Final = 8


def provided_shares(data: bytes, at: i64) -> i64:
    return read_i64_be(data, at)


def write_provided(out: BytesWriter, shares: i64) -> None:
    write_i64_be(out, shares)
