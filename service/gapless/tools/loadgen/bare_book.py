"""Drives the engine's book as book libraries are timed: with ready-made operations, and no balances or reports.

It is for bench/matching.py, and lives here because only code that is compiled with the book can call it natively.
"""

from typing import Final, cast, final

from librt.vecs import vec
from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.instrument import Instrument
from gapless.domain.order import Order
from gapless.domain.table import Pool, Table
from gapless.engine.book import Book
from gapless_protocol import codes

CELLS: Final = 4  # of an operation: ref, side or 0 for a cancel, quantity, price


@final
class BareBook:
    def __init__(self, instrument: Instrument, operations: list[int]) -> None:
        self.book: Final = Book(instrument)
        self.orders: Final = Table()
        self.pool: Final = Pool()
        self.cells = vec[i64](operations)
        self.volume: i64 = 0

    def run(self) -> None:
        cells = self.cells
        for at in range(i64(0), len(cells), CELLS):
            if cells[at + 1]:
                self._enter(cells[at], cells[at + 1], cells[at + 2], cells[at + 3])
            else:
                self._close(cast(Order, self.orders.get(cells[at])))

    def _enter(self, ref: i64, side: i64, left: i64, price: i64) -> None:
        opposite = self.book.opposite(side)
        while left and opposite.reaches(price):
            maker = opposite.first()
            quantity = min(left, maker.open)
            left -= quantity
            self.volume += quantity
            maker.set_size(maker.open - quantity, maker.shown - quantity)
            if maker.open == 0:
                self._close(maker)
        if left:
            order = cast(Order, self.pool.take()) if self.pool.count else _day_order()
            order.key, order.side, order.open, order.price = ref, side, left, price
            order.settle(kinds.RESTING)
            self.orders.add(order)
            self.book.add(order)

    def _close(self, order: Order) -> None:
        self.book.remove(order)
        self.orders.remove(order)
        self.pool.put(order)


def _day_order() -> Order:
    order = Order()
    order.time_in_force, order.display, order.cross = codes.DAY, codes.VISIBLE, codes.CONTINUOUS
    return order
