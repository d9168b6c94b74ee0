"""Searches of history, as the API takes and gives them. Times that it gives are UTC, and quantities count lots."""

from typing import Annotated, Generic, Literal, TypeVar

from msgspec import UNSET, Struct, UnsetType

from gapless.config.fields import Section, doc
from gapless.roles.admin.api.requests import AccountName, Symbol, TransferId

DEFAULT_PAGE = 100
MAX_PAGE = 1_000
Status = Literal["open", "filled", "canceled", "rejected"]
OrderId = Annotated[int, doc("only the order with this id", ge=1, lt=2**62)]
Item = TypeVar("Item", bound="Past")


class Search(Section, frozen=True, kw_only=True):
    account: AccountName | UnsetType = UNSET
    date: Annotated[str, doc("only this date, such as 2030-12-24, in the venue's time zone")] = ""
    since: Annotated[str, doc("from this date, or from a time such as 2030-12-24T09:30")] = ""
    until: Annotated[str, doc("up to the end of this date, or up to a time")] = ""
    before: Annotated[str, doc("the previous page's next", pattern=r"^([0-9]{1,18}(\.[0-9]{1,18}){0,15})?\Z")] = ""
    limit: Annotated[int, doc("the most items in a page", ge=1, le=MAX_PAGE)] = DEFAULT_PAGE


class OrderSearch(Search, frozen=True, kw_only=True):
    symbol: Symbol | UnsetType = UNSET
    id: OrderId | UnsetType = UNSET
    client_id: Annotated[str, doc("only orders that had this client id", min_length=1, max_length=64)] | UnsetType = (
        UNSET
    )
    status: Annotated[Status, doc("only orders that are so now")] | UnsetType = UNSET


class FillSearch(Search, frozen=True, kw_only=True):
    symbol: Symbol | UnsetType = UNSET
    order: OrderId | UnsetType = UNSET
    trade: Annotated[int, doc("only the two sides of this trade", ge=1, lt=2**62)] | UnsetType = UNSET


class TransferSearch(Search, frozen=True, kw_only=True):
    asset: Annotated[str, doc("only this asset")] | UnsetType = UNSET
    id: TransferId | UnsetType = UNSET


class Past(Struct):
    partition: int
    seq: int
    time: str
    account: str
    account_id: str


class PastOrder(Past):
    """`time` is when it came, and `updated` when it ended. A rejected order has no `id`."""

    id: int | None
    client_id: str
    ref: int
    symbol: str | None
    side: str | None
    type: Literal["limit", "market"] | None
    price: str | None
    stop_price: str | None
    immediate: bool
    appendage: Annotated[str, doc("its further options as OUCH has them, in hexadecimal")]
    quantity: int | None
    open: int
    filled: int
    filled_value: str
    status: Status
    reason: str
    updated: str | None
    lot: str | None  # in units of the base asset


class PastFill(Past):
    """One side of a trade. The two amounts are what the account's totals changed by, fee and tax included."""

    trade: int
    order: int
    symbol: str
    side: str
    quantity: int
    price: str
    liquidity: str  # maker, taker or auction
    base: str
    base_amount: str
    quote: str
    quote_amount: str
    fee: str
    busted: bool  # if so, its reversal is among the transfers
    tax: str
    lot: str  # in units of the base asset


class PastTransfer(Past):
    """Money that came or went other than by a trade."""

    type: str
    id: str
    asset: str
    amount: str
    actor: str
    trade: int | None  # that a bust undid


class PastPage(Struct, Generic[Item]):
    """Newest first. Ask again with `before` = `next` until that is null; a page may be short or empty before then.

    The search has gone back to the time `reached`. `pruned` says that it ended where stored history begins.
    """

    items: list[Item]
    next: str | None
    reached: str | None
    pruned: bool
