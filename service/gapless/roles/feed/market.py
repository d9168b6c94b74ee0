"""The public market as of the last report: its messages, its books and its answers. It does no I/O."""

from collections.abc import Callable

from msgspec import Struct, field

from gapless.domain.changes import DayTrades
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless.journal.storage import Disk
from gapless.roles.feed.itch_writer import ALL_DAY, ItchWriter, public_state
from gapless.roles.feed.message_store import MessageStore
from gapless.roles.feed.translator import ItchSink, Translator
from gapless_protocol import codes
from gapless_protocol.marketdata import kinds
from gapless_protocol.marketdata.book import Side, Trading
from gapless_protocol.marketdata.books import Books
from gapless_protocol.marketdata.depth import Auction, Depth, PriceLevel, Reference, Trades
from gapless_protocol.text import BLANK_SYMBOL, unpack_symbol

BACKLOG_BYTES = 1 << 19  # about a millisecond of work


class Progress(Struct, frozen=True):
    """What a checkpoint holds beside the ledger."""

    session: str = ""
    messages: int = 0
    stored_bytes: int = field(default=0, name="tape_bytes")
    time: int = 0
    trades: dict[int, Trades] = {}  # by locate code
    hours: int = ALL_DAY


class Market(ItchSink):
    def __init__(self, disk: Disk, ledger: Ledger, progress: Progress) -> None:
        self.disk = disk
        self.ledger = ledger
        self.translator = Translator(ledger, self, progress.time, progress.hours)
        self._books = Books()
        self._backlog = bytearray()  # in the store, and not yet in the books
        self.stores: dict[str, MessageStore] = {}  # this session's, and the last one's if it ran to its end
        self.session = progress.session
        self.on_messages: Callable[[MessageStore, bytes, int], None] = lambda store, blocks, count: (
            None
        )  # once in the store
        self.is_engine_silent: Callable[[], bool] = lambda: False
        self.on_session_end: Callable[[MessageStore], None] = lambda store: None
        if self.session:
            self.stores[self.session] = MessageStore(disk, self.session, progress.messages, progress.stored_bytes)
            self.store.ended = self.translator.has_ended()
            self._books.load(self.session, self._describe().take()[0], progress.messages)
            self._restore_trades(progress.trades)

    @property
    def store(self) -> MessageStore:
        return self.stores[self.session]

    def update_books(self) -> Books:
        """Applies the waiting messages. Only lookups and checkpoints read the books, and long runs are faster."""
        if self._backlog:
            self._books.deliver(bytes(self._backlog), 0, len(self._backlog), self._books.seq + 1)
            self._backlog.clear()
        return self._books

    def begin_session(self, session: str, new_day: bool) -> None:
        trades = {} if new_day else self._all_trades()
        if self.session in self.stores:
            self.end_session()
        for name in list(self.stores):
            # A session ends within the day only if history changed, so its stored messages are no longer valid.
            if name != self.session or not new_day:
                self.stores.pop(name).close()
        self.session = session
        self.stores[session] = MessageStore(self.disk, session)
        self.update_books().start(session, 1)
        self._restore_trades(trades)

    def end_session(self) -> None:
        if not self.store.ended:
            self.store.ended = True
            self.on_session_end(self.store)

    def publish(self, blocks: bytes, count: int) -> None:
        store = self.store
        if not store.ended:  # after that, only lookups and snapshots show a change
            store.append(blocks, count)
            self.on_messages(store, blocks, count)
        self._backlog += blocks
        if len(self._backlog) >= BACKLOG_BYTES:
            self.update_books()

    def restate_day(self, instrument: int, day: DayTrades, later_shares: int) -> None:
        known = Trading()
        for name in Trades._fields:
            setattr(known, name, getattr(day, name))
        self.update_books().book(instrument).recent.restart(known, later_shares)

    def settle(self) -> None:
        """After this the ledger has every open order, and the store every message."""
        self.translator.young.build_all()
        self.translator.flush()

    def progress(self) -> Progress:
        self.settle()
        store, itch = self.store, self.translator.itch
        return Progress(self.session, store.count, store.size, itch.time, self._all_trades(), itch.hours)

    def snapshot(self) -> bytes:
        """GLIMPSE's messages, as blocks."""
        self.settle()
        writer = self._describe()
        writer.end_snapshot(self.store.count + 1)
        return writer.take()[0]

    def code_of(self, symbol: str) -> int:
        instrument = self.ledger.instrument_names.get(symbol)
        return BLANK_SYMBOL if instrument is None else instrument.symbol

    def depth(self, symbol: int) -> Depth:
        self.translator.flush()
        instrument = self.ledger.symbols.get(symbol)
        if instrument is None:
            name = unpack_symbol(symbol)
            return Depth(name if name.isascii() else "", 0, self.session, self.store.count)
        book = self.update_books().book(instrument.number)
        state, reason = public_state(self.ledger, instrument)
        providers = len(set(instrument.spec.providers))
        return Depth(
            instrument.spec.symbol,
            instrument.number,
            self.session,
            self.store.count,
            state,
            reason,
            self._reference(instrument),
            self._trades(instrument.number),
            Auction() if state == kinds.HALTED else Auction(*instrument.indicative),
            self._levels(book.bids, codes.BUY, providers),
            self._levels(book.asks, codes.SELL, providers),
            providers,
            instrument.spec.code,
            instrument.spec.price_decimals,
            self.is_engine_silent(),
        )

    def close(self) -> None:
        for store in self.stores.values():
            store.close()

    def _describe(self) -> ItchWriter:
        writer = ItchWriter(self.ledger, self.translator.itch.time, self.translator.itch.hours)
        writer.describe_venue()
        return writer

    def _reference(self, instrument: Instrument) -> Reference:
        base, quote = self.ledger.asset(instrument.base).spec, self.ledger.asset(instrument.quote).spec
        return Reference(
            base.name,
            quote.name,
            base.decimals,
            quote.decimals,
            instrument.spec.lot,
            instrument.ticks.at(instrument.mark),
            instrument.spec.par_value,
            instrument.reference,
            *instrument.price_limits(),
            instrument.previous_close,
            instrument.previous_volume,
        )

    def _levels(self, side: Side, code: int, providers: int) -> tuple[PriceLevel, ...]:
        if providers < 2:  # a sole provider's quantities would be one account's
            return tuple(PriceLevel(*level) for level in side.top())
        shown_at, locate = self.translator.providers.shown_at, side.book.locate
        return tuple(
            PriceLevel(price, shares, orders, shown_at(locate, code, price)) for price, shares, orders in side.top()
        )

    def _trades(self, locate: int) -> Trades:
        trading = self.update_books().book(locate).trading
        return Trades(*(getattr(trading, name) for name in Trades._fields))

    def _all_trades(self) -> dict[int, Trades]:
        return {book.locate: self._trades(book.locate) for book in self.update_books().located if book.trading.volume}

    def _restore_trades(self, saved: dict[int, Trades]) -> None:
        for locate, trades in saved.items():
            for name, value in trades._asdict().items():
                setattr(self.update_books().book(locate).trading, name, value)
