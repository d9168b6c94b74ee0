"""Snapshots and updates of the public books, which a reader of each partition's feed keeps.

Subscribers to one instrument and depth share a topic, so its update is made once. An update gives the levels that
differ since the last one, and every trade.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, NamedTuple, Protocol

from mypy_extensions import i64

from gapless.ports.fix.listings import Listing, Listings
from gapless_protocol.fix import tags
from gapless_protocol.fix.message import Message
from gapless_protocol.fix.writer import Draft, field
from gapless_protocol.marketdata.book import Book
from gapless_protocol.marketdata.books import Books, Observer

MAX_DEPTH: Final = 1_000  # levels on each side; a MarketDepth of 0 asks for this
MAX_SUBSCRIPTIONS: Final = 1_000  # of one session, counting each symbol of each request
MAX_PER_SYMBOL: Final = 32  # of one account, since each can have its own copy of the levels and the trades
MAX_ID_BYTES: Final = 64
ENTRIES_PER_UPDATE: Final = 200
ENTRIES_PER_TURN: Final = 4_000  # compared or sent, before orders get their turn
MESSAGE_COST: Final = 4  # in entries
MAX_UNSENT_TRADES: Final = 100_000  # of one topic
BID: Final = b"0"
OFFER: Final = b"1"
TRADE: Final = b"2"
# SubscriptionRequestType
SUBSCRIBE: Final = 0x31
UNSUBSCRIBE: Final = 0x32

Levels = dict[tuple[bytes, int], tuple[int, int]]  # by side and price: the lots, and the number of orders


class Subscriber(Protocol):
    def send(self, draft: Draft) -> None: ...
    def log_out(self, cause: str) -> None: ...


class Request(NamedTuple):
    subscriber: Subscriber
    account: int
    id: bytes
    is_lasting: bool
    is_incremental: bool
    topics: list[Topic]


class Topic:
    def __init__(self, listing: Listing, depth: int, entry_types: frozenset[bytes]) -> None:
        self.key = listing, depth, entry_types
        self.listing, self.depth, self.entry_types = self.key
        self.symbol = listing.symbol.decode()
        self.levels: Levels = {}  # as last sent
        self.trades: list[tuple[int, int]] = []  # not yet sent
        # By subscriber and MDReqID
        self.new: dict[tuple[Subscriber, bytes], Request] = {}  # those that are owed a snapshot
        self.served: dict[tuple[Subscriber, bytes], Request] = {}


class Feed(Observer):
    """Of one partition. The shell gives it `books`, and sets `is_live` while they are current."""

    def __init__(self, due: dict[Topic, None]) -> None:
        self.books = Books()
        self.is_live = False
        self.topics: dict[str, list[Topic]] = {}  # by symbol
        self.due = due

    def started(self, session: str, seq: i64) -> None:
        self.due.update({topic: None for topics in self.topics.values() for topic in topics})

    def traded(self, book: Book, price: i64, shares: i64, time: i64, seq: i64) -> None:
        if not self.books.loading:
            for topic in self.topics.get(book.symbol, ()):
                if topic.served and TRADE in topic.entry_types and len(topic.trades) <= MAX_UNSENT_TRADES:
                    topic.trades.append((int(price), int(shares)))
                    self.due[topic] = None


class MarketData:
    """`on_wanted` tells the shell to keep the feeds and call `publish`, for as long as there are `topics`."""

    def __init__(self, listings: Listings, on_wanted: Callable[[], None] | None) -> None:
        self.topics: dict[tuple[Listing, int, frozenset[bytes]], Topic] = {}
        self._due: dict[Topic, None] = {}
        self.feeds = [Feed(self._due) for _ in listings.by_number]
        self._listings = listings
        self._on_wanted = on_wanted
        self._requests: dict[Subscriber, dict[bytes, Request]] = {}
        self._counts: dict[tuple[int, bytes], int] = {}  # of subscriptions, by account and symbol

    def take(self, subscriber: Subscriber, account: int, message: Message) -> None:
        """A MarketDataRequest."""
        request_id, kind = message.text(tags.MD_REQ_ID), message.value(tags.SUBSCRIPTION_REQUEST_TYPE)
        requests = self._requests.setdefault(subscriber, {})
        if kind == UNSUBSCRIBE and request_id in requests:
            self._forget(requests[request_id])
            return
        reason, text = self._refusal(requests, account, message)
        if text:
            subscriber.send(_rejection(request_id, reason, text))
            return
        is_incremental = message.value(tags.MD_UPDATE_TYPE) == 1 or not message.has(tags.MD_UPDATE_TYPE)
        request = requests[request_id] = Request(subscriber, account, request_id, kind == SUBSCRIBE, is_incremental, [])
        depth, entry_types = int(message.value(tags.MARKET_DEPTH)), frozenset(message.repeated(tags.MD_ENTRY_TYPE))
        for listing in filter(None, map(self._listings.get, dict.fromkeys(message.repeated(tags.SYMBOL)))):
            topic = self._topic(listing, depth or MAX_DEPTH, entry_types)
            topic.new[subscriber, request_id] = request
            request.topics.append(topic)
            self._counts[account, listing.symbol] = self._counts.get((account, listing.symbol), 0) + 1
            self._due[topic] = None
        if self._on_wanted is not None:
            self._on_wanted()

    def leave(self, subscriber: Subscriber) -> None:
        for request in list(self._requests.get(subscriber, {}).values()):
            self._forget(request)
        self._requests.pop(subscriber, None)

    def give_up(self, partition: int) -> None:
        """The partition's feed has been away too long for its subscribers to trust their books."""
        for topic in [topic for topic in self.topics.values() if topic.listing.partition == partition]:
            for request in [*topic.new.values(), *topic.served.values()]:
                self._forget(request)
                request.subscriber.send(_rejection(request.id, b"", "the feed is not available"))

    def publish(self) -> bool:
        """Returns whether more is due at once."""
        for feed in self.feeds:
            for book in feed.books.take_changed():
                self._due.update(dict.fromkeys(feed.topics.get(book.symbol, ())))
        spent = 0
        for topic in list(self._due):
            feed = self.feeds[topic.listing.partition]
            if spent >= ENTRIES_PER_TURN:
                return True
            if feed.is_live and topic in self._due:
                del self._due[topic]
                spent += self._publish(topic, feed.books.get(topic.symbol))
        return False

    def _refusal(self, requests: dict[bytes, Request], account: int, message: Message) -> tuple[bytes, str]:
        """MDReqRejReason, and the cause if there is one."""
        symbols, entry_types = message.repeated(tags.SYMBOL), set(message.repeated(tags.MD_ENTRY_TYPE))
        if self._on_wanted is None:
            return b"", "this exchange runs no feed"
        if message.value(tags.SUBSCRIPTION_REQUEST_TYPE) == UNSUBSCRIBE:
            return b"", "no subscription has this MDReqID"
        if message.text(tags.MD_REQ_ID) in requests or message.length(tags.MD_REQ_ID) > MAX_ID_BYTES:
            return b"1", f"MDReqID is in use, or has more than {MAX_ID_BYTES} characters"
        if not symbols or any(self._listings.get(symbol) is None for symbol in symbols):
            return b"0", "a symbol is not listed"
        if len(symbols) + sum([len(request.topics) for request in requests.values()]) > MAX_SUBSCRIPTIONS:
            return b"2", f"a session has at most {MAX_SUBSCRIPTIONS} subscriptions"
        if any(self._counts.get((account, symbol), 0) >= MAX_PER_SYMBOL for symbol in symbols):
            return b"2", f"an account has at most {MAX_PER_SYMBOL} subscriptions to one symbol"
        if not 0 <= message.value(tags.MARKET_DEPTH) <= MAX_DEPTH:
            return b"5", f"MarketDepth must be 0 to {MAX_DEPTH}"
        if message.has(tags.AGGREGATED_BOOK) and not message.value(tags.AGGREGATED_BOOK):
            return b"7", "the book is given by price level"
        if not entry_types or not entry_types <= {BID, OFFER, TRADE}:
            return b"8", "MDEntryType must be 0, 1 or 2"
        return b"", ""

    def _topic(self, listing: Listing, depth: int, entry_types: frozenset[bytes]) -> Topic:
        topic = self.topics.get((listing, depth, entry_types))
        if topic is None:
            topic = self.topics[listing, depth, entry_types] = Topic(listing, depth, entry_types)
            self.feeds[listing.partition].topics.setdefault(topic.symbol, []).append(topic)
        return topic

    def _forget(self, request: Request) -> None:
        for topic in list(request.topics):
            self._leave_topic(request, topic)

    def _leave_topic(self, request: Request, topic: Topic) -> None:
        request.topics.remove(topic)
        counted = request.account, topic.listing.symbol
        if left := self._counts.pop(counted) - 1:
            self._counts[counted] = left
        if not request.topics:
            del self._requests[request.subscriber][request.id]
        topic.new.pop((request.subscriber, request.id), None)
        topic.served.pop((request.subscriber, request.id), None)
        if not topic.new and not topic.served:
            del self.topics[topic.key]
            self._due.pop(topic, None)
            self.feeds[topic.listing.partition].topics[topic.symbol].remove(topic)

    def _publish(self, topic: Topic, book: Book | None) -> int:
        """Returns the work done, in entries."""
        before, trades = topic.levels, topic.trades
        topic.levels, topic.trades = _levels(topic, book), []
        served, new = list(topic.served.values()), list(topic.new.values())
        if len(trades) > MAX_UNSENT_TRADES:
            for request in served:
                request.subscriber.log_out("market data is too far behind")
            served = []
        changes = _changes(topic, before, trades) if served else []
        refreshed = new + [request for request in served if changes and not request.is_incremental]
        snapshot = _snapshot(topic, book) if refreshed else b""
        for request in refreshed:
            request.subscriber.send(Draft(b"W", field(tags.MD_REQ_ID, request.id) + snapshot))
        for start in range(0, len(changes), ENTRIES_PER_UPDATE):
            some = changes[start : start + ENTRIES_PER_UPDATE]
            update = field(268, len(some)) + b"".join(some)
            for request in served:
                if request.is_incremental:
                    request.subscriber.send(Draft(b"X", field(tags.MD_REQ_ID, request.id) + update))
        topic.served.update(topic.new)
        topic.new.clear()
        for request in new:
            if not request.is_lasting:
                self._leave_topic(request, topic)
        return len(topic.levels) + len(changes) + MESSAGE_COST * (1 + len(served) + len(new))


def _rejection(request_id: bytes, reason: bytes, text: str) -> Draft:
    return Draft(b"Y", field(tags.MD_REQ_ID, request_id[:MAX_ID_BYTES]) + field(281, reason) + field(tags.TEXT, text))


def _levels(topic: Topic, book: Book | None) -> Levels:
    sides = [] if book is None else [(BID, book.bids), (OFFER, book.asks)]
    return {
        (entry_type, price): (lots, orders)
        for entry_type, side in sides
        if entry_type in topic.entry_types
        for price, lots, orders in side.top(topic.depth)
    }


def _amounts(listing: Listing, price: int, lots: int, orders: int) -> bytes:
    """0 leaves a field out."""
    fields = b"\x01270=" + listing.price_text(price)
    if lots:
        fields += b"\x01271=" + listing.quantity_text(lots)
    return fields + b"\x01346=%d" % orders if orders else fields


def _snapshot(topic: Topic, book: Book | None) -> bytes:
    entries = [(entry_type, price, lots, orders) for (entry_type, price), (lots, orders) in topic.levels.items()]
    if book is not None and TRADE in topic.entry_types and book.trading.last_price:
        entries.append((TRADE, int(book.trading.last_price), int(book.trading.last_shares), 0))
    fields = [b"\x01269=" + entry[0] + _amounts(topic.listing, entry[1], entry[2], entry[3]) for entry in entries]
    return topic.listing.symbol_field + field(268, len(fields)) + b"".join(fields)


def _changes(topic: Topic, before: Levels, trades: list[tuple[int, int]]) -> list[bytes]:
    """The trades, the levels that are gone, and then those that are new or have changed."""
    entries = [(b"0", TRADE, price, lots, 0) for price, lots in trades]
    entries += [(b"2", key[0], key[1], 0, 0) for key in before if key not in topic.levels]
    for key, (lots, orders) in topic.levels.items():
        if before.get(key) != (lots, orders):
            entries.append((b"1" if key in before else b"0", key[0], key[1], lots, orders))
    listing = topic.listing
    return [
        b"\x01279=" + action + b"\x01269=" + entry_type + listing.symbol_field + _amounts(listing, price, lots, orders)
        for action, entry_type, price, lots, orders in entries
    ]
