"""What the benchmarks of the order path share."""

import asyncio
import contextlib
import os
import shutil
import tempfile
import time
from pathlib import Path

import uvloop

from gapless.tools.demo.stage import scrape
from gapless.tools.loadgen.plan import Plan
from gapless.tools.loadgen.run import Run as Load
from tests.exchange import Exchange

# paritytrading/parity on a shared 2-core Linux machine over loopback; its throughput with 256 orders in flight.
PUBLISHED_PEERS = {"parity_orders_per_s": 57_000, "parity_p50_us": 26}
# Books that are timed elsewhere on bench.matching's flow: each one's name, the part of ours that stands against it,
# and our target as a multiple of it.
BOOK_PEERS = {
    "cpptrader_ops_per_s": ("CppTrader", "the book alone", 1),
    "liquibook_ops_per_s": ("liquibook", "mixed flow", 2),
    "parity_book_ops_per_s": ("Parity's book", "mixed flow", 2),
}
PEER_FIGURES = (*PUBLISHED_PEERS, *BOOK_PEERS)
DEFAULTS = {"feed": {"enabled": True}, "view": {"enabled": True}}
FOLLOWERS = ("archiver", "accounts", "feed")
CATCH_UP_TIMEOUT_S = 120


def parity(run, figure):
    """A row's `against` and `reference`."""
    if figure in run.peers:
        return "Parity", run.peers[figure]
    return "Parity (published, another run)", PUBLISHED_PEERS[figure]


def engine_core():
    """The last core is the server's, where the system lets a process choose."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    return max(cores) if len(cores) > 1 else -1


def colocated():
    """On a core of its own, since Linux tends to wake a client on the core that wrote to it."""
    return {"topology": "colocated", "engine": {"cpu": engine_core()}}


def fastest():
    return colocated() | {"ack": "memory", "busy_poll": True}


@contextlib.contextmanager
def off_core(core):
    if core < 0:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, before - {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextlib.contextmanager
def running(run, settings, before_start=None):
    """Feed and view are off unless the settings say otherwise."""
    engine = {"segment_kb": 65_536} | settings.get("engine", {})
    exchange = Exchange(Path(tempfile.mkdtemp(dir=run.directory)), **settings | {"engine": engine})
    try:
        if before_start:
            before_start(exchange)
        exchange.up()
        with off_core(exchange.settings.engine.cpu):
            yield exchange
    finally:
        exchange.down()
        shutil.rmtree(exchange.path)


def under_load(exchange, work, **plan):
    """Returns what `work(load)` does, once the books are filled. The balances must reconcile afterwards."""
    load = Load(exchange.home, Plan(timeout=120, **plan))

    async def session():
        async with load.connected():
            await load.prepare()
            outcome = await work(load)
            await load.settle()
        return outcome

    return uvloop.run(session())


def metrics(exchange, role):
    return scrape(getattr(exchange.settings, role).metrics)


async def caught_up(exchange):
    seq = metrics(exchange, "engine")["gapless_sequence"]
    async with asyncio.timeout(CATCH_UP_TIMEOUT_S):
        for role in FOLLOWERS if exchange.settings.feed.enabled else FOLLOWERS[:-1]:
            while metrics(exchange, role)["gapless_sequence"] < seq:
                await asyncio.sleep(0.02)


async def timed(exchange, load, **pace):
    """The load's figures. The clock stops only when every role has caught up."""
    await caught_up(exchange)
    started_s = time.monotonic()
    figures = await load.measure(Plan(**pace) if pace else None)
    await caught_up(exchange)
    if figures.rejected:
        raise RuntimeError(f"orders were rejected: {figures.rejections}")
    figures.orders_per_s *= figures.seconds / (time.monotonic() - started_s)
    return figures


def seconds(run):
    return 0.3 if run.quick else 3


def throughput(run, exchange, **plan):
    async def work(load):
        await timed(exchange, load, seconds=seconds(run) / 6)
        return await timed(exchange, load, seconds=seconds(run))

    return under_load(exchange, work, **plan)
