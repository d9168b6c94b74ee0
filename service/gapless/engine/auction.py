"""Call auctions: the price at which a book would cross."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from gapless.domain.limits import MAX_INDICATIVE_LEVELS
from gapless.domain.order import Level
from gapless.engine import deep_cross
from gapless.engine.book import Book, Side
from gapless.engine.budget import Budget
from gapless_protocol.ticks import Ticks

LEVELS_PAST_THE_CROSS: Final = 8  # the imbalance only grows beyond the first few that would not trade


@final
class Depth:
    """The price and quantity of a side's best levels that have any, best first."""

    def __init__(self, side: Side, public: bool) -> None:
        self.side = side
        self.public = public
        self.lifted: list[Level] = []
        self.prices = vec[i64]()
        self.quantities = vec[i64]()
        self.total: i64 = 0

    def extend(self, limit: i64) -> bool:
        """Takes in one more level, if there is one through `limit`."""
        while self.side.reaches(limit) and not self.is_too_deep():
            price = self.side.first().price
            level = self.side.lift_best()
            self.lifted.append(level)
            quantity = level.disclosed if self.public else level.open
            if quantity:
                self.add(price, quantity)
                return True
        return False

    def add(self, price: i64, quantity: i64) -> None:
        self.prices = append(self.prices, price)
        self.quantities = append(self.quantities, quantity)
        self.total += quantity

    def worst(self) -> i64:
        return self.prices[len(self.prices) - 1]

    def is_too_deep(self) -> bool:
        return len(self.lifted) > MAX_INDICATIVE_LEVELS


def clearing(book: Book, budget: Budget, public: bool) -> tuple[i64, i64, i64]:
    """Price, paired quantity and buy imbalance; zeros if nothing crosses.

    The price is that of most volume, then least imbalance, then nearest the reference, then lowest.
    The `public` figures are those of a book without its hidden orders and reserves.
    """
    if not book.is_crossed():
        return 0, 0, 0
    bids, asks = Depth(book.bids, public), Depth(book.asks, public)
    best_ask = book.asks.first().price
    crosses = bids.extend(best_ask) and asks.extend(bids.prices[0])
    if crosses:
        while bids.extend(asks.worst()) if bids.total <= asks.total else asks.extend(bids.worst()):
            pass
        for _ in range(LEVELS_PAST_THE_CROSS):
            bids.extend(asks.prices[0])
            asks.extend(bids.prices[0])
    book.bids.put_back(bids.lifted)
    book.asks.put_back(asks.lifted)
    budget.spend(len(bids.lifted) + len(asks.lifted))
    is_too_deep = bids.is_too_deep() or asks.is_too_deep()
    if not crosses or (is_too_deep and public):
        return 0, 0, 0
    reference = book.instrument.mark or (asks.prices[0] + bids.prices[0]) // 2
    if is_too_deep:
        bid_levels, ask_levels, looked_at = deep_cross.deciding_levels(book)
        budget.look(looked_at)
        bids, asks = _depth_of(book.bids, bid_levels), _depth_of(book.asks, ask_levels)
    return _best_price(book.instrument.ticks, reference, bids, asks)


def _depth_of(side: Side, levels: list[tuple[int, int]]) -> Depth:
    depth = Depth(side, public=False)
    for price, quantity in levels:
        depth.add(price, quantity)
    return depth


def _best_price(ticks: Ticks, reference: i64, bids: Depth, asks: Depth) -> tuple[i64, i64, i64]:
    low, high = asks.prices[0], bids.prices[0]
    bid: i64 = len(bids.prices) - 1
    ask: i64 = 0
    demand = bids.total
    supply: i64 = 0
    best: tuple[i64, i64, i64] = (0, 0, 0)
    start = low
    # Demand and supply change only at limit prices, so each stretch between them has one candidate.
    while start <= high:
        offered = supply
        while ask < len(asks.prices) and asks.prices[ask] <= start:
            supply += asks.quantities[ask]
            ask += 1
        while bids.prices[bid] < start:
            demand -= bids.quantities[bid]
            bid -= 1
        end = bids.prices[bid]
        if ask < len(asks.prices):
            end = min(end, asks.prices[ask] - 1)
        price = _nearest_tick(reference, ticks, start, end)
        if price == 0 and supply > offered:
            price = start  # a limit from before the tick changed
        outcome = (price, min(demand, supply), demand - supply)
        if price and _is_better(outcome, best, reference):
            best = outcome
        start = end + 1
    return best


def _nearest_tick(reference: i64, ticks: Ticks, start: i64, end: i64) -> i64:
    """The lower of two that are equally near; 0 if there is none from `start` through `end`."""
    lowest, highest = ticks.round_up(start), ticks.round_down(end)
    if lowest > highest:
        return 0
    return max(lowest, min(ticks.nearest(reference), highest))


def _is_better(new: tuple[i64, i64, i64], old: tuple[i64, i64, i64], reference: i64) -> bool:
    if new[1] != old[1] or new[1] == 0:
        return new[1] > old[1]
    if abs(new[2]) != abs(old[2]):
        return abs(new[2]) < abs(old[2])
    return abs(new[0] - reference) < abs(old[0] - reference)
