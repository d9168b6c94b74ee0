"""The admin API's endpoints and the schedule, served in the caller's thread."""

import functools
import random
import re
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, TypeVar, cast
from urllib.parse import parse_qsl, unquote

import msgspec

from gapless.config.settings import Settings
from gapless.domain import changes
from gapless.domain.backlog import Backlog
from gapless.domain.ledger import Ledger, Source
from gapless.errors import Refusal
from gapless.journal import trades
from gapless.local.venue import SECOND_NS, Timer, Venue
from gapless.roles.admin.api.checking import checked
from gapless.roles.admin.api.routes import Endpoint
from gapless.roles.admin.context import AdminContext
from gapless.roles.admin.engine_calls import EngineCalls
from gapless.roles.admin.errors import GoneError, InvalidError, UnknownNameError
from gapless.roles.admin.transfer_routing import TransferRouting
from gapless_protocol.reorder import NEVER

T = TypeVar("T")
ACTOR = "api"
# These need passwords, or the journal and its index.
NOT_SERVED = re.compile(r"/v1/(keys|staff|load|events|changes|history)\b|.*/(keys|password)$")


class LocalEngineLink(EngineCalls):
    """Each change is finished before it is answered."""

    def __init__(self, venue: Venue) -> None:
        self._venue = venue

    def ledger(self) -> Ledger:
        return self._venue.ledger

    async def settled_ledger(self) -> Ledger:
        return self._venue.ledger

    async def submit(self, made: Sequence[changes.Change]) -> list[changes.Refused]:
        return self._venue.change(*made)

    async def wait_while(self, is_unfinished: Callable[[Backlog], bool]) -> None:
        pass

    async def transfer(self, transfer: changes.Transfer, name: str, was_applied: Callable[[], Awaitable[bool]]) -> bool:
        venue, routing = self._venue, TransferRouting(transfer, lambda count: 0)
        if (gateway := routing.gateway(venue.ledger)) is None:
            refused = next(iter(venue.change(transfer)), None)
        else:
            answers: list[bytes] = []
            venue.gateway.withdraw(transfer, [], answers.append)
            venue.settle()
            refused = routing.on_reply(gateway, answers[0])
        if not routing.is_applied(venue.ledger, refused):
            raise Refusal(f"{name} is logging in, so nothing was withdrawn")
        return refused is None

    async def bust_at(
        self, gateway: Source, bust: changes.TradeBusted, payers: list[tuple[int, str]]
    ) -> changes.Refused | None:
        """No order is ever between this gateway and its engine, so the engine's own check is enough."""
        return next(iter(self._venue.change(bust)), None)


class LocalContext(AdminContext):
    def __init__(self, venue: Venue, settings: Settings) -> None:
        super().__init__(settings, random.Random(0).randrange)
        self._venue = venue
        self.engine = LocalEngineLink(venue)
        self.reports = venue.recent
        if self.scheduler.calendar.is_used():
            venue.follow(_Schedule(self, venue))

    def now_s(self) -> float:
        return int(self._venue.now_ns) // SECOND_NS

    def time_ns(self) -> int:
        return self._venue.now_ns

    async def set_passwords(self, plain: dict[str, str], hashed: dict[str, str], otherwise: str) -> dict[str, int]:
        return {}

    async def find_trade(self, match: int) -> changes.TradeBusted:
        for seq, reports in reversed(self._venue.recent.parts()):
            if bust := trades.read(reports, 0, seq, match, self._venue.ledger.id_base):
                return bust
        raise GoneError(f"trade {match} is too old to bust: the library keeps only its latest reports")

    async def add_up(self, day: trades.DaySum, first_seq: int, last_seq: int) -> None:
        for seq, reports in self._venue.recent.parts():
            if seq > day.seq:
                day.add(reports, 0, seq, first_seq)

    def call(self, method: str, target: str, body: Any) -> Any:
        """Takes and gives what the admin API does as JSON."""
        path, _, query = target.partition("?")
        endpoint, arguments = _find(method.upper(), path)
        takes = endpoint.handler.__annotations__
        if "actor" in takes:
            arguments["actor"] = ACTOR
        if "query" in takes:
            arguments["query"] = checked(dict(parse_qsl(query, keep_blank_values=True)), takes["query"], from_text=True)
        elif query:
            raise InvalidError("this call takes no query parameters")
        if "body" in takes:
            arguments["body"] = checked(_as_json({} if body is None else body), takes["body"])
        elif body:
            raise InvalidError("this call takes no body")
        self._venue.tick_auctions()
        self._venue.recent.holds += 1
        try:
            return _as_json(finish(self.run(endpoint, arguments)))
        finally:
            self._venue.recent.holds -= 1


class _Schedule(Timer):
    def __init__(self, context: LocalContext, venue: Venue) -> None:
        super().__init__()
        self._context, self._venue = context, venue

    def fire(self) -> None:
        scheduler, ledger, now_s = self._context.scheduler, self._venue.ledger, self._context.now_s()
        if due := scheduler.poll(ledger, now_s):
            scheduler.on_answer(self._venue.change(*due))  # a change makes this due again
            return
        step_s = scheduler.calendar.next_step_s(ledger, now_s)
        self.due_ns = NEVER if step_s is None else step_s * SECOND_NS


def _find(method: str, path: str) -> tuple[Endpoint, dict[str, Any]]:
    for pattern, endpoint in _routes():
        if endpoint.method == method and (found := pattern.fullmatch(path)):
            if NOT_SERVED.match(endpoint.path):
                raise Refusal(f"{method} {endpoint.path} needs passwords or a journal; use a Sandbox for it")
            return endpoint, {name: unquote(value) for name, value in found.groupdict().items()}
    raise UnknownNameError(f"the admin API has no call {method} {path}")


@functools.cache
def _routes() -> list[tuple[re.Pattern[str], Endpoint]]:
    # Some endpoints bring the roles' links and SQLite, which a program that only trades starts faster without.
    from gapless.roles.admin.endpoints.catalog import ENDPOINTS

    return [(re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", each.path)), each) for each in ENDPOINTS.values()]


def _as_json(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def finish(call: Coroutine[Any, Any, T]) -> T:
    """An endpoint pauses here only to let others go first, and there are none."""
    try:
        while True:
            call.send(None)
    except StopIteration as end:
        return cast(T, end.value)
