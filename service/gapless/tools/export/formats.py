"""Writes rows as CSV or JSON Lines."""

import re
from collections.abc import Sequence
from typing import Final, TextIO, final

import msgspec
from mypy_extensions import i64

REMEMBERED_TEXTS: Final = 65_536
ROWS_PER_WRITE: Final = 256  # few enough to stay in the cache
# Where a spreadsheet would start a formula: at a cell's start, which in many locales follows a semicolon too.
_FORMULA_START: Final = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@'])""")
# Text that a spreadsheet would turn into a number or a date.
_MONTH: Final = "(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEPT?|OCT|NOV|DEC)"
_CONVERTED: Final = re.compile(
    rf"0\d+|\d{{12,}}|\d+E[+-]?\d+|\d+([-/:.,]\d+)+|{_MONTH}[-/]?\d+|\d+[-/]?{_MONTH}[-/]?\d*", re.IGNORECASE
)
# Text that needs neither escaping nor quotes. Matching this first is much quicker.
_PLAIN: Final = re.compile(r"""[^\s,;"=+\-@'][^,;"\t\r\n]*""")
_NEEDS_QUOTES: Final = re.compile(r'[,"\r\n]')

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
    """Only `text` can need quotes. The csv module is not used, because it searches every cell and is slow."""

    def __init__(self, file: TextIO, columns: Sequence[str]) -> None:
        super().__init__(file, columns)
        self.line = ",".join(["%s"] * len(columns)) + "\r\n"
        self.guarded: dict[str, str] = {}
        self.rows.append(tuple(columns))

    def text(self, given: str) -> str:
        guarded = self.guarded.get(given)
        if guarded is None:
            if len(self.guarded) >= REMEMBERED_TEXTS:
                self.guarded.clear()
            guarded = self.guarded[given] = _guard(given)
        return guarded

    def flush(self) -> None:
        self.file.write("".join([self.line % row for row in self.rows]))
        self.rows.clear()


def _guard(given: str) -> str:
    if _CONVERTED.fullmatch(given):
        guarded = "'" + given
    elif _PLAIN.fullmatch(given):
        return given
    else:
        guarded = _FORMULA_START.sub(r"\1'", given)
    return '"' + guarded.replace('"', '""') + '"' if _NEEDS_QUOTES.search(guarded) else guarded
