"""Stamps each message as it leaves the reorder ring, and keeps the trades, one by one and as bars."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from gapless_protocol.marketdata.book import Book
from gapless_protocol.marketdata.books import Observer

IDLE_PRINTS: Final = 1_024  # as many as a book can undo
KEPT_BARS: Final = 240
SHORT_BAR_S: Final = 5
LONG_BAR_S: Final = 60

# The columns of a print, and of a bar
STAMP: Final = 0
PRICE: Final = 1
PRINT_SHARES: Final = 2
SEQ: Final = 4
VOLUME_BEFORE: Final = 5
PRINT_COLUMNS: Final = 6
FIRST_STAMP: Final = 1
OPEN: Final = 3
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

    def undo(self, stamp: i64, shares: i64, tape: "Tape") -> None:
        """Takes shares of the print with that stamp out of its bar. The tape is already without them."""
        cells = self.cells
        at: i64 = len(cells) - BAR_COLUMNS
        while at >= 0 and cells[at + FIRST_STAMP] > stamp:
            at -= BAR_COLUMNS
        if at < 0:
            return
        cells[at + SHARES] -= shares
        if cells[at + SHARES] <= 0:
            self.cells = _without_row(cells, at, BAR_COLUMNS)
        elif cells[at + FIRST_STAMP] > tape.forgotten_stamp:  # or else its prices cannot be worked out again
            prints = _rows(tape.cells, PRINT_COLUMNS, cells[at + FIRST_STAMP], len(tape.cells))
            prices = [row[PRICE] for row in prints if row[STAMP] <= cells[at + LAST_STAMP]]
            cells[at + OPEN] = prices[0]
            cells[at + HIGH] = max(prices)
            cells[at + LOW] = min(prices)
            cells[at + CLOSE] = prices[-1]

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
        self.busts: i64 = 0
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

    def undo(self, seq: i64, shares: i64) -> None:
        cells = self.cells
        self.volume -= shares
        at: i64 = len(cells) - PRINT_COLUMNS
        while at >= 0 and cells[at + SEQ] > seq:
            cells[at + VOLUME_BEFORE] -= shares
            at -= PRINT_COLUMNS
        if at >= 0 and cells[at + SEQ] == seq:
            stamp = cells[at + STAMP]
            cells[at + PRINT_SHARES] -= shares
            if cells[at + PRINT_SHARES] <= 0:
                self.cells = _without_row(cells, at, PRINT_COLUMNS)
            self.short_bars.undo(stamp, shares, self)
            self.long_bars.undo(stamp, shares, self)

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

    def broken(self, book: Book, trade_seq: i64, shares: i64, seq: i64) -> None:
        tape = self.tape(book.locate)
        tape.busts += 1
        tape.trade_stamp = self.clock.stamp + 1
        if shares:
            tape.undo(trade_seq, shares)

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


def _without_row(cells: vec[i64], at: i64, columns: i64) -> vec[i64]:
    kept = cells[:at]
    for index in range(at + columns, len(cells)):
        kept = append(kept, cells[index])
    return kept


def _rows(cells: vec[i64], columns: i64, least: i64, most: i64) -> list[list[int]]:
    """The last `most` rows whose first cell is `least` or more."""
    rows: list[list[int]] = []
    at: i64 = len(cells) - columns
    while at >= 0 and cells[at] >= least and len(rows) < most:
        rows.append([int(cell) for cell in cells[at : at + columns]])
        at -= columns
    rows.reverse()
    return rows
