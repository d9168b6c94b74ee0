"""The accounts that collect fees and tax. Partition 0 lacks the others' instruments, so it keeps a note of theirs."""

from gapless.domain import changes, kinds
from gapless.domain.ledger import Ledger
from gapless.roles.admin.context import AdminContext, account_or_none

MEMO = "tax account "


def collectors(ledger: Ledger) -> set[int]:
    """The fee account and the tax accounts, also of delisted instruments."""
    noted = [int(key.removeprefix(MEMO)) for key in ledger.memos if key.startswith(MEMO)]
    return {kinds.FEE_ACCOUNT, *noted, *(instrument.spec.tax_account for instrument in ledger.instruments)}


async def note(context: AdminContext, name: str, actor: str) -> None:
    ledger = context.engine.ledger()
    account = account_or_none(ledger, name)
    if ledger.partitions > 1 and account is not None and (key := f"{MEMO}{account.number}") not in ledger.memos:
        await context.engine.make(changes.MemoSet(key, account.spec.name, actor=actor))
