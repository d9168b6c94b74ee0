"""The archiver's process."""

import asyncio
import contextlib
import math
import shutil
import socket
import time
from collections.abc import Callable

from gapless.errors import Refusal
from gapless.journal import files, maintenance, page_cache, storage
from gapless.journal.disk import Directory
from gapless.journal.history import History
from gapless.journal.history_loading import load_history
from gapless.journal.state_size import items_in
from gapless.journal.writer import SMALLEST_SEGMENT_BYTES
from gapless.roles.archiver import pruner
from gapless.roles.archiver.service import Archive
from gapless.roles.archiver.web_keys import WebKeyStore
from gapless.rpc.archiver import ARCHIVER, GetAccountPage, GetAccountSnapshot, GetPage, GetSnapshot, Locate
from gapless.rpc.server import Handlers, serve
from gapless.runtime import forked
from gapless.runtime.log import log
from gapless.runtime.metrics import Metrics
from gapless.runtime.role import Role
from gapless.stream import sockets

LOCK_PATIENCE_S = 20.0
FOLLOW_S = 0.05
SYNC_S = 0.1
MARKS_SYNC_S = 1.0
MAINTENANCE_S = 0.05
PRUNE_POLL_S = 0.2
RETRY_S = 5.0
ZERO_FILL_AFTER_S = 5.0
FREE_SHARE = 3  # no new file takes more than one part in this many of the free space


class Archiver:
    def __init__(self, role: Role, disk: Directory, history: History, checkpoint_seq: int, day: int) -> None:
        self.role = role
        self.disk = disk
        self.history = history
        self.checkpoint_seq = checkpoint_seq
        self._checkpoint_day = day

    async def sync_behind(self) -> None:
        while True:
            await asyncio.sleep(SYNC_S)
            await self._try("cannot sync the journal", maintenance.sync_committed, self.disk)

    async def sync_marks(self) -> None:
        while True:
            await asyncio.sleep(MARKS_SYNC_S)
            await self._try("cannot sync the marks", self.disk.sync_marks)

    async def evict_pages(self) -> None:
        evictor, marks = page_cache.Evictor(self.history.tail), self.disk.marks()
        while True:
            await asyncio.sleep(FOLLOW_S)
            if due := evictor.due(marks[storage.SYNCED]):
                await self._try("cannot free the journal's cached pages", page_cache.evict, self.disk, *due)

    async def keep_spare(self) -> None:
        segment_bytes = self.role.home.settings.engine.segment_kb * 1024
        syncs_each_batch = self.role.home.settings.is_durable()
        made_s = 0.0
        while True:
            await asyncio.sleep(MAINTENANCE_S)
            if not (self.disk.root / files.SPARE).exists():
                size = max(affordable_bytes(self.disk, segment_bytes), SMALLEST_SEGMENT_BYTES)
                # Written zeros make each small sync quicker, but double the writing when segments fill fast.
                zero_fill = syncs_each_batch and time.monotonic() - made_s > ZERO_FILL_AFTER_S
                await self._try(
                    "cannot prepare the next segment", maintenance.prepare_spare, self.disk, size, zero_fill
                )
                made_s = time.monotonic()

    async def keep_checkpoints(self) -> None:
        ledger = self.history.ledger
        interval = self.role.home.settings.archiver.checkpoint_reports
        longest_s, written_s = self.role.home.settings.archiver.pruning_interval_s(), time.monotonic()
        while True:
            await asyncio.sleep(MAINTENANCE_S)
            is_old = ledger.seq > self.checkpoint_seq and time.monotonic() - written_s >= longest_s
            if is_old or ledger.seq - self.checkpoint_seq >= interval or ledger.day != self._checkpoint_day:
                written_s = time.monotonic()
                seq, day = ledger.seq, ledger.day
                try:
                    data = await forked.serialize(self.history.checkpoint, items_in(self.history.young.build_all()))
                except Refusal as refusal:
                    log.error("cannot write a checkpoint", cause=str(refusal))
                    await asyncio.sleep(RETRY_S)
                    continue
                if affordable_bytes(self.disk, len(data)) < len(data):
                    log.warning("checkpoint skipped", cause="the journal needs what is left of the disk")
                    await asyncio.sleep(RETRY_S)
                elif await self._try("cannot write a checkpoint", maintenance.store_checkpoint, self.disk, seq, data):
                    self.checkpoint_seq, self._checkpoint_day = seq, day
                del data

    async def keep_pruning(self) -> None:
        """After the checkpoints that follow a start or a new day, until nothing but the kept days stays.

        With `keep_hours`, also on a timer.
        """
        home = self.role.home
        settings = home.settings.archiver
        done_day, tried_seq, tried_s = 0, -1, -math.inf
        while True:
            await asyncio.sleep(PRUNE_POLL_S)
            day, seq = self._checkpoint_day, self.checkpoint_seq
            is_aged = settings.keep_hours and time.monotonic() - tried_s >= settings.pruning_interval_s()
            if is_aged or (0 < settings.keep_days < day and day != done_day and seq != tried_seq):
                tried_seq, tried_s = seq, time.monotonic()
                if await pruner.run(home):
                    done_day = day

    def add_metrics(self, metrics: Metrics, archive: Archive) -> None:
        marks, ledger = self.disk.marks(), self.history.ledger
        metrics.gauge("sequence", "The last report that this role has applied", lambda: ledger.seq)
        metrics.gauge("journal_synced_sequence", "The last report on the disk", lambda: marks[storage.SYNCED])
        metrics.gauge("checkpoint_sequence", "The last report in a checkpoint", lambda: self.checkpoint_seq)
        metrics.gauge("disk_free_bytes", "Free space for the journal", lambda: shutil.disk_usage(self.disk.root).free)
        metrics.gauge("disk_size_bytes", "The journal's whole disk", lambda: shutil.disk_usage(self.disk.root).total)
        metrics.counter("rerequests_served", "Re-requests answered", lambda: archive.rerequests)
        metrics.counter("rerequests_refused", "Re-requests without the secret", lambda: archive.authenticator.refused)

    async def _try(self, event: str, work: Callable[..., None], *arguments: object) -> bool:
        """A failure is told and tried again. If it is one that the engine must not survive, the marks tell it."""
        try:
            await asyncio.to_thread(work, *arguments)
        except OSError as error:
            log.error(event, cause=str(error))
            await asyncio.sleep(RETRY_S)
            return False
        return True


def affordable_bytes(disk: Directory, wanted: int) -> int:
    """For a new file. A file system that does not tell its size, such as ramfs, sets no limit."""
    usage = shutil.disk_usage(disk.root)
    return min(wanted, usage.free // FREE_SHARE) if usage.total else wanted


def _answer_requests(archive: Archive, server: socket.socket) -> None:
    for datagram, address in sockets.waiting_datagrams(server):
        if reply := archive.on_request(datagram, address, time.time_ns()):
            with contextlib.suppress(OSError):
                server.sendto(reply, address)


async def start(role: Role) -> None:
    settings = role.home.settings
    disk = Directory(role.home.journal, direct=settings.is_durable())
    disk.lock("archiver", LOCK_PATIENCE_S)
    history, checkpoint_seq, checkpoint_day = await load_history(disk)
    archiver = Archiver(role, disk, history, checkpoint_seq, checkpoint_day)
    history.catch_up()
    size = sockets.datagram_bytes(settings.stream, settings.archiver.listen)
    archive = Archive(history, role.home.secret, size, sockets.encrypts(settings.stream, role.home.leader))
    archiver.add_metrics(role.serve_metrics(settings.archiver.metrics), archive)
    with role.binding(settings.archiver.listen, for_roles=True) as address:
        server = sockets.bound_socket(address)
    role.loop.add_reader(server, _answer_requests, archive, server)
    handlers: Handlers = {
        GetPage: archive.page,
        GetAccountPage: archive.account_page,
        GetAccountSnapshot: archive.account,
        Locate: archive.locate,
        GetSnapshot: archive.snapshot_aside,
    }
    if not settings.accounts.built_in and role.home.partition == 0:
        web_keys = WebKeyStore(role.home, history)
        handlers = {**handlers, **web_keys.handlers()}
        if settings.cluster.etcd:
            role.spawn(web_keys.keep_alike_with_leader())
    await serve(role, settings.archiver.listen, ARCHIVER, handlers)
    history.builds_orders = False
    role.every(FOLLOW_S, history.catch_up)
    role.spawn(archiver.sync_marks())
    role.spawn(archiver.evict_pages())
    role.spawn(archiver.keep_spare())
    role.spawn(archiver.keep_checkpoints())
    if settings.archiver.keep_days or settings.archiver.keep_hours:
        role.spawn(archiver.keep_pruning())
    if not settings.is_durable():
        role.spawn(archiver.sync_behind())
