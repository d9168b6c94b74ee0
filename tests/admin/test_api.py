import http.client
import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from gapless.cli.admin.commands import COMMANDS
from gapless.config.fields import split_address
from gapless.config.home import READ_TOKEN_FILE
from gapless.errors import Refusal
from gapless.roles.admin.client import AdminClient
from gapless.roles.admin.endpoints.catalog import ENDPOINTS
from gapless.roles.admin.errors import InvalidError, UnknownNameError
from tests.exchange import PASSWORD
from tests.wire import LoginRejectedError, enter


def raw(exchange, method, path, body=None, token="admin.token", **headers):
    connection = http.client.HTTPConnection(*split_address(exchange.settings.admin.listen), timeout=20)
    if token:
        headers["Authorization"] = f"Bearer {exchange.home.credential(token)}"
    connection.request(method, path, body, headers)
    with connection.getresponse() as response:
        answer = response.status, json.load(response)
    connection.close()
    return answer


def pages(call, path, key):
    after, items = 0, []
    while True:
        page = call("GET", f"{path}&after={after}")
        items += page[key]
        if (after := page["next"]) == page.get("head"):
            return items


def test_btc_usd_listed_while_running_balances_to_the_last_unit(exchange):
    buyer = exchange.trader("buyer", USD="100000")
    exchange.api("POST", "/v1/assets", {"name": "BTC", "decimals": 8})
    listing = {"symbol": "BTC-USD", "base": "BTC", "quote": "USD", "lot": "0.0001"}
    with pytest.raises(Refusal, match=r"a tick of 1\.00 or a lot of 0\.01 works"):
        exchange.api("POST", "/v1/instruments", listing)
    exchange.api("POST", "/v1/instruments", listing | {"tick": "1", "maker_fee": "-0.01%", "taker_fee": "0.00075"})
    seller = exchange.trader("seller", BTC="1.23456789")
    seller.send(enter(1, "S", 1, "61237", "BTC-USD"), enter(2, "S", 12_344, "61239", "BTC-USD"))
    assert [message.kind for message in seller.drain()] == ["A", "A"]
    buyer.send(enter(1, "B", 7_778, "61240", "BTC-USD"))
    assert [message.kind for message in buyer.drain()] == ["A", "E", "E"]

    # Worth 6.1237 and 47,625.5703. Fees round up, to 0.0046 and 35.7192; rebates down, to 0.0006 and 4.7625.
    fee_account = exchange.api("GET", "/v1/accounts?limit=1")["accounts"][0]["name"]
    expected = {
        ("buyer", "USD"): "52332.5822",
        ("buyer", "BTC"): "0.7778",
        ("seller", "USD"): "47636.4571",
        ("seller", "BTC"): "0.45676789",
        (fee_account, "USD"): "30.9607",
    }
    assert {key: exchange.balances(key[0])[key[1]]["total"] for key in expected} == expected
    assert exchange.balances("seller")["BTC"]["available"] == "0.00006789"

    read = AdminClient(exchange.home, token_file=READ_TOKEN_FILE).call
    events = pages(read, "/v1/events?limit=2", "events")
    assert Counter(event["type"] for event in events) == {"transfer": 2, "fill": 4, "fee": 2}
    totals = Counter()
    for event in events:
        for asset, amount in [("asset", "amount"), ("base", "base_amount"), ("quote", "quote_amount")]:
            if asset in event:
                totals[event["account"], event[asset]] += Decimal(event[amount])
    assert totals == {key: Decimal(total) for key, total in expected.items()}
    buyers = [event for event in events if event["account"] == "buyer"]
    assert pages(read, "/v1/events?limit=1&account=buyer", "events") == buyers
    assert [fill["fee"] for fill in read("GET", "/v1/events?account=buyer&type=fill")["events"]] == [
        "0.0046",
        "35.7192",
    ]

    exchange.api("DELETE", "/v1/instruments/BTC-USD")
    assert exchange.balances("seller")["BTC"]["held"] == "0"
    exchange.api("PATCH", "/v1/assets/BTC", {"listed": False})
    with pytest.raises(Refusal, match="delisted"):
        exchange.api("POST", "/v1/accounts/seller/deposits", {"asset": "BTC", "amount": "1"})
    exchange.api("POST", "/v1/accounts/seller/withdrawals", {"asset": "BTC", "amount": "0.45676789"})
    exchange.api("POST", "/v1/day/end")
    assert exchange.api("POST", "/v1/day/start")["session"] != buyer.session
    assert pages(read, "/v1/events?account=buyer", "events") == buyers
    assert exchange.cli("audit").returncode == 0


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "/v1/accounts", "{", 400, "not JSON"),
        ("POST", "/v1/accounts", b'{"name": "\xff"}', 400, "not JSON"),
        ("POST", "/v1/accounts", "[" * 60_000, 400, "not JSON"),
        ("POST", "/v1/accounts", "[]", 400, "Expected `object`"),
        ("POST", "/v1/accounts", '{"name": "two words"}', 400, "name: .*up to 64"),
        ("POST", "/v1/accounts", '{"name": "a", "pasword": "x"}', 400, "Unknown field `pasword`"),
        ("POST", "/v1/accounts", '{"name": "a", "password": "much too long"}', 400, "1 to 10 ASCII"),
        ("POST", "/v1/accounts", '{"name": "a", "max_rate": -1}', 400, "allowed: 0 to"),
        ("POST", "/v1/accounts", " " * 70_000, 413, "at most"),
        ("GET", "/v1/accounts/a", None, 404, "no account"),
        ("GET", "/v1/accounts?limit=0", None, 400, "allowed: 1 to 10000"),
        ("GET", "/v1/instruments/%C3%A9", None, 404, "no instrument"),
        ("PATCH", "/v1/instruments/AAPL", '{"taker_fee": "11%"}', 400, "allowed: 0 to 10.00"),
        ("PATCH", "/v1/instruments/AAPL", '{"taker_fee": 0.1}', 400, "Expected `str`"),
        ("PATCH", "/v1/instruments/AAPL", '{"maker_fee": "-1%"}', 409, "rebate exceeds"),
        ("POST", "/v1/instruments", '{"symbol": "AAPL", "base": "AAPL", "quote": "USD"}', 409, "listed already"),
        ("POST", "/v1/instruments/AAPL/phase", '{"phase": "lunch"}', 400, "allowed: .*halted"),
        ("POST", "/v1/orders/cancel", "{}", 400, "or else ask for all"),
        ("POST", "/v1/day/start", None, 409, "end it first"),
        ("GET", "/v1/events?after=999999", None, 409, "journal ends"),
        ("GET", "/v1/events?after=1&stream=ZZZZ-0-1", None, 409, "not in this journal"),
        ("GET", "/v1/events?account=FEES&account=FEES", None, 400, "account is given twice"),
        ("GET", "/v1/orders?symbol=AAPL&symbol=MSFT", None, 400, "symbol is given twice"),
        ("GET", "/v1/orders?acount=FEES", None, 400, "Unknown field `acount`"),
        ("GET", "/openapi.json?a=1", None, 400, "no query parameters"),
        ("POST", "/v1/orders/cancel", '{"symbol": "AAPL", "symbol": "MSFT"}', 400, "symbol is given twice"),
        ("POST", "/v1/day/end", '{"dry_run": true}', 400, "takes no body"),
        ("POST", "/v1/accounts/FEES/deposits", '{"asset": "USD", "amount": "1", "id": ""}', 400, "1 to 128 printable"),
        ("PATCH", "/v1/accounts/FEES", '{"self_trade": "never"}', 400, "allowed: allow"),
        ("GET", "/v1/nothing", None, 404, "openapi"),
        ("DELETE", "/v1/venue", None, 405, "not allowed"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_explained(shared, method, path, body, status, cause):
    answer = raw(shared, method, path, body)
    assert answer[0] == status, answer
    assert re.search(cause, answer[1]["error"])


def test_the_engine_shows_the_refusals_and_what_counts_against_the_limits(shared):
    before = shared.metric("engine", "gapless_admin_refusals_total", status="413")
    assert raw(shared, "POST", "/v1/accounts", " " * 70_000)[0] == 413
    assert shared.metric("engine", "gapless_admin_refusals_total", status="413") == before + 1
    assert shared.metric("engine", "gapless_accounts") == shared.api("GET", "/v1/venue")["accounts"]
    assert shared.metric("engine", "gapless_assets") == len(shared.api("GET", "/v1/assets"))


def test_every_endpoint_needs_a_token_is_described_and_has_a_command(shared):
    described = shared.api("GET", "/openapi.json")
    for method, path in ENDPOINTS:
        assert raw(shared, method, path, token="")[0] == raw(shared, method, path, token="secret")[0] == 401
        assert (raw(shared, method, path, token="read.token")[0] == 403) == (method != "GET" or "staff" in path)
        assert described["paths"][path][method.lower()]["summary"]
        assert f"{method} {path}" in {command.call for command in COMMANDS}
    text = json.dumps(described)
    assert set(re.findall(r"#/components/schemas/(\w+)", text)) <= set(described["components"]["schemas"])
    assert "\\Z" not in text


def test_changes_at_once_lose_nothing(shared):
    shared.api("POST", "/v1/accounts", {"name": "many"})
    edits = {"max_quantity": 5, "max_value": "7.50", "max_rate": 9, "max_open_orders": 3, "id": "m"}
    calls = [("PATCH", "/v1/accounts/many", {name: value}) for name, value in edits.items()]
    calls += [("POST", "/v1/accounts", {"name": f"n{number}", "password": "x"}) for number in range(8)]
    calls += [("POST", "/v1/accounts/many/deposits", {"asset": "USD", "amount": "1", "id": "once"})] * 4
    with ThreadPoolExecutor(len(calls)) as pool:
        answers = list(pool.map(lambda call: shared.api(*call), calls))
    assert edits.items() <= shared.api("GET", "/v1/accounts/m").items()
    assert sorted(answer["repeated"] for answer in answers[-4:]) == [False, True, True, True]
    assert shared.balances("many")["USD"]["total"] == "1.00"
    for clash in ({"name": "M", "id": "n1"}, {"name": "m"}, {"name": "MANY", "password": "other"}):
        with pytest.raises(Refusal, match="is taken"):
            shared.api("POST", "/v1/accounts", clash)


def test_controls_reach_the_trader(shared):
    carol = shared.trader("carol", USD=10_000)
    refs = iter(range(1, 100))

    def tried(quantity=1, price="10"):
        carol.drain()
        carol.send(enter(next(refs), "B", quantity, price, "MSFT"))
        return carol.read().kind

    for path, control, undo, order in [
        ("accounts/carol", {"max_quantity": 5}, {"max_quantity": 0}, (6, "10")),
        ("accounts/carol", {"max_value": "50"}, {"max_value": "0"}, (1, "50.01")),
        ("accounts/carol", {"max_open_orders": 2}, {"max_open_orders": 100}, ()),
        ("instruments/MSFT", {"tick": "0.05"}, {"tick": "0.01"}, (1, "10.01")),
        ("instruments/MSFT", {"reference": "10", "band": "5%"}, {"band": "0"}, (1, "10.51")),
        ("venue", {"mode": "cancel-only"}, {"mode": "open"}, ()),
        ("venue", {"mode": "halted"}, {"mode": "open"}, ()),
        ("accounts/carol", {"blocked": True}, {"blocked": False}, ()),
    ]:
        shared.api("PATCH", f"/v1/{path}", control)
        assert tried(*order) == "J", control
        shared.api("PATCH", f"/v1/{path}", undo)
        assert tried(*order) == "A", undo
    assert shared.api("PATCH", "/v1/accounts/carol", {"suspended": True})["open_orders"] == 0
    carol.last_words()
    with pytest.raises(LoginRejectedError, match="suspended"):
        shared.login("carol")
    shared.api("PATCH", "/v1/accounts/carol", {"suspended": False})
    shared.api("PUT", "/v1/accounts/carol/password", {"password": "Zq8-fresh"})
    with pytest.raises(LoginRejectedError):
        shared.login("carol", PASSWORD)
    shared.login("carol", "Zq8-fresh")
    for file in [shared.log_path, *shared.home.journal.glob("*.segment")]:
        assert b"zq8-fresh" not in file.read_bytes().lower()


def test_orders_are_listed_in_pages_and_canceled(shared):
    shared.api("POST", "/v1/instruments", {"symbol": "A/B", "base": "AAPL", "quote": "USD"})
    for name in ("dan", "eve"):
        trader = shared.trader(name, USD=1000)
        trader.send(*(enter(ref, "B", ref, "1", "A/B") for ref in (1, 2, 3)))
        trader.drain()
    listed = pages(shared.api, "/v1/orders?symbol=A/B&limit=2", "orders")
    assert [(order["account"], order["open"]) for order in listed] == [
        (n, q) for n in ("dan", "eve") for q in (1, 2, 3)
    ]

    def cancel(**which):
        return shared.api("POST", "/v1/orders/cancel", which)["canceled"]

    assert cancel(account="eve", ref=2) == 1
    with pytest.raises(UnknownNameError):
        cancel(account="eve", ref=2)
    assert [cancel(account="dan"), cancel(symbol="A/B"), cancel(symbol="A/B")] == [3, 2, 0]
    assert [message.ref for message in trader.drain()] == [2, 1, 3]
    assert shared.api("POST", "/v1/instruments/A%2FB/resume", {"seconds": 60})["phase"] == "reopening"


def test_a_follower_waits_for_the_next_event_which_names_its_actor(shared):
    shared.add_account("fay")
    page = shared.api("GET", "/v1/events?account=fay")
    with ThreadPoolExecutor(1) as pool:
        query = f"account=fay&after={page['next']}&stream={page['stream']}&wait_ms=30000"
        waiting = pool.submit(shared.api, "GET", f"/v1/events?{query}")
        AdminClient(shared.home, "Zoë").call("POST", "/v1/accounts/fay/deposits", {"asset": "USD", "amount": "2"})
        assert [(event["amount"], event["actor"]) for event in waiting.result()["events"]] == [("2.00", "Zoë")]
    with pytest.raises(InvalidError, match="bracket"):
        AdminClient(shared.home, "(schedule)").call("POST", "/v1/day/end")


def test_a_lot_does_not_change_under_a_connected_client(exchange):
    ann = exchange.trader("ann", USD=1)
    listing = {"symbol": "AAPL", "base": "AAPL", "quote": "USD", "lot": "100"}
    exchange.api("DELETE", "/v1/instruments/AAPL")
    exchange.api("POST", "/v1/instruments", listing | {"lot": "1"})
    exchange.api("DELETE", "/v1/instruments/AAPL")
    with pytest.raises(Refusal, match="another lot"):
        exchange.api("POST", "/v1/instruments", listing)
    assert ann.drain() == []
    exchange.api("POST", "/v1/day/end")
    assert exchange.api("POST", "/v1/instruments", listing)["lot"] == "100"


def test_a_value_limit_names_its_asset_once_there_are_two(make_exchange):
    exchange = make_exchange()
    exchange.up()

    def limit(text):
        return exchange.api("PATCH", "/v1/accounts/dora", {"max_value": text})["max_value"]

    exchange.api("POST", "/v1/accounts", {"name": "dora", "password": "x", "max_value": "50000"})
    exchange.api(
        "POST", "/v1/instruments", {"symbol": "PAIR", "base": "AAPL", "quote": "MSFT", "lot": "1", "tick": "1"}
    )
    for text, complaint in (("9", "needs its asset"), ("USD=1,5", "ASSET=AMOUNT"), ("USD=1,usd=2", "twice")):
        with pytest.raises(Refusal, match=complaint):
            limit(text)
    assert [limit(text) for text in ("MSFT=3", "USD=0", "0")] == ["USD=50000.00,MSFT=3", "MSFT=3", "0"]
