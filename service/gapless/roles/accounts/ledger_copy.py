"""The account service's copy of one partition's ledger."""

import asyncio
import contextlib
import time
from functools import partial
from pathlib import Path

from gapless.domain import snapshot
from gapless.domain.ledger import Ledger
from gapless.domain.young_orders import YoungOrders
from gapless.errors import Refusal
from gapless.journal import continuity
from gapless.journal.account_database import Database
from gapless.journal.state_size import items_in
from gapless.rpc.archiver import archiver_client
from gapless.runtime import forked
from gapless.runtime.log import log
from gapless.runtime.metrics import Metrics
from gapless.runtime.role import Role
from gapless.stream.follower import Follower, can_follow, fetch_ledger
from gapless_protocol.reorder import Sink

DRAIN_S = 0.02  # the gateway fast-forwards a stale snapshot, and each wake-up here can delay an order
POSITION_S = 1.0
CHECKPOINT_S = 5.0
CHECKPOINT_SHARE = 0.01  # of the time, at most
ITEM_S = 1e-6  # about what an open order adds to a checkpoint's time
FAR_BEHIND_REPORTS = 4_000_000  # beyond this the archiver's snapshot is quicker than catching up


class LaggingSink(Sink):
    def __init__(self, following: Sink, lag_s: float) -> None:
        self._following = following
        self._lag_s = lag_s
        self._waiting: asyncio.Queue[tuple[float, bytes, int]] = asyncio.Queue()

    def deliver(self, data: bytes, start: int, end: int, first_seq: int) -> None:
        self._waiting.put_nowait((time.monotonic() + self._lag_s, data[start:end], first_seq))

    async def run(self) -> None:
        while True:
            due_s, blocks, first_seq = await self._waiting.get()
            if due_s > time.monotonic():
                await asyncio.sleep(due_s - time.monotonic())
            self._following.deliver(blocks, 0, len(blocks), first_seq)


async def follow_ledger(role: Role, database: Database, metrics: Metrics) -> YoungOrders:
    """Returns once the ledger has caught up. It goes on following, and is checkpointed now and then."""
    partition, settings = role.home.partition, role.home.settings.accounts
    ledger = await _starting_ledger(role, database)
    young = YoungOrders(ledger)
    sink: Sink = young
    if settings.lag_ms:
        sink = lagging = LaggingSink(young, settings.lag_ms / 1000)
        role.spawn(lagging.run())
    follower = Follower(
        role,
        sink,
        ledger.position(),
        urgent=False,
        drain_s=DRAIN_S,
        after_burst=lambda: None,
    )
    follower.add_metrics(metrics)
    metrics.gauge("sequence", "The last report that this role has applied", lambda: ledger.seq)
    await follower.caught_up.wait()
    role.spawn(_keep_checkpoint(database, partition, young))
    role.spawn(_keep_position(continuity.accounts_file(role.home), ledger))
    return young


async def _starting_ledger(role: Role, database: Database) -> Ledger:
    with contextlib.closing(archiver_client(role.home)) as archiver:
        # Refuses a journal that has gone back. With no account service, nobody can log in and trade on it.
        await can_follow(archiver, continuity.load(continuity.accounts_file(role.home)))
        if state := database.checkpoint(role.home.partition):
            ledger = snapshot.load(state)
            behind = (await fetch_ledger(archiver, partial=True)).seq - ledger.seq
            if await can_follow(archiver, ledger.position()) and behind < FAR_BEHIND_REPORTS:
                return ledger
        return await fetch_ledger(archiver, partial=False)


async def _keep_position(path: Path, ledger: Ledger) -> None:
    saved = None
    while True:
        try:
            await asyncio.sleep(POSITION_S if saved else 0)
        finally:  # also when the role stops
            if saved != ledger.position():
                saved = ledger.position()
                with contextlib.suppress(OSError):  # the next checkpoint reports a disk that is full
                    continuity.save(path, saved, durable=False)


async def _keep_checkpoint(database: Database, partition: int, young: YoungOrders) -> None:
    stored_seq = 0
    ended_s, took_s = time.monotonic(), 0.0
    while True:
        await asyncio.sleep(CHECKPOINT_S)
        if young.ledger.seq != stored_seq and time.monotonic() - ended_s >= checkpoint_pause_s(young.ledger, took_s):
            ledger = young.build_all()
            started_s, seq = time.monotonic(), ledger.seq
            try:
                state = await forked.serialize(partial(snapshot.dump, ledger), items_in(ledger))
                await asyncio.to_thread(database.store_checkpoint, partition, state)
                del state
                stored_seq = seq
            except Refusal as refusal:
                log.error("cannot write a checkpoint", cause=str(refusal))
            ended_s = time.monotonic()
            took_s = ended_s - started_s


def checkpoint_pause_s(ledger: Ledger, last_took_s: float) -> float:
    """The last one's time says nothing of a book that has grown since."""
    return max(last_took_s, items_in(ledger) * ITEM_S) / CHECKPOINT_SHARE
