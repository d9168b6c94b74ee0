"""Cancels of many orders: at once if the turn's budget allows, and otherwise deferred."""

from typing import cast

from mypy_extensions import i64

from gapless.domain.backlog import CancelFilter
from gapless.domain.changes import CancelDeferred
from gapless.domain.order import Order
from gapless.engine.budget import LOOKS_PER_REPORT
from gapless.engine.market import Market


def cancel_all(market: Market, wanted: CancelDeferred) -> None:
    """From here on no order that it covers can trade, even if its Canceled comes in a later slice."""
    candidates = _candidates(market, wanted.account, wanted.instrument)
    if candidates is not None:
        native = CancelFilter(wanted, 0)
        covered = [order for order in candidates if native.covers(order)]
        if len(covered) <= max(market.budget.left(), 0):
            covered.sort(key=_address)
            for order in covered:
                market.cancel(order, native.reason)
            return
    market.reporter.changed(wanted)


def _candidates(market: Market, number: i64, instrument: i64) -> list[Order] | None:
    """None if they are too many to look at in this turn."""
    ledger = market.ledger
    named = ledger.account(number)
    count = market.open_orders + len(ledger.accounts) if named is None else named.orders.count
    from_book = instrument != 0 and market.book(instrument).count < count
    if from_book:
        count = market.book(instrument).count
    if count > max(market.budget.left(), 0) * LOOKS_PER_REPORT:
        return None
    market.budget.look(count)
    if from_book:
        return [order for order in market.book(instrument).orders() if number == 0 or order.account == number]
    found: list[Order] = []
    for account in ledger.all_accounts() if named is None else [named]:
        account.orders.shrink_if_sparse()
        found += cast("list[Order]", account.orders.entries())
    return found


def _address(order: Order) -> int:
    return order.address()
