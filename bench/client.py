"""The client library against a sandbox."""

import time
from decimal import Decimal

import uvloop
from hdrh.histogram import HdrHistogram

from bench import Row, Run
from gapless.sandbox import Sandbox

# What a real exchange has by default, and a sandbox does not. Reports still go by unicast.
AS_BY_DEFAULT = {"topology": "split", "ack": "disk", "engine.segment_kb": 65_536, "stream.drain_ms": 4}
BATCH = 1_000
PRICES = [Decimal(10_000 + cents) / 100 for cents in range(50)]


async def throughput(sandbox, seconds):
    """Pairs of orders that trade with each other. Only orders that the client has seen filled are counted."""
    async with sandbox.client("ALICE", history=False) as client:
        before = await client.balances()
        sent, began_s, began_cpu_s = 0, time.perf_counter(), time.process_time()
        while time.perf_counter() - began_s < seconds:
            await client.room(BATCH)
            for index in range(BATCH // 2):
                price = PRICES[index % len(PRICES)]
                client.submit("AAPL", "buy", 10, price)
                last = client.submit("AAPL", "sell", 10, price)
            sent += BATCH
        after = await client.balances()
        elapsed_s, cpu_s = time.perf_counter() - began_s, time.process_time() - began_cpu_s
        if last.status != "filled" or client.open_orders or after != before or last.ref != sent:
            raise RuntimeError(f"not every order was filled: {last!r}, {len(client.open_orders)} open")
    return sent / elapsed_s, cpu_s / sent * 1e6


async def round_trips(sandbox, count):
    delays_us = HdrHistogram(1, 60_000_000, 3)
    async with sandbox.client("BOB", history=False) as client:
        for _ in range(count):
            began_ns = time.perf_counter_ns()
            order = await client.buy("MSFT", 1, PRICES[0])
            delays_us.record_value((time.perf_counter_ns() - began_ns) // 1000)
            await client.cancel(order)
    return delays_us


def rows(run: Run):
    began_s = time.perf_counter()
    with Sandbox():
        ready_s = time.perf_counter() - began_s
    yield Row("sandbox ready", ready_s, "s", at_most=2)
    with Sandbox(settings=AS_BY_DEFAULT) as sandbox:
        delays_us = uvloop.run(round_trips(sandbox, 200 if run.quick else 2_000))
        per_s, cpu_us = uvloop.run(throughput(sandbox, 1 if run.quick else 5))
    yield Row("client library, orders filled", per_s, "orders/s", at_least=200_000)
    yield Row("client library, its own processor time", cpu_us, "us/order")
    for percent in (50, 99):
        yield Row(f"client library, one order at a time, p{percent}", delays_us.get_value_at_percentile(percent), "us")
