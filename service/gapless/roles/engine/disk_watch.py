"""Tells the engine how much room its journal has, and its standby's."""

import contextlib
import shutil
from collections.abc import Callable
from pathlib import Path

from gapless.domain.changes import DiskSpace
from gapless.engine import disk_space
from gapless.engine.disk_space import Room
from gapless.engine.sequencer import Sequencer
from gapless.journal import files
from gapless.journal.writer import Writer
from gapless.runtime.log import log
from gapless.runtime.metrics import Metrics

LOOK_NS = 250_000_000
LOOK_BYTES = 65_536  # of journal, if that comes sooner
ROOMY_LOOK_BYTES = 16 << 20  # instead, while the disk is far from low: a look takes 60 µs, and so delays an order
NO_ROOM = "the journal's disk is full, so nothing is acknowledged until there is room"


def measure(journal: Path, writer: Writer) -> Room | None:
    """None if the disk does not tell. One that cannot be asked will fail the next write, which says why."""
    with contextlib.suppress(OSError):
        usage, allocated = shutil.disk_usage(journal), writer.capacity - writer.offset
        if usage.free < 2 * disk_space.LOW_BYTES:
            allocated += max(_size(journal / f"{files.SPARE}.draft"), _size(journal / files.SPARE))
        if usage.total:
            return usage.free, allocated, usage.total
    return None


class DiskWatch:
    def __init__(
        self, journal: Path, sequencer: Sequencer, metrics: Metrics, standby_room: Callable[[], Room | None]
    ) -> None:
        self._journal = journal
        self._sequencer = sequencer
        self._standby_room = standby_room
        self._due_ns = self._due_bytes = 0
        self._was_out_of_room = False
        backlog = sequencer.ledger.backlog
        metrics.gauge("disk_full", "Whether a full disk leaves the venue to cancels", lambda: backlog.is_disk_full)
        metrics.gauge("disk_pace", "Reports a second for each account, if the disk is low", lambda: backlog.disk_pace)

    def why_not_ready(self) -> str:
        return NO_ROOM if self._sequencer.writer.is_out_of_room else ""

    def on_timer(self, now_ns: int) -> None:
        writer = self._sequencer.writer
        if now_ns >= self._due_ns or writer.written_bytes >= self._due_bytes:
            self._due_ns, self._due_bytes = now_ns + LOOK_NS, writer.written_bytes + LOOK_BYTES
            if writer.is_out_of_room and not self._was_out_of_room:
                log.error(NO_ROOM)
            self._was_out_of_room = writer.is_out_of_room
            self._look(now_ns)

    def _look(self, now_ns: int) -> None:
        sequencer, backlog = self._sequencer, self._sequencer.ledger.backlog
        now = DiskSpace(backlog.disk_pace, backlog.is_disk_full, actor="engine")
        open_orders = sequencer.executor.market.open_orders
        found = [(DiskSpace(is_full=sequencer.writer.is_out_of_room, actor="engine"), "this engine's", 0)]
        for whose, room in (
            ("this engine's", measure(self._journal, sequencer.writer)),
            ("the standby's", self._standby_room()),
        ):
            if room is not None:
                free, allocated, total = room
                space = disk_space.assess(now, free, allocated - sequencer.unreleased_bytes, total, open_orders)
                found.insert(0, (space, whose, free))
        if len(found) > 1 and all(free > 2 * disk_space.LOW_BYTES for _, _, free in found[:-1]):
            self._due_bytes = sequencer.writer.written_bytes + ROOMY_LOOK_BYTES
        new, whose, free = max(found, key=lambda each: disk_space.severity(each[0]))
        if new == now:
            return
        sequencer.make(new, now_ns)
        if new.is_full:
            log.error("the disk is nearly full; only cancels and operators' commands are taken", disk=whose, free=free)
        elif new.pace:
            log.warning("the disk is low; busy accounts are slowed", disk=whose, free=free, reports_per_s=new.pace)
        else:
            log.info("the disk has room again", free=free)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
