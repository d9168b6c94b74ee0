"""Continuous trading: what happens to an order once it is accepted.

A book works through its orders one at a time. When the turn's budget is spent it stops, and goes on in a later turn.
Orders that arrive meanwhile are accepted at once, and wait in a queue.
"""

from typing import Final

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.account import Account
from gapless.domain.amount_orders import lots_left
from gapless.domain.changes import PhaseSet
from gapless.domain.limits import MAX_STOPS_IN_WAVE
from gapless.domain.order import Level, Order
from gapless.engine.book import Book, Side, order_id
from gapless.engine.market import Market
from gapless.engine.minimums import can_fill
from gapless_protocol import codes

VOLATILITY_PAUSE: Final = "LUDP"


def place(market: Market, account: Account, order: Order, old: Order | None) -> None:
    book = market.book(order.instrument)
    stop = order.options.stop_price
    queue: i64 = kinds.QUEUED
    if stop and old is not None and old.options.stop_price == stop and _was_triggered(old) and not order.is_immediate():
        # A triggered stop stays so. Its owner is not told of the trigger, so cannot know to leave the tag out.
        stop = 0
        queue = kinds.TAKING
    market.accept(account, order, old, queue if book.is_busy() else _first_place(book, order, stop))
    if book.unplaced:
        work(market, book)


def work(market: Market, book: Book) -> None:
    """First the order that is trading, then the stops that it reached, then the orders that came later."""
    budget = market.budget
    while True:
        order = book.taking.first
        if order is not None:
            if budget.is_spent() or not _take(market, book, order):
                break
        elif book.next_phases is not None:
            break
        elif book.traded_high:
            if not _is_trading(market, book) or not book.reaches_stops():
                book.set_traded(0)
            elif budget.allows_indivisible():
                _trigger_wave(market, book)
            else:
                break
        else:
            order = book.queued.first
            if order is None or budget.is_spent():
                break
            _leave_queue(market, book, order)
    market.note_progress(book)


def _is_trading(market: Market, book: Book) -> bool:
    return market.may_trade and book.instrument.phase == kinds.TRADING


def _was_triggered(stop: Order) -> bool:
    return stop.place == kinds.RESTING or stop.place == kinds.TAKING


def _first_place(book: Book, order: Order, stop: i64) -> i64:
    instrument = book.instrument
    if instrument.phase != kinds.TRADING:
        return kinds.WAITING if stop else kinds.RESTING
    if stop:
        last = instrument.last_price
        if last == 0 or (last < stop if order.side == codes.BUY else last > stop):
            return kinds.WAITING
    if order.is_immediate() or book.opposite(order.side).reaches(order.price):
        return kinds.TAKING
    return kinds.RESTING


def _leave_queue(market: Market, book: Book, order: Order) -> None:
    """The phase and the band may have changed since the order was accepted."""
    if market.cancel_if_due(order):
        return
    instrument = book.instrument
    place = _first_place(book, order, order.options.stop_price)
    if order.cross != codes.CONTINUOUS:
        is_too_late = order.cross != instrument.cross_type()
    else:
        joins_auction = order.time_in_force != codes.IMMEDIATE and instrument.cross_type() != codes.CONTINUOUS
        is_too_late = place == kinds.RESTING and order.is_immediate() and not joins_auction
    if is_too_late:
        market.cancel(order, codes.CANCELED_IMMEDIATE)
    elif place == kinds.RESTING and instrument.is_beyond_band(order.side, order.price):
        market.cancel(order, codes.CANCELED_COLLAR)
    else:
        market.move(book, order, place)


def _trigger_wave(market: Market, book: Book) -> None:
    """A wave is the stops that the last wave's trades reached, oldest first."""
    wave = _reached(book.buy_stops, book.traded_high) + _reached(book.sell_stops, book.traded_low)
    wave.sort(key=order_id)
    for order in wave:
        if not market.cancel_if_due(order):
            market.renumber(order)
            market.move(book, order, kinds.TAKING)
    if not book.reaches_stops():
        book.set_traded(0)


def _reached(stops: Side, price: i64) -> list[Order]:
    reached: list[Order] = []
    lifted: list[Level] = []
    while stops.reaches(price) and len(reached) < MAX_STOPS_IN_WAVE:
        lifted.append(stops.lift_best())
        order = lifted[-1].first
        while order is not None and len(reached) < MAX_STOPS_IN_WAVE:
            reached.append(order)
            order = order.behind
    stops.put_back(lifted)
    return reached


def _take(market: Market, book: Book, order: Order) -> bool:
    """Trades what it can, then rests or is cancelled. Returns False if it has to go on in a later turn."""
    if market.cancel_if_due(order):
        return True
    has_started = order.id == book.started_id
    if not _is_trading(market, book):
        if order.options.stop_price and not has_started:
            market.move(book, order, kinds.WAITING)
        else:
            _finish(market, book, order)
        return True
    opposite = book.opposite(order.side)
    if not market.cancel_due_at_top(opposite):
        return False
    wanted: i64 = 0
    if not has_started and opposite.reaches(order.price):
        if order.options.post_only:
            market.cancel(order, codes.CANCELED_POST_ONLY)
            return True
        if market.cancel_if_too_valuable(book, order, opposite.first().price):
            return True
        wanted = min(order.options.min_quantity, order.open)
        if wanted and not market.budget.allows_indivisible():
            return False
    book.started_id = order.id
    may_match = wanted == 0 or can_fill(market, book, order, wanted, _self_trade(market, order))
    if may_match and not _match(market, book, order, wanted):
        return False
    _finish(market, book, order)
    return True


def _match(market: Market, book: Book, order: Order, wanted: i64) -> bool:
    """Returns False if the budget ran out. That cannot come between the fills that make up `wanted`."""
    instrument = book.instrument
    opposite = book.opposite(order.side)
    strategy = _self_trade(market, order)
    may_stop_at = order.open - wanted
    while order.open and opposite.reaches(order.price):
        if order.open <= may_stop_at and market.budget.is_spent():
            return False
        maker = opposite.first()
        if market.cancel_if_due(maker):
            continue
        if not instrument.is_in_band(maker.price):
            break
        most = order.open
        if order.options.is_for_amount:
            most = min(most, lots_left(instrument, order, maker.price))
            if most == 0:
                break
        if maker.account == order.account and strategy != codes.ALLOW_SELF_TRADE:
            market.prevent_self_trade(maker, order, strategy)
        elif instrument.volatility_low <= maker.price <= instrument.volatility_high:
            quantity = min(most, maker.shown or maker.open)
            market.trade(book, maker, order, quantity, maker.price, codes.CONTINUOUS)
        else:
            until_ns = market.reporter.time_ns + instrument.spec.pause_s * 1_000_000_000
            market.set_phase(book, PhaseSet(instrument.number, "reopening", VOLATILITY_PAUSE, until_ns, actor="engine"))
            break
        if maker.open == 0:
            market.close_if_done(maker)
        else:
            market.refill_if_spent(book, maker)
    return True


def _finish(market: Market, book: Book, order: Order) -> None:
    instrument = book.instrument
    opposite = book.opposite(order.side)
    if order.open == 0:
        market.close_if_done(order)
    elif order.options.is_for_amount and _has_reached_amount(book, order):
        market.cancel(order, codes.CANCELED_AMOUNT_REACHED)
    elif order.is_immediate():
        collared = order.pricing != kinds.LIMIT and len(opposite.heap) > 0
        collared = collared and not (opposite.reaches(order.price) and instrument.is_in_band(opposite.first().price))
        market.cancel(order, codes.CANCELED_COLLAR if collared else codes.CANCELED_IMMEDIATE)
    elif instrument.is_beyond_band(order.side, order.price):
        market.cancel(order, codes.CANCELED_COLLAR)
    elif instrument.phase == kinds.TRADING and opposite.reaches(order.price):
        market.cancel(order, codes.CANCELED_BY_OPERATOR)  # the venue was halted, and no cross would clear the book
    else:
        market.move(book, order, kinds.RESTING)


def _has_reached_amount(book: Book, order: Order) -> bool:
    """Whether it has traded, and what is left is less than a lot at the next price, or else at the last."""
    opposite = book.opposite(order.side)
    price = opposite.first().price if opposite.reaches(order.price) else book.instrument.last_price
    return order.filled > 0 and lots_left(book.instrument, order, price) == 0


def _self_trade(market: Market, order: Order) -> i64:
    strategy = order.options.self_trade
    if strategy == codes.ACCOUNT_DEFAULT:
        strategy = market.reporter.owner(order).self_trade
    # The quantity of an order for an amount is only a cap, so no other order should shrink by it.
    return i64(codes.CANCEL_NEWEST) if strategy == codes.DECREMENT_BOTH and order.options.is_for_amount else strategy
