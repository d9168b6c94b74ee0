"""What the journal needs of a disk. Nothing is safe from power loss until its `sync` returns."""

from typing import Final, Protocol

# Indexes into the marks
MARKS_VERSION: Final = 0
COMMITTED: Final = 1  # the last report that is as safe as `ack` says; nothing may read past it
SYNCED: Final = 2  # the last report known to be on the disk; after power loss it may understate
SYNC_FAILED: Final = 3  # set when a background sync fails; no later one can be trusted until recovery
LEADING: Final = 4  # set once an engine of a cluster has been elected
RUNNING_SOURCE: Final = 5  # for a while after each start: the running command, so that a crash can be blamed on it
RUNNING_NUMBER: Final = 6  # 0 between batches
DOUBTED: Final = 7  # in a cluster, if not 0: the first report that recovery committed and no leader has confirmed
CONTRADICTED: Final = 8  # set by the archiver: another role has seen reports that this journal lacks for no reason
# The admin API has no port for metrics. It counts its refusals here by HTTP status, and the engine serves the counts.
ADMIN_REFUSALS: Final = {status: 32 + at for at, status in enumerate((400, 401, 403, 404, 409, 413, 503, 504))}
MARK_COUNT: Final = 64  # with room for more


class File(Protocol):
    def read(self, offset: int, size: int) -> bytes: ...
    def write(self, offset: int, data: bytes) -> None: ...
    def size(self) -> int: ...
    def truncate(self, size: int) -> None: ...
    def sync(self) -> None: ...
    def close(self) -> None: ...


class Syncer(Protocol):
    """Syncs a file while its caller goes on. Each `start` is followed by one `finish`."""

    def start(self, file: File) -> None: ...
    def is_done(self) -> bool: ...
    def finish(self) -> None:
        """Waits for the sync, and raises its error."""


class Marks(Protocol):
    """Integers that the engine and the archiver share. They start as zeros."""

    def __getitem__(self, index: int, /) -> int: ...
    def __setitem__(self, index: int, value: int, /) -> None: ...


class Disk(Protocol):
    """One directory."""

    def names(self) -> list[str]: ...
    def path(self, name: str) -> str: ...
    def open(self, name: str, writable: bool = False) -> File: ...
    def open_to_append(self, name: str, mapped: bool) -> File:
        """A file of zeros, to be written in order. Unless it is mapped, others may see nothing before a sync."""

    def allocate(self, name: str, size: int, zero_fill: bool) -> None:
        """Makes a synced file of zeros. Once they are really written, a later sync has no metadata to write."""

    def read(self, name: str) -> bytes: ...
    def replace(self, name: str, data: bytes) -> None:
        """Writes a whole file, atomically and durably."""

    def rename(self, old: str, new: str) -> None: ...
    def remove(self, name: str) -> None: ...
    def sync(self) -> None:
        """Makes renames and removals durable."""

    def marks(self) -> Marks: ...
    def sync_marks(self) -> None: ...
