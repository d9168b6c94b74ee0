"""Where a time falls in the schedule. It reads no clock."""

from collections.abc import Collection, Iterator, Mapping
from datetime import date, datetime, time
from typing import NamedTuple, cast
from zoneinfo import ZoneInfo

from gapless.config.admin import DAY, STEPS, WEEKDAYS, DateHours, ScheduleSettings
from gapless.domain.changes import Phase

PHASE_STEPS = ("opening", "trading", "closing", "closed")
DAY_STEPS = ("day_start", "day_end")


class Step(NamedTuple):
    at_s: int  # since 1970
    name: str


class Timetable:
    def __init__(self, settings: ScheduleSettings, timezone: str, dates: Mapping[date, DateHours] = {}) -> None:
        self.zone = ZoneInfo(timezone)
        self.offsets = settings.offsets()
        self._weekdays = {WEEKDAYS.index(name) for name in settings.weekdays}
        self._dates = dict.fromkeys(settings.holidays, DateHours()) | dict(dates)

    def steps_on(self, day: date) -> list[Step]:
        usual = self.offsets if day.weekday() in self._weekdays else {}
        offsets = self._dates[day].offsets() if day in self._dates else usual
        # Sums within one zone are in wall-clock time, so 09:30 stays 09:30 when the clocks change.
        midnight = datetime.combine(day, time(), self.zone)
        return [Step(int((midnight + offset).timestamp()), step) for step, offset in offsets.items()]

    def latest(self, now_s: float, steps: Collection[str]) -> Step | None:
        """None if the schedule has none of these steps."""
        if self.offsets.keys().isdisjoint(steps):
            return None
        return next(step for step in self._walk(now_s, -1) if step.at_s <= now_s and step.name in steps)

    def upcoming(self, now_s: float, steps: Collection[str] = STEPS) -> Step | None:
        if self.offsets.keys().isdisjoint(steps):
            return None
        return next(step for step in self._walk(now_s, 1) if step.at_s > now_s and step.name in steps)

    def phase(self, now_s: float) -> Phase:
        step = self.latest(now_s, PHASE_STEPS)
        return "trading" if step is None else cast(Phase, step.name)

    def describe(self, step: Step) -> str:
        return f"{step.name} at {datetime.fromtimestamp(step.at_s, self.zone).isoformat()}"

    def _walk(self, now_s: float, direction: int) -> Iterator[Step]:
        """Every step, forward or backward from two days on the other side of now."""
        day = datetime.fromtimestamp(now_s, self.zone).date() - 2 * direction * DAY
        while True:
            yield from self.steps_on(day)[::direction]
            day += direction * DAY
