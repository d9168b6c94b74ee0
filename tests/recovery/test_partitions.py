from gapless.admin.client import AdminClient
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
    for partition, home in enumerate(venue.home.each_partition()):
        assert AdminClient(home).call("GET", "/v1/venue")["mode"] == "halted"
        venue.login("alice", partition=partition)
