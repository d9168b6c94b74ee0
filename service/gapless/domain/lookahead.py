"""Brings the orders that the next messages name into the processor's cache. Nothing here changes any state.

Looked up one message at a time, an order is a wait for main memory that is longer than the message's whole work. In
a loop of a few instructions the processor waits for many at once. So those loops must stay as short as they are.
"""

from typing import Final, cast, final

from librt.vecs import vec
from mypy_extensions import i64

from gapless.domain import details, keys, kinds
from gapless.domain.account import Account
from gapless.domain.client_ids import fingerprint
from gapless.domain.codecs import commands, order_fields, reports
from gapless.domain.codecs import details as detail_fields
from gapless.domain.order import Order, order_key
from gapless_protocol import mold

MESSAGES: Final = 128  # at a time
WORTHWHILE_BYTES: Final = 512
CACHED_INSTRUMENTS: Final = 256  # fewer stay in the cache by themselves, with their books
NOBODY: Final = -1  # no message can name it, so turning to it always empties the notes


@final
class Lookahead:
    """Each `over` method returns the offset at which to call it again."""

    def __init__(self) -> None:
        self.stream: i64 = NOBODY  # whose orders have been noted
        self.entering = vec[i64]([0] * MESSAGES)
        self.entering_count: i64 = 0
        self.leaving = vec[i64]([0] * MESSAGES)
        self.leaving_count: i64 = 0
        self.marks = vec[i64]([0] * MESSAGES)  # of client ids
        self.marks_count: i64 = 0
        self.seen: i64 = 0  # a sum of what was read, without which the compiler would drop the reads

    def over_reports(self, accounts: vec[Account | None], data: bytes, at: i64, end: i64) -> i64:
        if end - at < WORTHWHILE_BYTES:
            return end
        left: i64 = MESSAGES
        while at < end and left:
            kind = reports.header_kind(data, at)
            if kind == kinds.ACCEPTED:
                self._turn_to(accounts, reports.header_stream(data, at), False)
                ref = order_fields.order_ref(data, at + reports.PLACED_SIZE)
                self._note_entering(order_key(reports.header_key(data, at), ref))
                if reports.header_has_details(data, at):
                    self._note_reported_id(kind, data, at)
            elif kind == kinds.CANCELED:
                self._turn_to(accounts, reports.header_stream(data, at), False)
                self._note_leaving(order_key(reports.header_key(data, at), reports.reduced_ref(data, at)))
                if reports.header_has_details(data, at):
                    self._note_reported_id(kind, data, at)
            at = mold.block_end(data, at)
            left -= 1
        self._turn_to(accounts, NOBODY, False)
        return at

    def over_commands(self, accounts: vec[Account | None], batch: bytes, at: i64) -> i64:
        end: i64 = len(batch)
        if end - at < WORTHWHILE_BYTES:
            return end
        left: i64 = MESSAGES
        # A command that is cut short is left to fail where it runs, which names it.
        while at + commands.RESIZE_SIZE <= end and left:
            kind = commands.header_kind(batch, at)
            if kind == kinds.ENTER:
                self._turn_to(accounts, commands.header_stream(batch, at), True)
                ref = order_fields.order_ref(batch, at + commands.HEADER_SIZE)
                self._note_entering(order_key(commands.header_key(batch, at), ref))
                fields = at + commands.HEADER_SIZE
                if commands.header_has_details(batch, at) and fields + order_fields.ORDER_SIZE <= end:
                    appendage = order_fields.order_appendage_length(batch, fields)
                    self._note_named_id(batch, fields + order_fields.ORDER_SIZE + appendage, False)
            elif kind == kinds.CANCEL:
                self._turn_to(accounts, commands.header_stream(batch, at), True)
                if commands.header_has_details(batch, at):
                    self._note_named_id(batch, at + commands.RESIZE_SIZE, True)
                else:
                    self._note_leaving(order_key(commands.header_key(batch, at), commands.resize_ref(batch, at)))
            at = mold.block_end(batch, at)
            left -= 1
        self._turn_to(accounts, NOBODY, True)
        return at

    def _note_entering(self, key: i64) -> None:
        self.entering[self.entering_count] = key
        self.entering_count += 1

    def _note_leaving(self, key: i64) -> None:
        self.leaving[self.leaving_count] = key
        self.leaving_count += 1

    def _note_reported_id(self, kind: i64, data: bytes, at: i64) -> None:
        start, end = details.long_id_span(data, details.start(kind, data, at))
        self.marks[self.marks_count] = fingerprint(data, start, end)
        self.marks_count += 1

    def _note_named_id(self, batch: bytes, names: i64, is_cancel: bool) -> None:
        """A cancel's order is noted as minus the fingerprint of its client id, until that is looked up."""
        start = names + detail_fields.NAMES_SIZE
        if start > len(batch):
            return
        end = start + detail_fields.names_client_id_length(batch, names)
        if is_cancel:
            start, end = end, end + detail_fields.names_old_client_id_length(batch, names)
        if end <= len(batch):
            mark = fingerprint(batch, start, end)
            self.marks[self.marks_count] = mark
            self.marks_count += 1
            if is_cancel:
                self._note_leaving(-mark)

    def _turn_to(self, accounts: vec[Account | None], stream: i64, in_book: bool) -> None:
        if stream != self.stream:
            number = keys.account_in(self.stream)
            if 0 < number <= len(accounts) and self.stream != NOBODY:
                self._read(accounts[number - 1], in_book)
            self.stream = stream
            self.entering_count = self.leaving_count = self.marks_count = 0

    def _read_ids(self, account: Account) -> None:
        key_number = keys.key_in(self.stream)
        is_known = account.finds_client_ids and key_number <= account.last_key
        client_ids = account.stream(key_number).client_ids if is_known else None
        if client_ids is not None:
            client_ids.touch(self.marks, self.marks_count)
        for index in range(self.leaving_count):
            if self.leaving[index] < 0:
                self.leaving[index] = i64(0) if client_ids is None else max(client_ids.value(-self.leaving[index]), 0)

    def _read(self, account: Account | None, in_book: bool) -> None:
        if account is None:
            return
        if self.marks_count:
            self._read_ids(account)
        slots, count, buckets = self.leaving, self.leaving_count, account.orders.buckets
        seen = account.orders.touch(slots, count) + account.orders.touch(self.entering, self.entering_count)
        for index in range(count):
            first = buckets[slots[index]]
            if first is not None:
                seen += cast(Order, first).touch()
        if self.marks_count:
            for index in range(count):
                first = buckets[slots[index]]
                if first is not None:
                    seen += len(cast(Order, first).long_id)
        if in_book:
            for index in range(count):
                first = buckets[slots[index]]
                if first is not None:
                    seen += cast(Order, first).touch_neighbours()
        self.seen = seen
