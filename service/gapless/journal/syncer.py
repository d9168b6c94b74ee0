"""A thread that syncs one batch while the engine matches the next."""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from gapless.journal.storage import File


class ThreadSyncer:
    def __init__(self, on_done: Callable[[int], object]) -> None:
        """`on_done` is called in the thread, with the nanoseconds that the sync took."""
        self._on_done = on_done
        self._files: SimpleQueue[File] = SimpleQueue()
        self._news: SimpleQueue[OSError | None] = SimpleQueue()  # each sync puts two entries: its start, then its end
        threading.Thread(target=self._run, name="syncer", daemon=True).start()

    def start(self, file: File) -> None:
        self._files.put(file)
        # Compiled code never releases the GIL, so without this wait the sync would start only after the next batch.
        self._news.get()

    def is_done(self) -> bool:
        return not self._news.empty()

    def finish(self) -> None:
        if error := self._news.get():
            raise error

    def _run(self) -> None:
        while True:
            file = self._files.get()
            self._news.put(None)
            started_ns = time.monotonic_ns()
            try:
                file.sync()
            except OSError as error:
                self._news.put(error)
            else:
                self._news.put(None)
            self._on_done(time.monotonic_ns() - started_ns)
