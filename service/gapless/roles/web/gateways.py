"""The links to the gateways. What one turn of the loop has to say goes in one frame."""

import asyncio
import itertools
import time
from collections.abc import Callable
from typing import Any, Protocol

from gapless.config.home import Home
from gapless.domain import snapshot
from gapless.roles.web import errors, failures
from gapless.roles.web.errors import ApiError
from gapless.roles.web.venue import Venue
from gapless.rpc import web_link
from gapless.rpc.gateway import GATEWAY
from gapless.rpc.link import Link, connect
from gapless.rpc.web_link import Answer, Cause, Failure, Message, Request
from gapless.runtime.log import log

CONNECT_TIMEOUT_S = 2.0
RETRY_S = 0.1
SILENCE_S = 10.0  # a gateway that is asked for a heartbeat and says nothing for so long is taken for gone

Render = Callable[[Answer], Any]


class Listener(Protocol):
    """Of one session."""

    delay_s: float

    def hear(self, message: Message) -> None: ...


class GatewayLink(Link):
    def __init__(self, home: Home, on_venue: Callable[["GatewayLink", Message], None]) -> None:
        super().__init__(home.secret, GATEWAY, is_server=False)
        self.is_ready = False
        self.listeners: dict[int, Listener] = {}
        self.waiting: dict[int, tuple[Request, asyncio.Future[Any], Render, float]] = {}  # oldest first
        self.ids = itertools.count(1)
        self._on_venue = on_venue
        self._timeout_s = home.settings.web.timeout_ms / 1000
        self._loop = asyncio.get_running_loop()
        self._out: list[Message] = []
        self._heard_s = self._loop.time()

    def on_open(self) -> None:
        self.send(web_link.HELLO)

    def tell(self, message: Message) -> None:
        if not self._out:
            self._loop.call_soon(self._flush)
        self._out.append(message)

    def ask(self, request: Request, render: Render) -> asyncio.Future[Any]:
        """Gives what `render` makes of the answer, or raises an ApiError."""
        request.id, answer = next(self.ids), self._loop.create_future()
        self.waiting[request.id] = request, answer, render, time.monotonic()
        self.tell(request)
        return answer

    def on_frame(self, frame: bytes) -> None:
        self._heard_s = self._loop.time()
        for message in web_link.decode_at_web(frame):
            if isinstance(message, Answer | Failure):
                waiting = self.waiting.get(message.id)
                listener = waiting and self.listeners.get(waiting[0].session)
                if listener and listener.delay_s:
                    self._loop.call_later(listener.delay_s, self._settle, message)
                else:
                    self._settle(message)
            elif isinstance(message, web_link.Venues | web_link.VenueChanged):
                self._on_venue(self, message)
            elif message.session in self.listeners:
                self.listeners[message.session].hear(message)

    def on_timer(self) -> None:
        oldest_s = time.monotonic() - self._timeout_s
        self._give_up(list(itertools.takewhile(lambda key: self.waiting[key][3] < oldest_s, self.waiting)))
        if (silent_s := self._loop.time() - self._heard_s) > SILENCE_S:
            self.transport.abort()
        elif self.is_ready and silent_s > SILENCE_S / 2:
            self.tell(web_link.Read())  # of no session, so it is refused at once

    def give_up_on(self, session: int) -> None:
        self._give_up([key for key, waiting in self.waiting.items() if waiting[0].session == session])

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.is_ready = False
        self._give_up(list(self.waiting))
        for session, listener in list(self.listeners.items()):
            listener.hear(web_link.Ended(session, False, "the link to the gateway was lost"))

    def _give_up(self, ids: list[int]) -> None:
        for request_id in ids:
            self._settle(Failure(request_id, Cause.UNKNOWN_OUTCOME))

    def _settle(self, message: Answer | Failure) -> None:
        if (waiting := self.waiting.pop(message.id, None)) is None or waiting[1].done():
            return
        request, answer, render, _ = waiting
        try:
            if isinstance(message, Failure):
                raise failures.explained(request, message)
            answer.set_result(render(message))
        except ApiError as error:
            answer.set_exception(error.with_traceback(None))
        except LookupError as error:  # a gateway was ahead of the venue that is followed
            answer.set_exception(errors.internal(error))

    def _flush(self) -> None:
        self.send(web_link.encode(self._out))
        self._out.clear()


class Gateways:
    """The venue is followed through one link at a time."""

    def __init__(self, home: Home, venue: Venue) -> None:
        self.addresses = (home.settings.web.gateways or home.settings.gateway.control).split(",")
        self.reached = asyncio.Event()  # once, at least
        self._home = home
        self._venue = venue
        self._links: dict[str, GatewayLink] = {}
        self._followed: GatewayLink | None = None

    def ready(self) -> list[GatewayLink]:
        """In the order of the settings, so that every web process prefers the same one."""
        return [link for address in self.addresses if (link := self._links.get(address)) and link.is_ready]

    def on_timer(self) -> None:
        for link in self._links.values():
            link.on_timer()

    async def keep_linked(self, address: str) -> None:
        while True:
            try:
                link = self._links[address] = await connect(
                    self._home.secret, address, lambda: GatewayLink(self._home, self._on_venue), CONNECT_TIMEOUT_S
                )
            except OSError:
                await asyncio.sleep(RETRY_S)
                continue
            log.warning("gateway link lost", gateway=address, cause=await link.closed)
            del self._links[address]
            if link is self._followed:
                self._followed = None
                for other in self.ready()[:1]:
                    other.tell(web_link.SendVenues())
            await asyncio.sleep(RETRY_S)

    def _on_venue(self, link: GatewayLink, message: Message) -> None:
        if isinstance(message, web_link.Venues):
            link.is_ready = True
            self.reached.set()
            if self._followed is None:
                self._followed = link
                self._venue.load([snapshot.load(data, partial=True) for data in message.snapshots])
            return
        assert isinstance(message, web_link.VenueChanged)
        # Another gateway's next messages may need what is new, before the followed one has told of it.
        if link is self._followed or self._venue.is_addition(message.partition, message.change):
            self._venue.apply(message.partition, message.change)
