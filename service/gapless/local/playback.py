"""Plays each recorded event when the venue's clock reaches it, whoever moves that clock."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Final, final

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.codecs import reports
from gapless.domain.order_report import OrderReport
from gapless.errors import Refusal
from gapless.local.player import Player
from gapless.local.venue import Timer, Venue
from gapless.recordings.replay import Replay
from gapless.recordings.steps import Step
from gapless.sandbox.handle import SandboxError
from gapless_protocol import mold
from gapless_protocol.reorder import NEVER, Sink

KEPT_MEANWHILE: Final = 1_000_000
BATCH_BYTES: Final = 1 << 14


@final
class Playback(Timer):
    """`days` gives each day's midnight and its runs of steps. `on_sample` hears the time every `sample_ns`."""

    def __init__(
        self,
        venue: Venue,
        player: Player,
        days: Iterator[tuple[int, Iterator[list[Step]]]],
        every_ns: i64,
        sample_ns: i64,
        on_sample: Callable[[int], object],
    ) -> None:
        super().__init__()
        self.venue: Final = venue
        self.player: Final = player
        self.replay = Replay(player)
        self.every_ns = every_ns
        self.sample_ns = sample_ns
        self.on_sample = on_sample
        self.played: i64 = 0
        self.meanwhile: list[Step] = []  # played between the last two that were yielded
        self._days = days
        self._runs: Iterator[list[Step]] = iter([])
        self._run: list[Step] = []
        self._index: i64 = 0
        self._midnight_ns: i64 = 0
        self._is_new_day = False
        self._next_ns: i64 = NEVER
        self._sample_due_ns: i64 = 0
        self._last: Step | None = None  # if it is yet to be yielded
        self._earlier: deque[Step] = deque(maxlen=KEPT_MEANWHILE)
        self._has_earlier = False

    def start(self) -> None:
        """Sets the clock to the first event's time, and plays nothing yet."""
        self._read_ahead()
        self.venue.set_clock(self._next_ns)
        self._begin_day()
        self.venue.settle()
        self.venue.timers.insert(0, self)  # a user's order that arrives at the same time comes second
        self._pause()

    def stop(self) -> None:
        if self in self.venue.timers:
            self.venue.timers.remove(self)
        self._next_ns = self.due_ns = NEVER
        self._runs = iter([])  # which closes the files

    def __iter__(self) -> "Playback":
        return self

    def __next__(self) -> Step:
        venue, played = self.venue, self.played
        venue.call_back()  # for what the program has submitted since the last event
        while self.played == played and self._next_ns != NEVER:
            self.due_ns = self._next_ns
            if venue.due_ns() < self.due_ns:
                venue.step(self.due_ns)
            else:
                self._play_next()
            venue.call_back()
        if self.every_ns and self.played != played:
            venue.run_until(venue.now_ns + -venue.now_ns % self.every_ns)
        step, self._last = self._last, None
        if self._has_earlier or len(self.meanwhile):
            self.meanwhile = list(self._earlier)
            self._earlier.clear()
            self._has_earlier = False
        if step is None:
            raise StopIteration
        self._pause()
        return step

    def fire(self) -> None:
        step = self._run[self._index]
        step.epoch_ns = self._next_ns
        self.sample_before(step.epoch_ns)
        try:
            if self._is_new_day:
                self._begin_day()
            self._set_report_time()
            self.replay.play(step)
            self._index += 1
            self._read_ahead()
        except BaseException as error:
            self.stop()
            if isinstance(error, (Refusal, OSError)):
                raise SandboxError(str(error)) from None
            raise
        if self._last is not None:
            self._earlier.append(self._last)
            self._has_earlier = True
        self._last = step
        self.played += 1

    def sample_before(self, now_ns: i64) -> None:
        """Call it before each change of a price or a position, so that no sample shows what came after its time."""
        if now_ns > self._sample_due_ns:
            if self._sample_due_ns:
                on_sample = self.on_sample
                on_sample(self._sample_due_ns)
            self._sample_due_ns = now_ns + -now_ns % self.sample_ns

    def _play_next(self) -> None:
        """Only trades and phases concern the gateway and its clients. Other reports can go to them in batches."""
        venue = self.venue
        trades, phases = venue.engine.market.trades, self.player.phase_changes
        venue.now_ns = max(venue.now_ns, self.due_ns)
        self.fire()
        is_news = venue.engine.market.trades != trades or self.player.phase_changes != phases
        if is_news or len(venue.executor.reporter.out) > BATCH_BYTES:
            venue.settle()

    def _pause(self) -> None:
        """Events can share a time. A call that takes no time must not play the rest of them unseen."""
        self.due_ns = max(self._next_ns, self.venue.now_ns + 1)

    def _begin_day(self) -> None:
        self._is_new_day = False
        self._set_report_time()
        self.player.clear()
        self.replay = Replay(self.player)

    def _set_report_time(self) -> None:
        reporter = self.venue.executor.reporter
        reporter.time_ns = self.venue.now_ns
        reporter.zone = self.venue.zone()

    def _read_ahead(self) -> None:
        while self._index == len(self._run):
            run = next(self._runs, None)
            if run is not None:
                self._run, self._index = run, 0
                continue
            day = next(self._days, None)
            if day is None:
                self.stop()
                return
            self._midnight_ns, self._runs, self._is_new_day = day[0], day[1], True
        self._next_ns = self.due_ns = self._midnight_ns + self._run[self._index].time_ns


@final
class UserFills(Sink):
    """Picks the fills and busts of every other account out of the reports."""

    def __init__(self, recorded_account: i64, on_fill: Callable[[OrderReport], object]) -> None:
        self.recorded_account = recorded_account
        self.on_fill = on_fill
        self.report: Final = OrderReport(0)

    def deliver(self, data: bytes, start: i64, end: i64, first_seq: i64) -> None:
        while start < end:
            kind = reports.header_kind(data, start)
            is_fill = kind == kinds.EXECUTED or kind == kinds.BROKEN
            if is_fill and reports.header_account(data, start) != self.recorded_account:
                if not self.report.read_broken(data, start):
                    self.report.read(data, start)
                on_fill = self.on_fill
                on_fill(self.report)
            start = mold.block_end(data, start)
