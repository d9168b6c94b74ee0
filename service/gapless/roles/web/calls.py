"""One table of calls serves REST, the WebSocket API and the OpenAPI description."""

import dataclasses
import time
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from gapless.roles.web.parameters import Parameters

# Takes an upgrade request and its client's address.
SocketHandler = Callable[[web.BaseRequest, str], Awaitable[web.StreamResponse]]


@dataclasses.dataclass(frozen=True, slots=True)
class Call:
    """`answer` takes the parameters, and gives what msgspec can encode, or an awaitable of it."""

    route: str  # such as "GET /api/v3/time"; "" if only the WebSocket API has it
    method: str  # its name in the WebSocket API, or ""
    summary: str
    parameters: type[Parameters]
    answer: Callable[..., Any]
    weight: int = 1
    is_signed: bool = False  # `answer` then takes the caller too


class Calls:
    def __init__(self) -> None:
        self.by_route: dict[tuple[str, str], Call] = {}
        self.by_method: dict[str, Call] = {}
        self.sockets: dict[str, SocketHandler] = {}  # by the path's first part, such as "ws"
        self.add(
            Call("GET /api/v3/ping", "ping", "Test the connection", Parameters, lambda _: {}),
            Call("GET /api/v3/time", "time", "The server's clock", Parameters, lambda _: {"serverTime": now_ms()}),
        )

    def add(self, *calls: Call) -> None:
        for call in calls:
            if call.route:
                verb, path = call.route.split()
                self.by_route[verb, path] = call
            if call.method:
                self.by_method[call.method] = call


def now_ms() -> int:
    return time.time_ns() // 1_000_000
