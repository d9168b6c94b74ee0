"""A client of the library's exchange: the real one, with a link in the place of its socket."""

import math
from collections.abc import Callable
from typing import Any, Unpack

from gapless.local.link import CLOSED, Link
from gapless.local.venue import END_NS, SECOND_NS, Venue
from gapless_protocol import soup
from gapless_protocol.client.calls import BlockingCalls, Condition, DrivenClient
from gapless_protocol.client.connection import LOGOUT_S
from gapless_protocol.client.errors import BacklogError, ClientError, ClosedError, DisplacedError, LoginError
from gapless_protocol.client.options import Options
from gapless_protocol.client.orders import ENTER, Amount, Order, Request
from gapless_protocol.client.session import REFUSED, WRONG_START
from gapless_protocol.client.trading import Side
from gapless_protocol.soup_client import SoupClient

ADDRESS = "local:0"
PASSWORD = "unused"
LONGEST_WAIT_DAYS = 7


class EndlessWaitError(ClientError):
    """A call waits for something that the passing of time will not bring."""


class _Soup(SoupClient):
    link: Link

    def send(self, data: bytes) -> None:
        self.link.send(data)

    def abort(self) -> None:
        self.ended.set()
        self.link.is_heard = False
        self.link.close()


class _LinkedClient(DrivenClient):
    link: Link

    def __init__(self, venue: Venue, name: str, delays_ns: tuple[int, int], **options: Any) -> None:
        options["max_queue_s"] = None  # there are no outages
        super().__init__(ADDRESS, name, PASSWORD, **options)
        self.venue = venue
        self.delays_ns = delays_ns  # of a request, and of a reply
        self.deliver_events: Callable[[], None] | None = None
        self.finish: Callable[[Request], None] = lambda request: None
        self._first.session.tracker.clock.is_simulated = True
        self._failure = None

    @property
    def problem(self) -> str:
        return "" if self._failure is None else str(self._failure)

    def log_in(self) -> None:
        line, session = self._first, self._first.session
        self.venue.gateway.on_timer(self.venue.steady_ns())  # it forgets finished logins
        line.link = self._soup = _Soup(session, line._on_read, math.inf)
        self._soup.link = self.link = Link(
            self.venue, session, self._max_pending, self._on_packets, self._flush, self.finish
        )
        self.link.request_delay_ns, self.link.reply_delay_ns = self.delays_ns
        self.link.send(soup.login_request(*session.begin(self.username, PASSWORD)))

    async def connect(self) -> None:
        await self.until(lambda: self._failure is None and self.connected)

    async def close(self) -> None:
        if self._failure is None:
            self.block(lambda: not self.pending, LOGOUT_S + sum(self.delays_ns) / SECOND_NS)
            self._fail(ClosedError("the client was closed"))
            self.venue.settle()

    async def answer(self, request: Request) -> None:
        await self._outcome(request)
        if request.kind == ENTER and request.order is not None and not request.order.may_wait():
            await self.until_done(request.order)

    def block(self, condition: Condition, timeout_s: float) -> None:
        venue = self.venue
        self.link.flush()
        most_s = LONGEST_WAIT_DAYS * 86_400 if timeout_s == math.inf else timeout_s
        until_ns = min(venue.now_ns + round(most_s * SECOND_NS), END_NS)
        while True:
            venue.call_back()
            if condition():
                return
            if not venue.step(until_ns):
                break
        if timeout_s == math.inf:
            raise EndlessWaitError(
                f"{self.username} would wait for ever: nothing that is due within {LONGEST_WAIT_DAYS} days brings "
                "what it waits for, and no other client trades meanwhile"
            )
        venue.now_ns = max(venue.now_ns, until_ns)
        condition()

    def _flush_soon(self) -> None:
        self._first.session.tracker.clock.now_ns = self.venue.now_ns

    def _flush(self) -> None:
        line = self._first
        if self.deliver_events is not None and line.session.tracker.events:
            callbacks = self.venue.callbacks
            if not callbacks or callbacks[-1] is not self.deliver_events:
                callbacks.append(self.deliver_events)
        if len(line.requests.out):
            self.link.send(line.requests.take_output())
        try:
            self._announce(line)
        except BacklogError as error:
            self._fail(error)

    def _on_packets(self, data: bytes) -> None:
        link, session = self._soup, self._first.session
        link.data_received(data)
        if data != CLOSED and not link.ended.is_set():
            return
        if link.error is not None:
            self._fail(link.error)
        elif session.state == REFUSED:
            self._fail(LoginError(f"the exchange refused {self.username}: {link.debug_text}"))
        elif self._settings.gateways.is_displaced(link.debug_text):
            self._fail(DisplacedError(f"{link.debug_text}, so this client of {self.username} has stopped"))
        elif self._failure is None:
            self.link.is_heard = False
            if session.state != WRONG_START:  # else the next login takes over, and sets off no cancel-on-disconnect
                link.abort()
            self.log_in()


class LocalClient(BlockingCalls):
    """`BlockingClient`'s calls. One that waits moves the exchange's clock until what it waits for has happened."""

    def __init__(self, venue: Venue, name: str, delays_ns: tuple[int, int], **options: Any) -> None:
        self._linked = linked = _LinkedClient(venue, name, delays_ns, **options)
        super().__init__(linked)
        linked.finish = lambda request: self._run(linked.answer(request))
        if self._on_event is not None:
            linked.deliver_events = self.deliver_events
        linked.log_in()
        self.connect()

    def buy(
        self, symbol: str, quantity: Amount, price: Amount | None, client_id: str = "", **options: Unpack[Options]
    ) -> Order:
        order = self._linked.link.place(symbol, "buy", quantity, price, client_id, options)
        return order or super().buy(symbol, quantity, price, client_id, **options)

    def sell(
        self, symbol: str, quantity: Amount, price: Amount | None, client_id: str = "", **options: Unpack[Options]
    ) -> Order:
        order = self._linked.link.place(symbol, "sell", quantity, price, client_id, options)
        return order or super().sell(symbol, quantity, price, client_id, **options)

    def place(
        self,
        symbol: str,
        side: Side,
        quantity: Amount,
        price: Amount | None,
        client_id: str = "",
        **options: Unpack[Options],
    ) -> Order:
        order = self._linked.link.place(symbol, side, quantity, price, client_id, options)
        return order or super().place(symbol, side, quantity, price, client_id, **options)

    def replace(
        self, order: Order, quantity: Amount | None = None, price: Amount | None = None, **options: Unpack[Options]
    ) -> None:
        if not self._linked.link.replace(order, quantity, price, options, True):
            super().replace(order, quantity, price, **options)

    def cancel(self, order: Order, keep: Amount | None = None) -> None:
        if keep is not None or not self._linked.link.cancel(order, True):
            super().cancel(order, keep)

    def submit(
        self,
        symbol: str,
        side: Side,
        quantity: Amount,
        price: Amount | None,
        client_id: str = "",
        **options: Unpack[Options],
    ) -> Order:
        order = self._linked.link.submit(symbol, side, quantity, price, client_id, options)
        return order or super().submit(symbol, side, quantity, price, client_id, **options)

    def submit_replace(
        self, order: Order, quantity: Amount | None = None, price: Amount | None = None, **options: Unpack[Options]
    ) -> None:
        if not self._linked.link.replace(order, quantity, price, options, False):
            super().submit_replace(order, quantity, price, **options)
            self._linked.link.flush()

    def submit_cancel(self, order: Order, keep: Amount | None = None) -> None:
        if keep is not None or not self._linked.link.cancel(order, False):
            super().submit_cancel(order, keep)
            self._linked.link.flush()
