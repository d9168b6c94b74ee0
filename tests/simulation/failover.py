"""One seed of a cluster: two or three engines and etcd, under faults. Whoever leads has all that was ever released."""

import msgspec

from gapless.domain import snapshot
from gapless.engine.replication import records
from gapless.tools.audit.run import audit
from tests.simulation import faults
from tests.simulation.disk import Disk
from tests.simulation.etcd import Store
from tests.simulation.node import Node
from tests.simulation.scenario import run_until
from tests.simulation.world import MS, Process, World, require

STORM_NS = 2_000 * MS


class Host:
    is_poisoned = False

    def __init__(self, cluster, name):
        self.cluster = cluster
        self.world = cluster.world
        self.name = name
        self.plan = None
        self.disk = Disk(self.world.random)
        self.fuse_cuts_power = False
        self.cut_off_until_ns = 0  # from etcd
        self.node = Node(self)
        self.node.kill()

    def lose_power(self):
        self.node.kill()
        self.disk.lose_power()

    def supervise(self):
        if not self.node.alive and self.world.chance(self.cluster.restart_share):
            if self.world.chance(0.3):
                self.disk.evict()
            self.node = Node(self)
            self.node.run(self.node.start)


def kill_node(world, host):
    host.node.kill()


def stop_node(world, host):
    host.node.run(host.node.stop)


def hand_over(world, host):
    if leader := host.cluster.leader:
        leader.run(leader.hand_over)


def pause_node(world, host):
    host.node.pause(world.span_ns(20, 400))


def pause_leader_that_is_ahead(world, host):
    """It has just journaled reports that its standby will never get."""
    leader = host.cluster.leader
    if leader and leader.is_serving() and leader.takes_commands and leader.leadership._link:
        leader.leadership._link.abort()
        for step in (leader.make_changes, leader.replicator.commit, leader.replicator.journal):
            leader.run(step)
        leader.pause(world.span_ns(200, 400))


def cut_off_from_etcd(world, host):
    host.cut_off_until_ns = world.now_ns + world.span_ns(50, 500)


def restore_etcd(world, host):
    """Often the leader is lost with it."""
    cluster = host.cluster
    if cluster.store.snapshots:
        cluster.store.restore()
        if cluster.leader and world.chance(0.5):
            cluster.leader.kill()


FAULTS = (
    restore_etcd,
    kill_node,
    stop_node,
    hand_over,
    pause_node,
    pause_leader_that_is_ahead,
    cut_off_from_etcd,
    faults.lose_power,
    faults.crash_in_disk_operation,
    faults.fill_disk,
    faults.fail_sync,
    faults.cut_connection,
    faults.clog_connection,
    faults.change_loss,
    faults.step_wall_clock,
)


class Cluster:
    host_type = Host
    partition, partitions = 0, 1

    def __init__(self, world, size):
        self.world = world
        self.store = Store(world)
        self.may_go_alone = world.chance(0.7)
        self.restart_share = world.random.choice((0.1, 0.3, 1))
        self.is_busy = True
        self.leader = None  # the last one elected
        self.heard = {}  # by term: the furthest position that has left any engine
        self.hosts = {name: self.host_type(self, name) for name in "ABC"[:size]}
        for host in self.hosts.values():
            Process(world).every(20, host.supervise)
        Process(world).every(100, self._back_up_etcd)

    def _back_up_etcd(self):
        if self.store.values:
            self.store.take_snapshot()

    def promote_if_asked(self):
        """The operator follows the message: where etcd names only engines that are behind, `gapless promote`."""
        leader, in_sync = self.store.read(records.LEADER, records.IN_SYNC)
        nodes = [host.node for host in self.hosts.values()]
        if all(node.core for node in nodes) and in_sync.value and not leader.value:
            node = max(nodes, key=lambda node: (node.replica.ledger.position().term, node.replica.ledger.seq))
            record = records.decode(b"", in_sync.value).in_sync
            named = [self.hosts[name].node.core for name in (record.leader, record.standby) if name]
            if node.name not in (record.leader, record.standby) and all(
                "run `gapless promote` there" in core.why_idle for core in named
            ):
                self.world.note("promoted after etcd went back", node.name)
                promoted = records.InSyncSet("promoted", node.name, holds=node.replica.ledger.position())
                self.store.write({}, {records.IN_SYNC: (msgspec.json.encode(promoted), 0)})

    def on_elected(self, node):
        self.world.note("elected again" if not self.leader or self.leader.name == node.name else "failover", node.name)
        self.leader = node
        for position in list(self.heard.values()):
            self.on_heard("an earlier leader", position)

    def put_to_work(self, leader):
        leader.every(7, leader.make_changes)

    def on_release(self, node, reports, last_seq):
        pass

    def on_heard(self, speaker, position):
        self.heard[position.term] = max(position, self.heard.get(position.term, position), key=lambda at: at.seq)
        require(
            self.leader.replica.ledger.includes(position), "the leader has all that was released", speaker, position
        )

    def start_faults(self):
        random = self.world.random
        self._strike_later(random.sample(FAULTS, random.randint(2, 6)))

    def relent(self):
        self.is_busy, self.restart_share, self.world.loss = False, 1, 0
        Process(self.world).every(200, self.promote_if_asked)
        for host in self.hosts.values():
            host.disk.fuse = host.disk.failing_syncs = 0

    def strike(self, kinds):
        if self.is_busy:
            fault, host = self.world.random.choice(kinds), self.world.random.choice(list(self.hosts.values()))
            self.world.note(f"fault: {fault.__name__}", host.name)
            fault(self.world, host)
            self._strike_later(kinds)

    def _strike_later(self, kinds):
        self.world.schedule(self.world.span_ns(0, 200 * self.partitions), self.strike, kinds)

    def unsettled(self):
        leader = self.leader
        if not (leader and leader.is_serving() and leader.takes_commands):
            return "nobody leads"
        if not leader.leadership.recorded or leader.leadership.recorded != leader.replicator.standby:
            return "no standby is in sync"
        standby = self.hosts[leader.leadership.recorded].node
        if not (standby.alive and standby.history and standby.history.ledger.seq == leader.replica.ledger.seq):
            return "reports wait"
        return ""

    def check_journals(self):
        run_until(self.world, self.unsettled, "a leader and its standby converge once the faults stop")
        state = snapshot.dump(self.leader.replica.ledger)
        for name in (self.leader.name, self.leader.leadership.recorded):
            findings = audit(self.hosts[name].disk, rematch=True)
            require(snapshot.dump(findings.ledger) == state, "both journals give the leader's state", name)


def simulate_failover(seed, verbose=False):
    """Returns the cluster as it ended. Raises whatever the seed finds."""
    world = World(seed, verbose)
    cluster = Cluster(world, world.random.choice((2, 3)))
    cluster.start_faults()
    world.run_for(STORM_NS)
    cluster.relent()
    cluster.check_journals()
    return cluster
