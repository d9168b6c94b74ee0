"""Plays a recording straight into the engine's books, as the orders of one account.

A user's order is filled by the engine's own matching, against an immediate order for what the recording traded.
The rest of that trade is made with the very order that the recording names, so no order loses its place.
"""

from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i32, i64, u8

from gapless.domain import kinds
from gapless.domain.account import Account
from gapless.domain.changes import PhaseSet
from gapless.domain.order import Order
from gapless.engine import matching, phases
from gapless.engine.book import Book, Side
from gapless.engine.market import Market
from gapless.errors import Refusal
from gapless.recordings import steps
from gapless.recordings.replay import RecordedBook, Target
from gapless.recordings.steps import Step
from gapless_protocol import codes

ACTOR: Final = "replay"


@final
class Player(Target):
    """A listing's number is its instrument's. The caller sets the reporter's time, and publishes the reports."""

    def __init__(self, market: Market, account: Account) -> None:
        super().__init__(can_rest_crossed=True)
        self.market: Final = market
        self.account: Final = account
        self.shown_fields: Final = _fields(codes.DAY, codes.VISIBLE)
        self.immediate_fields: Final = _fields(codes.IMMEDIATE, codes.HIDDEN)
        self.phase_changes: i64 = 0

    def clear(self) -> None:
        """Takes away what an earlier recording left."""
        market = self.market
        for order in self.account.open_orders():
            market.cancel(order, codes.CANCELED_BY_USER)
        for book in market.books:
            if book.instrument.phase != kinds.TRADING and book.instrument.phase_spec.actor == ACTOR:
                self._change_phase(book, PhaseSet(book.instrument.number, "trading", actor=ACTOR))

    def enter(self, order: Order) -> None:
        order.key = order.first_id = 0
        if not self.market.ledger.day_open:  # the next day would give it a new key, and nothing would ever delete it
            self.skip("day_ended", 0)
            return
        book = self.market.book(order.instrument)
        makers = book.opposite(order.side)
        left = self._fill_users(book, makers, makers.rank(order.price) + 1, order.open)
        if left:
            played = self._accept(book, self.shown_fields, order.side, order.price, left, kinds.RESTING)
            order.key, order.first_id = played.key, played.first_id

    def reduce(self, order: Order) -> None:
        played = self._played(order)
        if played is not None and played.open > order.open:
            self.market.reduce(kinds.CANCELED, played, played.open - order.open, codes.CANCELED_BY_USER)

    def fill(self, book: RecordedBook, order: Order, shares: i64, price: i64) -> None:
        live = self.market.book(order.instrument)
        if order.price % live.instrument.price_step:
            raise Refusal(
                f"{live.instrument.spec.symbol} trades at {order.price} in its last decimal, which is finer than its "
                "quote asset can pay for one lot; list it with a finer tick, in an asset with more decimals"
            )
        makers = live.opposite(_other(order.side))
        reach = makers.rank(order.price)
        shares = self._fill_users(live, makers, reach, shares)
        played = self._played(order)
        if played is not None and shares:
            quantity = min(shares, played.open)
            self._trade_with(live, played, quantity, price, codes.CONTINUOUS)
            shares -= quantity
        # A user has taken part of the order, so the rest of the trade goes on down the queue.
        self._print(live, order.side, self._fill_users(live, makers, reach, shares), price, codes.CONTINUOUS)
        self._finish_trading(live)

    def trade(self, book: RecordedBook, step: Step, shares: i64) -> None:
        live, price = self.market.book(step.listing.number), step.price_units
        if step.action == steps.CROSS:
            self._cross(live, shares, price, step.cross)
        else:
            # At its own price, a hidden order comes after those that are shown, and an older order before them.
            ahead: i64 = 0 if step.action == steps.HIDDEN_TRADE else 1
            if step.side_code != codes.SELL:
                shares = self._fill_users(live, live.bids, live.bids.rank(price) - ahead, shares)
            if step.side_code != codes.BUY:
                shares = self._fill_users(live, live.asks, live.asks.rank(price) - ahead, shares)
            self._print(live, step.side_code or i64(codes.BUY), shares, price, codes.CONTINUOUS)
        self._finish_trading(live)

    def set_phase(self, step: Step) -> None:
        book = self.market.book(step.listing.number)
        if book.instrument.phase_spec.phase != step.phase:
            self._change_phase(book, PhaseSet(step.listing.number, step.phase, actor=ACTOR))

    def _change_phase(self, book: Book, change: PhaseSet) -> None:
        self.phase_changes += 1
        self.market.budget.start_slice()
        phases.change_phase(self.market, book, change)

    def _played(self, order: Order) -> Order | None:
        """What the engine still has of a recorded order. A new day gives its key to another."""
        played = self.account.order(order.key)
        return played if played is not None and played.first_id == order.first_id else None

    def _fill_users(self, book: Book, makers: Side, last_key: i64, shares: i64) -> i64:
        """Those at the very front of the side, down to the level with that key. Returns the shares that are left."""
        market = self.market
        while shares and len(makers.heap) and makers.keys[0] <= last_key:
            maker = makers.first()
            if maker.account == self.account.number or not market.may_trade or book.instrument.phase != kinds.TRADING:
                break
            if not market.cancel_if_due(maker):
                filled = self._take(book, maker, min(shares, maker.shown or maker.open))
                if filled == 0:
                    break
                shares -= filled
        return shares

    def _take(self, book: Book, maker: Order, shares: i64) -> i64:
        taker = self._order(book, self.immediate_fields, _other(maker.side), maker.price, shares)
        rate = book.instrument.taker_rate  # a maker's rebate comes out of this fee
        taker.taker_rate = i32(rate)
        taker.lot_hold = book.instrument.lot_hold(taker.side, taker.price, rate)
        self.market.budget.start_slice()
        matching.place(self.market, self.account, taker, None)
        self._finish_trading(book)
        return taker.filled

    def _cross(self, book: Book, shares: i64, price: i64, recorded_type: i64) -> None:
        """A user's order at the cross's own price is taken to be part of the imbalance, which is not recorded."""
        market, left = self.market, shares
        is_known = recorded_type == codes.OPENING_CROSS or recorded_type == codes.CLOSING_CROSS
        cross = book.instrument.cross_type()
        if cross == codes.CONTINUOUS:
            cross = recorded_type if is_known else i64(codes.HALT_CROSS)
        if market.may_trade and market.open_orders > self.account.orders.count:
            better = [order for order in book.orders() if self._is_better(order, price)]
            for order in sorted(better, key=_priority):
                if left == 0 or market.cancel_if_due(order) or market.cancel_if_too_valuable(book, order, price):
                    continue
                quantity = min(left, order.open)
                self._trade_with(book, order, quantity, price, cross)
                left -= quantity
        self._print(book, codes.BUY, left, price, cross)
        match = kinds.FIRST_CROSS_NUMBER + market.ledger.seq
        market.reporter.auction(kinds.CROSSED, book.instrument.number, cross, (price, shares, i64(0)), match)

    def _is_better(self, order: Order, price: i64) -> bool:
        is_users = order.account != self.account.number and order.place == kinds.RESTING
        return is_users and (order.price > price if order.side == codes.BUY else order.price < price)

    def _print(self, book: Book, side: i64, shares: i64, price: i64, cross: i64) -> None:
        """A trade that touches no order of the book."""
        if shares:
            hidden = self._accept(book, self.immediate_fields, side, price, shares, kinds.TAKING)
            self._trade_with(book, hidden, shares, price, cross)

    def _trade_with(self, book: Book, maker: Order, shares: i64, price: i64, cross: i64) -> None:
        market = self.market
        taker = self._accept(book, self.immediate_fields, _other(maker.side), price, shares, kinds.TAKING)
        market.trade(book, maker, taker, shares, price, cross)
        market.close_if_done(taker)
        if maker.open:
            market.refill_if_spent(book, maker)
        else:
            market.close_if_done(maker)

    def _finish_trading(self, book: Book) -> None:
        """A trade may reach users' stops."""
        while book.is_busy():
            self.market.budget.start_slice()
            phases.resume(self.market, book)
            if not self.market.budget.is_spent():
                break

    def _accept(self, book: Book, fields: bytes, side: i64, price: i64, shares: i64, place: i64) -> Order:
        order = self._order(book, fields, side, price, shares)
        self.market.accept(self.account, order, None, place)
        return order

    def _order(self, book: Book, fields: bytes, side: i64, price: i64, shares: i64) -> Order:
        account = self.account
        order = self.market.ledger.new_order(account, account.key_number, fields, 0)
        order.key = account.next_order_key(account)
        order.instrument = book.instrument.number
        order.side = side
        order.price = price
        order.open = shares
        order.lot_hold = book.instrument.lot_hold(side, price, 0)
        return order


def _fields(time_in_force: int, display: int) -> bytes:
    """Of an order without fees, whose terms are yet to be set."""
    order, out = Order(), BytesWriter()
    order.time_in_force, order.display = u8(time_in_force), u8(display)
    order.capacity, order.sweep, order.cross = u8(codes.AGENCY), u8(codes.NO), u8(codes.CONTINUOUS)
    order.write_fields(out)
    return out.getvalue()


def _other(side: i64) -> i64:
    return i64(codes.SELL) if side == codes.BUY else i64(codes.BUY)


def _priority(order: Order) -> tuple[int, int]:
    return -order.price if order.side == codes.BUY else order.price, order.id
