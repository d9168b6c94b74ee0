"""A tick table as text: `0:1,2000:5,5000:10`."""

from typing import Any

from gapless.domain import changes, limits
from gapless.roles.admin.api import decimals
from gapless.roles.admin.errors import InvalidError
from gapless_protocol.codes import MAX_PRICE


def rows(text: str) -> list[tuple[str, str]]:
    """Each price, and its tick."""
    found = [tuple(part.strip() for part in item.split(":")) for item in text.split(",")] if text.strip() else []
    if any(len(row) != 2 for row in found):
        raise InvalidError("tick_table is PRICE:TICK for each row, with commas between, such as 0:1,2000:5")
    if len(found) > limits.MAX_TICK_ROWS:
        raise InvalidError(f"tick_table has at most {limits.MAX_TICK_ROWS} rows")
    return [(start, tick) for start, tick in found]


def stored_fields(text: str, price_decimals: int) -> dict[str, Any]:
    """A row above the highest price is left out, since no order can reach it."""
    table = [
        (
            decimals.units("tick_table", start, price_decimals, 0, limits.MAX_SUPPLY),
            decimals.units("tick_table", tick, price_decimals, 1, MAX_PRICE),
        )
        for start, tick in rows(text)
    ]
    if not table:
        return {"tick_table": ()}
    if table[0][0] != 0 or table != sorted(table):
        raise InvalidError("tick_table starts at the price 0, and its prices rise, such as 0:1,2000:5")
    return {"tick": table[0][1], "tick_table": tuple(row for row in table[1:] if row[0] <= MAX_PRICE)}


def shown(spec: changes.InstrumentSet) -> str:
    """Empty for an instrument with one tick."""
    table = [(0, spec.tick), *spec.tick_table] if spec.tick_table else []
    return ",".join(f"{decimals.price_text(spec, start)}:{decimals.price_text(spec, tick)}" for start, tick in table)
