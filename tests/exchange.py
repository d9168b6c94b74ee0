"""A real exchange, in real processes, on free loopback ports."""

import asyncio
import contextlib
import copy
import http.client
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from gapless.config import home
from gapless.config.fields import split_address
from gapless.config.ports import on_free_ports
from gapless.roles.admin.client import AdminClient
from gapless.rpc.call import UnreachableError
from gapless.rpc.client import Client as RpcClient
from gapless.rpc.feed import FEED, CatchUp
from tests.wire import Client

GAPLESS = [sys.executable, "-P", "-m", "gapless"]
PASSWORD = "secret"
# The machine's settings cause them, or its load.
HOST_WARNINGS = {"small receive buffer", "connection limits lowered", "waiting for the engine"}
ONLY_LOOPBACK = [name for _, name in socket.if_nameindex()] == ["lo"]
needs_multicast = pytest.mark.namespace


def eventually(check, timeout_s=30):
    """Polls until `check` gives something true, and returns that."""
    deadline_s = time.monotonic() + timeout_s
    while not (outcome := check()):
        assert time.monotonic() < deadline_s, f"still {outcome!r} after {timeout_s} s"
        time.sleep(0.02)
    return outcome


def descendants(pid):
    """Each process below `pid`, with its command line."""
    found = {}
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                found[child.pid] = child.cmdline()
    return found


def is_running(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class Exchange:
    """Settings are given in the shape of gapless.toml. Multicast is used where it cannot leave the machine."""

    def __init__(self, path, **settings):
        self.path = Path(path)
        chosen = {
            "sandbox": True,
            "engine": {"segment_kb": 4096},
            "accounts": {"hash_cost": 4},
            # A plain client sends no heartbeats, and on a busy host a restart or an election takes long.
            "gateway": {"idle_timeout_ms": 170_000, "stale_order_ms": 170_000},
            "stream": {"mode": "multicast" if ONLY_LOOPBACK else "unicast"},
            "feed": {"enabled": False},
            "view": {"enabled": False},
            "web": {"enabled": False},
        }
        for name, value in settings.items():
            chosen[name] = chosen.get(name, {}) | value if isinstance(value, dict) else value
        home.create(self.path, on_free_ports(chosen))
        self.reload()
        self.prefix = []  # of each role's command line, to run it elsewhere
        self.processes = {}
        self.log_path = self.path / "test.log"
        self._clients = []

    def reload(self):
        self.home = home.Home(self.path)
        self.settings = self.home.settings
        self.api = AdminClient(self.home).call

    def up(self, **environment):
        line = self.spawn("up", **environment).stdout.readline()
        assert line.startswith("ready"), self.log()
        return self

    def spawn(self, command, **environment):
        """Starts `up` or one role, and does not wait."""
        with self.log_path.open("a") as log:
            self.processes[command] = subprocess.Popen(
                [*self.prefix, *GAPLESS, command, str(self.path)],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | environment,
            )
        return self.processes[command]

    def wait_ready(self, *roles):
        for role in roles:
            eventually(lambda role=role: self.get(role, "/ready") == "ok\n")

    def pid(self, role, partition=0):
        if role in self.processes:
            return self.processes[role].pid
        below = {pid: words for process in self.processes.values() for pid, words in descendants(process.pid).items()}
        flag = f"--partition {partition} " if partition else f"{self.path} --parent-socket"
        return next((pid for pid, words in below.items() if role in words and flag in " ".join(words)), None)

    def kill(self, role, number=signal.SIGKILL, partition=0):
        pid = eventually(lambda: self.pid(role, partition))
        os.kill(pid, number)
        if number == signal.SIGSTOP:  # its other threads work on until the first gets a core
            eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
        if role in self.processes and number in (signal.SIGKILL, signal.SIGTERM):
            with self.processes.pop(role) as process:
                return process.wait(30)
        return None

    def down(self):
        """Stops what is running, and returns the exit statuses."""
        for client in self._clients:
            client.close()
        statuses = []
        for command in reversed(list(self.processes)):
            with self.processes.pop(command) as process:
                process.terminate()
                statuses.append(process.wait(30))
        return statuses

    def cli(self, *arguments, stdin=""):
        """Runs `gapless COMMAND DIR ARGUMENTS`."""
        command = [*GAPLESS, arguments[0], str(self.path), *map(str, arguments[1:])]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=150)

    def second_gateway(self, **environment):
        """The same exchange as another gateway serves it. Stop it with `down`."""
        other = copy.copy(self)
        other.processes, other._clients = {}, []
        ports = on_free_ports({"partitions": self.settings.partitions})
        for section in ("gateway", "fix"):
            environment |= {f"GAPLESS_{section}__{name}".upper(): address for name, address in ports[section].items()}
        other.home = home.Home(self.path, environment)
        other.settings = other.home.settings
        other.spawn("gateway", **environment)
        other.wait_ready("gateway")
        return other

    def add_account(self, name, **funds):
        self.api("POST", "/v1/accounts", {"name": name, "password": PASSWORD})
        for asset, amount in funds.items():
            self.api("POST", f"/v1/accounts/{name}/deposits", {"asset": asset, "amount": str(amount)})

    async def sync_feed(self):
        """Waits until the feed, which may be starting, has published every report. Returns its session and number."""
        call = CatchUp((await asyncio.to_thread(self.api, "GET", "/v1/venue"))["seq"])
        with contextlib.closing(RpcClient(self.home.secret, FEED, self.settings.feed.control)) as feed:
            async with asyncio.timeout(60):
                while True:
                    with contextlib.suppress(UnreachableError):
                        published = await feed.call(call)
                        return published.session, published.seq
                    await asyncio.sleep(0.05)

    def balances(self, name):
        return self.api("GET", f"/v1/accounts/{name}/balances")

    def connect(self, partition=0):
        self._clients.append(Client(split_address(self.home.each_partition()[partition].settings.gateway.listen)))
        return self._clients[-1]

    def login(self, name, password=PASSWORD, partition=0, **resume):
        return self.connect(partition).login(name, password, **resume)

    def trader(self, name, **funds):
        self.add_account(name, **funds)
        return self.login(name)

    def get(self, role, path):
        """What a role's metrics port says; None if it does not answer or is not ready."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://{getattr(self.settings, role).metrics}{path}", timeout=10) as response:
                return response.read().decode()
        except (OSError, http.client.HTTPException):
            return None

    def metric(self, role, name, **labels):
        families = text_string_to_metric_families(self.get(role, "/metrics"))
        samples = [sample for family in families for sample in family.samples]
        return next(sample.value for sample in samples if (sample.name, sample.labels) == (name, labels))

    def log(self):
        return self.log_path.read_text()
