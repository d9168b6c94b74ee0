"""Keeps a session connected, and wakes those who wait on it."""

import asyncio
import random
import re
import ssl
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Self, cast
from weakref import WeakSet

from gapless_protocol import codes, soup
from gapless_protocol.client.errors import BacklogError, ClientError, ClosedError, DisplacedError, LoginError
from gapless_protocol.client.orders import Event, Order, Request
from gapless_protocol.client.session import LIVE, MISPLACED, REFUSED, Session
from gapless_protocol.marketdata.addresses import split_address

HEARTBEAT_S = 1.0
FIRST_PAUSE_S = 0.02
LAST_PAUSE_S = 1.0
STABLE_S = 5.0
MAX_SHORT_LOGINS = 100  # in a row
LOGOUT_S = 2.0
MAX_UNREAD_EVENTS = 1_000_000
DISPLACED = "the account logged in"  # how the gateway's last words begin


class _Link(asyncio.Protocol):
    def __init__(self, on_data: Callable[["_Link", bytes], None]) -> None:
        self.over = asyncio.Event()
        self.cause = "the connection was closed"
        self.heard_s = time.monotonic()
        self._on_data = on_data

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.heard_s = time.monotonic()
        self._on_data(self, data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.cause = str(exc or self.cause)
        self.over.set()

    def write(self, data: bytes) -> None:
        if data and not self.transport.is_closing():
            self.transport.write(data)


class Connection:
    def __init__(
        self,
        address: str,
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
        """`history` reads the day's messages at the first login, to learn of the orders that are open already.

        `timeout_s` bounds the first login, and any silence. `patience_s` bounds a later outage.
        """
        if not re.fullmatch(r"[!-~]{1,6}", username):
            raise ValueError(f"the user name {username!r} is not 1 to 6 ASCII characters, as SoupBinTCP needs")
        if not re.fullmatch(r"[ -~]{1,10}", password):
            raise ValueError("the password is not 1 to 10 ASCII characters, as SoupBinTCP needs")
        if max_pending < 1 or timeout_s <= 0:
            raise ValueError("max_pending and timeout_s must be above 0")
        self.address = address
        self.username = username
        self.problem = "not connected yet"  # why it is not connected; empty while it is
        self._host, self._port = split_address(address)
        self._password = password
        self._tls = tls or None
        self._on_event = on_event
        self._max_pending = max_pending
        self._timeout_s = timeout_s
        self._patience_s = patience_s
        self._session = Session(history)
        self._requests = self._session.requests
        self._link: _Link | None = None
        self._task: asyncio.Task[None] | None = None
        self._failure: BaseException | None = ClientError("the client is not connected; use `async with`")
        self._flush_due = False
        self._activity = asyncio.Event()
        self._waiting: dict[object, asyncio.Event] = {}
        self._readers: WeakSet[_Events] = WeakSet()

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def connected(self) -> bool:
        return self._requests.live

    @property
    def session(self) -> str:
        return self._session.name

    @property
    def reconnects(self) -> int:
        return max(self._session.logins - 1, 0)

    @property
    def pending(self) -> int:
        """How many requests await their answer."""
        return len(self._requests.pending)

    async def connect(self) -> None:
        if self._task is not None:
            raise ClientError("a client connects once; make a new one")
        self._failure = None
        self._task = asyncio.create_task(self._run())
        try:
            await self.until(lambda: self._session.logins)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Logs out, behind the answers to what was sent. Open orders stay in the book; unsent ones are dropped."""
        if self._task is None:
            return
        self._task.cancel()
        link = self._link
        try:
            if link is not None and self.connected and self._failure is None:
                link.write(self._requests.take_output() + soup.packet(codes.LOGOUT))
                with suppress(TimeoutError):
                    await asyncio.wait_for(link.over.wait(), LOGOUT_S)
        finally:
            self._fail(ClosedError("the client was closed"))
        await asyncio.wait([self._task])

    async def until(self, condition: Callable[[], object]) -> None:
        """Looks again after each arrival. Raises what ended the client, if anything did."""
        while not condition():
            if self._failure is not None:
                raise self._failure
            self._activity.clear()
            await self._activity.wait()

    def events(self) -> AsyncIterator[Event]:
        """Every event from this call on, until the client is closed or the iterator dropped."""
        reader = _Events(self.until)
        self._readers.add(reader)
        self._session.tracker.telling = self._session.logins > 0
        return reader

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
        if self._link is not None:
            self._link.write(self._requests.take_output())
        try:
            self._announce()
        except Exception as error:  # the user's callback; the loop would only log it
            self._fail(error)

    def _announce(self) -> None:
        tracker = self._session.tracker
        if self._requests.settled:
            settled, self._requests.settled = self._requests.settled, []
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

    def _on_data(self, link: _Link, data: bytes) -> None:
        if link is not self._link:
            return
        session = self._session
        try:
            session.receive(data)
        except (ValueError, IndexError, OverflowError) as error:
            self._fail(ClientError(f"{self.address} is not a gapless order port, or broke the protocol: {error}"))
            return
        if self.problem and session.state == LIVE:
            self.problem = ""
            session.tracker.telling = bool(self._readers) or self._on_event is not None
        # A refusal's explanation follows it.
        if session.state == MISPLACED or (session.state == REFUSED and session.last_words):
            link.over.set()
        self._flush()

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self.problem = str(self._failure)
        self._requests.go_offline()
        if self._link is not None:
            self._link.transport.abort()
            self._link = None
        if self._task is not None:
            self._task.cancel()
        for waiters in (self._activity, *self._waiting.values()):
            waiters.set()

    async def _run(self) -> None:
        try:
            await self._stay_connected()
        except Exception as error:
            self._fail(error)

    async def _stay_connected(self) -> None:
        session = self._session
        pause_s, short_logins, lost_s = FIRST_PAUSE_S, 0, time.monotonic()
        while True:
            logins, began_s = session.logins, time.monotonic()
            self.problem = await self._visit()
            self._requests.go_offline()
            self._activity.set()
            if session.logins > logins:
                lost_s = time.monotonic()
                short_logins = short_logins + 1 if lost_s - began_s < STABLE_S else 0
                pause_s = min(FIRST_PAUSE_S * (1 + short_logins), LAST_PAUSE_S)
                if self.problem.startswith(DISPLACED):
                    raise DisplacedError(f"{self.problem}, so this client of {self.username} has stopped")
                if short_logins >= MAX_SHORT_LOGINS:
                    raise DisplacedError(
                        f"{short_logins} logins in a row were cut short ({self.problem}); "
                        f"is another program using {self.username}?"
                    )
            patience_s = self._patience_s if session.logins else self._timeout_s
            if patience_s is not None and time.monotonic() + pause_s - lost_s > patience_s:
                raise LoginError(f"no login at {self.address} in {patience_s:g} s: {self.problem}")
            await asyncio.sleep(pause_s * random.uniform(0.5, 1))
            pause_s = min(2 * pause_s, LAST_PAUSE_S)

    async def _visit(self) -> str:
        """One connection, from its start to the reason for its end."""
        session, earlier = self._session, self._link
        self._link = None
        try:
            async with asyncio.timeout(self._timeout_s):
                _, link = await asyncio.get_running_loop().create_connection(
                    lambda: _Link(self._on_data), self._host, self._port, ssl=self._tls
                )
            self._link = link
            link.write(session.begin(self.username, self._password))
            await self._keep_alive(link)
        except ssl.SSLCertVerificationError as error:
            raise LoginError(f"the certificate of {self.address} is not trusted: {error.verify_message}") from None
        except OSError as error:
            return str(error) or f"no answer in {self._timeout_s:g} s"
        finally:
            if earlier is not None:
                earlier.transport.abort()
        # The next login takes over from a misplaced one. Closing that first would set off cancel-on-disconnect.
        if session.state != MISPLACED:
            link.transport.abort()
        if session.state == REFUSED and session.refusal == codes.NOT_AUTHORIZED:
            raise LoginError(f"{self.address} refused {self.username}: {session.last_words or 'not authorized'}")
        return session.last_words or link.cause

    async def _keep_alive(self, link: _Link) -> None:
        silent_s = 0.0  # counted in beats, so that a loop that the user blocked does not blame the exchange
        beat_s = min(HEARTBEAT_S, self._timeout_s)
        while silent_s < self._timeout_s:
            heard_s = link.heard_s
            with suppress(TimeoutError):
                async with asyncio.timeout(beat_s):
                    await link.over.wait()
                return
            silent_s = silent_s + beat_s if link.heard_s == heard_s else 0
            link.write(soup.packet(codes.CLIENT_HEARTBEAT))
        link.cause = f"nothing came for {self._timeout_s:g} s"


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
