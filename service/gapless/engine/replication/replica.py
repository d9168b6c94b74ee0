"""The standby's side of replication: stores the leader's records, and keeps a ledger ready to take over."""

from collections.abc import Callable

from msgspec.structs import replace

from gapless.domain.ledger import Ledger
from gapless.domain.young_orders import YoungOrders
from gapless.engine.disk_space import Room
from gapless.engine.replication import messages
from gapless.engine.replication.records import InSyncSet, Journal, why_not_eligible
from gapless.errors import Refusal
from gapless.journal import checkpoints, files, recovery, run_state, storage, transfer_ids
from gapless.journal.reader import Reader, Record, records_in
from gapless.journal.storage import Disk
from gapless.journal.writer import Writer

SEEDING = "seeding"  # while this file exists, the journal is a partial copy
DROPPED = ".dropped"


class JournalChangedError(Exception):
    """The journal was cut or emptied, so the replica and the archiver must open it again."""


class DiskFullError(Exception):
    """The records were not stored. All before them are."""


class Replica:
    def __init__(self, disk: Disk, segment_bytes: int, warn: recovery.Warn) -> None:
        if SEEDING in disk.names():
            _empty(disk)
        self.disk = disk
        self.ledger: Ledger = recovery.recover_replicated(disk, warn)
        self.young_orders = YoungOrders(self.ledger)  # to be built before this engine leads
        self.writer = self._new_writer(self.ledger.seq, segment_bytes)
        self.is_confirmed = False  # a leader has vouched for all that the commit mark covers
        self.room: Room | None = None  # as its host last measured it
        self._segment_bytes = segment_bytes
        self._seed: messages.Seed | None = None

    def follow(self, name: str) -> messages.Follow:
        if self._seed is not None:
            raise JournalChangedError("the copy of the leader's journal was broken off")
        return self.describe(name, [])

    def describe(self, name: str, peers: list[str]) -> messages.Follow:
        marks = self.writer.marks
        released_seq = marks[storage.DOUBTED] - 1 if marks[storage.DOUBTED] else marks[storage.COMMITTED]
        return messages.Follow(name, self.ledger.terms, self.ledger.seq, min(released_seq, self.ledger.seq), peers)

    def journal(self) -> Journal:
        return Journal(self.ledger.terms, self.ledger.seq)

    def why_not_eligible(self, name: str, in_sync: InSyncSet | None) -> str:
        return why_not_eligible(name, self.ledger, run_state.load(self.disk).shortened, in_sync)

    def on_cut(self, cut: messages.Cut) -> None:
        """Drops the reports that are not part of history, and keeps them in a file beside the journal."""
        if max(files.numbers(self.disk, files.BASE), default=0) > cut.last_seq:
            raise Refusal(f"the leader's history ends before this journal begins; move {self.disk.path('')} away")
        for seq, name in checkpoints.stored(self.disk):
            if seq > cut.last_seq:
                self.disk.remove(name)
        reader = Reader(self.disk)
        reader.seek(cut.last_seq + 1)
        dropped = [record for record in iter(reader.next, None) if record.last_seq > cut.last_seq]
        reader.close()
        name = files.name(cut.last_seq + 1, f".{self.ledger.position().term}{DROPPED}")
        self.disk.replace(name, b"".join(record.stored for record in dropped))
        marks = self.writer.marks
        marks[storage.DOUBTED] = min(marks[storage.DOUBTED], cut.last_seq + 1)
        recovery.set_marks(self.disk, cut.last_seq)
        first = dropped[0]
        recovery.cut(self.disk, first.segment, 0 if first.first_seq == first.segment else first.offset)
        raise JournalChangedError(f"reports after {cut.last_seq} are not the leader's, and were moved to {name}")

    def on_seed(self, seed: messages.Seed) -> None:
        self.disk.replace(SEEDING, b"")
        if self.ledger.seq:
            raise JournalChangedError("the leader has pruned the reports that follow this journal")
        self._seed = seed
        self.writer = self._new_writer(seed.first_seq - 1, self._segment_bytes)

    def on_records(self, records: messages.Records, on_synced: Callable[[int], None]) -> None:
        """Tells `on_synced` the last report that is synced, before it folds them if it can: clients are waiting."""
        checked = records_in(records.data, self.writer.committed_seq + 1)
        if checked is None or (checked and checked[-1].last_seq != records.last_seq):
            raise Refusal("the leader's records arrived damaged; start this engine again")
        if checked:
            self.writer.append_stored(records.data, records.last_seq)
            if not self.writer.make_room():
                self.writer.drop_appended()
                raise DiskFullError("the journal's disk is full")
            self.writer.commit()
        if self._seed is None:
            on_synced(self.writer.committed_seq)
            self._fold(checked)
        else:
            self._fold(checked)
            on_synced(self.writer.committed_seq)
        if self._seed is None:
            marks = self.writer.marks
            marks[storage.COMMITTED] = max(marks[storage.COMMITTED], min(records.released_seq, self.ledger.seq))
            # The archiver may start once there is something for it, and the leader has released all of that.
            if not self.is_confirmed and 0 < marks[storage.COMMITTED] <= records.released_seq:
                self._confirm()

    def _confirm(self) -> None:
        """The journal now matches the leader's. So even if it was a backup or was cut, it need not start frozen."""
        self.is_confirmed = True
        self.disk.marks()[storage.DOUBTED] = 0
        if (run := run_state.load(self.disk)).shortened:
            run_state.save(self.disk, replace(run, shortened=False, backup=False))

    def _fold(self, records: list[Record]) -> None:
        for record in records:
            if self._seed is not None and record.last_seq >= self._seed.checkpoint_seq:
                self._finish_seeding(self._seed)
            if self._seed is None and record.last_seq > self.ledger.seq:
                self.young_orders.deliver(record.data, record.reports_at, len(record.data), record.first_seq)

    def _finish_seeding(self, seed: messages.Seed) -> None:
        for seq, data in seed.transfer_ids.items():
            self.disk.replace(files.name(seq, transfer_ids.SUFFIX), data)
        if seed.checkpoint:
            self.disk.replace(files.name(seed.checkpoint_seq, files.BASE), seed.checkpoint)
            checkpoint = checkpoints.read(self.disk, seed.checkpoint_seq, files.BASE)
            if checkpoint is None:
                raise Refusal("the leader's checkpoint arrived damaged; start this engine again")
            self.ledger, self.young_orders = checkpoint.ledger, YoungOrders(checkpoint.ledger)
        self.disk.remove(SEEDING)
        self.disk.sync()
        self._seed = None

    def _new_writer(self, last_seq: int, segment_bytes: int) -> Writer:
        return Writer(self.disk, last_seq, segment_bytes, durable=True, marks_commits=False)


def _empty(disk: Disk) -> None:
    disk.marks()[storage.DOUBTED] = 0
    recovery.set_marks(disk, 0)
    for name in disk.names():
        if name.endswith((files.SEGMENT, files.CHECKPOINT, files.BASE, transfer_ids.SUFFIX)):
            disk.remove(name)
    disk.sync()
    disk.remove(SEEDING)
    disk.sync()
