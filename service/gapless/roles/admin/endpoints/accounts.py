"""Accounts, their controls, their passwords and their money."""

import contextlib
from collections import Counter
from typing import Any, NamedTuple

from msgspec import UNSET, structs

from gapless.domain import changes, kinds, limits
from gapless.domain.account import Account
from gapless.domain.ledger import Ledger
from gapless.engine.edits import edit
from gapless.engine.validation import refusal_reason
from gapless.errors import Refusal
from gapless.roles.admin.api import decimals, requests, responses
from gapless.roles.admin.api.routes import Routes, Routing
from gapless.roles.admin.context import AdminContext, account_at, account_or_none, find_account, find_asset, stated
from gapless.roles.admin.endpoints import credit, firms, past, value_limits
from gapless.roles.admin.errors import InvalidError
from gapless.roles.admin.pacing import paced
from gapless.runtime import passwords
from gapless_protocol.amounts import to_text

# The API's name: the ledger's name, and the lowest rate
FEE_RATES = {"maker_fee": ("maker_rate", -limits.MAX_FEE_RATE), "taker_fee": ("taker_rate", 0)}

route = Routes()


class BalanceShare(NamedTuple):
    """One partition's part of an account's balances."""

    quotes: set[int]
    amounts: list[tuple[int, int, int]]  # asset, total and held


@route("GET", "/v1/accounts", Routing.ACCOUNT)
async def list_accounts(context: AdminContext, query: requests.AccountsQuery) -> responses.Accounts:
    """List accounts, oldest first."""
    ledger = context.engine.ledger()
    last = min(query.after + query.limit, len(ledger.accounts))
    page = [
        _view(context.engine.ledger(), account_at(ledger, number))
        async for number in paced(range(query.after + 1, last + 1))
    ]
    return responses.Accounts(page, last if last < len(ledger.accounts) else None)


@route("POST", "/v1/accounts", Routing.REPLICATED)
async def add_account(context: AdminContext, actor: str, body: requests.NewAccount) -> responses.Account:
    """Create an account. After any failure there is either no account or a whole one."""
    if body.password is not UNSET:
        require_password(body.password)
    async with context.adding_accounts:
        ledger = await context.engine.settled_ledger()
        spec = changes.AccountSet(len(ledger.accounts) + 1, body.name, actor=actor, **stored_fields(ledger, body, None))
        validate(ledger, spec)
        granted = [*_credit_changes(ledger, spec.account, body, actor), *firms.key_changes(ledger, spec, actor)]
        # The password goes first: without its account it opens nothing, and the next try replaces it.
        advice = "the account was not created, so try again"
        versions = {}
        if body.password is not UNSET:
            versions = await context.set_passwords({body.name: body.password}, {}, advice)
        elif context.settings.accounts.built_in:
            versions = await context.set_passwords({}, {body.name: unmatched_hash(context)}, advice)
        await context.engine.make(structs.replace(spec, password_version=versions.get(body.name, UNSET)), *granted)
    return _view(context.engine.ledger(), account_at(ledger, spec.account))


@route("GET", "/v1/accounts/{name}", Routing.ACCOUNT)
async def show_account(context: AdminContext, name: str) -> responses.Account:
    """Show an account. In every path, the name is its login or its id."""
    return _view(context.engine.ledger(), find_account(context.engine.ledger(), name))


@route("PATCH", "/v1/accounts/{name}", Routing.ACCOUNT_EDIT)
async def edit_account(context: AdminContext, actor: str, name: str, body: requests.AccountEdit) -> responses.Account:
    """Change an account's limits, throw its kill switch, or suspend it."""
    # A new id must not be one that a load in progress is about to give out, and joining a firm takes key numbers.
    takes_new = body.id is not UNSET or body.firm is not UNSET
    async with context.adding_accounts if takes_new else contextlib.nullcontext(), context.editing_accounts:
        ledger = await context.engine.settled_ledger() if takes_new else context.engine.ledger()
        account = find_account(ledger, name)
        fields = stored_fields(ledger, body, account.spec)
        validate(ledger, spec := structs.replace(account.spec, **fields))
        granted = [*_credit_changes(ledger, account.number, body, actor), *firms.key_changes(ledger, spec, actor)]
        await context.engine.make(edit(account.spec, actor, **fields), *granted)
    return _view(context.engine.ledger(), account)


@route("DELETE", "/v1/accounts/{name}", Routing.ACCOUNT_CLOSE)
async def close_account(context: AdminContext, actor: str, name: str) -> responses.Account:
    """Close an empty account. It takes no login or deposit, and keeps its name and its history."""
    async with context.editing_accounts:
        ledger = context.engine.ledger()
        account = find_account(ledger, name)
        taxed = (instrument.spec.tax_account for instrument in ledger.symbols.values())
        if account.number in (kinds.FEE_ACCOUNT, *taxed):
            raise Refusal(f"{account.spec.name} collects the venue's fees or taxes, so it stays open")
        if ledger.partitions == 1:
            require_empty(name, await show_balances(context, name))
        await context.engine.make(edit(account.spec, actor, closed=True, suspended=True))
    return _view(context.engine.ledger(), account)


@route("POST", "/v1/accounts/{name}/reopen", Routing.ACCOUNT_EDIT)
async def reopen_account(context: AdminContext, actor: str, name: str) -> responses.Account:
    """Open a closed account again, with the password and the keys that it had."""
    async with context.editing_accounts:
        account = find_account(context.engine.ledger(), name)
        if not account.spec.closed:
            raise Refusal(f"{account.spec.name} is not closed")
        await context.engine.make(edit(account.spec, actor, closed=False, suspended=False))
    return _view(context.engine.ledger(), account)


@route("PUT", "/v1/accounts/{name}/password", Routing.ACCOUNT_EDIT)
async def set_password(context: AdminContext, actor: str, name: str, body: requests.NewPassword) -> responses.Account:
    """Replace a password. The account's connections end, at every gateway."""
    require_password(body.password)
    account = find_account(context.engine.ledger(), name)
    versions = await context.set_passwords({account.spec.name: body.password}, {}, "set the password again")
    async with context.editing_accounts:
        # The journal keeps the version, so that an older account database cannot bring the old password back.
        newer = [version for version in versions.values() if version > (account.spec.password_version or 0)]
        edits = [edit(account.spec, actor, password_version=version) for version in newer]
        note = changes.Noted("password changed", account.number, ends_sessions=True, actor=actor)
        await context.engine.make(*edits, note)
    return _view(context.engine.ledger(), account)


@route("GET", "/v1/accounts/{name}/balances", Routing.BALANCES)
async def show_balances(context: AdminContext, name: str) -> dict[str, responses.Balance]:
    """An account's balances, no older than the call. Assets that prices are quoted in are there even at zero."""
    ledger = context.engine.ledger()
    return summed(ledger, [await share_of(context, find_account(ledger, name).number)])


@route("POST", "/v1/accounts/{name}/deposits")
async def deposit(context: AdminContext, actor: str, name: str, body: requests.NewTransfer) -> responses.Transferred:
    """Add money. The answer comes once it is applied."""
    return await _transfer(context, actor, name, body, 1)


@route("POST", "/v1/accounts/{name}/withdrawals")
async def withdraw(context: AdminContext, actor: str, name: str, body: requests.NewWithdrawal) -> responses.Transferred:
    """Take out money that no order holds. The answer comes once it is applied."""
    return await _transfer(context, actor, name, body, -1)


async def share_of(context: AdminContext, number: int) -> BalanceShare:
    ledger = context.engine.ledger()
    account = ledger.account(number)
    holdings = [] if account is None else account.holdings()
    quotes = {instrument.quote for instrument in ledger.symbols.values()}
    return BalanceShare(quotes, [(balance.key, balance.total, balance.held) for balance in holdings])


def summed(ledger: Ledger, shares: list[BalanceShare]) -> dict[str, responses.Balance]:
    totals, holds = Counter[int](), Counter[int]()
    for share in shares:
        for number, total, held in share.amounts:
            totals[number] += total
            holds[number] += held
    quotes = {number for share in shares for number in share.quotes}
    shown = {}
    for number in sorted(quotes | totals.keys()):
        asset, total, held = ledger.asset(number).spec, totals[number], holds[number]
        if total or held or number in quotes:
            amounts = (to_text(amount, asset.decimals) for amount in (total, held, total - held))
            shown[asset.name] = responses.Balance(*amounts)
    return shown


async def count_orders(context: AdminContext, numbers: list[int]) -> list[int]:
    """Each account's open orders on this partition."""
    return [0 if account is None else account.orders.count for account in map(context.engine.ledger().account, numbers)]


def require_empty(name: str, balances: dict[str, responses.Balance]) -> None:
    """Each open order holds something, so this finds those too."""
    if any(balance.held.strip("0.") for balance in balances.values()):
        raise Refusal(f"{name} has open orders; cancel them, and withdraw what it has")
    if left := [f"{balance.total} {asset}" for asset, balance in balances.items() if balance.total.strip("0.")]:
        raise Refusal(f"{name} is not empty: it has {', '.join(left[:10])}")


def require_password(password: str) -> None:
    try:
        passwords.check_password(password)
    except Refusal as refusal:
        raise InvalidError(str(refusal)) from None


def unmatched_hash(context: AdminContext) -> str:
    """For an account without a password. It replaces any that a failed try left under the same name."""
    return passwords.unmatched_hash(context.settings.accounts.hash_cost)


def stored_fields(ledger: Ledger, body: requests.AccountEdit, earlier: changes.AccountSet | None) -> dict[str, Any]:
    """The limits and switches that it states, under the names and in the units of AccountSet."""
    values = stated(body)
    values.pop("name", None)
    values.pop("password", None)
    values.pop("credit", None)
    for name, (field, least) in FEE_RATES.items():
        if name in values:
            text = values.pop(name)
            values[field] = decimals.rate(name, text, least, limits.MAX_FEE_RATE) if text else UNSET
    if body.firm is not UNSET:
        values["firm"] = firms.number_of(ledger, body.firm)
    if "id" in values:
        values["external_id"] = values.pop("id")
    if body.max_value is not UNSET:
        del values["max_value"]
        values |= value_limits.stored_fields(ledger, body.max_value, earlier)
    return values


def validate(ledger: Ledger, spec: changes.AccountSet) -> None:
    if reason := refusal_reason(ledger, spec):
        raise Refusal(reason)
    require_unambiguous(ledger, spec)


def require_unambiguous(ledger: Ledger, spec: changes.AccountSet) -> None:
    """A login and an id both address an account, so neither may be another account's."""
    if spec.name.upper() in ledger.key_names:
        raise Refusal(f"{spec.name} is taken: it is the name of a key")
    for name in (spec.name, spec.external_id):
        other = account_or_none(ledger, name)
        if other is not None and other.number != spec.account:
            raise Refusal(f"{name} is taken: it addresses the account {other.spec.name}")


def controls(ledger: Ledger, spec: changes.AccountSet) -> dict[str, Any]:
    """The spec's values under the names and in the units of the API."""
    shown = {"id": spec.external_id, "max_value": value_limits.shown(ledger, spec)}
    shown["firm"] = firms.name_of(ledger, spec.firm)
    for name, (field, _) in FEE_RATES.items():
        shown[name] = "" if getattr(spec, field) is UNSET else decimals.rate_text(getattr(spec, field))
    names = [name for name in (*requests.AccountEdit.__struct_fields__, "closed") if name != "credit"]
    return {name: shown[name] if name in shown else getattr(spec, name) for name in names}


def _credit_changes(ledger: Ledger, account: int, body: requests.AccountEdit, actor: str) -> list[changes.CreditSet]:
    amounts = credit.wanted(ledger, body.credit or "")
    return [changes.CreditSet(account, asset, amount, actor=actor) for asset, amount in amounts.items()]


async def _transfer(
    context: AdminContext, actor: str, name: str, body: requests.NewTransfer, sign: int
) -> responses.Transferred:
    ledger = context.engine.ledger()
    account, asset = find_account(ledger, name), find_asset(ledger, body.asset).spec
    amount = decimals.units("amount", body.amount, asset.decimals, 1, limits.MAX_SUPPLY)
    transfer = changes.Transfer(body.id or context.new_id(), account.number, asset.asset, sign * amount, actor=actor)
    if isinstance(body, requests.NewWithdrawal) and not body.even_if_suspended:
        transfer = structs.replace(transfer, unless_suspended=True)
    is_new = await context.engine.transfer(transfer, account.spec.name, lambda: past.was_applied(context, transfer))
    return responses.Transferred(transfer.id, repeated=not is_new)


def _view(ledger: Ledger, account: Account) -> responses.Account:
    return responses.Account(
        name=account.spec.name,
        number=account.number,
        connected=account.owner != 0,
        open_orders=account.orders.count,
        credit=credit.shown(ledger, account),
        **controls(ledger, account.spec),
    )
