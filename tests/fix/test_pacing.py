"""What one account's FIX sessions can cost the gateway and the journal."""

import pytest

from gapless.domain import kinds
from gapless.ports.fix import pacing
from gapless_protocol.fix.writer import Draft
from tests.fix.rig import SECOND_NS, Rig
from tests.fix.wire import values

HOPS = 5_000
LONG_HEADER = f"627={HOPS}|" + "628=a|" * HOPS


def logged_on(rig, account=0, **settings):
    client = rig.client(account, **settings)
    client.log_on()
    return client


def marks(rig):
    return sum(report[2] == kinds.NUMBERED for report in rig.engines[0].history)


def use_up_marks(rig, client):
    client.connection.paces.marks.charge(pacing.MARKS_AT_ONCE, rig.now_ns)


@pytest.mark.parametrize(
    "make",
    [
        lambda client: client.encode("0", LONG_HEADER),
        lambda client: client.encode("D", f"{LONG_HEADER}11={client.sent}|55=AAPL|54=1|38=1|40=2|44=1|60=<TIME>"),
        lambda client: b"8=FIX\x01" * HOPS + client.encode("0"),
        lambda client: b"".join(client.encode("0") for _ in range(HOPS // 2)),
    ],
    ids=["long heartbeats", "long orders", "garbled", "many heartbeats"],
)
def test_input_that_is_slow_to_read_waits_and_delays_no_other_account(make):
    rig = Rig()
    client, bystander = logged_on(rig), logged_on(rig)
    client.write(b"".join(make(client) for _ in range(7)) + client.encode("1", "112=last"))
    assert not any(112 in message for message in client.received())
    assert values(*bystander.order("a", 1, 1, 1), "150") == "150=0"
    rig.wait(1)
    assert client.received()[-1][112] == "last"


def test_ordinary_orders_are_never_slowed():
    rig = Rig()
    client = logged_on(rig)
    before, parties = client.connection.rested_ns, "453=3|" + "448=desk|447=D|452=1|" * 3
    for number in range(20):
        client.order(number, 1, 1, 1, f"{parties}18=1|581=1")
    assert client.connection.rested_ns == before


def test_a_strangers_long_logon_is_not_read():
    rig = Rig()
    assert rig.client().log_on("384=200|" + "372=D|385=S|" * 200) == []
    assert rig.log == ["a Logon has at most 2048 bytes"]


def test_an_accounts_sessions_share_the_marks_for_unasked_messages_and_lose_none():
    rig = Rig()
    clients = [logged_on(rig, account) for account in [rig.account()] * 10]
    use_up_marks(rig, clients[0])
    before = marks(rig)
    for number in range(100):
        for client in clients:
            client.connection.send(Draft(b"0", b"\x01112=%d" % number))
        rig.tick(SECOND_NS // 100)
        rig.settle()
    assert marks(rig) - before <= 101 + len(clients)
    heard = [client.received() for client in clients]
    assert min(map(len, heard)) > 80
    for client, early in zip(clients, heard, strict=True):
        assert [each[112] for each in early + client.ask("1", "112=100")] == [str(number) for number in range(101)]


def test_copies_of_rejections_share_a_mark_and_that_of_a_fill_does_not_wait():
    rig = Rig()
    client, other = logged_on(rig), logged_on(rig)
    copy = logged_on(rig, client.account, read_only=True)
    use_up_marks(rig, copy)
    before = marks(rig)
    for number in range(20):
        client.order(number, 1, 0, 1)
    assert marks(rig) - before == 1
    client.order("a", 1, 1, 1)
    other.order("b", 2, 1, 1)
    assert [message[150] for message in copy.received()] == ["8"] * 20 + ["0", "F"]


def test_the_marks_that_count_a_clients_heartbeats_wait_their_turn():
    rig = Rig(2)
    client = logged_on(rig)
    client.connection.paces.marks.charge(pacing.MARKS_AT_ONCE + 1_000, rig.now_ns)
    before = marks(rig)
    for _ in range(5):
        client.post("0")
        rig.wait(1)
    assert marks(rig) - before == 1
    client.disconnect()
    assert [message[35] for message in client.log_on()] == ["A"]
