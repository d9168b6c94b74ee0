"""Makes partition 0's endpoints stand for the whole exchange. One that is not named here concerns partition 0 alone."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from msgspec import UNSET

from gapless.config.admin import InstrumentSettings
from gapless.errors import Refusal
from gapless.roles.admin import accounts, back_office, bodies, bulk, following, market, orders, placement, venue, views
from gapless.roles.admin.errors import InvalidError, LaggingError, UnavailableError, UnknownOutcomeError
from gapless.roles.admin.member import Function
from gapless.roles.admin.office import Office, find_account, find_asset
from gapless.roles.admin.peer import Peer
from gapless.runtime.role import Role

Result = TypeVar("Result")


class Front:
    def __init__(self, role: Role, office: Office) -> None:
        self._office = office
        self._listing = asyncio.Lock()
        self._peers = [
            Peer(view, office, partial(self._instruments_of, view.home.partition)) for view in role.each_partition()[1:]
        ]
        for peer in self._peers:
            office.desk.listeners.append(peer.note)
            role.spawn(peer.keep_up())
        ways: dict[Function, tuple[Function, ...]] = {
            self._followed: (
                accounts.add_account,
                bulk.load,
                market.add_asset,
                venue.edit_venue,
                venue.end_day,
                venue.start_day,
            ),
            self._at_symbol: tuple(endpoint.handler for endpoint in market.route if "{symbol}" in endpoint.path),
            self._at_named: (back_office.list_events, back_office.list_changes),
            self._counted: (accounts.list_accounts, accounts.show_account, accounts.set_password),
            self._edit_account: (accounts.edit_account,),
            self._balances: (accounts.show_balances,),
            self._edit_asset: (market.edit_asset,),
            self._instruments: (market.list_instruments,),
            self._add_instrument: (market.add_instrument,),
            self._orders: (orders.list_orders,),
            self._cancel: (orders.cancel_orders,),
        }
        self._ways = {handler: way for way, handlers in ways.items() for handler in handlers}

    async def run(self, handler: Function, **arguments: Any) -> Any:
        way = self._ways.get(handler)
        answer = await (self._at(0, handler, **arguments) if way is None else way(handler, **arguments))
        if isinstance(answer, views.Venue):
            answer.notes = [*answer.notes, *(note for peer in self._peers for note in peer.notes)]
            answer.notes += [f"partition {peer.number} lags ({peer.trouble})" for peer in self._peers if peer.trouble]
        return answer

    def _instruments_of(self, partition: int) -> tuple[InstrumentSettings, ...]:
        ledger, entries = self._office.desk.ledger(), self._office.settings.instruments
        return tuple(entry for entry in entries if placement.place_of(ledger, entry.symbol) == partition)

    def _place_of(self, symbol: str) -> int:
        return placement.place_of(self._office.desk.ledger(), symbol)

    async def _at(self, partition: int, function: Callable[..., Awaitable[Result]], /, **arguments: Any) -> Result:
        if partition == 0:
            return await function(self._office, **arguments)
        return await self._peers[partition - 1].ask(function, **arguments)

    async def _at_each(self, function: Callable[..., Awaitable[Result]], /, **arguments: Any) -> list[Result]:
        partitions = range(len(self._peers) + 1)
        return await asyncio.gather(*(self._at(partition, function, **arguments) for partition in partitions))

    async def _at_symbol(self, handler: Function, symbol: str, **arguments: Any) -> Any:
        return await self._at(self._place_of(symbol), handler, symbol=symbol, **arguments)

    async def _at_named(self, handler: Function, query: bodies.HistoryQuery) -> Any:
        if query.partition is UNSET:
            raise InvalidError(f"each partition has its own history; give partition, from 0 to {len(self._peers)}")
        placement.require_partition(query.partition, len(self._peers) + 1)
        return await self._at(query.partition, handler, query=query)

    async def _followed(self, handler: Function, **arguments: Any) -> Any:
        # Partition 0 would give out numbers that mean something else there.
        if diverged := next((peer for peer in self._peers if peer.has_diverged), None):
            raise UnavailableError(f"partition {diverged.number} is out of service: {diverged.trouble}")
        if self._office.desk.ledger().venue.actor == following.RESTORED and (lags := await self._lags()):
            raise UnavailableError(f"partition 0 has lost its end, and must hear from all others first: {lags}")
        answer = await handler(self._office, **arguments)
        if getattr(answer, "applied", True) and (lags := await self._lags()):
            raise LaggingError(f"the change is made, but {lags}; it will follow by itself")
        return answer

    async def _lags(self) -> str:
        return " and ".join(filter(None, await asyncio.gather(*(peer.lag() for peer in self._peers))))

    async def _counted(self, handler: Function, **arguments: Any) -> Any:
        return await self._with_orders(await handler(self._office, **arguments), "actor" in arguments)

    async def _edit_account(self, handler: Function, **arguments: Any) -> Any:
        return await self._with_orders(await self._followed(handler, **arguments), True)

    async def _with_orders(self, answer: views.Account | views.Accounts, is_change: bool) -> Any:
        shown = answer.accounts if isinstance(answer, views.Accounts) else [answer]
        # A change that is made must not look refused for the sake of a count.
        with contextlib.suppress(*([UnavailableError] if is_change else [])):
            shares = await self._at_each(accounts.count_orders, numbers=[account.number for account in shown])
            for account, *counts in zip(shown, *shares, strict=True):
                account.open_orders = sum(counts)
        return answer

    async def _balances(self, _: Function, name: str) -> dict[str, views.Balance]:
        ledger = self._office.desk.ledger()
        shares = await self._at_each(accounts.share_of, number=find_account(ledger, name).number)
        return accounts.summed(ledger, shares)

    async def _instruments(self, _: Function) -> list[views.Instrument]:
        return [instrument for some in await self._at_each(market.list_instruments) for instrument in some]

    async def _edit_asset(self, handler: Function, actor: str, name: str, body: bodies.AssetEdit) -> Any:
        async with self._listing:
            asset = find_asset(self._office.desk.ledger(), name).spec.name
            for instrument in [] if body.listed else await self._instruments(handler):
                if asset in (instrument.base, instrument.quote):
                    raise Refusal(f"{instrument.symbol} trades {asset}; delist it first")
            return await self._followed(handler, actor=actor, name=name, body=body)

    async def _add_instrument(self, handler: Function, actor: str, body: bodies.NewInstrument) -> Any:
        async with self._listing:
            ledger = self._office.desk.ledger()
            # Vetted here first, so that a mistake takes no place.
            market.listing(ledger, body, "trading", actor)
            places = placement.Placement(ledger, len(self._peers) + 1)
            old, new = places.places.get(body.symbol), places.choose(body)
            if new and (lag := await self._peers[new - 1].lag()):
                raise UnavailableError(f"{lag}; nothing was listed")
            if old != new:
                if old is not None:
                    await self._at(old, placement.release, actor=actor, symbol=body.symbol)
                    await self._at(old, market.vet_move, body=body)
                await self._office.desk.make(placement.record(body.symbol, new, actor))
            return await self._at(new, handler, actor=actor, body=body)

    async def _orders(self, handler: Function, query: bodies.OrdersQuery) -> Any:
        if query.symbol is not UNSET:
            return await self._at(self._place_of(query.symbol), handler, query=query)
        pages = await self._at_each(orders.list_orders, query=query)
        return orders.merged(self._office.desk.ledger(), pages, query.limit)

    async def _cancel(self, handler: Function, actor: str, body: bodies.Cancellation) -> Any:
        if body.symbol is not UNSET:
            return await self._at(self._place_of(body.symbol), handler, actor=actor, body=body)
        if body.ref:
            raise InvalidError("each partition counts refs by itself, so a ref needs its symbol")
        calls = (self._at(n, orders.cancel_orders, actor=actor, body=body) for n in range(len(self._peers) + 1))
        first, *others = outcomes = await asyncio.gather(*calls, return_exceptions=True)
        if isinstance(first, BaseException):
            raise first
        canceled = sum(outcome.canceled for outcome in outcomes if isinstance(outcome, views.Canceled))
        if failures := [str(outcome) for outcome in others if isinstance(outcome, BaseException)]:
            raise UnknownOutcomeError(f"canceled {canceled:,}, but {' and '.join(failures)}; cancel again")
        return views.Canceled(canceled)
