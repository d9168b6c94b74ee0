"""Where a login's snapshots come from."""

import asyncio

from gapless.domain.ledger import Ledger
from gapless.entry import access
from gapless.entry.session import Session
from gapless.errors import Refusal
from gapless.rpc.accounts import AccountsClient, GetAccount, Login, LoginResult
from gapless.rpc.archiver import GetAccountSnapshot, archiver_client
from gapless.rpc.call import UnreachableError
from gapless.runtime.role import Role


class SnapshotSource:
    def __init__(self, role: Role, accounts: AccountsClient) -> None:
        home = role.home
        self._accounts = accounts
        self._is_built_in = home.settings.accounts.built_in
        self._timeout_s = home.settings.gateway.login_timeout_ms / 1000
        self._archivers = [archiver_client(view.home) for view in role.each_partition()]

    async def log_in(self, session: Session, password: str, host: str) -> LoginResult:
        """A web key has no password: the web role has checked a signature, and proved the roles' secret."""
        if session.key_kind != "web":
            result = await self._accounts.call(Login(session.username, password, host), self._timeout_s)
            if result.denied or not session.customer:
                return result
        if session.customer:
            return await self._for_customer(session)
        if self._is_built_in:
            return await self._accounts.call(GetAccount(session.username), self._timeout_s)
        return await self._from_archivers(session.username)

    async def _for_customer(self, session: Session) -> LoginResult:
        """Nothing brings the firm's own snapshot up to date here, so it must be the archiver's, which is never old."""
        firm = await self._archivers[0].call(GetAccountSnapshot(session.username), self._timeout_s)
        if denial := access.choose_firm_key(session, access.read_keys(Ledger(partial=True), firm.blob)):
            return LoginResult(denial[1])
        try:
            return await self._from_archivers(session.customer)
        except UnreachableError:
            raise
        except Refusal:
            return LoginResult(access.NO_CUSTOMER)

    async def _from_archivers(self, login: str) -> LoginResult:
        calls = [archiver.call(GetAccountSnapshot(login), self._timeout_s) for archiver in self._archivers]
        taken = await asyncio.gather(*calls)
        return await LoginResult.joining([(one.position, one.blob) for one in taken])
