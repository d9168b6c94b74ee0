"""When good-till-time orders run out."""

import heapq
from typing import Final, final

from mypy_extensions import i64

from gapless.domain.ledger import Ledger
from gapless.domain.order import Order
from gapless_protocol.reorder import NEVER

FIRST_SWEEP: Final = 1024


@final
class Expiries:
    """Entries outlive their orders, so that a cancel need not look here. A sweep bounds the dead ones."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.heap: list[tuple[int, int, int]] = []  # time, account, UserRefNum
        self.sweep_at = FIRST_SWEEP

    def add(self, order: Order) -> None:
        if len(self.heap) >= self.sweep_at:
            self.heap = sorted([entry for entry in self.heap if self._order(entry) is not None])
            self.sweep_at = 2 * len(self.heap) + FIRST_SWEEP
        heapq.heappush(self.heap, (int(order.expires_ns), int(order.account), int(order.key)))

    def next_ns(self) -> i64:
        while self.heap and self._order(self.heap[0]) is None:
            heapq.heappop(self.heap)
        return self.heap[0][0] if self.heap else NEVER

    def take_due(self, now_ns: i64) -> Order | None:
        return self._order(heapq.heappop(self.heap)) if self.next_ns() <= now_ns else None

    def _order(self, entry: tuple[int, int, int]) -> Order | None:
        account = self.ledger.account(entry[1])
        order = None if account is None else account.order(entry[2])
        return order if order is not None and order.expires_ns == entry[0] else None
