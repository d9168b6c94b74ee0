import itertools
import random
from collections import Counter
from functools import reduce

import pytest

from gapless_protocol.marketdata.depth import Depth, Reference
from gapless_protocol.view.images import Expected, Images, Levels, Status, Trade
from gapless_protocol.view.snapshot import Move, Snapshot, consolidate, lot_of, relate


def display(updates):
    return Snapshot("AAPL", "primary", reduce(Images.taking, updates, Images()))


def test_the_later_arrival_is_shown_whichever_is_processed_last():
    expected, trade, closing = Expected(100, 71_000), Trade(101, 71_200), Expected(102, 71_300)
    for order in itertools.permutations([expected, trade]):
        assert (display(order).shows, display(order).move.price) == ("traded", 71_200)
    for order in itertools.permutations([expected, trade, closing]):
        assert (display(order).shows, display(order).move.price) == ("expected", 71_300)


@pytest.mark.parametrize("seed", range(30))
def test_every_order_of_processing_gives_the_same_display(seed):
    chance = random.Random(seed)
    makers = [
        lambda stamp: Trade(stamp, chance.randint(1, 99)),
        lambda stamp: Expected(stamp, chance.choice([0, chance.randint(1, 99)])),
        lambda stamp: Levels(stamp, ((chance.randint(1, 99), 1, 1),)),
        lambda stamp: Status(stamp, chance.choice(["trading", "closing"])),
    ]
    updates = [chance.choice(makers)(stamp) for stamp in range(1, 7)]
    traded = expected = 0
    for update in updates:
        if isinstance(update, Trade):
            traded, expected = update.price, 0
        elif isinstance(update, Expected):
            expected = update.price
    (shown,) = {display(order) for order in itertools.permutations(updates)}
    assert shown.move.price == (expected or traded)
    assert shown.shows == ("expected" if expected else "traded" if traded else "none")


@pytest.mark.parametrize(
    ("price", "reference", "rest"),
    [
        (10_100, 10_000, (100, 100, "up")),
        (19_999, 20_000, (-1, -1, "down")),
        (5, 5, (0, 0, "flat")),
        (5, 0, (0, 0, "none")),
        (0, 5, (0, 0, "none")),
    ],
)
def test_price_change_and_direction(price, reference, rest):
    assert relate(price, reference) == Move(price, reference, *rest)


def slot(venue, bids=(), asks=(), lot=1, decimals=0, quote="USD", stale=False):
    reply = Depth("AAPL", 1, "S", 0, reference=Reference("AAPL", quote, decimals, 4, lot))
    return Snapshot("AAPL", venue, Images(levels=Levels(1, bids, asks)), reply, lot_of(reply), stale)


def random_ladder(chance, are_bids):
    prices = sorted(chance.sample(range(25), chance.randint(0, 10)), reverse=are_bids)
    return tuple((price, chance.randint(1, 999), 1) for price in prices)


def test_the_consolidated_slot_equals_a_naive_merge():
    chance = random.Random(1)
    for _ in range(1000):
        slots = [
            slot(venue, random_ladder(chance, True), random_ladder(chance, False), *lot)
            for venue, lot in zip(
                ("primary", "ats"), chance.choices([(1, 0), (100, 0), (25, 2), (1, 8)], k=2), strict=True
            )
        ]
        merged = consolidate(slots)
        for side, are_bids in (("bids", True), ("asks", False)):
            amounts = Counter()
            for part in slots:
                amounts.update({price: shares * part.lot for price, shares, _ in getattr(part, side) if price > 0})
            found = [(price, shares * merged.lot) for price, shares, _ in getattr(merged, side)]
            assert found == sorted(amounts.items(), reverse=are_bids)[:10]


def test_venues_with_other_price_decimals_are_consolidated_in_the_finer():
    told = Depth("X", 1, "S", 1, reference=Reference(quote="USD", lot=1, tick=1), price_decimals=2)
    coarse = Snapshot("X", "primary", Images(levels=Levels(1, ((1_050, 3, 1),), ())), told, price_decimals=2)
    merged = consolidate([coarse, slot("ats", bids=((105_000, 4, 1), (104_999, 5, 1)))])
    assert (merged.price_decimals, merged.reference.tick) == (4, 100)
    assert merged.bids == ((105_000, 7, 2), (104_999, 5, 1))


def test_a_crossed_market_stays_crossed():
    assert consolidate([slot("primary", bids=((101, 1, 1),)), slot("ats", asks=((100, 1, 1),))]).spread == -1


@pytest.mark.parametrize("fault", [{"stale": True}, {"quote": "EUR"}])
def test_a_venue_that_is_stale_or_in_another_currency_is_left_out(fault):
    merged = consolidate([slot("primary", bids=((99, 1, 1),)), slot("ats", bids=((100, 1, 1),), **fault)])
    assert (merged.bids, merged.sources, merged.stale) == (((99, 1, 1),), ("primary",), False)


def test_with_every_venue_stale_nothing_is_quoted():
    merged = consolidate([slot("primary", bids=((99, 1, 1),), stale=True)])
    assert (merged.bids, merged.stale) == ((), True)
