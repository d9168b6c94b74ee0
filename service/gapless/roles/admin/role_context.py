"""The endpoints' context in the admin API's process: the real clock, the journal and the other roles."""

import asyncio
import secrets
import time

from gapless.domain.changes import TradeBusted
from gapless.history.worker import Worker
from gapless.journal import files, trades
from gapless.journal.history import History
from gapless.roles.admin.context import AdminContext
from gapless.roles.admin.engine_link import EngineLink
from gapless.roles.admin.errors import GoneError, UnavailableError
from gapless.roles.admin.key_secrets import KeySecrets
from gapless.rpc.accounts import AccountsClient, SetPasswords, StorePasswords
from gapless.rpc.call import UnreachableError
from gapless.runtime.role import Role

PASSWORDS_TIMEOUT_S = 20.0


class RoleContext(AdminContext):
    def __init__(self, role: Role, history: History, indexer: Worker) -> None:
        super().__init__(role.home.settings, secrets.randbelow)
        self.history = history
        self.indexer = indexer
        self.engine = EngineLink(role, history)
        self.key_secrets = KeySecrets(role.home)
        self._accounts = AccountsClient(role.home)

    def now_s(self) -> float:
        return self.scheduler.now_s(time.time(), time.monotonic())

    def time_ns(self) -> int:
        return time.time_ns()

    async def set_passwords(self, plain: dict[str, str], hashed: dict[str, str], otherwise: str) -> dict[str, int]:
        try:
            if self.settings.accounts.built_in:
                return await self._accounts.call(StorePasswords(plain, hashed), PASSWORDS_TIMEOUT_S)
            await self._accounts.call(SetPasswords(plain, hashed), PASSWORDS_TIMEOUT_S)
            return {}
        except UnreachableError as error:
            raise UnavailableError(f"{error}; {otherwise}") from None

    async def find_trade(self, match: int) -> TradeBusted | None:
        ledger, disk = self.engine.ledger(), self.history.disk
        bust = await asyncio.to_thread(trades.find, disk, match, ledger.seq, ledger.id_base)
        if bust is None and files.numbers(disk, files.SEGMENT)[0] > 1:
            raise GoneError(f"trade {match} is not in the journal, whose beginning was pruned")
        return bust

    async def add_up(self, day: trades.DaySum, first_seq: int, last_seq: int) -> None:
        await asyncio.to_thread(day.read, self.history.disk, first_seq, last_seq)
