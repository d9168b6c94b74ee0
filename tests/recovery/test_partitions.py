import pytest

from gapless.audit.run import AuditError, check_sums
from tests.cluster import test_partitions
from tests.journal.venue import audited
from tests.wire import enter

venue = test_partitions.venue


def test_the_tools_cover_every_partition_or_say_that_they_cannot(venue, tmp_path):
    for partition, symbol in enumerate(("AAPL", "MSFT")):
        client = venue.login("alice", partition=partition)
        client.send(enter(1, "B", 10, "10", symbol))
        assert client.read().kind == "A"
    venue.down()
    outcome = venue.cli("audit", "--rematch")
    assert (outcome.returncode, outcome.stdout.count("1 open orders")) == (0, 2), outcome
    assert "--partition" in venue.cli("export", "orders").stderr
    assert "several partitions" in venue.cli("backup", tmp_path / "copy").stderr
    with pytest.raises(AuditError, match="alice is overdrawn"):
        check_sums([audited(venue.path / "partition-1").ledger])
