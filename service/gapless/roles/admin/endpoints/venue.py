"""The venue as a whole: its mode and its trading days."""

from gapless.domain import changes
from gapless.engine.edits import edit
from gapless.roles.admin.api import requests, responses
from gapless.roles.admin.api.routes import Routes, Routing
from gapless.roles.admin.context import AdminContext, stated

route = Routes()


@route("GET", "/v1/venue")
async def show_venue(context: AdminContext) -> responses.Venue:
    """Show the venue's state."""
    ledger = context.engine.ledger()
    timetable = context.scheduler.calendar.timetable(ledger)
    upcoming = timetable.upcoming(context.now_s())
    return responses.Venue(
        sandbox=context.settings.sandbox,
        seq=ledger.seq,
        day=ledger.day,
        day_open=ledger.day_open,
        session=ledger.session,
        mode=ledger.venue.mode,
        withdrawals=ledger.venue.withdrawals,
        timezone=context.settings.timezone,
        accounts=len(ledger.accounts),
        next_step=None if upcoming is None else timetable.describe(upcoming),
        notes=context.notes,
    )


@route("PATCH", "/v1/venue", Routing.REPLICATED)
async def edit_venue(context: AdminContext, actor: str, body: requests.VenueEdit) -> responses.Venue:
    """Halt everything, allow cancels only, open again, or freeze withdrawals."""
    async with context.editing_market:
        await context.engine.make(edit(context.engine.ledger().venue, actor, after_loss=False, **stated(body)))
    return await show_venue(context)


@route("POST", "/v1/day/end", Routing.REPLICATED)
async def end_day(context: AdminContext, actor: str) -> responses.Venue:
    """End the trading day: day orders expire and every connection ends."""
    async with context.editing_market:
        await context.engine.make(changes.DayEnded(actor=actor))
    await context.engine.wait_while(lambda backlog: bool(backlog.day_roll.stage))
    return await show_venue(context)


@route("POST", "/v1/day/start", Routing.REPLICATED)
async def start_day(context: AdminContext, actor: str) -> responses.Venue:
    """Start the next day, under a new session name. UserRefNums start again."""
    async with context.editing_market:
        await context.engine.make(context.scheduler.new_day(actor))
    await context.engine.wait_while(lambda backlog: bool(backlog.day_roll.stage))
    return await show_venue(context)
