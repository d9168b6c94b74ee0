"""Brings an account's snapshot to the gateway's own place in the stream.

| the snapshot's sequence S                 | what happens                                               |
|-------------------------------------------|------------------------------------------------------------|
| is ours                                   | it is used as it is                                        |
| is older, and S + 1 is still buffered     | the update buffer is replayed onto it                      |
| is newer                                  | the login waits for the stream to reach S                  |
| is older than the update buffer           | the archiver sends the range; what comes meanwhile is kept |
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain import snapshot
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger, concerning, starts_day
from gapless.entry.services import UNREADABLE, Services
from gapless.entry.session import CLOSED, Attachment, Session
from gapless.runtime import histogram
from gapless_protocol import mold
from gapless_protocol.reorder import NEVER, Ring

LOAD_STEP_BYTES: Final = 131_072  # of a snapshot, before other clients get a turn


def bad_reply(error: Exception) -> str:
    return f"the account service's reply is bad: {error}"


@final
class UpdateBuffer:
    """The latest reports, whoever is logged in, and the logins that need those to come."""

    def __init__(self, ledger: Ledger, services: Services, size: i64) -> None:
        self.ledger: Final = ledger
        self.services = services
        self.ring: Final = Ring(size)
        self.start_seq = ledger.seq
        self.ahead: list[tuple[int, Session, Callable[[], None]]] = []
        self.wake_seq: i64 = NEVER  # the first at which one of `ahead` can go on
        self.resyncing: list[FastForward] = []
        self.replayed: i64 = 0
        self.resyncs: i64 = 0
        self.waits: i64 = 0
        self.snapshot_ages = histogram.sizes()

    def put(self, data: bytes, at: i64) -> None:
        self.ring.put(self.ledger.seq, data, at)
        if len(self.resyncing):
            for resync in self.resyncing:
                resync.keep(data, at)

    def wait_for(self, seq: i64, session: Session, then: Callable[[], None]) -> None:
        self.waits += 1
        self.ahead.append((int(seq), session, then))
        self.wake_seq = min(self.wake_seq, seq)

    def wake(self) -> None:
        last_seq = int(self.ledger.seq)
        due = [then for seq, _, then in self.ahead if seq <= last_seq]
        self.ahead = [entry for entry in self.ahead if entry[0] > last_seq]
        self.wake_seq = min([entry[0] for entry in self.ahead], default=NEVER)
        for then in due:
            then()

    def forget_closed(self) -> None:
        self.ahead = [entry for entry in self.ahead if entry[1].state != CLOSED]
        self.resyncing = [resync for resync in self.resyncing if resync.is_waiting()]


@final
class FastForward:
    """Loads a snapshot that is not ahead. `done` takes why that failed, or nothing."""

    def __init__(
        self, updates: UpdateBuffer, attachment: Attachment, seq: i64, state: bytes, done: Callable[[str], None]
    ) -> None:
        self.updates = updates
        self.ledger = updates.ledger
        self.attachment = attachment
        self.account = attachment.account
        self.seq = seq
        self.state = state
        self.done = done
        self.loaded_bytes: i64 = 0
        self.resync_seq: i64 = 0  # how far the archiver must take it
        self.backlog = BytesWriter()  # the account's reports after that

    def load(self) -> None:
        if not self.is_waiting():
            return
        try:
            at = snapshot.load_account_part(self.ledger, self.account, self.state, self.loaded_bytes, LOAD_STEP_BYTES)
        except snapshot.SnapshotError as error:
            self.done(bad_reply(error))
            return
        self.loaded_bytes = at
        updates, last_seq = self.updates, self.ledger.seq
        if at < len(self.state):
            updates.services.call_soon(self.load)
        elif self.seq >= max(updates.start_seq, last_seq - updates.ring.size):
            updates.replayed += last_seq - self.seq
            for seq in range(self.seq + 1, last_seq + 1):
                self._apply(updates.ring.chunk(seq), updates.ring.offset(seq))
            self.done("")
        else:
            updates.resyncs += 1
            cause = f"the snapshot is {last_seq - self.seq} reports old, and the update buffer lacks some"
            updates.services.log("snapshot resync", "", self.account.spec.name, cause)
            self.resync_seq = last_seq
            updates.resyncing.append(self)
            self.on_page(b"", self.seq)

    def keep(self, data: bytes, at: i64) -> None:
        """With this a resync has a fixed end, however fast the market moves meanwhile."""
        self.backlog.write(concerning(self.account.number, data, at, mold.block_end(data, at)))

    def is_waiting(self) -> bool:
        return not self.attachment.is_closed

    def on_page(self, blocks: bytes, through_seq: int) -> None:
        if not self.is_waiting():
            return
        self._apply_blocks(blocks)
        if through_seq < self.resync_seq:
            self.updates.services.fetch_account_page(self, self.account.number, through_seq, self.resync_seq)
        else:
            self._apply_blocks(self.backlog.getvalue())
            self.updates.resyncing.remove(self)
            self.done("")

    def on_unreadable(self) -> None:
        self.done(UNREADABLE)

    def _apply_blocks(self, blocks: bytes) -> None:
        at: i64 = 0
        while at < len(blocks):
            self._apply(blocks, at)
            at = mold.block_end(blocks, at)

    def _apply(self, data: bytes, at: i64) -> None:
        if reports.header_account(data, at) == self.account.number:
            self.ledger.apply_to_account(self.account, data, at)
        elif starts_day(data, at):
            self.account.start_day()
