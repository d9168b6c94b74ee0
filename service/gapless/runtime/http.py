"""What every HTTP port does alike: it refuses foreign web pages, and closes idle connections."""

import asyncio
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from gapless.runtime.limiter import ConnectionLimiter, abort
from gapless.runtime.origins import OriginPolicy

IDLE_S = 30.0
MAX_IDLE = 1_024
# aiohttp counts from the end of a response, which never comes if the peer does not read.
UNREAD_S = 120.0


async def protocol_factory(name: str, app: web.Application, origins: OriginPolicy) -> Callable[[], asyncio.Protocol]:
    idle = ConnectionLimiter(name, MAX_IDLE, UNREAD_S)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if reason := origins.refusal(request.headers.get("Host"), request.headers.get("Origin")):
            refusal = web.json_response({"error": reason}, status=403)
            refusal.force_close()
            return refusal
        idle.release(request.protocol)
        try:
            return await handler(request)
        finally:
            if (transport := request.transport) is not None:
                idle.watch(request.protocol, request.remote, lambda: abort(transport))

    app.middlewares.insert(0, guard)
    runner = web.AppRunner(app, access_log=None, keepalive_timeout=IDLE_S, auto_decompress=False)
    await runner.setup()
    assert runner.server is not None
    return runner.server
