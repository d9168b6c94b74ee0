"""One session's connection: it logs in, and resumes where it was cut off."""

import asyncio
import ssl
import time
from collections.abc import Callable
from typing import NamedTuple, cast

from gapless.tools.loadgen.balances import reconcile
from gapless.tools.loadgen.plan import Plan
from gapless.tools.loadgen.provision import Asset
from gapless.tools.loadgen.session import CheckError, Session
from gapless_protocol import codes, soup
from gapless_protocol.codecs import ouch
from gapless_protocol.codecs import soup as soup_codec
from gapless_protocol.text import unpack_symbol

RETRY_S = 0.05
CONNECT_TIMEOUT_S = 5
SILENCE_NS = 5 * 10**9  # the exchange sends a heartbeat each second
HEARTBEAT = soup.packet(codes.CLIENT_HEARTBEAT)
ASK_NEXT_REF = soup.packet(codes.UNSEQUENCED, bytes([ouch.QUERY]))
ASK_BALANCES = soup.packet(codes.UNSEQUENCED, bytes([ouch.BALANCE_QUERY]))


class Route(NamedTuple):
    """What all links share."""

    plan: Plan
    addresses: list[tuple[str, int]]
    tls: ssl.SSLContext | None
    assets: list[Asset]
    on_answers: Callable[[], None]
    on_failure: Callable[[Exception], None]


class Trader:
    """One account's links, one to each partition. They must all go to one gateway."""

    def __init__(self, route: Route, password: str) -> None:
        self.route = route
        self.password = password
        self.links: list[Link] = []
        self.moves = 0
        self.balances: list[tuple[int, int]] = []  # as the gateway last told them

    def gateway(self) -> tuple[str, int]:
        return self.route.addresses[self.moves % len(self.route.addresses)]

    def give_up(self, moves: int) -> None:
        """A link has lost the gateway that it dialed. The last to do so moves them all to the next."""
        if len(self.route.addresses) > 1 and moves == self.moves and not any(link.transport for link in self.links):
            self.moves += 1
            for link in self.links:
                link.hang_up()

    def heard(self) -> int:
        return sum(link.session.next_message for link in self.links)

    def reconcile(self, theirs: list[tuple[int, int]], source: str) -> None:
        reconcile([link.session for link in self.links], self.route.assets, theirs, source)


class Link(asyncio.Protocol):
    def __init__(self, trader: Trader, session: Session, port_offset: int) -> None:
        self.session = session
        self.logins = 0
        self.trouble = ""  # why the last connection ended, while there is no new one
        self.awaits_balances = False
        self.transport: asyncio.Transport | None = None  # once logged in
        self._trader = trader
        self._route = trader.route
        self._port_offset = port_offset
        self._moves = 0  # the trader's, when this link dialed
        self._session_name = ""
        self._wire: asyncio.Transport | None = None
        self._closed = asyncio.Event()
        self._rest = b""
        self._heard_ns = 0
        self._balances: dict[str, tuple[int, int]] = {}

    async def keep_connected(self) -> None:
        route, loop = self._route, asyncio.get_running_loop()
        name = (route.plan.tls_name or None) if route.tls else None
        try:
            while True:
                (host, port), self._moves = self._trader.gateway(), self._trader.moves
                port += self._port_offset
                self._closed.clear()
                try:
                    async with asyncio.timeout(CONNECT_TIMEOUT_S):
                        await loop.create_connection(lambda: self, host, port, ssl=route.tls, server_hostname=name)
                    await self._closed.wait()
                except ssl.SSLCertVerificationError as error:
                    problem = f"the certificate of {host}:{port} is not trusted: {error.verify_message}"
                    raise CheckError(f"{problem}; see --tls-authority and --tls-name") from None
                except OSError as error:
                    self.trouble = f"cannot connect to {host}:{port}: {error.strerror or 'no answer'}"
                if not route.plan.reconnect:
                    raise CheckError(f"{self.session.name}: {self.trouble}")
                self._trader.give_up(self._moves)
                await asyncio.sleep(RETRY_S)
        except Exception as error:
            route.on_failure(error)
        finally:
            self.hang_up()

    def hang_up(self) -> None:
        if self._wire is not None:
            self._wire.abort()

    def send(self, data: bytes) -> None:
        """Without a connection it is dropped, and sent again after the next login."""
        if self.transport is not None and not self.transport.is_closing():
            self.transport.write(data)

    def ask_balances(self) -> None:
        self.awaits_balances = True
        self.send(ASK_BALANCES)

    def each_second(self, now_ns: int) -> None:
        if self.transport is not None and self._route.plan.reconnect and now_ns - self._heard_ns > SILENCE_NS:
            self.trouble = "the exchange fell silent"
            self.transport.abort()
        self.send(HEARTBEAT)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._wire = cast(asyncio.Transport, transport)
        self._rest, self._balances, self.trouble = b"", {}, ""
        session = self.session
        if self._moves != self._trader.moves:
            self._wire.abort()
            return
        password = self._trader.password
        self._wire.write(soup.login_request(session.name, password, self._session_name, session.next_message))

    def connection_lost(self, exc: Exception | None) -> None:
        self.trouble = self.trouble or "the exchange closed the connection"
        self.transport = self._wire = None
        self._closed.set()

    def data_received(self, data: bytes) -> None:
        self._heard_ns = now_ns = time.monotonic_ns()
        data, at = self._rest + data, 0
        try:
            while end := soup.packet_end(data, at := self.session.receive(data, at, now_ns)):
                self._on_packet(soup_codec.header_type(data, at), data[at + soup_codec.HEADER_SIZE : end])
                at = end
        except (CheckError, ValueError, IndexError) as error:
            unreadable = CheckError(f"{self.session.name} got a packet that cannot be read: {error}")
            self._route.on_failure(error if isinstance(error, CheckError) else unreadable)
        self._rest = data[at:]
        self._route.on_answers()

    def _on_packet(self, kind: int, payload: bytes) -> None:
        if kind == codes.LOGIN_ACCEPTED:
            self._on_login(*soup.parse_login_accepted(payload))
        elif kind == codes.LOGIN_REJECTED and payload[0] == codes.NOT_AUTHORIZED:
            raise CheckError(f"{self.session.name} may not log in; if the admin token changed, give another --prefix")
        elif kind == codes.DEBUG:
            self.trouble = f"the exchange said {payload.decode('ascii', 'replace')!r}"
        elif kind == codes.END_OF_SESSION:
            raise CheckError("the trading day ended")
        elif kind == codes.UNSEQUENCED and payload[0] == ouch.BALANCE:
            amounts = ouch.balance_total(payload, 0), ouch.balance_held(payload, 0)
            self._balances[unpack_symbol(ouch.balance_asset(payload, 0))] = amounts
        elif kind == codes.UNSEQUENCED and payload[0] == ouch.END_OF_REPLY:
            trader = self._trader
            trader.balances = [self._balances.pop(asset.name, (0, 0)) for asset in self._route.assets]
            if len(trader.links) == 1:  # compared here and now, since the next message may be somebody's fill
                trader.reconcile(trader.balances, "the gateway")
            self.awaits_balances = False
        elif kind not in (codes.SERVER_HEARTBEAT, codes.LOGIN_REJECTED):
            raise ValueError(f"its type is {chr(kind)!r}")

    def _on_login(self, session_name: str, next_message: int) -> None:
        session = self.session
        if self.logins and (session_name, next_message) != (self._session_name, session.next_message):
            asked = f"message {session.next_message} of session {self._session_name}"
            raise CheckError(f"{session.name} asked for {asked}, and was offered {next_message} of {session_name}")
        self.logins += 1
        self.transport, self._session_name, session.next_message = self._wire, session_name, next_message
        self.send(session.unanswered() if session.next_ref else ASK_NEXT_REF)
        if self.awaits_balances:
            self.send(ASK_BALANCES)
