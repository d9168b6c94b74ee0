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

from gapless.admin import seeding
from gapless.admin.errors import DivergedError
from gapless.admin.office import Office, account_at
from gapless.admin.pacing import paced
from gapless.admin.schedule import Scheduler
from gapless.admin.settings import InstrumentSettings
from gapless.admin.venue import new_day
from gapless.engine.vetting import objection
from gapless.errors import Refusal
from gapless.ledger import changes
from gapless.ledger.ledger import Ledger

ACTOR = "(partition 0)"
RESTORED = "restore"  # the actor of the freeze with which a restored engine starts
FREEZE = changes.VenueSet("halted", withdrawals=False, actor="(restore)")
MEMO = "followed"
BLOCK = 256  # specs under one digest
Kind = Literal["asset", "account"]
KINDS: tuple[Kind, ...] = ("asset", "account")
Spec = changes.AssetSet | changes.AccountSet
Moment = tuple[int, int]  # a term and a sequence number of partition 0


class Survey(Struct):
    life: str  # differs after each start of the follower
    restored: bool
    counts: dict[Kind, int]
    digests: dict[Kind, list[str]]


class Update(Struct):
    """`specs` are those that may differ, each kind by rising number."""

    life: str
    moment: Moment
    counts: dict[Kind, int]
    specs: list[Spec]
    venue: changes.VenueSet
    day: int
    day_open: bool


def counts(ledger: Ledger) -> dict[Kind, int]:
    return {"asset": len(ledger.assets), "account": len(ledger.accounts)}


def spec_at(ledger: Ledger, kind: Kind, number: int) -> Spec:
    return ledger.asset(number).spec if kind == "asset" else account_at(ledger, number).spec


def place_of(spec: Spec) -> tuple[Kind, int]:
    return ("asset", spec.asset) if isinstance(spec, changes.AssetSet) else ("account", spec.account)


def moment_of(ledger: Ledger) -> Moment:
    return ledger.position().term, ledger.seq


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
            return Survey(self._life, ledger.venue.actor == RESTORED, have, found)

    async def follow(self, update: Update) -> bool:
        """Returns False if the update rests on the survey of an earlier life."""
        if update.life != self._life:
            return False
        async with self._office.editing_accounts, self._office.editing_market:
            ledger = await self._settled(update.moment)
            if conflict := _conflict(ledger, update):
                if ledger.venue != FREEZE:
                    await self._submit([FREEZE])
                raise DivergedError(f"{conflict}, so the venue is halted; restore every partition from one backup")
            venue = structs.replace(
                update.venue, actor=FREEZE.actor if update.venue.actor == RESTORED else update.venue.actor
            )
            made: list[changes.Change] = [] if venue == ledger.venue else [venue]
            if turn := _turn_of_day(ledger, update):
                made += self._scheduler.around(turn, ledger, time.time())
            made += [spec for spec in update.specs if _is_due(ledger, spec)]
            if made:
                await self._submit(made)
            # A cross may be refused, which the schedule makes up for. These must not be.
            if _turn_of_day(ledger, update) or any(_is_due(ledger, spec) for spec in update.specs):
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
        memo = changes.Remembered(MEMO, msgspec.json.encode(self._newest).decode(), actor=ACTOR)
        await self._office.desk.submit([*made, memo])
        self._unsure = False


def _known(ledger: Ledger, spec: Spec) -> Spec | None:
    kind, number = place_of(spec)
    return spec_at(ledger, kind, number) if number <= counts(ledger)[kind] else None


def _is_due(ledger: Ledger, spec: Spec) -> bool:
    known = _known(ledger, spec)
    # An asset stays listed here while an instrument trades it, which is harmless: deposits go to partition 0.
    return known != spec and not (known and isinstance(spec, changes.AssetSet) and objection(ledger, spec))


def _conflict(ledger: Ledger, update: Update) -> str:
    """What shows that the two journals do not share one history. Balances are joined by these numbers."""
    for kind, count in counts(ledger).items():
        if count > update.counts[kind]:
            return f"it has {count:,} {kind}s and partition 0 only {update.counts[kind]:,}"
    if (ledger.day, not ledger.day_open) > (update.day, not update.day_open):
        return f"it is further into day {ledger.day} than partition 0, which is in day {update.day}"
    for spec in update.specs:
        if (known := _known(ledger, spec)) is not None and _identity(known) != _identity(spec):
            kind, number = place_of(spec)
            return f"its {kind} {number} is {_identity(known)} and partition 0's is {_identity(spec)}"
    return ""


def _identity(spec: Spec) -> str:
    return f"{spec.name} with {spec.decimals} decimals" if isinstance(spec, changes.AssetSet) else spec.name


def _turn_of_day(ledger: Ledger, update: Update) -> list[changes.Change]:
    made: list[changes.Change] = []
    day, is_open = int(ledger.day), ledger.day_open
    while day < update.day or is_open != update.day_open:
        made.append(changes.DayEnded(actor=ACTOR) if is_open else new_day(ACTOR))
        day, is_open = day + (not is_open), not is_open
    return made
