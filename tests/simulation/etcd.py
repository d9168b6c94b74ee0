"""etcd, and a way to run the election's coroutines on the simulated clock."""

import itertools
import types

from gapless.cluster.etcd import EtcdError, Stored
from tests.simulation.world import MS

LEASE_NS = 150 * MS
TIMEOUT_NS = 40 * MS
RESTORE_NS = 250 * MS  # the least that it takes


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
        self.snapshots = []
        self.down_until_ns = 0

    def take_snapshot(self):
        self.read()
        self.snapshots.append((dict(self.values), list(self.leases), next(self.numbers)))

    def restore(self):
        """As in etcd, revisions go back too, and each lease starts afresh."""
        values, leases, number = self.world.random.choice(self.snapshots[-8:])
        self.down_until_ns = self.world.now_ns + RESTORE_NS + self.world.span_ns(1, 100)
        self.values, self.numbers = dict(values), itertools.count(number)
        self.leases = dict.fromkeys(leases, self.down_until_ns + LEASE_NS)

    def apply(self, name, arguments, sent_ns):
        """None if it was lost with a restore."""
        if sent_ns >= self.down_until_ns:
            return (getattr(self, name)(*arguments),)
        return None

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
        return lease, ttl_s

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
        world, store = self.store.world, self.store

        async def call(*arguments):
            sent_ns = world.now_ns
            if self.host.cut_off_until_ns > sent_ns or world.chance(world.loss / 2):
                if world.chance(0.5):
                    world.schedule(world.span_ns(0, 300), store.apply, name, arguments, sent_ns)
            else:
                await sleep(world.latency_ns())
                outcome = store.apply(name, arguments, sent_ns)
                await sleep(world.latency_ns())
                if outcome and sent_ns >= store.down_until_ns:
                    return outcome[0]
            await sleep(TIMEOUT_NS)
            raise EtcdError("no answer")

        return call
