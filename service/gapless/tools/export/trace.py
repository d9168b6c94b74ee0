"""Finds the stories of orders: each from its entry, through its replaces and later days, to its end."""

from typing import Final, final

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.account import Account
from gapless.domain.codecs import commands, journal, reports
from gapless.domain.details import order_keys
from gapless.domain.ledger import Ledger
from gapless.domain.order import address
from gapless.domain.order_report import OrderReport
from gapless.journal.reader import Record
from gapless.journal.scan import Visitor
from gapless_protocol import mold

MAX_STORIES: Final = 1_000


@final
class Story:
    def __init__(self, account: i64) -> None:
        self.account = account
        self.events: list[tuple[int, int, bytes]] = []  # sequence number, day, report
        self.lifelong_id: i64 = 0  # none for an order that was rejected
        self.is_wanted = False
        self.is_open = False


@final
class Tracer(Visitor):
    """A criterion of 0, "" or None is ignored. It remembers only the open orders, and those that it found."""

    def __init__(self, ledger: Ledger, name: str, ref: i64, order_id: i64, client_id: bytes | None, day: i64) -> None:
        super().__init__(ledger)
        self.name = name.upper()
        self.ref = ref
        self.order_id = order_id
        self.client_id = client_id
        self.report = OrderReport(0)
        self.day = day
        self.account: i64 = 0  # the named one, once it exists
        self.open: dict[int, Story] = {}
        self.found: list[Story] = []
        self.left_out: i64 = 0

    def on_report(self, record: Record, at: i64) -> None:
        data = record.data
        self.ledger.apply(data, at)
        kind = reports.header_kind(data, at)
        if self.name and self.account == 0 and (named := self.ledger.account_names.get(self.name)) is not None:
            self.account = named.number
        account = self.ledger.account(reports.header_account(data, at))
        if account is None or (self.name and account.number != self.account):
            return
        report = self.report
        report.id_base = self.ledger.id_base
        if kind == kinds.ECHOED or not report.read(data, at):
            return
        old_ref, ref = order_keys(data, at)
        if kind == kinds.REJECTED or kind == kinds.REFUSED:
            old_ref = ref = self._named(account, record, at)
            if kind == kinds.REFUSED and ref == 0:
                return
        story = self.open.pop(_key(account, old_ref), None) or Story(account.number)
        story.events.append((int(self.ledger.seq), int(self.ledger.day), data[at : mold.block_end(data, at)]))
        story.lifelong_id = story.lifelong_id or report.order_id
        story.is_open = account.order(ref) is not None
        if story.is_open:
            self.open[_key(account, ref)] = story
        if not story.is_wanted and (self.day == 0 or self.day == self.ledger.day) and self._is_sought():
            story.is_wanted = True
            if len(self.found) < MAX_STORIES:
                self.found.append(story)
            else:
                self.left_out += 1

    def _is_sought(self) -> bool:
        report = self.report
        if self.ref:
            return self.ref == report.ref
        if self.client_id is not None:
            return report.text(report.client_id) == self.client_id
        return self.order_id == report.reference or self.order_id == report.order_id

    def _named(self, account: Account, record: Record, at: i64) -> i64:
        """The key of the open order that a failed request was about, or 0."""
        if reports.header_has_details(record.data, at) == 0:
            return _replaced_by_rejected(record, at)
        order = self.ledger.named_order(account, account, self.report.order_id, b"") if self.report.order_id else None
        return i64(0) if order is None else order.key


def _key(account: Account, ref: i64) -> int:
    return address(account.number, ref)


def _replaced_by_rejected(record: Record, at: i64) -> i64:
    """The order that a rejected replace was meant for, which in version 1 only its command names; else 0."""
    data = record.data
    before = reports.header_number(data, at) - commands.batch_first_number(data, journal.RECORD_SIZE)
    command = mold.fit_blocks(data, journal.RECORD_SIZE + commands.BATCH_SIZE, record.reports_at, before)[0]
    kind = commands.header_kind(data, command) & ~kinds.POISONED
    if kind == kinds.REPLACE:
        return commands.replace_old_ref(data, command)
    return commands.reject_old_ref(data, command) if kind == kinds.REJECT else 0
