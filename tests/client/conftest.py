import itertools

import pytest

from gapless.sandbox import Sandbox
from gapless.sandbox.plugin import gapless_sandbox, make_gapless_sandbox  # noqa: F401  (not registered from source)

MARKET = """
[[assets]]
name = "BTC"
decimals = 8

[[instruments]]
symbol = "BTCUSD"
base = "BTC"
quote = "USD"
tick = "1"
lot = "0.0001"
"""
SYMBOLS = [f"S{number}" for number in range(40)]


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    market = tmp_path_factory.mktemp("market") / "market.toml"
    market.write_text(MARKET)
    with Sandbox(symbols=SYMBOLS, market=market) as running:
        running.numbers = itertools.count()
        running.symbols = iter(SYMBOLS)
        running.sync_feed()
        yield running


@pytest.fixture
def symbol(sandbox):
    """One that no other test trades."""
    return next(sandbox.symbols)


@pytest.fixture
def account(sandbox, symbol):
    def add():
        name = f"T{next(sandbox.numbers)}"
        sandbox.admin("POST", "/v1/accounts", {"name": name, "password": sandbox.addresses["password"]})
        for asset, amount in {"USD": "1000000", symbol: "10000", "BTC": "2"}.items():
            sandbox.admin("POST", f"/v1/accounts/{name}/deposits", {"asset": asset, "amount": amount})
        return name

    return add


@pytest.fixture
async def alice(sandbox, account):
    async with sandbox.client(account()) as client:
        yield client


@pytest.fixture
async def bob(sandbox, account):
    async with sandbox.client(account()) as client:
        yield client
