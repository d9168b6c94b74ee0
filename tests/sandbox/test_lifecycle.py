import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import date
from pathlib import Path

import pytest

from gapless.config import ports
from gapless.config.fields import split_address
from gapless.config.home import Home
from gapless.roles.admin.client import AdminClient
from gapless.sandbox import Sandbox, SandboxError, venue
from tests.exchange import GAPLESS, descendants, eventually, is_running

pytestmark = pytest.mark.long


@pytest.mark.parametrize("ending", ["signal", "stdin"])
def test_the_command_prints_its_addresses_and_leaves_nothing_behind(ending):
    command = [*GAPLESS, "sandbox", "--until-stdin-closes", "--account", "CAROL:USD=12.5"]
    environment = os.environ | {"GAPLESS_TOPOLOGY": "nonsense"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        told = json.loads(process.stdout.readline())
        roles = descendants(process.pid)
        assert told["accounts"] == {"CAROL": {"USD": "12.5"}}
        assert told["feed"]["group"].startswith("127.0.0.1:")
        assert 'mode = "unicast"' in (Path(told["directory"]) / "gapless.toml").read_text()
        process.send_signal(signal.SIGINT) if ending == "signal" else process.stdin.close()
        assert process.wait(30) == 0
    assert not Path(told["directory"]).exists()
    assert roles
    eventually(lambda: not any(map(is_running, roles)))


def test_several_start_at_once_and_share_nothing():
    async def trade(sandbox, shares):
        async with sandbox.client("ALICE") as client:
            await client.sell("AAPL", shares, "1")
            return (await client.balances())["AAPL"].held

    sandboxes = [Sandbox() for _ in range(3)]
    with ExitStack() as started, ThreadPoolExecutor() as threads:
        list(threads.map(started.enter_context, sandboxes))
        assert [asyncio.run(trade(sandbox, n)) for n, sandbox in enumerate(sandboxes, 1)] == [1, 2, 3]


def test_default_funds_go_to_each_account_that_names_none():
    command = [*GAPLESS, "sandbox", "--until-stdin-closes", "--symbol=NAME", "--account=A", "--account=B:USD=5"]
    with subprocess.Popen([*command, "--account=TOTAL"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        told = json.loads(process.stdout.readline())
        api = AdminClient(Home(Path(told["directory"]))).call
        for name, funds in told["accounts"].items():
            balances = api("GET", f"/v1/accounts/{name}/balances")
            assert {asset: float(balance["total"]) for asset, balance in balances.items()} == (
                {"USD": 5} if name == "B" else dict.fromkeys(("USD", "AAPL", "MSFT", "NAME"), 10**9)
            )
            assert funds.keys() == balances.keys()


def test_settings_may_need_each_other_or_be_lists_and_a_test_may_stop_its_sandbox(make_gapless_sandbox):
    schedule = {"trading": "09:30", "closed": "16:00", "holidays": [date(2030, 12, 25), "2030-12-26"]}
    sandbox = make_gapless_sandbox(settings={"schedule": schedule, "schedule.weekdays": '["mon", "tue"]'})
    chosen = Home(sandbox.directory).settings.schedule
    assert (chosen.closed, chosen.weekdays, chosen.holidays[1].day) == ("16:00", ("mon", "tue"), 26)
    sandbox.stop()
    assert (sandbox.directory.exists(), "engine" in sandbox.log()) == (False, True)


def test_a_block_of_ports_is_never_given_twice(monkeypatch):
    listener, _ = ports.on_own_ports({})
    with listener:
        first = listener.getsockname()[1]
        monkeypatch.setattr(ports, "BLOCKS", range(first, first + 1, ports.BLOCKS.step))
        with pytest.raises(OSError, match="no free block"):
            ports.on_own_ports({})


@pytest.mark.parametrize("section", ["gateway", "archiver"])
async def test_a_lost_race_for_a_port_is_survived(monkeypatch, section):
    thieves = []

    def robbed_once(chosen):
        listener, moved = ports.on_own_ports(chosen)
        if not thieves:
            thieves.append(socket.create_server(split_address(moved[section]["metrics"])))
        return listener, moved

    monkeypatch.setattr(venue, "on_own_ports", robbed_once)
    async with venue.running(venue.Plan({"ALICE": None}, "", {"feed": {"enabled": False}})) as started:
        with thieves[0] as thief:
            assert split_address(getattr(started.home.settings, section).metrics) != thief.getsockname()
        assert started.admin("GET", "/v1/accounts/ALICE/balances")["AAPL"]["total"] == "1000000000"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"settings": {"gateway.nope": 1}}, "unknown field `nope`"),
        ({"settings": {"ack": "never"}}, "never"),
        ({"settings": {"partitions": 2}}, "has one partition"),
        ({"accounts": ["TWO WORDS"]}, "TWO WORDS"),
        ({"market": "/no/such/market.toml"}, "No such file"),
    ],
)
def test_a_bad_argument_names_its_cause(arguments, cause):
    with pytest.raises(SandboxError, match=cause):
        Sandbox(**arguments).start()


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("gapless.sandbox.plugin", {"aiohttp", "msgspec", "uvloop", "gapless_protocol", "construct"}),
        ("gapless_protocol.client", {"gapless", "construct"}),
    ],
)
def test_what_users_import_stays_light(module, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert not unwanted & set(loaded.split())
