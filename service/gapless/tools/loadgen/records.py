"""What the load generator remembers of instruments, orders and requests."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from gapless.domain import money
from gapless.domain.money import Amount
from gapless.domain.table import Entry
from gapless.tools.loadgen.latencies import Latencies
from gapless_protocol.fix import tags
from gapless_protocol.fix.writer import field
from gapless_protocol.text import pack_symbol

ENTRY: Final = -1  # in place of a cancel's size: the request enters the order
CELLS: Final = 4  # of one request; a power of two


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
class Order(Entry):
    """Its key is its UserRefNum."""

    def __init__(self, listing: Listing) -> None:
        super().__init__(0)
        self.listing = listing
        self.side: i64 = 0
        self.price: i64 = 0
        self.time_in_force: i64 = 0
        self.open: i64 = 0
        self.filled: i64 = 0
        self.accepted = False
        self.resting = False  # it is meant to stay in the book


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
