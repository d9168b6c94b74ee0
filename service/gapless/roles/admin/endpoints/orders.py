"""Open orders, as the operator sees and cancels them."""

import bisect
import heapq
import itertools
from collections.abc import AsyncIterator

from msgspec import UNSET

from gapless.domain import changes, kinds
from gapless.domain.account import Account
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger, change_in
from gapless.domain.order import REF_MASK, Order, is_sell, order_key
from gapless.domain.order_walk import OrderWalk
from gapless.roles.admin.api import requests, responses
from gapless.roles.admin.api.decimals import price_text
from gapless.roles.admin.api.routes import Routes, Routing
from gapless.roles.admin.context import AdminContext, account_at, find_account, find_instrument
from gapless.roles.admin.endpoints.journal_scan import scan_pages
from gapless.roles.admin.errors import InvalidError, UnknownNameError
from gapless.roles.admin.pacing import paced
from gapless_protocol import codes

REFS = 2**32  # a place in the list is the account's number times this, plus the UserRefNum
SORTED_AT_ONCE = 4_096

route = Routes()


@route("GET", "/v1/orders", Routing.ORDER_LIST)
async def list_orders(context: AdminContext, query: requests.OrdersQuery) -> responses.Orders:
    """List open orders by account and UserRefNum. Trading goes on meanwhile, so the list is of no single instant."""
    ledger = context.engine.ledger()
    named, instrument = _scope(ledger, query)
    first, last = (named, named) if named else (1, len(ledger.accounts))
    page: list[responses.Order] = []
    place = 0  # orders of several keys can share one, and then stay on one page
    async for number in paced(range(max(first, query.after // REFS), last + 1)):
        account = account_at(ledger, number)
        async for order in _orders_after(account, query.after - number * REFS):
            if instrument in (0, order.instrument):
                if len(page) >= query.limit and order.ref() != place % REFS:
                    break
                page.append(_view(ledger, account, order))
                place = number * REFS + order.ref()
        if len(page) >= query.limit:
            return responses.Orders(page, place)
    return responses.Orders(page, None)


@route("POST", "/v1/orders/cancel", Routing.ORDER_CANCEL)
async def cancel_orders(context: AdminContext, actor: str, body: requests.Cancellation) -> responses.Canceled:
    """Cancel one order, or all of an account, of an instrument or of the venue."""
    ledger = context.engine.ledger()
    account, instrument = _scope(ledger, body)
    ref, lifelong_id = body.ref or 0, body.lifelong_id or 0
    if (ref or lifelong_id) and not account:
        raise InvalidError(f"a {'ref' if ref else 'lifelong id'} needs its account")
    if ref and lifelong_id:
        raise InvalidError("give a ref or a lifelong id, not both")
    if body.all == bool(account or instrument):
        raise InvalidError("name an account or a symbol, or else ask for all")
    async with context.editing_market:
        after_seq = context.engine.ledger().seq
        key = _key_of(context.engine.ledger(), account, ref) if ref else 0
        await context.engine.make(changes.OrdersCanceled(account, instrument, ref, key, lifelong_id, actor=actor))
    if not ref and not lifelong_id:
        await context.engine.wait_while(lambda backlog: backlog.is_canceling(account))
    canceled = await _count_canceled(context, after_seq, account, instrument)
    if (ref or lifelong_id) and not canceled:
        name = f"ref {ref}" if ref else f"lifelong id {lifelong_id}"
        raise UnknownNameError(f"the account has no such open order with {name}")
    return responses.Canceled(canceled)


def merged(ledger: Ledger, pages: list[responses.Orders], limit: int) -> responses.Orders:
    """One page from each partition's. Orders with the same account and ref share a place, so they stay together."""

    def place(order: responses.Order) -> int:
        return ledger.account_names[order.account.upper()].number * REFS + order.ref

    found = sorted((order for page in pages for order in page.orders), key=place)
    if len(found) < limit:
        return responses.Orders(found, None)
    last = place(found[limit - 1])
    return responses.Orders(found[: bisect.bisect_right(found, last, key=place)], last)


def _key_of(ledger: Ledger, number: int, ref: int) -> int:
    account = account_at(ledger, number)
    found = [order for key in range(account.last_key + 1) if (order := account.order(order_key(key, ref)))]
    if len(found) > 1:
        ids = ", ".join(str(ledger.lifelong_id(order)) for order in found)
        raise InvalidError(f"several keys have an order with ref {ref}; give its lifelong id, one of {ids}")
    return found[0].owner() if found else 0


def _scope(ledger: Ledger, asked: requests.OrdersQuery | requests.Cancellation) -> tuple[int, int]:
    return (
        0 if asked.account is UNSET else find_account(ledger, asked.account).number,
        0 if asked.symbol is UNSET else find_instrument(ledger, asked.symbol).number,
    )


async def _orders_after(account: Account, after_ref: int) -> AsyncIterator[Order]:
    # By number, because the ledger reuses an order's object once it has closed.
    walk, runs = OrderWalk(account.orders), []
    async for _ in paced(iter(lambda: walk.is_done, True)):
        keys = (order.key for order in walk.step(SORTED_AT_ONCE))
        runs.append(sorted((key & REF_MASK, key) for key in keys if key & REF_MASK > after_ref))
    async for (_, key), _ in paced(itertools.groupby(heapq.merge(*runs))):
        if (order := account.order(key)) is not None:
            yield order


async def _count_canceled(context: AdminContext, after_seq: int, account: int, instrument: int) -> int:
    """The cancels that follow the next OrdersCanceled at once. If it was deferred, all the operator's in its scope."""
    answer_seq = count = 0
    is_deferred = False
    async for found, _ in scan_pages(context, after_seq, context.reports.ledger.seq, (kinds.CHANGED, kinds.CANCELED)):
        for seq, data, at in found:
            change = None if reports.header_kind(data, at) == kinds.CANCELED else change_in(data, at)
            if not answer_seq:
                answer_seq = seq if isinstance(change, changes.OrdersCanceled) else 0
            elif is_deferred:
                count += change is None and _is_operators_cancel(data, at, account, instrument)
            elif seq != answer_seq + count + 1 or reports.header_source(data, at):
                return count
            elif change is None:
                count += 1
            else:
                is_deferred = isinstance(change, changes.CancelDeferred)
    return count


def _is_operators_cancel(data: bytes, at: int, account: int, instrument: int) -> bool:
    return (
        reports.reduced_reason(data, at) == codes.CANCELED_BY_OPERATOR
        and account in (0, reports.header_account(data, at))
        and instrument in (0, reports.reduced_instrument(data, at))
    )


def _view(ledger: Ledger, account: Account, order: Order) -> responses.Order:
    spec = ledger.instrument(order.instrument).spec
    return responses.Order(
        account=account.spec.name,
        ref=order.ref(),
        order_id=order.id,
        client_id=order.client_text(),
        symbol=spec.symbol,
        side="sell" if is_sell(order.side) else "buy",
        price=price_text(spec, order.price),
        open=order.open,
        shown=order.shown,
        done=order.done,
        stop_price=price_text(spec, order.options.stop_price) if order.place == kinds.WAITING else None,
        until_canceled=order.options.until_canceled,
        lifelong_id=ledger.lifelong_id(order),
        key=order.owner(),
        filled=order.filled,
        average_price=ledger.instrument(order.instrument).average_price(order.value, order.filled) or None,
    )
