"""What the API takes. These types check each request, and give the OpenAPI description and the CLI's options."""

import re
from typing import Annotated, Literal

from msgspec import UNSET, UnsetType

from gapless.config.admin import InstrumentControls, InstrumentSettings, decimal
from gapless.config.fields import Section, doc
from gapless.domain import changes, limits
from gapless_protocol import codes

OPENING_BATCH = "opening"
MAX_ADVANCE_DAYS = 100
MAX_PAGE = 10_000
MAX_FILE_BYTES = 1 << 26
LOGIN = re.compile(changes.ACCOUNT_NAME)
LOGIN_RULE = "up to 64 ASCII letters, digits and ._+@'|=-, starting with a letter, a digit or _"
Login = Annotated[str, doc(f"such as an e-mail address: {LOGIN_RULE}", pattern=LOGIN.pattern)]
LongId = Annotated[
    str,
    doc(
        "your own id for the account: up to 64 printable characters",
        pattern=r"^(?!\.\.?\Z)[^\x00-\x1f\x7f-\x9f]{0,64}\Z",
    ),
]
TransferId = Annotated[
    str, doc("1 to 128 printable ASCII characters; a repeat with the same id applies once", pattern=r"^[ -~]{1,128}\Z")
]
Password = Annotated[str, doc("1 to 10 ASCII characters; letter case is ignored")]
AccountName = Annotated[str, doc("only this account, by login or id")]
Symbol = Annotated[str, doc("only this instrument")]
Limit = Annotated[int, doc("the most items in a page", ge=1, le=MAX_PAGE)]
Reason = Annotated[str, doc("ITCH's code: up to 4 capitals and digits", pattern=r"^[A-Z0-9]{0,4}\Z")]
Providers = Annotated[tuple[str, ...], doc("accounts shown as liquidity providers", max_length=limits.MAX_PROVIDERS)]


class AccountEdit(Section, frozen=True, kw_only=True):
    """What is left out stays as it is."""

    id: LongId | UnsetType = UNSET
    max_quantity: Annotated[int, doc("lots in one order; 0 for no limit", ge=0, le=codes.MAX_LOTS)] | UnsetType = UNSET
    max_value: (
        Annotated[str, doc("of one order: [ASSET=]AMOUNT, with commas between assets; 0 for no limit", max_length=800)]
        | UnsetType
    ) = UNSET
    max_open_orders: Annotated[int, doc("orders open at once", ge=1, le=limits.MAX_OPEN_ORDERS)] | UnsetType = UNSET
    max_rate: Annotated[int, doc("orders and replaces a second; 0 for no limit", ge=0, le=10**8)] | UnsetType = UNSET
    maker_fee: Annotated[str, decimal('its own rate, such as "0.01%"; "" removes it')] | UnsetType = UNSET
    taker_fee: Annotated[str, decimal('its own rate, such as "0.05%"; "" removes it')] | UnsetType = UNSET
    credit: (
        Annotated[str, doc("how far below zero a balance may go: ASSET=AMOUNT, with commas between", max_length=8_000)]
        | UnsetType
    ) = UNSET
    self_trade: Annotated[changes.SelfTrade, doc("what happens when its own orders meet")] | UnsetType = UNSET
    cancel_on_disconnect: Annotated[bool, doc("cancel its orders when its connection ends")] | UnsetType = UNSET
    firm: Annotated[str, doc('the account whose firm keys cover this one; "" for none')] | UnsetType = UNSET
    blocked: Annotated[bool, doc("the kill switch: cancel its orders and reject new ones")] | UnsetType = UNSET
    suspended: Annotated[bool, doc("block it, end its connection and refuse its logins")] | UnsetType = UNSET


class NewAccount(AccountEdit, frozen=True, kw_only=True):
    """Without a password it cannot log in, unless an account service of your own has one for it."""

    name: Login
    password: Password | UnsetType = UNSET


class NewPassword(Section, frozen=True):
    password: Password


class AccountsQuery(Section, frozen=True):
    after: Annotated[int, doc("the previous page's next", ge=0, le=limits.MAX_ACCOUNTS)] = 0
    limit: Limit = 1_000


class NewTransfer(Section, frozen=True):
    asset: Annotated[str, doc('its name, such as "USD"')]
    amount: Annotated[str, decimal('above zero, such as "1000.50"')] | int
    id: TransferId | None = None


class NewWithdrawal(NewTransfer, frozen=True):
    even_if_suspended: Annotated[bool, doc("withdraw although the account is suspended")] = False


class LoadQuery(Section, frozen=True):
    batch: Annotated[
        str,
        doc(
            "each balance is deposited once under this name: up to 32 letters, digits and ._-",
            pattern=r"^[A-Za-z0-9._-]{1,32}\Z",
        ),
    ] = OPENING_BATCH
    hash_cost: (
        Annotated[int, doc("a lower scrypt cost for plain passwords, until each first login", ge=4, le=17)] | UnsetType
    ) = UNSET
    create_accounts: Annotated[bool, doc("let a top-up create the accounts that it does not find")] = False
    dry_run: Annotated[bool, doc("check the file, and apply nothing")] = False


class AssetEdit(Section, frozen=True):
    listed: Annotated[bool, doc("a delisted asset can be withdrawn, but not deposited")]


class NewInstrument(InstrumentSettings, frozen=True, kw_only=True):
    providers: Providers | UnsetType = UNSET


class InstrumentEdit(InstrumentControls, frozen=True, kw_only=True):
    """What is left out stays as it is. Rates are text such as "0.001" or "0.1%"."""

    tick: Annotated[str, decimal("the price step")] | UnsetType = UNSET
    providers: Providers | UnsetType = UNSET


class NewPhase(Section, frozen=True):
    phase: changes.Phase
    reason: Reason = ""
    seconds: Annotated[int, doc("an auction crosses by itself after so long", ge=0, le=limits.MAX_LIFETIME_S)] = 0


class Halt(Section, frozen=True):
    reason: Reason = ""


class Resumption(Section, frozen=True):
    seconds: Annotated[int, doc("hold a reopening auction this long first", ge=0, le=limits.MAX_LIFETIME_S)] = 0


class VenueEdit(Section, frozen=True):
    mode: Annotated[changes.Mode, doc("for every instrument at once")] | UnsetType = UNSET
    withdrawals: Annotated[bool, doc("whether withdrawals are allowed")] | UnsetType = UNSET


class Advance(Section, frozen=True):
    seconds: Annotated[float, doc("how far to move", ge=0, le=MAX_ADVANCE_DAYS * 86_400)] | UnsetType = UNSET
    to: Annotated[str, doc("or where to: 2030-12-24T09:30, or 09:30 for the next such time")] | UnsetType = UNSET


class OrdersQuery(Section, frozen=True):
    account: AccountName | UnsetType = UNSET
    symbol: Symbol | UnsetType = UNSET
    after: Annotated[int, doc("the previous page's next", ge=0, lt=2**53)] = 0
    limit: Limit = 1_000


class Cancellation(Section, frozen=True):
    account: AccountName | UnsetType = UNSET
    symbol: Symbol | UnsetType = UNSET
    ref: Annotated[int, doc("only the account's order with this UserRefNum", ge=1, lt=2**32)] | UnsetType = UNSET
    lifelong_id: Annotated[int, doc("only the account's order with this id", ge=1, le=10**18)] | UnsetType = UNSET
    all: Annotated[bool, doc("every order of the venue")] = False


class HistoryQuery(Section, frozen=True):
    partition: Annotated[int, doc("whose history, if there are several", ge=0, le=15)] | UnsetType = UNSET
    after: Annotated[int, doc("start after this sequence number", ge=0, lt=2**62)] | UnsetType = UNSET
    stream: Annotated[str, doc("the stream that gave that number", pattern=r"^(\w{4}-[0-9]{1,9}-[0-9]{1,10})?\Z")] = ""
    account: AccountName | UnsetType = UNSET
    limit: Limit = 1_000
    wait_ms: Annotated[int, doc("how long to wait if there is nothing new", ge=0, le=50_000)] = 0


class EventsQuery(HistoryQuery, frozen=True):
    type: (
        Annotated[Literal["fill", "fee", "tax", "transfer", "bust", "adjustment"], doc("only this type")] | UnsetType
    ) = UNSET
