"""An endpoint is a function, whose signature says what it takes and gives.

Its parameters are `context`, then any of `actor`, `body`, `query` and the names in its path.
"""

from collections.abc import Awaitable, Callable
from enum import Enum
from typing import Any, NamedTuple, TypeVar

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


class Routing(Enum):
    """How a call is served if there are several partitions. partitions/router.py has a method for each."""

    FIRST = "on partition 0 alone"
    REPLICATED = "on partition 0, then the others follow"
    NEW_KEYS = "replicated, and answered even if a partition lags"
    BY_SYMBOL = "on the partition that lists the symbol"
    BY_PARTITION = "on the partition that the request names"
    PAST = "merged from all, newest first"
    ACCOUNT = "on partition 0, with the open orders of all"
    ACCOUNT_EDIT = "replicated, with the open orders of all"
    ACCOUNT_CLOSE = "replicated, if it is empty over all"
    BALANCES = "summed over all"
    ASSET_EDIT = "replicated, unless any partition still trades the asset"
    INSTRUMENT_LIST = "joined from all"
    INSTRUMENT_ADD = "on a partition that is chosen first"
    ORDER_LIST = "by symbol, or merged from all"
    ORDER_CANCEL = "by symbol, or on all"


class Endpoint(NamedTuple):
    method: str
    path: str
    routing: Routing
    handler: Callable[..., Awaitable[Any]]


class Routes(list[Endpoint]):
    def __call__(self, method: str, path: str, routing: Routing = Routing.FIRST) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.append(Endpoint(method, path, routing, handler))
            return handler

        return add
