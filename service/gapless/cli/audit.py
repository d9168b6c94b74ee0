import argparse

from gapless.audit.run import audit, check_sums
from gapless.cli import reading
from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.journal import shelf
from gapless.ledger.ledger import Ledger
from gapless_protocol.amounts import to_text


def configure(parser: argparse.ArgumentParser) -> None:
    reading.configure(parser)
    parser.add_argument("--rematch", action="store_true", help="also match the stored commands again, and compare")


def run(arguments: argparse.Namespace) -> None:
    homes = Home(arguments.directory).each_partition() if arguments.partition is None else [reading.home_of(arguments)]
    if arguments.archive and len(homes) > 1:
        raise Refusal("an archive is one partition's; name that with --partition")
    was_running = _is_running(homes)
    ledgers = [_audit_one(arguments, home) for home in homes]
    if homes[0].settings.partitions > 1:
        if len(homes) == 1 or was_running or _is_running(homes):
            print("not checked: overdrafts, which need all partitions of a stopped exchange")
        else:
            check_sums(ledgers)
    print("ok: the journal is whole and the books balance" + (", and matching agrees" if arguments.rematch else ""))


def _is_running(homes: list[Home]) -> bool:
    return any(shelf.is_locked(home.journal, "engine") for home in homes)


def _audit_one(arguments: argparse.Namespace, home: Home) -> Ledger:
    if home.settings.partitions > 1:
        print(f"partition {home.partition}")
    with reading.journal(arguments, home) as disk, reading.progress(disk.last_seq - disk.first_seq() + 1) as progress:
        found = audit(disk, arguments.rematch, progress)
    ledger = found.ledger
    print(
        f"reports {found.first_seq:,} to {ledger.seq:,}: {found.commands:,} commands, {found.trades:,} trades, "
        f"{found.open_orders:,} open orders, {found.checkpoints} checkpoints compared"
    )
    for asset in ledger.assets:
        print(f"{asset.spec.name}: {to_text(asset.supply, asset.spec.decimals)} in accounts, as deposited")
    if found.damaged_checkpoints:
        paths = ", ".join(found.damaged_checkpoints)
        raise Refusal(f"the books balance, but a checkpoint is damaged: {paths}; `gapless repair` sets it aside")
    return ledger
