"""The exchange as a library, through its own blocking calls, one at a time, in CPU time."""

import random
import statistics
import time

from bench import Row
from gapless.local import Exchange

TARGET = 300_000
LEVELS = 20


def crossing(count, **options):
    """Every second order trades with the one before."""
    exchange = Exchange()
    alice, bob = exchange.client("ALICE", **options), exchange.client("BOB", **options)
    started_s = time.process_time()
    for _ in range(count // 2):
        alice.sell("AAPL", 10, "100.00")
        bob.buy("AAPL", 10, "100.00")
    seconds = time.process_time() - started_s
    assert exchange.admin("GET", "/v1/instruments/AAPL")["volume"] == count // 2 * 10
    return count / seconds


def with_events(count):
    events = 0

    def on_event(event):
        nonlocal events
        events += 1

    rate = crossing(count, on_event=on_event)
    assert events == 2 * count
    return rate


def quoting(count):
    """Each order rests at a random price, and is cancelled a hundred orders later. Both calls count."""
    client = Exchange().client("ALICE")
    prices = random.Random(1).choices([f"99.{cents:02}" for cents in range(LEVELS)], k=count // 2)
    resting = [client.buy("AAPL", 10, price) for price in prices[:100]]
    started_s = time.process_time()
    for index, price in enumerate(prices):
        client.cancel(resting[index % 100])
        resting[index % 100] = client.buy("AAPL", 10, price)
    seconds = time.process_time() - started_s
    assert len(client.account_orders()) == 100
    return count / seconds


def start_ms(count):
    times_ms = []
    for _ in range(count):
        started_s = time.process_time()
        exchange = Exchange()
        exchange.client("ALICE").sell("AAPL", 1, "1")
        order = exchange.client("BOB").buy("AAPL", 1, "1")
        times_ms.append((time.process_time() - started_s) * 1_000)
        assert order.status == "filled"
    return statistics.median(times_ms)


def rows(run):
    count = 10_000 if run.quick else 600_000
    yield Row("library: orders that trade", crossing(count), "orders/s", at_least=TARGET)
    yield Row("library: orders and cancels", quoting(count), "calls/s", at_least=TARGET)
    yield Row("library: orders that trade, with on_event", with_events(count // 2), "orders/s", at_least=TARGET)
    yield Row("library: a new exchange and its first trade", start_ms(5 if run.quick else 101), "ms", at_most=10)
