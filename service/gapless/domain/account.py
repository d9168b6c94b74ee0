"""An account's balances and open orders."""

from __future__ import annotations

from typing import cast, final

from mypy_extensions import i64, mypyc_attr

from gapless.domain import money
from gapless.domain.changes import SELF_TRADE, AccountSet
from gapless.domain.money import Amount
from gapless.domain.order import Order
from gapless.domain.table import Entry, Table
from gapless_protocol import codes


@final
@mypyc_attr(acyclic=True)
class Balance(Entry):
    """Its key is the asset's number."""

    def __init__(self, asset: i64) -> None:
        super().__init__(asset)
        self.total_amount: Amount = (0, 0)
        self.held_amount: Amount = (0, 0)
        self.pending_amount: Amount = (0, 0)  # the holds of commands in flight; only a gateway has any
        self.shares: list[Balance] | None = None  # at a gateway with several partitions: each one's, this included

    @property
    def total(self) -> int:
        return money.to_int(self.total_amount)

    @property
    def held(self) -> int:
        return money.to_int(self.held_amount)

    @property
    def pending(self) -> int:
        return money.to_int(self.pending_amount)

    def available(self) -> int:
        return money.to_int(self._available())

    def covers(self, amount: Amount) -> bool:
        """Whether an order may hold this much more."""
        return not money.exceeds(amount, self._available())

    def combined(self) -> tuple[int, int]:
        """Total and held, over all partitions."""
        shares = self.shares or [self]
        return sum([share.total for share in shares]), sum([share.held for share in shares])

    def _available(self) -> Amount:
        if self.shares is None:
            return self._free()
        available: Amount = (0, 0)
        for share in self.shares:
            available = money.add(available, share._free())
        return available

    def _free(self) -> Amount:
        return money.subtract(self.total_amount, money.add(self.held_amount, self.pending_amount))


@final
@mypyc_attr(acyclic=True)
class Account:
    def __init__(self, number: i64) -> None:
        self.number = number
        self.balances = Table()
        self.orders = Table()
        self.last_ref: i64 = 0
        self.sent: i64 = 0  # sequenced OUCH messages of this day
        self.owner: i64 = 0  # the source that is attached to it
        self.disabled = False  # by its own Disable Order Entry
        # The order path reads these copies of `spec`, because they are native.
        self.blocked = False
        self.max_quantity: i64 = 0
        self.has_value_limit = False
        self.max_open_orders: i64 = 0
        self.max_rate: i64 = 0
        self.self_trade: i64 = 0
        self.spec = AccountSet(number, "")
        self.shares: list[Account] | None = None  # as a balance's

    def configure(self, spec: AccountSet) -> None:
        self.spec = spec
        self.blocked = spec.blocked or spec.suspended
        self.max_quantity = spec.max_quantity or codes.MAX_LOTS
        self.has_value_limit = spec.max_value > 0 or len(spec.max_values) > 0
        self.max_open_orders = spec.max_open_orders
        self.max_rate = spec.max_rate
        self.self_trade = SELF_TRADE[spec.self_trade]

    def balance(self, asset: i64) -> Balance:
        found = self.balances.get(asset)
        if found is None:
            found = Balance(asset)
            self.balances.add(found)
            if self.shares is not None:
                _share(self.shares, asset)
        return cast(Balance, found)

    def move(self, asset: i64, total: Amount, held: Amount) -> None:
        balance = self.balance(asset)
        balance.total_amount = money.add(balance.total_amount, total)
        balance.held_amount = money.add(balance.held_amount, held)

    def use_ref(self, ref: i64) -> None:
        if self.last_ref < ref < codes.FIRST_CARRIED_REF:
            self.last_ref = ref

    def start_day(self) -> None:
        self.last_ref = 0
        self.sent = 0

    def order(self, ref: i64) -> Order | None:
        return cast("Order | None", self.orders.get(ref))

    def open_orders(self) -> list[Order]:
        """By UserRefNum."""
        return cast("list[Order]", self.orders.sorted())

    def holdings(self) -> list[Balance]:
        """The balances that are not zero, by asset."""
        balances = cast("list[Balance]", self.balances.sorted())
        return [balance for balance in balances if balance.total or balance.held or balance.combined() != (0, 0)]


def share_balances(accounts: list[Account]) -> None:
    """Joins one account's states on each partition, so that a check on any of them sees the sum."""
    for asset in {int(entry.key) for account in accounts for entry in account.balances.entries()}:
        _share(accounts, asset)
    for account in accounts:
        account.shares = accounts


def unshare_balances(accounts: list[Account]) -> None:
    """The collector does not see these cycles."""
    for account in accounts:
        account.shares = None
        for entry in account.balances.entries():
            cast(Balance, entry).shares = None


def _share(accounts: list[Account], asset: i64) -> None:
    for account in accounts:
        if account.balances.get(asset) is None:
            account.balances.add(Balance(asset))
    shares = [account.balance(asset) for account in accounts]
    for share in shares:
        share.shares = shares
