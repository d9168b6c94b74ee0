"""Lets another thread read a role's state, which is whole only between two callbacks of the event loop."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

PATIENCE_S = 1.0

Value = TypeVar("Value")


class LoopReader(Generic[Value]):
    """Runs `read` on the loop. If the loop is too busy to answer in time, the last value stands."""

    def __init__(self, loop: asyncio.AbstractEventLoop, read: Callable[[], Value], first: Value) -> None:
        self._loop = loop
        self._read = read
        self._last = first
        self._lock = threading.Lock()
        self._asked: Future[None] | None = None

    def get(self) -> Value:
        with self._lock:
            # Callers share one question, so that they do not pile up behind a stuck loop.
            if self._asked is None or self._asked.done():
                self._asked = Future()
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._answer, self._asked)
            asked = self._asked
        with contextlib.suppress(TimeoutError):
            asked.result(PATIENCE_S)
        return self._last

    def _answer(self, asked: Future[None]) -> None:
        try:
            self._last = self._read()
        except Exception as error:
            asked.set_exception(error)  # the caller's trouble, not the role's
        else:
            asked.set_result(None)
