"""Runs the index in a thread of its own, so that neither the disk nor a rebuild holds up its process."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from gapless.config.home import Home
from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.history import database
from gapless.history.index import Index
from gapless.journal.read_only import ReadOnlyJournal
from gapless.journal.reader import Handover
from gapless.runtime.log import log, traceback_of

FOLLOW_S = 0.1
CHECK_S = 10.0
RETRY_S = 5.0
PATIENCE_S = 10.0
FAR_BEHIND = 1_000_000  # reports

Answer = TypeVar("Answer")


class NotReadyError(Refusal):
    pass


class Worker:
    def __init__(self, home: Home, ledger: Ledger) -> None:
        """The index follows `ledger`, which the caller folds."""
        self.seq = 0
        self.handover = Handover()  # the caller may offer what it has read
        self._home = home
        self._ledger = ledger
        self._directory = home.data / "history"
        self._index: Index | None = None
        self._check_due_s = 0.0
        self._thread = ThreadPoolExecutor(1, "history")

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(FOLLOW_S)
            last_seq = self._ledger.seq
            try:
                while self.seq < last_seq:
                    started_s = time.monotonic()
                    await self._run(lambda index: index.advance(self._ledger.seq))
                    if last_seq - self.seq > FAR_BEHIND:  # a rebuild takes half a core at most
                        await asyncio.sleep(time.monotonic() - started_s)
            except NotReadyError:
                await asyncio.sleep(RETRY_S)

    async def ask(self, question: Callable[[Index], Answer]) -> Answer:
        """The answer covers all that the ledger has now."""
        last_seq, deadline_s = self._ledger.seq, time.monotonic() + PATIENCE_S

        def step(index: Index) -> list[Answer]:
            index.advance(last_seq)
            return [question(index)] if index.seq >= last_seq else []

        self._check_due_s = 0.0
        while not (answers := await self._run(step)):
            if time.monotonic() > deadline_s:
                raise NotReadyError(
                    f"history is being indexed, and is at report {self.seq:,} of {last_seq:,}; try again"
                )
        return answers[0]

    def _run(self, work: Callable[[Index], Answer]) -> asyncio.Future[Answer]:
        return asyncio.get_running_loop().run_in_executor(self._thread, self._try_twice, work)

    def _try_twice(self, work: Callable[[Index], Answer]) -> Answer:
        """Segments may have been pruned under the first try. No failure here ends the process."""
        try:
            try:
                return self._try(work)
            except (Refusal, OSError, sqlite3.Error):
                return self._try(work)
        except Exception as error:
            is_expected = isinstance(error, Refusal | OSError | sqlite3.Error)
            log.error("history failed", cause=str(error), **{} if is_expected else {"traceback": traceback_of(error)})
            raise NotReadyError(f"history cannot be read: {error}") from None

    def _try(self, work: Callable[[Index], Answer]) -> Answer:
        try:
            index = self._opened()
            answer = work(index)
        except Exception as error:
            self._close()
            if database.is_unusable(error):
                log.warning("making the history index again", cause=str(error))
                database.remove(self._directory)
            raise
        self.seq = index.seq
        return answer

    def _opened(self) -> Index:
        if self._index is not None and time.monotonic() > self._check_due_s:
            self._check_due_s = time.monotonic() + CHECK_S
            if self._index.was_pruned() or not (self._directory / database.NAME).exists():
                self._close()
        if self._index is None:
            journal = ReadOnlyJournal(self._home.journal, direct=self._home.settings.is_durable())
            if self._home.archive is not None:
                journal.add_archive(self._home.archive, self._ledger)
            self._index = Index(self._directory, self._ledger, journal, self.handover)
        return self._index

    def _close(self) -> None:
        if self._index is not None:
            self._index.close()
            self._index = None
