"""How long a ledger takes to write, in units of one open order."""

from gapless.domain.ledger import Ledger

RECORD_ITEMS = 8  # an account or an instrument is written as JSON
COUNTED_ACCOUNTS = 5_000  # with more, the state is large whatever they hold


def items_in(ledger: Ledger) -> int:
    items = RECORD_ITEMS * (len(ledger.accounts) + len(ledger.instruments)) + len(ledger.transfers)
    if len(ledger.accounts) <= COUNTED_ACCOUNTS:
        items += sum(account.orders.count + account.balances.count for account in ledger.all_accounts())
    return items
