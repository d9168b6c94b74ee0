"""Keeps credentials alike in every copy of the service. Each copy folds the reports for itself."""

import asyncio
import contextlib
from typing import Any

import msgspec

from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.roles.accounts.client import clients_of_copies
from gapless.roles.accounts.credentials import Credentials
from gapless.roles.accounts.database import Credential
from gapless.rpc.calls import Reply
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
                await client.call("merge_credentials", TIMEOUT_S, credentials=changed)
            except Refusal as refusal:
                log.warning("a copy of the account service missed a password", cause=str(refusal))

    async def pull(self) -> None:
        for client, known in self._revisions.items():
            with contextlib.suppress(Refusal):
                result = (await client.call("credentials", TIMEOUT_S, unless_revision=known)).result
                await self.on_push(result["credentials"])
                self._revisions[client] = result["revision"]

    async def keep_pulling(self) -> None:
        while self._revisions:
            await asyncio.sleep(PULL_S)
            await self.pull()

    async def on_push(self, credentials: dict[str, Any]) -> Reply:
        await self._credentials.merge(msgspec.convert(credentials, dict[str, Credential]))
        return Reply()

    async def on_pull(self, unless_revision: str) -> Reply:
        revision = self._credentials.revision
        return Reply(
            {"revision": revision, "credentials": {} if revision == unless_revision else self._credentials.all}
        )
