"""An event loop in a thread of its own, for code that has none or must not use the one that it has."""

import asyncio
import atexit
import selectors
import threading
import time
from collections.abc import Callable, Coroutine
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

RECHECK_S = 0.02  # a condition may depend on more than this loop's work


class LoopThread:
    """The loop holds `lock` except while it sleeps, so whoever takes the lock sees no half-made change."""

    def __init__(self, name: str, close_owner: Callable[[], None]) -> None:
        """`close_owner` is called if the program ends while the loop runs."""
        self.lock = threading.RLock()
        self._close_owner = close_owner
        self._waiters: list[SimpleQueue[None]] = []
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    @property
    def has_started(self) -> bool:
        return self._thread.ident is not None

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    @property
    def is_current(self) -> bool:
        return self._thread is threading.current_thread()

    def start(self) -> None:
        self._loop = asyncio.SelectorEventLoop(_Selector(self._before_sleep, self.lock.acquire))
        self._stopping = asyncio.Event()
        atexit.register(self._close_owner)
        self._thread.start()

    def stop(self) -> None:
        """Cancels the loop's tasks, and waits for the thread to end."""
        atexit.unregister(self._close_owner)
        with self.lock:
            if self.is_running and not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._stopping.set)
        if self.is_running:
            self._thread.join()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def call_soon(self, callback: Callable[[], object]) -> None:
        self._loop.call_soon_threadsafe(callback)

    def block(self, condition: Callable[[], object], timeout_s: float) -> bool:
        """Checks the condition in the caller's thread, after each turn of the loop. Returns whether it came true."""
        if self.is_current:
            raise RuntimeError("a call that waits cannot be made from the background thread, whose work it waits for")
        deadline_s = time.monotonic() + timeout_s
        turns: SimpleQueue[None] = SimpleQueue()
        self._waiters.append(turns)
        try:
            while not condition():
                if (left_s := deadline_s - time.monotonic()) <= 0:
                    return False
                try:
                    turns.get(timeout=min(left_s, RECHECK_S))
                except Empty:
                    continue
            return True
        finally:
            self._waiters.remove(turns)

    def _run(self) -> None:
        with self.lock, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stopping.wait())

    def _before_sleep(self) -> None:
        self.lock.release()
        for turns in self._waiters.copy():
            if turns.empty():
                turns.put(None)


class _Selector(selectors.DefaultSelector):
    def __init__(self, before: Callable[[], object], after: Callable[[], object]) -> None:
        super().__init__()
        self._before, self._after = before, after

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self._before()
        try:
            return super().select(timeout)
        finally:
            self._after()
