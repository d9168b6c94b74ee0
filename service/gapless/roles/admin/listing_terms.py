"""Chooses what a listing leaves unsaid: the decimals of its prices, its code and its largest order."""

import re
from collections.abc import Mapping
from fractions import Fraction
from itertools import count
from typing import Any

from gapless.domain import changes, limits
from gapless.domain.ledger import Ledger
from gapless.roles.admin import tick_tables
from gapless.roles.admin.errors import InvalidError
from gapless_protocol.amounts import to_text, to_units
from gapless_protocol.codes import MAX_LOTS, MAX_PRICE, MAX_QUANTITY, PRICE_DECIMALS
from gapless_protocol.text import CODE_LENGTH, pack_symbol

PRICES = ("tick", "max_price", "reference", "par_value")


def price_decimals(values: Mapping[str, Any]) -> int:
    """OUCH's four if they do. Otherwise the fewest that do, which leaves the most room above."""
    names = [name for name in PRICES if name in values]
    if table := tick_tables.rows(values.get("tick_table", "")):
        finest = max((tick for _, tick in table), key=lambda tick: _decimals_of(_price("tick_table", tick)))
        values, names = {**values, "tick": finest, "tick_table": table[-1][0]}, [*names, "tick_table"]
    prices = {name: _price(name, values[name]) for name in names}
    highest_name = max(prices, key=prices.__getitem__)
    highest, ticks_need = prices[highest_name], _decimals_of(prices["tick"])
    all_need = max(_decimals_of(price) for name, price in prices.items() if name != "max_price")
    usual = max(ticks_need, PRICE_DECIMALS)
    for decimals in (usual, min(all_need, usual)):
        if highest * 10**decimals <= MAX_PRICE:
            return decimals
    too_high = f"{highest_name} is {values[highest_name]}, but prices with {decimals} decimals end at "
    too_high += to_text(MAX_PRICE, decimals)
    fitting = [fewer for fewer in range(decimals) if highest * 10**fewer <= MAX_PRICE]
    if not fitting:
        raise InvalidError(f"{too_high}; price it in an asset with a larger unit, to stay below {MAX_PRICE}")
    raise InvalidError(f"{too_high}; a tick of {to_text(1, fitting[-1])} works, with no finer price given")


def require_reach(max_price: str, decimals: int) -> None:
    if _price("max_price", max_price) * 10**decimals > MAX_PRICE:
        raise InvalidError(
            f"its prices end at {to_text(MAX_PRICE, decimals)}; to go higher, delist it and list it again"
        )


def code(ledger: Ledger, symbol: str, number: int) -> str:
    """SHIB-USDT becomes SHIBUSDT. What is still too long, or taken, is cut and given a number."""
    if len(symbol) <= CODE_LENGTH:
        return ""
    chosen = letters = re.sub(r"[^A-Z0-9]", "", symbol)
    suffixes = (f".{each}" for each in count(number))
    while len(chosen) > CODE_LENGTH or pack_symbol(chosen) in ledger.symbols:
        suffix = next(suffixes)
        chosen = letters[: CODE_LENGTH - len(suffix)] + suffix
    return chosen


def max_quantity(base: changes.AssetSet, decimals: int) -> int:
    """Whole shares at OUCH's scale keep OUCH's limit."""
    return MAX_QUANTITY if (base.decimals, decimals) == (0, PRICE_DECIMALS) else MAX_LOTS


def _price(name: str, text: str) -> Fraction:
    try:
        return Fraction(to_units(text, limits.MAX_DECIMALS), 10**limits.MAX_DECIMALS)
    except ValueError as error:
        raise InvalidError(f"{name}: {error}") from None


def _decimals_of(price: Fraction) -> int:
    return next(decimals for decimals in count() if 10**decimals % price.denominator == 0)
