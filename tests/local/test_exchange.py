import gc
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from gapless.local import EndlessWaitError, Exchange, SandboxError, recent
from gapless_protocol.client import BacklogError, ClosedError, DisplacedError, LoginError, RejectedError

HOURS = {"day_start": "08:00", "opening": "09:00", "trading": "09:30", "closing": "15:50", "closed": "16:00"}
WEEKDAYS = ["mon", "tue", "wed", "thu", "fri"]
NEW_YORK = {"timezone": "America/New_York", "schedule": HOURS | {"day_end": "17:00", "weekdays": WEEKDAYS}}
USES_NOTHING = """
import sys, threading
from gapless.local import Exchange

def refuse(event, arguments):
    is_written = event == "open" and arguments[1] not in ("r", "rb")
    assert not is_written and not event.startswith(("socket.", "subprocess.", "_thread.")), event

sys.dont_write_bytecode = True
sys.addaudithook(refuse)
exchange = Exchange()
exchange.client("ALICE").sell("AAPL", 1, "1")
assert exchange.client("BOB").buy("AAPL", 1, "1").status == "filled"
assert not {"aiohttp", "uvloop", "prometheus_client", "cryptography", "construct", "tqdm", "sqlite3"} & set(sys.modules)
exchange.bust(1)
exchange.withdraw("BOB", "USD", 1)
assert threading.active_count() == 1
"""


@pytest.fixture
def exchange():
    return Exchange(accounts={"ALICE": {"AAPL": 1_000, "USD": 1_000}, "BOB": {"USD": 10_000}})


@pytest.fixture
def alice(exchange):
    return exchange.client("ALICE")


@pytest.fixture
def bob(exchange):
    return exchange.client("BOB")


def test_it_needs_no_socket_file_or_thread_and_prints_nothing():
    done = subprocess.run([sys.executable, "-c", USES_NOTHING], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_trade_moves_money_and_no_time(exchange, alice, bob):
    start, events = exchange.now, bob.events()
    offer = alice.sell("AAPL", 100, "99.50")
    assert bob.buy("AAPL", 40, None).average_price == Decimal("99.50")
    assert (offer.filled, bob.balances()["USD"].total) == (40, 10_000 - 3_980)
    assert [(event.kind, event.time) for event in (next(events), next(events))] == [
        ("accepted", start),
        ("filled", start),
    ]
    assert exchange.now == start == datetime(2026, 1, 5, 10, tzinfo=UTC)


def test_quotes_are_what_the_public_sees(exchange, alice):
    for cents in [*range(31, 1, -2), *range(2, 31, 2)]:
        alice.sell("AAPL", cents, f"100.{cents:02}")
    alice.sell("AAPL", 50, "100.02", show=5)
    alice.sell("AAPL", 50, "100.02", hidden=True)
    alice.sell("AAPL", 50, "100.01", hidden=True)
    alice.sell("AAPL", 50, "90", stop="91")
    alice.buy("AAPL", 1, "99")
    deeper = [(Decimal(f"100.{cents:02}"), cents) for cents in range(3, 32)]
    assert exchange.quotes("AAPL", 100) == ([(99, 1)], [(Decimal("100.02"), 7), *deeper])
    assert exchange.quotes("AAPL")[1][1:] == deeper[:9]
    with pytest.raises(KeyError):
        exchange.quotes("NOPE")


def test_errors_are_the_clients(exchange, bob):
    with pytest.raises(RejectedError, match="insufficient_funds"):
        bob.buy("AAPL", 1_000, "100")
    with pytest.raises(ValueError, match="'NOPE' is not listed"):
        bob.buy("NOPE", 1, "1")
    with pytest.raises(TypeError, match="is a float"):
        bob.buy("AAPL", 1, 1.5)
    with pytest.raises(LoginError, match="no such account"):
        exchange.client("CAROL")
    order = bob.buy("AAPL", 1, "1")
    with pytest.raises(ValueError, match="multiple of the tick"):
        bob.replace(order, price="1.001")
    with pytest.raises(ValueError, match="another client"):
        exchange.client("ALICE").cancel(order)
    bob.cancel(order)
    with pytest.raises(RejectedError, match="too_late"):
        bob.replace(order, 2)
    bob.close()
    with pytest.raises(ClosedError):
        bob.buy("AAPL", 1, "1")


def test_a_second_client_is_the_first_unless_it_has_options(exchange, bob):
    bob.buy("AAPL", 1, "1")
    assert exchange.client("bob") is bob
    exchange.client("BOB", side_session=True).buy("AAPL", 2, "1")
    assert len(bob.account_orders()) == 2
    assert len(exchange.client("BOB", history=True).open_orders) == 1
    with pytest.raises(DisplacedError):
        bob.sync()


def test_a_latency_of_zero_is_an_option_too(exchange):
    start = exchange.now
    exchange.client("BOB", latency_s=1)
    exchange.client("BOB", latency_s=0).buy("AAPL", 1, "1")
    assert exchange.now == start


def test_times_may_be_text_or_dates_as_in_a_sandbox():
    exchange, seen = Exchange(settings={"timezone": "Asia/Tokyo"}, start="08:00"), []
    for to in ("09:30", "09:00", date(2026, 1, 8), "2026-01-08T00:00:01Z"):
        exchange.advance(to=to)
        seen.append(f"{exchange.now:%d %X}")
    assert seen == ["05 09:30:00", "06 09:00:00", "08 00:00:00", "08 09:00:01"]
    with pytest.raises(ValueError, match="to is 'soon'"):
        exchange.advance(to="soon")


def test_funds_may_be_any_decimal_or_zero():
    exchange = Exchange(accounts={"ALICE": {"USD": Decimal("1E+3"), "AAPL": 0}})
    assert exchange.client("ALICE").balances() == {"USD": (1_000, 0, 1_000)}


def test_a_close_sets_off_cancel_on_disconnect(exchange):
    exchange.set_account("BOB", cancel_on_disconnect=True)
    with exchange.client("BOB") as bob:
        bob.buy("AAPL", 1, "1")
    assert exchange.quotes("AAPL") == ([], [])


def test_an_order_expires_at_its_own_time_also_after_a_replace(exchange):
    events, start = [], exchange.now
    bob = exchange.client("BOB", on_event=lambda event: events.append((event.kind, event.time, exchange.now)))
    order = bob.buy("AAPL", 1, "1", expire_after_s=60)
    exchange.advance(seconds=20)
    bob.replace(order, 2)
    exchange.advance(seconds=39.999)
    assert not order.done
    exchange.advance(seconds=3_600)
    assert events[-1] == ("canceled", start + timedelta(seconds=60), start + timedelta(seconds=60))


def test_a_wait_moves_the_clock_or_says_that_it_cannot_end(exchange, bob):
    start, resting = exchange.now, bob.buy("AAPL", 1, "1")
    with pytest.raises(EndlessWaitError, match="BOB would wait for ever"):
        bob.until_done(resting)
    assert exchange.now == start
    with pytest.raises(TimeoutError):
        bob.until_done(resting, timeout_s=5)
    bob.sleep(2)
    bob.until_done(bob.buy("AAPL", 1, "1", expire_after_s=3))
    assert exchange.now == start + timedelta(seconds=10)
    bob.sleep(1e30)
    assert exchange.now == datetime(2101, 1, 1, tzinfo=UTC)


def test_latency_delays_requests_and_replies(exchange, alice):
    bob, start_ns = exchange.client("BOB", latency_s=0.001, max_pending=2), exchange.now_ns
    slow = bob.submit("AAPL", "buy", 1, "10", time_in_force="ioc")
    alice.sell("AAPL", 1, "10")
    exchange.advance(seconds=0.001)
    assert (alice.open_orders, slow.status) == ([], "pending")
    bob.until_done(slow)
    assert bob.buy("AAPL", 1, "10", time_in_force="ioc").status == "canceled"
    assert (slow.status, exchange.now_ns - start_ns) == ("filled", 4_000_000)
    orders = [bob.submit("AAPL", "buy", 1, "1") for _ in range(2)]
    with pytest.raises(BacklogError):
        bob.submit("AAPL", "buy", 1, "1")
    bob.close()
    assert [order.status for order in orders] == ["open", "open"]


def test_on_event_may_trade_and_hears_events_in_order(exchange, alice):
    kinds = []

    def buy_again(event):
        kinds.append(event.kind)
        if event.kind == "filled":
            bob.buy("AAPL", 1, "10")

    bob = exchange.client("BOB", on_event=buy_again)
    bob.buy("AAPL", 1, "10")
    assert alice.sell("AAPL", 600, "10").status == "filled"
    assert kinds == ["accepted", "filled"] * 600 + ["accepted"]


def test_an_error_in_on_event_reaches_the_caller(exchange):
    bob = exchange.client("BOB", on_event=lambda event: 1 / (event.kind != "canceled"))
    bob.buy("AAPL", 1, "1", expire_after_s=1)
    with pytest.raises(ZeroDivisionError):
        exchange.advance(seconds=2)


@pytest.mark.parametrize("latency_s", [0, 0.25])
def test_a_schedule_runs_auctions_and_days_through_a_weekend_and_summer_time(latency_s):
    exchange, events = Exchange(settings=NEW_YORK, start=datetime(2026, 3, 6, 9, 10)), []
    alice, bob = exchange.client("ALICE", on_event=events.append, latency_s=latency_s), exchange.client("BOB")
    carried, expiring = alice.sell("AAPL", 30, "10", time_in_force="gtc"), alice.sell("AAPL", 1, "20")
    bob.until_done(bob.buy("AAPL", 10, "10"))
    assert f"{exchange.now:%a %H:%M:%S}" == "Fri 09:30:00"
    exchange.advance(to=datetime(2026, 3, 9, 10))
    bob.buy("AAPL", 20, "10")
    alice.sync()
    assert (carried.status, expiring.reason) == ("filled", "expired")
    assert [(event.kind, f"{event.time:%d %H:%M}") for event in events[2:]] == [
        ("filled", "06 14:30"),
        ("canceled", "06 22:00"),
        ("carried", "09 12:00"),
        ("filled", "09 14:00"),
    ]


def test_a_wait_on_a_schedule_gives_up_after_a_week():
    exchange = Exchange(settings=NEW_YORK)
    bob, start = exchange.client("BOB"), exchange.now
    with pytest.raises(EndlessWaitError):
        bob.until_done(bob.buy("AAPL", 1, "1", time_in_force="gtc"))
    assert timedelta(days=6) < exchange.now - start <= timedelta(days=7)


def test_a_timed_auction_ends_by_itself(exchange, alice, bob):
    exchange.halt("AAPL")
    exchange.resume("AAPL", seconds=30)
    offer = alice.sell("AAPL", 5, "10")
    bob.buy("AAPL", 7, "10")
    assert exchange.admin("GET", "/v1/instruments/AAPL")["indicative"]["paired"] == 5
    exchange.advance(seconds=29)
    assert not offer.done
    exchange.advance(seconds=1)
    assert offer.status == "filled"


def test_a_new_listing_trades_with_its_fees(exchange, alice, bob):
    exchange.add_asset("BTC", 8)
    exchange.add_instrument("BTC-USD", "BTC", "USD", lot=Decimal("0.01"), taker_fee="0.1%")
    exchange.deposit("ALICE", "BTC", Decimal("1E-1"))
    alice.sell("BTC-USD", "0.1", "50000")
    assert bob.buy("BTC-USD", "0.05", "50000").fee == Decimal("2.5")
    assert exchange.quotes("BTC-USD") == ([], [(50_000, 5)])


def test_the_operator_is_refused_as_by_the_admin_api(exchange, bob):
    bob.buy("AAPL", 90, "100")
    for call, cause in [
        (lambda: exchange.withdraw("BOB", "USD", 1_001), "insufficient funds"),
        (lambda: exchange.deposit("NOBODY", "USD", 1), "no account 'NOBODY'"),
        (lambda: exchange.deposit("BOB", "USD", 0.1), "amount"),
        (lambda: exchange.set_account("BOB", max_speed=1), "max_speed"),
        (lambda: exchange.bust(1), "no trade 1"),
        (lambda: exchange.admin("GET", "/v1/nothing"), "no call GET /v1/nothing"),
        (lambda: exchange.admin("GET", "/v1/history/fills"), "use a Sandbox"),
    ]:
        with pytest.raises(SandboxError, match=cause):
            call()
    assert [exchange.withdraw("BOB", "USD", 1_000, id="once")["repeated"] for _ in range(2)] == [False, True]
    assert exchange.admin("GET", "/v1/orders?account=BOB")["orders"][0]["open"] == 90


def test_the_kill_switch_a_suspension_and_a_rate_limit(exchange, bob):
    order = bob.buy("AAPL", 1, "1")
    exchange.set_account("BOB", blocked=True)
    assert order.reason == "operator"
    exchange.set_account("BOB", blocked=False, max_rate=2)
    assert [bob.submit("AAPL", "buy", 1, "1").status for _ in range(3)] == ["open", "open", "rejected"]
    exchange.advance(seconds=1)
    bob.buy("AAPL", 1, "1")
    exchange.set_account("BOB", suspended=True)
    with pytest.raises(LoginError, match="suspended"):
        bob.sync()


def test_a_split_and_a_dividend_restate_orders(exchange, alice):
    order = alice.sell("AAPL", 100, "100")
    exchange.split("AAPL", 2, 1)
    exchange.pay_dividend("AAPL", "0.50")
    assert (order.remaining, order.price, alice.balances()["USD"].total) == (200, 50, 2_000)


def test_work_that_goes_in_slices_is_finished_when_the_call_returns():
    exchange = Exchange()
    alice, bob = exchange.client("ALICE"), exchange.client("BOB")
    for _ in range(15_000):
        alice.sell("AAPL", 1, "1", time_in_force="gtc")
    assert bob.buy("AAPL", 6_000, "1").status == "filled"
    exchange.end_day()
    exchange.start_day()
    assert len(alice.open_orders) == 9_000
    assert exchange.cancel_orders(all=True) == {"canceled": 9_000}
    assert alice.open_orders == []


def test_memory_does_not_grow_with_finished_orders():
    exchange = Exchange()
    alice, bob = exchange.client("ALICE"), exchange.client("BOB")

    def trade(times):
        for _ in range(times):
            alice.sell("AAPL", 1, "1")
            bob.buy("AAPL", 1, "1")
            bob.buy("AAPL", 1, "1", time_in_force="ioc")  # a real gateway would slow so many misses

    trade(recent.KEPT_BYTES // 500)
    with pytest.raises(SandboxError, match="too old"):
        exchange.bust(1)
    gc.collect()
    blocks = sys.getallocatedblocks()
    trade(2_000)
    gc.collect()
    assert sys.getallocatedblocks() - blocks < 1_000
    assert sum(len(part) for _, part in exchange._venue.recent.parts()) < 1.1 * recent.KEPT_BYTES


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"accounts": {"CAROL": {"EUR": 1}}}, "account 'CAROL': there is no asset 'EUR'"),
        ({"accounts": ["no spaces"]}, "account 'no spaces'"),
        ({"accounts": ["CAROL", "carol"]}, "account 'carol'"),
        ({"symbols": ["not a symbol"]}, "assets"),
        ({"settings": {"timezone": "Mars/Olympus"}}, "timezone is unknown"),
        ({"settings": {"partitions": 2}}, "one partition"),
        ({"market": "/nonexistent.toml"}, "nonexistent"),
    ],
)
def test_a_bad_argument_is_named(arguments, cause):
    with pytest.raises(SandboxError, match=cause):
        Exchange(**arguments)


@pytest.mark.parametrize("step", [{"seconds": -1}, {"seconds": float("nan")}, {"seconds": 1e12}, {"to": datetime.min}])
def test_the_clock_refuses_an_impossible_step(exchange, step):
    with pytest.raises(ValueError, match="allowed"):
        exchange.advance(**step)
