"""The account service's SQLite file: credentials, and a checkpoint of its ledger.

Version 2 has the tables of version 1. Its credentials may also be those of keys, and web keys' are encrypted secrets.
Part 0 of a checkpoint is its checksum, and from version 2 the numbers of its first part and of the one after its last.
"""

import contextlib
import sqlite3
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

from xxhash import xxh3_64_digest

from gapless.errors import Refusal
from gapless.rpc.accounts import Credential

VERSION = 2
PART_BYTES = 4 << 20
CHECKSUM_BYTES = 8
SPAN = struct.Struct(">QQ")
BUSY_TIMEOUT_S = 60
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS credentials (name TEXT PRIMARY KEY, hash TEXT NOT NULL, changed_ns INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS checkpoint (
    partition_number INTEGER, part INTEGER, data BLOB NOT NULL, PRIMARY KEY (partition_number, part)
);
PRAGMA user_version = {VERSION};
COMMIT;
"""
READ_HEAD = "SELECT data FROM checkpoint WHERE partition_number = ? AND part = 0"
NEXT_PART = "SELECT coalesce(max(part), 0) + 1 FROM checkpoint WHERE partition_number = ?"
STORE_PART = "INSERT OR REPLACE INTO checkpoint VALUES (?, ?, ?)"
KEEP_PARTS = "DELETE FROM checkpoint WHERE partition_number = ? AND part > 0 AND (part < ? OR part >= ?)"
STORE_IF_NEWER = """
INSERT INTO credentials VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE
SET hash = excluded.hash, changed_ns = excluded.changed_ns
WHERE (excluded.changed_ns, excluded.hash) > (changed_ns, hash)
"""


class Database:
    """Each call opens its own connection, so any thread may call."""

    def __init__(self, path: Path, read_only: bool = False) -> None:
        self._path = path
        self._uri = path.absolute().as_uri() + ("?immutable=1&mode=ro" if read_only else "")
        if read_only:
            return
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with self._transaction() as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version == 0:
                connection.executescript(SCHEMA)
            elif version < VERSION:
                connection.execute(f"PRAGMA user_version = {VERSION}")
            elif version > VERSION:
                raise Refusal(f"{path} has format {version} and this release reads {VERSION}; upgrade gapless")

    def credentials(self) -> dict[str, Credential]:
        with self._transaction() as connection:
            rows = connection.execute("SELECT name, changed_ns, hash FROM credentials")
            return {name: Credential(changed_ns, stored) for name, changed_ns, stored in rows}

    def store_credentials(self, credentials: Mapping[str, Credential]) -> None:
        """Stores each credential, unless a newer one is already there."""
        rows = [(name, credential.hash, credential.changed_ns) for name, credential in credentials.items()]
        with self._transaction() as connection:
            connection.executemany(STORE_IF_NEWER, rows)

    def checkpoint(self, partition: int) -> bytes:
        """Empty if there is none, or it is damaged."""
        with self._transaction() as connection:
            query = "SELECT part, data FROM checkpoint WHERE partition_number = ? ORDER BY part"
            parts = dict(connection.execute(query, [partition]))
        head = parts.pop(0, b"")
        span = _span(head)
        state = b"".join(data for part, data in parts.items() if part in span)
        return state if head[:CHECKSUM_BYTES] == xxh3_64_digest(state) else b""

    def store_checkpoint(self, partition: int, state: bytes) -> None:
        """Commits part by part, or the engine's syncs would wait behind ours. The old one holds until the last."""
        parts = [memoryview(state)[at : at + PART_BYTES] for at in range(0, len(state), PART_BYTES)]
        with self._transaction() as connection:
            connection.execute("PRAGMA secure_delete = FAST")  # else it writes zeros over the old one
            head = next((data for (data,) in connection.execute(READ_HEAD, [partition])), b"")
            old = _span(head) if head else range(0)
            connection.execute(KEEP_PARTS, [partition, old.start, old.stop])  # a run that was cut short leaves others
            first = connection.execute(NEXT_PART, [partition]).fetchone()[0]
            if len(head) == CHECKSUM_BYTES:
                connection.execute(STORE_PART, [partition, 0, head + SPAN.pack(1, first)])
            for part, data in enumerate(parts, first):
                if part > first:
                    connection.commit()
                connection.execute(STORE_PART, [partition, part, data])
            span = first, first + len(parts)
            connection.execute(STORE_PART, [partition, 0, xxh3_64_digest(state) + SPAN.pack(*span)])
            connection.execute(KEEP_PARTS, [partition, *span])

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with (
                contextlib.closing(sqlite3.connect(self._uri, timeout=BUSY_TIMEOUT_S, uri=True)) as connection,
                connection,
            ):
                connection.execute("PRAGMA synchronous = FULL")
                yield connection
        except sqlite3.Error as error:
            raise Refusal(f"cannot use {self._path}: {error}; free some space, or restore it from a backup") from None


def _span(head: bytes) -> range:
    """The parts that part 0 names. Version 1's has only the checksum, and names them all."""
    return range(*SPAN.unpack(head[CHECKSUM_BYTES:])) if len(head) == CHECKSUM_BYTES + SPAN.size else range(1, 2**62)
