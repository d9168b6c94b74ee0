"""Joins a line to each partition into one client, and wakes those who wait on it."""

import asyncio
import re
import ssl
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Self
from weakref import WeakSet

from gapless_protocol import codes, soup
from gapless_protocol.client.errors import BacklogError, ClientError, ClosedError
from gapless_protocol.client.line import Gateways, Line, Terms
from gapless_protocol.client.orders import Event, Instrument, Order, Request
from gapless_protocol.watched import Watched

LOGOUT_S = 2.0
MAX_UNREAD_EVENTS = 1_000_000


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
        max_pending: int = 20_000,
        timeout_s: float = 15.0,
        patience_s: float | None = None,
    ) -> None:
        """`address` is a gateway's, or those of several: in a list, or with commas.

        `history` reads the day's messages at the first login, to learn of the orders that are open already.
        `timeout_s` bounds the first login at each gateway, and any silence. `patience_s` bounds a later outage.
        """
        if not re.fullmatch(r"[!-~]{1,6}", username):
            raise ValueError(f"the user name {username!r} is not 1 to 6 ASCII characters, as SoupBinTCP needs")
        if not re.fullmatch(r"[ -~]{1,10}", password):
            raise ValueError("the password is not 1 to 10 ASCII characters, as SoupBinTCP needs")
        if max_pending < 1 or timeout_s <= 0:
            raise ValueError("max_pending and timeout_s must be above 0")
        super().__init__()
        self.username = username
        gateways = Gateways([one.strip() for one in (address.split(",") if isinstance(address, str) else address)])
        self._terms = Terms(
            gateways,
            username,
            password,
            ssl.create_default_context() if tls is True else tls or None,
            history,
            timeout_s,
            patience_s,
            self._on_directory,
            self._flush,
            self._fail,
        )
        self._on_event = on_event
        self._max_pending = max_pending
        self._first = Line(self._terms)  # to the port that the user gave; its directory tells of the others
        self._lines = gateways.lines
        self._lines.append(self._first)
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
        """Of the gateway in use."""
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
        self._tasks.append(asyncio.create_task(self._first.run()))
        try:
            await self.until(lambda: self._has_begun)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Logs out, behind the answers to what was sent. Open orders stay in the book; unsent ones are dropped."""
        if not self._tasks:
            return
        for task in self._tasks:
            task.cancel()
        try:
            with suppress(TimeoutError, ClientError):
                async with asyncio.timeout(LOGOUT_S):
                    await self._log_out()
        finally:
            self._fail(ClosedError("the client was closed"))
        await asyncio.wait(self._tasks)

    def events(self) -> AsyncIterator[Event]:
        """Every event from this call on, until the client is closed or the iterator dropped."""
        reader = _Events(self.until)
        self._readers.add(reader)
        self._choose_telling()
        return reader

    async def _log_out(self) -> None:
        live = {line: line.link for line in self._lines if line.requests.live and line.link is not None}
        if len(live) > 1:  # under cancel-on-disconnect, the first logout ends them all
            await self.until(lambda: not any(line.requests.pending for line in live))
        for line, link in live.items():
            link.write(line.requests.take_output() + soup.packet(codes.LOGOUT))
        for link in live.values():
            await link.over.wait()

    async def _wait(self, subject: Request | Order) -> None:
        """Until a request is answered, or an order done."""
        while not (subject.done if isinstance(subject, Order) else subject.answered):
            if self._failure is not None:
                raise self._failure
            subject.watched = True
            await self._waiting.setdefault(subject, asyncio.Event()).wait()

    def _flush_soon(self) -> None:
        """One write carries all that this turn of the loop has asked for."""
        if not self._flush_due:
            self._flush_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_due = False
        try:
            for line in self._lines:
                if line.link is not None:
                    line.link.write(line.requests.take_output())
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
            for reader in self._readers:
                reader.add(events)
            if self._on_event is not None:
                for event in events:
                    self._on_event(event)

    def _on_directory(self, line: Line) -> None:
        if line is self._first:
            session = line.session
            own = int(session.tracker.partition)
            self._partitions[own] = line
            for number in range(session.partitions):
                if number not in self._partitions:
                    self._partitions[number] = added = Line(self._terms, (number - own) * session.port_step, number)
                    self._lines.append(added)
                    self._tasks.append(asyncio.create_task(added.run()))
        self._directory = {symbol: one for each in self._lines for symbol, one in each.session.directory.items()}
        self._has_begun = self._has_begun or all(each.session.logins for each in self._lines)
        self._choose_telling()

    def _choose_telling(self) -> None:
        is_wanted = self._has_begun and (bool(self._readers) or self._on_event is not None)
        for line in self._lines:
            line.session.tracker.telling = is_wanted and line.session.logins > 0

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        for line in self._lines:
            line.hang_up()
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
