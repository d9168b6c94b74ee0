"""The client's end of one SoupBinTCP connection: the login, framing, heartbeats and silence."""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, cast

from mypy_extensions import mypyc_attr

from gapless_protocol import codes, soup
from gapless_protocol.codecs import soup as framing
from gapless_protocol.shm import handover

HEARTBEAT_S = 1.0
HEARTBEAT = soup.packet(codes.CLIENT_HEARTBEAT)
MAX_DEBUG_CHARACTERS = 300
PRUNED = "were pruned"  # in the server's answer to a login at too old a message


class SoupError(Exception):
    """The server sent bytes that make no sense."""


class Listener(Protocol):
    """A ValueError, IndexError or OverflowError from a method counts as a SoupError."""

    def on_login(self, session: str, seq: int) -> None: ...

    def on_messages(self, data: bytes, at: int) -> int:
        """Takes the run of whole sequenced packets at `at`, in one call for speed. Returns where the run ends."""

    def on_packet(self, kind: int, payload: bytes) -> None:
        """Unsequenced data, a heartbeat, a rejected login or the end of the session."""


@mypyc_attr(allow_interpreted_subclasses=True)
class SoupClient(asyncio.Protocol):
    """`on_read` is called after each read, once the listener has had all its packets."""

    def __init__(self, listener: Listener, on_read: Callable[[], object], silence_s: float) -> None:
        self.transport: asyncio.Transport | None = None
        self.silence_s = silence_s
        self.logged_in = False
        self.ended = asyncio.Event()  # from then on, input is ignored
        self.debug_text = ""  # the server's latest, made safe to print
        self.cause = "the connection was closed"
        self.fell_silent = False
        self.error: Exception | None = None  # a SoupError, or what the listener raised
        self._listener = listener
        self._on_read = on_read
        self._rest = b""
        self._silent_for_s = 0.0
        self._paused = False

    async def connect(
        self, host: str, port: int, login: soup.Login, tls: ssl.SSLContext | None = None, tls_name: str | None = None
    ) -> None:
        """Sends the login, and does not wait for its answer. Shared memory ignores `tls`. Raises OSError."""
        loop = asyncio.get_running_loop()
        if handover.is_shared(host):
            await handover.connect(host, port, self)
        else:
            await loop.create_connection(lambda: self, host, port, ssl=tls, server_hostname=tls_name if tls else None)
        self.send(soup.login_request(*login))

    def send(self, data: bytes) -> None:
        if data and self.transport is not None and not self.transport.is_closing():
            self.transport.write(data)

    def pause_reading(self, paused: bool) -> None:
        if paused != self._paused and self.transport is not None and not self.transport.is_closing():
            self._paused = paused
            (self.transport.pause_reading if paused else self.transport.resume_reading)()

    def abort(self) -> None:
        self.ended.set()
        if self.transport is not None:
            self.transport.abort()

    async def keep_alive(self, on_tick: Callable[[float], None] | None = None) -> None:
        """Calls `tick` until the connection ends."""
        while not self.ended.is_set():
            interval_s = min(HEARTBEAT_S, self.silence_s)
            with suppress(TimeoutError):
                async with asyncio.timeout(interval_s):
                    await self.ended.wait()
                return
            self.tick(interval_s)
            if on_tick is not None and not self.ended.is_set():
                on_tick(interval_s)

    def tick(self, interval_s: float) -> None:
        """Sends a heartbeat. Silence is counted in ticks, so that a blocked loop is not blamed on the server."""
        if self.ended.is_set() or self.transport is None:
            return
        if self._silent_for_s >= self.silence_s:
            self.cause, self.fell_silent = f"nothing came for {self.silence_s:g} s", True
            self.abort()
        self._silent_for_s = 0.0 if self._paused else self._silent_for_s + interval_s
        self.send(HEARTBEAT)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if self.ended.is_set():
            self.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self.cause = str(exc or self.cause)
        self.ended.set()

    def data_received(self, data: bytes) -> None:
        if self.ended.is_set():
            return
        self._silent_for_s = 0.0
        data, at = self._rest + data if self._rest else data, 0
        try:
            while True:
                if self.logged_in:
                    at = self._listener.on_messages(data, at)
                if at == len(data) or not (end := soup.packet_end(data, at)):
                    break
                self._on_packet(data, at, end)
                at = end
        except Exception as error:  # the loop would only log it
            self.error = SoupError(error) if isinstance(error, ValueError | IndexError | OverflowError) else error
            self.abort()
        self._rest = data[at:]
        self._on_read()

    def _on_packet(self, data: bytes, at: int, end: int) -> None:
        if end < at + framing.HEADER_SIZE:
            raise ValueError("a packet has no type")
        kind, payload = framing.header_type(data, at), data[at + framing.HEADER_SIZE : end]
        expected = (codes.UNSEQUENCED, codes.END_OF_SESSION) if self.logged_in else (codes.LOGIN_REJECTED,)
        if kind == codes.DEBUG:
            self.debug_text = ascii(payload[:MAX_DEBUG_CHARACTERS].decode("latin-1"))[1:-1]
        elif kind == codes.LOGIN_ACCEPTED and not self.logged_in:
            self.logged_in = True
            self._listener.on_login(*soup.parse_login_accepted(payload))
        elif kind == codes.SERVER_HEARTBEAT or kind in expected:
            self._listener.on_packet(kind, payload)
        else:
            raise ValueError(f"a packet of type {chr(kind)!a} is out of place")
