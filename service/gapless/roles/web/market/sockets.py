"""The WebSocket connections for market streams: /ws, /ws/NAME/... and /stream?streams=NAME/..."""

import contextlib
import socket
import time
from collections.abc import AsyncIterator, Iterable
from typing import Annotated, Literal

import msgspec
from aiohttp import WSMsgType, web

from gapless.roles.web import errors, parameters
from gapless.roles.web.errors import ApiError
from gapless.roles.web.limits import Limits
from gapless.roles.web.market.broadcast import Broadcast, Reader, Topic, encode, frame
from gapless.roles.web.market.topics import Topics

MAX_STREAMS = 1_024
MAX_MESSAGE_BYTES = 64 << 10
SOCKET_BYTES = 128 << 10
HEARTBEAT_S = 40.0
MESSAGE_WEIGHT = 2
UNKNOWN_PROPERTY, INVALID_VALUE, INVALID_REQUEST, INVALID_JSON = range(4)


class Query(parameters.Parameters):
    streams: str = ""
    time_unit: Literal["MILLISECOND", "millisecond"] = "MILLISECOND"


class Identified(msgspec.Struct):
    id: int | Annotated[str, msgspec.Meta(max_length=64)] | None = None


class Request(Identified, kw_only=True, forbid_unknown_fields=True):
    method: Literal["SUBSCRIBE", "UNSUBSCRIBE", "LIST_SUBSCRIPTIONS", "SET_PROPERTY", "GET_PROPERTY"]
    params: list[str | bool] | None = None


class Sockets:
    def __init__(self, broadcast: Broadcast, topics: Topics, limits: Limits) -> None:
        self.readers = 0
        self._broadcast = broadcast
        self._topics = topics
        self._limits = limits

    async def serve(self, request: web.BaseRequest, address: str) -> web.StreamResponse:
        route, *names = request.path.strip("/").split("/")
        query = parameters.convert(parameters.of_form(request.rel_url.raw_query_string), Query)
        names += query.streams.replace(" ", "+").split("/")
        reader = Reader(is_combined=route == "stream")
        link = web.WebSocketResponse(heartbeat=HEARTBEAT_S, compress=False, max_msg_size=MAX_MESSAGE_BYTES)
        self.readers += 1
        try:
            # ccxt numbers its connections in the path.
            async with self._starting(
                reader, [name for name in names if name and not name.isdigit()], address
            ) as topics:
                await link.prepare(request)
                if (transport := request.transport) is None or transport.is_closing():
                    return link
                transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BYTES)
                reader.transport = transport
                self._join(reader, topics)
            async for message in link:
                if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                    await self._answer(reader, message.data, address)
        finally:
            self.readers -= 1
            reader.transport = None
            for name in list(reader.topics):
                self._broadcast.leave(reader, name)
        return link

    @contextlib.asynccontextmanager
    async def _starting(self, reader: Reader, names: list[str], address: str) -> AsyncIterator[list[Topic]]:
        """Waits until each stream has its starting point, so that a snapshot taken afterwards is not older."""
        new = [name for name in dict.fromkeys(names) if name not in reader.topics]
        if len(reader.topics) + len(new) > MAX_STREAMS:
            raise ApiError(errors.TOO_MANY_SUBSCRIPTIONS, f"A connection may have {MAX_STREAMS} streams.")
        self._limits.weight.charge(address, len(new), time.time())
        topics: list[Topic] = []
        try:
            for name in new:
                if (source := self._topics.source(name)) is None:
                    raise ApiError(errors.UNSUPPORTED_OPERATION, f"There is no stream {name[:60]!r}.")
                topics.append(self._broadcast.hold(name, source))
            for topic in topics:
                await topic.started.wait()
                if topic.failure is not None:
                    raise ApiError(topic.failure.code, topic.failure.message, topic.failure.status)
            yield topics
        finally:
            for topic in topics:
                self._broadcast.release(topic)

    def _join(self, reader: Reader, topics: Iterable[Topic]) -> None:
        for topic in topics:
            self._broadcast.join(reader, topic)

    async def _answer(self, reader: Reader, message: str | bytes, address: str) -> None:
        request_id = None
        try:
            self._limits.weight.charge(address, MESSAGE_WEIGHT, time.time())
        except ApiError as error:
            self._broadcast.end(reader, error.message)
            return
        try:
            request_id = msgspec.json.decode(message, type=Identified).id
            await self._obey(reader, msgspec.json.decode(message, type=Request), address)
            return
        except ApiError as error:
            problem = {"code": error.code if error.code >= 0 else INVALID_REQUEST, "msg": error.message}
        except msgspec.ValidationError as error:
            problem = {"code": INVALID_REQUEST, "msg": f"Invalid request: {str(error)[:200]}"}
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            problem = {"code": INVALID_JSON, "msg": f"Invalid JSON: {error}"}
        # Binance documents the flat form, and clients look for `error`.
        self._broadcast.send(reader, frame(encode(problem | {"error": problem, "id": request_id})))

    async def _obey(self, reader: Reader, request: Request, address: str) -> None:
        def reply(result: object = None) -> None:
            self._broadcast.send(reader, frame(encode({"result": result, "id": request.id})))

        given = request.params or []
        match request.method, given:
            case "SUBSCRIBE", _:
                async with self._starting(reader, [str(name) for name in given], address) as topics:
                    reply()
                    self._join(reader, topics)
            case "UNSUBSCRIBE", _:
                for name in given:
                    self._broadcast.leave(reader, str(name))
                reply()
            case "LIST_SUBSCRIPTIONS", _:
                reply(list(reader.topics))
            case "GET_PROPERTY", ["combined"]:
                reply(reader.is_combined)
            case "SET_PROPERTY", ["combined", bool(is_combined)]:
                reader.is_combined = is_combined
                reply()
            case "SET_PROPERTY", ["combined", *_]:
                raise ApiError(INVALID_VALUE, "Invalid value type: expected Boolean")
            case _:
                raise ApiError(UNKNOWN_PROPERTY, "Unknown property")
