"""What a sandbox starts with: its accounts, its market and its settings."""

import dataclasses
import functools
import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from gapless.config.settings import Settings
from gapless.errors import Refusal

DEFAULT_FUNDS = 1_000_000_000  # whole units of each asset
# In an asset's smallest unit, so that thousands of accounts fit in 64 bits, or with more decimals in the supply.
LARGEST_DEFAULT_UNITS, LARGEST_WIDE_UNITS, NARROW_DECIMALS = 10**14, 10**30, 12
DEFAULT_ACCOUNTS = ["ALICE", "BOB"]
DEFAULT_SYMBOLS = ["AAPL", "MSFT"]
STOCK = """
[[assets]]
name = {0}
decimals = 0

[[instruments]]
symbol = {0}
base = {0}
quote = "USD"
"""


@dataclasses.dataclass(frozen=True)
class Plan:
    accounts: Mapping[str, Mapping[str, str] | None]  # None is the default funds
    market: str  # TOML, to follow the default market
    settings: Mapping[str, Any]  # in the shape of gapless.toml


def parse_plan(accounts: list[str], stocks: Iterable[str], market: Path | None, settings: list[str]) -> Plan:
    """From the options of `gapless sandbox`."""
    return Plan(_accounts(accounts or DEFAULT_ACCOUNTS), _market(stocks, market), _settings(settings))


def default_units(decimals: int) -> int:
    units: int = DEFAULT_FUNDS * 10**decimals
    return min(units, LARGEST_DEFAULT_UNITS if decimals <= NARROW_DECIMALS else LARGEST_WIDE_UNITS)


def _accounts(texts: list[str]) -> dict[str, dict[str, str] | None]:
    accounts: dict[str, dict[str, str] | None] = {}
    for text in texts:
        name, has_funds, funds = text.partition(":")
        if name in accounts:
            raise Refusal(f"--account {name} is given twice")
        accounts[name] = dict(_pair("--account", pair) for pair in funds.split(",") if pair) if has_funds else None
    return accounts


def _market(stocks: Iterable[str], path: Path | None) -> str:
    symbols = dict.fromkeys(symbol for symbol in stocks if symbol not in DEFAULT_SYMBOLS)
    market = "".join(STOCK.format(json.dumps(symbol)) for symbol in symbols)
    if path is None:
        return market
    try:
        text = str(path.read_text(encoding="utf-8-sig"))
        others = tomllib.loads(text).keys() - {"assets", "instruments"}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise Refusal(f"{path} is not TOML in UTF-8: {error}") from None
    if others:
        raise Refusal(f"{path} has {min(others)!r}; allowed: [[assets]] and [[instruments]]")
    return f"{market}\n{text}"


def _settings(texts: list[str]) -> dict[str, Any]:
    """The settings are checked together, since some need each other."""
    given: dict[str, Any] = {}
    for text in texts:
        name, value = _pair("--set", text)
        section, _, key = name.partition(".")
        if section in ("assets", "instruments"):
            raise Refusal(f"--set {text}: list assets and instruments with --symbol or --market")
        table = given.setdefault(section, {}) if key else given
        if not isinstance(table, dict):
            raise Refusal(f"--set {text}: {section} has a value already")
        table[key or section] = re.findall(r"[^][,'\"\s]+", value) if _is_list(name) else value
    try:
        typed = msgspec.to_builtins(msgspec.convert(given, Settings, strict=False))
    except msgspec.ValidationError as error:
        raise Refusal(f"--set: {error}; the settings are those of gapless.toml") from None
    return {
        section: {key: typed[section][key] for key in value} if isinstance(value, dict) else typed[section]
        for section, value in given.items()
    }


@functools.cache
def _is_list(name: str) -> bool:
    kind = inspect.type_info(Settings)
    for step in name.split("."):
        fields = kind.fields if isinstance(kind, inspect.StructType) else ()
        kind = next((field.type for field in fields if field.name == step), inspect.AnyType())
    return isinstance(kind.type if isinstance(kind, inspect.Metadata) else kind, inspect.CollectionType)


def _pair(option: str, text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not has_value:
        raise Refusal(f"{option}: {text!r} is not NAME=VALUE")
    return name, value
