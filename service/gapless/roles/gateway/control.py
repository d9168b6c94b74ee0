"""What other roles and tools may ask of a gateway."""

import asyncio
import random
import time
from collections.abc import Callable

from gapless.domain import changes, snapshot
from gapless.entry import connection as states
from gapless.entry.tenancies import Tenancies
from gapless.errors import Refusal
from gapless.ports.ouch.core import Gateway
from gapless.roles.gateway.faults import Faults
from gapless.rpc.accounts import AccountsClient, GetAccount
from gapless.rpc.call import WithBlob
from gapless.rpc.gateway import GATEWAY as GATEWAY
from gapless.rpc.gateway import (
    ConnectionInfo,
    DelayReplies,
    DropConnection,
    GetHeldAccount,
    HeldAccount,
    ListConnections,
    LoseDatagrams,
    Withdraw,
)
from gapless.rpc.server import Handlers, serve
from gapless.runtime.role import Role
from gapless.stream.follower import Follower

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
        handlers: Handlers = {Withdraw: self.withdraw, GetHeldAccount: self.account, ListConnections: self.connections}
        if role.home.settings.sandbox:
            handlers = {
                **handlers,
                LoseDatagrams: self.lose_datagrams,
                DropConnection: self.faults.drop_connection,
                DelayReplies: self.faults.delay_replies,
            }
        await serve(role, role.home.settings.gateway.control, GATEWAY, handlers)

    def expect(self, number: int) -> asyncio.Future[bytes]:
        self._answers[number] = asyncio.get_running_loop().create_future()
        return self._answers[number]

    def on_answer(self, number: int, report: bytes) -> None:
        answer = self._answers.pop(number)
        if not answer.done():
            answer.set_result(report)

    async def withdraw(self, call: Withdraw) -> WithBlob:
        if self.tenancies is None:
            return await self._withdraw(call.transfer)
        account = await self._accounts.call(GetAccount(call.name))
        tenancy = self.tenancies.borrow(call.name, account.snapshots(len(self.tenancies.cores)))
        try:
            deadline_s = time.monotonic() + BORROW_TIMEOUT_S
            while not tenancy.is_ready and not tenancy.has_ended and time.monotonic() < deadline_s:
                await asyncio.sleep(BORROW_POLL_S)
            return await self._withdraw(call.transfer) if tenancy.is_ready else WithBlob()
        finally:
            tenancy.give_back()

    async def _withdraw(self, transfer: changes.Transfer) -> WithBlob:
        number = self._core.withdraw(transfer)
        if not number:
            return WithBlob()
        answer = self.expect(number)
        self._flush()
        return WithBlob(blob=await answer)

    def account(self, call: GetHeldAccount) -> HeldAccount:
        held = self._core.ledger.account(call.account)
        if held is None:
            raise Refusal(f"account {call.account} is not logged in at this gateway")
        return HeldAccount(self._core.ledger.seq, blob=snapshot.dump_account(held))

    def connections(self, _: ListConnections) -> list[ConnectionInfo]:
        return [
            ConnectionInfo(
                peer=connection.peer,
                account=connection.username,
                logged_in=connection.state >= states.REPLAYING,
                age_s=(time.monotonic_ns() - int(connection.state_ns)) / 1e9,
                messages=connection.messages,
                rejections=connection.rejections,
                in_flight=connection.in_flight,
                unsent_bytes=connection.wire.get_write_buffer_size() + len(connection.out),
            )
            for connection in self._core.sessions.all
            if connection.state != states.CLOSED
        ]

    def lose_datagrams(self, call: LoseDatagrams) -> None:
        if self.follower is None:
            raise Refusal("a colocated gateway gets no datagrams")
        self.follower.discard = (lambda: random.random() < call.share) if call.share else None
