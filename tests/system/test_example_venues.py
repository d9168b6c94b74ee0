"""Each example configuration through a day. The test takes the schedule's steps, since it cannot set the clock."""

import asyncio
import csv
import json
from contextlib import contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from gapless.config.home import Home
from gapless.config.template import MARKET
from gapless.engine.timetable import Timetable
from gapless.errors import Refusal
from gapless.roles.feed.addresses import reader_addresses
from gapless_protocol.client import Client, RejectedError
from gapless_protocol.marketdata.lookup import LookupClient
from tests.exchange import PASSWORD, Exchange, eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
MONDAY = date(2030, 3, 4)


@contextmanager
def running(name, path, **settings):
    """The exchange, on free ports and without its schedule; and the steps of that on a Monday, with their UTC times."""
    text = (EXAMPLES / name).read_text()
    exchange = Exchange(path, **settings)
    file = path / "gapless.toml"
    own = file.read_text().removesuffix(MARKET)
    file.write_text(text)
    written = Home(path).settings
    steps = Timetable(written.schedule, written.timezone).steps_on(MONDAY)
    file.write_text(own + text[text.index("[[assets]]") :])
    exchange.reload()
    try:
        yield exchange.up(), [(step.name, f"{datetime.fromtimestamp(step.at_s, UTC):%d %H:%M}") for step in steps]
        assert exchange.api("GET", "/v1/venue")["notes"] == []
        output(exchange.cli("audit", "--rematch"))
    finally:
        exchange.down()


def output(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def client_of(exchange, name):
    return Client(exchange.settings.gateway.listen, name, PASSWORD)


def totals(exchange, name):
    return {asset: Decimal(balance["total"]) for asset, balance in exchange.balances(name).items()}


async def korean_day(exchange):
    def phase(name):
        exchange.api("POST", "/v1/instruments/005930/phase", {"phase": name})

    async with client_of(exchange, "MAKER") as maker, client_of(exchange, "KIM") as kim:
        share = kim.instruments["005930"]
        assert [share.tick_at(price) for price in (1_999, 2_000, 71_200, 1_050_000)] == [1, 5, 100, 1_000]
        phase("opening")
        for price, reason in (("71250", "invalid_price"), ("92600", "price_band"), ("49800", "price_band")):
            with pytest.raises(RejectedError, match=reason):
                await kim.buy("005930", 1, price)
        sale = await maker.sell("005930", 100, "72000")
        await kim.buy("005930", 100, "72000")
        phase("trading")
        await maker.until_done(sale)
        assert (sale.fee, sale.tax) == (0, 14_400)
        await maker.sell("005930", 50, "92500")
        bought = await kim.place_for_amount("005930", "buy", "1000000")
        assert (bought.status, bought.quantity, bought.fee, bought.tax) == ("filled", 10, 139, 0)
        phase("closing")
        await kim.buy("005930", 5, None)
        phase("closed")
    await exchange.sync_feed()
    async with LookupClient(reader_addresses(exchange.settings).lookups) as lookups:
        reference = (await lookups.lookup("005930")).reference
        assert (reference.lower_limit, reference.upper_limit) == (49_850, 92_500)


def test_a_day_in_seoul(tmp_path):
    with running("korea.toml", tmp_path, feed={"enabled": True}) as (exchange, steps):
        assert steps == [
            *(("day_start", "03 23:00"), ("opening", "03 23:30"), ("trading", "04 00:00")),
            *(("closing", "04 06:20"), ("closed", "04 06:30"), ("day_end", "04 09:00")),
        ]
        exchange.add_account("KIM", KRW=10_000_000)
        exchange.add_account("MAKER")
        rates = "--maker-fee", "0", "--taker-fee", "0"
        output(exchange.cli("admin", "account", "set", "MAKER", "--credit", "005930=1000", *rates))
        asyncio.run(korean_day(exchange))
        exchange.api("POST", "/v1/day/end")
        exchange.api("POST", "/v1/day/start")
        shown = exchange.api("GET", "/v1/instruments/005930")
        assert (shown["lower_limit"], shown["upper_limit"]) == ("64800", "120200")
        assert totals(exchange, "MAKER") == {"KRW": 8_587_500 - 17_175, "005930": -115}
        assert totals(exchange, "TAX") == {"KRW": 17_175}
        events = exchange.api("GET", "/v1/events?after=0")["events"]
        taxes = ["14400", "1850", "925"]
        assert [event["amount"] for event in events if event["type"] == "tax"] == taxes
        assert [event["tax"] for event in events if event.get("side") == "sell"] == taxes
        trades = csv.DictReader(output(exchange.cli("export", "trades")).splitlines())
        assert [trade["sell_tax"] for trade in trades] == taxes


async def crypto_day(exchange):
    async with client_of(exchange, "MAKER") as maker, client_of(exchange, "ANN") as ann:
        await maker.sell("BTC-USDT", "2", "1234567.89", time_in_force="gtc")
        await maker.sell("SHIB-USDT", "20000000000", "0.00001234", time_in_force="gtc")
        await maker.sell("ETH-BTC", "1000", "0.03217", time_in_force="gtc")
        with pytest.raises(RejectedError, match="insufficient_funds"):
            await maker.sell("BTC-USDT", "0.00001", "1234567.89")
        with pytest.raises(RejectedError, match="value_too_small"):
            await ann.buy("SHIB-USDT", "1000", "0.00001234")
        assert ann.instruments["BTC-USDT"].min_value == 5
        assert (await ann.place_for_amount("BTC-USDT", "buy", "50000")).filled == Decimal("0.04045")
        assert (await ann.buy("ETH-BTC", "1", "0.03217")).fee == Decimal("0.00003217")


@pytest.mark.long
def test_a_day_of_crypto_on_two_partitions(tmp_path):
    with running("crypto.toml", tmp_path, partitions=2) as (exchange, steps):
        assert steps == [("day_start", "04 00:00"), ("day_end", "05 00:00")]
        exchange.add_account("ANN", USDT=60_000)
        exchange.add_account("MAKER")
        terms = {"credit": "BTC=2,ETH=1000,SHIB=20000000000", "maker_fee": "-0.01%"}
        assert (
            exchange.api("PATCH", "/v1/accounts/MAKER", terms)["credit"] == "BTC=2.00,ETH=1000.00,SHIB=20000000000.00"
        )
        asyncio.run(crypto_day(exchange))
        exchange.api("PATCH", "/v1/accounts/MAKER", {"credit": "BTC=0,ETH=0", "maker_fee": ""})
        with pytest.raises(Refusal, match="insufficient funds"):
            exchange.api("POST", "/v1/accounts/MAKER/withdrawals", {"asset": "USDT", "amount": "1"})
        exchange.api("POST", "/v1/day/end")
        exchange.api("POST", "/v1/day/start")
        words = "ANN", "buy", "SHIB-USDT", "100", "market", "--for-amount", "--password-stdin", "--json"
        order = json.loads(output(exchange.cli("order", *words, stdin=PASSWORD)))
        assert (order["status"], Decimal(order["filled"])) == ("filled", 8_095_000)
        eventually(lambda: totals(exchange, "MAKER").get("SHIB") == -8_095_000)
        assert totals(exchange, "MAKER")["ETH"] == -1
