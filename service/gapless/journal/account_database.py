"""The account service's SQLite file: credentials, and a checkpoint of its ledger.

Version 2 has the tables of version 1. Its credentials may also be those of keys, and web keys' are encrypted secrets.
"""

import contextlib
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path

from xxhash import xxh3_64_digest

from gapless.errors import Refusal
from gapless.rpc.accounts import Credential

VERSION = 2
PART_BYTES = 1 << 24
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
        """Empty if there is none, or it is damaged. Part 0 is the checksum."""
        with self._transaction() as connection:
            query = "SELECT data FROM checkpoint WHERE partition_number = ? ORDER BY part"
            parts = [data for (data,) in connection.execute(query, [partition])]
        state = b"".join(parts[1:])
        return state if parts and parts[0] == xxh3_64_digest(state) else b""

    def store_checkpoint(self, partition: int, state: bytes) -> None:
        parts = [memoryview(state)[at : at + PART_BYTES] for at in range(0, len(state), PART_BYTES)]
        with self._transaction() as connection:
            connection.execute("DELETE FROM checkpoint WHERE partition_number = ?", [partition])
            rows = [(partition, *row) for row in enumerate([xxh3_64_digest(state), *parts])]
            connection.executemany("INSERT INTO checkpoint VALUES (?, ?, ?)", rows)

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
