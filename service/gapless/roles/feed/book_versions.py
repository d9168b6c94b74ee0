"""Numbered versions of a book's levels, and the changes between them. A book costs nothing until someone asks.

Every state that anyone is given is a version. So the changes since one version also mend a copy of any later one,
even where a level has come and gone again.
"""

from itertools import islice, takewhile

from gapless.history.trades.store import Terms
from gapless.rpc.market import MAX_LEVELS, Book, BookWatch, Levels
from gapless_protocol.marketdata import book as public

KEPT_CHANGES = 4 * MAX_LEVELS


class BookVersions:
    def __init__(self, terms: Terms, run: str) -> None:
        self._run = run
        self.version = 0
        self._terms = terms
        self._oldest = 0  # the changes since this version are known
        self._read: tuple[public.Book, int] | None = None
        self._sides: tuple[dict[int, int], dict[int, int]] = {}, {}  # lots by price, best first
        self._changed: dict[tuple[int, int], int] = {}  # the version that last changed a side and price, oldest first

    def update(self, book: public.Book, seq: int) -> None:
        if self._read == (book, book.depth_seq):
            return
        self._read = book, book.depth_seq
        bids, asks = ({price: lots for price, lots, _ in side.top(MAX_LEVELS)} for side in (book.bids, book.asks))
        if not self.version:
            self.version = self._oldest = seq
        else:
            for side, (old, new) in enumerate(zip(self._sides, (bids, asks), strict=True)):
                for price, _ in old.items() ^ new.items():
                    self._changed.pop((side, price), None)
                    self._changed[side, price] = self.version = seq
        self._sides = bids, asks
        for place in list(islice(self._changed, max(0, len(self._changed) - KEPT_CHANGES))):
            self._oldest = self._changed.pop(place)

    def top(self, levels: int) -> Book:
        bids, asks = (self._scaled(list(islice(side.items(), levels))) for side in self._sides)
        return Book(self._run, self.version, bids, asks)

    def watch(self, watch: BookWatch) -> Book | None:
        if (watch.run, watch.version) == (self._run, self.version):
            return None
        if watch.levels:
            return self.top(watch.levels)
        is_known = watch.run == self._run and self._oldest <= watch.version < self.version
        return self._since(watch.version) if is_known else Book()

    def _since(self, version: int) -> Book:
        sides: tuple[Levels, Levels] = [], []
        for (side, price), _ in takewhile(lambda change: change[1] > version, reversed(self._changed.items())):
            sides[side].append((price, self._sides[side].get(price, 0)))
        return Book(self._run, self.version, self._scaled(sides[0]), self._scaled(sides[1]))

    def _scaled(self, levels: Levels) -> Levels:
        return [(price * self._terms.price_unit, lots * self._terms.lot) for price, lots in levels]
