"""An account's finished orders and its fills, from the admin API's history."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar
from urllib.parse import urlencode
from weakref import WeakValueDictionary

import msgspec

from gapless.config.home import READ_TOKEN_FILE, Home
from gapless.domain import kinds, money, wording
from gapless.errors import Refusal
from gapless.roles.admin.api.past import MAX_PAGE, PastFill, PastOrder, PastPage
from gapless.roles.admin.client import client_of
from gapless.roles.web import errors
from gapless.roles.web.errors import ApiError
from gapless.roles.web.rendering import MS, Json
from gapless.roles.web.venue import Listing, text
from gapless.rpc.web_link import OrderState
from gapless.runtime.log import log
from gapless_protocol import codes
from gapless_protocol.amounts import to_units

THREADS = 4
MAX_PAGES = 100  # for one request
EPOCH = datetime.fromtimestamp(0, UTC)
LAST_MS = 7_000_000_000_000  # a later time means no end
CANCEL_REASONS = {wording.reason(kinds.CANCELED, code): code for code in range(256)}

Item = TypeVar("Item", PastOrder, PastFill)


class Range(msgspec.Struct):
    """With a start, the oldest `limit` from there are wanted; with none, the newest."""

    limit: int
    start_ms: int | None = None
    end_ms: int | None = None
    first_id: int | None = None


class History:
    def __init__(self, home: Home) -> None:
        self._admin = client_of(home, token_file=READ_TOKEN_FILE)
        self._threads = ThreadPoolExecutor(THREADS, "history")
        self._turns = WeakValueDictionary[str, asyncio.Lock]()  # an account has one thread at most

    async def orders(self, account: str, listing: Listing, wanted: Range, **equal: object) -> list[OrderState]:
        """An order that the API refused does not count, although the journal has it."""

        def id_of(order: PastOrder) -> int | None:
            return None if CANCEL_REASONS.get(order.reason) == codes.CANCELED_POST_ONLY else order.id

        found = await self._search("orders", PastPage[PastOrder], id_of, account, listing, wanted, equal)
        return [_order(order, listing) for order in found]

    async def fills(self, account: str, listing: Listing, wanted: Range, **equal: object) -> list[Json]:
        def id_of(fill: PastFill) -> int | None:
            return None if fill.busted else fill.trade

        found = await self._search("fills", PastPage[PastFill], id_of, account, listing, wanted, equal)
        return [_fill(fill, listing) for fill in found]

    async def _search(
        self,
        path: str,
        page_type: type[PastPage[Item]],
        id_of: Callable[[Item], int | None],
        account: str,
        listing: Listing,
        wanted: Range,
        equal: dict[str, object],
    ) -> list[Item]:
        """Oldest first. History is read from its newest end, so a start far back takes many pages."""
        has_start = wanted.start_ms is not None or wanted.first_id is not None
        query = equal | {"account": account, "symbol": listing.instrument.spec.symbol}
        query["limit"] = MAX_PAGE if has_start else min(wanted.limit + 10, MAX_PAGE)
        if wanted.start_ms is not None:
            query["since"] = _time_text(wanted.start_ms, 0)
        if wanted.end_ms is not None:
            query["until"] = _time_text(wanted.end_ms, 999)
        found: deque[Item] = deque(maxlen=wanted.limit)
        for _ in range(MAX_PAGES):
            page = msgspec.convert(await self._get(account, f"/v1/history/{path}?{urlencode(query)}"), page_type)
            for item in page.items:
                if (item_id := id_of(item)) is None or item.partition != listing.partition:
                    continue
                if item_id < (wanted.first_id or 0):
                    return list(found)
                found.appendleft(item)
                if len(found) == wanted.limit and not has_start:
                    return list(found)
            if page.next is None:
                return list(found)
            query |= {"before": page.next, "limit": MAX_PAGE}
        raise ApiError(errors.LOOKUP_TOO_BIG, "Lookup interval is too big. Give an endTime nearer to the start.")

    async def _get(self, account: str, path: str) -> Any:
        async with self._turns.setdefault(account, asyncio.Lock()):
            try:
                return await asyncio.get_running_loop().run_in_executor(self._threads, self._admin.call, "GET", path)
            except Refusal as refusal:
                log.warning("history cannot be read", cause=str(refusal))
                raise errors.unavailable("history cannot be read now") from None


def _time_text(time_ms: int, microseconds: int) -> str:
    return (EPOCH + timedelta(milliseconds=min(time_ms, LAST_MS), microseconds=microseconds)).isoformat()


def _ms(time: str) -> int:
    return (datetime.fromisoformat(time) - EPOCH) // timedelta(milliseconds=1)


def _order(order: PastOrder, listing: Listing) -> OrderState:
    instrument = listing.instrument
    steps = to_units(order.filled_value, listing.quote.decimals) // money.to_int(instrument.step_value)
    return OrderState(
        instrument.number,
        order.id or 0,
        order.client_id,
        codes.BUY if order.side == "buy" else codes.SELL,
        to_units(order.price or 0, listing.price_decimals),
        codes.IMMEDIATE if order.immediate else codes.DAY,
        bytes.fromhex(order.appendage),
        order.quantity or 0,
        order.open,
        order.filled,
        steps * instrument.price_step,
        _ms(order.time) * MS,
        _ms(order.updated or order.time) * MS,
        CANCEL_REASONS.get(order.reason, 0),
        False,
    )


def _fill(fill: PastFill, listing: Listing) -> Json:
    decimals, is_buyer = listing.quote.decimals, fill.side == "buy"
    value = listing.instrument.value(to_units(fill.price, listing.price_decimals), fill.quantity)
    return {
        "symbol": listing.symbol,
        "id": fill.trade,
        "orderId": fill.order,
        "orderListId": -1,
        "price": fill.price,
        "qty": fill.base_amount.lstrip("-"),
        "quoteQty": text(value, decimals),
        "commission": text((-value if is_buyer else value) - to_units(fill.quote_amount, decimals), decimals),
        "commissionAsset": fill.quote,
        "time": _ms(fill.time),
        "isBuyer": is_buyer,
        "isMaker": fill.liquidity == "maker",
        "isBestMatch": True,
    }
