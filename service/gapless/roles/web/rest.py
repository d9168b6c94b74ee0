"""HTTP: finds a request's call, and writes its answer or its error."""

import asyncio
import inspect
import time
from functools import cached_property

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from gapless.config.settings import Settings
from gapless.roles.web import errors, openapi, parameters, signatures
from gapless.roles.web.callers import Signed
from gapless.roles.web.calls import Calls
from gapless.roles.web.connections import Connections
from gapless.roles.web.dispatch import Dispatcher
from gapless.roles.web.errors import ApiError
from gapless.runtime.origins import OriginPolicy

MAX_BODY_BYTES = 8_192
BODY_WAIT_S = 10.0
SOCKET_WEIGHT = 2
KEY_HEADER = "X-MBX-APIKEY"
WEIGHT_HEADER = "X-MBX-USED-WEIGHT-1M"
ORDERS_HEADER = "X-MBX-ORDER-COUNT-10S"
PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST, DELETE",
    "Access-Control-Allow-Headers": f"{KEY_HEADER}, Content-Type",
    "Access-Control-Max-Age": "600",
}

encode = msgspec.json.Encoder().encode


class Rest:
    def __init__(self, settings: Settings, calls: Calls, dispatcher: Dispatcher) -> None:
        self.connections = Connections(self._handle, settings.web)
        self._calls = calls
        self._dispatcher = dispatcher
        self._policy = OriginPolicy(settings, settings.web.listen)
        self._origins = settings.web.origins()
        self._good_host: str | None = None  # the last that passed

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        dispatcher, signed = self._dispatcher, None
        dispatcher.requests += 1
        self.connections.silent.release(request.protocol)
        headers = {"Content-Type": "application/json", "Cache-Control": "no-store"}
        address = self.connections.client_address(request)
        unpaid_by: str | Signed | None = address
        try:
            self._check_site(request, headers)
            path, _, query = request.raw_path.partition("?")
            if (call := self._calls.by_route.get((request.method, path))) is None:
                headers[WEIGHT_HEADER] = str(dispatcher.charge(address, SOCKET_WEIGHT, time.time()))
                unpaid_by = None
                return await self._handle_other(request, path, address, headers)
            body = await _body(request) if request.body_exists else ""
            given, now_s = parameters.of_form(f"{query}&{body}"), time.time()
            if call.is_signed:
                claim = signatures.of_form(request.headers.get(KEY_HEADER, ""), query, body, given, now_s)
                callers = dispatcher.callers
                unpaid_by = signed = callers.known(claim, address) or await callers.log_in(claim, address)
            headers[WEIGHT_HEADER] = str(dispatcher.charge(signed or address, call.weight, now_s))
            unpaid_by = None if call.weight else unpaid_by
            answer = dispatcher.call(call, given, signed)
            if isinstance(answer, asyncio.Future) or inspect.isawaitable(answer):
                answer = await answer
            if signed is not None and signed.orders_used:
                headers[ORDERS_HEADER] = str(signed.orders_used)
            return web.Response(body=encode(answer), headers=headers)
        except ApiError as error:
            return _refusal(dispatcher.refuse(error, unpaid_by, time.time()), headers)
        except ConnectionError:
            return web.Response()  # the client has gone
        except Exception as error:
            return _refusal(errors.internal(error), headers)

    async def _handle_other(
        self, request: web.BaseRequest, path: str, address: str, headers: dict[str, str]
    ) -> web.StreamResponse:
        if request.method == "OPTIONS":
            return web.Response(status=204, headers=headers | PREFLIGHT)
        if request.method == "GET" and path == "/openapi.json":
            return web.Response(body=self._description, headers=headers)
        if request.method == "GET" and (handler := self._calls.sockets.get(path[1:].partition("/")[0])):
            if not web.WebSocketResponse().can_prepare(request):
                raise ApiError(errors.UNSUPPORTED_OPERATION, "This path takes only WebSocket connections.")
            return await handler(request, address)
        raise ApiError(errors.UNSUPPORTED_OPERATION, "This operation is not supported. See /openapi.json.", 404)

    @cached_property
    def _description(self) -> bytes:
        return encode(openapi.describe(self._calls))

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


def _refusal(error: ApiError, headers: dict[str, str]) -> web.Response:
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
