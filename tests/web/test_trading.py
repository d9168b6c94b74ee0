"""Trading over REST and WebSocket, on one exchange with two partitions. Each test has its own accounts."""

import itertools
import signal

import aiohttp
import pytest

from gapless.rpc.client import Client
from gapless.rpc.gateway import GATEWAY, DelayReplies, DropConnection, ListConnections
from tests.exchange import Exchange, eventually
from tests.web.caller import Caller, timestamp

pytestmark = pytest.mark.long
numbers = itertools.count()


@pytest.fixture(scope="module")
def exchange(tmp_path_factory):
    made = Exchange(tmp_path_factory.mktemp("web") / "venue", partitions=2, web={"enabled": True, "timeout_ms": 5_000})
    yield made.up()
    made.down()
    assert "Traceback" not in made.log()


class Trader(Caller):
    def __init__(self, exchange, symbol, name=None, **key):
        self.name, self.symbol = name or f"T{next(numbers)}", symbol
        if name is None:
            exchange.add_account(self.name, USD=10_000, AAPL=100)
        super().__init__(exchange, self.name, **key)
        self.until_served()

    def until_served(self):
        eventually(lambda: isinstance(self.call("GET", "openOrders", symbol=self.symbol), list))

    def order(self, side, quantity, price=None, **given):
        return super().order(side, quantity, price, **{"symbol": self.symbol} | given)

    def about(self, method, path, **given):
        return self.call(method, path, symbol=self.symbol, **given)


@pytest.fixture
def pair(exchange):
    number = next(numbers)
    terms = {"base": "AAPL", "quote": "USD", "tick": "0.01", "lot": "1", "taker_fee": "0.1%", "partition": 1}
    exchange.api("POST", "/v1/instruments", {"symbol": f"S{number}-USD", **terms})
    return Trader(exchange, f"S{number}USD"), Trader(exchange, f"S{number}USD")


@pytest.fixture
async def socket(exchange):
    url = f"http://{exchange.settings.web.listen}/ws-api/v3"
    async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
        yield socket


async def ask(socket, message):
    await socket.send_json(message)
    return await socket.receive_json(timeout=30)


def test_an_answer_has_its_fills_and_reads_agree(pair, exchange):
    maker, taker = pair
    resting = [maker.order("SELL", 5, price) for price in ("10.00", "10.50")]
    assert [order["status"] for order in resting] == ["NEW", "NEW"]
    assert maker.headers["X-MBX-ORDER-COUNT-10S"] in ("1", "2")
    bought = taker.order("BUY", 7, "11", newClientOrderId="a-1")
    assert (bought["status"], bought["cummulativeQuoteQty"]) == ("FILLED", "71.00")
    fills = [(fill["price"], fill["qty"], fill["commission"]) for fill in bought["fills"]]
    assert fills == [("10.00", "5", "0.05"), ("10.50", "2", "0.021")]
    assert [(fill["price"], fill["qty"], fill["commission"]) for fill in taker.about("GET", "myTrades")] == fills
    assert [fill["qty"] for fill in taker.about("GET", "myTrades", fromId=bought["fills"][1]["tradeId"])] == ["2"]
    assert [fill["qty"] for fill in taker.about("GET", "myTrades", startTime=0, limit=1)] == ["5"]
    assert (taker.balance("USD"), maker.balance("AAPL")) == (("9928.929", "0"), ("90", "3"))
    assert taker.about("GET", "order", origClientOrderId="a-1")["orderId"] == bought["orderId"]
    assert [order["status"] for order in maker.about("GET", "allOrders")] == ["FILLED", "PARTIALLY_FILLED"]
    assert [order["orderId"] for order in maker.call("GET", "openOrders")] == [resting[1]["orderId"]]
    assert taker.about("GET", "account/commission")["standardCommission"]["taker"] == "0.001"


def test_each_type_of_order(pair):
    maker, taker = pair
    assert maker.order("SELL", 50, "10", icebergQty=5)["icebergQty"] == "5"
    refused = taker.order("BUY", 1, "10", type="LIMIT_MAKER", timeInForce=None)
    assert refused == {"code": -2010, "msg": "Order would immediately match and take."}
    answers = [
        taker.order("BUY", 1, "9", type="LIMIT_MAKER", timeInForce=None),
        taker.order("BUY", 51, "10", timeInForce="FOK"),
        taker.order("BUY", 1, "9", timeInForce="IOC"),
        taker.order("BUY", 2),
        taker.order("BUY", None, quoteOrderQty="35"),
        taker.order("SELL", 1, "8", type="STOP_LOSS_LIMIT", stopPrice="8.5"),
        taker.order("BUY", 1, type="STOP_LOSS", stopPrice="12"),
    ]
    wanted = [
        ("LIMIT_MAKER", "GTC", "NEW", "0"),
        ("LIMIT", "FOK", "EXPIRED", "0"),
        ("LIMIT", "IOC", "EXPIRED", "0"),
        ("MARKET", "GTC", "FILLED", "2"),
        ("MARKET", "GTC", "FILLED", "3"),
        ("STOP_LOSS_LIMIT", "GTC", "NEW", "0"),
        ("STOP_LOSS", "GTC", "NEW", "0"),
    ]
    for orders in (answers, taker.about("GET", "allOrders")):
        assert [(each["type"], each["timeInForce"], each["status"], each["executedQty"]) for each in orders] == wanted
    assert taker.order("BUY", 1, type="STOP_LOSS", stopPrice="9")["msg"] == "Stop price would trigger immediately."
    assert [order["status"] for order in taker.about("DELETE", "openOrders")] == ["CANCELED"] * 3
    assert taker.balance("USD") == ("9949.95", "0")


def test_cancel_and_replace(pair):
    trader = pair[0]
    first = trader.order("BUY", 1, "5")["orderId"]
    new = {"side": "BUY", "type": "LIMIT", "timeInForce": "GTC", "price": "6", "cancelReplaceMode": "STOP_ON_FAILURE"}
    done = trader.about("POST", "order/cancelReplace", cancelOrderId=first, quantity=2, **new)
    assert (done["cancelResponse"]["status"], done["newOrderResponse"]["price"]) == ("CANCELED", "6.00")
    late = trader.about("POST", "order/cancelReplace", cancelOrderId=first, quantity=2, **new)
    assert (late["code"], late["data"]["newOrderResult"]) == (-2022, "NOT_ATTEMPTED")
    second = done["newOrderResponse"]["orderId"]
    dear = trader.about("POST", "order/cancelReplace", cancelOrderId=second, quantity=9_999, **new)
    assert (dear["code"], dear["data"]["cancelResult"]) == (-2021, "SUCCESS")
    assert trader.about("DELETE", "order", orderId=second) == {"code": -2011, "msg": "Unknown order sent."}


def test_bad_requests_get_their_own_codes(pair):
    trader = pair[0]
    cases = [
        ({"price": "1.001"}, -1013),
        ({"price": "1e3"}, -1100),
        ({"quantity": "0.5"}, -1013),
        ({"quantity": "9" * 30}, -1013),
        ({"quantity": 999_999}, -2010),
        ({"symbol": "NONE"}, -1121),
        ({"side": "HOLD"}, -1117),
        ({"type": "ODD"}, -1116),
        ({"type": "MARKET"}, -1106),
        ({"timeInForce": None}, -1102),
        ({"trailingDelta": 5}, -1103),
        ({"newClientOrderId": "x" * 65}, -1100),
        ({"timestamp": timestamp() // 1000 - 61_000}, -1021),
        ({"timestamp": timestamp() // 1000 + 600_000}, -1021),
        ({"recvWindow": 60_001}, -1102),
    ]
    order = {"side": "BUY", "quantity": 1, "price": "1"}
    assert [(given, trader.order(**order | given).get("code")) for given, _ in cases] == cases
    assert trader.send("GET", "account", trader.signed()[:-4] + "%C3%A9")[1]["code"] == -1022
    assert trader.send("GET", "account", "omitZeroBalances=true&" + trader.signed())[1]["code"] == -1022
    assert trader.about("GET", "allOrders") == []


def test_a_replay_or_a_retry_does_nothing(pair):
    trader = pair[0]
    order = trader.signed(symbol=trader.symbol, side="BUY", type="LIMIT", timeInForce="GTC", quantity=1, price=1)
    cancel_all = trader.signed(symbol=trader.symbol)
    assert trader.send("DELETE", "openOrders", cancel_all) == (200, [])
    placed = trader.send("POST", "order", order)[1]
    assert trader.send("POST", "order", order)[1]["msg"] == "Duplicate order sent."
    assert trader.order("BUY", 1, "1", newClientOrderId=placed["clientOrderId"])["msg"] == "Duplicate order sent."
    assert trader.send("DELETE", "openOrders", cancel_all)[1]["code"] == -1022
    assert len(trader.call("GET", "openOrders")) == 1


def test_a_key_has_only_its_own_account_and_rights(pair, exchange):
    owner, other = pair
    placed = owner.order("BUY", 1, "1", newClientOrderId="mine")
    for name in ({"orderId": placed["orderId"]}, {"origClientOrderId": "mine"}):
        assert other.about("GET", "order", **name)["code"] == -2013
        assert other.about("DELETE", "order", **name)["code"] == -2011
    assert other.about("GET", "allOrders") == other.about("DELETE", "openOrders") == []
    assert other.call("GET", "account", account=owner.name)["code"] == -2015
    reader = Trader(exchange, owner.symbol, owner.name, read_only=True)
    assert reader.about("GET", "order", origClientOrderId="mine")["status"] == "NEW"
    assert reader.order("BUY", 1, "1")["code"] == reader.about("DELETE", "openOrders")["code"] == -2015
    assert Caller(exchange, owner.name, networks=["192.0.2.0/24"]).call("GET", "account")["code"] == -2015
    second = Trader(exchange, owner.symbol, owner.name)
    assert second.about("DELETE", "order", origClientOrderId="mine")["status"] == "CANCELED"
    exchange.api("DELETE", f"/v1/keys/{second.key}")
    eventually(lambda: second.call("GET", "account").get("code") == -2015)


async def test_orders_and_the_user_stream_over_websocket(pair, socket, exchange):
    maker, taker = pair
    assert (await ask(socket, taker.message("s", "userDataStream.subscribe.signature")))["result"] == {
        "subscriptionId": 0
    }
    maker.order("SELL", 5, "10")
    taker.order("BUY", 1, "10", type="LIMIT_MAKER", timeInForce=None)
    order = {"symbol": taker.symbol, "side": "BUY", "type": "MARKET", "quoteOrderQty": 25.5}
    await socket.send_json(taker.message(7, "order.place", **order))
    exchange.api("POST", f"/v1/accounts/{taker.name}/deposits", {"asset": "MSFT", "amount": "3"})
    heard = []
    for wanted in ('"id": 7', "'X': 'FILLED'", "'d': '3'", "'f': '9979.98'"):
        while wanted.replace('"', "'") not in str(heard):
            heard.append(await socket.receive_json(timeout=30))
    assert next(each for each in heard if "id" in each)["result"]["executedQty"] == "2"
    reports = [each["event"] for each in heard if each.get("event", {}).get("e") == "executionReport"]
    assert [(each["x"], each["X"], each["l"]) for each in reports] == [("NEW", "NEW", "0"), ("TRADE", "FILLED", "2")]
    exchange.api("DELETE", f"/v1/keys/{taker.key}")
    assert [message.json()["event"]["e"] async for message in socket][-1] == "eventStreamTerminated"


async def test_a_session_logs_on_once_and_bad_messages_are_answered(pair, socket):
    trader = pair[0]
    logon = trader.message(1, "session.logon")
    assert (await ask(socket, logon))["result"]["apiKey"] == trader.key
    assert (await ask(socket, logon))["error"]["code"] == -1022
    status = {"id": 2, "method": "account.status", "params": {"timestamp": timestamp(), "recvWindow": 60_000}}
    assert (await ask(socket, status))["result"]["canTrade"]
    await ask(socket, {"id": 3, "method": "session.logout"})
    assert (await ask(socket, status))["status"] == 401
    assert (await ask(socket, [1]))["error"]["code"] == -1135
    assert (await ask(socket, {"id": "x", "method": "nothing"}))["id"] == "x"


@pytest.mark.parametrize("method", ["account.status", "userDataStream.subscribe.signature"])
async def test_the_signature_of_a_read_does_not_log_on(pair, socket, method):
    read = pair[0].message(1, method)
    assert (await ask(socket, read))["status"] == 200
    assert (await ask(socket, read | {"method": "session.logon"}))["error"]["code"] == -1022
    assert (await ask(socket, read | {"method": "account.status"}))["status"] == 200
    assert (await ask(socket, pair[0].message(2, "session.logon")))["status"] == 200


async def test_an_order_id_may_be_text(pair, socket):
    trader = pair[0]
    order_ids = [trader.order("BUY", 1, "1")["orderId"] for _ in range(2)]
    for order_id in order_ids:
        cancel = trader.message(1, "order.cancel", symbol=trader.symbol, orderId=str(order_id))
        assert (await ask(socket, cancel))["result"]["orderId"] == order_id > 2**53


def test_a_busted_fill_is_not_among_the_accounts_fills(pair, exchange):
    maker, taker = pair
    maker.order("SELL", 3, "10")
    kept, busted = (taker.order("BUY", quantity)["fills"][0]["tradeId"] for quantity in (1, 2))
    exchange.cli("admin", "trade", "bust", str(busted), "--partition", "1")
    for trader in pair:
        assert [fill["id"] for fill in trader.about("GET", "myTrades", limit=1)] == [kept]

    def progress(trader):
        order = trader.about("GET", "allOrders")[-1]
        return [order["status"], *(float(order[name]) for name in ("origQty", "executedQty", "cummulativeQuoteQty"))]

    assert (progress(maker), progress(taker)) == (["CANCELED", 3, 1, 10], ["CANCELED", 2, 0, 0])


def test_an_unknown_outcome_is_said_to_be_and_settles(pair, exchange):
    trader = pair[0]
    elsewhere = Trader(exchange, "AAPL")
    exchange.kill("engine", signal.SIGSTOP, partition=1)
    try:
        assert trader.order("BUY", 1, "1", newClientOrderId="lost")["code"] == -1007
        assert elsewhere.balance("USD") == ("10000.00", "0")
    finally:
        exchange.kill("engine", signal.SIGCONT, partition=1)
    found = eventually(
        lambda: (got := trader.about("GET", "order", origClientOrderId="lost")).get("code") != -1001 and got
    )
    retry = trader.order("BUY", 1, "1", newClientOrderId="lost")
    assert (retry.get("msg") == "Duplicate order sent.") == (found.get("status") == "NEW")
    assert len(trader.call("GET", "openOrders")) == 1


async def test_a_sandbox_delays_and_drops(pair, exchange, socket):
    trader = pair[0]
    gateway = Client(exchange.home.secret, GATEWAY, exchange.settings.gateway.control)
    await gateway.call(DelayReplies(trader.name, 600_000))
    await socket.send_json(
        trader.message(1, "order.place", symbol=trader.symbol, side="BUY", type="LIMIT_MAKER", quantity=1, price=1)
    )
    eventually(lambda: exchange.api("GET", f"/v1/history/orders?account={trader.name}")["items"])
    assert (trader.name, "web") in [(each.account, each.protocol) for each in await gateway.call(ListConnections())]
    assert (await gateway.call(DropConnection(trader.name))).dropped == 1
    assert (await socket.receive_json(timeout=30))["error"]["code"] == -1007
    await gateway.call(DelayReplies(trader.name, 0))
    gateway.close()
    assert len(trader.call("GET", "openOrders")) == 1


def test_orders_outlive_the_gateway_and_the_web_process(pair, exchange):
    trader = pair[0]
    placed = trader.order("BUY", 1, "1")
    for role in ("gateway", "web"):
        before = exchange.pid(role)
        exchange.kill(role)
        eventually(lambda role=role, before=before: exchange.pid(role) not in (None, before))
        exchange.wait_ready(role, "web")
        trader.until_served()
        assert [order["orderId"] for order in trader.call("GET", "openOrders")] == [placed["orderId"]]


def test_a_firms_key_trades_for_its_customers_and_no_others(exchange, pair):
    customer, stranger = pair
    exchange.add_account("site")
    exchange.api("PATCH", f"/v1/accounts/{customer.name}", {"firm": "site"})
    backend = Trader(exchange, customer.symbol, "site", for_firm=True)
    placed = backend.order("BUY", 2, 10, account=customer.name.lower())
    assert [order["orderId"] for order in customer.about("GET", "openOrders")] == [placed["orderId"]]
    assert backend.about("GET", "openOrders") == []
    for caller, name in [(backend, stranger.name), (backend, "nobody"), (stranger, customer.name)]:
        assert caller.about("GET", "openOrders", account=name)["code"] == -2015

    def is_refused():
        answer = backend.about("GET", "openOrders", account=customer.name)
        return isinstance(answer, dict) and answer["code"] == -2015

    exchange.api("PATCH", f"/v1/keys/{backend.key}", {"networks": ["10.0.0.0/8"]})
    eventually(is_refused)
    exchange.api("PATCH", f"/v1/keys/{backend.key}", {"networks": []})
    eventually(lambda: isinstance(backend.about("GET", "openOrders", account=customer.name), list))
    exchange.api("PATCH", f"/v1/accounts/{customer.name}", {"firm": ""})
    eventually(is_refused)


async def test_the_days_end_ends_the_user_stream_but_no_order(pair, exchange, socket):
    trader = pair[0]
    placed = trader.order("BUY", 1, "1", symbol="MSFT")
    await ask(socket, trader.message(1, "userDataStream.subscribe.signature"))
    exchange.api("POST", "/v1/day/end")
    assert [message.json()["event"]["e"] async for message in socket][-1] == "eventStreamTerminated"
    trader.until_served()
    assert trader.order("BUY", 1, "1")["msg"] == "Market is closed."
    exchange.api("POST", "/v1/day/start")
    eventually(lambda: trader.call("DELETE", "order", symbol="MSFT", orderId=placed["orderId"]).get("status"))
