"""One stock as the public sees it. Prices count its last price decimal, and times nanoseconds from midnight."""

from __future__ import annotations

from typing import Final, final

from librt.vecs import append, pop, vec
from mypy_extensions import i64

from gapless_protocol import codes
from gapless_protocol.intmap import IntMap
from gapless_protocol.marketdata import kinds

DEPTH: Final = 10
KEPT_EMPTY_LEVELS: Final = 64
SKIPPED_EMPTY_LEVELS: Final = 8
KEPT_TRADES: Final = (
    1_024  # at least, of each stock. A Broken Trade gives only a number, so no older one can be undone.
)

# The columns of a kept trade. A fill within a cross has no price, and counts only in its cross's row.
MATCH: Final = 0
SEQ: Final = 1
PRICE: Final = 2
SHARES: Final = 3
TIME: Final = 4
COLUMNS: Final = 5
MAX_VOLUME: Final = 4 * 10**18  # as at the exchange, counting stops here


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
class Levels:
    """The levels of all the books, by number and by price."""

    def __init__(self) -> None:
        self.numbered = vec[Level]()
        self.priced: Final = IntMap()  # maps side and price to the level's number + 1
        self.spare = vec[Level]()

    def at(self, side: Side, price: i64) -> Level:
        key = side.key_base | price
        slot = self.priced.find(key)
        known = self.priced.value(slot)
        if known:
            return self.numbered[known - 1]
        if len(self.spare):
            self.spare, level = pop(self.spare)
            level.side = side
        else:
            level = Level(len(self.numbered), side)
            self.numbered = append(self.numbered, level)
        level.price = price
        level.rank = side.sign * price
        self.priced.put(slot, key, level.number + 1)
        side.heap = _push(side.heap, level, True)
        return level

    def release(self, level: Level) -> None:
        side = level.side
        self.priced.drop(self.priced.find(side.key_base | level.price))
        side.heap = _pull(side.heap, level.heap_index, True)
        self.spare = append(self.spare, level)


@final
class Side:
    """Its levels form a heap, so that a far-away price costs no more than a near one.

    A level that empties stays for a while, since the same prices come and go all day.
    """

    def __init__(self, book: Book, levels: Levels, is_bid: bool) -> None:
        self.book: Final = book
        self.levels: Final = levels
        self.sign: i64 = -1 if is_bid else 1
        self.key_base: i64 = (2 * book.locate + (1 if is_bid else 0)) << 32
        self.heap = vec[Level]()
        self.filled: i64 = 0  # levels with orders

    def __len__(self) -> int:
        return self.filled

    def best(self) -> i64:
        """The best price; 0 if the side is empty."""
        while len(self.heap) and self.heap[0].orders == 0:
            self.levels.release(self.heap[0])
        return self.heap[0].price if len(self.heap) else 0

    def top(self, most: i64 = DEPTH) -> list[tuple[int, int, int]]:
        """Price, shares and number of orders of the best levels, best first."""
        found: list[tuple[int, int, int]] = []
        skipped = vec[Level]()
        frontier = self.heap[:1]
        size: i64 = len(self.heap)
        while len(frontier) and len(found) < most:
            level = frontier[0]
            if level.orders:
                found.append((level.price, level.shares, level.orders))
            else:
                skipped = append(skipped, level)
            frontier = _pull(frontier, 0, False)
            child = 2 * level.heap_index + 1
            if child < size:
                frontier = _push(frontier, self.heap[child], False)
            if child + 1 < size:
                frontier = _push(frontier, self.heap[child + 1], False)
        if len(skipped) > SKIPPED_EMPTY_LEVELS:
            for level in skipped:
                self.levels.release(level)
        return found

    def note_emptied(self) -> None:
        self.filled -= 1
        if len(self.heap) > 2 * self.filled + KEPT_EMPTY_LEVELS:
            for level in self.heap[:]:
                if level.orders == 0:
                    self.levels.release(level)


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
        self.volume = min(self.volume + min(shares, MAX_VOLUME), MAX_VOLUME)
        self.high_price = max(self.high_price, price)
        self.low_price = min(self.low_price, price)

    def copy(self, other: Trading) -> None:
        self.last_price = other.last_price
        self.last_shares = other.last_shares
        self.last_time = other.last_time
        self.volume = other.volume
        self.open_price = other.open_price
        self.high_price = other.high_price
        self.low_price = other.low_price


@final
class RecentTrades:
    """Keeps `trading`, and enough of its trades to take one out again."""

    def __init__(self, trading: Trading) -> None:
        self.trading = trading
        self.earlier = Trading()  # what came before the kept ones
        self.cells = vec[i64]()

    def add(self, match: i64, seq: i64, price: i64, shares: i64, time: i64) -> None:
        cells = self.cells
        if len(cells) == 0:
            self.earlier.copy(self.trading)
        elif len(cells) >= 2 * KEPT_TRADES * COLUMNS:
            self._count(self.earlier, 0, KEPT_TRADES * COLUMNS)
            cells = cells[KEPT_TRADES * COLUMNS :]
        self.cells = append(append(append(append(append(cells, match), seq), price), shares), time)
        if price:
            self.trading.record(price, shares, time)

    def undo(self, match: i64) -> tuple[i64, i64]:
        """Returns the number of the message that counted the trade, and its shares; zeros if it is not kept."""
        cells = self.cells
        found: i64 = -1
        shares: i64 = 0
        for at in range(0, len(cells), COLUMNS):
            if cells[at + MATCH] == match:  # each side of a fill within a cross may show a part of it
                found, shares = at, max(shares, cells[at + SHARES])
                cells[at + SHARES] = 0
        if shares == 0:
            return 0, 0
        while found < len(cells) and cells[found + PRICE] == 0:
            found += COLUMNS
        if found == len(cells):
            return 0, 0
        cells[found + SHARES] = max(cells[found + SHARES] - shares, 0)
        self.trading.copy(self.earlier)
        self._count(self.trading, 0, len(cells))
        return cells[found + SEQ], shares

    def restart(self, known: Trading, later_shares: i64) -> None:
        """From figures that are known to be right but for the newest trades, which add up to `later_shares`."""
        volume, start = known.volume + later_shares, i64(len(self.cells))
        while start > 0 and later_shares > 0:
            start -= COLUMNS
            if self.cells[start + PRICE]:
                later_shares -= self.cells[start + SHARES]
        self.cells = self.cells[start:]
        self.earlier.copy(known)
        self.trading.copy(known)
        self._count(self.trading, 0, len(self.cells))
        self.trading.volume = volume

    def _count(self, trading: Trading, start: i64, end: i64) -> None:
        cells = self.cells
        for at in range(start, end, COLUMNS):
            if cells[at + PRICE] and cells[at + SHARES]:
                trading.record(cells[at + PRICE], cells[at + SHARES], cells[at + TIME])


@final
class Book:
    def __init__(self, locate: i64, levels: Levels) -> None:
        self.locate = locate
        self.symbol = ""
        self.price_decimals: i64 = codes.PRICE_DECIMALS
        self.missing_characters: i64 = 0  # of a long symbol that is being announced
        self.seq: i64 = 0  # of the last message that changed anything here
        self.depth_seq: i64 = 0  # of the last that changed the levels
        self.changed = False
        self.state: i64 = kinds.NO_ACTION_YET
        self.reason = ""
        self.auction: tuple[i64, i64, i64] = (0, 0, 0)  # expected price, paired shares, and imbalance to buy
        self.trading = Trading()
        self.recent = RecentTrades(self.trading)
        self.bids = Side(self, levels, True)
        self.asks = Side(self, levels, False)

    @property
    def phase(self) -> str:
        return kinds.phase_of(self.state, self.reason)


def _push(heap: vec[Level], level: Level, owns: bool) -> vec[Level]:
    heap = append(heap, level)
    _sift(heap, level, len(heap) - 1, owns)
    return heap


def _pull(heap: vec[Level], index: i64, owns: bool) -> vec[Level]:
    heap, last = pop(heap)
    if index < len(heap):
        _sift(heap, last, index, owns)
    return heap


def _sift(heap: vec[Level], level: Level, hole: i64, owns: bool) -> None:
    """Moves the hole to where the level belongs. Only the heap that owns the levels notes their indexes."""
    size: i64 = len(heap)
    while True:
        other = (hole - 1) >> 1
        if hole == 0 or heap[other].rank < level.rank:
            other = 2 * hole + 1
            if other + 1 < size and heap[other + 1].rank < heap[other].rank:
                other += 1
            if other >= size or heap[other].rank > level.rank:
                break
        moved = heap[other]
        heap[hole] = moved
        if owns:
            moved.heap_index = hole
        hole = other
    heap[hole] = level
    if owns:
        level.heap_index = hole
