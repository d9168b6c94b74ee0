"""Roles in network namespaces of their own, on a bridge that loses packets."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys

import dpkt
import pytest

from gapless.config.fields import split_address
from gapless.runtime.host import UDP_BUFFER_BYTES
from tests.exchange import GAPLESS, eventually
from tests.wire import enter

pytestmark = [
    pytest.mark.namespace,
    pytest.mark.skipif(
        sys.platform != "linux" or os.geteuid() != 0 or not all(map(shutil.which, ("ip", "nft"))),
        reason="builds a bridge, so it needs root, ip and nft",
    ),
]

HOSTS = {"engine": "10.17.0.2", "gateway": "10.17.0.3", "accounts": "10.17.0.4", "feed": "10.17.0.5"}
CONSUMERS = ("gateway", "accounts", "feed")
PORTS = {
    "engine": ("engine", "listen", "metrics"),
    "archiver": ("engine", "listen", "metrics"),
    "admin": ("engine", "listen"),
    "gateway": ("gateway", "listen", "metrics", "control"),
    "accounts": ("accounts", "listen", "metrics"),
    "feed": ("feed", "requests", "glimpse", "soup", "lookups", "control", "metrics"),
}
FUNDS = 1_000_000
EVERY_PROTOCOL = 3  # ETH_P_ALL
SO_RCVBUFFORCE = 33


class Bridge:
    """The namespaces have no names, so nothing outlives the processes that hold them."""

    def __init__(self, stack):
        self._holders = {}
        stack.callback(subprocess.run, ["ip", "link", "delete", "bridge0"])
        self._ip("link add bridge0 up type bridge mcast_snooping 0", "address add 10.17.0.1/24 dev bridge0")
        for role, host in HOSTS.items():
            command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
            holder = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            holder.stdout.readline()
            self._holders[role] = holder.pid
            self._ip(f"link add to-{role} up master bridge0 type veth peer name eth0 netns {holder.pid}")
            stack.callback(self._ip, f"link delete to-{role}")
            self._ip("link set lo up", "link set eth0 up", f"address add {host}/24 dev eth0", inside=role)

    def inside(self, role):
        return ["nsenter", f"--net=/proc/{self._holders[role]}/ns/net"]

    def drop(self, role, match=None):
        """From now on `role` does not get the packets that match."""
        rule = "" if match is None else f"{match} drop;"
        rules = f"flush ruleset\ntable ip faults {{ chain input {{ type filter hook input priority 0; {rule} }}; }}\n"
        subprocess.run([*self.inside(role), "nft", "-f", "-"], input=rules, text=True, check=True)

    def _ip(self, *commands, inside=None):
        prefix = self.inside(inside) if inside else []
        subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)


@pytest.fixture
def bridge():
    with contextlib.ExitStack() as stack:
        yield Bridge(stack)


def start(make_exchange, bridge, mode):
    ports = iter(range(17_100, 17_200))
    settings = {
        section: {name: f"{HOSTS[role]}:{next(ports)}" for name in names} for section, (role, *names) in PORTS.items()
    }
    settings["feed"]["enabled"] = True
    settings["engine"]["grace_ms"] = 170_000  # a gateway that is cut off for longer loses its clients
    exchange = make_exchange(stream={"mode": mode}, **settings)
    with exchange.log_path.open("a") as log:
        for role, host in HOSTS.items():
            command = [*bridge.inside(role), *GAPLESS, role, str(exchange.path)]
            environment = os.environ | {"GAPLESS_STREAM__INTERFACE": host}
            exchange.processes[role] = subprocess.Popen(command, stderr=log, env=environment)
    exchange.wait_ready(*HOSTS)
    return exchange


def send_pair(buyer, seller, ref):
    seller.send(enter(ref, "S", 2, "10"))
    buyer.send(enter(ref, "B", 2, "10"))


def is_level(exchange):
    return len({exchange.metric(role, "gapless_sequence") for role in HOSTS}) == 1


@pytest.mark.parametrize("mode", ["multicast", "unicast"])
def test_roles_stay_exact_under_loss_and_a_healed_partition(bridge, make_exchange, mode):
    exchange = start(make_exchange, bridge, mode)
    traders = {"alice": exchange.trader("alice", USD=FUNDS), "bob": exchange.trader("bob", AAPL=FUNDS)}
    heard = {name: [] for name in traders}

    def listen(count):
        for name, trader in traders.items():
            heard[name] += [trader.read() for _ in range(2 * count)]

    for role in HOSTS:
        bridge.drop(role, "meta l4proto udp numgen random mod 100 < 20")
    for ref in range(1, 61):
        send_pair(*traders.values(), ref)
        listen(1)
    eventually(lambda: is_level(exchange))
    for role in CONSUMERS:
        assert exchange.metric(role, "gapless_stream_gaps_total") > 0
        assert exchange.metric(role, "gapless_stream_rerequests_total") > 0

    # The engine is cut off with orders on their way to it, and the market moves on meanwhile.
    for role in CONSUMERS:
        bridge.drop(role, f"ip saddr {HOSTS['engine']}")
    for ref in range(61, 81):
        send_pair(*traders.values(), ref)
    exchange.api("POST", "/v1/accounts/alice/deposits", {"asset": "USD", "amount": "7"})
    eventually(lambda: "engine link lost" in exchange.log())
    assert not is_level(exchange)
    assert exchange.cli("health", "gateway").returncode == 1
    for role in CONSUMERS:
        bridge.drop(role)
    listen(20)
    exchange.wait_ready(*HOSTS)

    assert exchange.balances("alice")["USD"]["available"] == f"{FUNDS + 7 - 80 * 20}.00"
    assert exchange.balances("bob")["AAPL"]["available"] == str(FUNDS - 80 * 2)
    for name, trader in traders.items():
        assert trader.drain() == []
        for kind in "AE":
            assert [message.ref for message in heard[name] if message.kind == kind] == list(range(1, 81))
        again = exchange.login(name, session=trader.session)
        assert [again.payload() for _ in heard[name]] == [message.raw for message in heard[name]]
    eventually(lambda: is_level(exchange))
    assert exchange.down() == [0] * len(HOSTS)
    assert exchange.cli("audit").returncode == 0


def overheard(exchange, interfaces):
    """What a capture holds while an account is made and trades, by protocol, without the client's connection."""
    private = {
        "account name": "zqname",
        "password": "zqpassword",
        "order": "zqclientorder",
        "admin token": exchange.home.credential("admin.token"),
    }
    found, order_entry = set(), split_address(exchange.settings.gateway.listen)[1]
    with contextlib.ExitStack() as stack:
        taps = [stack.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW)) for _ in interfaces]
        for tap, interface in zip(taps, interfaces, strict=True):
            tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, UDP_BUFFER_BYTES)
            tap.bind((interface, EVERY_PROTOCOL))
        exchange.api("POST", "/v1/accounts", {"name": "zqname", "password": "zqpassword"})
        exchange.api("POST", "/v1/accounts/zqname/deposits", {"asset": "USD", "amount": "100"})
        trader = exchange.login("zqname", "zqpassword")
        trader.send(enter(1, "B", 1, "10", client_id="zqclientorder"))
        assert trader.read().kind == "A"
        assert exchange.login("zqname", "zqpassword", session=trader.session).read().kind == "A"
        for tap in taps:
            with contextlib.suppress(BlockingIOError):
                while True:
                    packet = getattr(dpkt.ethernet.Ethernet(tap.recv(1 << 17, socket.MSG_DONTWAIT)).data, "data", None)
                    if isinstance(packet, dpkt.tcp.TCP | dpkt.udp.UDP) and order_entry not in (
                        packet.sport,
                        packet.dport,
                    ):
                        protocol, payload = type(packet).__name__, packet.data.lower()
                        found |= {(protocol, what) for what, text in private.items() if text.encode() in payload}
                        found.add((protocol, "traffic"))
    return found


@pytest.mark.parametrize("mode", ["multicast", "unicast"])
def test_a_capture_between_hosts_holds_nothing_private(bridge, make_exchange, mode):
    exchange = start(make_exchange, bridge, mode)
    assert overheard(exchange, [f"to-{role}" for role in HOSTS]) == {("TCP", "traffic"), ("UDP", "traffic")}


def test_the_same_capture_finds_it_all_on_loopback_where_links_are_clear(exchange):
    in_tcp = {("TCP", what) for what in ("account name", "password", "order", "admin token")}
    assert overheard(exchange, ["lo"]) >= in_tcp | {("UDP", "account name"), ("UDP", "order")}


def test_a_network_that_drops_multicast_is_diagnosed_and_still_trades(bridge, make_exchange):
    exchange = start(make_exchange, bridge, "multicast")
    bridge.drop("gateway", f"ip daddr {split_address(exchange.settings.stream.group)[0]}")
    eventually(lambda: "this network drops multicast" in exchange.log())
    assert 'set stream.mode = "unicast"' in exchange.cli("health", "gateway").stdout
    finding = json.loads(exchange.cli("doctor", "--json").stdout)["multicast"]
    assert (finding["verdict"], finding["seen"].endswith("silent at: gateway")) == ("fail", True)
    trader = exchange.trader("alice", USD=FUNDS)
    trader.send(enter(1, "B", 1, "10"))
    assert trader.read().kind == "A"


@pytest.mark.parametrize(("mode", "mtu"), [("multicast", 1500), ("unicast", 1500), ("unicast", 1400)])
def test_a_burst_of_encrypted_datagrams_arrives_whole_also_on_a_narrow_route(bridge, make_exchange, mode, mtu):
    subprocess.run([*bridge.inside("engine"), "ip", "link", "set", "eth0", "mtu", str(mtu)], check=True)
    exchange = start(make_exchange, bridge, mode)
    trader = exchange.trader("alice", USD=FUNDS)
    trader.send(*(enter(ref, "B", 1, "10") for ref in range(1, 701)))
    assert [message.ref for message in trader.drain()] == list(range(1, 701))
    eventually(lambda: is_level(exchange))
    for role in CONSUMERS:
        assert exchange.metric(role, "gapless_stream_malformed_datagrams_total") == 0
        # A busy host can delay a few datagrams. A lost burst would take a re-request for each of its fifty.
        assert exchange.metric(role, "gapless_stream_rerequests_total") < 10
    assert ("datagrams are sent one at a time" in exchange.log()) == (mtu < 1500)
