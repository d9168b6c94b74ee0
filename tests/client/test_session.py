"""The client's core against scripted bytes, for what a real gateway cannot be made to do on cue."""

import itertools
import random
import sys
import time
from decimal import Decimal

import pytest

from gapless_protocol import codes, soup
from gapless_protocol.appendage import element
from gapless_protocol.client.clock import DAY_NS, MAX_SKEW_NS, VenueClock
from gapless_protocol.client.orders import PLAIN
from gapless_protocol.client.requests import Requests
from gapless_protocol.client.session import LIVE, Session
from gapless_protocol.layouts import ouch
from gapless_protocol.soup_client import SoupClient
from gapless_protocol.text import pack_client_id, pack_symbol

AAPL = pack_symbol("AAPL")
LISTING = {"symbol": AAPL, "base": AAPL, "quote": pack_symbol("USD"), "tick": 100, "lot": 1}
DIRECTORY = soup.packet(
    codes.UNSEQUENCED, ouch.LISTING.build(LISTING | {"base_decimals": 0, "quote_decimals": 4})
) + soup.packet(codes.UNSEQUENCED, ouch.END_OF_REPLY.build({"query": ord("d")}))


def accepted(ref, quantity, time_ns=1):
    terms = {"ref": ref, "side": codes.BUY, "quantity": quantity, "symbol": AAPL, "price": 10_000, "order_id": ref}
    codes_ = dict.fromkeys(("time_in_force", "display", "capacity", "sweep", "cross", "state"), codes.NO)
    order = ouch.ORDER.build(terms | codes_ | {"client_id": pack_client_id(""), "appendage": b""})
    return soup.packet(codes.SEQUENCED, ouch.ACCEPTED.build({"timestamp": time_ns}) + order)


def executed(ref, quantity, price, fee):
    fill = {"timestamp": 2, "ref": ref, "quantity": quantity, "price": price, "liquidity": codes.ADDED, "match": 1}
    appendage = element(codes.TAG_FEE, fee.to_bytes(8, "big", signed=True))
    return soup.packet(codes.SEQUENCED, ouch.EXECUTED.build(fill | {"appendage": appendage}))


def connect(session, data):
    session.begin("ALICE", "secret")
    link = SoupClient(session, lambda: None, 1)
    link.data_received(data)
    return link


def log_in(session, name, missed=b""):
    link = connect(session, soup.login_accepted(name, session.next_seq if name == session.name else 1) + missed)
    session.requests.take_output()
    link.data_received(DIRECTORY)
    assert session.state == LIVE
    return link


def started():
    session = Session(True)
    return session, log_in(session, "ONE")


def enter(session, lots):
    return session.enter(session.directory["AAPL"], "buy", lots, "1", "", PLAIN).order


@pytest.mark.parametrize("seed", range(5))
def test_fills_and_fees_add_up_however_the_bytes_are_cut(seed):
    (session, link), chance = started(), random.Random(seed)
    order = enter(session, 4)
    data = accepted(1, 4) + executed(1, 1, 10_000, 30) + executed(1, 3, 9_000, -50)
    while data:
        size = chance.randint(1, 40)
        link.data_received(data[:size])
        data = data[size:]
    assert (order.status, order.average_price, order.fee) == ("filled", Decimal("0.925"), Decimal("-0.002"))
    assert (session.next_seq, session.tracker.orders, session.requests.pending) == (4, {}, {})


def test_only_what_the_missed_messages_leave_unanswered_is_sent_again():
    session, _ = started()
    enter(session, 1), enter(session, 2)
    log_in(session, "ONE", missed=accepted(1, 1))
    again = session.requests.take_output()
    resent = ouch.ENTER.parse(again[3:])
    assert (resent.ref, resent.quantity, len(again)) == (2, 2, 50)


def test_an_order_whose_answer_was_lost_with_its_session_is_not_sent_again():
    session, _ = started()
    order = enter(session, 1)
    log_in(session, "TWO")
    assert (order.status, order.reason, session.requests.pending) == ("unknown", "session_ended", {})


def test_an_order_that_the_ending_day_did_not_take_goes_into_the_next():
    session, link = started()
    order = enter(session, 1)
    link.data_received(soup.packet(codes.END_OF_SESSION))
    link = log_in(session, "TWO")
    assert ouch.ENTER.parse(session.requests.take_output()[3:]).ref == 1
    link.data_received(accepted(1, 1))
    assert order.status == "open"


def test_after_a_long_outage_cancels_are_sent_again_and_orders_and_replaces_are_not():
    session, link = started()
    session.requests.max_queue_s, session.requests.now_s = 10, time.monotonic() - 3600
    moved, canceled = enter(session, 1), enter(session, 1)
    link.data_received(accepted(1, 1) + accepted(2, 1))
    arrived, lost = enter(session, 1), enter(session, 1)
    replace = session.replacement(moved)
    session.requests.add(replace)
    session.cancel(canceled, 0)
    log_in(session, "ONE", missed=accepted(3, 1))
    assert (arrived.status, lost.status, lost.reason, replace.rejection) == ("open", "rejected", "not_sent", "not_sent")
    assert session.requests.take_output() == soup.packet(
        codes.UNSEQUENCED, ouch.CANCEL.build({"ref": 2, "quantity": 0})
    )


def test_a_listing_that_comes_unasked_takes_effect_and_leaves_earlier_orders_their_size():
    session, link = started()
    order = enter(session, 3)
    listing = ouch.LISTING.build(LISTING | {"lot": 10, "base_decimals": 0, "quote_decimals": 4})
    link.data_received(soup.packet(codes.UNSEQUENCED, listing))
    assert (session.directory["AAPL"].lots(100), order.quantity) == (10, 3)


@pytest.mark.parametrize("zone_h", [-11, 0, 5.75, 14])
@pytest.mark.parametrize("skew_s", [-400, 0, 400])
def test_a_time_of_day_gets_its_date_in_any_zone(zone_h, skew_s):
    clock, second, now_s = VenueClock(), 10**9, 1_900_000_000
    clock.now_ns = (now_s + skew_s) * second

    def time_of_day(epoch_s):
        return (epoch_s + int(zone_h * 3600)) % 86_400 * second

    clock.learn(time_of_day(now_s), MAX_SKEW_NS)
    for age_s in range(0, 23 * 3600, 3500):
        assert clock.epoch_ns(time_of_day(now_s - age_s)) == (now_s - age_s) * second


@pytest.mark.parametrize("new_zone_h", [-4, -5, -6])
def test_a_new_day_s_missed_events_are_dated_in_that_day_s_zone(new_zone_h):
    session, hour, midnight = Session(True), 3_600 * 10**9, 22_000 * DAY_NS

    def queried(time_ns):
        return soup.packet(codes.SEQUENCED, ouch.QUERIED.build({"timestamp": time_ns, "next_ref": 1}))

    tracker = session.tracker
    tracker.clock.is_simulated, tracker.clock.now_ns = True, midnight + 15 * hour
    log_in(session, "ONE", missed=queried(10 * hour))
    tracker.wants_events, tracker.clock.now_ns = True, midnight + DAY_NS + 15 * hour
    link = connect(session, soup.login_accepted("TWO", 1) + queried(3 * hour) + accepted(1, 1, 8 * hour))
    assert (session.requests.take_output()[3], tracker.events) == (ord("Q"), [])
    link.data_received(queried((15 + new_zone_h) * hour) + DIRECTORY)
    assert [event.epoch_ns for event in tracker.events] == [midnight + DAY_NS + (8 - new_zone_h) * hour]


def test_the_events_of_a_day_that_ends_before_the_client_has_caught_up_are_not_kept_back():
    session, _ = started()
    session.tracker.wants_events = True
    connect(session, soup.login_accepted("TWO", 1) + accepted(1, 1) + soup.packet(codes.END_OF_SESSION))
    assert [event.kind for event in session.tracker.events] == ["accepted"]


@pytest.mark.skipif(not hasattr(Requests.add, "__code__"), reason="Ctrl-C cannot interrupt compiled code")
@pytest.mark.parametrize("call", ["enter", "replace", "cancel"])
def test_ctrl_c_at_any_point_leaves_a_request_whole_or_unmade(call):
    def interrupt(frame, event, argument):
        nonlocal calls_left
        if event in ("call", "c_return") and (calls_left := calls_left - 1) == 0:
            raise KeyboardInterrupt

    for point in itertools.count(1):
        (session, link), calls_left = started(), point
        order, requests = enter(session, 1), session.requests
        link.data_received(accepted(1, 1))
        requests.take_output()
        arguments = {"enter": (order.instrument, "buy", 1, "1", "", PLAIN), "replace": (order, 2, None, {})}
        try:
            sys.setprofile(interrupt)
            getattr(session, call)(*arguments.get(call, (order, 0)))
            break
        except KeyboardInterrupt:
            state = requests.take_output(), requests.pending, requests.by_ref, order.changes, order.newest_ref
            assert state == (b"", {}, {}, None, 1)
        finally:
            sys.setprofile(None)
    assert point > 5


def test_a_session_that_goes_on_at_another_message_is_refused():
    session = Session(True)
    log_in(session, "ONE", missed=accepted(1, 1))
    assert "message 1, not 2" in str(connect(session, soup.login_accepted("ONE", 1)).error)
