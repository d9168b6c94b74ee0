"""What other roles and tools may ask of a gateway."""

import asyncio
import random
import time

from gapless.domain import snapshot
from gapless.domain.changes import Refused
from gapless.entry import session as states
from gapless.entry.gateway import Gateway
from gapless.entry.services import Snapshots
from gapless.errors import Refusal
from gapless.ports.ouch.port import OuchPort
from gapless.roles.gateway.faults import Faults
from gapless.roles.gateway.web_links import WebLinks
from gapless.rpc import web_link
from gapless.rpc.accounts import AccountsClient, GetAccount
from gapless.rpc.call import WithBlob
from gapless.rpc.gateway import (
    GATEWAY,
    BustOutcome,
    CheckBust,
    ConnectionInfo,
    DelayReplies,
    DropConnection,
    GetHeldAccount,
    HeldAccount,
    IsLoggedIn,
    ListConnections,
    LoggedIn,
    LoseDatagrams,
    Withdraw,
)
from gapless.rpc.server import Handlers, serve
from gapless.runtime.role import Role
from gapless.stream.follower import Follower


class Control:
    def __init__(self, gateway: Gateway, port: OuchPort, accounts: AccountsClient, follower: Follower | None) -> None:
        self._web = WebLinks(gateway, lambda account: round(self.faults.delay_s(account) * 1000))
        self.faults: Faults = Faults(port.connections, self._web.all)
        self._gateway = gateway
        self._port = port
        self._ledger, self._young_orders = port.partition.ledger, port.partition.young_orders
        self._accounts = accounts
        self._follower = follower

    async def serve(self, role: Role) -> None:
        handlers: Handlers = {
            Withdraw: self.withdraw,
            CheckBust: self.check_bust,
            GetHeldAccount: self.account,
            IsLoggedIn: lambda call: LoggedIn(self._gateway.is_logged_in(call.account, call.key)),
            ListConnections: self.connections,
        }
        if role.home.settings.sandbox:
            handlers = {
                **handlers,
                LoseDatagrams: self.lose_datagrams,
                DropConnection: self.faults.drop_connection,
                DelayReplies: self.faults.delay_replies,
            }
        await serve(role, role.home.settings.gateway.control, GATEWAY, handlers, {web_link.HELLO: self._web.take})

    async def withdraw(self, call: Withdraw) -> WithBlob:
        snapshots = await self._snapshots(call.name)
        answer: asyncio.Queue[bytes] = asyncio.Queue()
        self._gateway.withdraw(call.transfer, snapshots, answer.put_nowait)
        return WithBlob(blob=await answer.get())

    async def check_bust(self, call: CheckBust) -> BustOutcome:
        payers = {number: await self._snapshots(name) for number, name in call.payers}
        answer: asyncio.Queue[Refused | None] = asyncio.Queue()
        self._gateway.bust(self._port.partition, call.bust, payers, answer.put_nowait)
        return BustOutcome(await answer.get())

    async def _snapshots(self, name: str) -> Snapshots:
        """A lone engine checks the funds of an account that no gateway has, so only several call for a new lease."""
        partitions = len(self._gateway.partitions)
        return await (await self._accounts.call(GetAccount(name))).snapshots(partitions) if partitions > 1 else []

    def account(self, call: GetHeldAccount) -> HeldAccount:
        held = self._young_orders.build_all().account(call.account)
        if held is None:
            raise Refusal(f"account {call.account} is not logged in at this gateway")
        return HeldAccount(self._ledger.seq, blob=snapshot.dump_account(held))

    def connections(self, _: ListConnections) -> list[ConnectionInfo]:
        return self._socket_connections() + self._web_sessions()

    def _web_sessions(self) -> list[ConnectionInfo]:
        return [
            ConnectionInfo(
                peer=session.peer,
                account=session.account_name,
                protocol=session.key_kind,
                logged_in=True,
                age_s=(time.monotonic_ns() - int(session.login_ns)) / 1e9,
                messages=session.messages,
                rejections=session.rejections,
                in_flight=session.in_flight,
                unsent_bytes=0,
                throttled=session.partition.throttle.cause(session),
            )
            for link in self._web.all
            for session in link.open_sessions()
        ]

    def _socket_connections(self) -> list[ConnectionInfo]:
        return [
            ConnectionInfo(
                peer=connection.peer,
                account=connection.shown_name(),
                protocol=connection.key_kind,
                logged_in=connection.state == states.OPEN,
                age_s=(time.monotonic_ns() - int(connection.login_ns or connection.since_ns)) / 1e9,
                messages=connection.messages,
                rejections=connection.rejections,
                in_flight=connection.in_flight,
                unsent_bytes=connection.unsent_bytes(),
                throttled=self._port.partition.throttle.cause(connection) if connection.state == states.OPEN else "",
            )
            for connection in self._port.connections.all
            if connection.state != states.CLOSED
        ]

    def lose_datagrams(self, call: LoseDatagrams) -> None:
        if self._follower is None:
            raise Refusal("a colocated gateway gets no datagrams")
        self._follower.discard = (lambda: random.random() < call.share) if call.share else None
