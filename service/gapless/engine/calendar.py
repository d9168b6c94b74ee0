"""The schedules of gapless.toml, with the holidays and special hours that the journal has for them."""

from collections.abc import Sequence
from datetime import date
from fnmatch import fnmatchcase

import msgspec

from gapless.config.admin import VENUE_SCHEDULE, DateHours, InstrumentSchedule, ScheduleSettings
from gapless.domain.changes import MemoSet
from gapless.domain.ledger import Ledger
from gapless.engine.timetable import Timetable

DATE_MEMO = "calendar date "
REVISION_MEMO = "calendar revision"


class Calendar:
    def __init__(self, venue: ScheduleSettings, others: Sequence[InstrumentSchedule], timezone: str) -> None:
        self.settings: dict[str, ScheduleSettings] = {VENUE_SCHEDULE: venue} | {one.name: one for one in others}
        self._patterns = [(pattern, one.name) for one in others for pattern in one.symbols]
        self._timezone = timezone
        self._names: dict[str, str] = {}  # by symbol
        self._revision: str | None = None
        self._timetables: dict[str, Timetable] = {}

    def is_used(self) -> bool:
        return len(self.settings) > 1 or bool(self.settings[VENUE_SCHEDULE].offsets())

    def schedule_of(self, symbol: str) -> str:
        if symbol not in self._names:
            matches = (name for pattern, name in self._patterns if fnmatchcase(symbol, pattern))
            self._names[symbol] = next(matches, VENUE_SCHEDULE)
        return self._names[symbol]

    def timetable(self, ledger: Ledger, schedule: str = VENUE_SCHEDULE) -> Timetable:
        if (revision := revision_of(ledger)) != self._revision:
            self._revision, self._timetables = revision, {}
        if schedule not in self._timetables:
            self._timetables[schedule] = Timetable(self.settings[schedule], self._timezone, dates(ledger, schedule))
        return self._timetables[schedule]

    def next_step_s(self, ledger: Ledger, now_s: float) -> int | None:
        """Of any schedule."""
        steps = [self.timetable(ledger, name).upcoming(now_s) for name in self.settings]
        return min((step.at_s for step in steps if step is not None), default=None)


def revision_of(ledger: Ledger) -> str:
    return ledger.memos.get(REVISION_MEMO, "")


def memos(ledger: Ledger) -> dict[str, str]:
    return {key: text for key, text in ledger.memos.items() if key.startswith(DATE_MEMO) or key == REVISION_MEMO}


def dates(ledger: Ledger, schedule: str) -> dict[date, DateHours]:
    entries = (entry_in(key, text) for key, text in memos(ledger).items() if key != REVISION_MEMO)
    return {day: hours for name, day, hours in entries if name == schedule and hours is not None}


def entry_in(key: str, text: str) -> tuple[str, date, DateHours | None]:
    schedule, day = key.removeprefix(DATE_MEMO).split()
    return schedule, date.fromisoformat(day), msgspec.json.decode(text, type=DateHours) if text else None


def date_set(schedule: str, day: date, hours: DateHours | None, revision: str, actor: str) -> list[MemoSet]:
    """With no hours, the date is as gapless.toml has it."""
    text = "" if hours is None else msgspec.json.encode(hours).decode()
    return [MemoSet(f"{DATE_MEMO}{schedule} {day}", text, actor=actor), MemoSet(REVISION_MEMO, revision, actor=actor)]
