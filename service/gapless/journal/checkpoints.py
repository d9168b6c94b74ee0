"""The ledger as of a record's end, so that a start need not read the whole journal."""

from collections.abc import Callable
from typing import NamedTuple

from librt.strings import BytesWriter
from xxhash import xxh3_64, xxh3_64_digest

from gapless.codecs import journal
from gapless.journal import files
from gapless.journal.storage import Disk
from gapless.journal.writer import CHECKSUM_BYTES
from gapless.ledger import snapshot
from gapless.ledger.ledger import Ledger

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


def read(disk: Disk, seq: int) -> Checkpoint | None:
    """None if it is damaged."""
    name = files.name(seq, files.CHECKPOINT)
    data = disk.read(name)
    if not data.startswith(MAGIC) or xxh3_64_digest(memoryview(data)[:-CHECKSUM_BYTES]) != data[-CHECKSUM_BYTES:]:
        return None
    files.require_version(disk.path(name), journal.checkpoint_version(data, 0))
    index_at = journal.CHECKPOINT_SIZE + journal.checkpoint_ledger_size(data, 0)
    ledger = snapshot.load(data[journal.CHECKPOINT_SIZE : index_at])
    return Checkpoint(ledger, data[index_at:-CHECKSUM_BYTES]) if ledger.seq == seq else None


def newest(disk: Disk, on_damaged: Callable[[str], None], at_most_seq: int | None = None) -> Checkpoint:
    """The newest whole checkpoint, or else the empty ledger that precedes report 1."""
    for seq in reversed(files.numbers(disk, files.CHECKPOINT)):
        if at_most_seq is None or seq <= at_most_seq:
            if checkpoint := read(disk, seq):
                return checkpoint
            on_damaged(disk.path(files.name(seq, files.CHECKPOINT)))
    return Checkpoint(Ledger(), b"")
