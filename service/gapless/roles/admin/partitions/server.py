"""Answers partition 0's calls. Any other partition has these in place of HTTP."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec

from gapless.errors import Refusal
from gapless.roles.admin.context import AdminContext
from gapless.roles.admin.endpoints import accounts, market
from gapless.roles.admin.endpoints.catalog import ENDPOINTS
from gapless.roles.admin.errors import status_of
from gapless.roles.admin.partitions import calls, placement
from gapless.roles.admin.partitions.follower import Follower
from gapless.rpc import server
from gapless.runtime.role import Role

SEEDING_PATIENCE_S = 2.0
Handlers = dict[type[calls.PartitionCall[Any]], Callable[[Any], Awaitable[Any]]]


def handlers_of(context: AdminContext) -> Handlers:
    """The calls that partition 0 also makes of itself."""

    async def run(call: calls.ApiRequest) -> Any:
        endpoint = ENDPOINTS[call.http_method, call.path]
        types = endpoint.handler.__annotations__
        return await context.run(
            endpoint, {key: msgspec.convert(call.arguments[key], types[key]) for key in call.arguments}
        )

    async def release(call: calls.ReleaseSymbol) -> None:
        await placement.release(context, call.actor, call.listing.symbol)
        market.require_same_meaning(context.engine.ledger(), call.listing)

    return {
        calls.ApiRequest: run,
        calls.CountOrders: lambda call: context.run_handler(accounts.count_orders, {"numbers": call.accounts}),
        calls.GetBalanceShare: lambda call: accounts.share_of(context, call.account),
        calls.ReleaseSymbol: release,
    }


async def serve(role: Role, context: AdminContext) -> None:
    """Returns once partition 0 has seeded this one. One that has a market does not wait long for that."""
    follower, settings = Follower(context), context.settings
    handlers: Handlers = {
        **handlers_of(context),
        calls.GetSummary: follower.summarize,
        calls.GetSpecs: follower.specs,
        calls.GetKeys: follower.keys,
        calls.Update: follower.update,
        calls.Seed: follower.seed,
    }
    address = calls.address_of(settings.archiver.listen, settings.admin.listen)
    await server.serve(role, address, calls.ADMIN, {kind: partial(_answer, handlers[kind]) for kind in handlers})
    patience_s = SEEDING_PATIENCE_S if len(context.engine.ledger().assets) else None
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(follower.seeded.wait(), patience_s)


async def _answer(handler: Callable[[Any], Awaitable[Any]], call: calls.PartitionCall[Any]) -> calls.Outcome:
    try:
        return calls.Outcome(200, blob=msgspec.json.encode(await handler(call)))
    except Refusal as refusal:
        return calls.Outcome(status_of(refusal), blob=str(refusal).encode(errors="replace"))
