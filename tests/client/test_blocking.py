"""The client and the feed reader for scripts and notebooks."""

import inspect
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from gapless_protocol.client import BlockingClient, Client, ClosedError, DisplacedError, LoginError, RejectedError
from gapless_protocol.marketdata.addresses import FeedAddresses
from gapless_protocol.marketdata.blocking import BlockingFeed
from gapless_protocol.marketdata.connection import FeedError
from tests.exchange import eventually


@pytest.fixture
def connect(sandbox, account):
    made = []

    def make(name=None, **options):
        name = name or account()
        made.append(BlockingClient(sandbox.addresses["orders"], name, sandbox.addresses["password"], **options))
        return made[-1]

    yield make
    for client in made:
        client.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gapless")]


def test_it_has_every_call_and_argument_of_the_client():
    assert inspect.signature(BlockingClient) == inspect.signature(Client)
    for name, call in inspect.getmembers(Client):
        if not name.startswith("_"):
            ours = getattr(BlockingClient, name)
            assert not inspect.iscoroutinefunction(ours)
            if callable(call):
                assert inspect.signature(call).parameters.keys() <= inspect.signature(ours).parameters.keys()


async def test_it_trades_where_an_event_loop_runs_already(connect, symbol):
    with connect() as alice, connect() as bob:
        events = alice.events()
        offer = alice.sell(symbol, 100, "99.50")
        alice.replace(offer, price="99.00")
        assert bob.buy(symbol, 40, "100", time_in_force="ioc").average_price == 99
        eventually(lambda: offer.filled == 40)  # with no call of hers
        assert alice.state(offer) == ("open", False, "", 100, 99, 60, 40, 99, 0, 0)
        assert alice.open_orders == [offer]
        with pytest.raises(TimeoutError):
            alice.until_done(offer, timeout_s=0.01)
        with pytest.raises(RejectedError, match="invalid_price"):
            alice.buy(symbol, 1, "1.001")
        alice.cancel(offer)
        assert alice.balances()[symbol] == (9_960, 0, 9_960)
    assert [event.kind for event in events] == ["accepted", "replaced", "filled", "rejected", "canceled"]
    with pytest.raises(ClosedError):
        alice.buy(symbol, 1, 1)


def test_on_event_runs_in_the_caller_s_thread_and_may_trade(connect, symbol):
    heard = []

    def on_event(event):
        heard.append((event.kind, threading.current_thread()))
        if event.kind == "filled":
            alice.buy(symbol, event.quantity, event.price - 1)

    alice = connect(on_event=on_event)
    alice.sell(symbol, 5, 10)
    connect().buy(symbol, 5, 10)
    alice.until(lambda: alice.balances()["USD"].held == 45)
    assert heard == [(kind, threading.current_thread()) for kind in ("accepted", "filled", "accepted")]


def test_it_logs_in_again_and_resends_between_calls(sandbox, connect, symbol):
    alice = connect()
    orders = [alice.submit(symbol, "buy", 1, 1) for _ in range(500)]
    assert sandbox.drop_connection(alice.username) == 1
    eventually(lambda: alice.reconnects and not alice.pending)
    assert alice.open_orders == orders
    connect(alice.username).connect()
    with pytest.raises(DisplacedError):
        alice.sleep(100)


def test_threads_share_a_client_and_never_see_half_a_fill(connect, symbol):
    alice, bob = connect(), connect()
    offer = alice.sell(symbol, 600, 7)
    with ThreadPoolExecutor(3) as threads:
        buying = [threads.submit(bob.buy, symbol, 1, 7, time_in_force="ioc") for _ in range(600)]
        while not (state := alice.state(offer)).done:
            assert state.filled + state.remaining == 600
            assert state.average_price in (None, 7)
            alice.sleep(0.001)
    assert {one.result().status for one in buying} == {"filled"}


def test_a_refused_login_raises_at_each_call(sandbox):
    client = BlockingClient(sandbox.addresses["orders"], "ALICE", "wrong")
    for call in (client.connect, client.balances):
        with pytest.raises(LoginError, match="refused ALICE"):
            call()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gapless")]


SCRIPT = """
import signal, sys
from gapless_protocol.client import BlockingClient

signal.signal(signal.SIGINT, signal.default_int_handler)
address, name, password, symbol = sys.argv[1:]
client = BlockingClient(address, name, password)
order = client.buy(symbol, 1, 1)
try:
    print(flush=True)
    client.until_done(order)
except KeyboardInterrupt:
    client.cancel(order)
client.submit(symbol, "buy", 1, 2)
"""


def test_a_script_trades_after_ctrl_c_and_its_end_sends_what_is_queued(sandbox, account, symbol):
    name, addresses = account(), sandbox.addresses
    command = [sys.executable, "-Xdev", "-c", SCRIPT, addresses["orders"], name, addresses["password"], symbol]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as script:
        script.stdout.readline()
        script.send_signal(signal.SIGINT)
        errors = script.communicate()[1]
    assert (script.returncode, "Warning" in errors, "Traceback" in errors) == (0, False, False), errors
    eventually(lambda: sandbox.admin("GET", f"/v1/accounts/{name}/balances")["USD"]["held"] == "2.00")


def test_the_feed_is_read_without_await(sandbox, connect, symbol):
    with BlockingFeed(FeedAddresses(soup=sandbox.addresses["feed"]["soup"])) as feed:
        updates = feed.updates(idle_s=100)
        next(updates)
        connect().buy(symbol, 3, "1.50")
        next(updates)
        feed.until(lambda: feed.quotes(symbol) == ([(Decimal("1.50"), 3)], []))
        assert (feed.read(lambda books: books.symbols[symbol].phase), feed.gaps) == ("trading", 0)
    assert list(updates) == []
    with pytest.raises(FeedError, match="closed"):
        feed.quotes(symbol)


def test_a_feed_that_is_not_there_is_named(sandbox):
    with pytest.raises(FeedError, match=sandbox.addresses["orders"]):
        BlockingFeed(FeedAddresses(soup=sandbox.addresses["orders"]), timeout_s=1).connect()
