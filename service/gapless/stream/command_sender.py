"""A source's end of the command link. After each reconnect it sends again whatever has no answer yet."""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from gapless.domain.states import Position
from gapless.stream.outbox import Outbox


class Hello(Struct):
    """The first frame; batches follow. An empty frame is a heartbeat. Any other from the engine is a final refusal."""

    source: int
    position: Position


class CommandSender:
    def __init__(self, outbox: Outbox, position: Callable[[], Position]) -> None:
        self.fenced = ""  # the engine's reason
        self._outbox = outbox
        self._position = position
        self._send: Callable[[bytes], object] = lambda frame: None

    def on_open(self, send: Callable[[bytes], object]) -> None:
        """`send` drops its frames once that link has closed."""
        self._send = send
        send(msgspec.json.encode(Hello(self._outbox.source, self._position())))
        for batch in self._outbox.batches_to_resend():
            send(batch)

    def flush(self) -> None:
        if batch := self._outbox.take():
            self._send(batch)

    def is_fenced_by(self, frame: bytes) -> bool:
        self.fenced = frame.decode()
        return bool(frame)
