"""Large work goes in slices: each turn is short, others get theirs in between, and a restart goes on with it."""

import itertools
import random

import pytest

from gapless.domain import changes, commands, kinds, limits
from gapless.domain.order import Order
from gapless.engine.auction import clearing
from gapless.engine.book import Book
from gapless_protocol import codes, rejections
from tests.engine.venue import GATEWAY, IOC, UNTIL_CANCELED, Venue, at_least, iceberg, lifetime, self_trade, stop
from tests.wire import cancel, enter, mass_cancel, modify, replace, tag, units

TURN, MANY = 16, 100
LONGEST_TURN = TURN + 16
TEN = units("10")


@pytest.fixture
def venue():
    return Venue(TURN)


def rest(trader, side="B", price="10", **fields):
    trader.send(*(enter(ref, side, 1, price, **fields) for ref in range(1, MANY + 1)))
    trader.venue.turns.clear()
    trader.venue.stepping = True


def finish(venue):
    """With a restart after every few slices."""
    for count in range(1, 10_000):
        if not venue.has_deferred_work():
            break
        venue.run_slices()
        if count % 20 == 0:
            venue.restart()
    venue.resume()
    assert not venue.has_deferred_work()
    assert max(venue.turns) <= LONGEST_TURN


@pytest.mark.parametrize(
    ("act", "reason"),
    [
        (lambda a: a.post(mass_cancel(MANY + 1)), "U"),
        (lambda a: a.post(mass_cancel(MANY + 1, "AAPL", tag(codes.TAG_SIDE, "B"))), "U"),
        (lambda a: a.configure(blocked=True), "S"),
        (lambda a: a.venue.change(changes.OrdersCanceled()), "S"),
        (lambda a: a.venue.change(changes.OrdersCanceled(instrument=1)), "S"),
        (lambda a: (a.venue.configure(band=100_000), a.venue.reference("9")), "K"),
        (lambda a: setattr(a.venue, "now_ns", a.venue.now_ns + 10**9), "T"),
        (lambda a: a.disconnect(), ""),
    ],
)
def test_an_order_that_is_to_be_cancelled_does_not_trade_meanwhile(venue, b, act, reason):
    a = venue.trader(cancel_on_disconnect=True)
    rest(a, time_in_force="6", appendage=lifetime(1))
    act(a)
    assert a.orders()
    venue.restart()
    assert b.send(enter(1, "S", 1, "9")) == [("A", 1, 1)]
    finish(venue)
    assert (a.orders(), b.orders()) == ({}, {1: 1})
    assert not reason or sorted(event for event in a.events() if event[0] == "C") == [
        ("C", ref, 1, reason) for ref in range(1, MANY + 1)
    ]


def test_a_deferred_cancel_spares_later_orders_and_lets_no_earlier_one_escape(venue, a):
    rest(a, "T")
    a.post(mass_cancel(200, "", tag(codes.TAG_SIDE, "T")), enter(201, "T", 1, "10"))
    a.post(replace(99, 202, 1, "11"), modify(100, "S", 1))
    finish(venue)
    assert a.orders() == {201: 1}


def test_an_order_waits_for_the_funds_that_a_deferred_cancel_frees(venue):
    a = venue.trader("1000", 0)
    rest(a)
    a.post(mass_cancel(200), enter(201, "B", MANY, "10"))
    finish(venue)
    assert a.orders() == {201: MANY}


def test_mass_cancels_that_match_nothing_share_their_walks(venue, a):
    a.send(*(enter(ref, "B", 1, "1") for ref in range(1, 1_001)))
    venue.stepping = True
    events = a.send(*(mass_cancel(ref, "", tag(codes.TAG_SIDE, "S")) for ref in range(1_001, 1_601)))
    assert ([event[0] for event in events], len(venue.ledger.backlog.as_changes())) == (["X"] * 600, 2)
    venue.resume()
    assert (len(a.orders()), venue.has_deferred_work()) == (1_000, False)


def test_a_sweep_of_icebergs_lets_others_in_and_keeps_their_order(venue, a, b):
    c = venue.trader()
    b.send(enter(1, "S", MANY, "10", appendage=iceberg(1)), enter(2, "S", 1, "11"))
    venue.stepping = True
    venue.turns.clear()
    a.post(enter(1, "B", MANY, "10"))
    assert c.send(enter(1, "B", 1, "10", "MSFT")) == [("A", 1, 1)]
    assert c.send(enter(2, "S", 1, "9")) == [("A", 2, 1)]
    assert c.send(enter(3, "B", 2, "11", **IOC)) == [("A", 3, 2)]
    assert a.orders()
    finish(venue)
    assert a.events() == [("A", 1, MANY), *[("E", 1, 1, TEN)] * MANY]
    assert c.events() == [("E", 2, 1, units("9")), ("E", 3, 1, units("9")), ("E", 3, 1, units("11"))]


@pytest.mark.parametrize("halt", [changes.PhaseSet(1, "halted"), changes.VenueSet("halted")])
def test_a_halt_stops_a_sweep_where_it_is(venue, a, b, halt):
    rest(b, "S")
    a.post(enter(1, "B", MANY, "10", **IOC))
    left = len(b.orders())
    venue.change(halt)
    finish(venue)
    assert (a.events()[-1], len(b.orders())) == (("C", 1, left, "I"), left)


def test_self_trade_prevention_goes_in_slices(venue, a):
    rest(a, "S")
    a.post(enter(MANY + 1, "B", 1, "10", appendage=self_trade("O")))
    finish(venue)
    assert a.orders() == {MANY + 1: 1}


def test_a_minimum_is_met_in_one_turn_and_only_within_its_limit(venue, a, b):
    most = limits.MAX_FILLS_FOR_MINIMUM
    b.send(*(enter(ref, "S", 1_000, "1", appendage=iceberg(1)) for ref in range(1, 7)))
    venue.stepping = True
    assert a.send(enter(1, "B", most + 1, "1", appendage=at_least(most + 1), **IOC)) == [
        ("A", 1, most + 1),
        ("C", 1, most + 1, "I"),
    ]
    a.post(enter(2, "B", 200, "1", appendage=at_least(MANY), **IOC))
    assert a.orders() == {2: 200 - MANY}


def test_a_wave_of_stops_has_a_limit_and_the_rest_follow():
    count = limits.MAX_STOPS_IN_WAVE + 10
    venue = Venue()
    a, b = venue.trader(), venue.trader()
    a.send(*(enter(ref, "S", 1, "9", appendage=stop("10")) for ref in range(1, count + 1)))
    b.send(enter(1, "B", count + 1, "10"), enter(2, "S", 1, "10"))
    assert a.events() == [("E", ref, 1, TEN) for ref in range(1, count + 1)]


def test_the_day_ends_only_after_the_closing_cross_and_starts_after_that(venue, a, b):
    venue.phase("closing")
    a.send(enter(1, "B", MANY, "10"), enter(2, "B", 1, "1"))
    rest(b, "S")
    steps = (
        changes.PhaseSet(1, "closed"),
        changes.DayEnded(),
        changes.DayStarted("SESSION002"),
        changes.PhaseSet(1, "opening"),
    )
    venue.run_own(b"".join(map(commands.change, steps)))
    assert a.send(enter(3, "B", 1, "10"))[-1] == ("J", 3, rejections.CLOSED)
    venue.turns.clear()
    finish(venue)
    assert (a.events()[-2:], b.events()) == (
        [("C", 2, 1, "T"), ("S", "E")],
        [*(("E", ref, 1, TEN) for ref in range(1, MANY + 1)), ("S", "E")],
    )
    assert (venue.ledger.session, venue.instrument().phase, venue.instrument().previous_volume) == (
        "SESSION002",
        kinds.OPENING,
        MANY,
    )


def test_a_cross_goes_on_at_another_price_if_cancels_leave_the_book_crossed(venue, a, b):
    venue.reference("12")
    venue.phase("opening")
    a.send(enter(1, "B", MANY, "12"), enter(2, "B", 1, "11"))
    rest(b, "S")
    venue.phase("trading")
    a.post(cancel(1))
    finish(venue)
    assert (a.events()[-1], venue.instrument().phase) == (("E", 2, 1, units("11")), kinds.TRADING)


@pytest.mark.parametrize(("span", "sizes"), [(12_000, 1), (14_000, 50), (2 * 10**9, 3)])
def test_a_cross_of_very_many_levels_has_the_price_that_trying_each_would_give(venue, span, sizes):
    chance, book, sides = random.Random(span), Book(venue.instrument()), {codes.BUY: {}, codes.SELL: {}}
    for side, levels in sides.items():
        prices = range(span // 9, span) if side == codes.BUY else range(1, span - span // 9)
        for price in chance.sample(prices, limits.MAX_INDICATIVE_LEVELS + 500):
            order = Order()
            order.side, order.price, order.cross = side, price + span // 15 * (side == codes.BUY), codes.CONTINUOUS
            order.open = levels[order.price] = chance.randint(1, sizes) * (100 if side == codes.SELL else 1)
            book.add(order)
    bids, asks = sides.values()
    middle = (min(asks) + max(bids)) // 2
    prices = sorted({middle, *(price + step for price in bids | asks for step in (-1, 0, 1))})
    supplies = itertools.accumulate(asks.get(price, 0) for price in prices)
    demands = list(itertools.accumulate(bids.get(price, 0) for price in reversed(prices)))[::-1]
    outcomes = [(price, min(d, s), d - s) for price, d, s in zip(prices, demands, supplies, strict=True)]
    best = min(outcomes, key=lambda it: (-it[1], abs(it[2]), abs(it[0] - middle), it[0]))
    budget = venue.executor.market.budget
    assert (clearing(book, budget, public=False), clearing(book, budget, public=True)) == (best, (0, 0, 0))


def test_an_absent_gateway_loses_its_accounts_in_slices_and_is_retired_last(venue):
    traders = [venue.trader(cancel_on_disconnect=True) for _ in range(20)]
    for trader in traders:
        trader.send(enter(1, "B", 1, "10"))
    venue.turns.clear()
    venue.partition = None
    while GATEWAY in venue.ledger.sources:
        if command := venue.slicer.retire(GATEWAY):
            venue.run_own(command)
    assert max(venue.turns) <= LONGEST_TURN
    assert [(venue.ledger.account(each.number).owner, each.orders()) for each in traders] == [(0, {})] * 20


def test_many_orders_are_carried_in_slices_and_in_order(venue, a):
    rest(a, appendage=UNTIL_CANCELED)
    for _ in range(2):
        before = [order.id for order in venue.ledger.account(a.number).open_orders()]
        venue.stepping = True
        venue.next_day()
        finish(venue)
        after = venue.ledger.account(a.number).open_orders()
        assert [(order.key, order.id) for order in after] == list(enumerate(before, codes.FIRST_CARRIED_REF))


def test_a_batch_of_long_commands_shares_one_budget(venue, a, b):
    rest(b, "S")
    a.post(*(enter(ref, "B", 20, "10") for ref in range(1, 6)))
    assert venue.turns[0] <= TURN + 5 * 8 + 4
    venue.turns.clear()
    finish(venue)
    assert a.orders() == b.orders() == {}


def test_only_the_engine_defers_work(venue):
    number = venue.ledger.sources[GATEWAY].last_number + 1
    venue.executor.execute(commands.batch(GATEWAY, number, commands.change(changes.Throttled(True))), venue.now_ns, 0)
    assert not venue.ledger.backlog.throttled
