"""Every order event of a period, as a regulator asks for it."""

import heapq
from collections.abc import Iterator
from operator import itemgetter
from typing import Final

from gapless.domain import kinds, money, wording
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger
from gapless.domain.order_report import OrderReport
from gapless.journal.read_only import ReadOnlyJournal
from gapless.journal.scan import Progress
from gapless.tools.export import period
from gapless.tools.export.cells import Cells
from gapless.tools.export.formats import Output, Row
from gapless_protocol import codes

COLUMNS: Final = (
    "time partition seq event account account_id key order reference ref client_id symbol side type time_in_force "
    "price stop_price quantity open trade liquidity fee reason tax amount"
)
EVENTS: Final[dict[int, str]] = {
    kinds.ACCEPTED: "accepted",
    kinds.REJECTED: "rejected",
    kinds.REFUSED: "request refused",
    kinds.REPLACED: "replaced",
    kinds.CARRIED: "carried over",
    kinds.MODIFIED: "modified",
    kinds.CANCELED: "canceled",
    kinds.PREVENTED: "self-trade prevented",
    kinds.EXECUTED: "filled",
    kinds.BROKEN: "fill busted",
    kinds.REFILLED: "refilled",
}
MOVES: Final[dict[int, str]] = {kinds.TAKING: "triggered", kinds.WAITING: "waiting", kinds.RESTING: "resting"}


def write_order_log(
    journals: list[ReadOnlyJournal], earliest_ns: int, latest_ns: int, timezone: str, out: Output, progress: Progress
) -> None:
    ledgers = [journal.last_state(progress) for journal in journals]
    cells = Cells(ledgers[0], timezone, out)
    parts = [
        _rows(
            journal, ledger, period.start_of(journal, earliest_ns, cells.times), earliest_ns, latest_ns, cells, progress
        )
        for journal, ledger in zip(journals, ledgers, strict=True)
    ]
    for _, row in heapq.merge(*parts, key=itemgetter(0)):
        out.add(row)
    out.flush()


def _rows(
    journal: ReadOnlyJournal,
    ledger: Ledger,
    after_seq: int,
    earliest_ns: int,
    latest_ns: int,
    cells: Cells,
    progress: Progress,
) -> Iterator[tuple[int, Row]]:
    report, partition = OrderReport(ledger.id_base), ledger.position().partition
    for time_ns, seq, data in period.each_report(
        journal, after_seq, journal.last_seq, 0, (earliest_ns, latest_ns), progress
    ):
        if reports.header_kind(data, 0) != kinds.ECHOED and (report.read(data, 0) or report.read_broken(data, 0)):
            yield (
                time_ns,
                (cells.times.text(time_ns), partition, cells.id(seq), *_describe(ledger, report, data, cells)),
            )


def _describe(ledger: Ledger, report: OrderReport, data: bytes, cells: Cells) -> Row:
    kind = report.kind
    event = MOVES.get(reports.moved_place(data, 0), "queued") if kind == kinds.MOVED else EVENTS[kind]
    account = ledger.account(report.account)
    key = None if account is None else account.stream(report.key_number).key
    head = (
        *(event, *cells.account(report.account), "" if key is None else cells.text(key.name)),
        *(cells.id(report.order_id), cells.id(report.reference), cells.id(report.ref)),
        cells.text(report.text(report.client_id).decode("latin-1")),
    )
    side, reason = wording.SIDES.get(report.side, ""), wording.reason(kind, report.reason)
    if not 0 < report.instrument <= len(ledger.instruments):
        return (*head, cells.text(report.text(report.symbol).decode("latin-1")), side, *[""] * 9, reason, "", "")
    instrument = ledger.instrument(report.instrument)
    is_fill, is_placed = kind in (kinds.EXECUTED, kinds.BROKEN), kinds.places_order(kind)
    has_price = is_placed or (
        kind in (kinds.REJECTED, kinds.REFUSED) and report.command in (kinds.ENTER, kinds.REPLACE)
    )
    price = report.last_price if is_fill else report.price if has_price and report.pricing == kinds.LIMIT else 0
    stop_price = report.options.stop_price if is_placed else 0
    lots = report.last_quantity if is_fill or kinds.reduces_order(kind) else report.quantity
    return (
        *(*head, cells.text(instrument.spec.symbol), side),
        "" if not has_price else "limit" if report.pricing == kinds.LIMIT else "market",
        _time_in_force(report) if is_placed else "",
        cells.price(instrument, price) if price else "",
        cells.price(instrument, stop_price) if stop_price else "",
        cells.quantity(instrument, lots),
        "" if kind == kinds.BROKEN else cells.quantity(instrument, report.open),  # a bust leaves the order as it is
        cells.id(report.match),
        wording.liquidity(report.liquidity) if kind == kinds.EXECUTED else "",
        cells.amount(instrument.quote, money.to_int(report.fee)) if is_fill else "",
        reason,
        cells.amount(instrument.quote, money.to_int(report.tax)) if is_fill else "",
        cells.amount(instrument.quote, report.options.amount) if is_placed and report.options.is_for_amount else "",
    )


def _time_in_force(report: OrderReport) -> str:
    if report.time_in_force == codes.IMMEDIATE:
        return "immediate"
    if report.options.lifetime_s:
        return f"{report.options.lifetime_s} s"
    return "until canceled" if report.options.until_canceled else "day"
