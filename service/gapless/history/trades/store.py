"""Writes the store. It knows no source: anything that can replay a venue's trades in order may fill it."""

import itertools
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from gapless.history.trades import packing, tables
from gapless.history.trades.packing import SECOND_NS, SIZE
from gapless_protocol.marketdata.candles import DAY_S, MINUTE_S

RUN_BYTES = 2_048 * SIZE
ROW_BYTES = 80  # roughly what a run's row, or a candle, takes
KEPT_MINUTES_S = 400 * DAY_S
END = 2**62


class Terms(NamedTuple):
    symbol: str
    base: str
    quote: str
    price_unit: int  # a price of 1, and a lot, with `candles.DECIMALS`
    lot: int


class Listing(NamedTuple):
    """A stretch of a symbol's life with the same terms, and no split."""

    number: int
    terms: Terms
    split: tuple[int, int] = (1, 1)  # it began with so many new shares for so many old


class Progress(msgspec.Struct):
    position: str = ""  # the writer's own note of how far it has come
    whole_from_s: int = 0  # earlier trades were dropped
    newest_s: int = 0
    corrected_ns: int = 0  # when the last bust or split came


class Store:
    """For one thread. Reads see what was added at once, and a restart sees it once it is committed."""

    def __init__(self, path: Path, max_trade_bytes: int) -> None:
        """Raises sqlite3.DatabaseError if the file is damaged, or of another version."""
        self.listings: defaultdict[str, list[Listing]] = defaultdict(list)  # by symbol, oldest first
        self._max_trade_bytes = max_trade_bytes
        self._unsummed: set[tuple[int, int]] = set()  # listings and seconds that the wider candles lack
        self._minutes_from_s = 0
        self._connection = sqlite3.connect(path)
        self.execute = self._connection.execute
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def add(self, batches: Iterable[tuple[Terms, bytes]]) -> None:
        """Each has trades from `packing.pack`, with higher ids than the symbol's earlier ones."""
        runs, seconds, parts, offset = [], [], [], 0
        for terms, trades in batches:
            listing = self._listing(terms).number
            for at in range(0, len(trades), RUN_BYTES):
                run = trades[at : at + RUN_BYTES]
                rows, last_at = packing.seconds_of(run, listing), len(run) - SIZE
                self._bytes += len(run) + ROW_BYTES * (1 + len(rows))
                ids = packing.id_at(run, 0), packing.id_at(run, last_at)
                runs.append((self._bytes, listing, *ids, packing.time_at(run, last_at), offset + at, len(run)))
                seconds += rows
            parts.append(trades)
            offset += len(trades)
        if runs:
            self.execute(tables.ADD_RUNS, {"rows": _json(runs), "data": b"".join(parts)})
            self._add_seconds(seconds)

    def add_minutes(self, terms: Terms, minutes: Iterable[Iterable[int]]) -> None:
        """Candles with no trades behind them, each as its start and `tables.FIGURES`."""
        rows = [(self._listing(terms).number, *minute) for minute in minutes]
        self.execute(tables.ADD_CANDLES, {"width": MINUTE_S, "rows": _json(rows)})
        self._sum({(row[0], row[1]) for row in rows}, tables.WIDTHS_S[1:])

    def bust(self, symbol: str, trade: int, time_ns: int, lots: int = END) -> None:
        """Takes out so many of its lots, by default all. A trade that is no longer stored stays in its candles."""
        self.progress.corrected_ns = time_ns
        for listing in self.listings.get(symbol, ()):
            for key, run in self.runs(listing.number, trade, trade):
                at = packing.find(run, trade)
                if at < len(run) and packing.id_at(run, at) == trade:
                    self.execute("UPDATE runs SET trades = ? WHERE bytes = ?", [packing.without(run, at, lots), key])
                    self._count_again(listing.number, packing.time_at(run, at) // SECOND_NS)

    def split(self, base: str, new: int, old: int, time_ns: int) -> None:
        self.progress.corrected_ns = time_ns
        for listings in self.listings.values():
            if listings and listings[-1].terms.base == base:
                self._begin_listing(listings[-1].terms, (new, old))

    def rewind(self, last_ns: int) -> bool:
        """Forgets the trades after that moment. Returns False if it cannot: it undoes no bust and no split."""
        if self.progress.corrected_ns > last_ns or last_ns // SECOND_NS < self.progress.whole_from_s or not last_ns:
            return False
        cut = []
        for key, listing, run in self.execute("SELECT bytes, listing, trades FROM runs WHERE last_ns > ?", [last_ns]):
            lost = packing.seconds_of(packing.between(run, last_ns + 1, END), listing)
            cut.append((key, packing.between(run, 0, last_ns), {(row[0], row[1]) for row in lost}))
        for key, kept, _ in cut:
            if kept:
                last_id = packing.id_at(kept, len(kept) - SIZE)
                self.execute(
                    "UPDATE runs SET trades = ?, last_id = ?, last_ns = ? WHERE bytes = ?",
                    [kept, last_id, last_ns, key],
                )
            else:
                self.execute("DELETE FROM runs WHERE bytes = ?", [key])
        for listing, second in {place for _, _, places in cut for place in places}:
            self._count_again(listing, second)
        return True

    def commit(self, position: str) -> None:
        self.sum_candles()
        self._trim()
        self.progress.position = position
        self.execute("REPLACE INTO progress VALUES (1, ?)", [msgspec.json.encode(self.progress)])
        self._connection.commit()

    def sum_candles(self) -> None:
        """Brings the wider candles up to the seconds."""
        if self._unsummed:
            self._sum(self._unsummed, tables.WIDTHS_S)
            self._unsummed = set()

    def runs(self, listing: int, first_id: int, last_id: int, backward: bool = False) -> Iterator[tuple[int, bytes]]:
        """The key and the trades of each run that may hold such ids."""
        select = "SELECT {} FROM runs WHERE listing = ? AND last_id BETWEEN ? AND ? ORDER BY last_id {}"
        edge = self.execute(select.format("first_id, last_id", "LIMIT 1"), [listing, last_id, END]).fetchone()
        if edge is not None and edge[0] <= last_id:
            last_id = edge[1]
        return self.execute(select.format("bytes, trades", "DESC" if backward else ""), [listing, first_id, last_id])

    def _open(self) -> None:
        if (version := self.execute("PRAGMA user_version").fetchone()[0]) == 0:
            self.execute("PRAGMA synchronous = OFF")  # an empty store is not worth a wait
            self._connection.executescript(tables.SCHEMA)
        elif version != tables.VERSION:
            raise sqlite3.DatabaseError(f"it has version {version}, and this release reads {tables.VERSION}")
        self.execute("PRAGMA synchronous = NORMAL")  # a power failure undoes whole commits, which are made again
        self.execute(f"PRAGMA journal_size_limit = {1 << 25}")
        self._bytes: int = self.execute("SELECT ifnull(max(bytes), 0) FROM runs").fetchone()[0]
        try:
            row = self.execute("SELECT json FROM progress").fetchone()
            self.progress = Progress() if row is None else msgspec.json.decode(row[0], type=Progress)
            for (json,) in self.execute("SELECT json FROM listings ORDER BY number"):
                listing = msgspec.json.decode(json, type=Listing)
                self.listings[listing.terms.symbol].append(listing)
        except msgspec.DecodeError as error:
            raise sqlite3.DatabaseError(str(error)) from None
        self._numbers = itertools.count(sum(map(len, self.listings.values())) + 1)

    def _listing(self, terms: Terms) -> Listing:
        listings = self.listings[terms.symbol]
        return listings[-1] if listings and listings[-1].terms == terms else self._begin_listing(terms, (1, 1))

    def _begin_listing(self, terms: Terms, split: tuple[int, int]) -> Listing:
        listing = Listing(next(self._numbers), terms, split)
        self.execute("INSERT INTO listings VALUES (?, ?)", [listing.number, msgspec.json.encode(listing)])
        self.listings[terms.symbol].append(listing)
        return listing

    def _add_seconds(self, rows: list[list[int]]) -> None:
        self.execute(tables.ADD_CANDLES, {"width": 1, "rows": _json(rows)})
        self._unsummed.update((row[0], row[1]) for row in rows)
        self.progress.newest_s = max([self.progress.newest_s, *(row[1] for row in rows)])

    def _count_again(self, listing: int, second: int) -> None:
        where = "FROM candles WHERE width = 1 AND listing = ? AND start = ?"
        ids = self.execute(f"SELECT first_id, last_id {where}", [listing, second]).fetchone()
        if ids is not None and second >= self.progress.whole_from_s:
            self.execute(f"DELETE {where}", [listing, second])
            span_ns = second * SECOND_NS, (second + 1) * SECOND_NS - 1
            trades = b"".join(packing.between(run, *span_ns) for _, run in self.runs(listing, ids[0], ids[1]))
            self._add_seconds(packing.seconds_of(trades, listing))
            self._unsummed.add((listing, second))

    def _sum(self, places: set[tuple[int, int]], widths_s: tuple[int, ...]) -> None:
        for finer_s, width_s in itertools.pairwise(widths_s):
            places = {(listing, start_s - start_s % width_s) for listing, start_s in places}
            named = {"width": width_s, "finer": finer_s, "rows": _json(list(places))}
            self.execute(tables.DROP_CANDLES, named)
            self.execute(tables.SUM_CANDLES, named)

    def _trim(self) -> None:
        """Finer candles go in whole wider ones, so that a wider one can always be summed again."""
        progress, oldest = self.progress, self._bytes - self._max_trade_bytes
        (last_ns,) = self.execute("SELECT max(last_ns) FROM runs WHERE bytes < ?", [oldest]).fetchone()
        if last_ns is not None:
            self.execute("DELETE FROM runs WHERE bytes < ?", [oldest])
            last_s = last_ns // SECOND_NS
            progress.whole_from_s = max(progress.whole_from_s, last_s + 1)
            self.execute(tables.DROP_OLD_CANDLES, [1, last_s - last_s % MINUTE_S])
        minutes_from_s = min(progress.newest_s - KEPT_MINUTES_S, progress.whole_from_s) // DAY_S * DAY_S
        if minutes_from_s > self._minutes_from_s:
            self._minutes_from_s = minutes_from_s
            self.execute(tables.DROP_OLD_CANDLES, [MINUTE_S, minutes_from_s])


def _json(rows: object) -> str:
    return msgspec.json.encode(rows).decode()
