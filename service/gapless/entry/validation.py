"""What makes an order invalid whatever the state of the market. Each function returns a rejection, or 0."""

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.instrument import Instrument
from gapless.domain.limits import MAX_ICEBERG_REFILLS, MAX_LIFETIME_S
from gapless.domain.options import PLAIN
from gapless.domain.order import Order, is_sell
from gapless_protocol import codes, rejections


def invalidity(order: Order, instrument: Instrument) -> i64:
    if order.key >= codes.FIRST_CARRIED_REF:
        return rejections.RESERVED_REF
    if len(order.long_id) > codes.MAX_CLIENT_ID_BYTES:
        return rejections.INVALID_CLIENT_ID
    if order.side != codes.BUY and not is_sell(order.side):
        return rejections.INVALID_SIDE
    if not 0 < order.open <= instrument.max_quantity:
        return rejections.INVALID_QUANTITY
    if order.pricing == kinds.LIMIT and not (0 < order.price <= codes.MAX_PRICE and instrument.is_on_tick(order.price)):
        return rejections.INVALID_PRICE
    reason = _invalid_code(order)
    if reason == 0 and (order.options is not PLAIN or order.time_in_force == codes.UNTIL_TIME):
        return order.options.rejection or _invalid_options(order, instrument)
    return reason


def is_off_tick(order: Order, reason: i64) -> bool:
    """Whether the price that was rejected would do under another tick."""
    if reason == rejections.INVALID_PRICE:
        return 0 < order.price <= codes.MAX_PRICE
    return reason == rejections.INVALID_STOP_PRICE and order.options.rejection == 0


def _invalid_code(order: Order) -> i64:
    code = order.time_in_force
    if code != codes.DAY and code != codes.IMMEDIATE and code != codes.EXTENDED_DAY and code != codes.UNTIL_TIME:
        return rejections.INVALID_TIME_IN_FORCE
    if order.display != codes.VISIBLE and order.display != codes.HIDDEN:
        return rejections.INVALID_DISPLAY
    code = order.capacity
    if code != codes.AGENCY and code != codes.PRINCIPAL and code != codes.RISKLESS and code != codes.OTHER_CAPACITY:
        return rejections.INVALID_CAPACITY
    if order.sweep != codes.NO and order.sweep != codes.YES:
        return rejections.INVALID_SWEEP
    code = order.cross
    if code == codes.CONTINUOUS or code == codes.OPENING_CROSS or code == codes.CLOSING_CROSS:
        return 0
    return 0 if code == codes.HALT_CROSS else rejections.INVALID_CROSS


def _is_plain_market_order(order: Order) -> bool:
    options = order.options
    has_conditions = options.stop_price > 0 or options.min_quantity > 0 or options.lifetime_s > 0
    return order.pricing != kinds.LIMIT and order.cross == codes.CONTINUOUS and not has_conditions


def _invalid_options(order: Order, instrument: Instrument) -> i64:
    options = order.options
    is_timed = order.time_in_force == codes.UNTIL_TIME
    if is_timed != (options.lifetime_s > 0) or options.lifetime_s > MAX_LIFETIME_S:
        return rejections.INVALID_EXPIRE_TIME
    if options.side and options.side != order.side:
        return rejections.INVALID_SIDE
    if options.is_for_amount and not _is_plain_market_order(order):
        return rejections.AMOUNT_CONFLICT
    if not instrument.is_on_tick(options.stop_price):
        return rejections.INVALID_STOP_PRICE
    if order.cross != codes.CONTINUOUS and (options.stop_price or options.min_quantity):
        return rejections.CROSS_CONFLICT
    if options.min_quantity > order.open:
        return rejections.INVALID_MIN_QUANTITY
    if options.min_quantity and order.time_in_force != codes.IMMEDIATE:
        return rejections.MIN_QUANTITY_RESTS
    if options.post_only and (order.is_immediate() or options.stop_price > 0):
        return rejections.POST_ONLY_CONFLICT
    if options.max_floor and order.is_hidden():
        return rejections.ICEBERG_CONFLICT
    if options.max_floor and options.max_floor * MAX_ICEBERG_REFILLS < order.open:
        return rejections.INVALID_MAX_FLOOR
    if options.until_canceled and (is_timed or (order.is_immediate() and options.stop_price == 0)):
        return rejections.UNTIL_CANCELED_CONFLICT
    return 0
