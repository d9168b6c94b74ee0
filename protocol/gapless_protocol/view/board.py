"""Keeps each selected symbol's snapshots (primary, ATS and consolidated) up with the books. It does no I/O.

`snapshot` may be called from any thread: a symbol's slots are replaced together, by one assignment, and never changed.
Everything else belongs to the thread that feeds the books.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from gapless_protocol.marketdata.book import Book
from gapless_protocol.marketdata.books import Books
from gapless_protocol.marketdata.depth import Depth
from gapless_protocol.view.images import Answer, Expected, Images, Levels, Status, Trade, overlay
from gapless_protocol.view.ladders import ladder_of
from gapless_protocol.view.recorder import IDLE_PRINTS, Clock, Recorder, Tape
from gapless_protocol.view.snapshot import CONSOLIDATED, VENUES, Snapshot, consolidate, lot_of

SELECTED_PRINTS = 4096
LOOKUP_PRINTS = 1 << 17  # trades kept during a lookup, to tell those that its reply counts from later ones


@dataclass(eq=False, slots=True)
class Subscription:
    """A selected symbol in one feed, for one session."""

    feed: str
    book: Book
    tape: Tape
    images: Images
    depth_seq: int = -1
    busts: int = 0
    noted: int | None = None  # the stamp at which a lookup was sent, while its reply is awaited
    answer: Answer | None = None
    is_reply_ahead: bool = False  # the reply reflects messages that the books do not have yet
    slot: Snapshot | None = None


class FeedState:
    """One feed. A venue with partitions has several, each with symbols of its own."""

    def __init__(self, venue: str, books: Books, recorder: Recorder, has_lookups: bool) -> None:
        self.venue = venue
        self.books = books
        self.recorder = recorder
        self.has_lookups = has_lookups
        self.stale = False
        self.starts = 0
        self.entries: dict[str, Subscription] = {}


class QuoteBoard:
    def __init__(self, clock: Clock, sources: dict[str, FeedState]) -> None:
        """`sources` is by the feed's name, the primary venue's first."""
        self.clock = clock
        self.sources = sources
        self.selected: Counter[str] = Counter()
        self.slots: dict[str, dict[str, Snapshot]] = {}
        self._due_lookups: dict[Subscription, None] = {}
        self._due: set[str] = set()
        self._changed: set[str] = set()

    def snapshot(self, symbol: str, venue: str = CONSOLIDATED) -> Snapshot | None:
        """None unless the symbol is selected, and the venue lists it."""
        if venue not in VENUES:
            raise ValueError(f"there is no venue {venue!r}; allowed: {', '.join(VENUES)}")
        slots = self.slots.get(symbol)
        return None if slots is None else slots.get(venue)

    def is_listed(self, symbol: str) -> bool:
        return any(symbol in source.books.symbols for source in self.sources.values())

    def tapes(self, symbol: str) -> dict[str, Tape]:
        """A selected symbol's recorded trades, by venue."""
        return {venue: entry.tape for venue, entry in self._entries(symbol).items()}

    def select(self, symbol: str) -> None:
        """It stays selected until `release` was called as often."""
        self.selected[symbol] += 1
        if self.selected[symbol] == 1:
            self._notice_sessions()
            self._publish(symbol, self.sources)

    def release(self, symbol: str) -> None:
        self.selected[symbol] -= 1
        if self.selected[symbol] <= 0:
            del self.selected[symbol]
            self.slots.pop(symbol, None)
            for source in self.sources.values():
                if (entry := source.entries.pop(symbol, None)) is not None:
                    entry.tape.keep = IDLE_PRINTS
                    self._due_lookups.pop(entry, None)

    def set_stale(self, feed: str, stale: bool) -> None:
        if self.sources[feed].stale != stale:
            self.sources[feed].stale = stale
            self._due.update(self.selected)

    def refresh(self) -> None:
        """Brings the slots up to the books. Depth is read here, so any number of updates cost one reading."""
        self._notice_sessions()
        touched: dict[str, Iterable[str]] = dict.fromkeys(self._due & self.selected.keys(), self.sources)
        self._due.clear()
        for feed, source in self.sources.items():
            for book in source.books.take_changed():
                if (symbol := book.symbol) in self.selected:
                    touched[symbol] = self.sources if symbol in touched else (feed,)
        for symbol, feeds in touched.items():
            self._publish(symbol, feeds)

    def take_changed(self) -> set[str]:
        """The selected symbols whose slots were replaced since the last call."""
        changed, self._changed = self._changed, set()
        return changed & self.selected.keys()

    def take_due_lookups(self) -> list[Subscription]:
        """Returns the lookups to send now, and notes the stamp in each. Call `answer` once for each."""
        if not self._due_lookups:
            return []
        self.refresh()  # so that updates from before the lookup keep their earlier stamps
        asked = [entry for entry in self._due_lookups if entry.noted is None and not self.sources[entry.feed].stale]
        for entry in asked:
            del self._due_lookups[entry]
            entry.noted = self.clock.stamp
            entry.tape.keep = LOOKUP_PRINTS
        return asked

    def answer(self, entry: Subscription, reply: Depth | None) -> None:
        """Takes a lookup's reply. If there is none, or it is from another session, the lookup is sent again."""
        self._notice_sessions()
        source, symbol = self.sources[entry.feed], entry.book.symbol
        noted, entry.noted = entry.noted, None
        if source.entries.get(symbol) is not entry or noted is None:
            return
        if reply is None or (reply.session, reply.locate) != (source.books.session, entry.book.locate):
            self._due_lookups[entry] = None
            return
        if reply.seq < entry.tape.forgotten_seq:  # too many trades came since to combine the volumes exactly
            self._due_lookups[entry] = None
        entry.answer, entry.is_reply_ahead = Answer(noted, reply, 0), True
        self._publish(symbol, (entry.feed,))

    def ask_again(self) -> None:
        """Reference data can change with no message on the feed."""
        for source in self.sources.values():
            if source.has_lookups:
                self._due_lookups.update(dict.fromkeys(source.entries.values()))

    def _notice_sessions(self) -> None:
        for source in self.sources.values():
            if source.starts != source.recorder.starts:
                source.starts = source.recorder.starts
                for entry in source.entries.values():
                    self._due_lookups.pop(entry, None)
                source.entries = {}
                self._due.update(self.selected)

    def _publish(self, symbol: str, changed_feeds: Iterable[str]) -> None:
        for feed, source in self.sources.items():
            entry = source.entries.get(symbol)
            if entry is None or entry.book is not source.books.get(symbol):  # listed again, it has a new book
                entry = self._enter(feed, source, symbol)
            if entry is not None and (entry.slot is None or feed in changed_feeds):
                entry.slot = self._slot(entry, source)
        slots = {venue: entry.slot for venue, entry in self._entries(symbol).items() if entry.slot is not None}
        outside = slots.get(CONSOLIDATED)
        if outside is None or outside.stale:
            venues = [slot for slot in slots.values() if slot is not outside]
            if venues:
                slots[CONSOLIDATED] = consolidate(venues)
        self.slots[symbol] = slots
        self._changed.add(symbol)

    def _entries(self, symbol: str) -> dict[str, Subscription]:
        """The symbol's subscription at each venue. One that has moved also stays in its old partition's feed."""
        found: dict[str, Subscription] = {}
        for source in self.sources.values():
            entry = source.entries.get(symbol)
            if entry is not None and (source.venue not in found or entry.book.phase != "closed"):
                found[source.venue] = entry
        return found

    def _enter(self, feed: str, source: FeedState, symbol: str) -> Subscription | None:
        book = source.books.get(symbol)
        if book is None:
            return None
        entry = source.entries[symbol] = Subscription(feed, book, source.recorder.tape(book.locate), Images())
        entry.tape.keep = SELECTED_PRINTS
        if source.has_lookups:
            self._due_lookups[entry] = None
        return entry

    def _slot(self, entry: Subscription, source: FeedState) -> Snapshot:
        images = self._read_images(entry, source)
        answer, reply = entry.answer, None
        if answer is not None:
            reply = answer.reply
            if entry.is_reply_ahead:
                answer = entry.answer = replace(answer, seen_volume=entry.tape.volume_through(reply.seq))
                entry.is_reply_ahead = source.books.seq < reply.seq
            if not entry.is_reply_ahead and entry.noted is None:
                entry.tape.keep = SELECTED_PRINTS
            images = overlay(answer, images)
        last_ns = self.clock.date(images.trade.time, self.clock.now_ns)
        return Snapshot(
            entry.book.symbol,
            source.venue,
            images,
            reply,
            lot_of(reply),
            source.stale,
            pending=source.has_lookups and reply is None,
            sources=(source.venue,),
            price_decimals=entry.book.price_decimals,
            first_ns=self.clock.date(entry.tape.first_time, last_ns),
            last_ns=last_ns,
            had_auction=entry.tape.had_auction,
        )

    def _read_images(self, entry: Subscription, source: FeedState) -> Images:
        book, tape, images = entry.book, entry.tape, entry.images
        if book.depth_seq != entry.depth_seq:
            entry.depth_seq = book.depth_seq
            images = images.taking(Levels(self.clock.stamp, ladder_of(book.bids), ladder_of(book.asks)))
        if tape.trade_stamp > images.trade.stamp:
            if source.has_lookups and tape.busts != entry.busts:  # the last reply counts the busted trade
                self._due_lookups[entry] = None
            entry.busts = tape.busts
            if source.has_lookups and not images.trade.price:  # a first trade may set the reference price
                self._due_lookups[entry] = None
            seen = book.trading
            last = seen.last_price, seen.last_shares, seen.last_time
            images = images.taking(
                Trade(tape.trade_stamp, *last, seen.volume, seen.open_price, seen.high_price, seen.low_price)
            )
        if tape.expected_stamp > images.expected.stamp:
            images = images.taking(Expected(tape.expected_stamp, *book.auction))
        if tape.status_stamp > images.status.stamp:
            images = images.taking(Status(tape.status_stamp, book.phase, book.reason))
            if source.has_lookups:  # a new phase may move the reference price and the limits
                self._due_lookups[entry] = None
        entry.images = images
        return images
