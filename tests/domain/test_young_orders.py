import pytest

from gapless.domain import snapshot, young_orders
from gapless.domain.ledger import Ledger
from gapless.domain.young_orders import YoungOrders
from gapless_protocol import mold
from tests.feed.venue import BUY, PRICE, SELL, Venue


def follow(venue, young, since=0):
    for blocks in venue.reports[since:]:
        young.deliver(blocks, 0, len(blocks), young.ledger.seq + 1)
    return young


@pytest.mark.parametrize("seed", range(4))
def test_the_built_ledger_is_the_engines(seed):
    venue, young = Venue(seed=seed), YoungOrders(Ledger())
    since = 0
    for stage in range(30):
        venue.trade_at_random(venue.random.randint(1, 60))
        if stage == 15:
            venue.next_day("SESSION002")
        follow(venue, young, since)
        since = len(venue.reports)
        assert snapshot.dump(young.build_all()) == snapshot.dump(venue.ledger)


def test_an_order_that_ends_young_is_never_built_and_its_money_moves_at_once():
    venue = Venue()
    venue.cancel(2, venue.order(2, BUY, 5, PRICE))
    venue.order(2, BUY, 7, PRICE)
    venue.order(3, SELL, 7, PRICE)
    venue.order(2, BUY, 9, PRICE)
    young = follow(venue, YoungOrders(Ledger()))
    account = young.ledger.account(2)
    assert (account.orders.count, young.ledger.order_pool.count) == (0, 0)
    assert account.balance(1).combined() == venue.ledger.account(2).balance(1).combined()
    young.build_all()
    assert [order.open for order in account.open_orders()] == [9]


def test_orders_are_built_once_their_reports_take_too_much_memory():
    venue = Venue()
    young, since = follow(venue, YoungOrders(Ledger())), len(venue.reports)
    for _ in range(3):
        venue.order(2, BUY, 1, PRICE)
    for blocks in venue.reports[since:]:
        young.deliver(blocks + bytes(young_orders.MAX_BYTES // 2), 0, mold.block_end(blocks, 0), young.ledger.seq + 1)
    assert young.ledger.account(2).orders.count == 1
    assert snapshot.dump(young.build_all()) == snapshot.dump(venue.ledger)


def test_the_rings_wrap_around():
    venue = Venue()
    refs = []
    for step in range(young_orders.MAX_ORDERS + 500):
        refs.append(venue.order(2, BUY, 1, PRICE))
        if step % 100 > 1:
            venue.cancel(2, refs.pop(-2))
    young = follow(venue, YoungOrders(Ledger()))
    assert 0 < young.ledger.account(2).orders.count < 20
    assert snapshot.dump(young.build_all()) == snapshot.dump(venue.ledger)


def test_orders_are_built_once_their_ids_lie_too_far_apart():
    venue = Venue()
    first = venue.order(2, BUY, 1, PRICE)
    venue.ledger.last_order_id += young_orders.MAX_ORDERS - 1
    venue.order(2, BUY, 2, PRICE)
    young, since = follow(venue, YoungOrders(Ledger())), len(venue.reports)
    assert young.ledger.account(2).orders.count == 1
    venue.cancel(2, first)
    assert snapshot.dump(follow(venue, young, since).build_all()) == snapshot.dump(venue.ledger)


def test_orders_are_built_at_once_only_while_most_cancels_come_late():
    venue, many = Venue(), young_orders.WORTHWHILE_CANCELS
    young = YoungOrders(Ledger())

    def stretch(count, id_gap):
        """Cancels that many orders at once, and returns whether the next order is built."""
        since = len(venue.reports) if young.ledger.seq else 0
        refs = [venue.order(2, BUY, 1, PRICE) for _ in range(count)]
        venue.ledger.last_order_id += id_gap
        venue.order(2, BUY, 1, PRICE)
        follow(venue, young, since)
        since = len(venue.reports)
        for ref in refs:
            venue.cancel(2, ref)
        cancels = b"".join(venue.reports[since:])
        young.deliver(cancels, 0, len(cancels), young.ledger.seq + 1)
        venue.order(2, BUY, 1, PRICE)
        return not follow(venue, young, -1).has(venue.ledger.last_order_id)

    assert [stretch(many, gap) for gap in (0, young_orders.MAX_ORDERS, 0)] == [False, True, False]
    assert snapshot.dump(young.build_all()) == snapshot.dump(venue.ledger)


def test_reserving_goes_in_steps_until_building_needs_no_new_order():
    venue = Venue()
    for _ in range(5):
        venue.order(2, BUY, 1, PRICE)
    young = follow(venue, YoungOrders(Ledger()))
    for pooled in (2, 4, 5, 5):
        young.reserve_some(2)
        assert young.ledger.order_pool.count == pooled
    young.build_all()
    young.reserve_some(2)
    assert (young.ledger.account(2).orders.count, young.ledger.order_pool.count) == (5, 0)
