"""Keeps a `QuoteBoard` up to date from live feeds."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo

from gapless_protocol.background import Background
from gapless_protocol.marketdata.addresses import LOCAL, FeedAddresses
from gapless_protocol.marketdata.connection import FeedError
from gapless_protocol.marketdata.lookup import LookupClient, UnknownSymbolError
from gapless_protocol.marketdata.reader import FeedReader
from gapless_protocol.view.board import FeedState, QuoteBoard, Subscription
from gapless_protocol.view.recorder import Clock, Recorder
from gapless_protocol.view.snapshot import CONSOLIDATED, VENUES, Snapshot

REFRESH_S = 0.02
IDLE_REFRESH_S = 0.25
DRAIN_S = 0.004
ASK_AGAIN_S = 30.0
RETRY_S = 1.0
ENGINE_POLL_S = 1.0

Feeds = FeedAddresses | Sequence[FeedAddresses]  # several for a venue with partitions


class MarketView(Background):
    """Use it with `async with`, or run `run` as a task. `snapshot` is for any thread; the rest for the loop's."""

    def __init__(
        self,
        primary: Feeds = LOCAL,
        ats: Feeds = (),
        consolidated: Feeds = (),
        refresh_s: float = REFRESH_S,
        *,
        zone: tzinfo = UTC,
        replays: bool = False,
    ) -> None:
        """`zone` is the venues'. With `replays` it reads each session from its start, and so has the day's trades."""
        super().__init__()
        self.zone = zone
        self.silent_engines: set[str] = set()  # feeds that run, but do not hear their engine
        self.refresh_s = refresh_s
        self.readers: dict[str, FeedReader] = {}  # by feed: "primary", "primary/1", "ats" and so on
        self.on_refresh: Callable[[set[str]], None] = lambda changed_symbols: None
        self.lookups = 0
        self.lookup_problems: dict[str, str] = {}  # by feed
        self.clients: dict[str, LookupClient] = {}
        clock, sources = Clock(), {}
        for venue, feeds in zip(VENUES, (primary, ats, consolidated), strict=True):
            for partition, addresses in enumerate([feeds] if isinstance(feeds, FeedAddresses) else feeds):
                feed, recorder = f"{venue}/{partition}" if partition else venue, Recorder(clock)
                reader = self.readers[feed] = FeedReader(addresses, recorder, drain_s=DRAIN_S, replays=replays)
                sources[feed] = FeedState(venue, reader.books, recorder, bool(addresses.lookups))
                self.clients[feed] = LookupClient(addresses.lookups)
        self.board = QuoteBoard(clock, sources)
        self._wake = asyncio.Event()

    def select(self, symbol: str) -> None:
        """Keeps the symbol's slots from now on. It need not be listed yet."""
        self.board.select(symbol)
        if self.board.selected[symbol] == 1:
            self._wake.set()

    def release(self, symbol: str) -> None:
        self.board.release(symbol)

    def snapshot(self, symbol: str, venue: str = CONSOLIDATED) -> Snapshot | None:
        """None unless the symbol is selected, and the venue lists it."""
        return self.board.snapshot(symbol, venue)

    def refresh(self) -> None:
        """Brings the slots up to the feeds now, as happens every `refresh_s` anyway."""
        now, clock = datetime.now(self.zone), self.board.clock
        clock.now_ns = int(now.timestamp()) * 10**9
        clock.midnight_ns = clock.now_ns - (now.hour * 3600 + now.minute * 60 + now.second) * 10**9
        for feed, reader in self.readers.items():
            self.board.set_stale(feed, not reader.live or feed in self.silent_engines)
        self.board.refresh()

    def symbols(self) -> list[str]:
        return sorted({symbol for reader in self.readers.values() for symbol in reader.books.symbols})

    async def run(self) -> None:
        """Ends only if cancelled, or with a FeedError if a group cannot be joined."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for feed, reader in self.readers.items():
                    tasks.create_task(reader.run())
                    if reader.addresses.lookups:
                        tasks.create_task(self._watch_engine(feed))
                await self._keep_refreshing(tasks)
        except ExceptionGroup as failures:
            self._failure = failures.exceptions[0]
            raise self._failure from None
        finally:
            self._failure = self._failure or FeedError("the view was stopped")
            for feed, client in self.clients.items():
                client.close()
                self.board.set_stale(feed, True)
            self.board.refresh()
            self._activity.set()

    async def _keep_refreshing(self, tasks: asyncio.TaskGroup) -> None:
        board, loop = self.board, asyncio.get_running_loop()
        asked_s = time.monotonic()
        while True:
            started_s = time.monotonic()
            if started_s - asked_s > ASK_AGAIN_S:
                asked_s = started_s
                board.ask_again()
            self.refresh()
            for entry in board.take_due_lookups():
                tasks.create_task(self._look_up(entry))
            self.on_refresh(board.take_changed())
            self._activity.set()
            self._wake.clear()
            # However many symbols change, half of the time is left for reading the feeds.
            spent_s = time.monotonic() - started_s
            rest_s = max(self.refresh_s - spent_s, spent_s) if board.selected else IDLE_REFRESH_S
            timer = loop.call_later(rest_s, self._wake.set)
            await self._wake.wait()
            timer.cancel()

    async def _watch_engine(self, feed: str) -> None:
        """A feed sends heartbeats whether its engine runs or not. Only a lookup tells."""
        while True:
            await asyncio.sleep(ENGINE_POLL_S)
            books = reversed(self.readers[feed].books.symbols.values())
            if book := next((book for book in books if book.phase != "closed"), None):
                with contextlib.suppress(FeedError, UnknownSymbolError, ValueError):
                    is_silent = (await self.clients[feed].lookup(book.symbol)).is_engine_silent
                    (self.silent_engines.add if is_silent else self.silent_engines.discard)(feed)
            else:
                self.silent_engines.discard(feed)

    async def _look_up(self, entry: Subscription) -> None:
        self.lookups += 1
        reply = None
        try:
            reply = await self.clients[entry.feed].lookup(entry.book.symbol)
            self.lookup_problems.pop(entry.feed, None)
            if reply.locate != entry.book.locate:  # listed again between two days, which the feed tells only later
                await asyncio.sleep(RETRY_S)
        except (UnknownSymbolError, ValueError):
            await asyncio.sleep(ASK_AGAIN_S)
        except FeedError as error:
            self.lookup_problems[entry.feed] = str(error)
            await asyncio.sleep(RETRY_S)
        self.board.answer(entry, reply)
