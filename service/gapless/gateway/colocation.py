"""A gateway and an engine in one loop: commands and reports pass by function call."""

from collections.abc import Callable
from typing import Final, final

from mypy_extensions import i64

from gapless.engine.sequencer import Sequencer
from gapless.gateway.connection import Connection
from gapless.gateway.core import Gateway
from gapless.runtime.histogram import Histogram
from gapless_protocol import mold

SLICE_BYTES: Final = 65_536
PUBLISH_BYTES: Final = 32_768
PUBLISH_PAUSE_NS: Final = 1_000_000


@final
class Colocation:
    def __init__(self, core: Gateway, sequencer: Sequencer, clock: Callable[[], int], sync_times: Histogram) -> None:
        self.core = core
        self.sequencer = sequencer
        self.clock = clock  # read only around a sync
        self.sync_times = sync_times
        self.wall_offset_ns: i64 = 0  # the time of day, less the clock
        self.unpublished: list[bytes] = []
        self.unpublished_bytes: i64 = 0
        self.publish_due_ns: i64 = 0

    def on_data(self, connection: Connection, data: bytes, now_ns: i64) -> None:
        self.core.on_data(connection, data, now_ns)
        self.run(now_ns)

    def run(self, now_ns: i64) -> None:
        """Runs the gateway's commands, and answers whatever the engine has made safe."""
        batch = self.core.outbox.take()
        if len(batch):
            self.sequencer.submit(batch, now_ns + self.wall_offset_ns)
        if self.sequencer.writer.durable and len(self.sequencer.unreleased):
            started_ns: i64 = self.clock()
            reports = self.sequencer.commit()
            now_ns = self.clock()
            self.sync_times.observe(now_ns - started_ns)
        else:
            reports = self.sequencer.commit()
        size: i64 = len(reports)
        if size:
            self.unpublished.append(reports)
            self.unpublished_bytes += size
        # In slices, so that clients work on the first answers while we make the next.
        at: i64 = 0
        while at < size:
            end = size if size - at <= SLICE_BYTES else mold.fit_blocks(reports, at, at + SLICE_BYTES, SLICE_BYTES)[0]
            self.core.deliver(reports, at, end, self.core.ledger.seq + 1)
            self.core.flush(now_ns)
            at = end

    def take_due(self, now_ns: i64) -> bytes:
        """The reports to publish now. No client waits for a datagram here, so a busy millisecond shares one."""
        if self.unpublished_bytes == 0 or (now_ns < self.publish_due_ns and self.unpublished_bytes < PUBLISH_BYTES):
            return b""
        reports = b"".join(self.unpublished)
        self.unpublished.clear()
        self.unpublished_bytes = 0
        self.publish_due_ns = now_ns + PUBLISH_PAUSE_NS
        return reports
