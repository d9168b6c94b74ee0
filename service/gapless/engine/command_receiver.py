"""The engine's end of one source's command link."""

from typing import final

import msgspec
from mypy_extensions import i64

from gapless.engine.executor import FencedError
from gapless.engine.sequencer import Sequencer
from gapless.stream.command_sender import Hello


@final
class CommandReceiver:
    def __init__(self, sequencer: Sequencer) -> None:
        self.sequencer = sequencer
        self.source: i64 = 0
        self.last_frame = b""  # why the source is fenced; empty if it may come back, to another engine

    def take(self, frame: bytes, now_ns: i64) -> bool:
        """If this returns False, send `last_frame` and close the link."""
        try:
            if self.source == 0:
                return self._greet(msgspec.json.decode(frame, type=Hello))
            if len(frame):
                self.sequencer.submit(frame, now_ns)
        except FencedError as error:
            self.last_frame = b"" if self.sequencer.stopped else str(error).encode()
            return False
        return True

    def on_closed(self) -> None:
        if self.source:
            self.sequencer.link_closed(self.source)

    def _greet(self, hello: Hello) -> bool:
        if self.sequencer.is_superseded(hello.position):
            return False  # the source has heard a later term, so this engine was deposed
        self.sequencer.greet(hello.source, hello.position)
        self.source = hello.source
        return True
