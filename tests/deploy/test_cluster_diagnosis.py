"""`gapless health`, `status` and `doctor` on a cluster and on several partitions."""

import json
import re
import signal
from types import SimpleNamespace

import pytest

from gapless.config.home import Home
from gapless.runtime import host
from gapless.tools.diagnosis import checks
from tests.cluster import conftest
from tests.cluster.rig import wait_in_sync
from tests.deploy.test_diagnosis import status
from tests.deploy.test_monitoring import ALERTS
from tests.exchange import eventually

cluster = conftest.cluster


def test_a_leader_a_standby_and_a_spare_are_told_apart_and_their_loss_is_seen(cluster, monkeypatch):
    patient = {"lease_s": 10, "standby_timeout_ms": 10_000}
    first, second = (cluster.start(cluster.add_host(cluster=patient)) for _ in range(2))
    wait_in_sync(first, second)
    spare = cluster.start(cluster.add_host(cluster=patient), ["engine"])
    names = {"leader": first.settings.cluster.listen, "standby": second.settings.cluster.listen, "problem": ""}
    for each, part in ((first, "leader"), (second, "standby")):
        code, report, roles = status(each)
        assert (code, roles["engine"]["reason"], report["partitions"][0]["cluster"]) == (0, part, names)
        assert roles["engine"]["sequence"] > 0
        assert report["disk"]["bytes_per_s"] is not None
        assert all(f"\n{name} " in each.get("engine", "/metrics") for name in re.findall(r"gapless_cluster\w+", ALERTS))
    assert spare.cli("health", "engine", "archiver").returncode == 0
    assert "one member of etcd" in checks.cluster(first.home).seen

    with monkeypatch.context() as patch:
        patch.setattr(checks, "urlsplit", lambda url: SimpleNamespace(hostname="192.0.2.1"))  # etcd seems remote
        assert checks.cluster(first.home).seen.endswith("archiver.listen, gateway.control")
        assert checks.cluster(spare.home).seen.endswith("archiver.listen")

    spare.kill("engine")
    second.kill("engine")
    eventually(lambda: checks.cluster(first.home).seen == "no standby is in sync")
    outcome = first.cli("status", "--interval", 0.01)
    assert (outcome.returncode, f"leader: {names['leader']}; no standby" in outcome.stdout) == (1, True)
    assert first.cli("health").returncode == 0

    first.kill("engine", signal.SIGTERM)
    second.spawn("engine")
    finding = checks.cluster(second.home)
    assert (finding.verdict, finding.seen) == ("fail", f"no leader; only {names['leader']} can lead")
    eventually(lambda: "not ready (no leader, and this engine may not" in second.cli("health", "engine").stdout)
    cluster.stop_etcd()
    assert "no member of etcd answers" in checks.cluster(second.home).seen
    assert "no failover" in status(second)[1]["partitions"][0]["cluster"]["problem"]


@pytest.mark.long
def test_a_stalled_partition_is_named(make_exchange):
    exchange = make_exchange(partitions=2).up()
    exchange.add_account("alice")
    exchange.login("alice", partition=1)
    assert exchange.cli("health").returncode == 0
    report = json.loads(exchange.cli("status", "--json", "--interval", 0.01).stdout)
    assert [row["partition"] for row in report["roles"]] == [0] * 4 + [1] * 4
    assert (len(report["partitions"]), [row["account"] for row in report["connections"]]) == (2, ["alice"])
    exchange.kill("engine", signal.SIGSTOP, partition=1)
    try:
        outcome = exchange.cli("health", "engine")
    finally:
        exchange.kill("engine", signal.SIGCONT, partition=1)
    assert (outcome.returncode, outcome.stdout.startswith("engine 0: ready\nengine 1: down")) == (1, True)


def test_doctor_counts_a_core_for_each_partition(make_exchange, monkeypatch):
    monkeypatch.setattr(host, "usable_cpus", lambda: {0, 1, 2})
    monkeypatch.setattr(host, "isolated_cpus", set)
    path = make_exchange(partitions=2).path
    assert "core 3 is not here" in checks.cores(Home(path, {"GAPLESS_ENGINE__CPU": "2"})).seen
    assert "isolcpus=1,2" in checks.cores(Home(path, {"GAPLESS_ENGINE__CPU": "1"})).remedy
    assert "takes 3 of 3" in checks.cores(Home(path, {"GAPLESS_BUSY_POLL": "true"})).seen
