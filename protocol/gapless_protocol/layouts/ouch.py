"""OUCH 5.0. Where the appendage is optional, the layout ends before it."""

from typing import Any

from construct import Bytes, Int8ub, Int16ub, Int32sb, Int32ub, Int64sb, Struct

from gapless_protocol.layouts.fields import Char, Name, Symbol, Tail, Wide, Words, typed

_REF = "ref" / Int32ub
_SIDE = "side" / Char
_QUANTITY = "quantity" / Int32ub
_SYMBOL = "symbol" / Symbol
_PRICE = "price" / Int64sb
_FIRM = "firm" / Int32sb
_CLIENT_ID = "client_id" / Words()
_APPENDAGE = "appendage" / Tail
_HANDLING = ("time_in_force" / Char, "display" / Char)
_MARKINGS = ("capacity" / Char, "sweep" / Char, "cross" / Char)
_ORDER = (_REF, _SIDE, _QUANTITY, _SYMBOL, _PRICE, *_HANDLING)

ENTER = Struct(typed("O"), *_ORDER, *_MARKINGS, _CLIENT_ID, _APPENDAGE)
REPLACE = Struct(
    typed("U"), "old_ref" / Int32ub, _REF, _QUANTITY, _PRICE, *_HANDLING, "sweep" / Char, _CLIENT_ID, _APPENDAGE
)
CANCEL = Struct(typed("X"), _REF, _QUANTITY)
MODIFY = Struct(typed("M"), _REF, _SIDE, _QUANTITY)
MASS_CANCEL = Struct(typed("C"), _REF, _FIRM, _SYMBOL, _APPENDAGE)
DISABLE = Struct(typed("D"), _REF, _FIRM, _APPENDAGE)
ENABLE = Struct(typed("E"), _REF, _FIRM, _APPENDAGE)
QUERY = Struct(typed("Q"))


def _outbound(letter: str, *fields: Any) -> Any:
    return Struct(typed(letter), "timestamp" / Int64sb, *fields)


SYSTEM_EVENT = _outbound("S", "code" / Char)
# An Accepted and a Replaced each go on with an ORDER.
ACCEPTED = _outbound("A")
REPLACED = _outbound("U", "old_ref" / Int32ub)
ORDER = Struct(*_ORDER, "order_id" / Int64sb, *_MARKINGS, "state" / Char, _CLIENT_ID, _APPENDAGE)
CANCELED = _outbound("C", _REF, _QUANTITY, "reason" / Char)
PREVENTED = _outbound(
    "D", _REF, _QUANTITY, "reason" / Char, "crossed" / Int32ub, _PRICE, "liquidity" / Char, "strategy" / Char
)
EXECUTED = _outbound("E", _REF, _QUANTITY, _PRICE, "liquidity" / Char, "match" / Int64sb, _APPENDAGE)
BROKEN = _outbound("B", _REF, "match" / Int64sb, "reason" / Char, _CLIENT_ID, _APPENDAGE)
BROKEN_FILL = Struct(_SYMBOL, _SIDE, _QUANTITY, _PRICE)
REJECTED = _outbound("J", _REF, "reason" / Int16ub, _CLIENT_ID)
MODIFIED = _outbound("M", _REF, _SIDE, _QUANTITY)
RESTATED = _outbound("R", _REF, "reason" / Char, _APPENDAGE)
MASS_CANCELED = _outbound("X", _REF, _FIRM, _SYMBOL, _APPENDAGE)
DISABLED = _outbound("G", _REF, _FIRM, _APPENDAGE)
ENABLED = _outbound("K", _REF, _FIRM, _APPENDAGE)
QUERIED = _outbound("Q", "next_ref" / Int32ub)

# Ours, and sequenced. It tells a firm's read-only key of an account's message, which follows.
COPY = _outbound("c", "account" / Bytes(64), "lifelong_id" / Int64sb, _SYMBOL, _SIDE, _QUANTITY, _PRICE)

# Our own messages, for what OUCH cannot ask. The replies travel in unsequenced packets, and only on request.
BALANCE_QUERY = Struct(typed("b"))
DIRECTORY_QUERY = Struct(typed("d"))
ORDERS_QUERY = Struct(typed("o"))  # those of this login
ACCOUNT_ORDERS_QUERY = Struct(typed("a"))  # those of all the account's keys
# An ORDER follows. `done` is what a Cancel's or a Replace's quantity includes besides the open lots.
OPEN_ORDER = Struct(
    typed("o"),
    "lifelong_id" / Int64sb,
    "key" / Int16ub,
    "filled" / Int32ub,
    "value" / Int64sb,
    "done" / Int32ub,
    "life_ms" / Int32ub,
)
# Of a Cancel or a Replace that named its order by lifelong id. The reason is 0 if it took effect.
OUTCOME = Struct(typed("r"), "lifelong_id" / Int64sb, "reason" / Int16ub)
BALANCE = Struct(typed("b"), "asset" / Symbol, "decimals" / Int8ub, "total" / Int64sb, "held" / Int64sb)
LISTING = Struct(
    typed("d"),
    _SYMBOL,
    "base" / Symbol,
    "quote" / Symbol,
    "tick" / Int64sb,
    "lot" / Int64sb,
    "base_decimals" / Int8ub,
    "quote_decimals" / Int8ub,
)
# Sent where the two above cannot hold the values. They have their own types, so older clients misread nothing.
WIDE_BALANCE = Struct(typed("w"), "asset" / Name, "decimals" / Int8ub, "total" / Wide, "held" / Wide)
WIDE_LISTING = Struct(
    typed("i"),
    "code" / Symbol,
    "symbol" / Name,
    "base" / Name,
    "quote" / Name,
    "tick" / Int64sb,
    "lot" / Wide,
    "base_decimals" / Int8ub,
    "quote_decimals" / Int8ub,
    "price_decimals" / Int8ub,
    "max_quantity" / Int32ub,
)
# Follows the listing of an instrument that has a minimum order value or a tick table. A TICK_ROW follows for each row.
RULES = Struct(typed("t"), "code" / Symbol, "min_value" / Wide, "rows" / Int8ub)
TICK_ROW = Struct("start" / Int32ub, "tick" / Int32ub)
# Ends the directory of an exchange that has several. Partition n is (n - partition) * port_step from this port.
PARTITIONS = Struct(typed("p"), "partition" / Int8ub, "count" / Int8ub, "port_step" / Int16ub)
END_OF_REPLY = Struct(typed("z"), "query" / Char)
