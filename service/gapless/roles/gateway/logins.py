"""Logins wait here for the account service, since only the gateway knows which of them were abandoned."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from gapless.entry.session import CLOSED, Session
from gapless.rpc.accounts import LoginResult

ASKING_PER_ADDRESS = 64
LOGIN_COST_S = 0.05
ACCOUNT_COST_S = 0.02  # each login is journaled, and an account has up to 100 keys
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
        self._rested_s: dict[str | int, float] = {}  # by name or account: when it may log in again
        self._accounts: dict[str, int] = {}  # by name
        self._forget_above = FORGET_ABOVE

    async def ask(
        self, session: Session, address: str, call: Callable[[], Awaitable[LoginResult]]
    ) -> LoginResult | None:
        """None if the session closed before its turn."""
        name = _name(session)
        async with self._clients.setdefault((session.username.upper(), address), asyncio.Lock()):
            if session.state != CLOSED and (rest_s := self._rest_s(name)) > 0:
                self.delayed += 1
                await asyncio.sleep(rest_s)
            if session.state != CLOSED:
                async with self._addresses.setdefault(address, asyncio.Semaphore(ASKING_PER_ADDRESS)):
                    if session.state != CLOSED:
                        self.asked += 1
                        result = await call()
                        if not result.denied:
                            self._charge(name, LOGIN_COST_S + len(result.blob) / SNAPSHOT_BYTES_PER_S)
                        return result
        self.abandoned += 1
        return None

    def charge_account(self, session: Session) -> None:
        """Once the login has found it."""
        if session.account_number:
            self._accounts[_name(session)] = session.account_number
            self._charge(session.account_number, ACCOUNT_COST_S)

    def _rest_s(self, name: str) -> float:
        return max(self._rested_s.get(each, 0) for each in (name, self._accounts.get(name, 0))) - time.monotonic()

    def _charge(self, name: str | int, cost_s: float) -> None:
        now_s = time.monotonic()
        rested_s = max(self._rested_s.get(name, now_s - BURST_S), now_s - BURST_S)
        self._rested_s[name] = min(rested_s + cost_s, now_s + LONGEST_REST_S)
        if len(self._rested_s) > self._forget_above:
            self._rested_s = {name: at_s for name, at_s in self._rested_s.items() if at_s > now_s - BURST_S}
            self._accounts = {name: each for name, each in self._accounts.items() if name in self._rested_s}
            self._forget_above = FORGET_ABOVE + len(self._rested_s)


def _name(session: Session) -> str:
    """A firm's key logs in for each of many accounts."""
    return f"{session.username} {session.customer}".upper()
