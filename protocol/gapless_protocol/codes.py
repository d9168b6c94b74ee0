"""The codes of SoupBinTCP and OUCH 5.0, and the ones that gapless adds."""

from typing import Final

# SoupBinTCP packet types
DEBUG: Final = 0x2B  # +
LOGIN_REQUEST: Final = 0x4C  # L
UNSEQUENCED: Final = 0x55  # U
CLIENT_HEARTBEAT: Final = 0x52  # R
LOGOUT: Final = 0x4F  # O
LOGIN_ACCEPTED: Final = 0x41  # A
LOGIN_REJECTED: Final = 0x4A  # J
SEQUENCED: Final = 0x53  # S
SERVER_HEARTBEAT: Final = 0x48  # H
END_OF_SESSION: Final = 0x5A  # Z

# Why a login is rejected
NOT_AUTHORIZED: Final = 0x41  # A
SESSION_UNAVAILABLE: Final = 0x53  # S

YES: Final = 0x59  # Y
NO: Final = 0x4E  # N

# Sides
BUY: Final = 0x42  # B
SELL: Final = 0x53  # S
SELL_SHORT: Final = 0x54  # T
SELL_SHORT_EXEMPT: Final = 0x45  # E

# Times in force
DAY: Final = 0x30  # 0
IMMEDIATE: Final = 0x33  # 3
EXTENDED_DAY: Final = 0x35  # 5
UNTIL_TIME: Final = 0x36  # 6

# Display
VISIBLE: Final = 0x59  # Y
HIDDEN: Final = 0x4E  # N

# Capacities
AGENCY: Final = 0x41  # A
PRINCIPAL: Final = 0x50  # P
RISKLESS: Final = 0x52  # R
OTHER_CAPACITY: Final = 0x4F  # O

# Cross types
CONTINUOUS: Final = 0x4E  # N
OPENING_CROSS: Final = 0x4F  # O
CLOSING_CROSS: Final = 0x43  # C
HALT_CROSS: Final = 0x48  # H

# Order states
LIVE: Final = 0x4C  # L
DEAD: Final = 0x44  # D

# System events
START_OF_DAY: Final = 0x53  # S
END_OF_DAY: Final = 0x45  # E

# Liquidity flags; a fill in a cross has the cross type, except for this one
ADDED: Final = 0x41  # A
REMOVED: Final = 0x52  # R
ADDED_HIDDEN: Final = 0x4A  # J
HALT_CROSS_FILL: Final = 0x4B  # K

REFILLED: Final = 0x52  # R, the reason of a Restated

BROKEN_BY_OPERATOR: Final = 0x53  # S, the reason of a Broken Trade

# Cancel reasons
CANCELED_BY_USER: Final = 0x55  # U
CANCELED_IMMEDIATE: Final = 0x49  # I
CANCELED_EXPIRED: Final = 0x54  # T
CANCELED_BY_OPERATOR: Final = 0x53  # S
CANCELED_BY_SYSTEM: Final = 0x5A  # Z
CANCELED_SELF_TRADE: Final = 0x51  # Q
CANCELED_COLLAR: Final = 0x4B  # K
CANCELED_POST_ONLY: Final = 0x47  # G
CANCELED_AMOUNT_REACHED: Final = 0x61  # a, ours: an order for an amount of money has traded all that it can pay for
CANCEL_NAMES: Final[dict[int, str]] = {
    CANCELED_BY_USER: "user",
    CANCELED_IMMEDIATE: "immediate",
    CANCELED_EXPIRED: "expired",
    CANCELED_BY_OPERATOR: "operator",
    CANCELED_BY_SYSTEM: "system",
    CANCELED_SELF_TRADE: "self_trade",
    CANCELED_COLLAR: "collar",
    CANCELED_POST_ONLY: "post_only",
    CANCELED_AMOUNT_REACHED: "amount_reached",
}

# Self-trade prevention; the incoming order's strategy rules
ACCOUNT_DEFAULT: Final = 0x2A  # *
ALLOW_SELF_TRADE: Final = 0x4E  # N
DECREMENT_BOTH: Final = 0x44  # D
CANCEL_OLDEST: Final = 0x4F  # O
CANCEL_NEWEST: Final = 0x57  # W
CANCEL_BOTH: Final = 0x42  # B, ours

# Appendage tags
TAG_SECONDARY_ID: Final = 1
TAG_FIRM: Final = 2
TAG_MIN_QUANTITY: Final = 3
TAG_CUSTOMER_TYPE: Final = 4
TAG_MAX_FLOOR: Final = 5
TAG_POST_ONLY: Final = 12
TAG_EXPIRE_TIME: Final = 15
TAG_DISPLAY_QUANTITY: Final = 22
TAG_GROUP: Final = 24
TAG_SHARES_LOCATED: Final = 25
TAG_LOCATE_BROKER: Final = 26
TAG_SIDE: Final = 27
TAG_SELF_TRADE: Final = 29
TAG_STOP_PRICE: Final = 100  # ours: p8
TAG_UNTIL_CANCELED: Final = 101  # ours: Y or N
TAG_FEE: Final = 102  # ours, on Executed: signed, of 8 bytes or if need be 16, in the quote asset's smallest unit
TAG_AMOUNT: Final = 103  # ours, written like the fee: the most that a market order may spend, or sell for
TAG_TAX: Final = 104  # ours, on a seller's Executed, written like the fee
TAG_ORDER_ID: Final = 110  # ours: 64 bits, the lifelong id; 0 asks for it
TAG_CLIENT_ID: Final = 111  # ours: up to 64 characters
TAG_FILLED: Final = 112  # ours, on a split's Replaced: the lots filled so far (u32), and their value (u64)
TAG_BROKEN_FILL: Final = 110  # ours, on Broken Trade: a BROKEN_FILL

PRICE_DECIMALS: Final = 4  # unless the directory gives an instrument others
MAX_PRICE: Final = 1_999_999_900  # below every price that OUCH reads as "market"
MARKET_PRICE: Final = 0x7FFFFFFF
MAX_QUANTITY: Final = 999_999  # OUCH's own limit, unless the directory gives an instrument another
MAX_LOTS: Final = 1_999_999_999
LOT_DECIMALS: Final = 18  # no lot has more
MAX_APPENDAGE_BYTES: Final = 128
FIRST_CARRIED_REF: Final = 0xF0000000  # from here up, UserRefNums name orders of earlier days
MAX_CLIENT_ID_BYTES: Final = 64
PARTITION_IDS: Final = 10**16  # an order's lifelong id is its first reference number, plus this for each partition
SIDE_SESSION_NAME: Final = "SIDE"  # in a login, in place of the session's name
