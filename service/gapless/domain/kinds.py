"""The kinds of commands and reports, and the codes inside them. Journals store these numbers."""

from typing import Final

from mypy_extensions import i64

# Commands about an account, which only the source that owns it may send
ENTER: Final = 1
REPLACE: Final = 2
CANCEL: Final = 3
MODIFY: Final = 4
REJECT: Final = 5
QUERY: Final = 6
MASS_CANCEL: Final = 7  # of the key's own orders; the account's own login and side session cancel all
DISABLE: Final = 8
ENABLE: Final = 9
DETACH: Final = 10
RELEASE: Final = 11  # a detach that no client's disconnect caused
OPEN_SESSION: Final = 12  # of a further key; an attach opens the first
CLOSE_SESSION: Final = 13  # the key's last connection has gone
MASS_CANCEL_ACCOUNT: Final = 14
NUMBER: Final = 20  # counts messages that a FIX gateway is about to send, and keeps its mark
INDEX: Final = 21  # adds some orders to the index by lifelong id, which changes no later report
# Other commands
ATTACH: Final = 32
CHANGE: Final = 33
MARK: Final = 34  # does nothing; its answer marks a point in the stream
# The engine's own slices of deferred work. Each body is a list of numbers.
TICK: Final = 35  # instruments whose auction is over, or whose indicative price may have changed
EXPIRE: Final = 36  # orders whose time is up
CANCEL_DUE: Final = 37  # orders that a deferred cancel covers
MATCH: Final = 38  # instruments whose matching was deferred
ROLL_DAY: Final = 39  # orders to carry into the new day, if their account has too many for one turn
ADJUST: Final = 40  # orders that a split or dividend restates; none while it adjusts balances
DETACH_ABSENT: Final = 41  # accounts of a gateway that is about to be retired
STALE: Final = 0x40  # set on the kind of an order that waited too long for the engine
POISONED: Final = 0x80  # set on the kind of a command that crashed the engine

# Reports that become exactly one message to their client
ACCEPTED: Final = 1
REPLACED: Final = 2
CARRIED: Final = 3  # an order of an earlier day, announced again
CANCELED: Final = 4
MODIFIED: Final = 5
PREVENTED: Final = 6
EXECUTED: Final = 7
REFILLED: Final = 8
REJECTED: Final = 9
QUERIED: Final = 10
MASS_CANCELED: Final = 11
DISABLED: Final = 12
ENABLED: Final = 13
DAY_EVENT: Final = 14
BROKEN: Final = 15  # one side of a trade that was busted
COPIED: Final = 20  # to a firm's read-only key; see gapless.domain.copies
# Reports that a session hears, but that are not in OUCH's sequence
REFUSED: Final = 24  # a cancel or a replace that changed nothing
ECHOED: Final = 25  # to a key that changed another's order: the request's names, then a copy of that order's report
# Reports that no client hears
IGNORED: Final = 32
MOVED: Final = 33  # an order changed its place, such as a stop that was triggered
FEE: Final = 34
ATTACHED: Final = 35
DETACHED: Final = 36
INDICATIVE: Final = 37
CROSSED: Final = 38
CHANGED: Final = 39  # JSON after the legs; see gapless.domain.changes
ADJUSTED: Final = 40  # a balance, by a split or dividend
SESSION_OPENED: Final = 44
SESSION_CLOSED: Final = 45
NUMBERED: Final = 47
TAX: Final = 50  # laid out like FEE
# Records of a snapshot
STATE: Final = 64
BALANCE: Final = 65
OPEN_ORDER: Final = 66
KEY_STATE: Final = 67
FINISHED_IDS: Final = 68  # fingerprints of client ids, oldest first
CREDIT_STATE: Final = 72

# An order's place
RESTING: Final = 0
TAKING: Final = 1
WAITING: Final = 2  # for its stop price
QUEUED: Final = 3  # accepted while its book was busy with earlier orders

# An order's pricing
LIMIT: Final = 0
MARKET: Final = 1
MARKET_UNCOLLARED: Final = 2  # the gateway knew no price, so the engine sets the collar from the book

# An instrument's phase
TRADING: Final = 0x54  # T
HALTED: Final = 0x48  # H
OPENING: Final = 0x4F  # O
CLOSING: Final = 0x43  # C
REOPENING: Final = 0x52  # R
CLOSED: Final = 0x58  # X

FIRST_CROSS_NUMBER: Final = 8_000_000_000_000_000  # ITCH numbers a whole cross too; trade numbers stay below
ENGINE_SOURCE: Final = 1
FEE_ACCOUNT: Final = 1
FEE_ACCOUNT_NAME: Final = "FEES"


def _table(*members: int) -> bytes:
    """One byte for each possible kind. Compiled, reading it is quicker than asking a set."""
    return bytes([kind in members for kind in range(256)])


_ACCOUNT_COMMANDS: Final = _table(
    *(ENTER, REPLACE, CANCEL, MODIFY, REJECT, QUERY, MASS_CANCEL, MASS_CANCEL_ACCOUNT, DISABLE, ENABLE),
    *(DETACH, RELEASE, OPEN_SESSION, CLOSE_SESSION, NUMBER, INDEX),
)
_CLIENT_REPORTS: Final = _table(
    *(ACCEPTED, REPLACED, CARRIED, CANCELED, MODIFIED, PREVENTED, EXECUTED, REFILLED),
    *(REJECTED, QUERIED, MASS_CANCELED, DISABLED, ENABLED, DAY_EVENT, BROKEN, COPIED),
)
_ORDER_REPORTS: Final = _table(ACCEPTED, REPLACED, CANCELED, MODIFIED, PREVENTED, EXECUTED)
_FIRM_REPORTS: Final = _table(
    ACCEPTED, REPLACED, CARRIED, CANCELED, MODIFIED, PREVENTED, EXECUTED, REFILLED, REJECTED, BROKEN
)
_SPARING_REPORTS: Final = _table(
    *(ACCEPTED, REJECTED, QUERIED, COPIED, REFUSED, ECHOED, IGNORED, FEE, TAX, INDICATIVE, NUMBERED),
    *(ATTACHED, DETACHED, SESSION_OPENED, SESSION_CLOSED),
)
_SLICES: Final = _table(TICK, EXPIRE, CANCEL_DUE, MATCH, ROLL_DAY, ADJUST, DETACH_ABSENT)


def is_slice(command: i64) -> bool:
    return _SLICES[command] != 0


def needs_owner(command: i64) -> bool:
    return _ACCOUNT_COMMANDS[command] != 0


def carries_order(command: i64) -> bool:
    return command == ENTER or command == REPLACE


def is_for_client(report: i64) -> bool:
    return _CLIENT_REPORTS[report] != 0


def is_for_firm(report: i64) -> bool:
    return _FIRM_REPORTS[report] != 0


def is_aside(report: i64) -> bool:
    """Whether a session hears it, although OUCH does not number it."""
    return report == REFUSED or report == ECHOED


def changes_order(answer: i64) -> bool:
    """If not, a client's command was void: a query, a rejected order, a cancel that came too late."""
    return _ORDER_REPORTS[answer] != 0


def spares_open_orders(report: i64) -> bool:
    """Whether it is sure to neither read nor change an order that was open before it."""
    return _SPARING_REPORTS[report] != 0


def places_order(report: i64) -> bool:
    """Whether it has the layout PLACED."""
    return report == ACCEPTED or report == REPLACED or report == CARRIED


def reduces_order(report: i64) -> bool:
    """Whether it has the layout REDUCED."""
    return report == CANCELED or report == MODIFIED or report == PREVENTED
