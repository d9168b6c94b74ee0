"""Orders for an amount, tick tables, daily limits, taxes and credit, in cases worked out by hand."""

import pytest

from gapless.domain import changes, kinds
from gapless_protocol import rejections
from gapless_protocol.ticks import Ticks
from tests import wire
from tests.engine import venue as v

KRX = ((2_000, 5), (5_000, 10), (20_000, 50), (50_000, 100), (200_000, 500), (500_000, 1_000))


def for_amount(ref, side, amount, more=b"", price=wire.MARKET, **fields):
    return wire.enter(ref, side, 999_999, price, appendage=v.for_amount(amount) + more, **fields)


def withdrawal(venue, trader, asset, amount):
    """The reason if it is refused."""
    trader.disconnect()
    reason = venue.attempt(changes.Transfer(f"w{venue.ledger.seq}", trader.number, asset, -amount))
    trader.login()
    return reason


def test_a_buyer_can_spend_all_that_it_has_and_no_more():
    venue = v.Venue(taker_rate=10_000)
    seller, buyer = venue.trader(), venue.trader(10_000, 0)
    seller.send(wire.enter(1, "S", 3, 1_000), wire.enter(2, "S", 50, 1_050))
    assert buyer.send(for_amount(1, "B", 10_001)) == [("J", 1, rejections.INSUFFICIENT_FUNDS)]
    events = buyer.send(for_amount(2, "B", 10_000))
    assert events[1:] == [("E", 2, 3, 1_000), ("E", 2, 6, 1_050), ("C", 2, 9_991, "a")]
    assert buyer.funds() == (10_000 - 3_030 - 6_363, 0)


def test_a_sale_for_an_amount_stops_at_that_value():
    venue = v.Venue()
    buyer, seller = venue.trader(), venue.trader(0, 5)
    venue.reference(1_000)
    buyer.send(wire.enter(1, "B", 2, 1_000), wire.enter(2, "B", 9, 950))
    assert seller.send(for_amount(1, "S", 4_800))[1:] == [("E", 1, 2, 1_000), ("E", 1, 2, 950), ("C", 1, 1, "a")]
    assert seller.send(for_amount(2, "S", 4_800)) == [("J", 2, rejections.INSUFFICIENT_FUNDS)]


def test_an_amount_goes_only_with_a_plain_market_order():
    trader = v.Venue().trader()
    conflicts = {"price": 1_000}, {"more": v.stop(1_000)}, {"more": v.at_least(1), **v.IOC}, {"cross": "O"}
    for ref, fields in enumerate(conflicts, 1):
        assert trader.send(for_amount(ref, "B", 5_000, **fields)) == [("J", ref, rejections.AMOUNT_CONFLICT)]
    for ref, amount in enumerate((0, -1, 10**36 + 1), 10):
        assert trader.send(for_amount(ref, "B", amount)) == [("J", ref, rejections.INVALID_AMOUNT)]


def test_the_value_limit_counts_the_amount_and_not_the_cap():
    venue = v.Venue()
    seller, buyer = venue.trader(), venue.trader(max_values=((v.USD, 5_000),))
    seller.send(wire.enter(1, "S", 50, 1_000))
    assert buyer.send(for_amount(1, "B", 5_001)) == [("J", 1, rejections.ACCOUNT_VALUE_LIMIT)]
    assert ("E", 2, 5, 1_000) in buyer.send(for_amount(2, "B", 5_000))


def test_rounding_agrees_with_a_list_of_every_price():
    ticks = Ticks(7, ((20, 5), (33, 11), (60, 2)))
    prices = [0, 7, 14, 20, 25, 30, 33, 44, 55, 60, 62, 64]
    for price in range(65):
        assert ticks.allows(price) == (price in prices)
        assert ticks.round_down(price) == max(each for each in prices if each <= price)
        assert ticks.round_up(price) == min(each for each in prices if each >= price)
        assert ticks.nearest(price) == min(prices, key=lambda each: abs(each - price))


@pytest.mark.parametrize("table", [((2_001, 5),), ((0, 5),), ((50, 5), (50, 10)), ((50, 0),)])
def test_a_tick_table_that_cannot_work_is_refused(table):
    assert "tick table" in v.Venue().attempt(changes.InstrumentSet(1, "AAPL", v.AAPL, v.USD, 1, 1, tick_table=table))


def test_daily_limits_are_rounded_inward_and_move_only_with_the_day():
    venue = v.Venue(tick_table=KRX, daily_limit=300_000)
    trader = venue.trader()
    venue.reference(71_200)
    assert venue.instrument().price_limits() == (49_850, 92_500)
    assert trader.send(wire.enter(1, "B", 1, 92_600), wire.enter(2, "S", 1, 49_800), wire.enter(3, "B", 1, 50_050)) == [
        ("J", 1, rejections.PRICE_BAND),
        ("J", 2, rejections.PRICE_BAND),
        ("J", 3, rejections.INVALID_PRICE),
    ]
    venue.phase("opening")
    trader.send(wire.enter(4, "B", 1, 92_500), wire.enter(5, "S", 1, 92_500))
    venue.phase("trading")
    venue.restart()
    assert (venue.instrument().last_price, venue.instrument().price_limits()) == (92_500, (49_850, 92_500))
    venue.next_day()
    assert venue.instrument().price_limits() == (64_800, 120_200)


def test_fee_and_tax_never_exceed_a_sale_and_a_rebate_never_exceeds_the_fee():
    venue = v.Venue(taker_rate=100_000, tax_rate=100_000)
    maker, taker = venue.trader(maker_rate=-100_000), venue.trader(0, 500, taker_rate=1)
    maker.send(wire.enter(1, "B", 1, 1))
    taker.send(wire.enter(1, "S", 1, 1))
    assert taker.funds() == (0, 0)
    maker.send(wire.enter(2, "B", 100, 1_000))
    taker.post(wire.enter(2, "S", 100, 1_000))
    assert [(v.fee_of(fill), v.tax_of(fill)) for fill in (maker.messages()[-1], taker.messages()[-1])] == [
        (-1, 0),
        (1, 10_000),
    ]
    assert venue.ledger.account(kinds.FEE_ACCOUNT).balance(v.USD).total == 10_001


def test_credit_can_be_traded_but_neither_it_nor_its_proceeds_withdrawn():
    venue = v.Venue()
    maker, buyer = venue.trader(0, 0), venue.trader(shares=0)
    venue.change(changes.CreditSet(maker.number, v.AAPL, 10))
    assert "insufficient funds" in withdrawal(venue, maker, v.AAPL, 1)
    assert maker.send(wire.enter(1, "S", 11, 1_000))[-1] == ("J", 1, rejections.INSUFFICIENT_FUNDS)
    maker.send(wire.enter(2, "S", 10, 1_000))
    buyer.send(wire.enter(1, "B", 10, 1_000))
    assert (maker.funds(v.AAPL), maker.funds()) == ((-10, 0), (10_000, 0))
    assert "owes AAPL" in withdrawal(venue, maker, v.USD, 1)
    assert "the whole venue holds 0" in withdrawal(venue, buyer, v.AAPL, 1)
    venue.deposit(maker, v.AAPL, 10)
    assert not withdrawal(venue, maker, v.USD, 10_000)
    assert not withdrawal(venue, buyer, v.AAPL, 10)


def test_lowering_credit_stops_orders_in_flight_and_leaves_open_ones_to_shrink():
    venue = v.Venue()
    maker = venue.trader(0, 0)
    venue.change(changes.CreditSet(maker.number, v.AAPL, 10))
    maker.send(wire.enter(1, "S", 6, 1_000))
    venue.paused = True
    maker.post(wire.enter(2, "S", 4, 1_000))
    venue.change(changes.CreditSet(maker.number, v.AAPL, 0))
    venue.resume()
    assert maker.events() == [("J", 2, rejections.INSUFFICIENT_FUNDS)]
    assert maker.send(wire.replace(1, 3, 5, 1_001)) == [("U", 1, 3, 5)]
    assert maker.send(wire.replace(3, 4, 6, 1_001)) == [("J", 4, rejections.INSUFFICIENT_FUNDS)]
