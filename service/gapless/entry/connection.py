"""One client's connection, and what the gateway's core needs of its shell."""

from __future__ import annotations

from typing import Final, Protocol, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain.account import Account
from gapless.domain.states import Position

# A connection's states, in the order in which it passes through them
ANONYMOUS: Final = 0
ASKING: Final = 1  # the account service has the login
AHEAD: Final = 2  # the snapshot is newer than our stream
RESYNCING: Final = 3  # the snapshot is older than the update buffer
ATTACHING: Final = 4
REPLAYING: Final = 5  # logged in; new messages wait behind the old ones
LIVE: Final = 6
CLOSED: Final = -1

NO_ACCOUNT: Final = Account(0)


class Wire(Protocol):
    """The part of an asyncio transport that the core uses."""

    def write(self, data: bytes, /) -> None: ...
    def get_write_buffer_size(self) -> int: ...
    def pause_reading(self) -> None: ...
    def resume_reading(self) -> None: ...
    def is_closing(self) -> bool: ...
    def close(self) -> None: ...
    def abort(self) -> None: ...


@final
class Connection:
    def __init__(self, wire: Wire, peer: str, now_ns: i64) -> None:
        self.wire = wire
        self.peer = peer
        self.state: i64 = ANONYMOUS
        self.state_ns = now_ns  # when the connection, its login or its closing began
        self.heard_ns = now_ns
        self.wrote_ns = now_ns
        self.account = NO_ACCOUNT
        self.inbox = b""  # read from `inbox_at` on
        self.inbox_at: i64 = 0
        self.stalled = False  # reading is paused until the inbox can be worked
        self.out = BytesWriter()
        self.has_output = False
        self.in_flight: i64 = 0
        self.loose_holds: i64 = 0  # commands in flight that reserve more than they may need
        self.freeing_number: i64 = 0  # of its last command that may free funds
        self.highest_ref: i64 = 0  # that a command in flight is sure to use up
        self.rate_credit_ns: i64 = 0  # the time from which unused message rate has accrued
        self.messages: i64 = 0
        self.rejections: i64 = 0
        # Login and replay
        self.username = ""
        self.wanted_session = ""
        self.wanted_message: i64 = 0
        self.cursor_seq: i64 = 0  # how far the snapshot, or the replay, has got
        self.target_seq: i64 = 0  # how far the archiver must take it
        self.cursor_message: i64 = 0
        self.fetching = False
        self.backlog = BytesWriter()  # the account's reports after `target_seq`, during a resync
        # With several partitions; see gapless.entry.tenancies
        self.tenancy: Tenancy | None = None
        self.keeper: Connection | None = None
        self.is_keeper = False
        self.if_unowned = False  # a keeper for a withdrawal only


class Tenancy(Protocol):
    def on_confirmed(self) -> None: ...
    def on_closed(self, connection: Connection, displaced: bool) -> None: ...


class Port(Protocol):
    """Each request ends in the matching call on the gateway, or in `on_refused`."""

    def ask_accounts(self, connection: Connection, username: str, password: str) -> None:
        """Ends in `on_snapshot`."""

    def load_later(self, connection: Connection, position: Position, state: bytes, at: int) -> None:
        """Ends in `on_snapshot` with the same arguments, once the sockets have had a turn."""

    def locate(self, connection: Connection, account: int, session: str, message: int) -> None:
        """Ends in `on_located`."""

    def fetch_account_page(self, connection: Connection, account: int, after_seq: int, last_seq: int) -> None:
        """Ends in `on_account_page`."""

    def answered(self, number: int, report: bytes) -> None:
        """The answer to a command that the shell made."""

    def log(self, event: str, connection: Connection, cause: str) -> None: ...
