"""The calls that read an account: balances, orders, fills and fees."""

import asyncio
import time
from operator import itemgetter
from typing import Annotated, Any
from weakref import WeakValueDictionary

from msgspec import UNSET, Meta

from gapless.domain.changes import AccountSet
from gapless.roles.web import errors, long_lists, rendering
from gapless.roles.web.callers import Signed
from gapless.roles.web.calls import Call, Calls, now_ms
from gapless.roles.web.errors import ApiError
from gapless.roles.web.history import History, Range
from gapless.roles.web.limits import Limits
from gapless.roles.web.parameters import Milliseconds, Natural, Parameters
from gapless.roles.web.rendering import Json
from gapless.roles.web.trading import OfOrder, OfSymbol, order_names
from gapless.roles.web.venue import Listing, Venue, text
from gapless.rpc import web_link
from gapless_protocol import codes

RATE_DECIMALS = 6
PARTS_PER_BASIS_POINT = 100
ORDERS_PER_WEIGHT = 20
LAST_ID = 2**62 - 1


class OfAccount(Parameters):
    omit_zero_balances: bool = False


class OfAnySymbol(Parameters):
    symbol: str | None = None


class OfPast(OfSymbol):
    order_id: Natural | None = None
    start_time: Milliseconds | None = None
    end_time: Milliseconds | None = None
    limit: Annotated[int, Meta(ge=1, le=1_000)] = 500


class OfFills(OfPast):
    from_id: Natural | None = None


class Queries:
    def __init__(self, venue: Venue, history: History, limits: Limits) -> None:
        self._venue = venue
        self._history = history
        self._limits = limits
        self._turns = WeakValueDictionary[int, asyncio.Lock]()  # an account's long lists must not fill the shared link

    def add_to(self, calls: Calls) -> None:
        table: list[tuple[str, str, str, type[Parameters], Any, int]] = [
            ("/api/v3/account", "account.status", "Balances", OfAccount, self.account, 1),
            ("/api/v3/order", "order.status", "One order", OfOrder, self.order, 4),
            ("/api/v3/openOrders", "openOrders.status", "Open orders", OfAnySymbol, self.open_orders, 3),
            ("/api/v3/allOrders", "allOrders", "Orders, finished ones too", OfPast, self.all_orders, 20),
            ("/api/v3/myTrades", "myTrades", "Fills", OfFills, self.fills, 20),
            ("/api/v3/account/commission", "account.commission", "A symbol's fee rates", OfSymbol, self.commission, 1),
            ("/sapi/v1/asset/tradeFee", "", "Fee rates", OfAnySymbol, self.fees, 10),
            ("/api/v3/rateLimit/order", "account.rateLimits.orders", "Orders counted", Parameters, self.order_count, 1),
        ]
        for path, method, summary, kind, answer, weight in table:
            calls.add(Call(f"GET {path}", method, summary, kind, answer, weight, is_signed=True))

    def account(self, given: OfAccount, signed: Signed) -> asyncio.Future[Any]:
        caller = signed.caller

        def render(answer: web_link.Answer) -> Json:
            held = {balance.asset: balance for balance in answer.balances}
            if not given.omit_zero_balances:
                listed = (asset.spec.asset for asset in self._venue.ledgers[0].assets if asset.spec.listed)
                held = {asset: web_link.Balance(asset, 0, 0) for asset in listed} | held
            amounts = (rendering.free_and_locked(balance, self._venue) for balance in held.values())
            first = next(iter(self._venue.listings().values()), None)
            maker, taker = _rates(caller.account, first) if first else (0, 0)
            return {
                "makerCommission": maker // PARTS_PER_BASIS_POINT,
                "takerCommission": taker // PARTS_PER_BASIS_POINT,
                "buyerCommission": 0,
                "sellerCommission": 0,
                "commissionRates": _commission(maker, taker, 0),
                "canTrade": not caller.key.read_only and not caller.account.blocked,
                "canWithdraw": False,
                "canDeposit": False,
                "brokered": False,
                "requireSelfTradePrevention": False,
                "preventSor": False,
                "updateTime": now_ms(),
                "accountType": "SPOT",
                "balances": [{"asset": asset, "free": free, "locked": locked} for asset, free, locked in amounts],
                "permissions": ["SPOT"],
                "uid": caller.account.account,
            }

        return signed.read(0, web_link.ReadBalances(), render)

    async def order(self, given: OfOrder, signed: Signed) -> Json:
        listing, account = self._venue.listing(given.symbol), signed.caller.account
        order_id, client_id = order_names(given.order_id, given.orig_client_order_id)
        request = web_link.ReadOrder(listing.instrument.number, order_id, client_id)
        found = await signed.read(listing.partition, request, lambda answer: answer.orders)
        if not found and order_id <= LAST_ID and len(client_id) <= codes.MAX_CLIENT_ID_BYTES:
            names: Json = {"id": order_id} if order_id else {"client_id": client_id}
            found = await self._history.orders(account.name, listing, Range(1), **names)
        if not found or client_id not in ("", found[0].client_id):
            raise ApiError(errors.NO_SUCH_ORDER, "Order does not exist.")
        return rendering.queried(found[0], listing, account)

    async def open_orders(self, given: OfAnySymbol, signed: Signed) -> list[Json]:
        async def read(partition: int, instrument: int) -> list[Json]:
            account, numbered = signed.caller.account, self._venue.numbered
            async with self._turns.setdefault(account.account, asyncio.Lock()):
                self._limits.weight.charge(account.account, 1, time.time())
                orders = await signed.read(partition, web_link.ReadOrders(instrument), lambda answer: answer.orders)
                self._limits.weight.add(account.account, len(orders) // ORDERS_PER_WEIGHT)
                return await long_lists.rendered(
                    orders, lambda order: rendering.queried(order, numbered(partition, order.instrument), account)
                )

        if given.symbol is None:
            found = [order for partition in range(len(self._venue.ledgers)) for order in await read(partition, 0)]
        else:
            listing = self._venue.listing(given.symbol)
            found = await read(listing.partition, listing.instrument.number)
        return sorted(found, key=itemgetter("orderId"))

    async def all_orders(self, given: OfPast, signed: Signed) -> list[Json]:
        listing, account = await self._settled(given, signed), signed.caller.account
        wanted = Range(given.limit, given.start_time, given.end_time, given.order_id)
        found = await self._history.orders(account.name, listing, wanted)
        return [rendering.queried(order, listing, account) for order in found]

    async def fills(self, given: OfFills, signed: Signed) -> list[Json]:
        listing = await self._settled(given, signed)
        wanted = Range(given.limit, given.start_time, given.end_time, given.from_id)
        if given.order_id is not None and not 0 < given.order_id <= LAST_ID:
            return []
        names: Json = {"order": given.order_id} if given.order_id else {}
        return await self._history.fills(signed.caller.account.name, listing, wanted, **names)

    def commission(self, given: OfSymbol, signed: Signed) -> Json:
        listing = self._venue.listing(given.symbol)
        return {
            "symbol": listing.symbol,
            "standardCommission": _commission(*_rates(signed.caller.account, listing), 0),
            "specialCommission": _commission(0, 0, 0),
            "taxCommission": _commission(0, 0, listing.instrument.tax_rate),
            "discount": {"enabledForAccount": False, "enabledForSymbol": False, "discountAsset": None, "discount": "0"},
        }

    async def fees(self, given: OfAnySymbol, signed: Signed) -> list[Json]:
        def render(listing: Listing) -> Json:
            rate = _commission(*_rates(signed.caller.account, listing), 0)
            return {"symbol": listing.symbol, "makerCommission": rate["maker"], "takerCommission": rate["taker"]}

        listings = self._venue.listings().values() if given.symbol is None else [self._venue.listing(given.symbol)]
        return await long_lists.rendered(list(listings), render)

    def order_count(self, _: Parameters, signed: Signed) -> list[Json]:
        used = self._limits.orders.charge(signed.caller.account.account, 0, time.time())
        return [limit | {"count": used} for limit in self._limits.described() if limit["rateLimitType"] == "ORDERS"]

    async def _settled(self, given: OfPast, signed: Signed) -> Listing:
        """Waits until the account's commands in flight are in history."""
        listing = self._venue.listing(given.symbol)
        if given.start_time is not None and given.end_time is not None and given.start_time > given.end_time:
            raise ApiError(errors.BAD_COMBINATION, "Combination of optional parameters invalid: startTime > endTime.")
        await signed.read(listing.partition, web_link.Read(), lambda _: None)
        return listing


def _rates(account: AccountSet, listing: Listing) -> tuple[int, int]:
    spec = listing.instrument.spec
    maker = spec.maker_rate if account.maker_rate is UNSET else account.maker_rate
    return maker, spec.taker_rate if account.taker_rate is UNSET else account.taker_rate


def _commission(maker: int, taker: int, seller: int) -> dict[str, str]:
    rates = {"maker": maker, "taker": taker, "buyer": 0, "seller": seller}
    return {name: text(rate, RATE_DECIMALS) for name, rate in rates.items()}
