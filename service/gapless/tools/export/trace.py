"""Finds the stories of orders: each from its entry, through its replaces and later days, to its end."""

from typing import Final, final

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.account import Account
from gapless.domain.codecs import commands, journal, order_fields, reports
from gapless.domain.details import order_keys
from gapless.domain.ledger import Ledger
from gapless.domain.order import REF_MASK, address
from gapless.journal.reader import Record
from gapless.journal.scan import Visitor
from gapless_protocol import mold

MAX_STORIES: Final = 1_000


@final
class Story:
    def __init__(self, account: i64) -> None:
        self.account = account
        self.events: list[tuple[int, int, bytes]] = []  # sequence number, day, report
        self.is_wanted = False
        self.is_open = False


@final
class Tracer(Visitor):
    """A criterion of 0, "" or None is ignored. It remembers only the open orders, and those that it found."""

    def __init__(
        self, ledger: Ledger, name: str, ref: i64, order_id: i64, client_id: tuple[i64, i64] | None, day: i64
    ) -> None:
        super().__init__(ledger)
        self.name = name.upper()
        self.ref = ref
        self.order_id = order_id
        self.by_client_id = client_id is not None
        self.client_id: tuple[i64, i64] = (0, 0)
        if client_id is not None:
            self.client_id = client_id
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
        old_ref, ref = order_keys(data, at)
        if kind == kinds.REJECTED:
            old_ref = ref = _replaced_by_rejected(record, at)
        elif ref == 0:
            return
        story = self.open.pop(_key(account, old_ref), None) or Story(account.number)
        story.events.append((int(self.ledger.seq), int(self.ledger.day), data[at : mold.block_end(data, at)]))
        story.is_open = account.order(ref) is not None
        if story.is_open:
            self.open[_key(account, ref)] = story
        if not story.is_wanted and (self.day == 0 or self.day == self.ledger.day) and self._is_sought(data, at, ref):
            story.is_wanted = True
            if len(self.found) < MAX_STORIES:
                self.found.append(story)
            else:
                self.left_out += 1

    def _is_sought(self, data: bytes, at: i64, ref: i64) -> bool:
        kind = reports.header_kind(data, at)
        if self.ref:
            return self.ref == (reports.rejected_ref(data, at) if kind == kinds.REJECTED else ref & REF_MASK)
        if kind == kinds.REJECTED:
            return self._has_client_id(reports.rejected_client_id(data, at))
        if kinds.places_order(kind):
            client_id = order_fields.order_client_id(data, at + reports.PLACED_SIZE)
            return reports.placed_order_id(data, at) == self.order_id or self._has_client_id(client_id)
        if kind == kinds.EXECUTED:
            return reports.executed_order_id(data, at) == self.order_id
        if kinds.reduces_order(kind):
            return reports.reduced_order_id(data, at) == self.order_id
        return reports.moved_order_id(data, at) == self.order_id

    def _has_client_id(self, client_id: tuple[i64, i64]) -> bool:
        return self.by_client_id and client_id[0] == self.client_id[0] and client_id[1] == self.client_id[1]


def _key(account: Account, ref: i64) -> int:
    return address(account.number, ref)


def _replaced_by_rejected(record: Record, at: i64) -> i64:
    """The order that a rejected replace was meant for, which only its command names; else 0."""
    data = record.data
    before = reports.header_number(data, at) - commands.batch_first_number(data, journal.RECORD_SIZE)
    command = mold.fit_blocks(data, journal.RECORD_SIZE + commands.BATCH_SIZE, record.reports_at, before)[0]
    kind = commands.header_kind(data, command) & ~kinds.POISONED
    if kind == kinds.REPLACE:
        return commands.replace_old_ref(data, command)
    return commands.reject_old_ref(data, command) if kind == kinds.REJECT else 0
