"""Ways in which exchanges have lost or made money. Prices and cash are in units of 0.0001."""

import pytest

from gapless.domain import changes, limits
from gapless.domain.ledger import change_in
from gapless_protocol import codes, rejections
from tests.engine.venue import AAPL, IOC, USD, Venue, at_least, fee_of, self_trade, stop
from tests.wire import MARKET, cancel, enter, mass_cancel, replace, units

NO_FUNDS = rejections.INSUFFICIENT_FUNDS


def test_a_better_price_leaves_no_cash_on_hold(venue, b):
    a = venue.trader("1000", 0)
    b.send(enter(1, "S", 30, "9.5"), enter(2, "S", 20, "9.8"))
    a.send(enter(1, "B", 80, "10"))
    assert a.funds() == (units("519"), units("300"))
    a.send(cancel(1))
    assert a.funds() == (units("519"), 0)


def test_orders_in_flight_share_the_same_cash(venue):
    a = venue.trader("1000", 0)
    venue.paused = True
    a.send(*(enter(ref, "B", 40, "10") for ref in (1, 2, 3)))
    answers = []
    venue.gateway.withdraw(changes.Transfer("out", a.number, USD, -units("300")), [], answers.append)
    venue.resume()
    assert a.events() == [("A", 1, 40), ("A", 2, 40), ("J", 3, NO_FUNDS)]
    assert "insufficient funds" in change_in(answers[0], 0).reason
    assert a.funds() == (units("1000"), units("800"))


def test_the_cancel_of_a_remainder_follows_its_fills(venue):
    a, b = venue.trader("2000", 0), venue.trader("0", 100)
    b.send(*(enter(ref, "S", 5, "10") for ref in range(1, 21)))
    venue.lagging = True
    a.send(enter(1, "B", 150, "10", **IOC))
    while venue.undelivered:
        venue.deliver(1)
        seen = a.connection.attachment.account.balance(USD)
        assert 0 <= seen.available() <= units("1000")
    venue.resume()
    assert a.events() == [("A", 1, 150), *[("E", 1, 5, units("10"))] * 20, ("C", 1, 50, "I")]
    assert (a.funds(), a.funds(AAPL), b.funds()) == ((units("1000"), 0), (100, 0), (units("1000"), 0))


def test_the_hold_leaves_room_for_the_fee_of_each_fill(venue, b):
    venue.configure(taker_rate=3_000)
    a = venue.trader("30.0904", 0)
    b.send(*(enter(ref, "S", 1, "10.0001") for ref in (1, 2, 3)))
    assert a.send(enter(1, "B", 3, "10.0001")) == [("J", 1, NO_FUNDS)]
    venue.deposit(a, USD, 2)
    a.send(enter(2, "B", 3, "10.0001"))
    assert (a.funds(), a.funds(AAPL)) == ((0, 0), (3, 0))


def test_huge_orders_are_rejected_with_nothing_held(venue):
    a, b = venue.trader("1000", 0), venue.trader("0", 3_000_000_000)
    assert a.send(enter(1, "B", 4_000_000_000, "400000")) == [("J", 1, rejections.INVALID_QUANTITY)]
    assert b.send(enter(1, "S", 3_000_000_000, "10")) == [("J", 1, rejections.INVALID_QUANTITY)]
    assert a.funds()[1] == b.funds(AAPL)[1] == 0


def test_fill_or_kill_does_not_count_the_senders_own_orders(venue, b):
    a = venue.trader("1000", 40, self_trade="cancel-oldest")
    b.send(enter(1, "S", 60, "10"))
    a.send(enter(1, "S", 40, "10"))
    assert a.send(enter(2, "B", 100, "10", appendage=at_least(100), **IOC)) == [("A", 2, 100), ("C", 2, 100, "I")]
    assert (a.orders(), b.orders(), a.funds()) == ({1: 40}, {1: 60}, (units("1000"), 0))


def test_a_replace_does_not_bring_back_shares_already_sold(venue, b):
    a, c = venue.trader("0", 100), venue.trader()
    a.send(enter(1, "S", 100, "10"))
    venue.lagging = True
    b.send(enter(1, "B", 40, "10"))
    a.send(replace(1, 2, 100, "9.9"))
    venue.resume()
    assert (a.orders(), a.funds(AAPL)) == ({2: 60}, (60, 60))
    c.send(enter(1, "B", 100, "9.9"))
    assert (c.orders(), a.funds(AAPL), a.funds()) == ({1: 40}, (0, 0), (units("994"), 0))


def test_a_duplicate_number_neither_trades_nor_holds(venue, b):
    a = venue.trader("2000", 0)
    a.send(enter(7, "B", 50, "9"))
    b.send(enter(1, "S", 50, "10"))
    assert a.send(enter(7, "B", 50, "10")) == []
    assert (a.funds()[1], b.orders()) == (units("450"), {1: 50})
    assert a.send(cancel(7)) == [("C", 7, 50, "U")]
    assert a.funds()[1] == 0


def test_a_waiting_stop_can_be_cancelled(venue, b):
    a, c = venue.trader("0", 50), venue.trader()
    b.send(enter(1, "B", 1, "10"), enter(2, "B", 60, "9.4"))
    c.send(enter(1, "S", 1, "10"))
    a.send(enter(1, "S", 50, "9", appendage=stop("9.5")))
    assert a.send(cancel(1)) == [("C", 1, 50, "U")]
    c.send(enter(2, "S", 10, "9.4"))
    assert (a.funds(AAPL), b.orders()) == ((50, 0), {2: 50})


def test_one_order_sweeps_thousands(venue, b):
    a = venue.trader("5000", 0)
    b.send(*(enter(ref, "S", 1, "1") for ref in range(1, 5_001)))
    venue.restore_twin()
    a.post(enter(1, "B", 5_000, "1"))
    assert b.events() == [("E", ref, 1, units("1")) for ref in range(1, 5_001)]
    assert (a.funds(), a.funds(AAPL)) == ((0, 0), (5_000, 0))


@pytest.mark.parametrize("filled", range(11))
@pytest.mark.parametrize(("cash", "passes"), [("1000", False), ("1449.9999", False), ("1450", True)])
def test_a_replace_is_held_for_its_worst_race_with_fills(venue, b, cash, passes, filled):
    a = venue.trader(cash, 0)
    a.send(enter(1, "B", 10, "100"))
    venue.paused = True
    b.send(*[enter(1, "S", filled, "100")] * bool(filled))
    a.send(replace(1, 2, 20, "50"))
    venue.resume()
    answer = ("U", 1, 2, 20 - filled) if passes else ("J", 2, NO_FUNDS)
    assert [event for event in a.events() if event[0] != "E"] == [answer] * (filled < 10)


@pytest.mark.parametrize(("cash", "passes"), [("1199.9999", False), ("1200", True)])
def test_a_replace_needs_no_hold_for_what_was_filled_before(venue, b, cash, passes):
    a = venue.trader(cash, 0)
    a.send(enter(1, "B", 10, "100"))
    b.send(enter(1, "S", 6, "100"))
    # 600 is spent, and 4 of the 10 are left to buy at 150.
    assert a.send(replace(1, 2, 10, "150"))[-1] == (("U", 1, 2, 4) if passes else ("J", 2, NO_FUNDS))
    assert a.funds() == (units(cash) - units("600"), units("600" if passes else "400"))


def test_a_replace_in_flight_reserves_nothing_for_what_was_filled_before(venue, b):
    a = venue.trader("1500", 0)
    a.send(enter(1, "B", 10, "100"))
    b.send(enter(1, "S", 9, "100"))
    venue.paused = True
    a.post(replace(1, 2, 10, "50"))
    assert a.connection.attachment.account.balance(USD).pending == units("50")


def test_what_a_partial_cancel_frees_is_not_spent_twice_behind_a_replace(venue):
    a = venue.trader("1000", 0)
    a.send(enter(1, "B", 10, "100"))
    venue.paused = True
    a.send(cancel(1, 1), replace(1, 2, 10, "100"), enter(3, "B", 9, "100"))
    venue.resume()
    assert a.events() == [("C", 1, 9, "U"), ("U", 1, 2, 10), ("J", 3, NO_FUNDS)]


@pytest.mark.parametrize("freeing", [cancel(1), mass_cancel(2), replace(1, 2, 1, "1")])
def test_an_order_may_spend_what_the_message_before_it_frees(venue, freeing):
    a = venue.trader("1000", 0)
    a.send(enter(1, "B", 10, "100"))
    assert a.send(freeing, enter(3, "B", 9, "100"))[-1] == ("A", 3, 9)


def test_an_order_keeps_the_fees_of_its_entry(venue, a, b):
    venue.configure(maker_rate=-1_000, taker_rate=2_000)
    a.send(enter(1, "B", 10, "10"))
    venue.configure(maker_rate=50_000, taker_rate=500)
    b.post(enter(1, "S", 10, "10"))
    assert (fee_of(a.messages()[-1]), fee_of(b.messages()[-1])) == (-500, 500)  # the rebate is capped by the fee


def test_a_market_order_with_no_known_price_spends_no_more_than_there_is(venue, b):
    a = venue.trader("105", 0)
    b.send(enter(1, "S", 5, "10"), enter(2, "S", 5, "10.6"))
    assert a.send(enter(1, "B", 11, MARKET)) == [("J", 1, NO_FUNDS)]
    assert a.send(enter(2, "B", 10, MARKET)) == [("A", 2, 10), ("E", 2, 5, units("10")), ("C", 2, 5, "K")]


def test_a_fractional_lot_with_fees_balances_to_the_last_unit(venue, a, b):
    venue.change(changes.AssetSet(4, "BTC", 8))
    assert "a tick of 1.00" in venue.attempt(changes.InstrumentSet(3, "BTC-USD", 4, USD, 100, 10_000))
    venue.change(changes.InstrumentSet(3, "BTC-USD", 4, USD, 10_000, 10_000, maker_rate=-100, taker_rate=700))
    venue.deposit(b, 4, 10**8)
    b.send(enter(1, "S", 10_000, "64123", "BTC-USD"))
    a.send(enter(1, "B", 37, "65000", "BTC-USD"))
    value = 37 * 64_123  # 0.0037 BTC, in 0.0001 USD
    assert (a.funds(), a.funds(4)) == ((10**10 - value - 1_661, 0), (370_000, 0))
    assert (b.funds(), b.funds(4)) == ((10**10 + value + 237, 0), (10**8 - 370_000,) * 2)


def test_the_most_valuable_order_trades_exactly_at_the_highest_fee():
    venue = Venue()
    a, b = venue.trader("0", 0), venue.trader("0", 0)
    venue.change(changes.AssetSet(4, "BIG", 0))
    lot, rates = 22 * 10**16 + 1, {"maker_rate": -99_999, "taker_rate": 100_000}
    venue.change(changes.InstrumentSet(3, "BIG", 4, USD, 1, lot, max_quantity=codes.MAX_LOTS, **rates))
    venue.deposit(a, USD, limits.MAX_SUPPLY)
    venue.deposit(b, 4, limits.MAX_SUPPLY)
    assert "at most" in venue.attempt(changes.Transfer("more", b.number, USD, 1))
    b.send(enter(1, "S", codes.MAX_LOTS, codes.MAX_PRICE, "BIG"))
    a.send(enter(1, "B", codes.MAX_LOTS, codes.MAX_PRICE, "BIG", appendage=self_trade("W")))
    value = lot * codes.MAX_LOTS * codes.MAX_PRICE
    assert a.funds() == (limits.MAX_SUPPLY - value - value // 10, 0)
    assert b.funds() == (value + value * 99_999 // 10**6, 0)


@pytest.mark.parametrize("side", "BS")
@pytest.mark.parametrize("price", [codes.MAX_PRICE, 18_446_763, MARKET])
def test_a_value_past_the_limit_is_rejected_rather_than_wrapped(venue, a, side, price):
    venue.change(changes.InstrumentSet(3, "HUGE", AAPL, USD, 1, limits.MAX_LOT))
    venue.change(changes.ReferenceSet(3, codes.MAX_PRICE))
    assert a.send(enter(1, side, 1000, price, "HUGE")) == [("J", 1, rejections.VALUE_TOO_LARGE)]


def test_an_auction_counts_volume_past_32_bits(venue):
    a, b = venue.trader("1000000", 0), venue.trader("0", 10**10)
    venue.phase("opening")
    for trader, side in ((a, "B"), (b, "S")):
        trader.post(*(enter(ref, side, codes.MAX_QUANTITY, 1) for ref in range(1, 4_301)))
    venue.wait(1)
    assert venue.instrument().indicative == (1, 4_300 * codes.MAX_QUANTITY, 0)
