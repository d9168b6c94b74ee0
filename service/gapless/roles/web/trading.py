"""The calls that place and cancel orders. They have no weight: the order limit and the gateway's budget bound them."""

import asyncio
import time
from collections.abc import Awaitable
from typing import Any, Literal

from gapless.roles.web import errors, long_lists, rendering
from gapless.roles.web.callers import Signed
from gapless.roles.web.calls import Call, Calls
from gapless.roles.web.errors import ApiError
from gapless.roles.web.limits import Limits
from gapless.roles.web.new_orders import NewOrder, client_id, to_place
from gapless.roles.web.parameters import Natural, Parameters
from gapless.roles.web.rendering import Json
from gapless.roles.web.venue import Listing, Venue
from gapless.rpc import web_link
from gapless_protocol import codes

DEFAULT_ID_DIGITS = 22


class OfSymbol(Parameters):
    symbol: str


class OfOrder(OfSymbol):
    order_id: Natural | None = None
    orig_client_order_id: str | None = None


class CancelOrder(OfOrder):
    new_client_order_id: str | None = None


class CancelReplace(NewOrder, kw_only=True):
    cancel_replace_mode: Literal["STOP_ON_FAILURE", "ALLOW_FAILURE"]
    cancel_order_id: Natural | None = None
    cancel_orig_client_order_id: str | None = None
    cancel_new_client_order_id: str | None = None


def order_names(order_id: int | None, own_id: str | None) -> tuple[int, str]:
    if not order_id and not own_id:
        text = "Param 'origClientOrderId' or 'orderId' must be sent, but both were empty/null!"
        raise ApiError(errors.MANDATORY_PARAMETER, text)
    return order_id or 0, own_id or ""


class Trading:
    def __init__(self, venue: Venue, limits: Limits) -> None:
        self._venue = venue
        self._limits = limits

    def add_to(self, calls: Calls) -> None:
        calls.add(
            Call("POST /api/v3/order", "order.place", "Place an order", NewOrder, self.place, 0, True),
            Call("POST /api/v3/order/test", "order.test", "Check an order's form", NewOrder, self.test, 1, True),
            Call("DELETE /api/v3/order", "order.cancel", "Cancel an order", CancelOrder, self.cancel, 0, True),
            Call(
                "DELETE /api/v3/openOrders",
                "openOrders.cancelAll",
                "Cancel the account's orders in a symbol",
                OfSymbol,
                self.cancel_all,
                0,
                True,
            ),
            Call(
                "POST /api/v3/order/cancelReplace",
                "order.cancelReplace",
                "Cancel an order, then place another",
                CancelReplace,
                self.cancel_replace,
                0,
                True,
            ),
        )

    def place(self, given: NewOrder, signed: Signed) -> asyncio.Future[Any]:
        return self._send(given, signed, *self._prepare(given, signed))

    def test(self, given: NewOrder, signed: Signed) -> Json:
        signed.require_trading()
        to_place(given, self._venue.listing(given.symbol), "")
        return {}

    def cancel(self, given: CancelOrder, signed: Signed, step: int = 1) -> asyncio.Future[Any]:
        signed.require_trading()
        listing, account = self._venue.listing(given.symbol), signed.caller.account
        own_id = client_id("newClientOrderId", given.new_client_order_id)
        request = web_link.Cancel(listing.instrument.number, *order_names(given.order_id, given.orig_client_order_id))
        return signed.once(
            listing.partition, request, lambda got: rendering.canceled(got.orders[0], listing, account, own_id), step
        )

    def cancel_all(self, given: OfSymbol, signed: Signed) -> Awaitable[object]:
        signed.require_trading()
        listing, account = self._venue.listing(given.symbol), signed.caller.account
        # Sent now, and so before the connection's next request.
        sent = signed.once(listing.partition, web_link.CancelAll(listing.instrument.number), lambda got: got.orders)

        async def render() -> object:
            return await long_lists.encoded(await sent, lambda order: rendering.canceled(order, listing, account))

        return render()

    async def cancel_replace(self, given: CancelReplace, signed: Signed) -> Json:
        listing, place = self._prepare(given, signed)
        names = given.cancel_order_id, given.cancel_orig_client_order_id, given.cancel_new_client_order_id
        cancel = await _outcome(self.cancel(CancelOrder(given.symbol, *names), signed, step=2))
        order: tuple[str, Json | None] = "NOT_ATTEMPTED", None
        if cancel[0] == "SUCCESS" or given.cancel_replace_mode == "ALLOW_FAILURE":
            try:
                order = await _outcome(self._send(given, signed, listing, place))
            except ApiError as error:
                if error.code == errors.TIMEOUT:
                    raise
                order = "FAILURE", error.body()
        result = {
            "cancelResult": cancel[0],
            "newOrderResult": order[0],
            "cancelResponse": cancel[1],
            "newOrderResponse": order[1],
        }
        if cancel[0] == order[0] == "SUCCESS":
            return result
        if "SUCCESS" in (cancel[0], order[0]):
            raise ApiError(errors.REPLACE_PARTLY_FAILED, "Order cancel-replace partially failed.", 409, result)
        raise ApiError(errors.REPLACE_FAILED, "Order cancel-replace failed.", 400, result)

    def _prepare(self, given: NewOrder, signed: Signed) -> tuple[Listing, web_link.Place]:
        signed.require_trading()
        listing = self._venue.listing(given.symbol)
        place = to_place(given, listing, signed.claim.signature[:DEFAULT_ID_DIGITS])
        signed.orders_used = self._limits.orders.charge(signed.caller.account.account, 1, time.time())
        return listing, place

    def _send(self, given: NewOrder, signed: Signed, listing: Listing, place: web_link.Place) -> asyncio.Future[Any]:
        def render(answer: web_link.Answer) -> Json:
            if answer.orders[0].cancel_reason == codes.CANCELED_POST_ONLY:
                raise ApiError(errors.NEW_ORDER_REJECTED, "Order would immediately match and take.")
            return rendering.placed(answer, listing, signed.caller.account, given.new_order_resp_type)

        return signed.once(listing.partition, place, render)


async def _outcome(step: asyncio.Future[Any]) -> tuple[str, Json | None]:
    """An error that is not the engine's verdict is the whole call's."""
    try:
        return "SUCCESS", await step
    except ApiError as error:
        if error.status != 400 or error.code == errors.INVALID_SIGNATURE:
            raise
        return "FAILURE", error.body()
