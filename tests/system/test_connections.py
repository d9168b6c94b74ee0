"""Framing, timers and limits of the order-entry port."""

import signal
import socket
import time

import pytest

from gapless_protocol import codes, soup
from tests.exchange import PASSWORD, Exchange, eventually
from tests.wire import enter, parse, query

HEARTBEAT = soup.packet(codes.CLIENT_HEARTBEAT)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    exchange = Exchange(tmp_path_factory.mktemp("connections")).up()
    yield exchange
    exchange.down()


def numbered(template, first_ref, count):
    """Copies of an Enter with rising UserRefNums, made faster than construct would."""
    return b"".join(template[:4] + ref.to_bytes(4, "big") + template[8:] for ref in range(first_ref, first_ref + count))


def test_a_frame_may_be_split_at_any_byte(shared):
    def script(name):
        shared.add_account(name, USD=1000)
        return soup.login_request(name, PASSWORD) + b"".join(enter(ref, "B", 10, "10") for ref in (1, 2, 3))

    size = len(script("size"))
    for index, cuts in enumerate([range(size), *([0, at] for at in range(0, size, 3))]):
        data, client = script(f"s{index}"), shared.connect()
        for start, end in zip(cuts, [*cuts[1:], size], strict=True):
            client.send(data[start:end])
            time.sleep(0.001)
        assert [message.kind for message in client.await_login().drain()] == ["A"] * 3
        client.close()
    client = shared.connect()
    client.send(script("cut")[:-20])
    client.socket.shutdown(socket.SHUT_WR)
    client.last_words()
    assert len(shared.login("cut").drain()) == 2
    assert shared.balances("cut")["USD"]["held"] == "200.00"


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("bad0", b"\0\1?", "unknown SoupBinTCP packet type"),
        ("bad1", b"\0\0U", "cannot have length 0"),
        ("bad2", b"\xff\xffU", "cannot have length 65535"),
        ("bad3", soup.packet(codes.UNSEQUENCED, b"~"), "unknown OUCH message type"),
        ("bad4", soup.packet(codes.UNSEQUENCED, b"O" + bytes(10)), "cannot have 11 bytes"),
        ("bad5", soup.packet(codes.UNSEQUENCED, enter(9, "B", 1, "1")[3:] + b"x"), "cannot have 48 bytes"),
        ("bad6", soup.login_request("a", "b"), "a second login"),
    ],
)
def test_broken_input_closes_that_connection_alone(shared, name, data, cause):
    bystander = shared.trader(name.replace("bad", "ok"))
    client = shared.trader(name, USD=10)
    client.send(enter(1, "B", 1, "1"), data)
    assert cause.encode() in client.last_words()[-1][1]
    assert bystander.drain() == []
    assert [message.ref for message in shared.login(name).drain()] == [1]
    eventually(lambda: cause in shared.log())


@pytest.mark.parametrize(
    "data", [b"GET / HTTP/1.1\r\n\r\n", enter(1, "B", 1, "1"), soup.packet(codes.LOGIN_REQUEST, b"x")]
)
def test_a_stranger_is_told_why_and_closed(shared, data):
    client = shared.connect()
    client.send(data)
    assert [kind for kind, _ in client.last_words()] == ["+"]


def test_a_logout_closes_after_the_last_answers(shared):
    client = shared.trader("bye", USD=10)
    client.send(soup.debug("x" * 5000), enter(1, "B", 1, "1"), soup.packet(codes.LOGOUT))
    assert [parse(payload).kind for _, payload in client.last_words()] == ["A"]


def test_heartbeats_keep_a_client_and_silence_drops_it(make_exchange):
    exchange = make_exchange(gateway={"idle_timeout_ms": 2500, "login_timeout_ms": 2500}).up()
    exchange.add_account("lively")
    silent, anonymous, lively = exchange.trader("silent"), exchange.connect(), exchange.login("lively")
    for _ in range(4):
        lively.send(HEARTBEAT)
        assert lively.packet() == ("H", b"")
    assert lively.drain() == []
    assert silent.last_words() == [("+", b"the client was silent for 2500 ms")]
    assert anonymous.last_words() == [("+", b"no login came in 2500 ms")]


def test_idle_sockets_cannot_keep_a_client_out(make_exchange):
    exchange = make_exchange(gateway={"max_anonymous": 4}).up()
    idle = [exchange.connect() for _ in range(10)]
    assert exchange.trader("alice").drain() == []
    assert idle[0].last_words() == [("+", b"too many connections have not logged in")]


def test_a_fast_sender_meets_back_pressure_and_loses_nothing(exchange):
    client = exchange.trader("alice", USD=1)
    exchange.kill("engine", signal.SIGSTOP)
    try:
        client.send(query() * 30_000)
        eventually(lambda: exchange.metric("gateway", "gapless_stalled_connections") == 1)
        assert exchange.metric("gateway", "gapless_commands_in_flight") == 16_384
    finally:
        exchange.kill("engine", signal.SIGCONT)
    assert {client.payload()[:1] for _ in range(30_000)} == {b"Q"}


@pytest.mark.long
def test_a_slow_reader_is_cut_off_and_resumes_with_every_fill(make_exchange):
    fills = 200_000
    exchange = make_exchange(gateway={"max_unsent_kb": 1024, "idle_timeout_ms": 170_000}).up()
    seller, buyer = exchange.trader("slow", AAPL=fills), exchange.trader("fast", USD=fills + 10)
    seller.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    seller.send(enter(1, "S", fills, "1"))
    assert seller.read().kind == "A"

    def buy(first_ref, count):
        buyer.send(numbered(enter(1, "B", 1, "1"), first_ref, count))
        assert [buyer.payload()[:1] for _ in range(2 * count)] == [b"A", b"E"] * count

    for first_ref in range(1, fills - 10, 4_000):
        buy(first_ref, min(4_000, fills - 9 - first_ref))
    assert exchange.metric("gateway", "gapless_disconnects_total", reason="slow") == 1

    # New fills that happen during the replay come last.
    again = exchange.login("slow", session=seller.session, sequence=seller.sequence)
    buy(fills, 10)
    matches = [int.from_bytes(again.payload()[26:34], "big") for _ in range(fills)]
    assert matches == list(range(1, fills + 1))
    assert again.drain() == []


@pytest.mark.long
def test_a_replay_that_outlasts_the_idle_timeout_ends_with_the_new_fills(make_exchange):
    behind, step = 100_000, 4_000
    exchange = make_exchange(gateway={"idle_timeout_ms": 2500}).up()
    exchange.add_account("buyer", USD=10)
    seller = exchange.trader("seller", AAPL=behind)
    first = []
    for first_ref in range(1, behind, step):
        seller.send(numbered(enter(1, "S", 1, "1"), first_ref, step))
        first += [seller.payload() for _ in range(step)]

    again = exchange.login("seller", session=seller.session, sequence=1)
    for at in range(0, behind, step):
        assert [again.payload() for _ in range(step)] == first[at : at + step]
        again.send(HEARTBEAT)
        if at == step:
            exchange.login("buyer").send(enter(1, "B", 10, "1"), soup.packet(codes.LOGOUT))
        time.sleep(0.2)
    assert [(message.kind, message.ref) for message in again.drain()] == [("E", ref) for ref in range(1, 11)]
    assert exchange.metric("gateway", "gapless_disconnects_total", reason="idle") == 0
