"""Reports: a header, its legs, then the body that its kind calls for (see gapless.domain.kinds)."""

from typing import Any

from construct import Int8sl, Int8ul, Int16ub, Int16ul, Int32sl, Int32ul, Int64sl, Struct

from gapless.domain.layouts.commands import ROUTE
from gapless_protocol.layouts.fields import Amount, Char, Framing, Symbol, Tail, Words

HEADER = Struct(
    "length" / Int16ub,  # which makes a report a MoldUDP64 block
    "kind" / Int8ul,
    "legs" / Int8ul,
    "route" / ROUTE,  # 0 for the venue
    "time" / Int64sl,  # nanoseconds since 1970, UTC
    "zone" / Int8sl,  # the venue's offset from UTC, in quarters of an hour
    "source" / Int32ul,  # with `number`, the command that this report answers; else 0
    "number" / Int64sl,
)
LEG = Struct("asset" / Int16ul, "total" / Amount(), "held" / Amount())


def _report(legs: int, *fields: Any) -> Any:
    return Struct(Framing(HEADER.sizeof() + legs * LEG.sizeof()), *fields)


_REF = "ref" / Int32ul
_ORDER_ID = "order_id" / Int64sl
_INSTRUMENT = "instrument" / Int16ul
_PRICE = "price" / Int32ul
_PLACE = "place" / Int8ul
_ENDING = "ending" / Int8ul  # see order.ending_of; 0 unless the order is known to have ended
_ORDER = (_REF, _ORDER_ID, _INSTRUMENT, "side" / Char, "open" / Int32ul, "shown" / Int32ul)  # as left afterwards

# Accepted, Replaced and Carried. The order's fields follow, then any details, then any expiry as an Int64sl.
PLACED = _report(1, "old_ref" / Int32ul, _ORDER_ID, "symbol" / Symbol, _PLACE)
# Canceled, Modified and Prevented. The last three fields describe a prevented trade.
REDUCED = _report(1, *_ORDER, "quantity" / Int32ul, "reason" / Char, "crossed" / Int32ul, _PRICE, "liquidity" / Char)
# The legs are the quote asset's, then the base asset's.
EXECUTED = _report(2, *_ORDER, "quantity" / Int32ul, _PRICE, "liquidity" / Char, "match" / Int64sl, "fee" / Amount())
# Moved and Refilled.
MOVED = _report(0, *_ORDER, _PRICE, _PLACE)
# The details of these two are the request's names, and what it asked for.
REFUSED = _report(0, "reason" / Int16ul, "old_ref" / Int32ul, "open" / Int32ul, "filled" / Int32ul, _ENDING)
REJECTED = _report(0, _REF, "reason" / Int16ul, "client_id" / Words())
# Mass-canceled, Disabled and Enabled. Their details are the request's names.
CONTROLLED = _report(0, _REF, "firm" / Int32sl, "symbol" / Symbol, "appendage" / Tail)
# Queried (the next UserRefNum) and Day event (its code).
TOLD = _report(0, "value" / Int32ul)
NUMBERED = _report(0, "count" / Int32ul, "resets" / Int8ul, "mark" / Tail)
FEE = _report(1, _INSTRUMENT, "match" / Int64sl)
# Its legs, fee and tax are the opposite of the fill's. The order's id is the lifelong one.
# Its size and sums are as the bust leaves them. If it is open, the ref is its present one.
BROKEN = _report(
    2,
    *(_REF, _ORDER_ID, _INSTRUMENT, "symbol" / Symbol, "side" / Char, "quantity" / Int32ul, _PRICE),
    *("match" / Int64sl, "fee" / Amount(), "tax" / Amount()),
    *("order_quantity" / Int32ul, "open" / Int32ul, "filled" / Int32ul, "value" / Int64sl, _ENDING, "client_id" / Tail),
)
# The legs are the cash, then the asset itself. Both come from outside the venue, as a deposit does.
ADJUSTED = _report(2, "cause" / Char, "id" / Tail)
# Indicative and Crossed. A positive imbalance is on the buy side.
AUCTION = _report(0, _INSTRUMENT, "cross" / Char, _PRICE, "paired" / Int64sl, "imbalance" / Int64sl, "match" / Int64sl)

# In snapshots only. The order's fields follow, then any details.
OPEN_ORDER = _report(0, _ORDER_ID, _PLACE, "shown" / Int32ul, "done" / Int32ul, "expires" / Int64sl)
