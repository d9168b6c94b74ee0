"""LOBSTER's message files, as they are downloaded or as a spreadsheet saves them."""

import csv
import io
import re
from collections.abc import Iterator
from decimal import Decimal
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from gapless.errors import Refusal
from gapless.recordings.lobster_rows import Rows
from gapless.recordings.steps import Listing, Step

CHUNK_CHARACTERS = 1 << 15
END = "\n"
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
IN_ORDER = list(range(len(COLUMNS)))
NUMBERED = [str(place) for place in IN_ORDER]


def read(path: Path, file: BufferedReader, listing: Listing) -> Iterator[list[Step]]:
    """Raises a Refusal that names the line."""
    rows, places = Rows(listing), IN_ORDER
    text = io.TextIOWrapper(file, encoding="utf-8-sig")
    try:
        while chunk := text.read(CHUNK_CHARACTERS) + text.readline(MAX_LINE):
            data, at = f"{chunk.removesuffix(END)}{END}".encode(), 0
            while (at := rows.read(data, at) if rows.has_begun() and places == IN_ORDER else at) < len(data):
                end = data.index(b"\n", at)
                places = _read_untidy(rows, data[at:end].decode(), places)
                at = end + 1
            yield rows.take()
    except UnicodeDecodeError:
        raise Refusal(f"{path}, line {rows.lines + 1} or soon after: it is not text in UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise Refusal(f"{path}, line {rows.lines + 1}: {error}") from None
    finally:
        text.close()


def _read_untidy(rows: Rows, line: str, places: list[int]) -> list[int]:
    """Reads a line that is not as LOBSTER writes it. Returns where the columns are from now on."""
    if not any(cells := _cells(line)):
        rows.lines += 1
    elif not rows.has_begun() and rows.lines < MAX_TITLE_LINES and _is_title_or_header(cells):
        places = _places(cells) or places
        rows.lines += 1
    elif rows.read(_tidied(cells, places), 0) == 0:
        raise ValueError(f"the order's number is {cells[places[2]]}; allowed: below 2^63")
    return places


def _cells(line: str) -> list[str]:
    if len(line) >= MAX_LINE:
        raise ValueError(f"it is longer than {MAX_LINE:,} characters")
    separator = next((mark for mark in ";\t|" if mark in line), ",")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _is_title_or_header(cells: list[str]) -> bool:
    """A first row with a typo is still mostly numbers, and is refused. pandas heads its columns 0, 1, 2."""
    words = " ".join(cells).split()
    return words[: len(COLUMNS)] == NUMBERED or 2 * sum(bool(NUMBER.fullmatch(word)) for word in words) <= len(words)


def _places(cells: list[str]) -> list[int]:
    """Where a header has each column; empty if it leaves them in LOBSTER's order."""
    if cells[1 : len(COLUMNS) + 1] == NUMBERED:  # pandas has saved its index too
        return [place + 1 for place in IN_ORDER]
    names = [re.sub("[^a-z]", "", cell.lower()) for cell in cells]
    found = [[at for at, name in enumerate(names) if re.fullmatch(column.headings, name)] for column in COLUMNS]
    if all(len(places) == 1 for places in found):
        return [places[0] for places in found]
    if any(places and at not in places for at, places in enumerate(found)):
        raise ValueError(f"the header moves a column, so it must name each once: {_names()}")
    return []


def _tidied(cells: list[str], places: list[int]) -> bytes:
    needed = max(places) + 1
    if len(cells) < needed or any(cells[needed + 1 :]):  # newer files add the market participant
        raise ValueError(f"it has {len(cells)} columns; a LOBSTER message file has {len(COLUMNS)}: {_names()}")
    cells = [_without_exponent(cells[place]) for place in places]
    if cells[1].endswith(".0"):  # a table of floats
        cells = [cell.removesuffix(".0") for cell in cells]
    for cell, column in zip(cells, COLUMNS, strict=True):
        if not column.cells.fullmatch(cell):
            raise ValueError(f"the {column.name} is {cell[:40]!r}; allowed: {column.allowed}")
    return (",".join(cell.replace(",", ".").removeprefix("+") for cell in cells) + END).encode()


def _without_exponent(cell: str) -> str:
    """NumPy writes every number with one. 1.61E+07 has lost digits, so it stays, and is refused."""
    if not SCIENTIFIC.fullmatch(cell) or int((number := Decimal(cell)).as_tuple().exponent) > 0:
        return cell
    return f"{number.normalize():f}"


def _names() -> str:
    return ", ".join(column.name for column in COLUMNS)
