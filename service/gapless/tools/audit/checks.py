"""What must hold of every report, and of the state that the reports add up to."""

from typing import final

from librt.vecs import append, vec
from mypy_extensions import i64

from gapless.domain import adjustments, changes, kinds, money, snapshot
from gapless.domain.account import Account, Balance
from gapless.domain.codecs import order_fields, reports
from gapless.domain.details import order_keys
from gapless.domain.ledger import InvariantError, Ledger, change_in
from gapless.domain.limits import JOURNAL_VERSION
from gapless.domain.money import Amount
from gapless.domain.order import Order, order_key
from gapless.domain.order_report import OrderReport
from gapless.engine.executor import Executor
from gapless.journal.reader import Record
from gapless.journal.scan import Visitor
from gapless.tools.audit.adjustments import AdjustmentChecks, legs_of
from gapless_protocol import codes, mold


@final
class Checker(Visitor):
    """Raises InvariantError. With `rematch` it matches this release's commands again, on a ledger of its own."""

    def __init__(self, ledger: Ledger, rematch: bool) -> None:
        super().__init__(ledger)
        self.rematch = rematch
        self.executor: Executor | None = None
        self.older_commands: i64 = 0  # run under the rules of an earlier release, so not matched again
        self.seq = ledger.seq  # of the report being checked
        self.adjustments = AdjustmentChecks(ledger)
        self.is_in_bust = False
        self.told = OrderReport(0)
        self.commands: i64 = 0
        self.trades: i64 = 0
        self.created = vec[Balance]()  # by asset: the net amount that the current command has created so far
        self.unbalanced_assets: i64 = 0
        self.half_trade: tuple[i64, i64, i64, i64] = (0, 0, 0, 0)  # instrument, price, quantity, whether it buys

    def on_record(self, record: Record, last_seq: i64) -> None:
        data = record.data
        size: i64 = len(data)
        self.seq = record.first_seq
        if record.first_seq != self.ledger.seq + 1:
            raise InvariantError(f"it cannot follow report {self.ledger.seq}")
        end, count = mold.fit_blocks(data, record.reports_at, size, size)
        if end != size or count != record.last_seq - record.first_seq + 1:
            raise InvariantError("its record does not hold the reports that it announces")
        commands_before = self.commands
        if self.ledger.version != JOURNAL_VERSION and not _starts_current_term(record):
            self.executor = None
        elif self.rematch and self.executor is None:
            self.executor = Executor(snapshot.load(snapshot.dump(self.ledger)))
        at = record.reports_at
        while at < size:
            self.on_report(record, at)
            at = mold.block_end(data, at)
        self._end_command()
        executor = self.executor
        if executor is not None:
            self._compare(record, executor.execute(record.commands(), record.time_ns(), record.zone()))
        elif self.rematch:
            self.older_commands += self.commands - commands_before

    def on_report(self, record: Record, at: i64) -> None:
        data = record.data
        ledger = self.ledger
        if reports.header_source(data, at):
            self._end_command()
        self.seq = ledger.seq + 1
        self._check_numbers(data, at)
        account = ledger.account(reports.header_account(data, at))
        kind = reports.header_kind(data, at)
        if account is None:
            if reports.header_legs(data, at) or (reports.header_account(data, at) and kind != kinds.CHANGED):
                raise InvariantError("it concerns an account that does not exist")
            if kind == kinds.CHANGED:
                venue_change = change_in(data, at)
                self.adjustments.on_change(venue_change)
                self.is_in_bust = isinstance(venue_change, changes.TradeBusted)
            ledger.apply(data, at)
            return
        if kind == kinds.EXECUTED:
            self._check_fill(account, data, at)
        elif kind == kinds.ADJUSTED:
            self.adjustments.on_adjusted(account, data, at)
            for asset, amount in legs_of(data, at):
                self._create(asset, money.of(-amount))
        elif self.is_in_bust or kind == kinds.BROKEN:
            self.is_in_bust = True
            self.adjustments.on_refund(account, data, at)
            if kind == kinds.BROKEN and reports.broken_open(data, at):
                self.adjustments.check_sums(account, data, at)
        old_key, key = order_keys(data, at)
        held_before = _hold(account, old_key)
        if key and ledger.version > 1:
            self._check_progress(account.order(old_key), data, at)
        ledger.apply(data, at)
        self._check_legs(account, data, at, money.subtract(_hold(account, key), held_before))
        if kind == kinds.CHANGED:
            change = change_in(data, at)
            if isinstance(change, changes.Transfer):
                self._create(change.asset, money.of(-change.amount))

    def _check_numbers(self, data: bytes, at: i64) -> None:
        ledger = self.ledger
        if reports.header_time(data, at) < ledger.time_ns and not _steps_clock(data, at):
            raise InvariantError("its time is before that of the last report")
        number = reports.header_source(data, at)
        if number:
            self.commands += 1
            source = ledger.recent_source if ledger.recent_source.number == number else ledger.sources.get(number)
            expected: i64 = i64(1) if source is None else source.last_number + 1
            answered = reports.header_number(data, at)
            if answered != expected:
                raise InvariantError(f"it answers command {answered} of source {number}, but {expected} was next")
        kind = reports.header_kind(data, at)
        if kind == kinds.ACCEPTED or kind == kinds.REPLACED:
            account = ledger.account(reports.header_account(data, at))
            if reports.placed_order_id(data, at) <= ledger.last_order_id:
                raise InvariantError(f"order number {reports.placed_order_id(data, at)} was used before")
            ref = order_fields.order_ref(data, at + reports.PLACED_SIZE)
            is_new = ref != reports.placed_old_ref(data, at)  # another key's replace leaves the number as it is
            if account is not None and is_new and account.stream(reports.header_key(data, at)).is_resend(ref):
                raise InvariantError(f"account {account.spec.name} has used its UserRefNum before")

    def _check_progress(self, before: Order | None, data: bytes, at: i64) -> None:
        """A report's lifelong id and sums must be those of the order before it, plus its own fill."""
        told = self.told
        told.read(data, at)
        first_id = told.reference if before is None else before.first_id
        filled = i64(0) if before is None else before.filled
        value = i64(0) if before is None else before.value
        if told.kind == kinds.EXECUTED:
            filled += told.last_quantity
            value += told.last_quantity * told.last_price
        elif told.kind == kinds.REPLACED and before is not None:
            progress, instrument = self.ledger.backlog.action, self.ledger.instrument(before.instrument)
            if progress is not None and progress.action.asset == instrument.base:
                filled, value = adjustments.split_sums(progress.action, before, instrument.price_step)
        if told.order_id != first_id:
            raise InvariantError(f"order {self.ledger.id_base + first_id} changes its lifelong id")
        if told.filled != filled or told.value != value:
            raise InvariantError(f"the fills of order {self.ledger.id_base + first_id} do not add up")

    def _check_fill(self, account: Account, data: bytes, at: i64) -> None:
        price = reports.executed_price(data, at)
        quantity = reports.executed_quantity(data, at)
        instrument = reports.executed_instrument(data, at)
        match = reports.executed_match(data, at)
        buys: i64 = 1 if reports.executed_side(data, at) == codes.BUY else 0
        order = account.order(order_key(reports.header_key(data, at), reports.executed_ref(data, at)))
        if order is None or quantity == 0 or order.open - quantity != reports.executed_open(data, at):
            raise InvariantError("its fill does not fit an open order")
        if price > order.price if buys else price < order.price:
            raise InvariantError(f"trade {match} is beyond the order's limit")
        half = self.half_trade
        if half[0] == 0:
            if match <= self.ledger.last_match:
                raise InvariantError(f"trade number {match} was used before")
            if self.ledger.version > 1 and not self.ledger.instrument(instrument).is_in_band(price):
                raise InvariantError(f"trade {match} is outside the instrument's price limits")
            self.half_trade = (instrument, price, quantity, buys)
            return
        same = half[0] == instrument and half[1] == price and half[2] == quantity
        if match != self.ledger.last_match or not same or half[3] == buys:
            raise InvariantError(f"the two sides of trade {self.ledger.last_match} differ")
        self.half_trade = (0, 0, 0, 0)
        self.trades += 1

    def _check_legs(self, account: Account, data: bytes, at: i64, hold_change: Amount) -> None:
        leg = at + reports.HEADER_SIZE
        legs_end = leg + reports.header_legs(data, at) * reports.LEG_SIZE
        while leg < legs_end:
            asset = reports.leg_asset(data, leg)
            if not 0 < asset <= len(self.ledger.assets):
                raise InvariantError(f"asset {asset} does not exist")
            balance = account.balance(asset)
            # A balance may stand past a credit that was lowered, but nothing may take it further.
            takes = money.exceeds(reports.leg_held(data, leg), reports.leg_total(data, leg))
            if (
                _is_overdrawn(self.ledger, balance, balance.credit_amount)
                and (takes or _is_overdrawn(self.ledger, balance, money.of(account.highest_credit(asset))))
                and not self._may_owe(account, asset, reports.header_kind(data, at), takes)
            ):
                raise InvariantError(
                    f"account {account.spec.name} is left with {balance.total} units of "
                    f"{self.ledger.asset(asset).spec.name}, of which {balance.held} are held"
                )
            if not money.is_zero(reports.leg_total(data, leg)):
                self._create(asset, reports.leg_total(data, leg))
            hold_change = money.subtract(hold_change, reports.leg_held(data, leg))
            leg += reports.LEG_SIZE
        if not money.is_zero(hold_change):
            excess = -money.to_int(hold_change)
            raise InvariantError(f"account {account.spec.name} holds {excess:+} units more than its order needs")

    def _may_owe(self, account: Account, asset: i64, kind: i64, takes: bool) -> bool:
        """Only a bust, a split or a dividend can make a debt or add to one. Their amounts have checks of their own."""
        if self.is_in_bust or kind == kinds.ADJUSTED:
            return True
        return not takes and (account.number, asset) in self.ledger.adjustments.debts

    def _create(self, asset: i64, amount: Amount) -> None:
        while len(self.created) <= asset:
            self.created = append(self.created, Balance(len(self.created)))
        created = self.created[asset]
        if not money.is_zero(created.total_amount):
            self.unbalanced_assets -= 1
        created.total_amount = money.add(created.total_amount, amount)
        if not money.is_zero(created.total_amount):
            self.unbalanced_assets += 1

    def _end_command(self) -> None:
        if self.is_in_bust:
            self.is_in_bust = False
            self.adjustments.end_bust()
        if self.half_trade[0]:
            raise InvariantError(f"trade {self.ledger.last_match} has one side only")
        if self.unbalanced_assets:
            for asset in range(len(self.created)):
                if created := self.created[asset].total:
                    name = self.ledger.asset(asset).spec.name
                    raise InvariantError(f"its command changes the sum of {name} by {created:+} units")

    def _compare(self, record: Record, again: bytes) -> None:
        stored = record.reports()
        if again == stored:
            return
        self.seq = record.first_seq
        at: i64 = 0
        again_at: i64 = 0
        while at < len(stored) and again_at < len(again):
            end = mold.block_end(stored, at)
            again_end = mold.block_end(again, again_at)
            if stored[at:end] != again[again_at:again_end]:
                break
            at = end
            again_at = again_end
            self.seq += 1
        raise InvariantError("matching its command again gives a different report")


def _change_at(data: bytes, at: i64) -> changes.Change | None:
    return change_in(data, at) if at < len(data) and reports.header_kind(data, at) == kinds.CHANGED else None


def _starts_current_term(record: Record) -> bool:
    change = _change_at(record.data, record.reports_at)
    return isinstance(change, changes.TermStarted) and change.version == JOURNAL_VERSION


def _steps_clock(data: bytes, at: i64) -> bool:
    return isinstance(_change_at(data, at), changes.ClockStepped)


def check_state(ledger: Ledger) -> i64:
    """Adds the books up from scratch, and returns the number of open orders."""
    sums = [0] * len(ledger.assets)
    count: i64 = 0
    for account in ledger.all_accounts():
        holds: dict[int, int] = {}
        for order in account.open_orders():
            asset = ledger.instrument(order.instrument).hold_asset(order.side)
            holds[asset] = holds.get(asset, 0) + money.to_int(order.hold())
            count += 1
        for balance in account.holdings():
            sums[balance.key - 1] += balance.total
            may_owe = (account.number, balance.key) in ledger.adjustments.debts
            if not may_owe and _is_overdrawn(ledger, balance, money.of(account.highest_credit(balance.key))):
                raise InvariantError(f"account {account.spec.name} is overdrawn")
            holds[balance.key] = holds.get(balance.key, 0) - balance.held
        if any(holds.values()):
            raise InvariantError(f"the holds of account {account.spec.name} are not those of its open orders")
    for listed in ledger.assets:
        total = sums[listed.spec.asset - 1]
        if total != listed.supply:
            raise InvariantError(f"accounts have {total} units of {listed.spec.name}; {listed.supply} were deposited")
    return count


def _is_overdrawn(ledger: Ledger, balance: Balance, credit: Amount) -> bool:
    """With partitions, one partition's share of a balance may rightly be negative."""
    held = balance.held_amount
    is_uncovered = money.exceeds(held, money.add(balance.total_amount, credit))
    return money.is_negative(held) or (is_uncovered and ledger.partitions == 1)


def _hold(account: Account, key: i64) -> Amount:
    order = account.order(key) if key else None
    if order is None:
        return 0, 0
    return order.hold()
