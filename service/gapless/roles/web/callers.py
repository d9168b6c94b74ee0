"""Keys and their sessions at a gateway. A key is trusted only while its session is open, so a revocation is at once."""

import asyncio
import time
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from gapless.domain import logins
from gapless.errors import Refusal
from gapless.roles.web import errors, failures, signatures
from gapless.roles.web.errors import ApiError
from gapless.roles.web.gateways import GatewayLink, Gateways, Render
from gapless.roles.web.signatures import Claim
from gapless.rpc import web_link
from gapless.rpc.web_keys import WebKey, WebKeys
from gapless.rpc.web_link import Message, Request
from gapless.runtime.log import log

IDLE_S = 60.0  # then a session with no user stream is closed
MAX_SESSIONS = 50_000
LOOKUP_TIMEOUT_S = 5.0
# A failed lookup keeps its place for a while, so that one address cannot keep the account service busy.
LOOKUPS_PER_ADDRESS = 8
FAILED_LOOKUP_S = 0.02
MARK_DIGITS = 15

Watcher = Callable[[Message], None]


class Caller:
    """One key's session, for one account."""

    def __init__(self, found: WebKey, link: GatewayLink) -> None:
        self.secret = found.secret.encode()
        self.key, self.account = found.key, found.account
        self.link = link
        self.session = next(link.ids)
        self.is_open = False
        self.is_used = True  # since the last sweep
        self.delay_s = 0.0
        self.watchers: list[Watcher] = []
        self.settled: asyncio.Future[web_link.Ended | None] = asyncio.get_running_loop().create_future()
        link.listeners[self.session] = self

    def hear(self, message: Message) -> None:
        if isinstance(message, web_link.Opened):
            self.key, self.account, self.delay_s = message.key, message.account, message.delay_ms / 1000
            self.is_open = True
            self._settle(None)
        elif isinstance(message, web_link.Ended):
            self.is_open = False
            del self.link.listeners[self.session]
            if self.delay_s:  # as with a lost connection, the answers that were held back never come
                self.link.give_up_on(self.session)
            self._settle(message)
            self._tell_watchers(message)
        elif self.delay_s:
            asyncio.get_running_loop().call_later(self.delay_s, self._tell_watchers, message)
        else:
            self._tell_watchers(message)

    def watch(self, watcher: Watcher) -> None:
        if not self.watchers:
            self.link.tell(web_link.Watch(self.session, True))
        self.watchers = [*self.watchers, watcher]

    def unwatch(self, watcher: Watcher) -> None:
        self.watchers = [other for other in self.watchers if other is not watcher]
        self.is_used = True
        if not self.watchers:
            self.link.tell(web_link.Watch(self.session, False))

    def close(self) -> None:
        self.is_open = False
        self.link.tell(web_link.Close(self.session))

    def _tell_watchers(self, message: Message) -> None:
        for watcher in self.watchers:
            watcher(message)

    def _settle(self, ended: web_link.Ended | None) -> None:
        if not self.settled.done():
            self.settled.set_result(ended)


class Signed(msgspec.Struct, gc=False):
    """A request whose signature holds."""

    caller: Caller
    claim: Claim
    orders_used: int = 0  # by its account in this window, if it placed an order

    def read(self, partition: int, request: Request, render: Render) -> asyncio.Future[Any]:
        caller = self.caller
        if not caller.is_open:
            raise errors.unavailable("the key's session has ended")
        request.session, request.partition = caller.session, partition
        return caller.link.ask(request, render)

    def once(self, partition: int, request: Request, render: Render, step: int = 1) -> asyncio.Future[Any]:
        """The gateway refuses a second request with this signature and `step`."""
        request.mark, request.expires_s = int(self.claim.signature[:MARK_DIGITS], 16) + step, self.claim.expires_s
        return self.read(partition, request, render)

    def require_trading(self) -> None:
        if self.caller.key.read_only:
            raise failures.rejected_key()


class Callers:
    def __init__(self, keys: WebKeys, gateways: Gateways) -> None:
        self.all: dict[tuple[str, str], Caller] = {}  # by key and customer
        self._keys = keys
        self._gateways = gateways
        self._lookups = WeakValueDictionary[str, asyncio.Semaphore]()  # by address
        self._logins = WeakValueDictionary[tuple[str, str], asyncio.Lock]()

    def known(self, claim: Claim, address: str) -> Signed | None:
        """None if the key has no open session."""
        caller = self.all.get((claim.key, claim.customer))
        if caller is None or not caller.is_open:
            return None
        if not claim.holds(caller.secret):
            raise signatures.invalid()
        if caller.key.networks and not logins.allows(caller.key, address):
            raise failures.rejected_key()
        caller.is_used = True
        return Signed(caller, claim)

    async def log_in(self, claim: Claim, address: str) -> Signed:
        found, name = await self._look_up(claim, address), (claim.key, claim.customer)
        gave_up_s = time.monotonic() + LOOKUP_TIMEOUT_S
        async with self._logins.setdefault(name, asyncio.Lock()):
            if (signed := self.known(claim, address)) is None and time.monotonic() < gave_up_s:
                self.all[name] = await self._open(found, claim.customer, address)
                signed = self.known(claim, address)
        if signed is None:
            raise errors.unavailable("the key's session could not be opened")
        return signed

    def sweep(self) -> None:
        for caller in self.all.values():
            if caller.is_open and not caller.is_used and not caller.watchers:
                caller.close()
            caller.is_used = False
        self.all = {name: caller for name, caller in self.all.items() if caller.is_open}

    async def _look_up(self, claim: Claim, address: str) -> WebKey:
        if not signatures.KEY_FORMAT.fullmatch(claim.key):
            raise ApiError(errors.BAD_KEY_FORMAT, "API-key format invalid.", 401)
        places = self._lookups.setdefault(address, asyncio.Semaphore(LOOKUPS_PER_ADDRESS))
        await places.acquire()
        rest_s = FAILED_LOOKUP_S
        try:
            found = await self._keys.fetch(claim.key, LOOKUP_TIMEOUT_S)
            if found is not None and not claim.holds(found.secret.encode()):
                raise signatures.invalid()
            if found is None or found.account.suspended or not logins.allows(found.key, address):
                raise failures.rejected_key()
            rest_s = 0
            return found
        except Refusal as refusal:
            log.warning("cannot check a web key", cause=str(refusal))
            raise errors.unavailable("the key cannot be checked now") from None
        finally:
            asyncio.get_running_loop().call_later(rest_s, places.release)

    async def _open(self, found: WebKey, customer: str, address: str) -> Caller:
        """At the gateway that has the account. A takeover, which disconnects the account's other keys, comes last."""
        if customer and (not found.key.for_firm or found.key.read_only):
            raise failures.rejected_key()
        if len(self.all) >= MAX_SESSIONS:
            raise errors.unavailable(f"this process has its {MAX_SESSIONS} keys in use")
        links, cause = self._gateways.ready(), "no gateway can be reached"
        attempts = [(link, False) for link in links if len(links) > 1] + [(link, True) for link in links[:1]]
        for link, takes_over in attempts:
            if link.is_ready:
                caller = Caller(found, link)
                link.tell(web_link.Open(caller.session, found.key.name, customer, address, takes_over))
                if (ended := await asyncio.shield(caller.settled)) is None:
                    return caller
                if ended.is_denied:
                    raise failures.rejected_key()
                cause = ended.cause
        raise errors.unavailable(cause)
