"""The gateway's sockets to clients, the account service and the archiver. A subclass links it to the engine."""

import asyncio
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import cast

from gapless.domain import snapshot
from gapless.domain.ledger import Ledger
from gapless.domain.states import Position
from gapless.entry import connection as states
from gapless.entry.connection import Connection
from gapless.errors import Refusal
from gapless.ports.ouch.core import Gateway
from gapless.roles.gateway.control import Control
from gapless.roles.gateway.metrics import add_metrics
from gapless.rpc.accounts import AccountsClient, Login
from gapless.rpc.archiver import AccountPage, GetAccountPage, Locate, Location, archiver_client
from gapless.rpc.call import BadReplyError, Call, Reply, UnreachableError
from gapless.runtime.log import log
from gapless.runtime.role import RebuildError, Role
from gapless.stream import names
from gapless_protocol import codes

TIMER_S = 0.1
RETRY_S = 0.1


class Server(ABC):
    def __init__(self, role: Role, ledger: Ledger) -> None:
        settings = role.home.settings
        self.role = role
        ledger.reserve_orders(settings.reserve_orders)
        self.core = Gateway(ledger, names.new_source(secrets.randbelow), self, settings.gateway)
        self.core.partition_port_step = settings.partition_port_step
        self.control = Control(self.core, self.flush)
        self.joined = self.control.expect(1)
        self._accounts = AccountsClient(role.home)
        self._archiver = archiver_client(role.home)
        self._send_scheduled = False
        self.metrics = role.serve_metrics(settings.gateway.metrics)
        add_metrics(self.metrics, self.core)

    @abstractmethod
    def send_commands(self) -> None: ...

    @abstractmethod
    def lone_reader(self) -> Callable[[Connection, bytes], None]:
        """What takes the data of the only connection, and sends its commands at once: no others can join them."""

    async def join(self) -> None:
        self.flush()
        await self.joined

    async def open(self) -> None:
        role, settings = self.role, self.role.home.settings.gateway
        tls = role.tls(settings.tls_certificate, settings.tls_key)
        await self.control.serve(role)
        await role.listen(settings.listen, lambda: _Client(self), tls)
        role.every(TIMER_S, self._on_timer)

    def flush(self) -> None:
        self.core.flush(time.monotonic_ns())
        self.send_commands()

    def send_soon(self) -> None:
        """After whatever else has arrived, so that one batch carries it all."""
        if not self._send_scheduled:
            self._send_scheduled = True
            self.role.loop.call_soon(self._send)

    def ask_accounts(self, connection: Connection, username: str, password: str) -> None:
        self.role.spawn(self._ask_accounts(connection, username, password))

    def load_later(self, connection: Connection, position: Position, state: bytes, at: int) -> None:
        def load() -> None:
            try:
                self.core.on_snapshot(connection, position, state, at)
            except snapshot.SnapshotError as error:
                self._refuse_bad_reply(connection, error)
            self.flush()

        self.role.loop.call_soon(load)

    def locate(self, connection: Connection, account: int, session: str, message: int) -> None:
        def then(found: Location) -> None:
            self.core.on_located(connection, found.after_seq, found.sent)

        self.role.spawn(self._ask_archiver(connection, Locate(account, session, message), then))

    def fetch_account_page(self, connection: Connection, account: int, after_seq: int, last_seq: int) -> None:
        def then(page: AccountPage) -> None:
            self.core.on_account_page(connection, page.blob, page.through_seq)

        self.role.spawn(self._ask_archiver(connection, GetAccountPage(account, after_seq, last_seq), then))

    def answered(self, number: int, report: bytes) -> None:
        self.control.on_answer(number, report)

    def log(self, event: str, connection: Connection, cause: str) -> None:
        log.warning(event, peer=connection.peer, account=connection.username, cause=cause)

    def _send(self) -> None:
        self._send_scheduled = False
        self.send_commands()

    def _on_timer(self) -> None:
        if self.core.ledger.partitions > self.role.home.settings.partitions:
            raise RebuildError("the exchange has gained partitions")
        self.core.on_timer(time.monotonic_ns())
        if self.control.tenancies is not None:
            self.control.tenancies.on_timer(time.monotonic_ns())
        self.flush()

    async def _ask_accounts(self, connection: Connection, username: str, password: str) -> None:
        timeout_s = self.role.home.settings.gateway.login_timeout_ms / 1000
        peer = connection.peer.rpartition(":")[0]
        try:
            result = await self._accounts.call(Login(username, password, peer), timeout_s)
            if result.denied:
                self.core.on_refused(connection, codes.NOT_AUTHORIZED, result.denied)
            elif (tenancies := self.control.tenancies) is None:
                self.core.on_snapshot(connection, result.position, result.blob)
            else:
                tenancies.admit(self.core, connection, result.snapshots(len(tenancies.cores)))
        except (BadReplyError, snapshot.SnapshotError) as error:
            self._refuse_bad_reply(connection, error)
        except Refusal as refusal:
            log.warning("account service failed", cause=str(refusal))
            self.core.on_refused(connection, codes.SESSION_UNAVAILABLE, "the account service is not available")
        self.flush()

    def _refuse_bad_reply(self, connection: Connection, error: Exception) -> None:
        self.core.on_refused(connection, codes.SESSION_UNAVAILABLE, f"the account service's reply is bad: {error}")

    async def _ask_archiver(self, connection: Connection, call: Call[Reply], then: Callable[[Reply], None]) -> None:
        while connection.state != states.CLOSED:
            try:
                then(await self._archiver.call(call))
            except UnreachableError:
                await asyncio.sleep(RETRY_S)
                continue
            except Refusal as refusal:
                log.error("archiver refused", cause=str(refusal))
                self.core.on_refused(connection, codes.SESSION_UNAVAILABLE, "the messages asked for cannot be read")
            self.flush()
            return


class _Client(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self._server = server
        self._core = server.core
        self._connections = server.core.sessions.all
        self._read_alone = server.lone_reader()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        host, port = transport.get_extra_info("peername") or ("gone", 0)
        wire = cast(asyncio.Transport, transport)
        self._connection = self._core.connect(wire, f"{host}:{port}", time.monotonic_ns())
        self._server.control.faults.watch(self._connection)

    def data_received(self, data: bytes) -> None:
        try:
            if len(self._connections) == 1:
                self._read_alone(self._connection, data)
            else:
                self._core.on_data(self._connection, data, time.monotonic_ns())
                self._server.send_soon()
        except Exception as error:
            self._server.role.stop(error)

    def resume_writing(self) -> None:
        self._core.on_writable(self._connection)
        self._server.role.loop.call_soon(self._server.flush)

    def connection_lost(self, exc: Exception | None) -> None:
        self._core.on_closed(self._connection)
        self._server.send_soon()
