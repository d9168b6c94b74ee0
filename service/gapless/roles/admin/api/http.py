"""The endpoints over HTTP: tokens, decoding, and errors as JSON."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Any
from urllib.parse import unquote

import msgspec
from aiohttp import web

from gapless.errors import Refusal
from gapless.journal import storage
from gapless.roles.admin import rights
from gapless.roles.admin.api import openapi, responses
from gapless.roles.admin.api.checking import checked
from gapless.roles.admin.api.requests import MAX_FILE_BYTES
from gapless.roles.admin.api.routes import Endpoint
from gapless.roles.admin.client import ACTOR_HEADER
from gapless.roles.admin.endpoints.catalog import ENDPOINTS
from gapless.roles.admin.errors import InvalidError, UnauthorizedError, status_of
from gapless.roles.admin.tokens import Caller, Tokens
from gapless.runtime import http
from gapless.runtime.limiter import ConnectionLimiter
from gapless.runtime.log import log
from gapless.runtime.origins import OriginPolicy

MAX_JSON_BYTES = 1 << 16
# Names in brackets are the exchange's own.
ACTOR = re.compile(r"[^(\x00-\x1f\x7f-\x9f][^\x00-\x1f\x7f-\x9f]{0,63}")
Runner = Callable[[Endpoint, dict[str, Any]], Awaitable[Any]]
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


async def protocol_factory(
    run: Runner, limiter: ConnectionLimiter, origins: OriginPolicy, tokens: Tokens, marks: storage.Marks
) -> Callable[[], asyncio.Protocol]:
    @web.middleware
    async def count(request: web.Request, handler: Handler) -> web.StreamResponse:
        answer = await handler(request)
        if answer.status in storage.ADMIN_REFUSALS:
            marks[storage.ADMIN_REFUSALS[answer.status]] += 1
        return answer

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            _caller(request, tokens)
            limiter.release(request.protocol)
            return await _answer(request, handler)
        except UnauthorizedError as error:
            log.warning("admin request without a valid token", peer=request.remote)
            refusal = _error(error.status, str(error))
            refusal.headers["WWW-Authenticate"] = "Bearer"
            refusal.force_close()
            return refusal

    async def describe(request: web.Request) -> web.Response:
        _require_no_query(request)
        return _json(openapi.describe(list(ENDPOINTS.values())))

    app = web.Application(middlewares=[count, guard])
    app.router.add_route("GET", "/openapi.json", describe)
    for endpoint in ENDPOINTS.values():
        app.router.add_route(endpoint.method, endpoint.path.replace("}", ":[^/]+}"), _handler(run, endpoint, tokens))
    return await http.protocol_factory("admin", app, origins)


def _caller(request: web.Request, tokens: Tokens) -> Caller:
    scheme, _, shown = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or (caller := tokens.caller(shown)) is None:
        raise UnauthorizedError(
            "send the header `Authorization: Bearer TOKEN`, with admin.token, read.token "
            "or a staff token that is not revoked"
        )
    return caller


async def _answer(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except UnauthorizedError:
        raise
    except Refusal as refusal:
        return _error(status_of(refusal), str(refusal))
    except web.HTTPRequestEntityTooLarge:
        return _error(413, f"a body takes at most {MAX_JSON_BYTES:,} bytes of JSON, or {MAX_FILE_BYTES:,} of CSV")
    except web.HTTPException as error:
        return _error(error.status, f"{error.reason.lower()}; GET /openapi.json lists what there is")
    except ConnectionError:
        return _error(400, "the request was cut short")
    except Exception as error:
        log.error("admin request failed", method=request.method, path=request.rel_url.raw_path, cause=repr(error))
        return _error(500, "the request failed; the engine's log has the cause")


def _handler(run: Runner, endpoint: Endpoint, tokens: Tokens) -> Handler:
    takes = endpoint.handler.__annotations__
    if (call := f"{endpoint.method} {endpoint.path}") not in rights.CALLS:
        raise LookupError(f"{call} has no right in {rights.__name__}")

    async def handle(request: web.Request) -> web.Response:
        caller = _caller(request, tokens)
        rights.require_for_call(caller.rights, call)
        arguments: dict[str, Any] = dict(request.match_info)
        if "actor" in takes:
            arguments["actor"] = caller.name or tokens.actor(_actor(request))
        if "held" in takes:
            arguments["held"] = caller.rights
        if "query" in takes:
            arguments["query"] = checked(_each_once(request.query.items()), takes["query"], from_text=True)
        else:
            _require_no_query(request)
        if takes.get("body") is bytes:
            arguments["body"] = await request.clone(client_max_size=MAX_FILE_BYTES).read()
        elif "body" in takes:
            arguments["body"] = checked(await _read_json(request), takes["body"])
        elif await _read_json(request):
            raise InvalidError("this call takes no body")
        rights.require_for_arguments(caller.rights, call, arguments, tokens.ledger)
        _caller(request, tokens)  # it may have been revoked while the body was on its way
        answer = await run(endpoint, arguments)
        if endpoint.method == "GET":
            _caller(request, tokens)  # or while it waited for news
        return _json(answer)

    return handle


def _require_no_query(request: web.Request) -> None:
    if request.query:
        raise InvalidError("this call takes no query parameters")


def _each_once(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values = {}
    for name, value in pairs:
        if name in values:
            raise InvalidError(f"{name[:64]} is given twice; it takes one value")
        values[name] = value
    return values


def _actor(request: web.Request) -> str:
    _each_once((ACTOR_HEADER, value) for value in request.headers.getall(ACTOR_HEADER, []))
    actor = unquote(request.headers.get(ACTOR_HEADER, "api").encode(errors="replace"))
    if not ACTOR.fullmatch(actor):
        raise InvalidError(f"{ACTOR_HEADER} is 1 to 64 printable characters, and does not start with a bracket")
    return actor


async def _read_json(request: web.Request) -> Any:
    body = await request.clone(client_max_size=MAX_JSON_BYTES).read() or b"{}"
    try:
        value = msgspec.json.decode(body)
        json.loads(body, object_pairs_hook=_each_once, parse_int=str)  # msgspec keeps the last of two equal keys
        return value
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidError(f"the body is not JSON: {error}") from None


def _json(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value) + b"\n", status=status, content_type="application/json")


def _error(status: int, text: str) -> web.Response:
    return _json(responses.Error(text.encode(errors="replace").decode()), status)
