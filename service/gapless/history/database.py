"""The index's SQLite file."""

import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from gapless.domain.states import Position
from gapless.history.filters import BUCKETS, SPAN_RUNS, Filters
from gapless.history.runs import Run
from gapless.journal.transfer_ids import Entry

# Raise it with any change to the tables, the keys or the filters. A file of another version is made again.
VERSION = 4
NAME = "history.db"
SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE progress (only INTEGER PRIMARY KEY, json BLOB NOT NULL);
CREATE TABLE spans (number INTEGER PRIMARY KEY, first_seq, last_seq, earliest_ns, latest_ns);
CREATE TABLE runs (number INTEGER PRIMARY KEY, {", ".join(f'"{name}"' for name in Run._fields)});
CREATE TABLE filters (number INTEGER PRIMARY KEY, bucket BLOB NOT NULL);
CREATE TABLE movements (seq INTEGER PRIMARY KEY, time_ns, account, asset, id TEXT, report BLOB NOT NULL);
CREATE INDEX movements_by_account ON movements (account);
CREATE INDEX movements_by_asset ON movements (asset);
CREATE INDEX movements_by_id ON movements (id);
CREATE TABLE early_transfers (id BLOB PRIMARY KEY, content BLOB NOT NULL) WITHOUT ROWID;
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Progress(NamedTuple):
    position: Position  # the last report that anything here came from
    stored_seq: int  # the first that the journal or its archive had
    first_seq: int  # the first from which none is missing


class Span(NamedTuple):
    number: int
    first_seq: int
    last_seq: int
    earliest_ns: int
    latest_ns: int


class MovementRow(NamedTuple):
    seq: int
    time_ns: int
    account: int
    asset: int
    id: str
    report: bytes


def is_unusable(error: Exception) -> bool:
    """Whether the file is at fault, and not a full or failing disk."""
    if isinstance(error, sqlite3.OperationalError):
        return error.sqlite_errorcode == sqlite3.SQLITE_ERROR
    return isinstance(error, sqlite3.DatabaseError)


def remove(directory: Path) -> None:
    if directory.exists():
        shutil.rmtree(directory)


class Database:
    """For one thread. What is added counts once `commit` has said how far it reaches."""

    def __init__(self, directory: Path) -> None:
        """Raises sqlite3.DatabaseError if the file is damaged, or of another version."""
        directory.mkdir(mode=0o700, exist_ok=True)
        self._connection = sqlite3.connect(directory / NAME)
        self._execute = self._connection.execute
        try:
            if (version := self._execute("PRAGMA user_version").fetchone()[0]) == 0:
                self._execute("PRAGMA synchronous = OFF")  # an empty index is not worth a wait
                self._connection.executescript(SCHEMA)
            elif version != VERSION:
                raise sqlite3.DatabaseError(f"it has version {version}, and this release reads {VERSION}")
            self._execute("PRAGMA synchronous = NORMAL")  # a power failure undoes whole commits, which are made again
            self._execute(f"PRAGMA journal_size_limit = {1 << 25}")
        except sqlite3.Error:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def progress(self) -> Progress | None:
        row = self._execute("SELECT json FROM progress").fetchone()
        try:
            return None if row is None else msgspec.json.decode(row[0], type=Progress)
        except msgspec.DecodeError as error:
            raise sqlite3.DatabaseError(str(error)) from None

    def commit(self, progress: Progress) -> None:
        self._execute("REPLACE INTO progress VALUES (1, ?)", [msgspec.json.encode(progress)])
        self._connection.commit()

    def spans(self) -> list[Span]:
        return [Span(*row) for row in self._execute("SELECT * FROM spans ORDER BY number")]

    def add_span(self, span: Span, runs: list[Run], filters: Filters) -> None:
        self._execute("INSERT INTO spans VALUES (?, ?, ?, ?, ?)", span)
        rows = [(number, *run) for number, run in enumerate(runs, span.number * SPAN_RUNS)]
        self._connection.executemany("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        buckets = ((span.number * BUCKETS + number, filters.bucket(number)) for number in range(BUCKETS))
        self._connection.executemany("INSERT INTO filters VALUES (?, ?)", buckets)

    def drop_spans(self, last_number: int) -> None:
        for table, rows_each in (("spans", 1), ("runs", SPAN_RUNS), ("filters", BUCKETS)):
            self._execute(f"DELETE FROM {table} WHERE number < ?", [(last_number + 1) * rows_each])

    def run(self, span: int, index: int) -> Run | None:
        row = self._execute("SELECT * FROM runs WHERE number = ?", [span * SPAN_RUNS + index]).fetchone()
        return None if row is None else Run(*row[1:])

    def bucket(self, span: int, number: int) -> bytes:
        row = self._execute("SELECT bucket FROM filters WHERE number = ?", [span * BUCKETS + number]).fetchone()
        if row is None:
            raise sqlite3.DatabaseError(f"span {span} has lost a filter")
        return bytes(row[0])

    def add_movements(self, rows: Iterable[MovementRow]) -> None:
        """Those of the open span come again after a restart."""
        self._connection.executemany("INSERT OR IGNORE INTO movements VALUES (?, ?, ?, ?, ?, ?)", rows)

    def movements(
        self, equal: Mapping[str, int | str], seqs: tuple[int, int], times_ns: tuple[int, int], limit: int
    ) -> Iterator[tuple[int, bytes]]:
        """Newest first. The first column of `equal` chooses the index, which a plus sign denies to the others."""
        tests = "".join(f" AND {'+' if place else ''}{column} = ?" for place, column in enumerate(equal))
        return self._execute(
            "SELECT seq, report FROM movements WHERE seq BETWEEN ? AND ? AND time_ns BETWEEN ? AND ?"
            f"{tests} ORDER BY seq DESC LIMIT ?",
            [*seqs, *times_ns, *equal.values(), limit],
        )

    def add_early_transfers(self, entries: Iterable[Entry]) -> None:
        self._connection.executemany("INSERT OR IGNORE INTO early_transfers VALUES (?, ?)", entries)

    def early_transfer(self, id_digest: bytes) -> bytes | None:
        row = self._execute("SELECT content FROM early_transfers WHERE id = ?", [id_digest]).fetchone()
        return None if row is None else bytes(row[0])
