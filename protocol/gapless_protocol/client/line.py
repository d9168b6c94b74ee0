"""Keeps the session of one partition connected."""

import asyncio
import random
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, cast

from gapless_protocol import codes, soup
from gapless_protocol.client.errors import ClientError, DisplacedError, LoginError
from gapless_protocol.client.session import LIVE, LOGGING_IN, MISPLACED, REFUSED, Session
from gapless_protocol.marketdata.addresses import split_address

HEARTBEAT_S = 1.0
FIRST_PAUSE_S = 0.02
LAST_PAUSE_S = 1.0
STABLE_S = 5.0
PROBE_SHARE = 1 / 3  # of the time-out, after which a line with no news asks for some
MAX_SHORT_LOGINS = 100  # in a row
DISPLACED = "the account logged in"  # how the gateway's last words begin
TAKEN_ELSEWHERE = f"{DISPLACED} at another gateway"


class Link(asyncio.Protocol):
    def __init__(self, on_data: Callable[["Link", bytes], None]) -> None:
        self.over = asyncio.Event()
        self.cause = "the connection was closed"
        self.heard_s = time.monotonic()
        self.fell_silent = False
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


class Gateways:
    """An account is at one gateway at a time, so its lines move together."""

    def __init__(self, addresses: list[str]) -> None:
        if not addresses:
            raise ValueError("the list of gateways is empty")
        self.addresses = [split_address(address) for address in addresses]
        self.lines: list[Line] = []
        self.moves = 0
        self._has_left_a_login = False
        self._own_rival_until_s = 0.0

    def current(self) -> tuple[str, int]:
        return self.addresses[self.moves % len(self.addresses)]

    def give_up(self, moves: int) -> None:
        """A line has lost the gateway that it dialed. While another still trades there, the fault is a partition's."""
        if len(self.addresses) > 1 and moves == self.moves and not any(line.is_served() for line in self.lines):
            self.moves += 1
            for line in self.lines:
                self._has_left_a_login |= line.link is not None and line.session.state in (LOGGING_IN, REFUSED)
                line.hang_up()

    def on_directory(self) -> None:
        if self._has_left_a_login:
            self._has_left_a_login, self._own_rival_until_s = False, time.monotonic() + STABLE_S

    def may_be_own_doing(self, last_words: str) -> bool:
        """A login that was given up still reaches an engine that comes back, perhaps just behind the next one."""
        return last_words == TAKEN_ELSEWHERE and time.monotonic() < self._own_rival_until_s


class Terms(NamedTuple):
    """What a client's lines share."""

    gateways: Gateways
    username: str
    password: str
    tls: ssl.SSLContext | None
    history: bool
    timeout_s: float
    patience_s: float | None
    on_directory: Callable[["Line"], None]  # also at each login
    on_news: Callable[[], None]
    on_failure: Callable[[BaseException], None]


class Line:
    def __init__(self, terms: Terms, port_offset: int = 0, partition: int | None = None) -> None:
        self.session = Session(terms.history)
        if partition is not None:
            self.session.expect_partition(partition)
        self.requests = self.session.requests
        self.link: Link | None = None
        self.problem = "not connected yet"
        self._terms = terms
        self._port_offset = port_offset
        self._unanswered_s = 0.0  # for which a query has been out, and nothing but heartbeats has come
        self._dialing: asyncio.Timeout | None = None
        self._directory = self.session.directory

    @property
    def address(self) -> str:
        host, port = self._terms.gateways.current()
        return f"{host}:{port + self._port_offset}"

    def is_served(self) -> bool:
        return self.requests.live and self._unanswered_s < self._terms.timeout_s

    def hang_up(self) -> None:
        self.requests.go_offline()
        if self._dialing is not None and not self._dialing.expired():
            self._dialing.reschedule(0)
        if self.link is not None:
            self.link.transport.abort()
            self.link = None

    async def run(self) -> None:
        try:
            await self._stay_connected()
        except Exception as error:
            self._terms.on_failure(error)

    def _on_data(self, link: Link, data: bytes) -> None:
        if link is not self.link:
            return
        session, terms = self.session, self._terms
        try:
            session.receive(data)
        except (ValueError, IndexError, OverflowError) as error:
            terms.on_failure(ClientError(f"{self.address} is not a gapless order port, or broke the protocol: {error}"))
            return
        if session.directory is not self._directory:
            self._directory = session.directory
            self.problem = ""
            terms.gateways.on_directory()
            terms.on_directory(self)
        # A refusal's explanation follows it.
        if session.state != LIVE and (session.state == MISPLACED or (session.state == REFUSED and session.last_words)):
            link.over.set()
        terms.on_news()

    async def _stay_connected(self) -> None:
        session, terms = self.session, self._terms
        pause_s, short_logins, lost_s = FIRST_PAUSE_S, 0, time.monotonic()
        while True:
            logins, began_s, moves, address = session.logins, time.monotonic(), terms.gateways.moves, self.address
            self.problem = await self._visit()
            self.requests.go_offline()
            terms.on_news()
            if session.logins > logins:
                lost_s = time.monotonic()
                short_logins = short_logins + 1 if lost_s - began_s < STABLE_S else 0
                pause_s = min(FIRST_PAUSE_S * (1 + short_logins), LAST_PAUSE_S)
                if self.problem.startswith(DISPLACED) and not terms.gateways.may_be_own_doing(self.problem):
                    raise DisplacedError(f"{self.problem}, so this client of {terms.username} has stopped")
                if short_logins >= MAX_SHORT_LOGINS:
                    raise DisplacedError(
                        f"{short_logins} logins in a row were cut short ({self.problem}); "
                        f"is another program using {terms.username}?"
                    )
            fell_silent = self.link is not None and self.link.fell_silent
            if fell_silent or (session.logins == logins and session.state != MISPLACED):
                terms.gateways.give_up(moves)
            patience_s = terms.patience_s if session.logins else terms.timeout_s * len(terms.gateways.addresses)
            if patience_s is not None and time.monotonic() + pause_s - lost_s > patience_s:
                raise LoginError(f"no login at {address} in {patience_s:g} s: {self.problem}")
            await asyncio.sleep(pause_s * random.uniform(0.5, 1))
            pause_s = min(2 * pause_s, LAST_PAUSE_S)

    async def _visit(self) -> str:
        """One connection, from its start to the reason for its end."""
        session, terms, earlier, moves = self.session, self._terms, self.link, self._terms.gateways.moves
        self.link = None
        login = session.begin(terms.username, terms.password)
        try:
            link = await self._dial()
            if moves != terms.gateways.moves:
                link.transport.abort()
                return "the client has moved to another gateway"
            self.link = link
            link.write(login)
            await self._keep_alive(link)
        except ssl.SSLCertVerificationError as error:
            raise LoginError(f"the certificate of {self.address} is not trusted: {error.verify_message}") from None
        except OSError as error:
            return str(error) or f"no answer in {terms.timeout_s:g} s"
        finally:
            if earlier is not None:
                earlier.transport.abort()
        # The next login takes over from a misplaced one. Closing that first would set off cancel-on-disconnect.
        if session.state != MISPLACED:
            link.transport.abort()
        if session.state == REFUSED and session.refusal == codes.NOT_AUTHORIZED:
            raise LoginError(f"{self.address} refused {terms.username}: {session.last_words or 'not authorized'}")
        return session.last_words or link.cause

    async def _dial(self) -> Link:
        host, port = split_address(self.address)
        try:
            async with asyncio.timeout(self._terms.timeout_s) as self._dialing:
                _, link = await asyncio.get_running_loop().create_connection(
                    lambda: Link(self._on_data), host, port, ssl=self._terms.tls
                )
        finally:
            self._dialing = None
        return link

    async def _keep_alive(self, link: Link) -> None:
        session, gateways, timeout_s = self.session, self._terms.gateways, self._terms.timeout_s
        # Counted in beats, so that a loop that the user blocked does not blame the exchange.
        silent_s = quiet_s = self._unanswered_s = 0.0
        beat_s = min(HEARTBEAT_S, timeout_s)
        while silent_s < timeout_s:
            heard_s, news, was_asking = link.heard_s, (session.next_seq, session.replies), bool(self.requests.queries)
            with suppress(TimeoutError):
                async with asyncio.timeout(beat_s):
                    await link.over.wait()
                return
            silent_s = silent_s + beat_s if link.heard_s == heard_s else 0
            is_quiet = news == (session.next_seq, session.replies)
            quiet_s = quiet_s + beat_s if is_quiet else 0
            self._unanswered_s = self._unanswered_s + beat_s if is_quiet and was_asking else 0
            # A gateway that is cut off from the engine still sends heartbeats.
            if self._unanswered_s >= timeout_s:
                gateways.give_up(gateways.moves)
            elif quiet_s >= timeout_s * PROBE_SHARE and len(gateways.addresses) > 1:
                self.requests.probe()
            link.write(self.requests.take_output() + soup.packet(codes.CLIENT_HEARTBEAT))
        link.cause, link.fell_silent = f"nothing came for {timeout_s:g} s", True
