"""The client for scripts and notebooks. A thread of its own keeps the connection alive between calls."""

import functools
import threading
import time
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

from gapless_protocol.client.calls import BlockingCalls, Condition, DrivenClient
from gapless_protocol.client.errors import ClosedError
from gapless_protocol.client.trading import Client
from gapless_protocol.loop_thread import LoopThread

P = ParamSpec("P")


class _ThreadedClient(DrivenClient):
    """It logs in and out on the thread's loop. Its other calls run in the caller's thread, under the lock."""

    thread: LoopThread

    def block(self, condition: Condition, timeout_s: float) -> None:
        self.thread.block(condition, timeout_s)

    async def until(self, condition: Condition) -> None:
        await (Client if self.thread.is_current else DrivenClient).until(self, condition)

    def _flush_soon(self) -> None:
        self.thread.call_soon(self._flush)
        self._flush_due = True
        for line in self._lines:
            line.requests.now_s = time.monotonic()


def _takes_arguments_of(
    model: Callable[Concatenate[Client, P], None],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, P], None]]:
    return functools.wraps(model)


class BlockingClient(BlockingCalls):
    """`Client`'s arguments and calls, without `await`. It logs in at `with`, `connect` or the first call.

    Ctrl-C ends a wait, and the request stands. Several threads may share a client.
    """

    @_takes_arguments_of(Client.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        client = _ThreadedClient(*args, **kwargs)
        self._thread = client.thread = LoopThread(f"gapless client {client.username}", self.close)
        self._is_new = True
        self._opening = threading.RLock()  # held while it connects or closes
        super().__init__(client, self._thread.lock)

    def connect(self) -> None:
        """Does nothing the second time."""
        with self._opening:
            if not self._is_new:
                return
            try:
                self._thread.start()
                self._thread.run(self._client.connect())
            except BaseException:
                self._thread.stop()
                raise
            finally:
                self._is_new = False

    def close(self) -> None:
        """Logs out once all that was sent is answered, or after two seconds. Open orders stay in the book."""
        with self._opening:
            was_new, self._is_new = self._is_new, False
            try:
                if self._thread.is_running:
                    self._thread.run(self._client.close())
            finally:
                self._thread.stop()
                if was_new or self._client._failure is None:
                    self._client._failure = ClosedError("the client was closed")
        self.deliver_events()

    def _ready(self) -> DrivenClient:
        if self._is_new:
            self.connect()
        return self._client
