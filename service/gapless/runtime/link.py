"""TCP between roles: both ends prove that they know the secret, then exchange length-prefixed frames."""

import asyncio
import functools
import hmac
import secrets
from typing import cast

from gapless.runtime.log import log
from gapless.runtime.strangers import Door, abort

GREETING = b"GAPLESS1"
NONCE_BYTES = 16
HANDSHAKE_FRAME_BYTES = 64
MAX_FRAME_BYTES = 2**31
LENGTH_BYTES = 4

_server_door = functools.cache(Door)  # one for each purpose


class Link(asyncio.Protocol):
    """Subclasses take over once `on_open` is called. `purpose` keeps a proof from working on another link."""

    def __init__(self, secret: bytes, purpose: str, is_server: bool) -> None:
        self.is_open = False
        self.closed: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.transport: asyncio.Transport
        self._secret = secret
        self._purpose = purpose
        self._is_server = is_server
        self._door = _server_door(purpose) if is_server else Door(purpose)
        self._nonce = secrets.token_bytes(NONCE_BYTES)
        self._peer_nonce = b""
        self._parts: list[bytes] = []
        self._missing = 0  # bytes before the frame in `_parts` is whole
        self._cause = "the connection ended before its handshake"

    def on_open(self) -> None:
        """Both proofs hold."""

    def on_frame(self, frame: bytes) -> None:
        raise NotImplementedError

    def send(self, frame: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(len(frame).to_bytes(LENGTH_BYTES, "big") + frame)

    def close(self, cause: str) -> None:
        self._cause = cause
        self.transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.send(GREETING + self._nonce)
        self._door.watch(self, transport.get_extra_info("peername"), lambda: abort(self.transport))

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_open = False
        self._door.release(self)
        if not self.closed.done():
            self.closed.set_result(self._cause)

    def data_received(self, data: bytes) -> None:
        if self._parts:
            self._parts.append(data)
            self._missing -= len(data)
            if self._missing > 0:
                return
            data = b"".join(self._parts)
            self._parts = []
        at = 0
        while at < len(data) and not self.transport.is_closing():
            end = at + LENGTH_BYTES
            if end <= len(data):
                size = int.from_bytes(data[at:end], "big")
                if size > (MAX_FRAME_BYTES if self.is_open else HANDSHAKE_FRAME_BYTES):
                    self._refuse("the peer does not speak this protocol")
                    return
                end += size
            if end > len(data):
                self._parts = [data[at:]]
                self._missing = end - len(data)
                return
            (self.on_frame if self.is_open else self._shake_hands)(data[at + LENGTH_BYTES : end])
            at = end

    def _shake_hands(self, frame: bytes) -> None:
        if not self._peer_nonce:
            if len(frame) != len(GREETING) + NONCE_BYTES or not frame.startswith(GREETING):
                self._refuse("the peer does not speak this protocol")
                return
            self._peer_nonce = frame[len(GREETING) :]
            self.send(self._proof(self._is_server))
        elif hmac.compare_digest(frame, self._proof(not self._is_server)):
            self._door.release(self)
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
