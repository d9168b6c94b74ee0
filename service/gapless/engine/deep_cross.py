"""The few price levels that decide a cross of very many.

To take a million levels from their heaps in order would stop the engine for long. A few passes over them in no order
find where supply meets demand, and only the levels around that point can give the price.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from gapless.engine.book import Book, Side
from gapless_protocol import codes

NEIGHBOURS: Final = 64  # levels on each side of that point
DIGIT_BITS: Final = 16  # a price has two such digits
DIGITS: Final = 1 << DIGIT_BITS

Levels = list[tuple[int, int]]  # price and quantity, best first


@final
class Steps:
    """Each level of a side raises supply less demand by its quantity: an ask from its price up, a bid from the next."""

    def __init__(self, side: Side, limit: i64) -> None:
        self.side = side
        self.last_key = side.rank(limit) + 1
        self.count: i64 = 0
        self.total: i64 = 0
        self.counts = vec[i64]([0] * DIGITS)  # by the high digit of a step's price
        self.quantities = vec[i64]([0] * DIGITS)
        for index in range(len(side.keys)):
            if side.keys[index] <= self.last_key:
                high, quantity = self._price(index) >> DIGIT_BITS, side.heap[index].open
                self.counts[high] += 1
                self.quantities[high] += quantity
                self.count += 1
                self.total += quantity

    def add_low_digits(self, high: i64, counts: vec[i64], quantities: vec[i64]) -> None:
        for index in range(len(self.side.keys)):
            price = self._price(index)
            if price >> DIGIT_BITS == high and self.side.keys[index] <= self.last_key:
                counts[price & (DIGITS - 1)] += 1
                quantities[price & (DIGITS - 1)] += self.side.heap[index].open

    def between(self, low: i64, high: i64) -> tuple[Levels, i64, i64]:
        """The steps from `low` through `high`, and the quantities of those below and above."""
        found: Levels = []
        below: i64 = 0
        above = self.total
        for digit in range(low >> DIGIT_BITS):
            below += self.quantities[digit]
        for index in range(len(self.side.keys)):
            price = self._price(index)
            if low >> DIGIT_BITS << DIGIT_BITS <= price <= high and self.side.keys[index] <= self.last_key:
                quantity = self.side.heap[index].open
                if price < low:
                    below += quantity
                else:
                    found.append((price, quantity))
                    above -= quantity
        return found, below, above - below

    def _price(self, index: i64) -> i64:
        rank = self.side.keys[index] >> 1
        return codes.MARKET_PRICE - rank + 1 if self.side.highest_first else rank


def deciding_levels(book: Book) -> tuple[Levels, Levels, i64]:
    """Bids, asks, and how many levels were looked at. Those that trade at any of these prices count as one."""
    bids, asks = Steps(book.bids, book.asks.first().price), Steps(book.asks, book.bids.first().price)
    count = bids.count + asks.count
    rank = _reaching(bids, asks, bids.total, by_count=False)[1]
    low = _reaching(bids, asks, max(rank - NEIGHBOURS, 1), by_count=True)[0]
    high = _reaching(bids, asks, min(rank + NEIGHBOURS, count), by_count=True)[0]
    bid_steps, _, above = bids.between(low, high)
    ask_levels, below, _ = asks.between(low, high)
    bid_levels = [(price - 1, quantity) for price, quantity in bid_steps]
    bid_levels += [(int(high), int(above))] if above else []
    ask_levels += [(int(low - 1), int(below))] if below else []
    return sorted(bid_levels, reverse=True), sorted(ask_levels), count


def _reaching(bids: Steps, asks: Steps, wanted: i64, by_count: bool) -> tuple[i64, i64]:
    """The lowest price through which the steps sum to `wanted`, and how many steps lie below it."""
    high: i64 = 0
    below: i64 = 0
    while True:
        count = bids.counts[high] + asks.counts[high]
        summed = count if by_count else bids.quantities[high] + asks.quantities[high]
        if summed >= wanted:
            break
        wanted, below, high = wanted - summed, below + count, high + 1
    counts, quantities = vec[i64]([0] * DIGITS), vec[i64]([0] * DIGITS)
    bids.add_low_digits(high, counts, quantities)
    asks.add_low_digits(high, counts, quantities)
    sums = counts if by_count else quantities
    low: i64 = 0
    while sums[low] < wanted:
        wanted, below, low = wanted - sums[low], below + counts[low], low + 1
    return high << DIGIT_BITS | low, below
