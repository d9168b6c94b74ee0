import contextlib
import sqlite3

import pytest
from xxhash import xxh3_64_digest

from gapless.errors import Refusal
from gapless.journal import account_database
from gapless.journal.account_database import Database

OLD, NEW = b"old state", b"a newer state"
FAIL_LATE = """
CREATE TRIGGER fail BEFORE INSERT ON checkpoint WHEN NEW.data = CAST('e' AS BLOB) AND NEW.part > 5
BEGIN SELECT RAISE(ABORT, 'cut short'); END
"""


def execute(path, statement, *values):
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, values).fetchall()


@pytest.mark.parametrize("version", [1, 2])
def test_the_old_checkpoint_holds_until_the_new_one_is_whole(tmp_path, monkeypatch, version):
    monkeypatch.setattr(account_database, "PART_BYTES", 4)
    database = Database(path := tmp_path / "accounts.db")
    database.store_checkpoint(1, b"another partition")
    if version == 1:
        for row in enumerate([xxh3_64_digest(OLD), OLD[:4], OLD[4:8], OLD[8:]]):
            execute(path, "INSERT INTO checkpoint VALUES (0, ?, ?)", *row)
    else:
        database.store_checkpoint(0, OLD)
    count = "SELECT count(*) FROM checkpoint WHERE partition_number = 0"

    execute(path, FAIL_LATE)
    for _ in range(2):
        with pytest.raises(Refusal, match="cut short"):
            database.store_checkpoint(0, NEW)
        assert (database.checkpoint(0), execute(path, count)) == (OLD, [(1 + 3 + 3,)])

    execute(path, "DROP TRIGGER fail")
    database.store_checkpoint(0, NEW)
    assert (database.checkpoint(0), execute(path, count)) == (NEW, [(1 + 4,)])
    assert database.checkpoint(1) == b"another partition"
    execute(path, "UPDATE checkpoint SET data = x'00' WHERE part = 5")
    assert database.checkpoint(0) == b""
