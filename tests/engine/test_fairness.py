"""What the gateway holds back, so that one client cannot delay the others or fill the disk."""

from types import SimpleNamespace

import pytest
from librt.strings import BytesWriter

from gapless.domain import changes, kinds
from gapless.domain.order_walk import STEP_SLOTS
from gapless.entry.queues import MAX_QUEUED
from gapless.entry.throttle import CONTROL_WINDOW
from gapless.ports.ouch.long_replies import PAGE_ITEMS, OpenOrders
from gapless.ports.web.replays import Replays
from gapless.ports.web.session import WebSession
from gapless.rpc import web_link
from gapless_protocol import codes, soup
from gapless_protocol.codecs import ouch
from tests.engine.keys import add_key
from tests.engine.venue import AAPL, IOC, POST_ONLY, USD, Venue, at_least, iceberg, self_trade
from tests.wire import cancel, enter, mass_cancel, replace, tag


def test_only_a_few_mass_cancels_are_in_flight_and_none_is_lost():
    venue = Venue()
    eve, count = venue.trader(), 3 * CONTROL_WINDOW
    venue.paused = True
    eve.post(*(mass_cancel(ref) for ref in range(1, count + 1)))
    assert venue.partition.outbox.in_flight() == CONTROL_WINDOW
    venue.resume()
    assert eve.events() == [("X", ref) for ref in range(1, count + 1)]


@pytest.mark.parametrize(
    ("requests", "earned"),
    [
        ([enter(2, "B", 5, "9", **IOC)], -1),
        ([enter(2, "B", 5, "10", appendage=at_least(5), **IOC)], -1),
        ([enter(2, "B", 5, "10", appendage=POST_ONLY)], -1),
        ([enter(2, "B", 5, "10", "MSFT", appendage=self_trade(chr(codes.CANCEL_NEWEST)))], -1),
        ([enter(2, "B", 5, "10", **IOC)], 1),
        ([enter(2, "B", 5, "9"), cancel(2)], 2),
    ],
    ids=["immediate", "fill or kill", "post only", "self-trade", "partly filled", "cancelled by its owner"],
)
def test_an_order_that_neither_trades_nor_rests_is_void(requests, earned):
    venue = Venue()
    bob, eve = venue.trader(), venue.trader()
    bob.send(enter(1, "S", 2, "10"))
    eve.send(enter(1, "S", 2, "10", "MSFT"))
    budgets = eve.connection.budget, eve.connection.attachment.budget
    for budget in budgets:
        budget.credit = 100
    assert eve.send(*requests)[0] == ("A", 2, 5)
    assert [budget.credit for budget in budgets] == [100 + earned] * 2


@pytest.mark.parametrize("last", [enter(9_000, "B", 1, "1"), replace(1, 9_000, 1, "1")], ids=["enter", "replace"])
def test_an_account_may_queue_only_so_many_orders_behind_a_busy_book(last):
    venue = Venue(turn_reports=400)
    bob, eve = venue.trader(), venue.trader()
    eve.send(enter(1, "B", 1, "2"))
    bob.send(*(enter(ref, "S", 1_000, "10", appendage=iceberg(1)) for ref in range(1, 5)))
    venue.stepping = True
    eve.send(enter(2, "B", 4_000, "10"))
    eve.send(*(enter(ref, "B", 1, "1") for ref in range(3, MAX_QUEUED + 3)))
    venue.partition.on_timer(venue.now_ns)
    assert eve.send(enter(8_000, "B", 1, "1", "MSFT"), last) == [("A", 8_000, 1)]
    assert ("A", 5, 1) in bob.send(enter(5, "B", 1, "1"))
    assert venue.ledger.account(bob.number).order(5).place == kinds.QUEUED
    venue.resume()
    assert eve.orders()[9_000] == 1
    venue.partition.on_timer(venue.now_ns)
    assert venue.partition.pretrade.queues.keys == {}


def test_a_long_directory_is_written_in_pages_and_ends_before_a_logout():
    venue, count = Venue(), 2 * PAGE_ITEMS + 10
    eve, writes = venue.trader(), []
    check, venue.check = venue.check, lambda: None
    for number in range(3, count + 1):
        venue.change(changes.InstrumentSet(number, f"S{number}", AAPL, USD, 1, 1))
    check()
    write = eve.write
    eve.write = lambda data: writes.append(len(data)) or write(data)
    eve.post(soup.packet(codes.UNSEQUENCED, bytes([ouch.DIRECTORY_QUERY])), soup.packet(codes.LOGOUT))
    assert [payload[0] for _, payload in eve.packets()] == [ouch.LISTING] * count + [ouch.END_OF_REPLY]
    assert (len(writes) > 1, eve.closed) == (True, True)


def test_the_search_for_open_orders_goes_in_steps_and_tells_each_once_though_its_table_grows():
    venue, count = Venue(), STEP_SLOTS
    eve, out = venue.trader(), BytesWriter()
    eve.post(*(enter(ref, "B", 1, "1") for ref in range(1, count + 1)))
    reply = OpenOrders(venue.partition.ledger, eve.connection.attachment.account, 0, ouch.ORDERS_QUERY)
    assert (reply.write_page(out), len(out)) == (True, 0)
    eve.post(enter(count + 1, "B", 1, "1"))
    while reply.write_page(out):
        pass
    eve.unread = out.getvalue()
    told = [payload for _, payload in eve.packets()]
    assert (len(told), len(set(told)), told[-1][0]) == (count + 2, count + 2, ouch.END_OF_REPLY)


@pytest.fixture
def crowded():
    """An account whose table of orders takes two steps to walk."""
    eve = Venue().trader()
    eve.send(*(enter(ref, "B", 1, "1") for ref in range(3, 3 * (STEP_SLOTS // 2 + 2), 3)))
    return eve


def test_a_first_lifelong_id_waits_while_both_indexes_are_built_in_steps(crowded):
    venue = crowded.venue
    copies = [ledger.account(crowded.number) for ledger in (venue.ledger, venue.partition.ledger)]
    venue.paused = True
    name = tag(codes.TAG_ORDER_ID, venue.ledger.lifelong_id(copies[0].order(9)), 8)
    crowded.post(soup.packet(codes.UNSEQUENCED, cancel(0)[3:] + len(name).to_bytes(2) + name))
    venue.run_batch()
    assert (venue.batches, [copy.unindexed is None for copy in copies]) == ([], [False, False])
    venue.resume()
    assert crowded.events() == [("C", 9, 1, "U")]


def test_the_orders_of_an_account_that_has_left_are_freed_in_steps(crowded):
    venue, table = crowded.venue, crowded.connection.attachment.account.orders
    before = table.count
    crowded.connection.on_closed()
    venue.calls.popleft()()
    assert 0 < table.count < before
    venue.settle()
    assert (table.count, len(crowded.orders())) == (0, before)


def test_a_web_list_of_open_orders_is_gathered_over_several_turns(crowded):
    venue, out, key = crowded.venue, [], add_key(crowded.venue, crowded, "web")
    crowded.post(enter(2 * STEP_SLOTS, "B", 1, "1", "MSFT"))
    owner = SimpleNamespace(note_busy=lambda session: None, on_opened=lambda session_id: None)
    session = WebSession(owner, web_link.Open(1, key.name, "", "", True), venue.partition, Replays(lambda: 0), out)
    venue.gateway.join(venue.partition, session, crowded.connection)
    venue.settle()
    for instrument, count in ((2, 1), (0, STEP_SLOTS // 2 + 2)):
        session.take(web_link.ReadOrders(instrument))
        turns = 0
        while session.advance():
            turns += len(session.reads)
            venue.settle()
        listed = [order.order_id for order in out.pop().orders]
        assert (len(listed), len(set(listed)), turns > 0) == (count, count, True)


def test_the_engine_has_its_index_once_the_gateway_has_though_its_table_is_far_larger(crowded):
    venue, orders = crowded.venue, crowded.venue.ledger.account(crowded.number)
    crowded.send(*(cancel(ref) for ref in sorted(crowded.orders())[10:]))
    crowded.disconnect()
    session = crowded.login().connection
    assert venue.partition.sender.takes_order_ids(session)
    venue.settle()
    assert (orders.orders.bits > 10, orders.by_first_id is not None, orders.unindexed) == (True, True, None)
