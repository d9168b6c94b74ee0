"""Batches of commands in, reports out. The same ledger, batch and time always give the same bytes."""

from collections.abc import Callable
from typing import Final, final

from mypy_extensions import i64

from gapless.domain import changes, kinds
from gapless.domain.codecs import commands
from gapless.domain.commands import listed
from gapless.domain.ledger import Ledger, Source
from gapless.engine.lookahead import BookLookahead
from gapless.engine.market import Market
from gapless.engine.operations import Operations
from gapless.engine.order_entry import OrderEntry
from gapless.engine.reporter import Reporter
from gapless_protocol import mold, rejections


class FencedError(Exception):
    """The batch comes from a source that was retired, or skips commands. Nothing of it ran."""


@final
class Executor:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger: Final = ledger
        ledger.index_client_ids()
        self.reporter: Final = Reporter(ledger)
        self.market: Final = Market(ledger, self.reporter)
        self.market.restore()
        self.lookahead: Final = BookLookahead(self.market)
        self.entry: Final = OrderEntry(self.market)
        self.entry.note_venue()
        self.operations = Operations(self.entry)
        self.running_number: i64 = 0  # tells which command raised, if one does
        self.executed: i64 = 0
        self.watcher: Callable[[int, int], None] | None = None  # hears each command's source and number first

    def execute(self, batch: bytes, time_ns: i64, zone: i64) -> bytes:
        """Skips the commands that ran before. `zone` is the venue's offset from UTC, in quarters of an hour."""
        source_number = commands.batch_source(batch, 0)
        number = commands.batch_first_number(batch, 0)
        self.reporter.time_ns = time_ns
        self.reporter.zone = zone
        source = self._source(source_number, number, batch)
        budget = self.market.budget
        budget.start_batch()
        size: i64 = len(batch)
        at: i64 = commands.BATCH_SIZE
        ready = at
        while at < size:
            if at == ready:
                ready = self.lookahead.over(batch, at)
            if number > source.last_number:
                self.running_number = number
                if self.watcher is not None:
                    watcher = self.watcher
                    watcher(source_number, number)
                self.reporter.source = source_number
                self.reporter.number = number
                budget.start_command()
                self._run(source_number, batch, at)
                self.reporter.answer_first()
                if len(self.reporter.uncopied):
                    self.reporter.copy_to_firms()
                source.last_number = number
                self.executed += 1
            number += 1
            at = mold.block_end(batch, at)
        if len(self.market.unsaved):
            self.market.save_progress()
        return self.reporter.take()

    def _source(self, number: i64, first_number: i64, batch: bytes) -> Source:
        if self.ledger.recent_source.number == number:
            source: Source | None = self.ledger.recent_source
        else:
            source = self.ledger.sources.get(number)
        if source is None:
            if first_number != 1 or number == 0 or not _is_join(batch):
                raise FencedError(f"source {number} has not joined, or was retired")
            return Source(number, "", "")
        if first_number > source.last_number + 1:
            raise FencedError(f"source {number} skips from command {source.last_number} to {first_number}")
        self.ledger.recent_source = source
        return source

    def _run(self, source: i64, batch: bytes, at: i64) -> None:
        kind = commands.header_kind(batch, at)
        account = self.ledger.account(commands.header_account(batch, at))
        key_number = commands.header_key(batch, at)
        if kinds.needs_owner(kind):
            if account is not None and account.owner == source and key_number <= account.last_key:
                self.entry.execute(kind, account, account.stream(key_number), batch, at)
        elif kind == kinds.ATTACH:
            greet, if_unowned = commands.attach_greet(batch, at) != 0, commands.attach_if_unowned(batch, at) != 0
            self.operations.attach(account, key_number, source, greet, if_unowned)
        elif kind == kinds.CHANGE:
            funds_checked = commands.change_funds_checked(batch, at) != 0
            self.operations.change(commands.change_json(batch, at), source, funds_checked)
        elif kinds.is_slice(kind):
            if source == kinds.ENGINE_SOURCE:
                self.operations.run_slice(kind, listed(batch, at))
        elif kind & (kinds.POISONED | kinds.STALE):
            reason: i64 = rejections.PROCESSING_ERROR if kind & kinds.POISONED else rejections.STALE
            kind &= ~(kinds.POISONED | kinds.STALE)
            if not kinds.needs_owner(kind):
                self.operations.refuse("this command crashed the engine, and was set aside")
            elif account is not None and account.owner == source and key_number <= account.last_key:
                self.entry.refuse_marked(kind, reason, account, account.stream(key_number), batch, at)


def _is_join(batch: bytes) -> bool:
    """A join must be the only command of its batch."""
    at: i64 = commands.BATCH_SIZE
    return (
        len(batch) > at
        and commands.header_kind(batch, at) == kinds.CHANGE
        and mold.block_end(batch, at) == len(batch)
        and isinstance(changes.decode(commands.change_json(batch, at)), changes.Joined)
    )
