"""What each release stored opens whole."""

import csv
import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing, suppress

import pytest

from gapless.config import partitions
from gapless.domain import snapshot
from gapless.journal.account_database import Database
from tests.exchange import HOST_WARNINGS, descendants, eventually, is_running
from tests.recovery.released import LEFT_OUT, STORE, TESTIMONY, output, replay
from tests.wire import enter


@pytest.fixture(params=["0.1.0"])
def stored(request, make_exchange, monkeypatch):
    """The stored directory, with its addresses moved to free ports by the environment."""
    exchange = make_exchange()
    for section, name, _ in [*partitions.addresses(), ("stream", "mode", "")]:
        monkeypatch.setenv(f"GAPLESS_{section}__{name}".upper(), getattr(getattr(exchange.settings, section), name))
    shutil.unpack_archive(STORE / f"{request.param}.tar.xz", exchange.path)
    exchange.reload()
    return exchange, json.loads((exchange.path / TESTIMONY).read_text())


def test_its_files_audit_and_export_as_they_did(stored):
    exchange, said = stored
    output(exchange, "audit", "--rematch")
    for table, lines in said["exports"].items():
        then = list(csv.reader(lines))
        assert [row[: len(then[0])] for row in csv.reader(output(exchange, "export", table))] == then
    assert "BOB" in snapshot.load(Database(exchange.home.accounts_database).checkpoint(0)).account_names


def written(folder):
    with suppress(FileNotFoundError):  # a file was renamed meanwhile
        return {path: path.stat().st_mtime_ns for path in folder.iterdir() if path.suffix not in LEFT_OUT}


@pytest.mark.long
@pytest.mark.parametrize("folder", ["journal", "accounts"])
def test_a_kill_as_its_first_start_begins_to_write_loses_nothing(stored, folder):
    exchange, said = stored
    before = written(exchange.path / folder)
    supervisor = exchange.spawn("up")
    eventually(lambda: written(exchange.path / folder) != before)
    supervisor.send_signal(signal.SIGSTOP)  # so that it starts no role again
    roles = descendants(supervisor.pid)
    for pid in roles:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    exchange.kill("up")
    eventually(lambda: not any(map(is_running, roles)))

    exchange.up()
    for name, messages in said["replays"].items():
        assert replay(exchange, name, len(messages), said["session"]) == messages
    assert {name: exchange.balances(name) for name in said["balances"]} == said["balances"]
    alice = exchange.login("alice", sequence=0)
    alice.send(enter(alice.next_ref(), "B", 1, "104"))
    assert [message.kind for message in alice.drain()] == ["A", "E"]
    output(exchange, "audit", "--rematch")


@pytest.mark.parametrize("checkpoints", ["kept", "removed"])
def test_it_starts_replays_the_same_bytes_and_trades_on(stored, checkpoints):
    exchange, said = stored
    found = list(exchange.path.glob("*/*.checkpoint"))
    assert {path.parent.name for path in found} == {"journal", "feed"}
    if checkpoints == "removed":
        for path in found:
            path.unlink()
    exchange.up()
    for name, messages in said["replays"].items():
        assert replay(exchange, name, len(messages), said["session"]) == messages
    assert output(exchange, "tail", "--no-follow", "--json") == said["feed"]
    exchange.api("POST", "/v1/accounts/customer-2/withdrawals", {"asset": "USD", "amount": "12.34", "id": "paid-once"})
    assert {name: exchange.balances(name) for name in said["balances"]} == said["balances"]

    alice = exchange.login("alice", sequence=0)
    alice.send(enter(alice.next_ref(), "B", 1, "104"))
    assert [message.kind for message in alice.drain()] == ["A", "E"]
    key = exchange.api("POST", "/v1/accounts/alice/keys", {})
    exchange.login(key["key"], key["secret"])
    assert exchange.down() == [0]
    with closing(sqlite3.connect(exchange.home.accounts_database)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
    # A file that could not be read would be passed over with a warning.
    events = [json.loads(line) for line in exchange.log().splitlines()]
    assert {event["event"] for event in events if event["level"] != "info"} <= {"client displaced", *HOST_WARNINGS}
    output(exchange, "audit")
