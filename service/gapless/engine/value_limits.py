"""An account's limit on the value of one order."""

from mypy_extensions import i64

from gapless.domain.account import Account
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless.domain.order import Order


def exceeds_value_limit(ledger: Ledger, account: Account, instrument: Instrument, order: Order, price: i64) -> bool:
    spec = account.spec
    value = instrument.value(price, order.open + order.done)
    if order.options.is_for_amount:
        value = min(value, order.options.amount)
    for asset, amount in spec.max_values:
        if asset == instrument.quote:
            return value > amount
    if spec.max_value == 0:
        return False
    # An amount that names no asset says nothing about a second quote asset, so no order in that one is safe.
    if instrument.quote != ledger.bare_limit_asset(spec):
        return True
    return value * 10_000 > spec.max_value * instrument.quote_unit
