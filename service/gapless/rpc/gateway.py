"""A gateway's calls, at `gateway.control`."""

from msgspec import Struct

from gapless.domain.changes import Refused, TradeBusted, Transfer
from gapless.rpc.call import Call, WithBlob

GATEWAY = "gateway"


class Withdraw(Call[WithBlob]):
    """The blob is the answering report. With none, the caller finds the account's owner and tries again."""

    method = "withdraw"
    transfer: Transfer
    name: str


class BustOutcome(Struct):
    refused: Refused | None


class CheckBust(Call[BustOutcome]):
    """Sends the bust to this partition's engine, if the payers can pay. Each has its number and its name."""

    method = "check_bust"
    bust: TradeBusted
    payers: list[tuple[int, str]]


class HeldAccount(WithBlob):
    """The blob is the account's snapshot as of report `seq`."""

    seq: int


class GetHeldAccount(Call[HeldAccount]):
    """The gateway's own state of a logged-in account."""

    method = "account"
    account: int


class LoggedIn(Struct):
    is_logged_in: bool


class IsLoggedIn(Call[LoggedIn]):
    method = "is_logged_in"
    account: int
    key: int


class ConnectionInfo(Struct):
    peer: str
    account: str
    logged_in: bool
    age_s: float
    messages: int
    rejections: int
    in_flight: int
    unsent_bytes: int
    throttled: str = ""  # why it is not being read
    protocol: str = "ouch"


class ListConnections(Call[list[ConnectionInfo]]):
    method = "connections"


class LoseDatagrams(Call[None]):
    """Sandbox only: from now on, discards this share of the datagrams that arrive."""

    method = "lose_datagrams"
    share: float


class Dropped(Struct):
    dropped: int


class DropConnection(Call[Dropped]):
    """Sandbox only. No account means every account but `spared`."""

    method = "drop_connection"
    account: str
    spared: str = ""


class DelayReplies(Call[None]):
    """Sandbox only. No account means every account but `spared`."""

    method = "delay_replies"
    account: str
    ms: int
    spared: str = ""
