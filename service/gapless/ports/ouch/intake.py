"""Turns a client's OUCH messages into commands."""

from typing import Final, final

from mypy_extensions import i64, u8

from gapless.domain import kinds
from gapless.domain.codecs import commands
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless.domain.options import ONLY_AS_DEFAULT, PLAIN, Options, parse_options
from gapless.domain.order import Order, is_sell
from gapless.entry import flights
from gapless.entry.connection import Connection
from gapless.entry.flights import Flights
from gapless.entry.pretrade import PreTrade
from gapless.entry.validation import means_market
from gapless_protocol import codes, rejections
from gapless_protocol.appendage import element, elements
from gapless_protocol.codecs import mold, ouch
from gapless_protocol.intmap import IntMap
from gapless_protocol.text import BLANK_SYMBOL, pack_client_id

CHAIN_TAGS: Final = (codes.TAG_FIRM, codes.TAG_GROUP)  # they carry over to a replacement
CONTROL_TAGS: Final = (codes.TAG_SIDE, codes.TAG_GROUP)


class ProtocolError(Exception):
    """The client sent something that cannot be read. Its connection closes."""


@final
class Intake:
    def __init__(self, ledger: Ledger, in_flight: Flights) -> None:
        self.ledger = ledger
        self.flights = in_flight
        self.pretrade = PreTrade(in_flight)
        self.order = Order()  # filled anew for each message
        self.known = IntMap()  # the numbers of symbols seen so far; the ledger's dict would box each

    def take(self, connection: Connection, data: bytes, at: i64, end: i64) -> bool:
        """Takes the message in data[at:end]. Returns False if it must be offered again once answers have come."""
        kind: i64 = data[at]
        if kind == ouch.ENTER:
            return self._enter(connection, data, at, end)
        if kind == ouch.CANCEL:
            _check_short(data, at, end, ouch.CANCEL_SIZE)
            self._resize(connection, kinds.CANCEL, ouch.cancel_ref(data, at), ouch.cancel_quantity(data, at), 0)
        elif kind == ouch.REPLACE:
            return self._replace(connection, data, at, end)
        elif kind == ouch.MODIFY:
            _check_short(data, at, end, ouch.MODIFY_SIZE)
            ref, quantity = ouch.modify_ref(data, at), ouch.modify_quantity(data, at)
            self._resize(connection, kinds.MODIFY, ref, quantity, ouch.modify_side(data, at))
        elif kind == ouch.QUERY:
            _check_short(data, at, end, ouch.QUERY_SIZE)
            self.flights.begin(connection, kinds.QUERY, commands.HEADER_SIZE)
        elif kind == ouch.MASS_CANCEL:
            options = _options(data, at, end, ouch.MASS_CANCEL_SIZE)
            ref, firm = ouch.mass_cancel_ref(data, at), ouch.mass_cancel_firm(data, at)
            self._control(connection, kinds.MASS_CANCEL, ref, firm, ouch.mass_cancel_symbol(data, at), options)
        elif kind == ouch.DISABLE or kind == ouch.ENABLE:
            options = _options(data, at, end, ouch.DISABLE_SIZE)
            command: i64 = kinds.DISABLE if kind == ouch.DISABLE else kinds.ENABLE
            ref, firm = ouch.disable_ref(data, at), ouch.disable_firm(data, at)
            self._control(connection, command, ref, firm, BLANK_SYMBOL, options)
        elif kind == ouch.BALANCE_QUERY or kind == ouch.DIRECTORY_QUERY:
            _check_short(data, at, end, ouch.BALANCE_QUERY_SIZE)
            # One at a time, because a reply can be long.
            if connection.in_flight:
                return False
            purpose: i64 = flights.BALANCES if kind == ouch.BALANCE_QUERY else flights.DIRECTORY
            self.flights.begin(connection, kinds.MARK, commands.HEADER_SIZE, purpose)
        else:
            raise ProtocolError(f"unknown OUCH message type {data[at : at + 1]!r}")
        return True

    def _enter(self, connection: Connection, data: bytes, at: i64, end: i64) -> bool:
        order = self.order
        order.options = _options(data, at, end, ouch.ENTER_SIZE)
        order.key = ouch.enter_ref(data, at)
        if _is_resend(connection, order.key):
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
            self.pretrade.reject(connection, order.key, 0, rejections.INVALID_SYMBOL, order.client_id)
        elif not self.pretrade.enter(connection, order, instrument):
            return False
        _use_ref(connection, order.key)
        return True

    def _replace(self, connection: Connection, data: bytes, at: i64, end: i64) -> bool:
        order = self.order
        options = _options(data, at, end, ouch.REPLACE_SIZE)
        order.key = ouch.replace_ref(data, at)
        old_ref = ouch.replace_old_ref(data, at)
        old = connection.account.order(old_ref)
        if _is_resend(connection, order.key):
            return True
        if old is None:
            # A replace names no symbol or side, so one for an order that is still in flight waits for it.
            return old_ref <= connection.account.last_ref or connection.in_flight == 0
        order.options = options if old.options is PLAIN else _with_chain_tags(options, old.options)
        order.side = old.side
        order.open = ouch.replace_quantity(data, at)
        _set_price(order, ouch.replace_price(data, at))
        order.time_in_force = u8(ouch.replace_time_in_force(data, at))
        order.display = u8(ouch.replace_display(data, at))
        order.capacity = old.capacity
        order.sweep = u8(ouch.replace_sweep(data, at))
        order.cross = old.cross
        order.client_id = ouch.replace_client_id(data, at)
        if is_sell(order.options.side) and is_sell(old.side):
            order.side = order.options.side
        return self.pretrade.replace(connection, order, old, self.ledger.instrument(old.instrument))

    def _resize(self, connection: Connection, kind: i64, ref: i64, quantity: i64, side: i64) -> None:
        commands.write_resize(self.flights.begin(connection, kind, commands.RESIZE_SIZE), ref, quantity, side)
        self.pretrade.note_freeing(connection)

    def _control(self, connection: Connection, kind: i64, ref: i64, firm: i64, symbol: i64, options: Options) -> None:
        if _is_resend(connection, ref):
            return
        reason = rejections.RESERVED_REF if ref >= codes.FIRST_CARRIED_REF else options.rejection
        if reason == 0 and not _only_narrows(options):
            reason = rejections.UNSUPPORTED_OPTION
        if reason == 0 and symbol != BLANK_SYMBOL and self._instrument(symbol) is None:
            reason = rejections.INVALID_SYMBOL
        if reason == 0 and options.side != 0 and options.side != codes.BUY and not is_sell(options.side):
            reason = rejections.INVALID_SIDE
        if reason:
            self.pretrade.reject(connection, ref, 0, reason, pack_client_id(""))
        else:
            out = self.flights.begin(connection, kind, commands.CONTROL_SIZE + len(options.appendage))
            commands.write_control(out, ref, firm, symbol, options.appendage)
            self.pretrade.note_freeing(connection)
        _use_ref(connection, ref)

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


def _is_resend(connection: Connection, ref: i64) -> bool:
    return ref <= connection.highest_ref or ref <= connection.account.last_ref


def _use_ref(connection: Connection, ref: i64) -> None:
    if ref < codes.FIRST_CARRIED_REF:
        connection.highest_ref = ref


def _set_price(order: Order, price: i64) -> None:
    order.price = price
    order.pricing = kinds.MARKET if means_market(price) else kinds.LIMIT


def _options(data: bytes, at: i64, end: i64, fixed_size: i64) -> Options:
    """The appendage, whose length is the last fixed field."""
    start = at + fixed_size
    if end < start or start + mold.block_length(data, start - mold.BLOCK_SIZE) != end:
        raise ProtocolError(f"OUCH message {data[at : at + 1]!r} cannot have {end - at} bytes")
    return PLAIN if start == end else parse_options(data[start:end])


def _check_short(data: bytes, at: i64, end: i64, size: i64) -> None:
    """These messages may leave out their appendage, and OUCH has no way to reject them."""
    if end - at != size and _options(data, at, end, size + mold.BLOCK_SIZE).rejection:
        raise ProtocolError(f"OUCH message {data[at : at + 1]!r} has an option that is not supported")


def _only_narrows(options: Options) -> bool:
    """A mass cancel that ignored a tag would cancel more than was meant."""
    return all(tag in CONTROL_TAGS or tag in ONLY_AS_DEFAULT for tag in elements(options.appendage))


def _with_chain_tags(options: Options, old: Options) -> Options:
    if options.rejection:
        return options
    given, earlier = elements(options.appendage), elements(old.appendage)
    carried = [element(tag, earlier[tag]) for tag in CHAIN_TAGS if tag in earlier and tag not in given]
    return parse_options(options.appendage + b"".join(carried))
