"""Price bands and value limits bound what can trade, and not only what is accepted."""

import pytest

from gapless.domain import changes
from gapless_protocol import codes, rejections
from tests.engine.venue import AAPL, MSFT, UNTIL_CANCELED, USD, stop
from tests.wire import MARKET, enter, units

OVER = rejections.ACCOUNT_VALUE_LIMIT
BAND = 300_000


@pytest.mark.parametrize("price", ["0.01", MARKET])
def test_a_sell_is_valued_at_the_bid_that_it_would_hit(venue, b, price):
    a = venue.trader(max_value=units("1000"))
    venue.reference("1")
    b.send(enter(1, "B", 5_000, "100"))
    assert a.send(enter(1, "S", 11, price)) == [("J", 1, OVER)]
    assert a.send(enter(2, "S", 10, price)) == [("A", 2, 10), ("E", 2, 10, units("100"))]


def test_a_triggered_stop_is_valued_again(venue, b):
    a = venue.trader(max_value=units("100"))
    assert a.send(enter(1, "S", 101, "0.01", appendage=stop("1"))) == [("J", 1, OVER)]
    a.send(enter(2, "S", 100, "0.01", appendage=stop("1")))
    venue.phase("opening")
    b.send(enter(1, "B", 1, "1"), enter(2, "S", 1, "1"))
    venue.phase("closing")
    venue.phase("closed")
    venue.phase("opening")
    b.send(enter(3, "B", 100, "100"))
    venue.phase("trading")
    assert (a.events(), b.orders()) == ([("C", 2, 100, "Z")], {3: 100})


def test_a_sell_is_valued_again_at_the_price_of_a_cross(venue, b):
    a, c = venue.trader(max_value=units("100")), venue.trader()
    venue.phase("opening")
    a.send(enter(1, "S", 5_000, "0.01"))
    c.send(enter(1, "S", 100, "100"))
    b.send(enter(1, "B", 5_100, "100"))
    venue.phase("trading")
    assert (a.events(), c.events()) == ([("C", 1, 5_000, "Z")], [("E", 1, 100, units("100"))])


@pytest.mark.parametrize(
    ("limit", "in_usd", "in_msft"),
    [
        ({"max_value": units("50000")}, "A", "J"),  # as 0.1.0 stored it
        ({"max_value": units("50000"), "max_value_asset": MSFT}, "J", "A"),
        ({"max_value": units("50000"), "max_values": ((MSFT, 360),)}, "A", "A"),
        ({"max_values": ((USD, units("360")), (MSFT, 359))}, "A", "J"),
        ({"max_values": ((USD, units("359")),)}, "J", "A"),
    ],
)
def test_a_value_limit_counts_in_its_own_asset(venue, limit, in_usd, in_msft):
    venue.change(changes.InstrumentSet(3, "PAIR", AAPL, MSFT, 10_000, 1))
    a = venue.trader(**limit)
    events = a.send(enter(1, "B", 360, "1"), enter(2, "B", 360, "1", "PAIR"))
    assert [event[0] for event in events] == [in_usd, in_msft]


@pytest.mark.parametrize("phase", ["trading", "opening", "closed"])
@pytest.mark.parametrize(("side", "other", "reference"), [("B", "S", "24"), ("S", "B", "2400")])
def test_a_new_reference_cancels_the_orders_that_would_trade_outside_the_band(
    venue, a, b, phase, side, other, reference
):
    venue.configure(band=BAND)
    venue.reference("700")
    a.send(enter(1, side, 1, "700"))
    venue.phase(phase)
    venue.reference(reference)
    venue.phase("trading")
    assert (a.events(), b.send(enter(1, other, 1, reference))) == ([("C", 1, 1, "K")], [("A", 1, 1)])


def test_a_new_day_cancels_the_orders_beyond_its_band(venue, a, b):
    venue.configure(band=BAND)
    venue.reference("100")
    b.send(enter(1, "B", 1, "70"), enter(2, "S", 1, "70"))
    a.send(enter(1, "B", 1, "120", appendage=UNTIL_CANCELED), enter(2, "B", 1, "90", appendage=UNTIL_CANCELED))
    venue.next_day()
    assert a.orders() == {codes.FIRST_CARRIED_REF + 1: 1}


@pytest.mark.parametrize("appendage", [b"", stop("100")])
def test_a_market_order_stops_at_the_band(venue, a, b, appendage):
    b.send(enter(1, "S", 1, "100"), enter(2, "B", 1, "100"), enter(3, "S", 1, "105"), enter(4, "S", 1, "106"))
    venue.configure(band=50_000)
    events = a.send(enter(1, "B", 2, MARKET, appendage=appendage))
    assert events == [("A", 1, 2), ("E", 1, 1, units("105")), ("C", 1, 1, "K")]


def test_a_market_order_does_not_take_a_cross_outside_the_band(venue, a, b):
    venue.reference("100")
    b.send(enter(1, "S", 1, "105"), enter(2, "S", 1, "106"))
    venue.configure(band=50_000)
    venue.phase("opening")
    a.send(enter(1, "B", 2, MARKET))
    venue.phase("trading")
    assert a.events() == [("E", 1, 1, units("105")), ("C", 1, 1, "I")]
