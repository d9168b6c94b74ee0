"""`gapless admin` in a cluster."""

import asyncio
import json
import signal

import pytest

from gapless.cluster.etcd import EtcdError
from gapless.cluster.operator import find_leader
from tests.cluster.rig import leads, wait_in_sync
from tests.exchange import PASSWORD, eventually


def admin(host, *arguments, stdin=""):
    done = host.cli("admin", *arguments, "--json", stdin=stdin)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_any_host_finds_the_leader_through_a_hand_over_and_a_crash(cluster):
    first = cluster.start(cluster.add_host())
    second = cluster.start(cluster.add_host())
    wait_in_sync(first, second)
    first.kill("accounts")
    admin(second, "account", "add", "alice", "--password-stdin", stdin=PASSWORD)
    assert second.login("alice").session
    names = {"leader": second.settings.cluster.listen, "standby": first.settings.cluster.listen}
    assert admin(first, "failover") == {"partition": 0, **names}
    admin(first, "deposit", "alice", "USD", "5")
    second.kill("engine")
    assert admin(second, "balances", "alice")["USD"]["total"] == "5.00"
    assert leads(first)


def test_the_front_follows_another_partition_to_its_new_leader(cluster):
    first, second = (cluster.add_host(partitions=2).up() for _ in range(2))
    first.add_account("alice", USD=5)
    eventually(lambda: second.cli("admin", "failover", "--partition", 1).returncode == 0)
    assert leads(first)
    assert admin(second, "halt", "MSFT")["partition"] == 1
    admin(second, "account", "block", "alice")
    eventually(lambda: first.cli("admin", "failover").returncode == 0)
    admin(first, "account", "unblock", "alice")
    made = second.api("GET", "/v1/changes?partition=1&account=alice")["changes"]
    assert [change["values"]["blocked"] for change in made] == [False, True, False]


def test_one_machine_has_no_failover(make_exchange):
    done = make_exchange().cli("admin", "failover")
    assert done.returncode == 1
    assert "no cluster" in done.stderr


def test_the_load_generator_runs_on_the_standbys_host(cluster):
    first, second = (cluster.start(cluster.add_host()) for _ in range(2))
    wait_in_sync(first, second)
    done = second.cli("loadgen", "--orders", 100)
    assert done.returncode == 0, done.stdout + done.stderr


async def test_the_outcome_of_a_hand_over_outwaits_a_silent_etcd(cluster):
    host = cluster.add_host(cluster={"lease_s": 60})
    host.spawn("engine")
    eventually(lambda: leads(host))
    cluster.etcd.send_signal(signal.SIGSTOP)
    patient = asyncio.create_task(find_leader(host.home, waits_for_etcd=True))
    try:
        for _ in range(2):
            with pytest.raises(EtcdError):
                await find_leader(host.home)
    finally:
        cluster.etcd.send_signal(signal.SIGCONT)
    assert (await patient).name == host.settings.cluster.listen
