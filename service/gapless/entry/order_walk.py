"""A walk over an account's open orders in short steps, between which they may change."""

from typing import Final, cast, final

from mypy_extensions import i64

from gapless.domain.account import Account
from gapless.domain.order import Order

STEP_SLOTS: Final = 16_384  # of the account's table of orders


@final
class OrderWalk:
    def __init__(self, account: Account) -> None:
        self.account = account
        self.slot: i64 = 0
        self.bits: i64 = 0
        self.is_done = False

    def starts_over(self) -> bool:
        """Whether the next step does, since a rebuild of the table has moved every order."""
        return self.account.orders.bits != self.bits

    def step(self) -> list[Order]:
        table = self.account.orders
        first = i64(0) if self.starts_over() else self.slot
        self.slot, self.bits = min(first + STEP_SLOTS, i64(len(table.buckets))), table.bits
        self.is_done = self.slot == len(table.buckets)
        return cast("list[Order]", table.entries_in(first, self.slot))
