"""TotalView-ITCH 5.0 and GLIMPSE 5.0. A layout starts at the length that precedes a message in a packet or a file."""

from typing import Any

from construct import Bytes, BytesInteger, Int16ub, Int32ub, Int64sb, Struct

from gapless_protocol.layouts.fields import Char, Framing, Symbol

HEADER = Struct("length" / Int16ub, "type" / Char, "locate" / Int16ub, "tracking" / Int16ub, "time" / BytesInteger(6))


def _message(*fields: Any) -> Any:
    return Struct(Framing(HEADER.sizeof()), *fields)


def _chars(*names: str) -> list[Any]:
    return [name / Char for name in names]


def _prices(*names: str) -> list[Any]:
    return [f"{name}_price" / Int32ub for name in names]


_REF = "ref" / Int64sb
_SHARES = "shares" / Int32ub
_STOCK = "stock" / Symbol
_PRICE = "price" / Int32ub
_MATCH = "match" / Int64sb
_ORDER = (_REF, "side" / Char, _SHARES, _STOCK, _PRICE)

EVENT = _message("code" / Char)
DIRECTORY = _message(
    _STOCK,
    *_chars("market", "financial_status"),
    "round_lot" / Int32ub,
    *_chars("round_lots_only", "issue_class"),
    "issue_subtype" / Bytes(2),
    *_chars("authenticity", "short_sale_threshold", "ipo", "luld_tier", "etp"),
    "leverage" / Int32ub,
    "inverse" / Char,
)
ACTION = _message(_STOCK, *_chars("state", "reserved"), "reason" / Bytes(4))
ADD = _message(*_ORDER)
EXECUTED = _message(_REF, _SHARES, _MATCH)
EXECUTED_AT = _message(_REF, _SHARES, _MATCH, "printable" / Char, _PRICE)
CANCEL = _message(_REF, _SHARES)
DELETE = _message(_REF)
REPLACE = _message(_REF, "new_ref" / Int64sb, _SHARES, _PRICE)
TRADE = _message(*_ORDER, _MATCH)
CROSS = _message("shares" / Int64sb, _STOCK, _PRICE, _MATCH, "cross" / Char)
IMBALANCE = _message(
    "paired" / Int64sb,
    "imbalance" / Int64sb,
    "direction" / Char,
    _STOCK,
    *_prices("far", "near", "reference"),
    *_chars("cross", "variation"),
)
PARTICIPANT = _message("participant" / Bytes(4), _STOCK, *_chars("primary", "mode", "state"))
BROKEN = _message(_MATCH)
SNAPSHOT_END = Struct("length" / Int16ub, "type" / Char, "sequence" / Bytes(20))

# Every type, with its name. Those declared here are only printed, so they get no codec.
MESSAGES: dict[str, tuple[str, Any]] = {
    "S": ("event", EVENT),
    "R": ("directory", DIRECTORY),
    "H": ("action", ACTION),
    "A": ("add", ADD),
    "F": ("add", _message(*_ORDER, "participant" / Bytes(4))),
    "E": ("executed", EXECUTED),
    "C": ("executed", EXECUTED_AT),
    "X": ("cancel", CANCEL),
    "D": ("delete", DELETE),
    "U": ("replace", REPLACE),
    "P": ("trade", TRADE),
    "Q": ("cross", CROSS),
    "I": ("imbalance", IMBALANCE),
    "B": ("broken", BROKEN),
    "J": ("collar", _message(_STOCK, *_prices("reference", "upper", "lower"), "extensions" / Int32ub)),
    "K": ("ipo", _message(_STOCK, "release_s" / Int32ub, "qualifier" / Char, _PRICE)),
    "O": (
        "listing",
        _message(
            _STOCK,
            "eligible" / Char,
            *_prices("lowest", "highest", "near"),
            "near_time" / Int64sb,
            *_prices("lower", "upper"),
        ),
    ),
    "h": ("venue-halt", _message(_STOCK, *_chars("market", "action"))),
    "Y": ("short-sale", _message(_STOCK, "action" / Char)),
    "L": ("participant", PARTICIPANT),
    "V": ("breakers", _message("level_1" / Int64sb, "level_2" / Int64sb, "level_3" / Int64sb)),
    "W": ("breaker", _message("level" / Char)),
    "N": ("retail", _message(_STOCK, "interest" / Char)),
}
