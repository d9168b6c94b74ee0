"""People's decimals as the ledger's integers and back, with errors in the units that were typed."""

from gapless.domain.changes import InstrumentSet
from gapless.roles.admin.errors import InvalidError
from gapless_protocol.amounts import to_text, to_units

RATE_DECIMALS = 6


def units(field: str, text: str | int, decimals: int, least: int, most: int) -> int:
    try:
        value = to_units(text, decimals)
    except ValueError as error:
        raise InvalidError(f"{field}: {error}") from None
    if not least <= value <= most:
        raise InvalidError(f"{field} is {text}; allowed: {to_text(least, decimals)} to {to_text(most, decimals)}")
    return value


def rate(field: str, text: str, least: int, most: int) -> int:
    """Parts per million, from "0.001" or "0.1%"."""
    if text.endswith("%"):
        return units(f"{field} in percent", text[:-1].rstrip(), RATE_DECIMALS - 2, least, most)
    return units(field, text, RATE_DECIMALS, least, most)


def rate_text(parts: int) -> str:
    return to_text(parts, RATE_DECIMALS)


def price_text(spec: InstrumentSet, price: int) -> str:
    return to_text(price, spec.price_decimals)
