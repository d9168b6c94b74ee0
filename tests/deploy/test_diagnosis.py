"""`gapless health`, `status` and `doctor`."""

import json
import os
import shutil
import signal
import threading
from collections import namedtuple

import pytest

from gapless.config.home import Home
from gapless.runtime import host
from gapless.tools.diagnosis import checks, units
from tests.exchange import eventually, needs_multicast
from tests.wire import enter, query


def status(exchange, *arguments):
    result = exchange.cli("status", "--json", "--interval", 0.2, *arguments)
    report = json.loads(result.stdout)
    return result.returncode, report, {row["role"]: row for row in report["roles"]}


@pytest.mark.long
def test_status_and_health_follow_an_exchange_down(make_exchange):
    exchange = make_exchange()
    assert "connections: unknown" in exchange.cli("status", "--interval", 0.01).stdout
    for role in ("engine", "accounts", "gateway"):
        exchange.spawn(role)
    exchange.wait_ready("engine", "accounts", "gateway")
    busy, clumsy = exchange.trader("busy", USD=1000), exchange.trader("clumsy")
    clumsy.send(*(enter(ref, "B", 1, "10") for ref in (1, 2, 3)))
    assert [message.kind for message in clumsy.drain()] == ["J"] * 3
    assert exchange.cli("health").returncode == 0

    stop = threading.Event()

    def keep_busy():
        while not stop.wait(0.002):
            busy.send(query())
            busy.read()

    (thread := threading.Thread(target=keep_busy)).start()
    try:
        # The rates must have an order to count, however long a sync takes.
        code, report, roles = status(exchange, "--interval", 2)
        text = exchange.cli("status", "--interval", 2, "--sort", "rejections", "--top", 1).stdout
    finally:
        stop.set()
        thread.join()
    assert (code, list(roles)) == (0, ["engine", "archiver", "gateway", "accounts"])
    first, second = report["connections"]
    assert (first["account"], second["messages_per_s"], second["rejections"]) == ("busy", 0, 3)
    assert first["messages_per_s"] > 0
    disk = report["disk"]
    assert disk["full_in_s"] == pytest.approx(disk["free_bytes"] / disk["bytes_per_s"])
    assert "it is full in" in text
    assert "clumsy" in text
    assert "busy" not in text

    last = exchange.metric("engine", "gapless_sequence")
    exchange.kill("engine")
    eventually(lambda: exchange.get("archiver", "/health") is None)
    code, report, roles = status(exchange)
    assert (code, report["sequence"], len(report["connections"])) == (1, last, 2)
    assert (roles["engine"]["state"], roles["gateway"]["state"]) == ("down", "not ready")
    assert (roles["gateway"]["sequence"], roles["gateway"]["lag_reports"]) == (last, 0)
    health = exchange.cli("health", "engine")
    assert (health.returncode, health.stdout.startswith("engine: down")) == (1, True)

    for role in ("gateway", "accounts"):
        exchange.kill(role, signal.SIGTERM)
    assert status(exchange)[1]["sequence"] == last


def test_status_shows_a_consumer_that_lags(make_exchange):
    exchange = make_exchange(accounts={"lag_ms": 60_000}).up()
    exchange.add_account("alice", USD=1)
    _, report, roles = status(exchange)
    assert roles["accounts"]["lag_reports"] == report["sequence"] - roles["accounts"]["sequence"] >= 2


def test_bad_arguments_are_refused(make_exchange):
    exchange = make_exchange()
    assert "allowed: engine, archiver" in exchange.cli("health", "stream").stderr
    assert "--interval must be" in exchange.cli("status", "--interval", "nan").stderr


@needs_multicast
def test_doctor_passes_a_running_exchange_without_disturbing_it(exchange):
    result = exchange.cli("doctor", "--json")
    findings = json.loads(result.stdout)
    assert result.returncode == 0
    assert findings["multicast"]["seen"].endswith("heard at: gateway, accounts")
    assert exchange.metric("gateway", "gapless_stream_malformed_datagrams_total") == 0


@needs_multicast
def test_doctor_fails_an_interface_that_is_not_here(make_exchange):
    result = make_exchange(stream={"interface": "192.0.2.1"}).cli("doctor")
    assert result.returncode == 1
    assert "fail  multicast" in result.stdout
    assert 'stream.mode = "unicast"' in result.stdout


Usage = namedtuple("Usage", "total used free")
PINNED = {"GAPLESS_ENGINE__CPU": "1"}


@pytest.mark.parametrize(
    ("check", "environment", "facts", "verdict", "remedy"),
    [
        (checks.cores, {"GAPLESS_ENGINE__CPU": "4095"}, {}, "fail", "set it to -1"),
        (checks.cores, PINNED, {"isolated_cpus": set(), "usable_cpus": {0, 1}}, "warn", "isolcpus=1"),
        (checks.cores, PINNED, {"isolated_cpus": {1}, "cpu_governor": "powersave"}, "warn", "--governor performance"),
        (checks.cores, PINNED, {"isolated_cpus": {1}, "cpu_governor": "performance"}, "ok", ""),
        (checks.cores, {"GAPLESS_BUSY_POLL": "true"}, {"usable_cpus": {0}}, "warn", "busy_poll = false"),
        (checks.socket_buffers, {}, {"buffer_bytes": 212_992}, "warn", "sysctl -w"),
        (checks.sync_time, {}, {"file_system": "tmpfs"}, "warn", "move it to a disk"),
    ],
)
def test_doctor_says_what_to_change_on_a_host(make_exchange, monkeypatch, check, environment, facts, verdict, remedy):
    for name, fact in facts.items():
        monkeypatch.setattr(host, name, lambda *_, fact=fact: fact)
    finding = check(Home(make_exchange().path, environment))
    assert finding.verdict == verdict
    assert remedy in finding.remedy


def test_doctor_finds_a_slow_or_full_disk_and_an_open_secret(make_exchange, monkeypatch):
    home = make_exchange(stream={"mode": "unicast"}).home
    before = sorted(os.listdir(home.path))
    monkeypatch.setattr(checks, "SLOW_SYNC_S", 0)
    monkeypatch.setattr(host, "file_system", lambda _: "ext4")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: Usage(10**9, 10**9, 1_000))
    (home.path / "secret").chmod(0o644)
    findings = checks.examine(home)
    assert [findings[name].verdict for name in ("sync time", "free disk", "secrets")] == ["warn", "fail", "warn"]
    assert sorted(os.listdir(home.path)) == before
    monkeypatch.setattr(shutil, "disk_usage", lambda _: Usage(0, 0, 0))
    assert checks.free_disk(home).verdict == "warn"


def test_units():
    assert [units.size(0), units.size(1_500_000), units.duration(5_400)] == ["0.0 B", "1.5 MB", "1.5 h"]
