"""The answer to a lookup, and its bytes. Prices are in units of 0.0001, and 0 is none; shares count lots."""

from typing import NamedTuple

from librt.strings import BytesWriter

from gapless_protocol.codecs import lookup
from gapless_protocol.marketdata import kinds
from gapless_protocol.marketdata.book import DEPTH
from gapless_protocol.text import pack_symbol, unpack_symbol

VERSION = 1
REFERENCE_AT = lookup.HEAD_SIZE
TRADING_AT = REFERENCE_AT + lookup.REFERENCE_SIZE
AUCTION_AT = TRADING_AT + lookup.TRADING_SIZE
LEVELS_AT = AUCTION_AT + lookup.AUCTION_SIZE
REPLY_BYTES = LEVELS_AT + 2 * DEPTH * lookup.LEVEL_SIZE + lookup.SPARE_SIZE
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
    """Today's."""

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

    @property
    def phase(self) -> str:
        return kinds.phase_of(self.state, self.reason)


def encode(depth: Depth, request_id: int) -> bytes:
    out = BytesWriter()
    session, reason = depth.session.encode().ljust(10), depth.reason.encode().ljust(4)
    symbol = pack_symbol(depth.symbol)
    lookup.write_head(out, VERSION, request_id, symbol, depth.locate, session, depth.seq, depth.state, reason)
    reference = depth.reference
    lookup.write_reference(out, pack_symbol(reference.base), pack_symbol(reference.quote), *reference[2:])
    lookup.write_trading(out, *depth.trades)
    lookup.write_auction(out, *depth.auction)
    levels = [
        level for side in (depth.bids, depth.asks) for level in (*side, *[PriceLevel(0, 0, 0)] * (DEPTH - len(side)))
    ]
    for level in levels:
        lookup.write_level(out, level.price, level.shares, level.orders)
    lookup.write_spare(out, bytes(lookup.SPARE_SIZE))
    if depth.providers:
        lookup.write_providers(out, depth.providers, lookup.providers_zeros(bytes(lookup.PROVIDERS_SIZE), 0))
        for level in levels:
            lookup.write_provided(out, level.provided)
    return out.getvalue()


def decode(reply: bytes) -> Depth:
    """Raises ValueError for any size but the two valid ones."""
    if len(reply) not in (REPLY_BYTES, LONG_REPLY_BYTES):
        raise ValueError(f"a depth reply has {REPLY_BYTES} or {LONG_REPLY_BYTES} bytes, not {len(reply)}")
    if reply[0] != lookup.HEAD or lookup.head_version(reply, 0) != VERSION:
        raise ValueError(f"this is not a depth reply of version {VERSION}")
    reply = reply.ljust(LONG_REPLY_BYTES, b"\0")
    base, quote, *numbers = _fields("reference", Reference._fields, reply, REFERENCE_AT)
    levels = [
        PriceLevel(
            *_fields("level", PriceLevel._fields[:3], reply, LEVELS_AT + index * lookup.LEVEL_SIZE),
            *_fields("provided", ("shares",), reply, PROVIDED_AT + index * lookup.PROVIDED_SIZE),
        )
        for index in range(2 * DEPTH)
    ]
    return Depth(
        unpack_symbol(lookup.head_symbol(reply, 0)),
        lookup.head_locate(reply, 0),
        lookup.head_session(reply, 0).decode("latin-1").strip(" "),
        lookup.head_seq(reply, 0),
        lookup.head_state(reply, 0),
        lookup.head_reason(reply, 0).decode("latin-1").strip(" "),
        Reference(unpack_symbol(base), unpack_symbol(quote), *numbers),
        Trades(*_fields("trading", Trades._fields, reply, TRADING_AT)),
        Auction(*_fields("auction", Auction._fields, reply, AUCTION_AT)),
        tuple(level for level in levels[:DEPTH] if level.shares),
        tuple(level for level in levels[DEPTH:] if level.shares),
        lookup.providers_count(reply, REPLY_BYTES),
    )


def _fields(layout: str, names: tuple[str, ...], reply: bytes, at: int) -> list[int]:
    return [getattr(lookup, f"{layout}_{name}")(reply, at) for name in names]
