"""How another partition takes on partition 0's assets, accounts, keys, mode and days.

It receives the present settings, not each change, and makes whatever changes lead there. So a call may be lost or
repeated.
"""

import asyncio
import secrets
from collections.abc import Iterable

import msgspec
from msgspec import structs
from xxhash import xxh3_64_hexdigest

from gapless.domain import changes, logins
from gapless.domain.ledger import Ledger
from gapless.engine.scheduler import Scheduler
from gapless.engine.validation import refusal_reason
from gapless.errors import Refusal
from gapless.roles.admin import seeding
from gapless.roles.admin.context import AdminContext, account_at
from gapless.roles.admin.errors import DivergedError
from gapless.roles.admin.pacing import paced
from gapless.roles.admin.partitions import calls
from gapless.roles.admin.partitions.calls import Day, Kind, Spec, Version

ACTOR = "(partition 0)"
FREEZE = changes.VenueSet("halted", withdrawals=False, actor="(restore)")
MEMO = "followed"
SPECS_PER_CALL = 5_000
BLOCK = 256  # specs under one digest
KINDS: tuple[Kind, ...] = ("asset", "account")


def counts(ledger: Ledger) -> dict[Kind, int]:
    return {"asset": len(ledger.assets), "account": len(ledger.accounts)}


def specs_at(ledger: Ledger, kind: Kind, numbers: Iterable[int]) -> list[Spec]:
    """An account's keys follow it by rising number, so that a revoked one makes room before a new one comes."""
    if kind == "asset":
        return [ledger.asset(number).spec for number in numbers]
    specs: list[Spec] = []
    for account in (account_at(ledger, number) for number in numbers):
        specs += [account.spec, *account.key_specs()]
    return specs


def place_of(spec: Spec) -> tuple[Kind, int]:
    return ("asset", spec.asset) if isinstance(spec, changes.AssetSet) else ("account", spec.account)


def version_of(ledger: Ledger) -> Version:
    return ledger.position().term, ledger.seq


def day_of(ledger: Ledger) -> Day:
    return ledger.day, not ledger.day_open


def blocks(count: int) -> list[range]:
    return [range(first, min(first + BLOCK, count + 1)) for first in range(1, count + 1, BLOCK)]


async def digests(ledger: Ledger, kind: Kind, count: int) -> list[str]:
    return [
        xxh3_64_hexdigest(msgspec.json.encode(specs_at(ledger, kind, block))) async for block in paced(blocks(count))
    ]


class Follower:
    def __init__(self, context: AdminContext) -> None:
        self.seeded = asyncio.Event()
        self._context = context
        self._run_id = secrets.token_hex(8)
        self._newest = msgspec.json.decode(context.engine.ledger().memos.get(MEMO, "[0,0]"), type=Version)
        self._unsure = False

    async def summarize(self, call: calls.GetSummary) -> calls.Summary:
        async with self._context.editing_accounts:
            ledger = await self._settled(call.version)
            have = counts(ledger)
            found = {kind: await digests(ledger, kind, have[kind]) for kind in KINDS}
            return calls.Summary(self._run_id, ledger.venue.is_after_loss(), have, found, day_of(ledger))

    async def specs(self, call: calls.GetSpecs) -> list[Spec]:
        ledger, beyond = self._context.engine.ledger(), call.beyond
        numbers = {kind: range(beyond[kind] + 1, count + 1)[:SPECS_PER_CALL] for kind, count in counts(ledger).items()}
        return [spec for kind in KINDS for spec in specs_at(ledger, kind, numbers[kind])]

    async def keys(self, call: calls.GetKeys) -> list[changes.KeySet]:
        ledger = self._context.engine.ledger()
        return [key for number in call.accounts for key in account_at(ledger, number).key_specs()]

    async def update(self, update: calls.Update) -> bool:
        scheduler = self._context.scheduler
        if update.run_id != self._run_id:
            return False
        async with self._context.editing_accounts, self._context.editing_market:
            ledger = await self._settled(update.version)
            if reason := next(filter(None, (clash(ledger, spec) for spec in update.specs)), ""):
                if ledger.venue != FREEZE:
                    await self._submit([FREEZE])
                raise diverged(reason)
            venue = structs.replace(update.venue, after_loss=False)
            made: list[changes.Change] = [] if venue == ledger.venue else [venue]
            dates = update.calendar.items()
            made += [changes.MemoSet(key, text, actor=ACTOR) for key, text in dates if ledger.memos.get(key) != text]
            if turn := turn_of_day(ledger, update.day, scheduler, ACTOR):
                made += scheduler.with_phases(turn, ledger, self._context.now_s())
            made += [spec for spec in update.specs if _is_due(ledger, spec)]
            if made:
                await self._submit(made)
            # A cross may be refused, which the schedule makes up for. These must not be.
            if day_of(ledger) != update.day or any(_is_due(ledger, spec) for spec in update.specs):
                raise Refusal("its engine refused a change of partition 0")
        return True

    async def seed(self, call: calls.Seed) -> list[str]:
        async with self._context.editing_market:
            plan = await seeding.seed_instruments(self._context, call.instruments)
        await seeding.explain(self._context, plan)
        self.seeded.set()
        return self._context.notes

    async def _settled(self, version: Version) -> Ledger:
        if version < self._newest:
            raise Refusal("it has followed a later state of partition 0, whose leader has changed")
        self._newest = version
        if self._unsure:
            # The engine may still make changes that it did not answer in time. They come before this one.
            await self._submit([])
        return self._context.engine.ledger()

    async def _submit(self, made: list[changes.Change]) -> None:
        self._unsure = True
        memo = changes.MemoSet(MEMO, msgspec.json.encode(self._newest).decode(), actor=ACTOR)
        await self._context.engine.submit([*made, memo])
        self._unsure = False


def _known(ledger: Ledger, spec: Spec) -> Spec | None:
    kind, number = place_of(spec)
    if number > counts(ledger)[kind]:
        return None
    if isinstance(spec, changes.KeySet):
        account = account_at(ledger, number)
        return account.stream(spec.key).key if spec.key <= account.last_key else None
    return ledger.asset(number).spec if kind == "asset" else account_at(ledger, number).spec


def is_news(ledger: Ledger, key: changes.KeySet) -> bool:
    """Whether a key, or its revocation, is missing from this ledger. Neither is ever undone."""
    known = _known(ledger, key)
    return not isinstance(known, changes.KeySet) or (key.revoked and not known.revoked)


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
    is_taken = spec.name in ledger.asset_names if kind == "asset" else logins.account_of(ledger, spec.name) is not None
    return f"the {kind} {spec.name} has two numbers" if is_taken else ""


def diverged(reason: str) -> DivergedError:
    return DivergedError(f"{reason}, so the venue is halted; put back copies of all partitions from one moment")


def _identity(spec: Spec) -> str:
    return f"{spec.name} with {spec.decimals} decimals" if isinstance(spec, changes.AssetSet) else spec.name


def turn_of_day(ledger: Ledger, wanted: Day, scheduler: Scheduler, actor: str) -> list[changes.Change]:
    made: list[changes.Change] = []
    day, has_ended = day_of(ledger)
    while (day, has_ended) < wanted:
        made.append(scheduler.new_day(actor) if has_ended else changes.DayEnded(actor=actor))
        day, has_ended = day + has_ended, not has_ended
    return made
