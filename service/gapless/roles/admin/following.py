"""How another partition takes on partition 0's assets, accounts, mode and days.

It is told states, never steps, and makes whatever changes lead there. So a message may be lost or repeated.
"""

import asyncio
import secrets
import time
from typing import Literal

import msgspec
from msgspec import Struct, structs
from xxhash import xxh3_64_hexdigest

from gapless.config.admin import InstrumentSettings
from gapless.domain import changes
from gapless.domain.ledger import Ledger
from gapless.engine.validation import refusal_reason
from gapless.errors import Refusal
from gapless.roles.admin import seeding
from gapless.roles.admin.errors import DivergedError
from gapless.roles.admin.office import Office, account_at
from gapless.roles.admin.pacing import paced
from gapless.roles.admin.schedule import Scheduler
from gapless.roles.admin.venue import new_day

ACTOR = "(partition 0)"
RESTORED = "restore"  # the actor of the freeze with which a restored engine starts
FREEZE = changes.VenueSet("halted", withdrawals=False, actor="(restore)")
MEMO = "followed"
SPECS_PER_CALL = 5_000
BLOCK = 256  # specs under one digest
Kind = Literal["asset", "account"]
KINDS: tuple[Kind, ...] = ("asset", "account")
Spec = changes.AssetSet | changes.AccountSet
Day = tuple[int, bool]  # its number, and whether it has ended
Moment = tuple[int, int]  # a term and a sequence number of partition 0


class Survey(Struct):
    life: str  # differs after each start of the follower
    restored: bool
    counts: dict[Kind, int]
    digests: dict[Kind, list[str]]
    day: Day


class Update(Struct):
    """`specs` are those that may differ, each kind by rising number."""

    life: str
    moment: Moment
    specs: list[Spec]
    venue: changes.VenueSet
    day: Day


def counts(ledger: Ledger) -> dict[Kind, int]:
    return {"asset": len(ledger.assets), "account": len(ledger.accounts)}


def spec_at(ledger: Ledger, kind: Kind, number: int) -> Spec:
    return ledger.asset(number).spec if kind == "asset" else account_at(ledger, number).spec


def place_of(spec: Spec) -> tuple[Kind, int]:
    return ("asset", spec.asset) if isinstance(spec, changes.AssetSet) else ("account", spec.account)


def moment_of(ledger: Ledger) -> Moment:
    return ledger.position().term, ledger.seq


def day_of(ledger: Ledger) -> Day:
    return ledger.day, not ledger.day_open


def blocks(count: int) -> list[range]:
    return [range(first, min(first + BLOCK, count + 1)) for first in range(1, count + 1, BLOCK)]


async def digests(ledger: Ledger, kind: Kind, count: int) -> list[str]:
    return [
        xxh3_64_hexdigest(msgspec.json.encode([spec_at(ledger, kind, number) for number in block]))
        async for block in paced(blocks(count))
    ]


class Follower:
    def __init__(self, office: Office, scheduler: Scheduler) -> None:
        self.seeded = asyncio.Event()
        self._office = office
        self._scheduler = scheduler
        self._life = secrets.token_hex(8)
        self._newest = msgspec.json.decode(office.desk.ledger().memos.get(MEMO, "[0,0]"), type=Moment)
        self._unsure = False

    async def survey(self, moment: Moment) -> Survey:
        async with self._office.editing_accounts:
            ledger = await self._settled(moment)
            have = counts(ledger)
            found = {kind: await digests(ledger, kind, have[kind]) for kind in KINDS}
            return Survey(self._life, ledger.venue.actor == RESTORED, have, found, day_of(ledger))

    async def surplus(self, beyond: dict[Kind, int]) -> list[Spec]:
        """The first assets and accounts that partition 0 has lost."""
        ledger = self._office.desk.ledger()
        numbers = {kind: range(beyond[kind] + 1, count + 1)[:SPECS_PER_CALL] for kind, count in counts(ledger).items()}
        return [spec_at(ledger, kind, number) for kind in KINDS for number in numbers[kind]]

    async def follow(self, update: Update) -> bool:
        """Returns False if the update rests on the survey of an earlier life."""
        if update.life != self._life:
            return False
        async with self._office.editing_accounts, self._office.editing_market:
            ledger = await self._settled(update.moment)
            if reason := next(filter(None, (clash(ledger, spec) for spec in update.specs)), ""):
                if ledger.venue != FREEZE:
                    await self._submit([FREEZE])
                raise diverged(reason)
            venue = structs.replace(
                update.venue, actor=FREEZE.actor if update.venue.actor == RESTORED else update.venue.actor
            )
            made: list[changes.Change] = [] if venue == ledger.venue else [venue]
            if turn := turn_of_day(ledger, update.day, ACTOR):
                made += self._scheduler.around(turn, ledger, time.time())
            made += [spec for spec in update.specs if _is_due(ledger, spec)]
            if made:
                await self._submit(made)
            # A cross may be refused, which the schedule makes up for. These must not be.
            if day_of(ledger) != update.day or any(_is_due(ledger, spec) for spec in update.specs):
                raise Refusal("its engine refused a change of partition 0")
        return True

    async def seed(self, instruments: tuple[InstrumentSettings, ...]) -> list[str]:
        """Returns the notes."""
        async with self._office.editing_market:
            plan = await seeding.seed_instruments(self._office, instruments)
        await seeding.explain(self._office, plan)
        self.seeded.set()
        return self._office.notes

    async def _settled(self, moment: Moment) -> Ledger:
        if moment < self._newest:
            raise Refusal("it has followed a later state of partition 0, whose leader has changed")
        self._newest = moment
        if self._unsure:
            # The engine may still make changes that it did not answer in time. They come before this one.
            await self._submit([])
        return self._office.desk.ledger()

    async def _submit(self, made: list[changes.Change]) -> None:
        self._unsure = True
        memo = changes.MemoSet(MEMO, msgspec.json.encode(self._newest).decode(), actor=ACTOR)
        await self._office.desk.submit([*made, memo])
        self._unsure = False


def _known(ledger: Ledger, spec: Spec) -> Spec | None:
    kind, number = place_of(spec)
    return spec_at(ledger, kind, number) if number <= counts(ledger)[kind] else None


def _is_due(ledger: Ledger, spec: Spec) -> bool:
    known = _known(ledger, spec)
    # An asset stays listed here while an instrument trades it, which is harmless: deposits go to partition 0.
    return known != spec and not (known and isinstance(spec, changes.AssetSet) and refusal_reason(ledger, spec))


def clash(ledger: Ledger, spec: Spec) -> str:
    """What shows that two journals do not share one history. Balances are joined by these numbers."""
    kind, number = place_of(spec)
    if (known := _known(ledger, spec)) is not None:
        same = _identity(known) == _identity(spec)
        return "" if same else f"{kind} {number} is both {_identity(known)} and {_identity(spec)}"
    names = ledger.asset_names if kind == "asset" else ledger.account_names
    return f"the {kind} {spec.name} has two numbers" if spec.name.upper() in names else ""


def diverged(reason: str) -> DivergedError:
    return DivergedError(f"{reason}, so the venue is halted; put back copies of all partitions from one moment")


def _identity(spec: Spec) -> str:
    return f"{spec.name} with {spec.decimals} decimals" if isinstance(spec, changes.AssetSet) else spec.name


def turn_of_day(ledger: Ledger, wanted: Day, actor: str) -> list[changes.Change]:
    made: list[changes.Change] = []
    day, has_ended = day_of(ledger)
    while (day, has_ended) < wanted:
        made.append(new_day(actor) if has_ended else changes.DayEnded(actor=actor))
        day, has_ended = day + has_ended, not has_ended
    return made
