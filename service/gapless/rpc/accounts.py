"""The account service's calls. Users write services of their own to them: see docs/account-service.md."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from msgspec import Struct

from gapless.config.home import Home
from gapless.domain.states import Position
from gapless.errors import Refusal
from gapless.rpc import blobs
from gapless.rpc.call import Call, Reply, UnreachableError, WithBlob
from gapless.rpc.client import DEFAULT_TIMEOUT_S, Client

ACCOUNTS = "account service"


class LoginResult(WithBlob):
    """Unless the login is denied, the blob is the account's snapshot as of `position`."""

    denied: str = ""
    position: Position = Position()
    # With several partitions the blob goes on with each further one's snapshot: its position and its size.
    further: tuple[tuple[Position, int], ...] = ()

    @classmethod
    async def joining(cls, taken: Sequence[tuple[Position, bytes]]) -> Self:
        further = tuple((position, len(state)) for position, state in taken[1:])
        return cls(position=taken[0][0], further=further, blob=await blobs.joined([state for _, state in taken]))

    async def snapshots(self, partitions: int) -> list[tuple[Position, bytes]]:
        if len(self.further) + 1 != partitions:
            raise Refusal(f"the account service follows {len(self.further) + 1} partitions, not {partitions}")
        at = len(self.blob) - sum(size for _, size in self.further)
        snapshots = [(self.position, await blobs.cut(self.blob, 0, at))]
        for position, size in self.further:
            snapshots.append((position, await blobs.cut(self.blob, at, at + size)))
            at += size
        return snapshots


class Login(Call[LoginResult]):
    method = "login"
    username: str
    password: str
    peer: str


class GetAccount(Call[LoginResult]):
    """A login's snapshot, with no password checked."""

    method = "account"
    username: str


class SetPasswords(Call[None]):
    method = "set_passwords"
    plain: dict[str, str]
    hashed: dict[str, str]


class StorePasswords(Call[dict[str, int]]):
    """The built-in service's SetPasswords. The reply is each login's new version, for the journal to record."""

    method = "store_passwords"
    plain: dict[str, str]
    hashed: dict[str, str]


class Credential(NamedTuple):
    """Between copies of the service, the greater one wins."""

    changed_ns: int
    hash: str


class MergeCredentials(Call[None]):
    method = "merge_credentials"
    credentials: dict[str, Credential]


class CredentialSet(Struct):
    revision: str
    credentials: dict[str, Credential]  # empty if the caller has this revision


class GetCredentials(Call[CredentialSet]):
    method = "credentials"
    unless_revision: str


def clients_of_copies(home: Home) -> list[Client]:
    settings = home.settings.accounts
    addresses = [address for address in settings.copies.split(",") if address and address != settings.listen]
    return [Client(home.secret, ACCOUNTS, address) for address in addresses]


class AccountsClient:
    """Calls the account service, or another copy of it if one is out of reach."""

    def __init__(self, home: Home) -> None:
        self._clients = [Client(home.secret, ACCOUNTS, home.settings.accounts.listen), *clients_of_copies(home)]

    async def call(self, call: Call[Reply], timeout_s: float = DEFAULT_TIMEOUT_S) -> Reply:
        *others, last = self._clients
        share_s = timeout_s / len(self._clients)
        for client in others:
            try:
                return await client.call(call, share_s)
            except UnreachableError:
                self._clients.remove(client)
                self._clients.append(client)
        return await last.call(call, share_s)
