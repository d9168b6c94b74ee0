"""Recovers the ledger and opens a new term."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gapless.domain import changes, kinds
from gapless.domain.ledger import Ledger
from gapless.domain.limits import JOURNAL_VERSION, TURN_REPORTS
from gapless.engine.clock import Clock
from gapless.engine.sequencer import Sequencer
from gapless.errors import Refusal
from gapless.journal import continuity, maintenance, recovery, run_state, storage
from gapless.journal.storage import Disk
from gapless.journal.writer import Writer
from gapless.stream import names

UNSYNCED_NUMBERS = 1_000_000  # more than the engine uses between two syncs
FREEZE = changes.VenueSet("halted", withdrawals=False, after_loss=True, actor="restore")
SPREADSHEET_LIMIT = 10**15  # they keep 15 digits


class Start(NamedTuple):
    durable: bool
    segment_bytes: int
    grace_ns: int
    now_ns: int
    zone: int
    boot_id: str
    random_below: Callable[[int], int]
    partition: int = 0
    partitions: int = 1
    syncer: storage.Syncer | None = None
    clock_offset_ns: int = 0  # `now_ns`, which is the time of day, less the monotonic clock
    turn_reports: int = TURN_REPORTS
    sightings: Sequence[continuity.Sighting] = ()


def start(disk: Disk, how: Start, warn: recovery.Warn) -> Sequencer:
    run_state.load(disk)  # refuses a later format before anything is changed
    ledger = recovery.recover(disk, warn)
    return open_term(ledger, Writer(disk, ledger.seq, how.segment_bytes, how.durable), how, warn)


def open_term(ledger: Ledger, writer: Writer, how: Start, warn: recovery.Warn) -> Sequencer:
    """Returns with the term's first report synced. Consumers fetch it from the archiver."""
    state = run_state.load(writer.disk)
    continuity.require_current(ledger, state, how.boot_id, how.sightings)
    _review_crashes(state, ledger, writer.marks)
    lead_ns = ledger.clock_lead_ns()
    how = how._replace(now_ns=how.now_ns + lead_ns, clock_offset_ns=how.clock_offset_ns + lead_ns)
    sequencer = Sequencer(ledger, writer, state, Clock(how.clock_offset_ns), how.grace_ns, how.syncer)
    sequencer.zone = how.zone
    writer.marks[storage.CONTRADICTED] = 0
    last = ledger.position()
    if how.partitions < ledger.partitions:
        raise Refusal(f"the journal has {ledger.partitions} partitions, which cannot shrink; set partitions to that")
    if last.seq and last.partition != how.partition:
        raise Refusal(f"{writer.disk.path('')} is the journal of partition {last.partition}; move it back")
    may_have_lost = state.shortened or state.lost_power(how.boot_id)
    term = changes.TermStarted(
        term=names.next_term(
            max([last.term, *(seen.position.term for seen in how.sightings)]), how.now_ns, how.random_below
        ),
        identity=last.identity if last.identity and not state.shortened else names.new_identity(how.random_below),
        session=names.new_session(how.random_below) if may_have_lost or not ledger.session else None,
        id_floor=_above_lost_numbers(ledger, how.now_ns) if may_have_lost else 0,
        partition=how.partition,
        partitions=how.partitions,
        version=JOURNAL_VERSION,
        turn_reports=how.turn_reports,
        actor="engine",
    )
    monotonic_ns = how.now_ns - how.clock_offset_ns
    sequencer.make(term, monotonic_ns)
    sequencer.follow_clock(monotonic_ns, how.now_ns)
    if ledger.account(kinds.FEE_ACCOUNT) is None:
        sequencer.make(changes.AccountSet(kinds.FEE_ACCOUNT, kinds.FEE_ACCOUNT_NAME, actor="engine"), monotonic_ns)
    if may_have_lost:
        sequencer.make(changes.MemoSet(continuity.LOSS_MEMO, str(term.term), actor="engine"), monotonic_ns)
        if (waiting := ledger.backlog.day_roll.started) is not None:
            # The lost history may have started that day, and clients may have heard its session.
            renamed = changes.DayStarted(names.new_session(how.random_below), actor=waiting.actor)
            sequencer.make(renamed, monotonic_ns)
    if state.shortened:
        warn("restored, and frozen until `gapless admin DIR venue set --mode open --withdrawals`", writer.disk.path(""))
        sequencer.make(FREEZE, monotonic_ns)
    sequencer.commit(force_sync=True)
    state.shortened = state.backup = False
    state.unsynced_in_boot = "" if how.durable else how.boot_id
    state.poisoned = list(sequencer.poisoned)
    run_state.save(writer.disk, state)
    sequencer.watch()
    return sequencer


def stop(sequencer: Sequencer) -> None:
    """After a clean stop nothing acknowledged is in memory only."""
    sequencer.stopped = True  # connections are still read while the loop winds down
    writer = sequencer.writer
    if not writer.durable and not writer.failure and not writer.marks[storage.SYNC_FAILED]:
        maintenance.sync_committed(writer.disk)
        sequencer.state.unsynced_in_boot = ""
        run_state.save(writer.disk, sequencer.state)
    writer.disk.sync_marks()


def _review_crashes(state: run_state.RunState, ledger: Ledger, marks: storage.Marks) -> None:
    """One death during a command may be anyone's `kill -9`. A second in the same command is its doing."""
    source, number = marks[storage.RUNNING_SOURCE], marks[storage.RUNNING_NUMBER]
    marks[storage.RUNNING_NUMBER] = 0
    running = (source, number) if number else None
    if running is not None and running == state.suspect:
        state.poisoned.append(running)
    state.suspect = running
    state.poisoned = [command for command in state.poisoned if _may_come_again(ledger, *command)]


def _may_come_again(ledger: Ledger, source: int, number: int) -> bool:
    known = ledger.sources.get(source)  # the crash may have taken its join too
    return source == kinds.ENGINE_SOURCE or known is None or number > known.last_number


def _above_lost_numbers(ledger: Ledger, now_ns: int) -> int:
    """Lost history may have used any number up to one a microsecond. But a clock can come back from a reboot slow."""
    last = max(int(ledger.last_order_id), int(ledger.last_match))
    # Counted from 2026, the numbers fit a spreadsheet. Release 0.1.0 counted from 1970, and its journals must go on so.
    epoch_us = names.TERM_EPOCH_S * 10**6 if last < SPREADSHEET_LIMIT else 0
    return max(now_ns // 1_000 - epoch_us, last + UNSYNCED_NUMBERS)
