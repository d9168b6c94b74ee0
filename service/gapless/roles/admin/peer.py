"""Another partition, as partition 0 calls it and keeps it up to date."""

import asyncio
import contextlib
import heapq
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec

from gapless.config.admin import InstrumentSettings
from gapless.domain import changes
from gapless.errors import Refusal
from gapless.roles.admin import following, member
from gapless.roles.admin.errors import DivergedError, UnavailableError, UnknownOutcomeError, refusal_with
from gapless.roles.admin.following import KINDS, Follower, Kind
from gapless.roles.admin.office import Office
from gapless.rpc import calls as rpc
from gapless.runtime.log import log
from gapless.runtime.role import Role
from gapless.stream.follower import ARCHIVER

PATIENCE_S = 5.0  # longer than an election
READ_TIMEOUT_S = 10.0
CHANGE_TIMEOUT_S = 40.0  # longer than the partition waits for its engine
IDLE_S = 0.25
RETRY_S = 0.05
Result = TypeVar("Result")


class Peer:
    def __init__(self, role: Role, office: Office, instruments: Callable[[], tuple[InstrumentSettings, ...]]) -> None:
        self.number = role.home.partition
        self.notes: list[str] = []
        self.trouble = "it has not answered yet"
        self.has_diverged = False
        self._office = office
        self._instruments = instruments
        self._whereabouts = role.home.whereabouts
        self._client = rpc.Client(role.home.secret, ARCHIVER, self._whereabouts.archiver)
        self._whereabouts.on_move.append(lambda: self._client.move(self._whereabouts.archiver))
        self._logged = ""
        self._life = ""
        self._seeded_life = ""
        self._stale: dict[Kind, list[int]] = {kind: [] for kind in KINDS}  # heaps of the numbers that may differ
        self._whole_seq = 0  # it has all that partition 0 had at this report
        self._in_touch = asyncio.Event()
        self._wanted = asyncio.Event()
        self._progress = asyncio.Event()

    def note(self, change: changes.Change) -> None:
        if isinstance(change, following.Spec):
            kind, number = following.place_of(change)
            heapq.heappush(self._stale[kind], number)
        self._wanted.set()

    async def ask(self, function: Callable[..., Awaitable[Result]], **arguments: Any) -> Result:
        """Runs the function there. A read is repeated through an election; a change is sent once."""
        is_change = "actor" in arguments
        waits_s = getattr(arguments.get("query"), "wait_ms", 0) / 1000
        deadline_s = time.monotonic() + PATIENCE_S
        while True:
            try:
                await asyncio.wait_for(self._in_touch.wait(), deadline_s - time.monotonic())
                return await self._call(
                    function, CHANGE_TIMEOUT_S if is_change else READ_TIMEOUT_S + waits_s, **arguments
                )
            except TimeoutError:
                raise UnavailableError(f"partition {self.number} is out of service: {self.trouble}") from None
            except rpc.UnreachableError as error:
                if is_change:
                    raise UnknownOutcomeError(
                        f"partition {self.number}: {error}; the change may or may not take effect"
                    ) from None

    async def lag(self) -> str:
        """Waits, as long as it makes progress, until it has all that partition 0 has now. Else says why not."""
        seq = self._office.desk.ledger().seq
        self._wanted.set()
        while self._whole_seq < seq:
            self._progress.clear()
            try:
                await asyncio.wait_for(self._progress.wait(), PATIENCE_S)
            except TimeoutError:
                return f"partition {self.number} lags ({self.trouble or 'it does not answer'})"
        return ""

    async def keep_up(self) -> None:
        while True:
            self._wanted.clear()
            try:
                is_whole = await self._update()
            except Refusal as refusal:
                await self._take_trouble(refusal)
                await asyncio.sleep(RETRY_S if isinstance(refusal, rpc.UnreachableError) else IDLE_S)
                continue
            self.trouble = self._logged = ""
            self.has_diverged = False
            self._progress.set()
            if is_whole:
                timer = asyncio.get_running_loop().call_later(IDLE_S, self._wanted.set)
                await self._wanted.wait()
                timer.cancel()

    async def _take_trouble(self, refusal: Refusal) -> None:
        self.trouble = str(refusal)
        is_starting = not self._seeded_life and isinstance(refusal, rpc.UnreachableError)
        if self.trouble != self._logged and not is_starting:
            log.warning("a partition lags", partition=self.number, cause=self.trouble)
            self._logged = self.trouble
        if isinstance(refusal, DivergedError):
            self.has_diverged = True
            self._in_touch.clear()
            with contextlib.suppress(Refusal):  # the next round tries again
                await self._freeze()

    async def _freeze(self) -> None:
        """Its shares are part of every balance, so none can be trusted."""
        async with self._office.editing_market:
            venue = self._office.desk.ledger().venue
            if (venue.mode, venue.withdrawals) != (following.FREEZE.mode, following.FREEZE.withdrawals):
                await self._office.desk.make(following.FREEZE)

    async def _update(self) -> bool:
        """One step. Returns whether nothing was left over."""
        if not self._life:
            await self._survey()
        ledger = self._office.desk.announced_ledger()
        seq = ledger.seq
        taken = {kind: _take(self._stale[kind], following.SPECS_PER_CALL) for kind in KINDS}
        is_whole = not any(self._stale.values())
        update = following.Update(
            self._life,
            following.moment_of(ledger),
            [following.spec_at(ledger, kind, number) for kind in KINDS for number in taken[kind]],
            ledger.venue,
            following.day_of(ledger),
        )
        try:
            if not await self._call(Follower.follow, CHANGE_TIMEOUT_S, update=update):
                self._life = ""  # the next survey finds what was taken
                return False
        except rpc.UnreachableError:
            self._life = ""
            raise
        except Refusal:
            for spec in update.specs:
                self.note(spec)
            raise
        if is_whole and self._seeded_life != self._life:
            self.notes = await self._call(Follower.seed, CHANGE_TIMEOUT_S, instruments=self._instruments())
            self._seeded_life = self._life
        if is_whole:
            self._whole_seq = seq
            self._in_touch.set()
        return is_whole

    async def _survey(self) -> None:
        """Finds what differs after either side has started, without sending what does not."""
        desk = self._office.desk
        survey = await self._call(Follower.survey, CHANGE_TIMEOUT_S, moment=following.moment_of(desk.ledger()))
        if survey.restored:
            await self._freeze()
        await self._take_back(survey)
        ledger = desk.announced_ledger()
        self._stale = {kind: [] for kind in KINDS}
        for kind, count in following.counts(ledger).items():
            common = min(count, survey.counts[kind])
            ours = await following.digests(ledger, kind, common)
            for block, our, their in zip(following.blocks(common), ours, survey.digests[kind], strict=False):
                self._stale[kind] += block if our != their else ()
            self._stale[kind] += range(common + 1, count + 1)
            heapq.heapify(self._stale[kind])
        self._life = survey.life

    async def _take_back(self, survey: following.Survey) -> None:
        """If partition 0 has lost its end, the numbers that it gave out and the days that it began still hold."""
        office, ledger = self._office, self._office.desk.ledger()
        while survey.day > following.day_of(ledger) or any(
            count < survey.counts[kind] for kind, count in following.counts(ledger).items()
        ):
            log.warning("partition 0 has lost changes that another has", partition=self.number)
            await self._freeze()
            async with office.enrolling:
                specs = await self._call(Follower.surplus, READ_TIMEOUT_S, beyond=following.counts(ledger))
                async with office.editing_market:
                    if reason := next(filter(None, (following.clash(ledger, spec) for spec in specs)), ""):
                        raise following.diverged(reason)
                    await office.desk.make(*specs, *following.turn_of_day(ledger, survey.day, following.FREEZE.actor))

    async def _call(self, function: Callable[..., Awaitable[Result]], timeout_s: float, **arguments: Any) -> Result:
        try:
            status, answer = await self._client.call(
                member.CALL, timeout_s, name=function.__name__, arguments=arguments
            )
        except Refusal as error:
            self.trouble = str(error)
            self._in_touch.clear()
            self._wanted.set()
            self._whereabouts.on_doubt()
            raise rpc.UnreachableError(str(error)) from None
        if status != 200:
            raise refusal_with(status, answer.decode())
        result: Result = msgspec.json.decode(answer, type=function.__annotations__["return"])
        return result


def _take(heap: list[int], most: int) -> list[int]:
    """The lowest numbers, so that each new one is the next, and a kill switch does not wait behind a bulk load."""
    return list(dict.fromkeys(heapq.heappop(heap) for _ in range(min(most, len(heap)))))
