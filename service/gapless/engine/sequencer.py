"""Runs batches, journals them, and releases their reports only once they are safe. Each `now_ns` is monotonic."""

from typing import Final, final

from mypy_extensions import i64

from gapless.domain import changes, commands, kinds
from gapless.domain.codecs import commands as layout
from gapless.domain.ledger import Ledger
from gapless.domain.states import Position
from gapless.engine.clock import Clock
from gapless.engine.executor import Executor, FencedError
from gapless.engine.slices import Slicer
from gapless.journal import run_state, storage
from gapless.journal.writer import Writer
from gapless.runtime import histogram
from gapless_protocol import mold

INDICATIVE_INTERVAL_NS: Final = 250_000_000
AUCTION_POLL_NS: Final = 25_000_000
THROTTLE_TURNS: Final = 2  # of long commands in a burst, after which all long work waits for slices
TURN_REPAID_NS: Final = 40_000_000
MAX_UNRELEASED_BYTES: Final = 1 << 22  # deferred work waits for a disk that is this far behind
OVERLAP_BYTES: Final = 32_768  # of reports; less is synced sooner than it is handed to a thread
ADMIN_GRACES: Final = 60
REMEMBERED_POISON: Final = 100
WATCHED_COMMANDS: Final = 50_000  # after a start. A later one that kills us comes earlier after the next restart.


@final
class Sequencer:
    def __init__(
        self,
        ledger: Ledger,
        writer: Writer,
        state: run_state.RunState,
        clock: Clock,
        grace_ns: i64,
        syncer: storage.Syncer | None,
    ) -> None:
        self.ledger = ledger
        self.executor = Executor(ledger)
        self.slicer = Slicer(self.executor)
        self.clock = clock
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
        self.repaid_ns: i64 = 0  # when the others will have had their share for the long commands so far
        self.own_kind: i64 = 0  # of the engine's command that is running
        self.poisoned = [(source, number) for source, number in state.poisoned if source != kinds.ENGINE_SOURCE]
        # The engine makes its own commands afresh, so after one crashed it the only way on is without that kind.
        self.suspended_kinds = {kind for source, kind in state.poisoned if source == kinds.ENGINE_SOURCE}
        self.poisoned_orders = list(state.poisoned_orders)
        self.stopped = False  # after an error or the last sync: nothing more runs or is confirmed

    def watch(self) -> None:
        """Marks each command before it runs, for a while: one that kills the process cannot be named afterwards."""
        self.executor.watcher = self._mark_running

    def submit(self, batch: bytes, now_ns: i64) -> None:
        """Raises FencedError if the source may not send it. After any other error the engine must start again."""
        self._run(self._without_poison(batch) if len(self.poisoned) else batch, self._time_ns(now_ns))
        used = self.executor.market.budget.used()
        if used > 0:
            self._charge(used, now_ns)

    def make(self, change: changes.Change, now_ns: i64) -> None:
        self._run_own(commands.change(change), self._time_ns(now_ns))

    def follow_clock(self, now_ns: i64, wall_ns: i64) -> i64:
        """Takes up the host's time of day. Returns how far it has jumped, or 0."""
        step_ns = self.clock.follow(now_ns, wall_ns, self.ledger.time_ns)
        if step_ns:
            self._run_own(commands.change(changes.ClockStepped(step_ns, actor="engine")), wall_ns)
        return step_ns

    def commit(self, force_sync: bool = False) -> bytes:
        """Returns the reports that may now leave; the last is number `writer.committed_seq`.

        With a syncer, a large batch is left syncing. Call again when that is done, or when more has been submitted.
        While the disk is full the reports wait, and each call tries again. The sources' windows bound them.
        `force_sync` is for a term's first commit, which waits for neither: it is synced on return, or raises.
        """
        if self.stopped:
            return b""
        syncer, safe = self.syncer, b""
        if syncer is not None:
            if self.awaits_sync():
                return b""
            safe = self.end_sync()
            if self.unreleased_bytes >= self.overlap_bytes and not force_sync and self.writer.make_room():
                self.writer.begin_commit(syncer)
                self.syncing = self._take_unreleased()
        if len(safe) or len(self.unreleased) == 0:
            return safe  # a small batch waits for the call that the end of the sync brings, and holds up no other
        if not force_sync and not self.writer.make_room():
            return b""
        self.writer.commit(force_sync)
        return self._take_unreleased()

    def awaits_sync(self) -> bool:
        """Whether a sync is under way, and nothing is behind it."""
        syncer = self.syncer
        return len(self.syncing) > 0 and len(self.unreleased) == 0 and syncer is not None and not syncer.is_done()

    def end_sync(self) -> bytes:
        """Waits for the sync that is under way, if any, and returns its reports as `commit` does."""
        syncer, safe = self.syncer, self.syncing
        if self.stopped or syncer is None or len(safe) == 0:
            return b""
        self.writer.end_commit(syncer)
        self.syncing = b""
        return safe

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
        self.slicer.detached_through.pop(source, None)

    def link_closed(self, source: i64) -> None:
        self.links[source] -= 1
        if self.links[source] == 0:
            del self.links[source]

    def on_timer(self, now_ns: i64) -> None:
        """Runs one slice of each kind of deferred work."""
        if kinds.CHANGE not in self.suspended_kinds and kinds.DETACH_ABSENT not in self.suspended_kinds:
            self._retire_absent(now_ns)
        if self.ledger.backlog.throttled and now_ns >= self.repaid_ns:
            self.make(changes.Throttled(False), now_ns)
        if self.unreleased_bytes > MAX_UNRELEASED_BYTES:
            return
        slicer, time_ns = self.slicer, self._time_ns(now_ns)
        if len(self.executor.market.expiries.heap) and kinds.EXPIRE not in self.suspended_kinds:
            self._run_own(slicer.expire(time_ns), time_ns)
        if self.ledger.backlog.has_cancels and kinds.CANCEL_DUE not in self.suspended_kinds:
            self._run_own(slicer.cancel(), time_ns)
        if len(self.executor.market.unfinished) and kinds.MATCH not in self.suspended_kinds:
            self._run_own(slicer.match(), time_ns)
        if kinds.ROLL_DAY not in self.suspended_kinds:
            self._run_own(slicer.roll_day(), time_ns)
        if self.ledger.backlog.action is not None and kinds.ADJUST not in self.suspended_kinds:
            self._run_own(slicer.adjust(), time_ns)
        if kinds.TICK not in self.suspended_kinds:
            if now_ns >= self.auctions_due_ns:
                wait_ns = INDICATIVE_INTERVAL_NS if slicer.begin_auction_round(time_ns) else AUCTION_POLL_NS
                self.auctions_due_ns = now_ns + wait_ns
            self._run_own(slicer.tick(), time_ns)

    def _retire_absent(self, now_ns: i64) -> None:
        for source in [source for source in self.ledger.sources if source not in self.links]:
            # Only a gateway holds accounts. The admin API may be silent for long while it applies a bulk load.
            grace_ns = self.grace_ns * (1 if self.ledger.sources[source].address else ADMIN_GRACES)
            if now_ns - self.absent_since_ns.setdefault(source, now_ns) >= grace_ns:
                self._run_own(self.slicer.retire(source), self._time_ns(now_ns))
                if source not in self.ledger.sources:
                    del self.absent_since_ns[source]

    def _charge(self, reports: i64, now_ns: i64) -> None:
        """Each batch has a turn's budget, so many small batches could still hold up the commands behind them."""
        self.repaid_ns = max(self.repaid_ns, now_ns) + reports * TURN_REPAID_NS // self.ledger.turn_reports
        if self.repaid_ns - now_ns > THROTTLE_TURNS * TURN_REPAID_NS and not self.ledger.backlog.throttled:
            self.make(changes.Throttled(True), now_ns)

    def _time_ns(self, now_ns: i64) -> i64:
        return max(now_ns + self.clock.offset_ns, self.ledger.time_ns)

    def _run_own(self, blocks: bytes, time_ns: i64) -> None:
        if len(blocks):
            self.own_kind = layout.header_kind(blocks, 0)
            self._run(commands.batch(kinds.ENGINE_SOURCE, self.ledger.engine_source.last_number + 1, blocks), time_ns)

    def _run(self, batch: bytes, time_ns: i64) -> None:
        if self.stopped:
            raise FencedError("the engine is stopping")
        before = self.ledger.seq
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
        self.writer.marks[storage.RUNNING_NUMBER] = self._name_of(source, number)

    def _name_of(self, source: i64, number: i64) -> i64:
        """The engine's own commands have new numbers after each start, so they are known by their kind."""
        return self.own_kind if source == kinds.ENGINE_SOURCE else number

    def _note_poison(self, batch: bytes, number: i64) -> None:
        self.stopped = True
        self.writer.marks[storage.RUNNING_NUMBER] = 0
        source = layout.batch_source(batch, 0)
        # Kinds that are suspended stay so, or two that both crash would take turns for ever.
        own = [(int(kinds.ENGINE_SOURCE), kind) for kind in self.suspended_kinds]
        self.state.poisoned = [*self.poisoned[-REMEMBERED_POISON:], *own, (source, self._name_of(source, number))]
        at = mold.fit_blocks(batch, layout.BATCH_SIZE, len(batch), number - layout.batch_first_number(batch, 0))[0]
        if at + layout.HEADER_SIZE <= len(batch) and kinds.carries_order(layout.header_kind(batch, at)):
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
