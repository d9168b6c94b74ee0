"""A firm is an account that others name as theirs."""

from typing import Final

from gapless.domain import changes, keys, limits
from gapless.domain.ledger import Ledger
from gapless.engine.edits import edit
from gapless.errors import Refusal
from gapless.roles.admin.context import account_at, find_account

TRADING_KINDS: Final[tuple[changes.KeyKind, ...]] = ("ouch", "web")  # the ports at which a firm can name an account


def number_of(ledger: Ledger, name: str) -> int:
    return find_account(ledger, name).number if name else 0


def name_of(ledger: Ledger, number: int) -> str:
    return account_at(ledger, number).spec.name if 0 < number <= len(ledger.accounts) else ""


def key_changes(ledger: Ledger, spec: changes.AccountSet, actor: str) -> list[changes.Change]:
    """What must go with `spec`. A firm trades in each account on streams that are its alone, and keys make those."""
    account = ledger.account(spec.account)
    if spec.firm == (0 if account is None else account.spec.firm):
        return []
    known, last_key = ([], keys.SIDE_SESSION) if account is None else (account.key_specs(), account.last_key)
    made: list[changes.Change] = [edit(key, actor, revoked=True) for key in known if key.firm and not key.revoked]
    for number, kind in enumerate(TRADING_KINDS if spec.firm else (), last_key + 1):
        if number > limits.LAST_KEY:
            raise Refusal(f"{spec.name} has used up its key numbers, so it cannot join a firm")
        name = f"firm:{spec.account}:{number}"
        made.append(changes.KeySet(spec.account, number, name, kind, firm=spec.firm, actor=actor))
    return made
