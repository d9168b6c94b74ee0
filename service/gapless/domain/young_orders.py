"""Applies reports to a ledger, but builds only the orders that last.

Most orders are gone a moment after they were accepted, and a role that only follows the engine never looks at them.
"""

from typing import Final, cast, final

from librt.vecs import vec
from mypy_extensions import i64

from gapless.domain import details, kinds
from gapless.domain.account import Account
from gapless.domain.client_ids import fingerprint, outcome
from gapless.domain.codecs import details as detail_fields
from gapless.domain.codecs import order_fields, reports
from gapless.domain.id_flags import IDS, IdFlags
from gapless.domain.keys import Stream
from gapless.domain.ledger import Ledger
from gapless.domain.lookahead import CACHED_ACCOUNTS, WORTHWHILE_BYTES
from gapless.domain.order import ending_of
from gapless_protocol import mold
from gapless_protocol.reorder import Sink

MAX_ORDERS: Final = IDS  # building this many takes about 2 ms
SLOT_MASK: Final = 32_767  # MAX_ORDERS - 1, written out so that it is compiled in
MAX_BYTES: Final = 16_777_216
OFFSET_MASK: Final = 0xFFFFFFFF
STRETCH_BYTES: Final = 8_192
WORTHWHILE_CANCELS: Final = 8  # of built orders, in one stretch


@final
class YoungOrders(Sink):
    """An order is young while only its Accepted stands for it. The ledger lacks those orders until `build_all`.

    All else in the ledger is always up to date.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.ledger: Final = ledger
        self._first_id: i64 = 0  # the ids from here, and before the next, may be young
        self._next_id: i64 = 0
        self._are_young: Final = IdFlags()
        self._places = vec[i64]([0] * MAX_ORDERS)  # by id: its chunk's slot << 32 | its offset there
        self._chunks = vec[bytes]([b""] * MAX_ORDERS)  # a ring of the data that holds those reports
        self._oldest_slot: i64 = 0
        self._chunk_count: i64 = 0
        self._chunk_bytes: i64 = 0
        self._last_chunk = b""
        self._old_cancels: i64 = 0
        self._late_lead: i64 = 0  # in this stretch: the cancels too late for a young order, less the others
        self._do_orders_last = False  # then each is built at once, while its report is in the cache

    def deliver(self, data: bytes, start: i64, end: i64, first_seq: i64) -> None:
        self.ledger.require_next(first_seq)
        while start < end:
            stop = self.look_ahead(data, start, end)
            while start < stop:
                self.apply(data, start)
                start = mold.block_end(data, start)

    def look_ahead(self, data: bytes, start: i64, end: i64) -> i64:
        """As the ledger's, while many cancels are of built orders. The result may lie inside a report."""
        cancels, self._old_cancels = self._old_cancels, 0
        self._do_orders_last, self._late_lead = self._late_lead >= WORTHWHILE_CANCELS, 0
        if cancels >= WORTHWHILE_CANCELS:
            return self.ledger.look_ahead(data, start, end)
        if len(self.ledger.accounts) > CACHED_ACCOUNTS and end - start >= WORTHWHILE_BYTES:
            return self.ledger.lookahead.over_balances(self.ledger.accounts, data, start, end)
        return min(start + STRETCH_BYTES, end)

    def apply(self, data: bytes, at: i64) -> None:
        kind = reports.header_kind(data, at)
        if kind == kinds.ACCEPTED and self._do_orders_last:
            self.ledger.apply(data, at)
            return
        if kind == kinds.ACCEPTED:
            self._keep(reports.placed_order_id(data, at), data, at)
            stream = self.ledger.apply_without_order(data, at)
            stream.use_ref(order_fields.order_ref(data, at + reports.PLACED_SIZE))
            if stream.is_web:  # its numbers wrap around, so one that is used late would take the count back
                self._build(self._next_id - 1)
            return
        order_id: i64 = 0
        is_end = False
        if kind == kinds.CANCELED or kind == kinds.MODIFIED or kind == kinds.PREVENTED:
            order_id = reports.reduced_order_id(data, at)
            is_end = reports.reduced_open(data, at) == 0
            self._late_lead += i64(1) if order_id + MAX_ORDERS < self.ledger.last_order_id else i64(-1)
        elif kind == kinds.EXECUTED:
            order_id = reports.executed_order_id(data, at)
            is_end = reports.executed_open(data, at) == 0
        elif not kinds.spares_open_orders(kind):
            self.build_all()
        if not self.has(order_id):
            self._old_cancels += i64(1) if kind == kinds.CANCELED else i64(0)
        elif is_end:
            self._are_young.set(order_id, False)
            stream = self.ledger.apply_without_order(data, at)
            if reports.header_has_details(data, at):
                _finish(stream, kind, data, at)
            return
        else:
            self._build(order_id)
        self.ledger.apply(data, at)

    def has(self, order_id: i64) -> bool:
        return self._first_id <= order_id < self._next_id and self._are_young.has(order_id)

    def build(self, order_id: i64) -> None:
        if self.has(order_id):
            self._build(order_id)

    def reserve_some(self, count: i64) -> None:
        """Adds up to that many orders to the pool, so that `build_all` need not take 8 MB of fresh memory at once."""
        if self._chunk_count:
            self.ledger.reserve_orders(min(self._next_id - self._first_id, self.ledger.order_pool.count + count))

    def build_all(self) -> Ledger:
        """Returns the ledger, which is whole until the next report."""
        while self._chunk_count:
            self._drop_oldest_chunk()
        return self.ledger

    def _keep(self, order_id: i64, data: bytes, at: i64) -> None:
        if data is not self._last_chunk or not self._next_id <= order_id < self._first_id + MAX_ORDERS:
            self._make_room(order_id, data)
        self._next_id = order_id + 1
        self._are_young.set(order_id, True)
        self._places[order_id & SLOT_MASK] = ((self._oldest_slot + self._chunk_count - 1) & SLOT_MASK) << 32 | at

    def _make_room(self, order_id: i64, data: bytes) -> None:
        while self._chunk_count and (
            not self._next_id <= order_id < self._first_id + MAX_ORDERS
            or self._chunk_bytes >= MAX_BYTES
            or self._chunk_count == MAX_ORDERS
        ):
            self._drop_oldest_chunk()
        if self._chunk_count == 0:
            self._first_id = order_id
        if data is not self._last_chunk:
            self._chunks[(self._oldest_slot + self._chunk_count) & SLOT_MASK] = self._last_chunk = data
            self._chunk_count += 1
            self._chunk_bytes += len(data)

    def _drop_oldest_chunk(self) -> None:
        slot = self._oldest_slot
        while self._first_id < self._next_id:
            if self._are_young.has(self._first_id):
                if self._places[self._first_id & SLOT_MASK] >> 32 != slot:
                    break
                self._build(self._first_id)
            self._first_id += 1
        self._chunk_bytes -= len(self._chunks[slot])
        self._chunks[slot] = b""
        self._oldest_slot = (slot + 1) & SLOT_MASK
        self._chunk_count -= 1
        if self._chunk_count == 0:
            self._last_chunk = b""

    def _build(self, order_id: i64) -> None:
        place = self._places[order_id & SLOT_MASK]
        self._are_young.set(order_id, False)
        data, at = self._chunks[place >> 32], place & OFFSET_MASK
        account = cast(Account, self.ledger.account(reports.header_account(data, at)))
        self.ledger.place(account, account.stream(reports.header_key(data, at)), data, at)


def _finish(stream: Stream, kind: i64, data: bytes, at: i64) -> None:
    """What the end of an order leaves with its key."""
    progress, client_ids = details.start(kind, data, at), stream.client_ids
    stream.use_ref(details.cancel_ref(data, progress))
    start, end = details.long_id_span(data, progress)
    if client_ids is not None and end > start:
        reason = i64(0) if kind == kinds.EXECUTED else reports.reduced_reason(data, at)
        ending = ending_of(kind, reason, detail_fields.progress_filled(data, progress))
        client_ids.finish(
            fingerprint(data, start, end), outcome(detail_fields.progress_first_id(data, progress), ending)
        )
