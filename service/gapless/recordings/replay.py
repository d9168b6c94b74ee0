"""Turns a recording's steps into the requests that make a price-time exchange repeat it. It does no I/O.

With no other orders in the exchange, its book equals the recording's after each step.
"""

import enum
import heapq
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

from gapless.errors import Refusal
from gapless.recordings.steps import Action, Step

MAX_PASSED_OVER = 1_000  # orders that one fill may have ahead of it


@dataclass(eq=False, slots=True)
class RecordedOrder:
    ref: int
    symbol: str
    buys: bool
    price: int
    left: int  # as the recording has it; a user's trades do not change this


class Verb(enum.Enum):
    ENTER = "enter"  # a limit order for `shares`
    TAKE = "take"  # an immediate-or-cancel order for `shares`, from the other side, at the order's price
    REDUCE = "reduce"  # leave at most `shares` open, whatever has filled by now


class Request(NamedTuple):
    verb: Verb
    order: RecordedOrder
    shares: int


class _Side:
    """The orders that were entered, in the exchange's priority, and those that wait because they would trade."""

    def __init__(self) -> None:
        self.waiting: dict[RecordedOrder, None] = {}
        self._queues: dict[int, OrderedDict[RecordedOrder, None]] = {}  # by rank
        self._ranks: list[int] = []  # a heap; an empty queue leaves it on reaching the top

    def best(self) -> RecordedOrder | None:
        while self._ranks and not self._queues[self._ranks[0]]:
            del self._queues[heapq.heappop(self._ranks)]
        return next(iter(self._queues[self._ranks[0]])) if self._ranks else None

    def add(self, order: RecordedOrder) -> None:
        if (rank := _rank(order)) not in self._queues:
            self._queues[rank] = OrderedDict()
            heapq.heappush(self._ranks, rank)
        self._queues[rank][order] = None

    def remove(self, order: RecordedOrder) -> None:
        del self._queues[_rank(order)][order]

    def ahead_of(self, order: RecordedOrder) -> list[RecordedOrder]:
        """One more than MAX_PASSED_OVER at most."""
        if self.best() is order:
            return []
        in_priority = (other for rank in sorted(self._ranks) for other in self._queues[rank])
        return list(islice(takewhile(lambda other: other is not order, in_priority), MAX_PASSED_OVER + 1))


class Replay:
    def __init__(self) -> None:
        self.skipped: Counter[str] = Counter()
        self._orders: dict[int, RecordedOrder] = {}
        self._sides: defaultdict[tuple[str, bool], _Side] = defaultdict(_Side)

    def play(self, step: Step) -> Iterator[Request]:
        """Raises a Refusal if the recording contradicts itself."""
        order = self._orders.get(step.ref)
        if step.action is Action.ADD:
            yield from self._add(step, RecordedOrder(step.ref, step.symbol, step.buys, step.price, step.shares))
        elif step.action in (Action.HIDDEN_TRADE, Action.CROSS, Action.HALT):
            self.skipped[step.action.value] += 1
        elif order is None:
            self.skipped["unknown_order"] += 1
        elif step.action is Action.FILL:
            yield from self._fill(order, min(step.shares, order.left))
        else:
            yield from self._reduce(order, step.shares if step.action is Action.REDUCE else order.left)
            if step.action is Action.REPLACE:
                new = RecordedOrder(step.new_ref, order.symbol, order.buys, step.price, step.shares)
                yield from self._add(step, new)

    def _add(self, step: Step, order: RecordedOrder) -> Iterator[Request]:
        if (old := self._orders.get(order.ref)) is not None:  # a new session lists the orders that it carries over
            yield from self._reduce(old, old.left)
        self._orders[order.ref] = order
        crossed = self._crossed_by(order)
        if crossed is None:
            yield self._enter(order)
        elif step.may_cross:
            self._sides[order.symbol, order.buys].waiting[order] = None
        else:
            raise Refusal(
                f"at {step.time_ns / 1e9:.6f} s, order {order.ref} at {order.price} crosses order {crossed.ref} at "
                f"{crossed.price}, which the file never deletes. LOBSTER leaves out what happens beyond a file's "
                "levels; use a file with more levels, or only the rows before that time"
            )

    def _fill(self, order: RecordedOrder, shares: int) -> Iterator[Request]:
        """Orders that the recording passes over are cancelled for the trade, and then join the back of the queue."""
        side = self._sides[order.symbol, order.buys]
        passed = None if order in side.waiting else side.ahead_of(order)
        if passed is None or len(passed) > MAX_PASSED_OVER:
            self.skipped["fill_out_of_turn"] += 1
        else:
            for other in passed:
                side.remove(other)
                yield Request(Verb.REDUCE, other, 0)
            yield Request(Verb.TAKE, order, shares)
            yield from map(self._enter, passed)
        # After a trade this matters only if a user's order took the fill.
        yield from self._reduce(order, shares)

    def _reduce(self, order: RecordedOrder, shares: int) -> Iterator[Request]:
        side = self._sides[order.symbol, order.buys]
        order.left = max(order.left - shares, 0)
        if order not in side.waiting:
            yield Request(Verb.REDUCE, order, order.left)
        if order.left:
            return
        del self._orders[order.ref]
        if order in side.waiting:
            del side.waiting[order]
            return
        was_best = side.best() is order
        side.remove(order)
        if was_best and ((best := side.best()) is None or best.price != order.price):
            waiting = self._sides[order.symbol, not order.buys].waiting
            for freed in [other for other in waiting if self._crossed_by(other) is None]:
                del waiting[freed]
                yield self._enter(freed)

    def _enter(self, order: RecordedOrder) -> Request:
        self._sides[order.symbol, order.buys].add(order)
        return Request(Verb.ENTER, order, order.left)

    def _crossed_by(self, order: RecordedOrder) -> RecordedOrder | None:
        best = self._sides[order.symbol, not order.buys].best()
        return best if best is not None and _rank(best) + _rank(order) <= 0 else None


def _rank(order: RecordedOrder) -> int:
    """Lower is better."""
    return -order.price if order.buys else order.price
