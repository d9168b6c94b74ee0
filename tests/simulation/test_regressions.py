"""What seeds have found, each reduced to the steps that matter, so that it outlives changes to the simulator."""

import pytest

from gapless.cluster.trust import Trust
from gapless.domain import changes, commands, kinds
from gapless.engine.replication import replicator
from gapless.journal import maintenance, run_state
from gapless.roles.gateway.colocation import Colocation
from gapless.runtime.histogram import durations
from tests.simulation import faults
from tests.simulation.consumers import GatewayRole
from tests.simulation.disk import Disk
from tests.simulation.etcd import LEASE_NS
from tests.simulation.failover import Cluster
from tests.simulation.node import Node
from tests.simulation.venue import Venue
from tests.simulation.world import MS, ViolationError, World


def trading_venue(**plan):
    world = World(0)
    venue = Venue(world, **plan)
    world.run_for(200 * MS)
    return world, venue


def eventually_led(cluster):
    """The leader, once it has a standby."""
    while not (cluster.leader and cluster.leader.leadership.recorded):
        cluster.world.run_for(10 * MS)
    return cluster.leader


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


def test_a_day_that_waited_to_start_gets_another_session_after_a_loss():
    world, venue = trading_venue(durable=False, turn_reports=4, scheduled=False)
    venue.operator.kill()  # it would start the day itself
    world.run_for(100 * MS)
    sequencer = venue.engine.sequencer
    for change in (changes.DayEnded(), changes.DayStarted("MAYBEHEARD")):
        sequencer.make(change, world.now_ns)
    sequencer.commit(force_sync=True)
    maintenance.sync_committed(venue.disk)
    assert sequencer.ledger.backlog.day_roll.started.session == "MAYBEHEARD"
    day = sequencer.ledger.day
    venue.lose_power()
    world.run_for(400 * MS)
    assert venue.engine.ledger.day == day + 1
    assert venue.engine.ledger.session != "MAYBEHEARD"


def test_a_wiped_standby_is_not_elected_with_half_a_copy(monkeypatch):
    monkeypatch.setattr(replicator, "PAGE_BYTES", 1)
    world = World(0)
    cluster = Cluster(world, 2)
    cluster.restart_share = 1
    leader = eventually_led(cluster)
    leader.every(1, leader.make_changes)
    world.run_for(300 * MS)
    cluster.hosts[leader.name].cut_off_until_ns = world.now_ns + 10_000 * MS
    named = cluster.hosts[leader.leadership.recorded]
    named.node.core._link.close("lost")
    named.node.kill()
    named.disk = Disk(world.random)
    world.run_for(500 * MS)
    assert cluster.leader is leader


def test_a_restored_journal_is_not_elected_while_the_other_engine_may_have_more():
    world = World(0)
    cluster = Cluster(world, 2)
    leader = eventually_led(cluster)
    restored, whole = cluster.hosts[leader.leadership.recorded], cluster.hosts[leader.name]
    cluster.restart_share = 0
    for host in (restored, whole):
        host.node.kill()
    run_state.save(restored.disk, run_state.RunState(shortened=True, backup=True))
    whole.cut_off_until_ns = world.now_ns + 400 * MS
    cluster.restart_share = 1
    world.run_for(800 * MS)
    assert (cluster.leader.name, cluster.leader.leadership.recorded) == (whole.name, restored.name)
    assert cluster.leader.replica.ledger.venue.mode == "open"


def restore_etcd_and_lose_the_leader():
    world = World(0)
    cluster = Cluster(world, 2)
    cluster.may_go_alone = True
    leader = eventually_led(cluster)
    standby = cluster.hosts[leader.leadership.recorded]
    cluster.store.take_snapshot()
    snapshot = cluster.store.snapshots[-1]
    cluster.restart_share = 0
    standby.node.kill()
    world.run_for(200 * MS)
    cluster.store.snapshots = [snapshot]
    cluster.store.restore()
    leader.kill()
    standby.node = Node(standby)
    standby.node.run(standby.node.start)
    world.run_for(1_000 * MS)
    return cluster, leader


def test_a_restored_etcd_elects_no_engine_that_is_behind():
    cluster, leader = restore_etcd_and_lose_the_leader()
    assert cluster.leader is leader
    cluster.relent()
    cluster.check_journals()


def test_the_simulator_catches_an_engine_that_trusts_a_restored_etcd(monkeypatch):
    monkeypatch.setattr(Trust, "is_in_doubt", lambda trust: False)
    with pytest.raises(ViolationError, match="the leader has all that was released"):
        restore_etcd_and_lose_the_leader()


def test_a_hand_over_drops_nothing_and_waits_for_no_lease():
    cluster = Cluster(World(0), 2)
    leader = eventually_led(cluster)
    cluster.restart_share = 0
    leader.run(leader.make_changes)
    leader.run(leader.hand_over)
    cluster.world.run_for(LEASE_NS // 2)
    assert cluster.leader.name == leader.leadership.recorded
    assert cluster.leader.replica.ledger.includes(leader.replica.ledger.position())


def test_a_new_standby_releases_nothing_while_etcd_may_still_name_the_old_one():
    world = World(0)
    cluster = Cluster(world, 3)
    world.run_for(300 * MS)
    leader = cluster.leader
    named = cluster.hosts[leader.leadership.recorded]
    cluster.hosts[leader.name].cut_off_until_ns = world.now_ns + 1_000 * MS
    named.node.pause(400 * MS)
    world.run_for(10 * MS)
    named.node.core._link.end.pipe.cut()
    held_seq = leader.replicator.released_seq
    world.run_for(130 * MS)
    assert leader.replicator.standby not in ("", named.name)
    assert leader.replicator.stored_seq > held_seq == leader.replicator.released_seq
    world.run_for(500 * MS)
    assert leader.replicator.released_seq == held_seq


def test_the_calm_lifts_the_unread_limit_of_a_gateway_that_has_yet_to_join():
    world, venue = trading_venue(colocated=False, max_unsent_kb=1)
    venue.engine.pause(60 * MS)
    venue.gateways[0].kill()
    while not (venue.gateways[0].alive and venue.gateways[0].core):
        world.run_for(MS // 10)
    gateway = venue.gateways[0]
    assert gateway.port is None
    faults.Saboteur(venue).relent()
    world.run_for(200 * MS)
    assert gateway.port.connections.max_unsent == 64 * 1024


@pytest.mark.parametrize("colocated", [False, True])
def test_no_waiting_request_becomes_the_body_of_the_planted_bad_command(colocated):
    world, venue = trading_venue(colocated=colocated, gateways=1)
    gateway = venue.gateways[0]

    def flush_with_a_waiting_request():
        del gateway.flush
        gateway.core.in_flight.add(commands.bare(kinds.INDEX, 2))
        gateway.flush()

    gateway.flush = flush_with_a_waiting_request
    faults.send_poison(world, venue)
    world.run_for(200 * MS)
    assert world.reached["engine crashed by a command"] == 1


def test_a_colocated_gateway_does_not_start_from_reports_that_a_full_disk_holds_back():
    world, venue = trading_venue(colocated=True, gateways=1, segment_bytes=2048)
    sequencer = venue.engine.sequencer
    venue.disk.full = True
    while not sequencer.writer.is_out_of_room:
        world.run_for(MS)
    with pytest.raises(ValueError, match="uncommitted reports"):
        Colocation(venue.gateways[0].core, sequencer, int, durations(), print, print)
    assert not GatewayRole(venue, 0).alive
