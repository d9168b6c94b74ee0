"""What the load generator remembers of instruments, orders and requests."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from gapless.domain import money
from gapless.domain.lookahead import CACHED_INSTRUMENTS
from gapless.domain.money import Amount
from gapless.tools.loadgen.latencies import Latencies
from gapless_protocol import codes
from gapless_protocol.fix import tags
from gapless_protocol.fix.writer import field
from gapless_protocol.text import pack_symbol

ENTRY: Final = -1  # in place of a cancel's size: the request enters the order
CELLS: Final = 2  # of a listing, an order or a request
FIRST_SLOTS: Final = 64
SLOTS_PER_ORDER: Final = 2  # at least
LOW_32: Final = 0xFFFFFFFF
# An order's first cell is its price << 32 | its UserRefNum, or 0 once it is gone. These are the parts of its second.
OPEN_MASK: Final = 0xFFFFF  # of the open quantity, and of the filled one after its shift
FILLED_SHIFT: Final = 20
SELLS: Final = 1 << 40
IMMEDIATE: Final = 1 << 41
ACCEPTED: Final = 1 << 42
RESTING: Final = 1 << 43  # it is meant to stay in the book
LISTING_SHIFT: Final = 44
LINE_CELLS: Final = 8  # in a cache line


@final
class Listing:
    """Assets are numbered by the run. Rates are in parts per million."""

    def __init__(
        self, name: str, base: i64, quote: i64, tick: i64, lot: int, tick_value: int, middle: i64, code: str = ""
    ) -> None:
        self.name = name
        self.number: i64 = 0  # in the run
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
class Listings:
    """A run's listings, by number. What an order needs of them lies in one array, so that only a fill reads one."""

    def __init__(self, markets: list[list[Listing]]) -> None:
        """`markets` has each partition's listings, which get consecutive numbers."""
        listings = [listing for market in markets for listing in market]
        for number, listing in enumerate(listings):
            listing.number = number
        self.firsts = vec[i64]([market[0].number for market in markets])
        self.counts = vec[i64]([len(market) for market in markets])
        self._listings = vec[Listing](listings)
        self._cells = vec[i64]([cell for one in listings for cell in (one.symbol, one.middle << 32 | one.spacing)])
        self._seen: i64 = 0

    def get(self, number: i64) -> Listing:
        return self._listings[number]

    def symbol(self, number: i64) -> i64:
        at = number * CELLS
        return self._cells[at]

    def price(self, number: i64, steps_above_middle: i64) -> i64:
        at = number * CELLS + 1
        cell = self._cells[at]
        return (cell >> 32) + steps_above_middle * (cell & LOW_32)

    def are_many(self) -> bool:
        return len(self._listings) > CACHED_INSTRUMENTS

    def touch(self, number: i64, for_fill: bool) -> None:
        if for_fill:
            listing = self._listings[number]
            self._seen ^= listing.base ^ listing.taker_rate
        else:
            self._seen ^= self.symbol(number)

    def touch_for(self, requests: i64) -> None:
        """Reads the whole array in order, if that is quicker than so many reads at random."""
        if requests * LINE_CELLS * LINE_CELLS > len(self._cells):
            for at in range(i64(0), len(self._cells), LINE_CELLS):
                self._seen ^= self._cells[at]


@final
class Orders:
    """A session's open orders, each in the slot of its UserRefNum's low bits. A slot is good until the next `add`.

    A number whose slot is taken is passed over. So nothing is searched, and new orders lie side by side in memory.
    An order is 16 bytes of one array, since reading an object would cost up to three cache misses.
    """

    def __init__(self) -> None:
        self._count: i64 = 0
        self._cells = vec[i64]([0] * (FIRST_SLOTS * CELLS))
        self._seen: i64 = 0

    def find(self, ref: i64) -> i64:
        """Its slot; -1 if it is not open."""
        slot = self._slot_of(ref)
        return slot if self.ref(slot) == ref and ref != 0 else i64(-1)

    def add(self, least_ref: i64, listing: i64, side: i64, quantity: i64, price: i64, time_in_force: i64) -> i64:
        """Returns its slot."""
        if self._count * SLOTS_PER_ORDER * CELLS >= len(self._cells):
            self._grow()
        ref = least_ref
        slot = self._slot_of(ref)
        while self._cells[slot]:
            ref += 1
            slot = self._slot_of(ref)
        flags = i64(IMMEDIATE) if time_in_force == codes.IMMEDIATE else i64(RESTING)
        self._cells[slot] = price << 32 | ref
        self._cells[slot + 1] = listing << LISTING_SHIFT | flags | SELLS * i64(side != codes.BUY) | quantity
        self._count += 1
        return slot

    def remove(self, slot: i64) -> None:
        self._cells[slot] = 0
        self._count -= 1

    def ref(self, slot: i64) -> i64:
        return self._cells[slot] & LOW_32

    def price(self, slot: i64) -> i64:
        return self._cells[slot] >> 32

    def listing(self, slot: i64) -> i64:
        return self._state(slot) >> LISTING_SHIFT

    def side(self, slot: i64) -> i64:
        return codes.BUY + (codes.SELL - codes.BUY) * i64(self.has(slot, SELLS))  # a branch would be mispredicted

    def time_in_force(self, slot: i64) -> i64:
        return i64(codes.IMMEDIATE) if self.has(slot, IMMEDIATE) else i64(codes.DAY)

    def open(self, slot: i64) -> i64:
        return self._state(slot) & OPEN_MASK

    def filled(self, slot: i64) -> i64:
        return self._state(slot) >> FILLED_SHIFT & OPEN_MASK

    def size(self, slot: i64) -> i64:
        return self.open(slot) + self.filled(slot)

    def has(self, slot: i64, flag: i64) -> bool:
        return self._state(slot) & flag != 0

    def mark(self, slot: i64, flag: i64) -> None:
        self._cells[slot + 1] |= flag

    def unmark(self, slot: i64, flag: i64) -> None:
        self._cells[slot + 1] &= ~flag

    def reduce(self, slot: i64, quantity: i64) -> None:
        self._cells[slot + 1] -= quantity

    def fill(self, slot: i64, quantity: i64) -> None:
        self._cells[slot + 1] += (quantity << FILLED_SHIFT) - quantity

    def touch(self, ref: i64) -> i64:
        """Brings its slot into the cache, and returns it; gapless.domain.lookahead has the reason."""
        slot = self._slot_of(ref)
        self._seen ^= self._cells[slot]
        return slot

    def slots(self) -> list[int]:
        """Of the open orders, oldest first."""
        refs = [int(self.ref(slot)) for slot in range(i64(0), len(self._cells), CELLS) if self._cells[slot]]
        return [int(self._slot_of(ref)) for ref in sorted(refs)]

    def _state(self, slot: i64) -> i64:
        at = slot + 1  # with a sum as its index, mypyc would count a reference to the array
        return self._cells[at]

    def _slot_of(self, ref: i64) -> i64:
        return ref * CELLS & (len(self._cells) - 1)

    def _grow(self) -> None:
        old = self._cells
        self._cells = vec[i64]([0] * (2 * len(old)))
        for at in range(i64(0), len(old), CELLS):
            if old[at]:
                slot = self._slot_of(old[at] & LOW_32)
                self._cells[slot] = old[at]
                self._cells[slot + 1] = old[at + 1]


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
        self._cells[at] = size << 32 | ref
        self._cells[at + 1] = due_ns
        self.count += 1

    def ref(self, index: i64) -> i64:
        at = self._at(index)
        return self._cells[at] & LOW_32

    def size(self, index: i64) -> i64:
        at = self._at(index)
        return self._cells[at] >> 32

    def pop(self) -> i64:
        """Returns when it was due."""
        at = self._first + 1
        due_ns = self._cells[at]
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
