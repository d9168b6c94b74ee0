"""Several sessions of one account, password resets, and requests that OUCH cannot reject."""

import pytest

from gapless.domain import changes
from gapless.domain.order import Order
from gapless.entry import session as states
from gapless_protocol import codes, rejections, soup
from tests.engine.venue import USD, Trader, stop
from tests.wire import cancel, enter, replace, tag, units

SECOND_INDEX = tag(28, 1, 1)


def side_session(venue, trader):
    session = states.Session("", "test")
    session.username = str(trader.number)
    venue.gateway.log_in(venue.partition, session, "secret")
    venue.settle()
    return session


def with_appendage(packet, appendage):
    return soup.packet(codes.UNSEQUENCED, packet[3:] + len(appendage).to_bytes(2, "big") + appendage)


def test_two_sessions_of_an_account_cannot_spend_the_same_money(venue):
    a = venue.trader("1000", 0)
    side = side_session(venue, a)
    assert (side.state, a.closed) == (states.OPEN, False)
    venue.paused = True
    a.send(enter(1, "B", 60, "10"))
    order = Order()
    order.key, order.side, order.open, order.price = 2, codes.BUY, 60, units("10")
    order.time_in_force, order.display, order.capacity = codes.DAY, codes.VISIBLE, codes.AGENCY
    order.sweep, order.cross = codes.NO, codes.CONTINUOUS
    assert venue.partition.pretrade.enter(side, order, venue.instrument())
    assert side.attachment.account.balance(USD).pending == units("600")
    venue.resume()
    assert a.events() == [("A", 1, 60), ("J", 2, rejections.INSUFFICIENT_FUNDS)]
    a.disconnect()
    assert venue.ledger.account(a.number).owner
    venue.gateway.close(side)
    venue.settle()
    assert not venue.ledger.account(a.number).owner


def test_a_password_reset_ends_every_session_of_that_account_alone(venue, a, b):
    side = side_session(venue, a)
    venue.change(changes.Noted("password changed", a.number))
    assert not a.closed
    venue.change(changes.Noted("anything", a.number, ends_sessions=True))
    assert (a.closed, side.state, b.closed) == (True, states.CLOSED, False)
    assert b"password has changed" in a.unread
    assert not a.login().closed


def test_a_login_that_began_before_a_password_reset_is_refused(venue, a):
    a.disconnect()
    thief = Trader(venue, a.number)
    venue.port.connect(thief, "test", venue.now_ns).on_data(soup.login_request(str(a.number), "old"), venue.now_ns)
    answer = venue.calls.pop()
    venue.change(changes.Noted("password changed", a.number, ends_sessions=True))
    answer()
    venue.settle()
    assert [kind for kind, _ in thief.packets()] == ["J", "+"]


def test_a_note_without_the_flag_is_stored_as_it_was():
    assert changes.encode(changes.Noted("x", 2)) == b'{"type":"Noted","text":"x","account":2,"actor":""}'


@pytest.mark.parametrize(
    ("price", "appendage", "reason"),
    [("99.02", b"", rejections.INVALID_PRICE), ("99", stop("99.02"), rejections.INVALID_STOP_PRICE)],
)
def test_a_replace_that_is_off_a_new_tick_leaves_its_order_alone(venue, a, price, appendage, reason):
    a.send(enter(1, "B", 10, "99"))
    venue.configure(tick=units("0.05"))
    assert a.send(with_appendage(replace(1, 2, 10, price)[:-2], appendage)) == [("J", 2, reason)]
    assert a.orders() == {1: 10}


def test_another_index_is_refused_with_a_cause_and_touches_no_order(venue, a):
    a.send(enter(1, "B", 10, "99"))
    query = soup.packet(codes.UNSEQUENCED, b"Q")
    for request in (cancel(1), query, enter(1, "B", 1, "1")[:-2], replace(1, 2, 5, "99")[:-2]):
        a.post(with_appendage(request, SECOND_INDEX))
        ((kind, text),) = a.packets()
        assert kind == "+"
        assert b"UserRefIdx" in text
    assert (a.closed, a.orders()) == (False, {1: 10})


def test_an_enter_of_ouch_4_is_named(a):
    a.post(soup.packet(codes.UNSEQUENCED, b"O" + b"1" * 48))
    assert b"OUCH 4" in a.unread


def test_only_a_client_that_read_the_directory_hears_of_a_changed_listing(venue, a, b):
    a.send(soup.packet(codes.UNSEQUENCED, b"d"))
    venue.configure(tick=500)
    assert [(kind, payload[:5]) for kind, payload in a.packets()] == [("U", b"dAAPL")]
    assert b.packets() == []
