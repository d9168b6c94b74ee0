"""OUCH messages. A sequenced one is a pure function of one report, so a replay is identical."""

from typing import Final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain import copies, details, kinds, money
from gapless.domain.account import Account
from gapless.domain.codecs import order_fields, reports
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless.domain.order_report import OrderReport
from gapless.ports.ouch import names
from gapless_protocol import codes, rejections, soup
from gapless_protocol.appendage import amount_element, element
from gapless_protocol.codecs import ouch
from gapless_protocol.codecs import soup as framing
from gapless_protocol.query_replies import has_narrow_terms
from gapless_protocol.text import CODE_LENGTH, pack_client_id, pack_name, pack_symbol, pack_wide

QUARTER_HOUR_NS: Final = 900_000_000_000
DAY_NS: Final = 86_400_000_000_000


def write_reply(out: BytesWriter, data: bytes, at: i64, id_base: i64 = 0) -> None:
    """The report is one that its client hears. `id_base` is that of its partition."""
    kind = reports.header_kind(data, at)
    time = (reports.header_time(data, at) + reports.header_zone(data, at) * QUARTER_HOUR_NS) % DAY_NS
    if kinds.places_order(kind):
        _write_placed(out, kind, time, data, at, id_base)
    elif kind == kinds.CANCELED:
        _begin(out, ouch.CANCELED_SIZE)
        ref, quantity = reports.reduced_ref(data, at), reports.reduced_quantity(data, at)
        ouch.write_canceled(out, time, ref, quantity, reports.reduced_reason(data, at))
    elif kind == kinds.EXECUTED:
        fee = reports.executed_fee(data, at)
        appendage = b"" if money.is_zero(fee) else amount_element(codes.TAG_FEE, money.to_int(fee))
        tax = details.tax(data, at)
        if not money.is_zero(tax):
            appendage += amount_element(codes.TAG_TAX, money.to_int(tax))
        _begin(out, ouch.EXECUTED_SIZE + len(appendage))
        ouch.write_executed(
            out,
            time,
            reports.executed_ref(data, at),
            reports.executed_quantity(data, at),
            reports.executed_price(data, at),
            reports.executed_liquidity(data, at),
            reports.executed_match(data, at),
            appendage,
        )
    elif kind == kinds.REJECTED:
        _begin(out, ouch.REJECTED_SIZE)
        ref, reason = reports.rejected_ref(data, at), reports.rejected_reason(data, at)
        ouch.write_rejected(out, time, ref, reason, reports.rejected_client_id(data, at))
    elif kind == kinds.COPIED:
        _write_copy(out, time, data, at, id_base)
    elif kind == kinds.MASS_CANCELED or kind == kinds.DISABLED or kind == kinds.ENABLED:
        _write_controlled(out, kind, time, data, at)
    else:
        _write_rare(out, kind, time, data, at)


def write_outcome(out: BytesWriter, order_id: i64, answer: bytes) -> None:
    """Of a request that named its order by lifelong id."""
    kind = reports.header_kind(answer, 0)
    reason: i64 = 0
    if kind == kinds.REFUSED:
        reason = reports.refused_reason(answer, 0)
    elif kind == kinds.REJECTED:
        reason = reports.rejected_reason(answer, 0)
    elif kind == kinds.IGNORED:
        reason = rejections.NO_CHANGE
    elif kind == kinds.CANCELED and reports.reduced_reason(answer, 0) != codes.CANCELED_BY_USER:
        reason = rejections.UNKNOWN_ORDER  # it ended for another cause
    soup.begin_packet(out, codes.UNSEQUENCED, ouch.OUTCOME_SIZE)
    ouch.write_outcome(out, order_id, reason)


def write_balances(out: BytesWriter, ledger: Ledger, account: Account) -> None:
    for balance in account.holdings():
        if balance.key > len(ledger.assets):
            continue  # so new that this partition has not listed it yet
        asset = ledger.asset(balance.key).spec
        total, held = balance.combined()
        if len(asset.name) <= CODE_LENGTH and max(total.bit_length(), held.bit_length()) < 64:
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.BALANCE_SIZE)
            ouch.write_balance(out, pack_symbol(asset.name), asset.decimals, total, held)
        else:
            soup.begin_packet(out, codes.UNSEQUENCED, ouch.WIDE_BALANCE_SIZE)
            ouch.write_wide_balance(out, pack_name(asset.name), asset.decimals, pack_wide(total), pack_wide(held))
    end_reply(out, ouch.BALANCE_QUERY)


def write_listing(out: BytesWriter, ledger: Ledger, instrument: Instrument) -> None:
    base, quote = ledger.asset(instrument.base).spec, ledger.asset(instrument.quote).spec
    spec = instrument.spec
    is_narrow = has_narrow_terms((spec.symbol, base.name, quote.name), spec.lot, spec.price_decimals)
    if is_narrow:
        soup.begin_packet(out, codes.UNSEQUENCED, ouch.LISTING_SIZE)
        assets = pack_symbol(base.name), pack_symbol(quote.name)
        ouch.write_listing(
            out, instrument.symbol, assets[0], assets[1], instrument.tick, spec.lot, base.decimals, quote.decimals
        )
    if not is_narrow or instrument.max_quantity != codes.MAX_QUANTITY:
        soup.begin_packet(out, codes.UNSEQUENCED, ouch.WIDE_LISTING_SIZE)
        ouch.write_wide_listing(
            out,
            instrument.symbol,
            pack_name(spec.symbol),
            pack_name(base.name),
            pack_name(quote.name),
            instrument.tick,
            pack_wide(spec.lot),
            base.decimals,
            quote.decimals,
            spec.price_decimals,
            instrument.max_quantity,
        )
    if spec.min_value or len(spec.tick_table):
        soup.begin_packet(out, codes.UNSEQUENCED, ouch.RULES_SIZE + len(spec.tick_table) * ouch.TICK_ROW_SIZE)
        ouch.write_rules(out, instrument.symbol, pack_wide(spec.min_value), len(spec.tick_table))
        for start, tick in spec.tick_table:
            ouch.write_tick_row(out, start, tick)


def _begin(out: BytesWriter, size: i64) -> None:
    soup.begin_packet(out, codes.SEQUENCED, size)


def end_reply(out: BytesWriter, query: i64) -> None:
    soup.begin_packet(out, codes.UNSEQUENCED, ouch.END_OF_REPLY_SIZE)
    ouch.write_end_of_reply(out, query)


def _write_placed(out: BytesWriter, kind: i64, time: i64, data: bytes, at: i64, id_base: i64) -> None:
    order = at + reports.PLACED_SIZE
    appendage = order_fields.order_appendage(data, order) if order_fields.order_appendage_length(data, order) else b""
    if names.are_in(appendage, 0, len(appendage)) or details.has_long_id(data, at):
        appendage = _with_names(appendage, data, at, id_base)
    price = order_fields.order_price(data, order)
    time_in_force = order_fields.order_time_in_force(data, order)
    if order_fields.order_pricing(data, order) != kinds.LIMIT:
        price = codes.MARKET_PRICE
        if reports.placed_place(data, at) == kinds.TAKING:
            time_in_force = codes.IMMEDIATE
    if kind == kinds.REPLACED:
        if reports.header_source(data, at) == 0:
            appendage += _filled_element(data, at)
        _begin(out, ouch.REPLACED_SIZE + ouch.ORDER_SIZE + len(appendage))
        ouch.write_replaced(out, time, reports.placed_old_ref(data, at))
    else:
        _begin(out, ouch.ACCEPTED_SIZE + ouch.ORDER_SIZE + len(appendage))
        ouch.write_accepted(out, time)
    quantity = order_fields.order_quantity(data, order)
    ouch.write_order(
        out,
        order_fields.order_ref(data, order),
        order_fields.order_side(data, order),
        quantity,
        reports.placed_symbol(data, at),
        price,
        time_in_force,
        order_fields.order_display(data, order),
        reports.placed_order_id(data, at),
        order_fields.order_capacity(data, order),
        order_fields.order_sweep(data, order),
        order_fields.order_cross(data, order),
        codes.LIVE if quantity else codes.DEAD,
        order_fields.order_client_id(data, order),
        appendage,
    )


def _filled_element(data: bytes, at: i64) -> bytes:
    """After a split, the order's fills no longer add up to these."""
    report = OrderReport(0)
    report.read(data, at)
    sums = int(report.filled).to_bytes(4, "big") + int(report.value).to_bytes(8, "big")
    return element(codes.TAG_FILLED, sums)


def _with_names(appendage: bytes, data: bytes, at: i64, id_base: i64) -> bytes:
    report = OrderReport(id_base)
    report.read(data, at)
    client_id = report.text(report.client_id) if details.has_long_id(data, at) else b""
    return names.filled_in(appendage, report.order_id, client_id)


def _write_copy(out: BytesWriter, time: i64, data: bytes, at: i64, id_base: i64) -> None:
    """Its quantity and price are those of the fill, or else of the order or of what was taken from it."""
    packet, report, original = BytesWriter(), OrderReport(id_base), copies.original_at(data, at)
    write_reply(packet, data, original, id_base)
    message = packet.getvalue()[framing.HEADER_SIZE :]
    if not report.read(data, original):
        report.read_broken(data, original)
    quantity = report.last_quantity if report.last_quantity else min(max(report.quantity, 0), 0xFFFFFFFF)
    price = report.last_price if report.last_price else report.price
    account, symbol = copies.account_name(data, at).ljust(soup.ACCOUNT_BYTES), copies.symbol(data, at)
    _begin(out, ouch.COPY_SIZE + len(message))
    ouch.write_copy(out, time, account, report.order_id, symbol, report.side, quantity, price)
    out.write(message)


def _write_controlled(out: BytesWriter, kind: i64, time: i64, data: bytes, at: i64) -> None:
    ref, firm = reports.controlled_ref(data, at), reports.controlled_firm(data, at)
    appendage = reports.controlled_appendage(data, at)
    if kind == kinds.MASS_CANCELED:
        _begin(out, ouch.MASS_CANCELED_SIZE + len(appendage))
        ouch.write_mass_canceled(out, time, ref, firm, reports.controlled_symbol(data, at), appendage)
    elif kind == kinds.DISABLED:
        _begin(out, ouch.DISABLED_SIZE + len(appendage))
        ouch.write_disabled(out, time, ref, firm, appendage)
    else:
        _begin(out, ouch.ENABLED_SIZE + len(appendage))
        ouch.write_enabled(out, time, ref, firm, appendage)


def _write_broken(out: BytesWriter, time: i64, data: bytes, at: i64) -> None:
    """The appendage describes the fill, which may be from before the client's session."""
    fill, fee = BytesWriter(), money.to_int(reports.broken_fee(data, at))
    symbol, side = reports.broken_symbol(data, at), reports.broken_side(data, at)
    ouch.write_broken_fill(fill, symbol, side, reports.broken_quantity(data, at), reports.broken_price(data, at))
    appendage = element(codes.TAG_BROKEN_FILL, fill.getvalue()) + (amount_element(codes.TAG_FEE, fee) if fee else b"")
    if tax := money.to_int(reports.broken_tax(data, at)):
        appendage += amount_element(codes.TAG_TAX, tax)
    client_id = reports.broken_client_id(data, at)
    words = pack_client_id(client_id.decode() if len(client_id) <= 14 and client_id.isascii() else "")
    _begin(out, ouch.BROKEN_SIZE + len(appendage))
    ref, match = reports.broken_ref(data, at), reports.broken_match(data, at)
    ouch.write_broken(out, time, ref, match, codes.BROKEN_BY_OPERATOR, words, appendage)


def _write_rare(out: BytesWriter, kind: i64, time: i64, data: bytes, at: i64) -> None:
    if kind == kinds.MODIFIED:
        _begin(out, ouch.MODIFIED_SIZE)
        ref, side = reports.reduced_ref(data, at), reports.reduced_side(data, at)
        ouch.write_modified(out, time, ref, side, reports.reduced_open(data, at))
    elif kind == kinds.PREVENTED:
        _begin(out, ouch.PREVENTED_SIZE)
        ouch.write_prevented(
            out,
            time,
            reports.reduced_ref(data, at),
            reports.reduced_quantity(data, at),
            codes.CANCELED_SELF_TRADE,
            reports.reduced_crossed(data, at),
            reports.reduced_price(data, at),
            reports.reduced_liquidity(data, at),
            reports.reduced_reason(data, at),
        )
    elif kind == kinds.REFILLED:
        appendage = element(codes.TAG_SECONDARY_ID, int(reports.moved_order_id(data, at)).to_bytes(8, "big"))
        appendage += element(codes.TAG_DISPLAY_QUANTITY, int(reports.moved_shown(data, at)).to_bytes(4, "big"))
        _begin(out, ouch.RESTATED_SIZE + len(appendage))
        ouch.write_restated(out, time, reports.moved_ref(data, at), codes.REFILLED, appendage)
    elif kind == kinds.BROKEN:
        _write_broken(out, time, data, at)
    elif kind == kinds.QUERIED:
        _begin(out, ouch.QUERIED_SIZE)
        ouch.write_queried(out, time, reports.told_value(data, at))
    elif kind == kinds.DAY_EVENT:
        _begin(out, ouch.SYSTEM_EVENT_SIZE)
        ouch.write_system_event(out, time, reports.told_value(data, at))
    else:
        raise ValueError(f"report kind {kind} has no OUCH message")
