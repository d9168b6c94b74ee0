from tests.cluster import test_partitions
from tests.journal.venue import gapless
from tests.wire import enter

venue = test_partitions.venue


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
