"""Checks whatever listens as the account service against what gateways and the admin API expect of it."""

import asyncio
import contextlib
import secrets
import ssl
from collections.abc import AsyncIterator

import msgspec

from gapless.config.fields import is_encrypted, reach
from gapless.config.home import Home
from gapless.domain import snapshot
from gapless.domain.codecs import reports
from gapless.domain.ledger import InvariantError, starts_day
from gapless.errors import Refusal
from gapless.rpc.accounts import ACCOUNTS, Login, LoginResult, SetPasswords
from gapless.rpc.archiver import GetAccountPage, GetAccountSnapshot, GetSnapshot, archiver_client
from gapless.rpc.call import json_line
from gapless.rpc.client import Client
from gapless.rpc.link import Link, connect
from gapless.runtime import passwords
from gapless_protocol import mold

AT_ONCE = 16
SILENCE_S = 2.0


class _Outsider(Link):
    """Gives a wrong proof, then calls all the same."""

    def __init__(self, secret: bytes, call: bytes) -> None:
        super().__init__(secret, ACCOUNTS, is_server=False)
        self.answered = False
        self._call = call

    def on_open(self) -> None:
        self.send(self._call)

    def on_frame(self, frame: bytes) -> None:
        self.answered = True
        self.close("answered")

    def _proof(self, by_server: bool) -> bytes:
        proof = super()._proof(by_server)
        return proof if by_server else proof[::-1]


class _Probe(Link):
    has_opened = False

    def on_open(self) -> None:
        self.has_opened = True
        self.close("opened")


class ConformanceCheck:
    def __init__(self, home: Home, name: str, password: str) -> None:
        self._home = home
        self._name = name
        self._password = password
        self._other_password = secrets.token_hex(5)
        self._timeout_s = home.settings.gateway.login_timeout_ms / 1000
        self._service = Client(home.secret, ACCOUNTS, home.settings.accounts.listen)
        self._archiver = archiver_client(home)

    async def run(self, sets_passwords: bool) -> AsyncIterator[tuple[str, str]]:
        """Each check, with what is wrong; that is empty if the check passed."""
        checks = {
            "it proves the secret, and takes the right password": self._takes_the_password,
            "its snapshot, fast-forwarded, is the journal's account": self._gives_a_true_snapshot,
            "it ignores letter case": self._ignores_case,
            "it denies a wrong password": lambda: self._require_denied(self._name, self._other_password),
            "it denies an unknown name": lambda: self._require_denied("?" + secrets.token_hex(2), self._password),
            f"it answers {AT_ONCE} calls at once, each under its id": self._answers_at_once,
            "it answers no one without the secret": self._ignores_outsiders,
        }
        if is_encrypted(self._service.address):
            checks["it speaks only TLS, and only to the exchange's certificate"] = self._requires_tls
        if sets_passwords:
            checks["it sets passwords, plain and hashed"] = self._sets_passwords
        with contextlib.closing(self._service), contextlib.closing(self._archiver):
            await self._archiver.call(GetAccountSnapshot(self._name))
            for claim, check in checks.items():
                try:
                    await check()
                except (Refusal, OSError, ValueError, LookupError, msgspec.DecodeError, InvariantError) as error:
                    yield claim, str(error) or repr(error)
                    if check == self._takes_the_password:
                        return
                else:
                    yield claim, ""

    async def _require_taken(self, name: str, password: str, peer: str = "127.0.0.1") -> LoginResult:
        result = await self._service.call(Login(name, password, peer), self._timeout_s)
        if result.denied:
            raise Refusal(f"it denied the login: {result.denied!r}")
        return result

    async def _require_denied(self, name: str, password: str, peer: str = "127.0.0.1") -> None:
        result = await self._service.call(Login(name, password, peer), self._timeout_s)
        if not result.denied or result.blob:
            raise Refusal("a denial has a reason in `denied`, and no snapshot")

    async def _takes_the_password(self) -> None:
        await self._require_taken(self._name, self._password)

    async def _ignores_case(self) -> None:
        await self._require_taken(self._name.swapcase(), self._password.swapcase())

    async def _answers_at_once(self) -> None:
        # Each comes from another address, so that the service does not throttle them.
        calls = [
            self._require_taken(self._name, self._password, f"127.0.1.{number}")
            if number % 2
            else self._require_denied(self._name, self._other_password, f"127.0.1.{number}")
            for number in range(AT_ONCE)
        ]
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def _gives_a_true_snapshot(self) -> None:
        result = await self._require_taken(self._name, self._password)
        truth = await self._archiver.call(GetAccountSnapshot(self._name))
        ledger = snapshot.load((await self._archiver.call(GetSnapshot(partial=True))).blob, partial=True)
        seq, last_seq = result.position.seq, truth.position.seq
        if not seq or not ledger.includes(result.position):
            raise Refusal(f"{result.position} is not in the journal's history")
        account = snapshot.load_account(ledger, result.blob)
        while seq < last_seq:
            page = await self._archiver.call(GetAccountPage(account.number, seq, last_seq))
            seq, at = page.through_seq, 0
            while at < len(page.blob):
                if reports.header_account(page.blob, at) == account.number:
                    ledger.apply_to_account(account, page.blob, at)
                elif starts_day(page.blob, at):
                    account.start_day()
                at = mold.block_end(page.blob, at)
        if snapshot.dump_account(account) != truth.blob:
            raise Refusal(f"it is not the account as of report {result.position.seq}, which it claims to be")

    async def _ignores_outsiders(self) -> None:
        call = json_line(id=1, method=Login.method, params=Login(self._name, self._password, "127.0.0.1"))
        secret = self._home.secret
        link = await connect(secret, self._service.address, lambda: _Outsider(secret, call), self._timeout_s)
        await asyncio.wait([link.closed], timeout=SILENCE_S)
        link.close("done")
        if link.answered:
            raise Refusal("it answered a call that followed a wrong proof")

    async def _requires_tls(self) -> None:
        anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        anonymous.check_hostname = False
        anonymous.verify_mode = ssl.CERT_NONE
        for tls, fault in ((None, "in clear"), (anonymous, "with a caller that has no certificate")):
            if await self._opens_link(tls):
                raise Refusal(f"it opened a link {fault}")

    async def _opens_link(self, tls: ssl.SSLContext | None) -> bool:
        link = _Probe(self._home.secret, ACCOUNTS, is_server=False)
        with contextlib.suppress(OSError):
            async with asyncio.timeout(SILENCE_S):
                await asyncio.get_running_loop().create_connection(lambda: link, *reach(self._service.address), ssl=tls)
                try:
                    await link.closed
                finally:
                    link.transport.abort()
        return link.has_opened

    async def _sets_passwords(self) -> None:
        hashed = passwords.hash_password(self._other_password, self._home.settings.accounts.hash_cost)
        await self._service.call(SetPasswords(plain={}, hashed={self._name: hashed}))
        try:
            await self._require_taken(self._name, self._other_password)
            await self._require_denied(self._name, self._password)
        finally:
            await self._service.call(SetPasswords(plain={self._name: self._password}, hashed={}))
        await self._takes_the_password()
