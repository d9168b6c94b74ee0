"""Web keys' secrets. The built-in account service keeps them, or the archiver if the service is the operator's own."""

from msgspec import Struct

from gapless.config.home import Home
from gapless.domain.changes import AccountSet, KeySet
from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.rpc.accounts import AccountsClient
from gapless.rpc.archiver import archiver_client
from gapless.rpc.call import Call
from gapless.rpc.client import DEFAULT_TIMEOUT_S, Client
from gapless.runtime import sealing


class SealedKey(Struct):
    """Empty unless it is a web key, spelled exactly so, that is not revoked."""

    key: KeySet | None = None
    account: AccountSet | None = None
    seq: int = 0  # of partition 0; both are as of this report
    sealed: str = ""


class GetWebKey(Call[SealedKey]):
    method = "web_key"
    name: str


def sealed_key(ledger: Ledger, name: str, sealed: str) -> SealedKey:
    key = ledger.key_names.get(name.upper())
    if key is None or (key.name, key.kind, key.revoked, key.firm) != (name, "web", False, 0):
        return SealedKey()
    account = ledger.account(key.account)
    assert account is not None
    return SealedKey(key, account.spec, ledger.seq, sealed)


def keeper_of_secrets(home: Home) -> AccountsClient | Client:
    return AccountsClient(home) if home.settings.accounts.built_in else archiver_client(home)


class WebKey(Struct, frozen=True):
    key: KeySet
    account: AccountSet
    seq: int
    secret: str

    def __repr__(self) -> str:
        return f"WebKey({self.key.name})"


class WebKeys:
    """For the web role, with partition 0's `Home`."""

    def __init__(self, home: Home) -> None:
        self._keeper = keeper_of_secrets(home)
        self._roles_secrets = home.secrets_to_unseal()

    async def fetch(self, name: str, timeout_s: float = DEFAULT_TIMEOUT_S) -> WebKey | None:
        found = await self._keeper.call(GetWebKey(name), timeout_s)
        if found.key is None or found.account is None:
            return None
        if not (secret := sealing.unseal(self._roles_secrets, name, found.sealed)):
            raise Refusal(
                f"the secret of a web key of {found.account.name} was lost with the account database, or was stored "
                "under an earlier `secret` that is not in `secret.old`; put that right, or make a new key"
            )
        return WebKey(found.key, found.account, found.seq, secret)
