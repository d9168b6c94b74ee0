"""Stamps each message as it leaves the reorder ring, and keeps the trades, one by one and as bars."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from gapless_protocol.marketdata.book import Book
from gapless_protocol.marketdata.books import Observer

IDLE_PRINTS: Final = 100
KEPT_BARS: Final = 240
SHORT_BAR_S: Final = 5
LONG_BAR_S: Final = 60

# The columns of a print, and of a bar
STAMP: Final = 0
SEQ: Final = 4
VOLUME_BEFORE: Final = 5
PRINT_COLUMNS: Final = 6
HIGH: Final = 4
LOW: Final = 5
LAST_STAMP: Final = 2
CLOSE: Final = 6
SHARES: Final = 7
BAR_COLUMNS: Final = 8


@final
class Clock:
    """Shared by the venues, so that their stamps compare."""

    def __init__(self) -> None:
        self.stamp: i64 = 0  # of the last message
        self.now_s: i64 = 0  # only places trades in bars; stamps decide their order


@final
class Bars:
    def __init__(self, width_s: i64) -> None:
        self.width_s = width_s
        self.cells = vec[i64]()

    def record(self, now_s: i64, stamp: i64, price: i64, shares: i64) -> None:
        cells = self.cells
        at: i64 = len(cells) - BAR_COLUMNS
        if at >= 0 and now_s < cells[at] + self.width_s:
            cells[at + LAST_STAMP] = stamp
            cells[at + HIGH] = max(cells[at + HIGH], price)
            cells[at + LOW] = min(cells[at + LOW], price)
            cells[at + CLOSE] = price
            cells[at + SHARES] += shares
            return
        cells = _trimmed(cells, KEPT_BARS * BAR_COLUMNS)
        for cell in (now_s - now_s % self.width_s, stamp, stamp, price, price, price, price, shares):
            cells = append(cells, cell)
        self.cells = cells

    def since(self, start_s: i64) -> list[list[int]]:
        """Start, first and last stamp, open, high, low, close and shares."""
        return _rows(self.cells, BAR_COLUMNS, start_s, KEPT_BARS)


@final
class Tape:
    """The recorded trades and bars of one symbol at one venue."""

    def __init__(self) -> None:
        self.trade_stamp: i64 = 0
        self.expected_stamp: i64 = 0
        self.status_stamp: i64 = 0
        self.keep: i64 = IDLE_PRINTS
        self.forgotten_stamp: i64 = 0  # of the newest print that is no longer kept
        self.forgotten_seq: i64 = 0
        self.volume: i64 = 0
        self.cells = vec[i64]()
        self.short_bars = Bars(SHORT_BAR_S)
        self.long_bars = Bars(LONG_BAR_S)

    def record(self, stamp: i64, price: i64, shares: i64, time: i64, seq: i64) -> None:
        cells = self.cells
        kept = self.keep * PRINT_COLUMNS
        if len(cells) >= 2 * kept:
            newest: i64 = len(cells) - kept - PRINT_COLUMNS
            self.forgotten_stamp = cells[newest + STAMP]
            self.forgotten_seq = cells[newest + SEQ]
            cells = _trimmed(cells, kept)
        cells = append(append(append(cells, stamp), price), shares)
        self.cells = append(append(append(cells, time), seq), self.volume)
        self.volume += shares
        self.trade_stamp = stamp

    def prints(self, after_stamp: i64, most: i64) -> list[list[int]]:
        """The newest, oldest first. Each starts with stamp, price, shares and time."""
        return _rows(self.cells, PRINT_COLUMNS, after_stamp + 1, most)

    def volume_through(self, seq: i64) -> i64:
        """What this reader saw traded up to that message. Exact unless `seq` is below `forgotten_seq`."""
        volume = self.volume
        at: i64 = len(self.cells) - PRINT_COLUMNS
        while at >= 0 and self.cells[at + SEQ] > seq:
            volume = self.cells[at + VOLUME_BEFORE]
            at -= PRINT_COLUMNS
        return volume


@final
class Recorder(Observer):
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.starts: i64 = 0
        self.tapes = vec[Tape]()

    def tape(self, locate: i64) -> Tape:
        while len(self.tapes) <= locate:
            self.tapes = append(self.tapes, Tape())
        return self.tapes[locate]

    def started(self, session: str, seq: i64) -> None:
        self.starts += 1
        self.tapes = vec[Tape]()

    def message(self, data: bytes, at: i64, seq: i64) -> None:
        # The books call this last for each message, so the other methods add 1 to get that message's stamp.
        self.clock.stamp += 1

    def traded(self, book: Book, price: i64, shares: i64, time: i64, seq: i64) -> None:
        tape = self.tape(book.locate)
        stamp = self.clock.stamp + 1
        tape.record(stamp, price, shares, time, seq)
        tape.short_bars.record(self.clock.now_s, stamp, price, shares)
        tape.long_bars.record(self.clock.now_s, stamp, price, shares)

    def expected(self, book: Book, seq: i64) -> None:
        self.tape(book.locate).expected_stamp = self.clock.stamp + 1

    def announced(self, book: Book, seq: i64) -> None:
        tape = self.tape(book.locate)
        tape.status_stamp = self.clock.stamp + 1
        tape.expected_stamp = tape.status_stamp


def _trimmed(cells: vec[i64], kept: i64) -> vec[i64]:
    """Trims only at twice the size, so that a row is copied once."""
    size: i64 = len(cells)
    return cells[size - kept :] if size >= 2 * kept else cells


def _rows(cells: vec[i64], columns: i64, least: i64, most: i64) -> list[list[int]]:
    """The last `most` rows whose first cell is `least` or more."""
    rows: list[list[int]] = []
    at: i64 = len(cells) - columns
    while at >= 0 and cells[at] >= least and len(rows) < most:
        rows.append([int(cell) for cell in cells[at : at + columns]])
        at -= columns
    rows.reverse()
    return rows
