import json

import pytest

from tests.exchange import HOST_WARNINGS, descendants, eventually, is_running
from tests.wire import LoginRejectedError, cancel, enter

pytestmark = pytest.mark.long

ROLES = ("engine", "gateway", "accounts")


def log_in_again(exchange, name, **resume):
    def attempt():
        try:
            return exchange.login(name, **resume)
        except (OSError, LoginRejectedError, UnicodeError):
            return None

    return eventually(attempt)


def singly(exchange):
    for role in ROLES:
        exchange.spawn(role)
    exchange.wait_ready(*ROLES)
    return exchange


def test_a_cancel_sent_while_the_engine_is_down_is_confirmed_on_the_same_connection(make_exchange):
    exchange = singly(make_exchange())
    buyer, seller = exchange.trader("alice", USD=1000), exchange.trader("bob", AAPL=50)
    buyer.send(enter(1, "B", 50, "10"))
    assert buyer.read().kind == "A"
    exchange.kill("engine")
    buyer.send(cancel(1))
    exchange.spawn("engine")
    assert buyer.read().kind == "C"
    seller.send(enter(1, "S", 50, "10"))
    assert [message.kind for message in seller.drain()] == ["A"]


@pytest.mark.parametrize("role", [*ROLES, "archiver"])
def test_up_restarts_a_dead_role_and_the_replay_is_the_same(exchange, role):
    client = exchange.trader("alice", USD=1000, AAPL=10)
    client.send(enter(1, "B", 10, "10"), enter(2, "S", 4, "10"))
    heard = [client.payload() for _ in range(4)]
    killed = exchange.pid(role)
    exchange.kill(role)
    eventually(lambda: exchange.pid(role) not in (None, killed))
    exchange.wait_ready(*ROLES, "archiver")
    again = log_in_again(exchange, "alice", session=client.session)
    again.send(enter(2, "S", 4, "10"), cancel(1))
    assert [again.payload() for _ in heard] == heard
    assert [(message.kind, message.quantity) for message in again.drain()] == [("C", 6)]


def test_a_killed_supervisor_leaves_no_orphan(exchange):
    children = descendants(exchange.pid("up"))
    assert len(children) == 5
    exchange.kill("up")
    eventually(lambda: not any(map(is_running, children)))


def test_the_day_rolls_the_session_and_the_numbers(exchange):
    client = exchange.trader("alice", USD=1000)
    client.send(enter(7, "B", 50, "10"))
    assert client.read().kind == "A"
    exchange.api("POST", "/v1/day/end")
    expired, event = client.read(), client.read()
    assert (chr(expired.reason), chr(event.code), client.last_words()) == ("T", "E", [("Z", b"")])
    exchange.api("POST", "/v1/day/start")
    with pytest.raises(LoginRejectedError, match="'S'"):
        exchange.login("alice", session="NOSUCHDAY")
    assert exchange.login("alice", session=client.session, sequence=4).last_words() == [("Z", b"")]
    tomorrow = exchange.login("alice")
    tomorrow.send(enter(1, "B", 100, "10"))
    assert (tomorrow.sequence, tomorrow.read().kind) == (1, "A")


def test_a_port_in_use_stops_the_start_and_is_named(exchange, make_exchange):
    second = make_exchange(gateway={"listen": exchange.settings.gateway.listen})
    outcome = second.cli("up")
    assert (outcome.returncode, outcome.stdout) == (1, "")
    assert f"cannot listen on {exchange.settings.gateway.listen}" in outcome.stderr


def test_a_clean_stop_logs_only_json_and_no_error(exchange):
    exchange.trader("alice", USD=1000)
    assert exchange.down() == [0]
    lines = map(json.loads, exchange.log().splitlines())
    assert {line["level"] for line in lines if line["event"] not in HOST_WARNINGS} == {"info"}
