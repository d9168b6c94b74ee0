"""What seeds have found, each reduced to the steps that matter, so that it outlives changes to the simulator."""

from tests.simulation.failover import Cluster
from tests.simulation.venue import Venue
from tests.simulation.world import MS, World


def trading_venue(**plan):
    world = World(0)
    venue = Venue(world, **plan)
    world.run_for(200 * MS)
    return world, venue


def test_numbers_go_on_rising_when_the_clock_comes_back_from_a_reboot_slow():
    world, venue = trading_venue(durable=False)
    for step_back_ms in (0, 60_000):
        venue.archiver.pause(10_000 * MS)  # so that nothing is synced
        world.run_for(200 * MS)
        used = venue.engine.ledger.last_order_id
        venue.lose_power()
        world.wall_offset_ns -= step_back_ms * MS
        world.run_for(15 * MS)
        assert venue.engine.ledger.last_order_id > used
        world.run_for(200 * MS)
    assert venue.witness.losses


def test_a_new_standby_releases_nothing_while_etcd_may_still_name_the_old_one():
    world = World(0)
    cluster = Cluster(world, 3)
    world.run_for(300 * MS)
    leader = cluster.leader
    named = cluster.hosts[leader.recorded]
    cluster.hosts[leader.name].cut_off_until_ns = world.now_ns + 1_000 * MS
    named.node.pause(400 * MS)
    world.run_for(10 * MS)
    named.node.link.pipe.cut()
    held_seq = leader.shipper.released_seq
    world.run_for(130 * MS)
    assert leader.shipper.standby not in ("", named.name)
    assert leader.shipper.stored_seq > held_seq == leader.shipper.released_seq
    world.run_for(500 * MS)
    assert cluster.leader.name == named.name
