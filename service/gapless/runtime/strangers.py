"""Caps and times out the connections whose peer has not yet shown who it is."""

import asyncio
import socket
import ssl
from collections import defaultdict
from collections.abc import Callable
from typing import cast

from gapless.runtime.log import log

MAX_STRANGERS = 256  # on one port
MAX_HANDSHAKES = 512  # on one port; each holds a buffer of 256 KB
PATIENCE_S = 10
ACCEPT_PAUSE_S = 0.1


class Strangers:
    def __init__(self) -> None:
        self.dropped = {"limit": 0, "timeout": 0}
        self._by_port: defaultdict[int, dict[asyncio.Transport, None]] = defaultdict(dict)  # oldest first
        self._deadlines: dict[asyncio.BaseTransport | None, tuple[int, asyncio.TimerHandle]] = {}

    def watch(self, transport: asyncio.Transport) -> None:
        port = (transport.get_extra_info("sockname") or ("gone", 0))[1]
        waiting = self._by_port[port]
        # The oldest makes room, so that idle sockets cannot keep a real peer out.
        if len(waiting) >= MAX_STRANGERS:
            self._drop(next(iter(waiting)), "limit")
        waiting[transport] = None
        self._deadlines[transport] = (
            port,
            asyncio.get_running_loop().call_later(PATIENCE_S, self._drop, transport, "timeout"),
        )

    def release(self, transport: asyncio.BaseTransport | None) -> None:
        """Its peer is known now, or gone."""
        if transport in self._deadlines:
            port, deadline = self._deadlines.pop(transport)
            deadline.cancel()
            del self._by_port[port][cast(asyncio.Transport, transport)]

    def _drop(self, transport: asyncio.Transport, reason: str) -> None:
        port = self._deadlines[transport][0]
        self.release(transport)
        if not transport.is_closing():
            self.dropped[reason] += 1
            log.warning("stranger dropped", port=port, peer=transport.get_extra_info("peername"), cause=reason)
        transport.abort()


strangers = Strangers()


async def accept(listener: socket.socket, protocol: Callable[[], asyncio.Protocol], tls: ssl.SSLContext) -> None:
    """Stands in for the loop's own server, which would keep any number of unfinished TLS handshakes."""
    loop = asyncio.get_running_loop()
    handshakes: dict[asyncio.Task[None], None] = {}  # oldest first

    async def greet(accepted: socket.socket, peer: object) -> None:
        try:
            await loop.connect_accepted_socket(protocol, accepted, ssl=tls, ssl_handshake_timeout=PATIENCE_S)
        except OSError as error:
            log.warning("TLS handshake failed", peer=peer, cause=str(error) or "the peer hung up")

    with listener:
        while True:
            try:
                accepted, peer = await loop.sock_accept(listener)
            except OSError as error:
                log.warning("cannot accept a connection", cause=error.strerror)
                await asyncio.sleep(ACCEPT_PAUSE_S)
                continue
            if len(handshakes) >= MAX_HANDSHAKES:
                oldest = next(iter(handshakes))
                del handshakes[oldest]
                oldest.cancel()
                strangers.dropped["limit"] += 1
            handshake = loop.create_task(greet(accepted, peer))
            handshakes[handshake] = None
            handshake.add_done_callback(lambda done: handshakes.pop(done, None))
