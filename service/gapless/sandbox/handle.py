"""Runs `gapless sandbox` from Python. Its calls block, so they serve plain and asyncio tests alike."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from datetime import date, datetime, tzinfo
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import quote, urlsplit
from weakref import WeakSet
from zoneinfo import ZoneInfo

from gapless.history.dates import moment_ns
from gapless.sandbox.operator_calls import OperatorCalls, plain

if TYPE_CHECKING:
    from gapless_protocol.client import BlockingClient, Client
    from gapless_protocol.marketdata.addresses import FeedAddresses
    from gapless_protocol.marketdata.blocking import BlockingFeed
    from gapless_protocol.marketdata.reader import FeedReader

AnyClient = TypeVar("AnyClient", "Client", "BlockingClient")

STOP_TIMEOUT_S = 30
LOG_FILE = "sandbox.log"
CLOCK_PATH = "/v1/clock/advance"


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
        keep: bool = False,
    ) -> None:
        """`accounts` is names, or names with funds: {"CAROL": {"USD": 500}}. `settings` is {"gateway.x": 1}."""
        self._arguments = [
            *(f"--account={account}" for account in account_options(accounts, symbols)),
            *(f"--symbol={symbol}" for symbol in symbols),
            *([] if market is None else [f"--market={os.fspath(market)}"]),
            *(f"--set={setting}" for setting in setting_options(settings or {})),
            *(["--crypto"] if crypto else []),
        ]
        self._is_kept = keep
        self._opened = ExitStack()
        self._clients: WeakSet[Client | BlockingClient] = WeakSet()
        self._moved: tuple[float, tzinfo | None] | None = None  # its clock's lead in seconds, and its time zone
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
        command += ["--keep"] * self._is_kept
        self._moved = None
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
        try:
            self._opened.close()
        finally:
            self._end_process()

    def _end_process(self) -> None:
        process, self.process = self.process, None
        if process is not None:
            self.log()
            with process:
                process.terminate()
                try:
                    process.wait(STOP_TIMEOUT_S)
                except subprocess.TimeoutExpired:
                    process.kill()
            if self.addresses and not self._is_kept:
                shutil.rmtree(self.directory, ignore_errors=True)  # a killed sandbox leaves it behind

    def restart(self, kill: bool = False) -> None:
        """Stops every role, with `kill` as in a crash, and returns once they work again at the same addresses."""
        self._control("restart", kill=kill)

    def keep(self) -> Path:
        """Leaves the directory, with its journal and its log, when the sandbox stops."""
        self._control("keep")
        self._is_kept = True
        return self.directory

    @property
    def now(self) -> datetime:
        """By the exchange's clock, in its time zone."""
        venue = self.admin("GET", "/v1/venue")
        return datetime.fromisoformat(venue["time"]).astimezone(ZoneInfo(venue["timezone"]))

    def advance(self, seconds: float = 0, *, to: datetime | date | str | None = None) -> None:
        """Moves the exchange's clock, and returns once all that fell due is done. "09:30" is the next such time."""
        if to is not None and seconds:
            raise ValueError("give seconds or to, not both")
        now, text = self.now, to.isoformat() if isinstance(to, date) else to
        now_s = now.timestamp()
        until_s = now_s + seconds if text is None else moment_ns("to", text, str(now.tzinfo), int(now_s * 1e9)) / 1e9
        try:
            if 0 <= until_s - now_s < 10**9:  # else it is refused. Clients date the events on the way by this.
                self._tell_clients(datetime.fromtimestamp(until_s, now.tzinfo))
            self.admin("POST", CLOCK_PATH, {"seconds": seconds} if text is None else {"to": text})
        finally:
            self._tell_clients(self.now)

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

        return self._noted(Client(self.addresses["orders"], account, self.addresses["password"], **options))

    def blocking_client(self, account: str, **options: Any) -> BlockingClient:
        """It is closed when the sandbox stops."""
        from gapless_protocol.client import BlockingClient

        client = BlockingClient(self.addresses["orders"], account, self.addresses["password"], **options)
        self._opened.callback(client.close)
        return self._noted(client)

    def key(self, account: str, kind: str = "ouch", **settings: object) -> tuple[str, str]:
        """Makes an "ouch", "fix" or "web" key, with settings such as `read_only=True`. Returns it and its secret."""
        made = self.admin("POST", f"/v1/accounts/{quote(account, safe='')}/keys", {"kind": kind, **settings})
        return made["key"], made["secret"]

    def feed(self, udp: bool = False, **options: Any) -> FeedReader:
        """Any number may read over TCP. The datagrams go to one reader, and only that one sees `open_gap`."""
        from gapless_protocol.marketdata.reader import FeedReader

        return FeedReader(self._feed_addresses(udp), **options)

    def blocking_feed(self, udp: bool = False, **options: Any) -> BlockingFeed:
        """It is closed when the sandbox stops."""
        from gapless_protocol.marketdata.blocking import BlockingFeed

        feed = BlockingFeed(self._feed_addresses(udp), **options)
        self._opened.callback(feed.close)
        return feed

    def sync_feed(self) -> tuple[str, int]:
        """Waits until the feed has published all that any client has been told, to its readers and in its files.

        Returns the session and the number of the last message, for a reader's `until_reached`.
        """
        published = self._control("sync-feed")
        return published["session"], published["seq"]

    def quotes(self, symbol: str, levels: int = 10) -> tuple[list[tuple[Decimal, int]], list[tuple[Decimal, int]]]:
        """Bids and asks as price and lots, best first, once the feed has caught up."""
        from gapless_protocol.marketdata.blocking import BlockingFeed

        self.sync_feed()
        with BlockingFeed(self._feed_addresses(udp=False)) as feed:
            return feed.quotes(symbol, levels)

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

    def _feed_addresses(self, udp: bool) -> FeedAddresses:
        from gapless_protocol.marketdata.addresses import FeedAddresses

        if self.addresses["feed"] is None:
            raise SandboxError("this sandbox has no feed")
        unused = {} if udp else {"group": "", "requests": ""}
        return FeedAddresses(**self.addresses["feed"] | unused)

    def _noted(self, client: AnyClient) -> AnyClient:
        if self._moved is not None:
            lead_s, zone = self._moved
            client.set_venue_time(datetime.fromtimestamp(time.time() + lead_s, zone))
        self._clients.add(client)
        return client

    def _tell_clients(self, now: datetime) -> None:
        self._moved = now.timestamp() - time.time(), now.tzinfo
        for client in self._clients:
            client.set_venue_time(now)

    def _control(self, call: str, **body: object) -> Any:
        return _call("POST", f"{self.addresses['control']}/{call}", body, {})


def account_options(accounts: Iterable[str] | Mapping[str, Mapping[str, object]], symbols: Iterable[str]) -> list[str]:
    if isinstance(accounts, str) or isinstance(symbols, str):
        raise TypeError("accounts and symbols are lists of names, not one name")
    if not isinstance(accounts, Mapping):
        return list(accounts)
    return [f"{name}:{','.join(_funds(funds))}" for name, funds in accounts.items()]


def _funds(funds: Mapping[str, object]) -> list[str]:
    return [f"{asset}={plain(amount)}" for asset, amount in funds.items() if amount != 0]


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
