"""A replay as ordinary orders and cancels, for an exchange that is reached through its gateway."""

import enum
from typing import NamedTuple

from gapless.domain.order import Order
from gapless.recordings import steps
from gapless.recordings.replay import RecordedBook, Replay, Target
from gapless.recordings.steps import Step
from gapless_protocol import codes


class Verb(enum.Enum):
    ENTER = "enter"  # a limit order for `shares`
    TAKE = "take"  # an immediate-or-cancel order for `shares`, from the other side, at the order's price
    REDUCE = "reduce"  # leave at most `shares` open, whatever has filled by now
    PRINT = "print"  # a hidden order and a TAKE of it


class Request(NamedTuple):
    verb: Verb
    order: int  # counts the orders entered
    listing: int
    buys: bool  # the resting order does
    price: int
    shares: int


class Requests(Target):
    """An ordinary order trades with the first in the queue, so a trade with any other is skipped."""

    def __init__(self) -> None:
        super().__init__(can_rest_crossed=False)
        self._replay = Replay(self)
        self._entered = 0
        self._made: list[Request] = []

    def of(self, step: Step) -> list[Request]:
        """Raises a Refusal if the recording contradicts itself."""
        self._made = []
        self._replay.play(step)
        return self._made

    def enter(self, order: Order) -> None:
        order.key = self._entered = self._entered + 1
        self._ask(Verb.ENTER, order, order.open)

    def reduce(self, order: Order) -> None:
        self._ask(Verb.REDUCE, order, order.open)

    def fill(self, book: RecordedBook, order: Order, shares: int, price: int) -> None:
        side = book.side(order.side)
        if len(side.heap) and side.first() is order:
            self._ask(Verb.TAKE, order, shares)
        else:
            self.skip("fill_out_of_turn", shares)

    def trade(self, book: RecordedBook, step: Step, shares: int) -> None:
        price = step.price_units
        if book.bids.reaches(price) or book.asks.reaches(price):
            self.skip("unknown_order" if step.action == steps.FILL else step.kind, shares)
        else:
            self._made.append(Request(Verb.PRINT, 0, step.listing.number, step.side_code != codes.SELL, price, shares))

    def set_phase(self, step: Step) -> None:
        self.skip("halt", 0)

    def _ask(self, verb: Verb, order: Order, shares: int) -> None:
        self._made.append(Request(verb, order.key, order.instrument, order.side == codes.BUY, order.price, shares))
