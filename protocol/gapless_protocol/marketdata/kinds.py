"""ITCH's message types, and the codes inside the messages."""

from typing import Final

EVENT: Final = 0x53  # S
DIRECTORY: Final = 0x52  # R
ACTION: Final = 0x48  # H
ADD: Final = 0x41  # A
ADD_ATTRIBUTED: Final = 0x46  # F
EXECUTED: Final = 0x45  # E
EXECUTED_AT: Final = 0x43  # C
CANCEL: Final = 0x58  # X
DELETE: Final = 0x44  # D
REPLACE: Final = 0x55  # U
TRADE: Final = 0x50  # P
CROSS: Final = 0x51  # Q
BROKEN: Final = 0x42  # B
IMBALANCE: Final = 0x49  # I
PARTICIPANT: Final = 0x4C  # L
SNAPSHOT_END: Final = 0x47  # G

# ITCH has no field for a price's decimals or a long symbol, and some parsers stop at a type that they do not know.
# So a directory's leverage factor may be SCALE_MARK + 100 * the long symbol's length + the decimals. That symbol then
# follows, four characters at a time, as the names of deleted participants.
SCALE_MARK: Final = 10_000
SYMBOL_PART: Final = 4
DELETED: Final = 0x44  # D

# System events, in the day's order
FIRST_MESSAGE: Final = 0x4F  # O
SYSTEM_OPENS: Final = 0x53  # S
MARKET_OPENS: Final = 0x51  # Q
MARKET_CLOSES: Final = 0x4D  # M
SYSTEM_CLOSES: Final = 0x45  # E
LAST_MESSAGE: Final = 0x43  # C

# Trading states
NO_ACTION_YET: Final = 0
TRADING: Final = 0x54  # T
HALTED: Final = 0x48  # H
PAUSED: Final = 0x50  # P
QUOTING: Final = 0x51  # Q

# Reasons for a state. The first four are ours, for phases that Nasdaq does not announce by stock.
OPENING_AUCTION: Final = "OPEN"
CLOSING_AUCTION: Final = "CLOS"
MARKET_CLOSED: Final = "CLSD"
CANCELS_ONLY: Final = "CXL"
OPERATIONS_HALT: Final = "O1"
VOLATILITY_PAUSE: Final = "LUDP"

# An imbalance's direction, beside buy and sell
BALANCED: Final = 0x4E  # N
TOO_FEW_ORDERS: Final = 0x4F  # O


def phase_of(state: int, reason: str) -> str:
    """One of trading, opening, closing, reopening, halted, closed and unknown."""
    if state == NO_ACTION_YET:
        return "unknown"
    if state == TRADING:
        return "trading"
    if state == QUOTING or state == PAUSED:
        return {OPENING_AUCTION: "opening", CLOSING_AUCTION: "closing"}.get(reason, "reopening")
    return "closed" if reason == MARKET_CLOSED else "halted"
