"""Three hosts made of network namespaces, a client under load, and one fault after another for the leader.

Run it as root with `make drill`, which gives it a network namespace of its own to build the bridge in.
"""

import argparse
import asyncio
import contextlib
import itertools
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

from gapless.cluster import operator
from gapless.config import home
from tests.cluster.rig import assert_one_history, is_in_sync, leads, start_etcd
from tests.exchange import ONLY_LOOPBACK, Exchange, eventually
from tests.wire import enter

ADDRESSES = ["10.77.0.1", "10.77.0.2", "10.77.0.3"]
FRONT = "10.77.0.9"  # the gateway and its client
FAULTS = ["crash", "pause", "cut", "hand-over"]
BURST = 50


def sh(*command, **options):
    subprocess.run(command, check=True, text=True, **options)


class Trader(threading.Thread):
    """Sends bursts of orders that trade with each other, and checks that each is answered once, in order."""

    def __init__(self, client):
        super().__init__()
        self.client = client
        self.heard = []
        self.longest_pause_s = 0.0
        self.stopping = False
        self.failure = None

    def run(self):
        try:
            self._trade()
        except Exception as error:
            self.failure = error

    def _trade(self):
        templates = [enter(1, side, 1, "1") for side in "BS"]
        for first_ref in itertools.count(1, BURST):
            if self.stopping:
                return
            refs = range(first_ref, first_ref + BURST)
            sent_s = time.monotonic()
            self.client.send(
                *(templates[ref % 2][:4] + ref.to_bytes(4, "big") + templates[ref % 2][8:] for ref in refs)
            )
            answers = [self.client.payload() for _ in range(2 * BURST)]
            self.longest_pause_s = max(self.longest_pause_s, time.monotonic() - sent_s)
            assert [int.from_bytes(raw[9:13], "big") for raw in answers if raw[:1] == b"A"] == list(refs)
            self.heard += answers
            time.sleep(0.005)

    def wait_for_progress(self):
        before = len(self.heard)
        eventually(lambda: self.failure or len(self.heard) > before + 10 * BURST)
        assert self.failure is None, repr(self.failure)


class Drill:
    def __init__(self, directory, cleanup):
        self.directory = directory
        self.cleanup = cleanup
        sh("ip", "link", "add", "bridge0", "type", "bridge")
        cleanup.callback(sh, "ip", "link", "delete", "bridge0")
        sh("ip", "address", "add", f"{FRONT}/24", "dev", "bridge0")
        sh("ip", "link", "set", "bridge0", "up")
        self.front = self._exchange(FRONT)
        self.hosts = [self._host(index, address) for index, address in enumerate(ADDRESSES)]

    def run(self, rounds):
        """Returns each fault's pauses, in seconds."""
        for host in self.hosts:
            host.spawn("engine")
            host.spawn("accounts")
        self.front.spawn("gateway")
        self.front.wait_ready("gateway")
        leader = self._settled_leader()
        leader.wait_ready("accounts")
        eventually(lambda: self._admin_answers(leader))
        leader.add_account("drill", USD=1_000_000, AAPL=1_000_000)
        trader = Trader(self.front.login("drill"))
        trader.start()
        pauses = defaultdict(list)
        try:
            for fault in itertools.islice(itertools.cycle(FAULTS), rounds):
                leader = self._settled_leader()
                trader.wait_for_progress()
                trader.longest_pause_s = 0.0
                with self._fault(fault, leader):
                    eventually(lambda leader=leader: any(leads(host) for host in self.hosts if host is not leader))
                    trader.wait_for_progress()
                pauses[fault].append(trader.longest_pause_s)
                print(
                    f"{fault:9} paused {trader.longest_pause_s:.3f} s; {len(trader.heard):,} messages so far",
                    flush=True,
                )
                eventually(lambda leader=leader: leader.get("engine", "/ready") and not leads(leader))
        finally:
            trader.stopping = True
            trader.join()
        self._check(trader)
        return pauses

    def _check(self, trader):
        assert trader.failure is None, repr(trader.failure)
        replay = self.front.login("drill", session=trader.client.session)
        assert all(replay.payload() == raw for raw in trader.heard)
        assert replay.drain() == []
        leader = self._settled_leader()
        eventually(lambda: self._admin_answers(leader))
        assert leader.balances("drill")["USD"] == {"total": "1000000.00", "held": "0", "available": "1000000.00"}
        holders = [host for host in self.hosts if is_in_sync(host)]
        self.front.down()
        assert_one_history(holders)
        for host in self.hosts:
            host.down()
        for host in holders:
            audit = host.cli("audit")
            assert audit.returncode == 0, audit.stdout + audit.stderr

    @contextlib.contextmanager
    def _fault(self, fault, leader):
        if fault == "crash":
            leader.kill("archiver")
            leader.kill("engine")
            yield
            leader.spawn("engine")
        elif fault == "pause":
            leader.kill("engine", signal.SIGSTOP)
            try:
                yield
            finally:
                leader.kill("engine", signal.SIGCONT)
        elif fault == "cut":
            chains = " ".join(
                f"chain {hook} {{ type filter hook {hook} priority 0; {side} eth0 drop; }};"
                for hook, side in (("input", "iifname"), ("output", "oifname"))
            )
            sh(*leader.prefix, "nft", "-f", "-", input=f"table inet cut {{ {chains} }}\n")
            yield
            sh(*leader.prefix, "nft", "delete", "table", "inet", "cut")
        else:
            asyncio.run(operator.fail_over(self.front.home))
            yield

    def _settled_leader(self):
        def settled():
            leaders = list(filter(leads, self.hosts))
            return len(leaders) == 1 and sum(map(is_in_sync, self.hosts)) == 2 and leaders[0]

        return eventually(settled, 90)

    def _admin_answers(self, leader):
        with contextlib.suppress(Exception):
            return leader.balances("FEES") is not None

    def _exchange(self, address):
        def at(**ports):
            return {name: f"{address}:{port}" for name, port in ports.items()}

        exchange = Exchange(
            self.directory / address,
            ack="standby",
            cluster={"etcd": ",".join(f"http://{member}:2379" for member in ADDRESSES), **at(listen=17009)},
            stream={"mode": "unicast"},
            engine=at(listen=17002, metrics=17003),
            archiver=at(listen=17011),
            admin=at(listen=17005),
            gateway=at(control=17006),
            accounts={"copies": ",".join(f"{member}:17007" for member in ADDRESSES), **at(listen=17007, metrics=17008)},
        )
        if address != FRONT:
            for name in (home.SECRET_FILE, home.ADMIN_TOKEN_FILE):
                shutil.copy(self.front.path / name, exchange.path / name)
        exchange.reload()
        return exchange

    def _host(self, index, address):
        keeper = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec sleep 86400"], stdout=subprocess.PIPE)
        self._end_later(keeper)
        keeper.stdout.readline()
        prefix = ["nsenter", f"--net=/proc/{keeper.pid}/ns/net"]
        sh("ip", "link", "add", f"host{index}", "type", "veth", "peer", "name", "eth0", "netns", str(keeper.pid))
        sh("ip", "link", "set", f"host{index}", "master", "bridge0", "up")
        sh(*prefix, "sh", "-ec", f"ip link set lo up; ip address add {address}/24 dev eth0; ip link set eth0 up")
        peers = {member: f"http://{member}:2380" for member in ADDRESSES}
        self._end_later(start_etcd(self.directory, address, f"http://{address}:2379", peers, prefix))
        host = self._exchange(address)
        host.prefix = prefix
        self.cleanup.callback(host.down)
        self.cleanup.callback(self.front.down)
        return host

    def _end_later(self, process):
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=len(FAULTS), help="one fault each")
    rounds = parser.parse_args().rounds
    if not ONLY_LOOPBACK:
        parser.error("this needs a network namespace of its own")
    directory = Path(tempfile.mkdtemp(prefix="gapless-drill-"))
    print(f"the hosts' directories and logs are in {directory}, and stay there if the drill fails")
    with contextlib.ExitStack() as cleanup:
        pauses = Drill(directory, cleanup).run(rounds)
    shutil.rmtree(directory)
    print("no order lost or doubled, the replay is identical, the journals agree and the audit passes")
    for fault, seconds in pauses.items():
        print(f"longest pause for a {fault}: {max(seconds):.3f} s in {len(seconds)} rounds")


if __name__ == "__main__":
    main()
