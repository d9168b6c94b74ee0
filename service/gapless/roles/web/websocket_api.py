"""One connection to /ws-api/v3: the calls as messages, many at once, and the user stream."""

import asyncio
import contextlib
import inspect
import itertools
import secrets
import struct
import time
from functools import partial
from typing import Any

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from gapless.roles.web import errors, parameters, rendering, signatures
from gapless.roles.web.callers import Caller, Signed, Watcher
from gapless.roles.web.calls import Call, Calls, now_ms
from gapless.roles.web.dispatch import Dispatcher
from gapless.roles.web.errors import ApiError
from gapless.roles.web.parameters import Natural, Parameters
from gapless.roles.web.rendering import Json
from gapless.roles.web.signatures import Claim
from gapless.roles.web.venue import Venue
from gapless.rpc import web_link

PATH = "/ws-api/v3"
HEARTBEAT_S = 60.0
MAX_MESSAGE_BYTES = 16_384
MAX_UNANSWERED = 1_024  # then the connection is not read
MAX_UNSENT_BYTES = 16 << 20
MAX_SUBSCRIPTIONS = 1_000
TURN_MESSAGES = 256  # of one connection, before the others are read
TEXT_FRAME = 0x81
NULL = msgspec.Raw(b"null")


class Envelope(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: msgspec.Raw = NULL
    method: str = ""
    params: dict[str, Any] | None = None


class Options(Parameters):
    return_rate_limits: bool = True


class OfSubscription(Parameters):
    subscription_id: Natural | None = None


decode = msgspec.json.Decoder(Envelope, float_hook=str).decode  # a decimal is signed, and used, as it was written
encode = msgspec.json.Encoder().encode


class WebSocketApi:
    def __init__(self, calls: Calls, dispatcher: Dispatcher, venue: Venue) -> None:
        self.calls = calls
        self.dispatcher = dispatcher
        self.venue = venue
        weight, orders = (encode(limit)[:-1] + b',"count":%d}' for limit in dispatcher.limits.described())
        self.weight_format = b',"rateLimits":[' + weight + b"]"
        self.orders_format = b',"rateLimits":[' + weight + b"," + orders + b"]"

    async def serve(self, request: web.BaseRequest, address: str) -> web.StreamResponse:
        if request.path.rstrip("/") != PATH:
            raise ApiError(errors.UNSUPPORTED_OPERATION, f"The WebSocket API is at {PATH}.", 404)
        options = parameters.convert(parameters.of_form(request.raw_path.partition("?")[2]), Options)
        socket = web.WebSocketResponse(heartbeat=HEARTBEAT_S, compress=False, max_msg_size=MAX_MESSAGE_BYTES)
        if (transport := request.transport) is None:
            return web.Response()
        await socket.prepare(request)
        await Connection(self, socket, transport, address, options).run()
        return socket


class Connection:
    def __init__(
        self,
        api: WebSocketApi,
        socket: web.WebSocketResponse,
        transport: asyncio.Transport,
        address: str,
        given: Options,
    ) -> None:
        self._api = api
        self._dispatcher = api.dispatcher
        self._socket = socket
        self._transport = transport
        self._address = address
        self._tells_limits = given.return_rate_limits
        self._loop = asyncio.get_running_loop()
        self._out: list[bytes] = []
        self._unanswered: set[asyncio.Future[Any]] = set()
        self._has_room = asyncio.Event()
        self._connected_ms = now_ms()
        self._logon: tuple[Claim, int] | None = None  # with its time
        self._subscriptions: dict[int, tuple[Caller, Watcher]] = {}
        self._subscription_ids = itertools.count()
        self._closing: asyncio.Task[bool] | None = None
        own: list[tuple[str, type[Parameters], Any, bool]] = [
            ("session.logon", Parameters, self._log_on, True),
            ("session.status", Parameters, self._status, False),
            ("session.logout", Parameters, self._log_out, False),
            ("session.subscriptions", Parameters, self._list_subscriptions, False),
            ("userDataStream.subscribe", Parameters, self._subscribe, True),
            ("userDataStream.subscribe.signature", Parameters, self._subscribe, True),
            ("userDataStream.unsubscribe", OfSubscription, self._unsubscribe, False),
        ]
        self._own_calls = {
            name: Call("", name, "", kind, answer, 2, is_signed) for name, kind, answer, is_signed in own
        }

    async def run(self) -> None:
        try:
            for count in itertools.count(1):
                message = await self._socket.receive()
                if message.type is not WSMsgType.TEXT and message.type is not WSMsgType.BINARY:
                    return
                await self._take(message.data)
                if len(self._unanswered) >= MAX_UNANSWERED:
                    self._has_room.clear()
                    await self._has_room.wait()
                elif count % TURN_MESSAGES == 0:
                    await asyncio.sleep(0)
        finally:
            self._unsubscribe(OfSubscription())

    async def _take(self, data: str | bytes) -> None:
        dispatcher, now_s = self._dispatcher, time.time()
        dispatcher.requests += 1
        request_id, limits, signed = NULL, b"", None
        unpaid_by: str | Signed | None = self._address
        try:
            try:
                envelope = decode(data)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                raise ApiError(errors.INVALID_JSON, "Invalid JSON Request: it has id, method and params.") from None
            request_id, method, given = envelope.id, envelope.method.removeprefix("v3/"), envelope.params or {}
            if (call := self._api.calls.by_method.get(method) or self._own_calls.get(method)) is None:
                raise ApiError(errors.UNSUPPORTED_OPERATION, "This operation is not supported.")
            if call.is_signed:
                claim = self._claim(method, given, now_s)
                callers = dispatcher.callers
                unpaid_by = signed = callers.known(claim, self._address) or await callers.log_in(claim, self._address)
            tells_limits = given.pop("returnRateLimits", self._tells_limits) not in (False, "false")
            used = dispatcher.charge(signed or self._address, call.weight, now_s)
            unpaid_by = None if call.weight else unpaid_by
            if not given and signed is not None and signed.claim.payload is not None and method != "session.logon":
                _spend(signed)
            answer = dispatcher.call(call, given, signed)
            if tells_limits and signed is not None and signed.orders_used:
                limits = self._api.orders_format % (used, signed.orders_used)
            elif tells_limits:
                limits = self._api.weight_format % used
        except ApiError as error:
            self._refuse(request_id, dispatcher.refuse(error, unpaid_by, now_s), limits)
            return
        except Exception as error:
            self._refuse(request_id, errors.internal(error), limits)
            return
        if not isinstance(answer, asyncio.Future):
            if not inspect.isawaitable(answer):
                self._answer(request_id, answer, limits)
                return
            answer = asyncio.ensure_future(answer)
        self._unanswered.add(answer)
        answer.add_done_callback(partial(self._on_done, request_id, limits))

    def _claim(self, method: str, given: dict[str, Any], now_s: float) -> Claim:
        if self._logon is None or "apiKey" in given or "signature" in given:
            if method == "userDataStream.subscribe":
                raise ApiError(errors.UNAUTHORIZED, "This request needs session.logon first.", 401)
            return signatures.of_message(given, now_s)
        if method == "userDataStream.subscribe":
            given.setdefault("timestamp", now_ms())
        logon = self._logon[0]
        customer = str(given.pop("account", logon.customer)).upper()
        return Claim(logon.key, customer, secrets.token_hex(16), None, signatures.expiry_s(given, now_s))

    def _on_done(self, request_id: msgspec.Raw, limits: bytes, future: asyncio.Future[Any]) -> None:
        self._unanswered.discard(future)
        if len(self._unanswered) == MAX_UNANSWERED // 2:
            self._has_room.set()
        try:
            self._answer(request_id, future.result(), limits)
        except ApiError as error:
            self._refuse(request_id, self._dispatcher.refuse(error, None, 0), limits)
        except asyncio.CancelledError:
            pass  # the process is stopping
        except Exception as error:
            self._refuse(request_id, errors.internal(error), limits)

    def _answer(self, request_id: msgspec.Raw, result: object, limits: bytes) -> None:
        self._send(b'{"id":%b,"status":200,"result":%b%b}' % (request_id, encode(result), limits))

    def _refuse(self, request_id: msgspec.Raw, error: ApiError, limits: bytes) -> None:
        body = error.body()
        if error.retry_s:
            body["data"] = {"serverTime": now_ms(), "retryAfter": now_ms() + error.retry_s * 1000}
        self._send(b'{"id":%b,"status":%d,"error":%b%b}' % (request_id, error.status, encode(body), limits))

    def _send(self, text: bytes) -> None:
        """aiohttp would make a system call for each frame."""
        if not self._out:
            self._loop.call_soon(self._flush)
        if (size := len(text)) < 126:
            self._out += bytes((TEXT_FRAME, size)), text
        elif size < 1 << 16:
            self._out += struct.pack("!BBH", TEXT_FRAME, 126, size), text
        else:
            self._out += struct.pack("!BBQ", TEXT_FRAME, 127, size), text

    def _flush(self) -> None:
        if not self._socket.closed and not self._transport.is_closing():
            self._transport.write(b"".join(self._out))
            if self._transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
                self._transport.abort()
        self._out.clear()

    def _log_on(self, _: Parameters, signed: Signed) -> asyncio.Future[Any]:
        def on_fresh(answer: web_link.Answer) -> Json:
            self._logon = signed.claim, now_ms()
            return self._status(Parameters())

        return signed.once(0, web_link.Read(), on_fresh)

    def _log_out(self, given: Parameters) -> Json:
        self._logon = None
        self._unsubscribe(OfSubscription())
        return self._status(given)

    def _status(self, _: Parameters) -> Json:
        return {
            "apiKey": self._logon and self._logon[0].key,
            "authorizedSince": self._logon and self._logon[1],
            "connectedSince": self._connected_ms,
            "returnRateLimits": self._tells_limits,
            "serverTime": now_ms(),
            "userDataStream": bool(self._subscriptions),
        }

    def _list_subscriptions(self, _: Parameters) -> list[Json]:
        return [{"subscriptionId": number} for number in self._subscriptions]

    def _subscribe(self, _: Parameters, signed: Signed) -> asyncio.Future[Any]:
        caller = signed.caller
        if any(other is caller for other, _ in self._subscriptions.values()):
            raise ApiError(errors.SUBSCRIPTION_ACTIVE, "User Data Stream subscription already active.")
        if len(self._subscriptions) >= MAX_SUBSCRIPTIONS:
            text = f"Too many subscriptions. Connection may create up to '{MAX_SUBSCRIPTIONS}' subscriptions at a time."
            raise ApiError(errors.TOO_MANY_SUBSCRIPTIONS, text)
        number = next(self._subscription_ids)
        self._subscriptions[number] = caller, partial(self._on_event, number, caller)
        caller.watch(self._subscriptions[number][1])
        # Once this is answered, the gateway sends every event.
        try:
            answer = signed.read(0, web_link.Read(), lambda _: {"subscriptionId": number})
        except ApiError:
            self._unsubscribe(OfSubscription(subscription_id=number))
            raise
        answer.add_done_callback(partial(self._unsubscribe_if_refused, number))
        return answer

    def _unsubscribe_if_refused(self, number: int, answer: asyncio.Future[Any]) -> None:
        if number in self._subscriptions and (answer.cancelled() or answer.exception()):
            self._unsubscribe(OfSubscription(subscription_id=number))

    def _unsubscribe(self, given: OfSubscription) -> Json:
        if given.subscription_id is not None and given.subscription_id not in self._subscriptions:
            raise ApiError(errors.SUBSCRIPTION_INACTIVE, "User Data Stream subscription not active.")
        for number in list(self._subscriptions) if given.subscription_id is None else [given.subscription_id]:
            caller, watcher = self._subscriptions.pop(number)
            caller.unwatch(watcher)
        return {}

    def _on_event(self, number: int, caller: Caller, message: web_link.Message) -> None:
        if self._closing is not None:
            return
        event = None
        if not isinstance(message, web_link.Ended):
            with contextlib.suppress(LookupError):  # a gateway was ahead of the venue that is followed
                event = rendering.event(message, self._api.venue, caller.account)
        has_ended = event is None
        event = event or {"e": "eventStreamTerminated", "E": now_ms()}
        self._loop.call_soon(self._send, encode({"subscriptionId": number, "event": event}))  # behind the answers
        if has_ended:  # a client that reconnects knows to ask what it missed
            self._closing = self._loop.create_task(self._close())

    async def _close(self) -> bool:
        if self._unanswered:
            await asyncio.wait(self._unanswered)
        self._flush()
        return await self._socket.close(code=WSCloseCode.TRY_AGAIN_LATER, message=b"the user stream has ended")


def _spend(signed: Signed) -> None:
    """A signature leaves out the method, so one of a read with no parameters would also do for a logon."""
    spending = signed.once(0, web_link.Read(), lambda _: None)
    spending.add_done_callback(asyncio.Future.exception)  # a read may be repeated
