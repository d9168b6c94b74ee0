"""Brings the orders that the next messages name into the processor's cache. Nothing here changes any state.

Looked up one message at a time, an order is a wait for main memory that is longer than the message's whole work. In
a short loop the processor waits for many at once; see gapless.domain.lookups.
"""

from typing import Final, cast, final

from librt.vecs import vec
from mypy_extensions import i64

from gapless.domain import details, keys, kinds
from gapless.domain.account import Account, Balance
from gapless.domain.client_ids import fingerprint
from gapless.domain.codecs import commands, order_fields, reports
from gapless.domain.codecs import details as detail_fields
from gapless.domain.instrument import Instrument
from gapless.domain.lookups import Lookups
from gapless.domain.order import Order, order_key
from gapless_protocol import mold

MESSAGES: Final = 128  # at a time
WORTHWHILE_BYTES: Final = 512
CACHED_INSTRUMENTS: Final = 256  # fewer stay in the cache by themselves, with their books
CACHED_ACCOUNTS: Final = 256
NOBODY: Final = -1  # no message can name it


@final
class Lookahead:
    """Each `over` method returns the offset at which to call it again."""

    def __init__(self) -> None:
        self.entering: Final = Lookups(MESSAGES)
        self.changing: Final = Lookups(MESSAGES)  # orders that are cancelled, replaced or filled
        self.balances: Final = Lookups(MESSAGES)
        self.named = vec[i64]([0] * MESSAGES)  # numbers of accounts
        self.assets = vec[i64]([0] * MESSAGES)
        self.traded = vec[i64]([0] * MESSAGES)  # indexes of instruments
        self.stream: i64 = NOBODY  # whose client ids have been noted
        self.marks = vec[i64]([0] * MESSAGES)  # of those ids
        self.marks_count: i64 = 0
        self.canceled = vec[i64]([0] * MESSAGES)  # the marks among them that name an order to cancel
        self.canceled_count: i64 = 0
        self.seen: i64 = 0  # a sum of what was read, without which the compiler would drop the reads

    def over_balances(self, accounts: vec[Account | None], data: bytes, at: i64, end: i64) -> i64:
        """Reads the accounts that reports name, and the balance that each moves first."""
        named, assets, balances = self.named, self.assets, self.balances
        count: i64 = 0
        while at < end and count < MESSAGES:
            named[count] = reports.header_account(data, at)
            assets[count] = (
                reports.leg_asset(data, at + reports.HEADER_SIZE) if reports.header_legs(data, at) else i64(0)
            )
            at = mold.block_end(data, at)
            count += 1
        seen = self._read_accounts(accounts, count)
        balances.count = 0
        for index in range(count):
            account = _account(accounts, named[index])
            if account is not None:
                balances.add(account.balances, assets[index])
        seen += balances.find()
        for index in range(balances.count):
            balance = balances.found[index]
            if balance is not None:
                seen += cast(Balance, balance).pending_amount[0]
        self.seen = seen
        return at

    def over_reports(
        self, accounts: vec[Account | None], instruments: vec[Instrument], data: bytes, at: i64, end: i64
    ) -> i64:
        if end - at < WORTHWHILE_BYTES:
            return end
        if len(accounts) > CACHED_ACCOUNTS:
            self.over_balances(accounts, data, at, end)
        self.entering.count = self.changing.count = 0
        trades: i64 = 0
        left: i64 = MESSAGES
        while at < end and left:
            kind = reports.header_kind(data, at)
            if kind == kinds.ACCEPTED or kind == kinds.CANCELED:
                stream = reports.header_stream(data, at)
                if kind == kinds.ACCEPTED:
                    _note(self.entering, accounts, stream, order_fields.order_ref(data, at + reports.PLACED_SIZE))
                else:
                    _note(self.changing, accounts, stream, reports.reduced_ref(data, at))
                if reports.header_has_details(data, at):
                    self._turn_to(accounts, stream)
                    self._note_reported_id(kind, data, at)
            elif kind == kinds.EXECUTED:
                _note(self.changing, accounts, reports.header_stream(data, at), reports.executed_ref(data, at))
                self.traded[trades] = reports.executed_instrument(data, at) - 1
                trades += 1
            at = mold.block_end(data, at)
            left -= 1
        self._read_orders(accounts)
        if len(instruments) > CACHED_INSTRUMENTS:
            self.seen += read_instruments(instruments, self.traded, trades)
        return at

    def over_commands(self, accounts: vec[Account | None], batch: bytes, at: i64) -> i64:
        """Leaves the orders that they cancel in `changing`."""
        end: i64 = len(batch)
        self.entering.count = self.changing.count = 0
        if end - at < WORTHWHILE_BYTES:
            return end
        if len(accounts) > CACHED_ACCOUNTS:
            self._read_senders(accounts, batch, at)
        left: i64 = MESSAGES
        # A command that is cut short is left to fail where it runs, which names it.
        while at + commands.RESIZE_SIZE <= end and left:
            kind, stream = commands.header_kind(batch, at), commands.header_stream(batch, at)
            if kind == kinds.ENTER:
                fields = at + commands.HEADER_SIZE
                _note(self.entering, accounts, stream, order_fields.order_ref(batch, fields))
                if commands.header_has_details(batch, at) and fields + order_fields.ORDER_SIZE <= end:
                    appendage = order_fields.order_appendage_length(batch, fields)
                    self._turn_to(accounts, stream)
                    self._note_named_id(batch, fields + order_fields.ORDER_SIZE + appendage, False)
            elif kind == kinds.CANCEL:
                if commands.header_has_details(batch, at):
                    self._turn_to(accounts, stream)
                    self._note_named_id(batch, at + commands.RESIZE_SIZE, True)
                else:
                    _note(self.changing, accounts, stream, commands.resize_ref(batch, at))
            at = mold.block_end(batch, at)
            left -= 1
        self._read_orders(accounts)
        self._read_queues()
        return at

    def _read_senders(self, accounts: vec[Account | None], batch: bytes, at: i64) -> None:
        count: i64 = 0
        while at + commands.HEADER_SIZE <= len(batch) and count < MESSAGES:
            self.named[count] = commands.header_account(batch, at)
            at = mold.block_end(batch, at)
            count += 1
        self.seen = self._read_accounts(accounts, count)

    def _read_accounts(self, accounts: vec[Account | None], count: i64) -> i64:
        named = self.named
        seen: i64 = 0
        for index in range(count):
            account = _account(accounts, named[index])
            if account is not None:
                seen += account.touch()
        return seen

    def _note_reported_id(self, kind: i64, data: bytes, at: i64) -> None:
        start, end = details.long_id_span(data, details.start(kind, data, at))
        self.marks[self.marks_count] = fingerprint(data, start, end)
        self.marks_count += 1

    def _note_named_id(self, batch: bytes, names: i64, is_cancel: bool) -> None:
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
                self.canceled[self.canceled_count] = mark
                self.canceled_count += 1

    def _turn_to(self, accounts: vec[Account | None], stream: i64) -> None:
        if stream != self.stream:
            account = _account(accounts, self.stream) if self.marks_count else None
            if account is not None:
                self._read_ids(account)
            self.stream = stream
            self.marks_count = self.canceled_count = 0

    def _read_ids(self, account: Account) -> None:
        key_number = keys.key_in(self.stream)
        is_known = account.finds_client_ids and key_number <= account.last_key
        client_ids = account.stream(key_number).client_ids if is_known else None
        if client_ids is not None:
            client_ids.touch(self.marks, self.marks_count)
            for index in range(self.canceled_count):
                self.changing.add(account.orders, max(client_ids.value(self.canceled[index]), 0))

    def _read_orders(self, accounts: vec[Account | None]) -> None:
        has_ids = self.stream != NOBODY
        self._turn_to(accounts, NOBODY)
        seen = self.entering.read_buckets() + self.changing.find()
        found, count = self.changing.found, self.changing.count
        for index in range(count):
            order = found[index]
            if order is not None:
                seen += cast(Order, order).touch()
        if has_ids:
            for index in range(count):
                order = found[index]
                if order is not None:
                    seen += len(cast(Order, order).long_id)
        self.seen = seen

    def _read_queues(self) -> None:
        found = self.changing.found
        seen: i64 = 0
        for index in range(self.changing.count):
            order = found[index]
            if order is not None:
                seen += cast(Order, order).touch_queue()
        self.seen += seen


def read_instruments(instruments: vec[Instrument], indexes: vec[i64], count: i64) -> i64:
    """Passes over an index that is no instrument's."""
    seen: i64 = 0
    for at in range(count):
        index = indexes[at]
        if 0 <= index < len(instruments):
            instrument = instruments[index]
            seen += instrument.touch()
    return seen


def _account(accounts: vec[Account | None], stream: i64) -> Account | None:
    index = keys.account_in(stream) - 1
    return accounts[index] if 0 <= index < len(accounts) else None


def _note(lookups: Lookups, accounts: vec[Account | None], stream: i64, ref: i64) -> None:
    account = _account(accounts, stream)
    if account is not None:
        lookups.add(account.orders, order_key(keys.key_in(stream), ref))
