import shutil

import pytest

from tests.cluster.rig import PatientCluster


@pytest.fixture
def cluster(tmp_path, make_exchange):
    if not shutil.which("etcd"):
        pytest.skip("needs etcd")
    made = PatientCluster(tmp_path, make_exchange)
    made.start_etcd()
    yield made
    for host in made.hosts:
        host.down()
    made.stop_etcd()


@pytest.fixture
def venue(make_exchange):
    """AAPL trades on partition 0, MSFT on partition 1."""
    exchange = make_exchange(partitions=2).up()
    exchange.add_account("alice", USD=1000, MSFT=10)
    exchange.add_account("bob", USD=1000)
    return exchange
