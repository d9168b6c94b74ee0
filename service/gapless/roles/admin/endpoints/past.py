"""Searches of history: orders, fills and transfers, newest first."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from msgspec import UNSET, structs

from gapless.domain import adjustments, changes, kinds, money, wording
from gapless.domain.adjustments import CAUSES
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless.domain.order import FILLED
from gapless.domain.order_report import OrderReport
from gapless.errors import Refusal
from gapless.history import dates, keys, movements, orders, searches
from gapless.history.index import Found, Index, Window, time_of
from gapless.history.searches import Page
from gapless.history.worker import NotReadyError
from gapless.journal import transfer_ids
from gapless.roles.admin.api import past
from gapless.roles.admin.api.decimals import price_text
from gapless.roles.admin.api.routes import Routes, Routing
from gapless.roles.admin.api.times import time_text
from gapless.roles.admin.context import AdminContext, account_at, find_account, find_asset
from gapless.roles.admin.errors import InvalidError, UnavailableError, UnknownNameError
from gapless.roles.admin.pacing import paced
from gapless.roles.admin.partitions import placement
from gapless_protocol import codes
from gapless_protocol.amounts import to_text

Answer = TypeVar("Answer")
Raw = TypeVar("Raw")
TOPICS = {UNSET: (keys.ACCEPTED, keys.REJECTED), "rejected": (keys.REJECTED,)}

route = Routes()


@route("GET", "/v1/history/orders", Routing.PAST)
async def search_orders(context: AdminContext, query: past.OrderSearch) -> past.PastPage[past.PastOrder]:
    """Search all orders, finished and rejected ones too, newest first."""
    ledger = context.engine.ledger()
    window, wanted = _window(context, query), _wanted(ledger, query)
    page = Page[orders.Course]([])
    if wanted is not None:
        client_id = (query.client_id or "").encode("latin-1", errors="replace")
        topics = TOPICS.get(query.status, (keys.ACCEPTED,))
        wanted = wanted._replace(order_id=query.id or 0, client_id=client_id, topics=topics)
        page = await _ask(context, partial(orders.find_entries, wanted=wanted, window=window, limit=query.limit))
        orders.note_open(ledger, page.items)
        has_busts = bool(ledger.adjustments.busts)
        page = await _ask(context, partial(orders.complete, page=page, limit=query.limit, has_busts=has_busts))
        orders.note_open(ledger, page.items)
    return await _shown(
        page, lambda course: [one for one in [_order(ledger, course)] if query.status in (UNSET, one.status)]
    )


@route("GET", "/v1/history/fills", Routing.PAST)
async def search_fills(context: AdminContext, query: past.FillSearch) -> past.PastPage[past.PastFill]:
    """Search all fills, newest first."""
    ledger = context.engine.ledger()
    window, wanted = _window(context, query), _wanted(ledger, query)
    page = Page[Found]([])
    if wanted is not None:
        wanted = wanted._replace(order_id=query.order or 0, trade=query.trade or 0)
        page = await _ask(context, partial(orders.find_fills, wanted=wanted, window=window, limit=query.limit))
    return await _shown(page, lambda found: [_fill(ledger, *found)])


@route("GET", "/v1/history/transfers", Routing.PAST)
async def search_transfers(context: AdminContext, query: past.TransferSearch) -> past.PastPage[past.PastTransfer]:
    """Search all deposits and withdrawals, and whatever else moved money without a trade, newest first."""
    ledger = context.engine.ledger()
    window = _window(context, query)
    equal: dict[str, int | str] = {} if query.id is UNSET else {"id": query.id}
    try:
        if query.account is not UNSET:
            equal["account"] = find_account(ledger, query.account).number
        if query.asset is not UNSET:
            equal["asset"] = find_asset(ledger, query.asset).spec.asset
        page = await _ask(context, partial(searches.movements, equal=equal, window=window, limit=query.limit))
    except UnknownNameError:
        if ledger.position().partition == 0:
            raise
        page = Page([])
    return await _shown(page, lambda found: _transfers(ledger, *found))


async def was_applied(context: AdminContext, transfer: changes.Transfer) -> bool:
    """However long ago. Refuses an id that another transfer had."""
    ledger = context.engine.ledger()
    earlier = None
    if (recent := ledger.transfers.get(transfer.id)) is not None:
        earlier = transfer_ids.content(*recent)
    elif transfer_ids.has_forgotten(ledger):
        earlier = await _ask(context, lambda index: index.transfer_content(transfer.id))
    if earlier not in (None, transfer_ids.content(transfer.account, transfer.asset, transfer.amount)):
        raise Refusal("another transfer has this id")
    return earlier is not None


async def with_orders(context: AdminContext, bust: changes.TradeBusted) -> changes.TradeBusted:
    """Only FIX and the web API tell a client what a bust leaves of an order that has ended."""
    ledger = await context.engine.settled_ledger()
    found: list[changes.BustedOrder | None] = []
    for fill in bust.fills:
        account = account_at(ledger, fill.account)
        if not account.wants_terms:
            continue
        if context.engine.ledger().named_order(account, account, fill.order_id, b"") is None:
            found.append(await _ask(context, partial(orders.find_ended, order_id=fill.order_id, first_seq=bust.seq)))
        else:
            found.append(changes.BustedOrder(fill.order_id))
    return structs.replace(bust, orders=tuple(filter(None, found)))


def lot_text(ledger: Ledger, instrument: Instrument) -> str:
    return to_text(instrument.spec.lot, ledger.asset(instrument.base).spec.decimals)


async def _ask(context: AdminContext, question: Callable[[Index], Answer]) -> Answer:
    try:
        return await context.indexer.ask(question)
    except NotReadyError as error:
        raise UnavailableError(str(error)) from None


def _window(context: AdminContext, query: past.Search) -> Window:
    try:
        period = dates.period(context.settings.timezone, query.date, query.since, query.until)
    except ValueError as error:
        raise InvalidError(str(error)) from None
    if not query.before:
        return Window(1, dates.END, *period)
    places = query.before.split(".")
    if len(places) != context.settings.partitions:
        raise InvalidError(f"before is {query.before}; allowed: the `next` of a page of this exchange")
    return Window(1, int(places[context.history.ledger.position().partition]) - 1, *period)


def _wanted(ledger: Ledger, query: past.OrderSearch | past.FillSearch) -> orders.Wanted | None:
    """None if this partition has never had the account or the symbol. Partition 0 knows if any has."""
    is_first = ledger.position().partition == 0
    try:
        account = 0 if query.account is UNSET else find_account(ledger, query.account).number
    except UnknownNameError:
        if is_first:
            raise
        return None
    if query.symbol is UNSET:
        return orders.Wanted(account)
    symbol = query.symbol.upper()
    if listings := tuple(one.number for one in ledger.instruments if one.spec.symbol == symbol):
        return orders.Wanted(account, listings)
    if is_first and placement.MEMO + symbol not in ledger.memos:
        raise UnknownNameError(f"no instrument {query.symbol[:64]!r} has ever been listed")
    return None


async def _shown(page: Page[Raw], describe: Callable[[Raw], list[past.Item]]) -> past.PastPage[past.Item]:
    items = [item async for raw in paced(page.items) for item in describe(raw)]
    if not page.before_seq:
        return past.PastPage(items, None, None, page.is_pruned)
    return past.PastPage(items, str(page.before_seq), time_text(page.reached_ns), page.is_pruned)


def _head(ledger: Ledger, seq: int, time_ns: int, number: int) -> tuple[int, int, str, str, str]:
    account = account_at(ledger, number).spec
    return ledger.position().partition, seq, time_text(time_ns), account.name, account.external_id


def _order(ledger: Ledger, course: orders.Course) -> past.PastOrder:
    entry, terms, end = course.entry, course.terms, course.end
    is_rejected = entry.kind == kinds.REJECTED
    instrument = ledger.instrument(entry.instrument) if 0 < entry.instrument <= len(ledger.instruments) else None
    is_filled = end is not None and (end.kind == kinds.EXECUTED or end.reason == codes.CANCELED_AMOUNT_REACHED)
    canceled = end.last_quantity if end is not None and kinds.reduces_order(end.kind) and not is_filled else 0
    status: past.Status = "open" if end is None else "filled" if is_filled and not course.busted else "canceled"
    reason = "" if end is None else wording.reason(end.kind, end.reason)
    if is_filled and course.busted:
        reason = wording.reason(kinds.CANCELED, adjustments.ending_after_bust(FILLED))
    quantity = course.filled + course.open + canceled + course.busted
    is_limit, stop_price = terms.pricing == kinds.LIMIT, terms.options.stop_price
    value = 0 if instrument is None else course.value // instrument.price_step * money.to_int(instrument.step_value)
    return past.PastOrder(
        *_head(ledger, course.seq, entry.time_ns, entry.account),
        id=entry.order_id or None,
        client_id=terms.client_id.decode("latin-1"),
        ref=terms.ref,
        symbol=instrument.spec.symbol if instrument else entry.text(entry.symbol).decode("latin-1") or None,
        side=wording.SIDES.get(terms.side),
        type=None if not terms.side else "limit" if is_limit else "market",
        price=price_text(instrument.spec, terms.price) if instrument and is_limit else None,
        stop_price=price_text(instrument.spec, stop_price) if instrument and stop_price else None,
        immediate=terms.time_in_force == codes.IMMEDIATE,
        appendage=terms.options.appendage.hex(),
        quantity=(entry.quantity if terms.side else None) if is_rejected else quantity,
        open=course.open,
        filled=course.filled,
        filled_value=to_text(value, ledger.asset(instrument.quote).spec.decimals) if instrument else "0",
        status="rejected" if is_rejected else status,
        reason=reason,
        updated=None if end is None else time_text(end.time_ns),
        lot=lot_text(ledger, instrument) if instrument else None,
    )


def _fill(ledger: Ledger, seq: int, data: bytes) -> past.PastFill:
    report = OrderReport(ledger.id_base)
    report.read(data, 0)
    instrument, moved = ledger.instrument(report.instrument), dict(movements.amounts(data))
    base, quote = ledger.asset(instrument.base).spec, ledger.asset(instrument.quote).spec
    return past.PastFill(
        *_head(ledger, seq, report.time_ns, report.account),
        trade=report.match,
        order=report.order_id,
        symbol=instrument.spec.symbol,
        side=wording.SIDES[report.side],
        quantity=report.last_quantity,
        price=price_text(instrument.spec, report.last_price),
        liquidity=wording.liquidity(report.liquidity),
        base=base.name,
        base_amount=to_text(moved.get(base.asset, 0), base.decimals),
        quote=quote.name,
        quote_amount=to_text(moved.get(quote.asset, 0), quote.decimals),
        fee=to_text(money.to_int(report.fee), quote.decimals),
        busted=report.match in ledger.adjustments.busts,
        tax=to_text(money.to_int(report.tax), quote.decimals),
        lot=lot_text(ledger, instrument),
    )


def _transfers(ledger: Ledger, seq: int, report: bytes) -> list[past.PastTransfer]:
    head, cause = _head(ledger, seq, time_of((seq, report)), movements.account_of(report)), movements.cause_of(report)
    moved = [(ledger.asset(number).spec, amount) for number, amount in movements.amounts(report)]
    action = ledger.adjustments.actions.get(cause.id) if cause.type in CAUSES.values() else None
    actor, trade = cause.actor if action is None else action.action.actor, cause.trade or None
    return [
        past.PastTransfer(*head, cause.type, cause.id, asset.name, to_text(amount, asset.decimals), actor, trade)
        for asset, amount in moved
    ]
