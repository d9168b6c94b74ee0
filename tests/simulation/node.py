"""The process around a cluster's node: its clock, tasks and links are the simulator's."""

from contextlib import suppress

from gapless.cluster import node
from gapless.cluster.election import StepDownError
from gapless.cluster.host import Timing
from gapless.domain import changes
from gapless.domain.limits import TURN_REPORTS
from gapless.engine import startup
from gapless.engine.replication import messages, records
from gapless.engine.replication.replica import JournalChangedError, Replica
from gapless.engine.replication.replicator import Replicator
from gapless.journal import checkpoints, maintenance
from gapless.journal.history import History
from gapless.stream import names
from tests.simulation.engine import GRACE_NS, Engine, Syncer
from tests.simulation.etcd import LEASE_NS, RESTORE_NS, Etcd, sleep, spawn
from tests.simulation.world import Pipe

SEGMENT_BYTES = 2_048
TIMING = Timing(LEASE_NS / 1e9, 0.08, 0.1, RESTORE_NS / 1e9, look_s=0.02, watch_s=0.01, answer_s=0.2, retry_s=0.03)


class Link:
    def __init__(self, end, on_message):
        self.end = end
        self.abort, self.is_closed = end.abort, end.is_closing
        end.on_data = lambda frame: on_message(self, messages.decode(frame))

    def tell(self, message):
        self.end.write(messages.encode(message))

    def close(self, cause):
        self.end.close()


class Log:
    def __init__(self, host):
        self.info = self.warning = self.error = lambda event, **fields: host.world.note(event, host.name, fields)


class Node(Engine):
    def __init__(self, host):
        super().__init__(host)
        self.cluster = host.cluster
        self.name = host.name
        self.log = Log(host)
        self.is_woken = False
        self.core = self.replica = self.replicator = self.leadership = self.archiver = self.history = None

    def start(self):
        self.replica = Replica(self.venue.disk, SEGMENT_BYTES, self.world.note)
        etcd, me = Etcd(self.cluster.store, self.venue), records.Leader(self.name, "", "", "")
        self.core = node.Node(self, etcd, me, f"{self.world.now_ns}{self.name}", self.replica, TIMING)
        self.spawn(self._run())
        self.every(40, self._archive)

    def now_s(self):
        return self.world.now_ns / 1e9

    async def sleep(self, duration_s):
        await sleep(int(duration_s * 1e9))

    async def sleep_until_woken(self, longest_s):
        until_s = self.now_s() + longest_s
        while not self.is_woken and self.now_s() < until_s:
            await self.sleep(TIMING.watch_s)
        self.is_woken = False

    def wake(self):
        self.is_woken = True

    def on_settled(self):
        pass

    on_synced = on_settled

    def spawn(self, work):
        spawn(self, work)

    async def connect(self, name, on_message, opening):
        other = self.cluster.hosts[name].node
        if not (other.alive and other.core):
            return None
        near, far = Pipe(self, other).ends
        Link(far, other.core.on_request)
        link = Link(near, on_message)
        link.tell(opening)
        return link

    def on_error(self, error):
        if isinstance(error, StepDownError | JournalChangedError):
            self.world.note("stepped down" if isinstance(error, StepDownError) else "journal changed", self.name, error)
            self.kill()
        else:
            super().on_error(error)

    def is_serving(self):
        return self.alive and self.leadership is not None

    def kill(self):
        super().kill()
        if self.archiver:
            self.archiver.kill()

    def release(self):
        self.replicator.commit()

    def hand_over(self):
        """As an operator asks for it."""
        if self.is_serving():
            self.spawn(self.connect(self.name, lambda link, answer: link.abort(), messages.HandOver()))

    def stop(self):
        if not self.is_serving():
            self.kill()
        elif self.takes_commands:
            self.spawn(self._stop())

    async def _run(self):
        await self.core.stand_by()
        world, replica = self.world, self.replica
        place = self.cluster.partition, self.cluster.partitions
        how = startup.Start(True, SEGMENT_BYTES, GRACE_NS, world.wall_ns(), 0, "boot", world.random.randrange, *place)
        how = how._replace(clock_offset_ns=world.wall_offset_ns, turn_reports=world.random.choice((4, TURN_REPORTS)))
        self.sequencer = startup.open_term(replica.ledger, replica.writer, how, world.note)
        self.sequencer.syncer, self.sequencer.overlap_bytes = Syncer(self), world.random.choice((1, 300, 1_000))
        self.replicator = Replicator(self.sequencer, self._release, self.cluster.may_go_alone)
        self.leadership = self.core.lead(self.replicator, self.stop_taking_commands)
        self.cluster.on_elected(self)
        self.cluster.put_to_work(self)

    async def _stop(self):
        await self.leadership.resign()
        startup.stop(self.sequencer)
        self.kill()

    def make_changes(self):
        if self.cluster.is_busy and self.takes_commands:
            made = [changes.Noted(self.name)]
            if self.world.chance(0.03):
                made = [changes.DayEnded(), changes.DayStarted(names.new_session(self.world.random.randrange))]
            for change in made:
                self.sequencer.make(change, self.world.now_ns)
            self.after(self.world.span_ns(0, 3), self.replicator.commit)

    def _release(self, reports, last_seq):
        self.cluster.on_heard(self.name, self.replicator.released_position())
        self.cluster.on_release(self, reports, last_seq)

    def _archive(self):
        """An archiver shows consumers whatever its commit mark covers."""
        disk = self.venue.disk
        if self.replicator or self.replica.is_confirmed:
            self.history = self.history or History(disk, *checkpoints.newest(disk, lambda path: None))
            self.history.catch_up()
            self.cluster.on_heard(f"{self.name}'s archiver", self.history.ledger.position())
            if self.world.chance(0.3):
                with suppress(OSError):
                    maintenance.store_checkpoint(disk, self.history.ledger.seq, self.history.checkpoint())
