"""What the commands that read the journal share."""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.journal import read_only
from gapless.journal.scan import Progress


def configure_home(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--partition", type=int, metavar="N", help="whose journal, if there are several")


def home_of(arguments: argparse.Namespace) -> Home:
    home = Home(arguments.directory, partition=arguments.partition or 0)
    if arguments.partition is None and home.settings.partitions > 1:
        raise Refusal(f"each partition has its own journal; choose --partition 0 to {home.settings.partitions - 1}")
    return home


def configure(parser: argparse.ArgumentParser) -> None:
    configure_home(parser)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--archive", type=Path, metavar="PATH", help="pruned segments (default: archiver.archive)")
    where.add_argument("--no-archive", action="store_true", help="read only what the journal still holds")


def journal(
    arguments: argparse.Namespace, home: Home | None = None
) -> contextlib.AbstractContextManager[read_only.ReadOnlyJournal]:
    home = home or home_of(arguments)
    if arguments.archive and not arguments.archive.is_dir():
        raise Refusal(f"the archive {arguments.archive} is not a directory")
    return read_only.reading_home(home, None if arguments.no_archive else arguments.archive or home.archive)


@contextlib.contextmanager
def progress(total: int | None = None) -> Iterator[Progress]:
    """A bar on a terminal, once the work has taken a second."""
    with tqdm(total=total, unit=" reports", unit_scale=True, delay=1, leave=False, disable=None) as bar:
        yield bar.update
