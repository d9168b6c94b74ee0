"""The ids of transfers that have left both the ledger's memory and the journal, so that none is ever paid twice.

Every id is in an ids file, in the ledger of the journal's base, or in a segment after that base. Pruning keeps it so.
Such a file exists only once a venue has pruned more than REMEMBERED_TRANSFERS transfers.
"""

import contextlib
import hashlib
from collections import OrderedDict
from collections.abc import Iterator
from typing import Final

from xxhash import xxh3_64_digest

from gapless.domain import limits, states
from gapless.domain.codecs import journal, reports
from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.journal import checkpoints, files
from gapless.journal.scan import Progress, Scan, Visitor
from gapless.journal.storage import Disk
from gapless.journal.writer import CHECKSUM_BYTES
from gapless_protocol import mold

SUFFIX: Final = ".ids"  # named after the last report that was folded to make it
MAGIC: Final = b"GAPLIDS\x01"  # ends in the version
ID_BYTES: Final = 16
ENTRY_BYTES: Final = 24
FILE_BYTES: Final = 1 << 22  # a file is written once it has this much

Entry = tuple[bytes, bytes]  # digests of an id, and of its transfer's content


def id_digest(transfer_id: str) -> bytes:
    return hashlib.blake2b(transfer_id.encode(), digest_size=ID_BYTES).digest()


def content(account: int, asset: int, amount: int) -> bytes:
    return xxh3_64_digest(f"{account} {asset} {amount}".encode())


def has_forgotten(ledger: Ledger) -> bool:
    return len(ledger.transfers) >= limits.REMEMBERED_TRANSFERS


def names(disk: Disk) -> list[str]:
    return [files.name(seq, SUFFIX) for seq in files.numbers(disk, SUFFIX)]


def copy(source: Disk, target: Disk) -> None:
    """Goes with any copy of the base."""
    for name in names(source):
        target.replace(name, source.read(name))


def fold_and_keep(source: Disk, ledger: Ledger, last_seq: int, target: Disk, progress: Progress) -> None:
    """Folds as far as `last_seq`, and stores the ids that the ledger forgets on the way."""
    # The ledger is emptied after each stage, which is too short to fill it, so that it forgets nothing unseen.
    kept, ledger.transfers = ledger.transfers, OrderedDict()
    forgotten = bytearray()
    with contextlib.closing(Scan(source, ledger.seq, progress)) as scan:
        while ledger.seq < last_seq:
            scan.visit(Visitor(ledger), min(ledger.seq + limits.REMEMBERED_TRANSFERS // 4, last_seq))
            kept.update(ledger.transfers)
            ledger.transfers.clear()
            while len(kept) > limits.REMEMBERED_TRANSFERS:
                transfer_id, transfer = kept.popitem(last=False)
                forgotten += id_digest(transfer_id) + content(*transfer)
            if len(forgotten) >= FILE_BYTES or (forgotten and ledger.seq == last_seq):
                target.replace(files.name(ledger.seq, SUFFIX), MAGIC + forgotten + xxh3_64_digest(forgotten))
                forgotten.clear()
    ledger.transfers = kept


def before(disk: Disk) -> Iterator[Entry]:
    """At least every transfer that precedes the first stored segment."""
    for name in names(disk):
        entries = _entries(disk, name)
        for at in range(0, len(entries), ENTRY_BYTES):
            yield entries[at : at + ID_BYTES], entries[at + ID_BYTES : at + ENTRY_BYTES]
    for transfer_id, transfer in _in_base(disk):
        yield id_digest(transfer_id), content(*transfer)


def _in_base(disk: Disk) -> Iterator[tuple[str, tuple[int, int, int]]]:
    """Without loading its ledger, which would keep other threads waiting."""
    data = checkpoints.whole_base(disk)[1]
    at = journal.CHECKPOINT_SIZE
    while at < journal.CHECKPOINT_SIZE + journal.checkpoint_ledger_size(data, 0):
        state = states.decode(data[at + reports.HEADER_SIZE : mold.block_end(data, at)])
        if isinstance(state, states.AccountState):  # accounts come last
            return
        if isinstance(state, states.TransfersState):
            yield from state.transfers
        at = mold.block_end(data, at)


def _entries(disk: Disk, name: str) -> bytes:
    data = disk.read(name)
    entries = data[len(MAGIC) : -CHECKSUM_BYTES]
    if not data.startswith(MAGIC) or xxh3_64_digest(entries) != data[-CHECKSUM_BYTES:]:
        raise Refusal(f"{disk.path(name)} is damaged, or from a later release; put back its copy from a backup")
    return entries
