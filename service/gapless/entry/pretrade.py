"""The pre-trade check: an order passes if its hold fits in total - held - pending."""

from typing import Final, final

from mypy_extensions import i32, i64

from gapless.domain import kinds
from gapless.domain.codecs import commands
from gapless.domain.instrument import Instrument
from gapless.domain.limits import PARTS
from gapless.domain.order import Order
from gapless.entry import flights
from gapless.entry.connection import Connection
from gapless.entry.flights import Flights
from gapless.entry.validation import invalidity
from gapless_protocol import codes, rejections

SECOND_NS: Final = 1_000_000_000
WAIT: Final = -1  # in place of a rejection: the verdict depends on commands in flight


@final
class PreTrade:
    """Sends an order on, or its rejection. Returns False if it must be offered again once answers have come."""

    def __init__(self, in_flight: Flights) -> None:
        self.flights = in_flight

    def enter(self, connection: Connection, order: Order, instrument: Instrument) -> bool:
        reason = invalidity(order, instrument) or _over_rate(connection) or _bind(connection, order, instrument)
        if reason == 0:
            balance = connection.account.balance(instrument.hold_asset(order.side))
            if order.hold() <= balance.available():
                purpose: i64 = flights.LOOSE_ORDER if order.pricing == kinds.MARKET_UNCOLLARED else flights.ORDER
                size = commands.HEADER_SIZE + order.fields_size()
                order.write_fields(self.flights.begin(connection, kinds.ENTER, size, purpose))
                self.flights.reserve(balance, order.hold())
                _use_rate(connection)
                return True
            freeing = connection.loose_holds > 0 or connection.freeing_number > self.flights.outbox.answered_number
            reason = WAIT if freeing else rejections.INSUFFICIENT_FUNDS
        return self.reject(connection, order.key, 0, reason, order.client_id)

    def replace(self, connection: Connection, order: Order, old: Order, instrument: Instrument) -> bool:
        reason = invalidity(order, instrument) or _over_rate(connection) or _bind(connection, order, instrument)
        if reason == 0 and order.pricing == kinds.MARKET_UNCOLLARED:
            reason = rejections.NO_REFERENCE_PRICE
        if reason:
            return self.reject(connection, order.key, old.key, reason, order.client_id)
        balance = connection.account.balance(instrument.hold_asset(order.side))
        # The whole new hold is enough however the replace races with fills and with commands before it.
        amount = max(order.open - old.done, 0) * order.lot_hold
        purpose: i64 = flights.LOOSE_ORDER
        if amount > balance.available():
            if connection.in_flight:
                return False
            amount = _extra_hold(order, old)
            purpose = flights.ORDER
            if amount > balance.available():
                return self.reject(connection, order.key, old.key, rejections.INSUFFICIENT_FUNDS, order.client_id)
        out = self.flights.begin(connection, kinds.REPLACE, commands.REPLACE_SIZE + order.fields_size(), purpose)
        commands.write_replace(out, old.key)
        order.write_fields(out)
        self.flights.reserve(balance, amount)
        self.note_freeing(connection)
        _use_rate(connection)
        return True

    def note_freeing(self, connection: Connection) -> None:
        """The command that was begun last may free funds, so an order that lacks them waits for its answer."""
        connection.freeing_number = self.flights.outbox.last_number

    def reject(self, connection: Connection, ref: i64, old_ref: i64, reason: i64, client_id: tuple[i64, i64]) -> bool:
        """A rejection passes through the engine too, so that it has its place in the replay."""
        if reason == WAIT:
            return False
        out = self.flights.begin(connection, kinds.REJECT, commands.REJECT_SIZE)
        commands.write_reject(out, ref, old_ref, reason, client_id)
        return True


def _bind(connection: Connection, order: Order, instrument: Instrument) -> i64:
    """Fixes the order's worst price, fee rates and hold for life."""
    if order.pricing != kinds.LIMIT:
        anchor = order.options.stop_price or instrument.mark
        if anchor:
            order.price = instrument.collared(order.side, anchor)
        elif connection.in_flight:
            return WAIT
        else:
            order.pricing = kinds.MARKET_UNCOLLARED
            order.price = instrument.tick
            if order.side == codes.BUY:
                order.price = _affordable(instrument, connection.account.balance(instrument.quote).available(), order)
    if instrument.is_too_valuable(order.price, order.open):
        return rejections.VALUE_TOO_LARGE
    order.instrument = instrument.number
    order.maker_rate = i32(instrument.maker_rate)
    order.taker_rate = i32(instrument.taker_rate)
    order.lot_hold = instrument.lot_hold(order.side, order.price)
    return 0


def _affordable(instrument: Instrument, funds: i64, order: Order) -> i64:
    """The highest price whose hold fits in `funds`, but at least one tick."""
    rate = max(instrument.maker_rate, instrument.taker_rate)
    lot_value = int(funds // order.open) * PARTS // (PARTS + int(rate))
    ticks = min(lot_value // int(instrument.lot_value(instrument.tick)), int(codes.MAX_PRICE // instrument.tick))
    return max(i64(ticks), 1) * instrument.tick


def _extra_hold(order: Order, old: Order) -> i64:
    """What a replace needs beyond the old hold, with nothing else in flight.

    The worst case is at an end: no fill comes first, or all but the last lot do. One more, and the replace is void.
    """
    wanted = order.open - old.done
    untouched = max(wanted, 0) * order.lot_hold - old.hold()
    nearly_filled = max(wanted - (old.open - 1), 0) * order.lot_hold - old.lot_hold
    return max(max(untouched, nearly_filled), 0)


def _over_rate(connection: Connection) -> i64:
    """A second's worth of messages may come in one burst."""
    rate = connection.account.max_rate
    if rate and connection.rate_credit_ns + SECOND_NS // rate > connection.heard_ns:
        return rejections.MESSAGE_RATE
    return 0


def _use_rate(connection: Connection) -> None:
    rate = connection.account.max_rate
    if rate:
        connection.rate_credit_ns = max(connection.rate_credit_ns, connection.heard_ns - SECOND_NS) + SECOND_NS // rate
