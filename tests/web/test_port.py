"""What every call shares: parameters, limits and sites."""

import http.client
import json

import pytest

from gapless.config.fields import split_address
from tests.exchange import Exchange

SITE = "https://shop.example"
WEIGHT = 50


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    web = {"enabled": True, "cors_origins": SITE, "proxies": "127.0.0.1", "weight_per_minute": WEIGHT}
    exchange = Exchange(tmp_path_factory.mktemp("port") / "venue", web=web).up()

    def ask(path, method="GET", body=None, **headers):
        connection = http.client.HTTPConnection(*split_address(exchange.settings.web.listen), timeout=20)
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        answer = json.loads(response.read() or "{}")
        connection.close()
        return response.status, answer, response.headers

    yield ask
    exchange.down()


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
