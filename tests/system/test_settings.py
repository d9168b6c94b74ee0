import re
import resource
import sys
from pathlib import Path

import pytest

from gapless.config import home
from gapless.config.settings import Settings
from gapless.errors import Refusal
from tests.exchange import Exchange


@pytest.fixture
def directory(tmp_path):
    home.create(tmp_path, {})
    return tmp_path


def test_every_commented_line_shows_the_real_default(directory):
    before = home.Home(directory, {}).settings
    path = directory / home.SETTINGS_FILE
    head, market = path.read_text().split("[[assets]]", 1)
    path.write_text(re.sub(r"^# (\w+ = )", r"\1", head, flags=re.MULTILINE) + "[[assets]]" + market)
    assert home.Home(directory, {}).settings == before
    assert before.gateway == Settings().gateway
    assert [instrument.symbol for instrument in before.instruments] == ["AAPL", "MSFT"]


def test_the_environment_overrides_the_file(directory):
    environment = {"GAPLESS_ACK": "memory", "GAPLESS_BUSY_POLL": "1", "GAPLESS_GATEWAY__UPDATE_BUFFER": "8"}
    settings = home.Home(directory, environment | {"GAPLESS_SERVICE_PORT": "80"}).settings
    assert (settings.ack, settings.busy_poll, settings.gateway.update_buffer) == ("memory", True, 8)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("ACK", "fast", "allowed: disk, memory"),
        ("TOPOLOGY", "", "allowed: .*colocated"),
        ("BUSY_POLL", "maybe", "allowed: true, false"),
        ("TIMEZONE", "Mars/Base", "America/New_York"),
        ("GATEWAY__UPDATE_BUFFER", "1000", "a power of two, such as 1024"),
        ("GATEWAY__UPDATE_BUFFER", "0", "allowed: 1 to 16777216"),
        ("GATEWAY__LISTEN", "localhost:99999", "HOST:PORT"),
        ("GATEWAY__BUFFER", "1", "Unknown field `buffer`.*update_buffer"),
        ("GATEWY__LISTEN", "a:1", "Unknown field `gatewy`.*gateway"),
    ],
)
def test_a_wrong_setting_is_named_with_what_is_allowed(directory, name, value, expected):
    with pytest.raises(Refusal, match=f"GAPLESS_{name}={value}: .*{expected}"):
        home.Home(directory, {f"GAPLESS_{name}": value})


def test_init_keeps_secrets_private_and_never_overwrites(directory):
    assert (directory / home.SECRET_FILE).stat().st_mode & 0o077 == 0
    with pytest.raises(Refusal, match="exists already"):
        home.create(directory, {})


def test_memory_is_locked_or_the_start_says_what_it_needs(tmp_path):
    exchange = Exchange(tmp_path, lock_memory=True)
    try:
        if exchange.spawn("up").stdout.readline().startswith("ready"):
            for role in ("engine", "gateway"):
                status = Path("/proc", str(exchange.pid(role)), "status").read_text()
                assert int(re.search(r"VmLck:\s+(\d+)", status)[1]) > 10_000
        else:
            assert resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] != resource.RLIM_INFINITY or sys.platform != "linux"
            assert "lock_memory needs" in exchange.log()
    finally:
        exchange.down()
