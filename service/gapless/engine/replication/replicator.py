"""The leader's side of replication: sends the journal to the standby, and holds reports back until it has them."""

from collections import deque
from collections.abc import Callable

from xxhash import xxh3_64_digest

from gapless.domain.states import Position
from gapless.engine.disk_space import Room
from gapless.engine.replication import messages, records
from gapless.engine.sequencer import Sequencer
from gapless.journal import checkpoints, files, storage, transfer_ids
from gapless.journal.reader import Reader
from gapless.journal.storage import Disk

PAGE_BYTES = 1 << 20

Send = Callable[[messages.Message], None]


class Replicator:
    """Once a standby has caught up, reports wait for it, until etcd is known to have dropped it."""

    def __init__(self, sequencer: Sequencer, release: Callable[[bytes, int], None], may_go_alone: bool) -> None:
        self.released_seq: int = sequencer.writer.committed_seq
        self.standby = ""  # its name, while it is connected
        self.stored_seq = 0
        self._standby_room: Room | None = None
        self.is_live = False  # it has caught up, and gets each batch as it is made
        self.must_wait = not may_go_alone
        self._sequencer = sequencer
        self._writer = sequencer.writer
        self._release = release
        self._may_go_alone = may_go_alone
        self._send: Send = lambda message: None
        self._reader: Reader | None = None
        self._electable: set[str] = set()  # the standbys that etcd names, or that a delayed write may yet name
        self._waiting: deque[tuple[int, bytes]] = deque()
        self._writer.marks[storage.COMMITTED] = self.released_seq  # a new leader has no standby to wait for

    def is_in_sync(self) -> bool:
        """Whether etcd may name the standby."""
        return self.is_live and self.stored_seq >= self.released_seq

    def is_drained(self) -> bool:
        return not self._waiting and self.stored_seq == self._writer.appended_seq == self._writer.committed_seq

    def released_position(self) -> Position:
        head = self._sequencer.ledger.position()
        return Position(head.identity, head.partition, head.term, self.released_seq)

    def journal(self) -> records.Journal:
        self._hold(self._sequencer.end_sync())  # the standby may have those reports already
        return records.Journal(self._sequencer.ledger.terms, self._writer.committed_seq)

    def standby_room(self) -> Room | None:
        """One that is still catching up holds nothing back, so its disk does not count."""
        return self._standby_room if self.is_live else None

    def is_out_of_room(self) -> bool:
        return self._writer.is_out_of_room

    def commit(self) -> None:
        if self._sequencer.stopped or self._sequencer.awaits_sync():
            return
        self._hold(self._sequencer.end_sync())  # so that all that is sent below is written below
        if not self._writer.make_room():
            return
        # Sent before our own sync, so that the two disks work at once.
        if self.is_live and self._writer.appended:
            self._send(messages.Records(b"".join(self._writer.appended), self._writer.appended_seq, self.released_seq))
        self._hold(self._sequencer.commit())

    def pulse(self, vouched: int) -> None:
        if self.is_live:
            self._send(messages.Records(b"", 0, self.released_seq, vouched))

    def on_follow(self, follow: messages.Follow, send: Send) -> bool:
        """Returns whether that engine is the standby now."""
        if self.standby:
            send(messages.Declined(f"{self.standby} is the standby already", is_spare=True))
            return False
        shared_seq = records.shared_seq(follow, self.journal())
        if shared_seq is None:
            send(messages.Declined("this journal is of another exchange; move it away to follow the leader"))
            return False
        if shared_seq < follow.last_seq:
            send(messages.Cut(shared_seq))
            return False
        # Its journal was wiped or restored. While etcd still names it, a partial copy could get it elected.
        if follow.name in self._electable and shared_seq < self.released_seq:
            send(messages.Declined("etcd has yet to record that this engine is behind"))
            return False
        self.standby, self._send, self.stored_seq = follow.name, send, 0
        self._reader = Reader(self._writer.disk)
        first_seq = shared_seq + 1
        if shared_seq == 0 or first_seq < files.numbers(self._writer.disk, files.SEGMENT)[0]:
            seed = self._seed()
            first_seq = seed.first_seq
            send(seed)
        self._reader.seek(first_seq)
        while self._reader.next_seq < first_seq:
            self._reader.expect()
        self._send_page(self._reader)
        return True

    def on_stored(self, last_seq: int, room: Room | None = None) -> None:
        self.stored_seq, self._standby_room = last_seq, room
        if self._reader is not None:
            self._hold(self._sequencer.end_sync())  # or its reports would be neither in a page nor sent live
            self._send_page(self._reader)
        self._release_safe()

    def on_standby_lost(self) -> None:
        """Reports keep waiting, because the standby may be taking over."""
        self.standby, self.is_live, self._send = "", False, lambda message: None
        self._close_reader()

    def on_recorded(self, standby: str) -> None:
        """etcd names this standby, or none, and no write of ours can still change that."""
        self._electable = {standby, self.standby if self.is_live else ""} - {""}
        if self._may_go_alone and not self._electable:
            self.must_wait = False
        self._release_safe()

    def _hold(self, committed_reports: bytes) -> None:
        if committed_reports:
            self._waiting.append((self._writer.committed_seq, committed_reports))
            self._release_safe()

    def _release_safe(self) -> None:
        # This standby's confirmation is not enough while the one before it could still be elected.
        if not self._electable <= {self.standby}:
            return
        while self._waiting and (not self.must_wait or self._waiting[0][0] <= self.stored_seq):
            self.released_seq, reports = self._waiting.popleft()
            self._writer.marks[storage.COMMITTED] = self.released_seq
            self._release(reports, self.released_seq)

    def _seed(self) -> messages.Seed:
        """The newest checkpoint, and records from the start of the day, which clients may ask for again."""
        disk = self._writer.disk
        segments = files.numbers(disk, files.SEGMENT)
        if transfer_ids.has_forgotten(self._sequencer.ledger):
            return whole_seed(disk)
        for seq, name in reversed(checkpoints.stored(disk)):
            if checkpoints.is_whole(data := disk.read(name)):
                needed_seq = min(seq, self._sequencer.ledger.day_first_seq)
                return messages.Seed(max((s for s in segments if s <= needed_seq), default=segments[0]), seq, data)
        return messages.Seed(1, 0, b"")

    def _send_page(self, reader: Reader) -> None:
        parts: list[bytes] = []
        size = 0
        while reader.next_seq <= self._writer.committed_seq and size < PAGE_BYTES:
            data = reader.expect().stored
            parts += (data, xxh3_64_digest(data))
            size += len(data)
        self._send(messages.Records(b"".join(parts), reader.next_seq - 1, self.released_seq, messages.NOT_VOUCHED))
        if reader.next_seq > self._writer.committed_seq:
            self._close_reader()
            self.is_live = self.must_wait = True
            self._electable.add(self.standby)

    def _close_reader(self) -> None:
        if self._reader is not None:
            self._reader.close()
            self._reader = None


def whole_seed(disk: Disk) -> messages.Seed:
    """All that is stored. A later checkpoint would leave the standby without the ids of the oldest transfers."""
    first_seq = files.numbers(disk, files.SEGMENT)[0]
    if first_seq == 1:
        return messages.Seed(1, 0, b"")
    seq, base = checkpoints.whole_base(disk)
    numbers = files.numbers(disk, transfer_ids.SUFFIX)
    return messages.Seed(first_seq, seq, base, {n: disk.read(files.name(n, transfer_ids.SUFFIX)) for n in numbers})
