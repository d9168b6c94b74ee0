"""An account service of one's own: `python examples/account_service.py DIR`, with `accounts.built_in = false`.

It keeps the passwords and asks the archiver for each snapshot. It uses only the standard library, so that all of the
protocol in docs/account-service.md is in this file. A real one would also slow down guessing.
Beyond loopback it needs DIR/link.pem, which `gapless certificate DIR` writes.
"""

import asyncio
import contextlib
import hashlib
import hmac
import ipaddress
import json
import os
import secrets
import sqlite3
import ssl
import sys
import tomllib
from pathlib import Path
from typing import Any

GREETING = b"GAPLESS1"
HANDSHAKE_FRAME_BYTES = 64
HANDSHAKE_TIMEOUT_S = 10
COST = 13
Head = dict[str, Any]


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer

    async def shake_hands(self, secret: bytes, purpose: str, is_server: bool) -> None:
        async with asyncio.timeout(HANDSHAKE_TIMEOUT_S):
            ours = secrets.token_bytes(16)
            self._write(GREETING + ours)
            theirs = (await self._read(HANDSHAKE_FRAME_BYTES)).removeprefix(GREETING)
            nonces = ours + theirs if is_server else theirs + ours
            server, client = (
                hmac.digest(secret, f"{purpose} {side} ".encode() + nonces, "sha256") for side in ("server", "client")
            )
            self._write(server if is_server else client)
            if not hmac.compare_digest(await self._read(HANDSHAKE_FRAME_BYTES), client if is_server else server):
                raise ConnectionError("the peer has another secret")

    def send(self, head: Head, blob: bytes = b"") -> None:
        self._write(json.dumps(head).encode() + b"\n" + blob)

    async def receive(self) -> tuple[Head, bytes]:
        head, _, blob = (await self._read(2**31)).partition(b"\n")
        return json.loads(head), blob

    def _write(self, frame: bytes) -> None:
        self.writer.write(len(frame).to_bytes(4, "big") + frame)

    async def _read(self, limit: int) -> bytes:
        size = int.from_bytes(await self.reader.readexactly(4), "big")
        if size > limit:
            raise ConnectionError("the peer does not speak this protocol")
        return await self.reader.readexactly(size)


def derive(password: str, cost: int, salt: str) -> str:
    """In capitals, because SoupBinTCP passwords ignore letter case."""
    key = hashlib.scrypt(
        password.encode().upper(), salt=bytes.fromhex(salt), n=2**cost, r=8, p=1, maxmem=2**28, dklen=32
    )
    return f"scrypt${cost}${salt}${key.hex()}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class AccountService:
    def __init__(self, directory: Path) -> None:
        self.settings = tomllib.loads((directory / "gapless.toml").read_text())
        self.secret = (directory / "secret").read_text().strip().encode()
        self.certificate = directory / "link.pem"
        self.own = self.endpoint("accounts", "127.0.0.1:17007", ssl.PROTOCOL_TLS_SERVER)
        self.archiver = self.endpoint("archiver", "127.0.0.1:17011", ssl.PROTOCOL_TLS_CLIENT)
        self.database = sqlite3.connect(directory / "example-passwords.db")
        self.database.execute("CREATE TABLE IF NOT EXISTS passwords (name TEXT PRIMARY KEY COLLATE NOCASE, hash TEXT)")

    def endpoint(self, section: str, default: str, side: int) -> dict[str, Any]:
        """Where that role listens, and unless that is on loopback, the TLS that both ends use there."""
        host, port = self.settings.get(section, {}).get("listen", default).rsplit(":", 1)
        if is_loopback(host):
            return {"host": host, "port": port}
        if not self.certificate.exists():
            sys.exit(f"{self.certificate} is missing; `gapless certificate DIR` writes it")
        tls = ssl.SSLContext(side)
        tls.minimum_version = ssl.TLSVersion.TLSv1_3
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_REQUIRED
        tls.load_verify_locations(self.certificate)
        tls.load_cert_chain(self.certificate)
        return {"host": host, "port": port, "ssl": tls}

    async def login(self, username: str, password: str, peer: str) -> tuple[Head, bytes]:
        row = self.database.execute("SELECT hash FROM passwords WHERE name = ?", [username]).fetchone()
        stored = row[0] if row else f"scrypt${COST}$00$"
        _, cost, salt, _ = stored.split("$")
        if not hmac.compare_digest(await asyncio.to_thread(derive, password, int(cost), salt), stored):
            return {"result": {"denied": "wrong user name or password"}}, b""
        archiver = Link(*await asyncio.open_connection(**self.archiver))
        with contextlib.closing(archiver.writer):
            await archiver.shake_hands(self.secret, "archiver", is_server=False)
            archiver.send({"id": 1, "method": "account", "params": {"username": username}})
            return await archiver.receive()

    async def set_passwords(self, plain: dict[str, str], hashed: dict[str, str]) -> tuple[Head, bytes]:
        for name, password in plain.items():
            hashed[name] = await asyncio.to_thread(derive, password, COST, secrets.token_hex(16))
        with self.database:
            self.database.executemany("INSERT OR REPLACE INTO passwords VALUES (?, ?)", hashed.items())
        return {"result": None}, b""

    async def answer(self, link: Link, call: Head) -> None:
        try:
            method = {"login": self.login, "set_passwords": self.set_passwords}[call["method"]]
            head, blob = await method(**call["params"])
        except (KeyError, OSError, EOFError, sqlite3.Error) as error:
            head, blob = {"error": repr(error)}, b""
        link.send(head | {"id": call["id"]}, blob)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        link = Link(reader, writer)
        with contextlib.closing(writer):
            async with asyncio.TaskGroup() as calls:
                with contextlib.suppress(OSError, EOFError):
                    await link.shake_hands(self.secret, "account service", is_server=True)
                    while True:
                        calls.create_task(self.answer(link, (await link.receive())[0]))


async def main(directory: Path) -> None:
    os.umask(0o077)
    service = AccountService(directory)
    server = await asyncio.start_server(service.serve, **service.own)
    print("ready", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
