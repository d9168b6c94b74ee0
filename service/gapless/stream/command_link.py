"""Keeps a source connected to the engine."""

import asyncio
import time
from collections.abc import Callable

from gapless.config.home import Home
from gapless.domain.states import Position
from gapless.rpc.link import Link, connect
from gapless.runtime.log import log
from gapless.stream.command_sender import CommandSender
from gapless.stream.outbox import Outbox

ENGINE = "engine"
RECONNECT_S = 0.015
CONNECT_TIMEOUT_S = 2.0
QUIET_START_S = 5.0
PULSE_S = 0.5
SILENT_PULSES = 10


class PulsingLink(Link):
    """Counts silence in heartbeats sent, not in seconds, so that a process that was paused does not blame its peer."""

    def __init__(self, secret: bytes, is_server: bool) -> None:
        super().__init__(secret, ENGINE, is_server)
        self.silent_pulses = 0

    def pulse(self) -> None:
        self.silent_pulses += 1
        if self.silent_pulses > SILENT_PULSES:
            self.transport.abort()
        elif not self.transport.is_closing():
            self.send(b"")
            asyncio.get_running_loop().call_later(PULSE_S, self.pulse)


class _SourceLink(PulsingLink):
    def __init__(self, secret: bytes, sender: CommandSender) -> None:
        super().__init__(secret, is_server=False)
        self._sender = sender

    def on_open(self) -> None:
        self._sender.on_open(self.send)
        self.pulse()

    def on_frame(self, frame: bytes) -> None:
        self.silent_pulses = 0
        if self._sender.is_fenced_by(frame):
            self.close(self._sender.fenced)


class CommandLink:
    def __init__(
        self,
        home: Home,
        outbox: Outbox,
        position: Callable[[], Position],
        on_linked: Callable[[], object] = lambda: None,
    ) -> None:
        self._home = home
        self._sender = CommandSender(outbox, position)
        self.flush = self._sender.flush
        self._on_linked = on_linked
        self._link: _SourceLink | None = None
        self._connecting: asyncio.Timeout | None = None
        home.leader.on_move.append(self._on_move)

    def why_not_ready(self) -> str:
        is_open = self._link is not None and self._link.is_open
        return "" if is_open else f"no link to the engine at {self._home.leader.engine}"

    async def run(self) -> str:
        """Keeps the link up until the engine fences this source, and returns its reason."""
        quiet_until_s = time.monotonic() + QUIET_START_S
        while True:
            try:
                async with asyncio.timeout(CONNECT_TIMEOUT_S) as self._connecting:
                    link = await connect(self._home.secret, self._home.leader.engine, self._new_link, None)
            except OSError as error:
                self._connecting = None
                if time.monotonic() > quiet_until_s:
                    quiet_until_s = time.monotonic() + QUIET_START_S
                    log.warning("waiting for the engine", cause=error.strerror or "no answer")
            else:
                self._connecting = None
                self._on_linked()
                cause = await link.closed
                if self._sender.fenced:
                    return self._sender.fenced
                log.warning("engine link lost", cause=cause)
            self._home.leader.on_unreachable()
            await asyncio.sleep(RECONNECT_S)

    def _new_link(self) -> _SourceLink:
        # Known from the start: the link can open before the task that connects it runs again.
        self._link = _SourceLink(self._home.secret, self._sender)
        return self._link

    def _on_move(self) -> None:
        if self._connecting is not None and not self._connecting.expired():
            self._connecting.reschedule(0)
        elif self._link is not None and self._link.is_open:
            self._link.transport.abort()
