"""An instrument's price steps, which may grow with the price."""

from typing import final

from librt.vecs import vec
from mypy_extensions import i64


@final
class Ticks:
    """`first` holds from 0. Each row is a price and the tick from there up, and that price is a multiple of it."""

    def __init__(self, first: i64, rows: tuple[tuple[int, int], ...] = ()) -> None:
        self.first = first
        self.rows = rows
        self.starts = vec[i64]([row[0] for row in rows])
        self.steps = vec[i64]([row[1] for row in rows])

    def at(self, price: i64) -> i64:
        reached = self._reached(price)
        return self.steps[reached - 1] if reached else self.first

    def allows(self, price: i64) -> bool:
        return price % self.at(price) == 0

    def round_down(self, price: i64) -> i64:
        """To a price on the tick, or to 0."""
        return price - price % self.at(price)

    def round_up(self, price: i64) -> i64:
        rounded = price + -price % self.at(price)
        reached = self._reached(price)
        return min(rounded, self.starts[reached]) if reached < len(self.starts) else rounded

    def nearest(self, price: i64) -> i64:
        """The lower of two that are equally near."""
        below, above = self.round_down(price), self.round_up(price)
        return below if price - below <= above - price else above

    def _reached(self, price: i64) -> i64:
        """How many rows start at this price or below."""
        count: i64 = 0
        while count < len(self.starts) and self.starts[count] <= price:
            count += 1
        return count
