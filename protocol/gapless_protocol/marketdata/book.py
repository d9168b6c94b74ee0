"""One stock as the public sees it. Prices are in units of 0.0001, and times in nanoseconds from midnight."""

from __future__ import annotations

from typing import Final, final

from librt.vecs import append, pop, vec
from mypy_extensions import i64

from gapless_protocol.marketdata import kinds

DEPTH: Final = 10


@final
class Level:
    def __init__(self, number: i64, side: Side) -> None:
        self.number = number
        self.side = side
        self.price: i64 = 0
        self.shares: i64 = 0
        self.orders: i64 = 0
        self.rank: i64 = 0  # lower is better
        self.heap_index: i64 = 0


@final
class Side:
    """Its levels form a heap, so that a far-away price costs no more than a near one."""

    def __init__(self, book: Book, is_bid: bool) -> None:
        self.book = book
        self.sign: i64 = -1 if is_bid else 1
        self.key_base: i64 = (2 * book.locate + (1 if is_bid else 0)) << 32
        self.heap = vec[Level]()

    def __len__(self) -> int:
        return len(self.heap)

    def best(self) -> i64:
        """The best price; 0 if the side is empty."""
        return self.heap[0].price if len(self.heap) else 0

    def top(self, most: i64 = DEPTH) -> list[tuple[int, int, int]]:
        """Price, shares and number of orders of the best levels, best first."""
        found: list[tuple[int, int, int]] = []
        frontier = Side(self.book, False)
        if len(self.heap):
            frontier.heap = append(frontier.heap, self.heap[0])
        while len(frontier.heap) and len(found) < most:
            level = frontier.heap[0]
            found.append((level.price, level.shares, level.orders))
            frontier.heap, last = pop(frontier.heap)
            if last is not level:
                frontier._sift(last, 0, False)
            for child in range(2 * level.heap_index + 1, min(2 * level.heap_index + 3, len(self.heap))):
                frontier.heap = append(frontier.heap, self.heap[child])
                frontier._sift(self.heap[child], len(frontier.heap) - 1, False)
        return found

    def push(self, level: Level) -> None:
        self.heap = append(self.heap, level)
        self._sift(level, len(self.heap) - 1, True)

    def pull(self, level: Level) -> None:
        self.heap, last = pop(self.heap)
        if last is not level:
            self._sift(last, level.heap_index, True)

    def _sift(self, level: Level, hole: i64, owned: bool) -> None:
        """Moves the hole to where the level belongs. Only the heap that owns a level may note its index."""
        size: i64 = len(self.heap)
        while True:
            other = (hole - 1) >> 1
            if hole == 0 or self.heap[other].rank < level.rank:
                other = 2 * hole + 1
                if other + 1 < size and self.heap[other + 1].rank < self.heap[other].rank:
                    other += 1
                if other >= size or self.heap[other].rank > level.rank:
                    break
            moved = self.heap[other]
            self.heap[hole] = moved
            self.heap[other] = level
            if owned:
                moved.heap_index = hole
            hole = other
        self.heap[hole] = level
        if owned:
            level.heap_index = hole


@final
class Trading:
    """The session's trades, as far as this reader saw them."""

    def __init__(self) -> None:
        self.last_price: i64 = 0
        self.last_shares: i64 = 0
        self.last_time: i64 = 0
        self.volume: i64 = 0
        self.open_price: i64 = 0
        self.high_price: i64 = 0
        self.low_price: i64 = 0

    def record(self, price: i64, shares: i64, time: i64) -> None:
        if self.volume == 0:
            self.open_price = price
            self.low_price = price
        self.last_price = price
        self.last_shares = shares
        self.last_time = time
        self.volume += shares
        self.high_price = max(self.high_price, price)
        self.low_price = min(self.low_price, price)


@final
class Book:
    def __init__(self, locate: i64) -> None:
        self.locate = locate
        self.symbol = ""
        self.seq: i64 = 0  # of the last message that changed anything here
        self.depth_seq: i64 = 0  # of the last that changed the levels
        self.changed = False
        self.state: i64 = kinds.HALTED  # as ITCH has it for a stock with no trading action yet
        self.reason = ""
        self.auction: tuple[i64, i64, i64] = (0, 0, 0)  # expected price, shares paired, and left over to buy
        self.trading = Trading()
        self.bids = Side(self, True)
        self.asks = Side(self, False)

    @property
    def phase(self) -> str:
        return kinds.phase_of(self.state, self.reason)
