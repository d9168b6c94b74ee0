"""Changes of an instrument's phase, and the cross that ends an auction."""

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.changes import PHASES, CancelDeferred, PhaseSet
from gapless.engine import matching
from gapless.engine.auction import clearing
from gapless.engine.book import Book
from gapless.engine.cancels import cancel_all
from gapless.engine.market import Market
from gapless_protocol import codes


def change_phase(market: Market, book: Book, change: PhaseSet) -> None:
    """A halt or a delisting stops a sweep or a cross where it is. Any other change waits for its end."""
    if change.phase == "halted" or not book.instrument.listed:
        if book.cross[0]:
            _end_cross(market, book)
        book.next_phases = None
        _enter(market, book, change)
    else:
        book.next_phases = [*(book.next_phases or []), change]
    resume(market, book)


def resume(market: Market, book: Book) -> None:
    """Does as much of the book's outstanding work as the budget allows."""
    matching.work(market, book)
    _cancel_stale(market, book)
    while book.next_phases is not None and book.taking.first is None:
        change = book.next_phases[0]
        if _needs_cross(book, PHASES[change.phase]) and not _cross(market, book):
            break
        book.next_phases = book.next_phases[1:] or None
        _enter(market, book, change)
        _cancel_stale(market, book)  # a cross moves the band
        matching.work(market, book)
    market.note_progress(book)
    waits_for_venue = book.next_phases is not None and book.taking.first is None and not market.may_trade
    if (book.is_busy() and not waits_for_venue) or book.has_stale_order():
        market.unfinished[book.instrument.number] = book
    else:
        market.unfinished.pop(book.instrument.number, None)


def resume_all(market: Market) -> None:
    """When the venue opens. A new day has new bands, and a halt may have kept stops and crosses waiting."""
    for book in market.books:
        if not book.is_busy():
            book.set_traded(book.instrument.last_price)
        resume(market, book)


def on_tick(market: Market, book: Book) -> None:
    instrument = book.instrument
    if is_over(market, book, market.reporter.time_ns):
        change = PhaseSet(
            instrument.number, "closed" if instrument.phase == kinds.CLOSING else "trading", actor="engine"
        )
        change_phase(market, book, change)
    elif book.next_phases is None and instrument.cross_type() != codes.CONTINUOUS:
        book.changed = False
        outcome = clearing(book, market.budget, public=True)
        if outcome != instrument.indicative:
            market.reporter.auction(kinds.INDICATIVE, instrument.number, instrument.cross_type(), outcome, 0)


def is_over(market: Market, book: Book, now_ns: i64) -> bool:
    """Whether its auction should now cross by itself."""
    return 0 < book.instrument.phase_spec.until_ns <= now_ns and market.may_trade and book.next_phases is None


def would_trade(book: Book, phase: i64) -> bool:
    """Whether moving to `phase` may make trades, in a cross or by stops that were waiting for it."""
    if book.is_crossed() and _needs_cross(book, phase):
        return True
    last = book.instrument.last_price
    return phase == kinds.TRADING and last > 0 and (book.buy_stops.reaches(last) or book.sell_stops.reaches(last))


def _cancel_stale(market: Market, book: Book) -> bool:
    """Orders beyond the band have the best prices. Returns False if the budget ran out first."""
    return market.cancel_due_at_top(book.bids) and market.cancel_due_at_top(book.asks)


def _needs_cross(book: Book, phase: i64) -> bool:
    """A halt in an auction can leave the book crossed."""
    instrument = book.instrument
    if phase == kinds.TRADING:
        return instrument.cross_type() != codes.CONTINUOUS or book.is_crossed() or book.cross[0] > 0
    return phase == kinds.CLOSED and instrument.phase == kinds.CLOSING


def _enter(market: Market, book: Book, change: PhaseSet) -> None:
    instrument = book.instrument
    phase: i64 = PHASES[change.phase]
    if instrument.phase != kinds.TRADING and instrument.phase != phase:
        # An order for one cross never takes part in another. A market order waits for whichever comes.
        leftovers = CancelDeferred(
            codes.CANCELED_IMMEDIATE,
            market.ledger.last_order_id,
            instrument=instrument.number,
            only="immediate" if phase == kinds.TRADING or phase == kinds.CLOSED else "cross",
        )
        cancel_all(market, leftovers)
    market.set_phase(book, change)
    book.set_traded(instrument.last_price)  # after a change of phase only the last price counts for stops


def _cross(market: Market, book: Book) -> bool:
    """Returns False if it has to go on in a later turn."""
    while book.cross[0] or _begin_cross(market, book):
        if not _pair_orders(market, book):
            return False
        had_price = book.cross[0] > 0
        _end_cross(market, book)
        # Orders that were cancelled during the cross can leave others that cross at another price.
        if not had_price or not book.is_crossed():
            return True
    return False


def _begin_cross(market: Market, book: Book) -> bool:
    if not _cancel_stale(market, book):
        return False
    if book.is_crossed() and not (market.may_trade and market.budget.allows_indivisible()):
        return False
    price, _, imbalance = clearing(book, market.budget, public=False)
    book.cross = (price, i64(0), imbalance)
    return True


def _pair_orders(market: Market, book: Book) -> bool:
    price = book.cross[0]
    while price and book.bids.reaches(price) and book.asks.reaches(price) and book.instrument.is_in_band(price):
        if market.budget.is_spent() or not market.may_trade:
            return False
        bid, ask = book.bids.first(), book.asks.first()
        if market.cancel_if_due(bid) or market.cancel_if_due(ask) or market.cancel_if_too_valuable(book, ask, price):
            continue
        quantity = min(bid.open, ask.open)
        market.trade(book, bid, ask, quantity, price, _cross_type(book))
        market.close_if_done(bid)
        market.close_if_done(ask)
        book.cross = (price, book.cross[1] + quantity, book.cross[2])
    return True


def _end_cross(market: Market, book: Book) -> None:
    for side in (book.bids, book.asks):
        if len(side.heap) > 0 and not market.is_due(side.first()):
            market.refill_if_spent(book, side.first())
    outcome: tuple[i64, i64, i64] = book.cross if book.cross[1] else (0, 0, 0)
    match = kinds.FIRST_CROSS_NUMBER + market.ledger.seq
    market.reporter.auction(kinds.CROSSED, book.instrument.number, _cross_type(book), outcome, match)
    book.cross = (0, 0, 0)


def _cross_type(book: Book) -> i64:
    cross = book.instrument.cross_type()
    return i64(codes.HALT_CROSS) if cross == codes.CONTINUOUS else cross
