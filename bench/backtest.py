"""Backtests on made-up order-level flow, or on a LOBSTER file, beside other backtesters.

BENCH_LOBSTER names a message file to use. BENCH_BACKTESTERS names a Python that has nautilus_trader and hftbacktest.
"""

import json
import os
import random
import subprocess
import time
from pathlib import Path

from bench import Row, Run
from gapless.local import Exchange

PEERS_SCRIPT = Path(__file__).with_name("_backtest_peers.py")
RESTING = 400
PRICE, CENT = 5_850_000, 100


def write_flow(path, count):
    """In the proportions of LOBSTER's hour of AAPL: half adds, 4% fills, 2% hidden trades, and deletes."""
    chance, orders, lines = random.Random(1), {}, []
    for index in range(1, count + 1):
        roll, direction = chance.random(), chance.choice((1, -1))
        if len(orders) < RESTING * (0.5 + chance.random()):
            event, ref = 1, index
            order = orders[ref] = (chance.randint(1, 200), PRICE - direction * CENT * chance.randint(1, 50), direction)
        elif roll < 0.04:
            event, ref, order = 5, 0, (chance.randint(1, 200), PRICE, direction)
        elif roll < 0.12:
            event, ref = 4, min(orders, key=lambda ref: (orders[ref][2] != direction, -direction * orders[ref][1]))
            order = orders.pop(ref)
        else:
            event, ref = 3, chance.choice(list(orders))
            order = orders.pop(ref)
        lines.append(f"{34_200 + index * 0.039:.9f},{event},{ref},{order[0]},{order[1]},{order[2]}\n")
    path.write_text("".join(lines))
    return path


def idle(exchange, replay):
    for _ in replay:
        pass


def calling_back(exchange, replay):
    seen = 0

    def on_event(event):
        nonlocal seen
        seen += 1

    for event in replay:
        on_event(event)
    if seen != replay.played:
        raise RuntimeError(f"the callback heard {seen} of {replay.played} events")


def reading_quotes(exchange, replay):
    for _ in replay:
        exchange.quotes("AAPL", 1)


def quoting(exchange, replay):
    """Keeps an order at the best bid and one at the best offer."""
    client, orders = exchange.client("ALICE", latency_s=0.0001), {}
    for _ in replay:
        for side, levels in zip(("buy", "sell"), exchange.quotes("AAPL", 1), strict=True):
            order = orders.get(side)
            if levels and (order is None or order.done):
                orders[side] = client.submit("AAPL", side, 100, levels[0][0])
            elif levels and order.status == "open" and order.price != levels[0][0]:
                client.submit_cancel(orders.pop(side))
    if not replay.fills:
        raise RuntimeError("the strategy got no fill")


def events_per_s(path, count, strategy):
    """By processor time, with the reading of the file."""
    exchange = Exchange(accounts=["ALICE"])
    began_s = time.process_time()
    replay = exchange.replay(path, "AAPL", progress=False)
    strategy(exchange, replay)
    elapsed_s = time.process_time() - began_s
    if replay.played != count or replay.skipped_volume:
        raise RuntimeError(f"{replay.played} of {count} events were played, and these skipped: {replay.skipped}")
    return count / elapsed_s, exchange.quotes("AAPL", 1)


def peer(python, name, path, quotes):
    told = subprocess.run(
        [python, "-I", PEERS_SCRIPT, name, path], stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    figures = json.loads(told.splitlines()[-1])
    if [round(price, 4) for price in figures.pop("best")] != [float(side[0][0]) for side in quotes]:
        raise RuntimeError(f"{name} ended with other best prices than {quotes}")
    return figures


def rows(run: Run):
    path = os.environ.get("BENCH_LOBSTER") or write_flow(run.directory / "flow.csv", 5_000 if run.quick else 200_000)
    count = len(Path(path).read_text().split())
    per_s, quotes = events_per_s(path, count, idle)
    yield Row("idle strategy", per_s, "events/s", at_least=1_000_000)
    with_callback = events_per_s(path, count, calling_back)[0]
    yield Row("a Python callback on each event", with_callback, "events/s")
    yield Row("reading the quotes on each event", events_per_s(path, count, reading_quotes)[0], "events/s")
    yield Row("quoting both sides", events_per_s(path, count, quoting)[0], "events/s")
    if python := os.environ.get("BENCH_BACKTESTERS"):
        nautilus, hft = (peer(python, name, path, quotes) for name in ("nautilus_trader", "hftbacktest"))
        yield Row("callback, against nautilus", with_callback, "events/s", "nautilus_trader", nautilus["python"], 2)
        yield Row("callback, against hftbacktest", with_callback, "events/s", "hftbacktest from Python", hft["python"])
        yield Row("idle, against hftbacktest", per_s, "events/s", "hftbacktest from Numba", hft["numba"])
