"""The real image under podman. `make test-containers` builds it and runs this file; the usual suite does not."""

import http.client
import json
import os
import secrets
import subprocess
import sys
import urllib.request

import pytest

from gapless_protocol import client as library
from tests.deploy.monitoring import ROOT, ask, empty_dashboard_queries
from tests.exchange import ONLY_LOOPBACK, PASSWORD, eventually
from tests.fix.test_sandbox import Client as FixClient
from tests.fix.wire import values
from tests.web.caller import Caller
from tests.wire import Client, LoginRejectedError, enter

pytestmark = [
    pytest.mark.timeout(900),
    pytest.mark.skipif(not ONLY_LOOPBACK, reason="uses the default ports, so it needs a network namespace"),
]

IMAGE = os.environ.get("GAPLESS_IMAGE", "localhost/gapless-check")
TOOLS_IMAGE = f"{IMAGE}-prometheus"
ORDER_ENTRY = ("127.0.0.1", 17_000)
PROMETHEUS = "127.0.0.1:9090"
VIEW = "http://127.0.0.1:17080"
ROLES = ["engine", "gateway", "accounts", "feed", "view", "web"]
FUNDS = 1_000_000
PATIENCE_S = 120


def podman(*arguments, stdin="", check=True):
    result = subprocess.run(["podman", *arguments], input=stdin, capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def compose(project, *arguments):
    images = {"GAPLESS_IMAGE": IMAGE, "PROMETHEUS_IMAGE": TOOLS_IMAGE, "ETCD_IMAGE": TOOLS_IMAGE}
    command = [sys.executable, "-m", "podman_compose", "--project-name", project, *arguments]
    subprocess.run(command, cwd=ROOT, env=os.environ | images, check=True, timeout=3 * PATIENCE_S)


def wait_healthy(container):
    eventually(lambda: podman("exec", container, "gapless", "health", "/data", check=False).returncode == 0, PATIENCE_S)


def from_view(path, view=VIEW):
    """Empty while the view cannot answer."""
    try:
        with urllib.request.urlopen(view + path, timeout=PATIENCE_S) as answer:
            return answer.read()
    except OSError:
        return b""


class WebClient(Caller):
    def __init__(self, address, key, secret):
        self.address, self.key, self.secret = address, key, secret
        self.connect = http.client.HTTPConnection


class Market:
    """Two clients that trade through the published port, and remember every message."""

    def __init__(self, container):
        self.container = container
        self.address = ORDER_ENTRY
        self._heard = {"alice": [], "bob": []}
        self._session = ""
        self.trades = 0
        for name, asset in (("alice", "USD"), ("bob", "AAPL"), ("carol", "USD")):
            self._admin("account", "add", name, "--password-stdin", stdin=PASSWORD)
            self._admin("deposit", name, asset, str(FUNDS))

    def trade(self):
        """Checks that the whole day is replayed as it was heard, then trades, and leaves an order resting."""
        clients = {name: eventually(lambda name=name: self._login(name), PATIENCE_S) for name in self._heard}
        for name, client in clients.items():
            assert [client.payload() for _ in self._heard[name]] == self._heard[name]
        for _ in range(10):
            self.trades += 1
            for name, side in (("alice", "B"), ("bob", "S")):
                clients[name].send(enter(2 * self.trades, side, 1, "10"))
            for name, client in clients.items():
                self._hear(name, client, "AE")
        clients["alice"].send(enter(2 * self.trades + 1, "B", 1, "5"))
        self._hear("alice", clients["alice"], "A")
        for client in clients.values():
            client.close()

    def reopen(self):
        """A restored exchange is halted, and has a new session."""
        self._admin("venue", "set", "--mode", "open", "--withdrawals")
        self._session = ""

    def check_view(self):
        def is_exact():
            quote = json.loads(from_view("/api/quotes/AAPL") or "{}")
            return (quote.get("volume"), quote.get("bids")) == (self.trades, [["5.00", self.trades // 10]])

        eventually(is_exact, PATIENCE_S)

    def check_fix_and_web(self, fix_port=17_020, web_port=17_090):
        """Their orders leave the book as it was. The web API's answers come from a gateway, the feed and an engine."""
        fix = FixClient(f"127.0.0.1:{fix_port}", *self._key("carol", "fix"))
        assert values(fix.log_on()[0], "35") == "35=A"
        assert values(fix.order(secrets.token_hex(4), 1, 1, 1, "59=3")[0], "150") == "150=0"
        fix.socket.close()
        web = WebClient(f"127.0.0.1:{web_port}", *self._key("alice", "web"))
        bids = [["5.00", f"{self.trades // 10}.00"]]
        eventually(lambda: web.send("GET", "depth", "symbol=AAPL")[1].get("bids") == bids, PATIENCE_S)
        eventually(lambda: len(web.call("GET", "myTrades", symbol="AAPL")) == self.trades, PATIENCE_S)
        web = WebClient(web.address, *self._key("carol", "web"))
        assert web.order("BUY", 1, "1", timeInForce="IOC")["status"] == "EXPIRED"

    def check_money(self):
        usd = json.loads(self._admin("balances", "alice", "--json"))["USD"]
        assert (usd["total"], usd["held"]) == (f"{FUNDS - 10 * self.trades}.00", f"{5 * self.trades // 10}.00")
        podman("exec", self.container, "gapless", "audit", "/data")

    def _hear(self, name, client, kinds):
        for kind in kinds:
            self._heard[name].append(client.payload())
            assert chr(self._heard[name][-1][0]) == kind

    def _login(self, name):
        try:
            client = Client(self.address).login(name, PASSWORD, self._session)
        except (OSError, LoginRejectedError):
            return None
        self._session = client.session
        return client

    def _key(self, name, kind):
        made = json.loads(self._admin("key", "add", name, "--kind", kind, "--json"))
        return made["key"], made["secret"]

    def _admin(self, *arguments, stdin=""):
        return podman("exec", "-i", self.container, "gapless", "admin", "/data", *arguments, stdin=stdin).stdout


def require_own_name_server():
    """A host's podman has one name server, which answers only in the network namespace where it started."""
    listing = subprocess.run(["ps", "-C", "aardvark-dns", "-o", "netns="], capture_output=True, text=True).stdout
    others = set(listing.split()) - {"-", str(os.stat("/proc/self/ns/net").st_ino)}
    assert not others, "no container's name would resolve while other podman containers run; wait for them to end"


@pytest.fixture
def name():
    """Of this test's containers, volumes and networks, so that it can touch no others."""
    require_own_name_server()
    name = f"check{secrets.token_hex(4)}"
    yield name
    containers = podman("ps", "--all", "--format", "{{.Names}}", "--filter", f"name={name}").stdout.split()
    for container in containers:
        print(container, podman("logs", "--tail", "30", container, check=False).stderr, sep="\n")
    podman("pod", "rm", "--force", "--ignore", "--time", "0", f"pod_{name}")
    podman("rm", "--force", "--ignore", "--time", "0", name, *containers)
    for kind in ("volume", "network"):
        for item in podman(kind, "ls", "--quiet", "--filter", f"name={name}").stdout.split():
            podman(kind, "rm", item)


def test_one_container_with_one_volume_is_an_exchange(name):
    podman("network", "create", name)
    ports = [f"--publish=127.0.0.1:{port}:{port}" for port in (17_000, 17_020, 17_080, 17_090)]
    options = ("--name", name, "--network", name, "-v", f"{name}:/data", "-e", "GAPLESS_HTTP_HOSTS=localhost")
    options += (*ports, IMAGE)
    podman("run", "--detach", *options)
    wait_healthy(name)
    podman("healthcheck", "run", name)
    assert podman("exec", name, "id", "-u").stdout != "0\n"
    podman("exec", name, "test", "!", "-e", "/src")  # the stage that compiles is left behind
    market = Market(name)
    market.trade()
    podman("stop", "--time", "30", name)
    assert podman("inspect", "--format", "{{.State.ExitCode}}", name).stdout == "0\n"
    podman("rm", name)
    podman("run", "--detach", *options)
    wait_healthy(name)
    market.trade()
    market.check_view()
    market.check_fix_and_web()
    market.check_money()
    findings = json.loads(podman("exec", name, "gapless", "doctor", "/data", "--json").stdout)
    assert findings["build"]["verdict"] == "ok"


async def test_a_program_on_the_host_trades_through_shared_memory(name, tmp_path):
    os.chown(tmp_path, 17_000, 17_000)
    sharing = ("-v", f"{tmp_path}:/shm", "-e", "GAPLESS_SHARED_MEMORY__DIRECTORY=/shm")
    podman("run", "--detach", "--name", name, "--network", "none", "-v", f"{name}:/data", *sharing, IMAGE)
    wait_healthy(name)
    Market(name)
    address = f"shm:{tmp_path}:17000"
    async with library.Client(address, "alice", PASSWORD) as alice, library.Client(address, "bob", PASSWORD) as bob:
        await bob.sell("AAPL", 1, "10")
        assert (await alice.buy("AAPL", 1, "10", time_in_force="ioc")).filled == 1


def test_compose_loses_nothing_when_killed_or_taken_down(name):
    def up():
        compose(name, "up", "--detach", "--no-build", *ROLES, "prometheus")
        wait_healthy(engine)

    def load_the_published_port():
        options = ("--rm", "--network", "host", "-v", f"{name}_data:/data", IMAGE)
        return podman("run", *options, "loadgen", "/data", "--orders=5000", "--symbols=MSFT", "--json", check=False)

    engine = f"{name}_engine_1"
    up()
    market = Market(engine)
    market.trade()
    for service in (*ROLES, "prometheus"):
        podman("kill", f"{name}_{service}_1")
        eventually(lambda service=service: podman("start", f"{name}_{service}_1", check=False).returncode == 0)
        wait_healthy(engine)
        market.trade()
        market.check_view()
    market.check_fix_and_web()
    assert all(map(from_view, ("/", "/view.js", "/plotly.min.js")))
    eventually(lambda: market.trade() or not empty_dashboard_queries(PROMETHEUS), PATIENCE_S)
    eventually(lambda: ask(PROMETHEUS, 'count(up{job="gapless"} == 1)') == [len(ROLES) + 1])
    assert min(ask(PROMETHEUS, "gapless_stream_datagrams_total")) > 0  # multicast passes between containers
    eventually(lambda: ask(PROMETHEUS, "gapless_trades_total > 0"))

    assert "is no sandbox" in load_the_published_port().stderr
    podman("exec", engine, "sed", "-i", "s/^# sandbox = false/sandbox = true/", "/data/gapless.toml")
    compose(name, "down")
    up()
    assert json.loads(load_the_published_port().stdout)["reconciled"]
    assert eventually(lambda: ask(PROMETHEUS, "max_over_time(gapless_trades_total[1h]) > 0"))
    market.trade()
    market.check_money()


def test_a_backup_under_compose_restores_the_exchange(name, tmp_path):
    def up():
        compose(name, "up", "--detach", "--no-build", *ROLES)
        wait_healthy(engine)

    def run(*arguments):
        compose(name, "run", "--rm", "--no-deps", "-v", f"{tmp_path}:/backups", *arguments)

    engine = f"{name}_engine_1"
    os.chown(tmp_path, 17_000, 17_000)
    up()
    market = Market(engine)
    for _ in range(2):
        market.trade()
        run("accounts", "backup", "/data", "/backups/gapless")
    run("accounts", "audit", "/backups/gapless")
    compose(name, "down", "--volumes")
    assert podman("volume", "exists", f"{name}_data", check=False).returncode == 1
    run("--entrypoint", "cp", "accounts", "-a", "/backups/gapless/.", "/data")
    up()
    market.reopen()
    market.trade()
    market.check_money()


def test_the_load_profile_trades_on_its_own_sandbox(name):
    up = ("--profile", "load", "up", "--detach", "--no-build")
    compose(name, *up, "sandbox", "prometheus")
    wait_healthy(f"{name}_sandbox_1")
    podman("healthcheck", "run", f"{name}_sandbox_1")  # which podman repeats only under systemd
    assert json.loads(from_view("/api/market", "http://127.0.0.1:18080"))["web_api"] == "http://{host}:18090"
    assert from_view("/api/v3/ping", "http://127.0.0.1:18090") == b"{}"
    compose(name, *up, "--no-recreate", "loadgen")
    eventually(lambda: ask(PROMETHEUS, 'gapless_trades_total{exchange="sandbox"} > 0'), PATIENCE_S)
    assert podman("volume", "exists", f"{name}_data", check=False).returncode == 1


def test_the_redundant_set_up_outlives_one_container_of_each_kind(name):
    def status(service):
        command = ("gapless", "status", "/data", "--json", "--interval", "0.01")
        return json.loads(podman("exec", f"{name}_{service}_1", *command, check=False).stdout or "null")

    def leader_with_a_standby():
        report = status("gateway-b")
        cluster = report and report["partitions"][0]["cluster"]
        return cluster and not cluster["problem"] and cluster["leader"].removesuffix("-inside:17009")

    file = ("--file", "deploy/redundant/docker-compose.yml")
    compose(name, *file, "up", "--detach", "--no-build")
    old = eventually(leader_with_a_standby, PATIENCE_S)
    wait_healthy(f"{name}_{old}_1")
    market = Market(f"{name}_{old}_1")
    market.trade()
    eventually(lambda: ask(PROMETHEUS, "sum(gapless_ready)") == [12], PATIENCE_S)
    market.check_view()
    market.check_fix_and_web()
    for service in (old, "etcd-a", "accounts-a", "gateway-a", "web-a"):
        podman("kill", f"{name}_{service}_1")
    market.address = ("127.0.0.1", 18_000)
    market.trade()
    eventually(lambda: ask(PROMETHEUS, 'ALERTS{alertname="GaplessNoStandby"}'), PATIENCE_S)
    podman("start", f"{name}_{old}_1")
    new = eventually(lambda: (leader := leader_with_a_standby()) != old and leader, PATIENCE_S)
    market.container = f"{name}_{new}_1"
    market.trade()
    market.check_view()
    market.check_fix_and_web(18_020, 18_090)
    market.check_money()
