"""One session's connection: it logs in, and resumes where it was cut off."""

import asyncio
import math
import ssl
import time
from collections.abc import Callable
from typing import NamedTuple, final

from gapless.tools.loadgen.balances import reconcile
from gapless.tools.loadgen.fix_client import FixClient
from gapless.tools.loadgen.fix_wire import FixWire
from gapless.tools.loadgen.plan import Plan
from gapless.tools.loadgen.provision import Asset, Key
from gapless.tools.loadgen.session import CheckError, Outlet, Session
from gapless_protocol import codes, soup
from gapless_protocol.codecs import ouch
from gapless_protocol.query_replies import read_balance
from gapless_protocol.soup_client import SoupClient, SoupError

RETRY_S = 0.05
CONNECT_TIMEOUT_S = 5
SILENCE_S = 5.0  # the exchange sends a heartbeat each second
ASK_NEXT_REF = soup.packet(codes.UNSEQUENCED, bytes([ouch.QUERY]))
ASK_BALANCES = soup.packet(codes.UNSEQUENCED, bytes([ouch.BALANCE_QUERY]))


class LinkSettings(NamedTuple):
    """What all links share."""

    plan: Plan
    addresses: list[tuple[str, int]]
    tls: ssl.SSLContext | None
    assets: list[Asset]
    on_answers: Callable[[], None]
    on_failure: Callable[[Exception], None]


@final
class Trader:
    """One account's links, one to each partition. They must all go to one gateway."""

    def __init__(self, settings: LinkSettings, password: str) -> None:
        self.settings = settings
        self.password = password
        self.links: list[Link] = []
        self.moves = 0
        self.balances: list[tuple[int, int]] = []  # as the gateway last told them

    def gateway(self) -> tuple[str, int]:
        return self.settings.addresses[self.moves % len(self.settings.addresses)]

    def give_up(self, moves: int) -> None:
        """Moves all links to the next gateway, once the last of them has lost this one."""
        if len(self.settings.addresses) > 1 and moves == self.moves and not any(link.is_up for link in self.links):
            self.moves += 1
            for link in self.links:
                link.client.abort()

    def messages_read(self) -> int:
        return sum(link.session.next_message for link in self.links)

    def reconcile(self, theirs: list[tuple[int, int]], source: str) -> None:
        reconcile([link.session for link in self.links], self.settings.assets, theirs, source)


@final
class Link(Outlet):
    def __init__(self, trader: Trader, session: Session, port_offset: int, key: Key | None = None) -> None:
        """With a `key` it speaks FIX."""
        self.session = session
        session.outlet = self
        self.key = key
        self.logins = 0
        self.trouble = ""  # why the last connection ended, while there is no new one
        self.awaits_balances = False
        self.client = SoupClient(self, trader.settings.on_answers, math.inf)  # a new one for each connection
        self._trader = trader
        self._settings = trader.settings
        self._port_offset = port_offset
        self._session_name = ""
        self._balances: dict[str, tuple[int, int]] = {}

    @property
    def is_up(self) -> bool:
        return self.client.logged_in and not self.client.ended.is_set()

    async def keep_connected(self) -> None:
        try:
            while True:
                moves = self._trader.moves
                self.trouble = await self._connect_once()
                if not self._settings.plan.reconnect:
                    raise CheckError(f"{self.session.name}: {self.trouble}")
                self._trader.give_up(moves)
                await asyncio.sleep(RETRY_S)
        except Exception as error:
            self._settings.on_failure(error)
        finally:
            self.client.abort()

    async def _connect_once(self) -> str:
        """Returns why the connection ended."""
        settings, session, (host, port) = self._settings, self.session, self._trader.gateway()
        port += self._port_offset
        client = SoupClient(self, settings.on_answers, math.inf)
        if self.key is not None:
            client = FixClient(self, settings.on_answers, FixWire(session, self.key.name), self.key.secret)
        self.client = client
        self._balances = {}
        login = soup.Login(session.name, self._trader.password, self._session_name, session.next_message)
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await client.connect(host, port, login, settings.tls, settings.plan.tls_name or None)
        except ssl.SSLCertVerificationError as error:
            problem = f"the certificate of {host}:{port} is not trusted: {error.verify_message}"
            raise CheckError(f"{problem}; see --tls-authority and --tls-name") from None
        except OSError as error:
            return f"cannot connect to {host}:{port}: {error.strerror or 'no answer'}"
        await client.ended.wait()
        if isinstance(client.error, SoupError):
            raise CheckError(f"{session.name} got a packet that cannot be read: {client.error}")
        if client.error is not None:
            raise client.error
        return f"the exchange said '{client.debug_text}'" if client.debug_text else client.cause

    def send(self, data: bytes) -> None:
        """Without a connection it is dropped, and sent again after the next login."""
        if self.client.logged_in:
            self.client.send(data)

    def ask_balances(self) -> None:
        self.awaits_balances = True
        self.send(ASK_BALANCES)

    def on_messages(self, data: bytes, at: int) -> int:
        return self.session.receive(data, at, time.monotonic_ns())

    def on_packet(self, kind: int, payload: bytes) -> None:
        if kind == codes.LOGIN_REJECTED and payload[0] == codes.NOT_AUTHORIZED:
            raise CheckError(f"{self.session.name} may not log in; if the admin token changed, give another --prefix")
        if kind == codes.END_OF_SESSION:
            raise CheckError("the trading day ended")
        if kind == codes.UNSEQUENCED and payload[0] in (ouch.BALANCE, ouch.WIDE_BALANCE):
            name, _, total, held = read_balance(payload)
            self._balances[name] = total, held
        elif kind == codes.UNSEQUENCED and payload[0] == ouch.END_OF_REPLY:
            trader = self._trader
            trader.balances = [self._balances.pop(asset.name, (0, 0)) for asset in self._settings.assets]
            if len(trader.links) == 1 and self.key is None:  # compare now, since the next message may be a fill
                trader.reconcile(trader.balances, "the gateway")
            self.awaits_balances = False

    def on_login(self, session_name: str, next_message: int) -> None:
        session = self.session
        if self.logins and (session_name, next_message) != (self._session_name, session.next_message):
            asked = f"message {session.next_message} of session {self._session_name}"
            raise CheckError(f"{session.name} asked for {asked}, and was offered {next_message} of {session_name}")
        self.logins += 1
        self.trouble, self._session_name, session.next_message = "", session_name, next_message
        if self._settings.plan.reconnect:
            self.client.silence_s = SILENCE_S
        self.send(session.unanswered() if session.next_ref else ASK_NEXT_REF)
        if self.awaits_balances:
            self.send(ASK_BALANCES)
