"""Keys: further ways into an account, each with its own secret and rights."""

import ipaddress
from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, structs

from gapless.domain import limits
from gapless.domain.account import Account
from gapless.domain.changes import KeySet
from gapless.domain.ledger import Ledger
from gapless.engine.edits import edit
from gapless.engine.validation import refusal_reason
from gapless.errors import Refusal
from gapless.roles.admin import rights
from gapless.roles.admin.api.keys import Key, KeyEdit, Keys, KeySecret, KeysQuery, NewKey, NewKeys
from gapless.roles.admin.api.routes import Routes, Routing
from gapless.roles.admin.context import AdminContext, account_at, account_or_none, find_account, stated
from gapless.roles.admin.endpoints import firms
from gapless.roles.admin.errors import InvalidError, UnknownNameError
from gapless.roles.admin.key_secrets import NAME_LENGTHS, SECRET_LENGTHS, random_text
from gapless.roles.admin.pacing import paced

PLACES = limits.LAST_KEY + 1  # a key's place in the list is its account's number times this, plus its own
MAX_HASH_WORK = 1_000 * 2**13  # scrypt's N, summed over one call: well within a client's patience

route = Routes()


@route("GET", "/v1/keys")
async def list_keys(context: AdminContext, query: KeysQuery) -> Keys:
    """List keys, revoked ones too, by account and age."""
    ledger = context.engine.ledger()
    numbers = range(max(query.after // PLACES, 1), len(ledger.accounts) + 1)
    page: list[KeySet] = []
    async for number in paced(numbers if query.account is UNSET else [find_account(ledger, query.account).number]):
        page += [key for key in account_at(ledger, number).key_specs() if _place(key) > query.after and not key.firm]
        if len(page) > query.limit:
            break
    following = _place(page[query.limit - 1]) if len(page) > query.limit else None
    return Keys([view(ledger, key) async for key in paced(page[: query.limit])], following)


@route("POST", "/v1/accounts/{name}/keys", Routing.NEW_KEYS)
async def add_key(context: AdminContext, actor: str, name: str, body: NewKey) -> KeySecret:
    """Make a key. Its secret is shown this once."""
    return (await _add(context, actor, [find_account(context.engine.ledger(), name)], body))[0]


@route("POST", "/v1/keys", Routing.NEW_KEYS)
async def add_keys(context: AdminContext, actor: str, held: rights.Rights, body: NewKeys) -> list[KeySecret]:
    """Make a key for each of many accounts. The secrets are shown this once."""
    accounts = [find_account(context.engine.ledger(), name) async for name in paced(body.accounts)]
    counts = Counter(account.number for account in accounts)
    rights.require_for_accounts(held, counts, context.engine.ledger())
    for number, count in counts.items():
        if count > 1:
            raise InvalidError(f"accounts: {account_at(context.engine.ledger(), number).spec.name} is given twice")
    if len(accounts) > (most := MAX_HASH_WORK >> context.key_secrets.hash_cost(body.kind)):
        raise InvalidError(f"accounts: one call makes at most {most:,} OUCH keys at this accounts.hash_cost")
    return await _add(context, actor, accounts, body)


@route("PATCH", "/v1/keys/{key}", Routing.REPLICATED)
async def edit_key(context: AdminContext, actor: str, held: rights.Rights, key: str, body: KeyEdit) -> Key:
    """Change a key's networks or its cancel-on-disconnect. Its connections from other networks end."""
    known = _find(context.engine.ledger(), key)
    rights.require_for_accounts(held, [known.account], context.engine.ledger())
    if known.revoked:
        raise Refusal(f"key {known.name} is revoked, for good")
    _require_no_cancel(body, known.for_firm)
    await context.engine.make(edit(known, actor, **_stored_fields(body)))
    return view(context.engine.ledger(), _find(context.engine.ledger(), key))


@route("DELETE", "/v1/keys/{key}", Routing.REPLICATED)
async def revoke_key(context: AdminContext, actor: str, key: str) -> Key:
    """Revoke a key for good. Its connections end at once, at every gateway."""
    known = _find(context.engine.ledger(), key)
    if not known.revoked:
        await context.engine.make(edit(known, actor, revoked=True))
    await context.key_secrets.erase([known])
    return view(context.engine.ledger(), _find(context.engine.ledger(), key))


def view(ledger: Ledger, key: KeySet) -> Key:
    account = account_at(ledger, key.account)
    return Key(key.name, account.spec.name, **settings(key), connected=account.stream(key.key).is_connected)


def settings(key: KeySet) -> dict[str, Any]:
    return {name: getattr(key, name) for name in (*NewKey.__struct_fields__, "revoked")}


async def _add(context: AdminContext, actor: str, accounts: Sequence[Account], body: NewKey) -> list[KeySecret]:
    fields = _stored_fields(body)
    fields["for_firm"] = body.for_firm
    if body.for_firm and not body.read_only and body.kind not in firms.TRADING_KINDS:
        raise InvalidError("a firm's FIX key is read-only; one that trades is of kind ouch or web")
    _require_no_cancel(body, body.for_firm)
    async with context.adding_accounts:  # keys and accounts share their names
        ledger = await context.engine.settled_ledger()
        made: dict[str, KeySet] = {}
        async for account in paced(accounts):
            if account.spec.closed:
                raise Refusal(f"{account.spec.name} is closed; reopen it first")
            while _is_taken(ledger, name := random_text(NAME_LENGTHS[body.kind])) or name in made:
                continue
            made[name] = KeySet(
                account.number, account.last_key + 1, name, body.kind, body.read_only, actor=actor, **fields
            )
            if reason := refusal_reason(ledger, made[name]):
                raise Refusal(reason)
        # The secrets go first: without their keys they open nothing.
        plain = {name: random_text(SECRET_LENGTHS[body.kind]) for name in made}
        await context.key_secrets.store(body.kind, plain)
        await context.engine.make(*made.values())
    return [
        KeySecret(**structs.asdict(view(ledger, key)), secret=plain[key.name]) async for key in paced(made.values())
    ]


def _stored_fields(body: KeyEdit) -> dict[str, Any]:
    fields = {name: value for name, value in stated(body).items() if name in KeyEdit.__struct_fields__}
    if body.networks is not UNSET:
        texts = [text.strip() for given in body.networks for text in given.split(",")]
        try:
            fields["networks"] = tuple(dict.fromkeys(str(ipaddress.ip_network(text)) for text in texts))
        except ValueError as error:
            raise InvalidError(f"networks: {str(error)[:120]}; write one as 10.1.0.0/16 or 10.1.2.3") from None
        if len(fields["networks"]) > limits.MAX_NETWORKS or any("%" in text for text in texts):
            raise InvalidError(f"networks: a key has at most {limits.MAX_NETWORKS}, and they name no interface")
    return fields


def _find(ledger: Ledger, name: str) -> KeySet:
    if (key := ledger.key_names.get(name.upper())) is None or key.firm:
        raise UnknownNameError(f"there is no key {name[:64]!r}; `key list` shows them")
    return key


def _require_no_cancel(body: KeyEdit, is_for_firm: bool) -> None:
    if is_for_firm and body.cancel_on_disconnect is True:
        raise InvalidError("cancel_on_disconnect: a firm's keys cannot have it, as they share their orders")


def _is_taken(ledger: Ledger, name: str) -> bool:
    return name in ledger.key_names or account_or_none(ledger, name) is not None


def _place(key: KeySet) -> int:
    return key.account * PLACES + key.key
