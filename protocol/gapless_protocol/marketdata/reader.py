"""Keeps live books from a venue's public feed, through loss, late joins, restarts and new sessions."""

import asyncio
import time
from collections import deque
from contextlib import ExitStack, suppress
from decimal import Decimal

from gapless_protocol import codes, mold
from gapless_protocol.amounts import to_decimal
from gapless_protocol.background import Background
from gapless_protocol.codecs import mold as mold_codec
from gapless_protocol.marketdata import glimpse, kinds
from gapless_protocol.marketdata.addresses import LOCAL, FeedAddresses
from gapless_protocol.marketdata.book import DEPTH
from gapless_protocol.marketdata.books import Books, Observer
from gapless_protocol.marketdata.connection import FeedError, SessionGoneError, connect
from gapless_protocol.marketdata.group import Membership
from gapless_protocol.reorder import Reorderer
from gapless_protocol.soup_client import PRUNED

RING_MESSAGES = 1 << 16
FAR_BEHIND = 20_000  # messages; past this, re-requesting one datagram at a time is too slow
STUCK_S = 1.0
SILENCE_S = 3.0
RETRY_S = 0.2
NEXT_SESSION_POLL_S = 0.5
DAYTIME_EVENTS = kinds.SYSTEM_OPENS, kinds.MARKET_OPENS, kinds.MARKET_CLOSES


class FeedReader(Background):
    """Use it with `async with`, or run `run` as a task. It never gives up: `problem` says what is wrong meanwhile.

    It joins through GLIMPSE if it has that address and no `first_seq`; else at message `first_seq`, by default 1.
    A `first_seq` of 0 is the next live message. Books that start after message 1 lack the earlier orders.
    With `replays`, it joins at message 1 if the feed still has that, and else through GLIMPSE.
    With `drain_s`, a busy group is read that often and not per datagram, which spares a sender on the same host.
    """

    WAITING = "waiting for the feed"

    def __init__(
        self,
        addresses: FeedAddresses = LOCAL,
        observer: Observer | None = None,
        first_seq: int | None = None,
        drain_s: float = 0.0,
        replays: bool = False,
    ) -> None:
        super().__init__()
        self._drain_s = drain_s
        self.addresses = addresses
        self.books = Books(observer)
        self.order = Reorderer(self.books, 1, RING_MESSAGES)
        self.session = ""  # empty until joined; an ended session stays until the next begins
        self._may_glimpse = first_seq is None and bool(addresses.glimpse)
        self._first_seq = None if self._may_glimpse else 1 if first_seq is None else first_seq
        self._replays = replays and bool(addresses.soup)
        if self._replays:
            self._first_seq = 1
        self._past_sessions: deque[str] = deque(maxlen=64)
        self._other_session = ""  # heard on the group
        self._ended = False
        self._current = False
        self._error = ""
        self._heard_s = self._group_heard_s = self._progress_s = time.monotonic()
        self._wake = asyncio.Event()

    @property
    def live(self) -> bool:
        """Whether the books are current: the reader has caught up, is not stuck at a gap, and hears the feed."""
        return self._current and not self._is_stuck() and time.monotonic() - self._heard_s < SILENCE_S

    @property
    def problem(self) -> str:
        """Empty if all is well. A reader that hears no multicast says so even while TCP keeps it live."""
        found = [self._error] if self._error else []
        if self._group_is_silent():
            found.append(
                f"nothing has arrived from {self.addresses.group} on interface {self.addresses.interface} for "
                f"{SILENCE_S:g} s or more: the feed is down, or multicast does not reach this host"
                + (", so TCP is used" if self.live else "")
            )
        if self._is_stuck():
            found.append(f"message {self.order.next_seq} is missing, and asking for it has not brought it")
        return "; ".join(found) or ("" if self.live else self.WAITING)

    @property
    def gaps(self) -> int:
        """How often it has found messages missing. It fills each gap before it goes on."""
        return int(self.order.gaps)

    def quotes(self, symbol: str, levels: int = DEPTH) -> tuple[list[tuple[Decimal, int]], list[tuple[Decimal, int]]]:
        """Bids and asks as price and shares, best first. Raises KeyError for a symbol that the feed has not named."""
        book = self.books.symbols[symbol]
        bids, asks = (
            [(to_decimal(price, book.price_decimals), shares) for price, shares, _ in side.top(levels)]
            for side in (book.bids, book.asks)
        )
        return bids, asks

    async def until_live(self, timeout_s: float = 10.0) -> None:
        try:
            await asyncio.wait_for(self.until(lambda: self.live), timeout_s)
        except TimeoutError:
            raise FeedError(self.problem) from None

    def has_reached(self, session: str, seq: int) -> bool:
        """Whether the books hold that message, or a later session's."""
        if self.session == session:
            return self.books.seq >= seq
        return session in self._past_sessions

    async def until_reached(self, session: str, seq: int, timeout_s: float = 10.0) -> None:
        try:
            await asyncio.wait_for(self.until(lambda: self.has_reached(session, seq)), timeout_s)
        except TimeoutError:
            where = f"message {self.books.seq} of session {self.session!r}, not {seq} of {session!r}"
            raise FeedError(f"after {timeout_s:g} s the reader is at {where}. {self.problem}".strip()) from None

    async def run(self) -> None:
        """Ends only if cancelled, if the group cannot be joined, or if the observer raises."""
        ticker = asyncio.create_task(self._tick())
        try:
            await self._learn_directory()
            with ExitStack() as sockets:
                if self.addresses.group:
                    Membership(self, self._drain_s, sockets)
                    self._group_heard_s = time.monotonic()
                while self._failure is None:
                    await self._step()
                raise self._failure
        except Exception as error:
            self._failure = error
            raise
        finally:
            ticker.cancel()
            self._current = False
            self._failure = self._failure or FeedError("the reader was stopped")
            self._activity.set()

    async def _learn_directory(self) -> None:
        """Only the session's first messages, or a snapshot, tell a market's price decimals and long symbol."""
        if self._first_seq not in (None, 1) and self.addresses.glimpse:
            with suppress(FeedError):
                self.books.learn_directory((await glimpse.fetch(self.addresses.glimpse))[1])

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(RETRY_S)
            self._activity.set()
            self._wake.set()

    async def _step(self) -> None:
        session = self.session
        try:
            if self._first_seq is None:
                await self._load_snapshot()
            elif self.addresses.soup and self._needs_tcp():
                await (self._look_for_next_session() if self._is_complete() else self._read_tcp())
            elif self._other_session and (self.order.behind() == 0 or self._is_stuck()):
                self._leave_session(complete=False)
            else:
                self._wake.clear()
                await self._wake.wait()
        except FeedError as error:
            self._error = str(error)
            self._current = self._current and bool(self.addresses.group) and not self._group_is_silent()
            if session and session == self.session and (self._other_session or isinstance(error, SessionGoneError)):
                self._leave_session(complete=False)
            elif not self.session and self._may_glimpse and isinstance(error, SessionGoneError):
                self._first_seq = None
            await asyncio.sleep(RETRY_S)

    def _needs_tcp(self) -> bool:
        if not self.addresses.group or not self.session or self._other_session or self._group_is_silent():
            return True
        return self._is_stuck() or self.order.behind() > (FAR_BEHIND if self.addresses.requests else 0)

    def _is_complete(self) -> bool:
        return self._ended and self.order.behind() == 0

    def _group_is_silent(self) -> bool:
        return bool(self.addresses.group) and time.monotonic() - self._group_heard_s >= SILENCE_S

    def _is_stuck(self) -> bool:
        return self.order.behind() > 0 and time.monotonic() - self._progress_s > STUCK_S

    async def _load_snapshot(self) -> None:
        session, snapshot, next_seq = await glimpse.fetch(self.addresses.glimpse)
        self._enter_session(session, next_seq)
        self.books.load(session, snapshot, next_seq - 1)
        self._first_seq = 1
        self._error = ""
        # The group's next heartbeat may be a second away. A reply tells sooner whether anything has happened since.
        if self.addresses.soup:
            await self._read_tcp()

    async def _look_for_next_session(self) -> None:
        """Between two days the books stay live for as long as the feed answers that its session is the same."""
        session, other_session = self.session, self._other_session
        async with connect(self.addresses.soup, "", 0) as connection:
            if session != self.session:
                return
            if connection.session != session:
                self._leave_session(complete=True)
                return
        if self.books.event in DAYTIME_EVENTS:
            raise FeedError(f"{connection.address} has ended session {session}, and has no new one")
        self._error = ""
        self._offer(b"", 0, self.order.next_seq, 0, is_latest=True)
        if other_session:  # another venue's session, on the same group
            self._past_sessions.append(other_session)
            self._other_session = ""
        await asyncio.sleep(NEXT_SESSION_POLL_S)

    async def _read_tcp(self) -> None:
        """Reads over TCP until a heartbeat shows that we have caught up. If multicast is not heard, it reads on."""
        session = self.session
        wanted = self.order.next_seq if session else self._first_seq or 0
        async with connect(self.addresses.soup, session, wanted) as connection:
            if not session and not self.session and self._first_seq is not None:
                self._enter_session(connection.session, connection.next_seq)
                self.books.start(connection.session, connection.next_seq)
            elif session and connection.next_seq < wanted:
                raise SessionGoneError(f"{connection.address} has fewer messages of session {session} than it sent")
            self._error = ""
            while True:
                seq = connection.next_seq
                kind, blocks = await connection.receive()
                if self.session != connection.session or self._failure is not None:
                    return
                if kind == codes.END_OF_SESSION:
                    self._ended, self._current = True, self._current and self.books.event not in DAYTIME_EVENTS
                    return
                if kind == codes.SEQUENCED:
                    self._offer(blocks, 0, seq, connection.next_seq - seq, is_latest=False)
                elif kind == codes.SERVER_HEARTBEAT:
                    self._offer(b"", 0, seq, 0, is_latest=True)
                    if self._other_session:  # our session goes on, so the other belongs to another venue
                        self._past_sessions.append(self._other_session)
                        self._other_session = ""
                if self._current and self.order.behind() == 0 and not self._needs_tcp():
                    return

    def _enter_session(self, session: str, next_seq: int) -> None:
        self.session = session
        self.order.restart(next_seq)
        self._other_session = ""
        self._progress_s = time.monotonic()
        with suppress(ValueError):
            self._past_sessions.remove(session)

    def _leave_session(self, complete: bool) -> None:
        """The next session is read from its start, unless so much was missed that a snapshot is the shorter way."""
        self._past_sessions.append(self.session)
        self.session = self._other_session = ""
        self.order.restart(1)
        self._current = self._ended = False
        self._first_seq = None if self._may_glimpse and not complete and not self._replays else 1
        self._wake.set()

    def _offer(self, data: bytes, start: int, seq: int, count: int, is_latest: bool) -> None:
        now_ns = time.monotonic_ns()
        before, was_whole = self.order.next_seq, self.order.behind() == 0
        self.order.offer(data, start, len(data), seq, count, now_ns)
        self._heard_s = now_ns / 1e9
        if was_whole or self.order.next_seq != before:
            self._progress_s = self._heard_s
        behind = self.order.behind()
        if behind == 0 and is_latest:
            self._current = True
        elif behind > FAR_BEHIND:
            self._current = False
        if behind:
            self._wake.set()
        self._activity.set()

    def on_failure(self, error: Exception) -> None:
        self._failure = error
        self._wake.set()

    def on_datagram(self, datagram: bytes, is_group: bool) -> None:
        if self._failure is not None:
            return
        session = mold_codec.header_session(datagram, 0).decode("latin-1").strip(" ")
        seq, count = mold_codec.header_sequence(datagram, 0), mold_codec.header_count(datagram, 0)
        if is_group:
            self._group_heard_s = time.monotonic()
        if session != self.session:
            if session in self._past_sessions or self._first_seq is None:
                return
            if count == mold.END_OF_SESSION and (self.session or self.addresses.soup):
                return
            if self._is_complete() and not self.addresses.soup:
                self._leave_session(complete=True)
            if self.session:
                self._other_session = session
                self._wake.set()
                return
            self._enter_session(session, self._first_seq or seq)
            self.books.start(session, self.order.next_seq)
        if not is_group and count == 0 and seq > self.order.next_seq:
            self._error = f"{self.addresses.requests} says: messages before {seq} {PRUNED}"
            if self._may_glimpse:
                self._leave_session(complete=False)
            return
        if count == mold.END_OF_SESSION:
            self._ended, count = True, 0
        self._offer(datagram, mold_codec.HEADER_SIZE, seq, count, is_latest=True)
        if self.order.behind() == 0:
            self._error = ""
            self._ended = self._ended or self.books.event == kinds.LAST_MESSAGE
