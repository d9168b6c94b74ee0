import shutil

import pytest

from tests.cluster.rig import Cluster


@pytest.fixture
def cluster(tmp_path, make_exchange):
    if not shutil.which("etcd"):
        pytest.skip("needs etcd")
    made = Cluster(tmp_path, make_exchange)
    made.start_etcd()
    yield made
    for host in made.hosts:
        host.down()
    made.stop_etcd()
