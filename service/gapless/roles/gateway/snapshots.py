"""Where a login's snapshots come from."""

import asyncio

from gapless.entry.session import Session
from gapless.rpc.accounts import AccountsClient, GetAccount, Login, LoginResult
from gapless.rpc.archiver import GetAccountSnapshot, archiver_client
from gapless.runtime.role import Role


class SnapshotSource:
    def __init__(self, role: Role, accounts: AccountsClient) -> None:
        home = role.home
        self._accounts = accounts
        self._is_built_in = home.settings.accounts.built_in
        self._timeout_s = home.settings.gateway.login_timeout_ms / 1000
        self._archivers = [archiver_client(view.home) for view in role.each_partition()]

    async def log_in(self, session: Session, password: str, host: str) -> LoginResult:
        if session.key_kind != "web":
            return await self._accounts.call(Login(session.username, password, host), self._timeout_s)
        # The web role has checked a signature, and has proved the roles' secret on its link.
        if self._is_built_in:
            return await self._accounts.call(GetAccount(session.username), self._timeout_s)
        return await self._from_archivers(session.username)

    async def _from_archivers(self, login: str) -> LoginResult:
        calls = [archiver.call(GetAccountSnapshot(login), self._timeout_s) for archiver in self._archivers]
        taken = await asyncio.gather(*calls)
        return LoginResult.joining([(one.position, one.blob) for one in taken])
