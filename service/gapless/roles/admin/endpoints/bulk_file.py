"""Reads the CSV file of a bulk load: one row for each account, one column for each setting or asset."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from gapless.domain import limits
from gapless.domain.changes import AssetSet
from gapless.roles.admin.api import decimals, requests
from gapless.roles.admin.api.checking import checked
from gapless.roles.admin.endpoints.accounts import require_password
from gapless.roles.admin.errors import InvalidError
from gapless.runtime import passwords

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 20
MAX_PROBLEMS = 1_000
HASH_COLUMN = "password_hash"
# A column titled "credit" more likely means a deposit, so a load grants none.
SETTINGS = (*(name for name in requests.NewAccount.__struct_fields__ if name != "credit"), HASH_COLUMN)
SWITCHES = ("cancel_on_disconnect", "blocked", "suspended")
# Only these are skipped, since any other unknown title may be a misspelt asset or setting.
REMARKS = re.compile(r"(remark|note|comment|memo|description|reason)s?")
GROUPED = re.compile(r"([1-9][0-9]{0,2}([,.' \xa0\u202f\u2019])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)[.,]([0-9]+))?")
ONE_MARK = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
SCIENTIFIC = re.compile(r"[0-9](?:\.([0-9]{1,30}))?[Ee]([+-]?[0-9]{1,2})")
ROUNDED_FROM = 11  # the exponent from which a spreadsheet saves a number rounded, unasked


class Row(NamedTuple):
    line: int
    name: str  # a login; for an account that exists also its id, or empty if `settings` has that
    settings: requests.AccountEdit
    password: str
    password_hash: str
    amounts: list[tuple[AssetSet, int]]


class Problems:
    """Collects the bad lines, so that one run names them all."""

    def __init__(self) -> None:
        self._found: list[tuple[int, str]] = []

    def add(self, line: int, problem: object) -> None:
        self._found.append((line, str(problem)))
        if len(self._found) == MAX_PROBLEMS:
            self.raise_any(f"the check stopped at {MAX_PROBLEMS:,} problems, and nothing was loaded")

    def raise_any(self, ending: str = "nothing was loaded") -> None:
        if lines := [f"line {line}: {problem}" for line, problem in sorted(self._found)]:
            raise InvalidError(("\n" if len(lines) > 1 else "; ").join([*lines, ending]))


class BulkFile:
    def __init__(self, data: bytes, assets: Mapping[str, AssetSet]) -> None:
        self.problems = Problems()
        try:
            self._lines = io.StringIO(data.decode("utf-8-sig"), newline="")
        except UnicodeDecodeError as error:
            self.problems.add(data.count(b"\n", 0, error.start) + 1, "the file is not UTF-8; save it as that")
            self.problems.raise_any()
        self._header_line, self._separator, titles = self._find_header()
        self._columns = [self._column(title, assets) for title in titles]
        for index, column in enumerate(self._columns):
            if column and column in self._columns[:index]:
                self.problems.add(self._header_line, f"the column {titles[index]!r} is there twice")
        self.problems.raise_any()
        self.has_passwords = "password" in self._columns or HASH_COLUMN in self._columns

    def rows(self) -> Iterator[Row]:
        """The good ones. The others go to `problems`."""
        reader = csv.reader(self._lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        line = self._header_line + 1
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    try:
                        yield self._row(line, cells)
                    except InvalidError as error:
                        self.problems.add(line, error)
                line = self._header_line + reader.line_num + 1
        except csv.Error as error:
            self.problems.add(line, f"{error}; check its quotation marks")

    def _find_header(self) -> tuple[int, str, list[str]]:
        for line, text in enumerate(islice(self._lines, MAX_TITLE_LINES), 1):
            for separator in SEPARATORS:
                titles = [title.strip().strip('"').strip() for title in text.split(separator)]
                if not {"name", "id"}.isdisjoint(map(str.lower, titles)):
                    while not titles[-1]:
                        titles.pop()
                    return line, separator, titles
        raise InvalidError("there is no header with a column `name` or `id`, such as name,password,USD")

    def _column(self, title: str, assets: Mapping[str, AssetSet]) -> str | AssetSet | None:
        """None for remarks."""
        setting = re.sub("[ -]", "_", title.lower())
        if title.upper() in assets and (title in assets or setting not in SETTINGS):
            return assets[title.upper()]
        if REMARKS.fullmatch(setting):
            return None
        if setting and setting not in SETTINGS:
            problem = f"the column {title[:64]!r} is neither a listed asset nor one of {', '.join(SETTINGS)}, remarks"
            self.problems.add(self._header_line, problem)
        return setting

    def _row(self, line: int, cells: list[str]) -> Row:
        width = len(self._columns)
        if len(cells) < width or any(cells[width:]):
            raise InvalidError(f"it has {len(cells)} cells, and the header has {width}")
        values: dict[str, str] = {}
        amounts = []
        for column, cell in zip(self._columns, cells, strict=False):
            if not cell or column is None:
                continue
            if not column:
                raise InvalidError("it has a value in a column without a title")
            if isinstance(column, AssetSet):
                if amount := decimals.units(column.name, self._plain(cell), column.decimals, 0, limits.MAX_SUPPLY):
                    amounts.append((column, amount))
            elif column in SWITCHES:
                values[column] = {"yes": "true", "no": "false"}.get(cell.lower(), cell)
            else:
                values[column] = self._plain(cell) if column.startswith("max_") else cell
        if not (name := values.pop("name", "")) and "id" not in values:
            raise InvalidError("the name is empty")
        password, password_hash = values.pop("password", ""), values.pop(HASH_COLUMN, "")
        if password_hash and (password or not passwords.HASH.fullmatch(password_hash)):
            raise InvalidError(f"{HASH_COLUMN} is scrypt$COST$SALT$KEY, and takes the place of a password")
        if password:
            require_password(password)
        return Row(line, name, checked(values, requests.AccountEdit, from_text=True), password, password_hash, amounts)

    def _plain(self, number: str) -> str:
        """A number as a spreadsheet saves it, with no grouping or exponent and with a full stop."""
        if mark := ONE_MARK.fullmatch(number):
            # Where a semicolon separates, a full stop usually groups thousands.
            if mark[1] == "." and self._separator != ";":
                return number
            whole, fraction = number.split(mark[1])
            raise InvalidError(f"{number} could be read two ways; write {whole}{fraction} or {whole}.{fraction}0")
        if grouped := GROUPED.fullmatch(number):
            return grouped[1].replace(grouped[2], "") + (f".{grouped[3]}" if grouped[3] else "")
        with_stop = number.replace(",", ".", 1)
        if scientific := SCIENTIFIC.fullmatch(with_stop):
            shown, exponent = len(scientific[1] or ""), int(scientific[2])
            if exponent > shown and (shown > 1 or exponent >= ROUNDED_FROM):
                raise InvalidError(f"{number} may have been rounded by a spreadsheet; write all of its digits")
            return f"{Decimal(with_stop):f}"
        return with_stop if re.fullmatch("[0-9]+,[0-9]+", number) else number
