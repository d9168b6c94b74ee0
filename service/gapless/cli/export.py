import argparse
import contextlib
import gc
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from gapless.cli import reading
from gapless.errors import Refusal
from gapless.tools.export.formats import CsvOutput, Output
from gapless.tools.export.run import STATES, export
from gapless.tools.export.tables import COLUMNS

FORMATS = {"csv": CsvOutput, "jsonl": Output}


def configure(parser: argparse.ArgumentParser) -> None:
    reading.configure(parser)
    parser.add_argument("table", choices=COLUMNS, help="orders are those that are open")
    parser.add_argument(
        "--seq",
        type=int,
        metavar="N",
        help="as of this report (default: the last)",
    )
    parser.add_argument(
        "--from-seq", type=int, default=0, metavar="N", help="the first report, for trades or transfers"
    )
    parser.add_argument("--account", default="", metavar="NAME", help="only this account, by login or id")
    configure_output(parser)


def configure_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, help="default: jsonl for a FILE that ends so, else csv")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: standard output")


def run(arguments: argparse.Namespace) -> None:
    if arguments.from_seq and arguments.table in STATES:
        raise Refusal(f"{arguments.table} are as of one report; use --seq without --from-seq")
    gc.disable()  # an export makes no cycles, and a collection would walk every open order
    columns = COLUMNS[arguments.table].split()
    with reading.journal(arguments) as disk, output(arguments, columns) as out, reading.progress() as progress:
        last_seq = disk.last_seq if arguments.seq is None else arguments.seq
        last_seq = export(disk, arguments.table, out, arguments.from_seq, last_seq, arguments.account, progress)
        pruned = "" if disk.first_seq() == 1 else f"; those before {disk.first_seq()} were pruned"
    print(f"{out.count} rows, as of report {last_seq}{pruned}", file=sys.stderr)


@contextlib.contextmanager
def output(arguments: argparse.Namespace, columns: Sequence[str]) -> Iterator[Output]:
    path = arguments.output
    kind = arguments.format or ("jsonl" if path and path.suffix.lower() == ".jsonl" else "csv")
    with _opened(path) as file:
        yield FORMATS[kind](file, columns)


@contextlib.contextmanager
def _opened(path: Path | None) -> Iterator[TextIO]:
    """A file appears only once it is complete."""
    if path is None or (path.exists() and not path.is_file()):
        with open(path or sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=bool(path)) as file:
            yield file
        return
    path = path.resolve()
    if not path.parent.is_dir():
        raise Refusal(f"there is no directory {path.parent}")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as scratch:
        draft = Path(scratch, path.name)
        draft.touch(mode=0o600)
        with draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        draft.replace(path)
