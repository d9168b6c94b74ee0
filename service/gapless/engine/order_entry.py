"""An account's commands: OUCH's UserRefNum rules, and the checks that need the engine's state."""

from typing import final

from mypy_extensions import i64

from gapless.domain import changes, kinds, money
from gapless.domain.account import Account
from gapless.domain.codecs import commands, order_fields
from gapless.domain.instrument import Instrument
from gapless.domain.limits import MAX_OPEN_ORDERS
from gapless.domain.money import Amount
from gapless.domain.options import parse_options
from gapless.domain.order import Order, is_sell
from gapless.engine import matching
from gapless.engine.cancels import cancel_all
from gapless.engine.market import Market
from gapless.engine.value_limits import exceeds_value_limit
from gapless_protocol import codes, rejections
from gapless_protocol.text import BLANK_SYMBOL, pack_client_id


@final
class OrderEntry:
    """A command that gets no report here is answered as ignored."""

    def __init__(self, market: Market) -> None:
        self.market = market
        self.ledger = market.ledger
        self.reporter = market.reporter
        self.venue_rejection: i64 = 0

    def note_venue(self) -> None:
        mode = self.ledger.venue.mode
        stage = self.ledger.backlog.day_roll.stage
        is_full = self.ledger.backlog.is_disk_full
        self.market.may_trade = self.ledger.day_open and mode == "open" and stage != "carrying" and not is_full
        if not self.ledger.day_open or stage:
            self.venue_rejection = rejections.CLOSED
        elif mode == "open":
            self.venue_rejection = rejections.DISK_FULL if is_full else 0
        else:
            self.venue_rejection = rejections.HALTED if mode == "halted" else rejections.CANCEL_ONLY

    def execute(self, kind: i64, account: Account, data: bytes, at: i64) -> None:
        if kind == kinds.ENTER:
            self._submit(account, data, at + commands.HEADER_SIZE, None)
        elif kind == kinds.CANCEL or kind == kinds.MODIFY:
            self._resize(kind, account, data, at)
        elif kind == kinds.REPLACE:
            old = account.order(commands.replace_old_ref(data, at))
            if old is not None and not self.market.cancel_if_due(old):
                self._submit(account, data, at + commands.REPLACE_SIZE, old)
        elif kind == kinds.REJECT:
            self._reject(account, data, at)
        elif kind == kinds.QUERY:
            self.reporter.told(kinds.QUERIED, account, account.last_ref + 1)
        elif kind == kinds.DETACH or kind == kinds.RELEASE:
            self.detach(account, disconnected=kind == kinds.DETACH)
        else:
            self._control(kind, account, data, at)

    def refuse_marked(self, kind: i64, reason: i64, account: Account, data: bytes, at: i64) -> None:
        if kinds.carries_order(kind):
            at += commands.HEADER_SIZE if kind == kinds.ENTER else commands.REPLACE_SIZE
            ref = order_fields.order_ref(data, at)
            if ref > account.last_ref:
                self.reporter.rejected(account, ref, reason, order_fields.order_client_id(data, at))

    def detach(self, account: Account, disconnected: bool) -> None:
        account.owner = 0
        self.reporter.bare(kinds.DETACHED, account)
        if disconnected and account.spec.cancel_on_disconnect:
            self.cancel_all(codes.CANCELED_BY_SYSTEM, account.number, 0)

    def cancel_all(self, reason: i64, account: i64, instrument: i64) -> None:
        """0 stands for every account, or every instrument."""
        cancel_all(self.market, changes.CancelDeferred(reason, self.ledger.last_order_id, account, instrument))

    def _submit(self, account: Account, data: bytes, fields_at: i64, old: Order | None) -> None:
        if order_fields.order_ref(data, fields_at) <= account.last_ref:
            return
        order = self.ledger.new_order(account, data, fields_at)
        reason = self._rejection(account, order, old)
        if reason:
            self.reporter.rejected(account, order.key, reason, order.client_id)
            self.ledger.recycle(order)
        else:
            matching.place(self.market, account, order, old)

    def _rejection(self, account: Account, order: Order, old: Order | None) -> i64:
        instrument = self.ledger.instrument(order.instrument)
        reason = self.venue_rejection or _account_rejection(account, order)
        reason = reason or _market_rejection(instrument, order)
        if reason == 0 and order.pricing == kinds.MARKET_UNCOLLARED:
            reason = self._collar_from_book(instrument, order)
        if reason:
            return reason
        if instrument.phase != kinds.TRADING and order.pricing != kinds.LIMIT and order.options.stop_price == 0:
            order.price = instrument.into_band(order.side, order.price)  # it will rest until the cross
        if account.has_value_limit and self._is_over_value_limit(account, instrument, order):
            return rejections.ACCOUNT_VALUE_LIMIT
        freed: Amount = (0, 0)
        if old is not None:
            order.side = order.options.side or old.side  # a Modify may have been in flight before it
            order.done = old.done
            order.open = max(order.open - old.done, 0)
            freed = old.hold()
        elif account.orders.count >= account.max_open_orders or self.market.open_orders >= MAX_OPEN_ORDERS:
            return rejections.TOO_MANY_OPEN_ORDERS
        # The gateway has checked this. Here it guards against an account service that gave a wrong snapshot,
        # which it can do only where one engine sees the whole balance.
        if not account.balance(instrument.hold_asset(order.side)).covers(money.subtract(order.hold(), freed)):
            return rejections.INSUFFICIENT_FUNDS if self.ledger.partitions == 1 else 0
        return 0

    def _is_over_value_limit(self, account: Account, instrument: Instrument, order: Order) -> bool:
        """A buy trades at its price or below. A sell is valued at the most that it can be expected to get."""
        price = order.price
        if order.side != codes.BUY:
            bids = self.market.book(order.instrument).bids
            if order.options.stop_price:
                price = max(price, order.options.stop_price)
            elif instrument.phase != kinds.TRADING:
                price = max(price, instrument.mark)
            elif len(bids.heap):
                price = max(price, bids.first().price)
        return exceeds_value_limit(self.ledger, account, instrument, price, order.open)

    def _collar_from_book(self, instrument: Instrument, order: Order) -> i64:
        """The order's price is the worst that the account can afford."""
        opposite = self.market.book(order.instrument).opposite(order.side)
        order.pricing = kinds.MARKET
        if instrument.phase != kinds.TRADING:
            return rejections.NO_REFERENCE_PRICE
        if len(opposite.heap) == 0:
            return 0
        if not opposite.reaches(order.price):
            return rejections.INSUFFICIENT_FUNDS
        collar = instrument.collared(order.side, opposite.first().price)
        order.price = min(order.price, collar) if order.side == codes.BUY else collar
        return 0

    def _resize(self, kind: i64, account: Account, data: bytes, at: i64) -> None:
        order = account.order(commands.resize_ref(data, at))
        if order is None or self.market.cancel_if_due(order):
            return
        cut = order.open - max(commands.resize_quantity(data, at) - order.done, 0)
        if kind == kinds.CANCEL:
            if cut > 0:
                self.market.reduce(kinds.CANCELED, order, cut, codes.CANCELED_BY_USER)
            return
        side = commands.resize_side(data, at)
        if side == order.side:
            allowed = cut > 0
        else:
            allowed = cut >= 0 and is_sell(side) and is_sell(order.side)
        if allowed:
            order.side = side
            self.market.reduce(kinds.MODIFIED, order, cut, codes.CANCELED_BY_USER)

    def _reject(self, account: Account, data: bytes, at: i64) -> None:
        ref = commands.reject_ref(data, at)
        old_ref = commands.reject_old_ref(data, at)
        reason = commands.reject_reason(data, at)
        old = account.order(old_ref)
        if ref <= account.last_ref or (old_ref != 0 and old is None):
            return
        if old is not None and not _is_risk(reason):
            # OUCH: a replace with invalid details cancels the order, and leaves its number unused.
            self.market.cancel(old, codes.CANCELED_BY_SYSTEM)
        else:
            self.reporter.rejected(account, ref, reason, commands.reject_client_id(data, at))

    def _control(self, kind: i64, account: Account, data: bytes, at: i64) -> None:
        ref = commands.control_ref(data, at)
        if ref <= account.last_ref:
            return
        firm = commands.control_firm(data, at)
        symbol = commands.control_symbol(data, at)
        appendage = commands.control_appendage(data, at)
        if kind != kinds.MASS_CANCEL:
            account.disabled = kind == kinds.DISABLE
            answer: i64 = kinds.DISABLED if account.disabled else kinds.ENABLED
            self.reporter.controlled(answer, account, ref, firm, symbol, appendage)
            return
        options = parse_options(appendage)
        listed = self.ledger.symbols.get(symbol)
        instrument = 0 if listed is None else int(listed.number)
        wanted = changes.CancelDeferred(
            codes.CANCELED_BY_USER,
            self.ledger.last_order_id,
            account.number,
            instrument,
            options.group,
            options.side,
            firm,
        )
        if not self.ledger.backlog.has_room_for(wanted):
            self.reporter.rejected(account, ref, rejections.MESSAGE_RATE, pack_client_id(""))
            return
        self.reporter.controlled(kinds.MASS_CANCELED, account, ref, firm, symbol, appendage)
        if listed is not None or symbol == BLANK_SYMBOL:
            cancel_all(self.market, wanted)


def _is_risk(reason: i64) -> bool:
    return (
        reason == rejections.INSUFFICIENT_FUNDS
        or reason == rejections.MESSAGE_RATE
        or reason == rejections.VALUE_TOO_LARGE
        or reason == rejections.RESERVED_REF
        or reason == rejections.NO_REFERENCE_PRICE
    )


def _account_rejection(account: Account, order: Order) -> i64:
    if account.blocked:
        return rejections.ACCOUNT_BLOCKED
    if account.disabled:
        return rejections.ENTRY_DISABLED
    return rejections.ACCOUNT_QUANTITY_LIMIT if order.open > account.max_quantity else 0


def _market_rejection(instrument: Instrument, order: Order) -> i64:
    if not instrument.listed:
        return rejections.INVALID_SYMBOL
    if instrument.phase == kinds.TRADING:
        if order.cross != codes.CONTINUOUS:
            return rejections.INVALID_CROSS
    elif instrument.phase == kinds.HALTED:
        return rejections.HALTED
    elif instrument.phase == kinds.CLOSED:
        return rejections.CLOSED
    elif order.cross != codes.CONTINUOUS:
        if order.cross != instrument.cross_type():
            return rejections.INVALID_CROSS
    elif order.time_in_force == codes.IMMEDIATE and order.options.stop_price == 0:
        return rejections.IMMEDIATE_IN_AUCTION
    if order.pricing == kinds.LIMIT and not instrument.is_in_band(order.price):
        return rejections.PRICE_BAND
    return 0
