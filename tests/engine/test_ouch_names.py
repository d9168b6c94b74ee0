"""What gapless adds to OUCH: lifelong ids, long client ids, the list of open orders, and the last day's messages."""

from gapless_protocol import codes, rejections, soup
from gapless_protocol.appendage import elements
from gapless_protocol.layouts import ouch
from tests.engine.test_sessions import with_appendage
from tests.engine.venue import UNTIL_CANCELED, Trader
from tests.wire import cancel, enter, parse, replace, tag, units

LONG_ID = tag(codes.TAG_CLIENT_ID, "c" * 64)


def named(order_id):
    return tag(codes.TAG_ORDER_ID, order_id, 8)


def log_in(venue, trader, session, sequence=0):
    other = Trader(venue, trader.number)
    other.connection = venue.port.connect(other, "test", venue.now_ns)
    other.post(soup.login_request(str(trader.number), "secret", session, sequence))
    return other


def listed(trader, query):
    trader.post(soup.packet(codes.UNSEQUENCED, query))
    *orders, end = [payload for kind, payload in trader.packets() if kind == "U"]
    assert end == b"z" + query
    return sorted((ouch.OPEN_ORDER.parse(order) for order in orders), key=lambda order: order.lifelong_id)


def outcomes(trader):
    return [ouch.OUTCOME.parse(payload).reason for kind, payload in trader.packets() if kind == "U"]


def test_the_id_and_a_long_client_id_come_back_only_to_an_order_that_has_their_tags(venue, a):
    a.post(enter(1, "B", 5, "10"), enter(2, "B", 5, "10", appendage=named(0) + LONG_ID), enter(3, "B", 5, "10"))
    a.post(with_appendage(replace(0, 4, 6, "10")[:-2], named(2)))
    told = [message.appendage for message in a.messages()]
    assert told == [b"", named(2) + LONG_ID, b"", named(2)]
    a.disconnect()
    again = log_in(venue, a, "", 1)
    assert [message.appendage for message in again.messages()] == told
    too_long = tag(codes.TAG_CLIENT_ID, "c" * 65)
    assert again.send(enter(5, "B", 1, "1", appendage=too_long)) == [("J", 5, rejections.INVALID_CLIENT_ID)]


def test_a_side_session_lists_cancels_and_replaces_beside_the_program(venue, a, b):
    a.send(enter(1, "B", 100, "10", appendage=UNTIL_CANCELED), enter(2, "B", 1, "5"))
    b.send(enter(1, "S", 30, "10"))
    side = log_in(venue, a, codes.SIDE_SESSION_NAME)
    assert side.send(enter(1, "B", 7, "6")) == [("A", 1, 7)]
    assert [(order.lifelong_id, order.key) for order in listed(side, b"a")] == [(1, 0), (2, 0), (4, 1)]
    assert [order.lifelong_id for order in listed(side, b"o")] == [4]
    side.post(*[with_appendage(cancel(0), named(2))] * 2, with_appendage(replace(0, 2, 50, "9")[:-2], named(1)))
    assert outcomes(side) == [0, rejections.UNKNOWN_ORDER, 0]
    assert (a.events()[1:], a.closed) == ([("C", 2, 1, "U"), ("U", 1, 1, 20)], False)


def test_a_long_list_comes_whole_and_before_the_answer_to_the_next_request(a):
    a.send(*(enter(ref, "B", 1, "1") for ref in range(1, 1_202)))
    a.post(soup.packet(codes.UNSEQUENCED, b"o"), cancel(1))
    assert [payload[:1] for _, payload in a.packets()] == [b"o"] * 1_201 + [b"z", b"C"]


def test_a_carried_order_is_listed_with_the_fills_of_earlier_days(venue, a, b):
    a.send(enter(1, "B", 100, "10", appendage=UNTIL_CANCELED + LONG_ID))
    b.send(enter(1, "S", 30, "10"))
    venue.next_day()
    (order,) = listed(a.login(), b"o")
    assert (order.lifelong_id, order.filled, order.value, order.done) == (1, 30, 30 * units("10"), 0)
    carried = log_in(venue, a, "", 1).messages()[0]
    assert elements(carried.appendage)[codes.TAG_CLIENT_ID] == b"c" * 64


def test_the_rest_of_the_last_session_can_be_read_and_disturbs_nobody(venue, a, b):
    a.send(enter(1, "B", 10, "10"))
    a.disconnect()
    b.send(enter(1, "S", 10, "10"))
    first = venue.ledger.session
    venue.next_day()
    a.login()
    packets = log_in(venue, a, first, 2).packets()
    assert [kind for kind, _ in packets] == ["A", "S", "S", "Z"]
    assert [parse(payload).kind for _, payload in packets[1:3]] == ["E", "S"]
    assert not a.closed
    venue.next_day()
    assert log_in(venue, a, first, 2).packets()[0][0] == "J"
