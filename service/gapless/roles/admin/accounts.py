"""Accounts, their controls, their passwords and their money."""

import contextlib
import secrets
from collections import Counter
from typing import Any, NamedTuple

from msgspec import UNSET, structs

from gapless.domain import changes, limits
from gapless.domain.account import Account
from gapless.domain.ledger import Ledger
from gapless.engine.validation import refusal_reason
from gapless.errors import Refusal
from gapless.roles.accounts.passwords import check_password
from gapless.roles.admin import bodies, decimals, views
from gapless.roles.admin.errors import InvalidError
from gapless.roles.admin.office import Office, account_at, account_or_none, find_account, find_asset, stated
from gapless.roles.admin.pacing import paced
from gapless.roles.admin.routes import Routes
from gapless_protocol.amounts import to_text
from gapless_protocol.codes import PRICE_DECIMALS

route = Routes()


class Share(NamedTuple):
    """One partition's part of an account's balances."""

    quotes: set[int]
    amounts: list[tuple[int, int, int]]  # asset, total and held


@route("GET", "/v1/accounts")
async def list_accounts(office: Office, query: bodies.AccountsQuery) -> views.Accounts:
    """List accounts, oldest first."""
    ledger = office.desk.ledger()
    last = min(query.after + query.limit, len(ledger.accounts))
    page = [_view(account_at(ledger, number)) async for number in paced(range(query.after + 1, last + 1))]
    return views.Accounts(page, last if last < len(ledger.accounts) else None)


@route("POST", "/v1/accounts")
async def add_account(office: Office, actor: str, body: bodies.NewAccount) -> views.Account:
    """Create an account. After any failure there is either no account or a whole one."""
    if body.password is not UNSET:
        require_password(body.password)
    async with office.enrolling:
        ledger = office.desk.ledger()
        spec = edited(changes.AccountSet(len(ledger.accounts) + 1, body.name), body, actor)
        vet(ledger, spec)
        # The password goes first: without its account it opens nothing, and the next try replaces it.
        if body.password is not UNSET:
            await office.set_passwords({body.name: body.password}, {}, "the account was not created, so try again")
        await office.desk.make(spec)
    return _view(account_at(ledger, spec.account))


@route("GET", "/v1/accounts/{name}")
async def show_account(office: Office, name: str) -> views.Account:
    """Show an account. In every path, the name is its login or its id."""
    return _view(find_account(office.desk.ledger(), name))


@route("PATCH", "/v1/accounts/{name}")
async def edit_account(office: Office, actor: str, name: str, body: bodies.AccountEdit) -> views.Account:
    """Change an account's limits, throw its kill switch, or suspend it."""
    # A new id must not be one that a load in progress is about to give out.
    async with contextlib.nullcontext() if body.id is UNSET else office.enrolling, office.editing_accounts:
        ledger = office.desk.ledger()
        account = find_account(ledger, name)
        spec = edited(account.spec, body, actor)
        vet(ledger, spec)
        await office.desk.make(spec)
    return _view(account)


@route("PUT", "/v1/accounts/{name}/password")
async def set_password(office: Office, actor: str, name: str, body: bodies.NewPassword) -> views.Account:
    """Replace a password. A connection that is logged in stays so."""
    require_password(body.password)
    account = find_account(office.desk.ledger(), name)
    await office.set_passwords({account.spec.name: body.password}, {}, "set the password again")
    await office.desk.make(changes.Noted("password changed", account.number, actor=actor))
    return _view(account)


@route("GET", "/v1/accounts/{name}/balances")
async def show_balances(office: Office, name: str) -> dict[str, views.Balance]:
    """An account's balances, no older than the call. Assets that prices are quoted in are there even at zero."""
    ledger = office.desk.ledger()
    return summed(ledger, [await share_of(office, find_account(ledger, name).number)])


@route("POST", "/v1/accounts/{name}/deposits")
async def deposit(office: Office, actor: str, name: str, body: bodies.NewTransfer) -> views.Transferred:
    """Add money. The answer comes once it is applied."""
    return await _transfer(office, actor, name, body, 1)


@route("POST", "/v1/accounts/{name}/withdrawals")
async def withdraw(office: Office, actor: str, name: str, body: bodies.NewTransfer) -> views.Transferred:
    """Take out money that no order holds. The answer comes once it is applied."""
    return await _transfer(office, actor, name, body, -1)


async def share_of(office: Office, number: int) -> Share:
    ledger = office.desk.ledger()
    account = ledger.account(number)
    holdings = [] if account is None else account.holdings()
    quotes = {instrument.quote for instrument in ledger.symbols.values()}
    return Share(quotes, [(balance.key, balance.total, balance.held) for balance in holdings])


def summed(ledger: Ledger, shares: list[Share]) -> dict[str, views.Balance]:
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
            shown[asset.name] = views.Balance(*amounts)
    return shown


async def count_orders(office: Office, numbers: list[int]) -> list[int]:
    """Each account's open orders on this partition."""
    return [0 if account is None else account.orders.count for account in map(office.desk.ledger().account, numbers)]


def require_password(password: str) -> None:
    try:
        check_password(password)
    except Refusal as refusal:
        raise InvalidError(str(refusal)) from None


def edited(spec: changes.AccountSet, edit: bodies.AccountEdit, actor: str) -> changes.AccountSet:
    values = stated(edit)
    values.pop("name", None)
    values.pop("password", None)
    if "id" in values:
        values["external_id"] = values.pop("id")
    if edit.max_value is not UNSET:
        values["max_value"] = decimals.units("max_value", edit.max_value, PRICE_DECIMALS, 0, limits.MAX_SUPPLY)
    return structs.replace(spec, actor=actor, **values)


def vet(ledger: Ledger, spec: changes.AccountSet) -> None:
    if reason := refusal_reason(ledger, spec):
        raise Refusal(reason)
    require_unambiguous(ledger, spec)


def require_unambiguous(ledger: Ledger, spec: changes.AccountSet) -> None:
    """A login and an id both address an account, so neither may be another account's."""
    for name in (spec.name, spec.external_id):
        other = account_or_none(ledger, name)
        if other is not None and other.number != spec.account:
            raise Refusal(f"{name} is taken: it addresses the account {other.spec.name}")


def controls(spec: changes.AccountSet) -> dict[str, Any]:
    """The spec's values under the names and in the units of the API."""
    shown = {"id": spec.external_id, "max_value": decimals.price_text(spec.max_value)}
    return {
        name: shown[name] if name in shown else getattr(spec, name) for name in bodies.AccountEdit.__struct_fields__
    }


async def _transfer(office: Office, actor: str, name: str, body: bodies.NewTransfer, sign: int) -> views.Transferred:
    ledger = office.desk.ledger()
    account, asset = find_account(ledger, name), find_asset(ledger, body.asset).spec
    amount = decimals.units("amount", body.amount, asset.decimals, 1, limits.MAX_SUPPLY)
    transfer = changes.Transfer(
        body.id or secrets.token_hex(16), account.number, asset.asset, sign * amount, actor=actor
    )
    return views.Transferred(transfer.id, repeated=not await office.desk.transfer(transfer))


def _view(account: Account) -> views.Account:
    return views.Account(
        name=account.spec.name,
        number=account.number,
        connected=account.owner != 0,
        open_orders=account.orders.count,
        **controls(account.spec),
    )
