"""Reasons in an OUCH Rejected. Those from 0x100 up are our own."""

from typing import Final

CLOSED: Final = 0x02
INVALID_DISPLAY: Final = 0x03
INVALID_MAX_FLOOR: Final = 0x04
PRICE_BAND: Final = 0x06
HALTED: Final = 0x07
INVALID_SWEEP: Final = 0x08
INVALID_SIDE: Final = 0x09
PROCESSING_ERROR: Final = 0x0A
INVALID_MIN_QUANTITY: Final = 0x0D
PEGGING: Final = 0x11
INVALID_QUANTITY: Final = 0x13
INVALID_CROSS: Final = 0x14
ROUTING: Final = 0x16
INVALID_SYMBOL: Final = 0x17
INVALID_PRICE: Final = 0x1D
VALUE_TOO_LARGE: Final = 0x1F
INSUFFICIENT_FUNDS: Final = 0x20
MESSAGE_RATE: Final = 0x29
ACCOUNT_VALUE_LIMIT: Final = 0x30
ACCOUNT_QUANTITY_LIMIT: Final = 0x31
INVALID_SELF_TRADE: Final = 0x40
INVALID_TIME_IN_FORCE: Final = 0x100
INVALID_CAPACITY: Final = 0x101
INVALID_APPENDAGE: Final = 0x102
UNSUPPORTED_OPTION: Final = 0x103
INVALID_EXPIRE_TIME: Final = 0x104
INVALID_STOP_PRICE: Final = 0x105
POST_ONLY_CONFLICT: Final = 0x106
MIN_QUANTITY_RESTS: Final = 0x107
ICEBERG_CONFLICT: Final = 0x108
UNTIL_CANCELED_CONFLICT: Final = 0x109
IMMEDIATE_IN_AUCTION: Final = 0x10A
NO_REFERENCE_PRICE: Final = 0x10B
TOO_MANY_OPEN_ORDERS: Final = 0x10C
ENTRY_DISABLED: Final = 0x10D
ACCOUNT_BLOCKED: Final = 0x10E
CANCEL_ONLY: Final = 0x10F
RESERVED_REF: Final = 0x110
CROSS_CONFLICT: Final = 0x111
DISK_FULL: Final = 0x120
STALE: Final = 0x121
INVALID_CLIENT_ID: Final = 0x130
REPEATED_CLIENT_ID: Final = 0x131
READ_ONLY_KEY: Final = 0x132
UNKNOWN_ORDER: Final = 0x133  # this and the next say why a cancel or a replace was refused, which OUCH never tells
NO_CHANGE: Final = 0x134
INVALID_AMOUNT: Final = 0x140
AMOUNT_CONFLICT: Final = 0x141
VALUE_TOO_SMALL: Final = 0x142
CORPORATE_ACTION: Final = 0x160  # it was on its way during a split or dividend

NAMES: Final[dict[int, str]] = {
    code: name.lower() for name, code in list(globals().items()) if name.isupper() and isinstance(code, int)
}
