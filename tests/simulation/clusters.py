"""One seed of an exchange whose partitions are each a cluster, on the same hosts."""

from tests.simulation import faults, redundant
from tests.simulation.partitions import Exchange, Partition
from tests.simulation.redundant import ServedVenue, ServingCluster
from tests.simulation.scenario import play
from tests.simulation.world import World


class ServedPartition(ServedVenue, Partition):
    pass


class RedundantExchange(Exchange):
    def make_venue(self, partition):
        return ServingCluster(self.world, lambda cluster: ServedPartition(cluster, self, partition)).venue

    def start_faults(self):
        if self.world.chance(0.5):  # or few connections last through a failover
            self.start_races()
        for venue in self.venues:
            venue.cluster.start_faults()
        self.every(self.world.random.choice((700, 3_000)), self._lose_host)

    def _lose_host(self):
        name = self.world.random.choice("AB")
        self.world.note("host lost with all its partitions", name)
        for venue in self.venues:
            venue.cluster.hosts[name].lose_power()


def simulate_clusters(seed, verbose=False):
    """Returns the exchange as it ended. Raises whatever the seed finds."""
    world = World(seed, verbose)
    exchange = RedundantExchange(world, **redundant.PLAN)
    clusters = [venue.cluster for venue in exchange.venues]
    exchange.start_faults()
    saboteurs = [faults.Saboteur(venue, redundant.FAULTS, spacing=3) for venue in exchange.venues]
    play(world, exchange.venues, [exchange, *clusters, *saboteurs], redundant.STORM_NS)
    for cluster in clusters:
        cluster.check_journals()
    return exchange
