"""Market data on the web API: streams with many readers, and what the store of trades costs the orders."""

import asyncio
import re
import time

import uvloop
from hdrh.histogram import HdrHistogram

from bench import Row, rig
from gapless.config.fields import split_address
from gapless.runtime import host
from tests import wire
from tests.exchange import Exchange

READERS = 5_000
STEP_S = 0.1
NEW_BID = re.compile(rb'\["(\d+)\.00","1\.00"\]')
HANDSHAKE = (
    "GET /ws/aapl@depth@100ms HTTP/1.1\r\nHost: {}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)


class Reader(asyncio.Protocol):
    """It only notes what came, and when, since it shares the cores with the exchange."""

    def __init__(self):
        self.arrivals = []

    def data_received(self, data):
        self.arrivals.append((time.perf_counter_ns(), data))


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(STEP_S)


async def delays_us(exchange, count, changes):
    """From sending a new bid until each reader has it."""
    trader, address = exchange.trader("BENCH", USD=10**9), exchange.settings.web.listen
    loop, readers, transports = asyncio.get_running_loop(), [], []
    for _ in range(count):
        transport, reader = await loop.create_connection(Reader, *split_address(address))
        transport.write(HANDSHAKE.format(address).encode())
        readers.append(reader)
        transports.append(transport)
    await until(lambda: all(reader.arrivals for reader in readers))
    assert all(b" 101 " in reader.arrivals[0][1] for reader in readers)
    sent_ns = {}
    for price in range(1, changes + 1):
        sent_ns[price] = time.perf_counter_ns()
        trader.send(wire.enter(price, "B", 1, str(price)))
        await asyncio.sleep(STEP_S)
    await until(lambda: all(b'["%d.00"' % changes in reader.arrivals[-1][1] for reader in readers))
    delays = HdrHistogram(1, 60_000_000, 3)
    for transport, reader in zip(transports, readers, strict=True):
        transport.abort()
        for arrived_ns, data in reader.arrivals:
            for price in NEW_BID.findall(data):
                delays.record_value((arrived_ns - sent_ns[int(price)]) // 1000)
    assert delays.get_total_count() == count * changes, "a reader missed a change"
    return delays


def rows(run):
    host.allow_many_files()
    count = 200 if run.quick else READERS
    exchange = Exchange(run.directory / "exchange", ack="memory", feed={"enabled": True}, web={"enabled": True})
    try:
        exchange.up().wait_ready("feed", "web")
        delays = uvloop.run(delays_us(exchange, count, 10 if run.quick else 80))
    finally:
        exchange.down()
    what = f"order to depth update, {count:,} readers and 10 changes a second"
    yield Row(f"{what}, p50", delays.get_value_at_percentile(50) / 1000, "ms")
    yield Row(f"{what}, p99", delays.get_value_at_percentile(99) / 1000, "ms", at_most=100)
    rates = []
    for has_web in (False, True):
        with rig.running(run, rig.DEFAULTS | {"web": {"enabled": has_web}}) as exchange:
            rates.append(rig.throughput(run, exchange).orders_per_s)
    yield Row(
        "OUCH, with the web API idle and every trade stored", rates[1], "orders/s", "without", rates[0], at_least=0.9
    )
