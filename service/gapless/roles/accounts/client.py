"""Calls the account service, or another copy of it if one is out of reach."""

from typing import Any

from gapless.config.home import Home
from gapless.rpc import calls as rpc
from gapless.rpc.accounts import ACCOUNTS


def _clients_of_copies(home: Home) -> list[rpc.Client]:
    settings = home.settings.accounts
    addresses = [address for address in settings.copies.split(",") if address and address != settings.listen]
    return [rpc.Client(home.secret, ACCOUNTS, address) for address in addresses]


class AccountsClient:
    def __init__(self, home: Home) -> None:
        self._clients = [rpc.Client(home.secret, ACCOUNTS, home.settings.accounts.listen), *_clients_of_copies(home)]

    async def call(self, method: str, timeout_s: float = rpc.DEFAULT_TIMEOUT_S, **params: Any) -> rpc.Reply:
        *others, last = self._clients
        share_s = timeout_s / len(self._clients)
        for client in others:
            try:
                return await client.call(method, share_s, **params)
            except rpc.UnreachableError:
                self._clients.remove(client)
                self._clients.append(client)
        return await last.call(method, share_s, **params)
