"""TCP between roles: both ends prove that they know the secret, then exchange length-prefixed frames.

Beyond loopback all of that happens inside TLS.
"""

import asyncio
import errno
import functools
import hmac
import secrets
import ssl
from collections.abc import Callable
from typing import TypeVar, cast

from gapless.config.fields import is_encrypted, reach
from gapless.runtime import link_tls
from gapless.runtime.limiter import ConnectionLimiter, abort
from gapless.runtime.log import log

GREETING = b"GAPLESS1"
NONCE_BYTES = 16
HANDSHAKE_FRAME_BYTES = 64
MAX_FRAME_BYTES = 2**31
LENGTH_BYTES = 4
TLS_CLOSE_S = 1.0  # how long a silent peer can put off the end of a closed link

_server_limiter = functools.cache(ConnectionLimiter)  # one for each purpose


class Link(asyncio.Protocol):
    """Subclasses take over once `on_open` is called. `purpose` keeps a proof from working on another link."""

    def __init__(self, secret: bytes, purpose: str, is_server: bool) -> None:
        self.is_open = False
        self.closed: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.transport: asyncio.Transport
        self._secret = secret
        self._purpose = purpose
        self._is_server = is_server
        self._limiter = _server_limiter(purpose) if is_server else ConnectionLimiter(purpose)
        self._nonce = secrets.token_bytes(NONCE_BYTES)
        self._peer_nonce = b""
        self._cut_length = b""
        self._parts: list[bytes] = []  # of a frame, without its length
        self._missing = 0  # bytes before that frame is whole
        self._cause = "the connection ended before its handshake"

    def on_open(self) -> None:
        """Both proofs hold."""

    def on_frame(self, frame: bytes) -> None:
        raise NotImplementedError

    def on_long_frame(self, parts: list[bytes]) -> None:
        """One that came in several reads."""
        self.on_frame(b"".join(parts))

    def send(self, frame: bytes, tail: bytes = b"") -> None:
        """`tail` is the rest of the same frame, and is not copied."""
        if self.transport.is_closing():
            return
        start = (len(frame) + len(tail)).to_bytes(LENGTH_BYTES, "big") + frame
        if tail:
            self.transport.writelines((start, tail))
        else:
            self.transport.write(start)

    def close(self, cause: str) -> None:
        self._cause = cause
        self.transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.send(GREETING + self._nonce)
        self._limiter.watch(self, transport.get_extra_info("peername"), lambda: abort(self.transport))

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_open = False
        self._limiter.release(self)
        if not self.closed.done():
            self.closed.set_result(self._cause)

    def data_received(self, data: bytes) -> None:
        at = 0
        if self._missing:
            at = min(self._missing, len(data))
            self._parts.append(data[:at])
            self._missing -= at
            if self._missing or self.transport.is_closing():
                return
            parts, self._parts = self._parts, []
            if self.is_open:
                self.on_long_frame(parts)
            else:
                self._shake_hands(b"".join(parts))
        elif self._cut_length:
            data, self._cut_length = self._cut_length + data, b""
        while at < len(data) and not self.transport.is_closing():
            start = at + LENGTH_BYTES
            if start > len(data):
                self._cut_length = data[at:]
                return
            size = int.from_bytes(data[at:start], "big")
            if size > (MAX_FRAME_BYTES if self.is_open else HANDSHAKE_FRAME_BYTES):
                self._refuse("the peer does not speak this protocol")
                return
            at = start + size
            if at > len(data):
                self._parts, self._missing = [data[start:]], at - len(data)
                return
            (self.on_frame if self.is_open else self._shake_hands)(data[start:at])

    def _shake_hands(self, frame: bytes) -> None:
        if not self._peer_nonce:
            if len(frame) != len(GREETING) + NONCE_BYTES or not frame.startswith(GREETING):
                self._refuse("the peer does not speak this protocol")
                return
            self._peer_nonce = frame[len(GREETING) :]
            self.send(self._proof(self._is_server))
        elif hmac.compare_digest(frame, self._proof(not self._is_server)):
            self._limiter.release(self)
            self._cause = "the connection was lost"
            self.is_open = True
            self.on_open()
        else:
            self._refuse("the peer has another secret, or is another role")

    def _proof(self, by_server: bool) -> bytes:
        nonces = self._nonce + self._peer_nonce if self._is_server else self._peer_nonce + self._nonce
        side = "server" if by_server else "client"
        return hmac.digest(self._secret, f"{self._purpose} {side} ".encode() + nonces, "sha256")

    def _refuse(self, cause: str) -> None:
        log.warning("link refused", link=self._purpose, peer=self.transport.get_extra_info("peername"), cause=cause)
        self.close(cause)


AnyLink = TypeVar("AnyLink", bound=Link)


async def connect(secret: bytes, address: str, new_link: Callable[[], AnyLink], timeout_s: float | None) -> AnyLink:
    """Raises OSError, with the cause as its `strerror` unless time ran out."""
    loop = asyncio.get_running_loop()
    tls = link_tls.context(secret, is_server=False) if is_encrypted(address) else None
    try:
        async with asyncio.timeout(timeout_s):
            _, link = await loop.create_connection(
                new_link, *reach(address), ssl=tls, ssl_shutdown_timeout=TLS_CLOSE_S if tls else None
            )
    except ssl.SSLCertVerificationError:
        raise ConnectionError(errno.EPROTO, "the peer has another secret") from None
    except (ssl.SSLError, ConnectionResetError):
        if tls is None:
            raise
        cause = "the peer did not complete TLS; it may be of release 0.1.0, or have a loopback address in its settings"
        raise ConnectionError(errno.EPROTO, cause) from None
    return link
