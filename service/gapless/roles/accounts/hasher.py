"""The one thread that hashes passwords, which addresses use in turns."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakValueDictionary

from gapless.errors import Refusal
from gapless.runtime import passwords

MAX_QUEUED = 2_048


class Hasher:
    def __init__(self, cost: int) -> None:
        self.queued = 0
        self._cost = cost
        self._thread = ThreadPoolExecutor(1)
        self._turns = WeakValueDictionary[str, asyncio.Lock]()  # so each address has one job in the thread's queue
        self._hash_s = 0.0  # how long the last hash at full cost took
        self._thread.submit(self._hash, "")

    async def hash(self, password: str) -> str:
        return await asyncio.wrap_future(self._thread.submit(self._hash, password))

    async def matches(self, password: str, stored: str | None, peer: str) -> bool:
        """An unknown name has no `stored`. It takes as long to refuse as a wrong password, but none of the thread."""
        turn = self._turns.setdefault(peer, asyncio.Lock())
        if self.queued >= MAX_QUEUED and turn.locked():
            raise Refusal(f"{MAX_QUEUED} logins are waiting already")
        self.queued += 1
        try:
            async with turn:
                is_right = await asyncio.wrap_future(self._thread.submit(self._matches, password, stored))
        finally:
            self.queued -= 1
        if stored is None:
            await asyncio.sleep(self._hash_s)
        return is_right

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _hash(self, password: str) -> str:
        started_s = time.monotonic()
        stored = passwords.hash_password(password, self._cost)
        self._hash_s = time.monotonic() - started_s
        return stored

    def _matches(self, password: str, stored: str | None) -> bool:
        if stored is None:
            return False
        started_s = time.monotonic()
        is_right = passwords.matches(password, stored)
        if stored.startswith(f"scrypt${self._cost}$"):
            self._hash_s = time.monotonic() - started_s
        return is_right
