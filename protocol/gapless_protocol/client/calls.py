"""`Client`'s calls without `await`, for whatever can wait in the place of an event loop."""

import functools
import math
import threading
import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

from gapless_protocol.client.connection import MAX_UNREAD_EVENTS
from gapless_protocol.client.errors import BacklogError
from gapless_protocol.client.orders import Event, Instrument, Order, Request
from gapless_protocol.client.trading import Client

P = ParamSpec("P")
T = TypeVar("T")
Condition = Callable[[], object]


class OrderState(NamedTuple):
    """An order's changing fields, all of one moment."""

    status: str
    done: bool
    reason: str
    quantity: Decimal
    price: Decimal | None
    remaining: Decimal
    filled: Decimal
    average_price: Decimal | None
    fee: Decimal
    tax: Decimal


@types.coroutine
def _suspend(condition: Condition) -> Generator[Condition, None, None]:
    yield condition


class DrivenClient(Client):
    """Its coroutines need no event loop: they hand what they wait for to `BlockingCalls`, which calls `block`."""

    undelivered: deque[Event]  # `BlockingCalls` passes them to `on_event`

    def block(self, condition: Condition, timeout_s: float) -> None:
        """Lets things happen until the condition holds, or the time has passed. The condition may make calls."""
        raise NotImplementedError

    async def until(self, condition: Condition) -> None:
        while not condition():
            if self._failure is not None:
                raise self._failure
            await _suspend(lambda: condition() or self._failure is not None)

    async def _wait(self, subject: Request | Order) -> None:
        await self.until(lambda: subject.done if isinstance(subject, Order) else subject.answered)

    def _require_own_loop(self) -> None:
        pass

    def _pass_on(self, events: list[Event], on_event: Callable[[Event], object]) -> None:
        if len(self.undelivered) >= MAX_UNREAD_EVENTS:
            raise BacklogError(f"{MAX_UNREAD_EVENTS} events await on_event; call `sync` or `sleep` now and then")
        self.undelivered += events


def _waiting(
    call: Callable[Concatenate[Client, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["BlockingCalls", P], T]:
    def blocking(self: "BlockingCalls", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(call(self._ready(), *args, **kwargs))

    return functools.wraps(call)(blocking)


def _immediate(call: Callable[Concatenate[Client, P], T]) -> Callable[Concatenate["BlockingCalls", P], T]:
    def locked(self: "BlockingCalls", /, *args: P.args, **kwargs: P.kwargs) -> T:
        client = self._ready()
        with self._lock:
            return call(client, *args, **kwargs)

    return functools.wraps(call)(locked)


class BlockingCalls:
    """`on_event` is called in the caller's thread, from the calls that wait. So it may trade."""

    def __init__(self, client: DrivenClient, lock: "threading.RLock | None" = None) -> None:
        """Whatever changes the client from another thread holds `lock`."""
        self._client = client
        self._lock = lock or threading.RLock()
        self._undelivered = client.undelivered = deque()
        self._delivering = threading.Lock()
        self._on_event = client._on_event

    buy = _waiting(Client.buy)
    sell = _waiting(Client.sell)
    place = _waiting(Client.place)
    place_for_amount = _waiting(Client.place_for_amount)
    replace = _waiting(Client.replace)
    cancel = _waiting(Client.cancel)
    cancel_by_id = _waiting(Client.cancel_by_id)
    cancel_all = _waiting(Client.cancel_all)
    account_orders = _waiting(Client.account_orders)
    set_entry = _waiting(Client.set_entry)
    balances = _waiting(Client.balances)
    read_instruments = _waiting(Client.read_instruments)
    sync = _waiting(Client.sync)
    room = _waiting(Client.room)
    submit = _immediate(Client.submit)
    submit_replace = _immediate(Client.submit_replace)
    submit_cancel = _immediate(Client.submit_cancel)

    def __enter__(self) -> Self:
        self.connect()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def connect(self) -> None:
        self._run(self._client.connect())

    def close(self) -> None:
        self._run(self._client.close())

    @property
    def username(self) -> str:
        return self._client.username

    @property
    def instruments(self) -> Mapping[str, Instrument]:
        return self._ready().instruments

    @property
    def open_orders(self) -> list[Order]:
        client = self._ready()
        with self._lock:
            return client.open_orders

    @property
    def last_refs(self) -> dict[int, int]:
        with self._lock:
            return self._client.last_refs

    @property
    def address(self) -> str:
        return self._client.address

    @property
    def connected(self) -> bool:
        return self._client.connected

    @property
    def problem(self) -> str:
        return self._client.problem

    @property
    def session(self) -> str:
        return self._client.session

    @property
    def reconnects(self) -> int:
        return self._client.reconnects

    @property
    def pending(self) -> int:
        return self._client.pending

    def set_venue_time(self, now: datetime) -> None:
        with self._lock:
            self._client.set_venue_time(now)

    def state(self, order: Order) -> OrderState:
        """A fill can come between two reads of a live order. None comes between these."""
        with self._lock:
            return OrderState(*(getattr(order, name) for name in OrderState._fields))

    def until(self, condition: Condition, timeout_s: float | None = None) -> None:
        """Raises TimeoutError if the time passes first."""
        if not self._until(condition, math.inf if timeout_s is None else timeout_s):
            raise TimeoutError(f"what {self.username} waits for has not happened in {timeout_s:g} s")

    def until_done(self, order: Order, timeout_s: float | None = None) -> Order:
        self.until(lambda: order.done, timeout_s)
        return order

    def sleep(self, seconds: float) -> None:
        """Passes events to `on_event` meanwhile."""
        self._until(lambda: False, seconds)

    def events(self) -> Iterator[Event]:
        """Every event from this call on, until the client is closed or the iterator dropped."""
        client = self._ready()
        with self._lock:
            reader = client.events()

        async def read() -> Event | None:
            return await anext(reader, None)

        return iter(lambda: self._run(read()), None)

    def deliver_events(self) -> None:
        """Passes those that have come to `on_event`. The calls that `on_event` makes leave the next ones waiting."""
        if self._undelivered and self._on_event is not None and not self._delivering.locked():
            with self._delivering:
                while self._undelivered:
                    self._on_event(self._undelivered.popleft())

    def _ready(self) -> DrivenClient:
        return self._client

    def _run(self, call: Coroutine[Any, Any, T]) -> T:
        """The lock is free while it waits, so Ctrl-C leaves nothing held."""
        while True:
            try:
                with self._lock:
                    condition = call.send(None)
            except StopIteration as end:
                result: T = end.value
                break
            self._client.block(condition, math.inf)
        self.deliver_events()
        return result

    def _until(self, condition: Condition, timeout_s: float) -> bool:
        if not timeout_s >= 0:
            raise ValueError(f"cannot wait for {timeout_s} seconds")
        client, is_met = self._ready(), False

        def is_over() -> bool:
            nonlocal is_met
            self.deliver_events()
            is_met = bool(condition())
            return is_met or client._failure is not None

        client.block(is_over, timeout_s)
        with self._lock:  # the condition may have seen a change whose events are still being made
            failure = client._failure
        self.deliver_events()
        if failure is not None and not is_met:
            raise failure
        return is_met
