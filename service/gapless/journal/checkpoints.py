"""The ledger as of a record's end, so that a start need not read the whole journal."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from librt.strings import BytesWriter
from xxhash import xxh3_64, xxh3_64_digest

from gapless.domain import snapshot
from gapless.domain.codecs import journal
from gapless.domain.ledger import Ledger
from gapless.journal import files
from gapless.journal.storage import Disk
from gapless.journal.writer import CHECKSUM_BYTES

MAGIC = b"GAPLCHKP"


class Checkpoint(NamedTuple):
    ledger: Ledger
    account_index: bytes


def encode(ledger: Ledger, index: bytes) -> bytes:
    state = snapshot.dump(ledger)
    head = BytesWriter()
    journal.write_checkpoint(head, MAGIC, files.FORMAT_VERSION, len(state))
    parts = [head.getvalue(), state, index]
    checksum = xxh3_64()
    for part in parts:
        checksum.update(part)
    return b"".join([*parts, checksum.digest()])


def stored(disk: Disk, suffixes: tuple[str, ...] = (files.BASE, files.CHECKPOINT)) -> list[tuple[int, str]]:
    """The last report and the file name of each, oldest first."""
    return sorted((seq, files.name(seq, suffix)) for suffix in suffixes for seq in files.numbers(disk, suffix))


def is_whole(data: bytes) -> bool:
    return data.startswith(MAGIC) and xxh3_64_digest(memoryview(data)[:-CHECKSUM_BYTES]) == data[-CHECKSUM_BYTES:]


def read(disk: Disk, seq: int, suffix: str = files.CHECKPOINT) -> Checkpoint | None:
    """None if it is damaged."""
    return _load(disk, seq, files.name(seq, suffix))


def base_index(disk: Disk, seq: int) -> bytes:
    """The account index of that base, without the cost of its ledger. Empty if it is missing or damaged."""
    name = files.name(seq, files.BASE)
    data = disk.read(name) if name in disk.names() else b""
    return data[_index_at(data) : -CHECKSUM_BYTES] if is_whole(data) else b""


def each(
    disk: Disk, entries: Iterable[tuple[int, str]], on_damaged: Callable[[str], None] = lambda path: None
) -> Iterator[Checkpoint]:
    """Yields the undamaged checkpoints among those that `stored` listed."""
    for seq, name in entries:
        try:
            checkpoint = _load(disk, seq, name)
        except FileNotFoundError:
            continue  # a running archiver has written a newer one
        if checkpoint is None:
            on_damaged(disk.path(name))
        else:
            yield checkpoint


def newest(
    disk: Disk, on_damaged: Callable[[str], None] = lambda path: None, at_most_seq: int | None = None
) -> Checkpoint:
    """The newest whole checkpoint, or else the empty ledger that precedes report 1."""
    entries = [entry for entry in reversed(stored(disk)) if at_most_seq is None or entry[0] <= at_most_seq]
    return next(each(disk, entries, on_damaged), Checkpoint(Ledger(), b""))


def first_stored(disk: Disk) -> int:
    """The first report in a segment, or with no segments the one that comes next."""
    return min(files.numbers(disk, files.SEGMENT), default=max(files.numbers(disk, files.BASE), default=0) + 1)


def origin(disk: Disk) -> Ledger:
    """The ledger just before the oldest stored report."""
    if first_stored(disk) == 1:
        return Ledger()
    for base in each(disk, _usable_bases(disk)):
        return base.ledger
    raise _no_base(disk)


def whole_base(disk: Disk) -> tuple[int, bytes]:
    """The last report and the file of `origin`, for a journal that does not start at report 1."""
    for seq, name in _usable_bases(disk):
        if is_whole(data := disk.read(name)):
            return seq, data
    raise _no_base(disk)


def _usable_bases(disk: Disk) -> list[tuple[int, str]]:
    first_seq = first_stored(disk)
    return [entry for entry in stored(disk, (files.BASE,)) if entry[0] >= first_seq - 1]


def _no_base(disk: Disk) -> files.PrunedError:
    return files.PrunedError(
        f"{disk.path('')} starts at report {first_stored(disk)}, and no whole {files.BASE} file stands for the "
        f"reports before it; {files.REPAIR_HINT}"
    )


def _index_at(data: bytes) -> int:
    return journal.CHECKPOINT_SIZE + journal.checkpoint_ledger_size(data, 0)


def _load(disk: Disk, seq: int, name: str) -> Checkpoint | None:
    data = disk.read(name)
    if not is_whole(data):
        return None
    files.require_version(disk.path(name), journal.checkpoint_version(data, 0))
    index_at = _index_at(data)
    ledger = snapshot.load(data[journal.CHECKPOINT_SIZE : index_at])
    return Checkpoint(ledger, data[index_at:-CHECKSUM_BYTES]) if ledger.seq == seq else None
