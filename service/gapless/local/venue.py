"""An engine and a gateway wired by function calls, on a clock that its owner moves."""

from collections import deque
from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from typing import Final, final

from librt.vecs import append, pop, vec
from mypy_extensions import i64, mypyc_attr

from gapless.config.settings import GatewaySettings
from gapless.domain import changes, commands, kinds, snapshot
from gapless.domain.ledger import Ledger
from gapless.entry.gateway import Gateway
from gapless.entry.partition import Partition
from gapless.local.engine import Engine, refusals_in
from gapless.local.recent import Recent
from gapless.local.services import LocalServices
from gapless.ports.ouch.port import OuchPort
from gapless_protocol.client.clock import QUARTER_HOUR_NS
from gapless_protocol.reorder import NEVER, Sink

GATEWAY_SOURCE: Final = 2
RING: Final = 4_096  # commands in flight; each is answered at once
SECOND_NS: Final = 1_000_000_000
FIRST_YEAR: Final = 1971
LAST_YEAR: Final = 2100
END_NS: Final = 4_133_980_800 * SECOND_NS  # of that year
SLICES: Final = [kinds.CANCEL_DUE, kinds.MATCH, kinds.ROLL_DAY, kinds.ADJUST]


@mypyc_attr(allow_interpreted_subclasses=True)
class Timer:
    def __init__(self) -> None:
        self.due_ns: i64 = NEVER

    def fire(self) -> None:
        """The clock has reached `due_ns`, which this must move on."""
        raise NotImplementedError


class Receiver:
    def receive(self) -> None:
        """Takes what the gateway has written to it, now that the gateway's call has returned."""


@final
class Venue:
    def __init__(self, settings: GatewaySettings, timezone: tzinfo, now_ns: i64, ring: i64 = RING) -> None:
        self.ledger: Final = Ledger()
        self.engine: Final = Engine(self.ledger)
        self.executor: Final = self.engine.executor
        self.timezone: Final = timezone
        self.now_ns = now_ns
        self.timers: list[Timer] = []  # of those that are due at once, the first goes first
        self.schedule = Timer()  # fires after each change too
        self.sinks: list[Sink] = []  # hear every report, after the gateway
        self.receivers = vec[Receiver]()
        self.callbacks: deque[Callable[[], object]] = deque()  # the user's code, which may make any call
        self.recent: Final = Recent(self.ledger)
        self.services: Final = LocalServices(self.recent)
        self._calls: Final = self.services.calls
        self._zone: i64 = 0
        self._zone_from_ns: i64 = 0
        self._has_schedule = False
        partial = snapshot.load(snapshot.dump_venue(self.ledger), partial=True)
        self.partition: Final = Partition(partial, GATEWAY_SOURCE, self.services, settings, _ignore, ring)
        self.gateway: Final = Gateway([self.partition])
        self.port: Final = OuchPort(self.gateway, self.partition, 0)

    def follow(self, schedule: Timer) -> None:
        self.schedule, self._has_schedule = schedule, True
        self.timers.append(schedule)
        schedule.due_ns = self.now_ns

    def steady_ns(self) -> i64:
        """For the gateway, whose clock never goes back."""
        return self.now_ns - self.ledger.clock_steps_ns

    def set_clock(self, time_ns: i64) -> None:
        """If that is earlier, messages on their way arrive first. Lifetimes and auctions keep their lengths."""
        while time_ns < self.now_ns and any(timer is not self.schedule for timer in self.timers):
            self.run_until(self.due_ns())
        step_ns = time_ns - self.now_ns
        if step_ns < 0:
            self.now_ns = time_ns
            self.change(changes.ClockStepped(step_ns, actor="engine"))
        self.run_until(time_ns)

    def zone(self) -> i64:
        """The offset from UTC, in quarters of an hour. It changes only on a quarter of an hour."""
        if not 0 <= self.now_ns - self._zone_from_ns < QUARTER_HOUR_NS:
            self._zone_from_ns = self.now_ns - self.now_ns % QUARTER_HOUR_NS
            offset = datetime.fromtimestamp(int(self.now_ns // SECOND_NS), self.timezone).utcoffset()
            self._zone = (offset or timedelta()) // timedelta(minutes=15)
        return self._zone

    def execute(self, batch: bytes) -> bytes:
        """Runs any source's batch now, and passes its reports on. Clients hear of them at the next `settle`."""
        reports = self.executor.execute(batch, self.now_ns, self.zone())
        self.publish(reports)
        return reports

    def publish(self, reports: bytes) -> None:
        size: i64 = len(reports)
        first_seq = self.partition.ledger.seq + 1
        self.recent.add(reports, first_seq)
        self.partition.deliver(reports, 0, size, first_seq)
        for sink in self.sinks:
            sink.deliver(reports, 0, size, first_seq)

    def change(self, *made: changes.Change) -> list[changes.Refused]:
        """Makes them in one batch, and finishes all that follows from them."""
        self.recent.holds += 1
        try:
            refusals = refusals_in(self._run_own(b"".join([commands.change(change) for change in made])))
            self.settle()
        finally:
            self.recent.holds -= 1
        self._wake_schedule()
        return refusals

    def settle(self) -> None:
        """Does all that takes no time: commands, deferred work and replies."""
        partition, outbox = self.partition, self.partition.outbox
        while True:
            if outbox.last_number > outbox.taken_number:
                self.execute(outbox.hand_over())
            elif len(self.executor.reporter.out):
                self.publish(self.executor.reporter.take())
            partition.flush(self.steady_ns())
            if outbox.last_number > outbox.taken_number:
                continue
            if len(self._calls):
                self._calls.popleft()()
            elif self.engine.has_deferred_work():
                for kind in SLICES:
                    self._run_own(self.engine.next_slice(kind))
            else:
                if len(self.receivers) == 0:
                    return
                while len(self.receivers):
                    self.receivers, receiver = pop(self.receivers)
                    receiver.receive()
                if outbox.last_number == outbox.taken_number and len(self._calls) == 0 and self._is_written():
                    return

    def wake(self, receiver: Receiver) -> None:
        self.receivers = append(self.receivers, receiver)

    def call_back(self) -> None:
        while len(self.callbacks):
            self.callbacks.popleft()()

    def due_ns(self) -> i64:
        """When something next happens by itself."""
        due_ns = self.engine.due_ns()
        for timer in self.timers:
            due_ns = min(due_ns, timer.due_ns)
        return due_ns

    def step(self, until_ns: i64) -> bool:
        """Moves the clock to the next thing that is due by then, and does it. Returns False if there is none."""
        due_ns = self.due_ns()
        if due_ns > until_ns:
            return False
        self.now_ns = max(self.now_ns, due_ns)
        for timer in self.timers:
            if timer.due_ns == due_ns:
                timer.fire()
                break
        else:
            self._run_own(self.engine.slicer.expire(self.now_ns))
            if self._ends_an_auction():
                self.tick_auctions()
                self._wake_schedule()
        self.settle()
        return True

    def run_until(self, until_ns: i64) -> None:
        self.settle()
        self.call_back()
        while self.step(until_ns):
            self.call_back()
        self.now_ns = max(self.now_ns, until_ns)

    def tick_auctions(self) -> None:
        """Ends those that are over, and works out the others' indicative prices."""
        self.engine.slicer.begin_auction_round(self.now_ns)
        while len(self._run_own(self.engine.slicer.tick())):
            self.settle()

    def _ends_an_auction(self) -> bool:
        return any(
            0 < book.instrument.phase_spec.until_ns <= self.now_ns for book in self.engine.market.auctions.values()
        )

    def _is_written(self) -> bool:
        connections = self.port.connections
        return len(connections.with_output) == 0 and len(connections.stalled) == 0

    def _wake_schedule(self) -> None:
        if self._has_schedule:
            self.schedule.due_ns = self.now_ns

    def _run_own(self, blocks: bytes) -> bytes:
        return self.execute(self.engine.own_batch(blocks)) if len(blocks) else b""


def _ignore(answer: bytes) -> None:
    pass
