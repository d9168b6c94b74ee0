import asyncio
import random
import shutil
import ssl
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from gapless_protocol.client import (
    Client,
    ClientError,
    DisplacedError,
    LoginError,
    RejectedError,
    line,
)
from tests.exchange import PASSWORD


async def held(sandbox, client, asset, amount):
    """Waits until the exchange has done what the client has not heard of."""
    while sandbox.admin("GET", f"/v1/accounts/{client.username}/balances")[asset]["held"] != amount:
        await asyncio.sleep(0.01)


async def test_an_order_whose_answer_was_lost_is_not_doubled(sandbox, alice, symbol):
    sandbox.delay_replies(60_000, alice.username)
    order = alice.submit(symbol, "sell", 7, "10")
    await held(sandbox, alice, symbol, "7")
    assert sandbox.drop_connection(alice.username) == 1
    unheard = alice.submit(symbol, "sell", 1, "10")
    assert order.status == "pending"
    sandbox.delay_replies(0, alice.username)
    assert (await alice.balances())[symbol].held == 8
    assert (alice.open_orders, alice.reconnects) == ([order, unheard], 1)


async def test_an_order_canceled_while_offline_is_never_sent(sandbox, alice, bob, symbol):
    offer = await bob.sell(symbol, 1, "10")
    sandbox.drop_connection(alice.username)
    await alice.until(lambda: not alice.connected)
    order = alice.submit(symbol, "buy", 1, "10")
    await alice.cancel(order)
    await alice.sync()
    await bob.sync()
    assert (order.status, offer.filled) == ("canceled", 0)


async def go_offline(sandbox, client):
    sandbox.delay_replies(60_000, client.username)
    sandbox.drop_connection(client.username)
    await client.until(lambda: not client.connected)


async def test_an_outage_fails_orders_and_replaces_and_keeps_cancels(sandbox, account, symbol):
    async with sandbox.client(account(), max_queue_s=0.1) as client:
        moved, canceled = await client.buy(symbol, 1, "1"), await client.buy(symbol, 1, "2")
        await go_offline(sandbox, client)
        client.submit_cancel(canceled)
        for call in (client.buy(symbol, 1, "3"), client.replace(moved, price="4")):
            with pytest.raises(RejectedError, match="not_sent"):
                await call
        sandbox.delay_replies(0, client.username)
        assert ((await client.balances())["USD"].held, client.open_orders) == (1, [moved])


async def test_closing_offline_tells_of_what_was_queued(sandbox, account, symbol, caplog):
    events = []
    async with sandbox.client(account(), on_event=events.append) as client:
        await go_offline(sandbox, client)
        order = client.submit(symbol, "buy", 1, "1")
    assert (order.status, order.reason, [event.kind for event in events]) == ("rejected", "not_sent", ["rejected"])
    assert "1 requests were not sent" in caplog.text


def test_a_call_from_another_loop_sends_nothing(sandbox, account, symbol):
    client = sandbox.client(account())

    async def submit():
        client.submit(symbol, "buy", 1, "1")

    with asyncio.Runner() as first:
        first.run(client.connect())
        for call in (lambda: client.buy(symbol, 1, "1"), submit, client.cancel_all, client.sync, client.close):
            with pytest.raises(ClientError, match="another event loop"):
                asyncio.run(call())
        assert first.run(client.balances())["USD"].held == 0
        first.run(client.close())


async def test_a_second_login_ends_the_first_and_finds_its_orders(sandbox, alice, symbol):
    order = await alice.buy(symbol, 5, "10", client_id="first")
    await alice.replace(order, price="11")
    async with sandbox.client(alice.username) as second:
        with pytest.raises(DisplacedError):
            await alice.until(lambda: False)
        (found,) = second.open_orders
        assert (found.client_id, found.price, found.remaining) == ("first", 11, 5)
        await second.cancel(found)
    async with sandbox.client(alice.username, history=False) as third:
        assert (await third.buy(symbol, 1, "1")).ref == 3


async def test_a_number_that_another_login_used_meanwhile_is_not_mistaken(sandbox, alice, symbol):
    sandbox.drop_connection(alice.username)
    ours = alice.submit(symbol, "buy", 5, "10")

    async def intrude():
        async with sandbox.client(alice.username) as other:
            await other.sell(symbol, 9, "20")

    # Blocks this loop on purpose, so that the first client cannot reconnect yet.
    with ThreadPoolExecutor() as thread:
        thread.submit(asyncio.run, intrude()).result()
    await alice.sync()
    assert [(order.ref, order.side) for order in alice.open_orders] == [(1, "sell"), (2, "buy")]
    assert ours.ref == 2


async def test_logins_that_are_always_cut_short_come_to_an_end(sandbox, alice, monkeypatch):
    monkeypatch.setattr(line, "MAX_SHORT_LOGINS", 3)
    monkeypatch.setattr(line, "STABLE_S", 600)
    for reconnects in range(3):
        await alice.until(lambda n=reconnects: alice.reconnects == n)
        sandbox.drop_connection(alice.username)
    with pytest.raises(DisplacedError, match="3 logins in a row"):
        await alice.until(lambda: False)


async def test_a_silent_connection_is_given_up(sandbox, account, symbol):
    async with sandbox.client(account(), timeout_s=2) as client:
        sandbox.delay_replies(60_000, client.username)
        order = client.submit(symbol, "buy", 1, "1")
        await client.until(lambda: not client.connected)
        assert "nothing came" in client.problem
        sandbox.delay_replies(0, client.username)
        await client.sync()
        assert client.open_orders == [order]


async def test_a_failed_login_names_its_cause(sandbox):
    with pytest.raises(LoginError, match="wrong user name or password"):
        await Client(sandbox.addresses["orders"], "ALICE", "wrong").connect()

    def not_soup(reader, writer):
        writer.write(b"\x00\x05hello")
        writer.close()

    async with await asyncio.start_server(not_soup, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(ClientError, match="not a gapless order port"):
            await Client(address, "ALICE", "x").connect()
    with pytest.raises(LoginError, match="no login at"):
        await Client(address, "ALICE", "x", timeout_s=0.2).connect()


async def test_a_new_day_carries_orders_and_tells_what_was_missed(make_gapless_sandbox):
    sandbox = make_gapless_sandbox(settings={"feed.enabled": False})
    async with sandbox.client("ALICE") as alice, sandbox.client("BOB") as bob:
        kept = await alice.sell("AAPL", 100, "10", time_in_force="gtc", show=10)
        stop = await alice.sell("AAPL", 1, "50", time_in_force="gtc", stop="10")
        day = await alice.sell("AAPL", 1, "11")
        await bob.buy("AAPL", 25, "10")
        missed, carried = await bob.buy("AAPL", 1, "1"), await bob.buy("AAPL", 1, "2", time_in_force="gtc")
        first_session = alice.session
        sandbox.delay_replies(60_000, "BOB")
        unheard = asyncio.create_task(bob.sell("MSFT", 3, "5"))
        await held(sandbox, bob, "MSFT", "3")
        sandbox.admin("POST", "/v1/day/end", {})
        sandbox.admin("POST", "/v1/day/start", {})
        bob._first.link.transport.abort()  # the day's last messages are lost with the connection
        await bob.until(lambda: not bob.connected)
        sandbox.delay_replies(0, "BOB")
        assert (await bob.until_done(await unheard)).reason == "expired"
        await bob.sync()
        assert (missed.status, bob.open_orders) == ("canceled", [carried])
        await alice.until(lambda: alice.session != first_session and alice.connected)
        assert (day.status, day.reason, alice.open_orders) == ("canceled", "expired", [kept, stop])
        await alice.replace(kept, quantity=60)
        assert (kept.filled, kept.remaining) == (25, 35)
        assert (await alice.balances())["AAPL"].held == 36
    async with sandbox.client("ALICE") as again:
        found = again.open_orders[0]
        assert (found.lifelong_id, found.quantity, found.filled, found.average_price) == (kept.lifelong_id, 60, 25, 10)
        await again.replace(found, quantity=40)
        assert found.remaining == 15


async def test_a_side_session_and_the_operator_name_a_program_s_orders_by_id(sandbox, alice, symbol):
    long_id = "x" * 64
    first, second = await alice.buy(symbol, 5, "10", long_id), await alice.buy(symbol, 5, "9")
    await alice.replace(first, price="8", post_only=True)
    async with sandbox.client(alice.username, side_session=True) as side:
        own = await side.buy(symbol, 1, "1")
        copies = await side.account_orders()
        assert [order.lifelong_id for order in copies] == [order.lifelong_id for order in (first, second, own)]
        assert (copies[0].client_id, copies[0].price, own.ref) == (long_id, 8, 1)
        with pytest.raises(ValueError, match="another client"):
            await side.cancel(copies[0])
        await side.cancel_by_id(first.lifelong_id)
        with pytest.raises(RejectedError, match="unknown_order"):
            await side.cancel_by_id(first.lifelong_id)
    listed = sandbox.admin("GET", f"/v1/orders?account={alice.username}")["orders"]
    assert [(order["ref"], order["key"]) for order in listed] == [(1, 1), (2, 0)]
    sandbox.admin("POST", "/v1/orders/cancel", {"account": alice.username, "lifelong_id": second.lifelong_id})
    sandbox.admin("POST", "/v1/orders/cancel", {"account": alice.username, "ref": 1})
    await alice.sync()
    assert (first.reason, second.reason, alice.reconnects) == ("user", "operator", 0)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
async def test_tls_checks_the_certificate(make_gapless_sandbox, tmp_path):
    pem, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", pem], check=True, capture_output=True)
    sandbox = make_gapless_sandbox(settings={"gateway.tls_certificate": pem, "gateway.tls_key": key})
    with pytest.raises(LoginError, match="not trusted"):
        await sandbox.client("ALICE", tls=True).connect()
    async with sandbox.client("ALICE", tls=ssl.create_default_context(cafile=pem)) as client:
        sandbox.drop_connection()
        assert (await client.buy("AAPL", 1, "1")).status == "open"


@pytest.mark.long
@pytest.mark.parametrize(
    ("topology", "roles"),
    [("split", ["gateway", "engine", "accounts", "gateway", "archiver", "feed"]), ("colocated", ["engine"])],
)
async def test_no_order_is_lost_or_doubled_when_each_role_is_killed(make_exchange, topology, roles):
    exchange = make_exchange(topology=topology, feed={"enabled": True}).up()
    names, chance = ("ALICE", "BOB"), random.Random(6)
    placed, events = {name: [] for name in names}, {name: [] for name in names}
    for name in names:
        exchange.add_account(name, USD=10**8, AAPL=10**7)
    address = exchange.settings.gateway.listen
    alice, bob = clients = [
        Client(address, name, PASSWORD, on_event=events[name].append, max_queue_s=None) for name in names
    ]

    async def trade(client):
        orders = placed[client.username]
        while True:
            for _ in range(3):
                side, price = chance.choice(["buy", "sell"]), chance.randint(8, 12)
                orders.append(client.submit("AAPL", side, chance.randint(1, 9), price, str(len(orders))))
            client.submit_replace(chance.choice(orders[-9:]), chance.randint(1, 9), chance.randint(8, 12))
            client.submit_cancel(chance.choice(orders[-30:]))
            await asyncio.sleep(0.02)

    async with alice, bob:
        traders = [asyncio.create_task(trade(client)) for client in clients]
        for role in roles:
            await asyncio.to_thread(exchange.kill, role)
            await asyncio.gather(alice.sync(), bob.sync())
            await asyncio.to_thread(exchange.wait_ready, role)
        for trader in traders:
            assert trader.cancel()
        for client in clients * 2:
            await client.sync()
        assert alice.reconnects
        for client in clients:
            orders, told = placed[client.username], events[client.username]
            accepted = Counter(event.order for event in told if event.kind == "accepted")
            assert accepted == Counter(order for order in orders if order.ref)
            assert all(order.status == "canceled" for order in orders if not order.ref)
            fills = [(e.quantity * (1 if e.order.side == "buy" else -1), e.price) for e in told if e.kind == "filled"]
            balances = await client.balances()
            assert balances["AAPL"].total == 10**7 + sum(shares for shares, _ in fills)
            assert balances["USD"].total == 10**8 - sum(shares * price for shares, price in fills)
            assert balances["AAPL"].held == sum(order.remaining for order in orders if order.side == "sell")
            assert balances["USD"].held == sum(order.remaining * order.price for order in orders if order.side == "buy")
            assert (client.pending, bool(fills)) == (0, True)
    # The exchange's own record of the day, read afresh.
    async with Client(address, "ALICE", PASSWORD) as again:
        assert {o.client_id: o.remaining for o in again.open_orders} == {
            o.client_id: o.remaining for o in placed["ALICE"] if not o.done
        }
