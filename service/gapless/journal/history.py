"""Follows the journal up to its commit mark, and serves any part of it."""

from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain import keys
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger, concerning
from gapless.domain.young_orders import YoungOrders
from gapless.journal import checkpoints, files, storage
from gapless.journal.account_index import AccountIndex
from gapless.journal.reader import Handover, Reader, Record
from gapless.journal.storage import Disk
from gapless_protocol import mold

PAGE_BYTES: Final = 1 << 20
SCANNED_PAGES: Final = 4  # for one filtered range, so that no caller holds up the others
READ_ON_REPORTS: Final = 1_024  # for a report nearer than this, reading on is quicker than seeking


@final
class History:
    def __init__(self, disk: Disk, ledger: Ledger, index: bytes) -> None:
        self.disk = disk
        self.marks = disk.marks()
        self.ledger = ledger
        self.young: Final = YoungOrders(ledger)
        self.builds_orders = True  # if not, whoever reads the ledger's orders must call `young.build_all` first
        self.handover: Handover | None = None  # for another reader in this process
        self.index = AccountIndex(index)
        self.tail = Reader(disk)
        self.tail.resume(ledger.seq)
        self.browser = Reader(disk, self.tail.landmarks)
        self.browsed: Record | None = None  # the record last read for a page; one record can fill many pages
        self.browsed_seq: i64 = 0
        self.browsed_at: i64 = 0
        self.base_index = AccountIndex()
        self.base_seq: i64 = 0  # of the base that holds that index
        self.watched_source: i64 = 0
        self.answers: list[bytes] = []  # answers to `watched_source`'s commands, until its owner takes them

    def catch_up(self) -> None:
        self.fold_to(self.marks[storage.COMMITTED])

    def fold_to(self, last_seq: i64) -> None:
        try:
            while self.ledger.seq < last_seq:
                record = self.tail.expect()
                if record.last_seq > self.ledger.seq:
                    self._fold(record.data, record.reports_at)
                    if self.handover is not None:
                        self.handover.offer(record)
        finally:
            if self.builds_orders:
                self.young.build_all()

    def checkpoint(self) -> bytes:
        return checkpoints.encode(self.young.build_all(), self.index.dump())

    def page(self, first_seq: i64, last_seq: i64, max_bytes: i64) -> tuple[bytes, i64]:
        """Reports from `first_seq` on, as far as the limits and history allow, and the number of the last."""
        last_seq = min(last_seq, self.ledger.seq)
        out = BytesWriter()
        seq = first_seq
        while seq <= last_seq:
            data = self._browse(seq).data
            start = self.browsed_at
            limit = min(i64(len(data)), start + max_bytes - len(out))
            end, count = mold.fit_blocks(data, start, limit, last_seq - seq + 1)
            if count == 0:
                break
            out.write(data[start:end])
            seq += count
            self.browsed_seq = seq
            self.browsed_at = end
        return out.getvalue(), seq - 1

    def account_page(self, account: i64, after_seq: i64, last_seq: i64) -> tuple[bytes, i64]:
        """Reports that concern the account, and how far they are complete. There may be none yet."""
        last_seq = min(last_seq, self.ledger.seq)
        out = BytesWriter()
        scanned: i64 = 0
        while after_seq < last_seq and scanned < SCANNED_PAGES * PAGE_BYTES and len(out) < PAGE_BYTES // 2:
            # The index covers only today and the day before.
            stop_seq = self.ledger.day_first_seq
            last_day = self.index.last_day
            if after_seq >= stop_seq:
                span = self.index.span_after(account, after_seq)
                if span is None or span.first_seq > last_seq:
                    return out.getvalue(), last_seq
                after_seq = max(after_seq, span.first_seq - 1)
                stop_seq = span.last_seq
            elif last_day is not None and 0 < self.ledger.last_day_first_seq <= after_seq:
                span = last_day.span_after(account, after_seq)
                after_seq = max(after_seq, (stop_seq if span is None else span.first_seq) - 1)
                if after_seq >= last_seq:
                    return out.getvalue(), last_seq
                stop_seq = stop_seq if span is None else span.last_seq
            blocks, after_seq = self.page(after_seq + 1, min(stop_seq, last_seq), PAGE_BYTES // 2)
            out.write(concerning(account, blocks, 0, len(blocks)))
            scanned += max(len(blocks), PAGE_BYTES // 16)
        return out.getvalue(), after_seq

    def locate(self, account: i64, message: i64) -> tuple[i64, i64]:
        """A report at or before which the account had not been sent `message`, and how many it had been sent.

        If that message was pruned: the same for the oldest one that was not.
        """
        span = self.index.span_of_message(account, message)
        after_seq = self.ledger.day_first_seq if span is None else span.first_seq - 1
        pruned_seq: i64 = files.numbers(self.disk, files.SEGMENT)[0] - 1
        if after_seq >= pruned_seq:
            return after_seq, i64(0) if span is None else span.sent_before
        if self.base_seq != pruned_seq:
            self.base_index, self.base_seq = AccountIndex(checkpoints.base_index(self.disk, pruned_seq)), pruned_seq
        # A standby that copied its journal has no base there.
        span = self.base_index.span_from(account, pruned_seq + 1) or self.index.span_from(account, pruned_seq + 1)
        if span is not None:
            return span.first_seq - 1, span.sent_before
        held = self.ledger.account(keys.account_in(account))
        return self.ledger.seq, i64(0) if held is None else held.stream(keys.key_in(account)).sent

    def locate_in_last_day(self, account: i64, message: i64) -> tuple[i64, i64]:
        """Like `locate`. Reading on from there fails if it was pruned."""
        span = None if self.index.last_day is None else self.index.last_day.span_of_message(account, message)
        return (self.ledger.last_day_first_seq, 0) if span is None else (span.first_seq - 1, span.sent_before)

    def _fold(self, data: bytes, at: i64) -> None:
        ledger = self.ledger
        size: i64 = len(data)
        ready = at
        while at < size:
            if at >= ready:
                ready = self.young.look_ahead(data, at, size)
            number = reports.header_account(data, at)
            if number:
                account = ledger.account(number)
                self.index.spans_of(number).note(ledger.seq + 1, i64(0) if account is None else account.sent)
                key_number = reports.header_key(data, at)
                if key_number and account is not None:
                    spans = self.index.spans_of(reports.header_stream(data, at))
                    spans.note(ledger.seq + 1, account.stream(key_number).sent)
            self.young.apply(data, at)
            if ledger.day_first_seq == ledger.seq:
                self.index = self.index.next_day()
            end = mold.block_end(data, at)
            if self.watched_source and reports.header_source(data, at) == self.watched_source:
                self.answers.append(data[at:end])
            at = end

    def _browse(self, seq: i64) -> Record:
        """Moves `browsed_at` to report `seq`, and returns its record."""
        record = self.browsed
        if record is None or not record.first_seq <= seq <= record.last_seq:
            self.browsed = None
            if record is None or not 0 <= seq - self.browser.next_seq < READ_ON_REPORTS:
                self.browser.seek(seq)
            record = self.browser.expect()
            while record.last_seq < seq:
                record = self.browser.expect()
            self.browsed = record
            self.browsed_seq = record.last_seq + 1
        if seq < self.browsed_seq:
            self.browsed_seq = record.first_seq
            self.browsed_at = record.reports_at
        self.browsed_at = mold.fit_blocks(record.data, self.browsed_at, len(record.data), seq - self.browsed_seq)[0]
        self.browsed_seq = seq
        return record
