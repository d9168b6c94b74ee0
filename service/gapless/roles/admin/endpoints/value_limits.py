"""An account's limit on the value of one order, as text: `50000`, or `USD=50000,BTC=1`."""

from typing import Any

from gapless.domain import changes, limits
from gapless.domain.ledger import Ledger
from gapless.roles.admin.api import decimals
from gapless.roles.admin.context import find_asset
from gapless.roles.admin.errors import InvalidError
from gapless_protocol.amounts import to_text
from gapless_protocol.codes import PRICE_DECIMALS


def stored_fields(ledger: Ledger, text: str, earlier: changes.AccountSet | None) -> dict[str, Any]:
    """A named amount changes that asset's limit alone. A bare one takes the place of them all."""
    if "=" not in text:
        return _bare(ledger, decimals.units("max_value", text, PRICE_DECIMALS, 0, limits.MAX_COUNT))
    named = named_amounts(ledger, "max_value", text, limits.MAX_SUPPLY)
    merged = dict(earlier.max_values if earlier else ()) | named
    fields: dict[str, Any] = {"max_values": tuple(sorted(item for item in merged.items() if item[1]))}
    if len(fields["max_values"]) > limits.MAX_VALUE_LIMITS:
        raise InvalidError(f"max_value names at most {limits.MAX_VALUE_LIMITS} assets")
    if earlier and earlier.max_value and ledger.bare_limit_asset(earlier) in named:
        fields |= {"max_value": 0, "max_value_asset": 0}
    return fields


def named_amounts(ledger: Ledger, field: str, text: str, most: int) -> dict[int, int]:
    """By the asset's number."""
    named: dict[int, int] = {}
    for item in text.split(","):
        name, equals, amount = (part.strip() for part in item.partition("="))
        if not equals:
            raise InvalidError(f"{field} is ASSET=AMOUNT for each asset with commas between")
        asset = find_asset(ledger, name).spec
        if asset.asset in named:
            raise InvalidError(f"{field} names {asset.name} twice")
        named[asset.asset] = decimals.units(field, amount, asset.decimals, 0, most)
    return named


def shown(ledger: Ledger, spec: changes.AccountSet) -> str:
    bare = to_text(spec.max_value, PRICE_DECIMALS)
    if not spec.max_values:
        return bare
    assets = [(ledger.asset(number).spec, amount) for number, amount in spec.max_values]
    items = [f"{asset.name}={to_text(amount, asset.decimals)}" for asset, amount in assets]
    if spec.max_value and (number := ledger.bare_limit_asset(spec)):
        items.insert(0, f"{ledger.asset(number).spec.name}={bare}")
    return ",".join(items)


def _bare(ledger: Ledger, amount: int) -> dict[str, Any]:
    quotes = sorted({int(instrument.quote) for instrument in ledger.symbols.values()}) if amount else []
    if len(quotes) > 1:
        names = [ledger.asset(number).spec.name for number in quotes]
        raise InvalidError(f"orders are priced in {', '.join(names)}, so max_value needs its asset: {names[0]}=AMOUNT")
    return {"max_value": amount, "max_value_asset": quotes[0] if quotes else 0, "max_values": ()}
