"""`gapless loadgen` and `gapless demo`, against real exchanges."""

import contextlib
import json
import re
import shutil
import signal
import subprocess
import tomllib
from pathlib import Path

import pytest

from gapless.roles.admin.errors import UnavailableError
from tests.admin.test_door import certify
from tests.exchange import GAPLESS, ONLY_LOOPBACK, eventually
from tests.feed.test_books import DATA, needs_data


def result(process, output):
    figures = json.loads(output)
    assert (process.returncode, figures["failure"], figures["reconciled"]) == (0, None, True)
    assert figures["sent"] == sum(figures[name] for name in ("accepted", "canceled", "late_cancels", "rejected"))
    assert figures["bought_lots"] == figures["sold_lots"]
    return figures


def load(exchange, *options):
    process = exchange.cli("loadgen", "--json", *options)
    assert process.stdout, process.stderr
    return result(process, process.stdout)


def start_trading(exchange, *options):
    command = [*GAPLESS, "loadgen", exchange.path, "--json", "--rate=1000", "--sleep", "--seconds=150", "--resting=50"]
    process = subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True)
    try:
        await_trades(exchange)
    except BaseException:
        process.kill()
        raise
    return process


def await_trades(exchange):
    def volume():
        with contextlib.suppress(UnavailableError):
            return exchange.api("GET", "/v1/instruments/AAPL")["volume"]

    before = eventually(volume)
    eventually(lambda: (volume() or 0) > before + 500)


@pytest.mark.long
def test_runs_follow_each_other_with_fees_and_many_instruments(exchange):
    exchange.api("PATCH", "/v1/instruments/MSFT", {"maker_fee": "-0.0123%", "taker_fee": "0.0377%"})
    small = "--orders=3000", "--resting=300", "--window=64"
    first = load(exchange, *small, "--symbols=aapl,MSFT")
    assert (first["sent"], first["rejected"]) == (3000, 0)
    assert first["fills"] > 0
    assert 0 < first["latency_us"]["p50"] <= first["latency_us"]["p99.99"] <= first["latency_us"]["max"]
    assert load(exchange, *small, "--instruments=7", "--connections=20")["rejected"] == 0
    exchange.api("POST", "/v1/instruments/AAPL/phase", {"phase": "halted"})
    process = exchange.cli("loadgen", "--json", "--rate=1000", "--seconds=0.2", "--resting=0")
    halted = json.loads(process.stdout)
    assert (process.returncode, "rejected: halted" in process.stderr, halted["reconciled"]) == (1, True, True)
    assert (halted["sent"], halted["orders_per_s"], list(halted["rejections"])) == (200, 0, ["halted"])
    assert exchange.metric("engine", "gapless_open_orders") == 0


@pytest.mark.parametrize("words", ["loadgen 127.0.0.1:17000", "status http://localhost:17080/"])
def test_an_address_is_not_taken_for_a_directory(words):
    refused = subprocess.run([*GAPLESS, *words.split()], capture_output=True, text=True)
    assert (refused.returncode, "is an address" in refused.stderr) == (1, True)


def test_the_version_is_the_package_s():
    version = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["version"]
    assert subprocess.check_output([*GAPLESS, "--version"], text=True) == f"gapless {version}\n"


def test_it_makes_no_money_outside_a_sandbox(make_exchange):
    exchange = make_exchange(sandbox=False).up()
    refused = exchange.cli("loadgen")
    assert (refused.returncode, "no sandbox" in refused.stderr) == (1, True)
    assert "--window cannot be 0" in exchange.cli("loadgen", "--window=0").stderr
    assert not [one for one in exchange.api("GET", "/v1/accounts")["accounts"] if one["name"].startswith("LG")]


def test_money_from_elsewhere_fails_the_run(exchange):
    with start_trading(exchange) as process:
        exchange.api("POST", "/v1/accounts/LG0001/deposits", {"asset": "USD", "amount": "0.0001"})
        process.terminate()
        assert "LG0001 has USD" in json.loads(process.stdout.read())["failure"]
    assert process.returncode == 1
    assert load(exchange, "--orders=100", "--resting=10")["sent"] == 100


@pytest.mark.long
def test_it_rides_through_kills(exchange):
    with start_trading(exchange, "--reconnect") as process:
        try:
            for role in ("gateway", "engine"):
                exchange.kill(role, signal.SIGKILL)
                await_trades(exchange)
        finally:
            process.terminate()
        output, _ = process.communicate()
    assert result(process, output)["reconnects"] >= 2


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_is_verified(make_exchange):
    exchange = make_exchange(gateway={"tls_certificate": "a.pem", "tls_key": "a.key"})
    certify(exchange, "a"), certify(exchange, "other")
    options = "--orders=500", "--resting=50", "--address", exchange.up().settings.gateway.listen
    assert load(exchange, *options)["sent"] == 500
    assert "is not trusted" in exchange.cli("loadgen", *options, "--tls-authority", exchange.path / "other.pem").stderr


@pytest.mark.long
@needs_data
def test_an_hour_of_real_flow_reconciles(exchange):
    figures = load(exchange, "--lobster", DATA / "lobster" / "AAPL_message_50.csv")
    # The file has 44,256 adds, 4,055 fills of orders that it added, 2,201 hidden fills and 84 rows of older orders.
    # Of those fills, 24 are not of the first order in the queue.
    assert (figures["accepted"], figures["rejected"], figures["skipped_rows"]) == (44_256 + 4_031, 0, 2_201 + 84 + 24)
    assert figures["fills"] == 2 * exchange.metric("engine", "gapless_trades_total") == 2 * 4_031
    assert exchange.balances("LG0001")["USD"] != exchange.balances("LG0002")["USD"]
    assert exchange.cli("audit").returncode == 0


def test_the_demo_heals_gaps_and_fast_forwards_a_snapshot():
    command = [*GAPLESS, "demo", *([] if ONLY_LOOPBACK else ["--unicast"])]
    told = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(told)
    assert re.search(r"(?s)[1-9][\d,]* gaps.* 1 request .* through [1-9][\d,]* buffered.*adds up.*Audited", told)


@pytest.mark.long
def test_a_partitioned_exchange_reconciles_across_the_loss_of_a_gateway(make_exchange):
    exchange = make_exchange(partitions=2).up()
    load(exchange, "--orders=2000", "--resting=50", "--instruments=3")
    own = [one for one in exchange.api("GET", "/v1/instruments") if one["symbol"].startswith("LG")]
    assert {one["partition"] for one in own if one["volume"]} == {0, 1}
    doomed = exchange.second_gateway()
    try:
        addresses = ",".join(one.settings.gateway.listen for one in (doomed, exchange))
        process = start_trading(exchange, "--reconnect", f"--address={addresses}")
    finally:
        doomed.kill("gateway")
    with process:
        try:
            await_trades(exchange)
        finally:
            process.terminate()
        assert result(process, process.communicate()[0])["reconnects"] >= 4
    assert exchange.api("GET", "/v1/instruments/MSFT")["volume"]
    assert exchange.cli("audit").returncode == 0
