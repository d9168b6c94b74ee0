"""Where each journal ends in a backup of several partitions. It is one file, so all ends change atomically."""

import contextlib
from pathlib import Path

import msgspec
from msgspec import Struct

from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.journal import files, recovery, run_state
from gapless.journal.disk import Directory
from gapless.journal.scan import Scan

NAME = "backup.json"


class Ends(Struct):
    last_seqs: list[int]  # by partition
    version: int = files.FORMAT_VERSION


def save(target: Path, last_seqs: list[int]) -> None:
    Directory(target).replace(NAME, msgspec.json.encode(Ends(last_seqs)))


def load(home: Home) -> int | None:
    """None unless this is such a backup, and has not been started."""
    path = home.path / NAME
    if not (path.exists() and home.journal.is_dir() and run_state.load(Directory(home.journal)).backup):
        return None
    try:
        ends = msgspec.json.decode(path.read_bytes(), type=Ends)
    except msgspec.DecodeError as error:
        raise Refusal(f"{path} is damaged ({error}); back up again, or delete it and run `gapless audit`") from None
    files.require_version(str(path), ends.version)
    return ends.last_seqs[home.partition] if home.partition < len(ends.last_seqs) else None


def trim(home: Home, disk: Directory) -> None:
    """Drops this partition's records from an interrupted backup, since other partitions may lack theirs."""
    if last_seq := load(home):
        with contextlib.closing(Scan(disk, last_seq - 1)) as scan:
            ((segment, end),) = scan.extents(last_seq).items()
        recovery.set_marks(disk, last_seq)
        recovery.cut(disk, segment, end)
