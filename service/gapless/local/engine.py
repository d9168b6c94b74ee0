"""The engine without a journal: it runs batches, and says what it has yet to do by itself."""

from typing import Final, final

from mypy_extensions import i64

from gapless.domain import changes, commands, kinds
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger, change_in
from gapless.engine.executor import Executor
from gapless.engine.slices import Slicer
from gapless_protocol import mold
from gapless_protocol.reorder import NEVER


@final
class Engine:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger: Final = ledger
        self.executor: Final = Executor(ledger)
        self.market: Final = self.executor.market
        self.slicer: Final = Slicer(self.executor)

    def own_batch(self, blocks: bytes) -> bytes:
        """Numbers commands as the engine's own, which may be any change."""
        return commands.batch(kinds.ENGINE_SOURCE, self.ledger.engine_source.last_number + 1, blocks)

    def has_deferred_work(self) -> bool:
        backlog = self.ledger.backlog
        is_rolling = len(self.slicer.days.stage) > 0
        return len(self.market.unfinished) > 0 or backlog.has_cancels or is_rolling or backlog.action is not None

    def next_slice(self, kind: i64) -> bytes:
        """Its commands, which must run before the next slice is chosen."""
        if kind == kinds.CANCEL_DUE:
            return self.slicer.cancel()
        if kind == kinds.MATCH:
            return self.slicer.match()
        return self.slicer.roll_day() if kind == kinds.ROLL_DAY else self.slicer.adjust()

    def due_ns(self) -> i64:
        """When the next order expires, or the next auction ends by itself."""
        expiries = self.market.expiries.keys
        due_ns = expiries[0] + self.ledger.clock_steps_ns if len(expiries) else i64(NEVER)
        if len(self.market.auctions) and self.market.may_trade:
            for book in self.market.auctions.values():
                until_ns: i64 = book.instrument.phase_spec.until_ns
                if until_ns and book.next_phases is None:
                    due_ns = min(due_ns, until_ns)
        return due_ns


def refusals_in(data: bytes) -> list[changes.Refused]:
    found: list[changes.Refused] = []
    at: i64 = 0
    while at < len(data):
        if reports.header_kind(data, at) == kinds.CHANGED and reports.header_source(data, at):
            change = change_in(data, at)
            if isinstance(change, changes.Refused):
                found.append(change)
        at = mold.block_end(data, at)
    return found
