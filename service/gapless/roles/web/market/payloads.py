"""Books, trades, candles and tickers as the API gives them."""

import re
from typing import Any

from gapless.roles.web import errors, parameters
from gapless.roles.web.errors import ApiError
from gapless.roles.web.venue import Listing, text
from gapless.rpc.market import Book, Levels, Summary
from gapless_protocol.marketdata.candles import (
    DAY_S,
    DECIMALS,
    HOUR_S,
    MINUTE_S,
    MONTH_S,
    WEEK_S,
    Candle,
    Interval,
    Trade,
)

Json = dict[str, Any]

UNITS_S = {"s": 1, "m": MINUTE_S, "h": HOUR_S, "d": DAY_S, "w": WEEK_S, "M": MONTH_S}
INTERVALS = "1s", "1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "6h", "8h", "12h", "1d", "3d", "1w", "1M"
ZONE = re.compile(r"([ +-]?)([0-9]{1,2})(?::(00|15|30|45))?")  # a plus sign that is not escaped arrives as a space
AVERAGE_DIGITS = 10_000  # an average has four more decimals than a price
AVERAGE_MINUTES = 5
# A ticker's fields, each with its name in a stream.
MINI_TICKER = {
    **{"symbol": "s", "openPrice": "o", "highPrice": "h", "lowPrice": "l", "lastPrice": "c", "volume": "v"},
    **{"quoteVolume": "q", "openTime": "O", "closeTime": "C", "firstId": "F", "lastId": "L", "count": "n"},
}
WINDOW_TICKER = MINI_TICKER | {"priceChange": "p", "priceChangePercent": "P", "weightedAvgPrice": "w"}
BOOK_TICKER = {"symbol": "s", "bidPrice": "b", "bidQty": "B", "askPrice": "a", "askQty": "A"}
FULL_TICKER = WINDOW_TICKER | BOOK_TICKER | {"prevClosePrice": "x", "lastQty": "Q"}


def seconds_in(span: str) -> int:
    return int(span[:-1]) * UNITS_S[span[-1]]


def zone_seconds(zone: str) -> int:
    if found := ZONE.fullmatch(zone):
        zone_s = (int(found[2]) * HOUR_S + int(found[3] or 0) * MINUTE_S) * (-1 if found[1] == "-" else 1)
        if -12 * HOUR_S <= zone_s <= 14 * HOUR_S:
            return zone_s
    raise parameters.invalid("timeZone", "allowed: -12:00 to +14:00, in quarters of an hour")


def interval_of(name: str, zone: str) -> Interval:
    if name not in INTERVALS:
        raise ApiError(errors.BAD_INTERVAL, "Invalid interval.")
    return Interval(seconds_in(name), zone_seconds(zone))


def window_start_s(now_ms: int, window_s: int) -> int:
    return (now_ms // 1000 - window_s) // MINUTE_S * MINUTE_S


def amount(units: int) -> str:
    return text(units, DECIMALS)


def value(units: int) -> str:
    return text(units, 2 * DECIMALS)


def levels(side: Levels) -> list[tuple[str, str]]:
    return [(amount(price), amount(quantity)) for price, quantity in side]


def depth(book: Book) -> Json:
    return {"lastUpdateId": book.version, "bids": levels(book.bids), "asks": levels(book.asks)}


def book_ticker(listing: Listing, book: Book) -> Json:
    bid, ask = (levels(side[:1] or [(0, 0)])[0] for side in (book.bids, book.asks))
    return dict(zip(BOOK_TICKER, (listing.symbol, *bid, *ask), strict=True))


def trade(made: Trade) -> Json:
    return {
        "id": made.id,
        "price": amount(made.price),
        "qty": amount(made.quantity),
        "quoteQty": value(made.price * made.quantity),
        "time": made.time_ns // 1_000_000,
        "isBuyerMaker": made.is_buyer_maker,
        "isBestMatch": True,
    }


def short_trade(made: Trade, aggregate: bool) -> Json:
    ids = {"a": made.id, "f": made.id, "l": made.last_id} if aggregate else {"t": made.id}
    price, quantity, time_ms = amount(made.price), amount(made.quantity), made.time_ns // 1_000_000
    return {**ids, "p": price, "q": quantity, "T": time_ms, "m": made.is_buyer_maker, "M": True}


def kline(candle: Candle, interval: Interval) -> list[object]:
    start_ms, end_ms = 1000 * candle.start_s, 1000 * interval.start(candle.start_s, 1) - 1
    traded = map(amount, (candle.open, candle.high, candle.low, candle.close, candle.volume))
    bought = amount(candle.bought_volume), value(candle.bought_value)
    return [start_ms, *traded, end_ms, value(candle.value), candle.trades, *bought, "0"]


def ticker(listing: Listing, summary: Summary, now_ms: int) -> Json:
    """Every field but the book's."""
    candle = summary.candle
    change = candle.close - candle.open
    thousandths = (200_000 * abs(change) + candle.open) // (2 * candle.open) if candle.open else 0
    return {
        "symbol": listing.symbol,
        "priceChange": amount(change),
        "priceChangePercent": text(thousandths if change > 0 else -thousandths, 3),
        "weightedAvgPrice": average(listing, candle) if candle.volume else "0",
        "prevClosePrice": amount(summary.previous_close),
        "lastPrice": amount(candle.close),
        "lastQty": amount(0 if summary.last is None else summary.last.quantity),
        "openPrice": amount(candle.open),
        "highPrice": amount(candle.high),
        "lowPrice": amount(candle.low),
        "volume": amount(candle.volume),
        "quoteVolume": value(candle.value),
        "openTime": 1000 * candle.start_s,
        "closeTime": now_ms,
        "firstId": candle.first_id,
        "lastId": candle.last_id,
        "count": candle.trades,
    }


def average(listing: Listing, candle: Candle) -> str:
    """By volume; with no trade, the last price."""
    if not candle.volume:
        return amount(candle.close)
    step = max(1, 10 ** (DECIMALS - listing.price_decimals) // AVERAGE_DIGITS)
    return amount((2 * candle.value + candle.volume * step) // (2 * candle.volume * step) * step)


def last_trade_ms(summary: Summary) -> int:
    return 0 if summary.last is None else summary.last.time_ns // 1_000_000
