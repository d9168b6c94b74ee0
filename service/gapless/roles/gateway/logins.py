"""Logins wait here for the account service, since only the gateway knows which of them were abandoned."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from gapless.entry.session import CLOSED, Session
from gapless.rpc.accounts import LoginResult

ASKING_PER_ADDRESS = 64
LOGIN_COST_S = 0.05
SNAPSHOT_BYTES_PER_S = 10_000_000
BURST_S = 5.0
LONGEST_REST_S = 5.0  # well within a login's timeout
FORGET_ABOVE = 100_000  # names


class LoginQueue:
    """Only a right password makes a name rest, so nobody can delay another's login that way."""

    def __init__(self) -> None:
        self.asked = 0
        self.abandoned = 0
        self.delayed = 0
        self._clients = WeakValueDictionary[tuple[str, str], asyncio.Lock]()
        self._addresses = WeakValueDictionary[str, asyncio.Semaphore]()
        self._rested_s: dict[str, float] = {}  # by name: when it may log in again
        self._forget_above = FORGET_ABOVE

    async def ask(
        self, session: Session, address: str, call: Callable[[], Awaitable[LoginResult]]
    ) -> LoginResult | None:
        """None if the session closed before its turn."""
        name = f"{session.username} {session.customer}".upper()  # a firm's key logs in for each of many accounts
        async with self._clients.setdefault((session.username.upper(), address), asyncio.Lock()):
            if session.state != CLOSED and (rest_s := self._rested_s.get(name, 0) - time.monotonic()) > 0:
                self.delayed += 1
                await asyncio.sleep(rest_s)
            if session.state != CLOSED:
                async with self._addresses.setdefault(address, asyncio.Semaphore(ASKING_PER_ADDRESS)):
                    if session.state != CLOSED:
                        self.asked += 1
                        result = await call()
                        if not result.denied:
                            self._charge(name, len(result.blob))
                        return result
        self.abandoned += 1
        return None

    def _charge(self, name: str, snapshot_bytes: int) -> None:
        now_s = time.monotonic()
        rested_s = max(self._rested_s.get(name, now_s - BURST_S), now_s - BURST_S)
        cost_s = LOGIN_COST_S + snapshot_bytes / SNAPSHOT_BYTES_PER_S
        self._rested_s[name] = min(rested_s + cost_s, now_s + LONGEST_REST_S)
        if len(self._rested_s) > self._forget_above:
            self._rested_s = {name: at_s for name, at_s in self._rested_s.items() if at_s > now_s - BURST_S}
            self._forget_above = FORGET_ABOVE + len(self._rested_s)
