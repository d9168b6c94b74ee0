"""Makes keys' names and secrets, and stores what checks them. None of that goes through the journal."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Sequence

from gapless.config.home import Home
from gapless.domain.changes import KeyKind, KeySet
from gapless.errors import Refusal
from gapless.roles.admin.errors import UnavailableError
from gapless.roles.admin.pacing import paced
from gapless.rpc.accounts import AccountsClient, Credential, MergeCredentials, SetPasswords
from gapless.rpc.archiver import archiver_client
from gapless.rpc.call import UnreachableError
from gapless.runtime import passwords, sealing

# Capitals, as SoupBinTCP ignores letter case; and none that are easily taken for another.
CHARACTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
NAME_LENGTHS: dict[KeyKind, int] = {"ouch": 6, "fix": 12, "web": 64}
SECRET_LENGTHS: dict[KeyKind, int] = {"ouch": 10, "fix": 32, "web": 64}
LONG_SECRET_COST = 4  # 160 random bits cannot be guessed, however quick the hash
TIMEOUT_S = 20.0
ERASE_TIMEOUT_S = 2.0


def random_text(length: int) -> str:
    return "".join(CHARACTERS[byte % len(CHARACTERS)] for byte in secrets.token_bytes(length))


class KeySecrets:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._accounts = AccountsClient(home)
        self._archiver = archiver_client(home)

    def hash_cost(self, kind: KeyKind) -> int:
        return self._home.settings.accounts.hash_cost if kind == "ouch" else LONG_SECRET_COST

    async def store(self, kind: KeyKind, plain: dict[str, str]) -> None:
        cost, stored = self.hash_cost(kind), {}
        async for name, secret in paced(plain.items()):
            if kind == "web":
                stored[name] = sealing.seal(self._home.secret, name, secret)
            elif cost == LONG_SECRET_COST:
                stored[name] = passwords.hash_password(secret, cost)
            else:
                stored[name] = await asyncio.to_thread(passwords.hash_password, secret, cost)
        try:
            await self._send(kind, stored, TIMEOUT_S)
        except UnreachableError as error:
            raise UnavailableError(f"{error}; no key was made, so try again") from None

    async def erase(self, revoked: Sequence[KeySet]) -> None:
        """The journal has revoked them already. This keeps them dead even if an older journal is restored."""
        for kind in {key.kind for key in revoked}:
            unmatched = {
                key.name: passwords.unmatched_hash(self.hash_cost(kind)) for key in revoked if key.kind == kind
            }
            with contextlib.suppress(Refusal):
                await self._send(kind, unmatched, ERASE_TIMEOUT_S)

    async def _send(self, kind: KeyKind, stored: dict[str, str], timeout_s: float) -> None:
        if kind == "web" and not self._home.settings.accounts.built_in:
            credentials = {name.upper(): Credential(time.time_ns(), text) for name, text in stored.items()}
            await self._archiver.call(MergeCredentials(credentials), timeout_s)
        else:
            await self._accounts.call(SetPasswords({}, stored), timeout_s)
