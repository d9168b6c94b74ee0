"""One export."""

from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.journal import checkpoints, files
from gapless.journal.read_only import ReadOnlyJournal
from gapless.journal.scan import Progress, Visitor, fold, quietly
from gapless.tools.export import tables
from gapless.tools.export.formats import Output
from gapless.tools.export.words import Words

EVENTS = {"trades": tables.Trades, "transfers": tables.Transfers}
STATES = {"orders": tables.write_orders, "balances": tables.write_balances}


def export(
    disk: ReadOnlyJournal,
    table: str,
    out: Output,
    first_seq: int,
    last_seq: int,
    name: str = "",
    progress: Progress = quietly,
) -> None:
    """Events from `first_seq` (0: all that is stored) to `last_seq`, or the state as of `last_seq`."""
    if not 0 <= last_seq <= disk.last_seq:
        raise Refusal(f"there is no report {last_seq}: the journal ends at {disk.last_seq}")
    if not 0 <= first_seq <= last_seq + 1:
        raise Refusal(f"the first report is {first_seq}; allowed: 1 to {last_seq + 1}")
    if table in EVENTS:
        ledger = latest_state(disk, first_seq - 1) if first_seq else checkpoints.origin(disk)
        _require_stored(ledger, last_seq)
        fold(disk, EVENTS[table](ledger, out, first_seq, name), last_seq, progress)
    else:
        ledger = fold(disk, Visitor(latest_state(disk, last_seq)), last_seq, progress)
    named = ledger.account_names.get(name.upper())
    if name and named is None:
        raise Refusal(f"there is no account {name!r} as of report {last_seq}")
    if table in STATES:
        words = Words(ledger)
        for account in ledger.all_accounts() if named is None else [named]:
            STATES[table](words, account, out)
    out.flush()


def latest_state(disk: ReadOnlyJournal, seq: int) -> Ledger:
    """The latest stored state that is not past `seq`."""
    ledger = checkpoints.newest(disk, lambda path: None, seq).ledger
    if ledger.seq + 1 < disk.first_seq():
        ledger = checkpoints.origin(disk)
        _require_stored(ledger, seq)
    return ledger


def _require_stored(origin: Ledger, seq: int) -> None:
    if seq < origin.seq:
        raise files.PrunedError(f"the reports before {origin.seq + 1} were pruned; name their archive with --archive")
