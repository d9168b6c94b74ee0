"""The account service's process."""

import asyncio
import time

from gapless.accounts.copies import Copies
from gapless.accounts.credentials import Credentials
from gapless.accounts.database import Database
from gapless.accounts.protocol import ACCOUNTS, LoginResult
from gapless.errors import Refusal
from gapless.ledger import snapshot
from gapless.ledger.ledger import Ledger
from gapless.runtime.log import log
from gapless.runtime.role import Role
from gapless.runtime.rpc import Handler, Reply
from gapless.stream.follower import Follower, archiver_client, fetch_ledger
from gapless_protocol.reorder import Sink

CHECKPOINT_S = 5.0
CHECKPOINT_SHARE = 0.01  # of the time, at most
FAR_BEHIND_REPORTS = 4_000_000  # beyond this the archiver's snapshot is quicker than catching up
NEW_ACCOUNT_POLL_S = 0.01
NEW_ACCOUNT_WAIT_S = 3.0


class LaggingSink(Sink):
    def __init__(self, ledger: Ledger, lag_s: float) -> None:
        self._ledger = ledger
        self._lag_s = lag_s
        self._waiting: asyncio.Queue[tuple[float, bytes, int]] = asyncio.Queue()

    def deliver(self, data: bytes, start: int, end: int, first_seq: int) -> None:
        self._waiting.put_nowait((time.monotonic() + self._lag_s, data[start:end], first_seq))

    async def run(self) -> None:
        while True:
            due_s, blocks, first_seq = await self._waiting.get()
            if due_s > time.monotonic():
                await asyncio.sleep(due_s - time.monotonic())
            self._ledger.deliver(blocks, 0, len(blocks), first_seq)


class AccountService:
    def __init__(self, role: Role, database: Database, ledger: Ledger) -> None:
        self.settings = role.home.settings.accounts
        self.database = database
        self.ledger = ledger
        self.credentials = Credentials(database, self.settings.hash_cost)
        self.copies = Copies(role.home, self.credentials)
        self.snapshots = 0
        sink: Sink = ledger
        if self.settings.lag_ms:
            sink = lagging = LaggingSink(ledger, self.settings.lag_ms / 1000)
            role.spawn(lagging.run())
        self.follower = Follower(
            role,
            sink,
            ledger.position(),
            urgent=False,
            after_burst=lambda: None,
            on_lost=lambda: database.store_checkpoint(b""),
        )

    async def login(self, username: str, password: str, peer: str) -> Reply:
        if denied := await self.credentials.denial(username, password, peer):
            return Reply(LoginResult(denied))
        reply = await self.account(username)
        self.snapshots += 1
        if self.settings.reply_delay_ms:
            await asyncio.sleep(self.settings.reply_delay_ms / 1000)
        return reply

    async def account(self, username: str) -> Reply:
        """The snapshot alone, for tools that hold the secret."""
        # An account may be so new that its report is still on its way here.
        deadline_s = time.monotonic() + NEW_ACCOUNT_WAIT_S + self.settings.lag_ms / 1000
        while (account := self.ledger.account_names.get(username.upper())) is None:
            if time.monotonic() > deadline_s:
                raise Refusal(f"the journal has no account {username!r}")
            await asyncio.sleep(NEW_ACCOUNT_POLL_S)
        return Reply(LoginResult(position=self.ledger.position()), snapshot.dump_account(account))

    async def set_passwords(self, plain: dict[str, str], hashed: dict[str, str]) -> Reply:
        await self.copies.push(await self.credentials.store(plain, hashed))
        return Reply()

    async def keep_checkpoint(self) -> None:
        stored_seq = 0
        pause_s = CHECKPOINT_S
        while True:
            await asyncio.sleep(pause_s)
            if self.ledger.seq != stored_seq:
                started_s, seq = time.monotonic(), self.ledger.seq
                try:
                    await asyncio.to_thread(self.database.store_checkpoint, snapshot.dump(self.ledger))
                    stored_seq = seq
                except Refusal as refusal:
                    log.error("cannot write a checkpoint", cause=str(refusal))
                pause_s = max(CHECKPOINT_S, (time.monotonic() - started_s) / CHECKPOINT_SHARE)


async def start(role: Role) -> None:
    settings = role.home.settings.accounts
    metrics = role.serve_metrics(settings.metrics)
    database = Database(role.home.accounts_database)
    ledger = await _starting_ledger(role, database)
    service = AccountService(role, database, ledger)
    credentials = service.credentials
    role.on_stop.callback(credentials.close)
    service.follower.add_metrics(metrics)
    metrics.gauge("sequence", "The last report that this role has applied", lambda: ledger.seq)
    metrics.counter("snapshots", "Snapshots given for logins", lambda: service.snapshots)
    metrics.counter("failed_logins", "Wrong names or passwords", lambda: credentials.failures)
    metrics.counter("throttled_logins", "Logins refused unchecked, after failures", lambda: credentials.throttled)
    await service.copies.pull()
    role.spawn(service.copies.keep_pulling())
    await service.follower.caught_up.wait()
    handlers: dict[str, Handler] = {
        "login": service.login,
        "account": service.account,
        "set_passwords": service.set_passwords,
        "credentials": service.copies.on_pull,
        "merge_credentials": service.copies.on_push,
    }
    await role.serve_calls(settings.listen, ACCOUNTS, handlers)
    role.spawn(service.keep_checkpoint())
    role.spawn(credentials.strengthen())


async def _starting_ledger(role: Role, database: Database) -> Ledger:
    archiver = archiver_client(role.home)
    if state := database.checkpoint():
        ledger = snapshot.load(state)
        if (await fetch_ledger(archiver, partial=True)).seq - ledger.seq < FAR_BEHIND_REPORTS:
            archiver.close()
            return ledger
    return await fetch_ledger(archiver, partial=False)
