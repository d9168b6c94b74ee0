"""The dates that people ask for, as the times of reports."""

from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
END = 2**63 - 1
ALLOWED = "a date such as 2030-12-24, or a time such as 2030-12-24T09:30:00, from 1970 to 2199"


class Period(NamedTuple):
    """Both ends belong to it."""

    earliest_ns: int = 0
    latest_ns: int = END


def period(timezone: str, day: str, since: str, until: str) -> Period:
    """Empty is no limit. A date is that whole day in the time zone. Raises ValueError, naming the field."""
    zone = ZoneInfo(timezone)
    if day:
        if since or until:
            raise ValueError("date is one whole day; allowed: date, or else since and until")
        if _date(day) is None:
            raise ValueError(f"date is {day[:40]!r}; allowed: a date such as 2030-12-24")
        return _moments("date", day, zone)
    earliest_ns = _moments("since", since, zone).earliest_ns if since else 0
    latest_ns = _moments("until", until, zone).latest_ns if until else END
    if earliest_ns > latest_ns:
        raise ValueError(f"since is {since}; allowed: no later than until, which is {until}")
    return Period(earliest_ns, latest_ns)


def moment_ns(field: str, text: str, timezone: str, now_ns: int) -> int:
    """As `period` reads a start. A time of day alone, such as 09:30, is the next one."""
    zone = ZoneInfo(timezone)
    if text[2:3] != ":":
        return _moments(field, text, zone).earliest_ns
    today = datetime.fromtimestamp(now_ns // 10**9, zone).date()
    try:
        coming = [_moments(field, f"{today + timedelta(days)}T{text}", zone).earliest_ns for days in (0, 1)]
    except ValueError:
        raise ValueError(f"{field} is {text[:40]!r}; allowed: a time of day such as 09:30, or {ALLOWED}") from None
    return coming[0] if coming[0] >= now_ns else coming[1]


def _moments(field: str, text: str, zone: ZoneInfo) -> Period:
    try:
        day = _date(text)
        moment = datetime.fromisoformat(text) if day is None else datetime.combine(day, time())
    except ValueError:
        moment = datetime.min
    if not 1970 <= moment.year < 2200:
        raise ValueError(f"{field} is {text[:40]!r}; allowed: {ALLOWED}")
    moment = moment.replace(tzinfo=moment.tzinfo or zone)
    following = moment + (timedelta(microseconds=1) if day is None else timedelta(days=1))
    return Period(_nanoseconds(moment), _nanoseconds(following) - 1)


def _date(text: str) -> date | None:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return None


def _nanoseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1) * 1_000
