"""Where to end each partition's journal, so that together they show a consistent state.

Each partition conserves its assets. But one may have spent what another earned later than that one's end.
"""

import time
from collections import Counter
from collections.abc import Callable

from gapless.config.home import Home
from gapless.domain.ledger import Ledger
from gapless.journal import read_only, storage
from gapless.journal.scan import Progress, Visitor, fold, quietly

EXTENSIONS = 40  # for each partition
PAUSE_S = 0.05

Objection = Callable[[list[Ledger]], str]  # what is wrong with these states together, or nothing


def overdraft(ledgers: list[Ledger]) -> str:
    available: Counter[tuple[str, str]] = Counter()
    debts = {debt for ledger in ledgers for debt in ledger.adjustments.debts}
    for ledger in ledgers:
        for account in ledger.all_accounts():
            for balance in [each for each in account.holdings() if (account.number, each.key) not in debts]:
                available[account.spec.name.upper(), ledger.asset(balance.key).spec.name] += balance.available()
            for number in account.credits:
                available[account.spec.name.upper(), ledger.asset(number).spec.name] += account.highest_credit(number)
    for (name, asset), units in available.items():
        if units < 0:
            return f"over all partitions, account {name} is overdrawn by {-units} units of {asset}"
    return ""


def ahead_of_first(ledgers: list[Ledger]) -> str:
    """The others take their assets, accounts and days from partition 0."""
    first = ledgers[0]
    for partition, ledger in enumerate(ledgers):
        for kind, missing in (
            ("asset", ledger.asset_names.keys() - first.asset_names.keys()),
            ("account", ledger.account_names.keys() - first.account_names.keys()),
        ):
            if missing:
                return f"partition {partition} lists the {kind} {min(missing)}, which partition 0 does not"
        if (ledger.day, not ledger.day_open) > (first.day, not first.day_open):
            return f"partition {partition} has ended or started day {ledger.day}, and partition 0 has not"
    return ""


def extend(
    disks: list[read_only.ReadOnlyJournal], ledgers: list[Ledger], objection: Objection, progress: Progress = quietly
) -> str:
    """Reads further in the journals until the ledgers agree. Returns what is still wrong, if anything.

    The earliest moves alone, since moving all would chase a busy market for ever.
    """
    for _ in range(EXTENSIONS * len(disks)):
        if not (fault := objection(ledgers)):
            return ""
        if not any(read_only.is_locked(disk.journal, "engine") for disk in disks) and not _growing(disks):
            return fault
        if growing := _growing(disks):
            earliest = min(growing, key=lambda partition: ledgers[partition].time_ns)
            disk = disks[earliest]
            disk.last_seq = growing[earliest]
            fold(disk, Visitor(ledgers[earliest]), disk.last_seq, progress)
        else:
            time.sleep(PAUSE_S)
    return objection(ledgers)


def doubt(homes: list[Home]) -> str:
    """A note that this host's copies may be behind, which could explain a disagreement; else empty."""
    behind = [
        str(home.partition)
        for home in homes
        if home.settings.cluster.etcd
        and not (read_only.is_locked(home.journal, "engine") and read_only.stored_marks(home.journal)[storage.LEADING])
    ]
    if not behind:
        return ""
    return (
        f". This host does not lead partition {', '.join(behind)}, so its copy may merely be behind; "
        "try again once `gapless status` shows it in sync, or on another host"
    )


def _growing(disks: list[read_only.ReadOnlyJournal]) -> dict[int, int]:
    """The new end of each partition whose journal has grown."""
    ends = {partition: read_only.released_seq(disk) for partition, disk in enumerate(disks)}
    return {partition: end for partition, end in ends.items() if end > disks[partition].last_seq}
