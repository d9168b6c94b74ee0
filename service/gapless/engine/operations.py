"""Commands that are not orders: attachments, the operator's changes, trading days and timers."""

from typing import final

import msgspec
from mypy_extensions import i64

from gapless.domain import changes, kinds
from gapless.domain.account import Account
from gapless.domain.order import Order
from gapless.engine import auction, edits
from gapless.engine.order_entry import OrderEntry
from gapless.engine.validation import refusal_reason
from gapless_protocol import codes
from gapless_protocol.reorder import NEVER


@final
class Operations:
    def __init__(self, entry: OrderEntry) -> None:
        self.entry = entry
        self.market = entry.market
        self.ledger = entry.ledger
        self.reporter = entry.reporter

    def attach(self, account: Account | None, source: i64, greet: bool, if_unowned: bool) -> None:
        """An attach `if_unowned` is for a withdrawal, which a suspended account may make too."""
        if account is not None and if_unowned and account.owner != 0 and account.owner != source:
            self.refuse("another gateway owns the account")
            return
        if account is None or (account.spec.suspended and not if_unowned):
            self.refuse("the account is suspended or unknown")
            return
        account.owner = source
        self.reporter.bare(kinds.ATTACHED, account)
        if greet and account.sent == 0 and self.ledger.day_open:
            self.reporter.told(kinds.DAY_EVENT, account, codes.START_OF_DAY)

    def refuse(self, reason: str) -> None:
        self.reporter.changed(changes.Refused(reason[:200]))

    def change(self, json: bytes, source: i64, funds_checked: bool) -> None:
        try:
            change = changes.decode(json)
        except msgspec.DecodeError as error:
            self.refuse(str(error))
            return
        change = edits.resolve(self.ledger, change)
        refusal = self._refusal(change, source, funds_checked)
        if refusal is None:
            self._make(change)
            self.entry.note_venue()
        else:
            self.reporter.changed(refusal)

    def tick(self) -> None:
        now_ns = self.reporter.time_ns
        while (order := self.market.expiries.take_due(now_ns)) is not None:
            self.market.cancel(order, codes.CANCELED_EXPIRED)
        for number in sorted(self.market.auctions):
            book = self.market.book(number)
            if 0 < book.instrument.phase_spec.until_ns <= now_ns and self.entry.venue_rejection == 0:
                phase: changes.Phase = "closed" if book.instrument.phase == kinds.CLOSING else "trading"
                auction.change_phase(self.market, book, changes.PhaseSet(number, phase, actor="engine"))
            elif book.changed:
                auction.report_indicative(self.market, book)

    def auctions_want_tick(self, now_ns: i64) -> bool:
        for book in self.market.auctions.values():
            until_ns: i64 = book.instrument.phase_spec.until_ns or NEVER
            if book.changed or (until_ns <= now_ns and self.entry.venue_rejection == 0):
                return True
        return False

    def _refusal(self, change: changes.Change, source: i64, funds_checked: bool) -> changes.Refused | None:
        if isinstance(change, changes.Refused):
            return change
        if isinstance(change, changes.Transfer):
            return self._transfer_refusal(change, source, funds_checked)
        if isinstance(change, changes.TermStarted | changes.Retired) and source != kinds.ENGINE_SOURCE:
            return changes.Refused("only the engine makes this change")
        if isinstance(change, changes.Joined) and source in self.ledger.sources:
            return changes.Refused("this source has joined already")
        reason = refusal_reason(self.ledger, change)
        if not reason and isinstance(change, changes.PhaseSet) and self.entry.venue_rejection:
            book = self.market.book(change.instrument)
            if auction.would_trade(book, changes.PHASES[change.phase]):
                reason = "the auction cannot cross until the venue is open"
        return changes.Refused(reason) if reason else None

    def _transfer_refusal(self, transfer: changes.Transfer, source: i64, funds_checked: bool) -> changes.Refused | None:
        earlier = self.ledger.transfers.get(transfer.id)
        if earlier is not None:
            if earlier == (transfer.account, transfer.asset, transfer.amount):
                return changes.Refused("this transfer was applied before", "repeated")
            return changes.Refused("another transfer has this id")
        account = self.ledger.account(transfer.account)
        if self.ledger.position().partition != 0:
            return changes.Refused("transfers belong to partition 0")
        unchecked = transfer.amount < 0 and account is not None and account.owner != source
        if unchecked and account is not None and (account.owner != 0 or self.ledger.partitions > 1):
            return changes.Refused("the gateway that owns the account must check the withdrawal", "owned")
        reason = refusal_reason(self.ledger, transfer)
        if not reason and not funds_checked:
            reason = "insufficient funds, counting every open order and those in flight"
        return changes.Refused(reason) if reason else None

    def _make(self, change: changes.Change) -> None:
        if isinstance(change, changes.PhaseSet):
            # The answer comes first, but the new phase only after the cross.
            self.reporter.ignored()
            auction.change_phase(self.market, self.market.book(change.instrument), change)
        elif isinstance(change, changes.DayEnded):
            self.reporter.changed(change)
            self._end_day()
        elif isinstance(change, changes.DayStarted):
            self.reporter.ignored()
            self._detach_all(0)
            self.reporter.changed(change)
            self._carry_orders()
        elif isinstance(change, changes.Transfer | changes.AccountSet | changes.Noted | changes.OrdersCanceled):
            self.reporter.changed(change, change.account)
            self._follow_up(change)
        else:
            self.reporter.changed(change)
            self._follow_up(change)

    def _follow_up(self, change: changes.Change) -> None:
        if isinstance(change, changes.InstrumentSet):
            self.market.add_books()
            book = self.market.book(change.instrument)
            book.changed = True
            if not change.listed:
                self._cancel(book.orders())
                self.market.set_phase(book, changes.PhaseSet(change.instrument, "closed", actor=change.actor))
        elif isinstance(change, changes.ReferenceSet):
            self.market.book(change.instrument).changed = True
        elif isinstance(change, changes.AccountSet):
            account = self.ledger.account(change.account)
            if account is not None and account.blocked:
                self._cancel(account.open_orders())
                if change.suspended and account.owner:
                    self.entry.detach(account, disconnected=False)
        elif isinstance(change, changes.OrdersCanceled):
            self._cancel(self._matching(change))
        elif isinstance(change, changes.Retired):
            self._detach_all(change.source)

    def _matching(self, wanted: changes.OrdersCanceled) -> list[Order]:
        named = self.ledger.account(wanted.account)
        instrument: i64 = wanted.instrument
        ref: i64 = wanted.ref
        accounts = self.ledger.all_accounts() if named is None else [named]
        if instrument and not ref:
            return [order for account in accounts for order in account.open_orders_in(instrument)]
        return [
            order
            for account in accounts
            for order in ([account.order(ref)] if ref else account.open_orders())
            if order is not None and (instrument == 0 or instrument == order.instrument)
        ]

    def _cancel(self, orders: list[Order]) -> None:
        for order in orders:
            self.market.cancel(order, codes.CANCELED_BY_OPERATOR)

    def _detach_all(self, vanished_source: i64) -> None:
        for account in self.ledger.all_accounts():
            if account.owner != 0 and (vanished_source == 0 or account.owner == vanished_source):
                self.entry.detach(account, disconnected=vanished_source != 0)

    def _end_day(self) -> None:
        for account in self.ledger.all_accounts():
            for order in account.open_orders():
                if not order.options.until_canceled:
                    self.market.cancel(order, codes.CANCELED_EXPIRED)
            if account.owner or account.sent:
                self.reporter.told(kinds.DAY_EVENT, account, codes.END_OF_DAY)
        self._detach_all(0)

    def _carry_orders(self) -> None:
        for account in self.ledger.all_accounts():
            orders = account.open_orders()
            # Those carried before go first: their numbers can only fall, so none is taken twice.
            orders.sort(key=_is_new_today)
            for index, order in enumerate(orders):
                old_ref = order.key
                account.orders.remove(order)
                order.key = codes.FIRST_CARRIED_REF + index
                order.done = 0
                account.orders.add(order)
                self.reporter.placed(kinds.CARRIED, account, order, old_ref, 0)


def _is_new_today(order: Order) -> bool:
    return order.key < codes.FIRST_CARRIED_REF
