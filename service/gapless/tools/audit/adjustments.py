"""What must hold of splits, dividends and busts."""

from msgspec import structs

from gapless.domain import adjustments, changes, kinds, money
from gapless.domain.account import Account
from gapless.domain.codecs import reports
from gapless.domain.ledger import InvariantError, Ledger
from gapless.domain.order import order_key
from gapless.journal import trades
from gapless.journal.storage import Disk


class AdjustmentChecks:
    """Each `on` method comes before the ledger applies the report."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        progress = ledger.backlog.action
        self.last_account = progress.account - 1 if progress else 0
        self.supply_left = progress.supply_left if progress else 0
        self.rounding = progress.rounding if progress else 0
        self.refunds: dict[tuple[int, int], int] = {}  # that the present bust has yet to make
        self.busts: list[changes.TradeBusted] = []

    def on_change(self, change: changes.Change) -> None:
        ledger = self.ledger
        if isinstance(change, changes.CorporateAction):
            if change.id in ledger.adjustments.actions or ledger.backlog.action is not None:
                raise InvariantError(f"the split or dividend {change.id!r} comes twice, or during another")
            self.last_account, self.supply_left, self.rounding = 0, ledger.asset(change.asset).supply, 0
        elif isinstance(change, changes.ActionFinished):
            if self.supply_left or not 0 <= self.rounding < adjustments.rounding_parts(change.action):
                raise InvariantError(f"the split or dividend {change.action.id!r} leaves out a holder or some cash")
        elif isinstance(change, changes.TradeBusted):
            self._on_bust(change)

    def on_adjusted(self, account: Account, data: bytes, at: int) -> None:
        progress = self.ledger.backlog.action
        if progress is None:
            raise InvariantError("it adjusts a balance outside any split or dividend")
        action, legs = progress.action, legs_of(data, at)
        if reports.adjusted_cause(data, at) == adjustments.ROUNDING and account.number == kinds.FEE_ACCOUNT:
            cash, self.rounding = divmod(self.rounding, adjustments.rounding_parts(action))
            gained = 0
        elif account.number > self.last_account:
            total = account.balance(action.asset).total
            kept, cash, rest = adjustments.entitlement(action, total)
            self.last_account, gained = account.number, kept - total
            self.supply_left -= total
            self.rounding += rest
        else:
            raise InvariantError(f"account {account.spec.name} is adjusted twice")
        if legs != [(action.cash_asset or action.asset, cash), (action.asset, gained)]:
            raise InvariantError(f"account {account.spec.name} does not get what {action.id!r} owes it")

    def on_refund(self, account: Account, data: bytes, at: int) -> None:
        for asset, amount in legs_of(data, at):
            self.refunds[account.number, asset] = self.refunds.get((account.number, asset), 0) - amount

    def check_sums(self, account: Account, data: bytes, at: int) -> None:
        """Of the open order whose fill is busted."""
        order = account.order(order_key(reports.header_key(data, at), reports.broken_ref(data, at)))
        fill = reports.broken_quantity(data, at), reports.broken_price(data, at)
        told = reports.broken_filled(data, at), reports.broken_value(data, at)
        if order is None or adjustments.without_fill(order.filled, order.value, *fill) != told:
            raise InvariantError(f"the fills of order {reports.broken_order_id(data, at)} do not add up")

    def end_bust(self) -> None:
        if any(self.refunds.values()):
            raise InvariantError("a bust gives back other amounts than its trade's")
        self.refunds = {}

    def compare_busts(self, disk: Disk) -> None:
        """Each with its trade, unless that was pruned."""
        for bust in self.busts:
            for record in trades.records(disk, bust.seq, bust.seq):
                stated = structs.replace(
                    bust, accept_debt=False, orders=(), day=changes.DayTrades(), last_price=0, actor=""
                )
                if (
                    trades.read(record.data, record.reports_at, record.first_seq, bust.match, self.ledger.id_base)
                    != stated
                ):
                    raise InvariantError(f"the bust of trade {bust.match} differs from that trade")

    def _on_bust(self, bust: changes.TradeBusted) -> None:
        ledger, instrument = self.ledger, self.ledger.instrument(bust.instrument)
        if bust.match in ledger.adjustments.busts:
            raise InvariantError(f"trade {bust.match} is busted twice")
        for number, asset, amount in [] if bust.accept_debt else adjustments.debits(bust, instrument):
            account = ledger.account(number)
            if account is None or (ledger.partitions == 1 and not account.balance(asset).covers(money.of(amount))):
                raise InvariantError(f"the bust of trade {bust.match} leaves a debt that nobody accepted")
        self.refunds = adjustments.refunds(bust, instrument)
        self.busts.append(bust)


def legs_of(data: bytes, at: int) -> list[tuple[int, int]]:
    legs = [at + reports.HEADER_SIZE + index * reports.LEG_SIZE for index in range(reports.header_legs(data, at))]
    return [(reports.leg_asset(data, leg), money.to_int(reports.leg_total(data, leg))) for leg in legs]
