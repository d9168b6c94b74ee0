"""Three crypto markets and a Korean share, to the last unit, through every interface of one real exchange."""

import asyncio
import csv
import json
from decimal import Decimal
from fractions import Fraction
from math import ceil
from typing import NamedTuple

import pytest

from gapless.errors import Refusal
from gapless.roles.feed.addresses import reader_addresses
from gapless.sandbox import Sandbox, bots
from gapless_protocol.client import Client
from gapless_protocol.marketdata.lookup import LookupClient, UnknownSymbolError
from gapless_protocol.marketdata.reader import FeedReader
from tests import wire
from tests.exchange import PASSWORD, Exchange, eventually
from tests.view.conftest import get

DECIMALS = {"USDT": 18, "BTC": 8, "ETH": 18, "SHIB": 18, "KRW": 0, "SAMSUNG-ELECTRONICS": 0}
FUNDS = {
    "USDT": "5000000000.000000000000000001",
    "BTC": "1000000",
    "ETH": "50000000",
    "SHIB": "50000000000000",
    "KRW": "90000000000000",
    "SAMSUNG-ELECTRONICS": "10000000",
}
TAKER_FEE = Fraction("0.001003")


class Market(NamedTuple):
    symbol: str
    base: str
    quote: str
    lot: str
    tick: str
    max_price: str
    price: str
    size: str  # a seller offers twice this, and a buyer takes it
    code: str
    price_decimals: int

    @property
    def lots(self):
        return Fraction(self.size) / Fraction(self.lot)

    @property
    def value(self):
        return Fraction(self.size) * Fraction(self.price)

    @property
    def fee(self):
        unit = 10 ** DECIMALS[self.quote]
        return Fraction(ceil(self.value * TAKER_FEE * unit), unit)


MARKETS = [
    Market("BTC-USDT", "BTC", "USDT", "0.00001", "0.01", "2000000", "1234567.89", "500", "BTC-USDT", 2),
    Market("ETH-BTC", "ETH", "BTC", "0.001", "0.00001", "", "0.03217", "123456.789", "ETH-BTC", 5),
    Market("SHIB-USDT", "SHIB", "USDT", "1000", "0.00000001", "", "0.00001234", "20000000000", "SHIBUSDT", 8),
    Market("005930", "SAMSUNG-ELECTRONICS", "KRW", "1", "100", "5000000", "1050000", "2000003", "005930", 0),
]
each_market = pytest.mark.parametrize("market", MARKETS, ids=lambda market: market.symbol)


def output(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def client_of(exchange, name):
    return Client(exchange.settings.gateway.listen, name, PASSWORD)


def buyers_totals():
    totals = {asset: Fraction(amount) for asset, amount in FUNDS.items()}
    for market in MARKETS:
        totals[market.base] += Fraction(market.size)
        totals[market.quote] -= market.value + market.fee
    return totals


def open_markets(exchange):
    for name, decimals in DECIMALS.items():
        exchange.api("POST", "/v1/assets", {"name": name, "decimals": decimals})
    for market in MARKETS:
        terms = ["--lot", market.lot, "--tick", market.tick, "--taker-fee", "0.1003%"]
        terms += ["--max-price", market.max_price] if market.max_price else []
        output(exchange.cli("admin", "instrument", "add", market.symbol, market.base, market.quote, *terms))
    exchange.add_account("seller", **FUNDS)
    sheet = f"name,password,{','.join(FUNDS)}\nbuyer,{PASSWORD},{','.join(FUNDS.values())}\n"
    exchange.api("POST", "/v1/load", sheet.encode())


async def trade(exchange):
    async with client_of(exchange, "seller") as seller, client_of(exchange, "buyer") as buyer:
        for market in MARKETS:
            size = seller.instruments[market.symbol].quantity(int(2 * market.lots))
            await seller.sell(market.symbol, size, market.price, time_in_force="gtc")
            order = await buyer.buy(market.symbol, market.size, market.price, market.code, time_in_force="ioc")
            got = [Fraction(each) for each in (order.filled, order.average_price, order.fee)]
            assert got == [Fraction(market.size), Fraction(market.price), market.fee]


@pytest.fixture(scope="module")
def exchange(tmp_path_factory):
    """What the tests see has been through a restart."""
    made = Exchange(tmp_path_factory.mktemp("markets") / "venue", feed={"enabled": True}, view={"enabled": True})
    try:
        open_markets(made.up())
        asyncio.run(trade(made))
        assert made.down() == [0]
        made.up().wait_ready("view")
        asyncio.run(made.sync_feed())
        yield made
    finally:
        made.down()
    assert "Traceback" not in made.log()


def test_balances_are_exact_in_the_client_the_api_and_the_export(exchange):
    async def ask():
        async with client_of(exchange, "buyer") as buyer:
            return await buyer.balances()

    expected = buyers_totals()
    assert {asset: Fraction(balance.total) for asset, balance in asyncio.run(ask()).items()} == expected
    shown = exchange.balances("buyer")
    assert {asset: Fraction(shown[asset]["total"]) for asset in expected} == expected
    rows = csv.DictReader(output(exchange.cli("export", "balances", "--account", "buyer")).splitlines())
    assert {row["asset"]: Fraction(row["total"]) for row in rows} == expected
    assert exchange.balances("seller")["SHIB"]["held"] == "20000000000.00"


def test_the_audit_matches_every_command_again(exchange):
    assert "SHIB: 100000000000000.00 in accounts" in output(exchange.cli("audit", "--rematch"))


def test_history_has_each_markets_price(exchange):
    expected = [(market.symbol, Fraction(market.price), market.fee) for market in MARKETS]
    fills = exchange.api("GET", "/v1/events?account=buyer&type=fill")["events"]
    assert [(fill["symbol"], Fraction(fill["price"]), Fraction(fill["fee"])) for fill in fills] == expected
    rows = list(map(json.loads, output(exchange.cli("export", "trades", "--format", "jsonl")).splitlines()))
    assert [(row["symbol"], Fraction(row["price"]), Fraction(row["buy_fee"])) for row in rows] == expected
    assert [Fraction(row["value"]) for row in rows] == [market.value for market in MARKETS]
    story = output(exchange.cli("trace", "--client-id", "SHIBUSDT"))
    assert "20000000 SHIB-USDT at 0.00001234" in story
    assert "fee 247.5404;" in story


@each_market
def test_the_admin_api_shows_it(exchange, market):
    shown = exchange.api("GET", f"/v1/instruments/{market.symbol}")
    assert (shown["code"], shown["price_decimals"]) == (market.code, market.price_decimals)
    assert (Fraction(shown["last_price"]), shown["volume"]) == (Fraction(market.price), market.lots)
    [order] = exchange.api("GET", f"/v1/orders?symbol={market.symbol}")["orders"]
    assert (Fraction(order["price"]), order["open"]) == (Fraction(market.price), market.lots)


@each_market
def test_the_view_shows_it(exchange, market):
    def settled():
        quote = get(exchange, f"/api/quotes/{market.symbol}")
        return quote if quote["status"] == 200 and quote["asks"] and quote["last"] else None

    quote = eventually(settled)
    [(price, lots)] = quote["asks"]
    assert (Fraction(price), lots * Fraction(quote["lot"])) == (Fraction(market.price), Fraction(market.size))
    assert (quote["last"], Fraction(quote["tick"]), quote["currency"]) == (price, Fraction(market.tick), market.quote)


@pytest.mark.parametrize("first_seq", [None, 1])
def test_the_feed_reader_and_lookups_show_them(exchange, first_seq):
    async def read():
        addresses, last = reader_addresses(exchange.settings), await exchange.sync_feed()
        async with FeedReader(addresses, first_seq=first_seq) as feed, LookupClient(addresses.lookups) as lookups:
            await feed.until_reached(*last, timeout_s=30)
            assert set(feed.books.symbols) == {"AAPL", "MSFT", *(market.symbol for market in MARKETS)}
            for market in MARKETS:
                [(price, lots)] = feed.quotes(market.symbol)[1]
                assert (Fraction(price), lots) == (Fraction(market.price), market.lots)
                found = await lookups.lookup(market.symbol)
                told = found.reference
                assert (found.symbol, told.base, told.quote) == market[:3]
                assert Fraction(found.asks[0].price, 10**found.price_decimals) == Fraction(market.price)
                assert Fraction(told.lot, 10**told.base_decimals) == Fraction(market.lot)
            with pytest.raises(UnknownSymbolError):
                await lookups.lookup("NO-SUCH-SYMBOL")

    asyncio.run(read())


def test_tail_prints_them_also_from_the_middle_of_a_session(exchange):
    def adds(*options):
        lines = output(exchange.cli("tail", "--no-follow", "--json", *options)).splitlines()
        return [message for message in map(json.loads, lines) if message["type"] == "A"][: len(MARKETS)]

    whole = adds()
    assert [(add["stock"], add["price"]) for add in whole] == [(market.symbol, market.price) for market in MARKETS]
    assert adds("--from", whole[0]["seq"]) == whole
    assert "ask   0.00001234   20000000 in 1" in output(exchange.cli("tail", "--book", "--symbol", "SHIB-USDT"))


def test_gapless_order_takes_decimals_of_the_assets(exchange):
    words = "buyer", "buy", "shib-usdt", "20000000000", "0.00000012", "--time-in-force", "ioc", "--password-stdin"
    assert "buy 20000000000.00 SHIB-USDT at 0.00000012: canceled" in output(
        exchange.cli("order", *words, stdin=PASSWORD)
    )


def test_plain_ouch_uses_the_code_and_the_markets_scale(exchange):
    buyer = exchange.login("buyer", sequence=0)
    buyer.send(wire.enter(1000, "B", 1_999_999_999, 1_233, "SHIBUSDT", time_in_force="3"))
    accepted = buyer.read()
    assert (accepted.kind, accepted.quantity, accepted.price) == ("A", 1_999_999_999, 1_233)


@pytest.mark.parametrize(
    ("terms", "advice", "mended"),
    [
        ({"lot": "0.0001", "tick": "0.00001"}, "a tick of 0.0001 or a lot of 0.001 works", {"lot": "0.001"}),
        ({"tick": "0.00001", "max_price": "1000000"}, "a tick of 0.001 works", {"tick": "0.001"}),
        ({"tick": "1", "max_price": "3000000000"}, "below 1999999900", {"max_price": "1999999900"}),
    ],
)
def test_a_listing_that_cannot_work_is_refused_with_one_that_would(exchange, terms, advice, mended):
    listing = {"symbol": "TWENTY-CHARACTERS-20", "base": "ETH", "quote": "BTC"} | terms
    with pytest.raises(Refusal, match=advice):
        exchange.api("POST", "/v1/instruments", listing)
    assert exchange.api("POST", "/v1/instruments", listing | mended)["code"].startswith("TWENT")
    exchange.api("DELETE", "/v1/instruments/TWENTY-CHARACTERS-20")


def test_the_load_generator_reconciles_18_decimals(exchange):
    for market in (("--instruments", 1, "--wide"), ("--symbols", "SHIB-USDT")):
        assert json.loads(output(exchange.cli("loadgen", "--orders", 2_000, "--resting", 100, "--json", *market)))[
            "fills"
        ]


def test_the_sandboxs_default_funds_let_its_bots_trade_18_decimals(tmp_path):
    assets = "".join(f'[[assets]]\nname = "{name}"\ndecimals = 18\n' for name in ("SHIB", "USDT"))
    listing = '[[instruments]]\nsymbol = "SHIB-USDT"\nbase = "SHIB"\nquote = "USDT"\nlot = "1000"\ntick = "0.00000001"'
    (tmp_path / "market.toml").write_text(assets + listing)

    async def first_trade(box):
        async with box.client("MAKER") as maker, box.client("TAKER") as taker, box.feed() as feed:
            making = bots.make_market(maker, "SHIB-USDT", lambda: Decimal("0.00001234"))
            tasks = [asyncio.create_task(bot) for bot in (making, bots.take(taker, feed, "SHIB-USDT", interval_s=0.01))]
            await feed.until_live(30)
            await asyncio.wait_for(feed.until(lambda: feed.books.get("SHIB-USDT").trading.volume), 30)
            for task in tasks:
                task.cancel()
            return feed.books.get("SHIB-USDT").trading.open_price

    with Sandbox(accounts=["MAKER", "TAKER"], market=tmp_path / "market.toml") as box:
        assert asyncio.run(first_trade(box)) in (1_233, 1_235)
