"""Copies an exchange, running or not, into a directory that can be started as a restore."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from gapless.accounts.database import Database
from gapless.config import home as homes
from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.journal import checkpoints, files, recovery, run_state, shelf, storage, upkeep
from gapless.journal.disk import Directory, locked
from gapless.journal.reader import Record
from gapless.journal.scan import Progress, Scan, quietly
from gapless.journal.storage import Disk

FILE_SETTINGS = ("tls_certificate", "tls_key", "tls_authority", "etcd_ca", "etcd_certificate")
ELSEWHERE = "back up into a new directory"


class Copied(NamedTuple):
    first_seq: int
    last_seq: int
    size_bytes: int  # of segments


def back_up(home: Home, target: Path, progress: Progress = quietly) -> Copied:
    """An interrupted backup leaves the last one usable, and the next one goes on from there."""
    if home.settings.partitions > 1:
        raise Refusal("the journals of several partitions cannot be copied as of one moment; stop it, and copy DIR")
    copy = Directory(target / home.journal.name)
    with shelf.reading(home.journal, home.archive) as source:
        _require_ours(home, target, copy)
        with locked(copy, "engine"):
            _require_ours(home, target, copy)
            run_state.save(copy, run_state.RunState(shortened=True, backup=True))
            after_seq = _shared_end(source, copy) or _begin(home, source, copy)
            # Read now, because a running archiver will soon replace it.
            checkpoint = _newest_checkpoint(source, copy)
            size_bytes = _copy_segments(source, copy, after_seq, progress)
            recovery.set_marks(copy, source.last_seq)
            if checkpoint is not None:
                upkeep.store_checkpoint(copy, *checkpoint)
            # After the journal, so that every account in it has its password.
            _copy_credentials(home.accounts_database, target / home.accounts_database.relative_to(home.path))
            _copy_files(home, target)
    return Copied(after_seq + 1, source.last_seq, size_bytes)


def is_backup(journal: Disk) -> bool:
    return run_state.load(journal).backup


def _require_ours(home: Home, target: Path, copy: Directory) -> None:
    if target.resolve() == home.path.resolve() or target.resolve().is_relative_to(home.journal.resolve()):
        raise Refusal(f"{target} is the exchange itself; {ELSEWHERE}")
    if not target.exists() or (copy.root.is_dir() and is_backup(copy)):
        return
    if (copy.root / run_state.NAME).exists():
        raise Refusal(f"{target} has been started, so it has a history of its own now; {ELSEWHERE}")
    scaffolding = {"lost+found", copy.root.name, "engine.lock", f"{run_state.NAME}.draft"}
    for directory in (target, copy.root):
        if directory.exists() and {entry.name for entry in directory.iterdir()} - scaffolding:
            raise Refusal(f"{target} is neither empty nor a backup; {ELSEWHERE}")


def _shared_end(source: shelf.Shelf, copy: Directory) -> int:
    """The copy's last report, provided that the source has the very same record, to the nanosecond."""
    segments = files.numbers(copy, files.SEGMENT)
    last_seq = recovery.stored_end(copy, copy.marks()) if segments else 0
    if not segments or last_seq < segments[0]:
        return 0
    if last_seq < source.first_seq():
        raise Refusal(f"the journal has been pruned past report {last_seq}, where the backup ends; {ELSEWHERE}")
    if last_seq > source.last_seq or _record_of(source, last_seq).data != _record_of(copy, last_seq).data:
        raise Refusal(f"{copy.root.parent} holds another history: its report {last_seq} is not ours; {ELSEWHERE}")
    return last_seq


def _record_of(disk: Disk, seq: int) -> Record:
    with contextlib.closing(Scan(disk, seq - 1)) as scan:
        record = scan.next(seq)
    assert record is not None
    return record


def _begin(home: Home, source: shelf.Shelf, copy: Directory) -> int:
    """A first backup leaves the archive out. Returns the report after which it starts."""
    for suffix in (files.CHECKPOINT, files.BASE, files.SEGMENT):
        for seq in files.numbers(copy, suffix):
            copy.remove(files.name(seq, suffix))
    ledger = checkpoints.origin(shelf.Shelf(home.journal))
    if ledger.seq:
        name = files.name(ledger.seq, files.BASE)
        copy.replace(name, source.read(name))
    copy.marks()[storage.MARKS_VERSION] = files.FORMAT_VERSION  # so that a torn copy is not taken for damage
    copy.sync_marks()
    return ledger.seq


def _copy_segments(source: shelf.Shelf, copy: Directory, after_seq: int, progress: Progress) -> int:
    """Only records whose checksums hold are copied, and none of the zeros that follow them."""
    size_bytes = 0
    segments = files.numbers(source, files.SEGMENT)
    with contextlib.closing(Scan(source, after_seq, progress)) as scan:
        for segment, following in zip(segments, [*segments[1:], source.last_seq + 1], strict=True):
            record = scan.next(last_seq := min(following - 1, source.last_seq))
            if record is None:
                continue
            name = files.name(segment, files.SEGMENT)
            start = record.offset if record.first_seq > segment and name in copy.names() else 0
            end = scan.reader.offset
            end = scan.extents(last_seq).get(segment, end)
            with contextlib.closing(source.open(name)) as file:
                copy.patch(file, name, start, end)
            copy.sync()
            size_bytes += end - start
    return size_bytes


def _newest_checkpoint(source: shelf.Shelf, copy: Directory) -> tuple[int, bytes] | None:
    copied = files.numbers(copy, files.CHECKPOINT)
    for seq, name in reversed(checkpoints.stored(source, (files.CHECKPOINT,))):
        if max(copied, default=0) < seq <= source.last_seq:
            with contextlib.suppress(FileNotFoundError):
                if checkpoints.is_whole(data := source.read(name)):
                    return seq, data
    return None


def _copy_credentials(source: Path, target: Path) -> None:
    """The service's own checkpoint stays behind: it may be ahead of the copied journal."""
    if source.exists():
        Database(target).store_credentials(Database(source).credentials())


def _copy_files(home: Home, target: Path) -> None:
    """The settings go last, so that a first backup cannot be started before it is complete."""
    sections = [getattr(home.settings, name) for name in home.settings.__struct_fields__]
    tls = [getattr(section, field, "") for section in sections for field in FILE_SETTINGS]
    for name in (*tls, homes.SECRET_FILE, homes.ADMIN_TOKEN_FILE, homes.READ_TOKEN_FILE, homes.SETTINGS_FILE):
        if not Path(name).is_absolute() and ".." not in Path(name).parts and (home.path / name).is_file():
            directory = Directory((target / name).parent)
            directory.create()
            directory.replace(Path(name).name, (home.path / name).read_bytes())
