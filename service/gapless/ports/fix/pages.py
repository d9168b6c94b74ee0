"""Reads a session's reports on one partition from the archiver, a page at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Final, final

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.codecs import reports
from gapless.entry.partition import Partition
from gapless.entry.services import UNREADABLE
from gapless.entry.session import OPEN, Session
from gapless_protocol import mold

MAX_HELD_REPORTS: Final = 8_192
WAIT: Final = b""  # in place of a report that has not come yet

Filter = Callable[[bytes, int], bool]  # takes the data and where a report starts


@final
class Source:
    """A FIX session on one partition. `wake` asks for a flush of its connection."""

    def __init__(self, partition: Partition, session: Session, wake: Callable[[], None]) -> None:
        self.partition = partition
        self.session = session
        self.wake = wake

    def is_own(self, data: bytes, at: i64) -> bool:
        """Whether the report counts among the session's messages of the day."""
        kind = reports.header_kind(data, at)
        is_counted = kinds.is_for_client(kind) or kinds.is_aside(kind) or kind == kinds.NUMBERED
        return is_counted and reports.header_stream(data, at) == self.session.route()


@final
class Pages:
    """`reports` are the wanted ones up to `through_seq` that nobody has taken. `stream` is a key's or an account's."""

    def __init__(self, source: Source, stream: i64, after_seq: i64, is_wanted: Filter) -> None:
        self.source = source
        self.stream = stream
        self.is_wanted = is_wanted
        self.reports: deque[bytes] = deque()
        self.through_seq = after_seq
        self.last_seq = source.partition.ledger.seq
        self.is_fetching = False
        self.has_hole = False  # some reports were pruned, or cannot be read

    def hear(self, data: bytes, at: i64) -> None:
        """Takes the partition's latest report. One that cannot be kept now is fetched later."""
        is_wanted = self.is_wanted
        if is_wanted(data, at):
            seq = self.source.partition.ledger.seq
            if self.is_complete() and len(self.reports) < MAX_HELD_REPORTS:
                self.reports.append(data[at : mold.block_end(data, at)])
                self.through_seq = seq
            self.last_seq = seq
            self.source.wake()

    def is_complete(self) -> bool:
        return self.through_seq >= self.last_seq

    def fetch(self) -> None:
        """Asks for the next page, if it is time."""
        if not self.is_fetching and not self.is_complete() and not self.reports:
            self.is_fetching = True
            self.source.partition.services.fetch_account_page(self, self.stream, self.through_seq, self.last_seq)

    def each(self) -> Iterator[bytes]:
        """The reports up to the first hole. After a WAIT, go on once woken."""
        while not self.has_hole and (self.reports or not self.is_complete()):
            self.fetch()
            yield self.reports.popleft() if self.reports else WAIT

    def is_waiting(self) -> bool:
        return self.source.session.state == OPEN

    def on_page(self, blocks: bytes, through_seq: int) -> None:
        is_wanted = self.is_wanted
        at: i64 = 0
        while at < len(blocks):
            end = mold.block_end(blocks, at)
            if is_wanted(blocks, at):
                self.reports.append(blocks[at:end])
            at = end
        self.through_seq, self.is_fetching = through_seq, False
        self.source.wake()

    def on_unreadable(self) -> None:
        partition, session = self.source.partition, self.source.session
        partition.services.log("reports skipped", session.peer, session.username, UNREADABLE)
        today_seq = min(partition.ledger.day_first_seq, self.last_seq)
        self.has_hole = True
        self.on_page(b"", today_seq if self.through_seq < today_seq else self.last_seq)


@final
class Located:
    """Asks where in today's journal a session's message is."""

    def __init__(self, source: Source, message: i64) -> None:
        ledger = source.partition.ledger
        self.source = source
        self.is_done = False
        self.after_seq = ledger.day_first_seq
        self.sent: i64 = 0  # of the day's messages, by then
        source.partition.services.locate(self, source.session.route(), ledger.session, message, self._on_located)

    def is_waiting(self) -> bool:
        return self.source.session.state == OPEN

    def on_page(self, blocks: bytes, through_seq: int) -> None:
        pass

    def on_unreadable(self) -> None:
        self._on_located(self.after_seq, 0)

    def _on_located(self, after_seq: int, sent: int) -> None:
        self.after_seq, self.sent, self.is_done = after_seq, sent, True
        self.source.wake()
