"""The sandbox's HTTP API: faults, replays and the operator's calls, for tests in any language."""

import asyncio
import hmac
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from gapless.errors import Refusal
from gapless.rpc import feed, gateway
from gapless.rpc.client import Client
from gapless.runtime.http import IDLE_S
from gapless.runtime.origins import OriginPolicy
from gapless.sandbox.handle import CLOCK_PATH
from gapless.sandbox.operator_calls import OperatorCalls
from gapless.sandbox.replay import ACCOUNT, Replayer
from gapless.sandbox.venue import Venue


class Call(Struct, forbid_unknown_fields=True):
    pass


class DropConnection(Call):
    account: str = ""


class DelayReplies(Call):
    ms: Annotated[int, Meta(ge=0, le=600_000)]
    account: str = ""


class OpenGap(Call):
    messages: int


class Replay(Call):
    path: str
    speed: float = 1
    symbol: str = ""


class ReplayStatus(Call):
    wait: bool = False


class StopReplay(Call):
    pass


class Halt(Call):
    symbol: str | None = None


class Resume(Call):
    symbol: str | None = None


class EndDay(Call):
    pass


class StartDay(Call):
    pass


class Advance(Call, omit_defaults=True):
    seconds: float | None = None
    to: str | None = None


class Restart(Call):
    kill: bool = False


class Keep(Call):
    pass


class SyncFeed(Call):
    pass


CALLS: dict[str, type[Call]] = {
    "drop-connection": DropConnection,
    "delay-replies": DelayReplies,
    "open-gap": OpenGap,
    "replay": Replay,
    "replay-status": ReplayStatus,
    "stop-replay": StopReplay,
    "halt": Halt,
    "resume": Resume,
    "end-day": EndDay,
    "start-day": StartDay,
    "advance": Advance,
    "restart": Restart,
    "keep": Keep,
    "sync-feed": SyncFeed,
}


class _Operator(OperatorCalls):
    def __init__(self, venue: Venue) -> None:
        self._venue = venue

    def admin(self, method: str, path: str, body: Any = None) -> Any:
        return self._venue.admin(method, path, body)


class Control:
    def __init__(self, venue: Venue, replayer: Replayer) -> None:
        settings = venue.home.settings
        self._venue = venue
        self._replayer = replayer
        self._operator = _Operator(venue)
        self._restarting = asyncio.Lock()
        self._origins = OriginPolicy(settings, "{}:{}".format(*venue.listener.getsockname()))
        self._gateway = Client(venue.home.secret, gateway.GATEWAY, settings.gateway.control)
        self._feed = Client(venue.home.secret, feed.FEED, settings.feed.control)

    async def serve(self) -> None:
        runner = web.ServerRunner(
            web.Server(self._handle, access_log=None, keepalive_timeout=IDLE_S), shutdown_timeout=0.1
        )
        await runner.setup()
        try:
            await web.SockSite(runner, self._venue.listener.dup()).start()
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        if reason := self._origins.refusal(request.headers.get("Host"), request.headers.get("Origin")):
            return web.json_response({"error": reason}, status=403)
        # The token is part of the address, so that no other user of the host, and no web page, can call.
        token, _, name = request.path[1:].partition("/")
        if not hmac.compare_digest(token.encode(errors="replace"), self._venue.token.encode()):
            return web.json_response({"error": "use the address that the sandbox printed as `control`"}, status=403)
        if name not in CALLS or request.method != "POST":
            return web.json_response({"error": f"the calls are POST to {', '.join(CALLS)}"}, status=404)
        try:
            call = msgspec.json.decode(await request.read() or b"{}", type=CALLS[name])
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return web.json_response({"error": f"{name}: {error}"}, status=400)
        try:
            return web.json_response(msgspec.to_builtins(await self._make(call)))
        except Refusal as refusal:
            return web.json_response({"error": str(refusal)}, status=409)

    async def _make(self, call: Call) -> Any:
        match call:
            case DropConnection(account):
                return await self._gateway.call(gateway.DropConnection(account, spared=ACCOUNT))
            case DelayReplies(ms, account):
                if account:  # a mistyped name would delay nobody, and the user's test would pass
                    path = f"/v1/accounts/{quote(account, safe='')}"
                    account = (await asyncio.to_thread(self._venue.admin, "GET", path))["name"]
                await self._gateway.call(gateway.DelayReplies(account, ms, spared=ACCOUNT))
                return {}
            case OpenGap(messages):
                return await self._feed_link().call(feed.DropMessages(messages))
            case Halt(symbol):
                return await asyncio.to_thread(self._operator.halt, symbol)
            case Resume(symbol):
                return await asyncio.to_thread(self._operator.resume, symbol)
            case EndDay():
                return await asyncio.to_thread(self._operator.end_day)
            case StartDay():
                return await asyncio.to_thread(self._operator.start_day)
            case Advance():
                return await asyncio.to_thread(self._venue.admin, "POST", CLOCK_PATH, msgspec.to_builtins(call))
            case Restart(kill):
                async with self._restarting:
                    await self._venue.restart(kill)
                return {}
            case Keep():
                self._venue.is_kept = True
                return {"directory": str(self._venue.home.path)}
            case SyncFeed():
                return await self._sync_feed()
            case Replay(path, speed, symbol):
                await self._replayer.start(Path(path), speed, symbol)
            case ReplayStatus(wait=True):
                await self._replayer.wait()
                if self._venue.home.settings.feed.enabled:
                    await self._sync_feed()
            case StopReplay():
                await self._replayer.stop()
        return self._replayer.status()

    async def _sync_feed(self) -> feed.Published:
        """The admin API reads the journal, which has every report that any client has heard of."""
        link, venue = self._feed_link(), await asyncio.to_thread(self._venue.admin, "GET", "/v1/venue")
        return await link.call(feed.CatchUp(venue["seq"]))

    def _feed_link(self) -> Client:
        if not self._venue.home.settings.feed.enabled:
            raise Refusal("this sandbox has no feed")
        return self._feed
