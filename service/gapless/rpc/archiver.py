"""The archiver's calls: pages of history, and snapshots of its ledger."""

from msgspec import Struct

from gapless.config.home import Home
from gapless.domain.states import Position
from gapless.rpc.call import Call, WithBlob
from gapless.rpc.client import Client

ARCHIVER = "archiver"


class Page(WithBlob):
    """The blob is reports."""

    head: Position
    lost: str = ""  # why the journal cannot continue from the caller's position
    is_unexplained: bool = False  # it lacks that position, and no restore, cut or power failure is the reason


class GetPage(Call[Page]):
    method = "page"
    after: Position


class AccountPage(WithBlob):
    """The blob is all the reports that concern the account, up to `through_seq`."""

    through_seq: int


class GetAccountPage(Call[AccountPage]):
    method = "account_page"
    account: int
    after_seq: int
    last_seq: int


class Location(Struct):
    after_seq: int
    sent: int  # how many messages the account had been sent by then


class Locate(Call[Location]):
    """Where to start a replay from a session's message number."""

    method = "locate"
    account: int
    session: str
    message: int


class AccountSnapshot(WithBlob):
    position: Position


class GetAccountSnapshot(Call[AccountSnapshot]):
    """What a login needs, for an account service that keeps no ledger of its own."""

    method = "account"
    username: str


class GetSnapshot(Call[WithBlob]):
    """The ledger; without its accounts if `partial`."""

    method = "snapshot"
    partial: bool


def archiver_client(home: Home) -> Client:
    """In a cluster it moves with the leader."""
    client = Client(home.secret, ARCHIVER, home.leader.archiver)
    home.leader.on_move.append(lambda: client.move(home.leader.archiver))
    return client
