"""Calls for books, trades and candles, at `feed.control`. Amounts have `candles.DECIMALS` decimals."""

from typing import Annotated

from msgspec import Meta, Struct

from gapless.rpc.call import Call
from gapless_protocol.marketdata.candles import Candle, Interval, Trade

MAX_LEVELS = 5_000
Limit = Annotated[int, Meta(ge=1, le=MAX_LEVELS)]
Levels = list[tuple[int, int]]  # price and quantity


class Book(Struct):
    """With no `run`, the symbol is not listed, or the changes that were asked for are not known."""

    run: str = ""  # names the feed's process, whose version this is
    version: int = 0  # a report's number
    bids: Levels = []
    asks: Levels = []


class GetBooks(Call[list[Book]]):
    method = "books"
    symbols: list[str]
    levels: Limit


class BookWatch(Struct, array_like=True):
    symbol: str
    run: str
    version: int
    levels: int  # 0 asks for the changes since that version, with a quantity of 0 for a level that has gone


class GetChangedBooks(Call[list[Book | None]]):
    method = "changed_books"
    watches: list[BookWatch]


class GetMarks(Call[list[int]]):
    """The later of each last trade and reference price, in its instrument's own decimals."""

    method = "marks"
    symbols: list[str]


class GetTrades(Call[list[Trade]]):
    method = "trades"
    symbol: str
    limit: Limit
    from_id: int | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    aggregate: bool = False


class TradeWatch(Struct, array_like=True):
    symbol: str
    after_id: int
    aggregate: bool


class NewTrades(Struct):
    trades: list[Trade]  # as many as make a short answer
    through_id: int


class GetNewTrades(Call[list[NewTrades | None]]):
    method = "new_trades"
    watches: list[TradeWatch]


class GetCandles(Call[list[Candle]]):
    method = "candles"
    symbol: str
    interval: Interval
    start_s: int | None
    last_s: int
    limit: Limit


class Summary(Struct):
    candle: Candle
    previous_close: int
    last: Trade | None


class GetSummaries(Call[list[Summary]]):
    """Of the trades from a whole minute on."""

    method = "summaries"
    symbols: list[str]
    start_s: int


class AddMinutes(Call[None]):
    """Sandbox only: an invented past. Each has start, open, high, low, close, lots, bought lots and trades."""

    method = "add_minutes"
    symbol: str
    minutes: list[tuple[int, int, int, int, int, int, int, int]]
