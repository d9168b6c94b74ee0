import argparse

from gapless.audit.run import audit
from gapless.cli import reading
from gapless.errors import Refusal
from gapless_protocol.amounts import to_text


def configure(parser: argparse.ArgumentParser) -> None:
    reading.configure(parser)
    parser.add_argument("--rematch", action="store_true", help="also match the stored commands again, and compare")


def run(arguments: argparse.Namespace) -> None:
    with reading.journal(arguments) as disk, reading.progress(disk.last_seq - disk.first_seq() + 1) as progress:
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
    print("ok: the journal is whole and the books balance" + (", and matching agrees" if arguments.rematch else ""))
