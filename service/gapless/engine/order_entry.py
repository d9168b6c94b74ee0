"""An account's commands: the rules of their numbers, and the checks that need the engine's state."""

from typing import Final, final

from mypy_extensions import i64

from gapless.domain import changes, keys, kinds, money
from gapless.domain.account import INDEX_STEP, Account
from gapless.domain.codecs import commands, order_fields
from gapless.domain.instrument import Instrument
from gapless.domain.keys import Stream
from gapless.domain.limits import MAX_LOTS_IN_LIFE, MAX_OPEN_ORDERS
from gapless.domain.money import Amount
from gapless.domain.options import parse_options
from gapless.domain.order import Order, fields_end, is_sell, order_key
from gapless.engine import matching
from gapless.engine.cancels import cancel_all
from gapless.engine.market import Market
from gapless.engine.refusals import Refusals
from gapless.engine.sessions import Sessions
from gapless.engine.value_limits import exceeds_value_limit
from gapless_protocol import codes, rejections
from gapless_protocol.text import BLANK_SYMBOL, pack_client_id


@final
class OrderEntry:
    """A command that gets no report here is answered as ignored."""

    def __init__(self, market: Market) -> None:
        self.market: Final = market
        self.ledger: Final = market.ledger
        self.reporter: Final = market.reporter
        self.sessions = Sessions(market)
        self.refusals = Refusals(market.reporter)
        self.request: Final = self.refusals.request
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

    def execute(self, kind: i64, account: Account, stream: Stream, data: bytes, at: i64) -> None:
        if kind == kinds.ENTER:
            self._enter(account, stream, data, at)
        elif kind == kinds.CANCEL or kind == kinds.MODIFY:
            self._resize(kind, account, stream, data, at)
        elif kind == kinds.REPLACE:
            self._replace(account, stream, data, at)
        elif kind == kinds.REJECT:
            self._reject(account, stream, data, at)
        elif kind == kinds.QUERY:
            self.reporter.told(kinds.QUERIED, account, stream, stream.last_ref + 1)
        elif kind == kinds.DETACH or kind == kinds.RELEASE:
            self.sessions.detach(account, disconnected=kind == kinds.DETACH)
        elif kind == kinds.OPEN_SESSION:
            self.sessions.open(account, stream, commands.attach_greet(data, at) != 0)
        elif kind == kinds.NUMBER:
            count, resets = commands.number_count(data, at), commands.number_resets(data, at)
            self.reporter.numbered(account, stream, count, resets, commands.number_mark(data, at))
        elif kind == kinds.CLOSE_SESSION:
            self.sessions.close(account, stream)
        elif kind == kinds.INDEX:
            account.index_some(2 * INDEX_STEP)  # so that ours is whole before the gateway's
        else:
            self._control(kind, account, stream, data, at)

    def refuse_marked(self, kind: i64, reason: i64, account: Account, stream: Stream, data: bytes, at: i64) -> None:
        if kinds.carries_order(kind):
            fields_at = at + (commands.HEADER_SIZE if kind == kinds.ENTER else commands.REPLACE_SIZE)
            if not stream.is_resend(order_fields.order_ref(data, fields_at)):
                old = self._replaced(account, stream, data, at) if kind == kinds.REPLACE else None
                self.refusals.order(account, stream, reason, old, data, at, fields_at)

    def cancel_all(self, reason: i64, account: i64, instrument: i64) -> None:
        """0 stands for every account, or every instrument."""
        cancel_all(self.market, changes.CancelDeferred(reason, self.ledger.last_order_id, account, instrument))

    def _enter(self, account: Account, stream: Stream, data: bytes, at: i64) -> None:
        fields_at = at + commands.HEADER_SIZE
        if stream.is_resend(order_fields.order_ref(data, fields_at)):
            return
        order = self._read_order(account, stream, data, at, fields_at)
        reason = self._rejection(account, stream, order, None)
        if reason:
            self.refusals.order(account, stream, reason, None, data, at, fields_at)
            self.ledger.recycle(order)
        else:
            matching.place(self.market, account, order, None)

    def _replace(self, account: Account, stream: Stream, data: bytes, at: i64) -> None:
        fields_at = at + commands.REPLACE_SIZE
        if stream.is_resend(order_fields.order_ref(data, fields_at)):
            return
        old = self._replaced(account, stream, data, at)
        if old is None or self.market.cancel_if_due(old):
            self.refusals.order(account, stream, rejections.UNKNOWN_ORDER, None, data, at, fields_at)
            return
        order = self._read_order(account, stream, data, at, fields_at)
        reason = self._rejection(account, stream, order, old)
        if reason:
            self.refusals.order(account, stream, reason, old, data, at, fields_at)
            self.ledger.recycle(order)
        elif old.owner() == stream.key_number:
            if len(order.long_id) == 0 and not stream.is_ouch:
                order.long_id = old.long_id
            matching.place(self.market, account, order, old)
        else:
            # The order stays with the key that entered it, under the names that this key knows.
            order.key, order.client_id, order.long_id = old.key, old.client_id, old.long_id
            start: i64 = len(self.reporter.out)
            matching.place(self.market, account, order, old)
            self.reporter.echoed(account, stream, self.request, start)

    def _replaced(self, account: Account, stream: Stream, data: bytes, at: i64) -> Order | None:
        owner = stream.key_number
        if commands.header_has_details(data, at):
            self.request.read_names(data, fields_end(data, at + commands.REPLACE_SIZE))
            owner = self.request.owner
        return account.order(order_key(owner, commands.replace_old_ref(data, at)))

    def _read_order(self, account: Account, stream: Stream, data: bytes, at: i64, fields_at: i64) -> Order:
        order = self.ledger.new_order(account, stream.key_number, data, fields_at)
        if account.wants_terms or commands.header_has_details(data, at):
            order.long_id = self.refusals.read_names(stream, data, at, fields_end(data, fields_at), 0).client_id
            if account.wants_terms or len(order.long_id):
                order.entered_ns = max(self.reporter.time_ns, 1)
            if stream.is_web:
                order.key = account.next_order_key(stream)
        return order

    def _rejection(self, account: Account, stream: Stream, order: Order, old: Order | None) -> i64:
        instrument = self.ledger.instrument(order.instrument)
        reason = self.venue_rejection or _account_rejection(account, stream, order)
        reason = reason or _market_rejection(instrument, order)
        if reason == 0 and instrument.action_seq > self.ledger.recent_source.heard_seq:
            return rejections.CORPORATE_ACTION
        if reason == 0 and order.pricing == kinds.MARKET_UNCOLLARED:
            reason = self._collar_from_book(instrument, order)
        if reason:
            return reason
        if instrument.phase != kinds.TRADING and order.pricing != kinds.LIMIT and order.options.stop_price == 0:
            order.price = instrument.into_band(order.side, order.price)  # it will rest until the cross
        if instrument.has_min_value and self._is_too_small(instrument, order):
            return rejections.VALUE_TOO_SMALL
        if account.has_value_limit and self._is_over_value_limit(account, instrument, order):
            return rejections.ACCOUNT_VALUE_LIMIT
        freed: Amount = (0, 0)
        if old is not None:
            order.side = order.options.side or old.side  # a Modify may have been in flight before it
            order.succeed(old)
            order.open = max(order.open - old.done, 0)
            if order.open + order.filled > MAX_LOTS_IN_LIFE:
                return rejections.INVALID_QUANTITY
            freed = old.hold()
        elif account.orders.count >= account.max_open_orders or self.market.open_orders >= MAX_OPEN_ORDERS:
            return rejections.TOO_MANY_OPEN_ORDERS
        # The gateway has checked this. Here it guards against an account service that gave a wrong snapshot,
        # which it can do only where one engine sees the whole balance.
        if not account.balance(instrument.hold_asset(order.side)).covers(money.subtract(order.hold(), freed)):
            return rejections.INSUFFICIENT_FUNDS if self.ledger.partitions == 1 else 0
        return 0

    def _is_too_small(self, instrument: Instrument, order: Order) -> bool:
        """A market order is valued at the price around which its collar stands."""
        if order.options.is_for_amount and order.options.amount < instrument.spec.min_value:
            return True
        price = order.price if order.pricing == kinds.LIMIT else order.options.stop_price or instrument.mark
        opposite = self.market.book(order.instrument).opposite(order.side)
        if price == 0 and len(opposite.heap) > 0:
            price = opposite.first().price
        return price > 0 and instrument.is_too_small(price, order.open)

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
        return exceeds_value_limit(self.ledger, account, instrument, order, price)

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

    def _resize(self, kind: i64, account: Account, stream: Stream, data: bytes, at: i64) -> None:
        request = self.request
        is_named = commands.header_has_details(data, at) != 0
        if is_named:
            request.read_names(data, at + commands.RESIZE_SIZE)
            if request.ref and stream.is_resend(request.ref):
                return
            order = self.ledger.named_order(account, stream, request.order_id, request.old_client_id)
        else:
            order = account.order(order_key(stream.key_number, commands.resize_ref(data, at)))
        if order is None or self.market.cancel_if_due(order):
            self.refusals.resize(account, stream, rejections.UNKNOWN_ORDER, None, data, at)
            return
        cut = order.open - max(commands.resize_quantity(data, at) - order.done, 0)
        side = order.side if kind == kinds.CANCEL else commands.resize_side(data, at)
        has_effect = cut > 0 if side == order.side else cut >= 0 and is_sell(side) and is_sell(order.side)
        if stream.is_read_only or not has_effect:
            reason: i64 = rejections.READ_ONLY_KEY if stream.is_read_only else rejections.NO_CHANGE
            self.refusals.resize(account, stream, reason, order, data, at)
            return
        order.side = side
        report: i64 = kinds.CANCELED if kind == kinds.CANCEL else kinds.MODIFIED
        if order.owner() != stream.key_number:
            start: i64 = len(self.reporter.out)
            self.market.reduce(report, order, cut, codes.CANCELED_BY_USER)
            self.reporter.echoed(account, stream, request, start)
            return
        if is_named and account.wants_terms:
            stream.use_ref(request.ref)
            self.reporter.other_id, self.reporter.cancel_ref = request.client_id, request.ref
        self.market.reduce(report, order, cut, codes.CANCELED_BY_USER)

    def _reject(self, account: Account, stream: Stream, data: bytes, at: i64) -> None:
        if stream.is_resend(commands.reject_ref(data, at)):
            return
        self.request.read(data, at + commands.REJECT_SIZE)
        old_ref, reason = commands.reject_old_ref(data, at), commands.reject_reason(data, at)
        old = None if reason == rejections.UNKNOWN_ORDER else account.order(order_key(self.request.owner, old_ref))
        if old is None:
            reason = i64(rejections.UNKNOWN_ORDER) if old_ref else reason
        elif stream.is_ouch and old.owner() == stream.key_number and not stream.is_read_only and not _is_risk(reason):
            # OUCH: a replace with invalid details cancels the order, and leaves its number unused.
            self.market.cancel(old, codes.CANCELED_BY_SYSTEM)
            return
        self.refusals.turn_down(account, stream, reason, old_ref, old, commands.reject_client_id(data, at))

    def _control(self, kind: i64, account: Account, stream: Stream, data: bytes, at: i64) -> None:
        ref = commands.control_ref(data, at)
        if stream.is_resend(ref):
            return
        firm = commands.control_firm(data, at)
        symbol = commands.control_symbol(data, at)
        appendage = commands.control_appendage(data, at)
        request = self.refusals.read_names(stream, data, at, at + commands.CONTROL_SIZE + len(appendage), ref)
        if kind == kinds.DISABLE or kind == kinds.ENABLE:
            stream.disabled = kind == kinds.DISABLE
            answer: i64 = kinds.DISABLED if stream.disabled else kinds.ENABLED
            self.reporter.controlled(answer, account, stream, request, firm, symbol, appendage)
            return
        options = parse_options(appendage)
        listed = self.ledger.symbols.get(symbol)
        instrument = 0 if listed is None else int(listed.number)
        is_of_account = kind == kinds.MASS_CANCEL_ACCOUNT or stream.key_number < keys.FIRST_KEY
        wanted = changes.CancelDeferred(
            codes.CANCELED_BY_USER,
            self.ledger.last_order_id,
            account.number,
            instrument,
            options.group,
            options.side,
            firm,
            key=-1 if is_of_account else int(stream.key_number),
        )
        if stream.is_read_only or not self.ledger.backlog.has_room_for(wanted):
            request.ask(kind, instrument, b"", options.side, 0)
            reason: i64 = rejections.READ_ONLY_KEY if stream.is_read_only else rejections.MESSAGE_RATE
            self.reporter.rejected(account, stream, reason, pack_client_id(""), request)
            return
        self.reporter.controlled(kinds.MASS_CANCELED, account, stream, request, firm, symbol, appendage)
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


def _account_rejection(account: Account, stream: Stream, order: Order) -> i64:
    if account.blocked:
        return rejections.ACCOUNT_BLOCKED
    if stream.disabled:
        return rejections.ENTRY_DISABLED
    if stream.is_read_only:
        return rejections.READ_ONLY_KEY
    if order.entered_ns and stream.has_used(order.long_id):
        return rejections.REPEATED_CLIENT_ID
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
