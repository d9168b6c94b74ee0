"""An account's credit, as text: `AAPL=1000,USD=50000`."""

from gapless.domain import limits
from gapless.domain.account import Account
from gapless.domain.ledger import Ledger
from gapless.roles.admin.endpoints.value_limits import named_amounts
from gapless_protocol.amounts import to_text


def wanted(ledger: Ledger, text: str) -> dict[int, int]:
    """By asset. Those that it does not name stay as they are."""
    return named_amounts(ledger, "credit", text, limits.MAX_CREDIT) if text else {}


def shown(ledger: Ledger, account: Account) -> str:
    granted = [(ledger.asset(number).spec, amount) for number, (amount, _) in sorted(account.credits.items()) if amount]
    return ",".join(f"{asset.name}={to_text(amount, asset.decimals)}" for asset, amount in granted)
