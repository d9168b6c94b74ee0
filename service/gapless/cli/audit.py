import argparse
import contextlib

from gapless.cli import reading
from gapless.config.home import Home
from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.journal import continuity, read_only
from gapless.tools import consistent_cut
from gapless.tools.audit.run import AuditError, audit
from gapless_protocol.amounts import to_text


def configure(parser: argparse.ArgumentParser) -> None:
    reading.configure(parser)
    parser.add_argument("--rematch", action="store_true", help="also match the stored commands again, and compare")


def run(arguments: argparse.Namespace) -> None:
    homes = Home(arguments.directory).each_partition() if arguments.partition is None else [reading.home_of(arguments)]
    if arguments.archive and len(homes) > 1:
        raise Refusal("an archive is one partition's; name that with --partition")
    sightings = [continuity.sightings(home) for home in homes]
    with contextlib.ExitStack() as stack:
        disks = [stack.enter_context(reading.journal(arguments, home)) for home in homes]
        ledgers = [_audit_one(home, disk, arguments.rematch) for home, disk in zip(homes, disks, strict=True)]
        for disk, ledger, seen in zip(disks, ledgers, sightings, strict=True):
            read_only.require_current(disk, ledger, seen)
        if len(homes) < homes[0].settings.partitions:
            print("not checked: overdrafts, which need all partitions")
        elif len(homes) > 1 and (fault := consistent_cut.extend(disks, ledgers, consistent_cut.overdraft)):
            raise AuditError(fault + consistent_cut.doubt(homes))
    print("ok: the journal is whole and the books balance" + (", and matching agrees" if arguments.rematch else ""))


def _audit_one(home: Home, disk: read_only.ReadOnlyJournal, rematch: bool) -> Ledger:
    if home.settings.partitions > 1:
        print(f"partition {home.partition}")
    with reading.progress(disk.last_seq - disk.first_seq() + 1) as progress:
        found = audit(disk, rematch, progress)
    ledger = found.ledger
    print(
        f"reports {found.first_seq:,} to {ledger.seq:,}: {found.commands:,} commands, {found.trades:,} trades, "
        f"{found.open_orders:,} open orders, {found.checkpoints} checkpoints compared"
    )
    if found.older_commands:
        print(f"not matched again: {found.older_commands:,} commands that ran under the rules of an earlier release")
    for asset in ledger.assets:
        print(f"{asset.spec.name}: {to_text(asset.supply, asset.spec.decimals)} in accounts, as deposited")
    if found.damaged_checkpoints:
        paths = ", ".join(found.damaged_checkpoints)
        raise Refusal(f"the books balance, but a checkpoint is damaged: {paths}; `gapless repair` sets it aside")
    return ledger
