"""Sends viewers what they subscribe to. A viewer has no queue, only the names of what changed since its last frame."""

import asyncio
import time
from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from gapless.roles.view import payloads
from gapless_protocol.text import NAME_LENGTH
from gapless_protocol.view import history
from gapless_protocol.view.market import MarketView
from gapless_protocol.view.snapshot import CONSOLIDATED

MAX_ROWS = 5_000
MAX_QUOTES = 500
FIRST_TRADES = 100
FRAME_TRADES = 4_096  # for all of a viewer's symbols together, though each may have FIRST_TRADES
LINGER_S = 10.0
PULSE_S = 2.0  # the venues are resent this often, so that a viewer can tell a quiet market from a dead link

Symbol = Annotated[str, Meta(max_length=NAME_LENGTH)]
encode = msgspec.json.Encoder().encode


class Request(Struct, forbid_unknown_fields=True):
    """What is left out stays as it is."""

    rows: Annotated[list[Symbol], Meta(max_length=MAX_ROWS)] | None = None
    quotes: Annotated[list[Symbol], Meta(max_length=MAX_QUOTES)] | None = None
    frames: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None  # how many more it is ready for


class Viewer:
    def __init__(self) -> None:
        self.rows: set[str] = set()
        self.quotes: dict[str, int] = {}  # the stamp up to which it has the symbol's trades; -1 before the first
        self.versions: dict[str, object] = {}  # of each symbol's tapes, when its trades were last sent
        self.selected: set[str] = set()
        self.due_rows: set[str] = set()
        self.due_quotes: set[str] = set()
        self.due_market = True
        self.due_symbols = True
        self.frames: float = float("inf")
        self.wake = asyncio.Event()
        self.wake.set()


class Publisher:
    def __init__(self, market: MarketView) -> None:
        self.market = market
        self.viewers: set[Viewer] = set()
        self.frames = 0
        self._rows: dict[str, bytes] = {}
        self._quotes: dict[str, Raw] = {}
        self._held_until_s: dict[str, float] = {}
        self._venues = self.venues()
        self._pulse_due_s = 0.0
        self._symbols = Raw(b"[]")
        self._listings: object = None
        market.on_refresh = self._on_refresh

    def venues(self) -> payloads.Json:
        """Only says which venues are stale. The reasons name addresses, so they go to the log."""
        sources = self.market.board.sources.values()
        stale = {source.venue for source in sources if source.stale}
        return {source.venue: {"stale": source.venue in stale} for source in sources}

    def hold(self, symbol: str) -> None:
        """Keeps a symbol selected for a while, so that polling or flicking through symbols causes no more lookups."""
        if self._held_until_s.pop(symbol, None) is None:
            self.market.select(symbol)
        self._held_until_s[symbol] = time.monotonic() + LINGER_S

    def take(self, viewer: Viewer, request: Request) -> None:
        if request.rows is not None:
            viewer.due_rows |= set(request.rows) - viewer.rows
            viewer.rows = set(request.rows)
            viewer.due_rows &= viewer.rows
        if request.quotes is not None:
            viewer.due_quotes |= set(request.quotes) - viewer.quotes.keys()
            viewer.quotes = {symbol: viewer.quotes.get(symbol, -1) for symbol in request.quotes}
            viewer.versions = {symbol: each for symbol, each in viewer.versions.items() if symbol in viewer.quotes}
            viewer.due_quotes &= viewer.quotes.keys()
        if request.rows is not None or request.quotes is not None:
            self._select(viewer, viewer.rows | viewer.quotes.keys())
        if request.frames is not None:
            viewer.frames = request.frames
        viewer.wake.set()

    def leave(self, viewer: Viewer) -> None:
        self.viewers.discard(viewer)
        self._select(viewer, ())

    def frame(self, viewer: Viewer) -> bytes:
        """The newest state of whatever is due; empty if nothing is."""
        frame: payloads.Json = {}
        if viewer.due_market:
            frame["venues"] = self._venues
        if viewer.due_symbols:
            frame["symbols"] = self._symbols
        if rows := b",".join(filter(None, map(self._rows.get, viewer.due_rows))):
            frame["rows"] = Raw(b"[%b]" % rows)
        if quoted := [symbol for symbol in viewer.due_quotes if self.market.board.slots.get(symbol)]:
            frame["quotes"] = {symbol: self._quote(symbol) for symbol in quoted}
            most = max(FIRST_TRADES, FRAME_TRADES // len(quoted))
            frame["trades"] = {symbol: sales for symbol in quoted if (sales := self._trades(viewer, symbol, most))}
        viewer.due_market = viewer.due_symbols = False
        viewer.due_rows, viewer.due_quotes = set(), set()
        if not frame:
            return b""
        viewer.frames -= 1
        self.frames += 1
        return encode(frame)

    def _quote(self, symbol: str) -> Raw:
        if symbol not in self._quotes:
            slots = self.market.board.slots[symbol]
            self._quotes[symbol] = Raw(encode({venue: payloads.quote(slot) for venue, slot in slots.items()}))
        return self._quotes[symbol]

    def _trades(self, viewer: Viewer, symbol: str, most: int) -> payloads.Json | None:
        board, after = self.market.board, viewer.quotes[symbol]
        slots = board.slots[symbol]
        # A bust, a new day, a new listing or a venue that comes back makes the list so far wrong.
        tapes = board.tapes(symbol)
        version = [(tape, tape.busts, slots[venue].pending, slots[venue].stale) for venue, tape in tapes.items()]
        is_restated = after >= 0 and version != viewer.versions.get(symbol)
        viewer.versions[symbol] = version
        if is_restated:
            after = -1
        sales, is_cut = history.prints(board, symbol, max(after, 0), FIRST_TRADES if after < 0 else most)
        viewer.quotes[symbol] = max([after, *(sale.stamp for sale in sales)])
        if not sales and not is_restated:
            return None
        listed = {"skipped": is_cut and after >= 0, "list": [payloads.trade(slots, sale) for sale in sales]}
        return listed | {"restated": True} if is_restated else listed

    def _select(self, viewer: Viewer, symbols: Iterable[str]) -> None:
        wanted = set(filter(self.market.board.is_listed, symbols))
        for symbol in wanted - viewer.selected:
            self.market.select(symbol)
        for symbol in viewer.selected - wanted:
            self.hold(symbol)
            self.market.release(symbol)
        viewer.selected = wanted

    def _on_refresh(self, changed: set[str]) -> None:
        self._end_holds()
        changed_rows = set()
        for symbol in changed:
            self._quotes.pop(symbol, None)
            slot = self.market.snapshot(symbol, CONSOLIDATED)
            row = b"" if slot is None else encode(payloads.row(slot))
            if row != self._rows.get(symbol):
                self._rows[symbol] = row
                changed_rows.add(symbol)
        venues = self.venues()
        is_market_new = venues != self._venues or time.monotonic() > self._pulse_due_s
        if is_market_new:
            self._venues, self._pulse_due_s = venues, time.monotonic() + PULSE_S
        are_symbols_new = self._notice_listings()
        for viewer in self.viewers:
            viewer.due_rows |= changed_rows & viewer.rows
            viewer.due_quotes |= viewer.quotes.keys() & changed
            viewer.due_market |= is_market_new
            if are_symbols_new:
                viewer.due_symbols = True
                self._select(viewer, viewer.rows | viewer.quotes.keys())
            if viewer.frames and (viewer.due_rows or viewer.due_quotes or viewer.due_market or viewer.due_symbols):
                viewer.wake.set()

    def _notice_listings(self) -> bool:
        listings = [
            (source.recorder.starts, len(source.books.symbols)) for source in self.market.board.sources.values()
        ]
        if listings == self._listings:
            return False
        self._listings, self._symbols = listings, Raw(encode(self.market.symbols()))
        return True

    def _end_holds(self) -> None:
        now_s, held = time.monotonic(), self._held_until_s
        while held and held[symbol := next(iter(held))] < now_s:
            del held[symbol]
            self.market.release(symbol)
            if symbol not in self.market.board.selected:
                self._rows.pop(symbol, None)
                self._quotes.pop(symbol, None)
