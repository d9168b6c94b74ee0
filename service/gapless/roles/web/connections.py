"""The port's connections: how many, whose they are, and an end to those that do not read."""

import asyncio
import contextlib
import ipaddress
from collections.abc import Awaitable, Callable

from aiohttp import web

from gapless.config.web import WebSettings
from gapless.runtime.http import IDLE_S
from gapless.runtime.limiter import ConnectionLimiter

MAX_SILENT = 2_048  # connections that have not sent a request yet
SWEEP_S = 10.0  # a client that reads nothing from one sweep to the next is cut off


class Connections(web.Server):
    def __init__(self, handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]], settings: WebSettings):
        super().__init__(handler, access_log=None, keepalive_timeout=IDLE_S, auto_decompress=False)
        self.silent = ConnectionLimiter("web", MAX_SILENT)
        self.cut = {"limit": 0, "slow": 0}
        self._limit = settings.max_connections
        self._proxies = settings.proxy_networks()
        self._transports: dict[object, asyncio.Transport] = {}
        self._by_host: dict[str, dict[object, None]] = {}  # oldest first
        self._hosts: dict[object, str] = {}
        self._unsent: dict[object, int] = {}  # at the last sweep

    def __len__(self) -> int:
        return len(self._transports)

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        host = self._hosts[handler] = (transport.get_extra_info("peername") or ("gone",))[0]
        self._transports[handler] = transport
        self._by_host.setdefault(host, {})[handler] = None
        if len(self._transports) > self._limit:
            # The address with the most loses its newest, so that no one address can keep the others out.
            self._abort(next(reversed(max(self._by_host.values(), key=len))), "limit")

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self.silent.release(handler)
        self._forget(handler)

    def client_address(self, request: web.BaseRequest) -> str:
        """Behind proxies, the last address that one of ours added."""
        address = self._hosts.get(request.protocol, "gone")
        if self._proxies:
            forwarded = ",".join(request.headers.getall("X-Forwarded-For", ())).split(",")
            with contextlib.suppress(ValueError):
                while forwarded and any(ipaddress.ip_address(address) in network for network in self._proxies):
                    address = str(ipaddress.ip_address(forwarded.pop().strip()))
        return address

    def sweep(self) -> None:
        earlier = self._unsent
        sizes = ((handler, transport.get_write_buffer_size()) for handler, transport in self._transports.items())
        self._unsent = {handler: size for handler, size in sizes if size}
        for handler, size in self._unsent.items():
            if size == earlier.get(handler):
                self._abort(handler, "slow")

    def _abort(self, handler: object, reason: str) -> None:
        self.cut[reason] += 1
        asyncio.get_running_loop().call_soon(self._transports[handler].abort)
        self._forget(handler)

    def _forget(self, handler: object) -> None:
        if self._transports.pop(handler, None) is not None:
            host = self._hosts.pop(handler)
            del self._by_host[host][handler]
            if not self._by_host[host]:
                del self._by_host[host]
