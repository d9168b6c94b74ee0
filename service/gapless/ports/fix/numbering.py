"""Keeps a session's two sequence numbers in the journal, and sends the messages that need a mark; see `marks`."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Final, final

from mypy_extensions import i64

from gapless.domain import commands, kinds
from gapless.domain.codecs import reports
from gapless.domain.keys import Stream
from gapless.entry.session import OPEN
from gapless.entry.throttle import FULL_DISK_SLOWDOWN
from gapless.ports.fix import marks
from gapless.ports.fix.acceptor import Logon
from gapless.ports.fix.executions import Executions
from gapless.ports.fix.marks import Anchor, Mark, PartitionMark
from gapless.ports.fix.pacing import Pace
from gapless.ports.fix.pages import Pages, Source
from gapless.ports.fix.relay import relayed
from gapless_protocol import codes
from gapless_protocol.fix.writer import Draft, LateDraft, Writer

LATE_DRAFT_BYTES: Final = 256  # a guess, until it is made
FULL_BATCH: Final = 64  # copies, beside which their mark is small
DAY_NS: Final = 86_400_000_000_000


def last_number(stream: Stream) -> i64:
    """Of the session's outgoing messages. `stream` is its own on partition 0."""
    return stream.earlier_sent + stream.sent


@final
class Numbering:
    """From one Logon on. The session's earlier commands must have been answered.

    `on_marked` takes the first number of a mark, before its messages are written.
    """

    def __init__(
        self,
        sources: list[Source],
        writer: Writer,
        executions: Executions,
        logon: Logon,
        utc_ns: i64,
        pace: Pace,
        on_marked: Callable[[int], None],
    ) -> None:
        home = sources[0]
        self.sources = sources
        self.writer = writer
        self.executions = executions
        self.on_marked = on_marked
        self.has_begun = False  # the first mark is reported
        self.drafts: deque[Draft | LateDraft] = deque()
        self.draft_bytes: i64 = 0
        self.is_marking = False
        self._pace = pace
        self._is_asked = False  # some draft answers the client
        self._unasked_due_ns: i64 = 0
        key = home.session.stream.key
        # A firm's key has its copies in its own stream, so it is numbered like one that trades.
        self._is_drop_copy = key is not None and key.read_only and not key.for_firm
        self._date: int = utc_ns // DAY_NS
        old = marks.decode(home.session.stream.mark) if len(home.session.stream.mark) else None
        is_new_day = old is not None and old.partitions[0].day != home.partition.ledger.day
        # Most engines start again at 1 each day without saying so.
        self._resets = (
            old is None or logon.resets or (logon.number == 1 and (is_new_day or old.logon_date != self._date))
        )
        last_had = [0] * len(sources) if old is None or self._resets else _last_had(sources, old)
        self.last_had: i64 = max(last_had)  # by any partition, before this Logon
        self.next_in: i64 = min(last_had) + 1  # the requests before are answered
        self.alone_in: i64 = 0  # the request that goes alone, until it is answered
        self._marked_in: i64 = 0
        self._candidate_in = self.next_in  # the next value of `next_in`, once the commands below are answered
        self._candidate_commands = [0] * len(sources)
        self._parts = [self._first_part(index, old, had) for index, had in enumerate(last_had)]
        self.ref_offsets = [part.ref_offset for part in self._parts]
        self.instruments = [part.instruments for part in self._parts]
        self.last_in: i64 = codes.FIRST_CARRIED_REF - 1 - max(self.ref_offsets)  # that gives a ref
        self._anchors: list[Anchor] = [(home.partition.ledger.seq, marks.UNCOUNTED)]
        if old is not None and not self._resets:
            today = (int(home.partition.ledger.day_first_seq), int(home.session.stream.earlier_sent))
            self._anchors = [*old.anchors, today][-marks.KEPT_ANCHORS :] if is_new_day else old.anchors[:-1]
        self.relays: list[Pages] = []
        for source, part in zip(sources, self._parts, strict=True):
            source.session.hears_account = self._is_drop_copy
            is_idle = source is home and not self._is_drop_copy
            after_seq = source.partition.ledger.seq if is_idle else part.through_seq
            self.relays.append(relayed(source, self._is_drop_copy, after_seq))
        self.has_relays = self._is_drop_copy or len(sources) > 1

    def add(self, draft: Draft | LateDraft) -> None:
        self.add_unasked(draft)
        self._is_asked = True

    def add_unasked(self, draft: Draft | LateDraft) -> None:
        """It may wait for others to share its mark."""
        self.drafts.append(draft)
        self.draft_bytes += len(draft.fields) + LATE_DRAFT_BYTES if isinstance(draft, Draft) else LATE_DRAFT_BYTES

    def is_idle(self) -> bool:
        return not self.is_marking and self.draft_bytes == 0

    def is_answered_elsewhere(self) -> bool:
        """Whether the further partitions have answered all that they were sent."""
        return all(source.session.in_flight == 0 and source.session.state == OPEN for source in self.sources[1:])

    def may_send_alone(self, number: i64) -> bool:
        """Asks for the mark that this takes, once the earlier requests are answered."""
        if self.alone_in != number and not self.is_marking and self._is_all_answered():
            self.alone_in = number
            self.instruments = [len(source.partition.ledger.instruments) for source in self.sources]
            self._mark(number, False, True)
        return self.alone_in == number and not self.is_marking

    def waits_for_alone(self, number: i64) -> bool:
        if number > self.alone_in and self._is_all_answered():
            self.alone_in, self.next_in = 0, number
        return 0 < self.alone_in < number

    def advance(self, next_in: i64, has_room: bool) -> None:
        """Sends a mark if messages wait for one. Reports wait in the journal unless the client `has_room`."""
        if self.is_marking:
            return
        takes_reports = self.has_relays and has_room and self.has_begun
        if self.draft_bytes or (takes_reports and any(relay.reports for relay in self.relays)):
            is_urgent = self._is_asked or (takes_reports and any(self._is_urgent(relay) for relay in self.relays))
            if is_urgent or self._take_turn():
                self._mark(next_in, takes_reports, True)
        if takes_reports:
            for relay in self.relays:
                relay.fetch()

    def save(self, next_in: i64, is_last: bool) -> None:
        """Journals how far requests are answered, so that the next Logon need not ask for them again."""
        if self.has_begun and self._answered_in(next_in) != self._marked_in and (is_last or self._take_turn()):
            self._mark(next_in, False, False)

    def _take_turn(self) -> bool:
        """For a mark that no request has paid for."""
        partition = self.sources[0].partition
        if partition.now_ns < self._unasked_due_ns:
            return False
        cost = FULL_DISK_SLOWDOWN if partition.ledger.backlog.is_disk_full else 1
        self._unasked_due_ns = self._pace.charge(cost, partition.now_ns)
        return True

    def _is_urgent(self, relay: Pages) -> bool:
        """Copies can wait, unless one is a fill. Else each void request would take a mark for each drop copy."""
        if not self._is_drop_copy:
            return len(relay.reports) > 0
        if len(relay.reports) >= FULL_BATCH:
            return True
        return any(reports.header_kind(report, 0) == kinds.EXECUTED for report in relay.reports)

    def _is_all_answered(self) -> bool:
        return self.sources[0].session.in_flight == 0 and self.is_answered_elsewhere()

    def _first_part(self, index: i64, old: Mark | None, last_had: int) -> PartitionMark:
        """The requests that the partition has had, on whatever day, get refs that count as used."""
        ledger, stream = self.sources[index].partition.ledger, self.sources[index].session.stream
        was = old.partitions[index] if old is not None and index < len(old.partitions) else None
        seq = int(ledger.seq) if was is None else was.through_seq
        instruments = was.instruments if was is not None and self.next_in <= self.last_had else len(ledger.instruments)
        return PartitionMark(ledger.day, stream.last_ref - last_had, stream.earlier_refs, seq, seq, 0, instruments)

    def _answered_in(self, next_in: i64) -> i64:
        """Partition 0 answers its own requests before the mark."""
        if self.is_answered_elsewhere():
            self.next_in = next_in
        elif all(
            source.session.state == OPEN and not source.partition.in_flight.is_unanswered(number)
            for source, number in zip(self.sources, self._candidate_commands, strict=True)
        ):
            self.next_in = max(self.next_in, self._candidate_in)
            self._candidate_in = next_in
            self._candidate_commands = [int(source.partition.outbox.last_number) for source in self.sources]
        return self.next_in

    def _mark(self, next_in: i64, takes_reports: bool, takes_drafts: bool) -> None:
        batches: list[list[bytes]] = []
        for part, relay, instruments in zip(self._parts, self.relays, self.instruments, strict=True):
            part.after_seq, part.instruments = part.through_seq, instruments
            batches.append(list(relay.reports) if takes_reports else [])
            part.relayed = len(batches[-1])
            if takes_reports or not relay.reports:
                relay.reports.clear()
                is_current = relay.is_complete() and relay.is_waiting()
                part.through_seq = relay.source.partition.ledger.seq if is_current else relay.through_seq
        drafts = list(self.drafts) if takes_drafts else []
        count = sum([len(batch) for batch in batches]) + len(drafts)
        partition, session = self.sources[0].partition, self.sources[0].session
        own = (int(partition.ledger.seq), marks.UNCOUNTED if self._resets else int(last_number(session.stream)))
        self._marked_in = self._answered_in(next_in)
        is_alone = self._marked_in == self.alone_in
        mark = Mark(self._marked_in, self._is_drop_copy, self._date, self._parts, [*self._anchors, own], is_alone)
        partition.in_flight.add(commands.numbering(session.route(), count, self._resets, marks.encode(mark)))
        partition.services.send_soon()
        self._resets = False
        if takes_drafts:
            self.drafts.clear()
            self.draft_bytes, self.is_marking, self._is_asked = 0, True, False
            partition.in_flight.when_answered(partial(self._on_marked, batches, drafts))

    def _on_marked(self, batches: list[list[bytes]], drafts: list[Draft | LateDraft], answer: bytes) -> None:
        home = self.sources[0]
        if home.session.state != OPEN or reports.header_kind(answer, 0) != kinds.NUMBERED:
            return
        self.is_marking, self.has_begun = False, True
        number = last_number(home.session.stream) - reports.numbered_count(answer, 0) + 1
        on_marked = self.on_marked
        on_marked(number)
        for index, batch in enumerate(batches):
            for report in batch:
                self.executions.write(self.writer, number, False, self.sources[index].session, report, 0)
                number += 1
        for draft in drafts:
            self.writer.write(draft if isinstance(draft, Draft) else draft(), number)
            number += 1


def _last_had(sources: list[Source], old: Mark) -> list[int]:
    """For each partition, the MsgSeqNum up to which it needs none of the client's requests."""
    numbers = [old.next_in - 1] * len(sources)
    for index, was in enumerate(old.partitions):
        stream = sources[index].session.stream
        ref = int(stream.earlier_refs + stream.last_ref) - was.earlier_refs  # a session ends with its day
        numbers[index] = max(numbers[index], ref - was.ref_offset)
    if old.is_alone and max(numbers) >= old.next_in:
        return [max(number, old.next_in) for number in numbers]
    return numbers
