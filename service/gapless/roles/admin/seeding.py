"""Brings the market of gapless.toml into the journal.

The journal remembers each entry as it last took it, so an edit of the file can be told from a change made through
the API. Only the edit is applied, and whatever still differs is explained.
"""

from collections.abc import Callable
from typing import Any

import msgspec

from gapless.config.admin import AssetSettings, InstrumentSettings
from gapless.domain import changes, snapshot
from gapless.domain.ledger import Ledger
from gapless.engine import edits
from gapless.engine.validation import refusal_reason
from gapless.errors import Refusal
from gapless.roles.admin import tax_accounts
from gapless.roles.admin.context import AdminContext, account_or_none, find_instrument, stated
from gapless.roles.admin.endpoints import market
from gapless.roles.admin.pacing import paced
from gapless.roles.admin.partitions.placement import Placement
from gapless.runtime.log import log

ACTOR = "(gapless.toml)"
INSTRUMENT_MEMO = "instrument "
LOGGED_NOTES = 20


async def seed(context: AdminContext) -> "Plan":
    return await _carry_out(context, await plan_for(context))


async def plan_for(context: AdminContext) -> "Plan":
    """At the first start a bad entry is fatal. Later the exchange may be trading, so it is left out and explained."""
    ledger = context.engine.ledger()
    settings = context.settings
    await _add_tax_accounts(context)
    plan = _planned(context, settings.assets, settings.instruments)
    if plan.problems and not len(ledger.assets):
        raise Refusal(f"gapless.toml: {plan.problems[0]}; nothing was listed, so correct it and start again")
    if settings.partitions > 1:
        placement = Placement(ledger, settings.partitions)
        placed = placement.place_new(settings.instruments, ACTOR)
        ours = tuple(entry for entry in settings.instruments if not placement.places.get(entry.symbol))
        plan = _planned(context, settings.assets, ours)
        plan.made += placed
    return plan


async def seed_instruments(context: AdminContext, instruments: tuple[InstrumentSettings, ...]) -> "Plan":
    """On a partition other than 0, with the entries that partition 0 has placed there."""
    return await _carry_out(context, _planned(context, (), instruments))


async def _add_tax_accounts(context: AdminContext) -> None:
    """The file lists no accounts, so those that it names are created, without a password."""
    for name in dict.fromkeys(entry.tax_account for entry in context.settings.instruments):
        ledger = context.engine.ledger()
        if name is msgspec.UNSET:
            continue
        if account_or_none(ledger, name) is None:
            # If this is refused, the entry is explained as one that names no account.
            await context.engine.submit([changes.AccountSet(len(ledger.accounts) + 1, name, actor=ACTOR)])
        await tax_accounts.note(context, name, ACTOR)


def _planned(
    context: AdminContext, assets: tuple[AssetSettings, ...], instruments: tuple[InstrumentSettings, ...]
) -> "Plan":
    plan = Plan(context.engine.ledger(), context.scheduled_phase)
    plan.take(assets, instruments)
    return plan


async def _carry_out(context: AdminContext, plan: "Plan") -> "Plan":
    await context.engine.make(*plan.made)
    if plan.made:
        log.info("gapless.toml applied", entries=sum(isinstance(change, changes.MemoSet) for change in plan.made))
    return plan


async def explain(context: AdminContext, plan: "Plan") -> None:
    """Apart from seeding, because the start need not wait for it."""
    async for entry in paced(plan.taken):
        try:
            plan.compare(entry)
        except Refusal as refusal:
            plan.differences.append(f"{INSTRUMENT_MEMO}{entry.symbol}: {refusal}")
    context.notes = [f"{problem}; the edit was not applied" for problem in plan.problems] + plan.differences
    for note in context.notes[:LOGGED_NOTES]:
        log.warning("gapless.toml disagrees with the journal", note=note)


class Plan:
    """Works on a copy of the ledger's market, so that each entry is validated against those before it."""

    def __init__(self, ledger: Ledger, phase_of: Callable[[str], changes.Phase]) -> None:
        self.made: list[changes.Change] = []
        self.problems: list[str] = []
        self.differences: list[str] = []
        self.taken: list[InstrumentSettings] = []
        self._memos = ledger.memos
        self._partition = ledger.position().partition
        self._phase_of = phase_of
        self._draft = snapshot.load(snapshot.dump_venue(ledger))
        # The draft has no accounts of its own, and only reads these.
        self._draft.accounts = ledger.accounts
        self._draft.account_names, self._draft.external_ids = ledger.account_names, ledger.external_ids

    def take(self, assets: tuple[AssetSettings, ...], instruments: tuple[InstrumentSettings, ...]) -> None:
        seen = set()
        entries: list[AssetSettings | InstrumentSettings] = [*assets, *instruments]
        for entry in entries:
            key = f"asset {entry.name}" if isinstance(entry, AssetSettings) else INSTRUMENT_MEMO + entry.symbol
            try:
                if key in seen:
                    raise Refusal("it is there twice")
                seen.add(key)
                if isinstance(entry, AssetSettings):
                    self._take_asset(key, entry)
                else:
                    self._take_instrument(key, entry)
            except Refusal as refusal:
                self.problems.append(f"{key}: {refusal}")
        for key in self._memos:
            if key not in seen and self._is_listed(key):
                self.differences.append(
                    f"{key} is gone from the file, but stays listed until `gapless admin` delists it"
                )

    def _is_listed(self, key: str) -> bool:
        kind, _, name = key.partition(" ")
        if kind == "asset":
            return self._draft.asset_names[name].spec.listed
        return key.startswith(INSTRUMENT_MEMO) and name in self._draft.instrument_names

    def _take_asset(self, key: str, entry: AssetSettings) -> None:
        known = self._draft.asset_names.get(entry.name)
        number = len(self._draft.assets) + 1 if known is None else known.spec.asset
        spec = changes.AssetSet(number, entry.name, entry.decimals, actor=ACTOR)
        if reason := refusal_reason(self._draft, spec):
            raise Refusal(reason)
        if known is None:
            self._draft.configure_asset(spec)
            self.made += [spec, changes.MemoSet(key, "", actor=ACTOR)]
        elif not known.spec.listed:
            self.differences.append(f"{key} was delisted by {known.spec.actor}, and stays so")

    def _take_instrument(self, key: str, entry: InstrumentSettings) -> None:
        values = stated(entry)
        before: dict[str, Any] = msgspec.json.decode(self._memos.get(key, "{}"))
        if self._is_listed(key):
            spec = find_instrument(self._draft, entry.symbol).spec
            made = self._edit(spec, entry, before) if values != before else []
        elif before:
            self.differences.append(f"{key} was delisted, and stays so; `gapless admin` can list it again")
            return
        else:
            made = market.listing(self._draft, entry, self._phase_of(entry.symbol), ACTOR)
        if made:
            result = edits.resolve(self._draft, made[0])
            assert isinstance(result, changes.InstrumentSet)
            self._draft.configure_instrument(result)
            self.made += [*made, changes.MemoSet(key, msgspec.json.encode(values).decode(), actor=ACTOR)]
        self.taken.append(entry)

    def compare(self, entry: InstrumentSettings) -> None:
        spec = find_instrument(self._draft, entry.symbol).spec
        ours, theirs = (
            market.shown_fields(self._draft, self._as_written(spec, entry)),
            market.shown_fields(self._draft, spec),
        )
        if entry.partition not in (msgspec.UNSET, self._partition):
            self.differences.append(
                f"{INSTRUMENT_MEMO}{entry.symbol}: partition is {entry.partition} in the file, but it stays on "
                f"{self._partition} until `gapless admin` delists it and lists it again"
            )
        for name in stated(entry):
            if ours.get(name) != theirs.get(name):
                self.differences.append(
                    f"{INSTRUMENT_MEMO}{entry.symbol}: {name} is {ours[name]} in the file, but {theirs[name]} holds: "
                    "it was set through the API"
                )

    def _edit(
        self, spec: changes.InstrumentSet, entry: InstrumentSettings, before: dict[str, Any]
    ) -> list[changes.Change]:
        values = stated(entry)
        written = self._as_written(spec, entry)
        if any(values.get(name) != before.get(name) for name in ("base", "quote", "lot", "code")) and (
            reason := refusal_reason(self._draft, written)
        ):
            raise Refusal(reason)
        # A line that was taken out goes back to its default, which is what `written` has for it.
        wanted = market.shown_fields(self._draft, written) | values
        edited = {name: value for name, value in wanted.items() if values.get(name) != before.get(name)}
        if edited.keys() & {"tick", "tick_table"}:  # each means something else without the other
            edited |= {name: wanted[name] for name in ("tick", "tick_table")}
        return market.editing(self._draft, spec, edited, ACTOR)

    def _as_written(self, spec: changes.InstrumentSet, entry: InstrumentSettings) -> changes.InstrumentSet:
        plain = market.plain_spec(self._draft, entry, spec)
        return msgspec.structs.replace(plain, **market.stored_fields(self._draft, plain, stated(entry)))
