"""What seeds have found, each reduced to the steps that matter, so that it outlives changes to the simulator."""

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
