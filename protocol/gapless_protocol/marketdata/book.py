"""One stock as the public sees it. Prices count its last price decimal, and times nanoseconds from midnight."""

from __future__ import annotations

from typing import Final, final

from librt.vecs import append, extend, pop, vec
from mypy_extensions import i64

from gapless_protocol import codes
from gapless_protocol.intmap import IntMap
from gapless_protocol.marketdata import kinds

DEPTH: Final = 10
KEPT_EMPTY_LEVELS: Final = 64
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

# The cells of a level. A level is named by the index of its first.
LEVEL_KEY: Final = 0  # its side << 32 | its price
LEVEL_SHARES: Final = 1
LEVEL_ORDERS: Final = 2  # the index of its side's cells << 32 | its number of orders
LEVEL_CELLS: Final = 3
# The cells of a side
SIDE_FILLED: Final = 0  # how many of its levels have orders
SIDE_SEQ: Final = 1  # of its last change; inverted until its book is known to be among the changed ones
LOW_32: Final = 0xFFFFFFFF
LOW_31: Final = 0x7FFFFFFF


def level_key(locate: i64, is_bid: bool, price: i64) -> i64:
    return (2 * locate + (i64(1) if is_bid else i64(0))) << 32 | price


@final
class Levels:
    """The levels and sides of all books. They lie in one array, so that an order reads no object and few cache lines.

    A level that empties stays for a while, since the same prices come and go all day.
    """

    def __init__(self) -> None:
        self.cells = vec[i64]([0] * LEVEL_CELLS)  # so that no level is named 0
        self.keyed: Final = IntMap(12)
        self.spare = vec[i64]()
        self.sides = vec[Side]()  # each book's asks, then its bids

    def add_side(self, side: Side) -> i64:
        """Returns the index of its cells."""
        self.sides = append(self.sides, side)
        self.cells = append(append(self.cells, 0), ~0)
        return len(self.cells) - 2

    def orders(self, level: i64) -> i64:
        return self.cells[level + LEVEL_ORDERS] & LOW_32

    def price(self, level: i64) -> i64:
        return self.cells[level + LEVEL_KEY] & LOW_32

    def release(self, level: i64) -> None:
        self.keyed.drop(self.keyed.find(self.cells[level + LEVEL_KEY]))
        self.spare = append(self.spare, level)

    def make(self, key: i64) -> i64:
        side = self.sides[key >> 32]
        side.shed_empty_levels()
        if len(self.spare):
            self.spare, level = pop(self.spare)
            self.cells[level + LEVEL_KEY] = key
        else:
            level = len(self.cells)
            self.cells = append(append(append(self.cells, key), 0), 0)
        self.cells[level + LEVEL_ORDERS] = side.index << 32
        self.keyed.set(key, level)
        side.push(((~key if key >> 32 & 1 else key) & LOW_32) << 31 | level)
        return level


@final
class Side:
    """Its levels form a heap, so that a far-away price costs no more than a near one."""

    def __init__(self, book: Book, levels: Levels) -> None:
        self.book: Final = book
        self.levels: Final = levels
        self.heap = vec[i64]()  # each is a rank << 31 | a level; lower is better
        self.index: i64 = levels.add_side(self)

    def __len__(self) -> int:
        return self.levels.cells[self.index + SIDE_FILLED]

    def seq(self) -> i64:
        """Of the last message that changed it."""
        seq = self.levels.cells[self.index + SIDE_SEQ]
        return ~seq if seq < 0 else seq

    def mark_unchanged(self) -> None:
        self.levels.cells[self.index + SIDE_SEQ] = ~self.seq()

    def best(self) -> i64:
        """The best price; 0 if the side is empty."""
        level = self._first_filled()
        return self.levels.price(level) if level else i64(0)

    def top(self, most: i64 = DEPTH) -> list[tuple[int, int, int]]:
        """Price, shares and number of orders of the best levels, best first."""
        found: list[tuple[int, int, int]] = []
        taken, cells = vec[i64](), self.levels.cells
        while len(taken) < most and (level := self._first_filled()):
            found.append((self.levels.price(level), cells[level + LEVEL_SHARES], self.levels.orders(level)))
            taken = append(taken, self._pull())
        for entry in taken:
            self.push(entry)
        return found

    def shed_empty_levels(self) -> None:
        if len(self.heap) > 2 * self.levels.cells[self.index + SIDE_FILLED] + KEPT_EMPTY_LEVELS:
            entries, self.heap = self.heap, vec[i64]()
            for entry in entries:
                if self.levels.orders(entry & LOW_31):
                    self.push(entry)
                else:
                    self.levels.release(entry & LOW_31)

    def push(self, entry: i64) -> None:
        self.heap = heap = append(self.heap, entry)
        hole: i64 = len(heap) - 1
        while hole and heap[(hole - 1) >> 1] > entry:
            heap[hole] = heap[(hole - 1) >> 1]
            hole = (hole - 1) >> 1
        heap[hole] = entry

    def _pull(self) -> i64:
        first = self.heap[0]
        heap, last = pop(self.heap)
        self.heap = heap
        size: i64 = len(heap)
        hole: i64 = 0
        while (child := 2 * hole + 1) < size:
            if child + 1 < size and heap[child + 1] < heap[child]:
                child += 1
            if heap[child] > last:
                break
            heap[hole] = heap[child]
            hole = child
        if size:
            heap[hole] = last
        return first

    def _first_filled(self) -> i64:
        """Releases the empty levels before it. 0 if there is none."""
        while len(self.heap):
            level = self.heap[0] & LOW_31
            if self.levels.orders(level):
                return level
            self.levels.release(self._pull() & LOW_31)
        return 0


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
        self.cells = vec[i64]()  # a ring
        self.start: i64 = 0
        self.size: i64 = 0  # of the cells in use

    def add(self, match: i64, seq: i64, price: i64, shares: i64, time: i64) -> None:
        if self.size == 0:
            self.earlier.copy(self.trading)
        elif self.size >= 2 * KEPT_TRADES * COLUMNS:
            self._count(self.earlier, 0, KEPT_TRADES * COLUMNS)
            self._forget(KEPT_TRADES * COLUMNS)
        if self.size == len(self.cells):
            self.cells = extend(self.cells, self.cells[:] if self.size else vec[i64]([0] * COLUMNS))
        cells, at = self.cells, self._at(self.size)
        cells[at + MATCH] = match
        cells[at + SEQ] = seq
        cells[at + PRICE] = price
        cells[at + SHARES] = shares
        cells[at + TIME] = time
        self.size += COLUMNS
        if price:
            self.trading.record(price, shares, time)

    def undo(self, match: i64) -> tuple[i64, i64]:
        """Returns the number of the message that counted the trade, and its shares; zeros if it is not kept."""
        cells = self.cells
        found: i64 = -1
        shares: i64 = 0
        for offset in range(0, self.size, COLUMNS):
            at = self._at(offset)
            if cells[at + MATCH] == match:  # each side of a fill within a cross may show a part of it
                found, shares = offset, max(shares, cells[at + SHARES])
                cells[at + SHARES] = 0
        if shares == 0:
            return 0, 0
        while found < self.size and cells[self._at(found) + PRICE] == 0:
            found += COLUMNS
        if found == self.size:
            return 0, 0
        at = self._at(found)
        cells[at + SHARES] = max(cells[at + SHARES] - shares, 0)
        self.trading.copy(self.earlier)
        self._count(self.trading, 0, self.size)
        return cells[at + SEQ], shares

    def restart(self, known: Trading, later_shares: i64) -> None:
        """From figures that are known to be right but for the newest trades, which add up to `later_shares`."""
        volume, start = known.volume + later_shares, self.size
        while start > 0 and later_shares > 0:
            start -= COLUMNS
            if self.cells[self._at(start) + PRICE]:
                later_shares -= self.cells[self._at(start) + SHARES]
        self._forget(start)
        self.earlier.copy(known)
        self.trading.copy(known)
        self._count(self.trading, 0, self.size)
        self.trading.volume = volume

    def _at(self, offset: i64) -> i64:
        at = self.start + offset
        return at if at < len(self.cells) else at - len(self.cells)

    def _forget(self, count: i64) -> None:
        """Of the oldest cells."""
        self.start = self._at(count)
        self.size -= count

    def _count(self, trading: Trading, start: i64, end: i64) -> None:
        cells = self.cells
        for offset in range(start, end, COLUMNS):
            at = self._at(offset)
            if cells[at + PRICE] and cells[at + SHARES]:
                trading.record(cells[at + PRICE], cells[at + SHARES], cells[at + TIME])


@final
class Book:
    def __init__(self, locate: i64, levels: Levels) -> None:
        self.locate = locate
        self.symbol = ""
        self.price_decimals: i64 = codes.PRICE_DECIMALS
        self.missing_characters: i64 = 0  # of a long symbol that is being announced
        self.touched_seq: i64 = 0  # of the last message that changed more than its levels
        self.changed = False
        self.state: i64 = kinds.NO_ACTION_YET
        self.reason = ""
        self.auction: tuple[i64, i64, i64] = (0, 0, 0)  # expected price, paired shares, and imbalance to buy
        self.trading = Trading()
        self.recent = RecentTrades(self.trading)
        self.asks = Side(self, levels)
        self.bids = Side(self, levels)

    @property
    def seq(self) -> int:
        """Of the last message that changed anything here."""
        return max(int(self.touched_seq), self.depth_seq)

    @property
    def depth_seq(self) -> int:
        """Of the last that changed the levels."""
        return max(self.asks.seq(), self.bids.seq())

    @property
    def phase(self) -> str:
        return kinds.phase_of(self.state, self.reason)
