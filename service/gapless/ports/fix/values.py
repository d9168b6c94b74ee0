"""FIX's values for the exchange's codes, and back."""

from typing import Final

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.options import Options
from gapless_protocol import codes, rejections
from gapless_protocol.fix import tags
from gapless_protocol.fix.writer import field

NO_SYMBOL: Final = b"[N/A]"
# OrdType
MARKET: Final = 0x31
LIMIT: Final = 0x32
STOP: Final = 0x33
STOP_LIMIT: Final = 0x34
# TimeInForce
DAY: Final = 0x30
UNTIL_CANCELED: Final = 0x31
AT_THE_OPENING: Final = 0x32
IMMEDIATE: Final = 0x33
FILL_OR_KILL: Final = 0x34
UNTIL_TIME: Final = 0x36
AT_THE_CLOSE: Final = 0x37

_UNDISCLOSED: Final = 0x37
_NOT_OFFERED: Final = 0x80  # added to a Side that the exchange lacks, so that its rejection can give it back
_SIDES: Final = {0x31: codes.BUY, 0x32: codes.SELL, 0x35: codes.SELL_SHORT, 0x36: codes.SELL_SHORT_EXEMPT}
_TO_SIDE: Final = bytes([_SIDES.get(value, value | _NOT_OFFERED) for value in range(256)])
_VALUES: Final = {_TO_SIDE[value]: value for value in b"123456789ABCDEFG"}
_FROM_SIDE: Final = bytes([_VALUES.get(side, _UNDISCLOSED) for side in range(256)])

_ORDER_REJECT_REASONS: Final = {
    rejections.INVALID_SYMBOL: 1,
    **dict.fromkeys((rejections.CLOSED, rejections.HALTED, rejections.CANCEL_ONLY), 2),
    **dict.fromkeys((rejections.INSUFFICIENT_FUNDS, rejections.VALUE_TOO_LARGE, rejections.MESSAGE_RATE), 3),
    **dict.fromkeys((rejections.ACCOUNT_VALUE_LIMIT, rejections.ACCOUNT_QUANTITY_LIMIT), 3),
    rejections.TOO_MANY_OPEN_ORDERS: 3,
    rejections.REPEATED_CLIENT_ID: 6,
    rejections.STALE: 8,
    **dict.fromkeys((rejections.UNSUPPORTED_OPTION, rejections.INVALID_TIME_IN_FORCE, rejections.INVALID_SIDE), 11),
    rejections.INVALID_QUANTITY: 13,
}
_CANCEL_REJECT_REASONS: Final = {rejections.UNKNOWN_ORDER: 1, rejections.REPEATED_CLIENT_ID: 6}
_OTHER: Final = 99
_CANCEL_FIELDS: Final = [field(tags.TEXT, codes.CANCEL_NAMES.get(reason, "")) for reason in range(256)]


def side(value: i64) -> i64:
    return i64(_TO_SIDE[value])


def fix_side(code: i64) -> i64:
    return i64(_FROM_SIDE[code])


def time_in_force(code: i64, cross: i64, options: Options, is_all_or_none: bool) -> i64:
    if cross != codes.CONTINUOUS:
        return i64(AT_THE_CLOSE) if cross == codes.CLOSING_CROSS else i64(AT_THE_OPENING)
    if code == codes.IMMEDIATE:
        return i64(FILL_OR_KILL) if is_all_or_none else i64(IMMEDIATE)
    if code == codes.UNTIL_TIME:
        return UNTIL_TIME
    return i64(UNTIL_CANCELED) if options.until_canceled else i64(DAY)


def text_of(rejection: int) -> str:
    return rejections.NAMES[rejection]


def order_reject_reason(rejection: int) -> int:
    return _ORDER_REJECT_REASONS.get(rejection, _OTHER)


def cancel_reject_reason(rejection: int) -> int:
    return _CANCEL_REJECT_REASONS.get(rejection, _OTHER)


def cancel_text(kind: i64, reason: i64) -> bytes:
    """The field Text. The reason of a prevented trade is a strategy."""
    return _CANCEL_FIELDS[i64(codes.CANCELED_SELF_TRADE) if kind == kinds.PREVENTED else reason]


def restatement(kind: i64, reason: i64) -> bytes:
    """ExecRestatementReason, with a Text."""
    if kind == kinds.CARRIED:
        return b"\x01378=1\x0158=carried"
    if kind == kinds.REFILLED:
        return b"\x01378=8\x0158=refilled"
    if kind == kinds.PREVENTED or reason == codes.CANCELED_AMOUNT_REACHED:
        return b"\x01378=5" + cancel_text(kind, reason)
    return b"\x01378=5\x0158=reduced"
