"""Asks another gateway whether a key is logged in there. The journal cannot tell a live gateway from a dead one."""

import contextlib
from collections.abc import Callable

from gapless.errors import Refusal
from gapless.rpc.client import Client
from gapless.rpc.gateway import GATEWAY, IsLoggedIn
from gapless.runtime.role import Role

TIMEOUT_S = 1.0  # a gateway that is silent for longer counts as dead


class Rivals:
    def __init__(self, role: Role, flush: Callable[[], None]) -> None:
        self._role = role
        self._flush = flush

    def ask(self, address: str, account: int, key: int, then: Callable[[bool], None]) -> None:
        self._role.spawn(self._ask(address, IsLoggedIn(account, key), then))

    async def _ask(self, address: str, call: IsLoggedIn, then: Callable[[bool], None]) -> None:
        is_logged_in = False
        with (
            contextlib.closing(Client(self._role.home.secret, GATEWAY, address)) as client,
            contextlib.suppress(Refusal),
        ):
            is_logged_in = (await client.call(call, TIMEOUT_S)).is_logged_in
        then(is_logged_in)
        self._flush()
