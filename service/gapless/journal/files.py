"""The names and versions of the journal's files, and the refusal that damage causes."""

from typing import Final

from gapless.domain.limits import JOURNAL_VERSION
from gapless.errors import Refusal
from gapless.journal.storage import Disk

FORMAT_VERSION: Final = JOURNAL_VERSION
SEGMENT: Final = ".segment"  # named after its first report
CHECKPOINT: Final = ".checkpoint"  # named after its last report
BASE: Final = ".base"  # a checkpoint that stands for the segments that were pruned
SPARE: Final = "spare"  # the next segment, ready to be renamed
RECOVERY: Final = "recovery"  # the lock that an engine holds until the journal is fit to be served
REPAIR_HINT: Final = "run `gapless repair` to mend it from a backup, or to see what cutting it would lose"


class DamageError(Refusal):
    def __init__(self, path: str, offset: int, problem: str) -> None:
        super().__init__(f"the journal is damaged in {path} at offset {offset}: {problem}; {REPAIR_HINT}")
        self.path = path
        self.offset = offset
        self.problem = problem


class PrunedError(Refusal):
    pass


def name(seq: int, suffix: str) -> str:
    return f"{seq:020}{suffix}"


def numbers(disk: Disk, suffix: str) -> list[int]:
    """The sequence numbers in the names of the files of one kind, in order."""
    stems = [entry.removesuffix(suffix) for entry in disk.names() if entry.endswith(suffix)]
    return sorted(int(stem) for stem in stems if len(stem) == 20 and stem.isdecimal())


def require_version(path: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise Refusal(f"{path} has format {version} and this release reads {FORMAT_VERSION}; upgrade gapless")
