"""The few price levels that decide a cross of very many.

To take a million levels from their heaps in order would stop the engine for long. A few passes over them in no order
find where supply meets demand, and only the levels around that point can give the price.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from gapless.engine.book import Book, Side
from gapless_protocol import codes

NEIGHBOURS: Final = 64  # levels on each side of that point
DIGIT_BITS: Final = 16  # a price has two such digits
DIGITS: Final = 1 << DIGIT_BITS

Levels = list[tuple[int, int]]  # price and quantity, best first


@final
class Steps:
    """Each level raises supply less demand by its quantity: an ask from its price up, and a bid from the next."""

    def __init__(self, room: i64) -> None:
        self.prices = vec[i64](capacity=room)
        self.quantities = vec[i64](capacity=room)
        self.high_counts = vec[i64]([0] * DIGITS)  # of the steps with each high digit
        self.high_quantities = vec[i64]([0] * DIGITS)

    def add(self, side: Side, limit: i64) -> i64:
        """Takes the levels through `limit`, and returns their quantity."""
        keys, heap, last_key = side.keys, side.heap, side.rank(limit) + 1
        prices, quantities = self.prices, self.quantities
        total: i64 = 0
        for index in range(len(keys)):
            if keys[index] <= last_key:
                price = codes.MARKET_PRICE - (keys[index] >> 1) + 1 if side.highest_first else keys[index] >> 1
                quantity = heap[index].open
                prices, quantities = append(prices, price), append(quantities, quantity)
                self.high_counts[price >> DIGIT_BITS] += 1
                self.high_quantities[price >> DIGIT_BITS] += quantity
                total += quantity
        self.prices, self.quantities = prices, quantities
        return total

    def reaching(self, wanted: i64, by_count: bool) -> tuple[i64, i64]:
        """The lowest price through which the steps sum to `wanted`, and how many steps lie below it."""
        sums = self.high_counts if by_count else self.high_quantities
        high: i64 = 0
        below: i64 = 0
        while sums[high] < wanted:
            wanted, below, high = wanted - sums[high], below + self.high_counts[high], high + 1
        prices, counts, quantities = self.prices, vec[i64]([0] * DIGITS), vec[i64]([0] * DIGITS)
        for index in range(len(prices)):
            if prices[index] >> DIGIT_BITS == high:
                counts[prices[index] & (DIGITS - 1)] += 1
                quantities[prices[index] & (DIGITS - 1)] += self.quantities[index]
        sums = counts if by_count else quantities
        low: i64 = 0
        while sums[low] < wanted:
            wanted, below, low = wanted - sums[low], below + counts[low], low + 1
        return high << DIGIT_BITS | low, below


def deciding_levels(book: Book) -> tuple[Levels, Levels, i64]:
    """Bids, asks, and how many levels were looked at. Those that trade at any of these prices count as one."""
    steps = Steps(len(book.bids.keys) + len(book.asks.keys))
    demand = steps.add(book.bids, book.asks.first().price)
    bid_count: i64 = len(steps.prices)
    steps.add(book.asks, book.bids.first().price)
    count: i64 = len(steps.prices)
    below = steps.reaching(demand, by_count=False)[1]
    low = steps.reaching(max(below - NEIGHBOURS, 1), by_count=True)[0]
    high = steps.reaching(min(below + NEIGHBOURS, count), by_count=True)[0]
    bids: Levels = []
    asks: Levels = []
    above_quantity: i64 = 0
    below_quantity: i64 = 0
    for index in range(count):
        price, quantity = steps.prices[index], steps.quantities[index]
        if low <= price <= high:
            if index < bid_count:
                bids.append((price - 1, quantity))
            else:
                asks.append((price, quantity))
        elif index < bid_count:
            above_quantity += quantity if price > high else i64(0)
        else:
            below_quantity += quantity if price < low else i64(0)
    bids += [(int(high), int(above_quantity))] if above_quantity else []
    asks += [(int(low - 1), int(below_quantity))] if below_quantity else []
    return sorted(bids, reverse=True), sorted(asks), count
