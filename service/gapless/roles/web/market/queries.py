"""The calls for market data."""

import contextlib
import operator
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

import msgspec

from gapless.roles.web import errors, long_lists, parameters
from gapless.roles.web.calls import Call, now_ms
from gapless.roles.web.errors import ApiError
from gapless.roles.web.limits import Limits
from gapless.roles.web.market import payloads, symbols
from gapless.roles.web.market.feeds import Feeds, name_of
from gapless.roles.web.market.payloads import Json
from gapless.roles.web.market.symbols import Selection, Status
from gapless.roles.web.parameters import Milliseconds, Natural, Parameters
from gapless.roles.web.venue import Listing, Venue
from gapless.rpc import market
from gapless_protocol.marketdata.candles import DAY_S, MINUTE_S, Interval, Trade

MAX_ROWS = 1_000
WINDOW = re.compile(r"([1-9]|[1-5][0-9])m|([1-9]|1[0-9]|2[0-3])h|[1-7]d")
# ccxt asks these of every exchange that speaks this API.
NO_MARGIN = "capital/config/getall", "margin/allPairs", "margin/isolated/allPairs"
NO_FUTURES = "fapi", "dapi"

Limit = Annotated[int, msgspec.Meta(ge=1, description="a larger one than the call allows counts as that")]


class Info(Selection):
    permissions: str | list[str] | None = None
    show_permission_sets: bool = True


class OneSymbol(Parameters):
    symbol: str


class Depth(OneSymbol):
    limit: Limit = 100
    symbol_status: Status | None = None


class Recent(OneSymbol):
    limit: Limit = 500


class Historical(Recent):
    from_id: Natural | None = None


class Aggregates(Historical):
    start_time: Milliseconds | None = None
    end_time: Milliseconds | None = None


class Klines(OneSymbol):
    interval: str
    limit: Limit = 500
    start_time: Milliseconds | None = None
    end_time: Milliseconds | None = None
    time_zone: str = "0"


class Ticker(Selection):
    type: Literal["FULL", "MINI"] = "FULL"


class DayTicker(Ticker):
    time_zone: str = "0"


class WindowTicker(Ticker):
    window_size: str = "1d"


class Signed(Parameters):
    """The answer is the same for everyone, so these are not checked."""

    timestamp: str = ""
    recv_window: str = ""
    signature: str = ""


class Queries:
    def __init__(self, venue: Venue, feeds: Feeds, limits: Limits) -> None:
        self._venue = venue
        self._feeds = feeds
        self._limits = limits

    def calls(self) -> list[Call]:
        table = [
            ("exchangeInfo", "exchangeInfo", "Symbols and their rules", Info, self.exchange_info, 20),
            ("depth", "depth", "A book's levels", Depth, self.depth, 20),
            ("trades", "trades.recent", "The newest trades", Recent, self.recent_trades, 20),
            ("historicalTrades", "trades.historical", "Trades from an id on", Historical, self.older_trades, 20),
            ("aggTrades", "trades.aggregate", "Trades, joined by order and price", Aggregates, self.aggregates, 20),
            ("klines", "klines", "Candles", Klines, self.klines, 40),
            ("uiKlines", "uiKlines", "The same candles", Klines, self.klines, 40),
            ("avgPrice", "avgPrice", "The last five minutes' average price", OneSymbol, self.average_price, 2),
            ("ticker/24hr", "ticker.24hr", "The last 24 hours' figures", Ticker, self.last_24_hours, 20),
            ("ticker/tradingDay", "ticker.tradingDay", "The figures since midnight", DayTicker, self.today, 20),
            ("ticker", "ticker", "The figures of a rolling window", WindowTicker, self.window, 20),
            ("ticker/price", "ticker.price", "Last prices", Selection, self.prices, 4),
            ("ticker/bookTicker", "ticker.book", "Best bids and asks", Selection, self.best_quotes, 4),
        ]
        return [
            *(Call(f"GET /api/v3/{path}", *rest) for path, *rest in table),  # type: ignore[arg-type]
            *(Call(f"GET /sapi/v1/{path}", "", "Always empty", Signed, lambda _: []) for path in NO_MARGIN),
            *(Call(f"GET /{api}/v1/exchangeInfo", "", "Always empty", Parameters, _no_symbols) for api in NO_FUTURES),
        ]

    async def exchange_info(self, asked: Info) -> Json:
        listings = symbols.select(self._venue, asked)
        if (permissions := asked.permissions) is not None:
            is_list = isinstance(permissions, list) or permissions.startswith("[")
            if "SPOT" not in (symbols.names_in("permissions", permissions) if is_list else [permissions]):
                listings = []
        marks = {each: each.instrument.mark for each in listings if each.instrument.has_tick_table}
        with contextlib.suppress(ApiError):  # trading must not need the feed
            marks = dict(zip(marks, await self._feeds.ask_each(marks, market.GetMarks), strict=True))
        return {
            "timezone": "UTC",
            "serverTime": now_ms(),
            "rateLimits": self._limits.described(),
            "exchangeFilters": [],
            "symbols": await long_lists.encoded(
                listings, lambda each: symbols.described(each, marks.get(each, 0), asked.show_permission_sets)
            ),
        }

    async def depth(self, asked: Depth) -> Json:
        listing = symbols.one(self._venue, asked.symbol, asked.symbol_status)
        levels = min(asked.limit, market.MAX_LEVELS)
        (book,) = await self._feeds.ask(listing, market.GetBooks([name_of(listing)], levels))
        if not book.run:
            raise errors.invalid_symbol()
        return payloads.depth(book)

    async def recent_trades(self, asked: Recent) -> list[Json]:
        return await self.older_trades(Historical(asked.symbol, asked.limit))

    async def older_trades(self, asked: Historical) -> list[Json]:
        return [payloads.trade(each) for each in await self._trades(asked, None, None, aggregate=False)]

    async def aggregates(self, asked: Aggregates) -> list[Json]:
        start_ns = None if asked.start_time is None else asked.start_time * 10**6
        end_ns = None if asked.end_time is None else asked.end_time * 10**6 + 10**6 - 1
        return [payloads.short_trade(each, True) for each in await self._trades(asked, start_ns, end_ns, True)]

    async def klines(self, asked: Klines) -> list[list[object]]:
        listing, interval = self._venue.listing(asked.symbol), payloads.interval_of(asked.interval, asked.time_zone)
        start_s = None if asked.start_time is None else -(-asked.start_time // 1000)
        last_s = (now_ms() if asked.end_time is None else min(asked.end_time, now_ms())) // 1000
        call = market.GetCandles(name_of(listing), interval, start_s, last_s, min(asked.limit, MAX_ROWS))
        return [payloads.kline(each, interval) for each in await self._feeds.ask(listing, call)]

    async def average_price(self, asked: OneSymbol) -> Json:
        listing, minutes = self._venue.listing(asked.symbol), payloads.AVERAGE_MINUTES
        (summary,) = await self._summaries([listing], payloads.window_start_s(now_ms(), minutes * MINUTE_S))
        price = payloads.average(listing, summary.candle)
        return {"mins": minutes, "price": price, "closeTime": payloads.last_trade_ms(summary)}

    async def last_24_hours(self, asked: Ticker) -> Json | list[Json]:
        return await self._selected(asked, payloads.window_start_s(now_ms(), DAY_S), payloads.FULL_TICKER)

    async def today(self, asked: DayTicker) -> Json | list[Json]:
        start_s = Interval(DAY_S, payloads.zone_seconds(asked.time_zone)).start(now_ms() // 1000)
        return await self._selected(asked, start_s, payloads.WINDOW_TICKER)

    async def window(self, asked: WindowTicker) -> Json | list[Json]:
        if not WINDOW.fullmatch(asked.window_size):
            raise parameters.invalid("windowSize", "allowed: 1m to 59m, 1h to 23h, or 1d to 7d")
        start_s = payloads.window_start_s(now_ms(), payloads.seconds_in(asked.window_size))
        return await self._selected(asked, start_s, payloads.WINDOW_TICKER)

    async def prices(self, asked: Selection) -> Json | list[Json]:
        listings = symbols.select(self._venue, asked)
        summaries = await self._summaries(listings, payloads.window_start_s(now_ms(), 0))
        return _shaped(asked, await _each(listings, summaries, _last_price))

    async def best_quotes(self, asked: Selection) -> Json | list[Json]:
        return _shaped(asked, await self._best(symbols.select(self._venue, asked)))

    async def tickers(self, listings: list[Listing], start_s: int, fields: dict[str, str]) -> list[Json]:
        summaries = await self._summaries(listings, start_s)
        found = await _each(listings, summaries, lambda listing, summary: payloads.ticker(listing, summary, now_ms()))
        if "bidPrice" in fields:
            found = await _each(found, await self._best(listings), operator.or_)
        return await long_lists.rendered(found, lambda ticker: {name: ticker[name] for name in fields})

    async def _selected(self, asked: Ticker, start_s: int, full: dict[str, str]) -> Json | list[Json]:
        fields = full if asked.type == "FULL" else payloads.MINI_TICKER
        return _shaped(asked, await self.tickers(symbols.select(self._venue, asked), start_s, fields))

    async def _summaries(self, listings: list[Listing], start_s: int) -> list[market.Summary]:
        return await self._feeds.ask_each(listings, partial(market.GetSummaries, start_s=start_s))

    async def _best(self, listings: list[Listing]) -> list[Json]:
        books = await self._feeds.ask_each(listings, partial(market.GetBooks, levels=1))
        return await _each(listings, books, payloads.book_ticker)

    async def _trades(
        self, asked: Historical, start_ns: int | None, end_ns: int | None, aggregate: bool
    ) -> list[Trade]:
        listing, limit = self._venue.listing(asked.symbol), min(asked.limit, MAX_ROWS)
        call = market.GetTrades(name_of(listing), limit, asked.from_id, start_ns, end_ns, aggregate)
        return await self._feeds.ask(listing, call)


async def _each(firsts: list[Any], seconds: list[Any], render: Callable[[Any, Any], Json]) -> list[Json]:
    return await long_lists.rendered(list(zip(firsts, seconds, strict=True)), lambda pair: render(*pair))


def _last_price(listing: Listing, summary: market.Summary) -> Json:
    return {"symbol": listing.symbol, "price": payloads.amount(summary.candle.close)}


def _shaped(asked: Selection, found: list[Json]) -> Json | list[Json]:
    return found if asked.symbol is None else found[0]


def _no_symbols(_: Parameters) -> Json:
    return {"timezone": "UTC", "serverTime": now_ms(), "symbols": []}
