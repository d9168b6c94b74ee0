"""The scenarios by name. Each takes a seed, raises whatever that finds, and returns something with a `world`."""

from tests.simulation.clusters import simulate_clusters
from tests.simulation.failover import simulate_failover
from tests.simulation.fix import simulate_fix
from tests.simulation.partitions import simulate_partitions
from tests.simulation.redundant import simulate_redundant
from tests.simulation.scenario import simulate

SCENARIOS = {
    "single": simulate,
    "partitions": simulate_partitions,
    "failover": simulate_failover,
    "redundant": simulate_redundant,
    "clusters": simulate_clusters,
    "fix": simulate_fix,
}
