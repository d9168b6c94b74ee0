"""Builds every stock's book from ITCH messages."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from gapless_protocol import codes, mold
from gapless_protocol.codecs import itch
from gapless_protocol.intmap import IntMap
from gapless_protocol.marketdata import framing, kinds
from gapless_protocol.marketdata.book import (
    LEVEL_KEY,
    LEVEL_ORDERS,
    LEVEL_SHARES,
    LOW_32,
    SIDE_FILLED,
    SIDE_SEQ,
    Book,
    Levels,
    level_key,
)
from gapless_protocol.reorder import Sink
from gapless_protocol.text import NAME_LENGTH, unpack_symbol

SHARES_MASK: Final = 0xFFFFFFFF
LOOK_AHEAD: Final = 64
CACHED_ENTRIES: Final = 8_192  # with fewer old orders and levels than this, prefetching gains nothing
RECENT_ORDERS: Final = 16_384
UNCHECKED: Final = b""  # in place of each type's length


@final
class Orders:
    """Maps a reference number to its order's level << 32 | shares.

    Numbers rise, and most orders go soon. So each has the slot of its low bits until a later one needs that, and only
    then enters a hash table. The caller passes `recent` in, which spares counting a reference to it at each use.
    """

    def __init__(self) -> None:
        self.recent: Final = vec[i64]([0] * (2 * RECENT_ORDERS))  # an order, or 0, then its number
        self.old: Final = IntMap()
        self.highest_old: i64 = 0  # no number in `old` is higher

    def add(self, recent: vec[i64], ref: i64, order: i64) -> bool:
        """False if the number is taken."""
        slot = _slot_of(ref)
        if ref <= self.highest_old and self.old.get(ref):
            return False
        if recent[slot]:
            if recent[slot + 1] == ref:
                return False
            self.old.set(recent[slot + 1], recent[slot])
            self.highest_old = max(self.highest_old, recent[slot + 1])
        recent[slot] = order
        recent[slot + 1] = ref
        return True

    def reduce(self, recent: vec[i64], ref: i64, shares: i64) -> i64:
        """Returns the order as it was; 0 if there is none. It goes if it has no more than these shares."""
        slot = _slot_of(ref)
        order = recent[slot]
        if order and recent[slot + 1] == ref:
            recent[slot] = (order - shares) & _stays(order, shares)
            return order
        slot = self.old.find(ref)
        order = self.old.value(slot)
        if shares < order & SHARES_MASK:
            self.old.update(slot, order - shares)
        elif order:
            self.old.drop(slot)
        return order


def _stays(order: i64, shares: i64) -> i64:
    """All ones if the order has more than these shares, and else 0. A branch would often be mispredicted."""
    return (shares - (order & SHARES_MASK)) >> 63


def _slot_of(ref: i64) -> i64:
    return (ref & (RECENT_ORDERS - 1)) << 1


@mypyc_attr(allow_interpreted_subclasses=True)
class Observer:
    """Hears of each message in sequence, after the books took it. A snapshot's messages share one `seq`."""

    def started(self, session: str, seq: i64) -> None:
        """The books were emptied. What follows is the session from `seq` on, or a snapshot as of `seq`."""

    def message(self, data: bytes, at: i64, seq: i64) -> None:
        """Any message. It starts with its length, at data[at]; see `codecs.itch` and `messages.decode`."""

    def traded(self, book: Book, price: i64, shares: i64, time: i64, seq: i64) -> None:
        """A trade that counts as volume. A cross is one trade."""

    def broken(self, book: Book, trade_seq: i64, shares: i64, seq: i64) -> None:
        """A trade was busted, and `book.trading` is now without these shares of message `trade_seq`.

        Both are 0 if the trade is too old, or from before this reader joined. A lookup then has the right figures.
        """

    def expected(self, book: Book, seq: i64) -> None:
        """`book.auction` changed."""

    def announced(self, book: Book, seq: i64) -> None:
        """The stock was listed, or got a trading action, which also ends any expected price."""


@final
class Books(Sink):
    """A message that contradicts the books, as in a capture that starts late, is counted in `anomalies`."""

    def __init__(self, observer: Observer | None = None) -> None:
        self.observer = observer or Observer()
        self.session = ""
        self.seq: i64 = 0  # of the last message applied
        self.event: i64 = 0  # the last system event's code
        self.anomalies: i64 = 0
        self.loading = False  # a snapshot is being loaded
        self.symbols: dict[str, Book] = {}
        self.located = vec[Book]()
        self.changed: list[Book] = []
        self.order_count: i64 = 0
        self.orders = Orders()
        self.levels = Levels()
        self.directory: dict[int, tuple[str, int]] = {}  # see `learn_directory`
        self.refs = vec[i64]([0] * LOOK_AHEAD)
        self.keys = vec[i64]([0] * LOOK_AHEAD)

    def start(self, session: str, seq: i64) -> None:
        """Forgets everything. Any `Book` that a caller still holds is no longer updated."""
        self.session = session
        self.seq = max(seq - 1, 0)
        self.event = 0
        self.symbols = {}
        self.located = vec[Book]()
        self.changed = []
        self.order_count = 0
        self.orders = Orders()
        self.levels = Levels()
        self.observer.started(session, seq)

    def load(self, session: str, snapshot: bytes, seq: i64) -> None:
        """Starts from a snapshot of the state after message `seq`."""
        self.start(session, seq)
        self.seq = seq
        self.loading = True
        self._apply(snapshot, 0, len(snapshot), 0, UNCHECKED)
        self.loading = False

    def learn_directory(self, snapshot: bytes) -> None:
        """For a reader that starts after the session's directory: takes a snapshot's symbols and price decimals."""
        described = Books()
        described.load("", snapshot, 0)
        self.directory = {book.locate: (book.symbol, book.price_decimals) for book in described.located if book.symbol}

    def deliver(self, data: bytes, start: i64, end: i64, first_seq: i64) -> None:
        self.seq = first_seq - 1
        while start < end:
            start = self._apply(data, start, self._look_ahead(data, start, end), 1, UNCHECKED)

    def deliver_valid(self, data: bytes, lengths: bytes) -> tuple[i64, i64]:
        """Applies what `framing.valid_blocks` would find, as the next messages, and returns what that would."""
        seq, at, stop, last = self.seq, i64(0), i64(0), i64(len(data)) - itch.HEADER_SIZE
        while stop <= at < last:
            stop = self._look_ahead(data, at, last)
            at = self._apply(data, at, stop, 1, lengths)
        return at, self.seq - seq

    def get(self, symbol: str) -> Book | None:
        return self.symbols.get(symbol)

    def take_changed(self) -> list[Book]:
        """The books that changed since the last call, each once."""
        changed = self.changed
        self.changed = []
        for book in changed:
            book.changed = False
            book.asks.mark_unchanged()
            book.bids.mark_unchanged()
        return changed

    def book(self, locate: i64) -> Book:
        while len(self.located) <= locate:
            book = Book(len(self.located), self.levels)
            if book.locate in self.directory:
                book.price_decimals = self.directory[book.locate][1]
            self.located = append(self.located, book)
        return self.located[locate]

    def _look_ahead(self, data: bytes, at: i64, end: i64) -> i64:
        """Brings the next messages' orders and levels into the cache, and returns where those messages end."""
        orders, refs, keys = self.orders, self.refs, self.keys
        if orders.old.count + self.levels.keyed.count < CACHED_ENTRIES:
            return end
        count, adds = i64(0), i64(0)
        while count < LOOK_AHEAD and at + itch.ADD_SIZE <= end:
            ref = itch.delete_ref(data, at)  # every message about an order has it there
            holder = orders.recent[_slot_of(ref) + 1]
            if itch.header_type(data, at) == kinds.ADD:
                keys[adds] = _key_of_add(data, at)
                adds += 1
                refs[count] = holder if orders.recent[_slot_of(ref)] else i64(0)
            else:
                refs[count] = i64(0) if holder == ref else ref
            count += 1
            at = mold.block_end(data, at)
        orders.old.touch(refs, count)
        self.levels.keyed.touch(keys, adds)
        return min(at, end) if count else end

    def _apply(self, data: bytes, at: i64, stop: i64, seq_step: i64, lengths: bytes) -> i64:
        """Applies the messages that start before `stop`, up to any that `lengths` refuses. Returns where they end."""
        observer, is_observed, is_checked = self.observer, type(self.observer) is not Observer, len(lengths) > 0
        levels, recent, cells = self.levels, self.orders.recent, self.levels.cells
        while at < stop:
            if len(cells) != len(levels.cells):
                cells = levels.cells
            end = mold.block_end(data, at)
            size = end - at
            kind: i64 = 0
            if size >= itch.HEADER_SIZE:
                kind = itch.header_type(data, at)
            if is_checked and (end > i64(len(data)) or not framing.has_right_size(kind, size, lengths)):
                break
            self.seq += seq_step
            if (kind == kinds.ADD or kind == kinds.ADD_ATTRIBUTED) and size >= itch.ADD_SIZE:
                key = _key_of_add(data, at)
                if not (level := levels.keyed.get(key)):
                    self._named(data, at, itch.add_stock(data, at))
                    level = levels.make(key)
                    cells = levels.cells
                self._add(recent, cells, itch.add_ref(data, at), level, itch.add_shares(data, at))
            elif kind == kinds.DELETE and size >= itch.DELETE_SIZE:
                self._reduce(recent, cells, itch.delete_ref(data, at), SHARES_MASK)
            elif kind == kinds.EXECUTED and size >= itch.EXECUTED_SIZE:
                shares = itch.executed_shares(data, at)
                if level := self._reduce(recent, cells, itch.executed_ref(data, at), shares):
                    self._trade(data, at, itch.executed_match(data, at), cells[level + LEVEL_KEY] & LOW_32, shares)
            elif kind == kinds.REPLACE and size >= itch.REPLACE_SIZE:
                if level := self._reduce(recent, cells, itch.replace_ref(data, at), SHARES_MASK):
                    key = cells[level + LEVEL_KEY] & ~LOW_32 | itch.replace_price(data, at)
                    if not (level := levels.keyed.get(key)):
                        level = levels.make(key)
                        cells = levels.cells
                    self._add(recent, cells, itch.replace_new_ref(data, at), level, itch.replace_shares(data, at))
            elif kind == kinds.CANCEL and size >= itch.CANCEL_SIZE:
                self._reduce(recent, cells, itch.cancel_ref(data, at), itch.cancel_shares(data, at))
            else:
                self._apply_rare(kind, size, data, at)
            if is_observed:
                observer.message(data, at, self.seq)
            at = end
        return at

    def _apply_rare(self, kind: i64, size: i64, data: bytes, at: i64) -> None:
        if kind == kinds.EXECUTED_AT and size >= itch.EXECUTED_AT_SIZE:
            shares = itch.executed_at_shares(data, at)
            self._reduce(self.orders.recent, self.levels.cells, itch.executed_at_ref(data, at), shares)
            if itch.executed_at_printable(data, at) == codes.YES:
                self._trade(data, at, itch.executed_at_match(data, at), itch.executed_at_price(data, at), shares)
            else:
                self.book(itch.header_locate(data, at)).recent.add(itch.executed_at_match(data, at), 0, 0, shares, 0)
        elif kind == kinds.BROKEN and size >= itch.BROKEN_SIZE:
            book = self.book(itch.header_locate(data, at))
            trade_seq, shares = book.recent.undo(itch.broken_match(data, at))
            self._touch(book)
            self.observer.broken(book, trade_seq, shares, self.seq)
        elif kind == kinds.TRADE and size >= itch.TRADE_SIZE:
            self._named(data, at, itch.trade_stock(data, at))
            self._trade(data, at, itch.trade_match(data, at), itch.trade_price(data, at), itch.trade_shares(data, at))
        elif kind == kinds.CROSS and size >= itch.CROSS_SIZE:
            self._named(data, at, itch.cross_stock(data, at)).auction = (0, 0, 0)
            self._trade(data, at, itch.cross_match(data, at), itch.cross_price(data, at), itch.cross_shares(data, at))
        elif kind == kinds.IMBALANCE and size >= itch.IMBALANCE_SIZE:
            book = self._named(data, at, itch.imbalance_stock(data, at))
            left = itch.imbalance_imbalance(data, at)
            book.auction = (
                itch.imbalance_near_price(data, at) or itch.imbalance_reference_price(data, at),
                itch.imbalance_paired(data, at),
                -left if itch.imbalance_direction(data, at) == codes.SELL else left,
            )
            self.observer.expected(book, self.seq)
        elif kind == kinds.ACTION and size >= itch.ACTION_SIZE:
            book = self._named(data, at, itch.action_stock(data, at))
            book.state = itch.action_state(data, at)
            book.reason = itch.action_reason(data, at).decode("latin-1").rstrip(" ")
            book.auction = (0, 0, 0)
            self.observer.announced(book, self.seq)
        elif kind == kinds.DIRECTORY and size >= itch.DIRECTORY_SIZE:
            self._list(data, at)
        elif kind == kinds.PARTICIPANT and size >= itch.PARTICIPANT_SIZE:
            self._spell(self.book(itch.header_locate(data, at)), itch.participant_participant(data, at))
        elif kind == kinds.EVENT and size >= itch.EVENT_SIZE:
            self.event = itch.event_code(data, at)
        elif kind == 0 or int(kind) in b"AFDUEXCPQIHRS":
            self.anomalies += 1  # too short for its type

    def _list(self, data: bytes, at: i64) -> None:
        book = self.book(itch.header_locate(data, at))
        scale = itch.directory_leverage(data, at) - kinds.SCALE_MARK
        if 0 <= scale < 100 * (NAME_LENGTH + 1):
            book.price_decimals = scale % 100
            book.missing_characters = scale // 100
        if book.missing_characters:
            book.symbol = ""
        else:
            self.observer.announced(self._named(data, at, itch.directory_stock(data, at)), self.seq)

    def _spell(self, book: Book, part: bytes) -> None:
        if book.missing_characters:
            characters = part[: book.missing_characters].decode("latin-1")
            book.symbol += characters
            book.missing_characters -= len(characters)
            if book.missing_characters == 0:
                self.symbols[book.symbol] = book
                self._touch(book)
                self.observer.announced(book, self.seq)

    def _add(self, recent: vec[i64], cells: vec[i64], ref: i64, level: i64, shares: i64) -> None:
        if shares and self.orders.add(recent, ref, level << 32 | shares):
            self._change(cells, level, shares, 1)
        else:
            self.anomalies += 1

    def _reduce(self, recent: vec[i64], cells: vec[i64], ref: i64, shares: i64) -> i64:
        """Returns the order's level, which keeps its key until the next add; 0 if there is no such order."""
        order = self.orders.reduce(recent, ref, shares)
        shown = order & SHARES_MASK
        if order == 0 or (shares > shown and shares != SHARES_MASK):
            self.anomalies += 1
        if order:
            self._change(cells, order >> 32, -min(shares, shown), ~_stays(order, shares))
        return order >> 32

    def _change(self, cells: vec[i64], level: i64, shares: i64, orders: i64) -> None:
        cell = cells[level + LEVEL_ORDERS]
        side, had = cell >> 32, cell & LOW_32
        cells[level + LEVEL_ORDERS] = cell + orders
        cells[level + LEVEL_SHARES] += shares
        # Each shift gives -1 for no orders, and else 0. A branch here would often be mispredicted.
        cells[side + SIDE_FILLED] += ((had + orders - 1) >> 63) - ((had - 1) >> 63)
        self.order_count += orders
        if cells[side + SIDE_SEQ] < 0:
            self._touch(self.located[cells[level + LEVEL_KEY] >> 33])
        cells[side + SIDE_SEQ] = self.seq

    def _trade(self, data: bytes, at: i64, match: i64, price: i64, shares: i64) -> None:
        if shares > 0:
            book = self.book(itch.header_locate(data, at))
            time = itch.header_time(data, at)
            book.recent.add(match, self.seq, price, shares, time)
            self._touch(book)
            self.observer.traded(book, price, shares, time, self.seq)

    def _named(self, data: bytes, at: i64, stock: i64) -> Book:
        book = self.book(itch.header_locate(data, at))
        if len(book.symbol) == 0:
            self._name(book, stock)
        self._touch(book)
        return book

    def _name(self, book: Book, stock: i64) -> None:
        book.symbol = self.directory[book.locate][0] if book.locate in self.directory else unpack_symbol(stock)
        self.symbols[book.symbol] = book

    def _touch(self, book: Book) -> None:
        book.touched_seq = self.seq
        if not book.changed:
            book.changed = True
            self.changed.append(book)


def _key_of_add(data: bytes, at: i64) -> i64:
    return level_key(itch.header_locate(data, at), itch.add_side(data, at) == codes.BUY, itch.add_price(data, at))
