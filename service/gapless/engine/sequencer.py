"""Runs batches, journals them, and releases their reports only once they are safe."""

from typing import Final, final

from mypy_extensions import i64

from gapless.domain import changes, commands, kinds
from gapless.domain.codecs import commands as layout
from gapless.domain.ledger import Ledger
from gapless.domain.states import Position
from gapless.engine.executor import Executor, FencedError
from gapless.journal import run_state, storage
from gapless.journal.writer import Writer
from gapless.runtime import histogram
from gapless_protocol import mold

INDICATIVE_INTERVAL_NS: Final = 250_000_000
OVERLAP_BYTES: Final = 32_768  # of reports; less is synced sooner than it is handed to a thread
ADMIN_GRACES: Final = 60
REMEMBERED_POISON: Final = 100
WATCHED_COMMANDS: Final = 50_000  # after a start; a killer further on is resent nearer the front next time


@final
class Sequencer:
    def __init__(
        self, ledger: Ledger, writer: Writer, state: run_state.RunState, grace_ns: i64, syncer: storage.Syncer | None
    ) -> None:
        self.ledger = ledger
        self.executor = Executor(ledger)
        self.writer = writer
        self.state = state
        self.grace_ns = grace_ns
        self.zone: i64 = 0
        self.unreleased: list[bytes] = []
        self.unreleased_bytes: i64 = 0
        self.syncer = syncer  # only where each commit syncs
        self.overlap_bytes: i64 = OVERLAP_BYTES
        self.syncing = b""  # the reports that it has
        self.batch_sizes = histogram.sizes()
        self.committed_commands: i64 = 0
        self.links: dict[int, int] = {kinds.ENGINE_SOURCE: 1}  # how many each source has open
        self.absent_since_ns: dict[int, int] = {}
        self.auctions_due_ns: i64 = 0
        self.poisoned = [(source, number) for source, number in state.poisoned if source != kinds.ENGINE_SOURCE]
        # The engine makes its own commands afresh, so after one crashed it the only way on is without them.
        self.timers_suspended = len(self.poisoned) < len(state.poisoned)
        self.poisoned_orders = list(state.poisoned_orders)
        self.stopped = False  # after an error or the last sync: nothing more runs or is confirmed

    def watch(self) -> None:
        """Marks each command before it runs, for a while: one that kills the process cannot be named afterwards."""
        self.executor.watcher = self._mark_running

    def submit(self, batch: bytes, now_ns: i64) -> None:
        """Raises FencedError if the source may not send it. After any other error the engine must start again."""
        # No order may trade after its time is up, however late the timer is.
        if len(self.executor.market.expiries.heap):
            self._expire(now_ns)
        self._run(self._without_poison(batch) if len(self.poisoned) else batch, now_ns)

    def make(self, change: changes.Change, now_ns: i64) -> None:
        self._run_own(commands.change(change), now_ns)

    def commit(self, force_sync: bool = False) -> bytes:
        """Returns the reports that may now leave; the last is number `writer.committed_seq`.

        With a syncer, a large batch is left syncing. Call again when that is done, or when more has been submitted.
        """
        if self.stopped:
            return b""
        syncer, safe = self.syncer, self.syncing
        if syncer is not None:
            if len(safe):
                if len(self.unreleased) == 0 and not syncer.is_done():
                    return b""
                self.writer.end_commit(syncer)
                self.syncing = b""
            if self.unreleased_bytes >= self.overlap_bytes:
                self.writer.begin_commit(syncer)
                self.syncing = self._take_unreleased()
        if len(safe) or len(self.unreleased) == 0:
            return safe  # a small batch waits for the call that the end of the sync brings, and holds up no other
        self.writer.commit(force_sync)
        return self._take_unreleased()

    def is_committed(self) -> bool:
        return len(self.unreleased) == 0 and len(self.syncing) == 0

    def is_superseded(self, position: Position) -> bool:
        head = self.ledger.position()
        return position.identity == head.identity and position.term > head.term

    def greet(self, source: i64, position: Position) -> None:
        """Opens a link, or raises FencedError if its source has applied reports that history has lost."""
        if not self.ledger.includes(position):
            raise FencedError(f"report {position.seq} as that source knows it is not part of this history")
        self.link_opened(source)

    def link_opened(self, source: i64) -> None:
        self.links[source] = self.links.get(source, 0) + 1
        self.absent_since_ns.pop(source, None)

    def link_closed(self, source: i64) -> None:
        self.links[source] -= 1
        if self.links[source] == 0:
            del self.links[source]

    def on_timer(self, now_ns: i64) -> None:
        if self.timers_suspended:
            return
        self._expire(now_ns)
        if now_ns >= self.auctions_due_ns and self.executor.operations.auctions_want_tick(now_ns):
            self.auctions_due_ns = now_ns + INDICATIVE_INTERVAL_NS
            self._run_own(commands.bare(kinds.TICK), now_ns)
        for source in [source for source in self.ledger.sources if source not in self.links]:
            # Only a gateway holds accounts. The admin API may be silent for long while it applies a bulk load.
            grace_ns = self.grace_ns * (1 if self.ledger.sources[source].address else ADMIN_GRACES)
            if now_ns - self.absent_since_ns.setdefault(source, now_ns) >= grace_ns:
                del self.absent_since_ns[source]
                self.make(changes.Retired(source, actor="engine"), now_ns)

    def _expire(self, now_ns: i64) -> None:
        if now_ns >= self.executor.market.expiries.next_ns() and not self.timers_suspended:
            self._run_own(commands.bare(kinds.TICK), now_ns)

    def _run_own(self, command: bytes, now_ns: i64) -> None:
        self._run(commands.batch(kinds.ENGINE_SOURCE, self.ledger.engine_source.last_number + 1, command), now_ns)

    def _run(self, batch: bytes, now_ns: i64) -> None:
        if self.stopped:
            raise FencedError("the engine is stopping")
        before = self.ledger.seq
        time_ns = max(now_ns, self.ledger.time_ns)
        self.executor.running_number = layout.batch_first_number(batch, 0)  # if it fails before any command runs
        try:
            reports = self.executor.execute(batch, time_ns, self.zone)
        except FencedError:
            raise
        except Exception:
            self._note_poison(batch, self.executor.running_number)
            raise
        if self.executor.watcher is not None:
            self.writer.marks[storage.RUNNING_NUMBER] = 0
            if self.committed_commands >= WATCHED_COMMANDS:
                self.executor.watcher = None
        if len(reports):
            self.writer.append(batch, reports, self.ledger.seq - before, time_ns, self.zone)
            self.unreleased.append(reports)
            self.unreleased_bytes += len(reports)

    def _take_unreleased(self) -> bytes:
        self.batch_sizes.observe(self.executor.executed - self.committed_commands)
        self.committed_commands = self.executor.executed
        reports = self.unreleased[0] if len(self.unreleased) == 1 else b"".join(self.unreleased)
        self.unreleased.clear()
        self.unreleased_bytes = 0
        return reports

    def _mark_running(self, source: int, number: int) -> None:
        self.writer.marks[storage.RUNNING_SOURCE] = source
        self.writer.marks[storage.RUNNING_NUMBER] = number

    def _note_poison(self, batch: bytes, number: i64) -> None:
        self.stopped = True
        self.writer.marks[storage.RUNNING_NUMBER] = 0
        self.state.poisoned = [*self.poisoned[-REMEMBERED_POISON:], (layout.batch_source(batch, 0), number)]
        at = mold.fit_blocks(batch, layout.BATCH_SIZE, len(batch), number - layout.batch_first_number(batch, 0))[0]
        if at + layout.HEADER_SIZE <= len(batch) and layout.header_kind(batch, at) <= kinds.REPLACE:
            order = batch[at : mold.block_end(batch, at)]
            self.state.poisoned_orders = [*self.poisoned_orders[-REMEMBERED_POISON:], order]
        run_state.save(self.writer.disk, self.state)

    def _without_poison(self, batch: bytes) -> bytes:
        source = layout.batch_source(batch, 0)
        numbers = [number for culprit, number in self.poisoned if culprit == source]
        orders = [order for order in self.poisoned_orders if order in batch]
        number = layout.batch_first_number(batch, 0)
        at: i64 = layout.BATCH_SIZE
        while at < len(batch) and (len(orders) > 0 or number <= max(numbers, default=0)):
            end = mold.block_end(batch, at)
            if number in numbers or batch[at:end] in orders:
                batch = batch[:at] + commands.poisoned_header(batch, at) + batch[at + layout.HEADER_SIZE :]
            at = end
            number += 1
        return batch
