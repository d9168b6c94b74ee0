"""Reads the replies to the balance and directory queries, each of which has a narrow form and a wide one."""

from typing import NamedTuple

from gapless_protocol import codes
from gapless_protocol.codecs import ouch
from gapless_protocol.text import CODE_LENGTH, unpack_name, unpack_symbol, unpack_wide


class Listing(NamedTuple):
    code: int  # packed, as in an order
    symbol: str
    base: str
    quote: str
    tick: int
    lot: int
    base_decimals: int
    quote_decimals: int
    price_decimals: int = codes.PRICE_DECIMALS
    max_quantity: int = 0  # the narrow form does not say


def has_narrow_terms(names: tuple[str, ...], lot: int, price_decimals: int) -> bool:
    """Whether 8-character names, a 64-bit lot and four price decimals describe a market."""
    return max(map(len, names)) <= CODE_LENGTH and lot.bit_length() < 64 and price_decimals == codes.PRICE_DECIMALS


def read_balance(payload: bytes) -> tuple[str, int, int, int]:
    """Asset, decimals, total and held."""
    if payload[0] == ouch.BALANCE:
        asset, decimals = unpack_symbol(ouch.balance_asset(payload, 0)), ouch.balance_decimals(payload, 0)
        return asset, decimals, ouch.balance_total(payload, 0), ouch.balance_held(payload, 0)
    return (
        unpack_name(ouch.wide_balance_asset(payload, 0)),
        ouch.wide_balance_decimals(payload, 0),
        unpack_wide(ouch.wide_balance_total(payload, 0)),
        unpack_wide(ouch.wide_balance_held(payload, 0)),
    )


def read_listing(payload: bytes) -> Listing:
    if payload[0] == ouch.LISTING:
        return Listing(
            ouch.listing_symbol(payload, 0),
            unpack_symbol(ouch.listing_symbol(payload, 0)),
            unpack_symbol(ouch.listing_base(payload, 0)),
            unpack_symbol(ouch.listing_quote(payload, 0)),
            ouch.listing_tick(payload, 0),
            ouch.listing_lot(payload, 0),
            ouch.listing_base_decimals(payload, 0),
            ouch.listing_quote_decimals(payload, 0),
        )
    return Listing(
        ouch.wide_listing_code(payload, 0),
        unpack_name(ouch.wide_listing_symbol(payload, 0)),
        unpack_name(ouch.wide_listing_base(payload, 0)),
        unpack_name(ouch.wide_listing_quote(payload, 0)),
        ouch.wide_listing_tick(payload, 0),
        unpack_wide(ouch.wide_listing_lot(payload, 0)),
        ouch.wide_listing_base_decimals(payload, 0),
        ouch.wide_listing_quote_decimals(payload, 0),
        ouch.wide_listing_price_decimals(payload, 0),
        ouch.wide_listing_max_quantity(payload, 0),
    )


def read_rules(payload: bytes) -> tuple[int, int, tuple[tuple[int, int], ...]]:
    """The packed code, the minimum order value, and the tick table's rows above the listing's own tick."""
    starts = [ouch.RULES_SIZE + row * ouch.TICK_ROW_SIZE for row in range(ouch.rules_rows(payload, 0))]
    rows = tuple((ouch.tick_row_start(payload, at), ouch.tick_row_tick(payload, at)) for at in starts)
    return ouch.rules_code(payload, 0), unpack_wide(ouch.rules_min_value(payload, 0)), rows
