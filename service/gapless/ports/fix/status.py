"""Answers to requests for the status of orders."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Final

from librt.strings import BytesWriter

from gapless.domain import kinds
from gapless.domain.order import Order, is_sell
from gapless.domain.order_report import OrderReport
from gapless.domain.order_walk import OrderWalk
from gapless.entry.session import Session
from gapless.ports.fix import values
from gapless.ports.fix.executions import is_canceled, write_order, write_status
from gapless.ports.fix.listings import Listing, Listings
from gapless.ports.fix.pages import WAIT, Located, Pages, Source
from gapless_protocol import codes
from gapless_protocol.fix import tags
from gapless_protocol.fix.writer import Draft, LateDraft, field

FIRST_SEARCH: Final = 256  # of the session's latest messages, for an order that has ended
SEARCH_GROWTH: Final = 8
MAX_SORTED: Final = 20_000
HEARTBEAT: Final = Draft(b"0", b"")
STATUS: Final = b"\x0117=0\x01150=I"

Answers = Iterator[Draft | LateDraft | None]  # after a None, go on once woken


def order_status(listings: Listings, source: Source, client_id: bytes, echo: bytes, unknown: bytes) -> Answers:
    """`echo` has fields for any answer, and `unknown` those for one that finds no order."""
    session = source.session
    order = source.partition.sender.find(session, 0, client_id)
    if order is not None:
        known = _of_open_order(listings, source, order, echo)
        yield partial(_of_key, listings, source, order.key, order.first_id, echo, lambda: known)
        return
    count = FIRST_SEARCH
    is_searching = session.stream.has_used(client_id)
    while is_searching:
        located = Located(source, max(session.stream.sent - count, 1))
        while not located.is_done:
            yield None
        report, last = OrderReport(source.partition.ledger.id_base), b""
        order_id = 0
        for block in Pages(source, session.route(), located.after_seq, source.is_own).each():
            if block == WAIT:
                yield None
            elif _is_of_order(report, block) and (report.order_id == order_id or _names(report, client_id)):
                order_id, last = report.order_id, block
        if last:
            report.read(last, 0)
            yield _draft(report, listings.of(session.partition_index, report.instrument), echo)
            return
        is_searching = count < session.stream.sent
        count *= SEARCH_GROWTH
    yield _no_order(echo + unknown + b"\x01103=5" + field(tags.TEXT, "unknown_order"))


def mass_status(listings: Listings, sources: list[Source], listing: Listing | None, side: int, echo: bytes) -> Answers:
    """An order that ends before its turn is left out."""
    found: list[tuple[int, int, int]] = []
    for source in sources if listing is None else [sources[listing.partition]]:
        walk, start = OrderWalk(source.session.attachment.account.orders), len(found)
        while not walk.is_done:
            if walk.starts_over():
                del found[start:]
            found += _wanted(walk.step(), source.session, listing, side)
            if not walk.is_done:
                source.partition.services.call_soon(source.wake)
                yield None
    if len(found) <= MAX_SORTED:
        found.sort()
    echo += field(911, len(found))
    last_echo = echo + b"\x01912=Y"
    nothing = partial(_no_order, last_echo + field(tags.SYMBOL, values.NO_SYMBOL) + b"\x0154=7")
    for index, first_id, key in found[:-1]:
        yield partial(_of_key, listings, sources[index], key, first_id, echo, lambda: HEARTBEAT)
    if found:
        index, first_id, key = found[-1]
        yield partial(_of_key, listings, sources[index], key, first_id, last_echo, nothing)
    else:
        yield nothing


def _wanted(orders: list[Order], session: Session, listing: Listing | None, side: int) -> list[tuple[int, int, int]]:
    return [
        (int(session.partition_index), int(order.first_id), int(order.key))
        for order in orders
        if (session.hears_account or order.owner() == session.key_number)
        and (listing is None or order.instrument == listing.instrument.number)
        and (side == 0 or is_sell(side) == is_sell(order.side))
    ]


def _is_of_order(report: OrderReport, block: bytes) -> bool:
    return report.read(block, 0) and report.kind != kinds.REJECTED and report.kind != kinds.REFUSED


def _names(report: OrderReport, client_id: bytes) -> bool:
    return client_id in (report.text(report.client_id), report.text(report.old_client_id))


def _of_key(
    listings: Listings, source: Source, key: int, first_id: int, echo: bytes, otherwise: Callable[[], Draft]
) -> Draft:
    order = source.session.attachment.account.order(key)
    if order is None or order.first_id != first_id:
        return otherwise()
    return _of_open_order(listings, source, order, echo)


def _of_open_order(listings: Listings, source: Source, order: Order, echo: bytes) -> Draft:
    report = OrderReport(0)
    report.data = order.client_text().encode("latin-1")
    report.client_id = (0, len(report.data))
    report.order_id, report.ref, report.side = source.partition.ledger.lifelong_id(order), order.ref(), order.side
    report.has_terms, report.price, report.pricing, report.options = (
        True,
        order.price,
        int(order.pricing),
        order.options,
    )
    report.quantity, report.open, report.filled, report.value = (
        order.filled + order.open,
        order.open,
        order.filled,
        order.value,
    )
    return _draft(report, listings.of(source.session.partition_index, order.instrument), echo)


def _draft(report: OrderReport, listing: Listing, echo: bytes) -> Draft:
    out = BytesWriter()
    write_order(out, report, listing)
    if is_canceled(report):
        is_expired = report.kind == kinds.CANCELED and report.reason == codes.CANCELED_EXPIRED
        out.write(b"\x0139=C" if is_expired else b"\x0139=4")
    else:
        write_status(out, report)
    return Draft(b"8", out.getvalue() + STATUS + echo)


def _no_order(fields: bytes) -> Draft:
    return Draft(b"8", b"\x0137=NONE\x0139=8\x01151=0\x0114=0\x016=0" + STATUS + fields)
