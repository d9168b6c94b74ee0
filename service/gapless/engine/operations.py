"""Commands that are not orders: attachments, the operator's changes, and the engine's own slices."""

from typing import Final, cast, final

import msgspec
from mypy_extensions import i64

from gapless.domain import changes, keys, kinds
from gapless.domain.account import Account
from gapless.domain.limits import MAX_PENDING_PHASES
from gapless.domain.order import address, order_key
from gapless.engine import adjustment_rules, edits, phases
from gapless.engine.corporate_actions import CorporateActions
from gapless.engine.days import Days
from gapless.engine.order_entry import OrderEntry
from gapless.engine.validation import refusal_reason
from gapless_protocol import codes

ENGINE_CHANGES: Final = (
    changes.TermStarted,
    changes.Retired,
    changes.ClockStepped,
    changes.ActionFinished,
    changes.Deferral,
)
ACCOUNT_CHANGES: Final = (
    changes.Transfer,
    changes.CreditSet,
    changes.AccountSet,
    changes.KeySet,
    changes.Noted,
    changes.OrdersCanceled,
)


@final
class Operations:
    def __init__(self, entry: OrderEntry) -> None:
        self.entry = entry
        self.market = entry.market
        self.ledger = entry.ledger
        self.reporter = entry.reporter
        self.days = Days(entry)
        self.actions = CorporateActions(self.market)

    def attach(self, account: Account | None, key_number: i64, source: i64, greet: bool, if_unowned: bool) -> None:
        """An attach `if_unowned` may be for a withdrawal, which a suspended account may make too."""
        if (
            account is not None
            and if_unowned
            and account.owner not in (0, source)
            and not _reads_alone(account, key_number)
        ):
            self.refuse("another gateway owns the account")
            return
        if account is None or (account.spec.suspended and not if_unowned):
            self.refuse("the account is suspended or unknown")
            return
        stream = account.stream(key_number if key_number <= account.last_key else keys.SIDE_SESSION)
        self.entry.sessions.attach(account, stream, source, greet)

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
            self._follow_venue()
        else:
            self.reporter.changed(refusal)

    def run_slice(self, kind: i64, listed: list[int]) -> None:
        market = self.market
        self.reporter.answer_first()
        market.budget.start_slice()
        if kind == kinds.ROLL_DAY:
            self.days.advance(listed)
            self._follow_venue()
            return
        if kind == kinds.ADJUST:
            self.actions.advance(listed)
            return
        for number in listed:
            if kind == kinds.TICK:
                phases.on_tick(market, market.book(number))
            elif kind == kinds.MATCH:
                phases.resume(market, market.book(number))
            elif kind == kinds.DETACH_ABSENT:
                self.entry.sessions.detach(cast(Account, self.ledger.account(number)), disconnected=True)
            elif (order := self.ledger.order_at(number)) is not None:
                market.cancel_if_due(order)

    def _follow_venue(self) -> None:
        could_trade = self.market.may_trade
        self.entry.note_venue()
        if self.market.may_trade and not could_trade:
            phases.resume_all(self.market)

    def _refusal(self, change: changes.Change, source: i64, funds_checked: bool) -> changes.Refused | None:
        if isinstance(change, changes.Refused):
            return change
        if refusal := adjustment_rules.refusal(self.ledger, change, source, funds_checked):
            return refusal
        if self._meets_deferred_matching(change):
            return changes.Refused("its book is in the middle of a long sweep or cross; try again in a moment")
        if isinstance(change, changes.Transfer):
            return self._transfer_refusal(change, source, funds_checked)
        if isinstance(change, ENGINE_CHANGES) and source != kinds.ENGINE_SOURCE:
            return changes.Refused("only the engine makes this change")
        if isinstance(change, changes.Joined) and source in self.ledger.sources:
            return changes.Refused("this source has joined already")
        reason = refusal_reason(self.ledger, change)
        if not reason and isinstance(change, changes.PhaseSet):
            reason = self._phase_refusal(change)
        return changes.Refused(reason) if reason else None

    def _meets_deferred_matching(self, change: changes.Change) -> bool:
        if isinstance(change, changes.TradeBusted):
            return self.market.book(change.instrument).cross[0] > 0
        if isinstance(change, changes.CorporateAction):
            for book in self.market.books:
                if book.instrument.base == change.asset and book.is_busy():
                    return True
        return False

    def _phase_refusal(self, change: changes.PhaseSet) -> str:
        book = self.market.book(change.instrument)
        if change.phase != "halted" and len(book.next_phases or []) >= MAX_PENDING_PHASES:
            return "earlier changes of its phase are still waiting for a cross"
        is_opening = self.days.started is not None or self.days.stage == "carrying"
        if not self.market.may_trade and not is_opening and phases.would_trade(book, changes.PHASES[change.phase]):
            return "the auction cannot cross until the venue is open"
        return ""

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
            self.reporter.answer_first()  # the new phase is reported only after the cross
            phases.change_phase(self.market, self.market.book(change.instrument), change)
        elif isinstance(change, changes.CorporateAction):
            self.actions.begin(change)
        elif isinstance(change, changes.TradeBusted):
            self.reporter.busted(change)
            self.market.book(change.instrument).changed = True
        elif isinstance(change, changes.DayEnded):
            self.days.end(change)
        elif isinstance(change, changes.DayStarted):
            self.days.start(change)
        elif isinstance(change, ACCOUNT_CHANGES):
            self.reporter.changed(change, change.account)
            self._follow_up(change)
        else:
            self.reporter.changed(change)
            self._follow_up(change)

    def _follow_up(self, change: changes.Change) -> None:
        market = self.market
        if isinstance(change, changes.InstrumentSet | changes.ReferenceSet):
            market.add_books()
            book = market.book(change.instrument)
            book.changed = True
            if not book.instrument.listed:
                self.entry.cancel_all(codes.CANCELED_BY_OPERATOR, 0, change.instrument)
                phases.change_phase(market, book, changes.PhaseSet(change.instrument, "closed", actor=change.actor))
            elif book.has_stale_order():
                phases.resume(market, book)
        elif isinstance(change, changes.AccountSet):
            account = self.ledger.account(change.account)
            if account is not None and account.blocked:
                self.entry.cancel_all(codes.CANCELED_BY_OPERATOR, account.number, 0)
                if change.suspended and account.owner:
                    self.entry.sessions.detach(account, disconnected=False)
        elif isinstance(change, changes.KeySet) and change.revoked:
            account = cast(Account, self.ledger.account(change.account))
            self.entry.sessions.close(account, account.stream(change.key))
        elif isinstance(change, changes.OrdersCanceled):
            self._cancel(change)
        elif isinstance(change, changes.Retired):
            source: i64 = change.source
            for account in self.ledger.accounts:
                if account is not None and account.owner == source:
                    self.entry.sessions.detach(account, disconnected=True)

    def _cancel(self, wanted: changes.OrdersCanceled) -> None:
        if not wanted.ref and not wanted.lifelong_id:
            self.entry.cancel_all(codes.CANCELED_BY_OPERATOR, wanted.account, wanted.instrument)
            return
        account = self.ledger.account(wanted.account)
        if account is not None and wanted.lifelong_id:
            order = self.ledger.named_order(account, account, wanted.lifelong_id, b"")
        else:
            order = self.ledger.order_at(address(wanted.account, order_key(wanted.key, wanted.ref)))
        if order is not None and wanted.instrument in (0, order.instrument):
            self.market.cancel(order, codes.CANCELED_BY_OPERATOR)


def _reads_alone(account: Account, key_number: i64) -> bool:
    """Such a key disturbs nobody by moving to another gateway, so it need not wait for the last one to let go."""
    connected = [stream for stream in account.all_streams() if stream.is_connected]
    return len(connected) == 1 and connected[0].key_number == key_number and connected[0].is_read_only
