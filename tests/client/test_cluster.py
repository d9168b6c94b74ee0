"""Partitions and several gateways, as the client hides them."""

import asyncio
import json
import signal

import pytest

from gapless.config.fields import split_address
from gapless.config.ports import on_free_ports
from gapless_protocol.client import Client, ClientError, DisplacedError, LoginError, RejectedError
from tests.exchange import PASSWORD


@pytest.fixture
def venue(make_exchange):
    """AAPL trades on partition 0, MSFT on partition 1."""
    exchange = make_exchange(partitions=2).up()
    exchange.add_account("alice", USD=1000, MSFT=10)
    exchange.add_account("bob", USD=1000)
    return exchange


def port(exchange, partition=0):
    return exchange.home.each_partition()[partition].settings.gateway.listen


def client(address, name="alice", **options):
    return Client(address, name, PASSWORD, **options)


def book(trader):
    return sorted((order.symbol, order.remaining) for order in trader.open_orders)


async def test_any_partitions_port_gives_one_view_of_them_all(venue):
    events = []
    async with client(port(venue), on_event=events.append) as alice, client(port(venue, 1), "bob") as bob:
        assert set(alice.instruments) == set(bob.instruments) == {"AAPL", "MSFT"}
        bid, offer = await alice.buy("AAPL", 90, "10"), await alice.sell("MSFT", 10, "50")
        assert [(order.partition, order.ref) for order in (bid, offer)] == [(0, 1), (1, 1)]
        with pytest.raises(RejectedError, match="insufficient"):
            await alice.buy("MSFT", 11, "10")
        await bob.buy("MSFT", 4, None)
        alice.submit_replace(offer, price="60")
        alice.submit_cancel(bid, keep=20)
        assert (await alice.balances())["USD"] == (1200, 200, 1000)
        assert (book(alice), offer.price) == ([("AAPL", 20), ("MSFT", 6)], 60)
        kinds = [event.kind for event in events if event.order is offer]
        assert kinds == ["accepted", "filled", "replaced"]
        async with client(port(venue)) as again:
            with pytest.raises(DisplacedError):
                await alice.until(lambda: False)
            await again.cancel_all("MSFT")
            assert book(again) == [("AAPL", 20)]
            await again.buy("MSFT", 1, "1")
            await again.cancel_all()
            await again.set_entry(False)
            refused = [again.submit(symbol, "buy", 1, "1") for symbol in again.instruments]
            await again.sync()
            assert (book(again), [order.status for order in refused]) == ([], ["rejected"] * 2)


async def test_a_stalled_partition_holds_up_no_order_on_another(venue):
    async with client(port(venue), max_pending=1) as alice:
        venue.kill("engine", signal.SIGSTOP, partition=1)
        try:
            stuck = alice.submit("MSFT", "buy", 1, "10")
            await alice.cancel(await alice.buy("AAPL", 1, "10"))
            await alice.buy("AAPL", 1, "10")
            await alice.cancel_all("AAPL")
            assert (stuck.status, alice.pending) == ("pending", 1)
        finally:
            venue.kill("engine", signal.SIGCONT, partition=1)
        await alice.sync()
        assert book(alice) == [("MSFT", 1)]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
async def test_every_line_moves_to_the_next_gateway_and_nothing_is_doubled(venue, fault):
    doomed = venue.second_gateway()
    try:
        async with client([port(doomed), port(venue)], timeout_s=3) as alice:
            for number in range(100):
                alice.submit(("AAPL", "MSFT")[number % 2], "buy", 1, "1")
                await asyncio.sleep(0)
                if number == 50:
                    doomed.kill("gateway", fault)
            assert (await alice.balances())["USD"].held == 100
            assert (len(alice.open_orders), alice.address) == (100, port(venue))
    finally:
        if doomed.processes:
            doomed.kill("gateway")


@pytest.mark.parametrize(("cancel_on_disconnect", "left"), [(False, 2), (True, 0)])
async def test_one_line_that_breaks_comes_back_by_itself(venue, cancel_on_disconnect, left):
    venue.api("PATCH", "/v1/accounts/alice", {"cancel_on_disconnect": cancel_on_disconnect})
    async with client(port(venue)) as alice:
        for symbol in alice.instruments:
            await alice.buy(symbol, 1, "1")
        alice._lines[1].link.transport.abort()
        await alice.until(lambda: alice.connected and alice.reconnects == 1 + cancel_on_disconnect)
        await alice.buy("MSFT", 1, "1")
        assert (await alice.balances())["USD"].held == len(alice.open_orders) == left + 1


async def test_a_port_that_is_unmapped_or_leads_elsewhere_is_refused(venue):
    async def forward(reader, writer):
        async def pump(source, sink):
            while data := await source.read(65_536):
                sink.write(data)
            sink.close()

        far = await asyncio.open_connection(*split_address(port(venue)))
        await asyncio.gather(pump(reader, far[1]), pump(far[0], writer), return_exceptions=True)

    host, first = split_address(on_free_ports({"partitions": 2})["gateway"]["listen"])
    second = first + venue.settings.partition_port_step
    async with await asyncio.start_server(forward, host, first):
        with pytest.raises(LoginError, match=f"no login at {host}:{second} "):
            await client(f"{host}:{first}", timeout_s=2).connect()
        async with await asyncio.start_server(forward, host, second):
            with pytest.raises(ClientError, match=r"serves partition 0, not 1|logged in again"):
                await client(f"{host}:{first}").connect()


async def test_a_new_day_reaches_every_partitions_orders(venue):
    async with client(port(venue)) as alice:
        orders = [await alice.buy(s, 1, "1", time_in_force=life) for life in ("day", "gtc") for s in ("AAPL", "MSFT")]
        for step in ("end", "start"):
            await asyncio.to_thread(venue.api, "POST", f"/v1/day/{step}", {})
        await alice.until(lambda: alice.connected and alice.reconnects >= 2)
        await alice.sync()
        assert [order.status for order in orders] == ["canceled", "canceled", "open", "open"]


def test_the_command_tells_apart_orders_with_one_ref(venue, monkeypatch):
    monkeypatch.setenv("GAPLESS_PASSWORD", PASSWORD)
    for symbol, name in (("AAPL", "1"), ("MSFT", "1@1")):
        assert venue.cli("order", "alice", "buy", symbol, 1, 10).stdout.startswith(f"order {name}: ")
    assert "MSFT at 10.00: canceled" in venue.cli("order", "alice", "cancel", "1@1").stdout
    left = json.loads(venue.cli("order", "alice", "list", "--json").stdout)
    assert (left["symbol"], left["partition"]) == ("AAPL", 0)
