"""etcd, and a way to run the election's coroutines on the simulated clock."""

import itertools
import types

from gapless.cluster.etcd import EtcdError, Stored
from tests.simulation.world import MS

LEASE_NS = 150 * MS
TIMEOUT_NS = 40 * MS


@types.coroutine
def sleep(duration_ns):
    yield duration_ns


def spawn(process, coroutine):
    def step():
        for duration_ns in itertools.islice(steps, 1):
            process.after(duration_ns, step)

    steps = coroutine.__await__()
    process.run(step)


class Store:
    def __init__(self, world):
        self.world = world
        self.values = {}
        self.leases = {}  # when each runs out
        self.numbers = itertools.count(1)

    def read(self, *keys):
        live = {0} | {lease for lease, until_ns in self.leases.items() if until_ns > self.world.now_ns}
        self.leases = {lease: self.leases[lease] for lease in live - {0}}
        self.values = {key: stored for key, stored in self.values.items() if stored.lease in live}
        return [self.values.get(key, Stored()) for key in keys]

    def write(self, if_revisions, values):
        if [stored.revision for stored in self.read(*if_revisions)] != list(if_revisions.values()):
            return False
        revision = next(self.numbers)
        self.values |= {key: Stored(value, revision, lease) for key, (value, lease) in values.items()}
        return True

    def grant(self, ttl_s):
        lease = next(self.numbers)
        self.leases[lease] = self.world.now_ns + LEASE_NS
        return lease

    def keep_alive(self, lease):
        if self.leases.get(lease, 0) > self.world.now_ns:
            self.leases[lease] = self.world.now_ns + LEASE_NS

    def revoke(self, lease):
        self.leases.pop(lease, None)


class Etcd:
    """One host's client. A call that has timed out may still take effect, much later."""

    def __init__(self, store, host):
        self.store = store
        self.host = host

    def __getattr__(self, name):
        world, operation = self.store.world, getattr(self.store, name)

        async def call(*arguments):
            if self.host.cut_off_until_ns > world.now_ns or world.chance(world.loss / 2):
                if world.chance(0.5):
                    world.schedule(world.span_ns(0, 300), operation, *arguments)
                await sleep(TIMEOUT_NS)
                raise EtcdError("no answer")
            await sleep(world.latency_ns())
            result = operation(*arguments)
            await sleep(world.latency_ns())
            return result

        return call
