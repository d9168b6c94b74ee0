"""Writes rows as CSV or JSON Lines."""

import csv
import re
from collections.abc import Sequence
from typing import Final, TextIO, final

import msgspec
from mypy_extensions import i64

ROWS_PER_WRITE: Final = 4096
# Where a spreadsheet would start a formula: at a cell's start, which in many locales follows a semicolon too.
_FORMULA_START: Final = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@'])""")
# What it would turn into a number or a date, and so change.
_MONTH: Final = "(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEPT?|OCT|NOV|DEC)"
_CONVERTED: Final = re.compile(
    rf"0\d+|\d{{12,}}|\d+E[+-]?\d+|\d+([-/:.,]\d+)+|{_MONTH}[-/]?\d+|\d+[-/]?{_MONTH}[-/]?\d*", re.IGNORECASE
)

Row = tuple[object, ...]


class Output:
    """Amounts are decimal strings in both formats, so that nothing is rounded."""

    def __init__(self, file: TextIO, columns: Sequence[str]) -> None:
        self.file = file
        self.columns = columns
        self.rows: list[Row] = []
        self.count: i64 = 0

    def text(self, given: str) -> str:
        """A value that a user chose."""
        return given

    def add(self, row: Row) -> None:
        self.rows.append(row)
        self.count += 1
        if len(self.rows) >= ROWS_PER_WRITE:
            self.flush()

    def flush(self) -> None:
        lines = msgspec.json.Encoder().encode_lines([dict(zip(self.columns, row, strict=True)) for row in self.rows])
        self.file.write(lines.decode())
        self.rows.clear()


@final
class CsvOutput(Output):
    def __init__(self, file: TextIO, columns: Sequence[str]) -> None:
        super().__init__(file, columns)
        self.rows.append(tuple(columns))

    def text(self, given: str) -> str:
        if given and not given.isalpha() and _CONVERTED.fullmatch(given):
            return "'" + given
        return given if not given or given.isalnum() else _FORMULA_START.sub(r"\1'", given)

    def flush(self) -> None:
        csv.writer(self.file).writerows(self.rows)
        self.rows.clear()
