"""Every command, and the call that it stands for."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from gapless.cli.admin import actions, output
from gapless.cli.admin.output import sentence, table
from gapless.config.admin import AssetSettings
from gapless.roles.admin.api import adjustments, calendar, keys, past, requests, staff


class Command(NamedTuple):
    words: str
    summary: str
    call: str
    takes: type | None = None
    show: output.Show = output.record
    action: Callable[[actions.Call, Namespace], Any] = actions.plain
    fixed: Mapping[str, Any] = {}
    add_options: Callable[[ArgumentParser], None] = lambda parser: None

    @property
    def method(self) -> str:
        return self.call.split()[0]

    @property
    def path(self) -> str:
        return self.call.split()[1]


GROUPS = {
    "account": "accounts, their limits and their passwords",
    "key": "further logins of an account, for OUCH, FIX or the web",
    "order": "open orders",
    "trade": "trades that should not have been",
    "asset": "what accounts can hold",
    "instrument": "what they can trade, its fees and its bands",
    "venue": "the whole venue: halt all, cancel-only, frozen withdrawals",
    "day": "trading days",
    "clock": "a sandbox's clock",
    "calendar": "holidays and special hours",
    "history": "search past orders, fills and transfers, newest first",
    "staff": "your colleagues' tokens and rights",
}
_ACCOUNT = "/v1/accounts/{name}"
_INSTRUMENT = "/v1/instruments/{symbol}"
_PHASE = sentence("{symbol} is {phase}")
_MODE = sentence("the venue is {mode}")


def _switch(word: str, summary: str, **fixed: bool) -> Command:
    show = sentence("{name}: blocked {blocked}, suspended {suspended}, {open_orders} open orders")
    return Command(f"account {word}", summary, f"PATCH {_ACCOUNT}", show=show, fixed=fixed)


def _transfer(word: str, summary: str, path: str, takes: type) -> Command:
    return Command(word, summary, f"POST {_ACCOUNT}/{path}", takes, output.transferred, actions.transfer)


def _mode(word: str, summary: str, mode: str) -> Command:
    return Command(f"venue {word}", summary, "PATCH /v1/venue", show=_MODE, fixed={"mode": mode})


def _listing(word: str, summary: str, listed: bool) -> Command:
    return Command(f"asset {word}", summary, "PATCH /v1/assets/{name}", fixed={"listed": listed})


def _search(word: str, summary: str, takes: type, columns: str) -> Command:
    def show(items: list[dict[str, Any]]) -> str:
        return table("time", "account", *columns.split())([output.in_units(item) for item in items])

    call = f"GET /v1/history/{word}"
    return Command(f"history {word}", summary, call, takes, show, actions.search, add_options=actions.search_options)


COMMANDS = [
    Command(
        "account add",
        "create an account",
        "POST /v1/accounts",
        requests.NewAccount,
        sentence("added {name}"),
        actions.with_password,
        add_options=partial(actions.password_options, is_optional=True),
    ),
    Command(
        "account list",
        "list the accounts",
        "GET /v1/accounts",
        show=table("name", "id", "connected", "open_orders", "blocked", "suspended", "closed", "firm"),
        action=actions.every_page,
    ),
    Command("account show", "show an account, by login or id", f"GET {_ACCOUNT}"),
    Command("account set", "change its limits", f"PATCH {_ACCOUNT}", requests.AccountEdit, action=actions.edit),
    Command(
        "account password",
        "replace its password",
        f"PUT {_ACCOUNT}/password",
        show=sentence("changed the password of {name}"),
        action=actions.with_password,
        add_options=actions.password_options,
    ),
    _switch("block", "the kill switch: cancel its orders and reject new ones", blocked=True),
    _switch("unblock", "release the kill switch", blocked=False),
    _switch("suspend", "block it, end its connection and refuse its logins", suspended=True),
    _switch("reinstate", "end a suspension", suspended=False),
    Command("account close", "close it, once it is empty", f"DELETE {_ACCOUNT}", show=sentence("closed {name}")),
    Command("account reopen", "undo that", f"POST {_ACCOUNT}/reopen", show=sentence("reopened {name}")),
    Command(
        "key add",
        "make a key; its secret is printed this once",
        f"POST {_ACCOUNT}/keys",
        keys.NewKey,
        sentence("key     {key}\nsecret  {secret}"),
    ),
    Command(
        "key add-many", "make one for each account", "POST /v1/keys", keys.NewKeys, table("account", "key", "secret")
    ),
    Command(
        "key list",
        "list the keys",
        "GET /v1/keys",
        show=table(*keys.Key.__struct_fields__),
        action=actions.every_page_of_account,
        add_options=actions.account_argument,
    ),
    Command("key set", "change its settings", "PATCH /v1/keys/{key}", keys.KeyEdit, action=actions.edit),
    Command("key revoke", "end its connections and logins", "DELETE /v1/keys/{key}", show=sentence("revoked {key}")),
    _transfer("deposit", "add money to an account", "deposits", requests.NewTransfer),
    _transfer("withdraw", "take money out of an account", "withdrawals", requests.NewWithdrawal),
    Command("balances", "show an account's money", f"GET {_ACCOUNT}/balances", show=output.balances),
    Command(
        "load",
        "load accounts and balances from CSV",
        "POST /v1/load",
        requests.LoadQuery,
        output.loaded,
        actions.load,
        add_options=actions.load_options,
    ),
    Command(
        "halt", "halt an instrument", f"POST {_INSTRUMENT}/phase", requests.Halt, _PHASE, fixed={"phase": "halted"}
    ),
    Command("resume", "end its halt", f"POST {_INSTRUMENT}/resume", requests.Resumption, _PHASE),
    Command("phase", "start or end an auction", f"POST {_INSTRUMENT}/phase", requests.NewPhase, _PHASE),
    Command(
        "order list",
        "list open orders",
        "GET /v1/orders",
        requests.OrdersQuery,
        table(
            "account",
            "ref",
            "symbol",
            "side",
            "price",
            "open",
            "shown",
            "done",
            "stop_price",
            "client_id",
            "lifelong_id",
            "filled",
        ),
        actions.every_page,
    ),
    Command(
        "order cancel",
        "cancel orders",
        "POST /v1/orders/cancel",
        requests.Cancellation,
        sentence("canceled {canceled}"),
    ),
    Command("asset list", "list the assets", "GET /v1/assets", show=table("name", "decimals", "listed", "supply")),
    Command("asset add", "list a new asset", "POST /v1/assets", AssetSettings),
    Command(
        "asset split",
        "split it: NEW units for OLD",
        "POST /v1/assets/{name}/splits",
        adjustments.NewSplit,
        action=actions.transfer,
    ),
    Command(
        "asset dividend",
        "pay its holders",
        "POST /v1/assets/{name}/dividends",
        adjustments.NewDividend,
        action=actions.transfer,
    ),
    Command(
        "trade bust", "undo a trade, fees included", "POST /v1/trades/{number}/bust", adjustments.NewBust, output.busted
    ),
    _listing("delist", "allow only withdrawals of it", False),
    _listing("relist", "allow deposits of it again", True),
    Command(
        "instrument list",
        "list the instruments",
        "GET /v1/instruments",
        show=table(
            "symbol",
            "base",
            "quote",
            "tick",
            "lot",
            "phase",
            "last_price",
            "maker_fee",
            "taker_fee",
            optional="partition",
        ),
    ),
    Command("instrument add", "list a new instrument", "POST /v1/instruments", requests.NewInstrument),
    Command("instrument show", "show an instrument", f"GET {_INSTRUMENT}"),
    Command(
        "instrument set",
        "change its tick, fees and bands",
        f"PATCH {_INSTRUMENT}",
        requests.InstrumentEdit,
        action=actions.edit,
    ),
    Command(
        "instrument delist",
        "cancel its orders and remove it",
        f"DELETE {_INSTRUMENT}",
        show=sentence("delisted {symbol}"),
    ),
    Command("venue show", "show its state, and where gapless.toml disagrees", "GET /v1/venue"),
    Command("venue set", "change its mode or withdrawals", "PATCH /v1/venue", requests.VenueEdit, action=actions.edit),
    _mode("halt", "halt every instrument", "halted"),
    _mode("cancel-only", "take only cancels", "cancel-only"),
    _mode("open", "end either", "open"),
    Command("calendar list", "list the dates", "GET /v1/calendar", show=table("date", "schedule", "open", "hours")),
    Command("calendar holiday", "stay closed on a date", "POST /v1/calendar/{date}/holiday", calendar.DateEdit),
    Command("calendar hours", "give a date its own hours", "POST /v1/calendar/{date}/hours", calendar.NewHours),
    Command("calendar reset", "undo either", "POST /v1/calendar/{date}/reset", calendar.DateEdit),
    Command("day end", "expire day orders and end the session", "POST /v1/day/end", show=sentence("day {day} ended")),
    Command("day start", "start the next day", "POST /v1/day/start", show=sentence("day {day} is session {session}")),
    Command("clock advance", "move it forward", "POST /v1/clock/advance", requests.Advance, sentence("it is {time}")),
    Command(
        "events",
        "list fills, fees and transfers",
        "GET /v1/events",
        requests.EventsQuery,
        action=actions.history,
        add_options=actions.history_options,
    ),
    Command(
        "changes",
        "list who changed what",
        "GET /v1/changes",
        requests.HistoryQuery,
        action=actions.history,
        add_options=actions.history_options,
    ),
    _search(
        "orders",
        "orders, with what became of them",
        past.OrderSearch,
        "id client_id symbol side price quantity filled status reason",
    ),
    _search("fills", "fills", past.FillSearch, "trade order symbol side quantity price fee tax busted"),
    _search("transfers", "deposits and withdrawals", past.TransferSearch, "type asset amount id actor trade"),
    Command(
        "staff add",
        "make a token, which is printed this once",
        "POST /v1/staff",
        staff.NewStaff,
        sentence("{token}"),
    ),
    Command("staff list", "list the staff", "GET /v1/staff", show=table("name", "rights", "added_by", "revoked")),
    Command("staff revoke", "revoke a token", "DELETE /v1/staff/{member}", show=sentence("revoked {name}")),
    Command("openapi", "print the API's description", "GET /openapi.json", show=partial(json.dumps, indent=2)),
]
