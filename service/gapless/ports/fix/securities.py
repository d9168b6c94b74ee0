"""The list of instruments, and the state of each."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Final

from gapless.domain import kinds
from gapless.domain.ledger import Ledger
from gapless.ports.fix.listings import Listing
from gapless.ports.fix.market_data import Subscriber
from gapless.ports.fix.values import NO_SYMBOL
from gapless_protocol import codes
from gapless_protocol.fix import tags
from gapless_protocol.fix.writer import Draft, LateDraft, field

LISTINGS_PER_MESSAGE: Final = 100
LISTINGS_PER_TURN: Final = 500
# SecurityRequestResult
VALID: Final = 0
UNSUPPORTED: Final = 1
NONE_FOUND: Final = 2
# SecurityTradingStatus
HALT: Final = 2
PRICE_INDICATION: Final = 5
READY: Final = 17
NOT_AVAILABLE: Final = 18
UNKNOWN: Final = 20
PRE_OPEN: Final = 21
_STATUSES: Final = {
    kinds.TRADING: READY,
    kinds.HALTED: HALT,
    kinds.OPENING: PRE_OPEN,
    kinds.REOPENING: PRE_OPEN,
    kinds.CLOSING: PRICE_INDICATION,
    kinds.CLOSED: NOT_AVAILABLE,
}
_TICK: Final = 99  # InstrAttribType "text"; FIX 4.4 has no field for a tick


class Statuses:
    """A session has one subscription to an instrument. Changes are looked for a few times a second."""

    def __init__(self, ledgers: Sequence[Ledger]) -> None:
        self._ledgers = ledgers
        self._subscribers: dict[Listing, dict[Subscriber, bytes]] = {}  # with the SecurityStatusReqID of each
        self._told: dict[Listing, bytes] = {}
        self._due: list[Listing] = []  # in this round

    def tell(self, subscriber: Subscriber, listing: Listing, request_id: bytes, is_lasting: bool) -> None:
        fields = self._publish(listing)
        subscriber.send(_status(request_id, fields))
        if is_lasting:
            self._subscribers.setdefault(listing, {})[subscriber] = request_id
            self._told[listing] = fields

    def unsubscribe(self, subscriber: Subscriber, listing: Listing) -> None:
        subscribers = self._subscribers.get(listing, {})
        if subscribers.pop(subscriber, None) is not None and not subscribers:
            del self._subscribers[listing], self._told[listing]

    def leave(self, subscriber: Subscriber) -> None:
        for listing in [listing for listing, subscribers in self._subscribers.items() if subscriber in subscribers]:
            self.unsubscribe(subscriber, listing)

    def publish(self) -> None:
        self._due = self._due or list(self._subscribers)
        for _ in range(min(len(self._due), LISTINGS_PER_TURN)):
            self._publish(self._due.pop())

    def _publish(self, listing: Listing) -> bytes:
        fields = _status_fields(self._ledgers[listing.partition], listing)
        if self._told.get(listing, fields) != fields:
            self._told[listing] = fields
            for subscriber, request_id in self._subscribers[listing].items():
                subscriber.send(_status(request_id, fields + b"\x01325=Y"))
        return fields


def security_list(request_id: bytes, listings: list[Listing]) -> Iterator[LateDraft]:
    for start in range(0, len(listings), LISTINGS_PER_MESSAGE):
        yield partial(_fragment, request_id, listings, start)


def no_security_list(request_id: bytes, result: int) -> Draft:
    return Draft(b"y", _list_head(request_id, result))


def _status_fields(ledger: Ledger, listing: Listing) -> bytes:
    instrument = listing.instrument
    status, word = _STATUSES[instrument.phase], str(instrument.phase_spec.phase)
    if not instrument.listed:
        status, word = NOT_AVAILABLE, "delisted"
    elif not ledger.day_open:
        status, word = NOT_AVAILABLE, "closed"
    elif ledger.venue.mode != "open":
        status, word = HALT, ledger.venue.mode
    fields = listing.symbol_field + field(326, status) + field(tags.TEXT, word)
    if instrument.band_low or instrument.band_high < codes.MAX_PRICE:
        fields += field(332, listing.price_text(instrument.band_high))
        fields += field(333, listing.price_text(instrument.band_low))
    return fields


def _status(request_id: bytes, fields: bytes) -> Draft:
    return Draft(b"f", field(tags.SECURITY_STATUS_REQ_ID, request_id) + fields)


def unknown_security(request_id: bytes, symbol: bytes) -> Draft:
    return _status(request_id, field(tags.SYMBOL, symbol or NO_SYMBOL) + field(326, UNKNOWN))


def _list_head(request_id: bytes, result: int) -> bytes:
    return field(tags.SECURITY_REQ_ID, request_id) + field(322, request_id) + field(560, result)


def _fragment(request_id: bytes, listings: list[Listing], start: int) -> Draft:
    some = listings[start : start + LISTINGS_PER_MESSAGE]
    head = field(393, len(listings)) + field(893, "Y" if start + len(some) == len(listings) else "N")
    return Draft(b"y", _list_head(request_id, VALID) + head + field(146, len(some)) + b"".join(map(_entry, some)))


def _entry(listing: Listing) -> bytes:
    lot = listing.quantity_text(1)
    rows = listing.instrument.ticks.rows
    ticks = [listing.price_text(listing.instrument.tick)]
    ticks += [listing.price_text(row[1]) + b" from " + listing.price_text(row[0]) for row in rows]
    tick = field(870, len(ticks)) + b"".join([field(871, _TICK) + field(872, b"tick=" + text) for text in ticks])
    return listing.symbol_field + tick + field(15, listing.quote) + field(561, lot) + field(562, lot)
