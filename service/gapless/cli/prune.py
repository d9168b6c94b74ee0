import argparse
import time
from pathlib import Path

import msgspec

from gapless.cli import reading
from gapless.config.settings import HOUR_S, MAX_KEEP_HOURS
from gapless.errors import Refusal
from gapless.journal.pruning import prune


def configure(parser: argparse.ArgumentParser) -> None:
    reading.configure_home(parser)
    parser.add_argument("--keep-days", type=int, metavar="N", help="today included (default: archiver.keep_days)")
    parser.add_argument("--keep-hours", type=float, metavar="N", help="prunes by age (default: archiver.keep_hours)")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--archive", type=Path, metavar="PATH", help="move segments there (default: archiver.archive)")
    where.add_argument("--delete", action="store_true", help="keep no copy")
    parser.add_argument("--dry-run", action="store_true", help="only say what would go")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> None:
    home = reading.home_of(arguments)
    # Either option replaces both settings, so that no setting prunes what the command says to keep.
    limits = home.settings.archiver if arguments.keep_days is None and arguments.keep_hours is None else arguments
    keep_days, keep_hours = limits.keep_days or 0, limits.keep_hours or 0
    if keep_days < 0 or not 0 <= keep_hours <= MAX_KEEP_HOURS or not (keep_days or keep_hours):
        raise Refusal(
            f"say what to keep: --keep-days 1 or more, today included, or --keep-hours above 0, up to {MAX_KEEP_HOURS}"
        )
    keep_from_ns = time.time_ns() - int(keep_hours * HOUR_S * 1e9) if keep_hours else None
    archive = None if arguments.delete else arguments.archive or home.archive
    if archive is None and not (arguments.delete or arguments.dry_run):
        raise Refusal("say where old segments go: --archive PATH, or --delete")
    feed = home.feed if home.settings.feed.enabled else None
    with reading.progress() as progress:
        is_replicated = bool(home.settings.cluster.etcd)
        pruned = prune(home.journal, keep_days, archive, feed, arguments.dry_run, progress, is_replicated, keep_from_ns)
    if arguments.json:
        print(msgspec.json.encode(pruned).decode())
        return
    where = f" in {pruned.archive}" if pruned.archive else ""
    done = "would prune" if arguments.dry_run else "archived" if archive else "deleted"
    print(
        f"{done} {pruned.segments:,} segments ({pruned.size_bytes / 1e6:,.1f} MB){where}; "
        f"reports from {pruned.first_kept_seq:,} on stay, for {pruned.kept_for}"
    )
