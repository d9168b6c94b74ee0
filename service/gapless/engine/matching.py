"""Continuous trading: what happens to an order once it is accepted."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.account import Account
from gapless.domain.changes import PhaseSet
from gapless.domain.instrument import Instrument, fee
from gapless.domain.ledger import Ledger
from gapless.domain.order import Level, Order
from gapless.engine.book import Book, Side, order_id
from gapless.engine.expiries import Expiries
from gapless.engine.reporter import Reporter
from gapless_protocol import codes

VOLATILITY_PAUSE: Final = "LUDP"


@final
class Market:
    def __init__(self, ledger: Ledger, reporter: Reporter) -> None:
        self.ledger = ledger
        self.reporter = reporter
        self.books = vec[Book]()
        self.auctions: dict[int, Book] = {}  # the books that are collecting orders
        self.expiries = Expiries(ledger)
        self.open_orders: i64 = 0
        self.trades: i64 = 0
        self.traded_low: i64 = codes.MARKET_PRICE  # since stops were last looked at
        self.traded_high: i64 = 0

    def restore(self) -> None:
        """Puts the ledger's open orders back into the books. Their ids are their priority."""
        self.add_books()
        orders = [order for account in self.ledger.all_accounts() for order in account.open_orders()]
        orders.sort(key=order_id)
        for order in orders:
            self.book(order.instrument).add(order)
            if order.expires_ns:
                self.expiries.add(order)
        self.open_orders = len(orders)

    def add_books(self) -> None:
        while len(self.books) < len(self.ledger.instruments):
            book = Book(self.ledger.instruments[len(self.books)])
            self.books = append(self.books, book)
            self._track_auction(book)

    def book(self, instrument: i64) -> Book:
        return self.books[instrument - 1]

    def set_phase(self, book: Book, change: PhaseSet) -> None:
        self.reporter.changed(change)
        self._track_auction(book)

    def place(self, account: Account, order: Order, old: Order | None) -> None:
        """Accepts an order, in the stead of `old` if there is one, and works it."""
        book = self.book(order.instrument)
        self._renumber(order)
        order.start_life(self.reporter.time_ns)
        order.settle(self._first_place(book, order, old))
        account.use_ref(order.key)
        if old is None:
            self.reporter.placed(kinds.ACCEPTED, account, order, 0, order.hold())
        else:
            self.reporter.placed(kinds.REPLACED, account, order, old.key, order.hold() - old.hold())
            self._close(old)
        if order.open == 0:
            self.ledger.recycle(order)
            return
        account.orders.add(order)
        self.open_orders += 1
        if order.expires_ns:
            self.expiries.add(order)
        if order.place == kinds.TAKING:
            self._take(book, order)
            self.run_stops(book)
        else:
            book.add(order)

    def cancel(self, order: Order, reason: i64) -> None:
        self.reduce(kinds.CANCELED, order, order.open, reason)

    def reduce(self, kind: i64, order: Order, quantity: i64, reason: i64) -> None:
        self._shrink(order, quantity)
        self.reporter.reduced(kind, order, quantity, reason, (0, 0, 0))
        self.close_if_done(order)

    def trade(self, instrument: Instrument, maker: Order, taker: Order, quantity: i64, price: i64, cross: i64) -> None:
        """In a cross both sides pay as takers. A rebate never exceeds the fee that pays for it."""
        value = instrument.lot_value(price) * quantity
        taker_fee = fee(value, i64(taker.taker_rate))
        if cross == codes.CONTINUOUS:
            maker_fee = max(fee(value, i64(maker.maker_rate)), -taker_fee)
            maker_flag: i64 = codes.ADDED if maker.shown else codes.ADDED_HIDDEN
            taker_flag: i64 = codes.REMOVED
        else:
            maker_fee = fee(value, i64(maker.taker_rate))
            maker_flag = taker_flag = codes.HALT_CROSS_FILL if cross == codes.HALT_CROSS else cross
        self.ledger.last_match += 1
        self._fill(instrument, maker, quantity, price, maker_flag, maker_fee)
        self._fill(instrument, taker, quantity, price, taker_flag, taker_fee)
        if maker_fee + taker_fee:
            self.reporter.fee(instrument, maker_fee + taker_fee)
        instrument.record_trade(price, quantity)
        self.trades += 1
        self.traded_low = min(self.traded_low, price)
        self.traded_high = max(self.traded_high, price)

    def close_if_done(self, order: Order) -> None:
        if order.open == 0:
            self._close(order)

    def refill_if_spent(self, book: Book, order: Order) -> None:
        """An iceberg that shows nothing shows its next part, at the back of its queue."""
        if order.shown == 0 and not order.is_hidden():
            book.remove(order)
            self._renumber(order)
            order.settle(kinds.RESTING)
            book.add(order)
            self.reporter.moved(kinds.REFILLED, order)

    def run_stops(self, book: Book) -> None:
        """Stops run in waves. A wave is those that the last wave's trades reached, oldest first."""
        while self.traded_high:
            low, high = self.traded_low, self.traded_high
            self.traded_low = codes.MARKET_PRICE
            self.traded_high = 0
            if book.has_stops() and book.instrument.phase == kinds.TRADING:
                wave = _lift_stops(book, book.buy_stops, high) + _lift_stops(book, book.sell_stops, low)
                wave.sort(key=order_id)
                for order in wave:
                    self._trigger(book, order)

    def resume_stops(self, book: Book) -> None:
        """After a change of phase only the last price counts."""
        self.traded_high = book.instrument.last_price
        self.traded_low = self.traded_high or codes.MARKET_PRICE
        self.run_stops(book)

    def _trigger(self, book: Book, order: Order) -> None:
        if book.instrument.phase != kinds.TRADING:
            book.add(order)  # an earlier stop of its wave paused the market
            return
        self._renumber(order)
        order.settle(kinds.TAKING)
        self.reporter.moved(kinds.MOVED, order)
        self._take(book, order)

    def _first_place(self, book: Book, order: Order, old: Order | None) -> i64:
        instrument = book.instrument
        stop = order.options.stop_price
        if stop and old is not None and old.place != kinds.WAITING and old.options.stop_price == stop:
            # A triggered stop stays so. Its owner is not told of the trigger, so cannot know to leave the tag out.
            stop = stop if order.is_immediate() else 0
        if instrument.phase != kinds.TRADING:
            return kinds.WAITING if stop else kinds.RESTING
        if stop:
            last = instrument.last_price
            if last == 0 or (last < stop if order.side == codes.BUY else last > stop):
                return kinds.WAITING
        if order.is_immediate() or book.opposite(order.side).reaches(order.price):
            return kinds.TAKING
        return kinds.RESTING

    def _take(self, book: Book, order: Order) -> None:
        """Trades what it can, then rests or is cancelled."""
        opposite = book.opposite(order.side)
        if order.options.post_only and opposite.reaches(order.price):
            self.cancel(order, codes.CANCELED_POST_ONLY)
            return
        wanted = min(order.options.min_quantity, order.open)
        if wanted == 0 or self._can_fill(book, order, wanted):
            self._match(book, opposite, order)
        if order.open == 0:
            self._close(order)
        elif order.is_immediate():
            collared = order.pricing != kinds.LIMIT and len(opposite.heap) > 0 and not opposite.reaches(order.price)
            self.cancel(order, codes.CANCELED_COLLAR if collared else codes.CANCELED_IMMEDIATE)
        else:
            order.settle(kinds.RESTING)
            book.add(order)
            self.reporter.moved(kinds.MOVED, order)

    def _match(self, book: Book, opposite: Side, order: Order) -> None:
        instrument = book.instrument
        strategy = self._strategy(order)
        while order.open and opposite.reaches(order.price):
            maker = opposite.first()
            if maker.account == order.account and strategy != codes.ALLOW_SELF_TRADE:
                self._prevent(maker, order, strategy)
            elif instrument.volatility_low <= maker.price <= instrument.volatility_high:
                quantity = min(order.open, maker.shown or maker.open)
                self.trade(instrument, maker, order, quantity, maker.price, codes.CONTINUOUS)
            else:
                until_ns = self.reporter.time_ns + instrument.spec.pause_s * 1_000_000_000
                self.set_phase(
                    book, PhaseSet(instrument.number, "reopening", VOLATILITY_PAUSE, until_ns, actor="engine")
                )
                return
            if maker.open == 0:
                self._close(maker)
            else:
                self.refill_if_spent(book, maker)

    def _strategy(self, order: Order) -> i64:
        strategy = order.options.self_trade
        return self.reporter.owner(order).self_trade if strategy == codes.ACCOUNT_DEFAULT else strategy

    def _prevent(self, maker: Order, taker: Order, strategy: i64) -> None:
        crossed = min(maker.open, taker.open)
        if strategy != codes.CANCEL_NEWEST:
            self._prevent_side(maker, strategy, (crossed, maker.price, codes.ADDED))
        if strategy != codes.CANCEL_OLDEST:
            self._prevent_side(taker, strategy, (crossed, maker.price, codes.REMOVED))

    def _prevent_side(self, order: Order, strategy: i64, trade: tuple[i64, i64, i64]) -> None:
        quantity = trade[0] if strategy == codes.DECREMENT_BOTH else order.open
        order.done += quantity
        self._shrink(order, quantity)
        self.reporter.reduced(kinds.PREVENTED, order, quantity, strategy, trade)

    def _can_fill(self, book: Book, order: Order, wanted: i64) -> bool:
        """Counts what would trade before a pause, and before an own order that would stop or shrink this one."""
        instrument = book.instrument
        opposite = book.opposite(order.side)
        strategy = self._strategy(order)
        lifted: list[Level] = []
        blocked = False
        reference = instrument.reference
        while wanted > 0 and not blocked and opposite.reaches(order.price):
            level = opposite.lift_best()
            lifted.append(level)
            reserve: i64 = 0  # trades only after all the level's displayed parts
            maker = level.first
            while maker is not None and wanted > 0 and not blocked:
                if maker.account == order.account and strategy != codes.ALLOW_SELF_TRADE:
                    blocked = strategy != codes.CANCEL_OLDEST
                elif instrument.is_within_volatility(maker.price, reference):
                    reference = reference or maker.price  # the first trade ever sets it
                    wanted -= maker.shown or maker.open
                    reserve += maker.open - (maker.shown or maker.open)
                else:
                    blocked = True
                maker = maker.behind
            if not blocked:
                wanted -= reserve
        opposite.put_back(lifted)
        return wanted <= 0

    def _fill(self, instrument: Instrument, order: Order, quantity: i64, price: i64, flag: i64, charge: i64) -> None:
        order.open -= quantity
        order.done += quantity
        order.shown = max(order.shown - quantity, 0)
        self.reporter.executed(instrument, order, quantity, price, flag, charge)

    def _shrink(self, order: Order, quantity: i64) -> None:
        order.open -= quantity
        order.shown = min(order.shown, order.open)
        self.book(order.instrument).changed = True

    def _close(self, order: Order) -> None:
        self.book(order.instrument).remove(order)
        self.ledger.close_order(self.reporter.owner(order), order)
        self.open_orders -= 1

    def _renumber(self, order: Order) -> None:
        self.ledger.last_order_id += 1
        order.id = self.ledger.last_order_id

    def _track_auction(self, book: Book) -> None:
        book.changed = True
        if book.instrument.cross_type() == codes.CONTINUOUS:
            self.auctions.pop(book.instrument.number, None)
        else:
            self.auctions[book.instrument.number] = book


def _lift_stops(book: Book, stops: Side, price: i64) -> list[Order]:
    reached: list[Order] = []
    while stops.reaches(price):
        reached.append(stops.first())
        book.remove(reached[-1])
    return reached
