"""Runs `gapless sandbox` from Python. Its calls block, so they serve plain and asyncio tests alike."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, urlsplit

from gapless.sandbox.operator_calls import OperatorCalls

if TYPE_CHECKING:
    from gapless_protocol.client import Client
    from gapless_protocol.marketdata.reader import FeedReader

STOP_TIMEOUT_S = 30
LOG_FILE = "sandbox.log"


class SandboxError(Exception):
    """The sandbox could not start, or refused a call."""


class Sandbox(OperatorCalls):
    """Use it with `with`. It also ends, and removes its files, if this process dies."""

    def __init__(
        self,
        *,
        accounts: Iterable[str] | Mapping[str, Mapping[str, object]] = (),
        symbols: Iterable[str] = (),
        market: str | os.PathLike[str] | None = None,
        settings: Mapping[str, object] | None = None,
        crypto: bool = False,
    ) -> None:
        """`accounts` is names, or names with funds: {"CAROL": {"USD": 500}}. `settings` is {"gateway.x": 1}."""
        self._arguments = [
            *(f"--account={account}" for account in account_options(accounts, symbols)),
            *(f"--symbol={symbol}" for symbol in symbols),
            *([] if market is None else [f"--market={os.fspath(market)}"]),
            *(f"--set={setting}" for setting in setting_options(settings or {})),
            *(["--crypto"] if crypto else []),
        ]
        self.addresses: dict[str, Any] = {}  # the JSON that the command prints
        self.process: subprocess.Popen[bytes] | None = None
        self._log = ""

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        if self.process is not None:
            raise SandboxError("this sandbox is running already")
        command = [sys.executable, "-P", "-m", "gapless", "sandbox", "--until-stdin-closes", *self._arguments]
        with tempfile.TemporaryFile() as errors:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
            assert self.process.stdout is not None
            try:
                line = self.process.stdout.readline()
                if not line:
                    self.process.wait()
                    errors.seek(0)
                    raise SandboxError(errors.read().decode(errors="replace").strip())
                self.addresses = json.loads(line)
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        process, self.process = self.process, None
        if process is not None:
            self.log()
            with process:
                process.terminate()
                try:
                    process.wait(STOP_TIMEOUT_S)
                except subprocess.TimeoutExpired:
                    process.kill()
            if self.addresses:
                shutil.rmtree(self.directory, ignore_errors=True)  # a killed sandbox leaves it behind

    @property
    def directory(self) -> Path:
        """The exchange's directory, for `gapless admin`, `gapless tail` and other commands."""
        return Path(self.addresses["directory"])

    def log(self) -> str:
        """The exchange's log. It can still be read after `stop`."""
        if self.addresses:
            with suppress(FileNotFoundError):
                self._log = (self.directory / LOG_FILE).read_text(errors="replace")
        return self._log

    def client(self, account: str, **options: Any) -> Client:
        """A client that is not connected yet: use it with `async with`."""
        from gapless_protocol.client import Client

        return Client(self.addresses["orders"], account, self.addresses["password"], **options)

    def key(self, account: str, kind: str = "ouch", **settings: object) -> tuple[str, str]:
        """Makes an "ouch", "fix" or "web" key, with settings such as `read_only=True`. Returns it and its secret."""
        made = self.admin("POST", f"/v1/accounts/{quote(account, safe='')}/keys", {"kind": kind, **settings})
        return made["key"], made["secret"]

    def feed(self, udp: bool = False, **options: Any) -> FeedReader:
        """Any number may read over TCP. The datagrams go to one reader, and only that one sees `open_gap`."""
        from gapless_protocol.marketdata.addresses import FeedAddresses
        from gapless_protocol.marketdata.reader import FeedReader

        if self.addresses["feed"] is None:
            raise SandboxError("this sandbox has no feed")
        unused = {} if udp else {"group": "", "requests": ""}
        return FeedReader(FeedAddresses(**self.addresses["feed"] | unused), **options)

    def admin(self, method: str, path: str, body: Any = None) -> Any:
        """Calls the admin API."""
        admin = self.addresses["admin"]
        return _call(method, admin["url"] + path, body, {"Authorization": f"Bearer {admin['token']}"})

    def drop_connection(self, account: str = "") -> int:
        """Cuts the account's connection, or everyone's. Returns how many there were."""
        return int(self._control("drop-connection", account=account)["dropped"])

    def delay_replies(self, ms: int, account: str = "") -> None:
        """Delays the gateway's replies from now on, until it is called with 0."""
        self._control("delay-replies", ms=ms, account=account)

    def open_gap(self, messages: int) -> int:
        """Leaves the next messages out of the feed's datagrams. Returns the first one's number."""
        return int(self._control("open-gap", messages=messages)["first_seq"])

    def replay(self, path: str | os.PathLike[str], speed: float = 1, symbol: str = "") -> None:
        """Checks the whole file, starts to play it, and returns. A speed of 0 is as fast as it goes."""
        self._control("replay", path=os.path.abspath(path), speed=speed, symbol=symbol)

    def replay_status(self, wait: bool = False) -> dict[str, Any]:
        return dict(self._control("replay-status", wait=wait))

    def stop_replay(self) -> dict[str, Any]:
        """Stops the replay. Its open orders stay in the book."""
        return dict(self._control("stop-replay"))

    def _control(self, call: str, **body: object) -> Any:
        return _call("POST", f"{self.addresses['control']}/{call}", body, {})


def account_options(accounts: Iterable[str] | Mapping[str, Mapping[str, object]], symbols: Iterable[str]) -> list[str]:
    if isinstance(accounts, str) or isinstance(symbols, str):
        raise TypeError("accounts and symbols are lists of names, not one name")
    if not isinstance(accounts, Mapping):
        return list(accounts)
    return [
        f"{name}:{','.join(f'{asset}={amount}' for asset, amount in funds.items())}" for name, funds in accounts.items()
    ]


def setting_options(settings: Mapping[str, object]) -> list[str]:
    return list(_flattened(settings))


def _flattened(settings: Mapping[str, object], prefix: str = "") -> Iterable[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}={','.join(map(str, value)) if isinstance(value, list | tuple | set) else value}"


def _call(method: str, url: str, body: Any, headers: dict[str, str]) -> Any:
    from http.client import HTTPConnection

    address = urlsplit(url).netloc
    connection = HTTPConnection(address)
    try:
        text = None if body is None else json.dumps(body)
        connection.request(method, url.partition(address)[2], text, {"Content-Type": "application/json", **headers})
        response = connection.getresponse()
        answer = json.load(response)
    except OSError as error:
        raise SandboxError(f"cannot reach the sandbox at {address}: {error}") from None
    finally:
        connection.close()
    if response.status >= 400:
        raise SandboxError(answer["error"])
    return answer
