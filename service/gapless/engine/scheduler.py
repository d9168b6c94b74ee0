"""Decides which changes bring the day and the phases to where the schedule has them. It reads no clock.

It compares the state with the schedule, so a step that was missed is made up for. The journal remembers the last step
taken, so what an operator does by hand holds until the next one, across restarts too.
"""

import zlib
from collections.abc import Callable, Collection, Sequence

import msgspec

from gapless.config.admin import VENUE_SCHEDULE, InstrumentSchedule, ScheduleSettings
from gapless.domain import changes
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless.engine.calendar import Calendar
from gapless.engine.timetable import DAY_STEPS, PHASE_STEPS, Step
from gapless.stream import names

SCHEDULE = "(schedule)"  # as an actor
AUCTIONS = ("opening", "closing", "reopening")
INTERRUPTIONS = ("halted", "reopening")
DAY_MEMO = "schedule day"
PHASE_MEMO = "schedule phase"
JUMP_S = 2.0
MAX_EARLY_S = 120  # a step that was taken for a time further ahead than this was taken by a wrong clock


class Scheduler:
    def __init__(
        self,
        settings: ScheduleSettings,
        timezone: str,
        random_below: Callable[[int], int],
        jump_confirmed_s: float = 5.0,
        others: Sequence[InstrumentSchedule] = (),
    ) -> None:
        self.calendar = Calendar(settings, others, timezone)
        self._random_below = random_below
        self._jump_confirmed_s = jump_confirmed_s
        self._digests = {
            name: f"{zlib.crc32(msgspec.json.encode([hours, timezone])):08x}"
            for name, hours in self.calendar.settings.items()
        }
        self._attempt: object = None
        self._refused: object = None
        self._offset_s: float | None = None  # of the wall clock from the monotonic one
        self._jump: tuple[float, float] | None = None  # another offset, and when it was first seen

    def now_s(self, wall_s: float, monotonic_s: float) -> float:
        """The time to go by. The end of a day cannot be undone, so a jump of the wall clock must last to count."""
        offset_s = wall_s - monotonic_s
        if self._offset_s is not None and abs(offset_s - self._offset_s) > JUMP_S:
            if self._jump is None or abs(offset_s - self._jump[0]) > JUMP_S:
                self._jump = offset_s, monotonic_s
            if monotonic_s - self._jump[1] < self._jump_confirmed_s:
                return monotonic_s + self._offset_s
        self._offset_s, self._jump = offset_s, None
        return wall_s

    def poll(self, ledger: Ledger, now_s: float) -> list[changes.Change]:
        """What is to be done now. Days turn on partition 0, which the others follow."""
        if ledger.backlog.day_roll.stage or ledger.backlog.action is not None:
            return []
        turn = [] if ledger.position().partition else self._turn_of_day(ledger, now_s)
        due = self.with_phases(turn, ledger, now_s)
        # A cross is refused while the venue cannot trade, and asking again would only fill the journal.
        # If it can, a refusal is for something that we did not see, such as a brief halt: ask once a second.
        may_trade = ledger.day_open and ledger.venue.mode == "open" and not ledger.backlog.is_disk_full
        self._attempt = (due, int(now_s) if may_trade else None)
        return [] if self._attempt == self._refused else due

    def on_answer(self, refusals: list[changes.Refused]) -> None:
        self._refused = self._attempt if refusals else None

    def new_day(self, actor: str) -> changes.DayStarted:
        return changes.DayStarted(names.new_session(self._random_below), actor=actor)

    def with_phases(self, turn: list[changes.Change], ledger: Ledger, now_s: float) -> list[changes.Change]:
        """In order: the old day's close, the turn of the day, the new phase."""
        members: dict[str, list[Instrument]] = {name: [] for name in self.calendar.settings}
        for instrument in ledger.symbols.values():
            members[self.calendar.schedule_of(instrument.spec.symbol)].append(instrument)
        day_ends = any(isinstance(change, changes.DayEnded) for change in turn)
        due = [self._phases(ledger, name, instruments, day_ends, now_s) for name, instruments in members.items()]
        return [step for before, _ in due for step in before] + turn + [step for _, after in due for step in after]

    def _phases(
        self, ledger: Ledger, schedule: str, instruments: list[Instrument], day_ends: bool, now_s: float
    ) -> tuple[list[changes.Change], list[changes.Change]]:
        """One schedule's changes before the turn of the day, and after it."""
        timetable = self.calendar.timetable(ledger, schedule)
        key = PHASE_MEMO if schedule == VENUE_SCHEDULE else f"{PHASE_MEMO} {schedule}"
        step = timetable.latest(now_s, PHASE_STEPS)
        if step is None:
            # An instrument that has come from a schedule with hours would stay where that one left it.
            specs = [
                instrument.phase_spec for instrument in instruments if instrument.number not in ledger.backlog.books
            ]
            left = [spec for spec in specs if spec.by_operator is False and spec.phase != "trading"]
            return [], [_next_phase(spec, [spec.phase], "trading") for spec in left]
        taken_s, is_edited = self._last_taken(ledger, key, schedule, PHASE_STEPS, now_s)
        if step.at_s < taken_s and not is_edited:
            return [], []
        wanted = timetable.phase(now_s)
        is_new = step.at_s > taken_s or is_edited
        last_close = timetable.latest(now_s, ["closed"])
        missed_close = last_close is not None and 0 < taken_s < last_close.at_s
        before: list[changes.Change] = []
        after: list[changes.Change] = []
        for instrument in instruments:
            deferred = ledger.backlog.books.get(instrument.number)  # a long cross delays the phases after it
            specs = [instrument.phase_spec, *(deferred.next_phases if deferred else ())]
            spec, path = specs[-1], [each.phase for each in specs]
            if spec.phase == "reopening" and spec.until_ns and is_new and wanted != "trading":
                # Left alone it would end in trading, so its orders join the schedule's auction, or cross at the close.
                before.append(_next_phase(spec, path, "opening" if wanted == "opening" else "closing"))
            elif spec.phase in INTERRUPTIONS or not (is_new or spec.yields_to_schedule()):
                continue
            elif spec.phase != wanted and not spec.yields_to_schedule() and spec.phase in AUCTIONS:
                # Takes the operator's auction over first, so that a cross that is refused now is tried again.
                taken_over = msgspec.structs.replace(spec, by_operator=False, actor=SCHEDULE)
                before.append(changes.PhaseStep(taken_over, tuple(path)))
            if path[-1] != "closed" and (day_ends or (path[-1] == "closing" and (missed_close or wanted != "closing"))):
                before.append(_next_phase(spec, path, "closed"))
            if path[-1] != wanted:
                after.append(_next_phase(spec, path, wanted))
        return before, after + ([self._memo(key, schedule, step)] if is_new else [])

    def _turn_of_day(self, ledger: Ledger, now_s: float) -> list[changes.Change]:
        timetable = self.calendar.timetable(ledger)
        step = timetable.latest(now_s, DAY_STEPS)
        last_end = timetable.latest(now_s, ["day_end"])
        taken_s, is_edited = self._last_taken(ledger, DAY_MEMO, VENUE_SCHEDULE, DAY_STEPS, now_s)
        if step is None or last_end is None or (step.at_s <= taken_s and not is_edited):
            return []
        missed_end = 0 < taken_s < last_end.at_s
        # If the clock has gone far back, it may be the present time that is wrong, so no orders expire for it.
        went_back = taken_s == 0 and DAY_MEMO in ledger.memos
        made: list[changes.Change] = []
        if ledger.day_open and (step.name == "day_end" or missed_end) and not went_back:
            made.append(changes.DayEnded(actor=SCHEDULE))
        if step.name == "day_start" and (made or not ledger.day_open):
            made.append(self.new_day(SCHEDULE))
        return [*made, self._memo(DAY_MEMO, VENUE_SCHEDULE, step)]

    def _last_taken(
        self, ledger: Ledger, key: str, schedule: str, steps: Collection[str], now_s: float
    ) -> tuple[int, bool]:
        """The time of the last step taken, or 0, and whether the schedule has been edited since."""
        at_s, digest, *name = ledger.memos.get(key, "0 0").split()  # 0.1.0 stored no name
        taken_s = int(at_s) if int(at_s) <= now_s + MAX_EARLY_S else 0
        # A change to the calendar counts only if it takes that step away, so that one to a later date undoes nothing.
        still = self.calendar.timetable(ledger, schedule).latest(taken_s, steps) if taken_s else None
        is_gone = still is not None and (still.at_s != taken_s or name not in ([], [still.name]))
        return taken_s, is_gone or digest != self._digests[schedule]

    def _memo(self, key: str, schedule: str, step: Step) -> changes.MemoSet:
        return changes.MemoSet(key, f"{step.at_s} {self._digests[schedule]} {step.name}", actor=SCHEDULE)


def _next_phase(spec: changes.PhaseSet, path: list[changes.Phase], phase: changes.Phase) -> changes.PhaseStep:
    """Extends `path`, the instrument's phases so far. If a halt gets to the engine first, it holds."""
    step = changes.PhaseStep(changes.PhaseSet(spec.instrument, phase, by_operator=False, actor=SCHEDULE), tuple(path))
    path.append(phase)
    return step
