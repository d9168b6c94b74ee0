import argparse
import fcntl
from pathlib import Path

from gapless.cli import reading
from gapless.errors import Refusal
from gapless.journal import continuity, read_only
from gapless.journal.disk import Directory, locked
from gapless.tools.backup import journal_in
from gapless.tools.repair import Repair


def configure(parser: argparse.ArgumentParser) -> None:
    reading.configure_home(parser)
    parser.add_argument("--from", dest="backup", type=Path, metavar="BACKUP", help="mend damage from this backup")
    parser.add_argument("--cut", action="store_true", help="give up what cannot be mended; run without it first")
    parser.add_argument(
        "--accept-loss",
        action="store_true",
        help="give up reports that no copy of the journal has",
    )


def run(arguments: argparse.Namespace) -> None:
    home = reading.home_of(arguments)
    continuity.require_present(home)
    read_only.require_journal(home.journal)
    copy = arguments.backup and journal_in(arguments.backup, home)
    if copy and (not copy.is_dir() or copy.samefile(home.journal)):
        raise Refusal(f"{arguments.backup} is not a copy that `gapless backup` made")
    with (
        locked(Directory(home.journal), "engine", "archiver", "prune"),
        read_only.holding(home.journal, fcntl.LOCK_EX),
        reading.progress() as progress,
    ):
        repair = Repair(home, print, progress)
        try:
            repair.run(arguments.backup, arguments.cut, arguments.accept_loss)
        finally:
            if repair.originals.root.exists():
                print(f"the files as they were are in {repair.originals.root}; delete it when you are satisfied")
    print(f"ok: the journal is whole to report {repair.last_seq:,} and the books balance")
