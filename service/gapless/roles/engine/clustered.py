"""The process of an engine in a cluster: sockets, tasks and metrics around a node."""

import asyncio
import contextlib
import secrets
from collections.abc import Coroutine, Iterator
from typing import Any

from gapless.cluster.election import StepDownError
from gapless.cluster.etcd import Etcd
from gapless.cluster.host import OnMessage, PeerLink, Timing
from gapless.cluster.link import MessageLink, TcpNetwork
from gapless.cluster.node import Node
from gapless.engine import startup
from gapless.engine.replication.messages import Message
from gapless.engine.replication.records import Leader
from gapless.engine.replication.replica import JournalChangedError, Replica
from gapless.engine.replication.replicator import Replicator
from gapless.journal import storage
from gapless.roles.engine import disk_watch, shell
from gapless.runtime.log import log
from gapless.runtime.role import RebuildError, Role


class ClusteredEngine(TcpNetwork):
    def __init__(self, role: Role) -> None:
        super().__init__(role.home.secret)
        settings = role.home.settings
        self.role = role
        self.log = log
        self.metrics = role.serve_metrics(settings.engine.metrics)
        self.settled = asyncio.Event()  # it leads or follows, or has learnt why it does neither
        self._woken = asyncio.Event()
        etcd = Etcd(role.home)
        role.on_stop.push_async_callback(etcd.aclose)
        with shell.journal_errors():
            self.replica = Replica(shell.lock_journal(role), settings.engine.segment_kb * 1024, shell.warn)
        me = Leader(settings.cluster.listen, settings.engine.listen, settings.archiver.listen, settings.admin.listen)
        self.node = node = Node(
            self, etcd, me.signed(role.home.secret), secrets.token_hex(8), self.replica, Timing.of(settings.cluster)
        )
        self.children = shell.Children(role, self.metrics)
        self._add_metrics()
        role.checks.append(lambda: "" if node.leadership is not None or node.is_in_sync else node.why_idle)

    async def run(self) -> None:
        role, replica, settings = self.role, self.replica, self.role.home.settings.cluster
        await role.listen_for_roles(
            settings.listen, lambda: MessageLink(role.home.secret, self._guarded(self.node.on_request))
        )
        measuring = role.spawn(self._measure_room())
        await self.node.stand_by()
        measuring.cancel()
        how = shell.how_to_start(role, shell.new_syncer(role, lambda: engine))
        sequencer = startup.open_term(replica.ledger, replica.writer, how, shell.warn)
        log.info("elected", seq=sequencer.ledger.seq, term=sequencer.ledger.position().term)
        output = shell.Output(role, sequencer, self.metrics)
        replicator = Replicator(sequencer, output.publish, settings.without_standby == "disk")
        engine: shell.Engine = shell.Engine(
            role, sequencer, self.metrics, output, replicator.commit, standby_room=replicator.standby_room
        )
        leadership = self.node.lead(replicator, engine.stop_taking_commands)
        await engine.open()
        role.on_stop.push_async_callback(leadership.resign)
        replica.writer.marks[storage.LEADING] = 1
        self.on_settled()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        async def guarded() -> None:
            with self._ending_on_error():
                await work

        self.role.spawn(guarded())

    async def connect(self, name: str, on_message: OnMessage, opening: Message) -> MessageLink | None:
        return await super().connect(name, self._guarded(on_message), opening)

    async def sleep_until_woken(self, longest_s: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._woken.wait(), longest_s)
        self._woken.clear()

    def wake(self) -> None:
        self._woken.set()

    def on_settled(self) -> None:
        if self.node.leadership is not None or self.replica.is_confirmed:
            self.children.start()
        self.settled.set()

    async def _measure_room(self) -> None:
        while True:
            self.replica.room = disk_watch.measure(self.role.home.journal, self.replica.writer)
            await asyncio.sleep(disk_watch.LOOK_NS / 1e9)

    def _guarded(self, on_message: OnMessage) -> OnMessage:
        def guarded(link: PeerLink, message: Message) -> None:
            try:
                with self._ending_on_error():
                    on_message(link, message)
            except RebuildError as error:
                link.abort()
                self.role.stop(error)

        return guarded

    @contextlib.contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            with shell.journal_errors():
                yield
        except (JournalChangedError, StepDownError) as error:
            raise RebuildError(str(error)) from None

    def _add_metrics(self) -> None:
        node, replica = self.node, self.replica

        def has_standby() -> bool:
            return node.is_in_sync if node.leadership is None else bool(node.leadership.recorded)

        def unreleased() -> int:
            return max(replica.ledger.seq - replica.writer.marks[storage.COMMITTED], 0)

        def standby_free_bytes() -> int:
            room = node.leadership and node.leadership.replicator.standby_room()
            return room[0] if room else -1

        gauge = self.metrics.gauge
        gauge("cluster_standby_free_bytes", "Free space on the standby's disk, or -1", standby_free_bytes)
        gauge("cluster_leader", "Whether this engine leads", lambda: node.leadership is not None)
        gauge("cluster_in_sync", "Whether this engine has, or is, a standby in sync", has_standby)
        gauge("cluster_spare", "Whether this engine waits to become the standby", lambda: not node.why_idle)
        self.metrics.counter("cluster_written_bytes", "Bytes appended here", lambda: replica.writer.written_bytes)
        gauge("cluster_sequence", "The last report in this engine's journal", lambda: replica.ledger.seq)
        gauge("cluster_unreleased_reports", "Journaled reports that may not leave yet", unreleased)


async def start(role: Role) -> None:
    engine = ClusteredEngine(role)
    engine.spawn(engine.run())
    await engine.settled.wait()
    if engine.children.is_started:
        await engine.children.ready.wait()
    role.serve_orders()
