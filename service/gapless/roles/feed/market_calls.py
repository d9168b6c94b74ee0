"""Answers the web role's questions about books, trades and candles."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

from gapless.config.settings import Settings
from gapless.domain.instrument import Instrument
from gapless.errors import Refusal
from gapless.history.trades import queries
from gapless.history.trades.packing import LOW_BITS
from gapless.history.trades.store import END, Store
from gapless.roles.feed.book_versions import BookVersions
from gapless.roles.feed.market import Market
from gapless.roles.feed.trade_keeper import Answer, TradeKeeper, terms_of
from gapless.roles.feed.turns import Turns
from gapless.rpc import market as calls
from gapless.rpc.call import Call
from gapless.stream.follower import Follower
from gapless_protocol.marketdata.candles import Candle, Trade

COLOCATED_DELAY_S = 0.007  # such an engine answers its clients before it tells the other roles
CATCH_UP_S = 2.0
POLL_S = 0.001
NEW_TRADES = 2_000  # in one answer, though each symbol may have FEW_TRADES
FEW_TRADES = 20
SUMMARIES_PER_TURN = 20


class MarketCalls:
    def __init__(self, market: Market, follower: Follower, keeper: TradeKeeper, settings: Settings) -> None:
        self._follower = follower
        self._is_colocated = settings.topology == "colocated"
        self._market = market
        self._ledger = market.ledger
        self._keeper = keeper
        self._run = secrets.token_hex(8)
        self._books: dict[int, BookVersions] = {}
        # Streams have turns of their own, so that no flood of questions delays them.
        self._book_turns, self._store_turns, self._stream_turns = Turns(), Turns(), Turns()
        self.handlers: dict[type[Call[Any]], Callable[[Any], Awaitable[object]]] = {
            calls.GetBooks: self.books,
            calls.GetChangedBooks: self.changed_books,
            calls.GetMarks: self.marks,
            calls.GetTrades: self.trades,
            calls.GetNewTrades: self.new_trades,
            calls.GetCandles: self.candles,
            calls.GetSummaries: self.summaries,
        }
        if settings.sandbox:
            self.handlers[calls.AddMinutes] = self.add_minutes

    async def books(self, call: calls.GetBooks) -> list[calls.Book]:
        await self._catch_up()
        read = partial(BookVersions.top, levels=call.levels)
        return [await self._read(self._book_turns, symbol, read) for symbol in call.symbols]

    async def changed_books(self, call: calls.GetChangedBooks) -> list[calls.Book | None]:
        read = partial(self._read, self._stream_turns)
        return [await read(each.symbol, partial(BookVersions.watch, watch=each)) for each in call.watches]

    async def marks(self, call: calls.GetMarks) -> list[int]:
        await self._catch_up()
        return [0 if each is None else each.mark for each in map(self._ledger.instrument_names.get, call.symbols)]

    async def trades(self, call: calls.GetTrades) -> list[Trade]:
        await self._catch_up()
        question = partial(
            queries.trades,
            symbol=call.symbol,
            limit=call.limit,
            from_id=call.from_id,
            start_ns=call.start_ns,
            end_ns=END if call.end_ns is None else call.end_ns,
            aggregate=call.aggregate,
        )
        return await self._ask([call.symbol], question)

    async def new_trades(self, call: calls.GetNewTrades) -> list[calls.NewTrades | None]:
        instruments = self._listed(each.symbol for each in call.watches)
        last_ids = {each.spec.symbol: self._keeper.last_id(each) for each in instruments}
        behind = {each.symbol for each in call.watches if last_ids.get(each.symbol, 0) > each.after_id}
        if not behind:
            return [None] * len(call.watches)
        limit = max(FEW_TRADES, NEW_TRADES // len(behind))

        def read(store: Store, watch: calls.TradeWatch) -> calls.NewTrades | None:
            if (last_id := last_ids.get(watch.symbol, 0)) <= watch.after_id:
                return None
            found = queries.trades(store, watch.symbol, limit, from_id=watch.after_id + 1, aggregate=watch.aggregate)
            return calls.NewTrades(found, found[-1].last_id if found else last_id)

        return await self._keeper.ask(self._listed(behind), lambda store: [read(store, each) for each in call.watches])

    async def candles(self, call: calls.GetCandles) -> list[Candle]:
        await self._catch_up()
        return await self._ask(
            [call.symbol],
            lambda store: queries.series(store, call.symbol, call.interval, call.start_s, call.last_s, call.limit),
        )

    async def summaries(self, call: calls.GetSummaries) -> list[calls.Summary]:
        await self._catch_up()
        found: list[calls.Summary] = []
        for at in range(0, len(call.symbols), SUMMARIES_PER_TURN):
            some = call.symbols[at : at + SUMMARIES_PER_TURN]
            found += await self._ask(some, partial(_summaries, some, call.start_s))
        return found

    async def add_minutes(self, call: calls.AddMinutes) -> None:
        await self._catch_up()
        rows = []
        for start_s, *prices, lots, bought, trades in call.minutes:
            price = sum(prices) // len(prices)
            values = [divmod(count * price, 1 << LOW_BITS) for count in (lots, bought)]
            rows.append([start_s, *prices, lots, *values[0], bought, *values[1], trades, -1, -1])
        for instrument in self._listed([call.symbol]):
            terms = terms_of(self._ledger, instrument)
            await self._keeper.ask([], partial(Store.add_minutes, terms=terms, minutes=rows))
        await self._keeper.commit()

    def _listed(self, symbols: Iterable[str]) -> list[Instrument]:
        return [each for each in map(self._ledger.instrument_names.get, symbols) if each is not None]

    async def _catch_up(self) -> None:
        """Takes in every report that a client can have heard of, so that it sees its own orders here."""
        if self._is_colocated:
            await asyncio.sleep(COLOCATED_DELAY_S)
        self._follower.drain()
        deadline_s = time.monotonic() + CATCH_UP_S
        last_seq = self._ledger.seq + self._follower.subscriber.reorderer.behind()
        while self._ledger.seq < last_seq:
            if time.monotonic() > deadline_s:
                raise Refusal(f"the feed is {last_seq - self._ledger.seq:,} reports behind")
            await asyncio.sleep(POLL_S)

    async def _ask(self, symbols: Iterable[str], question: Callable[[Store], Answer]) -> Answer:
        await self._keeper.until_ready()  # out of turn, so that many who wait do not wait one after another
        async with self._store_turns.take():
            return await self._keeper.ask(self._listed(symbols), question)

    async def _read(self, turns: Turns, symbol: str, read: Callable[[BookVersions], Answer]) -> Answer | calls.Book:
        async with turns.take():
            if (instrument := self._ledger.instrument_names.get(symbol)) is None:
                return calls.Book()
            number = instrument.number
            if number not in self._books:
                self._books[number] = BookVersions(terms_of(self._ledger, instrument), self._run)
            self._market.translator.flush()
            self._books[number].update(self._market.update_books().book(number), self._ledger.seq)
            return read(self._books[number])


def _summaries(symbols: list[str], start_s: int, store: Store) -> list[calls.Summary]:
    return [
        calls.Summary(
            queries.summary(store, symbol, start_s),
            queries.close_before(store, symbol, start_s),
            next(iter(queries.trades(store, symbol, 1)), None),
        )
        for symbol in symbols
    ]
