"""Price-time queues. A heap finds the best level, so far-away prices cost no more than near ones."""

from typing import Final, cast, final

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.changes import MatchingDeferred, PhaseSet
from gapless.domain.instrument import Instrument
from gapless.domain.order import Level, Order
from gapless.domain.table import Pool, Table
from gapless.engine.heap import Heap
from gapless_protocol import codes

SPARE_LEVELS: Final = 4_096


@final
class Side(Heap):
    def __init__(self, highest_first: bool, spare: Pool | None = None) -> None:
        """Sides that share their `spare` levels find the next one in the cache."""
        super().__init__()
        self.highest_first = highest_first
        self.rank_of_zero: i64 = 2 * codes.MARKET_PRICE if highest_first else 0
        self.rank_step: i64 = -2 if highest_first else 2
        self.levels: Final = Table()
        self.spare: Final = Pool() if spare is None else spare

    def rank(self, price: i64) -> i64:
        """The key of the price's displayed level. Its hidden level has the next key."""
        return self.rank_of_zero + self.rank_step * price

    def reaches(self, price: i64) -> bool:
        """Whether the best level is at `price` or before it."""
        return len(self.heap) > 0 and self.keys[0] <= self.rank(price) + 1

    def first(self) -> Order:
        return cast(Order, self.heap[0].first)

    def add(self, order: Order, key: i64) -> None:
        level = cast("Level | None", self.levels.get(key))
        if level is None:
            level = cast(Level, self.spare.take()) if self.spare.count else Level()
            level.key = key
            self.levels.add(level)
            self.push(level)
        level.append(order)

    def remove(self, order: Order, level: Level) -> None:
        level.remove(order)
        if level.first is None:
            self.drop(level)

    def drop(self, empty: Level) -> None:
        self.levels.remove(empty)
        self.pull(empty)
        if self.spare.count < SPARE_LEVELS:
            self.spare.put(empty)

    def lift_best(self) -> Level:
        """Takes the best level out of the heap, to see the next one. `put_back` undoes it."""
        level = self.heap[0]
        self.pull(level)
        return level

    def put_back(self, levels: list[Level]) -> None:
        for level in levels:
            self.push(level)


@final
class Book:
    def __init__(self, instrument: Instrument, spare_levels: Pool | None = None) -> None:
        self.instrument: Final = instrument
        self.bids: Final = Side(highest_first=True, spare=spare_levels)
        self.asks: Final = Side(highest_first=False, spare=spare_levels)
        self.changed = True  # since the indicative price was last worked out
        self.count: i64 = 0
        self.unplaced: i64 = 0  # in `taking` and `queued`
        self.traded_high: i64 = 0  # since stops were last looked at
        self.traded_low: i64 = codes.MARKET_PRICE
        self.next_phases: list[PhaseSet] | None = None  # asked for, and waiting for a sweep or a cross to end
        self.taking: Final = Level()  # the order that is trading, or a wave of triggered stops
        self.queued: Final = Level()
        self.buy_stops: Final = Side(highest_first=False, spare=spare_levels)
        self.sell_stops: Final = Side(highest_first=True, spare=spare_levels)
        self.started_id: i64 = 0  # of the last order that passed the checks before its first trade
        self.cross: tuple[i64, i64, i64] = (0, 0, 0)  # of one in progress: price, paired so far, imbalance
        self.was_busy = False  # as the ledger has it

    def opposite(self, side: i64) -> Side:
        return self.asks if side == codes.BUY else self.bids

    def is_crossed(self) -> bool:
        return len(self.bids.heap) > 0 and self.asks.reaches(self.bids.first().price)

    def is_busy(self) -> bool:
        """Whether earlier commands have work left here, which a new order must wait for."""
        return self.unplaced > 0 or self.traded_high > 0 or self.next_phases is not None

    def has_stale_order(self) -> bool:
        instrument = self.instrument
        return self.bids.reaches(instrument.band_high + 1) or self.asks.reaches(instrument.band_low - 1)

    def reaches_stops(self) -> bool:
        return self.buy_stops.reaches(self.traded_high) or self.sell_stops.reaches(self.traded_low)

    def set_traded(self, price: i64) -> None:
        """With 0, no stop is reached."""
        self.traded_high = price
        self.traded_low = price or i64(codes.MARKET_PRICE)

    def add(self, order: Order) -> None:
        if order.place == kinds.RESTING:
            side = self.bids if order.side == codes.BUY else self.asks
            side.add(order, side.rank(order.price) + (1 if order.is_hidden() else 0))
        elif order.place == kinds.WAITING:
            side = self._side_of(order)
            side.add(order, side.rank(order.options.stop_price))
        else:
            (self.taking if order.place == kinds.TAKING else self.queued).append(order)
            self.unplaced += 1
        self.count += 1
        self.changed = True

    def remove(self, order: Order) -> None:
        level = cast(Level, order.level)
        level.remove(order)
        if order.place != kinds.RESTING and order.place != kinds.WAITING:
            self.unplaced -= 1
        elif level.first is None:
            self._side_of(order).drop(level)
        self.count -= 1
        self.changed = True

    def orders(self) -> list[Order]:
        """In no defined order."""
        levels = [self.taking, self.queued]
        for side in (self.bids, self.asks, self.buy_stops, self.sell_stops):
            for index in range(len(side.heap)):
                levels.append(side.heap[index])
        found: list[Order] = []
        for level in levels:
            order = level.first
            while order is not None:
                found.append(order)
                order = order.behind
        return found

    def progress(self) -> MatchingDeferred:
        """What a restart cannot tell from the open orders."""
        if not self.is_busy():
            return MatchingDeferred(self.instrument.number, is_busy=False)
        taker = self.taking.first
        price, paired, imbalance = self.cross
        return MatchingDeferred(
            self.instrument.number,
            started_id=self.started_id if taker is not None and taker.id == self.started_id else 0,
            traded=(self.traded_low, self.traded_high),
            next_phases=tuple(self.next_phases or []),
            cross=(price, paired, imbalance),
        )

    def restore(self, progress: MatchingDeferred) -> None:
        self.was_busy = True
        self.started_id = progress.started_id
        self.traded_low, self.traded_high = i64(progress.traded[0]), i64(progress.traded[1])
        self.next_phases = list(progress.next_phases) or None
        self.cross = (i64(progress.cross[0]), i64(progress.cross[1]), i64(progress.cross[2]))

    def _side_of(self, order: Order) -> Side:
        if order.place == kinds.WAITING:
            return self.buy_stops if order.side == codes.BUY else self.sell_stops
        return self.bids if order.side == codes.BUY else self.asks


def order_id(order: Order) -> int:
    return order.id
