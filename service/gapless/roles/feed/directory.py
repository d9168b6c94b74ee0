"""The feed's directory: its checkpoints, and the stores of its last sessions. All of it derives from the journal."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import msgspec

from gapless.domain.ledger import Ledger
from gapless.domain.states import Position
from gapless.journal import checkpoints, files
from gapless.journal.disk import Directory
from gapless.journal.maintenance import KEPT_CHECKPOINTS
from gapless.journal.state_size import items_in
from gapless.roles.feed.market import Market, Progress
from gapless.roles.feed.message_store import FILE_NAME, StoreError
from gapless.runtime import forked
from gapless.runtime.log import log

LOCK_PATIENCE_S = 2.0
REPORTS_PER_ORDER = 10  # a checkpoint's cost grows with the open orders, so a large book makes them rarer


class FeedDirectory:
    def __init__(self, path: Path, kept_sessions: int, checkpoint_reports: int) -> None:
        self.path = path
        self.kept_sessions = kept_sessions
        self.checkpoint_reports = checkpoint_reports
        self.disk = Directory(path)
        self.lock = self.disk.lock("feed", LOCK_PATIENCE_S)
        self.saved_seq = 0
        self.saved_session = ""
        self._saving = asyncio.Lock()

    async def resume(self, can_follow: Callable[[Position], Awaitable[bool]]) -> Market | None:
        """From the newest checkpoint that is whole and part of history, else from report 1 if the journal has it."""
        for seq in reversed(files.numbers(self.disk, files.CHECKPOINT)):
            checkpoint = checkpoints.read(self.disk, seq)
            cause = "it is damaged" if checkpoint is None else "the journal does not go on from it"
            if checkpoint is not None and await can_follow(checkpoint.ledger.position()):
                try:
                    market = Market(
                        self.disk, checkpoint.ledger, msgspec.json.decode(checkpoint.account_index, type=Progress)
                    )
                except StoreError as error:
                    cause = str(error)
                else:
                    self.saved_seq, self.saved_session = seq, market.session
                    return market
            log.warning("checkpoint discarded", seq=seq, cause=cause)
            self.disk.remove(files.name(seq, files.CHECKPOINT))
            self.disk.sync()
        return Market(self.disk, Ledger(), Progress()) if await can_follow(Position()) else None

    def is_due(self, market: Market) -> bool:
        spacing = max(self.checkpoint_reports, REPORTS_PER_ORDER * market.update_books().order_count)
        return market.session != self.saved_session or market.ledger.seq - self.saved_seq >= spacing

    async def save(self, market: Market) -> None:
        async with self._saving:
            progress, seq = market.progress(), market.ledger.seq
            market.ledger.transfers.clear()  # of no use here, and there can be a million
            stores = [path for store in market.stores.values() for path in store.paths]
            dump = partial(checkpoints.encode, market.ledger, msgspec.json.encode(progress))
            data = await forked.serialize(dump, items_in(market.ledger))
            await asyncio.to_thread(self._write, seq, data, stores)
            self.saved_seq, self.saved_session = seq, progress.session

    def _write(self, seq: int, data: bytes, stores: list[Path]) -> None:
        for path in stores:
            file = self.disk.open(path.name, writable=True)
            try:
                file.sync()
            finally:
                file.close()
        self.disk.replace(files.name(seq, files.CHECKPOINT), data)
        for old in files.numbers(self.disk, files.CHECKPOINT)[:-KEPT_CHECKPOINTS]:
            self.disk.remove(files.name(old, files.CHECKPOINT))
        self._remove_old_sessions(stores)

    def _remove_old_sessions(self, stores: list[Path]) -> None:
        sessions: defaultdict[str, list[Path]] = defaultdict(list)
        for path in self.path.iterdir():
            if found := FILE_NAME.fullmatch(path.name):
                sessions[found["session"]].append(path)
        in_order = sorted(
            sessions.values(), key=lambda paths: max((path in stores, path.stat().st_mtime_ns) for path in paths)
        )
        for paths in in_order[: -self.kept_sessions]:
            for path in paths:
                path.unlink()
