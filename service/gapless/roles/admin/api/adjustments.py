"""What the calls for splits, dividends and busts take and give."""

from typing import Annotated

from msgspec import UNSET, Struct, UnsetType

from gapless.config.admin import decimal
from gapless.config.fields import Section, doc
from gapless.domain import limits

ActionId = Annotated[
    str, doc("1 to 64 printable ASCII characters; a repeat with the same id applies once", pattern=r"^[ -~]{1,64}\Z")
]
Currency = Annotated[str, doc("the asset that the cash is in, if its instruments have several quote assets")]


class NewSplit(Section, frozen=True):
    new: Annotated[int, doc("this many new units...", ge=1, le=limits.MAX_SPLIT_RATIO)]
    old: Annotated[int, doc("...for this many old ones", ge=1, le=limits.MAX_SPLIT_RATIO)]
    price: (
        Annotated[str, decimal("of one new unit, to pay for fractions; by default the last price, adjusted")]
        | UnsetType
    ) = UNSET
    currency: Currency | UnsetType = UNSET
    id: ActionId | None = None


class NewDividend(Section, frozen=True):
    amount: Annotated[str, decimal('for each whole unit of the asset, such as "0.2475"')] | int
    currency: Currency | UnsetType = UNSET
    id: ActionId | None = None


class Action(Struct):
    """`cash` has come into the venue for all holders together. The `halted` instruments wait for `resume`."""

    id: str
    repeated: bool
    asset: str
    holders: int
    cash: str
    currency: str | None
    halted: list[str]


class NewBust(Section, frozen=True):
    accept_debt: Annotated[bool, doc("bust it even if that leaves an account below zero")] = False
    partition: Annotated[int, doc("whose trade it is, if there are several", ge=0, le=15)] | UnsetType = UNSET


class BustResult(Struct):
    """`repeated` means that it had been busted before. Its terms are then left out."""

    trade: int
    repeated: bool
    symbol: str | UnsetType = UNSET
    price: str | UnsetType = UNSET
    quantity: int | UnsetType = UNSET
    buyer: str | UnsetType = UNSET
    seller: str | UnsetType = UNSET
    lot: str | UnsetType = UNSET  # what `quantity` counts, in units of the base asset
