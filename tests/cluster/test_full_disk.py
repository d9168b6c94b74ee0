"""Both engines' disks are watched, and the one that runs out leaves the venue to the other."""

import pytest

from gapless_protocol import rejections
from tests.cluster.rig import assert_one_history, leads, wait_in_sync
from tests.exchange import eventually
from tests.recovery.test_full_disk import MB, fill
from tests.wire import cancel, enter

ORDERS = 3_000


@pytest.mark.long
@pytest.mark.parametrize("small", [0, 1], ids=["the leader's", "the standby's"])
def test_a_disk_that_fills(small_disk, cluster, small):
    hosts = [cluster.add_host(engine={"segment_kb": 16}) for _ in range(2)]
    hosts[small].home.journal.symlink_to(small_disk)
    first, roomy = cluster.start(hosts[0]), hosts[1 - small]
    wait_in_sync(first, cluster.start(hosts[1]))
    alice = first.trader("alice", USD=10_000)
    alice.send(*(enter(ref, "B", 1, "1") for ref in range(1, ORDERS + 1)))
    assert {alice.read().kind for _ in range(ORDERS)} == {"A"}

    (small_disk / "ballast").write_bytes(bytes(14 * MB))
    eventually(lambda: first.metric("engine", "gapless_disk_full"))
    alice.send(enter(ORDERS + 1, "B", 1, "1"))
    assert alice.read().reason == rejections.DISK_FULL

    fill(small_disk)
    alice.send(*(cancel(ref) for ref in range(1, ORDERS + 1)))
    assert [alice.read().ref for _ in range(ORDERS)] == list(range(1, ORDERS + 1))
    eventually(lambda: leads(roomy) and not roomy.metric("engine", "gapless_disk_full"))
    alice.send(enter(ORDERS + 2, "B", 1, "1"))
    assert alice.read().kind == "A"

    (small_disk / "ballast").unlink()
    wait_in_sync(*hosts)
    assert_one_history(hosts)
