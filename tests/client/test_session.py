"""The client's core against scripted bytes, for what a real gateway cannot be made to do on cue."""

import random
from decimal import Decimal

import pytest

from gapless_protocol import codes, soup
from gapless_protocol.appendage import element
from gapless_protocol.client.orders import PLAIN
from gapless_protocol.client.session import LIVE, Session
from gapless_protocol.layouts import ouch
from gapless_protocol.text import pack_client_id, pack_symbol

AAPL = pack_symbol("AAPL")
LISTING = {"symbol": AAPL, "base": AAPL, "quote": pack_symbol("USD"), "tick": 100, "lot": 1}
DIRECTORY = soup.packet(
    codes.UNSEQUENCED, ouch.LISTING.build(LISTING | {"base_decimals": 0, "quote_decimals": 4})
) + soup.packet(codes.UNSEQUENCED, ouch.END_OF_REPLY.build({"query": ord("d")}))


def accepted(ref, quantity):
    terms = {"ref": ref, "side": codes.BUY, "quantity": quantity, "symbol": AAPL, "price": 10_000, "order_id": ref}
    codes_ = dict.fromkeys(("time_in_force", "display", "capacity", "sweep", "cross", "state"), codes.NO)
    order = ouch.ORDER.build(terms | codes_ | {"client_id": pack_client_id(""), "appendage": b""})
    return soup.packet(codes.SEQUENCED, ouch.ACCEPTED.build({"timestamp": 1}) + order)


def executed(ref, quantity, price, fee):
    fill = {"timestamp": 2, "ref": ref, "quantity": quantity, "price": price, "liquidity": codes.ADDED, "match": 1}
    appendage = element(codes.TAG_FEE, fee.to_bytes(8, "big", signed=True))
    return soup.packet(codes.SEQUENCED, ouch.EXECUTED.build(fill | {"appendage": appendage}))


def log_in(session, name, missed=b""):
    session.begin("ALICE", "secret")
    session.receive(soup.login_accepted(name, session.next_seq) + missed + DIRECTORY)
    assert session.state == LIVE
    return session


def enter(session, lots):
    return session.enter(session.directory["AAPL"], "buy", lots, "1", "", PLAIN).order


@pytest.mark.parametrize("seed", range(5))
def test_fills_and_fees_add_up_however_the_bytes_are_cut(seed):
    session, chance = log_in(Session(True), "ONE"), random.Random(seed)
    order = enter(session, 4)
    data = accepted(1, 4) + executed(1, 1, 10_000, 30) + executed(1, 3, 9_000, -50)
    while data:
        size = chance.randint(1, 40)
        session.receive(data[:size])
        data = data[size:]
    assert (order.status, order.average_price, order.fee) == ("filled", Decimal("0.925"), Decimal("-0.002"))
    assert (session.next_seq, session.tracker.orders, session.requests.pending) == (4, {}, {})


def test_only_what_the_missed_messages_leave_unanswered_is_sent_again():
    session = log_in(Session(True), "ONE")
    enter(session, 1), enter(session, 2)
    log_in(session, "ONE", missed=accepted(1, 1))
    query, again = soup.packet(codes.UNSEQUENCED, b"d"), session.requests.take_output()
    assert again.startswith(query)
    resent = ouch.ENTER.parse(again[len(query) + 3 :])
    assert (resent.ref, resent.quantity, len(again)) == (2, 2, len(query) + 50)


@pytest.mark.parametrize(("last_bytes", "status"), [(soup.packet(codes.END_OF_SESSION), "rejected"), (b"", "unknown")])
def test_an_unanswered_order_never_enters_a_new_session(last_bytes, status):
    session = log_in(Session(True), "ONE")
    order = enter(session, 1)
    session.receive(last_bytes)
    log_in(session, "TWO")
    assert (order.status, order.reason, session.requests.pending) == (status, "session_ended", {})


def test_a_session_that_goes_on_at_another_message_is_refused():
    session = log_in(Session(True), "ONE", missed=accepted(1, 1))
    session.begin("ALICE", "secret")
    with pytest.raises(ValueError, match="message 1, not 2"):
        session.receive(soup.login_accepted("ONE", 1))
