"""What goes wrong. Each seed draws a few kinds, so that a rare pair of them meets often in some seeds."""

from gapless.domain import changes, commands, kinds
from gapless.domain.ledger import change_in
from gapless.engine import startup
from gapless.errors import Refusal
from gapless.journal import files
from tests.simulation import orders
from tests.simulation.disk import Disk
from tests.simulation.world import MS, Process, require


def kill_engine(world, venue):
    venue.engine.kill()


def stop_engine(world, venue):
    if venue.engine.is_serving():
        venue.engine.run(venue.engine.stop)


def kill_archiver(world, venue):
    venue.archiver.kill()


def kill_consumer(world, venue):
    world.random.choice((*venue.gateways, venue.accounts, venue.feed)).kill()


def pause_role(world, venue):
    world.random.choice((venue.engine, venue.archiver, *venue.consumers())).pause(world.span_ns(10, 220))


def stall_accounts(world, venue):
    venue.snapshot_delay_ms = world.random.choice((20, 100, 300))
    venue.accounts.pause(world.span_ns(0, 60))


def lose_power(world, venue):
    venue.lose_power()


def crash_in_disk_operation(world, venue):
    venue.disk.fuse = world.random.randint(1, 12)
    venue.fuse_cuts_power = world.chance(0.6)


def crash_in_recovery(world, venue):
    venue.lose_power() if world.chance(0.5) else venue.engine.kill()
    crash_in_disk_operation(world, venue)


def fill_disk(world, venue):
    venue.disk.full = True
    world.schedule(world.span_ns(20, 120), setattr, venue.disk, "full", False)


def run_low_on_disk(world, venue):
    world.disk_space = world.random.choice((changes.DiskSpace(pace=100), changes.DiskSpace(is_full=True)))
    world.schedule(world.span_ns(20, 200), setattr, world, "disk_space", changes.DiskSpace())


def turn_hostile(world, venue):
    client = world.random.choice(venue.clients)
    client.run(client.flood, (world.random.choice(orders.FLOODS),))


def fail_sync(world, venue):
    venue.disk.failing_syncs = world.random.randint(1, 2)


def damage_checkpoint(world, venue):
    for seq in files.numbers(venue.disk, files.CHECKPOINT)[-1:]:
        file = venue.disk.open(files.name(seq, files.CHECKPOINT))
        at = world.random.randrange(file.size())
        file.cache[at] = file.stored[at] = file.cache[at] ^ 0x10
        venue.engine.kill()


def start_on_a_wrong_journal(world, venue):
    """An empty volume or an earlier snapshot. It may start only if the account service has seen nothing later."""
    wrong = world.random.choice((Disk(world.random), venue.journal_copy))
    venue.journal_copy = venue.disk.copy()
    how = startup.Start(True, 4_096, 0, world.wall_ns(), 0, f"boot {venue.boots}", world.random.randrange)
    how = how._replace(partition=venue.partition, partitions=venue.plan.partitions, sightings=venue.sightings())
    try:
        ledger = startup.start(wrong, how, lambda *_: None).ledger
    except Refusal:
        world.note("wrong journal refused")
        return
    if venue.plan.durable:
        require(all(ledger.includes(seen.position) for seen in how.sightings), "an older journal does not start")


def roll_back_accounts(world, venue):
    venue.accounts.kill()
    venue.accounts_checkpoint = world.random.choice((b"", venue.accounts_copy))


def send_poison(world, venue):
    """An attach that lacks its body raises in the engine, as a bug would."""
    gateway = world.random.choice(venue.gateways)

    def send():
        if gateway.engine and gateway.engine.backlog is not None:
            return  # a command could follow it in the batch, and be read as its body
        gateway.core.in_flight.add(commands.bare(kinds.ATTACH, 2))
        gateway.core.in_flight.when_answered(refused)
        venue.is_poisoned = True
        gateway.send_commands()  # a flush would first add the requests that were waiting, to the same batch

    def refused(report):
        require("crashed the engine" in change_in(report, 0).reason, "a command that crashed the engine is refused")
        world.note("poison refused")

    if gateway.listening:
        gateway.run(send)


def cut_connection(world, venue):
    for pipe in world.random.sample(world.pipes, min(len(world.pipes), 2)):
        pipe.cut()


def clog_connection(world, venue):
    for pipe in world.random.sample(world.pipes, min(len(world.pipes), 2)):
        pipe.clog(world.span_ns(10, 200))


def change_loss(world, venue):
    world.loss = world.random.choice((0, 0.02, 0.1, 0.4))


def step_wall_clock(world, venue):
    world.wall_offset_ns += world.random.choice((-1_500, 600, 1_100)) * MS


def jump_wall_clock(world, venue):
    """By hours or a year, and mostly put right soon after."""
    if venue.plan.scheduled:
        return  # its operator sets the clock
    jump_ns = world.random.choice((-9, -2, 3, 365 * 24)) * 3_600_000 * MS
    world.wall_offset_ns += jump_ns

    def put_right():
        world.wall_offset_ns -= jump_ns

    if world.chance(0.8):
        world.schedule(world.span_ns(5, 150), put_right)


FAULTS = (
    kill_engine,
    stop_engine,
    kill_archiver,
    kill_consumer,
    pause_role,
    stall_accounts,
    lose_power,
    crash_in_disk_operation,
    crash_in_recovery,
    fill_disk,
    run_low_on_disk,
    turn_hostile,
    fail_sync,
    damage_checkpoint,
    start_on_a_wrong_journal,
    roll_back_accounts,
    send_poison,
    cut_connection,
    clog_connection,
    change_loss,
    step_wall_clock,
    jump_wall_clock,
)


class Saboteur(Process):
    def __init__(self, venue, kinds=FAULTS, spacing=1):
        super().__init__(venue.world)
        world = self.world
        self.venue = venue
        self.faults = world.random.sample(kinds, world.random.randint(2, min(len(kinds), 8)))
        if not venue.plan.durable and world.chance(0.3):
            self.faults = [*self.faults[:2], lose_power, change_loss]
        self.longest_calm_ms = world.random.choice((100, 200, 400)) * spacing
        world.loss = world.random.choice((0, 0.02, 0.1))
        venue.snapshot_delay_ms = world.random.choice((0, 20, 60))
        venue.restart_share = world.random.choice((0.3, 0.7, 1))
        self.after(world.span_ns(10, 150), self._strike)
        self.every(70 * spacing**2, self._move_client)

    def relent(self):
        venue = self.venue
        self.kill()
        self.world.loss = venue.snapshot_delay_ms = venue.disk.fuse = venue.disk.failing_syncs = 0
        venue.restart_share = 1
        # The tiny limit is a fault too: one page of a replay can exceed it, at every login.
        venue.plan = venue.plan._replace(max_unsent_kb=64)
        for gateway in filter(None, venue.gateways):
            gateway.plan = venue.plan
            if gateway.core:  # one that has yet to join makes its port from these
                gateway.core.settings = venue.plan.gateway(gateway.index)
            if gateway.port:
                gateway.port.connections.max_unsent = venue.plan.max_unsent_kb * 1024

    def _strike(self):
        fault = self.world.random.choice(self.faults)
        self.world.note(f"fault: {fault.__name__}")
        fault(self.world, self.venue)
        self.after(self.world.span_ns(0, self.longest_calm_ms), self._strike)

    def _move_client(self):
        client = self.world.random.choice(self.venue.clients)
        self.world.random.choice((client.connect, client.connect, client.log_out))()
