import contextlib
import signal
import socket

import aiohttp
import pytest

from gapless.config.fields import split_address
from gapless.errors import Refusal
from gapless.runtime.limiter import MAX_UNAUTHENTICATED
from tests import wire
from tests.exchange import Exchange, eventually
from tests.view.conftest import SMALL, get, until

pytestmark = pytest.mark.long


def test_gapless_up_serves_its_one_venue(make_exchange):
    exchange = make_exchange(**SMALL, view={"enabled": True}).up()
    until(exchange, "/api/quotes/AAPL", bids=[], asks=[], last=None, stale=False)
    trader = exchange.trader("T", USD=10**6, AAPL=1000)
    trader.send(wire.enter(1, "B", 300, "99.50"), wire.enter(2, "B", 5, "99.75"), wire.enter(3, "S", 5, "99.75"))
    for venue in ("primary", "consolidated"):
        until(exchange, f"/api/quotes/AAPL?venue={venue}", bids=[["99.50", 300]], asks=[], last="99.75", volume=5)
    assert get(exchange, "/api/quotes/AAPL?venue=ats") == {
        "status": 404,
        "error": "this view has no ats feed; set view.ats",
    }


def test_each_partition_is_read_and_goes_stale_by_itself(make_exchange):
    exchange = make_exchange(partitions=2, feed={"enabled": True}, view={"enabled": True}).up()
    exchange.trader("T", USD=1000).send(wire.enter(1, "B", 3, "10.00"))
    exchange.login("T", partition=1).send(wire.enter(1, "B", 4, "20.00", "MSFT"))
    until(exchange, "/api/quotes/AAPL?venue=primary", bids=[["10.00", 3]], tick="0.01")
    until(exchange, "/api/quotes/MSFT?venue=primary", bids=[["20.00", 4]], tick="0.01")
    exchange.kill("feed", signal.SIGSTOP, partition=1)
    try:
        until(exchange, "/api/quotes/MSFT", stale=True)
        until(exchange, "/api/quotes/AAPL", stale=False)
    finally:
        exchange.kill("feed", signal.SIGCONT, partition=1)


def test_the_view_and_tail_follow_a_symbol_to_another_partition(make_exchange):
    exchange = make_exchange(partitions=2, feed={"enabled": True}, view={"enabled": True}).up()
    trader = exchange.trader("T", USD=1000)
    until(exchange, "/api/quotes/MSFT", bids=[])
    exchange.api("DELETE", "/v1/instruments/MSFT")
    exchange.api("POST", "/v1/instruments", {"symbol": "MSFT", "base": "MSFT", "quote": "USD", "partition": 0})
    trader.drain()  # then its gateway has heard of the listing
    trader.send(wire.enter(1, "B", 7, "98", "MSFT"))
    until(exchange, "/api/quotes/MSFT", bids=[["98.00", 7]])
    heard = [exchange.cli("tail", f"--partition={number}", "--no-follow").stdout for number in range(2)]
    assert [("MSFT" in text, "AAPL" in text) for text in heard] == [(True, True), (True, False)]
    assert "choose --partition 0 to 1" in exchange.cli("tail").stderr


def test_the_view_leaves_one_readers_datagrams_to_that_reader(make_exchange):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as reader:
        reader.bind(("127.0.0.1", 0))
        feed = {"enabled": True, "group": "{}:{}".format(*reader.getsockname())}
        exchange = make_exchange(**SMALL | {"feed": feed}, view={"enabled": True}).up()
        until(exchange, "/api/quotes/AAPL", stale=False)


def test_lots_of_two_sizes_add_up_and_a_silent_venue_leaves(venues):
    venues.list("LOTS", ats="100")
    venues.order("primary", "LOTS", "B", 30, "99.50")
    venues.order("primary", "LOTS", "S", 7, "99.60")
    venues.order("ats", "LOTS", "B", 2, "99.50")
    venues.order("ats", "LOTS", "B", 1, "99.70")
    both = {"bids": [["99.70", 100], ["99.50", 230]], "crossed": True, "lot": "1"}
    until(venues.view, "/api/quotes/LOTS", **both, upper_limit="110.00", par_value="0.01")
    until(venues.view, "/api/quotes/lots?venue=ats", bids=[["99.70", 1], ["99.50", 2]], lot="100", crossed=False)
    venues.ats.kill("feed", signal.SIGSTOP)
    try:
        until(venues.view, "/api/quotes/LOTS", bids=[["99.50", 30]], sources=["primary"], crossed=False, stale=False)
        assert get(venues.view, "/api/quotes/LOTS?venue=ats")["stale"]
    finally:
        venues.ats.kill("feed", signal.SIGCONT)
    until(venues.view, "/api/quotes/LOTS", **both)


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/api/quotes/NOPE", 404, "not listed"),
        ("/api/quotes/%E2%82%AC%3Cb%3E", 404, "not listed"),
        ("/api/quotes/AAPL?venue=dark", 400, "allowed: primary, ats, consolidated"),
        ("/api/bars/AAPL?seconds=7", 400, "allowed: 5, 60"),
        ("/api/quotes/AAPL?veneu=ats", 400, "unknown field `veneu`"),
        ("/api/bars/AAPL?second=60", 400, "unknown field `second`"),
        ("/api/trades/AAPL?venue=ats", 400, "unknown field `venue`"),
        ("/api/quote/AAPL", 404, "/api/quotes/{symbol}"),
        ("/api/trades/AAPL?limit=0", 400, "limit"),
    ],
)
def test_a_bad_request_is_told_why(venues, path, status, words):
    answer = get(venues.view, path)
    assert answer["status"] == status
    assert words in answer["error"]


async def test_a_viewer_that_waits_gets_the_newest_depth_and_every_trade(venues):
    venues.list("SLOW")
    until(venues.view, "/api/quotes/SLOW", pending=False, sources=["primary", "ats"])
    async with aiohttp.ClientSession() as session, session.ws_connect(f"{venues.url}/api/stream") as link:
        await link.send_json({"rows": ["SLOW", "NOPE"], "quotes": ["SLOW"], "frames": 1})
        while "quotes" not in await link.receive_json():
            pass
        for lots in range(1, 31):
            venues.order("primary", "SLOW", "B", lots + 1, "101.00")
            venues.order("primary", "SLOW", "S", lots, "101.00")
        until(venues.view, "/api/quotes/SLOW", volume=sum(range(31)))
        await link.send_json({"frames": 1})
        frame = await link.receive_json()
    assert frame["quotes"]["SLOW"]["consolidated"]["bids"] == [["101.00", 30]]
    assert [(row["symbol"], row["change"], row["percent"]) for row in frame["rows"]] == [("SLOW", "1.00", "1.00")]
    assert sum(sale["quantity"] for sale in frame["trades"]["SLOW"]["list"]) == sum(range(31))
    assert get(venues.view, "/api/trades/SLOW")["list"] == frame["trades"]["SLOW"]["list"]
    assert sum(bar[5] for bar in get(venues.view, "/api/bars/SLOW")["bars"]) == sum(range(31))


async def test_connections_that_ask_nothing_give_way_and_a_viewer_stays(venues):
    address = split_address(venues.view.settings.view.listen)
    async with aiohttp.ClientSession() as session, session.ws_connect(f"{venues.url}/api/stream") as link:
        with contextlib.ExitStack() as idle:
            for _ in range(MAX_UNAUTHENTICATED + 5):
                idle.enter_context(socket.create_connection(address))
            eventually(lambda: venues.view.metric("view", "gapless_strangers_dropped_total", reason="limit") >= 5)
            assert get(venues.view, "/api/market")["status"] == 200
        await link.send_json({"quotes": ["AAPL"]})
        while "quotes" not in await link.receive_json():
            pass


async def test_viewers_are_limited_and_a_bad_message_is_named(venues):
    eventually(lambda: venues.view.metric("view", "gapless_view_viewers") == 0)
    async with aiohttp.ClientSession() as session:
        links = [await session.ws_connect(f"{venues.url}/api/stream") for _ in range(4)]
        with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
            await session.ws_connect(f"{venues.url}/api/stream")
        await links[0].send_json({"watch": []})
        while (message := await links[0].receive()).type == aiohttp.WSMsgType.TEXT:
            pass
        assert (message.data, message.extra) == (1008, "Object contains unknown field `watch`")


@pytest.mark.parametrize("ats", ["127.0.0.1:17015", "soup=nowhere", "lookups=127.0.0.1:1", "soup=a:1 soup=a:2"])
def test_a_bad_feed_setting_is_refused(tmp_path, ats):
    with pytest.raises(Refusal, match=r"view\.ats: .*soup=10"):
        Exchange(tmp_path / "view", view={"ats": ats})
