"""Serves each call of the API for the whole exchange, as its endpoint's Routing says."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from msgspec import UNSET

from gapless.config.admin import InstrumentSettings
from gapless.errors import Refusal
from gapless.roles.admin import tax_accounts
from gapless.roles.admin.api import responses
from gapless.roles.admin.api.routes import Endpoint, Routing
from gapless.roles.admin.context import find_account, find_asset
from gapless.roles.admin.endpoints import accounts, market, orders
from gapless.roles.admin.errors import InvalidError, LaggingError, UnavailableError, UnknownOutcomeError
from gapless.roles.admin.partitions import calls, merging, placement, server
from gapless.roles.admin.partitions.calls import ApiRequest, PartitionCall, Result
from gapless.roles.admin.partitions.client import PartitionClient
from gapless.roles.admin.role_context import RoleContext
from gapless.runtime.role import Role
from gapless_protocol.codes import PARTITION_IDS


class PartitionRouter:
    def __init__(self, role: Role, context: RoleContext) -> None:
        self._context = context
        self._ledger = context.engine.ledger
        self._partitions = range(context.settings.partitions)
        self._local = server.handlers_of(context)
        self._listing = asyncio.Lock()
        self._others = [
            PartitionClient(view, context, partial(self._instruments_of, view.home.partition))
            for view in role.each_partition()[1:]
        ]
        for other in self._others:
            context.engine.listeners.append(other.mark_stale)
            role.spawn(other.keep_up_to_date())
        self._routes: dict[Routing, Callable[[ApiRequest], Awaitable[Any]]] = {
            Routing.FIRST: partial(self._at, 0),
            Routing.REPLICATED: self._replicated,
            Routing.NEW_KEYS: partial(self._replicated, tells_of_lag=False),  # or their secrets would be lost
            Routing.BY_SYMBOL: lambda request: self._at_symbol(request.arguments["symbol"], request),
            Routing.BY_PARTITION: self._by_partition,
            Routing.PAST: self._past,
            Routing.ACCOUNT: partial(self._with_orders, partial(self._at, 0)),
            Routing.ACCOUNT_EDIT: partial(self._with_orders, self._replicated),
            Routing.ACCOUNT_CLOSE: self._close_account,
            Routing.BALANCES: self._balances,
            Routing.ASSET_EDIT: self._edit_asset,
            Routing.INSTRUMENT_LIST: lambda request: self._instruments(),
            Routing.INSTRUMENT_ADD: self._add_instrument,
            Routing.ORDER_LIST: self._orders,
            Routing.ORDER_CANCEL: self._cancel,
        }

    async def run(self, endpoint: Endpoint, arguments: dict[str, Any]) -> Any:
        answer = await self._routes[endpoint.routing](ApiRequest(endpoint.method, endpoint.path, arguments))
        if getattr(arguments.get("body"), "tax_account", UNSET) is not UNSET:
            await tax_accounts.note(self._context, answer.tax_account, arguments["actor"])
        if isinstance(answer, responses.Venue):
            answer.notes = [*answer.notes, *(note for other in self._others for note in other.notes)]
            answer.notes += [f"partition {one.number} lags ({one.trouble})" for one in self._others if one.trouble]
        return answer

    def _instruments_of(self, partition: int) -> tuple[InstrumentSettings, ...]:
        ledger, entries = self._ledger(), self._context.settings.instruments
        return tuple(entry for entry in entries if placement.place_of(ledger, entry.symbol) == partition)

    def _at(self, partition: int, call: PartitionCall[Result]) -> Awaitable[Result]:
        return self._others[partition - 1].call(call) if partition else self._local[type(call)](call)

    async def _at_each(self, call: PartitionCall[Result]) -> list[Result]:
        return await asyncio.gather(*(self._at(partition, call) for partition in self._partitions))

    async def _at_symbol(self, symbol: str, request: ApiRequest) -> Any:
        return await self._at(placement.place_of(self._ledger(), symbol), request)

    async def _by_partition(self, request: ApiRequest) -> Any:
        asked = request.arguments["body" if request.is_change() else "query"]
        if (partition := asked.partition) is UNSET:
            raise InvalidError(f"each partition has its own history; give partition, from 0 to {len(self._others)}")
        placement.require_partition(partition, len(self._partitions))
        return await self._at(partition, request)

    async def _past(self, request: ApiRequest) -> Any:
        return merging.merged(await self._at_each(request), request.arguments["query"].limit)

    async def _replicated(self, request: ApiRequest, tells_of_lag: bool = True) -> Any:
        # Partition 0 would give out numbers that mean something else there.
        if diverged := next((other for other in self._others if other.has_diverged), None):
            raise UnavailableError(f"partition {diverged.number} is out of service: {diverged.trouble}")
        if self._ledger().venue.is_after_loss() and (lags := await self._lags()):
            raise UnavailableError(f"partition 0 has lost its newest records, and must hear from all others: {lags}")
        answer = await self._at(0, request)
        is_dry_run = isinstance(answer, responses.Loaded) and not answer.applied
        if not is_dry_run and (lags := await self._lags()) and tells_of_lag:
            raise LaggingError(f"the change is made, but {lags}; it will follow by itself")
        return answer

    async def _lags(self) -> str:
        return " and ".join(filter(None, await asyncio.gather(*(other.lag() for other in self._others))))

    async def _with_orders(self, serve: Callable[[ApiRequest], Awaitable[Any]], request: ApiRequest) -> Any:
        answer = await serve(request)
        shown = answer.accounts if isinstance(answer, responses.Accounts) else [answer]
        try:
            shares = await self._at_each(calls.CountOrders([account.number for account in shown]))
        except UnavailableError:
            if request.is_change():
                return answer  # a change that is made must not look refused for the sake of a count
            raise
        for account, *counts in zip(shown, *shares, strict=True):
            account.open_orders = sum(counts)
        return answer

    async def _balances(self, request: ApiRequest) -> dict[str, responses.Balance]:
        account = find_account(self._ledger(), request.arguments["name"])
        return accounts.summed(self._ledger(), await self._at_each(calls.GetBalanceShare(account.number)))

    async def _close_account(self, request: ApiRequest) -> Any:
        """No engine sees the whole balance, so a deposit may slip in before the account is closed."""
        name = request.arguments["name"]
        account = find_account(self._ledger(), name).spec
        if any(instrument.tax_account == account.name for instrument in await self._instruments()):
            raise Refusal(f"{account.name} collects the venue's fees or taxes, so it stays open")
        accounts.require_empty(name, await self._balances(request))
        answer = await self._replicated(request)
        balances = await self._balances(request)
        try:
            accounts.require_empty(name, balances)
        except Refusal:
            await self._replicated(ApiRequest("POST", f"{request.path}/reopen", request.arguments))
            raise
        return answer

    async def _instruments(self) -> list[responses.Instrument]:
        return [one for some in await self._at_each(ApiRequest("GET", "/v1/instruments", {})) for one in some]

    async def _edit_asset(self, request: ApiRequest) -> Any:
        async with self._listing:
            asset = find_asset(self._ledger(), request.arguments["name"]).spec.name
            for instrument in [] if request.arguments["body"].listed else await self._instruments():
                if asset in (instrument.base, instrument.quote):
                    raise Refusal(f"{instrument.symbol} trades {asset}; delist it first")
            return await self._replicated(request)

    async def _add_instrument(self, request: ApiRequest) -> Any:
        actor, body = request.arguments["actor"], request.arguments["body"]
        async with self._listing:
            ledger = await self._context.engine.settled_ledger()
            market.listing(ledger, body, "trading", actor)  # so that a listing that is refused takes no place
            places = placement.Placement(ledger, len(self._partitions))
            old, new = places.places.get(body.symbol), places.choose(body)
            if new and (lag := await self._others[new - 1].lag()):
                raise UnavailableError(f"{lag}; nothing was listed")
            if old != new:
                if old is not None:
                    await self._at(old, calls.ReleaseSymbol(actor, body))
                await self._context.engine.make(placement.record(body.symbol, new, actor))
            return await self._at(new, request)

    async def _orders(self, request: ApiRequest) -> Any:
        query = request.arguments["query"]
        if query.symbol is not UNSET:
            return await self._at_symbol(query.symbol, request)
        return orders.merged(self._ledger(), await self._at_each(request), query.limit)

    async def _cancel(self, request: ApiRequest) -> Any:
        body = request.arguments["body"]
        if body.symbol is not UNSET:
            return await self._at_symbol(body.symbol, request)
        if body.lifelong_id:  # the last partition finds no order under an id beyond its own
            return await self._at(min(body.lifelong_id // PARTITION_IDS, max(self._partitions)), request)
        if body.ref:
            raise InvalidError("each partition counts refs by itself, so a ref needs its symbol")
        cancels = (self._at(partition, request) for partition in self._partitions)
        first, *others = outcomes = await asyncio.gather(*cancels, return_exceptions=True)
        if isinstance(first, BaseException):
            raise first
        canceled = sum(outcome.canceled for outcome in outcomes if isinstance(outcome, responses.Canceled))
        if failures := [str(outcome) for outcome in others if isinstance(outcome, BaseException)]:
            raise UnknownOutcomeError(f"canceled {canceled:,}, but {' and '.join(failures)}; cancel again")
        return responses.Canceled(canceled)
