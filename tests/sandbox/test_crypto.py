"""The sandbox that bots trade against."""

import json
import re
import urllib.request
from decimal import Decimal
from itertools import pairwise

import pytest

from gapless.sandbox import Sandbox
from gapless.sandbox.web_clients import lines_to_paste
from tests.exchange import eventually


@pytest.mark.long
def test_it_has_a_past_a_deep_book_and_new_trades():
    with Sandbox(crypto=True) as sandbox:
        web = sandbox.addresses["web"]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def get(path):
            with opener.open(f"{web['url']}/api/v3/{path}") as response:
                return json.load(response)

        assert set(web["keys"]) == {"ALICE", "BOB"}
        pasted = lines_to_paste(web, ["BTC/USDT"])
        assert set(re.findall(r"://([^/,]+)", pasted)) == {web["url"].removeprefix("http://")}
        for symbol in ("BTCUSDT", "ETHUSDT", "SOLUSDT"):
            candles = get(f"klines?symbol={symbol}&interval=5m&limit=1000")
            assert len(candles) == 1_000
            assert all(Decimal(row[3]) < Decimal(row[2]) and Decimal(row[5]) for row in candles[:-2])
            assert all(abs(Decimal(later[1]) / Decimal(row[4]) - 1) < 0.01 for row, later in pairwise(candles))
            eventually(lambda symbol=symbol: len(get(f"depth?symbol={symbol}")["asks"]) >= 20)
        assert len(get("klines?symbol=BTCUSDT&interval=1d")) >= 7
        assert sandbox.drop_connection() == 2  # the traders, which must come back
        first = get("trades?symbol=BTCUSDT")
        eventually(lambda: len(get("trades?symbol=BTCUSDT")) > len(first) + 2)
