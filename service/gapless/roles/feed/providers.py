"""What the designated liquidity providers show at each price."""

from typing import Final, cast, final

from mypy_extensions import i64

from gapless.domain.account import Account
from gapless.domain.codecs import reports
from gapless.domain.details import order_keys
from gapless.domain.instrument import Instrument
from gapless.domain.order import Order
from gapless.domain.young_orders import YoungOrders
from gapless_protocol import codes
from gapless_protocol.intmap import IntMap


@final
class Providers:
    """Kept up report by report, so that a lookup costs the same however many orders they have."""

    def __init__(self, young: YoungOrders) -> None:
        ledger = young.ledger
        self.young: Final = young
        self.ledger: Final = ledger
        self.accounts: dict[int, set[int]] = {}  # by instrument
        self.ever_designated: set[int] = set()
        self.shares = IntMap()
        for instrument in ledger.instruments:
            self._note(instrument)
        for account in ledger.all_accounts():
            if account.number in self.ever_designated:
                for order in account.open_orders():
                    self._count(order, 1)

    def designate(self, instrument: Instrument) -> None:
        """Takes up a change to the instrument's providers."""
        numbers = self.accounts.get(instrument.number, set()) ^ set(instrument.spec.providers)
        accounts = [cast(Account, self.ledger.account(number)) for number in numbers]
        orders = [order for each in accounts for order in each.open_orders() if order.instrument == instrument.number]
        for order in orders:
            self._count(order, -1)
        self._note(instrument)
        for order in orders:
            self._count(order, 1)

    def shown_at(self, instrument: i64, side: i64, price: i64) -> i64:
        return self.shares.get(_key(instrument, side, price))

    def apply(self, data: bytes, at: i64) -> None:
        """Applies the report. A provider's order is never young: it leaves the totals before, and returns after."""
        number = reports.header_account(data, at)
        if len(self.ever_designated) == 0 or number not in self.ever_designated:
            self.young.apply(data, at)
            return
        account = cast(Account, self.ledger.account(number))
        before, after = order_keys(data, at)
        self._count(account.order(before), -1)
        self.ledger.apply(data, at)
        self._count(account.order(after), 1)

    def _note(self, instrument: Instrument) -> None:
        self.accounts[instrument.number] = set(instrument.spec.providers)
        self.ever_designated.update(instrument.spec.providers)

    def _count(self, order: Order | None, sign: i64) -> None:
        if order is None or order.shown == 0 or order.account not in self.accounts[order.instrument]:
            return
        key = _key(order.instrument, order.side, order.price)
        slot = self.shares.find(key)
        had = self.shares.value(slot)
        if had == 0:
            self.shares.put(slot, key, order.shown)
        elif had + sign * order.shown:
            self.shares.update(slot, had + sign * order.shown)
        else:
            self.shares.drop(slot)


def _key(instrument: i64, side: i64, price: i64) -> i64:
    return (2 * instrument + (1 if side == codes.BUY else 0)) << 32 | price
