"""An account's events on one partition, for a session that watches them."""

from typing import Final, final

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.account import Account
from gapless.domain.codecs import reports
from gapless.domain.order_report import OrderReport
from gapless.entry.budget import Budget
from gapless.entry.partition import Partition
from gapless.ports.web import views
from gapless.rpc.web_link import BalancesChanged, Event, Message
from gapless_protocol import codes

# One account's events must not take up a web process that serves others.
EVENTS_BURST: Final = 100_000
EVENTS_PER_S: Final = 20_000


@final
class UserStream:
    def __init__(self, session_id: int, index: int, partition: Partition, out: list[Message]) -> None:
        self.session_id = session_id
        self.index = index
        self.partition = partition
        self.out = out
        self.budget = Budget(EVENTS_BURST, partition.now_ns)
        self.changed_assets: set[int] = set()
        # It waits for the next report: a post-only order that would take counts as refused, and an order for an
        # amount as filled by its last fill.
        self.doubtful: Event | None = None

    def on_legs(self, data: bytes, at: i64) -> None:
        for leg in range(reports.header_legs(data, at)):
            self.changed_assets.add(reports.leg_asset(data, at + reports.HEADER_SIZE + leg * reports.LEG_SIZE))

    def on_order(self, report: OrderReport, data: bytes, at: i64) -> None:
        kind = report.kind
        if self.is_flooded() or not (kinds.changes_order(kind) and report.order_id):
            return
        self.budget.credit -= 1
        fill = views.fill(report) if kind == kinds.EXECUTED else None
        state = views.reported(report, data, at)
        event = Event(self.session_id, self.index, self.partition.ledger.seq, kind, state, fill)
        doubtful, self.doubtful = self.doubtful, None
        if doubtful is not None:
            reason = report.reason if doubtful.order.order_id == report.order_id else i64(0)
            if reason == codes.CANCELED_POST_ONLY:
                return
            if reason == codes.CANCELED_AMOUNT_REACHED:
                doubtful.order = state
                event = doubtful
            else:
                self.out.append(doubtful)
        is_taking = kind == kinds.ACCEPTED and reports.placed_place(data, at) == kinds.TAKING
        if (is_taking and report.options.post_only) or (fill and report.options.is_for_amount and report.open):
            self.doubtful = event
        else:
            self.out.append(event)

    def flush(self, account: Account) -> None:
        ledger, doubtful = self.partition.ledger, self.doubtful
        if doubtful is not None:
            if views.is_working(account.order_by_first_id(doubtful.order.order_id - ledger.id_base)):
                return
            self.doubtful = None
            self.out.append(doubtful)
        if self.changed_assets:
            balances = [views.balance(account, asset) for asset in sorted(self.changed_assets)]
            self.out.append(BalancesChanged(self.session_id, ledger.time_ns, balances))
            self.changed_assets.clear()

    def is_flooded(self) -> bool:
        """If so, events were left out, and it stays so."""
        if self.budget.credit == 0:
            self.budget.refill(EVENTS_BURST, EVENTS_PER_S, self.partition.now_ns)
            if self.budget.credit < EVENTS_PER_S:
                self.budget.credit = -1
        return self.budget.credit < 0
