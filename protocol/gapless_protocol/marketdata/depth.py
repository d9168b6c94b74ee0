"""The answer to a lookup, and its bytes. Prices have `price_decimals`, and 0 is none; shares count lots."""

from typing import NamedTuple

from librt.strings import BytesWriter

from gapless_protocol import codes
from gapless_protocol.codecs import lookup
from gapless_protocol.marketdata import kinds
from gapless_protocol.marketdata.book import DEPTH
from gapless_protocol.query_replies import has_narrow_terms
from gapless_protocol.text import pack_name, pack_symbol, pack_wide, unpack_name, unpack_symbol, unpack_wide

VERSION, WIDE_VERSION = 1, 2  # the second only for a market that the first cannot describe
REFERENCE_AT = lookup.HEAD_SIZE
TRADING_AT = REFERENCE_AT + lookup.REFERENCE_SIZE
AUCTION_AT = TRADING_AT + lookup.TRADING_SIZE
LEVELS_AT = AUCTION_AT + lookup.AUCTION_SIZE
SPARE_AT = LEVELS_AT + 2 * DEPTH * lookup.LEVEL_SIZE
REPLY_BYTES = SPARE_AT + lookup.SPARE_SIZE
PROVIDED_AT = REPLY_BYTES + lookup.PROVIDERS_SIZE
LONG_REPLY_BYTES = PROVIDED_AT + 2 * DEPTH * lookup.PROVIDED_SIZE


class Reference(NamedTuple):
    base: str = ""
    quote: str = ""
    base_decimals: int = 0
    quote_decimals: int = 0
    lot: int = 0  # in the base asset's smallest unit
    tick: int = 0
    par_value: int = 0
    reference_price: int = 0
    lower_limit: int = 0
    upper_limit: int = 0
    previous_close: int = 0
    previous_volume: int = 0


class Trades(NamedTuple):
    """Today's trades."""

    last_price: int = 0
    last_shares: int = 0
    last_time: int = 0  # nanoseconds from the venue's midnight
    volume: int = 0
    open_price: int = 0
    high_price: int = 0
    low_price: int = 0


class Auction(NamedTuple):
    price: int = 0  # expected
    paired: int = 0
    imbalance: int = 0  # positive on the buy side


class PriceLevel(NamedTuple):
    price: int
    shares: int
    orders: int
    provided: int = 0  # the part of `shares` that liquidity providers show


class Depth(NamedTuple):
    symbol: str
    locate: int  # 0 if the symbol is not listed
    session: str
    seq: int  # everything here is as of this ITCH message
    state: int = kinds.HALTED
    reason: str = ""
    reference: Reference = Reference()
    trades: Trades = Trades()
    auction: Auction = Auction()
    bids: tuple[PriceLevel, ...] = ()  # up to ten, best first
    asks: tuple[PriceLevel, ...] = ()
    providers: int = 0  # how many are designated
    code: str = ""  # what ITCH calls it, if its symbol is too long
    price_decimals: int = codes.PRICE_DECIMALS
    is_engine_silent: bool = False  # the feed does not hear its engine, so all this may be old

    @property
    def phase(self) -> str:
        return kinds.phase_of(self.state, self.reason)


def encode(depth: Depth, request_id: int) -> bytes:
    out = BytesWriter()
    session, reason = depth.session.encode().ljust(10), depth.reason.encode().ljust(4)
    reference, spare = depth.reference, BytesWriter()
    names, version = (depth.symbol, reference.base, reference.quote), VERSION
    if not has_narrow_terms(names, reference.lot, depth.price_decimals):
        symbol, base, quote = map(pack_name, names)
        lookup.write_wide_terms(spare, symbol, base, quote, pack_wide(reference.lot), depth.price_decimals)
        reference, version = reference._replace(base="", quote="", lot=0), WIDE_VERSION
    code = pack_symbol(depth.code or depth.symbol)
    lookup.write_head(out, version, request_id, code, depth.locate, session, depth.seq, depth.state, reason)
    lookup.write_reference(out, pack_symbol(reference.base), pack_symbol(reference.quote), *reference[2:])
    lookup.write_trading(out, *depth.trades)
    lookup.write_auction(out, *depth.auction)
    levels = [
        level for side in (depth.bids, depth.asks) for level in (*side, *[PriceLevel(0, 0, 0)] * (DEPTH - len(side)))
    ]
    for level in levels:
        lookup.write_level(out, level.price, level.shares, level.orders)
    lookup.write_spare(out, spare.getvalue().ljust(lookup.SPARE_SIZE - 1, b"\0") + bytes([depth.is_engine_silent]))
    if depth.providers:
        lookup.write_providers(out, depth.providers, lookup.providers_zeros(bytes(lookup.PROVIDERS_SIZE), 0))
        for level in levels:
            lookup.write_provided(out, level.provided)
    return out.getvalue()


def decode(reply: bytes) -> Depth:
    """Raises ValueError for any size but the two valid ones."""
    if len(reply) not in (REPLY_BYTES, LONG_REPLY_BYTES):
        raise ValueError(f"a depth reply has {REPLY_BYTES} or {LONG_REPLY_BYTES} bytes, not {len(reply)}")
    if reply[0] != lookup.HEAD or lookup.head_version(reply, 0) not in (VERSION, WIDE_VERSION):
        raise ValueError(f"this is not a depth reply of version {VERSION} or {WIDE_VERSION}")
    reply = reply.ljust(LONG_REPLY_BYTES, b"\0")
    base, quote, *numbers = _fields("reference", Reference._fields, reply, REFERENCE_AT)
    reference = Reference(unpack_symbol(base), unpack_symbol(quote), *numbers)
    symbol = code = unpack_symbol(lookup.head_symbol(reply, 0))
    price_decimals = codes.PRICE_DECIMALS
    if lookup.head_version(reply, 0) == WIDE_VERSION:
        price_decimals = lookup.wide_terms_price_decimals(reply, SPARE_AT)
        symbol = unpack_name(lookup.wide_terms_symbol(reply, SPARE_AT))
        reference = reference._replace(
            base=unpack_name(lookup.wide_terms_base(reply, SPARE_AT)),
            quote=unpack_name(lookup.wide_terms_quote(reply, SPARE_AT)),
            lot=unpack_wide(lookup.wide_terms_lot(reply, SPARE_AT)),
        )
    levels = [
        PriceLevel(
            *_fields("level", PriceLevel._fields[:3], reply, LEVELS_AT + index * lookup.LEVEL_SIZE),
            *_fields("provided", ("shares",), reply, PROVIDED_AT + index * lookup.PROVIDED_SIZE),
        )
        for index in range(2 * DEPTH)
    ]
    return Depth(
        symbol,
        lookup.head_locate(reply, 0),
        lookup.head_session(reply, 0).decode("latin-1").strip(" "),
        lookup.head_seq(reply, 0),
        lookup.head_state(reply, 0),
        lookup.head_reason(reply, 0).decode("latin-1").strip(" "),
        reference,
        Trades(*_fields("trading", Trades._fields, reply, TRADING_AT)),
        Auction(*_fields("auction", Auction._fields, reply, AUCTION_AT)),
        tuple(level for level in levels[:DEPTH] if level.shares),
        tuple(level for level in levels[DEPTH:] if level.shares),
        lookup.providers_count(reply, REPLY_BYTES),
        "" if code == symbol else code,
        price_decimals,
        reply[REPLY_BYTES - 1] == 1,
    )


def _fields(layout: str, names: tuple[str, ...], reply: bytes, at: int) -> list[int]:
    return [getattr(lookup, f"{layout}_{name}")(reply, at) for name in names]
