"""Replication, hand-over and partitions where the links are encrypted."""

import pytest

from gapless.config.ports import on_free_ports
from tests.cluster.rig import assert_one_history, kinds, leads, wait_in_sync
from tests.cluster.test_failover import trade
from tests.encrypted import encrypted
from tests.exchange import eventually
from tests.wire import enter

pytestmark = pytest.mark.long


def test_a_gateway_that_knows_only_etcd_follows_a_hand_over_and_a_crash(cluster):
    for _ in range(2):
        listen = on_free_ports({})["cluster"]["listen"].replace("127.0.0.1", "0.0.0.0")
        settings = encrypted(cluster={"listen": listen})
        del settings["accounts"]
        host = cluster.start(cluster.add_host(**settings), ("engine", "accounts"))
        host.spawn("gateway", GAPLESS_ENGINE__LISTEN="127.0.0.1:17002", GAPLESS_ARCHIVER__LISTEN="127.0.0.1:17011")
        host.wait_ready("gateway")
    first, second = cluster.hosts
    wait_in_sync(first, second)
    client = first.trader("alice", USD=1000)
    trade(client, 1)
    done = first.cli("admin", "failover")
    assert (done.returncode, leads(second)) == (0, True), done.stderr
    trade(client, 2)
    assert first.cli("admin", "balances", "alice").returncode == 0
    wait_in_sync(first, second)
    second.kill("engine")
    trade(client, 3)
    eventually(lambda: first.metric("gateway", "gapless_stream_datagrams_total"))
    assert first.metric("gateway", "gapless_stream_malformed_datagrams_total") == 0
    assert_one_history(cluster.hosts)


def test_partitions_are_set_up_and_trade(make_exchange):
    exchange = make_exchange(**encrypted(partitions=2)).up()
    exchange.add_account("alice", USD=1000)
    client = exchange.login("alice", partition=1)
    client.send(enter(1, "B", 60, "10", "MSFT"))
    assert kinds(client) == "A"
    assert exchange.balances("alice")["USD"]["held"] == "600.00"
