"""One export."""

import contextlib

from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.journal import checkpoints, files
from gapless.journal.read_only import ReadOnlyJournal
from gapless.journal.scan import Progress, Scan, Visitor, fold, quietly
from gapless.tools.export import tables
from gapless.tools.export.formats import Output
from gapless.tools.export.words import Words
from gapless_protocol import mold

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
) -> int:
    """Events from `first_seq` (0: all that is stored) to `last_seq`, or the state then. Returns the last report."""
    if not 0 <= last_seq <= disk.last_seq:
        raise Refusal(f"there is no report {last_seq}: the journal ends at {disk.last_seq}")
    if not 0 <= first_seq <= last_seq + 1:
        raise Refusal(f"the first report is {first_seq}; allowed: 1 to {last_seq + 1}")
    name = login_of(disk, name)
    if table in EVENTS:
        ledger = latest_state(disk, first_seq - 1) if first_seq else checkpoints.origin(disk)
        _require_stored(ledger, last_seq)
        fold(disk, EVENTS[table](ledger, out, first_seq, name), last_seq, progress)
    else:
        ledger = latest_state(disk, last_seq)
        if ledger.seq < last_seq < disk.last_seq:
            last_seq = _last_whole_command(disk, last_seq)
        fold(disk, Visitor(ledger), last_seq, progress)
    named = ledger.account_names.get(name.upper())
    if name and named is None:
        raise Refusal(f"there is no account {name!r} as of report {last_seq}")
    if table in STATES:
        words = Words(ledger)
        for account in ledger.all_accounts() if named is None else [named]:
            STATES[table](words, account, out)
    out.flush()
    return last_seq


def login_of(disk: ReadOnlyJournal, name: str) -> str:
    """The login of the account with that id or login. Empty stays empty."""
    if not name:
        return ""
    ledger = disk.last_state()
    if (account := ledger.external_ids.get(name) or ledger.account_names.get(name.upper())) is None:
        raise Refusal(f"there is no account {name!r}")
    return account.spec.name


def _last_whole_command(disk: ReadOnlyJournal, seq: int) -> int:
    """The last report up to `seq` that ends a command. Within one, money has left an account and not yet arrived."""
    with contextlib.closing(Scan(disk, seq)) as scan:
        record = scan.next(seq + 1)
    assert record is not None
    end, at = record.first_seq - 1, record.reports_at
    for before in range(end, seq + 1):
        if reports.header_source(record.data, at):  # only a command's first report names its source
            end = before
        at = mold.block_end(record.data, at)
    return end


def latest_state(disk: ReadOnlyJournal, seq: int) -> Ledger:
    """The latest stored state that is not past `seq`."""
    ledger = checkpoints.newest(disk, at_most_seq=seq).ledger
    if ledger.seq + 1 < disk.first_seq():
        ledger = checkpoints.origin(disk)
        _require_stored(ledger, seq)
    return ledger


def _require_stored(origin: Ledger, seq: int) -> None:
    if seq < origin.seq:
        raise files.PrunedError(f"the reports before {origin.seq + 1} were pruned; name their archive with --archive")
