"""A new order's parameters, and the order that they ask of the exchange."""

import re
from functools import lru_cache
from typing import Literal

from gapless.domain.limits import MAX_SUPPLY
from gapless.roles.web import errors, parameters
from gapless.roles.web.errors import ApiError
from gapless.roles.web.failures import filter_failure
from gapless.roles.web.parameters import Parameters
from gapless.roles.web.venue import Listing
from gapless.rpc.web_link import Place
from gapless_protocol import codes
from gapless_protocol.amounts import to_units
from gapless_protocol.appendage import amount_element, element

Number = str | int | None
DECIMAL = re.compile(r"[0-9]{1,40}(\.[0-9]{1,40})?")
CLIENT_ID = re.compile(rf"[.A-Z:/a-z0-9_-]{{1,{codes.MAX_CLIENT_ID_BYTES}}}")
SELF_TRADE = {
    "NONE": codes.ALLOW_SELF_TRADE,
    "EXPIRE_TAKER": codes.CANCEL_NEWEST,
    "EXPIRE_MAKER": codes.CANCEL_OLDEST,
    "EXPIRE_BOTH": codes.CANCEL_BOTH,
    "DECREMENT": codes.DECREMENT_BOTH,
}
UNTIL_CANCELED = element(codes.TAG_UNTIL_CANCELED, b"Y")
POST_ONLY = element(codes.TAG_POST_ONLY, b"P")
# For each type: whether it has a price, a time in force and a stop price
TYPES = {
    "LIMIT": (True, True, False),
    "LIMIT_MAKER": (True, False, False),
    "MARKET": (False, False, False),
    "STOP_LOSS": (False, False, True),
    "STOP_LOSS_LIMIT": (True, True, True),
}
UNSUPPORTED_TYPES = {"TAKE_PROFIT": "Take profit", "TAKE_PROFIT_LIMIT": "Take profit limit"}


class NewOrder(Parameters, kw_only=True):
    symbol: str
    side: Literal["BUY", "SELL"]
    type: str
    time_in_force: Literal["GTC", "IOC", "FOK"] | None = None
    quantity: Number = None
    quote_order_qty: Number = None
    price: Number = None
    stop_price: Number = None
    iceberg_qty: Number = None
    new_client_order_id: str | None = None
    new_order_resp_type: Literal["ACK", "RESULT", "FULL"] = "FULL"
    self_trade_prevention_mode: Literal["NONE", "EXPIRE_TAKER", "EXPIRE_MAKER", "EXPIRE_BOTH", "DECREMENT"] | None = (
        None
    )


def to_place(given: NewOrder, listing: Listing, default_client_id: str) -> Place:
    has_price, _, has_stop = _shape(given)
    price = _price("price", given.price, listing) if has_price else 0
    rests = has_price and given.time_in_force in ("GTC", None)
    appendage = UNTIL_CANCELED if rests or has_stop else b""
    if given.quote_order_qty is None:
        lots = _lots("quantity", given.quantity, listing)
    else:
        lots, appendage = listing.instrument.max_quantity, _amount(given, listing)
    if has_stop:
        appendage += element(codes.TAG_STOP_PRICE, _price("stopPrice", given.stop_price, listing).to_bytes(8, "big"))
    if given.type == "LIMIT_MAKER":
        appendage += POST_ONLY
    if given.time_in_force == "FOK":
        appendage += element(codes.TAG_MIN_QUANTITY, lots.to_bytes(4, "big"))
    if given.iceberg_qty is not None:
        appendage += _iceberg(given, listing, lots, rests)
    if given.self_trade_prevention_mode is not None:
        appendage += element(codes.TAG_SELF_TRADE, bytes([SELF_TRADE[given.self_trade_prevention_mode]]))
    side = codes.BUY if given.side == "BUY" else codes.SELL
    name = client_id("newClientOrderId", given.new_client_order_id) or default_client_id
    return Place(listing.instrument.number, side, lots, price, codes.DAY if rests else codes.IMMEDIATE, appendage, name)


def client_id(name: str, text: str | None) -> str:
    if text is not None and not CLIENT_ID.fullmatch(text):
        raise _illegal(name, CLIENT_ID)
    return text or ""


def _shape(given: NewOrder) -> tuple[bool, bool, bool]:
    if (shape := TYPES.get(given.type)) is None:
        if given.type in UNSUPPORTED_TYPES:
            text = f"{UNSUPPORTED_TYPES[given.type]} orders are not supported for this symbol."
            raise ApiError(errors.NEW_ORDER_REJECTED, text)
        raise ApiError(errors.INVALID_ORDER_TYPE, "Invalid orderType.")
    sent = given.price is not None, given.time_in_force is not None, given.stop_price is not None
    if sent != shape:
        for name, is_sent, is_needed in zip(("price", "timeInForce", "stopPrice"), sent, shape, strict=True):
            if is_sent != is_needed:
                raise parameters.missing(name) if is_needed else parameters.not_required(name)
    return shape


def _price(name: str, text: Number, listing: Listing) -> int:
    price = _units(name, text, listing.price_decimals)
    if not 0 < price <= codes.MAX_PRICE or not listing.instrument.is_on_tick(price):
        raise filter_failure("PRICE_FILTER")
    return price


def _lots(name: str, text: Number, listing: Listing) -> int:
    lots, rest = divmod(_units(name, text, listing.base.decimals), listing.lot)
    if rest or not 0 < lots <= listing.instrument.max_quantity:
        raise filter_failure("LOT_SIZE")
    return lots


def _amount(given: NewOrder, listing: Listing) -> bytes:
    if given.type != "MARKET" or given.quantity is not None:
        raise parameters.not_required("quoteOrderQty")
    amount = _units("quoteOrderQty", given.quote_order_qty, listing.quote.decimals)
    if amount < 0:
        raise ApiError(errors.BAD_PRECISION, "Parameter 'quoteOrderQty' has too much precision.")
    if not 0 < amount <= MAX_SUPPLY:
        raise filter_failure("NOTIONAL")
    return amount_element(codes.TAG_AMOUNT, amount)


def _iceberg(given: NewOrder, listing: Listing, lots: int, rests: bool) -> bytes:
    if not rests:
        raise ApiError(errors.UNKNOWN_ORDER_COMPOSITION, "Unsupported order combination: an iceberg must be GTC.")
    if (shown := _lots("icebergQty", given.iceberg_qty, listing)) > lots:
        raise ApiError(errors.NEW_ORDER_REJECTED, "IcebergQty exceeds QTY.")
    return element(codes.TAG_MAX_FLOOR, shown.to_bytes(4, "big"))


@lru_cache(8_192)
def _units(name: str, text: Number, decimals: int) -> int:
    """-1 if it has more decimals."""
    if text is None:
        raise parameters.missing(name)
    if not DECIMAL.fullmatch(str(text)):
        raise _illegal(name, DECIMAL)
    try:
        return to_units(text, decimals)
    except ValueError:
        return -1


def _illegal(name: str, legal: re.Pattern[str]) -> ApiError:
    text = f"Illegal characters found in parameter '{name}'; legal range is '^{legal.pattern}$'."
    return ApiError(errors.ILLEGAL_CHARACTERS, text)
