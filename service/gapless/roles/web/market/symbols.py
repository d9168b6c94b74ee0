"""Which symbols a request names, and their rules."""

from typing import Literal

import msgspec

from gapless.domain import kinds, money
from gapless.roles.web import errors, parameters
from gapless.roles.web.errors import ApiError
from gapless.roles.web.market.payloads import Json
from gapless.roles.web.parameters import Parameters
from gapless.roles.web.venue import Listing, Venue, text
from gapless_protocol import codes

Status = Literal["TRADING", "HALT", "BREAK"]
STATUS_MISMATCH = -1220
MAX_ICEBERG_PARTS = 1_000
ORDER_TYPES = "LIMIT", "LIMIT_MAKER", "MARKET", "STOP_LOSS", "STOP_LOSS_LIMIT"
SELF_TRADE_MODES = "NONE", "EXPIRE_TAKER", "EXPIRE_MAKER", "EXPIRE_BOTH", "DECREMENT"


class Selection(Parameters):
    symbol: str | None = None
    symbols: str | list[str] | None = None
    symbol_status: Status | None = None


def select(venue: Venue, asked: Selection) -> list[Listing]:
    if asked.symbol is not None and asked.symbols is not None:
        raise ApiError(errors.BAD_COMBINATION, "Combination of optional parameters invalid.")
    if asked.symbol is not None:
        return [one(venue, asked.symbol, asked.symbol_status)]
    named = venue.listings() if asked.symbols is None else dict.fromkeys(names_in("symbols", asked.symbols))
    return [each for each in map(venue.listing, named) if asked.symbol_status in (None, status_of(each))]


def one(venue: Venue, symbol: str, status: Status | None) -> Listing:
    listing = venue.listing(symbol)
    if status not in (None, status_of(listing)):
        raise ApiError(STATUS_MISMATCH, "The symbol's status does not match the requested symbolStatus.")
    return listing


def names_in(parameter: str, given: str | list[str]) -> list[str]:
    try:
        return given if isinstance(given, list) else msgspec.json.decode(given, type=list[str])
    except (msgspec.DecodeError, UnicodeError):
        raise parameters.invalid(parameter, 'allowed: a list such as ["A","B"]') from None


def status_of(listing: Listing) -> Status:
    """An auction counts as trading, since it takes orders."""
    ledger, phase = listing.ledger, listing.instrument.phase
    if not ledger.day_open or phase == kinds.CLOSED:
        return "BREAK"
    return "HALT" if ledger.venue.mode != "open" or phase == kinds.HALTED else "TRADING"


def described(listing: Listing, mark: int, with_permissions: bool) -> Json:
    base, quote = listing.base, listing.quote
    return {
        "symbol": listing.symbol,
        "status": status_of(listing),
        "baseAsset": base.name,
        "baseAssetPrecision": base.decimals,
        "quoteAsset": quote.name,
        "quotePrecision": quote.decimals,
        "quoteAssetPrecision": quote.decimals,
        "baseCommissionPrecision": base.decimals,
        "quoteCommissionPrecision": quote.decimals,
        "orderTypes": ORDER_TYPES,
        **dict.fromkeys(("icebergAllowed", "quoteOrderQtyMarketAllowed", "cancelReplaceAllowed"), True),
        **dict.fromkeys(("ocoAllowed", "otoAllowed", "opoAllowed", "allowTrailingStop", "amendAllowed"), False),
        "pegInstructionsAllowed": False,
        "isSpotTradingAllowed": True,
        "isMarginTradingAllowed": False,
        "filters": _filters(listing, mark),
        "permissions": ["SPOT"],
        "permissionSets": [["SPOT"]] if with_permissions else [],
        "defaultSelfTradePreventionMode": "NONE",
        "allowedSelfTradePreventionModes": SELF_TRADE_MODES,
    }


def _filters(listing: Listing, mark: int) -> list[Json]:
    """The API has room for one tick. Of a table it gives the row where the market is, with that row's range."""
    instrument, spec = listing.instrument, listing.instrument.spec
    tick, starts = instrument.ticks.at(mark), [start for start, _ in spec.tick_table]
    lowest = max((start for start in starts if start <= mark), default=tick)
    highest = min((start for start in starts if start > mark), default=codes.MAX_PRICE) // tick * tick
    prices = {"minPrice": lowest, "maxPrice": highest, "tickSize": tick}
    lots = {"minQty": 1, "maxQty": spec.max_quantity, "stepSize": 1}
    most_value = instrument.max_steps * money.to_int(instrument.step_value)
    return [
        {"filterType": "PRICE_FILTER"} | {name: listing.price_text(price) for name, price in prices.items()},
        {"filterType": "LOT_SIZE"} | {name: listing.quantity_text(count) for name, count in lots.items()},
        {"filterType": "ICEBERG_PARTS", "limit": MAX_ICEBERG_PARTS},
        {
            "filterType": "NOTIONAL",
            "minNotional": text(spec.min_value, listing.quote.decimals),
            "applyMinToMarket": True,
            "maxNotional": text(most_value, listing.quote.decimals),
            "applyMaxToMarket": True,
            "avgPriceMins": 0,
        },
    ]
