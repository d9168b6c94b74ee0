"""A walk over an account's open orders in short steps, between which they may change."""

from typing import Final, cast, final

from mypy_extensions import i64

from gapless.domain.order import Order
from gapless.domain.table import Table

STEP_SLOTS: Final = 16_384  # of the account's table of orders


@final
class OrderWalk:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.slot: i64 = 0
        self.bits: i64 = 0
        self.is_done = False

    def starts_over(self) -> bool:
        """Whether the next step does, since the table has a new size and every order has a new slot."""
        return self.table.bits != self.bits

    def step(self, slots: i64 = 0) -> list[Order]:
        table, slots = self.table, slots or STEP_SLOTS
        if table.unmoved:
            table.move_on(slots)
            return []
        first = i64(0) if self.starts_over() else self.slot
        self.slot, self.bits = min(first + slots, i64(len(table.buckets))), table.bits
        self.is_done = self.slot == len(table.buckets)
        return cast("list[Order]", table.entries_in(first, self.slot))
