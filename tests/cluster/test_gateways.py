import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from gapless.config.fields import split_address
from gapless.errors import Refusal
from gapless_protocol import rejections, soup
from tests.exchange import PASSWORD, eventually
from tests.wire import enter

pytestmark = pytest.mark.long


@pytest.fixture
def gateways(make_exchange):
    first = make_exchange(engine={"grace_ms": 500}).up()
    first.add_account("alice", USD=1000)
    second = first.second_gateway()
    yield first, second
    second.down()


def test_an_account_moves_with_an_order_in_flight_and_spends_its_money_once(gateways):
    first, second = gateways
    old = first.login("alice")
    first.kill("gateway", signal.SIGSTOP)
    try:
        old.send(enter(1, "B", 90, "10"))
        new = second.login("alice")
        new.send(enter(1, "B", 80, "10"), enter(2, "B", 90, "10"))
        accepted, rejected = new.drain()
    finally:
        first.kill("gateway", signal.SIGCONT)
    assert (accepted.quantity, rejected.reason) == (80, rejections.INSUFFICIENT_FUNDS)
    assert old.last_words() == [("+", b"the account logged in at another gateway")]
    assert first.balances("alice")["USD"]["held"] == "800.00"
    assert first.login("alice").payload() == accepted.raw


def test_a_withdrawal_reaches_the_gateway_that_owns_the_account(gateways):
    first, second = gateways
    client = second.login("alice")
    first.kill("engine", signal.SIGSTOP)
    try:
        client.send(enter(1, "B", 90, "10"))
        eventually(lambda: second.metric("gateway", "gapless_commands_in_flight") == 1)
    finally:
        first.kill("engine", signal.SIGCONT)
    with pytest.raises(Refusal, match="insufficient"):
        first.api("POST", "/v1/accounts/alice/withdrawals", {"asset": "USD", "amount": "101"})
    first.api("POST", "/v1/accounts/alice/withdrawals", {"asset": "USD", "amount": "100"})
    client.send(enter(2, "B", 1, "0.01"))
    assert [message.kind for message in client.drain()] == ["A", "J"]


@pytest.mark.parametrize(("amount", "told", "left"), [("100", "applied", "900.00"), ("2000", "earlier try", "1000.00")])
def test_a_withdrawal_does_not_wait_for_a_silent_gateway_that_has_lost_the_account(gateways, amount, told, left):
    first, second = gateways
    second.login("alice")
    control = split_address(second.settings.gateway.control)
    second.kill("gateway", signal.SIGSTOP)
    try:
        with ThreadPoolExecutor() as threads:
            withdrawal = threads.submit(first.cli, "admin", "withdraw", "alice", "USD", amount)
            eventually(lambda: any(link.raddr == control for link in psutil.net_connections("tcp4")))
            first.login("alice")
            assert told in withdrawal.result().stdout + withdrawal.result().stderr
    finally:
        second.kill("gateway", signal.SIGCONT)
    assert first.balances("alice")["USD"]["total"] == left


def test_simultaneous_logins_leave_one_owner(gateways):
    clients = [gateway.connect() for gateway in gateways]
    for ref, client in enumerate(clients, 1):
        client.send(soup.login_request("alice", PASSWORD), enter(ref, "B", 90, "10"))
    eventually(lambda: gateways[0].balances("alice")["USD"]["held"] != "0")
    assert [message.kind for message in gateways[0].login("alice").drain()].count("A") == 1
