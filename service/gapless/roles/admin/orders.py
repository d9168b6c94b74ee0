"""Open orders, as the operator sees and cancels them."""

import bisect
from collections.abc import Iterator

from msgspec import UNSET

from gapless.domain import changes, kinds
from gapless.domain.account import Account
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger, change_in
from gapless.domain.order import Order, is_sell
from gapless.roles.admin import bodies, views
from gapless.roles.admin.decimals import price_text
from gapless.roles.admin.errors import InvalidError, UnknownNameError
from gapless.roles.admin.office import Office, account_at, find_account, find_instrument
from gapless.roles.admin.pacing import paced
from gapless.roles.admin.reading import stretches
from gapless.roles.admin.routes import Routes
from gapless_protocol.text import unpack_client_id

REFS = 2**32  # a place in the list is the account's number times this, plus the UserRefNum

route = Routes()


@route("GET", "/v1/orders")
async def list_orders(office: Office, query: bodies.OrdersQuery) -> views.Orders:
    """List open orders by account and UserRefNum. Trading goes on meanwhile, so the list is of no single instant."""
    ledger = office.desk.ledger()
    named, instrument = _scope(ledger, query)
    first, last = (named, named) if named else (1, len(ledger.accounts))
    page: list[views.Order] = []
    async for number in paced(range(max(first, query.after // REFS), last + 1)):
        account = account_at(ledger, number)
        async for order in paced(_orders_after(account, query.after - number * REFS)):
            if instrument in (0, order.instrument):
                page.append(_view(ledger, account, order))
                if len(page) == query.limit:
                    return views.Orders(page, number * REFS + order.key)
    return views.Orders(page, None)


@route("POST", "/v1/orders/cancel")
async def cancel_orders(office: Office, actor: str, body: bodies.Cancellation) -> views.Canceled:
    """Cancel one order, or all of an account, of an instrument or of the venue."""
    ledger = office.desk.ledger()
    account, instrument = _scope(ledger, body)
    if body.ref and not account:
        raise InvalidError("a ref needs its account")
    if body.all == bool(account or instrument):
        raise InvalidError("name an account or a symbol, or else ask for all")
    async with office.editing_market:
        after_seq = office.desk.ledger().seq
        await office.desk.make(changes.OrdersCanceled(account, instrument, body.ref or 0, actor=actor))
    canceled = await _count_canceled(office, after_seq)
    if body.ref and not canceled:
        raise UnknownNameError(f"the account has no such open order with ref {body.ref}")
    return views.Canceled(canceled)


def merged(ledger: Ledger, pages: list[views.Orders], limit: int) -> views.Orders:
    """One page from each partition's. Orders with the same account and ref share a place, so they stay together."""

    def place(order: views.Order) -> int:
        return ledger.account_names[order.account.upper()].number * REFS + order.ref

    found = sorted((order for page in pages for order in page.orders), key=place)
    if len(found) < limit:
        return views.Orders(found, None)
    last = place(found[limit - 1])
    return views.Orders(found[: bisect.bisect_right(found, last, key=place)], last)


def _scope(ledger: Ledger, asked: bodies.OrdersQuery | bodies.Cancellation) -> tuple[int, int]:
    return (
        0 if asked.account is UNSET else find_account(ledger, asked.account).number,
        0 if asked.symbol is UNSET else find_instrument(ledger, asked.symbol).number,
    )


def _orders_after(account: Account, after_ref: int) -> Iterator[Order]:
    # By number, because the ledger reuses an order's object once it has closed.
    for ref in sorted(entry.key for entry in account.orders.entries() if entry.key > after_ref):
        if (order := account.order(ref)) is not None:
            yield order


async def _count_canceled(office: Office, after_seq: int) -> int:
    """The cancels that follow the next OrdersCanceled, before another command's answer."""
    answer_seq = count = 0
    async for found, _ in stretches(
        office.history, after_seq, office.history.ledger.seq, (kinds.CHANGED, kinds.CANCELED)
    ):
        for seq, data, at in found:
            is_cancel = reports.header_kind(data, at) == kinds.CANCELED
            if not answer_seq:
                answer_seq = seq if not is_cancel and isinstance(change_in(data, at), changes.OrdersCanceled) else 0
            elif is_cancel and seq == answer_seq + count + 1 and not reports.header_source(data, at):
                count += 1
            else:
                return count
    return count


def _view(ledger: Ledger, account: Account, order: Order) -> views.Order:
    return views.Order(
        account=account.spec.name,
        ref=order.key,
        order_id=order.id,
        client_id=unpack_client_id(order.client_id),
        symbol=ledger.instrument(order.instrument).spec.symbol,
        side="sell" if is_sell(order.side) else "buy",
        price=price_text(order.price),
        open=order.open,
        shown=order.shown,
        done=order.done,
        stop_price=price_text(order.options.stop_price) if order.place == kinds.WAITING else None,
        until_canceled=order.options.until_canceled,
    )
