"""`gapless statement` and `gapless order-log`, which read every partition's journal for a period."""

import argparse
import contextlib
import gc
import sys
from pathlib import Path

from gapless.cli import export, reading
from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.history import dates
from gapless.journal import read_only
from gapless.tools.export import order_log, statement
from gapless.tools.export.formats import CsvOutput


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    if parser.prog.endswith("statement"):
        parser.add_argument("account", metavar="NAME", help="its login or its id")
    parser.add_argument("--date", default="", help="one day, such as 2030-12-24, in the venue's time zone")
    parser.add_argument("--since", default="", metavar="DATE", help="the first day, or a time")
    parser.add_argument("--until", default="", metavar="DATE", help="the last day, or a time (default: now)")
    parser.add_argument("--archive", type=Path, metavar="PATH", help="pruned segments (default: archiver.archive)")
    export.configure_output(parser)


def run(arguments: argparse.Namespace) -> None:
    home = Home(arguments.directory)
    timezone = home.settings.timezone
    if not (arguments.date or arguments.since):
        raise Refusal("give --date, or --since and perhaps --until")
    try:
        period = dates.period(timezone, arguments.date, arguments.since, arguments.until)
    except ValueError as error:
        raise Refusal(str(error)) from None
    if arguments.archive and not arguments.archive.is_dir():
        raise Refusal(f"the archive {arguments.archive} is not a directory")
    gc.disable()
    with contextlib.ExitStack() as stack:
        # Partition 0 last, so that it knows every account and asset that the others name.
        journals = [
            stack.enter_context(read_only.reading_home(each, _archive(each, arguments.archive)))
            for each in reversed(home.each_partition())
        ][::-1]
        is_statement = arguments.command == "statement"
        columns = statement.COLUMNS if is_statement else order_log.COLUMNS.split()
        out, progress = stack.enter_context(export.output(arguments, columns)), stack.enter_context(reading.progress())
        if isinstance(out, CsvOutput):
            out.file.write("\ufeff")  # without it, Excel reads UTF-8 as the system's code page
        if is_statement:
            statement.write_statement(journals, arguments.account, period, timezone, out, progress)
        else:
            order_log.write_order_log(journals, *period, timezone, out, progress)
    print(f"{out.count} rows, in the time zone {timezone}", file=sys.stderr)


def _archive(home: Home, named: Path | None) -> Path | None:
    return home.archive if named is None else named / home.data.relative_to(home.path)
