"""Call auctions: the price at which a book would cross, and the cross itself."""

from typing import final

from librt.vecs import append, vec
from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.changes import PHASES, PhaseSet
from gapless.domain.order import Order
from gapless.engine.book import Book, Side, order_id
from gapless.engine.matching import Market
from gapless_protocol import codes


@final
class Depth:
    """The price and quantity of each level through `limit` that has any, best first."""

    def __init__(self, side: Side, limit: i64, public: bool) -> None:
        self.prices = vec[i64]()
        self.quantities = vec[i64]()
        self.total: i64 = 0
        for level in side.levels_through(limit):
            quantity: i64 = 0
            price: i64 = 0
            order = level.first
            while order is not None:
                quantity += _disclosed(order) if public else order.open
                price = order.price
                order = order.behind
            if quantity:
                self.prices = append(self.prices, price)
                self.quantities = append(self.quantities, quantity)
                self.total += quantity


def clearing(book: Book, public: bool) -> tuple[i64, i64, i64]:
    """Price, paired quantity and buy imbalance; zeros if nothing crosses.

    The price is that of most volume, then least imbalance, then nearest the reference, then lowest.
    The `public` figures are those of a book without its hidden orders and reserves.
    """
    if not book.is_crossed():
        return 0, 0, 0
    bids, asks = Depth(book.bids, book.asks.first().price, public), Depth(book.asks, book.bids.first().price, public)
    if bids.total == 0 or asks.total == 0:
        return 0, 0, 0
    low, high = asks.prices[0], bids.prices[0]
    tick = book.instrument.tick
    reference = book.instrument.mark or (low + high) // 2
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
        price = _nearest_tick(reference, tick, start, end)
        if price == 0 and supply > offered:
            price = start  # a limit from before the tick changed
        outcome = (price, min(demand, supply), demand - supply)
        if price and _is_better(outcome, best, reference):
            best = outcome
        start = end + 1
    return best


def report_indicative(market: Market, book: Book) -> None:
    book.changed = False
    outcome = clearing(book, public=True)
    instrument = book.instrument
    if outcome != instrument.indicative:
        market.reporter.auction(kinds.INDICATIVE, instrument.number, instrument.cross_type(), outcome, 0)


def needs_cross(book: Book, phase: i64) -> bool:
    """Whether moving to `phase` crosses the book. A halt in an auction can leave it crossed."""
    instrument = book.instrument
    if phase == kinds.TRADING:
        return instrument.cross_type() != codes.CONTINUOUS or book.is_crossed()
    return phase == kinds.CLOSED and instrument.phase == kinds.CLOSING


def would_trade(book: Book, phase: i64) -> bool:
    """Whether moving to `phase` may make trades, in a cross or by stops that were waiting for it."""
    if book.is_crossed() and needs_cross(book, phase):
        return True
    last = book.instrument.last_price
    return phase == kinds.TRADING and last > 0 and (book.buy_stops.reaches(last) or book.sell_stops.reaches(last))


def change_phase(market: Market, book: Book, change: PhaseSet) -> None:
    phase: i64 = PHASES[change.phase]
    if needs_cross(book, phase):
        _cross(market, book)
    if book.instrument.phase != kinds.TRADING and book.instrument.phase != phase:
        _cancel_leftovers(market, book, collecting=phase != kinds.TRADING and phase != kinds.CLOSED)
    market.set_phase(book, change)
    market.resume_stops(book)


def _cancel_leftovers(market: Market, book: Book, collecting: bool) -> None:
    """An order for one cross never takes part in another. A market order waits for whichever comes."""
    leftovers = [
        order
        for order in book.bids.orders() + book.asks.orders()
        if order.cross != codes.CONTINUOUS or (order.is_immediate() and not collecting)
    ]
    leftovers.sort(key=order_id)
    for order in leftovers:
        market.cancel(order, codes.CANCELED_IMMEDIATE)


def _cross(market: Market, book: Book) -> None:
    instrument = book.instrument
    cross = instrument.cross_type()
    if cross == codes.CONTINUOUS:
        cross = codes.HALT_CROSS
    outcome = clearing(book, public=False)
    left = outcome[1]
    while left:
        bid, ask = book.bids.first(), book.asks.first()
        quantity = min(bid.open, ask.open)
        market.trade(instrument, bid, ask, quantity, outcome[0], cross)
        market.close_if_done(bid)
        market.close_if_done(ask)
        left -= quantity
    for side in (book.bids, book.asks):
        if len(side.heap):
            market.refill_if_spent(book, side.first())
    market.reporter.auction(kinds.CROSSED, instrument.number, cross, outcome, market.ledger.last_match + 1)


def _disclosed(order: Order) -> i64:
    """A market order, or one for the cross, is in no public book, but its owner did not ask to hide it."""
    if order.display == codes.HIDDEN:
        return 0
    return order.open if order.is_immediate() else order.shown


def _nearest_tick(reference: i64, tick: i64, start: i64, end: i64) -> i64:
    """The lower of two that are equally near; 0 if there is none from `start` through `end`."""
    lowest, highest = (start + tick - 1) // tick, end // tick
    if lowest > highest:
        return 0
    return max(lowest, min((reference + (tick - 1) // 2) // tick, highest)) * tick


def _is_better(new: tuple[i64, i64, i64], old: tuple[i64, i64, i64], reference: i64) -> bool:
    if new[1] != old[1] or new[1] == 0:
        return new[1] > old[1]
    if abs(new[2]) != abs(old[2]):
        return abs(new[2]) < abs(old[2])
    return abs(new[0] - reference) < abs(old[0] - reference)
