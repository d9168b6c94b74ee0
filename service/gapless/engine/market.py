"""The books, and each thing that can happen to an order in them."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from gapless.domain import kinds, money
from gapless.domain.account import Account
from gapless.domain.changes import PhaseSet
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless.domain.money import Amount
from gapless.domain.order import Order
from gapless.domain.table import Pool
from gapless.engine.book import Book, Side, order_id
from gapless.engine.budget import Budget
from gapless.engine.expiries import Expiries
from gapless.engine.reporter import Reporter
from gapless.engine.value_limits import exceeds_value_limit
from gapless_protocol import codes


@final
class Market:
    def __init__(self, ledger: Ledger, reporter: Reporter) -> None:
        self.ledger: Final = ledger
        self.backlog: Final = ledger.backlog
        self.reporter: Final = reporter
        self.budget: Final = Budget(ledger)
        self.books = vec[Book]()
        self.spare_levels: Final = Pool()
        self.auctions: dict[int, Book] = {}  # the books that are collecting orders
        self.unfinished: dict[int, Book] = {}  # the books that may need a slice
        self.unsaved: dict[int, Book] = {}  # the books whose progress may differ from the ledger's
        self.expiries = Expiries()
        self.may_trade = True  # as far as the venue is concerned
        self.open_orders: i64 = 0
        self.trades: i64 = 0

    def restore(self) -> None:
        """Puts the ledger's open orders back into the books. Their ids are their priority."""
        self.add_books()
        orders = [order for account in self.ledger.all_accounts() for order in account.open_orders()]
        orders.sort(key=order_id)
        for order in orders:
            self._add(order)
        for book in self.books:
            number = book.instrument.number
            if number in self.backlog.books:
                book.restore(self.backlog.books[number])
            if book.was_busy or book.has_stale_order():
                self.unfinished[number] = book

    def add_books(self) -> None:
        while len(self.books) < len(self.ledger.instruments):
            book = Book(self.ledger.instruments[len(self.books)], self.spare_levels)
            self.books = append(self.books, book)
            self._track_auction(book)

    def book(self, instrument: i64) -> Book:
        index = instrument - 1
        return self.books[index]

    def note_progress(self, book: Book) -> None:
        if book.was_busy or book.is_busy():
            self.unfinished[book.instrument.number] = self.unsaved[book.instrument.number] = book

    def save_progress(self) -> None:
        """At the end of each batch, since that is where a restart or a checkpoint can come."""
        for number, book in self.unsaved.items():
            progress = book.progress()
            if (book.was_busy or progress.is_busy) and progress != self.backlog.books.get(number):
                self.reporter.changed(progress)
            book.was_busy = progress.is_busy
        self.unsaved.clear()

    def set_phase(self, book: Book, change: PhaseSet) -> None:
        self.reporter.changed(change)
        self._track_auction(book)

    def accept(self, account: Account, order: Order, old: Order | None, place: i64) -> None:
        """In the stead of `old`, if there is one. An order with nothing open is closed at once."""
        self.renumber(order)
        order.start_life(self.reporter.steady_ns())
        order.settle(place)
        if old is None or order.key != old.key:
            account.stream(order.owner()).use_ref(order.ref())
        if old is None:
            order.assume_progress()
            self.reporter.placed(kinds.ACCEPTED, account, order, 0, order.hold())
        else:
            old.pass_client_id(order)
            self.reporter.other_id = old.long_id
            self.reporter.placed(kinds.REPLACED, account, order, old.ref(), money.subtract(order.hold(), old.hold()))
            self._close(self.book(old.instrument), account, old)
        account.add_order(order)
        if order.open:
            self._add(order)
        else:
            self.ledger.close_order(account, order)

    def move(self, book: Book, order: Order, place: i64) -> None:
        book.remove(order)
        order.settle(place)
        book.add(order)
        ahead = order.ahead
        if ahead is not None and ahead.id > order.id:
            self.renumber(order)  # a restart sorts each queue by id
        self.reporter.moved(kinds.MOVED, order)

    def renumber(self, order: Order) -> None:
        self.ledger.last_order_id += 1
        order.id = self.ledger.last_order_id

    def cancel(self, order: Order, reason: i64) -> None:
        self.reduce(kinds.CANCELED, order, order.open, reason)

    def cancel_if_due(self, order: Order) -> bool:
        """Called before anything else happens to an order, since the slice that cancels it may be yet to come."""
        reason = self.backlog.cancel_reason(order) if self.backlog.has_cancels else i64(0)
        reason = reason or self._own_cancel_reason(order)
        if reason:
            self.cancel(order, reason)
        return reason != 0

    def is_due(self, order: Order) -> bool:
        is_covered = self.backlog.has_cancels and self.backlog.cancel_reason(order) != 0
        return is_covered or self._own_cancel_reason(order) != 0

    def cancel_due_at_top(self, side: Side) -> bool:
        """Returns False if the budget ran out first."""
        while len(side.heap) > 0 and self.is_due(side.first()):
            if self.budget.is_spent():
                return False
            self.cancel_if_due(side.first())
        return True

    def cancel_if_too_valuable(self, book: Book, order: Order, price: i64) -> bool:
        """A sell can trade above its own price, and so for more than it was worth when it was checked."""
        account = self.reporter.owner(order)
        if not account.has_value_limit or price <= order.price:
            return False
        exceeds = exceeds_value_limit(self.ledger, account, book.instrument, order, price)
        if exceeds:
            self.cancel(order, codes.CANCELED_BY_SYSTEM)
        return exceeds

    def reduce(self, kind: i64, order: Order, quantity: i64, reason: i64) -> None:
        book, account = self.book(order.instrument), self.reporter.owner(order)
        _shrink(book, order, quantity)
        self.reporter.reduced(kind, account, book.instrument, order, quantity, reason, (0, 0, 0))
        if order.open == 0:
            self._close(book, account, order)

    def trade(self, book: Book, maker: Order, taker: Order, quantity: i64, price: i64, cross: i64) -> None:
        """In a cross both sides pay as takers. A rebate never exceeds the fee that pays for it."""
        instrument = book.instrument
        value = money.times(instrument.lot_value(price), quantity)
        taker_fee = money.fee(value, i64(taker.taker_rate))
        if cross == codes.CONTINUOUS:
            maker_fee = money.larger(money.fee(value, i64(maker.maker_rate)), money.negate(taker_fee))
            maker_flag: i64 = codes.ADDED if maker.shown else codes.ADDED_HIDDEN
            taker_flag: i64 = codes.REMOVED
        else:
            maker_fee = money.fee(value, i64(maker.taker_rate))
            maker_flag = taker_flag = codes.HALT_CROSS_FILL if cross == codes.HALT_CROSS else cross
        self.ledger.last_match += 1
        tax = instrument.tax(value)
        self._fill(instrument, maker, quantity, price, maker_flag, maker_fee, tax)
        self._fill(instrument, taker, quantity, price, taker_flag, taker_fee, tax)
        fees = money.add(maker_fee, taker_fee)
        if not money.is_zero(fees):
            self.reporter.collected(kinds.FEE, kinds.FEE_ACCOUNT, instrument, fees)
        if not money.is_zero(tax):
            self.reporter.collected(kinds.TAX, instrument.spec.tax_account, instrument, tax)
        instrument.record_trade(price, quantity)
        self.trades += 1
        book.traded_low = min(book.traded_low, price)
        book.traded_high = max(book.traded_high, price)

    def prevent_self_trade(self, maker: Order, taker: Order, strategy: i64) -> None:
        crossed = min(maker.open, taker.open)
        if strategy != codes.CANCEL_NEWEST:
            self._prevent_side(maker, strategy, (crossed, maker.price, codes.ADDED))
        if strategy != codes.CANCEL_OLDEST:
            self._prevent_side(taker, strategy, (crossed, maker.price, codes.REMOVED))

    def _prevent_side(self, order: Order, strategy: i64, trade: tuple[i64, i64, i64]) -> None:
        quantity = trade[0] if strategy == codes.DECREMENT_BOTH else order.open
        order.done += quantity
        book, account = self.book(order.instrument), self.reporter.owner(order)
        _shrink(book, order, quantity)
        self.reporter.reduced(kinds.PREVENTED, account, book.instrument, order, quantity, strategy, trade)

    def close_if_done(self, order: Order) -> None:
        if order.open == 0:
            self._close(self.book(order.instrument), self.reporter.owner(order), order)

    def refill_if_spent(self, book: Book, order: Order) -> None:
        """An iceberg that shows nothing shows its next part, at the back of its queue."""
        if order.shown == 0 and not order.is_hidden():
            book.remove(order)
            self.renumber(order)
            order.settle(kinds.RESTING)
            book.add(order)
            self.reporter.moved(kinds.REFILLED, order)

    def _own_cancel_reason(self, order: Order) -> i64:
        if order.expires_ns and order.expires_ns <= self.reporter.steady_ns():
            return codes.CANCELED_EXPIRED
        instrument = self.ledger.instrument(order.instrument)
        is_stale = order.place == kinds.RESTING and instrument.is_beyond_band(order.side, order.price)
        return i64(codes.CANCELED_COLLAR) if is_stale else i64(0)

    def _fill(
        self, instrument: Instrument, order: Order, quantity: i64, price: i64, flag: i64, fee: Amount, tax: Amount
    ) -> None:
        order.set_size(order.open - quantity, max(order.shown - quantity, 0))
        order.done += quantity
        order.filled += quantity
        order.value += quantity * price
        if order.side == codes.BUY:
            tax = (0, 0)
        self.reporter.executed(instrument, order, quantity, price, flag, fee, tax)

    def _add(self, order: Order) -> None:
        self.book(order.instrument).add(order)
        self.open_orders += 1
        if order.expires_ns:
            self.expiries.add(order)

    def _close(self, book: Book, account: Account, order: Order) -> None:
        book.remove(order)
        if order.expires_ns:
            self.expiries.remove(order)
        self.ledger.close_order(account, order)
        self.open_orders -= 1

    def _track_auction(self, book: Book) -> None:
        book.changed = True
        if book.instrument.cross_type() == codes.CONTINUOUS:
            self.auctions.pop(book.instrument.number, None)
        else:
            self.auctions[book.instrument.number] = book


def _shrink(book: Book, order: Order, quantity: i64) -> None:
    order.set_size(order.open - quantity, min(order.shown, order.open - quantity))
    book.changed = True
