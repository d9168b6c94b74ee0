"""Another partition, as partition 0 calls it and keeps it up to date."""

import asyncio
import contextlib
import heapq
import time
from collections.abc import Callable

import msgspec

from gapless.config.admin import InstrumentSettings
from gapless.domain import changes
from gapless.engine import calendar
from gapless.errors import Refusal
from gapless.roles.admin.context import AdminContext
from gapless.roles.admin.errors import DivergedError, UnavailableError, UnknownOutcomeError, refusal_with
from gapless.roles.admin.partitions import calls, follower
from gapless.roles.admin.partitions.calls import Kind, PartitionCall, Result
from gapless.roles.admin.partitions.follower import KINDS
from gapless.rpc.call import UnreachableError
from gapless.rpc.client import Client
from gapless.runtime.log import log
from gapless.runtime.role import Role

PATIENCE_S = 5.0  # longer than an election
READ_TIMEOUT_S = 10.0
CHANGE_TIMEOUT_S = 40.0  # longer than the partition waits for its engine
IDLE_S = 0.25
RETRY_S = 0.05


class PartitionClient:
    def __init__(
        self, role: Role, context: AdminContext, instruments: Callable[[], tuple[InstrumentSettings, ...]]
    ) -> None:
        self.number = role.home.partition
        self.notes: list[str] = []
        self.trouble = "it has not answered yet"
        self.has_diverged = False
        self._context = context
        self._instruments = instruments
        self._leader = role.home.leader
        self._client = Client(role.home.secret, calls.ADMIN, self._address())
        self._leader.on_move.append(lambda: self._client.move(self._address()))
        self._logged = ""
        self._run_id = ""
        self._seeded_run_id = ""
        self._sent_calendar = ("", "")  # the run that has it, and its revision
        self._stale: dict[Kind, list[int]] = {kind: [] for kind in KINDS}  # heaps of the numbers that may differ
        self._whole_seq = 0  # it has all that partition 0 had at this report
        self._reachable = asyncio.Event()
        self._wanted = asyncio.Event()
        self._progress = asyncio.Event()

    def mark_stale(self, change: changes.Change) -> None:
        if isinstance(change, calls.Spec):
            kind, number = follower.place_of(change)
            heapq.heappush(self._stale[kind], number)
        self._wanted.set()

    async def call(self, call: PartitionCall[Result]) -> Result:
        """A read is repeated through an election; a change is sent once."""
        query = call.arguments.get("query") if isinstance(call, calls.ApiRequest) else None
        timeout_s = CHANGE_TIMEOUT_S if call.is_change() else READ_TIMEOUT_S + getattr(query, "wait_ms", 0) / 1000
        deadline_s = time.monotonic() + PATIENCE_S
        while True:
            try:
                await asyncio.wait_for(self._reachable.wait(), deadline_s - time.monotonic())
                return await self._call(call, timeout_s)
            except TimeoutError:
                raise UnavailableError(f"partition {self.number} is out of service: {self.trouble}") from None
            except UnreachableError as error:
                if call.is_change():
                    raise UnknownOutcomeError(
                        f"partition {self.number}: {error}; the change may or may not take effect"
                    ) from None

    async def lag(self) -> str:
        """Waits, as long as it makes progress, until it has all that partition 0 has now. Else says why not."""
        seq = self._context.engine.ledger().seq
        self._wanted.set()
        while self._whole_seq < seq:
            self._progress.clear()
            try:
                await asyncio.wait_for(self._progress.wait(), PATIENCE_S)
            except TimeoutError:
                return f"partition {self.number} lags ({self.trouble or 'it does not answer'})"
        return ""

    async def keep_up_to_date(self) -> None:
        while True:
            self._wanted.clear()
            try:
                is_whole = await self._update()
            except Refusal as refusal:
                await self._on_trouble(refusal)
                await asyncio.sleep(RETRY_S if isinstance(refusal, UnreachableError) else IDLE_S)
                continue
            self.trouble = self._logged = ""
            self.has_diverged = False
            self._progress.set()
            if is_whole:
                timer = asyncio.get_running_loop().call_later(IDLE_S, self._wanted.set)
                await self._wanted.wait()
                timer.cancel()

    async def _on_trouble(self, refusal: Refusal) -> None:
        self.trouble = str(refusal)
        is_starting = not self._seeded_run_id and isinstance(refusal, UnreachableError)
        if self.trouble != self._logged and not is_starting:
            log.warning("a partition lags", partition=self.number, cause=self.trouble)
            self._logged = self.trouble
        if isinstance(refusal, DivergedError):
            self.has_diverged = True
            self._reachable.clear()
            with contextlib.suppress(Refusal):  # the next round tries again
                await self._freeze()

    async def _freeze(self) -> None:
        """Its shares are part of every balance, so none can be trusted."""
        async with self._context.editing_market:
            venue = (await self._context.engine.settled_ledger()).venue
            if (venue.mode, venue.withdrawals) != (follower.FREEZE.mode, follower.FREEZE.withdrawals):
                await self._context.engine.make(follower.FREEZE)

    async def _update(self) -> bool:
        """One step. Returns whether nothing was left over."""
        if not self._run_id:
            await self._compare()
        ledger = self._context.engine.ledger()
        seq = ledger.seq
        taken = {kind: _take(self._stale[kind], follower.SPECS_PER_CALL) for kind in KINDS}
        is_whole = not any(self._stale.values())
        revision = self._run_id, calendar.revision_of(ledger)
        update = calls.Update(
            self._run_id,
            follower.version_of(ledger),
            [spec for kind in KINDS for spec in follower.specs_at(ledger, kind, taken[kind])],
            ledger.venue,
            follower.day_of(ledger),
            {} if revision == self._sent_calendar else calendar.memos(ledger),
        )
        try:
            if not await self._call(update):
                self._run_id = ""  # the next comparison finds what was taken
                return False
        except UnreachableError:
            self._run_id = ""
            raise
        except Refusal:
            for spec in update.specs:
                self.mark_stale(spec)
            raise
        self._sent_calendar = revision
        if is_whole and self._seeded_run_id != self._run_id:
            self.notes = await self._call(calls.Seed(self._instruments()))
            self._seeded_run_id = self._run_id
        if is_whole:
            self._whole_seq = seq
            self._reachable.set()
        return is_whole

    async def _compare(self) -> None:
        """Finds what differs after either side has started, without sending what does not."""
        ledger = self._context.engine.ledger()
        summary = await self._call(calls.GetSummary(follower.version_of(ledger)))
        if summary.has_lost_records:
            await self._freeze()
        await self._recover_lost(summary)
        ledger = self._context.engine.ledger()
        self._stale = {kind: [] for kind in KINDS}
        for kind, count in follower.counts(ledger).items():
            common = min(count, summary.counts[kind])
            ours = await follower.digests(ledger, kind, common)
            for block, our, their in zip(follower.blocks(common), ours, summary.digests[kind], strict=False):
                self._stale[kind] += block if our != their else ()
                if our != their and kind == "account":
                    await self._recover_keys(block)
            self._stale[kind] += range(common + 1, count + 1)
            heapq.heapify(self._stale[kind])
        self._run_id = summary.run_id

    async def _recover_lost(self, summary: calls.Summary) -> None:
        """If partition 0 has lost records, the numbers that it gave out and the days that it began still hold."""
        context, ledger = self._context, self._context.engine.ledger()
        while summary.day > follower.day_of(ledger) or any(
            count < summary.counts[kind] for kind, count in follower.counts(ledger).items()
        ):
            log.warning("partition 0 has lost changes that another has", partition=self.number)
            await self._freeze()
            async with context.adding_accounts:
                specs = await self._call(calls.GetSpecs(follower.counts(ledger)), READ_TIMEOUT_S)
                async with context.editing_market:
                    if reason := next(filter(None, (follower.clash(ledger, spec) for spec in specs)), ""):
                        raise follower.diverged(reason)
                    days = follower.turn_of_day(ledger, summary.day, context.scheduler, follower.FREEZE.actor)
                    await context.engine.make(*specs, *days)

    async def _recover_keys(self, accounts: range) -> None:
        """Likewise the keys that it made or revoked."""
        context = self._context
        theirs = await self._call(calls.GetKeys(list(accounts)), READ_TIMEOUT_S)
        if not any(follower.is_news(context.engine.ledger(), key) for key in theirs):
            return
        log.warning("partition 0 has lost keys that another has", partition=self.number)
        await self._freeze()
        async with context.adding_accounts:
            ledger = await context.engine.settled_ledger()
            if reason := next(filter(None, (follower.clash(ledger, key) for key in theirs)), ""):
                raise follower.diverged(reason)
            await context.engine.make(*(key for key in theirs if follower.is_news(ledger, key)))

    async def _call(self, call: PartitionCall[Result], timeout_s: float = CHANGE_TIMEOUT_S) -> Result:
        try:
            outcome = await self._client.call(call, timeout_s)
        except Refusal as error:
            self.trouble = str(error)
            self._reachable.clear()
            self._wanted.set()
            self._leader.on_unreachable()
            raise UnreachableError(str(error)) from None
        if outcome.status != 200:
            raise refusal_with(outcome.status, outcome.blob.decode())
        result: Result = msgspec.json.decode(outcome.blob, type=call.result_type())
        return result

    def _address(self) -> str:
        return calls.address_of(self._leader.archiver, self._leader.admin)


def _take(heap: list[int], most: int) -> list[int]:
    """The lowest numbers, so that each new one is the next, and a kill switch does not wait behind a bulk load."""
    return list(dict.fromkeys(heapq.heappop(heap) for _ in range(min(most, len(heap)))))
