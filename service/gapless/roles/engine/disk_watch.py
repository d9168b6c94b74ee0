"""Tells the engine how much room its journal has."""

import contextlib
import shutil
from pathlib import Path

from gapless.domain.changes import DiskSpace
from gapless.engine import disk_space
from gapless.engine.sequencer import Sequencer
from gapless.journal import files
from gapless.runtime.log import log
from gapless.runtime.metrics import Metrics

LOOK_NS = 250_000_000
LOOK_BYTES = 65_536  # of journal, if that comes sooner


class DiskWatch:
    def __init__(self, journal: Path, sequencer: Sequencer, metrics: Metrics) -> None:
        self._journal = journal
        self._spares = journal / f"{files.SPARE}.draft", journal / files.SPARE
        self._sequencer = sequencer
        self._due_ns = self._due_bytes = 0
        backlog = sequencer.ledger.backlog
        metrics.gauge("disk_full", "Whether a full disk leaves the venue to cancels", lambda: backlog.is_disk_full)
        metrics.gauge("disk_pace", "Reports a second for each account, if the disk is low", lambda: backlog.disk_pace)

    def on_timer(self, now_ns: int) -> None:
        writer = self._sequencer.writer
        if now_ns >= self._due_ns or writer.written_bytes >= self._due_bytes:
            self._due_ns, self._due_bytes = now_ns + LOOK_NS, writer.written_bytes + LOOK_BYTES
            # A disk that cannot be asked will fail the next write, which says why.
            with contextlib.suppress(OSError):
                self._look(now_ns)

    def _look(self, now_ns: int) -> None:
        sequencer, backlog = self._sequencer, self._sequencer.ledger.backlog
        usage = shutil.disk_usage(self._journal)
        if usage.total == 0:  # some network file systems tell nothing
            return
        allocated = sequencer.writer.capacity - sequencer.writer.offset - sequencer.unreleased_bytes
        if usage.free < 2 * disk_space.LOW_BYTES:
            allocated += max(map(_size, self._spares))
        now = DiskSpace(backlog.disk_pace, backlog.is_disk_full, actor="engine")
        new = disk_space.assess(now, usage.free, allocated, usage.total, sequencer.executor.market.open_orders)
        if new == now:
            return
        sequencer.make(new, now_ns)
        if new.is_full:
            log.error("the disk is nearly full; only cancels and operators' commands are taken", free=usage.free)
        elif new.pace:
            log.warning("the disk is low; busy accounts are slowed", free=usage.free, reports_per_s=new.pace)
        else:
            log.info("the disk has room again", free=usage.free)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
