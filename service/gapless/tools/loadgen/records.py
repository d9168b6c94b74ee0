"""What the load generator remembers of instruments, orders and requests."""

from operator import attrgetter
from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from gapless.domain import money
from gapless.domain.money import Amount
from gapless.tools.loadgen.latencies import Latencies
from gapless_protocol.fix import tags
from gapless_protocol.fix.writer import field
from gapless_protocol.text import pack_symbol

ENTRY: Final = -1  # in place of a cancel's size: the request enters the order
CELLS: Final = 4  # of one request; a power of two
FIRST_SLOTS: Final = 64
SLOTS_PER_ORDER: Final = 2  # at least


@final
class Listing:
    """Assets are numbered by the run. Rates are in parts per million."""

    def __init__(
        self, name: str, base: i64, quote: i64, tick: i64, lot: int, tick_value: int, middle: i64, code: str = ""
    ) -> None:
        self.name = name
        self.symbol = pack_symbol(code or name)
        self.base = base
        self.quote = quote
        self.tick = tick
        self.spacing = tick  # between its own prices, which with a tick table suits all of them
        self.lot = money.of(lot)
        self.tick_value = money.of(tick_value)  # what a lot costs at a price of one tick
        self.middle = middle  # the price around which orders are made up
        self.maker_rate: i64 = 0
        self.taker_rate: i64 = 0
        # For FIX
        self.fix_symbol = name.encode()
        self.symbol_field = field(tags.SYMBOL, name)
        self.price_decimals: i64 = 0
        self.base_decimals: i64 = 0
        self.quote_decimals: i64 = 0

    def lot_value(self, price: i64) -> Amount:
        return money.times(self.tick_value, price // self.tick)


@final
@mypyc_attr(acyclic=True)
class Order:
    def __init__(self, listing: Listing) -> None:
        self.key: i64 = 0  # its UserRefNum; 0 once it is gone
        self.listing = listing
        self.side: i64 = 0
        self.price: i64 = 0
        self.time_in_force: i64 = 0
        self.open: i64 = 0
        self.filled: i64 = 0
        self.accepted = False
        self.resting = False  # it is meant to stay in the book


@final
class Orders:
    """A session's open orders, each in the slot of its UserRefNum's low bits.

    A number whose slot is taken is passed over. So nothing is searched, and new orders lie side by side in memory.
    """

    def __init__(self) -> None:
        self._count: i64 = 0
        self._slots = vec[Order | None]([None] * FIRST_SLOTS)
        self._seen: i64 = 0

    def get(self, ref: i64) -> Order | None:
        order = self._slots[ref & (len(self._slots) - 1)]
        return order if order is not None and order.key == ref and ref != 0 else None

    def add(self, least_ref: i64, listing: Listing) -> Order:
        if self._count * SLOTS_PER_ORDER >= len(self._slots):
            self._grow()
        ref, mask = least_ref, len(self._slots) - 1
        while (order := self._slots[ref & mask]) is not None and order.key:
            ref += 1
        if order is None:
            order = self._slots[ref & mask] = Order(listing)
        order.key, order.listing = ref, listing
        self._count += 1
        return order

    def remove(self, order: Order) -> None:
        order.key = 0
        self._count -= 1

    def touch(self, refs: vec[i64], count: i64) -> None:
        """Brings these orders into the cache; gapless.domain.lookahead has the reason."""
        slots, seen = self._slots, i64(0)
        for index in range(count):
            order = slots[refs[index] & (len(slots) - 1)]
            if order is not None:
                seen += order.key + order.filled
        self._seen = seen

    def sorted(self) -> list[Order]:
        return sorted([order for order in self._slots if order is not None and order.key], key=attrgetter("key"))

    def _grow(self) -> None:
        old = self._slots
        self._slots = vec[Order | None]([None] * (2 * len(old)))
        for order in old:
            if order is not None and order.key:
                self._slots[order.key & (len(self._slots) - 1)] = order


@final
class Refs:
    """UserRefNums, in no order."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self._cells = vec[i64]()

    def add(self, ref: i64) -> None:
        if self.count == len(self._cells):
            self._cells = append(self._cells, ref)
        else:
            self._cells[self.count] = ref
        self.count += 1

    def peek(self, index: i64) -> i64:
        return self._cells[index]

    def take(self, index: i64) -> i64:
        ref = self._cells[index]
        self.count -= 1
        self._cells[index] = self._cells[self.count]
        return ref


@final
class Requests:
    """The unanswered requests of one connection, oldest first."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self._first: i64 = 0
        self._cells = vec[i64]([0] * (8 * CELLS))

    def push(self, ref: i64, size: i64, due_ns: i64) -> None:
        if self.count * CELLS == len(self._cells):
            self._grow()
        at = self._at(self.count)
        self._cells[at] = ref
        self._cells[at + 1] = size
        self._cells[at + 2] = due_ns
        self.count += 1

    def ref(self, index: i64) -> i64:
        return self._cells[self._at(index)]

    def size(self, index: i64) -> i64:
        return self._cells[self._at(index) + 1]

    def pop(self) -> i64:
        """Returns when it was due."""
        due_ns = self._cells[self._first + 2]
        self._first = self._at(1)
        self.count -= 1
        return due_ns

    def _at(self, index: i64) -> i64:
        return (self._first + index * CELLS) & (len(self._cells) - 1)

    def _grow(self) -> None:
        old = self._cells
        self._cells = vec[i64]([0] * (2 * len(old)))
        for at in range(len(old)):
            self._cells[at] = old[(self._first + at) & (len(old) - 1)]
        self._first = 0


@final
class Tally:
    """The counts of one stretch of a run, over all connections."""

    def __init__(self) -> None:
        self.sent: i64 = 0
        self.accepted: i64 = 0
        self.canceled: i64 = 0
        self.late_cancels: i64 = 0  # the order was gone first, which OUCH answers with silence
        self.rejections: dict[int, int] = {}
        self.fills: i64 = 0
        self.bought_lots: i64 = 0
        self.sold_lots: i64 = 0
        self.latencies = Latencies()
