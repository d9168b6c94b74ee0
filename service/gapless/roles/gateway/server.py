"""The gateway's sockets to clients, the account service and the archiver. A subclass links it to the engine."""

import asyncio
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import cast

from gapless.domain.ledger import Ledger
from gapless.entry.connections import Connection
from gapless.entry.fast_forward import bad_reply
from gapless.entry.gateway import Gateway
from gapless.entry.partition import Partition
from gapless.entry.services import Reader, Snapshots
from gapless.entry.session import Ending, Session
from gapless.errors import Refusal
from gapless.ports.fix.port import FixPort
from gapless.ports.ouch.port import OuchPort
from gapless.roles.gateway.clients import Client, Clients
from gapless.roles.gateway.control import Control
from gapless.roles.gateway.faults import Faults
from gapless.roles.gateway.fix_feeds import keep_feeds
from gapless.roles.gateway.logins import LoginQueue
from gapless.roles.gateway.metrics import add_metrics
from gapless.roles.gateway.snapshots import SnapshotSource
from gapless.rpc.accounts import AccountsClient
from gapless.rpc.archiver import GetAccountPage, Locate, archiver_client
from gapless.rpc.call import BadReplyError, Call, Reply, UnreachableError
from gapless.runtime.log import log
from gapless.runtime.role import RebuildError, Role
from gapless.runtime.shared_memory import SharedMemoryServer
from gapless.stream import names
from gapless.stream.follower import Follower
from gapless_protocol.soup_server import Transport

TIMER_S = 0.1
RETRY_S = 0.1


class Server(ABC):
    def __init__(self, role: Role, ledger: Ledger) -> None:
        settings = role.home.settings
        self.role = role
        ledger.reserve_orders(settings.reserve_orders)
        self._joined = asyncio.Event()
        source = names.new_source(secrets.randbelow)
        self.core = Partition(ledger, source, self, settings.gateway, lambda answer: self._joined.set())
        self._accounts = AccountsClient(role.home)
        self._snapshots = SnapshotSource(role, self._accounts)
        self.logins = LoginQueue()
        self._archiver = archiver_client(role.home)
        self._send_scheduled = False
        self.metrics = role.serve_metrics(settings.gateway.metrics)

    @abstractmethod
    def send_commands(self) -> None: ...

    @abstractmethod
    def lone_reader(self) -> Callable[[Connection, bytes], None]:
        """What takes a connection's data, and sends its commands at once, in a batch of their own."""

    async def join(self) -> None:
        self.flush()
        await self._joined.wait()

    async def serve(self, gateway: Gateway, follower: Follower | None) -> None:
        role, settings = self.role, self.role.home.settings
        port = OuchPort(gateway, self.core, settings.partition_port_step)
        add_metrics(self.metrics, port, self.logins)
        tls = role.tls(settings.gateway.tls_certificate, settings.gateway.tls_key)
        control = Control(gateway, port, self._accounts, follower)
        await control.serve(role)
        shared_memory = SharedMemoryServer(role, self.metrics, settings.busy_poll)
        is_colocated = settings.topology == "colocated"
        clients = Clients(
            port.connections,
            shared_memory.transports,
            self.lone_reader(),
            role.stop,
            polls_sockets=settings.busy_poll and is_colocated and tls is None,
            answers_at_once=is_colocated and settings.ack == "memory",
        )
        role.pollers.append(clients.poll)
        new_client = partial(_new_client, clients, control.faults, port)
        await role.listen(settings.gateway.listen, new_client, tls)
        shared_memory.listen(settings.gateway.listen, new_client)
        if settings.fix.enabled and self.core is gateway.partitions[0]:
            wanted = asyncio.Event()
            fix = FixPort(port.connections, time.time_ns, wanted.set if settings.feed.enabled else None)
            role.spawn(keep_feeds(role, fix.requests.market_data, wanted))
            await role.listen(settings.fix.listen, partial(_new_client, clients, control.faults, fix), tls)
        role.every(TIMER_S, lambda: self._on_timer(gateway, clients))

    def flush(self) -> None:
        self.core.flush(time.monotonic_ns())
        self.send_commands()

    def send_soon(self) -> None:
        """After whatever else has arrived, so that one batch carries it all."""
        if not self._send_scheduled:
            self._send_scheduled = True
            self.role.loop.call_soon(self._send)

    def call_soon(self, work: Callable[[], None]) -> None:
        self.role.loop.call_soon(work)
        self.role.loop.call_soon(self.flush)

    def authenticate(
        self, session: Session, password: str, admit: Callable[[Snapshots], None], refuse: Callable[[Ending, str], None]
    ) -> None:
        async def ask() -> None:
            settings = self.role.home.settings
            host = session.peer.rpartition(":")[0]
            call = partial(self._snapshots.log_in, session, password, host)
            try:
                if (result := await self.logins.ask(session, host, call)) is None:
                    return
                if result.denied:
                    refuse(Ending.DENIED, result.denied)
                else:
                    admit(await result.snapshots(settings.partitions))
                    self.logins.charge_account(session)
                    by_key = (
                        {} if session.shown_name().upper() == session.username.upper() else {"key": session.username}
                    )
                    log.record("login", peer=session.peer, account=session.shown_name(), **by_key)
            except BadReplyError as error:
                refuse(Ending.UNAVAILABLE, bad_reply(error))
            except Refusal as refusal:
                log.warning("account service failed", cause=str(refusal))
                refuse(Ending.UNAVAILABLE, "the account service is not available")
            self.flush()

        self.role.spawn(ask())

    def locate(
        self, reader: Reader, account: int, session: str, message: int, then: Callable[[int, int], None]
    ) -> None:
        call = Locate(account, session, message)
        self.role.spawn(self._ask_archiver(reader, call, lambda found: then(found.after_seq, found.sent)))

    def fetch_account_page(self, reader: Reader, account: int, after_seq: int, last_seq: int) -> None:
        call = GetAccountPage(account, after_seq, last_seq)
        self.role.spawn(self._ask_archiver(reader, call, lambda page: reader.on_page(page.blob, page.through_seq)))

    def log(self, event: str, peer: str, account: str, cause: str) -> None:
        log.warning(event, peer=peer, account=account, cause=cause)

    def _send(self) -> None:
        self._send_scheduled = False
        self.send_commands()

    def _on_timer(self, gateway: Gateway, clients: Clients) -> None:
        if self.core.ledger.partitions > self.role.home.settings.partitions:
            raise RebuildError("the exchange has gained partitions")
        self.core.on_timer(time.monotonic_ns())
        gateway.on_timer(time.monotonic_ns())
        clients.on_timer(time.monotonic_ns())
        self.flush()

    async def _ask_archiver(self, reader: Reader, call: Call[Reply], then: Callable[[Reply], None]) -> None:
        while reader.is_waiting():
            try:
                then(await self._archiver.call(call))
            except UnreachableError:
                await asyncio.sleep(RETRY_S)
                continue
            except Refusal as refusal:
                log.error("archiver refused", cause=str(refusal))
                reader.on_unreadable()
            self.flush()
            return


def _new_client(clients: Clients, faults: Faults, port: OuchPort | FixPort) -> asyncio.Protocol:
    def connect(transport: Transport, peer: str) -> Connection:
        connection = port.connect(transport, peer, time.monotonic_ns())
        faults.watch(connection)
        return connection

    return cast(asyncio.Protocol, Client(clients, connect))
