"""The engine's process: command links in, datagrams out, and the archiver beside it."""

import os
import secrets
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec

from gapless.engine import startup
from gapless.engine.executor import FencedError
from gapless.engine.sequencer import Sequencer
from gapless.errors import Refusal
from gapless.journal.disk import Directory
from gapless.runtime import histogram, host
from gapless.runtime.child import Child
from gapless.runtime.log import log
from gapless.runtime.metrics import Metrics
from gapless.runtime.role import Role
from gapless.stream.broadcast import Broadcast
from gapless.stream.command_link import Hello, PulsingLink

TIMER_S = 0.005
ENGINE_LOCK_PATIENCE_S = 1.0
ARCHIVER_LOCK_PATIENCE_S = 20.0
QUARTER_HOUR = timedelta(minutes=15)


class Engine:
    def __init__(self, role: Role, sequencer: Sequencer, metrics: Metrics) -> None:
        self.role = role
        self.sequencer = sequencer
        self.ledger = sequencer.ledger
        self.broadcast = Broadcast(role, self.ledger.position(), metrics)
        self.local_consumer: Callable[[bytes], None] | None = None  # a colocated gateway
        self._commit_times = histogram.durations()
        self._commit_scheduled = False
        self._add_metrics(metrics)
        role.every(TIMER_S, self._on_timer)
        role.every(1, self._follow_zone)

    def commit(self) -> None:
        self._commit_scheduled = False
        started_ns = time.monotonic_ns()
        if reports := self.sequencer.commit():
            now_ns = time.monotonic_ns()
            last_seq = self.ledger.seq
            if self.local_consumer is not None:
                self.local_consumer(reports)
            self.broadcast.publish(reports, last_seq, now_ns)
            self._commit_times.observe(now_ns - started_ns)

    def commit_soon(self) -> None:
        """After whatever else has arrived, so that one sync serves it all."""
        if not self._commit_scheduled:
            self._commit_scheduled = True
            self.role.loop.call_soon(self.commit)

    def _on_timer(self) -> None:
        self.sequencer.on_timer(time.time_ns())
        self.commit()
        self.broadcast.on_timer(time.monotonic_ns())

    def _follow_zone(self) -> None:
        self.sequencer.zone = _zone(self.role.home.settings.timezone)

    def _add_metrics(self, metrics: Metrics) -> None:
        sequencer, writer, market = self.sequencer, self.sequencer.writer, self.sequencer.executor.market
        metrics.gauge("sequence", "The last report that this role has applied", lambda: writer.committed_seq)
        metrics.gauge("term", "The engine's term", lambda: self.ledger.position().term)
        metrics.gauge("open_orders", "Open orders in the venue", lambda: market.open_orders)
        metrics.counter("commands", "Commands executed", lambda: sequencer.executor.executed)
        metrics.counter("trades", "Trades made", lambda: market.trades)
        metrics.counter("journal_written_bytes", "Bytes appended to the journal", lambda: writer.written_bytes)
        metrics.counter("journal_inline_segments", "Segments made on the order path", lambda: writer.inline_segments)
        metrics.histogram("journal_commit_seconds", "Time to write a batch and make it safe", self._commit_times)
        metrics.histogram("batch_commands", "Commands that shared one commit", sequencer.batch_sizes)


class _EngineLink(PulsingLink):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.role.home.secret, is_server=True)
        self._engine = engine
        self._source = 0

    def on_open(self) -> None:
        self.pulse()

    def on_frame(self, frame: bytes) -> None:
        self.silent_pulses = 0
        try:
            if not self._source:
                self._greet(msgspec.json.decode(frame, type=Hello))
            elif frame:
                self._engine.sequencer.submit(frame, time.time_ns())
                self._engine.commit_soon()
        except FencedError as error:
            if not self._engine.sequencer.crashed:
                log.warning("source fenced", cause=str(error))
                self.send(str(error).encode())
            self.close(str(error))

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._source:
            self._engine.sequencer.link_closed(self._source)

    def _greet(self, hello: Hello) -> None:
        self._engine.sequencer.greet(hello.source, hello.position)
        self._source = hello.source


def _zone(timezone: str) -> int:
    return (datetime.now(ZoneInfo(timezone)).utcoffset() or timedelta()) // QUARTER_HOUR


def _recover(role: Role) -> Sequencer:
    settings = role.home.settings
    disk = Directory(role.home.journal)
    disk.lock("engine", ENGINE_LOCK_PATIENCE_S)
    # The last engine's archiver may still be on its way out.
    os.close(disk.lock("archiver", ARCHIVER_LOCK_PATIENCE_S))
    how = startup.Start(
        durable=settings.ack == "disk",
        segment_bytes=settings.engine.segment_kb * 1024,
        grace_ns=settings.engine.grace_ms * 1_000_000,
        now_ns=time.time_ns(),
        zone=_zone(settings.timezone),
        boot_id=host.boot_id(),
        random_below=secrets.randbelow,
    )
    try:
        return startup.start(disk, how, lambda event, file: log.warning(event, file=file))
    except OSError as error:
        raise Refusal(f"cannot open the journal: {error}; free some space or mend the disk, then start again") from None


async def start(role: Role) -> None:
    settings = role.home.settings
    sequencer = _recover(role)
    role.on_stop.callback(startup.stop, sequencer)
    log.info("recovered", seq=sequencer.ledger.seq, open_orders=sequencer.executor.market.open_orders)
    for source, number in sequencer.poisoned:
        log.error("a command crashed the engine and is refused", source=source, number=number)
    if sequencer.timers_suspended:
        log.error("a timer crashed the engine; expiries and timed auctions wait until the next start")
        role.checks.append(lambda: "timers are suspended after one crashed the engine")
    metrics = role.serve_metrics(settings.engine.metrics)
    engine = Engine(role, sequencer, metrics)
    await role.listen(settings.engine.listen, lambda: _EngineLink(engine))
    archiver = Child("archiver", role.home.path)
    role.on_stop.push_async_callback(archiver.stop)
    role.spawn(archiver.keep_running())
    metrics.counter("archiver_restarts", "Times that the archiver was started again", lambda: archiver.restarts)
    await archiver.ready.wait()
    if settings.topology == "colocated":
        from gapless.gateway.shell import start_colocated

        await start_colocated(role, engine)
    if settings.busy_poll:
        role.busy_poll()
