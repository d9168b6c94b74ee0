"""JSON lines on standard error. A flood is thinned, and a blocked reader never blocks a role."""

import contextlib
import logging
import queue
import sys
import threading
import time
import traceback
from collections import Counter
from datetime import UTC, datetime

import msgspec

LINES_PER_EVENT = 10
WINDOW_S = 10.0
QUEUED_LINES = 1_000
FIELD_CHARACTERS = 2_000
TRACEBACK_FRAMES = 8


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

    def record(self, event: str, **fields: object) -> None:
        """Never thinned, so the caller must bound its rate."""
        self._written.pop(event, None)
        self._add("info", event, fields)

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
        line: dict[str, object] = {"time": datetime.now(UTC), "level": level, "role": self.role, "event": event}
        line |= {name: _clipped(value) if isinstance(value, str) else value for name, value in fields.items()}
        if suppressed := self._suppressed.pop(event, 0):
            line["suppressed"] = suppressed
        self._queue(msgspec.json.encode(line, enc_hook=_clipped) + b"\n")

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


def _clipped(value: object) -> str:
    return str(value)[:FIELD_CHARACTERS].encode(errors="replace").decode()


log = Log()


def traceback_of(error: BaseException) -> str:
    """The last frames and the error's type. Its text is left out, since a parser's may quote a password."""
    frames = "".join(traceback.format_tb(error.__traceback__, -TRACEBACK_FRAMES))
    return f"Traceback:\n{frames[-FIELD_CHARACTERS + 100 :]}{type(error).__name__}"


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The arguments stay out for the same reason as an error's text, unless they are a warning's.
        text = record.getMessage() if record.name == "py.warnings" else str(record.msg)
        error = record.exc_info[1] if record.exc_info else None
        fields = {"error": type(error).__name__} if error else {}
        write = log.error if record.levelno >= logging.ERROR else log.warning
        write("library message", logger=record.name, text=text, **fields)


def capture_libraries() -> None:
    """Sends what libraries and the interpreter would print to this log, where it cannot flood or block."""
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    sys.unraisablehook = lambda ignored: log.warning("exception ignored", error=ignored.exc_type.__name__)
