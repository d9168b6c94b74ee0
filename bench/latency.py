"""Round trips against the floors, and the start of the CLI."""

import contextlib
import os
import platform
import signal
import statistics
import subprocess
import sys
import time

from bench import Row, paced, plots, rig
from gapless.config.fields import split_address
from tests.exchange import GAPLESS, descendants

FASTEST = "colocated, memory, busy-poll"
BUCKET = "gapless_ack_seconds_bucket:"
SCRAPER = """
import sys, time, http.client
while True:
    connection = http.client.HTTPConnection(sys.argv[1])
    connection.request("GET", "/metrics")
    connection.getresponse().read()
    print(flush=True)
    time.sleep(1)
"""


def us(latencies, percent):
    return latencies.percentile_ns(percent) / 1000


@contextlib.contextmanager
def others_paused(exchange):
    others = set(descendants(exchange.pid("up"))) - {exchange.pid("engine")}
    try:
        for pid in others:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in others:
            os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def scraped(exchange):
    """From another process, since a thread would take the client's interpreter."""
    command = [sys.executable, "-c", SCRAPER, exchange.settings.gateway.metrics]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as scraper:
        try:
            if not scraper.stdout.readline():
                raise RuntimeError("the scraper failed")
            yield
        finally:
            scraper.terminate()


def inside_us(before, after, percent):
    """The upper bound of the gateway's histogram bucket that holds the percentile."""
    counts = {float(name.removeprefix(BUCKET)): after[name] - before[name] for name in after if name.startswith(BUCKET)}
    return min(bound for bound, count in counts.items() if count >= max(counts.values()) * percent / 100) * 1e6


def start_ms(command):
    def once():
        started_s = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return (time.perf_counter() - started_s) * 1000

    return statistics.median(once() for _ in range(3))


def fastest_rows(run, lines, count):
    lines["busy-poll echo"] = floor = paced.echo_round_trips(True, count)
    with rig.running(run, rig.fastest()) as exchange:

        async def work(load):
            before = rig.metrics(exchange, "gateway")
            plain = paced.order_round_trips(load, count)
            after = rig.metrics(exchange, "gateway")
            with others_paused(exchange):
                alone = paced.order_round_trips(load, count)
            await rig.caught_up(exchange)
            with scraped(exchange):
                return plain, alone, paced.order_round_trips(load, count), before, after

        plain, alone, watched, before, after = rig.under_load(exchange, work, connections=1)
    lines[FASTEST], lines["the same, other roles paused"] = plain, alone
    for percent, bound in ((50, 1.2), (99, 1.5), (99.9, None)):
        yield Row(f"{FASTEST}, p{percent}", us(plain, percent), "µs", "busy echo", us(floor, percent), at_most=bound)
    yield Row("the same, p50", us(plain, 50), "µs", *rig.parity(run, "parity_p50_us"), at_most=0.5)
    for percent, bound in ((50, 1.2), (99, 1.5), (99.99, 2)):
        paused = f"other roles paused, p{percent}"
        yield Row(paused, us(alone, percent), "µs", "busy echo", us(floor, percent), at_most=bound)
    for percent, bound in ((50, 2), (99, 10)):
        yield Row(f"inside the server, p{percent}, up to", inside_us(before, after, percent), "µs", at_most=bound)
    seconds, answers = (after[name] - before[name] for name in ("gapless_ack_seconds_sum", "gapless_ack_seconds_count"))
    yield Row("inside the server, mean", seconds / answers * 1e6, "µs")
    for percent in (99, 99.99):
        yield Row(f"a scrape a second, p{percent}", us(watched, percent), "µs", "no scrape", us(plain, percent))


def shared_memory_rows(run, lines, count):
    with rig.running(run, rig.fastest() | {"shared_memory": {"directory": "shm"}}) as exchange:

        async def work(load):
            plain = paced.order_round_trips(load, count)
            with others_paused(exchange):
                return plain, paced.order_round_trips(load, count)

        address = f"shm+poll:{exchange.path / 'shm'}:{split_address(exchange.settings.gateway.listen)[1]}"
        plain, alone = rig.under_load(exchange, work, connections=1, address=address)
    lines["shared memory, other roles paused"], floor_us = alone, us(lines["busy-poll echo"], 50)
    yield Row("shared memory, p50", us(plain, 50), "µs", *rig.parity(run, "parity_p50_us"), at_most=0.1)
    yield Row("shared memory, p99", us(plain, 99), "µs")
    yield Row("shared memory, other roles paused, p99", us(alone, 99), "µs", "busy echo's p50", floor_us, at_most=1)


def default_rows(run, lines, count):
    lines["blocking echo"] = echo = paced.echo_round_trips(False, count)
    sync = paced.sync_times(run.directory, count // 4)
    with rig.running(run, rig.DEFAULTS) as exchange:

        async def work(load):
            return paced.order_round_trips(load, count)

        lines["defaults: split, disk"] = ours = rig.under_load(exchange, work, connections=1)
        asking_ms = start_ms([*GAPLESS, "admin", exchange.path, "balances", "LG0001"])
    yield Row("floor: a blocking echo, p50", us(echo, 50), "µs")
    yield Row("floor: one fdatasync, p50", us(sync, 50), "µs")
    for percent, bound in ((50, 1.2), (99, None)):
        floor_us = us(sync, percent) + 2 * us(echo, percent)
        yield Row(f"defaults, p{percent}", us(ours, percent), "µs", "fdatasync + 2 echoes", floor_us, at_most=bound)
    python_ms = start_ms([sys.executable, "-c", "pass"])
    yield Row("gapless --help", start_ms([*GAPLESS, "--help"]), "ms", "Python's start", python_ms)
    yield Row("gapless admin balances", asking_ms, "ms", "Python's start", python_ms)


def rows(run):
    lines, count = {}, 1_000 if run.quick else 100_000
    yield from fastest_rows(run, lines, count)
    if (sys.platform, platform.machine()) == ("linux", "x86_64"):
        yield from shared_memory_rows(run, lines, count)
    yield from default_rows(run, lines, max(count // 10, 200))
    rarities = [10 ** (step / 4) for step in range(1, 17)]
    run.curves[plots.BY_PERCENTILE] = {
        name: [(rarity, us(latencies, 100 - 100 / rarity)) for rarity in rarities if rarity <= latencies.count]
        for name, latencies in lines.items()
    }
