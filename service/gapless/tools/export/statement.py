"""An account's statement: its opening balances, every movement, and its closing balances."""

import heapq
from collections import Counter
from collections.abc import Iterator
from operator import itemgetter

from gapless.domain import kinds, money, wording
from gapless.domain.ledger import Ledger
from gapless.domain.order_report import OrderReport
from gapless.errors import Refusal
from gapless.history import movements
from gapless.history.dates import Period
from gapless.journal.read_only import ReadOnlyJournal
from gapless.journal.scan import Progress
from gapless.tools.export import period as periods
from gapless.tools.export.cells import Cells
from gapless.tools.export.formats import Output

COLUMNS = (
    *("time", "account", "account_id", "type", "asset", "amount", "balance"),
    *("symbol", "side", "quantity", "price", "trade", "order", "id"),
)
Line = tuple[str, int, int, tuple[str, ...]]  # type, asset, amount, and the columns from `symbol` on


class _Share:
    """One partition's part. Balances are worked back from the newest, so the segments before the period stay unread."""

    def __init__(self, journal: ReadOnlyJournal, ledger: Ledger, number: int, period: Period, cells: Cells) -> None:
        self.opening = Counter[int]()
        self.moved: set[int] = set()  # assets
        self._journal, self._ledger, self._number, self._period = journal, ledger, number, period
        self._after_seq = self._last_seq = periods.start_of(journal, period.earliest_ns, cells.times)

    def add_up(self, progress: Progress) -> None:
        if (account := self._ledger.account(self._number)) is None:
            return
        self.opening.update({balance.key: balance.total for balance in account.holdings()})
        for time_ns, seq, report in self._each(self._journal.last_seq, Period(self._period.earliest_ns), progress):
            for asset, amount in movements.amounts(report):
                self.opening[asset] -= amount
                if time_ns <= self._period.latest_ns:
                    self._last_seq = seq
                    self.moved.add(asset)

    def reports(self, progress: Progress) -> Iterator[tuple[int, Ledger, bytes]]:
        for time_ns, _, report in self._each(self._last_seq, self._period, progress):
            yield time_ns, self._ledger, report

    def _each(self, last_seq: int, period: Period, progress: Progress) -> Iterator[tuple[int, int, bytes]]:
        return periods.each_report(self._journal, self._after_seq, last_seq, self._number, period, progress)


def write_statement(
    journals: list[ReadOnlyJournal], name: str, period: Period, timezone: str, out: Output, progress: Progress
) -> None:
    ledgers = [journal.last_state(progress) for journal in journals]
    first = ledgers[0]
    if (account := first.external_ids.get(name) or first.account_names.get(name.upper())) is None:
        raise Refusal(f"there is no account {name!r}")
    cells = Cells(first, timezone, out)
    shares = [_Share(*pair, account.number, period, cells) for pair in zip(journals, ledgers, strict=True)]
    balances = Counter[int]()
    for share in shares:
        share.add_up(progress)
        balances.update(share.opening)
    names = cells.account(account.number)

    def add(time_ns: int, kind: str, asset: int, amount: int | None, more: tuple[str, ...] = ("",) * 7) -> None:
        amounts = "" if amount is None else cells.amount(asset, amount), cells.amount(asset, balances[asset])
        out.add((cells.times.text(time_ns), *names, kind, cells.asset(asset), *amounts, *more))

    assets = sorted({asset for asset, amount in balances.items() if amount}.union(*(share.moved for share in shares)))
    for asset in assets:
        add(period.earliest_ns, "opening balance", asset, None)
    for time_ns, ledger, report in heapq.merge(*(share.reports(progress) for share in shares), key=itemgetter(0)):
        for kind, asset, amount, more in _lines(ledger, report, cells):
            balances[asset] += amount
            add(time_ns, kind, asset, amount, more)
    # A period that is not over closes at the newest report.
    closed_ns = max(period.earliest_ns, min(period.latest_ns, max(ledger.time_ns for ledger in ledgers)))
    for asset in assets:
        add(closed_ns, "closing balance", asset, None)
    out.flush()


def _lines(ledger: Ledger, report: bytes, cells: Cells) -> list[Line]:
    """A fill's fee and tax have lines of their own, and its bust has the opposite ones."""
    if not (amounts := movements.amounts(report)):
        return []
    cause, fill = movements.cause_of(report), OrderReport(ledger.id_base)
    instrument = ledger.instrument(cause.instrument) if cause.instrument else None
    symbol = "" if instrument is None else cells.text(instrument.spec.symbol)
    if instrument is None or not (fill.read(report, 0) or fill.read_broken(report, 0)):
        more = symbol, "", "", "", cells.id(cause.trade), "", cells.text(cause.id)
        return [(cause.type, asset, amount, more) for asset, amount in amounts]
    terms = cells.quantity(instrument, fill.last_quantity), cells.price(instrument, fill.last_price)
    more = symbol, wording.SIDES[fill.side], *terms, cells.id(cause.trade), cells.id(fill.order_id), ""
    fee, tax, moved = money.to_int(fill.fee), money.to_int(fill.tax), dict(amounts)
    lines: list[Line] = [
        (cause.type, instrument.base, moved.get(instrument.base, 0), more),
        (cause.type, instrument.quote, moved.get(instrument.quote, 0) + fee + tax, more),
    ]
    charges = ("fee" if (fee > 0) == (fill.kind == kinds.EXECUTED) else "rebate", fee), ("tax", tax)
    return lines + [(kind, instrument.quote, -amount, more) for kind, amount in charges if amount]
