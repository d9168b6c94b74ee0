"""The engine's process: command links in, datagrams out, and the archiver and the admin API as its children."""

import asyncio
import contextlib
import os
import secrets
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Protocol
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from gapless.domain import kinds
from gapless.engine import startup
from gapless.engine.command_receiver import CommandReceiver
from gapless.engine.disk_space import Room
from gapless.engine.sandbox_clock import SandboxClock
from gapless.engine.sequencer import Sequencer
from gapless.errors import Refusal
from gapless.journal import backup_manifest, continuity, files, storage
from gapless.journal.disk import Directory
from gapless.journal.syncer import ThreadSyncer
from gapless.roles.engine.disk_watch import DiskWatch
from gapless.runtime import histogram, host
from gapless.runtime.child import Child
from gapless.runtime.log import log
from gapless.runtime.metrics import Metrics
from gapless.runtime.role import Role
from gapless.stream.broadcast import Broadcast
from gapless.stream.command_link import PulsingLink

TIMER_S = 0.005
LINKS_OF_ONE_GATEWAY = 2  # the other is the admin API's
ENGINE_LOCK_PATIENCE_S = 1.0
ARCHIVER_LOCK_PATIENCE_S = 20.0
QUARTER_HOUR = timedelta(minutes=15)
# Orders that waited in a socket meanwhile are sent again, marked as stale.
STALLED = "the engine stood still for too long"
OWN_WORK = {
    kinds.CHANGE: "retiring gateways",
    kinds.DETACH_ABSENT: "retiring gateways",
    kinds.TICK: "timed auctions",
    kinds.EXPIRE: "expiries",
    kinds.CANCEL_DUE: "large cancels",
    kinds.MATCH: "long sweeps and crosses",
    kinds.ADJUST: "splits and dividends",
    kinds.ROLL_DAY: "the change of day",
}


class ColocatedGateway(Protocol):
    """It answers its clients first, so it commits and publishes in the engine's place."""

    @property
    def release(self) -> Callable[[], None]: ...
    @property
    def after_timer(self) -> Callable[[], None]: ...
    async def join(self) -> None: ...
    async def open(self) -> None: ...


class Output:
    """Publishes the reports that are safe, and times how long they took to become so."""

    def __init__(self, role: Role, sequencer: Sequencer, metrics: Metrics) -> None:
        self.broadcast = Broadcast(role, sequencer.ledger.position(), metrics)
        self.commit_times = histogram.durations()
        self._sequencer = sequencer
        self._commit_started_ns = 0
        metrics.histogram(
            "journal_commit_seconds", "Time of each commit, and of each sync in the background", self.commit_times
        )

    def start_timing(self) -> None:
        self._commit_started_ns = time.monotonic_ns()

    def commit_and_publish(self) -> None:
        if reports := self._sequencer.commit():
            self.publish(reports, self._sequencer.writer.committed_seq)

    def publish(self, reports: bytes, last_seq: int) -> None:
        now_ns = time.monotonic_ns()
        self.broadcast.publish(reports, last_seq, now_ns)
        self.commit_times.observe(now_ns - self._commit_started_ns)
        self._sequencer.writer.touch_ahead()


class Engine:
    """`release` commits the sequencer's reports and publishes those that are safe.

    `after_timer` shares the engine's timer, since each further timer would delay some orders.
    """

    def __init__(
        self,
        role: Role,
        sequencer: Sequencer,
        metrics: Metrics,
        output: Output,
        release: Callable[[], None],
        after_timer: Callable[[], None] = lambda: None,
        standby_room: Callable[[], Room | None] = lambda: None,
    ) -> None:
        self.role = role
        self.sequencer = sequencer
        self.ledger = sequencer.ledger
        self.ledger.reserve_orders(role.home.settings.reserve_orders - sequencer.executor.market.open_orders)
        self.links: set[_EngineLink] = set()
        self.takes_commands = True
        self._output = output
        self._release = release
        self._after_timer = after_timer
        self._commit_scheduled = False
        self._disk_watch = DiskWatch(role.home.journal, sequencer, metrics, standby_room)
        role.checks.append(self._disk_watch.why_not_ready)
        self._sandbox_clock = SandboxClock(sequencer)
        self._stale_ns = role.home.settings.gateway.stale_order_ms * 1_000_000
        self.stalled_after_ns = time.monotonic_ns() + self._stale_ns  # if the timer has not run again by then
        self._add_metrics(metrics)

    async def open(self) -> None:
        role, sequencer = self.role, self.sequencer
        role.on_stop.callback(startup.stop, sequencer)
        for source, number in sequencer.poisoned:
            log.error("a command crashed the engine and is refused", source=source, number=number)
        if suspended := ", ".join(OWN_WORK.get(kind, "other work") for kind in sorted(sequencer.suspended_kinds)):
            log.error("the engine's own work crashed it, and that kind waits until the next start", work=suspended)
            role.checks.append(lambda: f"suspended after crashing the engine: {suspended}")
        if sequencer.clock.steps:
            self._log_clock_step()
        self._disk_watch.on_timer(time.monotonic_ns())  # before any command is sent again
        await role.listen_for_roles(role.home.settings.engine.listen, lambda: _EngineLink(self))
        role.every(TIMER_S, self._on_timer)
        self._follow_zone()
        role.every(1, self._follow_zone)

    def commit(self) -> None:
        self._commit_scheduled = False
        if not self.sequencer.is_committed():
            self._output.start_timing()
            self._release()

    def stop_taking_commands(self) -> None:
        self.takes_commands = False
        for link in self.links:
            link.close("the engine is handing over")

    def commit_soon(self) -> None:
        """With several gateways, after whatever else has arrived, so that one sync serves it all."""
        if len(self.links) <= LINKS_OF_ONE_GATEWAY:
            self.commit()
        elif not self._commit_scheduled:
            self._commit_scheduled = True
            self.role.loop.call_soon(self.commit)

    def after_sync(self, took_ns: int) -> None:
        self._output.commit_times.observe(took_ns)  # or a slow disk would go unseen while nothing waits for it
        self.commit()

    def _on_timer(self) -> None:
        now_ns = time.monotonic_ns()
        if now_ns > self.stalled_after_ns:
            for link in self.links:
                link.close(STALLED)
        self.stalled_after_ns = now_ns + self._stale_ns
        if self.takes_commands:
            self._disk_watch.on_timer(now_ns)
            if self._sandbox_clock.before_timer():
                self._follow_zone()
            if self.sequencer.follow_clock(now_ns, time.time_ns() + self._sandbox_clock.lead_ns):
                self._log_clock_step()
            self.sequencer.on_timer(now_ns)
            self._sandbox_clock.after_timer(now_ns)
            if self.sequencer.writer.marks[storage.CONTRADICTED]:
                self._freeze(now_ns)
        self.commit()
        self._after_timer()
        self._output.broadcast.on_timer(time.monotonic_ns())

    def _log_clock_step(self) -> None:
        log.warning("the host's clock jumped", seconds=round(int(self.sequencer.clock.last_step_ns) / 1e9, 3))

    def _freeze(self, now_ns: int) -> None:
        """Where each role has its own volume, this is how the engine learns that it started on a wrong journal."""
        self.sequencer.writer.marks[storage.CONTRADICTED] = 0
        log.error("trading and withdrawals are frozen", cause=f"another role has seen more; {continuity.REMEDY}")
        if self.ledger.venue.mode != "halted" or self.ledger.venue.withdrawals:
            self.sequencer.make(startup.FREEZE, now_ns)

    def _follow_zone(self) -> None:
        self.sequencer.zone = _zone(self.role.home.settings.timezone, self._sandbox_clock.lead_ns)

    def _add_metrics(self, metrics: Metrics) -> None:
        sequencer, writer, market = self.sequencer, self.sequencer.writer, self.sequencer.executor.market
        metrics.gauge("sequence", "The last report that this role has applied", lambda: writer.committed_seq)
        metrics.gauge("term", "The engine's term", lambda: self.ledger.position().term)
        metrics.gauge("open_orders", "Open orders in the venue", lambda: market.open_orders)
        metrics.gauge("accounts", "Accounts, closed ones too", lambda: len(self.ledger.accounts))
        metrics.gauge("assets", "Assets, delisted ones too", lambda: len(self.ledger.assets))
        metrics.gauge("instruments", "Instruments, delisted ones too", lambda: len(self.ledger.instruments))
        metrics.counters(
            "admin_refusals",
            "Calls that the admin API refused",
            "status",
            lambda: {str(status): writer.marks[index] for status, index in storage.ADMIN_REFUSALS.items()},
        )
        metrics.counter("commands", "Commands executed", lambda: sequencer.executor.executed)
        metrics.counter("clock_jumps", "Jumps of the host's clock by a second or more", lambda: sequencer.clock.steps)
        metrics.gauge("deferred_books", "Books with matching left for later turns", lambda: len(market.backlog.books))
        metrics.gauge(
            "deferred_cancels", "Accounts with cancels left for later turns", lambda: len(market.backlog.cancels)
        )
        metrics.counter("trades", "Trades made", lambda: market.trades)
        metrics.counter("journal_written_bytes", "Bytes appended to the journal", lambda: writer.written_bytes)
        metrics.counter("journal_inline_segments", "Segments made on the order path", lambda: writer.inline_segments)
        metrics.histogram("batch_commands", "Commands that shared one commit", sequencer.batch_sizes)


class _EngineLink(PulsingLink):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.role.home.secret, is_server=True)
        self._engine = engine
        self._receiver = CommandReceiver(engine.sequencer)

    def on_open(self) -> None:
        self._engine.links.add(self)
        self.pulse()
        if not self._engine.takes_commands:
            self.close("the engine is handing over")

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._engine.commit_soon()

    def on_frame(self, frame: bytes) -> None:
        self.silent_pulses = 0
        now_ns = time.monotonic_ns()
        if now_ns > self._engine.stalled_after_ns:
            self.close(STALLED)
        elif not self._receiver.take(frame, now_ns):
            if cause := self._receiver.last_frame:
                log.warning("source fenced", cause=cause.decode())
                self.send(cause)
            self.close("fenced, or this engine was deposed")

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._engine.links.discard(self)
        self._receiver.on_closed()


def _zone(timezone: str, lead_ns: int = 0) -> int:
    now = datetime.fromtimestamp(time.time() + lead_ns / 1e9, ZoneInfo(timezone))
    return (now.utcoffset() or timedelta()) // QUARTER_HOUR


class Children:
    """The archiver and the admin API's process, which start and stop together."""

    def __init__(self, role: Role, metrics: Metrics) -> None:
        self.is_started = False
        self._role = role
        archiver, admin = self._children = [
            Child(name, role.home.path, partition=role.home.partition) for name in ("archiver", "admin-api")
        ]
        self.spawned, self.ready = _All(archiver.spawned, admin.spawned), _All(archiver.ready, admin.ready)
        role.on_stop.push_async_callback(self.stop)
        metrics.counter("archiver_restarts", "Times that the archiver was started again", lambda: archiver.restarts)
        metrics.counter("admin_restarts", "Times that the admin API was started again", lambda: admin.restarts)

    def start(self) -> None:
        if not self.is_started:
            self.is_started = True
            for child in self._children:
                self._role.spawn(child.keep_running())

    async def stop(self) -> None:
        await asyncio.gather(*(child.stop() for child in self._children))


class _All:
    def __init__(self, *events: asyncio.Event) -> None:
        self._events = events

    async def wait(self) -> None:
        for event in self._events:
            await event.wait()


@contextlib.contextmanager
def journal_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refusal(f"cannot use the journal: {error}; free some space or mend the disk, then start again") from None


def warn(event: str, file: str) -> None:
    log.warning(event, file=file)


def lock_journal(role: Role) -> Directory:
    continuity.require_present(role.home)
    disk = Directory(role.home.journal, direct=role.home.settings.is_durable())
    disk.lock("engine", ENGINE_LOCK_PATIENCE_S)
    # The last engine's archiver may still be on its way out.
    os.close(disk.lock("archiver", ARCHIVER_LOCK_PATIENCE_S))
    backup_manifest.trim(role.home, disk)
    return disk


def _record_position(role: Role, sequencer: Sequencer) -> None:
    """Outside the journal, so that a later start notices if that is gone, or is an older copy."""
    position = replace(sequencer.ledger.position(), seq=sequencer.writer.marks[storage.SYNCED])
    try:
        continuity.save(continuity.engine_file(role.home), position)
    except OSError as error:
        log.error("cannot record the journal's position", cause=str(error))


def new_syncer(role: Role, engine: Callable[[], Engine]) -> ThreadSyncer:
    def on_synced(took_ns: int) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            role.loop.call_soon_threadsafe(lambda: engine().after_sync(took_ns))

    return ThreadSyncer(on_synced)


def how_to_start(role: Role, syncer: ThreadSyncer | None = None) -> startup.Start:
    settings = role.home.settings
    return startup.Start(
        durable=settings.is_durable(),
        segment_bytes=settings.engine.segment_kb * 1024,
        grace_ns=settings.engine.grace_ms * 1_000_000,
        now_ns=time.time_ns(),
        clock_offset_ns=time.time_ns() - time.monotonic_ns(),
        zone=_zone(settings.timezone),
        boot_id=host.boot_id(),
        random_below=secrets.randbelow,
        partition=role.home.partition,
        partitions=settings.partitions,
        syncer=syncer,
        sightings=continuity.sightings(role.home),
    )


async def start(
    role: Role, colocate: Callable[[Role, Sequencer, Broadcast, histogram.Histogram], ColocatedGateway] | None = None
) -> None:
    """An engine that is no part of a cluster."""
    settings = role.home.settings
    syncer = new_syncer(role, lambda: engine) if settings.ack == "disk" else None
    with journal_errors():
        disk = lock_journal(role)
        recovering = disk.lock(files.RECOVERY, ENGINE_LOCK_PATIENCE_S)
    metrics = role.serve_metrics(settings.engine.metrics)
    # The archiver folds the synced part of the journal meanwhile, and then waits for that lock.
    archiver = Children(role, metrics)
    archiver.start()
    await archiver.spawned.wait()
    with journal_errors():
        sequencer = startup.start(disk, how_to_start(role, syncer), warn)
        _record_position(role, sequencer)
    role.on_stop.callback(_record_position, role, sequencer)
    os.close(recovering)
    log.info("recovered", seq=sequencer.ledger.seq, open_orders=sequencer.executor.market.open_orders)
    output = Output(role, sequencer, metrics)
    gateway = colocate(role, sequencer, output.broadcast, output.commit_times) if colocate else None
    if gateway is None:
        engine: Engine = Engine(role, sequencer, metrics, output, output.commit_and_publish)
    else:
        engine = Engine(role, sequencer, metrics, output, gateway.release, gateway.after_timer)
    await engine.open()
    role.on_stop.push_async_callback(archiver.stop)  # again, so that nothing is awaited after the last sync
    await archiver.ready.wait()
    if gateway is not None:
        await gateway.join()
        await gateway.open()
    role.serve_orders()
