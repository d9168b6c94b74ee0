"""Rare events, as JSON so that they can gain fields. The same change is the command and, if valid, the report.

Prices count their instrument's last decimal, amounts the asset's smallest unit, and rates parts per million.
Assets, instruments and accounts are numbered from 1 without holes; the next number creates one.
A new field needs a default that stored changes can take, and a new JOURNAL_VERSION.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from gapless.domain import kinds, limits
from gapless_protocol import codes
from gapless_protocol.text import BLANK_FIRM

Price = Annotated[int, Meta(ge=0, le=codes.MAX_PRICE)]
Share = Annotated[int, Meta(ge=0, le=limits.PARTS)]
MakerRate = Annotated[int, Meta(ge=-limits.MAX_FEE_RATE, le=limits.MAX_FEE_RATE)]
Rate = Annotated[int, Meta(ge=0, le=limits.MAX_FEE_RATE)]
Count = Annotated[int, Meta(ge=0, le=limits.MAX_COUNT)]
Decimals = Annotated[int, Meta(ge=0, le=limits.MAX_DECIMALS)]
Number = Annotated[int, Meta(ge=0, lt=2**32)]
Text = Annotated[str, Meta(max_length=64)]
# It stays text in a URL, a command line and a spreadsheet. No name has a colon, so those of firms' streams are free.
ACCOUNT_NAME = r"^[A-Za-z0-9_][A-Za-z0-9._+@'|=-]{0,63}\Z"
Session = Annotated[str, Meta(pattern=r"^[0-9A-Z]{10}\Z")]
Phase = Literal["trading", "halted", "opening", "closing", "reopening", "closed"]
Mode = Literal["open", "cancel-only", "halted"]
DayStage = Literal["", "closing", "ending", "carrying"]
KeyKind = Literal["ouch", "fix", "web"]
ActionStage = Literal["balances", "orders"]
SelfTrade = Literal["allow", "cancel-newest", "cancel-oldest", "cancel-both", "decrement"]

PHASES: dict[Phase, int] = {
    "trading": kinds.TRADING,
    "halted": kinds.HALTED,
    "opening": kinds.OPENING,
    "closing": kinds.CLOSING,
    "reopening": kinds.REOPENING,
    "closed": kinds.CLOSED,
}
SELF_TRADE: dict[SelfTrade, int] = {
    "allow": codes.ALLOW_SELF_TRADE,
    "cancel-newest": codes.CANCEL_NEWEST,
    "cancel-oldest": codes.CANCEL_OLDEST,
    "cancel-both": codes.CANCEL_BOTH,
    "decrement": codes.DECREMENT_BOTH,
}


class Change(Struct, frozen=True, kw_only=True):
    """Journals store each subclass's tag, so a tag never changes."""

    actor: Text = ""  # who made it


class AssetSet(Change, tag="AssetSet", frozen=True):
    asset: Number
    name: Annotated[str, Meta(pattern=r"^[A-Z0-9][A-Z0-9._-]{0,19}\Z")]
    decimals: Decimals
    listed: bool = True  # a delisted asset can be withdrawn, but not deposited


class InstrumentSet(Change, tag="InstrumentSet", frozen=True):
    instrument: Number
    symbol: Annotated[str, Meta(pattern=r"^[A-Z0-9][A-Z0-9./_-]{0,19}\Z")]
    base: Number
    quote: Number
    tick: Annotated[int, Meta(ge=1, le=codes.MAX_PRICE)]
    lot: Annotated[int, Meta(ge=1)]
    collar: Share = 100_000
    band: Share = 0
    volatility: Share = 0
    pause_s: Annotated[int, Meta(ge=1, le=limits.MAX_LIFETIME_S)] = 120
    maker_rate: MakerRate = 0
    taker_rate: Rate = 0
    par_value: Price = 0
    providers: Annotated[tuple[Number, ...], Meta(max_length=limits.MAX_PROVIDERS)] = ()
    listed: bool = True  # delisting cancels its orders, is final, and frees the symbol
    # For OUCH and ITCH, in place of a symbol of more than 8 characters.
    code: Annotated[str, Meta(pattern=r"^([A-Z0-9][A-Z0-9./_-]{0,7})?\Z")] = ""
    price_decimals: Decimals = codes.PRICE_DECIMALS
    max_quantity: Annotated[int, Meta(ge=1, le=codes.MAX_LOTS)] = codes.MAX_QUANTITY  # lots in one order
    # A price and the tick from there up, in rising order. `tick` holds below the first.
    tick_table: Annotated[tuple[tuple[Price, Price], ...], Meta(max_length=limits.MAX_TICK_ROWS - 1)] = ()
    daily_limit: Share = 0
    min_value: int = 0  # of an order, in the quote asset
    tax_rate: Rate = 0  # on the value of each sale
    tax_account: Number = kinds.FEE_ACCOUNT


class AccountSet(Change, tag="AccountSet", frozen=True):
    """A limit of 0 is no limit."""

    account: Number
    name: Annotated[str, Meta(pattern=ACCOUNT_NAME)]  # unique in any letter case
    external_id: Text = ""
    max_quantity: Count = 0
    max_value: Count = 0  # of an order, given without an asset; in 0.0001 of `max_value_asset`
    max_open_orders: Annotated[int, Meta(ge=1, le=limits.MAX_OPEN_ORDERS)] = limits.DEFAULT_ACCOUNT_OPEN_ORDERS
    max_rate: Annotated[int, Meta(ge=0, le=10**8)] = 0  # new orders and replaces a second
    self_trade: SelfTrade = "allow"
    cancel_on_disconnect: bool = False
    blocked: bool = False  # the kill switch: cancels its orders and rejects new ones
    suspended: bool = False  # blocked, and logged out too
    max_value_asset: Number = 0  # the only quote asset when `max_value` was set; 0 for that of the first instrument
    # Of an order, for each quote asset that was named: its number, and an amount.
    max_values: Annotated[tuple[tuple[Number, int], ...], Meta(max_length=limits.MAX_VALUE_LIMITS)] = ()
    firm: Number = 0  # the account whose firm keys cover this one
    closed: bool = False  # suspended, and it takes no deposit
    password_version: int | UnsetType = UNSET  # of the built-in account service's credential; no older one is valid
    maker_rate: MakerRate | UnsetType = UNSET  # in place of each instrument's
    taker_rate: Rate | UnsetType = UNSET


class KeySet(Change, tag="KeySet", frozen=True):
    """One more way into an account. Its secret is kept elsewhere. An account's keys are numbered from 2."""

    account: Number
    key: Annotated[int, Meta(ge=2, le=limits.LAST_KEY)]
    # No other key or account has it, in any letter case.
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9.:_-]{0,63}\Z")]
    kind: KeyKind
    read_only: bool = False
    # From which it may log in, such as 10.0.0.0/8; none means any.
    networks: Annotated[tuple[Annotated[str, Meta(max_length=43)], ...], Meta(max_length=limits.MAX_NETWORKS)] = ()
    cancel_on_disconnect: bool = False
    revoked: bool = False  # it ends the key's sessions, and is final
    for_firm: bool = False  # it follows, or trades for, the accounts whose firm is this account
    firm: Number = 0  # if not 0, it has no secret: it is the stream on which that firm's keys trade here


class Transfer(Change, tag="Transfer", frozen=True):
    """A deposit, or with a negative amount a withdrawal."""

    id: Annotated[str, Meta(min_length=1, max_length=128)]
    account: Number
    asset: Number
    amount: int
    unless_suspended: bool | UnsetType = UNSET


class CreditSet(Change, tag="CreditSet", frozen=True):
    """How far below zero that balance may go. Like a transfer, it belongs to partition 0."""

    account: Number
    asset: Number
    amount: int


class ReferenceSet(Change, tag="ReferenceSet", frozen=True):
    instrument: Number
    price: Price


class PhaseSet(Change, tag="PhaseSet", frozen=True):
    instrument: Number
    phase: Phase
    reason: Annotated[str, Meta(pattern=r"^[A-Z0-9]{0,4}\Z")] = ""  # ITCH's code
    until_ns: Annotated[int, Meta(ge=0, lt=2**62 - 1)] = 0  # if not 0, when the auction crosses by itself
    by_operator: bool | UnsetType = UNSET

    def yields_to_schedule(self) -> bool:
        """An operator's choice holds until the next step. The engine ends a pause with trading, whatever the hour."""
        if self.by_operator is UNSET:  # made by the engine, or stored by 0.1.0
            return self.actor in ("", "(schedule)") or (self.actor, self.phase) == ("engine", "trading")
        return not self.by_operator


class VenueSet(Change, tag="VenueSet", frozen=True):
    mode: Mode = "open"
    withdrawals: bool = True
    after_loss: bool | UnsetType = UNSET

    def is_after_loss(self) -> bool:
        """Whether this is the freeze with which an engine starts when its journal has lost its newest records."""
        if self.after_loss is UNSET:  # stored by 0.1.0
            return (self.actor, self.mode, self.withdrawals) == ("restore", "halted", False)
        return self.after_loss


Record = AssetSet | InstrumentSet | AccountSet | KeySet | VenueSet


class Edit(Change, tag="Edit", frozen=True):
    """Sets only the named fields of a record that exists. It is reported as the whole record that results."""

    record: Record
    fields: tuple[str, ...]


class PhaseStep(Change, tag="PhaseStep", frozen=True):
    """Reported as its PhaseSet. It is refused if the instrument has meanwhile gone to a phase that is not listed."""

    change: PhaseSet
    from_phases: tuple[Phase, ...]


class DayEnded(Change, tag="DayEnded", frozen=True):
    pass


class DayStarted(Change, tag="DayStarted", frozen=True):
    session: Session


class OrdersCanceled(Change, tag="OrdersCanceled", frozen=True):
    """The operator cancels the orders that match; 0 matches all."""

    account: Number = 0
    instrument: Number = 0
    ref: Number = 0
    key: Annotated[int, Meta(ge=0, le=limits.LAST_KEY)] = 0  # whose `ref` it is
    lifelong_id: Count = 0  # in place of a ref


class CorporateAction(Change, tag="CorporateAction", frozen=True):
    """A split into `new` units for `old`; with both at 1, a dividend.

    `cash` smallest units of `cash_asset` are paid for each `per` of the asset: in a split, for fractions only.
    """

    id: Annotated[str, Meta(pattern=r"^[ -~]{1,64}\Z")]
    asset: Number
    new: Annotated[int, Meta(ge=1, le=limits.MAX_SPLIT_RATIO)] = 1
    old: Annotated[int, Meta(ge=1, le=limits.MAX_SPLIT_RATIO)] = 1
    cash_asset: Number = 0
    cash: int = 0
    per: int = 1

    def is_split(self) -> bool:
        return self.new != self.old

    def first_stage(self) -> ActionStage:
        return "orders" if self.new < self.old else "balances"


class ActionFinished(Change, tag="ActionFinished", frozen=True):
    """From here on the prices of the asset's instruments are the adjusted ones."""

    action: CorporateAction
    holders: int
    paid: int


class ActionHeard(Change, tag="ActionHeard", frozen=True):
    """Its gateway checked all later orders knowing of the ActionFinished that was report `seq`."""

    seq: Count


class BustedFill(Struct, frozen=True, array_like=True):
    """The amounts are what the fill changed the account's totals by."""

    account: Number
    key: Number
    ref: Number
    order_id: Count
    client_id: Text
    side: int
    quote_amount: int
    base_amount: int
    fee: int
    tax: int
    filled: Count  # these two are the order's sums, with this fill
    value: int


class BustedOrder(Struct, frozen=True, array_like=True):
    """As it is before a bust. The engine knows an open one itself, and then `ending` and the rest are 0."""

    order_id: Count
    ending: Annotated[int, Meta(ge=0, le=255)] = 0
    client_id: Text = ""
    quantity: Count = 0
    filled: Count = 0
    value: int = 0


class DayTrades(Struct, frozen=True, array_like=True):
    """As the feed's lookups have them."""

    last_price: int = 0
    last_shares: int = 0
    last_time: int = 0
    volume: int = 0
    open_price: int = 0
    high_price: int = 0
    low_price: int = 0


class TradeBusted(Change, tag="TradeBusted", frozen=True):
    """Undoes the trade whose first fill is report `seq`. The engine keeps no trades, so this says all about it."""

    match: Count
    seq: Count
    instrument: Number
    price: Price
    quantity: Count
    fills: tuple[BustedFill, BustedFill]
    fees: tuple[tuple[int, Number, int], ...]  # of each fee or tax: its report's kind, its account and its amount
    accept_debt: bool = False
    orders: tuple[BustedOrder, ...] = ()  # without this, one that has ended is reported as of its fill
    # For one of today's trades: the instrument's day without it, as far as the sender had read.
    day: DayTrades = DayTrades()
    last_price: Price = 0


class Noted(Change, tag="Noted", frozen=True):
    """Records what changed outside the journal, such as a password."""

    text: Annotated[str, Meta(max_length=160)]
    account: Number = 0
    # Unset, it is left out of the JSON, so that an older journal's notes are made again byte for byte.
    ends_sessions: bool | msgspec.UnsetType = msgspec.UNSET


class MemoSet(Change, tag="Remembered", frozen=True):
    """What the admin API must still know after a restart, such as the last moment of the schedule that it acted on."""

    key: Annotated[str, Meta(max_length=64)]
    text: Annotated[str, Meta(max_length=900)]


class Joined(Change, tag="Joined", frozen=True):
    """A source's first command."""

    role: Text
    address: Annotated[str, Meta(max_length=260)] = ""  # of a gateway's control link


class Retired(Change, tag="Retired", frozen=True):
    """A source has been gone for the grace time: its accounts are released and its commands refused."""

    source: Number


class TermStarted(Change, tag="TermStarted", frozen=True):
    term: Number
    identity: Annotated[str, Meta(pattern=r"^[0-9A-Z]{4}\Z")]
    partition: Number = 0
    partitions: Number = 1
    session: Session | None = None  # a new one, if clients may have heard what history has lost
    id_floor: Count = 0  # order and trade numbers go on above it
    version: Number = 1  # of the journal: what this term stores, and the rules by which it matches
    turn_reports: Annotated[int, Meta(ge=4, le=limits.TURN_REPORTS)] = limits.TURN_REPORTS


class ClockStepped(Change, tag="ClockStepped", frozen=True):
    """The host's clock has jumped. Reports follow it from here on, and lifetimes and auctions keep their lengths."""

    step_ns: int


class Deferral(Change, frozen=True):
    """The engine's record of work that takes more than one turn; see gapless.domain.backlog."""


class CancelDeferred(Deferral, tag="CancelDeferred", frozen=True):
    """The orders through `last_order_id` that match are to be cancelled; 0 matches all."""

    reason: int
    last_order_id: int
    account: Number = 0
    instrument: Number = 0
    group: int = 0
    side: int = 0
    firm: int = BLANK_FIRM
    only: Literal["", "day", "cross", "immediate"] = ""
    key: int = -1  # of the account; -1 matches all


class CancelsFinished(Deferral, tag="CancelsFinished", frozen=True):
    """Ends each CancelDeferred with this `account`, up to report `through_seq`."""

    account: Number
    through_seq: int


class MatchingDeferred(Deferral, tag="MatchingDeferred", frozen=True):
    """The fields are those of gapless.engine.book.Book."""

    instrument: Number
    is_busy: bool = True
    started_id: int = 0
    traded: tuple[int, int] = (0, 0)
    next_phases: tuple[PhaseSet, ...] = ()
    cross: tuple[int, int, int] = (0, 0, 0)


class DayRollDeferred(Deferral, tag="DayRollDeferred", frozen=True):
    """The fields are those of gapless.engine.days.Days."""

    stage: DayStage = ""
    ended: DayEnded | None = None
    started: DayStarted | None = None
    account: Number = 0
    carried: int = 0


class ActionDeferred(Deferral, tag="ActionDeferred", frozen=True):
    """How far a split or dividend has come. Orders after `last_order_id` are those that it has restated."""

    action: CorporateAction
    stage: ActionStage
    last_order_id: int
    supply_left: int  # the sum of the balances from `account` on
    account: Number = 1
    holders: int = 0
    paid: int = 0
    rounding: int = 0  # see gapless.domain.adjustments.entitlement


class Throttled(Deferral, tag="Throttled", frozen=True):
    """While it is on, a batch has no budget but what its commands bring."""

    on: bool


class DiskSpace(Deferral, tag="DiskSpace", frozen=True):
    """On a low disk each account may cause `pace` reports a second. On a full one, orders and matching wait."""

    pace: int = 0
    is_full: bool = False


class Refused(Change, tag="Refused", frozen=True):
    """The answer to a change or an attach that took no effect."""

    reason: str
    code: Literal["invalid", "repeated", "owned", "ended"] = "invalid"  # a repeated transfer was applied before


AnyDeferral = (
    CancelDeferred | CancelsFinished | MatchingDeferred | DayRollDeferred | ActionDeferred | Throttled | DiskSpace
)
AnyChange = (
    AssetSet
    | InstrumentSet
    | AccountSet
    | KeySet
    | Transfer
    | CreditSet
    | ReferenceSet
    | PhaseSet
    | VenueSet
    | Edit
    | PhaseStep
    | DayEnded
    | DayStarted
    | OrdersCanceled
    | CorporateAction
    | ActionFinished
    | ActionHeard
    | TradeBusted
    | Noted
    | MemoSet
    | Joined
    | Retired
    | TermStarted
    | ClockStepped
    | AnyDeferral
    | Refused
)
_decoder: msgspec.json.Decoder[AnyChange] = msgspec.json.Decoder(AnyChange)


def encode(change: Change) -> bytes:
    return msgspec.json.encode(change)


def decode(json: bytes) -> Change:
    """Raises msgspec.DecodeError, naming the field, if a value is out of bounds."""
    return _decoder.decode(json)
