"""Market data through real processes. One exchange serves all cases, each with a symbol of its own."""

import asyncio
import json
import random
import shutil
import socket
import sqlite3
import time
from collections import Counter
from contextlib import closing
from decimal import Decimal

import aiohttp
import pytest

from gapless.config.fields import split_address
from gapless.roles.web.market.broadcast import MAX_UNSENT_BYTES
from gapless_protocol.client import Client
from tests.exchange import PASSWORD, Exchange, eventually

pytestmark = pytest.mark.long
PATIENCE_S = 60


@pytest.fixture(scope="module")
def venue(tmp_path_factory):
    exchange = Exchange(tmp_path_factory.mktemp("market") / "venue", feed={"enabled": True}, web={"enabled": True}).up()
    try:
        exchange.add_account("ALICE", USD=10**10, AAPL=10**8, MSFT=10**8)
        yield exchange
    finally:
        exchange.down()
        print(exchange.log())


@pytest.fixture
async def web(venue):
    async with aiohttp.ClientSession(f"http://{venue.settings.web.listen}") as session:
        yield session


def trader(venue):
    return Client(venue.settings.gateway.listen, "ALICE", PASSWORD)


async def get(web, path, **query):
    """Waits for a role that is starting, or has yet to hear of a new symbol."""
    async with asyncio.timeout(PATIENCE_S):
        while True:
            try:
                async with web.get(f"/api/v3/{path}", params=query) as response:
                    answer = await response.json()
                if response.status == 200:
                    return answer
                assert answer["code"] in (-1001, -1121), answer
            except aiohttp.ClientConnectionError:
                pass
            await asyncio.sleep(0.05)


async def listed(venue, web, name, **terms):
    venue.api("POST", "/v1/assets", {"name": name, "decimals": 8})
    venue.api("POST", "/v1/instruments", {"symbol": f"{name}-USD", "base": name, "quote": "USD", **terms})
    venue.api("POST", "/v1/accounts/ALICE/deposits", {"asset": name, "amount": "1000000"})
    await get(web, "depth", symbol=f"{name}USD")
    return f"{name}-USD", f"{name}USD"


async def receive(link):
    return await link.receive_json(timeout=PATIENCE_S)


async def test_trades_candles_and_tickers_through_a_bust_a_split_and_restarts(venue, web):
    own, symbol = await listed(venue, web, "ACME", lot="0.5")
    async with trader(venue) as alice:
        for price in ("100", "100", "150"):
            await alice.sell(own, 2, price)
        await alice.buy(own, 6, "150")
        await alice.buy(own, 4, "96")
        await alice.sell(own, "1.5", "96")
    trades = await get(web, "trades", symbol=symbol)
    assert [(each["price"], each["qty"], each["isBuyerMaker"]) for each in trades] == [
        *[("100.00", "2.00", False)] * 2,
        ("150.00", "2.00", False),
        ("96.00", "1.50", True),
    ]
    joined = await get(web, "aggTrades", symbol=symbol, startTime=trades[0]["time"], limit=1)
    assert [(each["f"], each["l"], each["q"]) for each in joined] == [(trades[0]["id"], trades[1]["id"], "4.00")]
    assert await get(web, "historicalTrades", symbol=symbol, fromId=trades[2]["id"]) == trades[2:]

    async def figures():
        ticker = await get(web, "ticker/24hr", symbol=symbol)
        for interval in ("1s", "5m", "1w", "1M"):
            traded = [row for row in await get(web, "klines", symbol=symbol, interval=interval) if row[8]]
            assert traded[0][0] <= trades[0]["time"] <= traded[0][6]
            assert sum(Decimal(row[5]) for row in traded) == Decimal(ticker["volume"])
            assert max(Decimal(row[2]) for row in traded) == Decimal(ticker["highPrice"])
        return [ticker[name] for name in ("highPrice", "lastPrice", "volume", "quoteVolume", "priceChangePercent")]

    assert await figures() == ["150.00", "96.00", "7.50", "844.00", "-4.00"]
    assert (await get(web, "ticker/bookTicker", symbol=symbol))["bidQty"] == "2.50"
    venue.api("POST", f"/v1/trades/{trades[2]['id']}/bust", {})
    await venue.sync_feed()  # the admin API may answer before the engine has told the other roles
    assert await figures() == ["100.00", "96.00", "5.50", "544.00", "-4.00"]
    venue.api("POST", "/v1/assets/ACME/splits", {"new": 4, "old": 1, "id": "four"})
    await venue.sync_feed()
    after_split = ["25.00", "24.00", "22.00", "544.00", "-4.00"]
    assert await figures() == after_split

    store = venue.home.feed / "trades.db"

    def damage():
        with closing(sqlite3.connect(store)) as database:
            database.execute("PRAGMA user_version = 999")

    for harm in (lambda: None, damage):
        venue.kill("feed")
        harm()
        await get(web, "ping")
        assert await figures() == after_split
        assert await get(web, "trades", symbol=symbol) == [*trades[:2], trades[3]]


async def test_filters_are_the_instruments_own(venue, web):
    own, symbol = await listed(venue, web, "WON", lot="0.25", tick_table="0:0.01,100:0.05", min_value="7")

    async def filters():
        (described,) = (await get(web, "exchangeInfo", symbols=json.dumps([symbol])))["symbols"]
        return {name: figure for each in described["filters"] for name, figure in each.items()}

    assert (await filters()).items() >= {"tickSize": "0.01", "maxPrice": "100.00", "stepSize": "0.25"}.items()
    async with trader(venue) as alice:
        await alice.sell(own, 1, "120")
        await alice.buy(own, 1, "120")
    assert (await filters()).items() >= {"tickSize": "0.05", "minPrice": "100.00", "minNotional": "7.00"}.items()


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("depth?symbol=NOPE", -1121),
        ("depth?symbol=AAPL&limit=0", -1130),
        ("depth?symbol=AAPL&symbolStatus=HALT", -1220),
        ("klines?symbol=AAPL&interval=7m", -1120),
        ("klines?symbol=AAPL&interval=1d&timeZone=15", -1130),
        ("ticker?symbol=AAPL&windowSize=8d", -1130),
        ("ticker/price?symbols=AAPL", -1130),
        ("ticker/price?symbol=AAPL&symbols=[]", -1128),
    ],
)
async def test_bad_questions_are_refused(web, path, code):
    await get(web, "depth", symbol="AAPL")
    async with web.get(f"/api/v3/{path}") as response:
        assert (response.status, (await response.json())["code"]) == (400, code)


async def test_streams_by_each_route(venue, web):
    own, symbol = await listed(venue, web, "FLOW")
    name = symbol.lower()
    kinds = "aggTrade", "kline_1s", "ticker", "miniTicker", "ticker_1h", "avgPrice", "bookTicker", "depth5@100ms"
    names = [f"{name}@{kind}" for kind in kinds] + ["!miniTicker@arr"]
    async with (
        web.ws_connect(f"/ws/{name}@trade") as by_path,
        web.ws_connect("/ws/0") as by_message,
        web.ws_connect(f"/stream?streams={'/'.join(names)}") as combined,
        trader(venue) as alice,
    ):
        for sent, code in (("{", 3), ('{"method":"SUBSCRIBE","params":["nope@trade"],"id":1}', 2)):
            await by_message.send_str(sent)
            assert (await receive(by_message))["error"]["code"] == code
        await by_message.send_json({"method": "SUBSCRIBE", "params": [f"{name}@trade"], "id": "a"})
        assert await receive(by_message) == {"result": None, "id": "a"}
        await alice.sell(own, 5, "10")
        await alice.buy(own, 2, "10")
        event = await receive(by_path)
        assert (event["e"], event["s"], event["p"], event["q"], event["m"]) == ("trade", symbol, "10.00", "2.00", False)
        assert await receive(by_message) == event
        wanted = dict(
            zip(
                names,
                (
                    lambda data: data["a"] == event["t"],
                    lambda data: data["k"]["x"] and data["k"]["v"] == "2.00" and data["k"]["t"] <= event["T"],
                    lambda data: (data["c"], data["A"], data["n"]) == ("10.00", "3.00", 1),
                    lambda data: data["q"] == "20.00",
                    lambda data: (data["e"], data["w"]) == ("1hTicker", "10.00"),
                    lambda data: data["w"] == "10.00",
                    lambda data: (data["a"], data["A"]) == ("10.00", "3.00"),
                    lambda data: data["asks"] == [["10.00", "3.00"]],
                    lambda data: any(each["s"] == symbol and each["v"] == "2.00" for each in data),
                ),
                strict=True,
            )
        )
        async with asyncio.timeout(PATIENCE_S):
            while wanted:
                message = await receive(combined)
                if message["stream"] in wanted and wanted[message["stream"]](message["data"]):
                    del wanted[message["stream"]]


class LocalBook:
    """Follows Binance's own procedure, and starts again when its connection is closed."""

    def __init__(self, web):
        self.web, self.levels, self.updates = web, None, 0

    async def follow(self):
        while True:
            try:
                async with self.web.ws_connect("/ws/aapl@depth@100ms") as link:
                    await self.follow_on(link)
            except aiohttp.ClientError:
                await asyncio.sleep(0.05)

    async def follow_on(self, link):
        await asyncio.sleep(0.1)  # so that the snapshot falls between two events
        snapshot = await get(self.web, "depth", symbol="AAPL", limit=5_000)
        self.levels = {
            (side[0], Decimal(price)): Decimal(size) for side in ("bids", "asks") for price, size in snapshot[side]
        }
        last_id = None
        async for message in link:
            event = message.json()
            assert last_id is None or event["U"] == last_id + 1
            assert last_id is not None or event["U"] <= snapshot["lastUpdateId"] + 1
            last_id = event["u"]
            if last_id > snapshot["lastUpdateId"]:
                self.updates += 1
                self.levels |= {(side, Decimal(price)): Decimal(size) for side in "ba" for price, size in event[side]}
                self.levels = {place: size for place, size in self.levels.items() if size}


async def test_a_book_from_the_stream_equals_the_engines_through_restarts(venue, web):
    book, chance = LocalBook(web), random.Random(1)
    following = asyncio.create_task(book.follow())
    async with trader(venue) as alice:

        async def churn():
            for _ in range(40):
                side = chance.choice(["buy", "sell"])
                price = 100 + chance.randint(-2, 12) * (-1 if side == "buy" else 1)
                await alice.place("AAPL", side, chance.randint(1, 50), price)
                if chance.random() < 0.4 and alice.open_orders:
                    await alice.cancel(chance.choice(alice.open_orders))
                await asyncio.sleep(0.005)

        for role in ("feed", "web", "gateway", "engine", "archiver"):
            await churn()
            await asyncio.to_thread(venue.kill, role)
            await churn()
            wanted = Counter()
            for order in alice.open_orders:
                wanted["b" if order.side == "buy" else "a", order.price] += order.remaining
            deadline_s = time.monotonic() + PATIENCE_S
            while book.levels != wanted and not following.done() and time.monotonic() < deadline_s:
                await asyncio.sleep(0.05)
            assert book.levels == wanted, following
    assert book.updates
    assert not following.done()
    following.cancel()


async def test_a_reader_that_stalls_is_cut_off_alone(venue, web):
    await get(web, "trades", symbol="MSFT")
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4_096)
        stalled.connect(split_address(venue.settings.web.listen))
        stalled.sendall(
            f"GET /ws/msft@trade HTTP/1.1\r\nHost: {venue.settings.web.listen}\r\nUpgrade: websocket\r\n"
            "Connection: Upgrade\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
            "Sec-WebSocket-Version: 13\r\n\r\n".encode()
        )
        assert b" 101 " in stalled.recv(200)
        async with web.ws_connect("/ws/msft@trade") as link, trader(venue) as alice:
            ids = []
            while not venue.metric("web", "gapless_web_slow_readers_total"):
                assert len(ids) < MAX_UNSENT_BYTES // 20, "it was not cut off"
                for _ in range(500):
                    alice.submit("MSFT", "sell", 1, "10")
                await alice.buy("MSFT", 500, "10")
                ids += [(await receive(link))["t"] for _ in range(500)]
    assert ids == list(range(ids[0], ids[0] + len(ids)))


async def test_trades_that_the_journal_has_lost_leave_the_store(make_exchange, tmp_path):
    venue = make_exchange(feed={"enabled": True}, web={"enabled": True}).up()
    venue.add_account("ALICE", USD=10**6, AAPL=10**3)

    async def trade_at(price):
        async with trader(venue) as alice, aiohttp.ClientSession(f"http://{venue.settings.web.listen}") as web:
            await alice.sell("AAPL", 1, price)
            await alice.buy("AAPL", 1, price)
            prices = [each["price"] for each in await get(web, "trades", symbol="AAPL")]
            return prices, (await get(web, "ticker/24hr", symbol="AAPL"))["highPrice"]

    await trade_at("100")
    venue.down()
    shutil.copytree(venue.home.journal, tmp_path / "older")
    venue.up()
    assert await trade_at("105") == (["100.00", "105.00"], "105.00")
    venue.down()
    shutil.rmtree(venue.home.journal)
    shutil.copytree(tmp_path / "older", venue.home.journal)
    assert venue.cli("repair", "--accept-loss").returncode == 0
    venue.up().api("PATCH", "/v1/venue", {"mode": "open"})
    assert await trade_at("101") == (["100.00", "101.00"], "101.00")
    assert not (venue.home.feed / "trades.db.old").exists()


async def test_an_auction_and_a_relisting(venue, web):
    own, symbol = await listed(venue, web, "BACK")
    venue.api("POST", f"/v1/instruments/{own}/phase", {"phase": "opening"})
    async with trader(venue) as alice:
        sold = await alice.sell(own, 3, "20")
        await alice.buy(own, 3, "20")
        venue.api("POST", f"/v1/instruments/{own}/phase", {"phase": "trading"})
        await alice.until_done(sold)
    async with web.ws_connect(f"/ws/{symbol.lower()}@depth@100ms") as link:
        venue.api("DELETE", f"/v1/instruments/{own}")
        assert (await link.receive(PATIENCE_S)).data == aiohttp.WSCloseCode.SERVICE_RESTART
    venue.api("POST", "/v1/instruments", {"symbol": own, "base": "BACK", "quote": "USD", "lot": "10"})
    async with trader(venue) as alice:
        await alice.sell(own, 10, "21")
        await alice.buy(own, 10, "21")
    trades = await get(web, "trades", symbol=symbol)
    assert [(each["price"], each["qty"]) for each in trades] == [("20.00", "3.00"), ("21.00", "10.00")]
    assert (await get(web, "ticker/24hr", symbol=symbol))["volume"] == "13.00"


async def test_with_partitions_and_a_pruned_journal(make_exchange):
    venue = make_exchange(partitions=2, engine={"segment_kb": 64}, feed={"enabled": True}, web={"enabled": True}).up()
    venue.add_account("ALICE", USD=10**6, AAPL=10**4, MSFT=10**4)

    async def trade(symbol, count):
        async with trader(venue) as alice:
            for _ in range(count):
                await alice.sell(symbol, 1, "10")
                await alice.buy(symbol, 1, "10")

    async def counts():
        async with aiohttp.ClientSession(f"http://{venue.settings.web.listen}") as web:
            return {each["symbol"]: each["count"] for each in await get(web, "ticker/24hr")}

    def is_checkpointed():
        """Pruning keeps what the older of two checkpoints needs."""
        newest = [max(folder.glob("*.checkpoint"), default=None) for folder in (venue.home.journal, venue.home.feed)]
        return all(path and int(path.stem) > traded_seq for path in newest)

    for count in (300, 1, 1):
        await trade("AAPL", count)
        traded_seq = venue.metric("gateway", "gapless_sequence")
        venue.api("POST", "/v1/day/end", {})
        venue.api("POST", "/v1/day/start", {})
        eventually(is_checkpointed)
    await trade("MSFT", 2)
    assert await counts() == {"AAPL": 302, "MSFT": 2}
    venue.down()
    assert venue.cli("prune", "--partition", 0, "--keep-days", 1, "--delete").returncode == 0
    venue.up()
    assert await counts() == {"AAPL": 302, "MSFT": 2}
    venue.down()
    for home in venue.home.each_partition():
        for path in home.feed.glob("trades.db*"):
            path.unlink()
    venue.up()
    await trade("AAPL", 1)
    left = await counts()
    assert 1 <= left["AAPL"] < 302
    assert left["MSFT"] == 2
