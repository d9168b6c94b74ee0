"""The engine and the archiver, wired as their shells wire them, and the link that carries commands."""

from contextlib import suppress

from gapless.engine import startup
from gapless.engine.command_receiver import CommandReceiver
from gapless.errors import Refusal
from gapless.journal import checkpoints, files, maintenance, storage
from gapless.journal.history import History
from gapless.roles.archiver.service import Archive
from gapless.stream import names
from gapless.stream.command_sender import CommandSender
from gapless.stream.publisher import Publisher
from tests.simulation.disk import CrashError
from tests.simulation.witness import split
from tests.simulation.world import MS, Pipe, Process

SECRET = b"the simulated exchange's secret"
GRACE_NS = 150 * MS


class Role(Process):
    def __init__(self, venue):
        super().__init__(venue.world)
        self.venue = venue
        self.plan = venue.plan


class DiskUser(Role):
    def run(self, work, arguments=()):
        self.errors_before = self.venue.disk.errors
        super().run(work, arguments)

    def on_error(self, error):
        disk = self.venue.disk
        if isinstance(error, CrashError):
            self.world.note(f"crash in a {error}", type(self).__name__)
            self.venue.lose_power() if self.venue.fuse_cuts_power else self.kill()
        elif isinstance(error, OSError | Refusal) and not isinstance(error, files.DamageError):
            if disk.errors == self.errors_before and not disk.marks()[storage.SYNC_FAILED]:
                raise error
            self.world.note("stopped by a disk error", error)
            self.kill()
        else:
            raise error


class Syncer:
    """The sync takes effect when the engine learns of it, so until then a power loss may keep any part."""

    def __init__(self, engine):
        self.engine = engine
        self.file = None
        self.done_ns = 0

    def start(self, file):
        world = self.engine.world
        world.reached["sync overlapped"] += 1
        self.file, delay_ns = file, world.span_ns(0, 3)
        self.done_ns = world.now_ns + delay_ns
        self.engine.after(delay_ns, self.engine.commit)

    def is_done(self):
        return self.engine.world.now_ns >= self.done_ns

    def finish(self):
        self.file.sync()
        self.engine.on_synced()


class Engine(DiskUser):
    def __init__(self, venue):
        super().__init__(venue)
        self.sequencer = None
        self.local_gateway = None
        self.takes_commands = True
        self.command_ends = []
        self._commit_scheduled = False

    def start(self):
        world, venue, plan = self.world, self.venue, self.plan
        if venue.archiver:
            venue.archiver.kill()
        how = startup.Start(
            durable=plan.durable,
            segment_bytes=plan.segment_bytes,
            grace_ns=GRACE_NS,
            now_ns=world.wall_ns(),
            clock_offset_ns=world.wall_offset_ns,
            turn_reports=plan.turn_reports,
            zone=-20,
            boot_id=f"boot {venue.boots}",
            random_below=world.random.randrange,
            partition=venue.partition,
            partitions=plan.partitions,
            sightings=venue.sightings(),
            syncer=Syncer(self) if plan.durable else None,
        )
        self.sequencer = startup.start(venue.disk, how, world.note)
        self.serve()
        if not plan.colocated:
            self.overlap_syncs()

    def on_synced(self):
        """From here the archiver may serve them, even if the engine dies on its next write and publishes none."""
        self.venue.witness.on_release(self.sequencer.syncing)

    def overlap_syncs(self):
        if self.plan.durable:
            self.sequencer.overlap_bytes = self.world.random.choice((1, 300, 1_000))

    def serve(self):
        self.ledger = self.sequencer.ledger
        self.world.note("engine started", self.ledger.position())
        self.venue.witness.on_recovery(self.ledger)
        session = names.stream_session(self.ledger.position())
        self.publisher = Publisher(SECRET, session, self.ledger.seq + 1, self.plan.datagram_bytes)
        self.every(10, self._on_timer)

    def on_error(self, error):
        if self.venue.is_poisoned and isinstance(error, IndexError) and self.sequencer.stopped:
            self.world.note("engine crashed by a command", self.sequencer.state.poisoned)
            self.kill()
        else:
            super().on_error(error)

    def is_serving(self):
        return self.alive and self.sequencer is not None

    def stop(self):
        self.venue.archiver.kill()
        startup.stop(self.sequencer)
        self.kill()

    def kill(self):
        super().kill()
        if self.local_gateway:
            self.local_gateway.kill()

    def pause(self, duration_ns):
        super().pause(duration_ns)
        if self.local_gateway:
            self.local_gateway.pause(duration_ns)

    def stop_taking_commands(self):
        self.takes_commands = False
        for end in self.command_ends:
            end.close()

    def commit(self):
        self._commit_scheduled = False
        self.release()

    def release(self):
        if self.local_gateway:
            self.local_gateway.run_pair()
        elif reports := self.sequencer.commit():
            self.show_released(reports)
            self.publish(reports, self.sequencer.writer.committed_seq)

    def show_released(self, latest):
        """Shows the witness those of the latest committed reports that it has not seen."""
        witness = self.venue.witness
        if unseen := self.sequencer.writer.committed_seq - witness.ledger.seq:
            witness.on_release(b"".join(split(latest)[-unseen:]))

    def publish(self, reports, last_seq):
        self._broadcast(self.publisher.publish(reports, last_seq, self.world.now_ns))

    def accept(self, end):
        receiver = CommandReceiver(self.sequencer)

        def on_frame(frame):
            if not receiver.take(frame, self.world.now_ns):
                end.write(receiver.last_frame)
                end.close()
            elif not self._commit_scheduled:
                self._commit_scheduled = True
                self.after(self.world.span_ns(0, 1), self.commit)

        end.on_data, end.on_lost = on_frame, receiver.on_closed
        self.command_ends.append(end)
        if not self.takes_commands:
            end.close()

    def _on_timer(self):
        if self.takes_commands:
            self.sequencer.follow_clock(self.world.now_ns, self.world.wall_ns())
            space, backlog = self.world.disk_space, self.ledger.backlog
            if (space.pace, space.is_full) != (backlog.disk_pace, backlog.is_disk_full):
                self.sequencer.make(space, self.world.now_ns)
            self.sequencer.on_timer(self.world.now_ns)
        self.commit()
        if self.local_gateway:
            self.local_gateway.pair.publish_leftovers()
        self._broadcast(self.publisher.heartbeats(self.world.now_ns))

    def _broadcast(self, datagrams):
        for follower in self.venue.followers():
            for datagram in datagrams:
                self.world.send_datagram(follower.role, follower.on_datagram, datagram)


class Archiver(DiskUser):
    def __init__(self, venue):
        super().__init__(venue)
        self.history = History(venue.disk, *checkpoints.newest(venue.disk, lambda path: None))
        self.checkpoint_seq = self.history.ledger.seq
        self.history.catch_up()
        self.archive = Archive(self.history, SECRET, self.plan.datagram_bytes)
        self.admin = None
        self.every(30, self._keep_up)

    def _keep_up(self):
        world, disk, history = self.world, self.venue.disk, self.history
        history.catch_up()
        if history.ledger.seq - self.checkpoint_seq >= self.plan.checkpoint_reports:
            self.checkpoint_seq = history.ledger.seq
            self._soon(maintenance.store_checkpoint, disk, self.checkpoint_seq, history.checkpoint())
        if world.chance(0.3):
            self._soon(maintenance.prepare_spare, disk, self.plan.segment_bytes, False)
        if world.chance(0.1):
            self._soon(disk.sync_marks)
        if not self.plan.durable and world.chance(0.4):
            self._soon(maintenance.sync_committed, disk)

    def _soon(self, work, *arguments):
        def attempt():
            with suppress(OSError):
                work(*arguments)

        self.after(self.world.span_ns(0, 20), attempt)


class CommandLink:
    def __init__(self, role, outbox, position, on_fenced):
        self.role = role
        self.outbox = outbox
        self.sender = CommandSender(outbox, position)
        self.flush = self.sender.flush
        self.on_fenced = on_fenced
        self.end = None
        self._connect()

    def _connect(self):
        engine = self.role.venue.engine
        if not engine.is_serving():
            self._reconnect()
            return
        self.end, far = Pipe(self.role, engine).ends
        engine.accept(far)
        self.end.on_data, self.end.on_lost = self._on_frame, self._reconnect
        self.role.world.reached["batch sent again"] += len(self.outbox.batches_to_resend())
        self.sender.on_open(lambda frame: self.end.closing or self.end.write(frame))

    def _reconnect(self):
        self.role.after(self.role.world.span_ns(5, 25), self._connect)

    def _on_frame(self, frame):
        if not self.sender.is_fenced_by(frame):
            return
        self.role.world.note("source fenced", self.sender.fenced)
        self.end.on_lost = lambda: None
        self.end.close()
        self.on_fenced()
