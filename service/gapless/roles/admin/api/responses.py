"""What the API gives. Amounts, prices and rates are decimal strings; quantities count lots."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from gapless.domain import changes


class Error(Struct):
    error: str


class OrderEntry(Struct):
    """Of the gateway that these settings describe."""

    port: int
    fix_port: int | None
    tls: bool
    partition_port_step: int


class Venue(Struct):
    """`notes` says where gapless.toml and the journal disagree."""

    sandbox: bool
    seq: int
    day: int
    day_open: bool
    session: str
    mode: changes.Mode
    withdrawals: bool
    timezone: str
    time: str
    accounts: int
    next_step: str | None
    notes: list[str]
    order_entry: OrderEntry


class Asset(Struct):
    """`supply` is deposits less withdrawals."""

    name: str
    decimals: int
    listed: bool
    supply: str


class Indicative(Struct):
    price: str
    paired: int
    imbalance: int


class Instrument(Struct):
    """`code` is its name in OUCH and ITCH. `partition` is there if the exchange has several."""

    symbol: str
    base: str
    quote: str
    tick: str
    lot: str
    phase: changes.Phase
    reason: str
    reference: str
    last_price: str
    volume: int
    maker_fee: str
    taker_fee: str
    band: str
    volatility: str
    pause_s: int
    collar: str
    par_value: str
    providers: list[str]
    code: str
    price_decimals: int
    max_price: str
    max_quantity: int
    tick_table: str
    daily_limit: str
    lower_limit: str
    upper_limit: str
    min_value: str
    sales_tax: str
    tax_account: str
    indicative: Indicative | None
    partition: int | UnsetType = UNSET


class Account(Struct):
    name: str
    id: str
    number: int
    connected: bool
    open_orders: int
    max_quantity: int
    max_value: str
    max_open_orders: int
    max_rate: int
    maker_fee: str
    taker_fee: str
    credit: str
    self_trade: changes.SelfTrade
    cancel_on_disconnect: bool
    blocked: bool
    suspended: bool
    closed: bool
    firm: str


class Accounts(Struct):
    """`next` is null on the last page."""

    accounts: list[Account]
    next: int | None


class Balance(Struct):
    total: str
    held: str
    available: str


class Transferred(Struct):
    """`repeated` means that it had been applied before, and was not applied again."""

    id: str
    repeated: bool


class Loaded(Struct):
    """`hash_cost` is the scrypt cost given to the file's plain passwords, if that is below the configured one.

    `sums` has the new deposits of each asset.
    """

    new_accounts: int
    known_accounts: int
    new_deposits: int
    repeated_deposits: int
    hash_cost: int | None
    applied: bool
    sums: dict[str, str]


class Order(Struct):
    account: str
    ref: int
    order_id: int
    client_id: str
    symbol: str
    side: Literal["buy", "sell"]
    price: str
    open: int
    shown: int
    done: int
    stop_price: str | None
    until_canceled: bool
    lifelong_id: int
    key: int  # 0 for the account's own login, 1 for its side session
    filled: int  # over its whole life
    average_price: str | None


class Orders(Struct):
    """`next` is null on the last page."""

    orders: list[Order]
    next: int | None


class Canceled(Struct):
    canceled: int


class Event(Struct, tag=str.lower):
    seq: int
    time: str
    account: str
    account_id: str


class Fill(Event):
    """One side of a trade. The two amounts are what the account's totals changed by, fee and tax included."""

    match: int
    symbol: str
    side: Literal["buy", "sell"]
    ref: int
    order_id: int
    quantity: int
    price: str
    liquidity: str
    base: str
    base_amount: str
    quote: str
    quote_amount: str
    fee: str
    tax: str
    lifelong_id: int


class Bust(Event):
    """One side of a trade that was undone. The amounts, the fee and the tax are the opposite of its fill's."""

    match: int
    symbol: str
    side: Literal["buy", "sell"]
    quantity: int
    price: str
    base: str
    base_amount: str
    quote: str
    quote_amount: str
    fee: str
    tax: str


class Adjustment(Event):
    """What a split or a dividend changed the account's totals by. `cause` is split, dividend or rounding."""

    id: str
    cause: str
    asset: str
    amount: str
    currency: str | None
    cash: str


class Fee(Event):
    """What the fee account got from a trade: both sides' fees, less a rebate."""

    match: int
    symbol: str
    asset: str
    amount: str


class Tax(Fee):
    """What the tax account got from a sale."""


class Transfer(Event):
    """A deposit, or with a negative amount a withdrawal."""

    id: str
    asset: str
    amount: str
    actor: str


class Change(Struct):
    seq: int
    time: str
    actor: str
    action: str
    subject: str
    values: dict[str, Any]


class Page(Struct):
    """Ask again with `after` = `next` and this `stream`. A page may be empty before `next` reaches `head`."""

    stream: str
    next: int
    head: int


class Events(Page):
    events: list[Fill | Bust | Adjustment | Fee | Tax | Transfer]


class Changes(Page):
    changes: list[Change]
