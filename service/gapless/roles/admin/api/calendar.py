"""What the calendar's calls take and give."""

from typing import Annotated

from msgspec import UNSET, Struct, UnsetType

from gapless.config.admin import VENUE_SCHEDULE, clock
from gapless.config.fields import Section, doc

Time = Annotated[str, clock("that date's time for the step; empty leaves an auction out")]


class DateEdit(Section, frozen=True, kw_only=True):
    schedule: Annotated[str, doc("one of [[schedules]], if not the venue's", max_length=20)] = VENUE_SCHEDULE


class NewHours(DateEdit, frozen=True, kw_only=True):
    day_start: Time | UnsetType = UNSET
    opening: Time | UnsetType = UNSET
    trading: Time | UnsetType = UNSET
    closing: Time | UnsetType = UNSET
    closed: Time | UnsetType = UNSET
    day_end: Time | UnsetType = UNSET


class CalendarDate(Struct):
    """`hours` has the time of each step, in the venue's time zone."""

    date: str
    schedule: str
    open: bool
    hours: dict[str, str]
