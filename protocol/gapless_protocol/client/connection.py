"""The client's connections, one to each partition, and the waiting for their answers."""

import asyncio
import logging
import math
import re
import ssl
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Self
from weakref import WeakSet

from gapless_protocol import codes, soup
from gapless_protocol.client.errors import BacklogError, ClientError, ClosedError
from gapless_protocol.client.line import Gateways, Line, LineSettings
from gapless_protocol.client.orders import BALANCES, Event, Instrument, Order, Request
from gapless_protocol.watched import Watched

LOGOUT_S = 2.0
EXPIRY_CHECK_S = 0.25
MAX_UNREAD_EVENTS = 1_000_000

log = logging.getLogger(__package__)


class Connection(Watched):
    def __init__(
        self,
        address: str | Sequence[str],
        username: str,
        password: str,
        *,
        tls: ssl.SSLContext | bool = False,
        on_event: Callable[[Event], object] | None = None,
        history: bool = True,
        side_session: bool = False,
        account: str = "",
        max_pending: int = 20_000,
        timeout_s: float = 15.0,
        patience_s: float | None = None,
        max_queue_s: float | None = 10.0,
    ) -> None:
        """`address` is a gateway's, or those of several: in a list, or with commas.

        `history` asks at the first login for the orders that are open already.
        `side_session` trades beside a program that has the same login, with numbers and orders of its own.
        `account` is the customer for whom a firm's key trades.
        `timeout_s` bounds the first login at each gateway, and any silence. `patience_s` bounds a later outage.
        An order or replace that an outage holds back for more than `max_queue_s` is rejected as `not_sent`.
        """
        if not re.fullmatch(r"[!-~]{1,64}", username):
            raise ValueError(f"the user name {username!r} is not 1 to 64 ASCII characters")
        if account and (len(username) > soup.USERNAME_BYTES or not re.fullmatch(r"[!-~]{1,64}", account)):
            raise ValueError("`account` is up to 64 ASCII characters, and needs a firm's OUCH key as the user name")
        if not re.fullmatch(r"[ -~]{1,10}", password):
            raise ValueError("the password is not 1 to 10 ASCII characters, as SoupBinTCP needs")
        if max_pending < 1 or timeout_s <= 0 or (max_queue_s is not None and max_queue_s <= 0):
            raise ValueError("max_pending, timeout_s and max_queue_s must be above 0")
        super().__init__()
        self.username = username
        gateways = Gateways([one.strip() for one in (address.split(",") if isinstance(address, str) else address)])
        self._settings = LineSettings(
            gateways,
            username,
            password,
            account,
            ssl.create_default_context() if tls is True else tls or None,
            history,
            side_session,
            timeout_s,
            patience_s,
            self._on_directory,
            self._flush,
            self._fail,
        )
        self._on_event = on_event
        self._max_pending = max_pending
        self._max_queue_s = max_queue_s or math.inf
        self._offline_s = 0.0  # when a line was last seen offline
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lines = gateways.lines
        self._first = self._add_line(0, None)  # to the port that the user gave; its directory names the others
        self._partitions: dict[int, Line] = {}
        self._directory: dict[str, Instrument] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._has_begun = False  # every line has logged in
        self._failure = ClientError("the client is not connected; use `async with`")
        self._flush_due = False
        self._waiting: dict[object, asyncio.Event] = {}
        self._readers: WeakSet[_Events] = WeakSet()

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def address(self) -> str:
        """The address of the gateway in use."""
        return self._first.address

    @property
    def connected(self) -> bool:
        return all(line.requests.live for line in self._lines)

    @property
    def problem(self) -> str:
        """Why it is not connected; empty while it is."""
        if self._tasks and self._failure is not None:
            return str(self._failure)
        return next((line.problem for line in self._lines if line.problem), "")

    @property
    def session(self) -> str:
        return self._first.session.name

    @property
    def reconnects(self) -> int:
        return sum(max(line.session.logins - 1, 0) for line in self._lines)

    @property
    def pending(self) -> int:
        """How many requests await their answer."""
        return sum(len(line.requests.pending) for line in self._lines)

    async def connect(self) -> None:
        if self._tasks:
            raise ClientError("a client connects once; make a new one")
        self._failure = None
        self._loop = asyncio.get_running_loop()
        self._tasks += asyncio.create_task(self._first.run()), asyncio.create_task(self._expire_queued())
        try:
            await self.until(lambda: self._has_begun)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Logs out once all that was sent is answered. Open orders stay in the book; unsent ones are rejected."""
        if not self._tasks or (self._failure is not None and all(task.done() for task in self._tasks)):
            return
        self._require_own_loop()
        for task in self._tasks:
            task.cancel()
        try:
            with suppress(TimeoutError, ClientError):
                async with asyncio.timeout(LOGOUT_S):
                    await self._log_out()
        finally:
            self._fail(ClosedError("the client was closed"))
        await asyncio.wait(self._tasks)

    async def until(self, condition: Callable[[], object]) -> None:
        self._require_own_loop()
        await super().until(condition)

    def events(self) -> AsyncIterator[Event]:
        """Every event from this call on, until the client is closed or the iterator dropped."""
        reader = _Events(self.until)
        self._readers.add(reader)
        self._update_event_demand()
        return reader

    def _add_line(self, port_offset: int, partition: int | None) -> Line:
        line = Line(self._settings, port_offset, partition)
        line.requests.max_queue_s = self._max_queue_s
        self._lines.append(line)
        return line

    def _require_own_loop(self) -> None:
        """No other loop reads the sockets, so a call from one would send its request and never get the answer."""
        if self._loop is not None and self._loop is not asyncio.get_running_loop():
            raise self._failure or ClientError(
                "the client connected in another event loop; connect and trade inside one `asyncio.run`"
            )

    async def _expire_queued(self) -> None:
        while True:
            await asyncio.sleep(min(EXPIRY_CHECK_S, self._max_queue_s))
            for line in self._lines:
                if not line.requests.live:
                    self._offline_s = time.monotonic()
                    line.session.tracker.expire(self._offline_s, is_caught_up=False)
                    self._flush()

    async def _log_out(self) -> None:
        live = {line: line.link for line in self._lines if line.requests.live and line.link is not None}
        if len(live) > 1:  # under cancel-on-disconnect, the first logout ends them all
            await self.until(lambda: not any(line.requests.pending for line in live))
        for line, link in live.items():
            link.send(line.requests.take_output() + soup.packet(codes.LOGOUT))
        for link in live.values():
            await link.ended.wait()

    async def _wait(self, subject: Request | Order) -> None:
        """Waits until a request is answered, or an order is done."""
        while not (subject.done if isinstance(subject, Order) else subject.answered):
            if self._failure is not None:
                raise self._failure
            self._require_own_loop()
            subject.watched = True
            await self._waiting.setdefault(subject, asyncio.Event()).wait()

    def _flush_soon(self) -> None:
        """One write carries all that this turn of the loop has asked for."""
        self._require_own_loop()
        self._flush_due = True
        asyncio.get_running_loop().call_soon(self._flush)
        for line in self._lines:
            line.requests.now_s = time.monotonic()

    def _flush(self) -> None:
        self._flush_due = False
        try:
            for line in self._lines:
                if line.link is not None:
                    line.link.send(line.requests.take_output())
                self._announce(line)
        except Exception as error:  # the user's callback; the loop would only log it
            self._fail(error)

    def _announce(self, line: Line) -> None:
        requests, tracker = line.requests, line.session.tracker
        if requests.settled:
            settled, requests.settled = requests.settled, []
            for subject in settled:
                if waiters := self._waiting.pop(subject, None):
                    waiters.set()
        self._activity.set()
        if tracker.events:
            events, tracker.events = tracker.events, []
            for reader in self._readers or ():  # even an empty WeakSet is slow to walk
                reader.add(events)
            if self._on_event is not None:
                self._pass_on(events, self._on_event)

    def _pass_on(self, events: list[Event], on_event: Callable[[Event], object]) -> None:
        for event in events:
            on_event(event)

    def _on_directory(self, line: Line) -> None:
        if line is self._first:
            session = line.session
            own = int(session.tracker.partition)
            self._partitions[own] = line
            for number in range(session.partitions):
                if number not in self._partitions:
                    self._partitions[number] = added = self._add_line((number - own) * session.port_step, number)
                    self._tasks.append(asyncio.create_task(added.run()))
        self._directory = {symbol: one for each in self._lines for symbol, one in each.session.directory.items()}
        self._has_begun = self._has_begun or all(each.session.logins for each in self._lines)
        self._update_event_demand()

    def _update_event_demand(self) -> None:
        is_wanted = self._has_begun and (bool(self._readers) or self._on_event is not None)
        for line in self._lines:
            line.session.tracker.wants_events = is_wanted and line.session.logins > 0

    def _fail(self, error: BaseException) -> None:
        if self._failure is not None:
            return
        self._failure = error
        if lost := sum(request.kind < BALANCES for line in self._lines for request in line.requests.pending):
            log.warning("%s: %d requests were not sent or not answered: %s", self.username, lost, error)
        for line in self._lines:
            line.hang_up()
            line.session.tracker.on_stopped()
            with suppress(Exception):  # from the user's callback; the first failure is the one to raise
                self._announce(line)
        for task in self._tasks:
            task.cancel()
        for waiters in (self._activity, *self._waiting.values()):
            waiters.set()


class _Events:
    def __init__(self, until: Callable[[Callable[[], object]], Awaitable[None]]) -> None:
        self._until = until
        self._unread: deque[Event] = deque()
        self._overflowed = False

    def add(self, events: list[Event]) -> None:
        self._overflowed = self._overflowed or len(self._unread) + len(events) > MAX_UNREAD_EVENTS
        if not self._overflowed:
            self._unread.extend(events)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        try:
            await self._until(lambda: self._unread or self._overflowed)
        except ClosedError:
            raise StopAsyncIteration from None
        if not self._unread:
            raise BacklogError(f"more than {MAX_UNREAD_EVENTS} events were unread; read faster, or use on_event")
        return self._unread.popleft()
