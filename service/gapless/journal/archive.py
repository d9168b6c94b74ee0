"""Which directory holds a journal's pruned segments.

A restored copy inherits the original's `archiver.archive`, but its history differs. So an archive names the stream
identity that owns it, and any other history uses a directory beside it, such as /cold/venue-K3ZQ.
"""

import glob
from pathlib import Path

import msgspec
from msgspec import Struct

from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.journal import files
from gapless.journal.disk import Directory

OWNER_FILE = "owner.json"


class _Owner(Struct):
    identity: str
    version: int = files.FORMAT_VERSION


def directory_for(archive: Path, ledger: Ledger) -> Path:
    """Where this history's segments go."""
    identity = ledger.position().identity
    if (archive / OWNER_FILE).exists():
        try:
            is_ours = msgspec.json.decode((archive / OWNER_FILE).read_bytes(), type=_Owner).identity == identity
        except msgspec.DecodeError as error:
            raise Refusal(f"{archive / OWNER_FILE} is damaged ({error}); delete it") from None
    else:
        is_empty = not archive.is_dir() or not files.numbers(Directory(archive), files.SEGMENT)
        is_ours = is_empty or len(_identities(ledger)) == 1
    return archive if is_ours else _beside(archive, identity)


def claim(archive: Path, ledger: Ledger) -> Directory:
    directory = Directory(directory_for(archive, ledger))
    directory.create()
    if OWNER_FILE not in directory.names():
        directory.replace(OWNER_FILE, msgspec.json.encode(_Owner(ledger.position().identity)))
    return directory


def is_shared(archive: Path) -> bool:
    """Whether another history has had to use a directory beside this archive."""
    return bool(glob.glob(glob.escape(str(_beside(archive, "\n"))).replace("\n", "????")))


def directories_of(archive: Path, ledger: Ledger) -> list[Path]:
    """Where this history's segments may be, the newest first."""
    return [*(_beside(archive, identity) for identity in reversed(_identities(ledger))), archive]


def _identities(ledger: Ledger) -> list[str]:
    return list(dict.fromkeys(start.identity for start in ledger.terms))


def _beside(archive: Path, identity: str) -> Path:
    archive = archive.resolve()
    if archive.is_mount():  # what lies beside it is another disk
        return archive / f"stream-{identity}"
    if archive.name.startswith("partition-"):
        return _beside(archive.parent, identity) / archive.name
    return archive.with_name(f"{archive.name}-{identity}")
