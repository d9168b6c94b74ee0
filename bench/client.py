"""The client library against a sandbox: `python -m bench.client`, from the repository's root."""

import argparse
import time
from decimal import Decimal

import uvloop
from hdrh.histogram import HdrHistogram

from gapless.sandbox import Sandbox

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
    return {"orders_per_s": sent / elapsed_s, "client_cpu_us_per_order": cpu_s / sent * 1e6}


async def round_trips(sandbox, count):
    delays_us = HdrHistogram(1, 60_000_000, 3)
    async with sandbox.client("BOB", history=False) as client:
        for _ in range(count):
            began_ns = time.perf_counter_ns()
            order = await client.buy("MSFT", 1, PRICES[0])
            delays_us.record_value((time.perf_counter_ns() - began_ns) // 1000)
            await client.cancel(order)
    return {f"round_trip_p{percent}_us": delays_us.get_value_at_percentile(percent) for percent in (50, 99)}


def measure(seconds=3.0):
    """With an exchange's own defaults for what matters here: split, synced to disk, the feed running."""
    settings = {"topology": "split", "ack": "disk", "engine.segment_kb": 65_536, "stream.drain_ms": 4}
    began_s = time.perf_counter()
    with Sandbox():
        figures = {"sandbox_ready_s": time.perf_counter() - began_s}
    with Sandbox(settings=settings) as sandbox:
        return figures | uvloop.run(round_trips(sandbox, 500)) | uvloop.run(throughput(sandbox, seconds))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3.0)
    for name, figure in measure(parser.parse_args(argv).seconds).items():
        print(f"{name}: {figure:,.2f}")


if __name__ == "__main__":
    main()
