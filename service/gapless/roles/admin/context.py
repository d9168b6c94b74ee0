"""What every endpoint works with, and how it finds things by name."""

import asyncio
import secrets
import time
from typing import Any

import msgspec

from gapless.domain.account import Account
from gapless.domain.changes import Phase
from gapless.domain.instrument import Asset, Instrument
from gapless.domain.ledger import Ledger
from gapless.engine.scheduler import Scheduler
from gapless.history.worker import Worker
from gapless.journal.history import History
from gapless.roles.admin.api.routes import Endpoint
from gapless.roles.admin.engine_link import EngineLink
from gapless.roles.admin.errors import UnavailableError, UnknownNameError
from gapless.roles.admin.key_secrets import KeySecrets
from gapless.rpc.accounts import AccountsClient, SetPasswords, StorePasswords
from gapless.rpc.call import UnreachableError
from gapless.runtime.role import Role

PASSWORDS_TIMEOUT_S = 20.0


class AdminContext:
    """A change that depends on what the ledger says holds a lock until the ledger shows it.

    There are several, so that a halt or a kill switch never waits for a bulk load or for the account service.
    """

    def __init__(self, role: Role, history: History, indexer: Worker) -> None:
        self.settings = role.home.settings
        self.history = history
        self.indexer = indexer
        self.engine = EngineLink(role, history)
        self.scheduler = Scheduler(
            self.settings.schedule, self.settings.timezone, secrets.randbelow, others=self.settings.schedules
        )
        self.notes: list[str] = []
        self.adding_accounts = asyncio.Lock()
        self.editing_accounts = asyncio.Lock()
        self.busting = asyncio.Lock()
        self.editing_market = asyncio.Lock()
        self.editing_staff = asyncio.Lock()
        self.key_secrets = KeySecrets(role.home)
        self._accounts = AccountsClient(role.home)

    async def run(self, endpoint: Endpoint, arguments: dict[str, Any]) -> Any:
        return await endpoint.handler(self, **arguments)

    def now_s(self) -> float:
        return self.scheduler.now_s(time.time(), time.monotonic())

    def scheduled_phase(self, symbol: str) -> Phase:
        calendar = self.scheduler.calendar
        return calendar.timetable(self.history.ledger, calendar.schedule_of(symbol)).phase(self.now_s())

    async def set_passwords(self, plain: dict[str, str], hashed: dict[str, str], otherwise: str) -> dict[str, int]:
        """Returns each login's new password version, for the journal. Only the built-in service has versions."""
        try:
            if self.settings.accounts.built_in:
                return await self._accounts.call(StorePasswords(plain, hashed), PASSWORDS_TIMEOUT_S)
            await self._accounts.call(SetPasswords(plain, hashed), PASSWORDS_TIMEOUT_S)
            return {}
        except UnreachableError as error:
            raise UnavailableError(f"{error}; {otherwise}") from None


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
