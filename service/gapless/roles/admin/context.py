"""What every endpoint works with, and how it finds things by name."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import msgspec

from gapless.config.settings import Settings
from gapless.domain.account import Account
from gapless.domain.changes import Phase, TradeBusted
from gapless.domain.instrument import Asset, Instrument
from gapless.domain.ledger import Ledger
from gapless.engine.scheduler import Scheduler
from gapless.errors import Refusal
from gapless.roles.admin.api.routes import Endpoint
from gapless.roles.admin.engine_calls import EngineCalls, Reports
from gapless.roles.admin.errors import UnknownNameError

if TYPE_CHECKING:  # the library lists its market with the endpoints' code, and needs no sockets or databases
    from gapless.history.worker import Worker
    from gapless.journal.history import History
    from gapless.journal.trades import DaySum
    from gapless.roles.admin.key_secrets import KeySecrets


class AdminContext:
    """A change that depends on what the ledger says holds a lock until the ledger shows it.

    There are several, so that a halt or a kill switch never waits for a bulk load or for the account service.
    """

    engine: EngineCalls
    reports: Reports
    # The library has none of these, and serves no endpoint that needs them.
    history: History
    indexer: Worker
    key_secrets: KeySecrets

    def __init__(self, settings: Settings, random_below: Callable[[int], int]) -> None:
        self.settings = settings
        self.scheduler = Scheduler(settings.schedule, settings.timezone, random_below, others=settings.schedules)
        self._random_below = random_below
        self.notes: list[str] = []
        self.adding_accounts = asyncio.Lock()
        self.editing_accounts = asyncio.Lock()
        self.busting = asyncio.Lock()
        self.editing_market = asyncio.Lock()
        self.editing_staff = asyncio.Lock()

    async def run(self, endpoint: Endpoint, arguments: dict[str, Any]) -> Any:
        return await self.run_handler(endpoint.handler, arguments)

    async def run_handler(self, handler: Callable[..., Awaitable[Any]], arguments: dict[str, Any]) -> Any:
        """Whatever reads the ledger's orders must go through here."""
        return await handler(self, **arguments)

    def now_s(self) -> float:
        """The time that the schedule goes by."""
        raise NotImplementedError

    def time_ns(self) -> int:
        """The engine's time."""
        raise NotImplementedError

    async def advance_to(self, time_ns: int) -> None:
        """Moves a sandbox's clock forward, and does all that is due on the way."""
        raise Refusal("this exchange's clock is not moved through the admin API")

    async def set_passwords(self, plain: dict[str, str], hashed: dict[str, str], otherwise: str) -> dict[str, int]:
        """Returns each login's new password version, for the journal. Only the built-in service has versions."""
        raise NotImplementedError

    async def find_trade(self, match: int) -> TradeBusted | None:
        """What undoes it. Raises GoneError if it may be too old to be found."""
        raise NotImplementedError

    async def add_up(self, day: DaySum, first_seq: int, last_seq: int) -> None:
        raise NotImplementedError

    def new_id(self) -> str:
        return f"{self._random_below(1 << 128):032x}"

    def scheduled_phase(self, symbol: str) -> Phase:
        calendar = self.scheduler.calendar
        return calendar.timetable(self.reports.ledger, calendar.schedule_of(symbol)).phase(self.now_s())


def stated(body: msgspec.Struct) -> dict[str, Any]:
    """The fields that were not left out."""
    return {name: value for name, value in msgspec.structs.asdict(body).items() if value is not msgspec.UNSET}


def account_or_none(ledger: Ledger, name: str) -> Account | None:
    """By id or by login. No account's id may be another's login."""
    return ledger.external_ids.get(name) or ledger.account_names.get(name.upper())


def find_account(ledger: Ledger, name: str) -> Account:
    if (account := account_or_none(ledger, name)) is None:
        raise UnknownNameError(f"there is no account {name[:64]!r}")
    return account


def find_asset(ledger: Ledger, name: str) -> Asset:
    if (asset := ledger.asset_names.get(name.upper())) is None:
        raise UnknownNameError(f"there is no asset {name[:64]!r}")
    return asset


def find_instrument(ledger: Ledger, symbol: str) -> Instrument:
    if (instrument := ledger.instrument_names.get(symbol.upper())) is None:
        raise UnknownNameError(f"no instrument {symbol[:64]!r} is listed")
    return instrument


def account_at(ledger: Ledger, number: int) -> Account:
    account = ledger.account(number)
    assert account is not None
    return account
