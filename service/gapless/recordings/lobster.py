"""LOBSTER's message files, as they are downloaded or as a spreadsheet saves them."""

import csv
import io
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from gapless.errors import Refusal
from gapless_protocol.marketdata import files

ADD, REDUCE, DELETE, FILL, HIDDEN_FILL, CROSS, HALT = range(1, 8)
RESUMED = 1  # the price of a halt's row when trading goes on
MAX_LINE = 4_096
MAX_TITLE_LINES = 100
NUMBER = re.compile(r"-?[0-9][0-9.,eE+]*")
SCIENTIFIC = re.compile(r"-?[0-9]\.[0-9]{1,20}[eE]\+?[0-9]{1,2}")


class Column(NamedTuple):
    name: str
    headings: str  # a pattern for its names in a header, in small letters alone
    cells: re.Pattern[str]
    allowed: str


COLUMNS = (
    Column(
        "time",
        "time(stamp|sec|s)?|seconds",
        re.compile(r"(?![0-9]{1,2},[0-9]{3}$)[0-9]{1,5}([.,][0-9]{1,20})?"),  # 34,200 could be either
        "seconds since midnight, such as 34200.25",
    ),
    Column("event", "(event|message)?type|event", re.compile(r"[1-7]"), "1 to 7"),
    Column("order", "(order)?(id|ref)|order", re.compile(r"-?[0-9]{1,19}"), "a whole number"),
    Column("size", "size|shares|quantity|qty|volume", re.compile(r"[0-9]{1,10}"), "a whole number"),
    Column("price", "price", re.compile(r"-1|[0-9]{1,10}"), "a whole number of 0.0001"),
    Column("direction", "(trade)?direction|side", re.compile(r"[-+]?1"), "1 or -1"),
)


class Row(NamedTuple):
    time_ns: int
    event: int
    ref: int
    shares: int
    price: int
    buys: bool  # the resting order does


def read(path: Path) -> Iterator[Row]:
    """Raises a Refusal that names the line."""
    number, last_ns, places = 0, -1, list(range(len(COLUMNS)))
    try:
        with files.unpacked(path) as file, io.TextIOWrapper(file, encoding="utf-8-sig") as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
                if not any(cells := _cells(line)):
                    continue
                if last_ns < 0 and number <= MAX_TITLE_LINES and _is_title_or_header(cells):
                    places = _places(cells) or places
                    continue
                row = _row(cells, places)
                if row.time_ns < last_ns:
                    raise ValueError("its time is before that of the row above; sort the rows by time")
                last_ns = row.time_ns
                yield row
    except files.FileError as error:
        raise Refusal(str(error)) from None
    except UnicodeDecodeError:
        raise Refusal(f"{path}, line {number + 1} or soon after: it is not text in UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise Refusal(f"{path}, line {number}: {error}") from None


def _cells(line: str) -> list[str]:
    if len(line) == MAX_LINE:
        raise ValueError(f"it is longer than {MAX_LINE:,} characters")
    separator = next((mark for mark in ";\t|" if mark in line), ",")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _is_title_or_header(cells: list[str]) -> bool:
    """A first row with a typo is still mostly numbers, and is refused. pandas heads its columns 0, 1, 2."""
    words = " ".join(cells).split()
    is_numbering = cells[: len(COLUMNS)] == [str(place) for place in range(len(COLUMNS))]
    return is_numbering or 2 * sum(bool(NUMBER.fullmatch(word)) for word in words) <= len(words)


def _places(cells: list[str]) -> list[int]:
    """Where a header has each column; empty if it leaves them in LOBSTER's order."""
    names = [re.sub("[^a-z]", "", cell.lower()) for cell in cells]
    found = [[at for at, name in enumerate(names) if re.fullmatch(column.headings, name)] for column in COLUMNS]
    if all(len(places) == 1 for places in found):
        return [places[0] for places in found]
    if any(places and at not in places for at, places in enumerate(found)):
        raise ValueError(f"the header moves a column, so it must name each once: {_names()}")
    return []


def _row(cells: list[str], places: list[int]) -> Row:
    needed = max(places) + 1
    if len(cells) < needed or any(cells[needed + 1 :]):  # newer files add the market participant
        raise ValueError(f"it has {len(cells)} columns; a LOBSTER message file has {len(COLUMNS)}: {_names()}")
    time, event, ref, shares, price, direction = cells = [_without_exponent(cells[place]) for place in places]
    for cell, column in zip(cells, COLUMNS, strict=True):
        if not column.cells.fullmatch(cell):
            raise ValueError(f"the {column.name} is {cell[:40]!r}; allowed: {column.allowed}")
    seconds, _, fraction = time.replace(",", ".").partition(".")
    time_ns = int(seconds + fraction[:9].ljust(9, "0"))
    return Row(time_ns, int(event), int(ref), int(shares), int(price), direction != "-1")


def _without_exponent(cell: str) -> str:
    """NumPy writes every number with one. 1.61E+07 has lost digits, so it stays, and is refused."""
    if not SCIENTIFIC.fullmatch(cell) or int((number := Decimal(cell)).as_tuple().exponent) > 0:
        return cell
    return f"{number.normalize():f}"


def _names() -> str:
    return ", ".join(column.name for column in COLUMNS)
