"""The end of a trading day and the start of the next, in stages that can each take several turns.

| stage    | what happens                                                        |
|----------|---------------------------------------------------------------------|
| closing  | new orders are rejected, and sweeps and crosses in progress finish  |
| ending   | day orders are cancelled, then each account's session ends          |
| carrying | the new day has begun, and orders until cancelled are announced     |
"""

from typing import final

from mypy_extensions import i64

from gapless.domain import changes, kinds
from gapless.domain.account import Account
from gapless.domain.order import KEY_BITS, Order
from gapless.engine.budget import LOOKS_PER_REPORT
from gapless.engine.cancels import cancel_all
from gapless.engine.order_entry import OrderEntry
from gapless_protocol import codes


def carry_rank(order: Order) -> int:
    """Orders that were carried before go first, so one that has just got its number ranks among those dealt with."""
    return order.key if order.ref() >= codes.FIRST_CARRIED_REF else order.key | 1 << KEY_BITS


@final
class Days:
    def __init__(self, entry: OrderEntry) -> None:
        self.entry = entry
        self.market = entry.market
        self.ledger = entry.ledger
        self.reporter = entry.reporter
        self.budget = entry.market.budget
        roll = self.ledger.backlog.day_roll
        self.stage: changes.DayStage = roll.stage
        self.ended = roll.ended
        self.started = roll.started
        self.account: i64 = roll.account  # the next one to deal with
        self.carried: i64 = roll.carried  # the lowest rank left among that account's orders

    def end(self, change: changes.DayEnded) -> None:
        self.stage, self.ended = "closing", change
        self.advance([])

    def start(self, change: changes.DayStarted) -> None:
        self.reporter.answer_first()
        self.started = change
        if not self.stage:
            self._start(change)
        self.advance([])

    def needs_listing(self) -> Account | None:
        """The account whose orders are to be carried next, if they are too many to sort in one turn."""
        account = self.ledger.account(self.account) if self.stage == "carrying" else None
        return account if account is not None and account.orders.count > self.ledger.turn_reports else None

    def advance(self, listed: list[int]) -> None:
        """`listed` has the addresses of the next orders to carry. A 0 says that their account has no more."""
        for address in listed:
            order = self.ledger.order_at(address)
            if order is not None:
                self._carry(order)
            elif address == 0:
                self._next_account()
        if self.stage == "closing" and not self._has_work_in_books():
            self._close()
        if self.stage == "ending" and not self.ledger.backlog.is_canceling(0):
            self._end_sessions()
        if self.stage == "carrying":
            self._carry_accounts()
        roll = changes.DayRollDeferred(self.stage, self.ended, self.started, self.account, self.carried)
        if roll != self.ledger.backlog.day_roll:
            self.reporter.answer_first()
            self.reporter.changed(roll)

    def _has_work_in_books(self) -> bool:
        return self.market.may_trade and any(book.is_busy() for book in self.market.unfinished.values())

    def _close(self) -> None:
        self.reporter.changed(self.ended or changes.DayEnded())
        self.market.may_trade = False
        self.stage, self.ended, self.account = "ending", None, 1
        cancel_all(self.market, changes.CancelDeferred(codes.CANCELED_EXPIRED, self.ledger.last_order_id, only="day"))

    def _end_sessions(self) -> None:
        while (account := self.ledger.account(self.account)) is not None:
            if self.budget.is_spent():
                return
            self.entry.sessions.end_day(account)
            self._next_account()
        self.stage, self.account = "", 0
        if self.started is not None:
            self._start(self.started)

    def _start(self, change: changes.DayStarted) -> None:
        for account in self.ledger.accounts:
            if account is not None and account.owner:
                self.entry.sessions.detach(account, disconnected=False)
        self.reporter.changed(change)
        self.stage, self.started, self.account = "carrying", None, 1

    def _carry_accounts(self) -> None:
        while (account := self.ledger.account(self.account)) is not None:
            if not self.budget.allows_indivisible() or self.needs_listing() is not None:
                return
            account.orders.shrink_if_sparse()
            left = [order for order in account.open_orders() if carry_rank(order) >= self.carried]
            for order in sorted(left, key=carry_rank):
                self._carry(order)
            self._next_account()
        self.stage, self.account = "", 0

    def _carry(self, order: Order) -> None:
        if self.ledger.backlog.has_cancels and self.market.cancel_if_due(order):
            return
        account, old_ref = self.reporter.owner(order), order.ref()
        self.carried = carry_rank(order) + 1
        ref = old_ref if old_ref >= codes.FIRST_CARRIED_REF else account.next_carried_ref(order.owner())
        account.count_carried_ref(old_ref, ref)
        account.carry(order, ref)
        self.reporter.placed(kinds.CARRIED, account, order, old_ref, (0, 0))

    def _next_account(self) -> None:
        self.account += 1
        self.carried = 0
        if self.account % LOOKS_PER_REPORT == 0:
            self.budget.spend(1)
