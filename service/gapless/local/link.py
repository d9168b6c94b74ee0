"""One connection between a client and the gateway, in memory."""

from collections import deque
from collections.abc import Callable
from typing import Any, Final, final

from mypy_extensions import i64

from gapless.local.venue import Receiver, Timer, Venue
from gapless_protocol.client.options import Options
from gapless_protocol.client.orders import Amount, Order, Request
from gapless_protocol.client.session import Session
from gapless_protocol.reorder import NEVER

CLOSED: Final = b""  # in the place of data


@final
class Delay(Timer):
    """One direction's bytes on their way."""

    def __init__(self, venue: Venue, arrive: Callable[[bytes], None]) -> None:
        super().__init__()
        self.venue: Final = venue
        self.arrive = arrive
        self.queue: deque[tuple[int, bytes]] = deque()

    def put(self, data: bytes, delay_ns: i64) -> None:
        self.queue.append((int(self.venue.now_ns + delay_ns), data))
        if len(self.queue) == 1:
            self.due_ns = self.venue.now_ns + delay_ns
            self.venue.timers.append(self)

    def fire(self) -> None:
        data = self.queue.popleft()[1]
        if len(self.queue):
            self.due_ns = self.queue[0][0]
        else:
            self.due_ns = NEVER
            self.venue.timers.remove(self)
        arrive = self.arrive
        arrive(data)


@final
class Link(Receiver):
    """The gateway's transport on one side. On the other, the short way through the client's most frequent calls.

    `on_packets` takes what is not a plain run of messages, and `on_events` hears that the session has news.
    `finish` waits for a request that is not answered at once.
    """

    def __init__(
        self,
        venue: Venue,
        session: Session,
        max_pending: i64,
        on_packets: Callable[[bytes], None],
        on_events: Callable[[], None],
        finish: Callable[[Request], None],
    ) -> None:
        self.venue: Final = venue
        self.session: Final = session
        self.requests: Final = session.requests
        self.max_pending = max_pending
        self.on_packets = on_packets
        self.on_events = on_events
        self.finish = finish
        self.request_delay_ns: i64 = 0
        self.reply_delay_ns: i64 = 0
        self.is_closed = False
        self.is_heard = True  # until the client moves to another connection
        self._unread: list[bytes] = []
        self._outward: Delay | None = None
        self._inward: Delay | None = None
        self.connection: Final = venue.port.connect(self, "local", venue.steady_ns())

    def place(
        self, symbol: Any, side: str, quantity: Amount, price: Amount | None, client_id: str, options: Options
    ) -> Order | None:
        """As the client's. Returns None, having done nothing, where that would first wait or raise."""
        request = self._enter(symbol, side, quantity, price, client_id, options)
        order = None if request is None else request.order
        if request is not None and order is not None:
            self._await(request, order.done or order.may_wait())
        return order

    def submit(
        self, symbol: Any, side: str, quantity: Amount, price: Amount | None, client_id: str, options: Options
    ) -> Order | None:
        request = self._enter(symbol, side, quantity, price, client_id, options)
        return None if request is None else request.order

    def cancel(self, order: Order, waits: bool) -> bool:
        """Returns False where `place` would return None. So does `replace`."""
        if not self.requests.live:
            return False
        request = self.session.cancel(order, 0)
        self.flush()
        if request is not None and waits:
            self._await(request, True)
        return True

    def replace(
        self, order: Order, quantity: Amount | None, price: Amount | None, options: Options, waits: bool
    ) -> bool:
        instrument = order.instrument
        if order.done or not self._has_room():
            return False
        if price is not None and not instrument.ticks.allows(instrument.price_units(price)):
            return False
        self.session.tracker.clock.now_ns = self.venue.now_ns
        request = self.session.replace(order, quantity, price, options)
        self.flush()
        if request is not None and waits:
            self._await(request, True)
        return True

    def flush(self) -> None:
        """Sends what the session has written, and lets the venue answer."""
        self.send(self.requests.take_output())
        self.venue.settle()

    def send(self, data: bytes) -> None:
        if len(data) == 0:
            return
        if self.request_delay_ns and self.requests.live:  # a login takes no time
            self._outward = delay = self._outward or Delay(self.venue, self._to_gateway)
            delay.put(data, self.request_delay_ns)
        else:
            self._to_gateway(data)

    def receive(self) -> None:
        unread, tracker = self._unread, self.session.tracker
        while len(unread):
            data = unread.pop(0)
            if not self.is_heard:
                continue
            tracker.clock.now_ns = self.venue.now_ns
            at = self.session.on_messages(data, 0) if self.requests.live else 0
            if at < len(data) or len(data) == 0:
                on_packets = self.on_packets
                on_packets(data[at:])
            elif len(tracker.events) or len(self.requests.out):
                on_events = self.on_events
                on_events()

    def write(self, data: bytes) -> None:
        if self.reply_delay_ns and self.requests.live:
            self._inward = delay = self._inward or Delay(self.venue, self._to_client)
            delay.put(data, self.reply_delay_ns)
        else:
            self._to_client(data)

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self.venue.services.calls.append(self.connection.on_closed)
            self.write(CLOSED)

    def abort(self) -> None:
        self.close()

    def is_closing(self) -> bool:
        return self.is_closed

    def get_write_buffer_size(self) -> int:
        return 0

    def pause_reading(self) -> None:
        pass

    def resume_reading(self) -> None:
        pass

    def _has_room(self) -> bool:
        return self.requests.live and len(self.requests.pending) < self.max_pending

    def _enter(
        self, symbol: Any, side: str, quantity: Amount, price: Amount | None, client_id: str, options: Options
    ) -> Request | None:
        instrument = self.session.directory.get(symbol)
        if instrument is None or not self._has_room():
            return None
        request = self.session.place(instrument, side, quantity, price, client_id, options)
        self.flush()
        return request

    def _await(self, request: Request, needs_only_answer: bool) -> None:
        if request.answered and needs_only_answer:
            self.venue.call_back()
            request.require_success()
        else:
            finish = self.finish
            finish(request)

    def _to_gateway(self, data: bytes) -> None:
        connection = self.connection
        # The budget for requests that change nothing protects a journal, and there is none.
        connection.budget.credit = connection.budget.burst
        connection.attachment.budget.credit = connection.attachment.budget.burst
        connection.on_data(data, self.venue.steady_ns())

    def _to_client(self, data: bytes) -> None:
        self._unread.append(data)
        if len(self._unread) == 1:
            self.venue.wake(self)
