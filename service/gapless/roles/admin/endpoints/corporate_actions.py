"""Splits and dividends."""

from fractions import Fraction
from typing import Any, cast

from msgspec import UNSET, UnsetType

from gapless.domain import adjustments, changes, kinds, limits
from gapless.domain.account import Balance
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.roles.admin.api import decimals
from gapless.roles.admin.api.adjustments import Action, NewDividend, NewSplit
from gapless.roles.admin.api.routes import Routes
from gapless.roles.admin.context import AdminContext, find_asset
from gapless.roles.admin.errors import InvalidError
from gapless.roles.admin.pacing import paced
from gapless_protocol.amounts import to_text

CASH_DECIMALS = limits.MAX_DECIMALS  # a dividend is often finer than its currency

route = Routes()


@route("POST", "/v1/assets/{name}/splits")
async def split(context: AdminContext, actor: str, name: str, body: NewSplit) -> Action:
    """Split an asset, or reverse split it: balances, open orders and prices. Its instruments halt until `resume`."""
    ledger = context.engine.ledger()
    asset, ratio = find_asset(ledger, name).spec, Fraction(body.new, body.old)
    if ratio == 1:
        raise InvalidError("new and old are the same, which changes nothing")
    cash_asset, cash = 0, Fraction(0)
    if ratio.denominator > 1 and body.id not in ledger.adjustments.actions:
        currency = _currency(ledger, asset, body.currency)
        price = _last_price(ledger, asset, currency) / ratio if body.price is UNSET else _cash("price", body.price)
        cash_asset, cash = currency.asset, _in_units(price, asset, currency)
    action = changes.CorporateAction(
        body.id or context.new_id(),
        asset.asset,
        *ratio.as_integer_ratio(),
        cash_asset,
        *cash.as_integer_ratio(),
        actor=actor,
    )
    return await _carry_out(context, action)


@route("POST", "/v1/assets/{name}/dividends")
async def pay_dividend(context: AdminContext, actor: str, name: str, body: NewDividend) -> Action:
    """Pay each holder, and lower bids, sell stops and prices by the amount. Its instruments halt until `resume`."""
    ledger = context.engine.ledger()
    asset = find_asset(ledger, name).spec
    currency = _currency(ledger, asset, body.currency)
    cash = _in_units(_cash("amount", body.amount), asset, currency)
    action = changes.CorporateAction(
        body.id or context.new_id(), asset.asset, 1, 1, currency.asset, *cash.as_integer_ratio(), actor=actor
    )
    return await _carry_out(context, action)


def described(ledger: Ledger, action: changes.CorporateAction) -> tuple[str, str, dict[str, Any]]:
    """As /v1/changes shows it."""
    asset = ledger.asset(action.asset).spec
    values: dict[str, Any] = {"id": action.id} | ({"new": action.new, "old": action.old} if action.is_split() else {})
    if action.cash:
        currency = ledger.asset(action.cash_asset).spec
        units = action.cash * 10 ** (CASH_DECIMALS + asset.decimals) // (action.per * 10**currency.decimals)
        amount = to_text(units, CASH_DECIMALS).rstrip("0").rstrip(".")
        values |= {"price" if action.is_split() else "amount": amount, "currency": currency.name}
    return "split" if action.is_split() else "dividend", asset.name, values


async def _carry_out(context: AdminContext, action: changes.CorporateAction) -> Action:
    await _require_room(context.engine.ledger(), action)  # outside the lock, which a halt needs too
    async with context.editing_market:  # so that the schedule sees it, and waits
        refusals = await context.engine.submit([action])
    if refusals and refusals[0].code != "repeated":
        raise Refusal(refusals[0].reason)
    await context.engine.wait_while(
        lambda backlog: backlog.action is not None and backlog.action.action.id == action.id
    )
    ledger = context.engine.ledger()
    finished = ledger.adjustments.actions[action.id]
    asset = ledger.asset(action.asset).spec
    currency = ledger.asset(finished.action.cash_asset).spec if finished.action.cash else None
    return Action(
        action.id,
        bool(refusals),
        asset.name,
        finished.holders,
        to_text(finished.paid, currency.decimals) if currency else "0",
        currency.name if currency else None,
        [each.spec.symbol for each in _instruments(ledger, asset) if each.phase == kinds.HALTED],
    )


async def _require_room(ledger: Ledger, action: changes.CorporateAction) -> None:
    """The engine checks the supply, but with shorts the balances can be far larger than their sum."""
    progress = ledger.backlog.action
    if action.id in ledger.adjustments.actions or (progress is not None and progress.action.id == action.id):
        return
    most = ledger.asset(action.asset).supply
    async for account in paced(ledger.all_accounts()):
        balance = cast("Balance | None", account.balances.get(action.asset))
        most += max(account.credits.get(action.asset, (0, 0))[0], 0 if balance is None else -balance.total)
    kept, cash, _ = adjustments.entitlement(action, most)
    if max(kept, cash) > limits.MAX_SUPPLY:
        raise Refusal("with the accounts' credit and short balances, that comes to more than the venue can hold")


def _instruments(ledger: Ledger, asset: changes.AssetSet) -> list[Instrument]:
    return [instrument for instrument in ledger.symbols.values() if instrument.base == asset.asset]


def _currency(ledger: Ledger, asset: changes.AssetSet, name: str | UnsetType) -> changes.AssetSet:
    if name is not UNSET:
        return find_asset(ledger, name).spec
    quotes = {instrument.quote for instrument in _instruments(ledger, asset)}
    if len(quotes) != 1 and ledger.partitions == 1:
        raise InvalidError(f"{asset.name} is priced in {len(quotes)} assets, so give currency")
    return ledger.asset(min(quotes, default=1)).spec


def _last_price(ledger: Ledger, asset: changes.AssetSet, currency: changes.AssetSet) -> Fraction:
    for instrument in _instruments(ledger, asset):
        if instrument.quote == currency.asset and instrument.mark:
            return Fraction(instrument.mark, 10**instrument.spec.price_decimals)
    if ledger.partitions > 1:
        return Fraction(1)  # the engine refuses it, and says why
    raise InvalidError(
        f"{asset.name} has no price in {currency.name} yet, so give the price at which fractions are paid"
    )


def _cash(field: str, text: str | int) -> Fraction:
    return Fraction(decimals.units(field, text, CASH_DECIMALS, 1, 10 ** (CASH_DECIMALS + 12)), 10**CASH_DECIMALS)


def _in_units(amount: Fraction, asset: changes.AssetSet, currency: changes.AssetSet) -> Fraction:
    """The currency's smallest units for each of the asset's."""
    return amount * Fraction(10) ** (currency.decimals - asset.decimals)
