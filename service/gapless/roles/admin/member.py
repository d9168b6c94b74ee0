"""The operator's side of a partition other than 0. It has no HTTP: partition 0 calls its endpoints."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from gapless.errors import Refusal
from gapless.roles.admin import accounts, back_office, market, orders, placement
from gapless.roles.admin.errors import status_of
from gapless.roles.admin.following import Follower
from gapless.roles.admin.office import Office
from gapless.roles.admin.schedule import Scheduler
from gapless.rpc import calls as rpc

CALL = "admin"
SEEDING_PATIENCE_S = 2.0
Function = Callable[..., Awaitable[Any]]
OF_OFFICE: list[Function] = [
    *(endpoint.handler for endpoint in market.route if endpoint.path.startswith("/v1/instruments")),
    *(endpoint.handler for endpoint in (*orders.route, *back_office.route)),
    accounts.count_orders,
    accounts.share_of,
    market.vet_move,
    placement.release,
]
OF_FOLLOWER: list[Function] = [Follower.survey, Follower.surplus, Follower.follow, Follower.seed]


async def serve(office: Office, scheduler: Scheduler, calls: dict[str, rpc.Handler]) -> None:
    """Returns once partition 0 has seeded this one. One that has a market does not wait long for that."""
    follower = Follower(office, scheduler)
    functions: dict[str, tuple[Function, object]] = {function.__name__: (function, office) for function in OF_OFFICE}
    functions |= {function.__name__: (function, follower) for function in OF_FOLLOWER}

    async def answer(name: str, arguments: dict[str, Any]) -> rpc.Reply:
        function, first = functions[name]
        typed = {key: msgspec.convert(value, function.__annotations__[key]) for key, value in arguments.items()}
        try:
            return rpc.Reply(200, msgspec.json.encode(await function(first, **typed)))
        except Refusal as refusal:
            return rpc.Reply(status_of(refusal), str(refusal).encode(errors="replace"))

    calls[CALL] = answer
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(follower.seeded.wait(), SEEDING_PATIENCE_S if len(office.desk.ledger().assets) else None)
