"""A stock QuickFIX client, with its dictionary on, against real processes."""

import asyncio
import csv
import io
import re
import socket
import time
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

from gapless.config.fields import split_address
from tests.cluster.conftest import cluster  # noqa: F401
from tests.cluster.rig import wait_in_sync
from tests.exchange import PASSWORD, eventually
from tests.fix import quickfix
from tests.fix.wire import book_and_trades, complete, timestamp, values
from tests.wire import enter

pytestmark = pytest.mark.skipif(bool(quickfix.why_absent()), reason=quickfix.why_absent())


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return quickfix.compiled(Path(__file__).with_name("initiator.cpp"), tmp_path_factory.mktemp("quickfix"))


@pytest.fixture
def log_on(program, tmp_path):
    clients = []

    def make(*exchanges, name="alice", **settings):
        key = exchanges[0].api("POST", f"/v1/accounts/{name}/keys", {"kind": "fix", **settings})
        addresses = [exchange.settings.fix.listen for exchange in exchanges]
        clients.append(quickfix.QuickFix(program, tmp_path / key["key"], key, *addresses))
        clients[-1].key = key
        clients[-1].until(lambda: clients[-1].logons)
        return clients[-1]

    yield make
    for client in clients:
        client.close()


def order(name, side, quantity, fields, symbol="AAPL"):
    return f"11={name}|55={symbol}|54={side}|38={quantity}|60=<TIME>|{fields}"


def types(messages):
    return " ".join(message.get(150, message[35]) for message in messages)


def fills(client):
    return sorted(
        (each[55], each[527], Decimal(each[32]), Decimal(each[31])) for each in client.heard if each.get(150) == "F"
    )


def journal_fills(exchange):
    rows = []
    for partition in range(exchange.settings.partitions):
        exported = exchange.cli("export", "trades", "--partition", partition)
        assert exported.returncode == 0, exported.stderr
        rows += csv.DictReader(io.StringIO(exported.stdout))
    return sorted((row["symbol"], row["trade"], Decimal(row["quantity"]), Decimal(row["price"])) for row in rows)


def test_every_order_type_and_query_against_an_ouch_client(make_exchange, log_on):
    exchange = make_exchange(feed={"enabled": True}).up()
    exchange.api("PATCH", "/v1/instruments/AAPL", {"taker_fee": "0.001", "maker_fee": "-0.0002"})
    exchange.add_account("alice", USD=100_000, AAPL=100)
    bob = exchange.trader("bob", USD=100_000, AAPL=1_000)
    bob.send(enter(1, "S", 100, "10.01"))
    bob.read()
    asyncio.run(exchange.sync_feed())
    alice, copy = log_on(exchange), log_on(exchange, read_only=True)
    subscription = "262=m|263=1|264=5|265=1|267=3|269=0|269=1|269=2|146=1|55=AAPL"
    (snapshot,) = (watcher := log_on(exchange)).ask("V", subscription)
    assert values(snapshot, "35 269 270 271 346") == "35=W 269=1 270=10.01 271=100 346=1"
    steps = [
        ("D", order("limit", 1, 5, "40=2|44=9.5|21=1|453=1|448=desk|447=D|452=1"), "0"),
        ("G", order("replace", 1, 7, "41=limit|40=2|44=9.6|59=1"), "5"),
        ("G", order("off", 1, 7, "41=replace|40=2|44=9.601"), "9"),
        ("F", order("cancel", 1, 7, "41=replace"), "4"),
        ("F", order("late", 1, 7, "41=replace"), "9"),
        ("D", order("stop", 1, 1, "40=3|99=10.01"), "0"),
        ("D", order("market", 1, 2, "40=1"), "0 F F"),
        ("D", order("stop-limit", 2, 1, "40=4|99=9|44=9"), "0"),
        ("D", order("ioc", 1, 3, "40=2|44=10.02|59=3|110=2"), "0 F"),
        ("D", order("fok", 1, 500, "40=2|44=10.02|59=4"), "0 4"),
        ("D", order("post", 1, 1, "40=2|44=10.02|18=6"), "0 4"),
        ("D", order("hidden", 1, 1, "40=2|44=9|111=0"), "0"),
        ("D", order("iceberg", 1, 9, "40=2|44=9.9|111=2"), "0"),
        ("D", order("poor", 1, 999_999, "40=2|44=10"), "8"),
        ("D", order("unknown", 1, 1, "40=2|44=10", "NOPE"), "8"),
        ("H", "11=market|55=AAPL|54=1|790=s", "I"),
        ("H", "11=nope|55=AAPL|54=1", "I"),
        ("AF", "584=all|585=7", "I I I"),
        ("x", "320=list|559=4", "y"),
        ("e", "324=state|263=0|55=AAPL", "f"),
        ("V", subscription.replace("AAPL", "NOPE"), "Y"),
        ("q", "11=no|530=3|60=<TIME>", "r"),
    ]
    for kind, fields, expected in steps:
        assert types(alice.ask(kind, fields, len(expected.split()))) == expected, fields
    bob.send(enter(2, "S", 2, "9.9"))
    assert types(alice.next(2)) == "F D"
    assert types(alice.ask("D", order("timed", 1, 1, f"40=2|44=1|59=6|126={timestamp(time.time() + 3)}"), 2)) == "0 C"
    assert types(alice.ask("q", "11=all|530=1|55=AAPL|60=<TIME>", 4)) == "r 4 4 4"
    assert types(alice.ask("AF", "584=none|585=7")) == "I"
    exchange.api("POST", "/v1/instruments/AAPL/phase", {"phase": "closing"})
    assert types(alice.ask("D", order("close", 1, 1, "40=1|59=7"))) == "0"
    exchange.api("POST", "/v1/instruments/AAPL/phase", {"phase": "closed"})
    assert types(alice.next()) == "F"
    copy.until(lambda: len(fills(copy)) == 5)
    assert fills(alice) == fills(copy) == journal_fills(exchange)
    fees = sum(Decimal(message[12]) for message in alice.heard if 12 in message)
    paid = sum(quantity * price for _, _, quantity, price in fills(alice))
    assert Decimal(exchange.balances("alice")["USD"]["total"]) == 100_000 - paid - fees
    watcher.until(lambda: book_and_trades(watcher.heard) == ({("1", Decimal("10.01")): 93}, 9))
    iceberg = next(each for each in alice.heard if each.get(11) == "iceberg" and each.get(150) == "F")
    exchange.api("POST", f"/v1/trades/{iceberg[527]}/bust", {})
    assert values(*alice.next(), "11 150 39 38 14") == "11=iceberg 150=H 39=4 38=9 14=0"
    assert values(*alice.ask("F", order("slow", 1, 2, "41=market")), "35 39 102") == "35=9 39=2 102=0"
    copy.until(lambda: copy.heard[-1][150] == "H")
    assert values(*copy.ask("H", "11=iceberg|55=AAPL|54=1"), "150 39 14") == "150=I 39=4 14=0"
    assert exchange.cli("audit", "--rematch").returncode == 0


@pytest.mark.long
def test_a_wrong_password_is_told_and_costs_no_report(make_exchange, program, tmp_path):
    exchange = make_exchange().up()
    exchange.add_account("alice", USD=100)
    bob = exchange.trader("bob", AAPL=1)
    key = exchange.api("POST", "/v1/accounts/alice/keys", {"kind": "fix"})
    log = tmp_path / "client" / "log" / f"FIX.4.4-{key['key']}-GAPLESS.messages.current.log"

    def start(secret):
        return closing(
            quickfix.QuickFix(program, log.parents[1], key | {"secret": secret}, exchange.settings.fix.listen)
        )

    def fail(kind):
        def told():
            return log.exists() and len(re.findall(rf"\x0135={kind}\x01.*wrong user name or password", log.read_text()))

        before = told()
        with start("wrong"):
            eventually(lambda: told() > before)

    fail("5")
    with start(key["secret"]) as client:
        client.until(lambda: client.logons)
        assert types(client.ask("D", order("a", 1, 1, "40=2|44=10"))) == "0"
    bob.send(enter(1, "S", 1, "10"))
    bob.read()
    fail("3")
    with start(key["secret"]) as client:
        client.until(lambda: fills(client))


def trade_through(client, faults, symbols):
    """Each fault strikes amid a burst of orders that cross bob's."""
    count = 0
    for fault in faults:
        for number in range(40):
            if number == 20:
                fault()
            count += 1
            client.send("D", order(count, 1, 1, "40=2|44=10", symbols[count % len(symbols)]))
        client.until(lambda count=count: len(fills(client)) >= count)
    client.ask("AF", "584=end|585=7")
    assert sorted(int(each[11]) for each in client.heard if each[150] == "0") == list(range(1, count + 1))
    assert len(client.heard) == 2 * count + 1


@pytest.mark.long
@pytest.mark.parametrize("partitions", [1, 2])
def test_through_a_kill_of_each_role_its_fills_are_the_journals(make_exchange, log_on, partitions):
    exchange = make_exchange(partitions=partitions).up()
    exchange.add_account("alice", USD=100_000)
    exchange.add_account("bob", AAPL=1_000, MSFT=1_000)
    for symbol in ("AAPL", "MSFT"):
        assert (
            exchange.cli("order", "bob", "sell", symbol, "1000", "10", "--password-stdin", stdin=PASSWORD).returncode
            == 0
        )
    alice = log_on(exchange)
    roles = ("gateway", "engine", "archiver", "accounts", "gateway")
    trade_through(alice, [lambda role=role: exchange.kill(role) for role in roles], ["AAPL", "MSFT"])
    assert alice.logons >= 3
    assert eventually(lambda: fills(alice) == journal_fills(exchange))


def test_through_a_failover_and_a_move_to_another_gateway(cluster, log_on):  # noqa: F811
    first, second = (cluster.start(cluster.add_host()) for _ in range(2))
    wait_in_sync(first, second)
    first.add_account("alice", USD=100_000)
    bob = first.trader("bob", AAPL=1_000)
    bob.send(enter(1, "S", 1_000, "10"))
    bob.read()
    alice = log_on(first, second)
    # A gateway learns of a logon elsewhere from its snapshot, which lags by a few milliseconds.
    seq = first.metric("engine", "gapless_sequence")
    eventually(lambda: all(host.metric("accounts", "gapless_sequence") >= seq for host in (first, second)))
    with socket.create_connection(split_address(second.settings.fix.listen), quickfix.TIMEOUT_S) as twin:
        header = f"8=FIX.4.4|35=A|34=1|49={alice.key['key']}|52={timestamp()}|56=GAPLESS"
        twin.sendall(complete(f"{header}|98=0|108=30|141=Y|554={alice.key['secret']}"))
        assert b"another connection has this session" in twin.makefile("rb").read()
    trade_through(alice, [lambda: first.kill("engine"), lambda: first.kill("gateway")], ["AAPL"])
    assert alice.logons >= 2
    assert eventually(lambda: fills(alice) == journal_fills(second))
