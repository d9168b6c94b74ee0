"""The venue as a whole: its mode and its trading days."""

from datetime import datetime

from msgspec import UNSET

from gapless.config.fields import split_address
from gapless.domain import changes
from gapless.engine.edits import edit
from gapless.errors import Refusal
from gapless.history import dates
from gapless.roles.admin.api import requests, responses
from gapless.roles.admin.api.routes import Routes, Routing
from gapless.roles.admin.context import AdminContext, stated
from gapless.roles.admin.errors import InvalidError

LAST_YEAR = 2199

route = Routes()


@route("GET", "/v1/venue")
async def show_venue(context: AdminContext) -> responses.Venue:
    """Show the venue's state."""
    ledger, settings = context.engine.ledger(), context.settings
    timetable = context.scheduler.calendar.timetable(ledger)
    upcoming = timetable.upcoming(context.now_s())
    return responses.Venue(
        sandbox=settings.sandbox,
        seq=ledger.seq,
        day=ledger.day,
        day_open=ledger.day_open,
        session=ledger.session,
        mode=ledger.venue.mode,
        withdrawals=ledger.venue.withdrawals,
        timezone=settings.timezone,
        time=datetime.fromtimestamp(context.time_ns() / 1e9, timetable.zone).isoformat(),
        accounts=len(ledger.accounts),
        next_step=None if upcoming is None else timetable.describe(upcoming),
        notes=context.notes,
        order_entry=responses.OrderEntry(
            split_address(settings.gateway.listen)[1],
            split_address(settings.fix.listen)[1] if settings.fix.enabled else None,
            bool(settings.gateway.tls_certificate),
            settings.partition_port_step,
        ),
    )


@route("PATCH", "/v1/venue", Routing.REPLICATED)
async def edit_venue(context: AdminContext, actor: str, body: requests.VenueEdit) -> responses.Venue:
    """Halt everything, allow cancels only, open again, or freeze withdrawals."""
    async with context.editing_market:
        # Only the named fields count, so a halt need not wait for the ledger to catch up.
        await context.engine.make(edit(context.reports.ledger.venue, actor, after_loss=False, **stated(body)))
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


@route("POST", "/v1/clock/advance")
async def advance_clock(context: AdminContext, body: requests.Advance) -> responses.Venue:
    """Move a sandbox's clock forward. Orders expire, auctions end and the schedule takes each step on the way."""
    if not context.settings.sandbox or context.settings.partitions > 1:
        raise Refusal("only the clock of a sandbox with one partition can be moved")
    context.engine.ledger()  # which says how far it has been moved already
    now_ns = context.time_ns()
    try:
        if body.seconds is not UNSET and body.to is UNSET:
            time_ns = now_ns + round(body.seconds * 1e9)
        elif body.to is not UNSET and body.seconds is UNSET:
            time_ns = dates.moment_ns("to", body.to, context.settings.timezone, now_ns)
        else:
            raise ValueError("give either seconds or to")
    except ValueError as error:
        raise InvalidError(str(error)) from None
    if not 0 <= time_ns - now_ns <= requests.MAX_ADVANCE_DAYS * 86_400 * 10**9:
        now = (await show_venue(context)).time
        raise InvalidError(f"to is {body.to}; allowed: up to {requests.MAX_ADVANCE_DAYS} days after now, {now}")
    if datetime.fromtimestamp(time_ns / 1e9).year > LAST_YEAR:
        raise InvalidError(f"the clock cannot pass the year {LAST_YEAR}")
    await context.advance_to(time_ns)
    return await show_venue(context)
