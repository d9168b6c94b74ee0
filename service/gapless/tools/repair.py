"""Mends a stopped journal from a backup, or cuts it. Whatever it changes or removes is kept first."""

import contextlib
import filecmp
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from librt.strings import BytesWriter
from msgspec.structs import replace

from gapless.config.home import SECRET_FILE, Home
from gapless.domain.codecs import journal
from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.journal import checkpoints, continuity, files, read_only, recovery, run_state, storage, transfer_ids
from gapless.journal.disk import MARKS_FILE, Directory
from gapless.journal.reader import find_record
from gapless.journal.scan import Progress, Scan, Visitor, fold
from gapless.journal.storage import Disk
from gapless.journal.writer import SEGMENT_MAGIC
from gapless.tools.audit.run import CheckpointError, audit
from gapless.tools.backup import is_backup, journal_in

BACKUP_HINT = "`gapless repair DIR --from BACKUP` mends it if a backup has those reports"


class Gap(NamedTuple):
    seq: int  # the first report that cannot be read
    segment: int  # with `offset`, where the whole records end; 0 if the journal's beginning is missing
    offset: int
    time_ns: int  # of the last whole record
    cause: str


class Repair:
    """The caller holds the journal's locks. Any step can be repeated after a crash."""

    def __init__(self, home: Home, tell: Callable[[str], None], progress: Progress) -> None:
        self.home = home
        self.disk = Directory(home.journal)
        self.originals = Directory(home.journal / f"before-repair-{time.time_ns() // 10**6}")
        self.tell = tell
        self.progress = progress
        self.marks = read_only.stored_marks(home.journal)
        self.last_seq = recovery.stored_end(self.disk, self.marks)

    def run(self, backup: Path | None, cut: bool, accept_loss: bool = False) -> None:
        """Raises a Refusal if damage remains."""
        if backup is not None and self.last_seq == 0:
            raise Refusal(f"nothing is left in {self.disk.root} to mend; start a copy of {backup} instead")
        self._mend_small_files()
        gap = self._first_gap()
        if gap is not None and backup is not None:
            gap = self._mend(gap, backup)
        if gap is not None and self.home.settings.cluster.etcd and not (accept_loss or self._checkpoint_past(gap)):
            raise Refusal(
                f"{gap.cause}. If another host is in sync, move {self.disk.root} away and start this engine: it copies "
                f"the leader's. If not: {BACKUP_HINT}, and `--cut --accept-loss` would {self._loss(gap)}"
            )
        if gap is not None and cut:
            self._give_up(gap)
            gap = self._first_gap()
        if gap is not None:
            raise Refusal(f"{gap.cause}. {BACKUP_HINT}. `gapless repair DIR --cut` would {self._loss(gap)}")
        if self.marks[storage.MARKS_VERSION] == 0 and self.last_seq:
            self._set_marks()
        view = read_only.ReadOnlyJournal(self.home.journal)
        view.last_seq = self.last_seq
        while True:
            try:
                ledger = audit(view, progress=self.progress).ledger
                break
            except CheckpointError as error:
                self._set_aside(Path(error.path).name, "it differs from the reports")
        if accept_loss and not cut:
            run_state.save(self.disk, replace(run_state.load(self.disk), shortened=True))
            self.tell("gave up any reports that the journal lacks; the next start is frozen, as after a restore")
        read_only.require_current(view, ledger, continuity.sightings(self.home))

    def _mend_small_files(self) -> None:
        for _, name in checkpoints.stored(self.disk):
            if not checkpoints.is_whole(self.disk.read(name)):
                self._set_aside(name, "it is damaged")
        try:
            run_state.load(self.disk)
        except run_state.StateError:
            self._keep(run_state.NAME)
            run_state.save(self.disk, run_state.RunState(shortened=True))
            self.tell(f"replaced the damaged {run_state.NAME}; the next start is frozen, as after a restore")

    def _first_gap(self, from_seq: int = 0) -> Gap | None:
        try:
            after_seq = from_seq - 1 if from_seq else checkpoints.origin(self.disk).seq
            with contextlib.closing(Scan(self.disk, after_seq, self.progress)) as scan:
                scan.extents(self.last_seq)
        except files.PrunedError:
            first_seq = max(files.numbers(self.disk, files.BASE), default=0) + 1
            return Gap(first_seq, 0, 0, 0, f"the reports from {first_seq} on are missing from {self.disk.root}")
        except files.DamageError as error:
            reader, time_ns = scan.reader, scan.record.time_ns() if scan.record else 0
            cause = f"{error.path} is damaged at offset {error.offset}: {error.problem}"
            return Gap(reader.next_seq, reader.segment, reader.offset, time_ns, cause)
        return None

    def _mend(self, gap: Gap, backup: Path) -> Gap | None:
        with read_only.reading(journal_in(backup, self.home)) as source:
            self._require_same_history(source, backup, gap)
            segments = files.numbers(source, files.SEGMENT)
            left: Gap | None = gap
            if gap.segment == 0 and (base_seq := checkpoints.origin(source).seq) >= gap.seq:
                transfer_ids.copy(source, self.disk)
                self.disk.replace(files.name(base_seq, files.BASE), source.read(files.name(base_seq, files.BASE)))
                left = gap._replace(seq=base_seq + 1)
            while left is not None and source.first_seq() <= left.seq <= source.last_seq:
                segment = max(seq for seq in segments if seq <= left.seq)
                through_seq = min([seq - 1 for seq in segments if seq > segment] + [source.last_seq])
                with contextlib.closing(Scan(source, segment - 1)) as scan:
                    end = scan.extents(through_seq)[segment]
                name = files.name(segment, files.SEGMENT)
                self._keep(name)
                with contextlib.closing(source.open(name)) as file:
                    self.disk.patch(file, name, 0, end)
                self.disk.sync()
                self.tell(f"mended {name} from the backup")
                self.last_seq = max(self.last_seq, recovery.stored_end(self.disk, self.marks))
                left = self._first_gap(through_seq + 1)
        return self._first_gap()

    def _require_same_history(self, source: read_only.ReadOnlyJournal, backup: Path, gap: Gap) -> None:
        if not is_backup(source):
            raise Refusal(f"{backup} is not a backup, or has been started since; nothing was mended")
        theirs = fold(source, Visitor(_newest(source)), source.last_seq, self.progress)
        ours = _newest(self.disk)
        if gap.segment:
            fold(self.disk, Visitor(ours), gap.seq - 1, self.progress)
        if ours.seq:
            is_same = ours.includes(theirs.position()) or theirs.includes(ours.position())
        else:
            is_same = filecmp.cmp(backup / SECRET_FILE, self.home.path / SECRET_FILE, shallow=False)
        if not is_same:
            raise Refusal(f"{backup} holds another history; nothing was mended")

    def _checkpoint_past(self, gap: Gap) -> int:
        """The oldest checkpoint that has the state beyond the gap; 0 if there is none."""
        first_seq = max(gap.seq, min(files.numbers(self.disk, files.SEGMENT), default=0) - 1)
        return min((seq for seq in files.numbers(self.disk, files.CHECKPOINT) if seq >= first_seq), default=0)

    def _loss(self, gap: Gap) -> str:
        if cover := self._checkpoint_past(gap):
            return (
                f"keep every order and balance, but give up the history to report {cover}: no export or trace of it, "
                "and no client's replay that reaches into it"
            )
        when = datetime.fromtimestamp(gap.time_ns // 10**9, UTC).isoformat() if gap.time_ns else "its beginning"
        is_known = self.marks[storage.MARKS_VERSION] != 0
        extent = f"to {self.last_seq} ({self.last_seq - gap.seq + 1:,} reports)" if is_known else "and all after it"
        return (
            f"lose reports {gap.seq} {extent}: every order, trade and transfer since {when}, acknowledged or not. "
            "The exchange would then start frozen"
        )

    def _give_up(self, gap: Gap) -> None:
        self.tell(f"cutting, to {self._loss(gap)}")
        if cover := self._checkpoint_past(gap):
            self._forget_through(cover)
            return
        run_state.save(self.disk, replace(run_state.load(self.disk), shortened=True))
        for segment in reversed(files.numbers(self.disk, files.SEGMENT)):
            if segment >= gap.seq:
                self._set_aside(files.name(segment, files.SEGMENT), "it follows the cut")
        for seq, name in checkpoints.stored(self.disk):
            if seq >= gap.seq:
                self._set_aside(name, "it follows the cut")
        if 0 < gap.segment < gap.seq:
            self._keep(files.name(gap.segment, files.SEGMENT))
            recovery.cut(self.disk, gap.segment, gap.offset)
        self.last_seq = gap.seq - 1
        self._set_marks()

    def _forget_through(self, seq: int) -> None:
        """Makes that checkpoint the base. The segment that it ends in is split, so that the rest can be read."""
        self.disk.replace(files.name(seq, files.BASE), self.disk.read(files.name(seq, files.CHECKPOINT)))
        segments = [first for first in files.numbers(self.disk, files.SEGMENT) if first <= seq]
        if segments and seq < self.last_seq and files.name(seq + 1, files.SEGMENT) not in self.disk.names():
            self._split(segments[-1], seq + 1)
        for segment in segments:
            self._set_aside(files.name(segment, files.SEGMENT), "the base stands for it")
        for older, name in checkpoints.stored(self.disk):
            if older < seq:
                self._set_aside(name, "it precedes the base")

    def _split(self, segment: int, first_seq: int) -> None:
        data = self.disk.read(files.name(segment, files.SEGMENT))
        if (at := find_record(data, first_seq)) >= 0:
            head = BytesWriter()
            journal.write_segment(head, SEGMENT_MAGIC, files.FORMAT_VERSION, first_seq)
            self.disk.replace(files.name(first_seq, files.SEGMENT), head.getvalue() + data[at:])

    def _set_marks(self) -> None:
        self._keep(MARKS_FILE)
        recovery.set_marks(self.disk, self.last_seq)
        self.marks = read_only.stored_marks(self.home.journal)

    def _keep(self, name: str) -> None:
        if name in self.disk.names() and not (self.originals.root / name).exists():
            self.originals.create()
            with contextlib.closing(self.disk.open(name)) as file:
                self.originals.copy(file, name)

    def _set_aside(self, name: str, why: str) -> None:
        self.originals.create()
        if (self.originals.root / name).exists():
            self.disk.remove(name)
        else:
            self.disk.rename(name, f"{self.originals.root.name}/{name}")
        self.originals.sync()
        self.disk.sync()
        self.tell(f"set {name} aside: {why}")


def _newest(disk: Disk) -> Ledger:
    return checkpoints.newest(disk).ledger
