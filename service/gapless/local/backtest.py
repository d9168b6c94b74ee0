"""A replay of recorded files in the library's exchange, and what came of it."""

import os
import threading
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping
from datetime import date, datetime, time, tzinfo
from pathlib import Path
from typing import Any

from tqdm import tqdm

from gapless.domain import changes
from gapless.domain.account import Account
from gapless.domain.limits import MAX_SUPPLY
from gapless.domain.order_report import OrderReport
from gapless.errors import Refusal
from gapless.local import results
from gapless.local.playback import Playback, UserFills
from gapless.local.player import ACTOR, Player
from gapless.local.results import Record, Results
from gapless.local.venue import FIRST_YEAR, LAST_YEAR, SECOND_NS, Venue
from gapless.recordings import reading
from gapless.recordings.steps import HALF_DAY_NS, Listing, Step

ACCOUNT = "REPLAY"
FUNDS = MAX_SUPPLY // 1_000  # of each asset. Its orders are not checked, but a bust is.
MAX_FILES_A_DAY = 500  # they are all open at once

File = str | os.PathLike[str]
Files = File | Iterable[File] | Mapping[File, str]
Day = list[tuple[Path, str]]  # each file with its symbol, if that is given


class SkippedVolumeWarning(UserWarning):
    """The recording has trades that could not be played."""


class _Bar(tqdm):  # type: ignore[type-arg]
    """By default even a hidden bar starts a thread, and makes a lock between processes."""

    monitor_interval = 0
    _lock = threading.RLock()


class Backtest:
    """Yields each recorded event once it has happened. Its records go on until the exchange's next replay."""

    def __init__(
        self,
        venue: Venue,
        days: dict[date, Day],
        listed: dict[str, Listing],
        every_ns: int,
        sample_ns: int,
        progress: bool | None,
    ) -> None:
        self._venue, self._listed = venue, listed
        self._player = Player(venue.engine.market, _recorded_account(venue, listed))
        self._results = Results(venue.ledger, venue.timezone, self._twice_the_middle)
        self._sink = UserFills(self._player.account.number, self._on_fill)
        self._days = self._read(days, progress)
        self._playback = Playback(venue, self._player, self._days, every_ns, sample_ns, self._results.sample)
        self._final: list[Record] | None = None
        self._playback.start()
        venue.sinks.append(self._sink)

    def __iter__(self) -> Iterator[Step]:
        return self._playback

    def __next__(self) -> Step:
        return next(self._playback)

    @property
    def meanwhile(self) -> list[Step]:
        """The events before the latest one that were not yielded, because a call moved the clock past them."""
        return self._playback.meanwhile

    @property
    def played(self) -> int:
        return self._playback.played

    @property
    def skipped(self) -> dict[str, int]:
        """Counts of events, by cause."""
        return dict(self._player.skipped)

    @property
    def skipped_volume(self) -> int:
        return self._player.skipped_volume

    @property
    def fills(self) -> list[Record]:
        return list(self._results.fills)

    @property
    def totals(self) -> list[Record]:
        """The present position and profit of each account in each symbol that it has traded."""
        return self._results.positions(self._venue.now_ns) if self._final is None else self._final

    @property
    def positions(self) -> list[Record]:
        """The totals at each sample, and now."""
        return self._results.samples + self.totals

    def plot(self, path: File | None = None) -> Any:
        """Returns a plotly figure. With a path, it also writes a page that needs no network."""
        figure = results.figure(self.positions)
        if path is not None:
            figure.write_html(Path(path))
        return figure

    def close(self) -> None:
        """Plays and records no more. The recorded orders stay in the books."""
        if self._final is None:
            self._final = self.totals
            self._playback.stop()
            self._venue.sinks.remove(self._sink)
            self._days.close()

    def _on_fill(self, report: OrderReport) -> None:
        self._playback.sample_before(report.time_ns)
        self._results.on_fill(report)

    def _twice_the_middle(self, instrument: int) -> int:
        return self._playback.replay.book(instrument).twice_the_middle()

    def _read(self, days: dict[date, Day], progress: bool | None) -> Generator[tuple[int, reading.Runs], None, None]:
        size = sum(path.stat().st_size for files in days.values() for path, _ in files)
        hidden = None if progress is None else not progress
        with _Bar(total=size, desc="replay", unit="B", unit_scale=True, delay=1, leave=False, disable=hidden) as bar:
            for day, files in sorted(days.items()):
                recordings = [(path, reading.read(path, symbol, self._listed, bar.update)) for path, symbol in files]
                yield _midnight_ns(day, self._venue.timezone), reading.merged(reading.apart(recordings))
        if self.skipped_volume:
            causes = ", ".join(f"{count:,} {cause}" for cause, count in self.skipped.items())
            text = f"{self.skipped_volume:,} recorded shares could not be traded (skipped events: {causes})"
            warnings.warn(text, SkippedVolumeWarning, stacklevel=2)


def listings(venue: Venue, symbols: list[str]) -> dict[str, Listing]:
    """Of those symbols, or without any, of all."""
    known = venue.ledger.instrument_names
    listed = {symbol: Listing(each.number, symbol, each.spec.price_decimals) for symbol, each in known.items()}
    for symbol in symbols:
        reading.require_listed(symbol, listed)
    return {symbol: listed[symbol] for symbol in symbols} or listed


def by_day(files: Files, symbol: str, listed: dict[str, Listing], day: date | None, today: date) -> dict[date, Day]:
    if isinstance(files, str | os.PathLike):
        files = [files]
    named = list(files.items()) if isinstance(files, Mapping) else [(file, symbol) for file in files]
    if not named:
        raise Refusal("there is no file to replay")
    days: dict[date | None, Day] = {}
    for file, own_symbol in named:
        reading.require(path := Path(file), own_symbol, listed)
        days.setdefault(day or reading.date_of(path), []).append((path, own_symbol))
    if None in days and len(days) > 1:
        raise Refusal(f"the name of {days[None][0][0]} has no date, as the others have; put one in it, or give `day`")
    for each, found in days.items():
        if len(found) > MAX_FILES_A_DAY:
            raise Refusal(f"{len(found)} files are of one day; allowed: up to {MAX_FILES_A_DAY}")
        if len({(path.resolve(), own_symbol) for path, own_symbol in found}) < len(found):
            raise Refusal("a file is given twice")
        if each is not None and not FIRST_YEAR <= each.year <= LAST_YEAR:
            raise Refusal(f"the date is {each}; allowed: the years {FIRST_YEAR} to {LAST_YEAR}")
    return {each or today: found for each, found in days.items()}


def _midnight_ns(day: date, timezone: tzinfo) -> int:
    """Counted back from noon, so that trading hours are right on a day when the clocks change."""
    return int(datetime.combine(day, time(12), timezone).timestamp()) * SECOND_NS - HALF_DAY_NS


def _recorded_account(venue: Venue, listed: dict[str, Listing]) -> Account:
    ledger = venue.ledger
    if ACCOUNT not in ledger.account_names:
        venue.change(changes.AccountSet(len(ledger.accounts) + 1, ACCOUNT, actor=ACTOR))
    account = ledger.account_names[ACCOUNT]
    if account.spec.actor != ACTOR:
        raise Refusal(f"a replay needs the account name {ACCOUNT} for itself")
    for listing in listed.values():
        instrument = ledger.instrument(listing.number)
        for asset in (instrument.base, instrument.quote):
            if account.balance(asset).total == 0:
                venue.change(changes.Transfer(f"replay {ledger.seq}", account.number, asset, FUNDS, actor=ACTOR))
    return account
