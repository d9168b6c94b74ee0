"""A line: the session with one partition, kept connected through failures and changes of gateway."""

import asyncio
import random
import ssl
import time
from collections.abc import Callable
from typing import NamedTuple

from gapless_protocol import codes, notices
from gapless_protocol.client.errors import ClientError, DisplacedError, LoginError
from gapless_protocol.client.session import ENDED, LOGGING_IN, REFUSED, WRONG_START, Session
from gapless_protocol.marketdata.addresses import split_address
from gapless_protocol.soup_client import PRUNED, SoupClient

FIRST_PAUSE_S = 0.02
LAST_PAUSE_S = 1.0
STABLE_S = 5.0
PROBE_SHARE = 1 / 3  # of the time-out, after which a quiet line sends a query
MAX_SHORT_LOGINS = 100  # in a row


class Gateways:
    """The gateway in use. An account is logged in at one gateway at a time, so all its lines share this."""

    def __init__(self, addresses: list[str]) -> None:
        if not addresses:
            raise ValueError("the list of gateways is empty")
        self.addresses = [split_address(address) for address in addresses]
        self.lines: list[Line] = []
        self.moves = 0
        self._abandoned_login = False
        self._late_login_until_s = 0.0

    def current(self) -> tuple[str, int]:
        return self.addresses[self.moves % len(self.addresses)]

    def give_up(self, moves: int) -> None:
        """Moves all lines to the next gateway, unless one still gets answers, which means only a partition is down."""
        if len(self.addresses) > 1 and moves == self.moves and not any(line.is_served() for line in self.lines):
            self.moves += 1
            for line in self.lines:
                has_sent_login = line.link is not None and line.link.transport is not None
                self._abandoned_login |= has_sent_login and line.session.state in (LOGGING_IN, REFUSED, ENDED)
                line.hang_up()

    def on_directory(self) -> None:
        if self._abandoned_login:
            self._abandoned_login, self._late_login_until_s = False, time.monotonic() + STABLE_S

    def is_displaced(self, cause: str) -> bool:
        """Whether another program took the account, and not our own abandoned login at the last gateway."""
        if cause == notices.LOGGED_IN_ELSEWHERE:
            return time.monotonic() >= self._late_login_until_s
        return cause == notices.LOGGED_IN_AGAIN


class LineSettings(NamedTuple):
    """What a client's lines share."""

    gateways: Gateways
    username: str
    password: str
    customer: str
    tls: ssl.SSLContext | None
    history: bool
    side_session: bool
    timeout_s: float
    patience_s: float | None
    on_directory: Callable[["Line"], None]  # also at each login
    flush: Callable[[], None]  # sends what is queued, and wakes those who wait
    on_failure: Callable[[BaseException], None]


class Line:
    def __init__(self, settings: LineSettings, port_offset: int = 0, partition: int | None = None) -> None:
        self.session = Session(settings.history, settings.side_session)
        if partition is not None:
            self.session.expect_partition(partition)
        self.requests = self.session.requests
        self.link: SoupClient | None = None
        self.problem = "not connected yet"
        self._settings = settings
        self._port_offset = port_offset
        self._received = (0, 0)  # the session's counts of messages and replies at the last tick
        self._quiet_s = 0.0  # how long only heartbeats have come
        self._unanswered_s = 0.0  # how long a query has gone unanswered
        self._was_asking = False
        self._dialing: asyncio.Timeout | None = None
        self._directory = self.session.directory

    @property
    def address(self) -> str:
        host, port = self._settings.gateways.current()
        return f"{host}:{port + self._port_offset}"

    def is_served(self) -> bool:
        return self.requests.live and self._unanswered_s < self._settings.timeout_s

    def hang_up(self) -> None:
        self.requests.go_offline()
        if self._dialing is not None and not self._dialing.expired():
            self._dialing.reschedule(0)
        if self.link is not None:
            self.link.abort()
            self.link = None

    async def run(self) -> None:
        try:
            await self._stay_connected()
        except Exception as error:
            self._settings.on_failure(error)

    def _on_read(self) -> None:
        session, settings, link = self.session, self._settings, self.link
        if session.directory is not self._directory:
            self._directory = session.directory
            self.problem = ""
            settings.gateways.on_directory()
            settings.on_directory(self)
        # After a refusal, wait for the Debug packet that explains it.
        if link is not None and (
            session.state in (WRONG_START, ENDED) or (session.state == REFUSED and link.debug_text)
        ):
            link.ended.set()
        settings.flush()

    async def _stay_connected(self) -> None:
        session, settings = self.session, self._settings
        pause_s, short_logins, lost_s = FIRST_PAUSE_S, 0, time.monotonic()
        while True:
            logins, began_s, moves, address = session.logins, time.monotonic(), settings.gateways.moves, self.address
            was_over = session.is_over
            self.problem = await self._connect_once()
            session.is_over = session.is_over or self.problem.startswith(notices.OTHER_SESSION)
            self.requests.go_offline()
            settings.flush()
            if session.logins > logins:
                lost_s = time.monotonic()
                short_logins = short_logins + 1 if lost_s - began_s < STABLE_S else 0
                pause_s = min(FIRST_PAUSE_S * (1 + short_logins), LAST_PAUSE_S)
                if settings.gateways.is_displaced(self.problem):
                    raise DisplacedError(f"{self.problem}, so this client of {settings.username} has stopped")
                if short_logins >= MAX_SHORT_LOGINS:
                    raise DisplacedError(
                        f"{short_logins} logins in a row were cut short ({self.problem}); "
                        f"is another program using {settings.username}?"
                    )
            fell_silent = self.link is not None and self.link.fell_silent
            has_answered = session.state == WRONG_START or (session.is_over and not was_over)
            if fell_silent or (session.logins == logins and not has_answered):
                settings.gateways.give_up(moves)
            patience_s = (
                settings.patience_s if session.logins else settings.timeout_s * len(settings.gateways.addresses)
            )
            if patience_s is not None and time.monotonic() + pause_s - lost_s > patience_s:
                raise LoginError(f"no login at {address} in {patience_s:g} s: {self.problem}")
            await asyncio.sleep(pause_s * random.uniform(0.5, 1))
            pause_s = min(2 * pause_s, LAST_PAUSE_S)

    async def _connect_once(self) -> str:
        """Returns why the connection ended."""
        session, settings, earlier = self.session, self._settings, self.link
        self.link = link = SoupClient(session, self._on_read, settings.timeout_s)
        self._quiet_s = self._unanswered_s = 0.0
        login = session.begin(settings.username, settings.password)._replace(customer=settings.customer)
        try:
            try:
                async with asyncio.timeout(settings.timeout_s) as self._dialing:
                    await link.connect(*split_address(self.address), login, settings.tls)
            finally:
                self._dialing = None
            await link.keep_alive(self._on_tick)
        except ssl.SSLCertVerificationError as error:
            raise LoginError(f"the certificate of {self.address} is not trusted: {error.verify_message}") from None
        except OSError as error:
            return str(error) or f"no answer in {settings.timeout_s:g} s"
        finally:
            if earlier is not None:
                earlier.abort()
        if link.error is not None:
            raise ClientError(f"{self.address} is not a gapless order port, or broke the protocol: {link.error}")
        # This one stays open until the next login takes over. Closing it first would set off cancel-on-disconnect.
        if session.state != WRONG_START:
            link.abort()
        if session.state == REFUSED and session.refusal == codes.NOT_AUTHORIZED:
            raise LoginError(f"{self.address} refused {settings.username}: {link.debug_text or 'not authorized'}")
        if PRUNED in link.debug_text:
            cause = link.debug_text.partition(";")[0]
            raise LoginError(f"{self.address} says that {cause}; a new client needs none of them")
        return "the session has ended" if session.state == ENDED else link.debug_text or link.cause

    def _on_tick(self, interval_s: float) -> None:
        """A gateway that has lost its engine still sends heartbeats, so only an answered query proves that it works."""
        gateways, timeout_s = self._settings.gateways, self._settings.timeout_s
        before, self._received = self._received, (self.session.next_seq, self.session.replies)
        is_quiet = before == self._received
        self._quiet_s = self._quiet_s + interval_s if is_quiet else 0
        self._unanswered_s = self._unanswered_s + interval_s if is_quiet and self._was_asking else 0
        if self._unanswered_s >= timeout_s:
            gateways.give_up(gateways.moves)
        elif self._quiet_s >= timeout_s * PROBE_SHARE and len(gateways.addresses) > 1:
            self.requests.probe()
        self._was_asking = bool(self.requests.queries)
        self._settings.flush()
