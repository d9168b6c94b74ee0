"""Turns a client's orders, cancels and replaces into commands for the partition that they concern."""

from typing import Final, final

from mypy_extensions import i64, u8

from gapless.domain import kinds
from gapless.domain.limits import MAX_SUPPLY
from gapless.domain.options import PLAIN, parse_options
from gapless.domain.order import Order, is_sell
from gapless.entry.sender import NO_CLIENT_ID
from gapless.ports.fix import values
from gapless.ports.fix.listings import Listing, Listings
from gapless.ports.fix.numbering import Numbering
from gapless.ports.fix.pages import Source
from gapless_protocol import codes, rejections
from gapless_protocol.appendage import amount_element, element
from gapless_protocol.fix import tags
from gapless_protocol.fix.message import Message
from gapless_protocol.text import BLANK_FIRM, BLANK_SYMBOL

POST_ONLY: Final = b"6"
ALL_OR_NONE: Final = b"G"
# Of ExecInst. The others here ask for nothing that the exchange does not do anyway: not held, held, OK to cross.
INSTRUCTIONS: Final = frozenset({POST_ONLY, ALL_OR_NONE, b"1", b"5", b"B"})
MAX_ORDER_ID_DIGITS: Final = 18
MAX_LIFETIME_S: Final = 0xFFFFFFFF  # that the appendage can hold


@final
class Orders:
    """Each method returns False if the message must be offered again once answers have come."""

    def __init__(self, listings: Listings, message: Message) -> None:
        self.listings = listings
        self.message = message
        self.order = Order()  # filled anew for each message
        self.order.client_id = NO_CLIENT_ID
        self.order.sweep = codes.NO

    def enter(self, numbering: Numbering, utc_ns: i64) -> bool:
        message, order = self.message, self.order
        listing = self.listings.named(message)
        source = self._route(numbering, i64(0) if listing is None else listing.partition)
        if source is None:
            return False
        partition, session = source.partition, source.session
        if not partition.throttle.admits(session):
            return False
        if not self._begin(numbering, source):
            return True
        if listing is None or listing.partition != session.partition_index:
            partition.sender.reject(session, order, rejections.INVALID_SYMBOL, 0, message.text(tags.SYMBOL))
            return True
        reason = self._read(listing, utc_ns)
        if reason == 0:
            return partition.pretrade.enter(session, order, listing.instrument)
        partition.sender.reject(session, order, reason, listing.instrument.number)
        return True

    def cancel(self, numbering: Numbering) -> bool:
        message = self.message
        old_id = message.text(tags.ORIG_CL_ORD_ID)
        index = self.partition_of(numbering, old_id)
        order_id: i64 = 0
        if message.has(tags.ORDER_ID) and not numbering.sources[index].session.stream.has_used(old_id):
            order_id = self.order_id(len(numbering.sources))
            index = order_id // codes.PARTITION_IDS if order_id else index
        source = self._route(numbering, index)
        if source is None:
            return False
        partition, session = source.partition, source.session
        if order_id and not partition.sender.takes_order_ids(session):
            return False
        if not partition.throttle.admits(session) and (
            not partition.throttle.admits_live_cancel(session)
            or partition.sender.find(session, order_id, old_id) is None
        ):
            return False
        if self._begin(numbering, source):
            partition.sender.cancel(session, self.order.key, self.order.long_id, order_id, old_id)
        return True

    def replace(self, numbering: Numbering, utc_ns: i64) -> bool:
        order, old_id = self.order, self.message.text(tags.ORIG_CL_ORD_ID)
        source = self._route(numbering, self.partition_of(numbering, old_id))
        if source is None:
            return False
        partition, session = source.partition, source.session
        if not partition.throttle.admits(session):
            return False
        if not self._begin(numbering, source):
            return True
        old = partition.sender.find(session, 0, old_id)
        if old is None:
            if session.in_flight and not session.stream.has_used(old_id):
                return False  # it may be on its way
            partition.sender.refuse_replace(session, order, 0, 0, old_id)
            return True
        listing = self.listings.of(session.partition_index, old.instrument)
        reason = self._read(listing, utc_ns)
        if not self.message.equals(tags.SYMBOL, listing.symbol):
            reason = rejections.INVALID_SYMBOL
        elif order.side != old.side and not (is_sell(order.side) and is_sell(old.side)):
            reason = rejections.INVALID_SIDE
        if reason:
            partition.sender.reject_replace(session, order, old, reason, True)
            return True
        if order.side != old.side:
            order.options = parse_options(order.options.appendage + element(codes.TAG_SIDE, bytes([order.side])))
        if order.open:  # OrderQty counts the fills of the order's life; the engine takes off only what today has done
            order.open = max(order.open - old.filled + old.done, 0)
        return partition.pretrade.replace(session, order, old, listing.instrument)

    def cancel_all(self, numbering: Numbering, listing: Listing | None) -> bool:
        sources = numbering.sources if listing is None else [numbering.sources[listing.partition]]
        for source in sources:
            throttle = source.partition.throttle
            if not throttle.admits(source.session) or not throttle.admits_control(source.session):
                return False
        side = values.side(self.message.value(tags.SIDE))
        appendage = element(codes.TAG_SIDE, bytes([side])) if self.message.has(tags.SIDE) else b""
        symbol = i64(BLANK_SYMBOL) if listing is None else listing.instrument.symbol
        for source in sources:
            if self._begin(numbering, source):
                ref, client_id, sender = self.order.key, self.order.long_id, source.partition.sender
                sender.control(source.session, kinds.MASS_CANCEL, ref, client_id, BLANK_FIRM, symbol, appendage)
        return True

    def partition_of(self, numbering: Numbering, client_id: bytes) -> i64:
        """Where the order with that id is or was; else where the message's symbol is listed."""
        if len(numbering.sources) == 1:
            return 0
        for source in numbering.sources:
            session = source.session
            for stream in session.attachment.account.all_streams() if session.hears_account else [session.stream]:
                if stream.has_used(client_id):
                    return session.partition_index
        listing = self.listings.named(self.message)
        return i64(0) if listing is None else listing.partition

    def _route(self, numbering: Numbering, index: i64) -> Source | None:
        """None while a request waits to go alone, since its Symbol does not lead to that partition; see `marks`."""
        if len(numbering.sources) == 1:
            return numbering.sources[0]
        named = self.listings.partition_named(self.message, numbering.instruments)
        number = self.message.value(tags.MSG_SEQ_NUM)
        if number <= numbering.last_had:  # it is sent again, and had it gone alone, it would have been counted
            return numbering.sources[max(named, 0)]
        is_plain = index == named and number != numbering.alone_in
        return numbering.sources[index] if is_plain or numbering.may_send_alone(number) else None

    def _begin(self, numbering: Numbering, source: Source) -> bool:
        """Names the request. Returns False if the partition has had it."""
        message, order, session = self.message, self.order, source.session
        order.key = message.value(tags.MSG_SEQ_NUM) + numbering.ref_offsets[session.partition_index]
        order.long_id = message.text(tags.CL_ORD_ID)
        order.side = values.side(message.value(tags.SIDE))
        order.open = order.price = 0
        if session.partition_index:
            session.read_ns = numbering.sources[0].session.read_ns
            source.partition.services.send_soon()
        if order.key <= session.stream.last_ref:
            return False
        return not (message.value(tags.POSS_RESEND) and session.stream.has_used(order.long_id))

    def order_id(self, partitions: int) -> i64:
        """0 unless OrderID may be one of ours."""
        text = self.message.text(tags.ORDER_ID)
        order_id = int(text) if text.isdigit() and len(text) <= MAX_ORDER_ID_DIGITS else 0
        return order_id if order_id < partitions * codes.PARTITION_IDS else 0

    def _read(self, listing: Listing, utc_ns: i64) -> i64:
        """Fills in the order's terms. Returns a rejection that only FIX can cause, or 0."""
        message, order = self.message, self.order
        kind, life = message.value(tags.ORD_TYPE), message.value(tags.TIME_IN_FORCE)
        order.open = listing.lots(message, tags.ORDER_QTY)
        order.pricing = kinds.MARKET
        if kind == values.LIMIT or kind == values.STOP_LIMIT:
            order.pricing = kinds.LIMIT
            order.price = listing.price(message, tags.PRICE)
        order.capacity = u8(_capacity(message.value(tags.ORDER_CAPACITY)))
        order.time_in_force = codes.IMMEDIATE if life == values.IMMEDIATE else codes.DAY
        order.display = codes.VISIBLE
        order.cross = codes.CONTINUOUS
        order.options = PLAIN
        if len(order.long_id) > codes.MAX_CLIENT_ID_BYTES:
            return rejections.INVALID_CLIENT_ID
        if kind > values.STOP_LIMIT or _asks_too_much(message):
            return rejections.UNSUPPORTED_OPTION
        if kind > values.LIMIT or (life > values.DAY and life != values.IMMEDIATE) or _has_options(message):
            return self._read_options(listing, kind, life, utc_ns)
        return 0

    def _read_options(self, listing: Listing, kind: i64, life: i64, utc_ns: i64) -> i64:
        message, order = self.message, self.order
        instructions = set(message.text(tags.EXEC_INST).split())
        if not instructions <= INSTRUCTIONS:
            return rejections.UNSUPPORTED_OPTION
        appendage = element(codes.TAG_POST_ONLY, b"P") if POST_ONLY in instructions else b""
        if life == values.UNTIL_CANCELED:
            appendage += element(codes.TAG_UNTIL_CANCELED, b"Y")
        elif life == values.FILL_OR_KILL:
            order.time_in_force = codes.IMMEDIATE
        elif life == values.UNTIL_TIME:
            order.time_in_force = codes.UNTIL_TIME
        elif life == values.AT_THE_OPENING:
            order.cross = codes.HALT_CROSS if listing.instrument.phase == kinds.REOPENING else codes.OPENING_CROSS
        elif life == values.AT_THE_CLOSE:
            order.cross = codes.CLOSING_CROSS
        elif life > values.IMMEDIATE:
            return rejections.INVALID_TIME_IN_FORCE
        if message.has(tags.EXPIRE_TIME):
            venue_ms = (utc_ns + self.listings.ledgers[listing.partition].clock_lead_ns()) // 1_000_000
            lifetime_s = (message.value(tags.EXPIRE_TIME) - venue_ms + 999) // 1000
            if not 0 < lifetime_s <= MAX_LIFETIME_S:
                return rejections.INVALID_EXPIRE_TIME
            appendage += element(codes.TAG_EXPIRE_TIME, int(lifetime_s).to_bytes(4, "big"))
        if kind > values.LIMIT:
            appendage += element(codes.TAG_STOP_PRICE, int(listing.price(message, tags.STOP_PX)).to_bytes(8, "big"))
        elif _is_given(message, tags.STOP_PX):
            return rejections.INVALID_STOP_PRICE
        if message.has(tags.CASH_ORDER_QTY):
            amount = message.amount(tags.CASH_ORDER_QTY, listing.quote_decimals)
            if not 0 < amount <= MAX_SUPPLY:
                return rejections.INVALID_AMOUNT
            appendage += amount_element(codes.TAG_AMOUNT, amount)
            if not message.has(tags.ORDER_QTY):
                order.open = listing.instrument.max_quantity
        minimum = listing.lots(message, tags.MIN_QTY)
        if minimum == 0 and _is_given(message, tags.MIN_QTY):
            return rejections.INVALID_MIN_QUANTITY
        if life == values.FILL_OR_KILL or ALL_OR_NONE in instructions:
            minimum = order.open
        if minimum:
            appendage += element(codes.TAG_MIN_QUANTITY, int(minimum).to_bytes(4, "big"))
        if _is_given(message, tags.MAX_FLOOR):
            shown = listing.lots(message, tags.MAX_FLOOR)
            if shown == 0:
                return rejections.INVALID_MAX_FLOOR
            appendage += element(codes.TAG_MAX_FLOOR, int(shown).to_bytes(4, "big"))
        elif message.has(tags.MAX_FLOOR):
            order.display = codes.HIDDEN
        order.options = parse_options(appendage)
        return order.options.rejection


def _is_given(message: Message, tag: i64) -> bool:
    """Whether an amount is there, and is not 0."""
    return message.has(tag) and message.amount(tag, 0) != 0


def _has_options(message: Message) -> bool:
    return (
        message.has(tags.EXEC_INST)
        or message.has(tags.STOP_PX)
        or message.has(tags.MIN_QTY)
        or message.has(tags.MAX_FLOOR)
        or message.has(tags.EXPIRE_TIME)
        or message.has(tags.CASH_ORDER_QTY)
    )


def _asks_too_much(message: Message) -> bool:
    """An order that ignored one of these would trade otherwise than was meant."""
    return (
        message.has(168)  # EffectiveTime
        or message.has(210)  # MaxShow
        or message.has(211)  # PegOffsetValue
        or message.has(388)  # DiscretionInst
        or message.has(432)  # ExpireDate
        or message.has(847)  # TargetStrategy
    )


def _capacity(value: i64) -> i64:
    """FIX has the same letters for these three."""
    if value == 0:
        return codes.AGENCY
    is_known = value == codes.AGENCY or value == codes.PRINCIPAL or value == codes.RISKLESS
    return value if is_known else i64(codes.OTHER_CAPACITY)
