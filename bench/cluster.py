"""What a standby costs, and what partitions cost. Every process is on this machine, and feed and view are off."""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

from bench import Row, paced, rig
from bench.latency import us
from tests.cluster.rig import Cluster, is_in_sync, leads, wait_in_sync
from tests.exchange import Exchange, eventually

PARTITIONS = (1, 2, 4)
# Load that fills the machine must cause no failover, and no acknowledgement from the leader's disk alone.
PATIENT = {"lease_s": 60, "standby_timeout_ms": 60_000, "without_standby": "wait"}
STANDBY_TARGETS = {"throughput": {"at_least": 0.8}, "round trip, p99": {"at_most": 3}}
CPU_S = "process_cpu_seconds_total"


@contextlib.contextmanager
def with_standby(run):
    def make(**settings):
        return Exchange(tempfile.mkdtemp(dir=run.directory), **settings)

    cluster = Cluster(run.directory, make)
    cluster.start_etcd()
    try:
        settings = {"engine": {"segment_kb": 65_536}, "cluster": PATIENT}
        leader, standby = (cluster.add_host(**settings) for _ in range(2))
        leader.spawn("engine")
        eventually(lambda: leads(leader))
        cluster.start(standby, ("engine",))
        cluster.start(leader, ("accounts", "gateway"))
        wait_in_sync(leader, standby)
        yield leader
        if not (leads(leader) and is_in_sync(standby)):
            raise RuntimeError("the leader or its standby was lost during the run")
    finally:
        for host in cluster.hosts:
            host.down()
        cluster.stop_etcd()


def order_path(run, exchange):
    async def work(load):
        return paced.order_round_trips(load, 200 if run.quick else 5_000)

    latencies = rig.under_load(exchange, work, connections=1)
    return {
        ("throughput", "orders/s"): rig.throughput(run, exchange).orders_per_s,
        **{(f"round trip, p{percent}", "µs"): us(latencies, percent) for percent in (50, 99)},
    }


def standby_rows(run):
    with rig.running(run, {"ack": "disk"}) as exchange:
        disk = order_path(run, exchange)
    with with_standby(run) as exchange:
        standby = order_path(run, exchange)
    for (what, unit), value in standby.items():
        yield Row(f"ack standby, {what}", value, unit, "ack disk", disk[what, unit], **STANDBY_TARGETS.get(what, {}))


def cpu_s(homes):
    """One gateway and one account service serve all partitions."""
    places = {"gateway": homes[:1], "accounts": homes[:1], "engine": homes, "archiver": homes}
    return {role: sum(rig.metrics(home, role)[CPU_S] for home in some) for role, some in places.items()}


def cost_us(run, partitions):
    """Processor time for each order or cancel, by role. The flow and the number of connections stay the same."""
    with rig.running(run, {"partitions": partitions}) as exchange:
        homes = exchange.home.each_partition()

        async def settled_cpu_s():
            for home in homes:
                await rig.caught_up(home)
            return cpu_s(homes)

        async def work(load):
            if len(load.venue.markets) != partitions:
                raise RuntimeError(f"the instruments are on {len(load.venue.markets)} partitions, not {partitions}")
            await rig.timed(exchange, load, seconds=rig.seconds(run) / 6)
            before = await settled_cpu_s()
            figures = await rig.timed(exchange, load, seconds=rig.seconds(run))
            after = await settled_cpu_s()
            return {role: (after[role] - before[role]) * 1e6 / (figures.accepted + figures.canceled) for role in after}

        most = max(PARTITIONS)
        return rig.under_load(exchange, work, instruments=most, connections=most // partitions)


def partition_rows(run):
    costs = {count: cost_us(run, count) for count in PARTITIONS}
    for count, cost in costs.items():
        for what, roles in (("every role", list(cost)), ("the engines", ["engine"]), ("the gateway", ["gateway"])):
            ours, single = (sum(one[role] for role in roles) for one in (cost, costs[1]))
            against = ("partitions = 1", single) if count > 1 else ()
            yield Row(f"partitions = {count}, processor time of {what}", ours, "µs/order", *against)


def rows(run):
    if shutil.which("etcd"):
        yield from standby_rows(run)
    else:
        print("cluster: the standby's rows are left out, since they need etcd", file=sys.stderr)
    if Path("/proc/self/stat").exists():
        yield from partition_rows(run)
    else:
        print("cluster: the partitions' rows are left out, since they need /proc", file=sys.stderr)
