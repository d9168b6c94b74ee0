"""The account service's process."""

import asyncio
import time
from functools import partial

from gapless.domain import logins, snapshot
from gapless.domain.account import Account
from gapless.domain.ledger import Ledger
from gapless.domain.states import Position
from gapless.domain.young_orders import YoungOrders
from gapless.errors import Refusal
from gapless.journal.account_database import Database
from gapless.roles.accounts.copies import Copies
from gapless.roles.accounts.credentials import UNKNOWN, Credentials
from gapless.roles.accounts.ledger_copy import follow_ledger
from gapless.rpc.accounts import (
    ACCOUNTS,
    GetAccount,
    GetCredentials,
    Login,
    LoginResult,
    MergeCredentials,
    SetPasswords,
    StorePasswords,
)
from gapless.rpc.server import Handlers, serve
from gapless.rpc.web_keys import GetWebKey, SealedKey, sealed_key
from gapless.runtime import forked, sealing
from gapless.runtime.log import log
from gapless.runtime.role import Role

NEW_ACCOUNT_POLL_S = 0.01
NEW_ACCOUNT_WAIT_S = 3.0
LARGE_SNAPSHOTS_AT_ONCE = 2
OUTDATED = "this account's password was lost with the account database; ask the operator to set it again"
LOST_KEY = "this key's secret was lost with the account database; ask the operator for a new key"


class AccountService:
    def __init__(self, role: Role, database: Database) -> None:
        self.settings = role.home.settings.accounts
        self.ledgers: list[Ledger] = []  # by partition
        self.young: list[YoungOrders] = []  # what each of those lacks
        self.credentials = Credentials(database, self.settings.hash_cost)
        self.copies = Copies(role.home, self.credentials)
        self.snapshots = 0
        self._outdated: list[str] = []
        self._forks = asyncio.Semaphore(LARGE_SNAPSHOTS_AT_ONCE)

    async def login(self, call: Login) -> LoginResult:
        denied = await self.credentials.denial(call.username, call.password, call.peer)
        if self._is_outdated(name := call.username.upper()):
            denied = LOST_KEY if name in self.ledgers[0].key_names else OUTDATED
        if denied:
            return LoginResult(denied)
        reply = await self.account(call)
        self.snapshots += 1
        if self.settings.reply_delay_ms:
            await asyncio.sleep(self.settings.reply_delay_ms / 1000)
        return reply

    async def account(self, call: Login | GetAccount) -> LoginResult:
        """The snapshot alone, for tools that hold the secret."""
        if not (shares := await self._shares_of(call.username)):
            raise Refusal(f"the journal has no account {call.username!r}")
        taken = [await self._snapshot(*pair) for pair in zip(self.young, shares, strict=True)]
        return await LoginResult.joining(taken)

    async def web_key(self, call: GetWebKey) -> SealedKey:
        stored = self.credentials.all.get(call.name.upper(), UNKNOWN)
        if sealing.SEALED.fullmatch(stored.hash):
            await self._shares_of(call.name)
        elif stored is not UNKNOWN:  # a password, or what is left of a revoked key
            return SealedKey()
        return sealed_key(self.ledgers[0], call.name, stored.hash)

    async def set_passwords(self, call: SetPasswords) -> None:
        await self.store_passwords(call)

    async def store_passwords(self, call: SetPasswords | StorePasswords) -> dict[str, int]:
        stored = await self.credentials.store(call.plain, call.hashed, self._recorded_version)
        await self.copies.push(stored)
        return {name: stored[name.upper()].changed_ns for name in (*call.plain, *call.hashed)}

    def find_outdated_passwords(self) -> None:
        accounts = self.ledgers[0].account_names
        self._outdated = [name for name in (*accounts, *self.ledgers[0].key_names) if self._is_outdated(name)]
        if fault := self.why_not_ready():
            log.error("passwords are missing", cause=fault)
        elif not self.credentials.all and len(accounts) > 1:  # release 0.1.0 recorded no versions
            log.warning("nobody can log in", cause="the account database has no passwords; put it back, or set them")

    def why_not_ready(self) -> str:
        accounts = self.ledgers[0].account_names if self.ledgers else {}
        outdated = [name for name in self._outdated if self._is_outdated(name)]
        names = [name for name in outdated if name in accounts and not accounts[name].spec.suspended]
        if not names:
            if not (lost := [name for name in outdated if name not in accounts]):
                return ""
            return (
                f"the account database is new or an older copy: it lacks the secrets of {len(lost):,} keys, such as "
                f"{lost[0]}. Put the right accounts/ back, or revoke those keys"
            )
        return (
            f"the account database is new or an older copy: it lacks the current password of {len(names):,} accounts, "
            f"such as {names[0]}. Put the right accounts/ back, or set those passwords again, or suspend the accounts"
        )

    async def _shares_of(self, login: str) -> list[Account]:
        """Its account on each partition, or none. It may be so new that its report is still on its way here."""
        deadline_s = time.monotonic() + NEW_ACCOUNT_WAIT_S + self.settings.lag_ms / 1000
        while time.monotonic() < deadline_s:
            shares = [account for ledger in self.ledgers if (account := logins.account_of(ledger, login)) is not None]
            if len(shares) == len(self.ledgers):
                return shares
            await asyncio.sleep(NEW_ACCOUNT_POLL_S)
        return []

    async def _snapshot(self, young: YoungOrders, account: Account) -> tuple[Position, bytes]:
        ledger = young.build_all()
        if account.orders.count <= forked.INLINE_ITEMS:
            return ledger.position(), snapshot.dump_account(account)
        async with self._forks:
            young.build_all()
            return ledger.position(), await forked.serialize(
                partial(snapshot.dump_account, account), account.orders.count
            )

    def _recorded_version(self, name: str) -> int:
        if (key := self.ledgers[0].key_names.get(name)) is not None:
            return 0 if key.revoked or key.firm else 1  # its secret never changes, so any version is the right one
        account = self.ledgers[0].account_names.get(name)
        return 0 if account is None else account.spec.password_version or 0

    def _is_outdated(self, name: str) -> bool:
        """Whether the journal knows of a later password than ours."""
        credential = self.credentials.all.get(name)
        return (0 if credential is None else credential.changed_ns) < self._recorded_version(name)


async def start(role: Role) -> None:
    views = [(view, view.serve_metrics(view.home.settings.accounts.metrics)) for view in role.each_partition()]
    metrics = views[0][1]
    database = Database(role.home.accounts_database)
    service = AccountService(role, database)
    credentials = service.credentials
    role.on_stop.callback(credentials.hasher.close)
    metrics.counter("snapshots", "Snapshots given for logins", lambda: service.snapshots)
    metrics.counter("failed_logins", "Wrong names or passwords", lambda: credentials.failures)
    metrics.counter("throttled_logins", "Logins refused unchecked, after failures", lambda: credentials.throttled)
    metrics.gauge("queued_hashes", "Logins that wait for their password's hash", lambda: credentials.hasher.queued)
    await service.copies.pull()
    role.spawn(service.copies.keep_pulling())
    service.young = [await follow_ledger(view, database, served) for view, served in views]
    service.ledgers = [young.ledger for young in service.young]
    service.find_outdated_passwords()
    role.checks.append(service.why_not_ready)
    handlers: Handlers = {
        Login: service.login,
        GetAccount: service.account,
        GetWebKey: service.web_key,
        SetPasswords: service.set_passwords,
        StorePasswords: service.store_passwords,
        GetCredentials: service.copies.on_pull,
        MergeCredentials: service.copies.on_push,
    }
    await serve(role, service.settings.listen, ACCOUNTS, handlers)
    role.spawn(credentials.strengthen())
