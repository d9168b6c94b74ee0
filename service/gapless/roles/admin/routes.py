"""An endpoint is a function, whose signature says what it takes and gives.

Its parameters are `office`, then any of `actor`, `body`, `query` and the names in its path.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


class Endpoint(NamedTuple):
    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]


class Routes(list[Endpoint]):
    def __call__(self, method: str, path: str) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.append(Endpoint(method, path, handler))
            return handler

        return add
