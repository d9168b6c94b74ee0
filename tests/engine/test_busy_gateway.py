"""A busy gateway builds only the orders that last, or that a client asks about."""

import pytest

from gapless.domain import snapshot
from gapless_protocol import codes, soup
from gapless_protocol.codecs import ouch
from tests.engine.venue import Venue
from tests.wire import cancel, enter, replace, tag

COUNT = 50


@pytest.fixture
def eve():
    venue = Venue()
    eve, venue.checks_gateway = venue.trader(), False
    eve.send(*(enter(ref, "B", 2, "1") for ref in range(1, COUNT + 1)), cancel(1), cancel(2, 1))
    assert eve.connection.attachment.account.orders.count == 1  # the one that was reduced
    yield eve
    venue.checks_gateway = True
    venue.check()


def test_a_replace_finds_its_order(eve):
    assert eve.send(replace(7, 100, 3, "1")) == [("U", 7, 100, 3)]


def test_a_lifelong_id_finds_its_order(eve):
    ledger = eve.venue.ledger
    name = tag(codes.TAG_ORDER_ID, ledger.lifelong_id(ledger.account(eve.number).order(9)), 8)
    assert eve.send(replace(0, 100, 3, "1", appendage=name)) == [("U", 9, 100, 3)]


def test_the_list_of_open_orders_has_them_all(eve):
    eve.post(soup.packet(codes.UNSEQUENCED, bytes([ouch.ORDERS_QUERY])))
    assert [payload[0] for _, payload in eve.packets()] == [ouch.OPEN_ORDER] * (COUNT - 1) + [ouch.END_OF_REPLY]


def test_a_cancel_passes_a_spent_budget(eve):
    eve.connection.budget.credit = 0
    assert eve.send(cancel(7)) == [("C", 7, 2, "U")]


def test_a_new_login_starts_from_the_engines_state(eve):
    eve.disconnect()
    eve.login()
    accounts = eve.connection.attachment.account, eve.venue.ledger.account(eve.number)
    assert len(set(map(snapshot.dump_account, accounts))) == 1
