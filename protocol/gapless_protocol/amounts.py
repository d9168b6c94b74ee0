"""Exact conversion between the decimals that people use and integer units."""

import re
from decimal import Decimal

_DECIMAL = re.compile(r"(-?)([0-9]{1,40})(?:\.([0-9]{1,40}))?")


def to_units(amount: str | int | Decimal, decimals: int) -> int:
    """Raises ValueError rather than round."""
    text = format(amount, "f") if isinstance(amount, Decimal) else str(amount)
    match = _DECIMAL.fullmatch(text)
    if match is None:
        raise ValueError(f"{text[:40]!r} is not a decimal number such as 1234.50")
    sign, whole, fraction = match[1], match[2], (match[3] or "").rstrip("0")
    if len(fraction) > decimals:
        raise ValueError(f"{text} has more than {decimals} decimals")
    return int(sign + whole + fraction.ljust(decimals, "0"))


def to_text(units: int, decimals: int) -> str:
    """Drops trailing zeros, but keeps two decimals. Zero is "0"."""
    if units == 0 or decimals == 0:
        return str(units)
    whole, fraction = divmod(abs(units), 10**decimals)
    digits = str(fraction).zfill(decimals).rstrip("0").ljust(min(2, decimals), "0")
    return f"{'-' if units < 0 else ''}{whole}.{digits}"


def to_decimal(units: int, decimals: int) -> Decimal:
    return Decimal(to_text(units, decimals))
