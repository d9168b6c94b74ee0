"""The endpoints' context in the admin API's process: the real clock, the journal and the other roles."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Any

from gapless.domain.changes import MemoSet, TradeBusted
from gapless.domain.ledger import CLOCK_LEAD_MEMO
from gapless.engine.sandbox_clock import reached_lead_ns
from gapless.errors import Refusal
from gapless.history.worker import Worker
from gapless.journal import files, trades
from gapless.journal.history import History
from gapless.roles.admin.context import AdminContext
from gapless.roles.admin.engine_link import EngineLink
from gapless.roles.admin.errors import GoneError, UnavailableError
from gapless.roles.admin.key_secrets import KeySecrets
from gapless.rpc.accounts import AccountsClient, SetPasswords, StorePasswords
from gapless.rpc.call import UnreachableError
from gapless.runtime.log import log
from gapless.runtime.role import Role

PASSWORDS_TIMEOUT_S = 20.0
PAST_STEP_NS = 1_000
CLOCK = "(clock)"  # as an actor


class RoleContext(AdminContext):
    engine: EngineLink

    def __init__(self, role: Role, history: History, indexer: Worker) -> None:
        super().__init__(role.home.settings, secrets.randbelow)
        self.reports = self.history = history
        self.indexer = indexer
        self.engine = EngineLink(role, history)
        self.key_secrets = KeySecrets(role.home)
        self._accounts = AccountsClient(role.home)
        self._moving_clock = asyncio.Lock()
        self._calls = 0

    async def run_handler(self, handler: Callable[..., Awaitable[Any]], arguments: dict[str, Any]) -> Any:
        """The ledger has its young orders only while a call is under way."""
        self._calls += 1
        self.history.builds_orders = True
        try:
            self.history.young.build_all()
            return await super().run_handler(handler, arguments)
        finally:
            self._calls -= 1
            self.history.builds_orders = self._calls > 0

    def now_s(self) -> float:
        return self.scheduler.now_s(time.time(), time.monotonic()) + reached_lead_ns(self.history.ledger) / 1e9

    def time_ns(self) -> int:
        return time.time_ns() + reached_lead_ns(self.history.ledger)

    async def follow_schedule(self) -> bool:
        """Returns whether the engine took a step."""
        async with self.editing_market:
            if not (due := self.scheduler.poll(self.engine.ledger(), self.now_s())):
                return False
            try:
                refusals = await self.engine.submit(due)
            except Refusal as error:
                log.warning("the schedule is late", cause=str(error))
                return False
            self.scheduler.on_answer(refusals)
            if refusals:
                log.warning("the schedule is waiting", cause=refusals[0].reason)
            return not refusals

    async def advance_to(self, time_ns: int) -> None:
        """It stops at each step of a schedule, so that no auction and no day is passed over."""
        async with self._moving_clock:
            while True:
                now_ns = self.time_ns()
                await self._finish_due_work()
                if now_ns >= time_ns:
                    return
                step_s = self.scheduler.calendar.next_step_s(self.engine.ledger(), now_ns / 1e9)
                # A little past the step, which the scheduler's floats might otherwise put just ahead.
                await self._move_clock(time_ns if step_s is None else min(time_ns, step_s * 10**9 + PAST_STEP_NS))

    async def _move_clock(self, time_ns: int) -> None:
        lead_ns = max(time_ns - time.time_ns(), self.engine.ledger().clock_lead_ns())
        await self.engine.make(MemoSet(CLOCK_LEAD_MEMO, str(lead_ns), actor=CLOCK))
        await self.engine.wait_while(lambda _: reached_lead_ns(self.history.ledger) < lead_ns)

    async def _finish_due_work(self) -> None:
        while True:
            await self.engine.wait_while(lambda backlog: not backlog.is_empty())
            has_stepped = self.scheduler.calendar.is_used() and await self.follow_schedule()
            if not has_stepped and self.engine.ledger().backlog.is_empty():
                return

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
