"""ExecutionReports and the other answers to orders. Each is a pure function of one report."""

from collections.abc import Sequence
from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64, u8

from gapless.domain import copies, kinds, money
from gapless.domain.codecs import details, order_fields, reports
from gapless.domain.ledger import Ledger
from gapless.domain.options import PLAIN
from gapless.domain.order import FILLED
from gapless.domain.order_report import OrderReport, Span
from gapless.domain.request import Request, names_end
from gapless.entry.session import Session
from gapless.ports.fix import values
from gapless.ports.fix.listings import Listing, Listings
from gapless_protocol import codes, rejections
from gapless_protocol.fix import tags
from gapless_protocol.fix.times import TimeWriter
from gapless_protocol.fix.writer import Writer, field, opening, write_decimal, write_number, write_tag, write_text
from gapless_protocol.text import BLANK_SYMBOL, unpack_symbol

EXECUTION_REPORT: Final = opening(b"8")
CANCEL_REJECT: Final = opening(b"9")
MASS_CANCEL_REPORT: Final = opening(b"r")
AVERAGE_DECIMALS: Final = 8  # of AvgPx, beyond those of a price
AVERAGE_SCALE: Final = 100_000_000
SECOND_NS: Final = 1_000_000_000


def has_message(kind: i64) -> bool:
    return (
        kinds.places_order(kind)
        or kind == kinds.EXECUTED
        or kinds.reduces_order(kind)
        or kind == kinds.REJECTED
        or kind == kinds.REFILLED
        or kind == kinds.BROKEN
        or kind == kinds.MASS_CANCELED
        or kind == kinds.COPIED
        or kinds.is_aside(kind)
    )


def is_execution_report(data: bytes, at: i64) -> bool:
    """Of a report that has a message."""
    kind = reports.header_kind(data, at)
    if kind == kinds.REJECTED and reports.header_has_details(data, at):
        return details.asked_command(data, names_end(data, at + reports.REJECTED_SIZE)) == kinds.ENTER
    return kind != kinds.REFUSED and kind != kinds.MASS_CANCELED


@final
class Executions:
    def __init__(self, ledgers: Sequence[Ledger], listings: Listings) -> None:
        self.ledgers = ledgers
        self.listings = listings
        self.reports = [OrderReport(ledger.id_base) for ledger in ledgers]
        self.times = TimeWriter()

    def write(self, writer: Writer, number: i64, is_resend: bool, session: Session, data: bytes, at: i64) -> None:
        """`session` is the client's on the report's partition."""
        report, out = self.reports[session.partition_index], writer.out
        time_ns = reports.header_time(data, at)
        first_sent_ns = time_ns if is_resend else i64(0)
        owner = b""  # the account's name, if this is a copy
        if reports.header_kind(data, at) == kinds.COPIED:
            owner, at = copies.account_name(data, at), copies.original_at(data, at)
        elif reports.header_key(data, at) != session.key_number:
            owner = session.attachment.account.spec.name.encode()
        if not report.read(data, at) and not report.read_broken(data, at):
            writer.begin(MASS_CANCEL_REPORT, number, first_sent_ns)
            out.write(self._mass_canceled(session, data, at))
        elif report.kind != kinds.REJECTED and report.kind != kinds.REFUSED:
            writer.begin(EXECUTION_REPORT, number, first_sent_ns)
            listing = self.listings.of(session.partition_index, report.instrument)
            write_order(out, report, listing)
            self._write_event(out, report, listing, data, at)
        elif len(owner) or is_execution_report(data, at):  # no other message can say that it is a copy
            writer.begin(EXECUTION_REPORT, number, first_sent_ns)
            self._write_rejected(out, report, session, at)
        elif report.command == kinds.MASS_CANCEL:
            writer.begin(MASS_CANCEL_REPORT, number, first_sent_ns)
            scope = b"1" if report.instrument else b"7"
            out.write(mass_cancel_refusal(report.text(report.client_id), scope, 99, values.text_of(report.reason)))
        else:
            writer.begin(CANCEL_REJECT, number, first_sent_ns)
            _write_refused(out, report)
        if len(owner):
            out.write(field(tags.ACCOUNT, owner) + b"\x01797=Y")
        write_tag(out, 60)
        out.write(self.times.text(time_ns))
        writer.end()

    def _write_event(self, out: BytesWriter, report: OrderReport, listing: Listing, data: bytes, at: i64) -> None:
        """ExecID, ExecType and OrdStatus, and what only this kind of report has."""
        kind, reference = report.kind, report.id_base + report.reference
        if kind == kinds.EXECUTED:
            _write_fill(out, report, listing)
            return
        if kind == kinds.BROKEN:
            _write_trade_cancel(out, report, listing)
            return
        if kind == kinds.ACCEPTED:
            out.write(b"\x01150=0\x0139=0\x0117=N")
        elif kind == kinds.REPLACED:
            is_asked = reports.header_source(data, at) != 0 or reports.header_kind(data, at) == kinds.ECHOED
            out.write(b"\x01150=5" if is_asked else b"\x01150=D\x01378=0")  # a split or a dividend
            write_status(out, report)
            out.write(b"\x0117=N")
        elif kinds.reduces_order(kind) and report.ending > FILLED:
            if report.reason != codes.CANCELED_BY_USER:
                out.write(values.cancel_text(kind, report.reason))
            is_expired = report.ending == codes.CANCELED_EXPIRED
            out.write(b"\x01150=C\x0139=C\x0117=C" if is_expired else b"\x01150=4\x0139=4\x0117=C")
        else:
            out.write(b"\x01150=D" + values.restatement(kind, report.reason))
            write_status(out, report)
            out.write(b"\x0117=R%d-%d-" % (report.time_ns, report.open))
        write_number(out, reference)
        if kinds.places_order(reports.header_kind(data, at)):
            self._write_handling(out, report, listing, data, at + reports.PLACED_SIZE)

    def _write_handling(self, out: BytesWriter, report: OrderReport, listing: Listing, data: bytes, at: i64) -> None:
        """`at` is where the order's fields are."""
        options = report.options
        is_all_or_none = options.min_quantity == report.quantity
        write_tag(out, 59)
        out.append(
            u8(values.time_in_force(report.time_in_force, order_fields.order_cross(data, at), options, is_all_or_none))
        )
        if order_fields.order_display(data, at) == codes.HIDDEN:
            out.write(b"\x01111=0")
        if options is PLAIN:
            return
        if options.is_for_amount:
            out.write(b"\x01152=")
            write_decimal(out, options.amount, listing.quote_decimals)
        if options.max_floor:
            out.write(field(tags.MAX_FLOOR, listing.quantity_text(options.max_floor)))
        if options.min_quantity and not is_all_or_none:
            out.write(field(tags.MIN_QTY, listing.quantity_text(options.min_quantity)))
        if options.post_only:
            out.write(b"\x0118=6")
        if options.lifetime_s:
            out.write(field(tags.EXPIRE_TIME, self.times.text(report.time_ns + options.lifetime_s * SECOND_NS)))

    def _write_rejected(self, out: BytesWriter, report: OrderReport, session: Session, at: i64) -> None:
        # Each partition numbers its own commands.
        command = reports.header_source(report.data, at), report.id_base + reports.header_number(report.data, at)
        out.write(b"\x0137=NONE\x0117=J%d-%d\x01150=8\x0139=8\x01151=0\x0114=0\x016=0" % command)
        _write_client_ids(out, report)
        out.write(b"\x0154=%c" % values.fix_side(report.side))
        if report.instrument:
            listing = self.listings.of(session.partition_index, report.instrument)
            out.write(listing.symbol_field)
            if 0 < report.quantity <= codes.MAX_LOTS:
                out.write(field(tags.ORDER_QTY, listing.quantity_text(report.quantity)))
            if report.price > 0:
                out.write(field(tags.PRICE, listing.price_text(report.price)))
        else:
            out.write(field(tags.SYMBOL, report.text(report.symbol) or values.NO_SYMBOL))
        out.write(
            field(103, values.order_reject_reason(report.reason)) + field(tags.TEXT, values.text_of(report.reason))
        )

    def _mass_canceled(self, session: Session, data: bytes, at: i64) -> bytes:
        request = Request()
        request.read_names(data, at + reports.CONTROLLED_SIZE + reports.controlled_appendage_length(data, at))
        code = reports.controlled_symbol(data, at)
        fields = field(tags.CL_ORD_ID, request.client_id) + field(tags.ORDER_ID, f"M{reports.header_time(data, at)}")
        if code == BLANK_SYMBOL:
            return fields + b"\x01530=7\x01531=7"
        listed = self.ledgers[session.partition_index].symbols.get(code)
        symbol = unpack_symbol(code) if listed is None else listed.spec.symbol
        return fields + b"\x01530=1\x01531=1" + field(tags.SYMBOL, symbol)


def mass_cancel_refusal(client_id: bytes, scope: bytes, reason: int, text: str) -> bytes:
    fields = field(tags.CL_ORD_ID, client_id) + field(tags.MASS_CANCEL_REQUEST_TYPE, scope)
    return fields + b"\x0137=NONE\x01531=0" + field(532, reason) + field(tags.TEXT, text)


def write_order(out: BytesWriter, report: OrderReport, listing: Listing) -> None:
    """The fields that every ExecutionReport about an accepted order has."""
    write_tag(out, 37)
    write_number(out, report.order_id)
    _write_client_ids(out, report)
    out.write(listing.symbol_field)
    write_tag(out, 54)
    out.append(u8(values.fix_side(report.side)))
    stop_price = report.options.stop_price
    if report.has_terms and report.pricing == kinds.LIMIT:
        out.write(b"\x0140=4\x0144=" if stop_price else b"\x0140=2\x0144=")
        listing.write_price(out, report.price)
    elif report.has_terms:
        out.write(b"\x0140=3" if stop_price else b"\x0140=1")
    if stop_price:
        write_tag(out, 99)
        listing.write_price(out, stop_price)
    write_tag(out, 38)
    listing.write_quantity(out, report.quantity)
    out.write(b"\x01151=")
    listing.write_quantity(out, report.open)
    if report.filled == 0:
        out.write(b"\x0114=0\x016=0")
        return
    write_tag(out, 14)
    listing.write_quantity(out, report.filled)
    out.write(b"\x016=")
    average = report.value // report.filled
    rest = report.value - average * report.filled
    if rest == 0:
        listing.write_price(out, average)
    else:
        average = average * AVERAGE_SCALE + (rest * AVERAGE_SCALE + report.filled // 2) // report.filled
        write_decimal(out, average, listing.price_decimals + AVERAGE_DECIMALS)


def write_status(out: BytesWriter, report: OrderReport) -> None:
    if report.open:
        out.write(b"\x0139=1" if report.filled else b"\x0139=0")
    elif report.ending == FILLED:
        out.write(b"\x0139=2")
    else:
        out.write(b"\x0139=C" if report.ending == codes.CANCELED_EXPIRED else b"\x0139=4")


def _write_fill(out: BytesWriter, report: OrderReport, listing: Listing) -> None:
    out.write(b"\x01150=F\x0139=1\x0117=" if report.open else b"\x01150=F\x0139=2\x0117=")
    out.append(0x42 if report.side == codes.BUY else 0x53)
    write_number(out, report.id_base + report.match)
    out.write(b"\x01527=")
    write_number(out, report.match)
    write_tag(out, 32)
    listing.write_quantity(out, report.last_quantity)
    write_tag(out, 31)
    listing.write_price(out, report.last_price)
    write_tag(out, 12)
    write_decimal(out, money.to_int(report.fee), listing.quote_decimals)
    out.write(b"\x0113=3\x01479=")
    out.write(listing.quote)
    if not money.is_zero(report.tax):
        out.write(b"\x01136=1\x01137=")
        write_decimal(out, money.to_int(report.tax), listing.quote_decimals)
        out.write(field(138, listing.quote) + b"\x01139=2")
    if report.liquidity == codes.REMOVED:
        out.write(b"\x01851=2")
    elif report.liquidity == codes.ADDED or report.liquidity == codes.ADDED_HIDDEN:
        out.write(b"\x01851=1")


def _write_trade_cancel(out: BytesWriter, report: OrderReport, listing: Listing) -> None:
    fill_id = b"%c%d" % (b"B" if report.side == codes.BUY else b"S", report.id_base + report.match)
    out.write(b"\x01150=H\x0117=H%b\x0119=%b\x01527=%d" % (fill_id, fill_id, report.match))
    write_status(out, report)
    write_tag(out, 32)
    listing.write_quantity(out, report.last_quantity)
    write_tag(out, 31)
    listing.write_price(out, report.last_price)


def _write_refused(out: BytesWriter, report: OrderReport) -> None:
    is_known = report.open > 0 or report.ending > 0
    out.write(field(tags.ORDER_ID, int(report.order_id) if is_known else "NONE"))
    _write_client_ids(out, report)
    if report.old_client_id[1] == report.old_client_id[0]:
        out.write(b"\x0141=NONE")
    if is_known:
        write_status(out, report)
    else:
        out.write(b"\x0139=8")
    out.write(b"\x01434=2" if report.command == kinds.REPLACE else b"\x01434=1")
    if report.ending and report.reason == rejections.UNKNOWN_ORDER:
        out.write(b"\x01102=0\x0158=too_late")
    else:
        out.write(field(102, values.cancel_reject_reason(report.reason)))
        out.write(field(tags.TEXT, values.text_of(report.reason)))


def _write_client_ids(out: BytesWriter, report: OrderReport) -> None:
    """An order of another port may have none, and then its UserRefNum stands in."""
    write_tag(out, 11)
    if not _write_span(out, report, report.client_id):
        write_number(out, report.ref)
    if report.old_client_id[1] > report.old_client_id[0]:
        write_tag(out, 41)
        _write_span(out, report, report.old_client_id)


def _write_span(out: BytesWriter, report: OrderReport, span: Span) -> bool:
    write_text(out, report.data, span[0], span[1])
    return span[1] > span[0]
