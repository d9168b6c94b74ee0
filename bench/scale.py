"""The order path over a long run, on a wide venue, and in a storm of logins. It reads Linux's /proc."""

import asyncio
import multiprocessing
import shutil
import signal
import subprocess
import time
from pathlib import Path

import uvloop

from bench import Row, echo, rig
from gapless.tools.loadgen.plan import Plan
from gapless.tools.loadgen.provision import OWN_ASSETS, own_symbols
from gapless.tools.loadgen.run import Run as Load

ROLES = ("gateway", "engine", "archiver", "accounts")
MEGABYTE = 1e6
FEW_CONNECTIONS = 16  # tells the cost of the data from that of a write for every four orders


def usage(exchange, role):
    """Memory that is no file's cache, page faults and collections, so far."""
    process = Path("/proc", str(exchange.pid(role)))
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    minor, _, major = (process / "stat").read_text().rpartition(")")[2].split()[7:10]
    return {
        "bytes": int(status["RssAnon"].split()[0]) * 1024,
        "faults": int(minor) + int(major),
        "collections": rig.metrics(exchange, role)["gapless_collections_total"],
    }


def usages(exchange):
    return {role: usage(exchange, role) for role in ROLES}


async def system_calls_per_order(exchange, load, role, orders):
    """Traced in a stretch of its own, since tracing slows the role. None if it may not be traced."""
    summary = exchange.path / "calls.txt"
    command = ["strace", "-f", "-c", "-U", "calls", "-o", summary, "-p", str(exchange.pid(role))]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        try:
            if " attached" not in tracer.stderr.readline():
                return None
            await load.measure(Plan(orders=orders))
        finally:
            tracer.send_signal(signal.SIGINT)
            tracer.communicate()
    return int(summary.read_text().split()[-2]) / orders


def long_run(run):
    orders = 20_000 if run.quick else 10_000_000
    with rig.running(run, {}) as exchange:

        async def work(load):
            await rig.timed(exchange, load, orders=orders // 2)  # long enough for each role's first checkpoint
            before = usages(exchange)
            await rig.timed(exchange, load, orders=orders)
            after, traced = usages(exchange), ROLES[:2] if shutil.which("strace") else ()
            calls = {role: await system_calls_per_order(exchange, load, role, orders // 20) for role in traced}
            return before, after, calls

        before, after, calls = rig.under_load(exchange, work)
    for role in ROLES:
        was, now, over = before[role], after[role], f"over {orders:,} orders"
        megabytes = now["bytes"] / MEGABYTE, "MB", "before", was["bytes"] / MEGABYTE
        yield Row(f"{role}, memory {over}", *megabytes, at_most=1.1)
        if role in ROLES[:2]:
            yield Row(f"{role}, collections {over}", now["collections"] - was["collections"], "", at_most=0)
            yield Row(f"{role}, page faults {over}", now["faults"] - was["faults"], "", at_most=0)
        if calls.get(role) is not None:
            yield Row(f"{role}, system calls, while traced", calls[role], "an order")


def list_instruments(exchange, count):
    """In gapless.toml they are listed in one batch."""
    base, quote = OWN_ASSETS
    with (exchange.path / "gapless.toml").open("a") as file:
        for name, decimals in OWN_ASSETS.items():
            file.write(f'[[assets]]\nname = "{name}"\ndecimals = {decimals}\n')
        for symbol in own_symbols(count):
            file.write(f'[[instruments]]\nsymbol = "{symbol}"\nbase = "{base}"\nquote = "{quote}"\n')


def wide_venue(run):
    connections, instruments, resting = (20, 50, 10_000) if run.quick else (1_000, 5_000, 1_000_000)
    with rig.running(run, {}, lambda exchange: list_instruments(exchange, instruments)) as exchange:
        small = rig.throughput(run, exchange).orders_per_s
        yield from login_storm(run, exchange, connections)
        crowded = rig.throughput(run, exchange, connections=connections).orders_per_s
        floor = echo.requests_per_s(run.directory, connections, rig.seconds(run))
        yield Row(f"{connections:,} connections", crowded, "orders/s", "an echo in C", floor, at_least=0.7)

        async def work(load):
            await rig.caught_up(exchange)
            full, open_orders = usages(exchange), rig.metrics(exchange, "engine")["gapless_open_orders"]
            return full, open_orders, await rig.timed(exchange, load, seconds=rig.seconds(run))

        empty = usages(exchange)
        plan = {"connections": connections, "instruments": instruments, "resting": resting}
        full, open_orders, figures = rig.under_load(exchange, work, **plan)
        few = rig.throughput(run, exchange, **plan | {"connections": FEW_CONNECTIONS})
    what = f"{connections:,} connections, {instruments:,} instruments, {resting:,} open"
    yield Row(what, figures.orders_per_s, "orders/s", "2, 1 and 5,000", small)
    what = f"the same on {FEW_CONNECTIONS} connections"
    yield Row(what, few.orders_per_s, "orders/s", "2, 1 and 5,000", small, at_least=0.6)
    for role in ROLES:
        grown = full[role]["bytes"] - empty[role]["bytes"]
        yield Row(f"{role}, memory for an open order", grown / open_orders, "bytes", at_most=400)


def log_in_crowd(home, count, pipe):
    """In a process of its own, so that the client that trades meanwhile keeps its interpreter."""
    crowd = Load(home, Plan(connections=count, prefix="ST", timeout=120))

    async def log_in():
        started_s = time.monotonic()
        async with crowd.connected():
            pipe.send(time.monotonic() - started_s)

    pipe.send("funded")
    pipe.recv()
    uvloop.run(log_in())


def login_storm(run, exchange, count):
    ours, theirs = multiprocessing.Pipe()
    crowd = multiprocessing.Process(target=log_in_crowd, args=(exchange.home, count, theirs), daemon=True)
    crowd.start()
    theirs.close()
    ours.recv()
    steady = {"rate": 2_000, "sleep": True}

    async def work(load):
        calm = await load.measure(Plan(seconds=rig.seconds(run) / 3, **steady))
        trading = asyncio.create_task(load.measure(Plan(seconds=600, **steady)))
        ours.send("go")
        storm_s = await asyncio.to_thread(ours.recv)
        load.stop()
        return calm, await trading, storm_s

    calm, stormy, storm_s = rig.under_load(exchange, work)
    crowd.join()
    yield Row(f"{count:,} logins at once, passwords known to the service", storm_s, "s")
    yield Row("others' round trip meanwhile, p99", stormy.latency_us["p99"], "µs", "before", calm.latency_us["p99"])


def rows(run):
    if Path("/proc/self/status").exists():
        yield from long_run(run)
        yield from wide_venue(run)
