"""LOBSTER's message files."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gapless.errors import Refusal

ADD, REDUCE, DELETE, FILL, HIDDEN_FILL, CROSS, HALT = range(1, 8)
SEPARATORS = str.maketrans(";\t", ",,")  # no cell may hold any of the three
COLUMNS = {
    "time": (re.compile(r"[0-9]{1,5}(\.[0-9]{1,20})?"), "seconds since midnight, such as 34200.25"),
    "event": (re.compile(r"[1-7]"), "1 to 7"),
    "order": (re.compile(r"-1|[0-9]{1,19}"), "a whole number"),
    "size": (re.compile(r"[0-9]{1,10}"), "a whole number"),
    "price": (re.compile(r"-1|[0-9]{1,10}"), "a whole number of 0.0001"),
    "direction": (re.compile(r"-?1"), "1 or -1"),
}


class Row(NamedTuple):
    time_ns: int
    event: int
    ref: int
    shares: int
    price: int
    buys: bool  # the resting order does


def read(path: Path) -> Iterator[Row]:
    """Raises a Refusal that names the line."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines, last_ns = csv.reader(line.translate(SEPARATORS) for line in file), 0
        try:
            for cells in lines:
                cells = [cell.strip() for cell in cells]
                if any(cells):
                    row = _row(cells)
                    if row.time_ns < last_ns:
                        raise ValueError("its time is before that of the row above; sort the rows by time")
                    last_ns = row.time_ns
                    yield row
        except UnicodeDecodeError:
            raise Refusal(f"{path}, line {lines.line_num + 1} or soon after: it is not text in UTF-8") from None
        except (ValueError, csv.Error) as error:
            raise Refusal(f"{path}, line {lines.line_num}: {error}") from None


def _row(cells: list[str]) -> Row:
    if len(cells) not in (len(COLUMNS), len(COLUMNS) + 1):  # newer files add the market participant
        raise ValueError(
            f"it has {len(cells)} columns; a LOBSTER message file has no title or header, "
            f"and {len(COLUMNS)}: {', '.join(COLUMNS)}"
        )
    for cell, (name, (pattern, allowed)) in zip(cells, COLUMNS.items(), strict=False):
        if not pattern.fullmatch(cell):
            raise ValueError(f"the {name} is {cell[:40]!r}; allowed: {allowed} (a LOBSTER file has no header)")
    seconds, _, fraction = cells[0].partition(".")
    time_ns = int(seconds + fraction[:9].ljust(9, "0"))
    return Row(time_ns, int(cells[1]), int(cells[2]), int(cells[3]), int(cells[4]), cells[5] == "1")
