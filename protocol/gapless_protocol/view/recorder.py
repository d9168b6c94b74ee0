"""Stamps each message as it leaves the reorder ring, and keeps the trades."""

from typing import Final, final

from librt.strings import BytesWriter, write_i64_le
from librt.vecs import append, vec
from mypy_extensions import i64

from gapless_protocol.marketdata.book import Book
from gapless_protocol.marketdata.books import Observer

IDLE_PRINTS: Final = 1_024  # as many as a book can undo
DAY_NS: Final = 86_400_000_000_000
AHEAD_NS: Final = 600_000_000_000  # how far a venue's clock may be ahead of ours
BUST: Final = -1  # in place of an unsaved trade's time; the busted trade's seq is then in place of its price
UNSAVED_BYTES: Final = 32  # of one trade: its seq, time, price and shares

# The columns of a print
STAMP: Final = 0
PRINT_SHARES: Final = 2
TIME: Final = 3
SEQ: Final = 4
VOLUME_BEFORE: Final = 5
PRINT_COLUMNS: Final = 6


@final
class Clock:
    """Shared by the venues, so that their stamps compare."""

    def __init__(self) -> None:
        self.stamp: i64 = 0  # of the last message
        self.now_ns: i64 = 0
        self.midnight_ns: i64 = 0  # the last one in the venues' time zone

    def date(self, time: i64, next_ns: i64) -> i64:
        """ITCH gives no date. This is the last Unix time with that time of day, up to the next trade or to now."""
        latest_ns = next_ns + AHEAD_NS
        return latest_ns - (latest_ns - self.midnight_ns - time) % DAY_NS


@final
class Tape:
    """The recorded trades of one symbol at one venue."""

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
        self.first_time: i64 = 0
        self.had_auction = False
        self.unsaved: BytesWriter | None = None

    def record(self, stamp: i64, price: i64, shares: i64, time: i64, seq: i64) -> None:
        cells = self.cells
        if self.volume == 0:
            self.first_time = time
        kept = self.keep * PRINT_COLUMNS
        if len(cells) >= 2 * kept:
            newest: i64 = len(cells) - kept - PRINT_COLUMNS
            self.forgotten_stamp = cells[newest + STAMP]
            self.forgotten_seq = cells[newest + SEQ]
            cells = cells[newest + PRINT_COLUMNS :]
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
            cells[at + PRINT_SHARES] -= shares
            if cells[at + PRINT_SHARES] <= 0:
                self.cells = _without_row(cells, at, PRINT_COLUMNS)
            if self.forgotten_stamp == 0 and len(self.cells) > 0:
                self.first_time = self.cells[TIME]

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
        self.session = ""
        self.is_saving = False  # whether someone takes `unsaved`
        self.unsaved: dict[tuple[str, Book], BytesWriter] = {}  # by session and book
        self.tapes = vec[Tape]()

    def tape(self, locate: i64) -> Tape:
        while len(self.tapes) <= locate:
            self.tapes = append(self.tapes, Tape())
        return self.tapes[locate]

    def take_unsaved(self) -> dict[tuple[str, Book], bytes]:
        unsaved, self.unsaved = self.unsaved, {}
        for _, book in unsaved:
            self.tape(book.locate).unsaved = None
        return {place: out.getvalue() for place, out in unsaved.items()}

    def started(self, session: str, seq: i64) -> None:
        self.starts += 1
        self.session = session
        self.tapes = vec[Tape]()

    def message(self, data: bytes, at: i64, seq: i64) -> None:
        # The books call this last for each message, so the other methods add 1 to get that message's stamp.
        self.clock.stamp += 1

    def traded(self, book: Book, price: i64, shares: i64, time: i64, seq: i64) -> None:
        self.tape(book.locate).record(self.clock.stamp + 1, price, shares, time, seq)
        self._note(book, seq, time, price, shares)

    def broken(self, book: Book, trade_seq: i64, shares: i64, seq: i64) -> None:
        tape = self.tape(book.locate)
        tape.busts += 1
        tape.trade_stamp = self.clock.stamp + 1
        if shares:
            tape.undo(trade_seq, shares)
            self._note(book, seq, BUST, trade_seq, shares)

    def expected(self, book: Book, seq: i64) -> None:
        tape = self.tape(book.locate)
        tape.expected_stamp = self.clock.stamp + 1
        tape.had_auction = True

    def announced(self, book: Book, seq: i64) -> None:
        tape = self.tape(book.locate)
        tape.status_stamp = self.clock.stamp + 1
        tape.expected_stamp = tape.status_stamp

    def _note(self, book: Book, seq: i64, time: i64, price: i64, shares: i64) -> None:
        if self.is_saving:
            out = self.tape(book.locate).unsaved
            if out is None:
                out = self.tape(book.locate).unsaved = self.unsaved[self.session, book] = BytesWriter()
            write_i64_le(out, seq)
            write_i64_le(out, time)
            write_i64_le(out, price)
            write_i64_le(out, shares)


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
