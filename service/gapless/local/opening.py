"""Gives a new venue the market and the accounts of a sandbox's plan."""

import tomllib
from collections.abc import Mapping

import msgspec

from gapless.config import loading, template
from gapless.config.settings import Settings
from gapless.domain import changes, kinds, limits
from gapless.errors import Refusal
from gapless.local.operator import ACTOR, LocalContext, finish
from gapless.local.venue import Venue
from gapless.roles.admin import seeding
from gapless.roles.admin.api import decimals, requests
from gapless.roles.admin.api.checking import checked
from gapless.roles.admin.context import find_asset
from gapless.sandbox.plan import Plan, default_units

UPDATE_BUFFER = 1_024  # every login's snapshot is current


def settings_of(plan: Plan) -> Settings:
    gateway = {"update_buffer": UPDATE_BUFFER} | plan.settings.get("gateway", {})
    document = {"sandbox": True, **plan.settings, "gateway": gateway, **tomllib.loads(template.MARKET + plan.market)}
    if fault := loading.fault_in(document):
        raise Refusal(fault)
    settings = msgspec.convert(document, Settings, strict=False)
    if settings.partitions != 1:
        raise Refusal("the library's exchange has one partition")
    return settings


def open_venue(venue: Venue, context: LocalContext, plan: Plan) -> None:
    session = context.scheduler.new_day(ACTOR).session
    venue.change(
        changes.TermStarted(
            1, "SIM0", session=session, version=limits.JOURNAL_VERSION, turn_reports=limits.TURN_REPORTS
        ),
        changes.AccountSet(kinds.FEE_ACCOUNT, kinds.FEE_ACCOUNT_NAME),
    )
    finish(context.engine.make(*finish(seeding.plan_for(context)).made))
    for name, funds in plan.accounts.items():
        try:
            _add_account(venue, name, funds)
        except Refusal as refusal:
            raise Refusal(f"account {name!r}: {refusal}") from None


def _add_account(venue: Venue, name: str, funds: Mapping[str, str] | None) -> None:
    ledger = venue.ledger
    number = len(ledger.accounts) + 1
    made: list[changes.Change] = [changes.AccountSet(number, checked({"name": name}, requests.NewAccount).name)]
    for each in [asset.spec.name for asset in ledger.assets] if funds is None else funds:
        asset = find_asset(ledger, each).spec
        if funds is None:
            amount = default_units(asset.decimals)
        else:
            amount = decimals.units("amount", funds[each], asset.decimals, 1, limits.MAX_SUPPLY)
        made.append(changes.Transfer(f"opening {number} {each}", number, asset.asset, amount))
    if refusals := venue.change(*made):
        raise Refusal(refusals[0].reason)
