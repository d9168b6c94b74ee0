"""Accepts connections, and bounds those that have shown no token in number and in time, TLS handshakes included."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable

from gapless.runtime.log import log
from gapless.runtime.role import Role

ACCEPT_RETRY_S = 0.1


class Door:
    """At the limit the oldest stranger gives way, so that idle connections cannot lock the operator out."""

    def __init__(self, role: Role, tls: ssl.SSLContext | None) -> None:
        self._role = role
        self._settings = role.home.settings.admin
        self._tls = tls
        self._strangers: dict[asyncio.BaseProtocol, asyncio.Future[bool]] = {}

    async def serve(self, listener: socket.socket, new_protocol: Callable[[], asyncio.Protocol]) -> None:
        listener.setblocking(False)
        while True:
            try:
                connection, _ = await self._role.loop.sock_accept(listener)
            except OSError as error:
                log.warning("cannot accept an admin connection", cause=str(error))
                await asyncio.sleep(ACCEPT_RETRY_S)
                continue
            if len(self._strangers) >= self._settings.max_anonymous:
                self._decide(next(iter(self._strangers)), False)
            protocol = new_protocol()
            verdict = self._strangers[protocol] = self._role.loop.create_future()
            self._role.spawn(self._watch(connection, protocol, verdict))

    def admit(self, protocol: asyncio.BaseProtocol) -> None:
        self._decide(protocol, True)

    def _decide(self, protocol: asyncio.BaseProtocol, admitted: bool) -> None:
        if (verdict := self._strangers.pop(protocol, None)) is not None and not verdict.done():
            verdict.set_result(admitted)

    async def _watch(
        self, connection: socket.socket, protocol: asyncio.Protocol, verdict: asyncio.Future[bool]
    ) -> None:
        timer = self._role.loop.call_later(self._settings.auth_timeout_ms / 1000, self._decide, protocol, False)
        try:
            with contextlib.suppress(OSError):
                transport = await self._open(connection, protocol, verdict)
                if not await verdict:
                    transport.abort()
        finally:
            timer.cancel()
            self._decide(protocol, False)

    async def _open(
        self, connection: socket.socket, protocol: asyncio.Protocol, verdict: asyncio.Future[bool]
    ) -> asyncio.Transport:
        # During a TLS handshake there is no transport to close, but a second descriptor can shut the socket down.
        with connection.dup() as handle:

            def enforce(_: object) -> None:
                if not verdict.cancelled() and not verdict.result():
                    with contextlib.suppress(OSError):
                        handle.shutdown(socket.SHUT_RDWR)

            verdict.add_done_callback(enforce)
            return (await self._role.loop.connect_accepted_socket(lambda: protocol, connection, ssl=self._tls))[0]
