"""An order's details: what a report or a snapshot says of it beyond the fixed fields.

A plain order's reports need none, and `Order.assume_progress` stands in for them. Version 1 of the journal had none.
"""

from typing import Final

from librt.strings import BytesWriter, read_i64_le
from mypy_extensions import i64

from gapless.domain import kinds, money, slots
from gapless.domain.codecs import details, order_fields, reports
from gapless.domain.money import Amount
from gapless.domain.order import Order, fields_end, order_key
from gapless_protocol import mold

TAX_FOLLOWS: Final = 1  # after a taxed seller's fill and its details; then the tax, written like a slot
TAX_SIZE: Final = 17


def size(order: Order, with_terms: bool, other_id: bytes) -> i64:
    if not with_terms:
        return details.PROGRESS_SIZE
    texts: i64 = len(order.long_id) + len(other_id) + len(order.options.appendage)
    return details.PROGRESS_SIZE + details.TERMS_SIZE + texts


def write(out: BytesWriter, order: Order, with_terms: bool, other_id: bytes, cancel_ref: i64) -> None:
    details.write_progress(out, order.first_id, order.filled, order.value, i64(with_terms))
    if with_terms:
        appendage = order.options.appendage
        details.write_terms(
            out,
            order.client_id,
            order.entered_ns,
            order.price,
            i64(order.pricing),
            i64(order.time_in_force),
            cancel_ref,
            len(order.long_id),
            len(other_id),
            len(appendage),
        )
        out.write(order.long_id)
        out.write(other_id)
        out.write(appendage)


def read_progress(order: Order, data: bytes, at: i64) -> None:
    order.first_id = details.progress_first_id(data, at)
    order.filled = details.progress_filled(data, at)
    order.value = details.progress_value(data, at)


def read(order: Order, data: bytes, at: i64) -> i64:
    """For a new order. Returns where its details end."""
    read_progress(order, data, at)
    terms = at + details.PROGRESS_SIZE
    if details.progress_has_terms(data, at) == 0:
        return terms
    start = terms + details.TERMS_SIZE
    end = start + details.terms_long_id_length(data, terms)
    order.entered_ns = details.terms_entered(data, terms)
    order.long_id = data[start:end]
    return _end(data, at)


def cancel_ref(data: bytes, at: i64) -> i64:
    """The number that the request for this cancel used up, or 0."""
    if details.progress_has_terms(data, at) == 0:
        return 0
    return details.terms_cancel_ref(data, at + details.PROGRESS_SIZE)


def long_id_span(data: bytes, at: i64) -> tuple[i64, i64]:
    """Where the order's long client id starts and ends in the details at `at`. It may be empty."""
    if details.progress_has_terms(data, at) == 0:
        return at, at
    start = at + details.PROGRESS_SIZE + details.TERMS_SIZE
    return start, start + details.terms_long_id_length(data, at + details.PROGRESS_SIZE)


def write_tax(out: BytesWriter, amount: Amount) -> None:
    out.append(TAX_FOLLOWS)
    slots.write_slot(out, amount)


def tax(data: bytes, at: i64) -> Amount:
    """Of the fill at `at`."""
    rest = at + reports.EXECUTED_SIZE
    if reports.header_has_details(data, at):
        rest = _end(data, rest)
    if rest == mold.block_end(data, at) or data[rest] != TAX_FOLLOWS:
        return 0, 0
    return read_i64_le(data, rest + 1), read_i64_le(data, rest + 9) & money.LOW_62


def _end(data: bytes, at: i64) -> i64:
    terms = at + details.PROGRESS_SIZE
    if details.progress_has_terms(data, at) == 0:
        return terms
    ids = details.terms_long_id_length(data, terms) + details.terms_other_id_length(data, terms)
    return terms + details.TERMS_SIZE + ids + details.terms_appendage_length(data, terms)


def start(kind: i64, data: bytes, at: i64) -> i64:
    """Where the details of a report about an order are, if it has any."""
    if kinds.places_order(kind):
        return fields_end(data, at + reports.PLACED_SIZE)
    if kind == kinds.EXECUTED:
        return at + reports.EXECUTED_SIZE
    return at + reports.REDUCED_SIZE if kinds.reduces_order(kind) else at + reports.MOVED_SIZE


def has_long_id(data: bytes, at: i64) -> bool:
    """Of a report that places an order."""
    if reports.header_has_details(data, at) == 0:
        return False
    span = long_id_span(data, fields_end(data, at + reports.PLACED_SIZE))
    return span[1] > span[0]


def order_keys(data: bytes, at: i64) -> tuple[i64, i64]:
    """The key of the report's order before it and after it; 0 where there is none."""
    kind, owner = reports.header_kind(data, at), reports.header_key(data, at)
    if kinds.places_order(kind):
        old_ref = reports.placed_old_ref(data, at)
        key = order_key(owner, order_fields.order_ref(data, at + reports.PLACED_SIZE))
        return order_key(owner, old_ref) if old_ref else i64(0), key
    if kinds.reduces_order(kind):
        key = order_key(owner, reports.reduced_ref(data, at))
    elif kind == kinds.EXECUTED:
        key = order_key(owner, reports.executed_ref(data, at))
    elif kind == kinds.REFILLED or kind == kinds.MOVED:
        key = order_key(owner, reports.moved_ref(data, at))
    else:
        key = 0
    return key, key
