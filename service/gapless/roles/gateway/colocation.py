"""A gateway and an engine in one loop: commands and reports pass by function call."""

from collections.abc import Callable
from typing import Final, final

from mypy_extensions import i64

from gapless.engine.sequencer import Sequencer
from gapless.entry.connections import Connection
from gapless.entry.partition import Partition
from gapless.runtime.histogram import Histogram
from gapless_protocol import mold

SLICE_BYTES: Final = 65_536
AHEAD_BYTES: Final = 2_048  # of reports: a lone request's
PUBLISH_BYTES: Final = 32_768
PUBLISH_PAUSE_NS: Final = 1_000_000
PAUSE_WITHOUT_FEED_NS: Final = 10_000_000  # each datagram slows the next order, and no other role reads so often


@final
class Colocation:
    """`publish` takes reports, the number of the last, and the time. `run_soon` asks for a call of `run`."""

    def __init__(
        self,
        core: Partition,
        sequencer: Sequencer,
        clock: Callable[[], int],
        sync_times: Histogram,
        publish: Callable[[bytes, int, int], None],
        run_soon: Callable[[], object],
        has_feed: bool = True,
    ) -> None:
        if not sequencer.is_committed():
            raise ValueError("the gateway's copy of the ledger has uncommitted reports, which it would apply again")
        self.core = core
        self.sequencer = sequencer
        self.clock = clock
        self.publish = publish
        self.run_soon = run_soon
        self.sync_times = sync_times
        self.unpublished: list[bytes] = []
        self.unpublished_bytes: i64 = 0
        self.publish_due_ns: i64 = 0
        self.publish_pause_ns: i64 = PUBLISH_PAUSE_NS if has_feed else PAUSE_WITHOUT_FEED_NS
        sequencer.link_opened(core.source)

    def on_data(self, connection: Connection, data: bytes) -> None:
        now_ns = self._now_ns()
        connection.on_data(data, now_ns)
        self._run(now_ns, connection)

    def run(self) -> None:
        """Runs the gateway's commands, and answers whatever the engine has made safe."""
        self._run(self._now_ns(), None)

    def publish_leftovers(self) -> None:
        """For a timer. While orders come, they publish in the pause after an answer, which delays no one."""
        now_ns = self._now_ns()
        if self.unpublished_bytes and now_ns >= self.publish_due_ns:
            self._publish(now_ns)

    def _run(self, now_ns: i64, asker: Connection | None) -> None:
        outbox = self.core.outbox
        batch = outbox.hand_over()
        if len(batch):
            self.sequencer.submit(batch, now_ns)
        reports = self._commit()
        if len(reports):
            self.unpublished.append(reports)
            self.unpublished_bytes += len(reports)
            if asker is not None and len(reports) <= AHEAD_BYTES and asker.hear_ahead(reports):
                now_ns = self._answer_ahead(asker, reports)
            else:
                now_ns = self._answer(reports)
            # No client waits for a datagram here, so the orders of a busy moment share one.
            is_busy = len(self.unpublished) > 1
            publishes = now_ns >= self.publish_due_ns or self.unpublished_bytes >= PUBLISH_BYTES
            if publishes:
                self._publish(now_ns)
            if not (publishes and is_busy):  # each takes about 20 µs, and both would outlast a short pause
                self.sequencer.writer.touch_ahead()
        if outbox.last_number > outbox.taken_number:
            self.run_soon()

    def _commit(self) -> bytes:
        if not self.sequencer.writer.durable or len(self.sequencer.unreleased) == 0:
            return self.sequencer.commit()
        started_ns = self._now_ns()
        reports = self.sequencer.commit()
        self.sync_times.observe(self._now_ns() - started_ns)
        return reports

    def _answer_ahead(self, asker: Connection, reports: bytes) -> i64:
        """The reports are committed, so the gateway's own copy of the account can follow once the answer is out."""
        self.core.now_ns = now_ns = self._now_ns()
        asker.flush()
        self.core.deliver(reports, 0, len(reports), self.core.ledger.seq + 1)
        self.core.flush(now_ns)
        return now_ns

    def _answer(self, reports: bytes) -> i64:
        """In slices, so that clients work on the first answers while we make the next. Returns the time."""
        size: i64 = len(reports)
        at: i64 = 0
        now_ns: i64 = 0
        while at < size:
            end = size if size - at <= SLICE_BYTES else mold.fit_blocks(reports, at, at + SLICE_BYTES, SLICE_BYTES)[0]
            self.core.deliver(reports, at, end, self.core.ledger.seq + 1)
            now_ns = self._now_ns()
            self.core.flush(now_ns)
            at = end
        return now_ns

    def _publish(self, now_ns: i64) -> None:
        reports = b"".join(self.unpublished)
        self.unpublished.clear()
        self.unpublished_bytes = 0
        self.publish_due_ns = now_ns + self.publish_pause_ns
        publish = self.publish
        publish(reports, self.core.ledger.seq, now_ns)

    def _now_ns(self) -> i64:
        clock = self.clock  # called as a method, it would be looked up by name
        return clock()
