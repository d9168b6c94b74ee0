"""HTTP: finds a request's call, and writes its answer or its error."""

import asyncio
import inspect
import time

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from gapless.config.settings import Settings
from gapless.roles.web import errors, parameters
from gapless.roles.web.calls import Calls
from gapless.roles.web.connections import Connections
from gapless.roles.web.errors import ApiError
from gapless.roles.web.limits import Limits
from gapless.runtime.origins import OriginPolicy

MAX_BODY_BYTES = 8_192
BODY_WAIT_S = 10.0
SOCKET_WEIGHT = 2
WEIGHT_HEADER = "X-MBX-USED-WEIGHT-1M"
ORDERS_HEADER = "X-MBX-ORDER-COUNT-10S"
PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST, DELETE",
    "Access-Control-Allow-Headers": "X-MBX-APIKEY, Content-Type",
    "Access-Control-Max-Age": "600",
}

encode = msgspec.json.Encoder().encode


class Rest:
    def __init__(self, settings: Settings, calls: Calls, limits: Limits) -> None:
        self.connections = Connections(self._handle, settings.web)
        self.requests = 0
        self.errors: dict[str, int] = {}  # by code
        self._calls = calls
        self._limits = limits
        self._policy = OriginPolicy(settings, settings.web.listen)
        self._origins = settings.web.origins()
        self._good_host: str | None = None  # the last that passed

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self.requests += 1
        self.connections.silent.release(request.protocol)
        headers = {"Content-Type": "application/json", "Cache-Control": "no-store"}
        try:
            self._check_site(request, headers)
            address = self.connections.client_address(request)
            path, _, query = request.raw_path.partition("?")
            if (call := self._calls.by_route.get((request.method, path))) is None:
                return await self._handle_other(request, path, address, headers)
            body = await _body(request) if request.body_exists else ""
            headers[WEIGHT_HEADER] = str(self._limits.weight.charge(address, call.weight, time.time()))
            answer = call.answer(parameters.convert(parameters.of_form(f"{query}&{body}"), call.parameters))
            return web.Response(body=encode(await answer if inspect.isawaitable(answer) else answer), headers=headers)
        except ApiError as error:
            return self._refuse(error, headers)

    async def _handle_other(
        self, request: web.BaseRequest, path: str, address: str, headers: dict[str, str]
    ) -> web.StreamResponse:
        headers[WEIGHT_HEADER] = str(self._limits.weight.charge(address, SOCKET_WEIGHT, time.time()))
        if request.method == "OPTIONS":
            return web.Response(status=204, headers=headers | PREFLIGHT)
        if request.method == "GET" and (handler := self._calls.sockets.get(path[1:].partition("/")[0])):
            if not web.WebSocketResponse().can_prepare(request):
                raise ApiError(errors.UNSUPPORTED_OPERATION, "This path takes only WebSocket connections.")
            return await handler(request, address)
        raise ApiError(errors.UNSUPPORTED_OPERATION, "This operation is not supported. See /openapi.json.", 404)

    def _check_site(self, request: web.BaseRequest, headers: dict[str, str]) -> None:
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        if origin is None and host == self._good_host:
            return
        is_named = origin in self._origins
        if cause := self._policy.refusal(host, None if is_named else origin):
            raise ApiError(errors.UNAUTHORIZED, f"Refused: {cause}. A page's site goes in web.cors_origins.", 403)
        self._good_host = host
        if origin is not None and is_named:
            headers["Access-Control-Allow-Origin"] = origin
            headers["Access-Control-Expose-Headers"] = f"{WEIGHT_HEADER}, {ORDERS_HEADER}, Retry-After"

    def _refuse(self, error: ApiError, headers: dict[str, str]) -> web.Response:
        self.errors[str(error.code)] = self.errors.get(str(error.code), 0) + 1
        if error.retry_s:
            headers["Retry-After"] = str(error.retry_s)
        response = web.Response(body=encode(error.body()), status=error.status, headers=headers)
        if error.status in (403, 408, 413):
            response.force_close()
        return response


async def _body(request: web.BaseRequest) -> str:
    content = request.content
    try:
        body = content.read_nowait()
        if not content.is_eof():
            async with asyncio.timeout(BODY_WAIT_S):
                while len(body) <= MAX_BODY_BYTES and not content.at_eof():
                    body += await content.readany()
    except (OSError, HttpProcessingError, web.RequestPayloadError):
        raise ApiError(errors.UNKNOWN, "The request's body did not arrive whole and in time.", 408) from None
    if len(body) > MAX_BODY_BYTES:
        raise ApiError(errors.TOO_MANY_PARAMETERS, f"The request's body is over {MAX_BODY_BYTES} bytes.", 413)
    return body.decode("latin-1")
