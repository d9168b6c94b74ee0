"""A source's commands: numbered, and kept until answered so that they can be sent again."""

from collections import deque
from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from gapless.domain import commands, kinds
from gapless.domain.codecs import commands as layout
from gapless_protocol import mold


@final
class Outbox:
    """The first command is the source's Joined. Nothing may follow until that is answered."""

    def __init__(self, source: i64) -> None:
        self.source = source
        self.out: Final = BytesWriter()
        self.last_number: i64 = 0
        self.taken_number: i64 = 0
        self.answered_number: i64 = 0
        self.stale_number: i64 = 0  # orders up to this command have waited too long to enter a book
        self.unanswered: deque[tuple[int, bytes]] = deque()  # each batch with its last number

    def in_flight(self) -> i64:
        return self.last_number - self.answered_number

    def is_second_join(self, number: i64) -> bool:
        """A join whose answer was slow is sent again, and runs again if the source was retired meanwhile."""
        return number == 1 and self.answered_number == 1

    def begin(self, kind: i64, account: i64, size: i64) -> i64:
        """Numbers a command and writes its header. The caller writes its body to `out`."""
        self._count()
        commands.begin(self.out, kind, account, size)
        return self.last_number

    def add(self, command: bytes) -> i64:
        self._count()
        self.out.write(command)
        return self.last_number

    def take(self) -> bytes:
        """Like `hand_over`, but keeps the batch so that it can be sent again."""
        batch = self.hand_over()
        if len(batch):
            self._forget_answered()
            self.unanswered.append((int(self.last_number), batch))
        return batch

    def hand_over(self) -> bytes:
        """The commands added since the last call, as one batch; empty if there are none."""
        if self.last_number == self.taken_number:
            return b""
        batch = self.out.getvalue()
        self.out.truncate(0)
        self.taken_number = self.last_number
        return batch

    def batches_to_resend(self) -> list[bytes]:
        self._forget_answered()
        return [self._with_stale_marked(batch) for _, batch in self.unanswered]

    def _with_stale_marked(self, batch: bytes) -> bytes:
        """Safe whether or not the engine got the first copy, since it skips the commands that it has run."""
        number = layout.batch_first_number(batch, 0)
        at: i64 = layout.BATCH_SIZE
        out = BytesWriter()
        out.write(batch[:at])
        while at < len(batch) and number <= self.stale_number:
            start, at = at, mold.block_end(batch, at)
            if kinds.carries_order(layout.header_kind(batch, start)):
                out.write(commands.marked_header(batch, start, kinds.STALE))
                start += layout.HEADER_SIZE
            out.write(batch[start:at])
            number += 1
        return out.getvalue() + batch[at:]

    def _count(self) -> None:
        if self.last_number == self.taken_number:
            layout.write_batch(self.out, self.source, self.last_number + 1)
        self.last_number += 1

    def _forget_answered(self) -> None:
        while self.unanswered and self.unanswered[0][0] <= self.answered_number:
            self.unanswered.popleft()
