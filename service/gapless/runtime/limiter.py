"""Caps and times out the connections that are unauthenticated or idle."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable

from gapless.runtime import open_files
from gapless.runtime.log import log

MAX_UNAUTHENTICATED = 256  # on one port
MAX_HANDSHAKES = 512  # on one port; each holds a buffer of 256 KB
PATIENCE_S = 10
ACCEPT_PAUSE_S = 0.1
TLS_HANDSHAKE = b"\x16"  # the first byte that a TLS client sends

dropped = {"limit": 0, "timeout": 0}  # by all the limiters of this process

OfferedTls = Callable[[], ssl.SSLContext]  # for those who start a handshake, on a port that is also clear
Cut = Callable[[], bool]  # ends a connection, and says whether it was still open


class ConnectionLimiter:
    """One port's connections. At the limit the oldest is closed, so idle sockets cannot keep a real peer out."""

    def __init__(self, name: str, limit: int = MAX_UNAUTHENTICATED, patience_s: float = PATIENCE_S) -> None:
        self._name = name
        self._limit = min(limit, open_files.most_waiting())
        self._patience_s = patience_s
        self._waiting: dict[asyncio.BaseProtocol, tuple[Cut, object, asyncio.TimerHandle]] = {}  # oldest first

    def watch(self, protocol: asyncio.BaseProtocol, peer: object, cut: Cut) -> None:
        if len(self._waiting) >= self._limit:
            self._drop(next(iter(self._waiting)), "limit")
        deadline = asyncio.get_running_loop().call_later(self._patience_s, self._drop, protocol, "timeout")
        self._waiting[protocol] = cut, peer, deadline

    def release(self, protocol: asyncio.BaseProtocol) -> None:
        """Its peer is known now, or gone."""
        if protocol in self._waiting:
            self._waiting.pop(protocol)[2].cancel()

    async def serve(
        self,
        listener: socket.socket,
        new_protocol: Callable[[], asyncio.Protocol],
        tls: ssl.SSLContext | OfferedTls | None,
        handshake_only: bool = False,
    ) -> None:
        """Stands in for the loop's own server, which would keep any number of unfinished TLS handshakes.

        A connection counts until its protocol is released or, with `handshake_only`, until it is open.
        """
        listener.setblocking(False)
        with listener:
            while True:
                try:
                    accepted, peer = await asyncio.get_running_loop().sock_accept(listener)
                except OSError as error:
                    log.warning("cannot accept a connection", port=self._name, cause=error.strerror)
                    await asyncio.sleep(ACCEPT_PAUSE_S)
                else:
                    self._open(accepted, peer, new_protocol(), tls, handshake_only)

    def _open(
        self,
        accepted: socket.socket,
        peer: object,
        protocol: asyncio.Protocol,
        tls: ssl.SSLContext | OfferedTls | None,
        handshake_only: bool,
    ) -> None:
        loop = asyncio.get_running_loop()
        transport: asyncio.Transport | None = None

        async def open_it() -> None:
            nonlocal transport
            try:
                context = (tls() if await _starts_tls(accepted) else None) if callable(tls) else tls
                transport, _ = await loop.connect_accepted_socket(lambda: protocol, accepted, ssl=context)
            except OSError as error:
                log.warning("TLS handshake failed", port=self._name, peer=peer, cause=str(error) or "the peer hung up")
            if transport is None or handshake_only:
                self.release(protocol)

        opening = loop.create_task(open_it())
        # During a TLS handshake there is no transport to abort.
        self.watch(protocol, peer, lambda: opening.cancel() if transport is None else abort(transport))

    def _drop(self, protocol: asyncio.BaseProtocol, reason: str) -> None:
        cut, peer, _ = self._waiting[protocol]
        self.release(protocol)
        if cut():
            dropped[reason] += 1
            log.warning("connection dropped", port=self._name, peer=peer, cause=reason)


async def _starts_tls(accepted: socket.socket) -> bool:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(accepted, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(accepted)
    except asyncio.CancelledError:
        accepted.close()
        raise
    with contextlib.suppress(OSError):
        return accepted.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE
    return False


def abort(transport: asyncio.Transport) -> bool:
    was_open = not transport.is_closing()
    transport.abort()
    return was_open
