"""What a client knows. It is kept in the wire's integers, and turned into decimals only when read."""

import operator
from datetime import UTC, datetime, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Final, NamedTuple, SupportsIndex, TypeAlias, final

from mypy_extensions import i64

from gapless_protocol import codes
from gapless_protocol.amounts import to_decimal, to_units
from gapless_protocol.appendage import element, elements
from gapless_protocol.client.errors import OutcomeUnknownError, RejectedError
from gapless_protocol.text import unpack_client_id, unpack_symbol
from gapless_protocol.ticks import Ticks

Amount: TypeAlias = Decimal | str | SupportsIndex  # the last is an int, or another library's integer

CACHED_AMOUNTS: Final = 8_192
EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)

# Kinds of request
ENTER: Final = 1
REPLACE: Final = 2
CANCEL: Final = 3
MASS_CANCEL: Final = 4
DISABLE: Final = 5
ENABLE: Final = 6
CANCEL_BY_ID: Final = 7
BALANCES: Final = 8
DIRECTORY: Final = 9
ACCOUNT_ORDERS: Final = 10


def _exact(amount: Amount) -> Decimal | str | int:
    # Called before a cache lookup, because the float 1.5 would match a cached Decimal("1.5").
    if isinstance(amount, str) or type(amount) is int or isinstance(amount, Decimal):
        return amount
    if isinstance(amount, bool) or not hasattr(amount, "__index__"):
        raise TypeError(f"{amount!r} is a {type(amount).__name__}; give a Decimal, an int or text such as '99.50'")
    return operator.index(amount)


def price_text(price: Decimal | None) -> str:
    return "market" if price is None else f"{price:f}"


class Balance(NamedTuple):
    total: Decimal
    held: Decimal  # promised to open orders
    available: Decimal


@final
class Instrument:
    def __init__(self, word: i64, partition: i64) -> None:
        self.word = word
        self.partition = partition
        self.symbol = unpack_symbol(word)
        self.base = ""
        self.quote = ""
        self.ticks = Ticks(1)
        self.min_value_units = 0
        self.lot_units = 1
        self.base_decimals = 0
        self.quote_decimals = 0
        self.price_decimals: int = codes.PRICE_DECIMALS
        self.max_lots: int = codes.MAX_QUANTITY
        self.known_lots: dict[object, int] = {}
        self.known_prices: dict[object, int] = {}

    @property
    def tick(self) -> Decimal:
        """With a tick table, that of the lowest prices."""
        return self.price(self.ticks.first)

    @property
    def min_value(self) -> Decimal:
        """Of one order, in the quote asset."""
        return to_decimal(self.min_value_units, self.quote_decimals)

    def tick_at(self, price: Amount) -> Decimal:
        return self.price(self.ticks.at(self._units_within(price, ROUND_FLOOR)))

    def round_down(self, price: Amount) -> Decimal:
        """To a price on the tick, or to 0."""
        return self.price(self.ticks.round_down(self._units_within(price, ROUND_FLOOR)))

    def round_up(self, price: Amount) -> Decimal:
        return self.price(self.ticks.round_up(self._units_within(price, ROUND_CEILING)))

    def _units_within(self, price: Amount, rounding: str) -> int:
        units = Decimal(_exact(price)).scaleb(self.price_decimals).to_integral_value(rounding)
        return min(max(int(units), 0), codes.MAX_PRICE)

    def amount_units(self, amount: Amount) -> int:
        """Of the quote asset. Raises ValueError rather than round."""
        units = to_units(_exact(amount), self.quote_decimals)
        if units <= 0 or units.bit_length() >= 128:
            raise ValueError(f"the amount is {amount}; allowed: above 0, and no more than the venue can hold")
        return units

    @property
    def code(self) -> str:
        """What OUCH and ITCH call it: its symbol, if that has at most 8 characters."""
        return unpack_symbol(self.word)

    @property
    def lot(self) -> Decimal:
        return self.quantity(1)

    def price(self, units: int) -> Decimal:
        return to_decimal(units, self.price_decimals)

    def price_units(self, amount: Amount) -> i64:
        """Raises ValueError rather than round."""
        price = _exact(amount)
        units = self.known_prices.get(price)
        if units is None:
            units = to_units(price, self.price_decimals)
            if not 0 < units <= codes.MAX_PRICE:
                raise ValueError(f"the price is {price}; allowed: above 0, up to {self.price(codes.MAX_PRICE):f}")
            if len(self.known_prices) >= CACHED_AMOUNTS:
                self.known_prices.clear()
            self.known_prices[price] = units
        return units

    def quantity(self, lots: int) -> Decimal:
        """Converts lots to an amount of the base asset."""
        return to_decimal(lots * self.lot_units, self.base_decimals)

    def lots(self, amount: Amount) -> i64:
        """Raises ValueError rather than round."""
        quantity = _exact(amount)
        lots = self.known_lots.get(quantity)
        if lots is None:
            lots, rest = divmod(to_units(quantity, self.base_decimals), self.lot_units)
            if rest or not 0 < lots <= self.max_lots:
                raise ValueError(
                    f"the quantity is {quantity}; allowed for {self.symbol}: "
                    f"multiples of {self.lot:f}, up to {self.quantity(self.max_lots):f}"
                )
            if len(self.known_lots) >= CACHED_AMOUNTS:
                self.known_lots.clear()
            self.known_lots[quantity] = lots
        return lots

    def __repr__(self) -> str:
        return f"<Instrument {self.symbol}: {self.base} for {self.quote}, tick {self.tick:f}, lot {self.lot:f}>"


@final
class Handling:
    """An order's type, as OUCH has it. Orders share it, so a change makes a copy."""

    def __init__(self, time_in_force: i64, display: i64, capacity: i64, cross: i64, appendage: bytes) -> None:
        self.time_in_force = time_in_force
        self.display = display
        self.capacity = capacity
        self.cross = cross
        self.appendage = appendage
        self.deadline_s = 0.0  # on the monotonic clock; set when a good-till-time order is first replaced

    def with_element(self, tag: int, value: bytes) -> "Handling":
        return self._with_elements({**elements(self.appendage), tag: value})

    def without_element(self, tag: int) -> "Handling":
        return self._with_elements({other: value for other, value in elements(self.appendage).items() if other != tag})

    def _with_elements(self, found: dict[int, bytes]) -> "Handling":
        appendage = b"".join([element(*pair) for pair in found.items()])
        changed = Handling(self.time_in_force, self.display, self.capacity, self.cross, appendage)
        changed.deadline_s = self.deadline_s
        return changed


def with_client_id(handling: Handling, client_id: str) -> Handling:
    """For one that is too long for OUCH's own field."""
    if len(client_id) > codes.MAX_CLIENT_ID_BYTES or not client_id.isascii():
        raise ValueError(f"{client_id!r} does not fit in {codes.MAX_CLIENT_ID_BYTES} ASCII characters")
    return handling.with_element(codes.TAG_CLIENT_ID, client_id.encode())


SHORT_ID_CHARACTERS: Final = 14
PLAIN: Final = Handling(codes.DAY, codes.VISIBLE, codes.AGENCY, codes.CONTINUOUS, b"")


@final
class Order:
    """One object for the order's whole life, through replaces and into later days. Only the client changes it."""

    def __init__(
        self, instrument: Instrument, side: i64, lots: i64, price: i64, words: tuple[i64, i64], handling: Handling
    ) -> None:
        self.instrument = instrument
        self.side_code = side
        self.price_units = price
        self.client_id_words = words
        self.handling = handling
        self.status = "pending"  # then open, and at last filled, canceled, rejected or unknown
        self.done = False
        self.reason = ""  # why it was rejected or canceled
        self.ref: i64 = 0  # OUCH's UserRefNum; 0 until it is sent
        self.order_id: i64 = 0  # the feed's order reference number
        self.first_id: i64 = 0  # the first such number, if this client knows it
        self.key = -1  # the number of the key that entered it, if it was read from a list of open orders
        self.has_unheard_fills = False  # from before this client began, so `fee` leaves them out
        self.opened_ns: i64 = 0  # the timestamp of its Accepted, or of its last Replaced
        self.lots = lots
        self.open_lots = lots
        self.filled_lots: i64 = 0
        # Our size minus the exchange's, which omits earlier days' fills and counts self-trade decrements.
        self.uncounted_lots: i64 = 0
        self.filled_value = 0  # lots times price units
        self.fee_units = 0
        self.tax_units = 0
        self.takes_at_once = False  # it was accepted as immediate
        self.newest_ref: i64 = 0  # its UserRefNum once the replaces in flight have been made
        self.changes: list[Request] | None = None  # unanswered cancels and replaces
        self.watched = False

    @property
    def symbol(self) -> str:
        return self.instrument.symbol

    @property
    def partition(self) -> int:
        """Each has its own `ref` and `order_id` numbers."""
        return int(self.instrument.partition)

    @property
    def lifelong_id(self) -> int:
        """The same in every interface, and unique across partitions. It is 0 until the order is accepted."""
        return int(self.first_id + self.instrument.partition * codes.PARTITION_IDS) if self.first_id else 0

    @property
    def side(self) -> str:
        return "buy" if self.side_code == codes.BUY else "sell"

    @property
    def price(self) -> Decimal | None:
        """None for a market order."""
        return None if self.price_units == codes.MARKET_PRICE else self.instrument.price(self.price_units)

    @property
    def quantity(self) -> Decimal:
        """As placed or last replaced, fills included."""
        return self.instrument.quantity(self.lots)

    @property
    def remaining(self) -> Decimal:
        return self.instrument.quantity(self.open_lots)

    @property
    def filled(self) -> Decimal:
        return self.instrument.quantity(self.filled_lots)

    @property
    def average_price(self) -> Decimal | None:
        lots, value = int(self.filled_lots), self.filled_value  # together, since another thread may add a fill
        return self.instrument.price(value) / lots if lots else None

    @property
    def fee(self) -> Decimal:
        """In the quote asset; a rebate is negative."""
        return to_decimal(self.fee_units, self.instrument.quote_decimals)

    @property
    def tax(self) -> Decimal:
        """On a sale, in the quote asset."""
        return to_decimal(self.tax_units, self.instrument.quote_decimals)

    def is_for_amount(self) -> bool:
        return len(self.handling.appendage) > 0 and codes.TAG_AMOUNT in elements(self.handling.appendage)

    @property
    def client_id(self) -> str:
        long_id = elements(self.handling.appendage).get(codes.TAG_CLIENT_ID, b"")
        return long_id.decode("latin-1") or unpack_client_id(self.client_id_words)

    def may_wait(self) -> bool:
        if not self.takes_at_once or self.handling.cross != codes.CONTINUOUS:
            return True
        return codes.TAG_STOP_PRICE in elements(self.handling.appendage)

    def __repr__(self) -> str:
        terms = f"{self.side} {self.quantity:f} {self.symbol} at {price_text(self.price)}"
        reason = f" ({self.reason})" if self.reason else ""
        return f"<Order {self.ref}: {terms}, {self.status}{reason}, {self.filled:f} filled>"


@final
class Request:
    """Kept until it is answered, so that it can be sent again."""

    def __init__(self, kind: i64, order: Order | None) -> None:
        self.kind = kind
        self.order = order
        self.ref: i64 = 0
        self.lots: i64 = 0
        self.price_units: i64 = 0
        self.handling = PLAIN
        self.symbol: i64 = 0  # or, to cancel by it, a lifelong id
        self.made_s = 0.0  # on the monotonic clock
        self.sent = False
        self.answered = False
        self.rejection = ""
        self.unknown = False
        self.overtaken = False
        self.watched = False

    def require_success(self) -> None:
        if self.unknown:
            raise OutcomeUnknownError("the session ended before its answer was read; check the balances")
        if self.rejection:
            raise RejectedError(self.rejection)


@final
class Event:
    """`kind` is accepted, rejected, replaced, replace_rejected, restated, filled, busted, canceled, carried or unknown.

    `quantity` and `price` are the event's own; `order` is the live object, which may have moved on since.
    """

    def __init__(self, kind: str, order: Order, lots: i64, price: i64, reason: str, time_ns: i64) -> None:
        self.kind = kind
        self.order = order
        self.lots = lots
        self.price_units = price
        self.reason = reason
        self.time_ns = time_ns  # since the venue's midnight; 0 if the client concluded it by itself
        self.epoch_ns: i64 = 0  # since 1970
        self.match: i64 = 0
        self.liquidity = ""
        self.tax_units = 0
        self.fee_units = 0

    @property
    def time(self) -> datetime:
        """In UTC."""
        return EPOCH + timedelta(microseconds=int(self.epoch_ns) // 1000)

    @property
    def quantity(self) -> Decimal:
        return self.order.instrument.quantity(self.lots)

    @property
    def price(self) -> Decimal | None:
        return None if self.price_units == codes.MARKET_PRICE else self.order.instrument.price(self.price_units)

    @property
    def fee(self) -> Decimal:
        return to_decimal(self.fee_units, self.order.instrument.quote_decimals)

    @property
    def tax(self) -> Decimal:
        return to_decimal(self.tax_units, self.order.instrument.quote_decimals)

    def __repr__(self) -> str:
        terms = f"{self.order.side} {self.quantity:f} {self.order.symbol} at {price_text(self.price)}"
        return f"<Event {self.kind}: {terms}{f' ({self.reason})' if self.reason else ''}>"
