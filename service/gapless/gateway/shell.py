"""The gateway's sockets, and its wiring to the engine: over the network, or by function call."""

import asyncio
import secrets
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import msgspec

from gapless.accounts.client import AccountsClient
from gapless.accounts.protocol import LoginResult
from gapless.errors import Refusal
from gapless.gateway import connection as states
from gapless.gateway.colocation import Colocation
from gapless.gateway.connection import Connection
from gapless.gateway.control import Control
from gapless.gateway.core import Gateway
from gapless.gateway.metrics import add_metrics
from gapless.gateway.tenancies import Tenancies
from gapless.ledger import snapshot
from gapless.ledger.ledger import Ledger
from gapless.ledger.states import Position
from gapless.runtime import rpc
from gapless.runtime.log import log
from gapless.runtime.role import RebuildError, Role
from gapless.stream import names
from gapless.stream.command_link import CommandLink
from gapless.stream.follower import Follower, archiver_client, fetch_ledger
from gapless_protocol import codes

if TYPE_CHECKING:
    from gapless.engine.shell import Engine

TIMER_S = 0.1
RETRY_S = 0.1
LEFTOVERS_S = 0.004


class Shell:
    def __init__(self, role: Role, ledger: Ledger) -> None:
        settings = role.home.settings
        self.role = role
        self.core = Gateway(ledger, names.new_source(secrets.randbelow), self, settings.gateway)
        self.core.partition_port_step = settings.partition_port_step
        self.tenancies: Tenancies | None = None
        self.control = Control(self.core, self.flush)
        self.joined = self.control.expect(1)
        self.send_commands: Callable[[], None]
        # With a single connection there is nothing to batch its commands with.
        self.on_lone_data: Callable[[Connection, bytes, Any], None] = self.core.on_data
        self.after_lone_data: Callable[[], None]
        self._accounts = AccountsClient(role.home)
        self._archiver = archiver_client(role.home)
        self._send_scheduled = False
        self.metrics = role.serve_metrics(settings.gateway.metrics)
        add_metrics(self.metrics, self.core)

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
        self.core.flights.time_acks(time.monotonic_ns())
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
        def then(reply: rpc.Reply) -> None:
            self.core.on_located(connection, reply.result["after_seq"], reply.result["sent"])

        params = {"account": account, "session": session, "message": message}
        self.role.spawn(self._ask_archiver(connection, "locate", params, then))

    def fetch_account_page(self, connection: Connection, account: int, after_seq: int, last_seq: int) -> None:
        def then(reply: rpc.Reply) -> None:
            self.core.on_account_page(connection, reply.blob, reply.result["through_seq"])

        params = {"account": account, "after_seq": after_seq, "last_seq": last_seq}
        self.role.spawn(self._ask_archiver(connection, "account_page", params, then))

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
        if self.tenancies is not None:
            self.tenancies.on_timer(time.monotonic_ns())
        self.flush()

    async def _ask_accounts(self, connection: Connection, username: str, password: str) -> None:
        timeout_s = self.role.home.settings.gateway.login_timeout_ms / 1000
        peer = connection.peer.rpartition(":")[0]
        try:
            reply = await self._accounts.call("login", timeout_s, username=username, password=password, peer=peer)
            result = msgspec.convert(reply.result, LoginResult)
            if result.denied:
                self.core.on_refused(connection, codes.NOT_AUTHORIZED, result.denied)
            elif self.tenancies is None:
                self.core.on_snapshot(connection, result.position, reply.blob)
            else:
                self.tenancies.admit(self.core, connection, result.snapshots(reply.blob, len(self.tenancies.cores)))
        except Refusal as refusal:
            log.warning("account service failed", cause=str(refusal))
            self.core.on_refused(connection, codes.SESSION_UNAVAILABLE, "the account service is not available")
        except (msgspec.DecodeError, snapshot.SnapshotError) as error:
            self._refuse_bad_reply(connection, error)
        self.flush()

    def _refuse_bad_reply(self, connection: Connection, error: Exception) -> None:
        self.core.on_refused(connection, codes.SESSION_UNAVAILABLE, f"the account service's reply is bad: {error}")

    async def _ask_archiver(
        self, connection: Connection, method: str, params: dict[str, Any], then: Callable[[rpc.Reply], None]
    ) -> None:
        while connection.state != states.CLOSED:
            try:
                then(await self._archiver.call(method, **params))
            except rpc.UnreachableError:
                await asyncio.sleep(RETRY_S)
                continue
            except Refusal as refusal:
                log.error("archiver refused", cause=str(refusal))
                self.core.on_refused(connection, codes.SESSION_UNAVAILABLE, "the messages asked for cannot be read")
            self.flush()
            return


class _Client(asyncio.Protocol):
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._core = shell.core
        self._connections = shell.core.sessions.all

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        host, port = transport.get_extra_info("peername") or ("gone", 0)
        wire = cast(asyncio.Transport, transport)
        self._connection = self._core.connect(wire, f"{host}:{port}", time.monotonic_ns())
        self._shell.control.faults.watch(self._connection)

    def data_received(self, data: bytes) -> None:
        try:
            if len(self._connections) == 1:
                self._shell.on_lone_data(self._connection, data, time.monotonic_ns())
                self._shell.after_lone_data()
            else:
                self._core.on_data(self._connection, data, time.monotonic_ns())
                self._shell.send_soon()
        except Exception as error:
            self._shell.role.stop(error)

    def resume_writing(self) -> None:
        self._core.on_writable(self._connection)
        self._shell.role.loop.call_soon(self._shell.flush)

    def connection_lost(self, exc: Exception | None) -> None:
        self._core.on_closed(self._connection)
        self._shell.send_soon()


async def start(role: Role) -> None:
    if role.home.settings.topology == "colocated":
        raise Refusal("the topology is colocated, so `gapless engine` runs the gateway too")
    shells = [await _linked_shell(view) for view in role.each_partition()]
    if len(shells) > 1:
        tenancies = shells[0].control.tenancies = Tenancies([shell.core for shell in shells])

        def flush_all() -> None:
            for shell in shells:
                role.loop.call_soon(shell.flush)

        tenancies.on_work = flush_all
        for shell in shells:
            shell.tenancies = tenancies
    for shell in shells:
        await shell.join()
    for shell in shells:
        await shell.open()
    if role.home.settings.busy_poll:
        role.busy_poll()


async def _linked_shell(role: Role) -> Shell:
    ledger = await fetch_ledger(archiver_client(role.home), partial=True)
    if ledger.partitions > role.home.settings.partitions:
        raise Refusal(f"the exchange has {ledger.partitions} partitions; set partitions to that")
    shell = Shell(role, ledger)
    link = CommandLink(role.home, shell.core.outbox, ledger.position)
    shell.send_commands = shell.after_lone_data = link.flush
    follower = Follower(role, shell.core, ledger.position(), urgent=True, after_burst=shell.flush)
    follower.add_metrics(shell.metrics)
    shell.control.follower = follower
    link.on_linked = follower.seek_engine
    role.checks.append(link.why_not_ready)

    async def keep_linked() -> None:
        raise RebuildError(await link.run())

    role.spawn(keep_linked())
    return shell


async def start_colocated(role: Role, engine: "Engine") -> None:
    engine.commit()
    shell = Shell(role, snapshot.load(snapshot.dump_venue(engine.ledger), partial=True))
    core, outbox, sequencer = shell.core, shell.core.outbox, engine.sequencer
    shell.metrics.counter("stream_gaps", "Holes in the report stream; a colocated gateway has none", lambda: 0)

    pair = Colocation(core, sequencer, time.monotonic_ns, engine.commit_times)

    def follow_wall_clock() -> None:
        pair.wall_offset_ns = time.time_ns() - time.monotonic_ns()

    def after_answers() -> None:
        now_ns = time.monotonic_ns()
        core.flights.time_acks(now_ns)
        if reports := pair.take_due(now_ns):
            engine.broadcast.publish(reports, core.ledger.seq, now_ns)
        sequencer.writer.touch_ahead()
        if outbox.last_number > outbox.taken_number:
            shell.send_soon()

    def run() -> None:
        pair.run(time.monotonic_ns())
        after_answers()

    def publish_leftovers() -> None:
        if pair.unpublished:
            after_answers()

    follow_wall_clock()
    role.every(TIMER_S, follow_wall_clock)
    role.every(LEFTOVERS_S, publish_leftovers)
    shell.on_lone_data, shell.after_lone_data = pair.on_data, after_answers
    shell.send_commands = engine.release = run
    sequencer.link_opened(core.source)
    await shell.join()
    await shell.open()
