"""Price-time queues. A heap finds the best level, so far-away prices cost no more than near ones."""

from typing import Final, cast, final

from librt.vecs import append, pop, vec
from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.instrument import Instrument
from gapless.domain.order import Level, Order
from gapless.domain.table import Table
from gapless_protocol import codes

FAN_BITS: Final = 3
FAN: Final = 1 << FAN_BITS  # children of a heap's node: a flat heap moves few levels, and each move misses the cache
SPARE_LEVELS: Final = 64


@final
class Side:
    def __init__(self, highest_first: bool) -> None:
        self.highest_first = highest_first
        self.levels = Table()
        self.heap = vec[Level]()
        self.keys = vec[i64]()  # those of `heap`, side by side, so that a sift need not visit the levels
        self.spare = vec[Level]()

    def rank(self, price: i64) -> i64:
        """The key of the price's displayed level. Its hidden level has the next key."""
        return 2 * (codes.MARKET_PRICE - price if self.highest_first else price)

    def reaches(self, price: i64) -> bool:
        """Whether the best level is at `price` or before it."""
        return len(self.heap) > 0 and self.keys[0] <= self.rank(price) + 1

    def first(self) -> Order:
        return cast(Order, self.heap[0].first)

    def add(self, order: Order, key: i64) -> None:
        level = cast("Level | None", self.levels.get(key))
        if level is None:
            if len(self.spare):
                self.spare, level = pop(self.spare)
            else:
                level = Level()
            level.key = key
            self.levels.add(level)
            self._push(level)
        level.append(order)

    def remove(self, order: Order, level: Level) -> None:
        level.remove(order)
        if level.first is None:
            self.levels.remove(level)
            self._pull(level)
            if len(self.spare) < SPARE_LEVELS:
                self.spare = append(self.spare, level)

    def lift_best(self) -> Level:
        """Takes the best level out of the heap, to see the next one. `put_back` undoes it."""
        level = self.heap[0]
        self._pull(level)
        return level

    def put_back(self, levels: list[Level]) -> None:
        for level in levels:
            self._push(level)

    def levels_through(self, price: i64) -> list[Level]:
        """Best first."""
        lifted: list[Level] = []
        while self.reaches(price):
            lifted.append(self.lift_best())
        self.put_back(lifted)
        return lifted

    def orders(self) -> list[Order]:
        """In no defined order."""
        found: list[Order] = []
        for level in self.heap:
            order = level.first
            while order is not None:
                found.append(order)
                order = order.behind
        return found

    def _push(self, level: Level) -> None:
        self.heap = append(self.heap, level)
        self.keys = append(self.keys, level.key)
        self._sift(level, level.key, len(self.heap) - 1)

    def _pull(self, level: Level) -> None:
        self.heap, last = pop(self.heap)
        self.keys, key = pop(self.keys)
        if last is not level:
            self._sift(last, key, level.heap_index)

    def _sift(self, level: Level, key: i64, index: i64) -> None:
        """Puts the level into the hole at `index`, or wherever above or below it belongs."""
        keys = self.keys
        while index > 0 and keys[(index - 1) >> FAN_BITS] > key:
            index = self._move((index - 1) >> FAN_BITS, index)
        size: i64 = len(keys)
        while (index << FAN_BITS) + 1 < size:
            least = child = (index << FAN_BITS) + 1
            least_key = keys[child]
            end = min(child + FAN, size)
            while child < end:
                child_key = keys[child]
                if child_key < least_key:
                    least = child
                    least_key = child_key
                child += 1
            if least_key > key:
                break
            index = self._move(least, index)
        self._set(index, level, key)

    def _move(self, source: i64, hole: i64) -> i64:
        """Returns the new hole."""
        self._set(hole, self.heap[source], self.keys[source])
        return source

    def _set(self, index: i64, level: Level, key: i64) -> None:
        self.heap[index] = level
        self.keys[index] = key
        level.heap_index = index


@final
class Book:
    def __init__(self, instrument: Instrument) -> None:
        self.instrument = instrument
        self.bids = Side(highest_first=True)
        self.asks = Side(highest_first=False)
        self.buy_stops = Side(highest_first=False)
        self.sell_stops = Side(highest_first=True)
        self.changed = True  # since the indicative price was last worked out

    def opposite(self, side: i64) -> Side:
        return self.asks if side == codes.BUY else self.bids

    def is_crossed(self) -> bool:
        return len(self.bids.heap) > 0 and self.asks.reaches(self.bids.first().price)

    def has_stops(self) -> bool:
        return len(self.buy_stops.heap) > 0 or len(self.sell_stops.heap) > 0

    def add(self, order: Order) -> None:
        side = self._side_of(order)
        if order.place == kinds.WAITING:
            side.add(order, side.rank(order.options.stop_price))
        else:
            side.add(order, side.rank(order.price) + (1 if order.is_hidden() else 0))
        self.changed = True

    def remove(self, order: Order) -> None:
        level = order.level
        if level is not None:
            self._side_of(order).remove(order, level)
            self.changed = True

    def orders(self) -> list[Order]:
        """Oldest first."""
        found = self.bids.orders() + self.asks.orders() + self.buy_stops.orders() + self.sell_stops.orders()
        found.sort(key=order_id)
        return found

    def _side_of(self, order: Order) -> Side:
        if order.place == kinds.WAITING:
            return self.buy_stops if order.side == codes.BUY else self.sell_stops
        return self.bids if order.side == codes.BUY else self.asks


def order_id(order: Order) -> int:
    return order.id
