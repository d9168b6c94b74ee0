"""Finds a trade in the journal, and adds up an instrument's day without it."""

from collections.abc import Iterator
from typing import Final, final

from mypy_extensions import i64

from gapless.domain import changes, kinds, money
from gapless.domain.codecs import reports
from gapless.domain.order_report import OrderReport
from gapless.journal import files
from gapless.journal.reader import Reader, Record
from gapless.journal.storage import Disk
from gapless_protocol import codes, mold

DAY_NS: Final = 86_400_000_000_000
QUARTER_HOUR_NS: Final = 900_000_000_000


def records(disk: Disk, first_seq: int, last_seq: int) -> Iterator[Record]:
    """Those that hold these reports, as far as they are not pruned."""
    seq = max(first_seq, files.numbers(disk, files.SEGMENT)[0])
    if seq <= last_seq:
        reader = Reader(disk)
        reader.seek(seq)
        while seq <= last_seq:
            record = reader.expect()
            if record.last_seq >= seq:
                seq = record.last_seq + 1
                yield record


def find(disk: Disk, match: int, last_seq: int, id_base: int) -> changes.TradeBusted | None:
    """Trade numbers only grow, so each segment is read as far as its first trade with a higher one."""
    for first_seq in reversed(files.numbers(disk, files.SEGMENT)):
        has_earlier = False
        for record in records(disk, first_seq, last_seq):
            lowest, highest = _match_range(record)
            if lowest > match:
                break
            if highest >= match:
                return read(record.data, record.reports_at, record.first_seq, match, id_base)
            has_earlier = has_earlier or highest > 0
        if has_earlier:
            return None
        last_seq = min(last_seq, first_seq - 1)
    return None


def read(data: bytes, at: i64, seq: i64, match: i64, id_base: i64) -> changes.TradeBusted | None:
    """What undoes the trade, if it is among these reports, of which the first is number `seq`."""
    report = OrderReport(id_base)
    fills: list[changes.BustedFill] = []
    fees: list[tuple[int, int, int]] = []
    first_seq: i64 = 0
    while at < len(data):
        kind, leg = reports.header_kind(data, at), at + reports.HEADER_SIZE
        if (kind == kinds.FEE or kind == kinds.TAX) and reports.fee_match(data, at) == match:
            fees.append((int(kind), int(reports.header_account(data, at)), money.to_int(reports.leg_total(data, leg))))
        elif kind == kinds.EXECUTED and reports.executed_match(data, at) == match:
            report.read(data, at)
            first_seq = first_seq or seq
            fill = changes.BustedFill(
                report.account,
                report.key_number,
                report.ref,
                report.order_id,
                report.text(report.client_id).decode("latin-1"),
                report.side,
                money.to_int(reports.leg_total(data, leg)),
                money.to_int(reports.leg_total(data, leg + reports.LEG_SIZE)),
                money.to_int(report.fee),
                money.to_int(report.tax),
                report.filled,
                report.value,
            )
            fills.append(fill)
        elif kind == kinds.CHANGED and len(fills) == 2:
            break  # the fees of its own bust may follow
        at = mold.block_end(data, at)
        seq += 1
    if len(fills) != 2:
        return None
    return changes.TradeBusted(
        match, first_seq, report.instrument, report.last_price, report.last_quantity, (fills[0], fills[1]), tuple(fees)
    )


@final
class DaySum:
    """An instrument's trades, as the feed counts them, less those in `left_out`."""

    def __init__(self, instrument: i64, left_out: set[int]) -> None:
        self.instrument = instrument
        self.left_out = left_out
        self.seq: i64 = 0  # of the last report read
        self.last_trade_seq: i64 = 0
        self.last_price: i64 = 0
        self.last_shares: i64 = 0
        self.last_time: i64 = 0
        self.open_price: i64 = 0
        self.high_price: i64 = 0
        self.low_price: i64 = 0
        self.is_crossing = False

    def read(self, disk: Disk, first_seq: i64, last_seq: i64) -> None:
        """It goes on where it has stopped."""
        first_seq = max(first_seq, self.seq + 1)
        for record in records(disk, first_seq, last_seq):
            self.add(record.data, record.reports_at, record.first_seq, first_seq)

    def add(self, data: bytes, at: i64, seq: i64, first_seq: i64) -> None:
        """The report at `at` is number `seq`. Those before `first_seq` are skipped."""
        self.seq = seq - 1
        while at < len(data):
            self.seq += 1
            if self.seq >= first_seq:
                self._count(data, at)
            at = mold.block_end(data, at)

    def result(self, volume: int) -> changes.DayTrades:
        last = self.last_price, self.last_shares, self.last_time
        return changes.DayTrades(last[0], last[1], last[2], volume, self.open_price, self.high_price, self.low_price)

    def _count(self, data: bytes, at: i64) -> None:
        kind = reports.header_kind(data, at)
        if kind == kinds.CROSSED and reports.auction_instrument(data, at) == self.instrument:
            self.is_crossing = False
        if kind != kinds.EXECUTED or reports.executed_instrument(data, at) != self.instrument:
            return
        if reports.executed_side(data, at) != codes.BUY or reports.executed_match(data, at) in self.left_out:
            return
        price, flag = reports.executed_price(data, at), reports.executed_liquidity(data, at)
        self.last_shares = reports.executed_quantity(data, at) + (self.last_shares if self.is_crossing else 0)
        self.is_crossing = flag != codes.ADDED and flag != codes.ADDED_HIDDEN and flag != codes.REMOVED
        self.last_trade_seq = self.seq
        self.last_price = price
        self.last_time = (reports.header_time(data, at) + reports.header_zone(data, at) * QUARTER_HOUR_NS) % DAY_NS
        self.open_price = self.open_price or price
        self.high_price = max(self.high_price, price)
        self.low_price = min(self.low_price or price, price)


def _match_range(record: Record) -> tuple[i64, i64]:
    data, at = record.data, record.reports_at
    lowest: i64 = 0
    highest: i64 = 0
    while at < len(data):
        if reports.header_kind(data, at) == kinds.EXECUTED:
            highest = reports.executed_match(data, at)
            lowest = lowest or highest
        at = mold.block_end(data, at)
    return lowest, highest
