"""ccxt and python-binance trade here, and what they see is what the journal has.

They pin libraries of their own, so they run in another environment: `make build/web-clients`. They run only where
loopback is the one network, so that no address that was missed can reach a real exchange.
"""

import csv
import json
import os
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

from tests.exchange import Exchange
from tests.web.caller import Caller

HERE = Path(__file__).parent
PYTHON = Path(os.environ.get("WEB_CLIENTS_PYTHON", HERE.parents[1] / "build/web-clients/bin/python"))
pytestmark = [
    pytest.mark.long,
    pytest.mark.namespace,
    pytest.mark.skipif(not PYTHON.exists(), reason="needs ccxt and python-binance: make build/web-clients"),
]


@pytest.fixture(scope="module")
def exchange(tmp_path_factory):
    made = Exchange(tmp_path_factory.mktemp("clients") / "venue", web={"enabled": True}, feed={"enabled": True}).up()
    for asset in ("USDT", "BTC", "ETH"):
        made.api("POST", "/v1/assets", {"name": asset, "decimals": 18 if asset == "ETH" else 8})
    for base in ("BTC", "ETH"):
        terms = {"quote": "USDT", "tick": "0.01", "lot": "0.001", "maker_fee": "0.1%", "taker_fee": "0.2%"}
        made.api("POST", "/v1/instruments", {"symbol": f"{base}-USDT", "base": base, **terms})
    yield made
    made.down()


def exported(exchange, table):
    return list(csv.DictReader(exchange.cli("export", table).stdout.splitlines()))


@pytest.mark.parametrize(
    ("script", "accounts"), [("with_ccxt.py", ["ALICE", "BOB"]), ("with_python_binance.py", ["CAROL", "DAVE"])]
)
def test_a_client_sees_the_journals_fills_and_balances(exchange, script, accounts):
    keys = {}
    for account in accounts:
        exchange.add_account(account, USDT=100_000, BTC=10, ETH=10)
        caller = Caller(exchange, account)
        keys[account] = caller.key, caller.secret
    command = [PYTHON, "-I", HERE / "clients" / script, exchange.settings.web.listen, json.dumps(keys)]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=150, env={})
    assert ran.returncode == 0, ran.stderr
    trades, balances = exported(exchange, "trades"), exported(exchange, "balances")
    for account, seen in json.loads(ran.stdout).items():
        fills = [
            (int(row["trade"]), side == "buy", *(Decimal(row[name]) for name in ("price", "value", f"{side}_fee")))
            for row in trades
            for side, party in (("buy", "buyer"), ("sell", "seller"))
            if row[party] == account
        ]
        assert len(fills) >= 2
        assert fills == [
            (fill["id"], fill["isBuyer"], *(Decimal(fill[name]) for name in ("price", "quoteQty", "commission")))
            for fill in seen["fills"]
        ]
        held = {row["asset"]: (row["available"], row["held"]) for row in balances if row["account"] == account}
        assert {asset: tuple(map(Decimal, amounts)) for asset, amounts in held.items()} == {
            each["asset"]: (Decimal(each["free"]), Decimal(each["locked"]))
            for each in seen["balances"]
            if (each["free"], each["locked"]) != ("0", "0")
        }
