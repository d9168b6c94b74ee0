"""Reads the CSV file of a bulk load: one row for each account, one column for each setting or asset."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from gapless.domain import limits
from gapless.domain.changes import AssetSet
from gapless.roles.accounts import passwords
from gapless.roles.admin import bodies, decimals
from gapless.roles.admin.accounts import require_password
from gapless.roles.admin.checking import checked
from gapless.roles.admin.errors import InvalidError

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 20
HASH_COLUMN = "password_hash"
SETTINGS = (*bodies.NewAccount.__struct_fields__, HASH_COLUMN)
SWITCHES = ("cancel_on_disconnect", "blocked", "suspended")
# Where a semicolon separates, a full stop usually groups thousands.
AMBIGUOUS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")


class Row(NamedTuple):
    line: int
    account: bodies.NewAccount
    password_hash: str
    amounts: list[tuple[AssetSet, int]]


def at_line(line: int, problem: object) -> InvalidError:
    return InvalidError(f"line {line}: {problem}; nothing was loaded")


class Sheet:
    def __init__(self, data: bytes, assets: Mapping[str, AssetSet]) -> None:
        try:
            self._lines = io.StringIO(data.decode("utf-8-sig"), newline="")
        except UnicodeDecodeError as error:
            raise at_line(data.count(b"\n", 0, error.start) + 1, "the file is not UTF-8; save it as that") from None
        self._header_line, self._separator, titles = self._find_header()
        self._columns = [self._column(title, assets) for title in titles]
        for index, column in enumerate(self._columns):
            if column and column in self._columns[:index]:
                raise at_line(self._header_line, f"the column {titles[index]!r} is there twice")
        self.has_passwords = "password" in self._columns or HASH_COLUMN in self._columns

    def rows(self) -> Iterator[Row]:
        reader = csv.reader(self._lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        line = self._header_line + 1
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield self._row(line, cells)
                line = self._header_line + reader.line_num + 1
        except (csv.Error, InvalidError) as error:
            raise at_line(line, error) from None

    def _find_header(self) -> tuple[int, str, list[str]]:
        for line, text in enumerate(islice(self._lines, MAX_TITLE_LINES), 1):
            for separator in SEPARATORS:
                titles = [title.strip().strip('"').strip() for title in text.split(separator)]
                if "name" in map(str.lower, titles):
                    while not titles[-1]:
                        titles.pop()
                    return line, separator, titles
        raise at_line(1, "there is no header with a column `name`, such as name,password,USD")

    def _column(self, title: str, assets: Mapping[str, AssetSet]) -> str | AssetSet:
        setting = re.sub("[ -]", "_", title.lower())
        if title.upper() in assets and (title in assets or setting not in SETTINGS):
            return assets[title.upper()]
        if setting and setting not in SETTINGS:
            problem = f"the column {title[:64]!r} is neither a listed asset nor one of {', '.join(SETTINGS)}"
            raise at_line(self._header_line, problem)
        return setting

    def _row(self, line: int, cells: list[str]) -> Row:
        width = len(self._columns)
        if len(cells) < width or any(cells[width:]):
            raise InvalidError(f"it has {len(cells)} cells, and the header has {width}")
        values: dict[str, str] = {}
        amounts = []
        for column, cell in zip(self._columns, cells, strict=False):
            if not cell:
                continue
            if not column:
                raise InvalidError("it has a value in a column without a title")
            if isinstance(column, str):
                values[column] = {"yes": "true", "no": "false"}.get(cell.lower(), cell) if column in SWITCHES else cell
            elif amount := decimals.units(column.name, self._plain(cell), column.decimals, 0, limits.MAX_SUPPLY):
                amounts.append((column, amount))
        self._plain(values.get("max_value", ""))
        password_hash = values.pop(HASH_COLUMN, "")
        if password_hash and ("password" in values or not passwords.HASH.fullmatch(password_hash)):
            raise InvalidError(f"{HASH_COLUMN} is scrypt$COST$SALT$KEY, and takes the place of a password")
        if "password" in values:
            require_password(values["password"])
        return Row(line, checked(values, bodies.NewAccount, from_text=True), password_hash, amounts)

    def _plain(self, number: str) -> str:
        if self._separator == ";" and AMBIGUOUS.fullmatch(number):
            raise InvalidError(f"{number} could be read two ways; write {number.replace('.', '')} or {number}0")
        return number
