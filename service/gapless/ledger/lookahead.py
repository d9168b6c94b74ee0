"""Brings the orders that the next messages name into the processor's cache.

Nothing here changes any state. Looked up one message at a time, each order is a wait for main memory that is longer
than the message's whole work. In a loop that does nothing else, the processor waits for many at once.
"""

from typing import Final, cast, final

from librt.vecs import vec
from mypy_extensions import i64

from gapless.codecs import commands, reports, terms
from gapless.ledger import kinds
from gapless.ledger.account import Account
from gapless.ledger.order import Order
from gapless.ledger.table import Table
from gapless_protocol import mold

ORDERS: Final = 64  # at a time
WORTHWHILE_BYTES: Final = 512


@final
class Lookahead:
    """Each method returns the offset at which to call it again."""

    def __init__(self) -> None:
        self.accounts = vec[i64]([0] * ORDERS)
        self.refs = vec[i64]([0] * ORDERS)
        self.count: i64 = 0
        self.seen: i64 = 0  # a sum of what was read, without which the compiler would drop the reads

    def over_reports(self, accounts: vec[Account | None], data: bytes, at: i64, end: i64) -> i64:
        if end - at < WORTHWHILE_BYTES:
            return end
        self.count = 0
        while at < end and self.count < ORDERS:
            kind = reports.header_kind(data, at)
            if kind == kinds.ACCEPTED:
                self._note(reports.header_account(data, at), terms.terms_ref(data, at + reports.PLACED_SIZE))
            elif kind == kinds.CANCELED:
                self._note(reports.header_account(data, at), reports.reduced_ref(data, at))
            elif kind == kinds.EXECUTED:
                self._note(reports.header_account(data, at), reports.executed_ref(data, at))
            at = mold.block_end(data, at)
        self._read_orders(accounts)
        return at

    def over_commands(self, accounts: vec[Account | None], batch: bytes, at: i64) -> i64:
        end: i64 = len(batch)
        if end - at < WORTHWHILE_BYTES:
            return end
        self.count = 0
        # A command that is cut short is left to fail where it runs, which names it.
        while at + commands.RESIZE_SIZE <= end and self.count < ORDERS:
            kind = commands.header_kind(batch, at)
            if kind == kinds.ENTER or kind == kinds.CANCEL or kind == kinds.REPLACE:
                self._note(commands.header_account(batch, at), commands.resize_ref(batch, at))  # each starts with one
            at = mold.block_end(batch, at)
        self._read_orders(accounts)
        self._read_neighbours(accounts)
        return at

    def _note(self, account: i64, ref: i64) -> None:
        self.accounts[self.count] = account
        self.refs[self.count] = ref
        self.count += 1

    def _read_orders(self, accounts: vec[Account | None]) -> None:
        seen: i64 = 0
        for index in range(self.count):
            orders = _orders_of(accounts, self.accounts[index])
            if orders is not None:
                first = orders.first_in_bucket(self.refs[index])
                if first is not None:
                    seen += cast(Order, first).touch()
        self.seen = seen

    def _read_neighbours(self, accounts: vec[Account | None]) -> None:
        seen: i64 = 0
        for index in range(self.count):
            orders = _orders_of(accounts, self.accounts[index])
            if orders is not None:
                found = orders.get(self.refs[index])
                if found is not None:
                    seen += cast(Order, found).touch_neighbours()
        self.seen += seen


def _orders_of(accounts: vec[Account | None], number: i64) -> Table | None:
    account = accounts[number - 1] if 0 < number <= len(accounts) else None
    return None if account is None else account.orders
