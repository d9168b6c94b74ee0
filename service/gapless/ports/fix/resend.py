"""Answers a ResendRequest from the journal. Messages that no report made are filled as gaps."""

from collections.abc import Iterator
from typing import final

from mypy_extensions import i64

from gapless.domain import kinds
from gapless.domain.codecs import reports
from gapless.ports.fix import marks
from gapless.ports.fix.executions import Executions, has_message
from gapless.ports.fix.pages import WAIT, Located, Pages, Source
from gapless.ports.fix.relay import relayed
from gapless_protocol.fix.writer import Writer


@final
class Resend:
    def __init__(self, sources: list[Source], writer: Writer, executions: Executions, first: i64, last: i64) -> None:
        self.sources = sources
        self.writer = writer
        self.executions = executions
        self.unsent = first  # the first number that is neither sent again nor filled
        self.last = last
        self.number: i64 = 0  # of the last message that was read
        self.relays: dict[int, Iterator[bytes]] = {}  # by partition
        self.is_drop_copy = False

    def steps(self) -> Iterator[bool]:
        """Yields whenever it waits for the archiver."""
        home = self.sources[0]
        stream = home.session.stream
        if self.unsent <= stream.earlier_sent:
            anchors = marks.decode(stream.mark).anchors
            after_seq, number = next((each for each in reversed(anchors) if each[1] < self.unsent), anchors[0])
            yield from self._read(after_seq, number)
        if max(self.number, stream.earlier_sent) < self.last:  # the earlier days were not needed, or are pruned
            located = Located(home, max(self.unsent - stream.earlier_sent, 1))
            while not located.is_done:
                yield True
            yield from self._read(located.after_seq, stream.earlier_sent + located.sent)
        if self.unsent <= self.last:
            self.writer.fill_gap(self.unsent, self.last + 1)

    def _read(self, after_seq: int, number: int) -> Iterator[bool]:
        home = self.sources[0]
        self.number = number
        self.relays.clear()
        for report in Pages(home, home.session.route(), after_seq, home.is_own).each():
            if report == WAIT:
                yield True
            elif reports.header_kind(report, 0) == kinds.NUMBERED:
                yield from self._read_mark(report)
            else:
                self._write(home, report)
            if self.number >= self.last:
                return

    def _read_mark(self, report: bytes) -> Iterator[bool]:
        if reports.numbered_resets(report, 0) and self.number < marks.UNCOUNTED // 2:
            self.number = 0
        last: int = self.number + reports.numbered_count(report, 0)
        if last >= self.unsent:
            mark = marks.decode(reports.numbered_mark(report, 0))
            if mark.is_drop_copy != self.is_drop_copy:
                self.is_drop_copy = mark.is_drop_copy
                self.relays.clear()
            for index, part in enumerate(mark.partitions):
                if part.relayed:
                    yield from self._read_relayed(index, part)
        self.number = last

    def _read_relayed(self, index: int, part: marks.PartitionMark) -> Iterator[bool]:
        """Each mark takes up where the one before it stopped, so one reader serves them all."""
        source = self.sources[index]
        last: int = self.number + part.relayed
        if index not in self.relays:
            self.relays[index] = relayed(source, self.is_drop_copy, part.after_seq).each()
        while self.number < min(last, self.last):
            report = next(self.relays[index], None)
            if report is None:
                del self.relays[index]
                break
            if report == WAIT:
                yield True
            else:
                self._write(source, report)
        self.number = last

    def _write(self, source: Source, report: bytes) -> None:
        self.number += 1
        if self.unsent <= self.number <= self.last and has_message(reports.header_kind(report, 0)):
            if self.unsent < self.number:
                self.writer.fill_gap(self.unsent, self.number)
            self.executions.write(self.writer, self.number, True, source.session, report, 0)
            self.unsent = self.number + 1
            source.partition.replayed_messages += 1
