"""Answers to requests for the status of orders."""

from array import array
from collections.abc import Callable, Iterator
from functools import partial
from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain import copies, kinds
from gapless.domain.codecs import reports
from gapless.domain.order import Order, is_sell, order_key
from gapless.domain.order_report import OrderReport
from gapless.domain.order_walk import OrderWalk
from gapless.entry.session import Session
from gapless.ports.fix import values
from gapless.ports.fix.executions import write_order, write_status
from gapless.ports.fix.listings import Listing, Listings
from gapless.ports.fix.pages import WAIT, Pages, Source
from gapless_protocol import codes
from gapless_protocol.fix import tags
from gapless_protocol.fix.writer import Draft, LateDraft, field

FIRST_SEARCH: Final = 512  # of the partition's latest reports, for an order that no index has
PAGE_CREDITS: Final = 4
SEARCH_GROWTH: Final = 8
MAX_SORTED: Final = 20_000
HEARTBEAT: Final = Draft(b"0", b"")
STATUS: Final = b"\x0117=0\x01150=I"

Answers = Iterator[Draft | LateDraft | None]  # after a None, go on once woken


def order_status(
    listings: Listings, source: Source, order_id: int, client_id: bytes, echo: bytes, unknown: bytes
) -> Answers:
    """By `order_id`, or with 0 by `client_id`. `echo` has fields for any answer, and `unknown` for one of no order."""
    session, ledger = source.session, source.partition.ledger
    account, key = session.attachment.account, session.stream.key
    streams = account.all_streams() if session.hears_account else [session.stream]
    for stream in streams:
        order = ledger.named_order(account, stream, 0, client_id)
        if order is not None and order_id in (0, ledger.lifelong_id(order)):
            yield _of_order(listings, source, order, echo)
            return
    # A copy's order may be an OUCH key's, whose client ids no index has.
    is_searching = order_id > 0 or session.stream.has_used(client_id) or (key is not None and key.read_only)
    count = FIRST_SEARCH
    while is_searching:
        after_seq, search = max(ledger.seq - count, ledger.day_first_seq), Search(source, order_id, client_id)
        route = session.account_number if session.hears_account else session.route()
        for block in Pages(source, route, after_seq, search.is_visible).each():
            if block == WAIT:
                source.partition.throttle.charge(session, PAGE_CREDITS)
                yield None
            else:
                search.take(block)
        if search.last:
            report = search.last_report()
            order = account.order(order_key(report.key_number, report.ref))
            if order is not None and ledger.lifelong_id(order) == report.order_id:
                yield _of_order(listings, source, order, echo)
            else:
                yield _draft(report, listings.of(session.partition_index, report.instrument), echo)
            return
        is_searching = after_seq > ledger.day_first_seq
        count *= SEARCH_GROWTH
    yield _no_order(echo + unknown + b"\x01103=5" + field(tags.TEXT, "unknown_order"))


@final
class Search:
    """For the last report about the last order that has been called so."""

    def __init__(self, source: Source, order_id: int, client_id: bytes) -> None:
        self.source = source
        self.order_id = order_id
        self.client_id = b"" if order_id else client_id
        self.report = OrderReport(source.partition.ledger.id_base)
        self.last = b""

    def is_visible(self, data: bytes, at: int) -> bool:
        is_copy = self.source.session.hears_account and reports.header_kind(data, at) != kinds.COPIED
        return is_copy or self.source.is_own(data, at)

    def take(self, block: bytes) -> None:
        report = self.report
        if not self._read(block) or report.kind == kinds.REJECTED or report.kind == kinds.REFUSED:
            return
        names = report.text(report.client_id) or b"%d" % report.ref, report.text(report.old_client_id)
        if report.order_id == self.order_id or (len(self.client_id) > 0 and self.client_id in names):
            self.order_id, self.last = report.order_id, block

    def last_report(self) -> OrderReport:
        self._read(self.last)
        return self.report

    def _read(self, block: bytes) -> bool:
        at = copies.original_at(block, 0) if reports.header_kind(block, 0) == kinds.COPIED else i64(0)
        return self.report.read(block, at) or self.report.read_broken(block, at)


def mass_status(listings: Listings, sources: list[Source], listing: Listing | None, side: int, echo: bytes) -> Answers:
    """An order that ends before its turn is left out."""
    found = array("q")  # pairs of an order's id and its key; a million tuples would take long to free
    for source in sources if listing is None else [sources[listing.partition]]:
        walk, start = OrderWalk(source.session.attachment.account.orders), len(found)
        while not walk.is_done:
            if walk.starts_over():
                del found[start:]
            for order in _wanted(walk.step(), source.session, listing, side):
                found.extend((source.partition.ledger.lifelong_id(order), order.key))
            if not walk.is_done:
                source.partition.services.call_soon(source.wake)
                yield None
    count, cells = len(found) // 2, iter(found)
    pairs = zip(cells, cells, strict=True)
    echo += field(911, count)
    last_echo = echo + b"\x01912=Y"
    nothing = partial(_no_order, last_echo + field(tags.SYMBOL, values.NO_SYMBOL) + b"\x0154=7")
    for number, (order_id, key) in enumerate(sorted(pairs) if count <= MAX_SORTED else pairs, 1):
        index, first_id = divmod(order_id, codes.PARTITION_IDS)
        if number < count:
            yield partial(_of_key, listings, sources[index], key, first_id, echo, lambda: HEARTBEAT)
        else:
            yield partial(_of_key, listings, sources[index], key, first_id, last_echo, nothing)
    if count == 0:
        yield nothing


def _wanted(orders: list[Order], session: Session, listing: Listing | None, side: int) -> list[Order]:
    return [
        order
        for order in orders
        if (session.hears_account or order.owner() == session.key_number)
        and (listing is None or order.instrument == listing.instrument.number)
        and (side == 0 or is_sell(side) == is_sell(order.side))
    ]


def _of_order(listings: Listings, source: Source, order: Order, echo: bytes) -> LateDraft:
    """One that ends before its turn is told as it is now."""
    known = _of_open_order(listings, source, order, echo)
    return partial(_of_key, listings, source, order.key, order.first_id, echo, lambda: known)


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
    write_status(out, report)
    return Draft(b"8", out.getvalue() + STATUS + echo)


def _no_order(fields: bytes) -> Draft:
    return Draft(b"8", b"\x0137=NONE\x0139=8\x01151=0\x0114=0\x016=0" + STATUS + fields)
