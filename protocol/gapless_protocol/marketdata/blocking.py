"""The feed reader for scripts and notebooks. A thread of its own keeps the books current between calls."""

import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Self, TypeVar

from gapless_protocol.loop_thread import LoopThread
from gapless_protocol.marketdata.addresses import LOCAL, FeedAddresses
from gapless_protocol.marketdata.book import DEPTH
from gapless_protocol.marketdata.books import Books
from gapless_protocol.marketdata.connection import FeedError
from gapless_protocol.marketdata.reader import FeedReader

T = TypeVar("T")


class BlockingFeed:
    """It joins at `with`, `connect` or the first call, and waits up to `timeout_s` until its books are current."""

    def __init__(self, addresses: FeedAddresses = LOCAL, timeout_s: float = 10.0) -> None:
        self._reader = FeedReader(addresses)
        self._timeout_s = timeout_s
        self._thread = LoopThread("gapless feed", self.close)
        self._is_closed = False

    def __enter__(self) -> Self:
        self.connect()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def connect(self) -> None:
        """Does nothing the second time."""
        with self._thread.lock:
            if self._thread.has_started or self._is_closed:
                return
            self._thread.start()
        try:
            self._thread.run(self._reader.__aenter__())
            self._thread.run(self._reader.until_live(self._timeout_s))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._is_closed = True
        self._thread.stop()

    @property
    def live(self) -> bool:
        return self._reader.live

    @property
    def problem(self) -> str:
        return self._reader.problem

    @property
    def gaps(self) -> int:
        return self._reader.gaps

    def quotes(self, symbol: str, levels: int = DEPTH) -> tuple[list[tuple[Decimal, int]], list[tuple[Decimal, int]]]:
        """As `FeedReader.quotes`. While the reader is not live, it waits, and at last raises FeedError."""
        return self.read(lambda _: self._reader.quotes(symbol, levels))

    def read(self, look: Callable[[Books], T]) -> T:
        """Calls `look` while the books are current and stand still. It must not wait, or keep a part of them."""
        self.connect()
        if not self._thread.block(lambda: self._require_open() or self.live, self._timeout_s):
            raise FeedError(self.problem)
        with self._thread.lock:
            return look(self._reader.books)

    def until(self, condition: Callable[[], object], timeout_s: float | None = None) -> None:
        """Raises TimeoutError if the time passes first."""
        self.connect()
        limit_s = math.inf if timeout_s is None else timeout_s
        if not self._thread.block(lambda: self._require_open() or condition(), limit_s):
            raise TimeoutError(f"what was awaited of the feed has not happened in {limit_s:g} s")

    def until_reached(self, session: str, seq: int) -> None:
        """Returns once the books hold that message."""
        self.connect()
        self._require_open()
        self._thread.run(self._reader.until_reached(session, seq, self._timeout_s))

    def updates(self, idle_s: float = 1.0) -> Iterator[None]:
        """Yields at once, and then after each change or `idle_s` without one, until the reader is closed.

        Changes that come while the caller is busy count as one.
        """
        self.connect()
        books, seen = self._reader.books, ("", -1)

        def has_news() -> bool:
            return self._is_closed or self._require_open() or (self.live and (books.session, books.seq) != seen)

        while True:
            self._thread.block(has_news, idle_s)
            if self._is_closed:
                return
            seen = books.session, books.seq
            yield

    def _require_open(self) -> bool:
        if self._is_closed:
            raise FeedError("the reader was closed")
        if self._reader._failure is not None:
            raise self._reader._failure
        return False
