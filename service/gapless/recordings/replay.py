"""Keeps a recording's own book, and tells a target what each step does to it. It does no I/O.

The recording does not react to a user's orders: whatever they take from an order, its size here is the recorded one.
"""

from collections import Counter
from typing import Final, cast, final

from librt.vecs import append, pop, vec
from mypy_extensions import i64, mypyc_attr

from gapless.domain import kinds
from gapless.domain.limits import MAX_OPEN_ORDERS
from gapless.domain.order import Level, Order
from gapless.engine.book import Side
from gapless.errors import Refusal
from gapless.recordings import steps
from gapless.recordings.steps import Step
from gapless_protocol import codes
from gapless_protocol.intmap import IntMap


@final
class RecordedBook:
    def __init__(self) -> None:
        self.bids: Final = Side(highest_first=True)
        self.asks: Final = Side(highest_first=False)
        # Orders that are held back because they would trade. The first is the one that reaches least far.
        self.waiting_bids: Final = Side(highest_first=False)
        self.waiting_asks: Final = Side(highest_first=True)
        self.slots: Final = IntMap(2)  # by the file's reference number: an index into `Replay.orders`, plus 1
        self.is_trading = True
        self.next_phase: Step | None = None  # one that waits for the recorded cross
        self.last_price: i64 = 0

    def side(self, side: i64) -> Side:
        return self.bids if side == codes.BUY else self.asks

    def waiting(self, side: i64) -> Side:
        return self.waiting_bids if side == codes.BUY else self.waiting_asks

    def would_cross(self, side: i64, price: i64) -> bool:
        return (self.asks if side == codes.BUY else self.bids).reaches(price)

    def is_crossed(self) -> bool:
        return len(self.bids.heap) > 0 and self.asks.reaches(self.bids.first().price)

    def twice_the_middle(self) -> i64:
        """Between the best bid and offer, or without both, at the last trade; 0 before that."""
        if len(self.bids.heap) == 0 or len(self.asks.heap) == 0 or self.is_crossed():
            return 2 * self.last_price
        return self.bids.first().price + self.asks.first().price


@mypyc_attr(allow_interpreted_subclasses=True)
class Target:
    """An exchange that a recording is played into. It may note what it likes in an order's `key` and `first_id`."""

    def __init__(self, can_rest_crossed: bool) -> None:
        self.can_rest_crossed = can_rest_crossed
        self.skipped: Counter[str] = Counter()  # events, by cause
        self.skipped_volume = 0  # the shares that those traded

    def skip(self, cause: str, traded_shares: i64) -> None:
        self.skipped[cause] += 1
        self.skipped_volume += int(traded_shares)

    def enter(self, order: Order) -> None:
        raise NotImplementedError

    def reduce(self, order: Order) -> None:
        """Leaves at most `order.open`, whatever a user has taken by now."""
        raise NotImplementedError

    def fill(self, book: RecordedBook, order: Order, shares: i64, price: i64) -> None:
        """Those ahead of the order in the queue may get the shares instead. A `reduce` follows."""
        raise NotImplementedError

    def trade(self, book: RecordedBook, step: Step, shares: i64) -> None:
        """With no order of the book: a hidden trade, a cross, or the fill of an order older than the file."""
        raise NotImplementedError

    def set_phase(self, step: Step) -> None:
        raise NotImplementedError


@final
class Replay:
    def __init__(self, target: Target) -> None:
        self.target: Final = target
        self.books = vec[RecordedBook | None]()  # by the listing's number
        self.orders = vec[Order]()  # each has its index as its id
        self.spare = vec[Order]()

    def book(self, number: i64) -> RecordedBook:
        while len(self.books) <= number:
            self.books = append(self.books, None)
        book = self.books[number]
        if book is None:
            book = self.books[number] = RecordedBook()
        return book

    def play(self, step: Step) -> None:
        """Raises a Refusal if the recording contradicts itself."""
        book = self.book(step.listing.number)
        action = step.action
        if action == steps.ADD:
            self._add(book, step, step.ref)
        elif action == steps.HIDDEN_TRADE or action == steps.CROSS:
            self._trade(book, step, step.shares)
        elif action == steps.PHASE:
            book.is_trading = step.phase == "trading"
            book.next_phase = step
        else:
            self._change(book, step)
        if book.next_phase is not None:
            self._follow_phase(book, book.next_phase)

    def _change(self, book: RecordedBook, step: Step) -> None:
        order = self._find(book, step.ref)
        if order is None:
            if step.action == steps.FILL and step.price_units:
                self._trade(book, step, step.shares)
            else:
                self.target.skip("unknown_order", step.shares if step.action == steps.FILL else i64(0))
            return
        step.side_code = order.side
        if step.action == steps.REPLACE:
            self._reduce(book, order, step.ref, order.open)
            self._add(book, step, step.new_ref)
            return
        if step.price_units <= 0:
            step.price_units = order.price
        if step.action == steps.DELETE:
            step.shares = order.open
        shares = min(step.shares, order.open)
        if step.action == steps.FILL and shares:
            book.last_price = step.price_units
            self.target.fill(book, order, shares, step.price_units)
        self._reduce(book, order, step.ref, shares)
        if step.action == steps.FILL:
            self._trade(book, step, step.shares - shares)

    def _trade(self, book: RecordedBook, step: Step, shares: i64) -> None:
        if _is_in_range(shares, step.price_units):
            book.last_price = step.price_units
            self.target.trade(book, step, shares)
        elif shares:
            self.target.skip("out_of_range", max(shares, 0))

    def _add(self, book: RecordedBook, step: Step, ref: i64) -> None:
        old = self._find(book, ref)
        if old is not None:  # a new session lists the orders that it carries over
            self._reduce(book, old, ref, old.open)
        if not _is_in_range(step.shares, step.price_units):
            self.target.skip("out_of_range", 0)
            return
        crosses = book.would_cross(step.side_code, step.price_units)
        if crosses and not step.may_cross and book.is_trading and book.next_phase is None:
            raise _lacking_delete(book, step)
        order = self._new_order(step)
        book.slots.set(ref, order.id + 1)
        if crosses and not self.target.can_rest_crossed:
            order.place = kinds.WAITING
            _queue(book.waiting(order.side), order)
        else:
            self._enter(book, order)

    def _enter(self, book: RecordedBook, order: Order) -> None:
        order.place = kinds.RESTING
        _queue(book.side(order.side), order)
        self.target.enter(order)

    def _reduce(self, book: RecordedBook, order: Order, ref: i64, shares: i64) -> None:
        order.set_size(order.open - shares, 0)
        is_resting = order.place == kinds.RESTING
        if is_resting:
            self.target.reduce(order)
        if order.open:
            return
        (book.side(order.side) if is_resting else book.waiting(order.side)).remove(order, cast(Level, order.level))
        book.slots.drop(book.slots.find(ref))
        self.spare = append(self.spare, order)
        waiting = book.waiting_asks if order.side == codes.BUY else book.waiting_bids
        while len(waiting.heap) and not book.would_cross(waiting.first().side, waiting.first().price):
            freed = waiting.first()
            waiting.remove(freed, waiting.heap[0])
            self._enter(book, freed)

    def _follow_phase(self, book: RecordedBook, step: Step) -> None:
        """The recording has its own cross, so the target must not find a crossed book when an auction ends."""
        if not (book.is_crossed() and (step.phase == "trading" or step.phase == "closed")):
            book.next_phase = None
            self.target.set_phase(step)

    def _find(self, book: RecordedBook, ref: i64) -> Order | None:
        slot = book.slots.get(ref)
        return self.orders[slot - 1] if slot else None

    def _new_order(self, step: Step) -> Order:
        if len(self.spare):
            self.spare, order = pop(self.spare)
        elif len(self.orders) < MAX_OPEN_ORDERS:
            order = Order()
            order.id = len(self.orders)
            self.orders = append(self.orders, order)
        else:
            raise Refusal(f"the recording has more than {MAX_OPEN_ORDERS:,} orders open at once; replay fewer symbols")
        order.instrument = step.listing.number
        order.side = step.side_code
        order.price = step.price_units
        order.open = step.shares
        return order


def _queue(side: Side, order: Order) -> None:
    side.add(order, side.rank(order.price))


def _is_in_range(shares: i64, price: i64) -> bool:
    return 0 < shares <= codes.MAX_LOTS and price > 0


def _lacking_delete(book: RecordedBook, step: Step) -> Refusal:
    crossed = (book.asks if step.side_code == codes.BUY else book.bids).first()
    return Refusal(
        f"at {int(step.time_ns) / 1e9:.6f} s, order {step.ref} at {step.price_units} crosses an order at "
        f"{crossed.price}, which the file never deletes. LOBSTER leaves out what happens beyond a file's "
        "levels; use a file with more levels, or only the rows before that time"
    )
