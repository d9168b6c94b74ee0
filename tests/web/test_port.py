"""What every call shares: parameters, limits and sites."""

import asyncio
import http.client
import itertools
import json
from types import SimpleNamespace
from unittest.mock import Mock

import aiohttp
import msgspec
import pytest

from gapless.config.fields import split_address
from gapless.roles.web import errors, long_lists, websocket_api
from gapless.roles.web.parameters import Parameters
from tests.exchange import Exchange
from tests.web.caller import Caller

SITE = "https://shop.example"
WEIGHT = 50


@pytest.fixture(scope="module")
def exchange(tmp_path_factory):
    web = {"enabled": True, "cors_origins": SITE, "proxies": "127.0.0.1", "weight_per_minute": WEIGHT}
    made = Exchange(tmp_path_factory.mktemp("port") / "venue", web=web)
    yield made.up()
    made.down()


@pytest.fixture
def ask(exchange):
    def ask(path, method="GET", body=None, **headers):
        connection = http.client.HTTPConnection(*split_address(exchange.settings.web.listen), timeout=20)
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        answer = json.loads(response.read() or "{}")
        connection.close()
        return response.status, answer, response.headers

    return ask


def test_ping_and_time(ask):
    assert ask("/api/v3/ping")[:2] == (200, {})
    assert ask("/api/v3/time")[1]["serverTime"] > 10**12


@pytest.mark.parametrize(
    ("path", "body", "status", "code"),
    [
        ("/api/v3/ping?colour=red", None, 400, -1103),
        ("/api/v3/ping?a=1&a=2", None, 400, -1101),
        ("/api/v3/ping", "a=" + "1" * 10_000, 413, -1101),
        ("/api/v3/ping", b"a=\xff", 400, -1100),
        ("/api/v3/nothing", None, 404, -1020),
    ],
    ids=["unknown", "twice", "large", "not text", "no call"],
)
def test_what_is_not_honoured_is_refused(ask, path, body, status, code):
    got, answer, _ = ask(path, body=body)
    assert (got, answer["code"]) == (status, code)


def test_only_named_sites_may_call(ask):
    assert ask("/api/v3/ping", Origin=SITE)[2]["Access-Control-Allow-Origin"] == SITE
    assert "X-MBX-APIKEY" in ask("/api/v3/order", "OPTIONS", Origin=SITE)[2]["Access-Control-Allow-Headers"]
    assert ask("/api/v3/ping", Origin="https://other.example")[0] == 403
    assert ask("/api/v3/ping", Host="other.example")[0] == 403


def test_an_address_past_its_weight_waits_alone(ask):
    answers = [ask("/api/v3/ping", X_Forwarded_For="192.0.2.7") for _ in range(2 * WEIGHT + 1)]  # a minute may end
    _, answer, headers = next(each for each in answers if each[0] == 429)
    assert answer["code"] == -1003
    assert 1 <= int(headers["Retry-After"]) <= 61
    assert ask("/api/v3/ping", X_Forwarded_For="192.0.2.7, 192.0.2.8")[2]["X-MBX-USED-WEIGHT-1M"] == "1"


def test_the_description_names_each_parameter_as_it_is_sent(ask):
    order = ask("/openapi.json")[1]["paths"]["/api/v3/order"]["post"]
    required = {parameter["name"]: parameter["required"] for parameter in order["parameters"]}
    assert (required["symbol"], required["signature"], required["quoteOrderQty"]) == (True, True, False)


async def test_a_user_stream_tells_of_an_order_and_a_dividend(exchange):
    exchange.add_account("ALICE", USD=10, AAPL=100)
    alice, url = Caller(exchange, "ALICE"), f"http://{exchange.settings.web.listen}/ws-api/v3"
    async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
        await socket.send_json(alice.message(1, "userDataStream.subscribe.signature"))
        assert (await socket.receive_json(timeout=30))["status"] == 200
        assert alice.order("BUY", 1, "1")["status"] == (await socket.receive_json(timeout=30))["event"]["X"] == "NEW"
        exchange.api("POST", "/v1/assets/AAPL/dividends", {"amount": "0.5", "currency": "USD"})
        totals = set()
        while 60 not in totals:
            event = (await socket.receive_json(timeout=30))["event"]
            totals |= {float(held["f"]) + float(held["l"]) for held in event.get("B", ()) if held["a"] == "USD"}


async def test_long_answers_share_one_step_in_each_turn_of_the_loop():
    items, done = range(5 * long_lists.AT_ONCE), []
    answers = asyncio.gather(*(long_lists.encoded(items, lambda item: done.append(item) or item) for _ in range(3)))
    counts = []
    while not answers.done():
        await asyncio.sleep(0)
        counts.append(len(done))
    assert max(later - earlier for earlier, later in itertools.pairwise(counts)) == long_lists.AT_ONCE
    assert json.loads(msgspec.json.encode(answers.result())) == [list(items)] * 3


@pytest.mark.parametrize("at_once", [True, False])
async def test_a_subscription_that_is_refused_is_not_kept(at_once):
    watchers, refusal = [], errors.unavailable("the gateway has gone")
    answer = asyncio.get_running_loop().create_future()
    caller = SimpleNamespace(watch=watchers.append, unwatch=watchers.remove)
    signed = Mock(caller=caller, read=Mock(return_value=answer, side_effect=refusal if at_once else None))
    connection = websocket_api.Connection(Mock(), Mock(), Mock(), "", websocket_api.Options())
    answer.set_exception(refusal)
    with pytest.raises(errors.ApiError):
        await connection._subscribe(Parameters(), signed)
    await asyncio.sleep(0)
    assert (answer.exception(), watchers, connection._list_subscriptions(Parameters())) == (refusal, [], [])
