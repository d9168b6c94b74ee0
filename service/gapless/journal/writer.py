"""Appends records. The first failure of a commit is final: nothing is acknowledged after it."""

import errno
from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64
from xxhash import xxh3_64_digest

from gapless.domain.codecs import journal
from gapless.errors import Refusal
from gapless.journal import files, packing, storage
from gapless.journal.storage import Disk, File, Syncer

SEGMENT_MAGIC: Final = b"GAPLSEGM"
CHECKSUM_BYTES: Final = 8
IS_PACKED: Final = 1 << 31
PAGE_BYTES: Final = 4_096
LARGE_PART_BYTES: Final = 32_768  # from this size, a separate write costs less than a copy
TOUCH_MARGIN_BYTES: Final = 512
SMALLEST_SEGMENT_BYTES: Final = 16_384
NEW_SEGMENT: Final = "segment.draft"


@final
class Writer:
    """With `durable`, a commit syncs. Without, it copies into the mapped segment and the archiver syncs."""

    def __init__(
        self, disk: Disk, last_seq: i64, segment_bytes: i64, durable: bool, marks_commits: bool = True
    ) -> None:
        self.disk = disk
        self.marks = disk.marks()
        self.segment_bytes = segment_bytes
        self.durable = durable
        self.committed_seq = last_seq
        self.written_seq = last_seq
        self.appended_seq = last_seq
        self.appended: list[bytes] = []
        self.head = BytesWriter()
        self.packed_commands = BytesWriter()
        self.packed_reports = BytesWriter()
        self.file: File | None = None
        self.offset: i64 = 0
        self.capacity: i64 = 0
        self.written_bytes: i64 = 0
        self.inline_segments: i64 = 0  # made here because no spare was ready
        self.failure = ""
        self.is_out_of_room = False  # the last try to make a segment found the disk full
        self.marks_commits = marks_commits  # in a cluster, the commit mark waits for the standby

    def append(self, commands: bytes, reports: bytes, count: i64, time_ns: i64, zone: i64) -> None:
        self.head.truncate(0)
        self.packed_commands.truncate(0)
        self.packed_reports.truncate(0)
        flag: i64 = 0
        if packing.pack(commands, reports, time_ns, zone, self.packed_commands, self.packed_reports):
            commands, reports, flag = self.packed_commands.getvalue(), self.packed_reports.getvalue(), IS_PACKED
        journal.write_record(self.head, self.appended_seq + 1, count, time_ns, zone, len(commands) | flag, len(reports))
        record = b"".join([self.head.getvalue(), commands, reports])
        self.appended.append(record)
        self.appended.append(xxh3_64_digest(record))
        self.appended_seq += count

    def append_stored(self, records: bytes, last_seq: i64) -> None:
        """Records as another journal stores them."""
        self.appended.append(records)
        self.appended_seq = last_seq

    def make_room(self) -> bool:
        """For what was appended, with no sync under way. If the disk is full it returns False: try again later."""
        size = self._appended_bytes()
        if self.offset + size > self.capacity and not self.failure:
            self.is_out_of_room = False
            try:
                self._roll(size)
            except OSError as error:
                if not self.is_out_of_room:
                    raise self._fail(error) from None
                return False
        return True

    def drop_appended(self) -> None:
        self.appended.clear()
        self.appended_seq = self.written_seq
        self.is_out_of_room = False

    def commit(self, force_sync: bool = False) -> None:
        """Returns once what was appended is as safe as promised."""
        try:
            file = self._write()
            if self.durable or force_sync:
                file.sync()
        except OSError as error:
            raise self._fail(error) from None
        self._confirm(self.durable or force_sync)

    def begin_commit(self, syncer: Syncer) -> None:
        """More may be appended, but nothing committed, until `end_commit`."""
        try:
            syncer.start(self._write())
        except OSError as error:
            raise self._fail(error) from None

    def end_commit(self, syncer: Syncer) -> None:
        if self.failure:
            raise Refusal(self.failure)
        try:
            syncer.finish()
        except OSError as error:
            raise self._fail(error) from None
        self._confirm(True)

    def touch_ahead(self) -> None:
        """Takes the mapped segment's next page fault now, between orders, so that no order waits for it."""
        page = (self.offset + TOUCH_MARGIN_BYTES) // PAGE_BYTES * PAGE_BYTES
        if not self.durable and self.file is not None and self.offset <= page < self.capacity:
            self.file.write(page, b"\0")

    def _appended_bytes(self) -> i64:
        size: i64 = 0
        for part in self.appended:
            size += len(part)
        return size

    def _write(self) -> File:
        if self.failure:
            raise Refusal(self.failure)
        size = self._appended_bytes()
        file = self.file
        if file is None or self.offset + size > self.capacity:
            file = self._roll(size)
        if not self.durable and self.marks[storage.SYNC_FAILED]:
            raise OSError(errno.EIO, "a sync behind the engine failed")
        small: list[bytes] = []
        for part in self.appended:
            if len(part) < LARGE_PART_BYTES:
                small.append(part)
            else:
                self._put(file, b"".join(small))
                self._put(file, part)
                small.clear()
        self._put(file, b"".join(small))
        self.appended.clear()
        self.written_bytes += size
        self.written_seq = self.appended_seq
        return file

    def _put(self, file: File, data: bytes) -> None:
        if len(data):
            file.write(self.offset, data)
            self.offset += len(data)

    def _confirm(self, is_synced: bool) -> None:
        self.committed_seq = self.written_seq
        if is_synced:
            self.marks[storage.SYNCED] = self.written_seq
        if self.marks_commits:
            self.marks[storage.COMMITTED] = self.written_seq

    def _fail(self, error: OSError) -> Refusal:
        self.failure = (
            f"cannot write the journal in {self.disk.path('')}: {error.strerror}. Nothing after report "
            f"{self.committed_seq} was acknowledged; free some space or mend the disk, then start again"
        )
        return Refusal(self.failure)

    def _allocate(self, size: i64, least: i64) -> None:
        """A nearly full disk gets a shorter segment, so that the engine can still start and take cancels."""
        try:
            self.disk.allocate(NEW_SEGMENT, size, self.durable and self.file is None)
        except OSError as error:
            if error.errno != errno.ENOSPC or size <= least:
                self.is_out_of_room = error.errno == errno.ENOSPC
                raise
            self._allocate(max(size // 4, least), least)

    def _roll(self, needed: i64) -> File:
        first_seq = self.committed_seq + 1
        size = max(self.segment_bytes, journal.SEGMENT_SIZE + needed)
        if size == self.segment_bytes and files.SPARE in self.disk.names():
            self.disk.rename(files.SPARE, NEW_SEGMENT)
        else:
            self._allocate(size, max(journal.SEGMENT_SIZE + needed, SMALLEST_SEGMENT_BYTES))
            self.inline_segments += 0 if self.file is None else 1
        name = files.name(first_seq, files.SEGMENT)
        self.disk.rename(NEW_SEGMENT, name)
        self.disk.sync()
        if self.file is not None:
            self.file.close()
        self.file = file = self.disk.open_to_append(name, not self.durable)
        head = BytesWriter()
        journal.write_segment(head, SEGMENT_MAGIC, files.FORMAT_VERSION, first_seq)
        file.write(0, head.getvalue())
        self.offset = journal.SEGMENT_SIZE
        self.capacity = file.size()
        # A spare from a run with smaller segments may be too short; it is left without records.
        return file if self.offset + needed <= self.capacity else self._roll(needed)
