"""The venue as a whole: its mode and its trading days."""

import secrets
import time

from msgspec import structs

from gapless.domain import changes
from gapless.roles.admin import bodies, views
from gapless.roles.admin.office import Office, stated
from gapless.roles.admin.routes import Routes

route = Routes()


@route("GET", "/v1/venue")
async def show_venue(office: Office) -> views.Venue:
    """Show the venue's state."""
    ledger = office.desk.ledger()
    upcoming = office.timetable.upcoming(time.time())
    return views.Venue(
        sandbox=office.settings.sandbox,
        seq=ledger.seq,
        day=ledger.day,
        day_open=ledger.day_open,
        session=ledger.session,
        mode=ledger.venue.mode,
        withdrawals=ledger.venue.withdrawals,
        timezone=office.settings.timezone,
        accounts=len(ledger.accounts),
        next_step=None if upcoming is None else office.timetable.describe(upcoming),
        notes=office.notes,
    )


@route("PATCH", "/v1/venue")
async def edit_venue(office: Office, actor: str, body: bodies.VenueEdit) -> views.Venue:
    """Halt everything, allow cancels only, open again, or freeze withdrawals."""
    async with office.editing_market:
        await office.desk.make(structs.replace(office.desk.ledger().venue, actor=actor, **stated(body)))
    return await show_venue(office)


@route("POST", "/v1/day/end")
async def end_day(office: Office, actor: str) -> views.Venue:
    """End the trading day: day orders expire and every connection ends."""
    async with office.editing_market:
        await office.desk.make(changes.DayEnded(actor=actor))
    return await show_venue(office)


@route("POST", "/v1/day/start")
async def start_day(office: Office, actor: str) -> views.Venue:
    """Start the next day, under a new session name. UserRefNums start again."""
    async with office.editing_market:
        await office.desk.make(new_day(actor))
    return await show_venue(office)


def new_day(actor: str) -> changes.DayStarted:
    return changes.DayStarted(secrets.token_hex(5).upper(), actor=actor)
