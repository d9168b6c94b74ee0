import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gapless.domain import snapshot
from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.rpc.accounts import GetAccount
from gapless.rpc.gateway import GetHeldAccount, LoseDatagrams
from gapless_protocol import rejections, soup
from tests.exchange import PASSWORD, eventually
from tests.system.flow import busy_market, call_accounts, call_gateway
from tests.system.test_connections import numbered
from tests.wire import LoginRejectedError, cancel, enter, replace

RICH = {"USD": 1_000_000, "AAPL": 100_000}


def counters(exchange):
    names = ("logins", "snapshot_requests", "snapshot_replayed_reports", "snapshot_resyncs", "snapshot_waits")
    return {name: exchange.metric("gateway", f"gapless_{name}_total") for name in names}


def assert_same_state(exchange, name):
    """The gateway's copy of the account equals the account service's, byte for byte."""
    number = snapshot.load_account(Ledger(), call_accounts(exchange, GetAccount(name)).blob).number
    eventually(
        lambda: call_gateway(exchange, GetHeldAccount(number)).blob == call_accounts(exchange, GetAccount(name)).blob
    )


def test_a_login_asks_once_and_orders_never_ask(exchange):
    client = exchange.trader("alice", USD=1000)
    client.send(*(enter(ref, "B", 1, "1") for ref in range(1, 101)))
    assert len(client.drain()) == 100
    assert (counters(exchange)["logins"], counters(exchange)["snapshot_requests"]) == (1, 1)
    assert exchange.metric("accounts", "gapless_snapshots_total") == 1


@pytest.mark.parametrize("topology", ["split", "colocated"])
@pytest.mark.parametrize(("update_buffer", "resyncs"), [(4096, 0), (1, 1)])
def test_a_stale_snapshot_gains_an_asset_that_it_never_held(make_exchange, topology, update_buffer, resyncs):
    exchange = make_exchange(
        topology=topology, gateway={"update_buffer": update_buffer}, accounts={"reply_delay_ms": 1500}
    ).up()
    exchange.add_account("alice")
    client = exchange.connect()
    client.send(soup.login_request("alice", PASSWORD))
    eventually(lambda: exchange.metric("accounts", "gapless_snapshots_total") == 1)
    for _ in range(2):
        exchange.api("POST", "/v1/accounts/alice/deposits", {"asset": "MSFT", "amount": "5"})
    client.await_login().send(enter(1, "S", 10, "10", "MSFT"), enter(2, "S", 1, "10", "MSFT"))
    assert [message.kind for message in client.drain()] == ["A", "J"]
    seen = counters(exchange)
    assert (seen["snapshot_requests"], seen["snapshot_resyncs"]) == (1, resyncs)
    assert resyncs or seen["snapshot_replayed_reports"] >= 2


def test_a_snapshot_ahead_of_the_stream_waits_and_applies_nothing_twice(make_exchange):
    exchange = make_exchange(gateway={"update_buffer": 1}).up()
    exchange.add_account("alice")
    call_gateway(exchange, LoseDatagrams(1))
    exchange.api("POST", "/v1/accounts/alice/deposits", {"asset": "USD", "amount": "100"})
    # Without the archiver the gateway cannot fall back on TCP.
    exchange.kill("archiver", signal.SIGSTOP)
    try:
        eventually(
            lambda: exchange.metric("accounts", "gapless_sequence") == exchange.metric("engine", "gapless_sequence")
        )
        if exchange.metric("gateway", "gapless_sequence") == exchange.metric("engine", "gapless_sequence"):
            pytest.skip("the machine was so slow that the gateway had fallen back on TCP already")
        client = exchange.connect()
        client.send(soup.login_request("alice", PASSWORD))
        eventually(lambda: counters(exchange)["snapshot_waits"] == 1)
        call_gateway(exchange, LoseDatagrams(0))
    finally:
        exchange.kill("archiver", signal.SIGCONT)
    client.await_login().send(enter(1, "B", 10, "10"), enter(2, "B", 1, "0.01"))
    assert [message.kind for message in client.drain()] == ["A", "J"]
    assert counters(exchange)["snapshot_resyncs"] == 0


@pytest.mark.parametrize("update_buffer", [4, 65_536])
def test_logins_in_mid_stream_stay_exact_with_a_fifth_of_the_datagrams_lost(make_exchange, update_buffer):
    exchange = make_exchange(
        gateway={"update_buffer": update_buffer}, accounts={"reply_delay_ms": 100, "lag_ms": 50}
    ).up()
    busy = exchange.trader("busy", **RICH)
    exchange.add_account("alice", **RICH)
    call_gateway(exchange, LoseDatagrams(0.2))
    heard = []
    with busy_market(busy):
        for ref in range(1, 13, 2):
            alice = exchange.login("alice", sequence=len(heard) + 1)
            alice.send(enter(ref, "B", 500, "9.99"), enter(ref + 1, "S", 500, "10.01"))
            heard += [message.raw for message in alice.drain()] + [b"Q"]
    assert_same_state(exchange, "alice")
    assert_same_state(exchange, "busy")
    seen = counters(exchange)
    assert seen["logins"] == seen["snapshot_requests"] == 7
    assert seen["snapshot_resyncs" if update_buffer == 4 else "snapshot_replayed_reports"] > 0
    assert exchange.metric("gateway", "gapless_stream_gaps_total") > 0
    replay = exchange.login("alice")
    assert [raw if (raw := replay.payload())[:1] != b"Q" else b"Q" for _ in heard] == heard


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGTERM])
def test_a_stuck_or_dead_account_service_fails_logins_but_no_order(make_exchange, number):
    exchange = make_exchange(gateway={"login_timeout_ms": 2000})
    for role in ("gateway", "accounts", "engine"):
        exchange.spawn(role)
    exchange.wait_ready("gateway", "accounts", "engine")
    client = exchange.trader("alice", USD=1000)
    exchange.kill("accounts", number)
    try:
        late = exchange.connect()
        late.send(soup.login_request("alice", PASSWORD))
        client.send(enter(1, "B", 1, "10"))
        assert client.read().kind == "A"
        with pytest.raises(LoginRejectedError, match=r"'S'.*account service"):
            late.await_login()
        client.send(cancel(1))
        assert client.read().kind == "C"
    finally:
        if number == signal.SIGSTOP:
            exchange.kill("accounts", signal.SIGCONT)


def test_failed_logins_are_throttled_and_hurt_nobody_else(exchange):
    alice = exchange.trader("alice", USD=1000)
    exchange.add_account("bob")
    explanations = []
    for name in ["alice"] * 12 + ["nobody"]:
        with pytest.raises(LoginRejectedError) as rejected:
            exchange.login(name, "wrong")
        assert rejected.value.args[0] == "A"
        explanations.append(rejected.value.args[1])
    assert explanations[0] == explanations[-1] == "wrong user name or password"
    assert any("too many" in text for text in explanations)
    assert exchange.login("BOB", PASSWORD.upper()).session == alice.session
    alice.send(enter(1, "B", 1, "10"))
    assert alice.read().kind == "A"
    time.sleep(2)
    assert exchange.login("alice").sequence == 1
    assert PASSWORD.encode() not in b"".join(path.read_bytes() for path in exchange.path.glob("accounts/*"))


def test_a_second_login_takes_over_and_cannot_spend_the_same_money(exchange):
    first = exchange.trader("alice", USD=1000)
    exchange.kill("engine", signal.SIGSTOP)
    try:
        first.send(enter(1, "B", 90, "10"))
        eventually(lambda: exchange.metric("gateway", "gapless_commands_in_flight") == 1)
        second = exchange.connect()
        second.send(soup.login_request("alice", PASSWORD), enter(2, "B", 90, "10"))
        assert first.last_words() == [("+", b"the account logged in again")]
    finally:
        exchange.kill("engine", signal.SIGCONT)
    accepted, rejected = second.await_login().drain()
    assert (accepted.ref, rejected.ref, rejected.reason) == (1, 2, rejections.INSUFFICIENT_FUNDS)


def test_a_wrong_session_is_refused_without_ending_the_live_connection(exchange):
    client = exchange.trader("alice", USD=1000)
    with pytest.raises(LoginRejectedError, match=f"'S'.*{client.session}"):
        exchange.login("alice", session="YESTERDAY")
    assert client.drain() == []


@pytest.mark.parametrize(("asked", "given"), [(0, 4), (2, 2), (4, 4), (10**19, 4)])
def test_where_a_resume_starts(exchange, asked, given):
    client = exchange.trader("alice", USD=1000)
    client.send(*(enter(ref, "B", 1, "10") for ref in (1, 2, 3)))
    assert [client.read().ref for _ in range(3)] == [1, 2, 3]
    again = exchange.login("alice", sequence=asked)
    assert again.sequence == given
    again.send(enter(3, "B", 1, "10"), enter(4, "B", 1, "10"))
    assert [message.ref for message in again.drain()] == list(range(given, 5))


def test_a_withdrawal_sees_orders_in_flight(exchange):
    client = exchange.trader("alice", USD=1000)
    exchange.kill("engine", signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        try:
            client.send(*(enter(ref, "B", 40, "10") for ref in (1, 2, 3)))
            eventually(lambda: exchange.metric("gateway", "gapless_commands_in_flight") == 3)
            body = {"asset": "USD", "amount": "300"}
            withdrawal = pool.submit(exchange.api, "POST", "/v1/accounts/alice/withdrawals", body)
            eventually(lambda: exchange.metric("gateway", "gapless_commands_in_flight") == 4)
        finally:
            exchange.kill("engine", signal.SIGCONT)
        with pytest.raises(Refusal, match="insufficient funds"):
            withdrawal.result()
    assert [message.kind for message in client.drain()] == ["A", "A", "J"]
    exchange.api("POST", "/v1/accounts/alice/withdrawals", {"asset": "USD", "amount": "200"})
    assert exchange.balances("alice")["USD"] == {"total": "800.00", "held": "800.00", "available": "0"}


def test_a_snapshot_that_takes_several_steps_to_load_is_whole(exchange):
    client = exchange.trader("alice", USD=3000)
    client.send(numbered(enter(1, "B", 1, "1"), 1, 3000))
    assert {client.payload()[:1] for _ in range(3000)} == {b"A"}
    again = exchange.login("alice", sequence=0)
    again.send(enter(3001, "B", 1, "1"), replace(3000, 3002, 1, "0.5"))
    assert [message.kind for message in again.drain()] == ["J", "U"]
