"""Turns a client's OUCH messages into commands."""

from typing import Final, final

from mypy_extensions import i64, u8

from gapless.domain import kinds
from gapless.domain.codecs import commands
from gapless.domain.instrument import Instrument
from gapless.domain.options import ONLY_AS_DEFAULT, PLAIN, Options, parse_options
from gapless.domain.order import Order, is_sell
from gapless.entry.connections import Connection, Connections
from gapless.entry.partition import Partition
from gapless.ports.ouch import names
from gapless.ports.ouch.lookahead import SymbolLookahead
from gapless_protocol import codes, rejections
from gapless_protocol.appendage import element, elements
from gapless_protocol.codecs import mold, ouch
from gapless_protocol.intmap import IntMap
from gapless_protocol.soup_server import ProtocolError, Transport
from gapless_protocol.text import BLANK_SYMBOL, unpack_symbol

CHAIN_TAGS: Final = (codes.TAG_FIRM, codes.TAG_GROUP)  # they carry over to a replacement
CONTROL_TAGS: Final = (codes.TAG_SIDE, codes.TAG_GROUP)
TAG_USER_REF_INDEX: Final = 28
OUCH_4_SIZES: Final = frozenset({(b"O", 48), (b"O", 49), (b"U", 47), (b"X", 19), (b"M", 20)})
LARGEST_SIGNED: Final = (1 << 63) - 1


class UnanswerableError(Exception):
    """The message is refused, and OUCH has no Rejected for it. The client is told in a Debug packet."""


class OuchSession(Connection):
    def __init__(self, shared: Connections, transport: Transport, channel: str, peer: str) -> None:
        super().__init__(shared, transport, channel, peer)
        self.highest_ref: i64 = 0  # that a command in flight is sure to use up

    def tell_outcome(self, order_id: i64) -> None:
        """The latest command names its order by this lifelong id."""


@final
class Requests:
    def __init__(self, partition: Partition) -> None:
        self.ledger: Final = partition.ledger
        self.in_flight = partition.in_flight
        self.pretrade: Final = partition.pretrade
        self.sender: Final = partition.sender
        self.throttle = partition.throttle
        self.order: Final = Order()  # filled anew for each message
        self.named_id: i64 = 0  # the lifelong id in the last appendage that `_order_options` read
        self.known: Final = IntMap()  # the numbers of symbols seen so far; the ledger's dict would box each
        self.lookahead: Final = SymbolLookahead(self.ledger, self.known)

    def take(self, session: OuchSession, data: bytes, at: i64, end: i64) -> bool:
        """Takes the message in data[at:end]. Returns False if it must be offered again once answers have come."""
        kind: i64 = data[at]
        if kind == ouch.ENTER:
            return self._enter(session, data, at, end)
        if kind == ouch.CANCEL:
            if end - at > ouch.CANCEL_SIZE and self._names_order_id(data, at, end):
                return self._cancel_by_id(session, ouch.cancel_quantity(data, at))
            check_short(data, at, end, ouch.CANCEL_SIZE)
            self.sender.resize(session, kinds.CANCEL, ouch.cancel_ref(data, at), ouch.cancel_quantity(data, at), 0)
        elif kind == ouch.REPLACE:
            return self._replace(session, data, at, end)
        elif kind == ouch.MODIFY:
            check_short(data, at, end, ouch.MODIFY_SIZE)
            ref, quantity = ouch.modify_ref(data, at), ouch.modify_quantity(data, at)
            self.sender.resize(session, kinds.MODIFY, ref, quantity, ouch.modify_side(data, at))
        elif kind == ouch.QUERY:
            check_short(data, at, end, ouch.QUERY_SIZE)
            self.in_flight.begin(session, kinds.QUERY, commands.HEADER_SIZE)
        elif kind == ouch.MASS_CANCEL:
            if not self.throttle.admits_control(session):
                return False
            options = _options(data, at, end, ouch.MASS_CANCEL_SIZE)
            ref, firm = ouch.mass_cancel_ref(data, at), ouch.mass_cancel_firm(data, at)
            self._control(session, kinds.MASS_CANCEL, ref, firm, ouch.mass_cancel_symbol(data, at), options)
        elif kind == ouch.DISABLE or kind == ouch.ENABLE:
            if not self.throttle.admits_control(session):
                return False
            options = _options(data, at, end, ouch.DISABLE_SIZE)
            command: i64 = kinds.DISABLE if kind == ouch.DISABLE else kinds.ENABLE
            ref, firm = ouch.disable_ref(data, at), ouch.disable_firm(data, at)
            self._control(session, command, ref, firm, BLANK_SYMBOL, options)
        else:
            raise ProtocolError(f"unknown OUCH message type {data[at : at + 1]!r}")
        return True

    def _enter(self, session: OuchSession, data: bytes, at: i64, end: i64) -> bool:
        order = self.order
        order.options = self._order_options(data, at, end, ouch.ENTER_SIZE)
        order.key = ouch.enter_ref(data, at)
        if _is_resend(session, order.key):
            _refuse_other_index(order.options)
            return True
        order.side = ouch.enter_side(data, at)
        order.open = ouch.enter_quantity(data, at)
        _set_price(order, ouch.enter_price(data, at))
        order.time_in_force = u8(ouch.enter_time_in_force(data, at))
        order.display = u8(ouch.enter_display(data, at))
        order.capacity = u8(ouch.enter_capacity(data, at))
        order.sweep = u8(ouch.enter_sweep(data, at))
        order.cross = u8(ouch.enter_cross(data, at))
        order.client_id = ouch.enter_client_id(data, at)
        instrument = self._instrument(ouch.enter_symbol(data, at))
        if instrument is None:
            self.sender.reject(session, order, rejections.INVALID_SYMBOL, 0, _text(ouch.enter_symbol(data, at)))
        elif not self.pretrade.enter(session, order, instrument):
            return False
        _use_ref(session, order.key)
        return True

    def _replace(self, session: OuchSession, data: bytes, at: i64, end: i64) -> bool:
        order = self.order
        options = self._order_options(data, at, end, ouch.REPLACE_SIZE)
        _refuse_other_index(options)
        order.key = ouch.replace_ref(data, at)
        if _is_resend(session, order.key):
            return True
        old_ref = ouch.replace_old_ref(data, at)
        order_id = self.named_id
        if order_id:
            if not self.sender.takes_order_ids(session):
                return False
            old = self.sender.find(session, order_id, b"")
        else:
            old = self.sender.find_own(session, old_ref)
        order.open = ouch.replace_quantity(data, at)
        _set_price(order, ouch.replace_price(data, at))
        order.client_id = ouch.replace_client_id(data, at)
        if old is None:
            # A replace names no symbol or side, so one for an order that is still in flight waits for it.
            if (order_id != 0 or old_ref > session.stream.last_ref) and self.pretrade.is_busy(session):
                return False
            order.side = 0
            self.sender.refuse_replace(session, order, old_ref, order_id, b"")
        elif not self._replace_open(session, old, options, data, at):
            return False
        if order_id:
            session.tell_outcome(order_id)
        return True

    def _replace_open(self, session: OuchSession, old: Order, options: Options, data: bytes, at: i64) -> bool:
        order = self.order
        order.options = options if old.options is PLAIN else _with_chain_tags(options, old.options)
        order.side = old.side
        order.time_in_force = u8(ouch.replace_time_in_force(data, at))
        order.display = u8(ouch.replace_display(data, at))
        order.capacity = old.capacity
        order.sweep = u8(ouch.replace_sweep(data, at))
        order.cross = old.cross
        if is_sell(order.options.side) and is_sell(old.side):
            order.side = order.options.side
        return self.pretrade.replace(session, order, old, self.ledger.instrument(old.instrument))

    def _names_order_id(self, data: bytes, at: i64, end: i64) -> bool:
        options = self._order_options(data, at, end, ouch.CANCEL_SIZE + mold.BLOCK_SIZE)
        return self.named_id != 0 and options.rejection == 0

    def _cancel_by_id(self, session: OuchSession, quantity: i64) -> bool:
        if not self.sender.takes_order_ids(session):
            return False
        self.sender.cancel(session, 0, b"", self.named_id, b"", quantity)
        session.tell_outcome(self.named_id)
        return True

    def _order_options(self, data: bytes, at: i64, end: i64, fixed_size: i64) -> Options:
        """Also sets `named_id`, and the order's long client id."""
        if names.are_in(data, at + fixed_size, end):
            _check_length(data, at, end, fixed_size)
            appendage, self.named_id, self.order.long_id = names.split(data[at + fixed_size : end])
            return parse_options(appendage)
        self.named_id = 0
        if len(self.order.long_id):
            self.order.long_id = b""
        return _options(data, at, end, fixed_size)

    def _control(self, session: OuchSession, kind: i64, ref: i64, firm: i64, symbol: i64, options: Options) -> None:
        if _is_resend(session, ref):
            _refuse_other_index(options)
            return
        reason = rejections.RESERVED_REF if ref >= codes.FIRST_CARRIED_REF else options.rejection
        if reason == 0 and not _only_narrows(options):
            reason = rejections.UNSUPPORTED_OPTION
        if reason == 0 and symbol != BLANK_SYMBOL and self._instrument(symbol) is None:
            reason = rejections.INVALID_SYMBOL
        if reason == 0 and options.side != 0 and options.side != codes.BUY and not is_sell(options.side):
            reason = rejections.INVALID_SIDE
        if reason:
            self.sender.reject_control(session, kind, ref, b"", reason, _text(symbol))
        else:
            self.sender.control(session, kind, ref, b"", firm, symbol, options.appendage)
        _use_ref(session, ref)

    def _instrument(self, symbol: i64) -> Instrument | None:
        slot = self.known.find(symbol)
        number = self.known.value(slot)
        if number and self.ledger.instrument(number).listed:
            return self.ledger.instrument(number)
        listed = self.ledger.symbols.get(symbol)
        if listed is not None and number:
            self.known.update(slot, listed.number)
        elif listed is not None:
            self.known.put(slot, symbol, listed.number)
        return listed


def _text(symbol: i64) -> bytes:
    return unpack_symbol(symbol).encode("latin-1")


def _is_resend(session: OuchSession, ref: i64) -> bool:
    return ref <= session.highest_ref or ref <= session.stream.last_ref


def _use_ref(session: OuchSession, ref: i64) -> None:
    if ref < codes.FIRST_CARRIED_REF:
        session.highest_ref = ref


def _means_market(price: i64) -> bool:
    """OUCH names two such prices, and "the maximum integer" without a width."""
    return (
        price == codes.MARKET_PRICE
        or price == 2_000_000_000
        or price == 0xFFFFFFFF
        or price == -1
        or price == LARGEST_SIGNED
    )


def _set_price(order: Order, price: i64) -> None:
    order.price = price
    order.pricing = kinds.MARKET if _means_market(price) else kinds.LIMIT


def _options(data: bytes, at: i64, end: i64, fixed_size: i64) -> Options:
    _check_length(data, at, end, fixed_size)
    return PLAIN if at + fixed_size == end else parse_options(data[at + fixed_size : end])


def _check_length(data: bytes, at: i64, end: i64, fixed_size: i64) -> None:
    """That of the appendage is the last fixed field."""
    start = at + fixed_size
    if end < start or start + mold.block_length(data, start - mold.BLOCK_SIZE) != end:
        cause = f"OUCH message {data[at : at + 1]!r} cannot have {end - at} bytes"
        if (data[at : at + 1], int(end - at)) in OUCH_4_SIZES:
            cause += ": that is its size in OUCH 4, and this port speaks OUCH 5.0"
        raise ProtocolError(cause)


def check_short(data: bytes, at: i64, end: i64, size: i64) -> None:
    """These messages may leave out their appendage, and OUCH has no way to reject them."""
    if end - at == size:
        return
    options = _options(data, at, end, size + mold.BLOCK_SIZE)
    _refuse_other_index(options)
    if options.rejection or (data[at] != ouch.CANCEL and codes.TAG_ORDER_ID in elements(options.appendage)):
        tags = list(elements(options.appendage))
        reason = rejections.NAMES[options.rejection or rejections.UNSUPPORTED_OPTION]
        raise ProtocolError(f"OUCH message {data[at : at + 1]!r} with tags {tags} is not supported: {reason}")


def _refuse_other_index(options: Options) -> None:
    """Each UserRefIdx numbers its orders anew, so its numbers must not be taken for those of index 0."""
    if options.rejection and any(elements(options.appendage).get(TAG_USER_REF_INDEX, b"")):
        raise UnanswerableError("message refused: UserRefIdx (tag 28) is not supported, and must be 0 or absent")


def _only_narrows(options: Options) -> bool:
    """A mass cancel that ignored a tag would cancel more than was meant."""
    return all(tag in CONTROL_TAGS or tag in ONLY_AS_DEFAULT for tag in elements(options.appendage))


def _with_chain_tags(options: Options, old: Options) -> Options:
    if options.rejection:
        return options
    given, earlier = elements(options.appendage), elements(old.appendage)
    carried = [element(tag, earlier[tag]) for tag in CHAIN_TAGS if tag in earlier and tag not in given]
    return parse_options(options.appendage + b"".join(carried))
