"""Snapshots as the API gives them. A price is decimal text, made from its integer; a quantity counts lots."""

from functools import lru_cache
from typing import Any

from gapless_protocol.amounts import to_text
from gapless_protocol.codes import LOT_DECIMALS
from gapless_protocol.marketdata.candles import DECIMALS, Candle
from gapless_protocol.view.history import Print
from gapless_protocol.view.snapshot import CONSOLIDATED, Snapshot

Json = dict[str, Any]
# What takes a lookup to be sure of
UNTIL_LOOKED_UP: Json = {"bids": [], "asks": []} | dict.fromkeys(
    ("lot", "last_quantity", "volume", "open", "high", "low", "paired", "imbalance", "previous_volume")
)


@lru_cache(maxsize=1 << 16)
def amount(units: int, decimals: int) -> str:
    return to_text(units, decimals) if units else "0.00"


def price(units: int, decimals: int) -> str | None:
    return amount(units, decimals) if units else None


def lot(slot: Snapshot) -> str:
    return to_text(slot.lot, LOT_DECIMALS).rstrip("0").rstrip(".")


def time_of_day(time_ns: int) -> str:
    seconds, milliseconds = divmod(time_ns // 1_000_000, 1000)
    return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"


def row(slot: Snapshot) -> Json:
    """A line of a watchlist."""
    move, levels = slot.move, slot.images.levels
    decimals = slot.price_decimals
    has_change = move.direction != "none"
    return {
        "symbol": slot.symbol,
        "shows": slot.shows,
        "price": price(move.price, decimals),
        "change": amount(move.change, decimals) if has_change else None,
        "percent": amount(move.change_bp, 2) if has_change else None,
        "direction": move.direction,
        "bid": amount(levels.bids[0][0], decimals) if levels.bids else None,
        "ask": amount(levels.asks[0][0], decimals) if levels.asks else None,
        "phase": slot.images.status.phase,
        "stale": slot.stale,
    }


def quote(slot: Snapshot) -> Json:
    trade, expected, reference, spread = slot.images.trade, slot.images.expected, slot.reference, slot.spread
    decimals = slot.price_decimals
    found = row(slot) | {
        "venue": slot.venue,
        "sources": slot.sources,
        "left_out": dict(slot.left_out),
        "stamp": slot.stamp,
        "pending": slot.pending,
        "reason": slot.images.status.reason,
        "lot": lot(slot),
        "bids": [(amount(level[0], decimals), level[1]) for level in slot.bids],
        "asks": [(amount(level[0], decimals), level[1]) for level in slot.asks],
        "spread": None if spread is None else amount(spread, decimals),
        "crossed": spread is not None and spread < 0,
        "locked": spread == 0,
        "last": price(trade.price, decimals),
        "last_quantity": trade.shares,
        "last_time": time_of_day(trade.time) if trade.price else None,
        "volume": trade.volume,
        "open": price(trade.open, decimals),
        "high": price(trade.high, decimals),
        "low": price(trade.low, decimals),
        "expected": price(expected.price, decimals) if slot.shows == "expected" else None,
        "paired": expected.paired if slot.shows == "expected" else 0,
        "imbalance": expected.imbalance if slot.shows == "expected" else 0,
        "currency": reference.quote or None,
        "tick": price(reference.tick, decimals),
        "reference_price": price(reference.reference_price, decimals),
        "lower_limit": price(reference.lower_limit, decimals),
        "upper_limit": price(reference.upper_limit, decimals),
        "par_value": price(reference.par_value, decimals),
        "previous_close": price(reference.previous_close, decimals),
        "previous_volume": slot.previous_volume,
        "providers": _providers(slot),
    }
    return found | UNTIL_LOOKED_UP if slot.pending else found


def trade(slots: dict[str, Snapshot], sale: Print) -> Json:
    return {
        "stamp": sale.stamp,
        "venue": sale.venue,
        "time": time_of_day(sale.time),
        "price": amount(sale.price, slots[sale.venue].price_decimals),
        "quantity": sale.shares,
        "lot": lot(slots[sale.venue]),
    }


def bar(slot: Snapshot, candle: Candle) -> tuple[object, ...]:
    """The volume has a fraction only if some of it traded in another lot than today's."""
    lots, rest = divmod(candle.volume, unit := slot.lot * 10 ** (DECIMALS - LOT_DECIMALS))
    prices = (to_text(units, DECIMALS) for units in (candle.open, candle.high, candle.low, candle.close))
    return candle.start_s, *prices, lots + rest / unit if rest else lots


def _providers(slot: Snapshot) -> Json | None:
    """As of the last lookup, since the feed does not say whose an order is."""
    reply = slot.reply
    if reply is None or not reply.providers or (slot.venue == CONSOLIDATED and slot.sources != (CONSOLIDATED,)):
        return None
    bids, asks = (
        [(amount(level.price, slot.price_decimals), level.provided) for level in side if level.provided]
        for side in (reply.bids, reply.asks)
    )
    return {"count": reply.providers, "bids": bids, "asks": asks}
