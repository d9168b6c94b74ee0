"""When good-till-time orders run out."""

from typing import cast, final

from mypy_extensions import i64

from gapless.domain.order import Level, Order
from gapless.engine.heap import Heap


@final
class Expiries(Heap):
    """Each order has a level of its own here, whose key is its expiry."""

    def add(self, order: Order) -> None:
        order.timer = timer = Level()
        timer.key = order.expires_ns
        timer.first = order
        self.push(timer)

    def remove(self, order: Order) -> None:
        timer = order.timer
        if timer is not None:
            self.pull(timer)
            order.timer = None

    def take_due(self, steady_ns: i64, most: i64) -> list[Order]:
        """Earliest first. The caller must have them cancelled."""
        due: list[Order] = []
        while len(due) < most and len(self.keys) > 0 and self.keys[0] <= steady_ns:
            due.append(cast(Order, self.heap[0].first))
            self.remove(due[-1])
        due.sort(key=_expiry)
        return due


def _expiry(order: Order) -> tuple[int, int]:
    return order.expires_ns, order.address()
