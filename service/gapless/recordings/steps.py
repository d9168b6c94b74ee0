"""One recorded event, whatever file it came from."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from gapless.domain.changes import Phase
from gapless_protocol import codes
from gapless_protocol.amounts import to_decimal
from gapless_protocol.client.orders import EPOCH

# Actions. The first seven are numbered as LOBSTER numbers them.
ADD: Final = 1
REDUCE: Final = 2
DELETE: Final = 3
FILL: Final = 4
HIDDEN_TRADE: Final = 5
CROSS: Final = 6
PHASE: Final = 7
REPLACE: Final = 8
NAMES: Final = ("", "add", "reduce", "delete", "fill", "hidden_trade", "cross", "phase", "replace")

HALF_DAY_NS: Final = 43_200_000_000_000


@final
@mypyc_attr(acyclic=True)
class Listing:
    """A symbol that may be replayed."""

    def __init__(self, number: i64, symbol: str, price_decimals: i64) -> None:
        self.number = number
        self.symbol = symbol
        self.price_decimals = price_decimals

    def price_units(self, recorded: i64, decimals: i64) -> i64:
        """A recorded price in this listing's decimals; -1 if it has no such price."""
        if decimals == self.price_decimals:
            return recorded if recorded <= codes.MAX_PRICE else i64(-1)
        units, rest = divmod(int(recorded) * 10 ** int(self.price_decimals), 10 ** int(decimals))
        return i64(-1 if rest or units > codes.MAX_PRICE else units)


@final
@mypyc_attr(acyclic=True)
class Step:
    """Playing it fills in the side, price and shares that ITCH leaves out."""

    def __init__(
        self, listing: Listing, time_ns: i64, action: i64, ref: i64, shares: i64, price: i64, side: i64
    ) -> None:
        self.listing = listing
        self.time_ns = time_ns  # since the recording's midnight
        self.epoch_ns: i64 = 0  # since 1970, once it is played on a clock
        self.action = action
        self.ref = ref
        self.shares = shares
        self.price_units = price  # 0 if the file does not say
        self.side_code = side  # of the resting order; 0 if the file does not say
        self.new_ref: i64 = 0
        self.cross: i64 = 0  # its type
        self.phase: Phase = "trading"  # the new one
        self.may_cross = True  # if not, an add that crosses outside an auction shows that the file lacks a delete

    @property
    def kind(self) -> str:
        return NAMES[self.action]

    @property
    def symbol(self) -> str:
        return self.listing.symbol

    @property
    def side(self) -> str | None:
        return None if self.side_code == 0 else "buy" if self.side_code == codes.BUY else "sell"

    @property
    def price(self) -> Decimal | None:
        return to_decimal(self.price_units, self.listing.price_decimals) if self.price_units > 0 else None

    @property
    def time(self) -> datetime:
        """In UTC."""
        return EPOCH + timedelta(microseconds=int(self.epoch_ns) // 1000)

    def is_trade(self) -> bool:
        return FILL <= self.action <= CROSS

    def __repr__(self) -> str:
        terms = self.phase if self.action == PHASE else f"{self.side or 'either side'} {self.shares} at {self.price}"
        return f"<Recorded {self.kind} in {self.symbol}: {terms}>"
