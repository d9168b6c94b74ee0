import signal

import pytest

from gapless.errors import Refusal
from gapless_protocol import rejections
from tests.cluster.rig import kinds
from tests.journal.venue import gapless
from tests.wire import cancel, enter

pytestmark = pytest.mark.long


def test_one_balance_backs_orders_on_every_partition(venue):
    apple, microsoft = venue.login("alice"), venue.login("alice", partition=1)
    microsoft.send(enter(1, "B", 60, "10", "MSFT"))
    assert kinds(microsoft) == "A"
    apple.send(enter(1, "B", 41, "10"), enter(2, "B", 40, "10"))
    rejected, accepted = apple.drain()
    assert (rejected.reason, accepted.kind) == (rejections.INSUFFICIENT_FUNDS, "A")
    microsoft.send(cancel(1))
    assert kinds(microsoft) == "C"
    apple.send(enter(3, "B", 60, "10"))
    assert kinds(apple) == "A"


def test_proceeds_from_one_partition_can_be_spent_and_withdrawn(venue):
    seller, buyer = venue.login("alice", partition=1), venue.login("bob", partition=1)
    seller.send(enter(1, "S", 10, "100", "MSFT"))
    assert kinds(seller) == "A"
    buyer.send(enter(1, "B", 10, "100", "MSFT"))
    assert kinds(buyer) == "AE"
    assert {asset: row["total"] for asset, row in venue.balances("alice").items()} == {"USD": "2000.00"}
    seller.close()
    buyer.close()
    with pytest.raises(Refusal, match="insufficient"):
        venue.api("POST", "/v1/accounts/bob/withdrawals", {"asset": "USD", "amount": "0.01"})
    venue.api("POST", "/v1/accounts/alice/withdrawals", {"asset": "USD", "amount": "1500"})
    client = venue.login("alice")
    client.send(enter(1, "B", 51, "10"), enter(2, "B", 50, "10"))
    assert kinds(client) == "JA"


def test_a_stalled_partition_stops_no_other_and_its_orders_stay_pending(venue):
    apple, microsoft = venue.login("alice"), venue.login("alice", partition=1)
    venue.kill("engine", signal.SIGSTOP, partition=1)
    try:
        microsoft.send(enter(1, "B", 60, "10", "MSFT"))
        assert microsoft.packet() == ("H", b"")
        apple.send(enter(1, "B", 41, "10"), enter(2, "B", 40, "10"))
        assert kinds(apple) == "JA"
    finally:
        venue.kill("engine", signal.SIGCONT, partition=1)
    assert kinds(microsoft) == "A"


def test_each_partition_replays_its_own_stream_after_a_restart(venue):
    apple, microsoft = venue.login("alice"), venue.login("alice", partition=1)
    apple.send(enter(1, "B", 40, "10"))
    microsoft.send(enter(1, "B", 60, "10", "MSFT"))
    heard = [apple.payload(), microsoft.payload()]
    assert venue.down() == [0]
    venue.up()
    again = [venue.login("alice", partition=n, session=old.session) for n, old in enumerate((apple, microsoft))]
    assert [client.payload() for client in again] == heard
    again[1].send(enter(2, "B", 1, "0.01", "MSFT"))
    assert kinds(again[1]) == "J"


def test_a_login_at_another_gateway_takes_every_partition(venue):
    apple, microsoft = venue.login("alice"), venue.login("alice", partition=1)
    microsoft.send(enter(1, "B", 60, "10", "MSFT"))
    assert kinds(microsoft) == "A"
    other = venue.second_gateway()
    try:
        moved = other.login("alice")
        assert [[kind for kind, _ in client.last_words()] for client in (apple, microsoft)] == [["+"], ["+"]]
        moved.send(enter(1, "B", 41, "10"), enter(2, "B", 40, "10"))
        assert kinds(moved) == "JA"
    finally:
        other.down()


def test_partitions_refuse_ack_memory_and_cannot_shrink(venue):
    venue.down()
    for environment, reason in (
        ({"GAPLESS_ACK": "memory"}, "could lose a sale"),
        ({"GAPLESS_PARTITIONS": "1"}, "shrink"),
    ):
        assert venue.spawn("up", **environment).wait() == 1
        assert reason in venue.log()


def test_the_tools_cover_every_partition_of_a_running_exchange(venue, tmp_path):
    for partition, symbol in enumerate(("AAPL", "MSFT")):
        client = venue.login("alice", partition=partition)
        client.send(enter(1, "B", 10, "10", symbol))
        assert client.read().kind == "A"
    outcome = venue.cli("audit", "--rematch")
    assert (outcome.returncode, outcome.stdout.count("1 open orders")) == (0, 2), outcome
    assert "--partition" in venue.cli("export", "orders").stderr
    assert "not checked" not in outcome.stdout
    assert venue.cli("backup", tmp_path / "copy").returncode == 0
    assert gapless("audit", tmp_path / "copy").stdout.count("1 open orders") == 2

    venue.down()
    venue.path = tmp_path / "copy"
    venue.reload()
    venue.up()
    assert venue.api("GET", "/v1/venue")["mode"] == "halted"
    client = venue.login("alice", partition=1, sequence=0)
    client.send(enter(2, "B", 1, "10", "MSFT"))
    assert client.read().kind == "J"
