"""Holidays and special hours."""

from datetime import date as Date
from datetime import datetime
from typing import Any

from msgspec import structs

from gapless.config.admin import DAY, STEPS, VENUE_SCHEDULE, DateHours
from gapless.engine import calendar
from gapless.engine.timetable import DAY_STEPS, PHASE_STEPS, Timetable
from gapless.errors import Refusal
from gapless.roles.admin.api.calendar import CalendarDate, DateEdit, NewHours
from gapless.roles.admin.api.routes import Routes, Routing
from gapless.roles.admin.context import AdminContext, stated
from gapless.roles.admin.errors import InvalidError, UnknownNameError

MAX_DATES = 5_000
MAX_YEARS_AHEAD = 50

route = Routes()


@route("GET", "/v1/calendar")
async def list_dates(context: AdminContext) -> list[CalendarDate]:
    """List each schedule's holidays and special hours, those of gapless.toml too."""
    ledger, schedules = context.engine.ledger(), context.scheduler.calendar
    return [
        _view(schedules.timetable(ledger, name), name, day)
        for name, settings in schedules.settings.items()
        for day in sorted({*settings.holidays, *calendar.dates(ledger, name)})
    ]


@route("POST", "/v1/calendar/{date}/holiday", Routing.REPLICATED)
async def set_holiday(context: AdminContext, actor: str, date: str, body: DateEdit) -> CalendarDate:
    """Take none of a schedule's steps on that date. If it is today, the market closes at once."""
    return await _set(context, actor, date, body.schedule, DateHours())


@route("POST", "/v1/calendar/{date}/hours", Routing.REPLICATED)
async def set_hours(context: AdminContext, actor: str, date: str, body: NewHours) -> CalendarDate:
    """Open on that date, even if it is a holiday or a weekend. A step that is left out has its usual time."""
    usual = _timetable(context, body.schedule).offsets
    settings = context.scheduler.calendar.settings[body.schedule]
    times: dict[str, Any] = {step: stated(body).get(step, getattr(settings, step)) for step in STEPS}
    try:
        hours = DateHours(**times)
    except ValueError as error:
        given = ", ".join(f"{step} {time}" for step, time in times.items() if time)
        raise InvalidError(f"with {given}: {error}") from None
    for steps, names in ((DAY_STEPS, "day_start and day_end"), (PHASE_STEPS, "trading and closed")):
        if usual.keys().isdisjoint(steps) != hours.offsets().keys().isdisjoint(steps):
            raise InvalidError(f"a date has {names} if its schedule has them, and only then")
    return await _set(context, actor, date, body.schedule, hours)


@route("POST", "/v1/calendar/{date}/reset", Routing.REPLICATED)
async def reset_date(context: AdminContext, actor: str, date: str, body: DateEdit) -> CalendarDate:
    """Make that date as gapless.toml has it."""
    return await _set(context, actor, date, body.schedule, None)


def described(key: str, text: str) -> tuple[str, str, dict[str, Any]]:
    """A date's memo, as /v1/changes shows it."""
    schedule, day, hours = calendar.entry_in(key, text)
    times = {} if hours is None else {step: time for step, time in structs.asdict(hours).items() if time}
    action = "calendar_reset" if hours is None else "special_hours" if times else "holiday"
    return action, schedule, {"date": str(day), **times}


async def _set(context: AdminContext, actor: str, text: str, schedule: str, hours: DateHours | None) -> CalendarDate:
    async with context.editing_market:
        ledger = await context.engine.settled_ledger()
        before = _timetable(context, schedule)
        day = _open_date(text, before, context.now_s())
        dates = calendar.dates(ledger, schedule)
        if day not in dates and len(calendar.memos(ledger)) > MAX_DATES:
            raise Refusal(f"the calendar is at its limit of {MAX_DATES:,} dates")
        dates.pop(day, None)
        settings = context.scheduler.calendar.settings[schedule]
        after = Timetable(settings, context.settings.timezone, dates if hours is None else dates | {day: hours})
        for first in (day - DAY, day):
            earlier, later = after.steps_on(first), after.steps_on(first + DAY)
            if earlier and later and earlier[-1].at_s > later[0].at_s:
                raise Refusal(f"{after.describe(earlier[-1])} would come after {after.describe(later[0])}")
        await context.engine.make(*calendar.date_set(schedule, day, hours, context.new_id(), actor))
    return _view(after, schedule, day)


def _timetable(context: AdminContext, schedule: str) -> Timetable:
    schedules = context.scheduler.calendar
    if schedule not in schedules.settings:
        raise UnknownNameError(f"there is no schedule {schedule!r}; allowed: {', '.join(schedules.settings)}")
    timetable = schedules.timetable(context.engine.ledger(), schedule)
    if not timetable.offsets:
        table = "[schedule]" if schedule == VENUE_SCHEDULE else f"the schedule {schedule}"
        raise Refusal(f"{table} has no times in gapless.toml, so no date can differ from it")
    return timetable


def _open_date(text: str, timetable: Timetable, now_s: float) -> Date:
    """A date that is not over. Yesterday's night session may still be running."""
    try:
        day = Date.fromisoformat(text)
    except ValueError:
        raise InvalidError(f"the date is {text[:64]!r}; allowed: a date such as 2030-12-25") from None
    today = datetime.fromtimestamp(now_s, timetable.zone).date()
    if day.year > today.year + MAX_YEARS_AHEAD:
        raise InvalidError(f"{day} is more than {MAX_YEARS_AHEAD} years ahead")
    if day < today - DAY or (day < today and not any(step.at_s > now_s for step in timetable.steps_on(day))):
        raise Refusal(f"{day} is over")
    return day


def _view(timetable: Timetable, schedule: str, day: Date) -> CalendarDate:
    steps = timetable.steps_on(day)
    times = {step.name: f"{datetime.fromtimestamp(step.at_s, timetable.zone):%H:%M:%S}" for step in steps}
    return CalendarDate(str(day), schedule, bool(steps), times)
