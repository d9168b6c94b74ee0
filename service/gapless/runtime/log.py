"""JSON lines on standard error. A flood is thinned, and a blocked reader never blocks a role."""

import contextlib
import queue
import sys
import threading
import time
from collections import Counter
from datetime import UTC, datetime

import msgspec

LINES_PER_EVENT = 10
WINDOW_S = 10.0
QUEUED_LINES = 1_000


class Log:
    def __init__(self) -> None:
        self.role = "cli"
        self._lines: queue.Queue[bytes | threading.Event] = queue.Queue(QUEUED_LINES)
        self._writer: threading.Thread | None = None
        self._window_start_s = 0.0
        self._written: Counter[str] = Counter()
        self._suppressed: Counter[str] = Counter()

    def info(self, event: str, **fields: object) -> None:
        """`event` is a fixed text; whatever varies goes in the fields."""
        self._add("info", event, fields)

    def warning(self, event: str, **fields: object) -> None:
        self._add("warning", event, fields)

    def error(self, event: str, **fields: object) -> None:
        self._add("error", event, fields)

    def flush(self) -> None:
        if self._writer is not None:
            done = threading.Event()
            self._queue(done)
            done.wait(1)

    def _add(self, level: str, event: str, fields: dict[str, object]) -> None:
        if time.monotonic() - self._window_start_s > WINDOW_S:
            self._window_start_s = time.monotonic()
            self._written.clear()
        self._written[event] += 1
        if self._written[event] > LINES_PER_EVENT:
            self._suppressed[event] += 1
            return
        line = {"time": datetime.now(UTC), "level": level, "role": self.role, "event": event, **fields}
        if suppressed := self._suppressed.pop(event, 0):
            line["suppressed"] = suppressed
        self._queue(msgspec.json.encode(line, enc_hook=str) + b"\n")

    def _queue(self, item: bytes | threading.Event) -> None:
        if self._writer is None:
            self._writer = threading.Thread(target=self._write, daemon=True)
            self._writer.start()
        with contextlib.suppress(queue.Full):
            self._lines.put_nowait(item)

    def _write(self) -> None:
        # Unbuffered, so that this thread holds no lock when the interpreter exits.
        with open(sys.stderr.fileno(), "wb", buffering=0, closefd=False) as stream:
            while True:
                item = self._lines.get()
                if isinstance(item, threading.Event):
                    item.set()
                else:
                    with contextlib.suppress(OSError):
                        stream.write(item)


log = Log()
