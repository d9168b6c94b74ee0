"""The journal's tools on a leader's and a standby's directory."""

import shutil
import signal

from gapless.journal import run_state
from gapless.journal.disk import Directory
from tests.cluster import conftest
from tests.cluster.rig import leads, wait_in_sync
from tests.cluster.test_failover import assert_unanswered, pair, trade
from tests.exchange import eventually
from tests.journal.venue import audited, flip

cluster = conftest.cluster
PATIENT = {"standby_timeout_ms": 60_000, "lease_s": 10}


def backed_up_seq(host, target):
    outcome = host.cli("backup", target)
    assert outcome.returncode == 0, outcome.stderr
    return audited(target).ledger.seq


def test_no_backup_holds_a_report_that_was_never_released(cluster, tmp_path):
    first, second = pair(cluster, cluster=PATIENT)
    client = first.trader("alice", USD=1000)
    trade(client, 1)
    released = first.metric("engine", "gapless_cluster_sequence")
    eventually(lambda: backed_up_seq(second, tmp_path / "of the standby") == released)
    second.kill("engine", signal.SIGSTOP)
    assert_unanswered(first, client, 2)
    assert backed_up_seq(first, tmp_path / "running") == released
    first.kill("engine")
    second.kill("engine")
    assert audited(first.path).ledger.seq > released
    assert backed_up_seq(first, tmp_path / "stopped") == released
    assert f"reports 1 to {released:.0f}:" in first.cli("audit", "--rematch").stdout

    cluster.stop_etcd()
    first.spawn("engine")
    eventually(lambda: "gapless_cluster_sequence" in (first.get("engine", "/metrics") or ""))
    assert backed_up_seq(first, tmp_path / "recovered, but not elected") == released


def test_both_hosts_prune_and_a_damaged_standby_is_mended_without_a_restore(cluster):
    small = {"engine": {"segment_kb": 16}, "archiver": {"checkpoint_reports": 20}}
    first, second = pair(cluster, cluster={"standby_timeout_ms": 10_000, "lease_s": 10}, **small)
    first.add_account("alice", USD=1000)
    for _ in range(2):
        client = first.login("alice", sequence=0)
        for ref in range(1, 120):
            trade(client, ref)
        first.api("POST", "/v1/day/end")
        first.api("POST", "/v1/day/start")
    for host in (first, second):
        eventually(lambda host=host: "deleted 0" not in host.cli("prune", "--keep-days", 1, "--delete").stdout)
        outcome = host.cli("audit", "--rematch")
        assert (outcome.returncode, "reports 1 to" in outcome.stdout) == (0, False), outcome

    second.kill("engine", signal.SIGTERM)
    for checkpoint in second.home.journal.glob("*.checkpoint"):
        checkpoint.unlink()
    flip(min(second.home.journal.glob("*.segment")), 100)
    assert "it copies the leader's" in second.cli("repair", "--cut").stderr
    assert second.cli("repair", "--cut", "--accept-loss").returncode == 0
    assert run_state.load(Directory(second.home.journal)).shortened
    second.spawn("engine")
    wait_in_sync(first, second)
    first.kill("engine", signal.SIGTERM)
    eventually(lambda: leads(second) and second.get("archiver", "/ready"))
    assert eventually(lambda: "elected" in second.log())
    assert "restored" not in second.log()


def test_a_cluster_is_restored_from_a_backup(cluster, tmp_path):
    first, second = pair(cluster, cluster=PATIENT)
    client = first.trader("alice", USD=1000)
    trade(client, 1)
    backed_up_seq(first, tmp_path / "copy")
    trade(client, 2)
    for host in (second, first):
        host.down()
        shutil.rmtree(host.home.journal)
    second.path = tmp_path / "copy"
    shutil.copy(second.home.path / "gapless.toml", second.path)
    second.reload()
    outcome = second.cli("promote", "--accept-loss")
    assert outcome.returncode == 0, outcome.stderr
    cluster.start(second)
    cluster.start(first)
    wait_in_sync(first, second)
    assert (second.api("GET", "/v1/venue")["mode"], second.balances("alice")["USD"]["held"]) == ("halted", "1.00")
    first.login("alice")
