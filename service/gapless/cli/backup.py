import argparse
import os
from pathlib import Path

from gapless.cli import reading
from gapless.config.home import Home
from gapless.tools.backup import back_up


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("target", type=Path, metavar="BACKUP", help="a new directory, or an earlier backup to extend")


def run(arguments: argparse.Namespace) -> None:
    os.umask(0o077)
    with reading.progress() as progress:
        copied = back_up(Home(arguments.directory), arguments.target.absolute(), progress)
    for partition, part in enumerate(copied):
        whose = f"partition {partition} of " if len(copied) > 1 else ""
        print(
            f"{whose}{arguments.target} is complete to report {part.last_seq:,}; "
            f"copied {part.last_seq - part.first_seq + 1:,} reports ({part.size_bytes / 1e6:,.1f} MB)"
        )
