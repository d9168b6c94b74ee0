"""An engine of a cluster: the real replica, shipper and election, wired as their shells wire them."""

from contextlib import suppress

from gapless.cluster.election import DeposedError, Election
from gapless.cluster.etcd import EtcdError
from gapless.domain import changes
from gapless.engine import startup
from gapless.engine.replication import messages, records
from gapless.engine.replication.replica import JournalChangedError, Replica
from gapless.engine.replication.shipper import Shipper
from gapless.journal import checkpoints, upkeep
from gapless.roles.archiver.history import History
from gapless.stream import names
from tests.simulation.engine import GRACE_NS, Engine
from tests.simulation.etcd import LEASE_NS, Etcd, sleep, spawn
from tests.simulation.world import MS, Pipe

SEGMENT_BYTES = 2_048
WATCH_MS = 10
PATIENT_WATCHES = 8


class SimulatedElection(Election):
    def __init__(self, etcd, name, reign):
        self.etcd = etcd
        self.me = records.Leader(name, "", "", "")
        self.reign = reign
        self._lease_s = 0


class Node(Engine):
    def __init__(self, host):
        super().__init__(host)
        self.cluster = host.cluster
        self.name = host.name
        self.election = SimulatedElection(Etcd(self.cluster.store, host), host.name, str(self.world.now_ns) + host.name)
        self.replica = self.shipper = self.archiver = self.history = None
        self.link = None  # to the leader, or from the standby
        self.followed = ""
        self.recorded = None
        self.unanswered_watches = 0

    def start(self):
        self.replica = Replica(self.venue.disk, SEGMENT_BYTES, self.world.note)
        spawn(self, self._stand_by())
        self.every(40, self._archive)

    def on_error(self, error):
        if isinstance(error, DeposedError | JournalChangedError):
            self.world.note("deposed" if isinstance(error, DeposedError) else "journal changed", self.name, error)
            self.kill()
        else:
            super().on_error(error)

    def is_serving(self):
        return self.alive and self.shipper is not None

    def kill(self):
        super().kill()
        if self.archiver:
            self.archiver.kill()

    def release(self):
        self.shipper.commit()

    def hand_over(self):
        """As an operator asks for it."""
        if self.is_serving() and self.recorded and self.recorded == self.shipper.standby:
            self.stop()

    def stop(self):
        if not self.is_serving():
            self.kill()
        elif self.takes_commands:
            spawn(self, self._resign())

    def accept_standby(self, end):
        def on_message(message):
            if isinstance(message, messages.Stored) and end is self.link:
                self.unanswered_watches = 0
                self.shipper.on_stored(message)
            elif isinstance(message, messages.Follow):
                if self.shipper.on_follow(message, lambda message: end.write(messages.encode(message))):
                    self.link, self.unanswered_watches, end.on_lost = end, 0, self._lose_standby
                else:
                    end.close()

        end.on_data = lambda frame: on_message(messages.decode(frame))

    async def _stand_by(self):
        election = self.election
        while True:
            with suppress(EtcdError):
                state = await election.look()
                if election.has_won(state):
                    break
                if state.leader is not None and state.leader.name != self.name:
                    self._follow(state.leader.name)
                elif not self.replica.why_not_eligible(self.name, state.custody):
                    await election.campaign(state, self.replica.ledger.position())
                    continue
            await sleep(20 * MS)
        self._lead()

    def _follow(self, name):
        if self.link and not self.link.closing:
            if name == self.followed:
                return
            self.link.abort()
        follow, leader = self.replica.follow(self.name), self.cluster.hosts[name].node
        if leader.alive and leader.shipper:
            self.followed = name
            self.link, far = Pipe(self, leader).ends
            leader.accept_standby(far)
            self.link.on_data = lambda frame: self._take(messages.decode(frame))
            self.link.write(messages.encode(follow))

    def _take(self, message):
        if isinstance(message, messages.Records):
            self.link.write(messages.encode(self.replica.on_records(message)))
        elif isinstance(message, messages.Seed):
            self.world.note("seeded from a checkpoint" if message.checkpoint else "seeded", self.name)
            self.replica.on_seed(message)
        elif isinstance(message, messages.Cut):
            self.world.note("unacknowledged tail cut", self.name, message)
            self.replica.on_cut(message)

    def _lead(self):
        world, replica = self.world, self.replica
        if self.link:
            self.link.abort()
        self.link = None
        replica.close()
        place = self.cluster.partition, self.cluster.partitions
        how = startup.Start(True, SEGMENT_BYTES, GRACE_NS, world.wall_ns(), 0, "boot", world.random.randrange, *place)
        self.sequencer = startup.open_term(replica.ledger, replica.writer, how, world.note)
        self.shipper = Shipper(self.sequencer, self._release, self.cluster.may_go_alone)
        self.cluster.on_elected(self)
        spawn(self, self._keep_lease())
        spawn(self, self._keep_custody())
        self.every(WATCH_MS, self._watch_standby)
        self.cluster.put_to_work(self)

    async def _resign(self):
        self.stop_taking_commands()
        deadline_ns = self.world.now_ns + PATIENT_WATCHES * WATCH_MS * MS
        while self.link and not self.shipper.is_drained() and self.world.now_ns < deadline_ns:
            await sleep(MS)
        self.world.note("handed over" if self.link and self.shipper.is_drained() else "resigned undrained", self.name)
        await self.election.resign()
        startup.stop(self.sequencer)
        self.kill()

    async def _keep_lease(self):
        while self.takes_commands:
            with suppress(EtcdError):
                await self.election.renew()
            await sleep(LEASE_NS // 5)

    async def _keep_custody(self):
        shipper = self.shipper
        while self.takes_commands:
            wanted = shipper.standby if shipper.is_in_sync() else ""
            if wanted != self.recorded:
                self.recorded = None
                with suppress(EtcdError):
                    await self.election.record(wanted, shipper.released_position())
                    self.recorded = wanted
                    self.world.note("standby in sync" if wanted else "leader alone", self.name, wanted)
            if self.recorded is not None:
                shipper.on_recorded(self.recorded)
            await sleep(WATCH_MS * MS)

    def _watch_standby(self):
        if self.link:
            self.shipper.pulse()
            self.unanswered_watches += 1
            if self.unanswered_watches > PATIENT_WATCHES:
                self.link.abort()

    def _lose_standby(self):
        self.world.note("standby lost", self.name, self.shipper.standby)
        self.link = None
        self.shipper.on_standby_lost()

    def make_changes(self):
        if self.cluster.is_busy and self.takes_commands:
            made = [changes.Noted(self.name)]
            if self.world.chance(0.03):
                made = [changes.DayEnded(), changes.DayStarted(names.new_session(self.world.random.randrange))]
            for change in made:
                self.sequencer.make(change, self.world.wall_ns())
            self.after(self.world.span_ns(0, 3), self.shipper.commit)

    def _release(self, reports, last_seq):
        self.cluster.on_heard(self.name, self.shipper.released_position())
        self.cluster.on_release(self, reports, last_seq)

    def _archive(self):
        """An archiver shows consumers whatever its commit mark covers."""
        disk = self.venue.disk
        if self.shipper or self.replica.is_confirmed:
            self.history = self.history or History(disk, *checkpoints.newest(disk, lambda path: None))
            self.history.catch_up()
            self.cluster.on_heard(f"{self.name}'s archiver", self.history.ledger.position())
            if self.world.chance(0.3):
                with suppress(OSError):
                    upkeep.store_checkpoint(disk, self.history.ledger.seq, self.history.checkpoint())
