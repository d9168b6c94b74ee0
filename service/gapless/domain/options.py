"""What an order's appendage asks for."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from gapless.domain.limits import MAX_SUPPLY
from gapless_protocol import codes, rejections
from gapless_protocol.appendage import elements
from gapless_protocol.text import BLANK_FIRM

CACHED_APPENDAGES: Final = 4096

VALUE_BYTES: Final[dict[int, int]] = {
    codes.TAG_FIRM: 4,
    codes.TAG_MIN_QUANTITY: 4,
    codes.TAG_CUSTOMER_TYPE: 1,
    codes.TAG_MAX_FLOOR: 4,
    codes.TAG_POST_ONLY: 1,
    codes.TAG_EXPIRE_TIME: 4,
    codes.TAG_GROUP: 2,
    codes.TAG_SHARES_LOCATED: 1,
    codes.TAG_LOCATE_BROKER: 4,
    codes.TAG_SIDE: 1,
    codes.TAG_SELF_TRADE: 1,
    codes.TAG_STOP_PRICE: 8,
    codes.TAG_UNTIL_CANCELED: 1,
    codes.TAG_ORDER_ID: 8,
}
# Tags that we do not honour: the value that asks for nothing, and the rejection for any other.
ONLY_AS_DEFAULT: Final[dict[int, tuple[bytes, int]]] = {
    6: (b"L", rejections.PEGGING),
    7: (bytes(4), rejections.PEGGING),
    9: (bytes(8), rejections.UNSUPPORTED_OPTION),
    10: (b"L", rejections.PEGGING),
    11: (bytes(4), rejections.PEGGING),
    13: (bytes(4), rejections.UNSUPPORTED_OPTION),
    14: (b"    ", rejections.ROUTING),
    16: (b"N", rejections.UNSUPPORTED_OPTION),
    17: (b" ", rejections.UNSUPPORTED_OPTION),
    28: (bytes(1), rejections.UNSUPPORTED_OPTION),
    30: (b"  ", rejections.INVALID_SELF_TRADE),
}
SELF_TRADE_STRATEGIES: Final = b"*NDOWB"


@final
@mypyc_attr(acyclic=True)
class Options:
    """Never changes, so orders share it. `rejection` is not 0 if the appendage cannot be honoured."""

    def __init__(self, appendage: bytes) -> None:
        self.appendage: Final = appendage
        self.rejection: i64 = 0
        self.firm: i64 = BLANK_FIRM
        self.group: i64 = 0
        self.side: i64 = 0
        self.min_quantity: i64 = 0
        self.max_floor: i64 = 0
        self.lifetime_s: i64 = 0
        self.stop_price: i64 = 0
        self.self_trade: i64 = codes.ACCOUNT_DEFAULT
        self.post_only = False
        self.until_canceled = False
        self.is_for_amount = False
        self.amount = 0  # of the quote asset

    def take(self, tag: int, value: bytes) -> i64:
        """Returns the rejection, if the element calls for one."""
        if tag in ONLY_AS_DEFAULT:
            default, rejection = ONLY_AS_DEFAULT[tag]
            return 0 if value == default else rejection
        if tag == codes.TAG_AMOUNT:
            return self._take_amount(value)
        if tag not in VALUE_BYTES:
            return rejections.UNSUPPORTED_OPTION
        if len(value) != VALUE_BYTES[tag]:
            return rejections.INVALID_APPENDAGE
        number = int.from_bytes(value, "big", signed=tag == codes.TAG_FIRM)
        if tag == codes.TAG_FIRM:
            self.firm = number
        elif tag == codes.TAG_GROUP:
            self.group = number
        elif tag == codes.TAG_SIDE:
            self.side = number
        elif tag == codes.TAG_MIN_QUANTITY:
            self.min_quantity = number
        elif tag == codes.TAG_MAX_FLOOR:
            self.max_floor = number
        elif tag == codes.TAG_EXPIRE_TIME:
            self.lifetime_s = number
        elif tag == codes.TAG_STOP_PRICE:
            if not 0 < number <= codes.MAX_PRICE:
                return rejections.INVALID_STOP_PRICE
            self.stop_price = number
        elif tag == codes.TAG_SELF_TRADE:
            self.self_trade = number
            return 0 if value in SELF_TRADE_STRATEGIES else rejections.INVALID_SELF_TRADE
        elif tag == codes.TAG_POST_ONLY:
            self.post_only = value == b"P"
            return 0 if value in b"PN" else rejections.INVALID_APPENDAGE
        elif tag == codes.TAG_UNTIL_CANCELED:
            self.until_canceled = value == b"Y"
            return 0 if value in b"YN" else rejections.INVALID_APPENDAGE
        return 0

    def _take_amount(self, value: bytes) -> i64:
        if len(value) != 8 and len(value) != 16:
            return rejections.INVALID_APPENDAGE
        amount = int.from_bytes(value, "big", signed=True)
        if not 0 < amount <= MAX_SUPPLY:
            return rejections.INVALID_AMOUNT
        self.is_for_amount, self.amount = True, amount
        return 0


PLAIN: Final = Options(b"")
_parsed: Final[dict[bytes, Options]] = {}


def parse_options(appendage: bytes) -> Options:
    if len(appendage) == 0:
        return PLAIN
    if len(appendage) > codes.MAX_APPENDAGE_BYTES:
        return _malformed()
    options = _parsed.get(appendage)
    if options is None:
        if len(_parsed) >= CACHED_APPENDAGES:
            _parsed.clear()
        options = _parsed[appendage] = _parse(appendage)
    return options


def _parse(appendage: bytes) -> Options:
    try:
        found = elements(appendage)
    except ValueError:
        return _malformed()
    options = Options(appendage)
    for tag, value in found.items():
        options.rejection = options.rejection or options.take(tag, value)
    return options


def _malformed() -> Options:
    options = Options(b"")
    options.rejection = rejections.INVALID_APPENDAGE
    return options
