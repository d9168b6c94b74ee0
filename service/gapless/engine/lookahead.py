"""Brings the books that the next commands will use into the cache, as gapless.domain.lookahead does their orders.

From an instrument to the end of a queue is a chain of eight objects. Each loop takes one step for all the commands.
"""

from typing import Final, cast, final

from librt.vecs import vec
from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.codecs import commands, order_fields
from gapless.domain.lookahead import CACHED_INSTRUMENTS, MESSAGES, read_instruments
from gapless.domain.lookups import Lookups
from gapless.domain.order import Level, Order
from gapless.engine.book import Side
from gapless.engine.market import Market
from gapless_protocol import codes, mold

CACHED_ORDERS: Final = 1_024  # fewer stay in the cache by themselves, but an index of client ids does not


@final
class BookLookahead:
    def __init__(self, market: Market) -> None:
        self.market = market
        self.ledger = market.ledger
        self.count: i64 = 0  # of the commands that look for a level
        self.book_count: i64 = 0  # with the other cancels, which come last
        self.indexes = vec[i64]([0] * MESSAGES)  # of books
        self.prices = vec[i64]([0] * MESSAGES)  # negative for a sell
        self.sides = vec[Side]([Side(False)] * MESSAGES)
        self.opposites = vec[Side]([Side(False)] * MESSAGES)
        self.levels: Final = Lookups(MESSAGES)
        self.best_levels = vec[Level]([Level()] * MESSAGES)
        self.makers: Final = Lookups(MESSAGES)
        self.seen: i64 = 0

    def over(self, batch: bytes, at: i64) -> i64:
        """Returns the offset at which to call it again."""
        size: i64 = len(batch)
        is_wide = len(self.market.books) > CACHED_INSTRUMENTS
        has_ids = at + commands.HEADER_SIZE <= size and commands.header_has_details(batch, at) != 0
        if not is_wide and not has_ids and self.market.open_orders < CACHED_ORDERS:
            return size
        end = self.ledger.lookahead.over_commands(self.ledger.accounts, batch, at)
        if is_wide:
            self._gather(batch, at, min(end, size))
            if self.book_count > 1:
                self.seen = self._read_books() + self._read_sides() + self._read_levels() + self._read_makers()
        return end

    def _gather(self, batch: bytes, at: i64, end: i64) -> None:
        self.book_count = 0
        while at + commands.HEADER_SIZE + order_fields.ORDER_SIZE <= end:
            if commands.header_kind(batch, at) == kinds.ENTER:
                body = at + commands.HEADER_SIZE
                instrument = order_fields.order_instrument(batch, body)
                self._note(instrument, order_fields.order_side(batch, body), order_fields.order_price(batch, body))
            at = mold.block_end(batch, at)
        self._note_cancels(empties_level=True)
        self.count = self.book_count
        self._note_cancels(empties_level=False)

    def _note_cancels(self, empties_level: bool) -> None:
        canceled = self.ledger.lookahead.changing
        for index in range(canceled.count):
            order = cast("Order | None", canceled.found[index])
            if order is not None and (order.ahead is None and order.behind is None) == empties_level:
                self._note(order.instrument, order.side, order.price)

    def _note(self, instrument: i64, side: i64, price: i64) -> None:
        if 0 < instrument <= len(self.market.books) and self.book_count < MESSAGES:
            self.indexes[self.book_count] = instrument - 1
            self.prices[self.book_count] = price if side == codes.BUY else -price
            self.book_count += 1

    def _read_books(self) -> i64:
        books, indexes = self.market.books, self.indexes
        seen = read_instruments(self.ledger.instruments, indexes, self.book_count)
        for at in range(self.book_count):
            book = books[indexes[at]]
            seen += book.count + book.traded_high + book.started_id + i64(book.was_busy)
        return seen

    def _read_sides(self) -> i64:
        books, indexes, sides, opposites = self.market.books, self.indexes, self.sides, self.opposites
        seen: i64 = 0
        for at in range(self.count):
            book = books[indexes[at]]
            buys = self.prices[at] > 0
            sides[at] = book.bids if buys else book.asks
            opposites[at] = book.asks if buys else book.bids
        for at in range(self.count):
            seen += sides[at].rank_step + len(opposites[at].keys)
        for at in range(self.count):
            seen += sides[at].levels.unmoved
            keys = opposites[at].keys
            if len(keys):
                seen += keys[0]
        return seen

    def _read_makers(self) -> i64:
        """The first order that each marketable one will meet."""
        opposites, indexes, levels = self.opposites, self.indexes, self.best_levels
        count: i64 = 0
        for at in range(self.count):
            price = self.prices[at]
            if opposites[at].reaches(max(price, -price)):
                opposites[count], indexes[count] = opposites[at], indexes[at]
                count += 1
        seen: i64 = 0
        for at in range(count):
            book = self.market.books[indexes[at]]
            seen += len(book.buy_stops.heap) + len(book.sell_stops.heap) + i64(opposites[at].heap[0] is levels[at])
        for at in range(count):
            levels[at] = opposites[at].heap[0]
        for at in range(count):
            seen += levels[at].disclosed
        makers = self.makers
        makers.count = 0
        for at in range(count):
            maker = levels[at].first
            if maker is not None:
                seen += maker.touch()
        for at in range(count):
            maker = levels[at].first
            if maker is not None:
                seen += maker.touch_queue()
                makers.add(self.market.reporter.owner(maker).orders, maker.key)
        return seen + makers.read_buckets()

    def _read_levels(self) -> i64:
        sides, levels = self.sides, self.levels
        levels.count = 0
        for at in range(self.count):
            side, price = sides[at], self.prices[at]
            levels.add(side.levels, side.rank(max(price, -price)))
        seen = levels.find()
        found = levels.found
        for at in range(self.count):
            level = found[at]
            if level is not None:
                seen += cast(Level, level).disclosed
            else:
                seen += sides[at].touch_end()
        for at in range(self.count):
            level = found[at]
            if level is not None:
                last = cast(Level, level).last
                if last is not None:
                    seen += last.account
        return seen
