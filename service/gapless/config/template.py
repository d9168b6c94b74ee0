"""The gapless.toml that `gapless init` writes."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import inspect

from gapless.config.loading import allowed
from gapless.config.settings import Settings

HEAD = """\
# Settings of a gapless exchange. A line that is commented out shows its default.
# The environment overrides this file: GAPLESS_ACK=memory, GAPLESS_GATEWAY__UPDATE_BUFFER=1024.
"""
MARKET = """
# The market. `gapless admin` can change it while the exchange runs.

[[assets]]
name = "USD"
decimals = 4

[[assets]]
name = "AAPL"
decimals = 0

[[assets]]
name = "MSFT"
decimals = 0

[[instruments]]
symbol = "AAPL"
base = "AAPL"
quote = "USD"
tick = "0.01"
lot = "1"

[[instruments]]
symbol = "MSFT"
base = "MSFT"
quote = "USD"
tick = "0.01"
lot = "1"
"""


def render(chosen: Mapping[str, Any]) -> str:
    """`chosen` has the shape of the file, and holds the values to set."""
    # A file from before a port existed does not name it, and so opens no port unasked.
    ports = {name: {"enabled": True, **chosen.get(name, {})} for name in ("fix", "web")}
    chosen = {"version": 1, **chosen, **ports}
    return HEAD + "\n".join(_lines(inspect.type_info(Settings), chosen)) + "\n" + MARKET


def _lines(kind: inspect.Type, chosen: Mapping[str, Any]) -> list[str]:
    values: list[str] = []
    tables: list[str] = []
    for field in kind.fields if isinstance(kind, inspect.StructType) else ():
        if isinstance(field.type, inspect.StructType):
            tables += ["", f"# {field.type.cls.__doc__}", f"[{field.name}]"]
            tables += _lines(field.type, chosen.get(field.name, {}))
        elif isinstance(field.type, inspect.Metadata):
            value = json.dumps(msgspec.to_builtins(chosen.get(field.name, field.default)))
            values += ["", f"## {allowed(field.type)}", f"{'' if field.name in chosen else '# '}{field.name} = {value}"]
    return values + tables
