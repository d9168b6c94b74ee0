"""Order types, as keyword arguments."""

from functools import lru_cache
from operator import index
from typing import Literal, SupportsIndex, TypedDict, TypeVar

from gapless_protocol import codes
from gapless_protocol.appendage import amount_element, element
from gapless_protocol.client.orders import Amount, Handling, Instrument

T = TypeVar("T")

TIMES_IN_FORCE = {"day": codes.DAY, "ioc": codes.IMMEDIATE, "fok": codes.IMMEDIATE, "gtc": codes.DAY}
AUCTIONS = {"opening": codes.OPENING_CROSS, "closing": codes.CLOSING_CROSS, "reopening": codes.HALT_CROSS}
CAPACITIES = {
    "agency": codes.AGENCY,
    "principal": codes.PRINCIPAL,
    "riskless": codes.RISKLESS,
    "other": codes.OTHER_CAPACITY,
}
SELF_TRADE = {
    "allow": codes.ALLOW_SELF_TRADE,
    "cancel-newest": codes.CANCEL_NEWEST,
    "cancel-oldest": codes.CANCEL_OLDEST,
    "cancel-both": codes.CANCEL_BOTH,
    "decrement": codes.DECREMENT_BOTH,
}


class Options(TypedDict, total=False):
    time_in_force: Literal["day", "ioc", "fok", "gtc"]
    expire_after_s: int
    stop: Amount
    show: Amount  # makes it an iceberg
    hidden: bool
    post_only: bool
    min_quantity: Amount
    amount: Amount  # of the quote asset, for a market order; the quantity is then only a cap
    auction: Literal["opening", "closing", "reopening"]
    self_trade: Literal["allow", "cancel-newest", "cancel-oldest", "cancel-both", "decrement"]
    capacity: Literal["agency", "principal", "riskless", "other"]
    group: int  # for `cancel_all`


def handling_for(instrument: Instrument, lots: int, options: Options) -> Handling:
    # Only fill-or-kill depends on the quantity, so the others share their place in the cache.
    return handling(instrument, lots if options.get("time_in_force") == "fok" else 0, **options)  # type: ignore[arg-type]


@lru_cache(maxsize=4096, typed=True)
def handling(
    instrument: Instrument,
    lots: int,
    *,
    time_in_force: str = "day",
    expire_after_s: int | None = None,
    stop: Amount | None = None,
    show: Amount | None = None,
    hidden: bool = False,
    post_only: bool = False,
    min_quantity: Amount | None = None,
    amount: Amount | None = None,
    auction: str | None = None,
    self_trade: str | None = None,
    capacity: str = "agency",
    group: int = 0,
) -> Handling:
    """Checks only what it takes to encode them. Which options go together is for the exchange to say."""
    lasts = _choose("time_in_force", time_in_force, TIMES_IN_FORCE)
    appendage = group_element(group)
    if expire_after_s is not None:
        if time_in_force != "day":
            raise ValueError(f"expire_after_s cannot go with time_in_force {time_in_force!r}")
        lasts = codes.UNTIL_TIME
        appendage += _number(codes.TAG_EXPIRE_TIME, "expire_after_s", expire_after_s, 4)
    if time_in_force == "gtc":
        appendage += element(codes.TAG_UNTIL_CANCELED, b"Y")
    if time_in_force == "fok":
        if min_quantity is not None:
            raise ValueError("min_quantity cannot go with time_in_force 'fok', whose minimum is the whole order")
        appendage += _number(codes.TAG_MIN_QUANTITY, "quantity", lots, 4)
    if min_quantity is not None:
        appendage += _number(codes.TAG_MIN_QUANTITY, "min_quantity", instrument.lots(min_quantity), 4)
    if amount is not None:
        appendage += amount_element(codes.TAG_AMOUNT, instrument.amount_units(amount))
    if stop is not None:
        appendage += _number(codes.TAG_STOP_PRICE, "stop", instrument.price_units(stop), 8)
    if show is not None:
        appendage += _number(codes.TAG_MAX_FLOOR, "show", instrument.lots(show), 4)
    if post_only:
        appendage += element(codes.TAG_POST_ONLY, b"P")
    if self_trade is not None:
        appendage += element(codes.TAG_SELF_TRADE, bytes([_choose("self_trade", self_trade, SELF_TRADE)]))
    return Handling(
        lasts,
        codes.HIDDEN if hidden else codes.VISIBLE,
        _choose("capacity", capacity, CAPACITIES),
        codes.CONTINUOUS if auction is None else _choose("auction", auction, AUCTIONS),
        appendage,
    )


def group_element(group: int) -> bytes:
    return _number(codes.TAG_GROUP, "group", group, 2) if group else b""


def _number(tag: int, name: str, value: int, size: int) -> bytes:
    if isinstance(value, bool) or not isinstance(value, SupportsIndex) or not 0 < index(value) < 256**size:
        raise ValueError(f"{name} is {value!r}; allowed: a whole number from 1 to {256**size - 1}")
    return element(tag, index(value).to_bytes(size, "big"))


def _choose(name: str, chosen: str, allowed: dict[str, T]) -> T:
    if chosen not in allowed:
        raise ValueError(f"{name} is {chosen!r}; allowed: {', '.join(allowed)}")
    return allowed[chosen]
