"""Keeps the store of trades level with the feed, in a thread of its own. What it lacks, it reads from the journal."""

import asyncio
import contextlib
import itertools
import sqlite3
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import msgspec

from gapless.config.home import Home
from gapless.domain import changes
from gapless.domain.codecs import reports
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless.domain.states import Position
from gapless.errors import Refusal
from gapless.history.database import is_unusable
from gapless.history.trades.collector import Collector
from gapless.history.trades.store import Store, Terms
from gapless.rpc.archiver import GetPage, Page, archiver_client
from gapless.runtime.log import log
from gapless_protocol import mold
from gapless_protocol.marketdata.candles import DECIMALS
from gapless_protocol.reorder import Sink

NAME = "trades.db"
POLL_S = 0.25
COMMIT_S = 5.0
COMMIT_BYTES = 2 << 20
MAX_WAITING_BYTES = 256 << 20
RETRY_S = 2.0
PATIENCE_S = 5.0
SWITCH_S = 0.000_5  # the longest that the thread keeps the feed waiting for the interpreter

Answer = TypeVar("Answer")
Step = Callable[[Store], object]


def terms_of(ledger: Ledger, instrument: Instrument) -> Terms:
    spec, base, quote = instrument.spec, ledger.asset(instrument.base).spec, ledger.asset(instrument.quote).spec
    lot = spec.lot * 10 ** (DECIMALS - base.decimals)
    return Terms(spec.symbol, base.name, quote.name, 10 ** (DECIMALS - spec.price_decimals), lot)


class TradeKeeper:
    def __init__(self, home: Home, ledger: Ledger, translator: Sink) -> None:
        """Give the reports to `collector`, which first passes them to the translator, and so to the ledger."""
        self.collector = Collector(translator)
        self.collector.is_on = False
        self.committed_seq = 0
        self._home = home
        self._ledger = ledger
        self._path = home.feed / NAME
        self._archiver = archiver_client(home)
        self._store: Store | None = None
        self._problem = "it is being brought up to date"
        self._ready = asyncio.Event()
        self._first_match = 0  # the last trade before the collector was turned on
        self._thread = ThreadPoolExecutor(1, "trades")

    async def run(self) -> None:
        """Start it once the ledger has caught up. No failure of the store stops the feed."""
        sys.setswitchinterval(SWITCH_S)
        while True:
            try:
                await self._follow()
            except (Refusal, OSError, sqlite3.Error) as error:
                self._ready.clear()
                self.collector.is_on = False
                self._problem = str(error)
                log.warning("trades are not being stored", cause=self._problem)
                await self._run(self._close)
                await asyncio.sleep(RETRY_S)

    async def stop(self) -> None:
        if self._ready.is_set():
            with contextlib.suppress(Refusal):
                await self.commit()
        await self._run(self._close)

    def watch_memory(self) -> None:
        if self.collector.unsealed_bytes > MAX_WAITING_BYTES:
            self.collector.is_on = False

    def last_id(self, instrument: Instrument) -> int:
        """No trade of the instrument has a higher id."""
        return max(self.collector.tape(instrument.number).last_id, self._first_match)

    async def commit(self) -> None:
        self._require_on()
        await self._commit(self.collector, self._ledger.seq)

    async def until_ready(self) -> None:
        if not self._ready.is_set():
            try:
                await asyncio.wait_for(self._ready.wait(), PATIENCE_S)
            except TimeoutError:
                raise Refusal(f"the store of trades is not ready: {self._problem}") from None

    async def ask(self, instruments: Iterable[Instrument], question: Callable[[Store], Answer]) -> Answer:
        """The answer covers all the trades of these instruments that the ledger has."""
        await self.until_ready()
        self._require_on()
        for instrument in instruments:
            self.collector.seal(instrument.number)
        return await self._work(self._steps(self.collector), question)

    async def _follow(self) -> None:
        self.collector.seal_all()
        self.collector.take()
        self.collector.is_on = True
        head, self._first_match = self._ledger.position(), self._ledger.last_match
        stored = await self._run(self._open)
        if not self._ledger.includes(stored):
            stored = await self._rewind(stored)
        await self._read_journal(stored.seq, head.seq)
        self._ready.set()
        committed_s = time.monotonic()
        while True:
            await asyncio.sleep(POLL_S)
            self._require_on()
            is_due = time.monotonic() - committed_s >= COMMIT_S and self._ledger.seq > self.committed_seq
            if is_due or self.collector.unsealed_bytes >= COMMIT_BYTES or self._store is None:
                await self.commit()
                committed_s = time.monotonic()

    async def _rewind(self, stored: Position) -> Position:
        """The journal has lost its end, or is another one. Returns the position from which to go on."""
        for start, following in itertools.pairwise(self._ledger.terms):
            if start.identity == stored.identity and start.term <= stored.term < following.term:
                page = await self._page(following.seq - 2)
                last_ns = reports.header_time(page.blob, 0) if page.blob else 0
                is_rewound = await self._work([], partial(Store.rewind, last_ns=last_ns))
                if is_rewound:
                    await self._commit(Collector(None), following.seq - 1)
                    return self._position(following.seq - 1)
        await self._run(partial(self._set_aside, "the journal was restored or cut"))
        return await self._run(self._open)

    async def _read_journal(self, seq: int, last_seq: int) -> None:
        collector = Collector(None)
        while seq < last_seq:
            started_s, page = time.monotonic(), await self._page(seq)
            if page.lost:
                log.warning("trades are missing from the store", cause=page.lost)
                seq = await self._last_pruned(seq, last_seq)
                continue
            end, count = mold.fit_blocks(page.blob, 0, len(page.blob), last_seq - seq)
            collector.deliver(page.blob, 0, end, seq + 1)
            seq += count
            if collector.unsealed_bytes >= COMMIT_BYTES:
                await self._commit(collector, seq)
            if seq < last_seq:  # the archiver has others to serve
                await asyncio.sleep(time.monotonic() - started_s)
        await self._commit(collector, last_seq)

    async def _last_pruned(self, lost_seq: int, kept_seq: int) -> int:
        while kept_seq - lost_seq > 1:
            middle = (lost_seq + kept_seq) // 2
            lost_seq, kept_seq = (middle, kept_seq) if (await self._page(middle)).lost else (lost_seq, middle)
        return kept_seq

    async def _page(self, after_seq: int) -> Page:
        return await self._archiver.call(GetPage(self._position(after_seq)))

    def _position(self, seq: int) -> Position:
        start = next((start for start in reversed(self._ledger.terms) if start.seq <= seq), Position())
        return Position(start.identity, start.partition, start.term, seq)

    async def _commit(self, collector: Collector, seq: int) -> None:
        collector.seal_all()
        position = msgspec.json.encode(self._position(seq)).decode()
        await self._work(self._steps(collector), lambda store: store.commit(position))
        self.committed_seq = seq

    def _require_on(self) -> None:
        if not self.collector.is_on:
            raise Refusal("the store of trades has fallen behind, and is being brought up to date")

    def _steps(self, collector: Collector) -> list[Step]:
        steps: list[Step] = []
        batches: list[tuple[Terms, bytes]] = []
        for number, event in collector.take():
            if isinstance(event, bytes):
                batches.append((terms_of(self._ledger, self._ledger.instrument(number)), event))
            else:
                steps += [partial(Store.add, batches=batches), self._correction(event, number)]
                batches = []
        return [*steps, partial(Store.add, batches=batches)]

    def _correction(self, change: changes.Change, time_ns: int) -> Step:
        if isinstance(change, changes.TradeBusted):
            symbol = self._ledger.instrument(change.instrument).spec.symbol
            return partial(Store.bust, symbol=symbol, trade=change.match, time_ns=time_ns)
        assert isinstance(change, changes.CorporateAction)
        base = self._ledger.asset(change.asset).spec.name
        return partial(Store.split, base=base, new=change.new, old=change.old, time_ns=time_ns)

    def _work(self, steps: list[Step], question: Callable[[Store], Answer]) -> asyncio.Future[Answer]:
        # Shielded, since the steps hold trades that nothing else has.
        return asyncio.shield(self._run(partial(self._apply, steps, question)))

    def _run(self, work: Callable[[], Answer]) -> asyncio.Future[Answer]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work)

    # The rest runs in the thread.

    def _apply(self, steps: list[Step], question: Callable[[Store], Answer]) -> Answer:
        """After a failure the store is closed, so that nothing is committed with a hole in it."""
        if self._store is None:
            raise Refusal(f"{self._path} could not be used, and is being opened again")
        try:
            for step in steps:
                step(self._store)
            return question(self._store)
        except sqlite3.Error as error:
            self._close()
            if is_unusable(error):
                self._set_aside(str(error))
            raise Refusal(f"cannot use {self._path}: {error}") from None

    def _open(self) -> Position:
        max_bytes = self._home.settings.feed.trades_mb << 20
        try:
            self._store = Store(self._path, max_bytes)
        except sqlite3.Error as error:
            if not is_unusable(error):
                raise
            self._set_aside(str(error))
            self._store = Store(self._path, max_bytes)
        return msgspec.json.decode(self._store.progress.position or "{}", type=Position)

    def _set_aside(self, cause: str) -> None:
        """It may hold the only copy of trades that were pruned from the journal."""
        self._close()
        log.warning("making the store of trades again", cause=cause, kept_as=f"{self._path}.old")
        for suffix in ("", "-wal", "-shm"):
            path, old = (self._path.with_name(name + suffix) for name in (NAME, f"{NAME}.old"))
            old.unlink(missing_ok=True)
            if path.exists():
                path.replace(old)

    def _close(self) -> None:
        if self._store is not None:
            self._store.close()
            self._store = None
