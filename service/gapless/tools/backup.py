"""Copies an exchange, running or not, into a directory that can be started as a restore."""

import contextlib
import sqlite3
from pathlib import Path
from typing import NamedTuple

from gapless.config import home as homes
from gapless.config.home import Home
from gapless.domain.ledger import Ledger
from gapless.domain.states import Position
from gapless.errors import Refusal
from gapless.journal import (
    archive,
    backup_manifest,
    checkpoints,
    continuity,
    files,
    maintenance,
    read_only,
    recovery,
    run_state,
    storage,
    transfer_ids,
)
from gapless.journal.account_database import Database
from gapless.journal.disk import Directory, locked
from gapless.journal.reader import Record
from gapless.journal.scan import Progress, Scan, quietly
from gapless.journal.storage import Disk
from gapless.runtime.log import log
from gapless.tools import consistent_cut

FILE_SETTINGS = ("tls_certificate", "tls_key", "tls_authority", "etcd_ca", "etcd_certificate")
TRADES = "trades.db"
ELSEWHERE = "back up into a new directory"


class Copied(NamedTuple):
    first_seq: int
    last_seq: int
    size_bytes: int  # of segments


def back_up(home: Home, target: Path, progress: Progress = quietly) -> list[Copied]:
    """Returns what was copied of each partition. If interrupted, the last backup stays usable."""
    homes = home.each_partition()
    copies = [Directory(journal_in(target, each)) for each in homes]
    with contextlib.ExitStack() as stack:
        # Before the journal, so that they hold no trade that it lacks.
        stores = _freeze_trade_stores([*(each.feed for each in homes), home.path / "view"], stack)
        sightings = [continuity.sightings(each) for each in homes]
        sources = [stack.enter_context(read_only.reading_home(each, each.archive)) for each in homes]
        for source in sources:
            if source.is_replicated and not source.last_seq:
                raise Refusal(f"{source.journal} has nothing from the leader yet; try later, or on another host")
        _require_ours(home, target, copies)
        ledgers = [source.last_state(progress) for source in sources]
        for source, ledger, seen in zip(sources, ledgers, sightings, strict=True):
            read_only.require_current(source, ledger, seen)
        if len(homes) > 1:
            _end_together(homes, sources, ledgers, progress)
        for copy in copies:
            stack.enter_context(locked(copy, "engine"))
            _require_ours(home, target, copies)
            run_state.save(copy, run_state.RunState(shortened=True, backup=True))
        pairs = list(zip(sources, copies, strict=True))
        starts = [_shared_end(*pair, ledger) or _begin(*pair) for pair, ledger in zip(pairs, ledgers, strict=True)]
        # Read now, because a running archiver will soon replace them.
        newest = [_newest_checkpoint(source, copy) for source, copy in pairs]
        copied = [
            Copied(after_seq + 1, source.last_seq, _copy_segments(source, copy, after_seq, progress))
            for (source, copy), after_seq in zip(pairs, starts, strict=True)
        ]
        # After the journal, so that every account and key in it has its credential.
        _copy_credentials(home.accounts_database, target / home.accounts_database.relative_to(home.path))
        if len(homes) > 1:
            backup_manifest.save(target, [source.last_seq for source in sources])
        for (source, copy), checkpoint in zip(pairs, newest, strict=True):
            recovery.set_marks(copy, source.last_seq)
            if checkpoint is not None:
                maintenance.store_checkpoint(copy, *checkpoint)
        for path, store in stores.items():
            _copy_trade_store(store, target / path.relative_to(home.path))
        _claim_archives(homes, ledgers)
        _copy_files(home, target)
    return copied


def journal_in(backup: Path, home: Home) -> Path:
    return backup / home.journal.relative_to(home.path)


def is_backup(journal: Disk) -> bool:
    return run_state.load(journal).backup


def _end_together(
    homes: list[Home], sources: list[read_only.ReadOnlyJournal], ledgers: list[Ledger], progress: Progress
) -> None:
    fault = consistent_cut.extend(
        sources, ledgers, lambda seen: consistent_cut.ahead_of_first(seen) or consistent_cut.overdraft(seen), progress
    )
    if fault:
        raise Refusal(
            f"nothing was copied, as the partitions do not fit together: {fault}{consistent_cut.doubt(homes)}"
        )


def _require_ours(home: Home, target: Path, copies: list[Directory]) -> None:
    own = [each.journal.resolve() for each in home.each_partition()]
    if target.resolve() == home.path.resolve() or any(map(target.resolve().is_relative_to, own)):
        raise Refusal(f"{target} is the exchange itself; {ELSEWHERE}")
    if any((copy.root / run_state.NAME).exists() and not is_backup(copy) for copy in copies):
        raise Refusal(f"{target} has been started, so it has a history of its own now; {ELSEWHERE}")
    copy = copies[0]
    if not target.exists() or (copy.root.is_dir() and is_backup(copy)):
        return
    scaffolding = {"lost+found", copy.root.name, "engine.lock", f"{run_state.NAME}.draft"}
    for directory in (target, copy.root):
        if directory.exists() and {entry.name for entry in directory.iterdir()} - scaffolding:
            raise Refusal(f"{target} is neither empty nor a backup; {ELSEWHERE}")


def _shared_end(source: read_only.ReadOnlyJournal, copy: Directory, ledger: Ledger) -> int:
    """The copy's last report. The source must have the very same record, or the two are different histories."""
    segments = files.numbers(copy, files.SEGMENT)
    last_seq = recovery.stored_end(copy, copy.marks()) if segments else 0
    if not segments or last_seq < segments[0]:
        return 0
    if last_seq < source.first_seq():
        raise Refusal(f"the journal has been pruned past report {last_seq}, where the backup ends; {ELSEWHERE}")
    if last_seq > source.last_seq and source.is_replicated:
        raise Refusal(f"{copy.root.parent} has reports that this host has not yet; try later, or {ELSEWHERE}")
    if last_seq > source.last_seq or _record_of(source, last_seq).stored != _record_of(copy, last_seq).stored:
        raise Refusal(f"{copy.root.parent} holds another history: its report {last_seq} is not ours; {ELSEWHERE}")
    if len({start.identity for start in _terms_from(ledger, last_seq)}) > 1:
        raise Refusal(f"{copy.root.parent} holds another history: this exchange was restored or cut since; {ELSEWHERE}")
    return last_seq


def _terms_from(ledger: Ledger, seq: int) -> list[Position]:
    """The term that holds that report, and all later ones."""
    return ledger.terms[sum(start.seq <= seq for start in ledger.terms) - 1 :]


def _record_of(disk: Disk, seq: int) -> Record:
    with contextlib.closing(Scan(disk, seq - 1)) as scan:
        record = scan.next(seq)
    assert record is not None
    return record


def _begin(source: read_only.ReadOnlyJournal, copy: Directory) -> int:
    """A first backup leaves the archive out. Returns the report after which it starts."""
    for suffix in (files.CHECKPOINT, files.BASE, files.SEGMENT, transfer_ids.SUFFIX):
        for seq in files.numbers(copy, suffix):
            copy.remove(files.name(seq, suffix))
    ledger = checkpoints.origin(read_only.ReadOnlyJournal(source.journal))
    if ledger.seq:
        name = files.name(ledger.seq, files.BASE)
        copy.replace(name, source.read(name))
        transfer_ids.copy(source, copy)
    copy.marks()[storage.MARKS_VERSION] = files.FORMAT_VERSION  # so that a torn copy is not taken for damage
    copy.sync_marks()
    return ledger.seq


def _copy_segments(source: read_only.ReadOnlyJournal, copy: Directory, after_seq: int, progress: Progress) -> int:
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


def _newest_checkpoint(source: read_only.ReadOnlyJournal, copy: Directory) -> tuple[int, bytes] | None:
    copied = files.numbers(copy, files.CHECKPOINT)
    for seq, name in reversed(checkpoints.stored(source, (files.CHECKPOINT,))):
        if max(copied, default=0) < seq <= source.last_seq:
            with contextlib.suppress(FileNotFoundError):
                if checkpoints.is_whole(data := source.read(name)):
                    return seq, data
    return None


def _copy_credentials(source: Path, target: Path) -> None:
    """Copies only the credentials. The account service's checkpoint may be ahead of the copied journal."""
    if source.exists():
        Database(target).store_credentials(Database(source).credentials())


def _freeze_trade_stores(directories: list[Path], stack: contextlib.ExitStack) -> dict[Path, sqlite3.Connection]:
    """Once the journal is pruned, only these have the older candles. Each connection sees its store as it is now."""
    stores = {}
    for directory in directories:
        if (directory / TRADES).exists():
            try:
                store = stack.enter_context(contextlib.closing(sqlite3.connect(directory / TRADES)))
                store.execute("BEGIN")
                store.execute("SELECT count(*) FROM progress").fetchall()
                stores[directory] = store
            except sqlite3.Error as error:  # no reason to go without the journal
                log.warning("a store of trades is left out", path=str(directory / TRADES), cause=str(error))
    return stores


def _copy_trade_store(store: sqlite3.Connection, target: Path) -> None:
    directory, draft = Directory(target), f"{TRADES}.draft"
    directory.create()
    directory.replace(draft, b"")
    try:
        with contextlib.closing(sqlite3.connect(target / draft)) as copy:
            store.backup(copy)
    except sqlite3.Error as error:
        raise Refusal(f"cannot copy the store of trades to {target / draft}: {error}") from None
    directory.rename(draft, TRADES)
    directory.sync()


def _claim_archives(homes: list[Home], ledgers: list[Ledger]) -> None:
    """Marks the archives as ours, before a restored copy with the same settings can. They may not be mounted."""
    for home, ledger in zip(homes, ledgers, strict=True):
        if home.archive is not None and ledger.seq:
            with contextlib.suppress(OSError):
                archive.claim(home.archive, ledger)


def _copy_files(home: Home, target: Path) -> None:
    """The settings go last, so that a first backup cannot be started before it is complete."""
    sections = [getattr(home.settings, name) for name in home.settings.__struct_fields__]
    tls = [getattr(section, field, "") for section in sections for field in FILE_SETTINGS]
    secrets = (homes.SECRET_FILE, homes.OLD_SECRETS_FILE, homes.ADMIN_TOKEN_FILE, homes.READ_TOKEN_FILE)
    for name in (*tls, *secrets, homes.SETTINGS_FILE):
        if not Path(name).is_absolute() and ".." not in Path(name).parts and (home.path / name).is_file():
            directory = Directory((target / name).parent)
            directory.create()
            directory.replace(Path(name).name, (home.path / name).read_bytes())
