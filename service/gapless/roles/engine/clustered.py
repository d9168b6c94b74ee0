"""An engine of a cluster. It starts as a standby, and leads once it is elected."""

import asyncio
import contextlib

from gapless.cluster.election import Election
from gapless.cluster.etcd import EtcdError
from gapless.cluster.link import MessageLink
from gapless.config.fields import reach
from gapless.engine import startup
from gapless.engine.replication import messages
from gapless.engine.replication.replica import JournalChangedError, Replica
from gapless.engine.replication.shipper import HAS_STANDBY, Shipper
from gapless.journal import storage
from gapless.roles.engine import shell as engine_shell
from gapless.roles.engine.leading import Leadership
from gapless.runtime.log import log
from gapless.runtime.role import RebuildError, Role

CALM_LOOK_S = 0.05
CONNECT_TIMEOUT_S = 0.5
DECLINED_PAUSE_S = 1.0
SILENT_LOOKS = 600


class Node:
    def __init__(self, role: Role) -> None:
        settings = role.home.settings
        self.role = role
        self.metrics = role.serve_metrics(settings.engine.metrics)
        self.election = Election(role.home)
        role.on_stop.push_async_callback(self.election.etcd.aclose)
        with engine_shell.journal_errors():
            self.replica = Replica(
                engine_shell.lock_journal(role), settings.engine.segment_kb * 1024, engine_shell.warn
            )
        self.archiver = engine_shell.ArchiverChild(role, self.metrics)
        self.leadership: Leadership | None = None
        self.useful = asyncio.Event()  # it leads or follows, or has learnt why it does neither
        self._is_in_sync = False
        self._why_idle = "no leader has answered"  # empty for a spare, which has nothing to do
        self._link: MessageLink | None = None
        self._followed = ""
        self._silent_looks = 0
        self._retry_s = 0.0
        self._hurry = asyncio.Event()
        self._add_metrics()
        role.checks.append(lambda: "" if self.leadership is not None or self._is_in_sync else self._why_idle)

    async def run(self) -> None:
        try:
            await self._stand_by()
        except JournalChangedError as error:
            raise RebuildError(str(error)) from None
        await self._lead()

    async def _stand_by(self) -> None:
        election = self.election
        while True:
            self._hurry.clear()
            try:
                state = await election.look()
                if election.has_won(state):
                    return
                self._is_in_sync = state.custody is not None and state.custody.standby == election.me.name
                if state.leader is not None and state.leader.name != election.me.name:
                    await self._follow(state.leader.name)
                elif reason := self.replica.why_not_eligible(election.me.name, state.custody):
                    log.error("no leader, and this engine may not lead", cause=reason)
                    self._why_idle = f"no leader, and this engine may not lead: {reason}"
                    self.useful.set()
                    await asyncio.sleep(DECLINED_PAUSE_S)
                else:
                    await election.campaign(state, self.replica.ledger.position())
                    continue
            except EtcdError as error:
                log.error("cannot see who leads", cause=str(error))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), CALM_LOOK_S)

    async def _follow(self, leader: str) -> None:
        self._silent_looks += 1
        if self._link is not None and not self._link.closed.done():
            if leader == self._followed and self._silent_looks < SILENT_LOOKS:
                return
            self._link.transport.abort()
        if self.role.loop.time() < self._retry_s:
            return
        self._followed, self._silent_looks = leader, 0
        follow = self.replica.follow(self.election.me.name)
        with contextlib.suppress(OSError):
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                _, self._link = await self.role.loop.create_connection(
                    lambda: MessageLink(self.role.home.secret, self._on_message, follow), *reach(leader)
                )

    def _on_message(self, link: MessageLink, message: messages.Message) -> None:
        self._silent_looks = 0
        try:
            with engine_shell.journal_errors():
                self._take(link, message)
        except JournalChangedError as error:
            link.close("the journal changed")
            self.role.stop(RebuildError(str(error)))

    def _take(self, link: MessageLink, message: messages.Message) -> None:
        if isinstance(message, messages.Records):
            self._why_idle = "the standby is not in sync"
            link.tell(self.replica.on_records(message))
            if self.replica.is_confirmed:
                self.archiver.start()
                self.useful.set()
        elif isinstance(message, messages.Seed):
            log.info("copying the leader's journal", first_seq=message.first_seq, checkpoint=message.checkpoint_seq)
            self.replica.on_seed(message)
        elif isinstance(message, messages.Cut):
            self.replica.on_cut(message)
        elif isinstance(message, messages.HandOver):
            self._hurry.set()
        elif isinstance(message, messages.Declined):
            if not self._retry_s:
                log.warning("not following the leader", cause=message.reason)
            self._retry_s = self.role.loop.time() + DECLINED_PAUSE_S
            self._why_idle = "" if message.reason.endswith(HAS_STANDBY) else message.reason
            self.useful.set()

    async def _lead(self) -> None:
        # From here on the old leader gets no word that we have its records, so it can release nothing more.
        if self._link is not None:
            self._link.transport.abort()
        replica, role = self.replica, self.role
        replica.close()
        with engine_shell.journal_errors():
            sequencer = startup.open_term(
                replica.ledger, replica.writer, engine_shell.how_to_start(role), engine_shell.warn
            )
        log.info("elected", seq=sequencer.ledger.seq, term=sequencer.ledger.position().term)
        output = engine_shell.Output(role, sequencer, self.metrics)
        shipper = Shipper(sequencer, output.publish, role.home.settings.cluster.without_standby == "disk")
        engine = engine_shell.Engine(role, sequencer, self.metrics, output, shipper.commit)
        self.leadership = Leadership(role, self.election, engine, shipper)
        await engine.open()
        await self.leadership.open()
        replica.writer.marks[storage.DOUBTED] = 0
        replica.writer.marks[storage.LEADING] = 1
        self.archiver.start()
        self.useful.set()

    def _add_metrics(self) -> None:
        def has_standby() -> bool:
            return self._is_in_sync if self.leadership is None else bool(self.leadership.recorded)

        def unreleased() -> int:
            return self.replica.ledger.seq - self.replica.writer.marks[storage.COMMITTED]

        gauge = self.metrics.gauge
        gauge("cluster_leader", "Whether this engine leads", lambda: self.leadership is not None)
        gauge("cluster_in_sync", "Whether this engine has, or is, a standby in sync", has_standby)
        gauge("cluster_spare", "Whether this engine waits to become the standby", lambda: not self._why_idle)
        self.metrics.counter("cluster_written_bytes", "Bytes appended here", lambda: self.replica.writer.written_bytes)
        gauge("cluster_sequence", "The last report in this engine's journal", lambda: self.replica.ledger.seq)
        gauge("cluster_unreleased_reports", "Journaled reports that may not leave yet", lambda: max(unreleased(), 0))


async def start(role: Role) -> None:
    node = Node(role)
    role.spawn(node.run())
    await node.useful.wait()
    if node.archiver.is_started:
        await node.archiver.ready.wait()
    role.serve_orders()
