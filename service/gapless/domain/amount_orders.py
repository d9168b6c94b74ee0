"""Market orders for an amount of money. Their quantity is only a cap: the amount decides how much trades."""

from mypy_extensions import i64

from gapless.domain import money
from gapless.domain.instrument import Instrument
from gapless.domain.limits import PARTS
from gapless.domain.order import Order
from gapless_protocol import codes


def lots_for(instrument: Instrument, amount: int, price: i64, fee_rate: i64) -> i64:
    """The most lots whose value at this price, with its fee, is within the amount."""
    lot_value = max(instrument.value(price, 1), 1)
    return min(amount * PARTS // (lot_value * (PARTS + int(fee_rate))), codes.MAX_LOTS)


def lots_left(instrument: Instrument, order: Order, price: i64) -> i64:
    """That it can still trade at this price. A buyer's amount includes the fee, and a seller's does not."""
    if order.holds_amount():
        return lots_for(instrument, money.to_int(order.lot_hold), price, i64(order.taker_rate))
    return lots_for(instrument, order.options.amount - instrument.value(order.value, 1), price, 0)
