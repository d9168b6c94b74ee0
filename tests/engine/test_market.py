"""Stops, auctions, controls and trading days, in cases small enough to check by eye."""

import random

import pytest

from gapless.domain import changes
from gapless_protocol import codes, rejections
from tests.engine.venue import AAPL, GATEWAY, IOC, UNTIL_CANCELED, USD, Trader, at_least, iceberg, lifetime, stop
from tests.wire import MARKET, cancel, enter, query, replace, units

TEN = units("10")
CARRIED = codes.FIRST_CARRIED_REF


def test_displayed_trades_before_hidden_and_an_iceberg_refills_at_the_back(a, b):
    a.send(enter(1, "S", 5, "10", display="N"), enter(2, "S", 5, "10", appendage=iceberg(3)), enter(3, "S", 1, "10"))
    b.send(enter(1, "B", 7, "10"))
    assert a.events() == [("E", 2, 3, TEN), ("R", 2), ("E", 3, 1, TEN), ("E", 2, 2, TEN), ("E", 1, 1, TEN)]


def test_stops_cascade_in_waves_oldest_first(a, b):
    b.send(*(enter(ref, "B", 1, str(11 - ref)) for ref in range(1, 5)))
    a.send(*(enter(ref, "S", 1, "1", appendage=stop(price)) for ref, price in ((1, "9"), (2, "10"), (3, "11"))))
    b.send(enter(5, "S", 1, "10"))
    assert a.events() == [("E", 2, 1, units("9")), ("E", 3, 1, units("8")), ("E", 1, 1, units("7"))]


def test_a_stop_that_the_closing_cross_reaches_waits_for_trading(venue, a, b):
    a.send(enter(1, "S", 1, MARKET, appendage=stop("10") + UNTIL_CANCELED))
    venue.phase("closing")
    b.send(enter(1, "B", 2, "10"), enter(2, "S", 1, "10"))
    venue.phase("closed")
    venue.change(changes.VenueSet("halted"))
    assert "until the venue is open" in venue.attempt(changes.PhaseSet(1, "trading"))
    assert a.events() == []
    venue.change(changes.VenueSet("open"))
    venue.phase("trading")
    assert a.events() == [("E", 1, 1, TEN)]


def test_fill_or_kill_foresees_the_pause_that_its_own_first_trade_would_arm(venue, a, b):
    venue.configure(volatility=50_000)
    b.send(enter(1, "S", 1, "10"), enter(2, "S", 1, "11"))
    assert a.send(enter(1, "B", 2, "11", appendage=at_least(2), **IOC)) == [("A", 1, 2), ("C", 1, 2, "I")]


def test_a_volatility_pause_reopens_by_itself_at_a_new_reference(venue, a, b):
    venue.configure(volatility=50_000, pause_s=60)
    venue.reference("10")
    b.send(enter(1, "S", 1, "10.5"), enter(2, "S", 1, "10.5001"))
    assert a.send(enter(1, "B", 2, "11")) == [("A", 1, 2), ("E", 1, 1, units("10.5"))]
    venue.wait(59)
    assert a.events() == []
    venue.wait(1)
    assert a.events() == [("E", 1, 1, units("10.5001"))]
    assert venue.instrument().reference == units("10.5001")


def test_an_order_for_the_close_does_not_trade_in_a_reopening(venue, a, b):
    venue.phase("closing")
    a.send(enter(1, "B", 1, "10", cross="C"))
    b.send(enter(1, "S", 1, "10"))
    venue.phase("halted")
    venue.phase("trading")
    assert a.events() == [("C", 1, 1, "I")]


def test_the_indicative_price_follows_a_replace_that_ends_an_order(venue, a, b):
    a.send(enter(1, "B", 5, "10"))
    b.send(enter(1, "S", 1, "10"))
    venue.phase("closing")
    b.send(enter(2, "S", 1, "10"))
    venue.wait(1)
    assert venue.instrument().indicative == (TEN, 1, 3)
    a.send(replace(1, 2, 1, "10"))
    venue.wait(1)
    assert venue.instrument().indicative == (0, 0, 0)


def test_a_replace_restarts_an_orders_lifetime(venue, a):
    timed = {"time_in_force": "6", "appendage": lifetime(10)}
    a.send(enter(1, "B", 1, "10", **timed))
    venue.wait(9)
    a.send(replace(1, 2, 1, "10", **timed))
    venue.wait(9)
    assert a.events() == []
    venue.wait(1)
    assert a.events() == [("C", 2, 1, "T")]


def test_orders_until_cancelled_keep_their_priority_across_days(venue, a, b):
    a.send(enter(1, "B", 1, "10"), enter(8, "B", 5, "10", appendage=UNTIL_CANCELED))
    b.send(enter(1, "S", 2, "10"))
    a.events()
    for day in (1, 2):
        a.post(enter(9, "B", 1, "9"), enter(10, "B", day, "10", appendage=UNTIL_CANCELED))
        venue.next_day()
        assert a.packets()[-1] == ("Z", b"")
        venue.restore_twin()
        venue.paused = True
        a.login(sequence=1)
        venue.resume()
    assert a.send(query()) == [("A", CARRIED, 4), ("A", CARRIED + 1, 1), ("A", CARRIED + 2, 2), ("Q", 1)]
    b.login().send(enter(1, "S", 1, "10"))
    assert a.send(cancel(CARRIED, 2), replace(CARRIED + 1, 1, 7, "9")) == [
        ("E", CARRIED, 1, TEN),
        ("C", CARRIED, 2, "U"),
        ("U", CARRIED + 1, 1, 7),
    ]


def test_the_end_of_the_day_expires_day_orders_and_takes_no_more(venue, a):
    a.send(enter(1, "B", 1, "10"))
    venue.change(changes.DayEnded())
    assert a.events() == [("C", 1, 1, "T"), ("S", "E")]
    assert a.login().send(enter(2, "B", 1, "10")) == [("J", 2, rejections.CLOSED)]


@pytest.mark.parametrize("wanted", [False, True])
@pytest.mark.parametrize("leave", [lambda a: a.disconnect(), lambda a: a.venue.change(changes.Retired(GATEWAY))])
def test_cancel_on_disconnect(venue, wanted, leave):
    a = venue.trader(cancel_on_disconnect=wanted)
    a.send(enter(1, "B", 1, "10"))
    leave(a)
    assert a.orders() == ({} if wanted else {1: 1})


@pytest.mark.parametrize("switch", ["blocked", "suspended"])
def test_the_kill_switch_cancels_resting_orders_and_stops_those_in_flight(venue, a, switch):
    a.send(enter(1, "B", 1, "10"))
    venue.paused = True
    a.send(enter(2, "B", 1, "10"))
    a.configure(**{switch: True})
    venue.resume()
    assert a.events()[0] == ("C", 1, 1, "S")
    assert (a.orders(), a.closed) == ({}, switch == "suspended")


def test_limits_allow_exactly_their_value_and_a_replace_at_the_order_limit(venue):
    a = venue.trader(max_quantity=10, max_value=units("100"), max_open_orders=1)
    assert a.send(enter(1, "B", 10, "10"), replace(1, 2, 10, "9")) == [("A", 1, 10), ("U", 1, 2, 10)]


def test_the_rate_limit_allows_a_seconds_burst_and_every_cancel(venue):
    a = venue.trader(max_rate=4)
    assert [event[0] for event in a.send(*(enter(ref, "B", 1, "1") for ref in range(1, 6)), cancel(1))] == [*"AAAAJC"]
    venue.wait(0.25)
    assert [event[0] for event in a.send(enter(6, "B", 1, "1"), enter(7, "B", 1, "1"))] == [*"AJ"]


@pytest.mark.parametrize("disconnects", [False, True])
def test_logging_in_again_earns_no_new_burst(venue, disconnects):
    a = venue.trader(max_rate=4)
    a.send(*(enter(ref, "B", 1, "1") for ref in range(1, 5)))
    venue.wait(0.25)
    if disconnects:
        a.disconnect()
    again = Trader(venue, a.number).login()
    assert [event[0] for event in again.send(enter(5, "B", 1, "1"), enter(6, "B", 1, "1"))] == [*"AJ"]


def test_the_operator_cancels_one_order_or_delists(venue, a):
    a.send(enter(1, "B", 1, "10"), enter(2, "B", 1, "10", appendage=stop("11")), enter(3, "B", 1, "10", "MSFT"))
    venue.change(changes.OrdersCanceled(a.number, ref=1))
    venue.configure(listed=False)
    assert a.events() == [("C", 1, 1, "S"), ("C", 2, 1, "S")]


def test_a_symbol_that_is_listed_again_is_its_new_instrument(venue, a):
    a.send(enter(1, "B", 1, "10"))
    venue.configure(listed=False)
    assert a.send(enter(2, "B", 1, "10")) == [("C", 1, 1, "S"), ("J", 2, rejections.INVALID_SYMBOL)]
    venue.change(changes.InstrumentSet(3, "AAPL", AAPL, USD, 100, 10))
    assert a.send(enter(3, "B", 1, "10"), enter(4, "B", 1, "10")) == [("A", 3, 1), ("A", 4, 1)]
    assert [order.instrument for order in venue.ledger.account(a.number).open_orders()] == [3, 3]


def test_a_cross_clears_orders_from_before_the_tick_changed(venue, a, b):
    venue.phase("opening")
    a.send(enter(1, "B", 1, "10.0007"))
    b.send(enter(1, "S", 1, "10.0003"))
    venue.configure(tick=100)
    venue.phase("trading")
    assert a.events() == [("E", 1, 1, units("10.0003"))]


def test_many_scattered_prices_trade_best_first_after_cancels(a, b):
    prices = dict(enumerate(random.Random(1).sample(range(1, 10**6), 900), 1))
    a.send(*(enter(ref, "S", 1, price) for ref, price in prices.items()))
    a.send(*(cancel(ref) for ref in prices if ref % 3 == 0))
    b.post(enter(1, "B", 600, 10**6, appendage=at_least(600), **IOC))
    assert [event[3] for event in a.events()] == sorted(price for ref, price in prices.items() if ref % 3)
