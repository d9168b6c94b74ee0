"""Checks and sets passwords."""

import asyncio
import hmac
import secrets
import time
from collections.abc import Callable

from gapless.errors import Refusal
from gapless.journal.account_database import Database
from gapless.roles.accounts.hasher import Hasher
from gapless.roles.accounts.throttle import Throttle
from gapless.rpc.accounts import Credential
from gapless.runtime import passwords, sealing
from gapless.runtime.log import log

WRONG = "wrong user name or password"
UNKNOWN = Credential(0, "")
THROTTLED = "too many failed logins; wait two seconds"


class Credentials:
    def __init__(self, database: Database, cost: int) -> None:
        self.failures = 0
        self.throttled = 0
        self._database = database
        self._cost = cost
        self.all = database.credentials()
        self.revision = secrets.token_hex(8)  # changes with `all`
        self._throttle = Throttle()
        self.hasher = Hasher(cost)
        self._storing = asyncio.Lock()
        # Passwords seen to be right, under a key that lives in memory only: a storm of reconnects needs no scrypt.
        self._key = secrets.token_bytes(32)
        self._proven: dict[str, bytes] = {}
        self._weak: asyncio.Queue[tuple[str, Credential, str]] = asyncio.Queue()

    async def denial(self, username: str, password: str, peer: str) -> str:
        """Why the login fails; empty if it does not."""
        name = username.upper()
        if not self._throttle.admit(name, peer, time.monotonic_ns()):
            self.throttled += 1
            return THROTTLED
        stored = self.all.get(name, UNKNOWN).hash
        proof = self._proof(stored, password)
        if not hmac.compare_digest(self._proven.get(name, b""), proof):
            is_right = await self.hasher.matches(password, stored if passwords.HASH.match(stored) else None, peer)
            if not is_right or not await self._still_holds(name, password, stored, peer):
                self.failures += 1
                return WRONG
            self._proven[name] = proof
            if self.all[name].hash == stored and passwords.cost_of(stored) < self._cost:
                self._weak.put_nowait((name, self.all[name], password))
        self._throttle.refund(name, peer)
        return ""

    async def store(
        self, plain: dict[str, str], hashed: dict[str, str], recorded: Callable[[str], int]
    ) -> dict[str, Credential]:
        """Sets them all, or none. Each new version is above the stored one, and the one `recorded` in the journal."""
        for password in plain.values():
            passwords.check_password(password)
        for name, stored in hashed.items():
            if not passwords.HASH.fullmatch(stored) and not sealing.SEALED.fullmatch(stored):
                raise Refusal(f"the password hash of {name} is not one that gapless made")
        hashes = {name.upper(): stored for name, stored in hashed.items()}
        for name, password in plain.items():
            hashes[name.upper()] = await self.hasher.hash(password)
        now_ns = time.time_ns()
        fresh = {
            name: Credential(max(now_ns, recorded(name) + 1, self.all.get(name, UNKNOWN).changed_ns + 1), stored)
            for name, stored in hashes.items()
        }
        await self.merge(fresh)
        for name, password in plain.items():
            self._proven[name.upper()] = self._proof(hashes[name.upper()], password)
        return fresh

    async def merge(self, offered: dict[str, Credential]) -> None:
        async with self._storing:
            newer = {name: new for name, new in offered.items() if name not in self.all or new > self.all[name]}
            if newer:
                await asyncio.to_thread(self._database.store_credentials, newer)
                self.all.update(newer)
                self.revision = secrets.token_hex(8)

    async def strengthen(self) -> None:
        """Gives a bulk load's cheap hashes the full cost, each after its first login."""
        while True:
            name, weak, password = await self._weak.get()
            strong = await self.hasher.hash(password)
            try:
                # Only just newer, so that it loses to a password that was set meanwhile.
                await self.merge({name: Credential(weak.changed_ns + 1, strong)})
            except Refusal as refusal:
                log.error("cannot store a stronger hash", cause=str(refusal))

    def _proof(self, stored: str, password: str) -> bytes:
        return hmac.digest(self._key, stored.encode() + password.encode().upper(), "sha256")

    async def _still_holds(self, name: str, password: str, checked: str, peer: str) -> bool:
        """The hash may have been replaced during the check, by another password's or by a stronger one of this."""
        stored = self.all.get(name, UNKNOWN).hash
        return name in self.all and (stored == checked or await self.hasher.matches(password, stored, peer))
