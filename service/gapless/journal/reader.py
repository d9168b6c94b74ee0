"""Reads records in order, checking each, while the engine may still be appending."""

from bisect import bisect_right
from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64, mypyc_attr
from xxhash import xxh3_64_digest

from gapless.domain.codecs import journal
from gapless.journal import files, packing
from gapless.journal.storage import Disk, File
from gapless.journal.writer import CHECKSUM_BYTES, SEGMENT_MAGIC

MIN_READ_BYTES: Final = 16_384
MAX_READ_BYTES: Final = 1 << 20
LANDMARK_BYTES: Final = 65_536
HANDOVER_BYTES: Final = 64 << 20
RECORD_OVERHEAD_BYTES: Final = 300


@final
@mypyc_attr(acyclic=True)
class Record:
    """One batch of commands, and its reports at data[reports_at:]."""

    def __init__(self, stored: bytes, segment: i64, offset: i64, scratch: BytesWriter) -> None:
        self.stored = stored  # without its checksum
        self.segment = segment
        self.offset = offset
        self.first_seq = journal.record_first_seq(stored, 0)
        self.last_seq = self.first_seq + journal.record_count(stored, 0) - 1
        self.data = stored
        self.reports_at = at = journal.RECORD_SIZE + journal.record_commands_size(stored, 0)
        if journal.record_is_packed(stored, 0):
            time_ns, zone = journal.record_time(stored, 0), journal.record_zone(stored, 0)
            self.data = packing.unpack_reports(stored, journal.RECORD_SIZE, at, time_ns, zone, scratch)
            self.reports_at = 0

    def end_offset(self) -> i64:
        return self.offset + len(self.stored) + CHECKSUM_BYTES

    def commands(self) -> bytes:
        kept = self.stored[journal.RECORD_SIZE : journal.RECORD_SIZE + journal.record_commands_size(self.stored, 0)]
        return packing.unpack_batch(kept, self.data) if journal.record_is_packed(self.stored, 0) else kept

    def reports(self) -> bytes:
        return self.data[self.reports_at :]

    def time_ns(self) -> i64:
        return journal.record_time(self.stored, 0)

    def zone(self) -> i64:
        return journal.record_zone(self.stored, 0)


@final
class Handover:
    """Committed records, on their way from one reader to another that is just behind it, and may be in a thread."""

    def __init__(self) -> None:
        self.records: dict[int, Record] = {}  # by first report
        self._size_bytes: i64 = 0  # of all since it was last empty

    def offer(self, record: Record) -> None:
        if len(self.records) == 0 or self._size_bytes > HANDOVER_BYTES:
            self.records, self._size_bytes = {}, 0
        self.records[record.first_seq] = record
        self._size_bytes += len(record.data) + len(record.stored) + RECORD_OVERHEAD_BYTES


@final
class Reader:
    """Call `seek` first. It remembers landmarks as it reads, so that later seeks are short."""

    def __init__(self, disk: Disk, landmarks: dict[int, list[tuple[int, int]]] | None = None) -> None:
        self.disk = disk
        self.landmarks = {} if landmarks is None else landmarks  # by segment: first report and offset of records
        self.file: File | None = None
        self.segment: i64 = 0
        self.offset: i64 = 0  # of the next record
        self.next_seq: i64 = 0
        self.next_landmark: i64 = 0
        self.buffer = b""
        self.buffer_offset: i64 = 0
        self.handover: Handover | None = None  # it takes from there what it can
        self.scratch: Final = BytesWriter()
        self.problem = ""  # why `next` found no record

    def seek(self, seq: i64) -> None:
        """Moves to the record that holds `seq`, or to one shortly before it."""
        segments = files.numbers(self.disk, files.SEGMENT)
        index = bisect_right(segments, int(seq)) - 1
        if index < 0:
            kept = f"starts at report {segments[0]}" if segments else "has no segments"
            raise files.PrunedError(f"report {seq} is not in {self.disk.path('')}, which {kept}")
        self._open(segments[index])
        landmarks = self.landmarks[self.segment]
        index = bisect_right(landmarks, (int(seq) + 1, 0)) - 1
        if self.offset and index >= 0:
            self.next_seq, self.offset = i64(landmarks[index][0]), i64(landmarks[index][1])

    def jump(self, segment: i64, offset: i64, first_seq: i64, size: i64) -> None:
        """Moves to a record whose place is known, and reads `size` bytes ahead."""
        if self.file is None or self.segment != segment:
            self._open(segment)
        assert self.file is not None
        self.offset, self.next_seq = offset, first_seq
        self.buffer, self.buffer_offset = self.file.read(offset, size), offset

    def resume(self, last_seq: i64) -> None:
        """Moves to the record that holds `last_seq`, or to the next one if that was pruned.

        So a journal that ends before that state is noticed.
        """
        segments = files.numbers(self.disk, files.SEGMENT)
        self.seek(last_seq + 1 if last_seq == 0 or segments[:1] == [int(last_seq) + 1] else last_seq)

    def next(self) -> Record | None:
        """The next record; None at the journal's end, or at damage. Compare with the marks to tell which."""
        record = None if self.handover is None else self.handover.records.pop(self.next_seq, None)
        if record is not None and record.segment == self.segment and record.offset == self.offset:
            self.offset, self.next_seq = record.end_offset(), record.last_seq + 1
            return record
        record = self._parse()
        if record is None and self.offset:
            # The buffer may be short, or older than the record.
            self._fill()
            record = self._parse()
        if record is None and self.next_seq != self.segment and self._has_segment(self.next_seq):
            self._open(self.next_seq)
            return self.next()
        return record

    def expect(self) -> Record:
        """The next record, which the caller knows was committed."""
        record = self.next()
        if record is None:
            raise self.damage()
        return record

    def damage(self) -> files.DamageError:
        path = self.disk.path(files.name(self.segment, files.SEGMENT))
        return files.DamageError(path, self.offset, f"{self.problem} where report {self.next_seq} should be")

    def close(self) -> None:
        if self.file is not None:
            self.file.close()
            self.file = None

    def _has_segment(self, first_seq: i64) -> bool:
        return files.name(first_seq, files.SEGMENT) in self.disk.names()

    def _open(self, segment: i64) -> None:
        name = files.name(segment, files.SEGMENT)
        self.close()
        self.file = file = self.disk.open(name)
        self.segment = segment
        self.next_seq = segment
        self.buffer = b""
        self.buffer_offset = 0
        self.offset = 0
        landmarks = self.landmarks.setdefault(segment, [])
        self.next_landmark = landmarks[-1][1] + LANDMARK_BYTES if landmarks else LANDMARK_BYTES
        head = file.read(0, journal.SEGMENT_SIZE)
        if (
            len(head) == journal.SEGMENT_SIZE
            and journal.segment_magic(head, 0) == SEGMENT_MAGIC
            and journal.segment_first_seq(head, 0) == segment
            and journal.segment_version(head, 0) > 0
        ):
            files.require_version(self.disk.path(name), journal.segment_version(head, 0))
            self.offset = journal.SEGMENT_SIZE

    def _fill(self) -> None:
        if self.file is None:
            return
        # Read twice what was last used: little when following the engine, and much when scanning.
        used = min(self.offset - self.buffer_offset, i64(len(self.buffer)))
        self.buffer = self.file.read(self.offset, min(max(2 * used, MIN_READ_BYTES), MAX_READ_BYTES))
        self.buffer_offset = self.offset
        if len(self.buffer) >= journal.RECORD_SIZE and journal.record_first_seq(self.buffer, 0) == self.next_seq:
            size = _stored_size(self.buffer, 0)
            if len(self.buffer) < size <= self.file.size() - self.offset:
                self.buffer = self.file.read(self.offset, size)

    def _parse(self) -> Record | None:
        buffer = self.buffer
        at = self.offset - self.buffer_offset
        size: i64 = len(buffer)
        if self.offset == 0:
            self.problem = "a bad segment header"
            return None
        if at + journal.RECORD_SIZE > size or journal.record_first_seq(buffer, at) != self.next_seq:
            self.problem = "no record"
            return None
        end = at + _stored_size(buffer, at)
        if end > size:
            self.problem = "a record cut short"
            return None
        stored = _checked(buffer, at, end)
        if stored is None:
            self.problem = "a wrong checksum"
            return None
        record = Record(stored, self.segment, self.offset, self.scratch)
        if self.offset >= self.next_landmark:
            self._note_landmark()
        self.offset += end - at
        self.next_seq = record.last_seq + 1
        return record

    def _note_landmark(self) -> None:
        landmarks = self.landmarks.setdefault(self.segment, [])
        if not landmarks or landmarks[-1][1] < self.offset:
            landmarks.append((int(self.next_seq), int(self.offset)))
        self.next_landmark = self.offset + LANDMARK_BYTES


def records_in(data: bytes, first_seq: i64) -> list[Record] | None:
    """Of records as they are stored, the first of which starts with that report. None if any is not whole."""
    records: list[Record] = []
    scratch = BytesWriter()
    at: i64 = 0
    while at < len(data):
        if at + journal.RECORD_SIZE > len(data) or journal.record_first_seq(data, at) != first_seq:
            return None
        end = at + _stored_size(data, at)
        stored = _checked(data, at, end)
        if stored is None:
            return None
        records.append(Record(stored, 0, at, scratch))
        at, first_seq = end, first_seq + journal.record_count(stored, 0)
    return records


def find_record(data: bytes, first_seq: i64) -> i64:
    """Where the whole record that starts with that report lies in a damaged segment; -1 if nowhere."""
    head = BytesWriter()
    journal.write_record(head, first_seq, 0, 0, 0, 0, 0)
    sign = head.getvalue().rstrip(b"\0")
    at: i64 = data.find(sign, journal.SEGMENT_SIZE)
    while 0 <= at <= len(data) - journal.RECORD_SIZE:
        end = at + _stored_size(data, at)
        if journal.record_first_seq(data, at) == first_seq and end <= len(data) and _checked(data, at, end):
            return at
        at = data.find(sign, at + 1)
    return -1


def _checked(data: bytes, at: i64, end: i64) -> bytes | None:
    """The record in data[at:end] without its checksum, if that is right."""
    stored = data[at : end - CHECKSUM_BYTES]
    return stored if xxh3_64_digest(stored) == data[end - CHECKSUM_BYTES : end] else None


def _stored_size(data: bytes, at: i64) -> i64:
    body = journal.record_commands_size(data, at) + journal.record_reports_size(data, at)
    return journal.RECORD_SIZE + body + CHECKSUM_BYTES
