"""ITCH messages as steps."""

from typing import Final, cast, final

from librt.vecs import append, vec
from mypy_extensions import i64

from gapless.domain.changes import Phase
from gapless.recordings import steps
from gapless.recordings.steps import Listing, Step
from gapless_protocol import codes, mold
from gapless_protocol.codecs import itch
from gapless_protocol.marketdata import kinds
from gapless_protocol.marketdata.books import Books
from gapless_protocol.text import unpack_symbol


@final
class Stock:
    """What a locate code stands for."""

    def __init__(self, listing: Listing | None, price_decimals: i64) -> None:
        self.listing: Final = listing  # None if it is not wanted
        self.price_decimals = price_decimals
        self.phase = "trading"


@final
class Messages:
    def __init__(self, wanted: dict[str, Listing]) -> None:
        self.wanted = wanted
        self.directory = Books()  # it gets no orders
        self.stocks = vec[Stock | None]()  # by locate code
        self.midnight_ns: i64 = 0
        self.time_ns: i64 = 0

    def read(self, blocks: bytes) -> list[Step]:
        found: list[Step] = []
        at: i64 = 0
        while at < len(blocks):
            end = mold.block_end(blocks, at)
            kind, locate = itch.header_type(blocks, at), itch.header_locate(blocks, at)
            while len(self.stocks) <= locate:
                self.stocks = append(self.stocks, None)
            if kind == kinds.DIRECTORY or kind == kinds.PARTICIPANT:
                self._describe(kind, locate, blocks, at, end)
            else:
                stock = self.stocks[locate] or self._name(kind, locate, blocks, at)
                if stock is not None and stock.listing is not None:
                    step = self._step(stock, stock.listing, kind, blocks, at)
                    if step is not None:
                        found.append(step)
            at = end
        return found

    def _describe(self, kind: i64, locate: i64, data: bytes, at: i64, end: i64) -> None:
        book = self.directory.book(locate)
        if kind == kinds.DIRECTORY or book.missing_characters:
            before = self.stocks[locate]
            book.symbol = "" if kind == kinds.DIRECTORY else book.symbol
            self.directory.deliver(data, at, end, 1)
            stock = self.stocks[locate] = Stock(self.wanted.get(book.symbol), book.price_decimals)
            if before is not None:
                stock.phase = before.phase

    def _name(self, kind: i64, locate: i64, data: bytes, at: i64) -> Stock | None:
        """For a file that starts after the directory."""
        if kind == kinds.ADD or kind == kinds.ADD_ATTRIBUTED:
            word = itch.add_stock(data, at)
        elif kind == kinds.TRADE:
            word = itch.trade_stock(data, at)
        elif kind == kinds.CROSS:
            word = itch.cross_stock(data, at)
        elif kind == kinds.ACTION:
            word = itch.action_stock(data, at)
        else:
            return None
        stock = self.stocks[locate] = Stock(self.wanted.get(unpack_symbol(word)), codes.PRICE_DECIMALS)
        return stock

    def _step(self, stock: Stock, listing: Listing, kind: i64, data: bytes, at: i64) -> Step | None:
        step = Step(listing, self._time_ns(itch.header_time(data, at)), 0, 0, 0, 0, 0)
        price: i64 = 0
        if kind == kinds.ADD or kind == kinds.ADD_ATTRIBUTED:
            step.action, step.ref, step.shares = steps.ADD, itch.add_ref(data, at), itch.add_shares(data, at)
            step.side_code = codes.BUY if itch.add_side(data, at) == codes.BUY else codes.SELL
            price = itch.add_price(data, at)
        elif kind == kinds.DELETE:
            step.action, step.ref = steps.DELETE, itch.delete_ref(data, at)
        elif kind == kinds.CANCEL:
            step.action, step.ref, step.shares = steps.REDUCE, itch.cancel_ref(data, at), itch.cancel_shares(data, at)
        elif kind == kinds.REPLACE:
            step.action, step.ref = steps.REPLACE, itch.replace_ref(data, at)
            step.new_ref, step.shares = itch.replace_new_ref(data, at), itch.replace_shares(data, at)
            price = itch.replace_price(data, at)
        elif kind == kinds.EXECUTED or kind == kinds.EXECUTED_AT:
            step.action, step.ref, step.shares = steps.FILL, itch.executed_ref(data, at), itch.executed_shares(data, at)
            if kind == kinds.EXECUTED_AT:
                price = itch.executed_at_price(data, at)
                if itch.executed_at_printable(data, at) == codes.NO:
                    step.action = steps.REDUCE  # a cross lists its orders so, and then its whole volume
        elif kind == kinds.TRADE:  # its side is always B, and so says nothing
            step.action, step.shares = steps.HIDDEN_TRADE, itch.trade_shares(data, at)
            price = itch.trade_price(data, at)
        elif kind == kinds.CROSS:
            step.action, step.shares, step.cross = steps.CROSS, itch.cross_shares(data, at), itch.cross_cross(data, at)
            price = itch.cross_price(data, at)
        elif kind == kinds.ACTION:
            reason = itch.action_reason(data, at).decode("latin-1").rstrip(" ")
            phase = kinds.phase_of(itch.action_state(data, at), reason)
            if phase == stock.phase or phase == "unknown":
                return None
            stock.phase = phase
            step.action, step.phase = steps.PHASE, cast(Phase, phase)
        else:
            return None
        step.price_units = listing.price_units(price, stock.price_decimals)
        return step

    def _time_ns(self, since_midnight_ns: i64) -> i64:
        """It never goes back, and counts on past midnight."""
        if self.midnight_ns + since_midnight_ns < self.time_ns - steps.HALF_DAY_NS:
            self.midnight_ns += 2 * steps.HALF_DAY_NS
        self.time_ns = max(self.time_ns, self.midnight_ns + since_midnight_ns)
        return self.time_ns
