"""The public book, read from the engine's own. It costs nothing until it is asked for."""

import heapq
from decimal import Decimal
from typing import Final

from mypy_extensions import i64

from gapless.engine.book import Side
from gapless.engine.heap import FAN
from gapless.engine.market import Market
from gapless_protocol.amounts import to_decimal

CACHED_PRICES: Final = 1 << 16
Quotes = list[tuple[Decimal, int]]

_prices: Final[dict[int, Decimal]] = {}  # a strategy may read the same few on every event


def quotes(market: Market, symbol: str, most: i64) -> tuple[Quotes, Quotes]:
    instrument = market.ledger.instrument_names[symbol]
    book = market.book(instrument.number)
    decimals: i64 = instrument.spec.price_decimals
    return _shown_levels(book.bids, most, decimals), _shown_levels(book.asks, most, decimals)


def _shown_levels(side: Side, most: i64, decimals: i64) -> Quotes:
    """Prices with the lots that they show, best first."""
    found: Quotes = []
    size: i64 = len(side.heap)
    reached = [(int(side.keys[0]), 0)] if size else []  # a level comes after its parent in the side's heap
    while len(reached) and len(found) < most:
        index: i64 = heapq.heappop(reached)[1]
        level = side.heap[index]
        first = level.first
        if first is not None and not first.is_hidden() and level.disclosed:
            found.append((_price(first.price, decimals), int(level.disclosed)))
        if len(found) < most:
            for child in range(index * FAN + 1, min(index * FAN + FAN + 1, size)):
                heapq.heappush(reached, (int(side.keys[child]), int(child)))
    return found


def _price(units: i64, decimals: i64) -> Decimal:
    key = int(decimals << 32 | units)
    price = _prices.get(key)
    if price is None:
        if len(_prices) >= CACHED_PRICES:
            _prices.clear()
        price = _prices[key] = to_decimal(units, decimals)
    return price
