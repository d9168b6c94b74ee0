"""Keeps web keys' secrets when the account service is the operator's own, which has no call for them."""

import asyncio
import contextlib
import secrets

from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.journal.account_database import Database
from gapless.journal.history import History
from gapless.rpc.accounts import Credential, CredentialSet, GetCredentials, MergeCredentials
from gapless.rpc.archiver import archiver_client
from gapless.rpc.server import Handlers
from gapless.rpc.web_keys import GetWebKey, SealedKey, sealed_key
from gapless.runtime import sealing

SYNC_S = 0.2
TIMEOUT_S = 3.0


class WebKeyStore:
    def __init__(self, home: Home, history: History) -> None:
        self._home = home
        self._history = history
        stored = Database(home.accounts_database).credentials() if home.accounts_database.exists() else {}
        # The file may still hold the passwords of a built-in service that ran before.
        self._all = {name: one for name, one in stored.items() if sealing.SEALED.fullmatch(one.hash)}
        self._revision = secrets.token_hex(8)

    def handlers(self) -> Handlers:
        return {GetWebKey: self._web_key, MergeCredentials: self._on_merge, GetCredentials: self._credentials}

    async def keep_alike_with_leader(self) -> None:
        """A host that led before may have secrets that the new leader lacks, so they go both ways."""
        leader, known = archiver_client(self._home), ""
        while True:
            await asyncio.sleep(SYNC_S)
            with contextlib.suppress(Refusal):
                theirs = await leader.call(GetCredentials(known), TIMEOUT_S)
                if theirs.revision not in (known, self._revision):
                    await self._merge(theirs.credentials)
                    if ours := {name: one for name, one in self._all.items() if one != theirs.credentials.get(name)}:
                        await leader.call(MergeCredentials(ours), TIMEOUT_S)
                known = theirs.revision

    def _web_key(self, call: GetWebKey) -> SealedKey:
        self._history.catch_up()
        stored = self._all.get(call.name.upper())
        return sealed_key(self._history.ledger, call.name, "" if stored is None else stored.hash)

    def _credentials(self, call: GetCredentials) -> CredentialSet:
        return CredentialSet(self._revision, {} if self._revision == call.unless_revision else self._all)

    async def _on_merge(self, call: MergeCredentials) -> None:
        await self._merge(call.credentials)

    async def _merge(self, offered: dict[str, Credential]) -> None:
        if newer := {name: one for name, one in offered.items() if name not in self._all or one > self._all[name]}:
            await asyncio.to_thread(lambda: Database(self._home.accounts_database).store_credentials(newer))
            self._all |= {name: max(one, self._all.get(name, one)) for name, one in newer.items()}
            self._revision = secrets.token_hex(8)
