"""The examples, the code in the docs, and `gapless order`."""

import asyncio
import json
import os
import random
import re
import shlex
import signal
import subprocess
import sys
from decimal import Decimal
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from gapless.sandbox import Sandbox, bots
from gapless_protocol.client import BlockingClient
from gapless_protocol.marketdata.addresses import FeedAddresses
from gapless_protocol.marketdata.blocking import BlockingFeed
from tests.exchange import GAPLESS, PASSWORD

ROOT = Path(__file__).parents[2]
FAILING_TEST = "def test_that_fails(gapless_sandbox):\n    assert not gapless_sandbox"
MAKER = sys.executable, ROOT / "examples" / "market_maker.py"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run(sandbox, *command, stdin=""):
    environment = os.environ | {"GAPLESS_PASSWORD": sandbox.addresses["password"]}
    return subprocess.run(command, env=environment, input=stdin, capture_output=True, text=True, timeout=100)


@pytest.fixture(scope="module")
def fresh():
    with Sandbox(settings={"feed.enabled": False}) as running:
        yield running


def test_the_shell_commands_in_the_docs(fresh):
    (script,) = blocks("client.md", "sh")
    told = []
    for line in script.splitlines()[1:]:
        words = [str(fresh.directory) if word == "DIR" else word for word in shlex.split(line, comments=True)]
        done = run(fresh, *GAPLESS, *words[1:])
        assert done.returncode == 0, done.stderr
        told.append(done.stdout.strip())
    assert f"# {told[1]}\n" in script
    assert told[2] == "order 1: sell 100 AAPL at 99.50: open, 40 traded at 99.50"
    assert "canceled (user)" in told[3]
    assert json.loads(told[4].splitlines()[0])["total"] == "999996020.00"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("buy AAPL 1 1.001", "rejected: invalid_price"),
        ("buy AAPL 1.5 1", "decimals"),
        ("buy NOPE 1 1", "not listed"),
        ("cancel 77", "no open order 77"),
        ("list --password-stdin", "wrong user name or password"),
    ],
)
def test_the_command_says_why_it_fails(fresh, words, cause):
    done = run(fresh, *GAPLESS, "order", fresh.addresses["orders"], "BOB", *words.split(), stdin="wrong\n")
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_the_programs_in_the_docs_print_what_they_say(fresh):
    programs = blocks("client.md", "python")
    assert programs
    for program in programs:
        code = program.replace("127.0.0.1:17000", fresh.addresses["orders"])
        done = run(fresh, sys.executable, "-c", code.replace('"secret"', repr(fresh.addresses["password"])))
        assert done.stdout.strip() == re.search(r"print\(.*# (.*)", program)[1], done.stderr


@pytest.mark.long
def test_the_tests_in_the_docs_pass_in_a_user_s_project(tmp_path):
    (tmp_path / "test_mine.py").write_text("\n".join([*blocks("sandbox.md", "python"), FAILING_TEST]))
    plugin = [] if entry_points(group="pytest11", name="gapless") else ["-p", "gapless.sandbox.plugin"]
    command, temporary = [sys.executable, "-m", "pytest", *plugin, "--gapless-keep"], {"TMPDIR": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | temporary, capture_output=True, text=True)
    assert "1 failed, 3 passed" in done.stdout, done.stdout
    (kept,) = tmp_path.glob("gapless-sandbox-*")
    assert f"kept {kept}" in done.stdout


def test_the_taker_buys_from_the_market_maker(sandbox, account, symbol):
    maker, taker, addresses = account(), account(), sandbox.addresses
    command = [*MAKER, addresses["orders"], maker, symbol, "100"]
    environment = os.environ | {"GAPLESS_PASSWORD": addresses["password"]}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as making:
        try:
            arguments = addresses["orders"], addresses["feed"]["soup"], taker, symbol, "450", "101"
            done = run(sandbox, sys.executable, ROOT / "examples" / "taker.py", *arguments)
            assert done.returncode == 0, done.stderr
            assert any(line.endswith("position -450\n") for line in making.stdout)  # before Ctrl-C can cut it short
        finally:
            making.send_signal(signal.SIGINT)
    assert making.returncode == 0
    left = sandbox.admin("GET", f"/v1/accounts/{maker}/balances")[symbol]
    assert (left["total"], left["held"]) == ("9550", "0")


# In each place, others quote 99 and 101, and then one of them buys 100 at 101.
MAKER_SAYS = "sell 100 at 100.01; position -100\n"


def test_the_market_maker_runs_in_a_backtest(tmp_path):
    recording = tmp_path / "AAPL_2012-06-21_message_5.csv"
    rows = "34200,1,1,500,990000,1", "34200,1,2,500,1010000,-1", "34201,1,3,1,980000,1", "34202,4,2,100,1010000,-1"
    recording.write_text("\n".join(rows))
    done = subprocess.run([*MAKER, recording, "ALICE", "AAPL"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, MAKER_SAYS), done.stderr


def trade_with_the_maker(orders, feed, password, maker, other, symbol):
    command = [*MAKER, orders, maker, symbol, "--feed", feed]
    environment = os.environ | {"GAPLESS_PASSWORD": password}
    with BlockingClient(orders, other, password) as client, BlockingFeed(FeedAddresses(soup=feed)) as books:
        client.buy(symbol, 500, 99)
        client.sell(symbol, 500, 101)
        books.until(lambda: books.read(lambda known: symbol in known.symbols), timeout_s=100)
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as making:
            try:
                books.until(lambda: len(books.quotes(symbol)[1]) == 4, timeout_s=100)
                client.buy(symbol, 100, 101, time_in_force="ioc")
                assert making.stdout.readline() == MAKER_SAYS
            finally:
                making.send_signal(signal.SIGINT)
        assert making.returncode == 0
        books.until(lambda: books.quotes(symbol) == ([(99, 500)], [(101, 500)]), timeout_s=100)


def test_the_market_maker_runs_against_a_sandbox(sandbox, account, symbol):
    told = sandbox.addresses
    trade_with_the_maker(told["orders"], told["feed"]["soup"], told["password"], account(), account(), symbol)


@pytest.mark.long
def test_the_market_maker_runs_against_a_venue(make_exchange):
    venue = make_exchange(sandbox=False, feed={"enabled": True}).up()
    for name in ("MAKER", "OTHER"):
        venue.add_account(name, USD=1_000_000, AAPL=1_000)
    trade_with_the_maker(venue.settings.gateway.listen, venue.settings.feed.soup, PASSWORD, "MAKER", "OTHER", "AAPL")


async def test_the_bots_trade_both_ways(sandbox, alice, bob, symbol):
    events, sides = bob.events(), set()
    async with sandbox.feed() as feed, asyncio.TaskGroup() as tasks:
        running = [
            tasks.create_task(bots.make_market(alice, symbol, lambda: Decimal(50), interval_s=0.01)),
            tasks.create_task(bots.take(bob, feed, symbol, interval_s=0.01, chance=random.Random(1))),
        ]
        while len(sides) < 2:
            if (event := await anext(events)).kind == "filled":
                assert (event.price > 50) == (event.order.side == "buy")
                sides.add(event.order.side)
        for task in running:
            task.cancel()
