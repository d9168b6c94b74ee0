"""Gives the journal's pages back to the kernel once they are synced and read.

Otherwise an engine that does not bypass the cache must wait while the kernel finds and clears pages for it.
"""

import contextlib
import os
from collections import deque
from typing import NamedTuple

from gapless.journal import files
from gapless.journal.disk import Directory
from gapless.journal.file_io import PlainFile
from gapless.journal.reader import Reader
from gapless.runtime import host

KEPT_BYTES = 16 << 20  # for re-requests, the standby and the admin API
STEP_BYTES = 1 << 20


class Place(NamedTuple):
    segment: int
    offset: int
    last_seq: int
    read_bytes: int  # since the start, roughly


class Evictor:
    """Drops pages from the cache, some way behind a reader that follows the engine."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._places = deque([Place(reader.segment, reader.offset, reader.next_seq - 1, 0)])
        self._evicted_segment: int = reader.segment

    def due(self, synced_seq: int) -> tuple[int, Place] | None:
        """The first segment to evict, and where to stop. Unsynced pages must stay."""
        reader, places = self._reader, self._places
        last = places[-1]
        if reader.segment != last.segment or reader.offset - last.offset >= STEP_BYTES:
            advance = reader.offset - (last.offset if reader.segment == last.segment else 0)
            places.append(Place(reader.segment, reader.offset, reader.next_seq - 1, last.read_bytes + advance))
        end = None
        while places[-1].read_bytes - places[0].read_bytes >= KEPT_BYTES and places[0].last_seq <= synced_seq:
            end = places.popleft()
        if end is None:
            return None
        first_segment, self._evicted_segment = self._evicted_segment, end.segment
        return first_segment, end


def evict(disk: Directory, first_segment: int, end: Place) -> None:
    for segment in files.numbers(disk, files.SEGMENT):
        if first_segment <= segment <= end.segment:
            path = disk.root / files.name(segment, files.SEGMENT)
            with contextlib.suppress(FileNotFoundError), contextlib.closing(PlainFile(path, os.O_RDONLY)) as file:
                host.drop_cached(file.descriptor, end.offset if segment == end.segment else file.size())
