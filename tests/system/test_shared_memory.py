"""Order entry and the feed through shared memory, on a gateway that sleeps and on one that polls."""

import asyncio
import contextlib
import json
import os
import platform
import shutil
import signal
import socket
import subprocess
import sys
import time
from decimal import Decimal
from pathlib import Path

import pytest

from gapless.config.fields import split_address
from gapless_protocol import soup
from gapless_protocol.client import Client
from gapless_protocol.marketdata.addresses import FeedAddresses
from gapless_protocol.marketdata.lookup import LookupClient
from gapless_protocol.marketdata.reader import FeedReader
from gapless_protocol.shm import handover, rings
from tests import wire
from tests.exchange import PASSWORD, Exchange, eventually
from tests.wire import enter, query

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux on x86-64"),
]
EXAMPLE = Path(__file__).parents[2] / "examples" / "shared_memory.c"
LIMIT = 6
SETTINGS = {
    "sleeping": {"partitions": 2},
    "polling": {"topology": "colocated", "ack": "memory", "busy_poll": True},
}


@pytest.fixture(scope="module", params=SETTINGS)
def shared(request, tmp_path_factory):
    exchange = Exchange(
        tmp_path_factory.mktemp("shared_memory"),
        shared_memory={"directory": "shm", "max_connections": LIMIT},
        feed={"enabled": True},
        gateway={"max_unsent_kb": 1024},
        **SETTINGS[request.param],
    ).up()
    yield exchange
    exchange.down()


def address(exchange, listen="", scheme="shm"):
    return f"{scheme}:{exchange.path / 'shm'}:{split_address(listen or exchange.settings.gateway.listen)[1]}"


def dial(exchange):
    link = socket.socket(socket.AF_UNIX)
    link.settimeout(30)
    with handover.socket_path(exchange.path / "shm", split_address(exchange.settings.gateway.listen)[1]) as path:
        link.connect(path)
    return link


def no_connections(exchange):
    eventually(lambda: exchange.metric("gateway", "gapless_shared_memory_connections") == 0)


class RingClient(wire.Client):
    """It sleeps on the socket, so a lost wake-up fails the test."""

    def __init__(self, exchange):
        self.socket = dial(exchange)
        self.rings = handover.take(self.socket, polls=False)
        self._unread = b""

    def send(self, *packets):
        data = b"".join(packets)
        while data:
            if count := self.rings.write(data):
                self.wake()
            data = data[count:]

    def wake(self):
        with contextlib.suppress(ConnectionError):  # a gateway that polls may have read the ring and hung up already
            self.socket.send(b"\0")

    def packet(self):
        body = self._take(int.from_bytes(self._take(2), "big"))
        return (chr(body[0]), body[1:]) if body else ("", b"")

    def close(self):
        self.socket.close()

    def _take(self, size):
        is_open = True
        while len(self._unread) < size and is_open:
            try:
                is_open = bool(self.socket.recv(4096))
            except ConnectionResetError:
                is_open = False
            self._unread += b"".join(iter(self.rings.read, b""))
        data, self._unread = self._unread[:size], self._unread[size:]
        return data


def test_a_replay_has_the_same_bytes_either_way(shared):
    shared.add_account("same", USD=100_000)
    client = RingClient(shared).login("same", PASSWORD)
    count = 12_000  # more than a ring holds, each way
    template = enter(0, "B", 1, "1")
    client.send(*(template[:4] + ref.to_bytes(4, "big") + template[8:] for ref in range(1, count + 1)))
    live = [client.payload() for _ in range(count)]
    client.close()
    for replaying in (lambda: shared.login("same"), lambda: RingClient(shared).login("same", PASSWORD)):
        client = replaying()
        assert [client.payload() for _ in range(count)] == live
        client.close()


def test_a_wrong_password_is_told_why(shared):
    shared.add_account("wrong")
    with pytest.raises(wire.LoginRejectedError, match="password"):
        RingClient(shared).login("wrong", "other")


@pytest.mark.parametrize("scheme", ["shm", "shm+poll"])
async def test_the_library_trades_and_reads_the_feed(shared, scheme):
    name, price = f"lib{len(scheme)}", Decimal(1000 + len(scheme))
    shared.add_account(name, MSFT=10)
    partition = shared.api("GET", "/v1/instruments/MSFT").get("partition", 0)
    feed = shared.home.each_partition()[partition].settings.feed
    addresses = FeedAddresses(soup=address(shared, feed.soup, scheme), glimpse=address(shared, feed.glimpse, scheme))
    async with (
        asyncio.timeout(60),
        Client(address(shared, scheme=scheme), name, PASSWORD) as client,
        FeedReader(addresses) as reader,
        LookupClient(address(shared, feed.lookups, scheme)) as lookups,
    ):
        await reader.until_live(30)
        order = await client.sell("MSFT", 7, price)
        await reader.until(lambda: "MSFT" in reader.books.symbols and (price, 7) in reader.quotes("MSFT")[1])
        assert (await lookups.lookup("MSFT")).asks
        await client.cancel(order)
        assert (order.status, client.reconnects) == ("canceled", 0)


def test_loadgen_reconciles(shared):
    no_connections(shared)
    done = shared.cli("loadgen", "--address", address(shared), "--orders", 20_000, "--symbols", "MSFT", "--json")
    assert json.loads(done.stdout)["reconciled"], done.stdout + done.stderr


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_example_enters_an_order(shared, tmp_path):
    subprocess.run(["cc", "-O2", "-Wall", "-o", tmp_path / "buy", EXAMPLE], check=True)
    shared.add_account("c", USD=1500)
    command = [tmp_path / "buy", str(split_address(shared.settings.gateway.listen)[1]), "c"]
    options = {"cwd": shared.path / "shm", "env": {"GAPLESS_PASSWORD": PASSWORD}, "capture_output": True, "timeout": 60}
    assert subprocess.run(command, **options).stdout == b"accepted\n"
    assert b"rejected with reason" in subprocess.run(command, **options).stderr
    eventually(lambda: shared.balances("c")["USD"]["held"] == "1000.00")


def test_the_death_of_a_client_cancels_its_orders(shared):
    shared.add_account("dying", USD=100)
    shared.api("PATCH", "/v1/accounts/dying", {"cancel_on_disconnect": True})
    client = RingClient(shared).login("dying", PASSWORD)
    client.send(enter(1, "B", 10, "2"))
    assert client.read().kind == "A"
    with subprocess.Popen(["sleep", "600"], pass_fds=[client.socket.fileno()]) as owner:
        client.close()
        try:
            eventually(lambda: shared.balances("dying")["USD"]["held"] == "20.00")
        finally:
            owner.send_signal(signal.SIGKILL)
    eventually(lambda: Decimal(shared.balances("dying")["USD"]["held"]) == 0)


def test_a_client_that_stops_reading_is_cut_off(shared):
    shared.add_account("deaf", USD=100_000)
    client, template = RingClient(shared).login("deaf", PASSWORD), enter(0, "B", 1, "1")
    orders = b"".join(template[:4] + ref.to_bytes(4, "big") + template[8:] for ref in range(1, 40_000))
    deadline_s = time.monotonic() + 60
    while not shared.metric("gateway", "gapless_disconnects_total", reason="slow"):
        assert time.monotonic() < deadline_s
        if count := client.rings.write(orders):
            orders = orders[count:]
            client.wake()
    client.close()


@pytest.mark.parametrize("written", [-1, 2**63 - 1, handover.RING_BYTES + 100])
def test_a_false_counter_ends_only_its_own_connection(shared, written):
    name = f"b{written % 10_000}"
    shared.add_account(name)
    bystander, vandal = RingClient(shared).login(name, PASSWORD), RingClient(shared)
    before = shared.metric("gateway", "gapless_shared_memory_dropped_total", reason="corrupt")
    memoryview(vandal.rings.memory).cast("q")[rings.CLIENT_WRITTEN] = written
    if not vandal.rings.peer_polls():
        vandal.wake()
    assert vandal.last_words() == []
    eventually(lambda: shared.metric("gateway", "gapless_shared_memory_dropped_total", reason="corrupt") > before)
    bystander.send(query())
    assert bystander.read().kind == "Q"
    bystander.close()
    vandal.close()


def test_the_memory_is_private_and_keeps_its_size(shared):
    shared.add_account("secret")
    other = RingClient(shared).login("secret", PASSWORD)
    with dial(shared) as link, open(socket.recv_fds(link, 1, 1)[1][0], "rb+", buffering=0) as memory:
        for size in (0, 1 << 30):
            with pytest.raises(PermissionError):
                memory.truncate(size)
        assert soup.login_request("secret", PASSWORD) in other.rings.memory[:]
        assert not any(memory.read()[64:])
    other.close()
    assert os.stat(shared.path / "shm").st_mode & 0o777 == 0o700


def test_at_the_limit_a_silent_connection_gives_way_and_then_a_new_one_is_refused(shared):
    for number in range(LIMIT):
        shared.add_account(f"full{number}")
    no_connections(shared)
    silent = RingClient(shared)
    clients = [RingClient(shared).login(f"full{number}", PASSWORD) for number in range(LIMIT)]
    assert silent.last_words() == []
    silent.close()
    with dial(shared) as link, pytest.raises(OSError, match=f"the limit is {LIMIT} connections"):
        handover.take(link, polls=False)
    for client in clients:
        client.close()
    no_connections(shared)


def test_more_busy_sockets_than_are_polled_are_all_served_and_closed(shared):
    clients = [shared.trader(f"tcp{number}", USD=100) for number in range(10)]
    for ref in (1, 2, 3):
        for client in clients:
            client.send(enter(ref, "B", 1, "1"))
        assert [client.read().ref for client in clients] == [ref] * len(clients)
    for client in clients:
        client.close()
    eventually(lambda: shared.metric("gateway", "gapless_connections") == 0)


async def test_a_client_resumes_after_the_gateway_was_killed(shared):
    assert "role failed" not in shared.log()
    shared.add_account("again", USD=100)
    async with asyncio.timeout(90), Client(address(shared), "again", PASSWORD) as client:
        first = await client.buy("AAPL", 1, "1")
        shared.kill("gateway" if shared.settings.topology == "split" else "engine")
        await client.until(lambda: client.reconnects and client.connected)
        await client.cancel(first)
        assert first.status == "canceled"
