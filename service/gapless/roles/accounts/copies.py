"""Keeps credentials alike in every copy of the service. Each copy folds the reports for itself."""

import asyncio
import contextlib

from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.roles.accounts.credentials import Credentials
from gapless.rpc.accounts import Credential, CredentialSet, GetCredentials, MergeCredentials, clients_of_copies
from gapless.runtime.log import log

PULL_S = 1.0
TIMEOUT_S = 3.0


class Copies:
    """A change is pushed before it is confirmed. A copy that missed it pulls, at its start and each second."""

    def __init__(self, home: Home, credentials: Credentials) -> None:
        self._credentials = credentials
        self._revisions = dict.fromkeys(clients_of_copies(home), "")

    async def push(self, changed: dict[str, Credential]) -> None:
        for client in self._revisions:
            try:
                await client.call(MergeCredentials(changed), TIMEOUT_S)
            except Refusal as refusal:
                log.warning("a copy of the account service missed a password", cause=str(refusal))

    async def pull(self) -> None:
        for client, known in self._revisions.items():
            with contextlib.suppress(Refusal):
                theirs = await client.call(GetCredentials(unless_revision=known), TIMEOUT_S)
                await self._credentials.merge(theirs.credentials)
                self._revisions[client] = theirs.revision

    async def keep_pulling(self) -> None:
        while self._revisions:
            await asyncio.sleep(PULL_S)
            await self.pull()

    async def on_push(self, call: MergeCredentials) -> None:
        await self._credentials.merge(call.credentials)

    def on_pull(self, call: GetCredentials) -> CredentialSet:
        revision = self._credentials.revision
        return CredentialSet(revision, {} if revision == call.unless_revision else self._credentials.all)
