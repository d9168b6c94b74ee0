"""One seed of a cluster with a whole venue around it: gateways and clients ride through its failovers."""

from tests.simulation import faults
from tests.simulation.failover import Cluster, Host
from tests.simulation.node import SEGMENT_BYTES
from tests.simulation.scenario import play
from tests.simulation.venue import Venue
from tests.simulation.witness import split
from tests.simulation.world import MS, World, require

STORM_NS = 1_500 * MS
MOST_LAG_MS = 60  # until the other roles learn of a new leader
PLAN = {"durable": True, "colocated": False, "segment_bytes": SEGMENT_BYTES}
FAULTS = (faults.kill_consumer, faults.stall_accounts, faults.clog_connection, faults.change_loss)


class ServingHost(Host):
    """What its engine and archiver see of the venue."""

    @property
    def engine(self):
        return self.node

    @property
    def witness(self):
        return self.cluster.venue.witness

    def followers(self):
        return self.cluster.venue.followers()


class ServedVenue(Venue):
    def __init__(self, cluster, *arguments, **fixed):
        self.cluster = cluster
        super().__init__(*arguments, **fixed)

    def follow(self, leader):
        if leader is not self.cluster.leader:
            return
        if self.archiver:
            self.archiver.kill()
        self.engine = leader
        for gateway in self.gateways:
            if gateway and gateway.link and gateway.link.end:
                gateway.after(self.world.span_ns(0, MOST_LAG_MS), gateway.link.end.close)

    def _supervise(self):
        super()._supervise()
        self.engine.archiver = self.archiver

    def _supervise_engine(self):
        self.engine = self.engine or self.cluster.hosts["A"].node


class ServingCluster(Cluster):
    host_type = ServingHost

    def __init__(self, world, make_venue):
        super().__init__(world, world.random.choice((2, 3)))
        self.venue = make_venue(self)
        self.partition, self.partitions = self.venue.partition, self.venue.plan.partitions
        for host in self.hosts.values():
            host.plan = self.venue.plan

    def on_elected(self, node):
        if self.leader and self.leader.name != node.name:
            for client in self.venue.clients:
                if client.logged_in:
                    self._watch_ride(client, client.end, client.last_refs.get(client.day, 0))
        super().on_elected(node)

    def put_to_work(self, leader):
        self.venue.disk = leader.venue.disk
        leader.serve()
        self.world.schedule(self.world.span_ns(0, MOST_LAG_MS), self.venue.follow, leader)

    def on_release(self, node, reports, last_seq):
        witness = self.venue.witness
        if node is self.leader:
            witness.on_release(reports)
        else:
            self.world.note("released by a deposed leader", node.name)
            late = split(reports)
            require(late == witness.stream[last_seq - len(late) : last_seq], "no number has two meanings", last_seq)
        node.publish(reports, last_seq)

    def _watch_ride(self, client, end, last_ref):
        """Until an order sent after the election is answered on a connection from before it."""
        if client.end is end and client.answered_ref > last_ref:
            self.world.note("client traded on through a failover", client.name)
        elif client.end is end:
            client.after(20 * MS, self._watch_ride, client, end, last_ref)


def simulate_redundant(seed, verbose=False):
    """Returns the cluster as it ended. Raises whatever the seed finds."""
    world = World(seed, verbose)
    cluster = ServingCluster(world, lambda cluster: ServedVenue(cluster, world, **PLAN))
    cluster.start_faults()
    play(world, [cluster.venue], [cluster, faults.Saboteur(cluster.venue, FAULTS, spacing=3)], STORM_NS)
    cluster.check_journals()
    return cluster
