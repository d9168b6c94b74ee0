"""A client's session, and the state that an account's sessions on one partition share."""

from __future__ import annotations

from enum import Enum, auto
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from gapless.domain import keys
from gapless.domain.account import Account
from gapless.domain.changes import KeySet
from gapless.domain.keys import Stream
from gapless.entry.budget import Budget

# A session's states, in order
CLOSED: Final = -1
NEW: Final = 0
AUTHENTICATING: Final = 1
WAITING: Final = 2  # for the stream to reach its snapshot, and then for the lease
CONFIRMING: Final = 3  # the account's earlier commands are answered first
OPEN: Final = 4

TURN_PACKETS: Final = 4_096  # of one session, before the others are read
NO_BUDGET: Final = Budget(0, 0)  # until a session opens


class Ending(Enum):
    """Why the gateway ended a session."""

    DENIED = auto()
    UNAVAILABLE = auto()  # another login may succeed
    DISPLACED = auto()  # by another login, or because the lease was lost


@final
class Attachment:
    """This gateway's claim on an account on one partition. The account's balances count its pending funds."""

    def __init__(self) -> None:
        self.account = Account(0)
        self.account.index_client_ids()
        self.is_confirmed = False  # the engine has answered the attach
        self.is_closed = False
        self.sessions: list[Session] = []  # the open ones
        # The numbers of its latest commands. One is in flight while its number is above the last one answered.
        self.last_number: i64 = 0
        self.freeing_number: i64 = 0  # may free funds
        self.overreserving_number: i64 = 0  # reserves more than it may need
        self.index_number: i64 = 0  # adds to the engine's index of the account's orders
        self.is_indexed = False  # here and in the engine
        self.rate_credit_ns: i64 = 0  # the time from which unused message rate has accrued
        self.budget = NO_BUDGET


UNATTACHED: Final = Attachment()


@mypyc_attr(allow_interpreted_subclasses=True)
class Session:
    """A port subclasses this. An account has many, but one for each partition, key and named `channel`."""

    def __init__(self, channel: str, peer: str) -> None:
        self.channel = channel
        self.peer = peer
        self.username = ""
        self.account_name = ""  # once it is known
        self.firm_key: KeySet | None = None  # with which it acts for `customer`
        # The port sets these before the login.
        self.customer = ""  # the account for which a firm's key logs in
        self.key_kind = "ouch"  # of the keys that may log in; only "ouch" takes an account's own password too
        self.key_number: i64 = keys.OWN_LOGIN  # a key's is found at the login
        self.hears_account = False  # every key's reports, and not only its own
        self.takes_over = True  # the account from another gateway; else such a login is refused
        self.displaces = True  # an earlier session of its key and channel; likewise
        self.reads_past = False  # it needs only its credentials checked, and joins no lease
        self.is_client = True  # its end is a disconnect
        self.state: i64 = NEW
        self.partition_index: i64 = 0
        self.account_number: i64 = 0
        self.attachment = UNATTACHED
        self.stream: Stream = UNATTACHED.account
        self.login_ns: i64 = 0
        self.login_seq: i64 = 0  # partition 0's last report when the login began
        self.read_ns: i64 = 0  # when its latest requests arrived
        self.in_flight: i64 = 0
        self.budget = NO_BUDGET
        self.turn_left: i64 = TURN_PACKETS

    def start_turn(self) -> None:
        self.turn_left = TURN_PACKETS

    def shown_name(self) -> str:
        return self.account_name or self.username

    def route(self) -> i64:
        return keys.route(self.account_number, self.key_number)

    def objection(self) -> str:
        """The port's own reason to refuse the login. Asked before any takeover, and again at the end."""
        return ""

    def on_opened(self) -> None:
        """The ledger is at the report that confirmed the login, and the account's earlier commands are answered."""

    def on_report(self, kind: i64, data: bytes, at: i64) -> None:
        """Each report of its key's stream, or of all the account's streams, whichever session caused it."""

    def on_ended(self, ending: Ending, cause: str) -> None:
        """The gateway has closed the session."""
