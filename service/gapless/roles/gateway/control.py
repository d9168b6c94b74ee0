"""What other roles and tools may ask of a gateway."""

import asyncio
import random
import time
from collections.abc import Callable
from typing import Any

import msgspec

from gapless.domain import changes, snapshot
from gapless.entry import connection as states
from gapless.entry.tenancies import Tenancies
from gapless.errors import Refusal
from gapless.ports.ouch.core import Gateway
from gapless.roles.accounts.client import AccountsClient
from gapless.roles.accounts.protocol import LoginResult
from gapless.roles.gateway.faults import Faults
from gapless.rpc import calls as rpc
from gapless.rpc.calls import Reply
from gapless.runtime.role import Role
from gapless.stream.follower import Follower

GATEWAY = "gateway"
BORROW_POLL_S = 0.002
BORROW_TIMEOUT_S = 5.0


class Control:
    def __init__(self, core: Gateway, flush: Callable[[], None]) -> None:
        self.follower: Follower | None = None
        self.faults = Faults(core, flush)
        self.tenancies: Tenancies | None = None
        self._core = core
        self._flush = flush
        self._answers: dict[int, asyncio.Future[bytes]] = {}

    async def serve(self, role: Role) -> None:
        self._accounts = AccountsClient(role.home)
        handlers: dict[str, Any] = {"withdraw": self.withdraw, "account": self.account, "connections": self.connections}
        if role.home.settings.sandbox:
            handlers["lose_datagrams"] = self.lose_datagrams
            handlers["drop_connection"] = self.faults.drop_connection
            handlers["delay_replies"] = self.faults.delay_replies
        await rpc.serve(role, role.home.settings.gateway.control, GATEWAY, handlers)

    def expect(self, number: int) -> asyncio.Future[bytes]:
        self._answers[number] = asyncio.get_running_loop().create_future()
        return self._answers[number]

    def on_answer(self, number: int, report: bytes) -> None:
        answer = self._answers.pop(number)
        if not answer.done():
            answer.set_result(report)

    async def withdraw(self, transfer: dict[str, Any], name: str) -> Reply:
        """The blob is the answering report. With none, the caller finds the account's owner and tries again."""
        wanted = msgspec.convert(transfer, changes.Transfer)
        if self.tenancies is None:
            return await self._withdraw(wanted)
        reply = await self._accounts.call("account", username=name)
        snapshots = msgspec.convert(reply.result, LoginResult).snapshots(reply.blob, len(self.tenancies.cores))
        tenancy = self.tenancies.borrow(name, snapshots)
        try:
            deadline_s = time.monotonic() + BORROW_TIMEOUT_S
            while not tenancy.is_ready and not tenancy.has_ended and time.monotonic() < deadline_s:
                await asyncio.sleep(BORROW_POLL_S)
            return await self._withdraw(wanted) if tenancy.is_ready else Reply()
        finally:
            tenancy.give_back()

    async def _withdraw(self, transfer: changes.Transfer) -> Reply:
        number = self._core.withdraw(transfer)
        if not number:
            return Reply()
        answer = self.expect(number)
        self._flush()
        return Reply(blob=await answer)

    async def account(self, account: int) -> Reply:
        """The gateway's own state of a logged-in account, as a snapshot."""
        held = self._core.ledger.account(account)
        if held is None:
            raise Refusal(f"account {account} is not logged in at this gateway")
        return Reply({"seq": self._core.ledger.seq}, snapshot.dump_account(held))

    async def connections(self) -> Reply:
        rows = [
            {
                "peer": connection.peer,
                "account": connection.username,
                "logged_in": connection.state >= states.REPLAYING,
                "age_s": (time.monotonic_ns() - int(connection.state_ns)) / 1e9,
                "messages": connection.messages,
                "rejections": connection.rejections,
                "in_flight": connection.in_flight,
                "unsent_bytes": connection.wire.get_write_buffer_size() + len(connection.out),
            }
            for connection in self._core.sessions.all
            if connection.state != states.CLOSED
        ]
        return Reply(rows)

    async def lose_datagrams(self, share: float) -> Reply:
        """Sandbox only: from now on, discards this share of the datagrams that arrive."""
        if self.follower is None:
            raise Refusal("a colocated gateway gets no datagrams")
        self.follower.discard = (lambda: random.random() < share) if share else None
        return Reply()
