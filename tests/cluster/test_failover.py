import asyncio
import shutil
import signal

import pytest

from gapless.cluster import operator
from gapless.errors import Refusal
from gapless.journal import files
from gapless.journal.disk import Directory
from tests.cluster.rig import assert_one_history, is_in_sync, leads, wait_in_sync
from tests.exchange import eventually
from tests.wire import cancel, enter


def pair(cluster, /, **settings):
    first = cluster.start(cluster.add_host(**settings))
    second = cluster.start(cluster.add_host(**settings))
    wait_in_sync(first, second)
    return first, second


def trade(client, ref):
    client.send(enter(ref, "B", 1, "1"))
    answer = client.read()
    assert (answer.kind, answer.ref) == ("A", ref)
    return answer.raw


def assert_unanswered(host, client, ref):
    """The order is in the leader's journal, and nothing has said so."""
    client.send(enter(ref, "B", 1, "1"))
    eventually(lambda: host.metric("engine", "gapless_cluster_unreleased_reports") > 0)
    assert client.packet() == ("H", b"")


def test_a_client_keeps_its_connection_through_a_crash_and_the_old_leader_rejoins(cluster):
    first, second = pair(cluster)
    client = first.trader("alice", USD=1000)
    heard = [trade(client, 1)]
    first.kill("engine")
    heard.append(trade(client, 2))
    assert leads(second)

    first.kill("accounts")
    again = first.login("alice", session=client.session)
    assert [again.payload() for _ in heard] == heard

    first.spawn("engine")
    wait_in_sync(first, second)
    assert asyncio.run(operator.fail_over(second.home)).name == first.settings.cluster.listen
    again.send(cancel(1))
    assert again.read().kind == "C"
    wait_in_sync(first, second)
    assert_one_history([first, second])


def test_no_report_leaves_before_the_standby_has_it(cluster):
    first, second = pair(cluster, cluster={"standby_timeout_ms": 60_000})
    client = first.trader("alice", USD=1000)
    second.kill("engine", signal.SIGSTOP)
    try:
        assert_unanswered(first, client, 1)
        assert first.balances("alice")["USD"]["held"] == "0"
    finally:
        second.kill("engine", signal.SIGCONT)
    assert client.read().kind == "A"


def test_a_paused_leader_is_fenced_and_drops_what_it_never_acknowledged(cluster):
    first, second = pair(cluster, cluster={"standby_timeout_ms": 60_000})
    client = first.trader("alice", USD=1000)
    trade(client, 1)
    first.kill("engine", signal.SIGSTOP)
    try:
        trade(client, 2)
    finally:
        first.kill("engine", signal.SIGCONT)
    eventually(lambda: not leads(first) and is_in_sync(first))
    trade(client, 3)
    assert client.drain() == []
    assert_one_history([first, second])


def test_a_standby_that_fell_out_of_sync_is_not_promoted(cluster):
    first, second = pair(cluster)
    client = first.trader("alice", USD=1000)
    second.kill("engine")
    trade(client, 1)
    with pytest.raises(Refusal, match="no standby is in sync"):
        asyncio.run(operator.fail_over(first.home))
    first.kill("engine")
    second.spawn("engine")
    eventually(lambda: "it is not in sync" in second.log())
    assert not leads(second)
    first.spawn("engine")
    trade(client, 2)
    wait_in_sync(first, second)


def test_an_operator_can_give_up_a_lost_leader(cluster):
    first, second = pair(cluster)
    client = first.trader("alice", USD=1000)
    second.kill("engine")
    trade(client, 1)
    first.kill("engine")
    eventually(lambda: "--accept-loss" in second.cli("promote").stderr)
    assert second.cli("promote", "--accept-loss").returncode == 0
    second.spawn("engine")
    client.last_words()
    first.spawn("engine")
    wait_in_sync(first, second)
    assert list(first.home.journal.glob("*.dropped"))
    assert_one_history([first, second])
    second.wait_ready("gateway", "accounts")
    again = second.login("alice")
    again.send(enter(1, "B", 1, "1"))
    assert (again.session != client.session, again.read().kind) == (True, "J")


def test_a_wiped_journal_cannot_lead(cluster):
    first, second = pair(cluster)
    client = first.trader("alice", USD=1000)
    trade(client, 1)
    second.kill("engine", signal.SIGSTOP)
    try:
        first.kill("engine")
        eventually(lambda: first.pid("archiver") is None)
        shutil.rmtree(first.home.journal)
        first.spawn("engine")
        eventually(lambda: "may not lead" in first.log())
    finally:
        second.kill("engine", signal.SIGCONT)
    trade(client, 2)


def test_without_etcd_trading_goes_on_until_the_standby_is_lost_too(cluster):
    first, second = pair(cluster)
    client = first.trader("alice", USD=1000)
    cluster.stop_etcd()
    eventually(lambda: "cannot renew the lease" in first.log())
    trade(client, 1)
    second.kill("engine")
    assert_unanswered(first, client, 2)
    cluster.start_etcd()
    assert client.read().ref == 2


def test_a_leader_told_to_wait_acknowledges_nothing_alone(cluster):
    first, second = (cluster.add_host(cluster={"without_standby": "wait"}) for _ in range(2))
    first.spawn("engine")
    eventually(lambda: leads(first))
    cluster.start(second)
    first.wait_ready("engine")
    cluster.start(first, ["accounts", "gateway"])
    client = first.trader("alice", USD=1000)
    second.kill("engine")
    assert_unanswered(first, client, 1)
    second.spawn("engine")
    assert client.read().ref == 1


def test_a_late_standby_starts_from_a_checkpoint_and_serves_the_days_replay(cluster):
    small = {"engine": {"segment_kb": 16}, "archiver": {"checkpoint_reports": 50}}
    first = cluster.start(cluster.add_host(**small))
    yesterday = first.trader("alice", USD=1000)
    for ref in range(1, 200):
        trade(yesterday, ref)
    first.api("POST", "/v1/day/end")
    first.api("POST", "/v1/day/start")
    client = first.login("alice")
    heard = [trade(client, ref) for ref in range(1, 200)]
    second = cluster.start(cluster.add_host(**small))
    wait_in_sync(first, second)
    assert files.numbers(Directory(second.home.journal), files.SEGMENT)[0] > 1
    first.down()
    again = second.login("alice", session=client.session)
    assert [again.payload() for _ in heard] == heard
    trade(again, 200)
    assert second.down() == [0, 0, 0]
    cluster.start(second)
    assert len(second.login("alice").drain()) == 200
