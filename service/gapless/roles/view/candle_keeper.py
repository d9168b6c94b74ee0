"""Stores the trades that the view hears, in a thread of its own, and reads candles from them."""

import asyncio
import contextlib
import itertools
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from gapless.errors import Refusal
from gapless.history.trades.store import Terms
from gapless.roles.view.candles import CandleStore, Run
from gapless.runtime.log import log
from gapless_protocol.codes import LOT_DECIMALS
from gapless_protocol.marketdata.book import Book
from gapless_protocol.marketdata.candles import DAY_S, DECIMALS, Candle, Interval
from gapless_protocol.marketdata.connection import FeedError
from gapless_protocol.marketdata.lookup import UnknownSymbolError
from gapless_protocol.view.market import MarketView
from gapless_protocol.view.snapshot import Snapshot, lot_of

SAVE_S = 0.5
COMMIT_EVERY = 10
BATCH_BYTES = 32 << 20  # a million trades
MAX_QUESTIONS = 1_024

Answer = TypeVar("Answer")


class CandleKeeper:
    def __init__(self, market: MarketView, directory: Path, max_bytes: int) -> None:
        self._market = market
        self._thread = ThreadPoolExecutor(1, "candles")
        self._store = self._thread.submit(CandleStore, directory, max_bytes).result()
        self._terms: dict[str, dict[Book, Terms | None]] = {}  # by feed
        self._saving = {feed: asyncio.Lock() for feed in market.readers}
        self._questions = 0
        for source in market.board.sources.values():
            source.recorder.is_saving = True

    async def run(self) -> None:
        for turn in itertools.count(1):
            await asyncio.sleep(SAVE_S)
            with contextlib.suppress(Refusal):
                await asyncio.gather(*map(self._save, self._saving))
                if turn % COMMIT_EVERY == 0:
                    await self._work(self._store.commit)

    async def stop(self) -> None:
        """The feed may have begun another session by the next start."""
        with contextlib.suppress(Refusal, TimeoutError):
            async with asyncio.timeout(SAVE_S):
                await asyncio.gather(*map(self._save, self._saving))
        with contextlib.suppress(Refusal):
            await self._work(self._store.commit)

    async def candles(self, slot: Snapshot, width_s: int, since_s: int, before_s: int) -> list[Candle]:
        if self._questions >= MAX_QUESTIONS:
            raise Refusal(f"{MAX_QUESTIONS:,} requests for bars are waiting; try again")
        self._questions += 1
        try:
            sources = self._market.board.sources
            feeds = [feed for feed, source in sources.items() if source.venue in slot.sources and not source.stale]
            await asyncio.shield(asyncio.gather(*map(self._save, feeds)))
            zone_s = -(self._market.board.clock.midnight_ns // 10**9) % DAY_S
            names = [f"{venue} {slot.symbol}" for venue in slot.sources]
            return await self._work(lambda: self._store.candles(names, Interval(width_s, zone_s), since_s, before_s))
        finally:
            self._questions -= 1

    async def _save(self, feed: str) -> None:
        """It waits for the end of a replay, since trades are dated backwards from the newest."""
        recorder = self._market.board.sources[feed].recorder
        async with self._saving[feed]:
            is_large = sum(map(len, recorder.unsaved.values())) > BATCH_BYTES
            if not recorder.unsaved or not (self._market.readers[feed].live or is_large):
                return
            known = self._terms.setdefault(feed, {})
            try:
                while new := list({book for _, book in recorder.unsaved} - known.keys()):
                    found = await asyncio.gather(*(self._look_up(feed, book) for book in new))
                    known.update(zip(new, found, strict=True))
            except FeedError as error:
                if is_large:
                    recorder.take_unsaved()
                    log.warning("trades are left out of the candles", feed=feed, cause=str(error))
                return
            runs = [
                Run(f"{feed} {session}", terms, heard)
                for (session, book), heard in recorder.take_unsaved().items()
                if (terms := known[book])
            ]
            if len(known) > 2 * len(self._market.readers[feed].books.symbols):  # most are of past sessions
                known.clear()
            await self._work(lambda: self._store.add(runs, self._market.board.clock))

    async def _look_up(self, feed: str, book: Book) -> Terms | None:
        """None for a listing that has ended, whose lot can no longer be known."""
        source, reply = self._market.board.sources[feed], None
        if source.has_lookups:
            try:
                reply = await self._market.clients[feed].lookup(book.symbol)
            except (UnknownSymbolError, ValueError):
                return None
            if reply.locate != book.locate:
                return None
        assets = ("", "") if reply is None else (reply.reference.base, reply.reference.quote)
        lot = lot_of(reply) * 10 ** (DECIMALS - LOT_DECIMALS)
        return Terms(f"{source.venue} {book.symbol}", *assets, 10 ** (DECIMALS - book.price_decimals), lot)

    async def _work(self, work: Callable[[], Answer]) -> Answer:
        """Shielded, since the work may hold trades that nothing else has."""
        try:
            return await asyncio.shield(asyncio.get_running_loop().run_in_executor(self._thread, work))
        except sqlite3.Error as error:
            log.warning("the store of candles failed", cause=str(error))
            raise Refusal("the store of candles failed; the view's log says why") from None
