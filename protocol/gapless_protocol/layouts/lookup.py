"""Lookups of reference data and depth. Each message is the payload of an unsequenced SoupBinTCP packet."""

from construct import Array, Bytes, Int8ub, Int16ub, Int32ub, Int64sb, Sequence, Struct

from gapless_protocol.layouts.fields import Char, Name, Session, Symbol, Wide, typed

_ID = "id" / Int32ub  # the client's, echoed

REQUEST = Struct(typed("L"), _ID, "symbol" / Symbol)
LONG_REQUEST = Struct(typed("l"), _ID, "symbol" / Name)

HEAD = Struct(
    typed("D"),
    "version" / Int8ub,
    _ID,
    "symbol" / Symbol,
    "locate" / Int16ub,  # 0 if the symbol is not listed
    "session" / Session,
    "seq" / Int64sb,  # of the last ITCH message that the reply reflects
    "state" / Char,
    "reason" / Bytes(4),
)
REFERENCE = Struct(
    "base" / Symbol,
    "quote" / Symbol,
    "base_decimals" / Int8ub,
    "quote_decimals" / Int8ub,
    "lot" / Int64sb,
    "tick" / Int32ub,
    "par_value" / Int32ub,
    "reference_price" / Int32ub,
    "lower_limit" / Int32ub,
    "upper_limit" / Int32ub,
    "previous_close" / Int32ub,
    "previous_volume" / Int64sb,
)
TRADING = Struct(
    "last_price" / Int32ub,
    "last_shares" / Int64sb,
    "last_time" / Int64sb,
    "volume" / Int64sb,
    "open_price" / Int32ub,
    "high_price" / Int32ub,
    "low_price" / Int32ub,
)
AUCTION = Struct("price" / Int32ub, "paired" / Int64sb, "imbalance" / Int64sb)
LEVEL = Struct("price" / Int32ub, "shares" / Int64sb, "orders" / Int32ub)
SPARE = Struct("zeros" / Bytes(507))
# In version 2 it starts the spare bytes, and REFERENCE has no assets and no lot.
WIDE_TERMS = Struct("symbol" / Name, "base" / Name, "quote" / Name, "lot" / Wide, "price_decimals" / Int8ub)

PROVIDERS = Struct("count" / Int16ub, "zeros" / Bytes(48))
PROVIDED = Struct("shares" / Int64sb)

# Ten bids and then ten asks, best first.
REPLY = Sequence(HEAD, REFERENCE, TRADING, AUCTION, Array(20, LEVEL), SPARE)
PROVIDERS_BLOCK = Sequence(PROVIDERS, Array(20, PROVIDED))
