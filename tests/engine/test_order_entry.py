"""OUCH's rules for UserRefNums, Replace, Cancel, Modify and the account-wide requests."""

import pytest

from gapless_protocol import codes, rejections, soup
from gapless_protocol.layouts import ouch
from gapless_protocol.text import BLANK_FIRM, pack_client_id
from tests.engine.venue import stop
from tests.wire import cancel, enter, mass_cancel, modify, packet, query, replace, tag, units

TEN = units("10")


def group(number):
    return tag(codes.TAG_GROUP, number, 2)


def test_numbers_rise_and_a_rejection_uses_one_up(a):
    sent = enter(5, "B", 1, "10"), enter(4, "B", 1, "10"), enter(7, "B", 0, "10"), enter(7, "B", 1, "10"), query()
    assert a.send(*sent) == [("A", 5, 1), ("J", 7, rejections.INVALID_QUANTITY), ("Q", 8)]


def test_everything_may_be_sent_again_after_a_new_login(a):
    sent = enter(1, "S", 9, "10"), replace(1, 2, 8, "11"), cancel(2, 5), modify(2, "T", 4), mass_cancel(3, "MSFT")
    a.post(*sent)
    first = [message.raw for message in a.messages()]
    a.disconnect()
    a.venue.paused = True
    a.login(sequence=1)
    a.venue.resume()
    a.post(*sent)
    assert len(first) == 5
    assert [message.raw for message in a.messages()] == first


def test_a_replace_counts_the_whole_chain(a, b):
    a.send(enter(1, "B", 500, "10"))
    b.send(enter(1, "S", 100, "10"))
    a.events()
    assert a.send(replace(1, 2, 500, "10"), replace(2, 3, 600, "10")) == [("U", 1, 2, 400), ("U", 2, 3, 500)]
    a.post(replace(3, 4, 100, "10", client_id="LAST"))
    [dead] = a.messages()
    assert (dead.quantity, chr(dead.state), tuple(dead.client_id), a.orders()) == (0, "D", pack_client_id("LAST"), {})


@pytest.mark.parametrize(("change", "first"), [(replace(1, 2, 5, "10"), 0), (cancel(1, 5), 5), (modify(1, "B", 5), 5)])
def test_only_a_replace_loses_priority(venue, a, b, change, first):
    a.send(enter(1, "B", 10, "10"))
    b.send(enter(1, "B", 10, "10"))
    a.send(change)
    venue.trader().send(enter(1, "S", 5, "10"))
    assert b.orders() == {1: 5 + first}


def test_a_replace_of_no_live_order_is_silent_and_leaves_its_number(a):
    assert a.send(replace(1, 2, 5, "10"), query()) == [("Q", 1)]


def test_an_invalid_replace_cancels_the_order_and_leaves_its_number(a):
    sent = enter(1, "B", 5, "10"), replace(1, 2, 1_000_000, "10"), enter(2, "B", 1, "10")
    assert a.send(*sent) == [("A", 1, 5), ("C", 1, 5, "Z"), ("A", 2, 1)]


def test_a_replace_in_a_halt_leaves_the_order_and_a_cancel_works(venue, a):
    a.send(enter(1, "B", 5, "10"))
    venue.phase("halted")
    assert a.send(replace(1, 2, 5, "11"), cancel(1)) == [("J", 2, rejections.HALTED), ("C", 1, 5, "U")]


def test_a_cancel_states_the_size_with_fills_and_is_silent_if_it_changes_nothing(a, b):
    a.send(enter(1, "B", 100, "10"))
    b.send(enter(1, "S", 30, "10"))
    a.events()
    sent = cancel(1, 100), cancel(1, 2**32 - 1), cancel(9), cancel(1, 50), cancel(1, 20), cancel(1)
    assert a.send(*sent) == [("C", 1, 50, "U"), ("C", 1, 20, "U")]


def test_modify_shrinks_and_moves_among_the_sells_only(a):
    a.send(enter(1, "S", 10, "10"))
    sent = modify(1, "B", 10), modify(1, "?", 5), modify(1, "S", 11), modify(1, "T", 10), modify(1, "E", 4)
    assert a.send(*sent) == [("M", 1, "T", 10), ("M", 1, "E", 4)]


def test_a_replace_keeps_the_side_of_a_modify_in_flight_and_the_group(a):
    a.send(enter(1, "S", 10, "10", appendage=group(7)))
    a.post(modify(1, "T", 10), replace(1, 2, 10, "11"))
    replaced = a.messages()[-1]
    assert (chr(replaced.side), replaced.appendage) == ("T", group(7))


@pytest.mark.parametrize(
    ("symbol", "appendage", "canceled"),
    [
        ("", b"", [1, 2, 3, 4]),
        ("MSFT", b"", [4]),
        ("", tag(codes.TAG_SIDE, "B"), [1]),
        ("AAPL", tag(codes.TAG_SIDE, "S"), [2, 3]),
        ("", tag(codes.TAG_SIDE, "T"), [3]),
        ("", group(7), [2]),
    ],
)
def test_mass_cancel_narrows(a, b, symbol, appendage, canceled):
    b.send(enter(1, "B", 1, "1"))
    a.send(enter(1, "B", 1, "9"), enter(2, "S", 1, "10", appendage=group(7)))
    a.send(enter(3, "T", 1, "10", appendage=stop("5")), enter(4, "S", 1, "10", "MSFT"))
    assert a.send(mass_cancel(5, symbol, appendage)) == [("X", 5), *(("C", ref, 1, "U") for ref in canceled)]
    assert b.orders() == {1: 1}


def test_a_mass_cancel_that_cannot_be_honoured_cancels_nothing(a):
    a.send(enter(1, "B", 1, "9"))
    assert a.send(mass_cancel(2, "NONE"), mass_cancel(3, "", stop("9"))) == [
        ("J", 2, rejections.INVALID_SYMBOL),
        ("J", 3, rejections.UNSUPPORTED_OPTION),
    ]


def test_disable_leaves_resting_orders_and_outlives_the_connection(a, b):
    a.send(enter(1, "B", 5, "10"))
    assert a.send(packet(ouch.DISABLE, ref=2, firm=BLANK_FIRM, appendage=b"")) == [("G", 2)]
    a.disconnect()
    a.login()
    b.send(enter(1, "S", 1, "10"))
    assert a.send(replace(1, 3, 5, "9")) == [("E", 1, 1, TEN), ("J", 3, rejections.ENTRY_DISABLED)]
    enable = packet(ouch.ENABLE, ref=4, firm=BLANK_FIRM, appendage=b"")
    assert a.send(enable, enter(5, "B", 1, "9")) == [("K", 4), ("A", 5, 1)]


@pytest.mark.parametrize("payload", [b"?", b"O", enter(1, "B", 1, "1")[3:] + b"x", cancel(1)[3:-1], b"Q\x00"])
def test_an_unreadable_message_closes_only_its_connection(a, b, payload):
    a.post(soup.packet(codes.UNSEQUENCED, payload))
    assert a.closed
    assert [kind for kind, _ in a.packets()] == ["+"]
    assert b.send(query()) == [("Q", 1)]


def test_balances_and_the_directory_come_unsequenced(a):
    a.send(enter(1, "B", 5, "10"))
    a.post(packet(ouch.BALANCE_QUERY), packet(ouch.DIRECTORY_QUERY))
    packets = a.packets()
    assert [kind + chr(payload[0]) for kind, payload in packets] == ["Ub"] * 3 + ["Uz"] + ["Ud"] * 2 + ["Uz"]
    assert ouch.BALANCE.parse(packets[0][1]).held == 5 * TEN


def test_others_trade_while_a_large_snapshot_loads_and_their_fills_reach_it(venue, a, b, monkeypatch):
    a.send(*(enter(ref, "B", 1, "1") for ref in range(1, 3001)))
    a.disconnect()
    steps = []
    monkeypatch.setattr(venue.partition.services, "call_soon", steps.append)
    a.login()
    for ref in (1, 2):
        assert [event[0] for event in b.send(enter(ref, "S", 1, "1"))] == ["A", "E"]
        assert a.packets() == []
        steps.pop()()
    venue.settle()
    assert [kind for kind, _ in a.packets()] == ["A"]
    assert a.connection.attachment.account.orders.count == 2998
