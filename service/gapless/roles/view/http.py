"""The page, the HTTP API and the WebSocket. All of it is public, and none of it changes anything."""

import asyncio
import contextlib
import importlib.util
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.typedefs import Handler

from gapless.errors import Refusal
from gapless.roles.view import payloads
from gapless.roles.view.candle_keeper import CandleKeeper
from gapless.roles.view.publisher import FIRST_TRADES, FRAME_TRADES, Publisher, Request, Viewer, encode
from gapless.runtime.limiter import ConnectionLimiter
from gapless_protocol.view import history
from gapless_protocol.view.snapshot import Snapshot

STATIC = Path(__file__).parent / "static"
JOINING_S = 30.0  # for so long after the start, a request waits for feeds that are not heard yet
FEED_WAIT_S = 2.0
LOOKUP_WAIT_S = 0.5
HEARTBEAT_S = 20.0
REQUEST_BYTES = 128 << 10
UNSENT_BYTES = 64 << 10
HEADERS = {
    # The chart library writes its own styles, and the web API is on another port.
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; connect-src 'self' ws: wss:; "
        "form-action 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
CHOICES = {"$.venue": "primary, ats, consolidated", "$.seconds": "5, 60, 300, 900, 3600, 14400, 86400"}

Natural = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]


class QuoteQuery(msgspec.Struct, forbid_unknown_fields=True):
    venue: Literal["primary", "ats", "consolidated"] = "consolidated"


class BarsQuery(QuoteQuery):
    seconds: Literal[5, 60, 300, 900, 3_600, 14_400, 86_400] = 5
    since: Natural = 0
    before: Natural = 2**40


class TradesQuery(msgspec.Struct, forbid_unknown_fields=True):
    after: Natural = 0
    limit: Annotated[int, msgspec.Meta(ge=1, le=FRAME_TRADES)] = FIRST_TRADES


Query = TypeVar("Query")


class Api:
    def __init__(self, publisher: Publisher, keeper: CandleKeeper, max_viewers: int, web_api: str) -> None:
        self.keeper = keeper
        self.web_api = web_api
        self.publisher = publisher
        self.market = publisher.market
        self.max_viewers = max_viewers
        self.started_s = time.monotonic()

    def application(self, limiter: ConnectionLimiter) -> web.Application:
        @web.middleware
        async def welcome(request: web.Request, handler: Handler) -> web.StreamResponse:
            limiter.release(request.protocol)
            if (refusal := request.match_info.http_exception) is not None:
                return _json({"error": f"{refusal.reason.lower()}; allowed: GET {', '.join(calls)}"}, refusal.status)
            return await handler(request)

        calls: dict[str, Handler] = {
            "/api/market": self.describe,
            "/api/quotes/{symbol}": self.quote,
            "/api/trades/{symbol}": self.trades,
            "/api/bars/{symbol}": self.bars,
            "/api/stream": self.stream,
        }
        application = web.Application(middlewares=[welcome])
        files = {f"/{path.name}": path for path in STATIC.iterdir()}
        files |= {"/": STATIC / "index.html", "/plotly.min.js": _chart_library()}
        application.add_routes(web.get(url, _file(path)) for url, path in files.items())
        application.add_routes(web.get(url.replace("}", ":.+}"), call) for url, call in calls.items())
        return application

    async def describe(self, _: web.Request) -> web.Response:
        market = {"version": 1, "venues": self.publisher.venues(), "symbols": self.market.symbols()}
        return _json(market | {"web_api": self.web_api or None})

    async def quote(self, request: web.Request) -> web.Response:
        return _json(payloads.quote(await self._slot(request, _query(request, QuoteQuery).venue)))

    async def trades(self, request: web.Request) -> web.Response:
        query, board = _query(request, TradesQuery), self.market.board
        symbol = (await self._slot(request, "consolidated")).symbol
        sales, is_cut = history.prints(board, symbol, query.after, query.limit)
        return _json({"skipped": is_cut, "list": [payloads.trade(board.slots[symbol], sale) for sale in sales]})

    async def bars(self, request: web.Request) -> web.Response:
        query = _query(request, BarsQuery)
        slot = await self._slot(request, query.venue)
        if slot.pending:
            raise _error(web.HTTPServiceUnavailable, "the venue has not yet answered a lookup; try again")
        try:
            found = await self.keeper.candles(slot, query.seconds, query.since, query.before)
        except Refusal as refusal:
            raise _error(web.HTTPServiceUnavailable, str(refusal)) from None
        return _json({"lot": payloads.lot(slot), "bars": [payloads.bar(slot, candle) for candle in found]})

    async def stream(self, request: web.Request) -> web.WebSocketResponse:
        if len(self.publisher.viewers) >= self.max_viewers:
            raise _error(web.HTTPServiceUnavailable, f"the view has its {self.max_viewers} viewers (view.max_viewers)")
        link = web.WebSocketResponse(heartbeat=HEARTBEAT_S, compress=False, max_msg_size=REQUEST_BYTES)
        if (transport := request.transport) is not None:
            # Keep the buffers small, so that a slow viewer does not get stale frames.
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, UNSENT_BYTES)
        viewer = Viewer()
        self.publisher.viewers.add(viewer)
        sender = None
        try:
            await link.prepare(request)
            sender = asyncio.create_task(self._send_frames(link, viewer))
            async for message in link:
                if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                    self.publisher.take(viewer, msgspec.json.decode(message.data, type=Request))
                    await asyncio.sleep(0)  # let the feeds be read between one viewer's messages
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            await link.close(code=WSCloseCode.POLICY_VIOLATION, message=str(error).encode("ascii", "replace")[:120])
        finally:
            self.publisher.leave(viewer)
            if sender is not None:
                sender.cancel()
            if transport is not None and transport.get_write_buffer_size():
                transport.abort()  # closing would wait for a stalled viewer to read
        return link

    async def _send_frames(self, link: web.WebSocketResponse, viewer: Viewer) -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await viewer.wake.wait()
                viewer.wake.clear()
                if viewer.frames and (frame := self.publisher.frame(viewer)):
                    await link.send_frame(frame, WSMsgType.TEXT)

    async def _slot(self, request: web.Request, venue: str) -> Snapshot:
        market, board, symbol = self.market, self.market.board, request.match_info["symbol"]
        if venue != "consolidated" and venue not in board.sources:
            raise _error(web.HTTPNotFound, f"this view has no {venue} feed; set view.{venue}")
        readers = [
            market.readers[feed] for feed, source in board.sources.items() if venue in (source.venue, "consolidated")
        ]

        def is_live() -> bool:
            return all(reader.live for reader in readers)

        def is_pending() -> bool:
            slot = market.snapshot(symbol, venue)
            return slot is not None and slot.pending and not slot.stale

        if time.monotonic() < self.started_s + JOINING_S:
            await self._wait(lambda: is_live() or board.is_listed(symbol), FEED_WAIT_S)
            if board.is_listed(symbol):
                await self._wait(is_live, LOOKUP_WAIT_S)
        if not board.is_listed(symbol):
            symbol = symbol.upper()
        if board.is_listed(symbol):
            self.publisher.hold(symbol)
            market.refresh()
            await self._wait(lambda: not is_pending(), LOOKUP_WAIT_S)
        if (slot := market.snapshot(symbol, venue)) is not None:
            return slot
        if not is_live():
            raise _error(web.HTTPServiceUnavailable, "a feed that may list it is not heard; the view's log says why")
        raise _error(web.HTTPNotFound, f"{symbol[:40]!r} is not listed in the {venue} feed")

    async def _wait(self, condition: Callable[[], bool], most_s: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(most_s):
                await self.market.until(condition)


def _chart_library() -> Path:
    """Found without importing the package, which is slow."""
    package = importlib.util.find_spec("plotly")
    if package is None or package.origin is None:
        raise Refusal("the view needs the plotly package for its chart; run `make install`")
    return Path(package.origin).parent / "package_data" / "plotly.min.js"


def _file(path: Path) -> Handler:
    async def serve(_: web.Request) -> web.FileResponse:
        return web.FileResponse(path, headers=HEADERS)

    return serve


def _query(request: web.Request, kind: type[Query]) -> Query:
    try:
        return msgspec.convert(dict(request.query), kind, strict=False)
    except msgspec.ValidationError as error:
        hint = "".join(f"; allowed: {allowed}" for place, allowed in CHOICES.items() if place in str(error))
        raise _error(web.HTTPBadRequest, f"{error}{hint}") from None


def _json(body: object, status: int = 200) -> web.Response:
    return web.Response(body=encode(body), status=status, content_type="application/json", headers=HEADERS)


def _error(kind: Callable[..., web.HTTPError], text: str) -> web.HTTPError:
    return kind(text=encode({"error": text}).decode(), content_type="application/json", headers=HEADERS)
