"""The library's public calls."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from zoneinfo import ZoneInfo

from gapless.errors import Refusal
from gapless.history.dates import EPOCH, moment_ns
from gapless.local import depth, opening
from gapless.local.client import LocalClient
from gapless.local.depth import Quotes
from gapless.local.operator import LocalContext
from gapless.local.venue import END_NS, FIRST_YEAR, LAST_YEAR, SECOND_NS, Venue
from gapless.sandbox.handle import SandboxError, account_options, setting_options
from gapless.sandbox.operator_calls import OperatorCalls
from gapless.sandbox.plan import parse_plan
from gapless_protocol.marketdata.book import DEPTH

if TYPE_CHECKING:
    from gapless.local import backtest

START = datetime(2026, 1, 5, 10)  # a Monday, within most markets' hours


class Exchange(OperatorCalls):
    """It has no socket, file or thread, and the same calls always give the same results. Use it from one thread."""

    def __init__(
        self,
        *,
        accounts: Iterable[str] | Mapping[str, Mapping[str, object]] = (),
        symbols: Iterable[str] = (),
        market: str | os.PathLike[str] | None = None,
        settings: Mapping[str, object] | None = None,
        crypto: bool = False,
        start: datetime | date | str = START,
    ) -> None:
        """The arguments are `Sandbox`'s. A `start` without a time zone is in the venue's."""
        names = account_options(accounts, symbols)
        try:
            plan = parse_plan(names, symbols, None if market is None else Path(market), setting_options(settings or {}))
            if crypto:
                from gapless.sandbox.crypto import added_to  # with the bots come their sockets' libraries

                plan = added_to(plan)
            chosen = opening.settings_of(plan)
            self._timezone = ZoneInfo(chosen.timezone)
            self._venue = Venue(chosen.gateway, self._timezone, self._start_ns(start))
            self._context = LocalContext(self._venue, chosen)
            opening.open_venue(self._venue, self._context, plan)
        except (Refusal, OSError) as error:
            raise SandboxError(str(error)) from None
        self._clients: dict[str, LocalClient] = {}
        self._backtest: backtest.Backtest | None = None
        self._venue.run_until(self._venue.now_ns)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """There is nothing to stop or to remove."""

    @property
    def now(self) -> datetime:
        """In the venue's time zone."""
        return (EPOCH + timedelta(microseconds=self.now_ns // 1_000)).astimezone(self._timezone)

    @property
    def now_ns(self) -> int:
        """Since 1970."""
        return self._venue.now_ns

    def client(
        self, account: str, *, latency_s: float | None = None, feed_latency_s: float | None = None, **options: Any
    ) -> LocalClient:
        """Connected already. Each request, and each reply, takes `latency_s`. The other options are `Client`'s.

        With `feed_latency_s`, the exchange is taken to be that far ahead of all that the program sees of it.
        Without options it is the account's earlier client, if that is still connected.
        """
        client = self._clients.get(account.upper())
        if client is None or not client.connected or latency_s is not None or feed_latency_s is not None or options:
            way_ns = self._duration_ns("latency_s", latency_s or 0)
            feed_ns = self._duration_ns("feed_latency_s", feed_latency_s or 0)
            # Seeing the market late is the same as acting on it that much later, and needs no second book.
            client = LocalClient(self._venue, account, (way_ns + feed_ns, max(way_ns - feed_ns, 0)), **options)
            if not options.get("side_session"):
                self._clients[account.upper()] = client
        return client

    def quotes(self, symbol: str, levels: int = DEPTH) -> tuple[Quotes, Quotes]:
        """Bids and asks as price and lots, best first. Raises KeyError for a symbol that is not listed."""
        return depth.quotes(self._venue.engine.market, symbol, levels)

    def advance(self, seconds: float = 0, *, to: datetime | date | str | None = None) -> None:
        """Moves the clock. Whatever falls due on the way happens at its own time. "09:30" is the next such time."""
        venue = self._venue
        if to is not None and seconds:
            raise ValueError("give seconds or to, not both")
        now_ns = venue.now_ns
        until_ns = now_ns + self._duration_ns("seconds", seconds) if to is None else self._epoch_ns("to", to, now_ns)
        if until_ns < now_ns:
            raise ValueError(f"the clock cannot go back from {self.now} to {to}")
        venue.run_until(until_ns)

    def replay(
        self,
        path: backtest.Files,
        symbol: str | Iterable[str] | None = None,
        *,
        day: date | str | None = None,
        every_s: float = 0,
        sample_s: float = 1,
        progress: bool | None = None,
    ) -> backtest.Backtest:
        """Plays LOBSTER or ITCH files on their own clock, and yields after each event, or once in `every_s`.

        A file's name gives its `day`, or else it is today. Positions are noted once in `sample_s`.
        """
        from gapless.local import backtest  # its libraries take longer to import than all the rest

        every_ns, sample_ns = self._duration_ns("every_s", every_s), self._duration_ns("sample_s", sample_s)
        if sample_ns == 0:
            raise ValueError(f"sample_s is {sample_s}; allowed: above 0")
        symbols = [symbol] if isinstance(symbol, str) else list(symbol or ())
        try:
            listed = backtest.listings(self._venue, symbols)
            given = date.fromisoformat(day) if isinstance(day, str) else day
            days = backtest.by_day(path, symbols[0] if len(symbols) == 1 else "", listed, given, self.now.date())
            if self._backtest is not None:
                self._backtest.close()
            self._backtest = backtest.Backtest(self._venue, days, listed, every_ns, sample_ns, progress)
        except (Refusal, OSError) as error:
            raise SandboxError(str(error)) from None
        return self._backtest

    def admin(self, method: str, path: str, body: Any = None) -> Any:
        """Calls the admin API."""
        try:
            answer = self._context.call(method, path, body)
        except Refusal as refusal:
            raise SandboxError(str(refusal)) from None
        self._venue.run_until(self._venue.now_ns)
        return answer

    def _start_ns(self, start: datetime | date | str) -> int:
        """A time of day alone is on the usual first day."""
        return self._epoch_ns("start", start, self._epoch_ns("start", START.replace(hour=0), 0))

    def _epoch_ns(self, name: str, time: datetime | date | str, now_ns: int) -> int:
        if not isinstance(time, datetime):
            time = EPOCH + timedelta(microseconds=moment_ns(name, str(time), self._timezone.key, now_ns) // 1_000)
        if not FIRST_YEAR <= time.year <= LAST_YEAR:
            raise ValueError(f"{name} is {time}; allowed: the years {FIRST_YEAR} to {LAST_YEAR}")
        aware = time if time.tzinfo else time.replace(tzinfo=self._timezone)
        return (aware - EPOCH) // timedelta(microseconds=1) * 1_000

    def _duration_ns(self, name: str, seconds: float) -> int:
        if not math.isfinite(seconds) or not 0 <= seconds <= (END_NS - self._venue.now_ns) / SECOND_NS:
            raise ValueError(f"{name} is {seconds}; allowed: 0 or more, up to the year {LAST_YEAR}")
        return round(float(seconds) * SECOND_NS)  # NumPy's 32-bit numbers would overflow
