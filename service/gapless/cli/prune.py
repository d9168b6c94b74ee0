import argparse
from pathlib import Path

import msgspec

from gapless.cli import reading
from gapless.errors import Refusal
from gapless.journal.pruning import prune


def configure(parser: argparse.ArgumentParser) -> None:
    reading.configure_home(parser)
    parser.add_argument("--keep-days", type=int, metavar="N", help="today included (default: archiver.keep_days)")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--archive", type=Path, metavar="PATH", help="move segments there (default: archiver.archive)")
    where.add_argument("--delete", action="store_true", help="keep no copy")
    parser.add_argument("--dry-run", action="store_true", help="only say what would go")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> None:
    home = reading.home_of(arguments)
    keep_days = home.settings.archiver.keep_days if arguments.keep_days is None else arguments.keep_days
    if keep_days < 1:
        raise Refusal("say how many trading days to keep, today included: --keep-days 1 or more")
    archive = None if arguments.delete else arguments.archive or home.archive
    if archive is None and not (arguments.delete or arguments.dry_run):
        raise Refusal("say where old segments go: --archive PATH, or --delete")
    feed = home.feed if home.settings.feed.enabled else None
    with reading.progress() as progress:
        pruned = prune(
            home.journal, keep_days, archive, feed, arguments.dry_run, progress, bool(home.settings.cluster.etcd)
        )
    if arguments.json:
        print(msgspec.json.encode(pruned).decode())
        return
    where = f" in {pruned.archive}" if pruned.archive else ""
    done = "would prune" if arguments.dry_run else "archived" if archive else "deleted"
    print(
        f"{done} {pruned.segments:,} segments ({pruned.size_bytes / 1e6:,.1f} MB){where}; "
        f"reports from {pruned.first_kept_seq:,} on stay, for {pruned.kept_for}"
    )
