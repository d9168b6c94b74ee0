"""Partitions and several gateways, as the client hides them."""

import asyncio
import contextlib
import json
import signal

import pytest

from gapless.config.fields import split_address
from gapless.config.ports import on_free_ports
from gapless_protocol.client import Client, ClientError, DisplacedError, LoginError, RejectedError
from tests.cluster import conftest
from tests.exchange import PASSWORD

venue = conftest.venue


class Relay(asyncio.DatagramProtocol):
    """Passes connections on to an address. While it is cut, their bytes wait."""

    def __init__(self, address):
        self.address = address
        self.is_cut = False
        self._subscriber = None

    @contextlib.asynccontextmanager
    async def listening(self, host, port):
        """Datagrams pass too, since without multicast a gateway subscribes to reports at the engine's address."""
        loop = asyncio.get_running_loop()
        self._datagrams, _ = await loop.create_datagram_endpoint(lambda: self, (host, port))
        with contextlib.closing(self._datagrams):
            async with await asyncio.start_server(self.serve, host, port):
                yield

    def datagram_received(self, data, source):
        if source != self.address:
            self._subscriber = source
        self._datagrams.sendto(data, self._subscriber if source == self.address else self.address)

    async def serve(self, reader, writer):
        far = await asyncio.open_connection(*self.address)
        await asyncio.gather(self._pump(reader, far[1]), self._pump(far[0], writer), return_exceptions=True)

    async def _pump(self, source, sink):
        with contextlib.closing(sink):
            while data := await source.read(65_536):
                while self.is_cut:
                    await asyncio.sleep(0.01)
                sink.write(data)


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
@pytest.mark.long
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


async def test_a_gateway_that_is_cut_off_from_the_engines_is_left(venue):
    step, engine = venue.settings.partition_port_step, split_address(venue.settings.engine.listen)
    host, first = split_address(on_free_ports({"partitions": 2})["engine"]["listen"])
    relays = [Relay((host, engine[1] + offset)) for offset in (0, step)]
    async with (
        relays[0].listening(host, first),
        relays[1].listening(host, first + step),
    ):
        cut_off = await asyncio.to_thread(venue.second_gateway, GAPLESS_ENGINE__LISTEN=f"{host}:{first}")
        try:
            async with client([port(cut_off), port(venue)], timeout_s=2) as alice:
                await alice.buy("AAPL", 1, "1")
                assert alice.address == port(cut_off)
                for relay in relays:
                    relay.is_cut = True
                await asyncio.wait_for(alice.buy("MSFT", 1, "1"), 30)
                assert (book(alice), alice.address) == ([("AAPL", 1), ("MSFT", 1)], port(venue))
        finally:
            cut_off.kill("gateway")


async def test_a_login_that_the_client_gave_up_does_not_stop_it_by_coming_late(make_exchange):
    exchange = make_exchange(gateway={"login_timeout_ms": 2_000}).up()
    exchange.add_account("alice", USD=1000)
    host, relayed = split_address(on_free_ports({})["engine"]["listen"])
    relay = Relay(split_address(exchange.settings.engine.listen))
    async with relay.listening(host, relayed):
        slow = await asyncio.to_thread(exchange.second_gateway, GAPLESS_ENGINE__LISTEN=f"{host}:{relayed}")
        try:
            relay.is_cut = True
            async with client([port(slow), port(exchange)]) as alice:
                relay.is_cut = False
                await asyncio.wait_for(alice.until(lambda: alice.reconnects), 30)
                assert (await alice.buy("AAPL", 1, "1")).status == "open"
        finally:
            slow.kill("gateway")


async def test_a_symbol_listed_after_the_login_is_looked_up(venue):
    async with client(port(venue)) as alice:
        for symbol, call in (("ONE", alice.cancel_all), ("TWO", lambda symbol: alice.room(1, symbol))):
            venue.api("POST", "/v1/instruments", {"symbol": symbol, "base": "MSFT", "quote": "USD"})
            await call(symbol)
            assert symbol in alice.instruments
        with pytest.raises(ValueError, match="not listed"):
            await alice.cancel_all("NONE")


async def test_a_second_program_takes_over_with_no_cancel_on_disconnect(venue):
    venue.api("PATCH", "/v1/accounts/alice", {"cancel_on_disconnect": True})
    async with client(port(venue)) as old:
        for symbol in old.instruments:
            await old.buy(symbol, 1, "1")
        async with client(port(venue)) as new:
            await new.sync()
            assert (book(new), new.reconnects) == ([("AAPL", 1), ("MSFT", 1)], 0)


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
    forward = Relay(split_address(port(venue))).serve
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
