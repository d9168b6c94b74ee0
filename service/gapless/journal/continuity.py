"""Notices a journal that is missing, or is an older copy, by what the exchange's other stores have seen of it.

Only a restore, a cut or a power failure may take reports back, and the journal records each of those.
"""

import contextlib
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from gapless.config.home import Home
from gapless.domain import snapshot
from gapless.domain.ledger import Ledger
from gapless.domain.states import Position
from gapless.errors import Refusal
from gapless.journal import checkpoints, files, run_state
from gapless.journal.account_database import Database
from gapless.journal.disk import Directory

LOSS_MEMO = "last loss"  # the last term that began by giving up reports
REMEDY = (
    "mount or put back the right journal, or restore a backup. To give up the missing reports, "
    "run `gapless repair DIR --accept-loss` (in a cluster, `gapless promote DIR --accept-loss`)"
)


class Sighting(NamedTuple):
    """A position that the journal once had, and the file that says so."""

    position: Position
    path: str
    was_synced: bool = False  # so that no power failure can have lost it


class _PositionFile(Struct):
    position: Position
    version: int = files.FORMAT_VERSION


def is_accounted_for(ledger: Ledger, seen: Position) -> bool:
    """Whether the position is part of this history, or a later term gave it up on purpose."""
    loss_term = int(ledger.memos.get(LOSS_MEMO, "0"))
    return ledger.includes(seen) or any(
        start.term > seen.term or (start.term == seen.term and start.identity != seen.identity)
        for before, start in pairwise([*ledger.terms[:1], *ledger.terms])
        if start.term == loss_term or start.identity != before.identity
    )


def require_current(ledger: Ledger, state: run_state.RunState, boot_id: str, sightings: Iterable[Sighting]) -> None:
    """Refuses a journal that lacks what another store has seen. A backup or a cut one passes, as it starts frozen."""
    for seen in sightings:
        is_excused = state.shortened or (state.lost_power(boot_id) and not seen.was_synced)
        if not is_excused and not is_accounted_for(ledger, seen.position):
            raise Refusal(
                f"the journal is an older copy, or another exchange's: it ends at report {ledger.seq} and lacks "
                f"report {seen.position.seq} of term {seen.position.term}, which {seen.path} has seen; {REMEDY}"
            )


def require_present(home: Home) -> None:
    """Refuses an empty journal in a directory that has been used. It creates nothing."""
    disk = Directory(home.journal)
    if home.settings.cluster.etcd or (
        home.journal.is_dir()
        and (files.numbers(disk, files.SEGMENT) or checkpoints.stored(disk) or run_state.load(disk).shortened)
    ):
        return
    paths = [seen.path for seen in sightings(home)]
    if not paths and home.partition == 0:  # any other partition may be new
        with contextlib.suppress(Refusal):
            if Database(home.accounts_database, read_only=True).credentials():
                paths = [str(home.accounts_database)]
    if paths:
        raise Refusal(
            f"the journal {home.journal} is missing or empty, but {paths[0]} shows that this exchange has run; "
            "mount the journal or put it back, or restore a backup. For a new exchange, use a new directory"
        )


def sightings(home: Home) -> list[Sighting]:
    """The positions that other stores have seen. Empty in a cluster, where etcd keeps a stale engine from leading."""
    if home.settings.cluster.etcd:
        return []
    own, accounts = engine_file(home), accounts_file(home)
    seen = [Sighting(load(own), str(own), was_synced=True), Sighting(load(accounts), str(accounts))]
    if not own.exists():  # as after release 0.1.0. Checkpoints tell too, but take longer to read
        with contextlib.suppress(Refusal):
            if state := Database(home.accounts_database, read_only=True).checkpoint(home.partition):
                seen.append(Sighting(snapshot.load(state).position(), str(home.accounts_database)))
        if home.feed.is_dir():
            ledger = checkpoints.newest(Directory(home.feed)).ledger
            seen.append(Sighting(ledger.position(), str(home.feed)))
    return [each for each in seen if each.position.seq]


def engine_file(home: Home) -> Path:
    """The engine's position file. It is outside the partition's directory, which may be the volume that is lost."""
    return home.path / f"position-{home.partition}.json"


def accounts_file(home: Home) -> Path:
    return home.accounts_database.with_name(engine_file(home).name)


def save(path: Path, position: Position, durable: bool = True) -> None:
    data = msgspec.json.encode(_PositionFile(position))
    if durable:
        Directory(path.parent).replace(path.name, data)
    else:
        draft = path.with_suffix(".draft")
        draft.write_bytes(data)
        draft.replace(path)


def load(path: Path) -> Position:
    """The empty position if there is no file, or a power failure tore it."""
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_PositionFile)
    except (FileNotFoundError, msgspec.DecodeError):
        return Position()
    files.require_version(str(path), stored.version)
    return stored.position
