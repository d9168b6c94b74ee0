"""Splits, dividends and busts, in the engine and the gateway."""

from collections import Counter
from fractions import Fraction

import pytest
from msgspec.structs import replace

from gapless.domain import changes, commands, kinds, limits
from gapless.journal import trades
from gapless_protocol import rejections
from tests.engine import naive_adjustments
from tests.engine import venue as v
from tests.engine.test_against_naive import TICK, Flow
from tests.wire import enter, units


def action(name, new=1, old=1, cash=0):
    return changes.CorporateAction(name, v.AAPL, new, old, v.USD if cash else 0, *Fraction(cash).as_integer_ratio())


def bust(venue, match, **fields):
    return replace(trades.read(venue.history, 0, 1, match, 0), **fields)


def traded():
    venue = v.Venue(maker_rate=1_000, taker_rate=2_000)
    buyer, seller = venue.trader("1010", 0), venue.trader("0", 10)
    seller.send(enter(1, "S", 10, "100"))
    buyer.send(enter(1, "B", 10, "100"))
    seller.events()
    return venue, buyer, seller


@pytest.mark.long
@pytest.mark.parametrize(("seed", "turn_reports", "lot"), [(0, limits.TURN_REPORTS, 1), (1, 4, 1), (2, 4, 10**22 + 7)])
def test_random_flow_gives_the_naive_matchers_events(seed, turn_reports, lot, monkeypatch):
    monkeypatch.setattr("tests.engine.naive.Matcher", naive_adjustments.Matcher)
    seen = Counter()
    for each in range(10 * seed, 10 * seed + 4):
        flow = Flow(each, turn_reports, lot)
        venue, model, pick = flow.venue, flow.model, flow.random.choice
        for number in range(300):
            flow.step()
            flow.compare()
            if number % 30 == 29:
                dividend = [(Fraction(1), Fraction(pick((TICK, 10, 23)), 3))]
                ratio, cash = Fraction(*pick(((2, 1), (3, 2), (1, 10), (301, 300)))), Fraction(70_001, 10)
                for ratio_now, cash_now in pick((dividend, [(ratio, cash), (1 / ratio, cash)])):
                    venue.change(action(str(venue.ledger.seq), *ratio_now.as_integer_ratio(), cash_now))
                    model.adjust(ratio_now, cash_now)
                    flow.compare()
                    seen["action"] += 1
                    assert (venue.instrument().reference, venue.instrument().mark) == (model.reference, model.mark)
            elif model.trades and number % 5 == 0:
                match, accept_debt = pick(list(model.trades)), flow.random.random() < 0.1
                made = bust(venue, match, accept_debt=accept_debt, day=changes.DayTrades(volume=10**9))
                is_made = model.bust(match, accept_debt)
                assert (venue.attempt(made) == "") == is_made
                assert sum(event[0] == "B" for trader in venue.traders for event in trader.events()) == 2 * is_made
                flow.compare()
                seen[is_made] += 1
    assert seen["action"]
    assert seen[True]


def test_a_reverse_split_pays_for_fractions_and_applies_once():
    venue = v.Venue(tick=100)
    holders = [venue.trader("1", shares) for shares in (25, 9)]
    holders[0].send(enter(1, "S", 24, "10.01", appendage=v.iceberg(10)), enter(2, "S", 1, "11"))
    split = action("tenth", 1, 10, units("100") + Fraction(9, 10))
    venue.change(split)
    assert holders[0].events() == [("U", 1, 1, 2), ("C", 2, 1, "S")]
    assert [holder.funds(v.AAPL) for holder in holders] == [(2, 2), (0, 0)]
    assert [holder.funds()[0] for holder in holders] == [units("51"), units("91")]
    assert venue.ledger.account(kinds.FEE_ACCOUNT).balance(v.USD).total == 1  # of 0.45 and 0.81 units
    assert venue.attempt(replace(split, cash=1)) == "this was applied before"
    assert "has this id" in venue.attempt(replace(split, old=5))


def test_nothing_touches_the_asset_while_it_is_adjusted_and_a_restart_goes_on():
    venue = v.Venue(4)
    holders = [venue.trader() for _ in range(5)]
    for holder in holders:
        holder.send(enter(1, "S", 5, "10"), enter(2, "B", 5, "8"))
    venue.stepping = True
    venue.change(action("double", 2, 1))
    slices = 0
    while venue.has_deferred_work():
        for change in (
            changes.Transfer("wire", holders[0].number, v.AAPL, 1),
            changes.PhaseSet(1, "trading"),
            changes.DayEnded(),
            action("next", 3, 1),
        ):
            assert "in progress" in venue.attempt(change)
        venue.restart()
        venue.run_slices()
        slices += 1
    venue.resume()
    assert slices > 10
    assert {holder.funds(v.AAPL) for holder in holders} == {(20_000, 10)}


def test_an_order_that_was_in_flight_is_rejected_even_after_a_resume():
    venue = v.Venue()
    trader = venue.trader()
    venue.paused = True
    trader.post(enter(1, "B", 5, "100"))
    venue.change(action("double", 2, 1))
    venue.phase("trading")
    venue.resume()
    assert trader.send(enter(2, "B", 10, "50")) == [("J", 1, rejections.CORPORATE_ACTION), ("A", 2, 10)]


@pytest.mark.parametrize(
    ("made", "cause"),
    [
        (action("a", cash=units("100")), "would leave its range"),
        (action("a", 1, 10_000, 1), "would leave its range"),
        (action("a", 1, 2), "the amount is zero"),
        (changes.CorporateAction("a", v.USD, 2), "is priced in USD"),
        (action("a", cash=10**36), "more than the venue can hold"),
    ],
)
def test_what_cannot_be_right_is_refused(made, cause):
    assert cause in traded()[0].attempt(made)


def test_a_bust_gives_everything_back_once():
    venue, buyer, seller = traded()
    made = bust(venue, 1)
    venue.change(made)
    assert (buyer.events(), seller.events()) == ([("B", 1)], [("B", 1)])
    assert (buyer.funds(), seller.funds(v.AAPL)) == ((units("1010"), 0), (10, 0))
    assert (venue.instrument().volume, venue.instrument().last_price) == (0, 0)
    venue.next_day()
    venue.restart()
    assert venue.attempt(made) == "this trade was busted before"


def test_busting_the_days_only_trade_leaves_the_next_limits_around_the_operators_reference():
    venue = v.Venue(daily_limit=300_000)
    buyer, seller = venue.trader(), venue.trader()
    seller.send(enter(1, "S", 1, "700"))
    buyer.send(enter(1, "B", 1, "700"))
    venue.next_day()
    venue.change(changes.ReferenceSet(1, units("20")))
    seller.login().send(enter(1, "S", 1, "25"))
    buyer.login().send(enter(1, "B", 1, "25"))
    venue.change(bust(venue, 2, last_price=units("700")))
    venue.next_day()
    assert venue.instrument().price_limits() == (units("14"), units("26"))


def test_no_bust_or_tax_puts_money_in_a_closed_account():
    venue, _, seller = traded()
    account = venue.partition.ledger.account(seller.number)
    spec, left = account.spec, {balance.key: balance.total for balance in account.holdings()}
    seller.disconnect()
    for asset, total in left.items():
        venue.change(changes.Transfer(f"out {asset}", seller.number, asset, -total))
    venue.change(replace(spec, closed=True, suspended=True))
    assert "is closed; reopen it first" in venue.attempt(bust(venue, 1, accept_debt=True))
    assert "is closed; reopen it first" in venue.attempt(replace(venue.instrument().spec, tax_account=seller.number))
    venue.change(spec)
    venue.change(bust(venue, 1, accept_debt=True))


def test_spent_proceeds_stop_a_bust_unless_a_debt_is_accepted():
    venue, _, seller = traded()
    venue.change(changes.Transfer("out", seller.number, v.USD, 1))
    seller.send(enter(2, "B", 1, "500", "MSFT"))
    assert "must give back 999.00 USD" in venue.attempt(bust(venue, 1))
    venue.change(bust(venue, 1, accept_debt=True))
    assert seller.funds() == (1, units("500"))
    assert seller.send(enter(3, "B", 1, "0.01"))[-1] == ("J", 3, rejections.INSUFFICIENT_FUNDS)


def test_a_gateway_counts_orders_in_flight_and_keeps_what_a_bust_needs():
    venue, buyer, seller = traded()
    payers, answers = {buyer.number: [], seller.number: [], kinds.FEE_ACCOUNT: []}, []
    venue.paused = True
    buyer.post(enter(2, "S", 1, "200", time_in_force="3"))
    venue.gateway.bust(venue.partition, bust(venue, 1), payers, answers.append)
    assert "has 9 available" in answers.pop().reason
    venue.resume()
    venue.paused = True
    venue.gateway.bust(venue.partition, bust(venue, 1), payers, answers.append)
    buyer.post(enter(3, "S", 1, "200"))
    assert commands.listing(kinds.MARK, []) in b"".join(venue.batches)
    assert venue.partition.ledger.account(buyer.number).balance(v.AAPL).available() == 0
    venue.resume()
    assert (answers, buyer.events()[-2:]) == ([None], [("B", 1), ("J", 3, rejections.INSUFFICIENT_FUNDS)])


@pytest.mark.parametrize("has_spent_all", [False, True])
def test_between_the_reports_of_a_self_trades_bust_nothing_more_can_be_spent(has_spent_all):
    venue = v.Venue()
    trader, answers = venue.trader("1000", 10), []
    trader.send(enter(1, "S", 10, "100"), enter(2, "B", 10, "100"))
    if has_spent_all:
        trader.send(enter(3, "S", 10, "200"), enter(4, "B", 10, "100"))
    balances = [venue.partition.ledger.account(trader.number).balance(asset) for asset in (v.USD, v.AAPL)]
    before = [balance.available() for balance in balances]
    venue.lagging = True
    venue.gateway.bust(venue.partition, bust(venue, 1), {trader.number: []}, answers.append)
    venue.settle()
    while venue.undelivered:
        venue.deliver(1)
        assert all(balance.available() <= was for balance, was in zip(balances, before, strict=True))
    venue.resume()
    assert (answers, [balance.available() for balance in balances]) == ([None], before)


def test_a_short_seller_pays_the_dividend_and_its_credit_is_split_too():
    venue = v.Venue(tax_rate=3_000, daily_limit=300_000)
    buyer, short = venue.trader("1000", 0), venue.trader("0", 0)
    venue.change(changes.CreditSet(short.number, v.AAPL, 7))
    venue.change(changes.ReferenceSet(1, units("100")))
    short.send(enter(1, "T", 7, "100"))
    buyer.send(enter(1, "B", 2, "100"), enter(2, "B", 3, "100"))
    venue.change(bust(venue, 1))
    assert (short.funds(), short.funds(v.AAPL)) == ((units("299.10"), 0), (-3, 2))
    venue.change(action("cash", cash=units("10")))
    venue.change(action("three for two", 3, 2, units("60")))
    assert (short.funds()[0], short.funds(v.AAPL), buyer.funds(v.AAPL)) == (units("299.10"), (-5, 3), (4, 0))
    assert venue.ledger.account(short.number).credits[v.AAPL][0] == 11
    assert venue.instrument().mark == units("60")


def test_a_trade_from_before_a_split_cannot_be_busted():
    venue = traded()[0]
    venue.change(action("double", 2, 1))
    assert "came after trade 1" in venue.attempt(bust(venue, 1))
