"""The right that each call needs. The API does not start while an endpoint is missing here."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from gapless.domain import kinds
from gapless.domain.ledger import Ledger
from gapless.roles.admin import tax_accounts
from gapless.roles.admin.api.staff import Right
from gapless.roles.admin.context import account_or_none, stated
from gapless.roles.admin.errors import ForbiddenError

Rights = frozenset[Right]
_ACCOUNT = "/v1/accounts/{name}"
_INSTRUMENT = "/v1/instruments/{symbol}"

# Any one of a call's rights lets it in. FIELDS, or the endpoint itself, may then ask for more.
CALLS: dict[str, tuple[Right, ...]] = {
    "GET /v1/venue": ("read",),
    "PATCH /v1/venue": ("market", "money"),
    "POST /v1/day/end": ("market",),
    "POST /v1/day/start": ("market",),
    "POST /v1/clock/advance": ("market",),
    "GET /v1/calendar": ("read",),
    "POST /v1/calendar/{date}/holiday": ("market",),
    "POST /v1/calendar/{date}/hours": ("market",),
    "POST /v1/calendar/{date}/reset": ("market",),
    "GET /v1/assets": ("read",),
    "POST /v1/assets": ("market",),
    "PATCH /v1/assets/{name}": ("market",),
    "POST /v1/assets/{name}/splits": ("money",),
    "POST /v1/assets/{name}/dividends": ("money",),
    "POST /v1/trades/{number}/bust": ("money",),
    "GET /v1/instruments": ("read",),
    "POST /v1/instruments": ("market",),
    f"GET {_INSTRUMENT}": ("read",),
    f"PATCH {_INSTRUMENT}": ("market",),
    f"DELETE {_INSTRUMENT}": ("market",),
    f"POST {_INSTRUMENT}/phase": ("market",),
    f"POST {_INSTRUMENT}/resume": ("market",),
    "GET /v1/accounts": ("read",),
    "POST /v1/accounts": ("accounts",),
    f"GET {_ACCOUNT}": ("read",),
    f"PATCH {_ACCOUNT}": ("accounts", "money"),
    f"PUT {_ACCOUNT}/password": ("accounts",),
    f"DELETE {_ACCOUNT}": ("accounts",),
    f"POST {_ACCOUNT}/reopen": ("accounts",),
    f"GET {_ACCOUNT}/balances": ("read",),
    f"POST {_ACCOUNT}/deposits": ("money",),
    f"POST {_ACCOUNT}/withdrawals": ("money",),
    "GET /v1/keys": ("read",),
    f"POST {_ACCOUNT}/keys": ("accounts",),
    "POST /v1/keys": ("accounts",),
    "PATCH /v1/keys/{key}": ("accounts",),
    "DELETE /v1/keys/{key}": ("accounts",),
    "POST /v1/load": ("accounts", "money"),
    "GET /v1/orders": ("read",),
    "POST /v1/orders/cancel": ("market", "accounts"),
    "GET /v1/events": ("read",),
    "GET /v1/changes": ("read",),
    "GET /v1/history/orders": ("read",),
    "GET /v1/history/fills": ("read",),
    "GET /v1/history/transfers": ("read",),
    "GET /v1/staff": ("everything",),
    "POST /v1/staff": ("everything",),
    "DELETE /v1/staff/{member}": ("everything",),
}
# An account's settings that can give it no money. Any other, such as credit or a fee rate, needs the right `money`.
HARMLESS_SETTINGS = frozenset(
    {
        *("name", "id", "password", "self_trade", "cancel_on_disconnect", "blocked", "suspended"),
        *("max_quantity", "max_value", "max_open_orders", "max_rate", "firm"),
    }
)


def right_for_setting(field: str) -> Right:
    return "accounts" if field in HARMLESS_SETTINGS else "money"


def _right_for_rule(field: str) -> Right:
    return "money" if field in ("sales_tax", "tax_account") else "market"


# The right that a field of the body needs.
FIELDS: dict[str, Callable[[str], Right]] = {
    "PATCH /v1/venue": lambda field: "money" if field == "withdrawals" else "market",
    "POST /v1/instruments": _right_for_rule,
    f"PATCH {_INSTRUMENT}": _right_for_rule,
    "POST /v1/accounts": right_for_setting,
    f"PATCH {_ACCOUNT}": right_for_setting,
}


def require(held: Rights, allowed: Collection[Right], purpose: str) -> None:
    if held.isdisjoint(allowed):
        has = "can only read" if held == {"read"} else f"has {' and '.join(sorted(held - {'read'}))}"
        raise ForbiddenError(f"{purpose} needs the right {' or '.join(allowed)}, and this token {has}")


def require_for_call(held: Rights, call: str) -> None:
    require(held, CALLS[call], call)


def require_for_arguments(held: Rights, call: str, arguments: Mapping[str, Any], ledger: Ledger) -> None:
    for field in stated(arguments["body"]) if call in FIELDS else ():
        require(held, [FIELDS[call](field)], field)
    if call == "POST /v1/orders/cancel" and not arguments["body"].account:
        require(held, ["market"], "a cancel that names no account")
    if _ACCOUNT in call and "accounts" in CALLS[call]:
        account = account_or_none(ledger, arguments["name"])
        require_for_accounts(held, [] if account is None else [account.number], ledger)


def require_for_accounts(held: Rights, numbers: Collection[int], ledger: Ledger) -> None:
    """Whoever can log in to an account that collects fees or tax, or to its firm, can trade the venue's money away."""
    if "everything" in held:
        return
    for number in sorted(tax_accounts.collectors(ledger)):
        if (account := ledger.account(number)) is None:
            continue
        what = "the fee account" if number == kinds.FEE_ACCOUNT else "a tax account"
        if number in numbers:
            require(held, ["everything"], f"a change to {what}")
        if account.spec.firm in numbers:
            require(held, ["everything"], f"a change to the firm of {what}")
