"""The venues' trades in a store, which takes each once however often a feed is replayed. For one thread."""

import itertools
import sqlite3
from pathlib import Path
from typing import NamedTuple

import msgspec

from gapless.history.trades import packing, queries
from gapless.history.trades.store import Store, Terms
from gapless.roles.view import heard_trades
from gapless.runtime.log import log
from gapless_protocol.marketdata.candles import MINUTE_S, Candle, Interval, joined
from gapless_protocol.view.recorder import Clock

NAME = "trades.db"
MOST_BARS = 240
KEPT_SESSIONS = 1_024
SEQ_BITS = 40  # a trade's id is the number of its session, then that of its message


class Run(NamedTuple):
    session: str
    terms: Terms
    heard: bytes  # from `Recorder.take_unsaved`


class CandleStore:
    def __init__(self, directory: Path, max_bytes: int) -> None:
        try:
            directory.mkdir(exist_ok=True)
            self._store = Store(directory / NAME, max_bytes)
        except (OSError, sqlite3.Error) as error:
            log.warning("candles will not outlast this process", path=str(directory / NAME), cause=str(error))
            self._store = Store(Path(":memory:"), min(max_bytes, 64 << 20))
        # The id of each session's last stored message, the newest session last
        self._last_ids = msgspec.json.decode(self._store.progress.position or "{}", type=dict[str, int])
        self._is_changed = False

    def add(self, runs: list[Run], clock: Clock) -> None:
        """The runs hold all of one feed's trades up to some message."""
        for run in runs:
            if run.session not in self._last_ids:
                self._last_ids[run.session] = (max(self._last_ids.values(), default=0) >> SEQ_BITS) + 1 << SEQ_BITS
        stored, batches, busts = dict(self._last_ids), [], []
        for session, terms, heard in runs:
            base = stored[session] >> SEQ_BITS << SEQ_BITS
            trades, its_busts, last_seq = heard_trades.unpack(heard, stored[session] - base, base, clock)
            if trades:
                batches.append((terms, trades))
            busts += [(terms.symbol, *bust) for bust in its_busts]
            self._last_ids[session] = max(self._last_ids[session], base + last_seq)
        self._is_changed = True
        self._store.add(batches)
        for symbol, trade, shares in busts:
            self._store.bust(symbol, trade, clock.now_ns, shares)

    def commit(self) -> None:
        if self._is_changed:
            self._last_ids = dict(list(self._last_ids.items())[-KEPT_SESSIONS:])
            self._store.commit(msgspec.json.encode(self._last_ids).decode())
            self._is_changed = False

    def candles(self, names: list[str], interval: Interval, since_s: int, before_s: int) -> list[Candle]:
        """The newest that have a trade, of these markets together."""
        found: list[Candle] = []
        since_s = interval.start(since_s - 1, 1)
        before_s = interval.start(before_s - 1, 1)
        while len(found) < MOST_BARS and (last_s := self._last_traded_s(names, interval, before_s)) >= max(since_s, 1):
            start_s = max(since_s, interval.start(last_s, 1 - MOST_BARS))
            end_s = interval.start(last_s, 1)
            each_market = {name: queries.candles(self._store, name, interval, start_s, end_s) for name in names}
            parts = [(candle, name) for name, candles in each_market.items() for candle in candles]
            groups = itertools.groupby(sorted(parts), lambda part: part[0].start_s)
            found[:0] = [self._joined(list(group)) for _, group in groups]
            before_s = start_s
        return found[-MOST_BARS:]

    def _last_traded_s(self, names: list[str], interval: Interval, before_s: int) -> int:
        self._store.sum_candles()
        select = "SELECT ifnull(max(start), 0) FROM candles WHERE width = ? AND listing = ? AND start < ?"
        width_s = 1 if interval.width_s < MINUTE_S else MINUTE_S
        numbers = [listing.number for name in names for listing in self._store.listings.get(name, ())]
        return max(
            (self._store.execute(select, [width_s, each, before_s]).fetchone()[0] for each in numbers), default=0
        )

    def _joined(self, parts: list[tuple[Candle, str]]) -> Candle:
        """One interval at several venues opens with the earliest of their trades, and closes with the latest."""
        if len(parts) == 1:
            return parts[0][0]
        first, _ = min(parts, key=lambda part: self._time_ns(part[1], part[0].first_id))
        last, _ = max(parts, key=lambda part: self._time_ns(part[1], part[0].last_id))
        return joined(first.start_s, [candle for candle, _ in parts])._replace(open=first.open, close=last.close)

    def _time_ns(self, name: str, trade: int) -> int:
        """0 if the trade is no longer stored."""
        for listing in self._store.listings[name]:
            for _, run in self._store.runs(listing.number, trade, trade):
                if (at := packing.find(run, trade)) < len(run):
                    return packing.time_at(run, at)
        return 0
