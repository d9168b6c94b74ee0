"""One audit of a journal, on any disk."""

import contextlib
from typing import NamedTuple

from xxhash import xxh3_128_digest

from gapless.domain import snapshot
from gapless.domain.ledger import InvariantError, Ledger
from gapless.engine.executor import FencedError
from gapless.errors import Refusal
from gapless.journal import checkpoints, files, storage
from gapless.journal.scan import Progress, Scan, quietly
from gapless.journal.storage import Disk
from gapless.tools.audit.checks import Checker, check_state


class AuditError(Refusal):
    pass


class CheckpointError(AuditError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} differs from what the reports add up to; `gapless repair` sets it aside")
        self.path = path


class Findings(NamedTuple):
    ledger: Ledger  # as of the last report
    first_seq: int
    commands: int
    trades: int
    open_orders: int
    checkpoints: int  # how many were compared and found right
    damaged_checkpoints: list[str]
    older_commands: int  # that could not be matched again, because an earlier release ran them


def audit(disk: Disk, rematch: bool = False, progress: Progress = quietly) -> Findings:
    """Reads up to the commit mark, and writes nothing. Raises a Refusal that names the first fault."""
    last_seq = disk.marks()[storage.COMMITTED]
    ledger = checkpoints.origin(disk)
    first_seq = ledger.seq + 1
    damaged: list[str] = []
    # All are read now, because a running archiver will soon have replaced them.
    stops = [
        (seq, name, _digest(checkpoint.ledger))
        for seq, name in checkpoints.stored(disk)
        if first_seq <= seq <= last_seq
        for checkpoint in checkpoints.each(disk, [(seq, name)], damaged.append)
    ]
    checker = Checker(ledger, rematch)
    with contextlib.closing(Scan(disk, ledger.seq, progress)) as scan:
        try:
            for seq, name, digest in stops:
                scan.visit(checker, seq)
                if _digest(ledger) != digest:
                    raise CheckpointError(disk.path(name))
            scan.visit(checker, last_seq)
            checker.adjustments.compare_busts(disk)
            open_orders = check_state(ledger)
        except (InvariantError, FencedError, LookupError, ValueError) as error:
            record = scan.record
            where = (
                f" ({disk.path(files.name(record.segment, files.SEGMENT))}, offset {record.offset})" if record else ""
            )
            raise AuditError(f"report {checker.seq}{where} is wrong: {error}") from error
    return Findings(
        ledger, first_seq, checker.commands, checker.trades, open_orders, len(stops), damaged, checker.older_commands
    )


def _digest(ledger: Ledger) -> bytes:
    return xxh3_128_digest(snapshot.dump(ledger))
