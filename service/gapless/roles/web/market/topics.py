"""What each market stream sends. A stream is a generator of lists of events.

Its first list, which is empty, says that it has its starting point: whatever happens from then on will be sent.
"""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from gapless.roles.web import long_lists
from gapless.roles.web.calls import now_ms
from gapless.roles.web.errors import ApiError
from gapless.roles.web.market import payloads
from gapless.roles.web.market.feeds import Feeds, name_of
from gapless.roles.web.market.payloads import Json
from gapless.roles.web.market.queries import MAX_ROWS, OneSymbol, Queries
from gapless.roles.web.venue import Listing, Venue
from gapless.rpc import market
from gapless_protocol.marketdata.candles import DAY_S, Candle, Interval

FAST_S, SLOW_S = 0.03, 1.0  # the pause after an event of depth, with "@100ms" and without
SETTLE_S = 0.05  # after a second's end, until its last trades have reached the feed
MAX_PERIODIC_CALLS = 4
DEPTH = re.compile(r"depth(5|10|20)?(@100ms|@1000ms)?")
KLINE = re.compile(r"kline_(\w+)(?:@(\+08:00))?")
KLINE_FIELDS = "tohlcvTqnVQB"
# Each ticker's event, window and fields.
TICKERS = {
    "ticker": ("24hrTicker", DAY_S, payloads.FULL_TICKER),
    "miniTicker": ("24hrMiniTicker", DAY_S, dict(list(payloads.MINI_TICKER.items())[:7])),
    **{
        f"ticker_{span}": (f"{span}Ticker", payloads.seconds_in(span), payloads.WINDOW_TICKER)
        for span in ("1h", "4h", "1d")
    },
}

Events = AsyncIterator[Sequence[object]]


class BrokenError(Exception):
    """The stream cannot go on without a hole. Its text is the reason that its readers get."""


class Source(NamedTuple):
    events: Callable[[], Events]
    is_state: bool = False  # each event replaces the last, so a new reader gets the last one at once


class Topics:
    def __init__(self, venue: Venue, feeds: Feeds, queries: Queries) -> None:
        self._venue = venue
        self._feeds = feeds
        self._queries = queries
        self._periodic_calls = asyncio.Semaphore(MAX_PERIODIC_CALLS)

    def source(self, name: str) -> Source | None:
        """Raises ApiError for an unknown symbol or interval."""
        symbol, _, kind = name.partition("@")
        if symbol[:1] == "!" and symbol[1:] in TICKERS and kind == "arr":
            return Source(partial(self._each_second, partial(self._all_tickers, symbol[1:], {})))
        listing = self._venue.listing(symbol.upper())
        if found := DEPTH.fullmatch(kind):
            pause_s = FAST_S if found[2] == "@100ms" else SLOW_S
            if found[1]:
                return Source(partial(self._tops, listing, int(found[1]), pause_s), is_state=True)
            return Source(partial(self._depth_updates, listing, pause_s))
        if found := KLINE.fullmatch(kind):
            return Source(partial(self._klines, listing, found[1], payloads.interval_of(found[1], found[2] or "0")))
        if kind in TICKERS:
            return Source(partial(self._each_second, partial(self._tickers, kind, [listing])), is_state=True)
        return {
            "trade": Source(partial(self._trades, listing, "trade")),
            "aggTrade": Source(partial(self._trades, listing, "aggTrade")),
            "bookTicker": Source(partial(self._tops, listing, 1, 0), is_state=True),
            "avgPrice": Source(partial(self._each_second, partial(self._average, listing)), is_state=True),
        }.get(kind)

    async def _depth_updates(self, listing: Listing, pause_s: float) -> Events:
        (book,) = await self._feeds.ask(listing, market.GetBooks([name_of(listing)], 1))
        yield []
        while True:
            watch = market.BookWatch(name_of(listing), book.run, book.version, 0)
            book = await self._feeds.books[listing.partition].next(watch)
            if not book.run:
                raise BrokenError("depth updates were lost; connect again and take a new snapshot")
            changes = {"b": payloads.levels(book.bids), "a": payloads.levels(book.asks)}
            yield [_event("depthUpdate", listing) | {"U": watch.version + 1, "u": book.version} | changes]
            await asyncio.sleep(pause_s)

    async def _tops(self, listing: Listing, levels: int, pause_s: float) -> Events:
        yield []
        book, sent = market.Book(), None
        while True:
            watch = market.BookWatch(name_of(listing), book.run, book.version, levels)
            book = await self._feeds.books[listing.partition].next(watch)
            if not book.run:
                raise BrokenError("the symbol is no longer listed")
            if sent != (sent := (book.bids, book.asks)):
                best = _shortened(payloads.book_ticker(listing, book), payloads.BOOK_TICKER)
                yield [{"u": book.version} | best if levels == 1 else payloads.depth(book)]
                await asyncio.sleep(pause_s)

    async def _trades(self, listing: Listing, kind: str) -> Events:
        last = await self._feeds.ask(listing, market.GetTrades(name_of(listing), 1))
        watch = market.TradeWatch(name_of(listing), last[0].id if last else 0, kind == "aggTrade")
        yield []
        while True:
            news = await self._feeds.trades[listing.partition].next(watch)
            watch.after_id, head = news.through_id, _event(kind, listing)
            yield [head | payloads.short_trade(each, watch.aggregate) for each in news.trades]

    def _klines(self, listing: Listing, name: str, interval: Interval) -> Events:
        open_s = interval.start(int(time.time()))

        def event(candle: Candle) -> Json:
            fields = dict(zip(KLINE_FIELDS, payloads.kline(candle, interval), strict=True))
            rest = {"s": listing.symbol, "i": name, "f": candle.first_id, "L": candle.last_id}
            return _event("kline", listing) | {"k": fields | rest | {"x": candle.start_s < open_s}}

        async def read() -> list[Json]:
            nonlocal open_s
            now_s = int(time.time() - SETTLE_S / 2)
            found = await self._feeds.ask(
                listing, market.GetCandles(name_of(listing), interval, open_s, now_s, MAX_ROWS)
            )
            open_s = max(open_s, interval.start(now_s))
            return [event(each) for each in found]

        return self._each_second(read)

    async def _each_second(self, read: Callable[[], Awaitable[Sequence[object]]]) -> Events:
        yield []
        while True:
            events: Sequence[object] = []
            with contextlib.suppress(ApiError):  # the next second will do
                async with self._periodic_calls:
                    events = await read()
            yield events
            await asyncio.sleep(1 - time.time() % 1 + SETTLE_S)

    async def _tickers(self, kind: str, listings: list[Listing]) -> list[Json]:
        event, window_s, fields = TICKERS[kind]
        found = await self._queries.tickers(listings, payloads.window_start_s(now_ms(), window_s), fields)
        return await long_lists.rendered(found, lambda each: {"e": event, "E": now_ms()} | _shortened(each, fields))

    async def _all_tickers(self, kind: str, sent: dict[str, Json], /) -> list[list[Json]]:
        """Those that have changed."""
        changed = []
        for ticker in await self._tickers(kind, list(self._venue.listings().values())):
            figures = {name: figure for name, figure in ticker.items() if name not in "EOC"}
            if sent.get(ticker["s"]) != figures:
                sent[ticker["s"]] = figures
                changed.append(ticker)
        return [changed] if changed else []

    async def _average(self, listing: Listing) -> list[Json]:
        found = await self._queries.average_price(OneSymbol(listing.symbol))
        return [_event("avgPrice", listing) | {"i": f"{found['mins']}m", "w": found["price"], "T": found["closeTime"]}]


def _event(kind: str, listing: Listing) -> Json:
    return {"e": kind, "E": now_ms(), "s": listing.symbol}


def _shortened(ticker: Json, fields: dict[str, str]) -> Json:
    return {short: ticker[name] for name, short in fields.items()}
