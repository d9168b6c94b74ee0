"""One FIX session, beside Debian's QuickFIX with its file store and dictionary. The load generator drives both."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import uvloop

from bench import Row, paced, rig
from gapless.config.ports import on_free_ports
from tests.fix import quickfix

PLAN = {"fix": True, "connections": 1}
PEER = "QuickFIX"
PEER_SETTINGS = """
[DEFAULT]
ConnectionType=acceptor
SocketAcceptPort={port}
SocketNodelay=Y
StartTime=00:00:00
EndTime=00:00:00
FileStorePath={directory}/store
DataDictionary={dictionary}
[SESSION]
BeginString=FIX.4.4
SenderCompID=GAPLESS
TargetCompID={key}
"""


@contextlib.contextmanager
def peer_running(run, address, key):
    program = quickfix.compiled(Path(__file__).with_name("quickfix_acceptor.cpp"), run.directory, "-O2")
    settings, port = run.directory / "peer.cfg", address.rpartition(":")[2]
    settings.write_text(
        PEER_SETTINGS.format(port=port, directory=run.directory, dictionary=quickfix.DICTIONARY, key=key)
    )
    core = rig.engine_core()
    pin = (lambda: os.sched_setaffinity(0, {core})) if core >= 0 else None
    with subprocess.Popen([program, settings], stdin=subprocess.PIPE, stdout=subprocess.PIPE, preexec_fn=pin) as peer:
        if not peer.stdout.readline():
            raise RuntimeError("QuickFIX did not start")
        with rig.off_core(core):
            yield


def peer_figures(run, count):
    """Orders a second, and the latencies of paced orders. An idle exchange only makes the load's key."""
    address = on_free_ports({})["fix"]["listen"]
    with rig.running(run, {}) as exchange:
        load = rig.Load(exchange.home, rig.Plan(address=address, timeout=120, **PLAN))

    async def work():
        async with load.connected():
            await load.prepare()
            figures = await load.measure(rig.Plan(seconds=rig.seconds(run)))
            return figures.orders_per_s, paced.order_round_trips(load, count)

    with peer_running(run, address, next(iter(load.links.values())).key.name):
        return uvloop.run(work())


def rows(run):
    count, peer_rate, peer_p50 = 1_000 if run.quick else 30_000, None, None
    if absent := quickfix.why_absent():
        print(f"fix: QuickFIX is left out: it {absent}", file=sys.stderr)
    else:
        peer_rate, latencies = peer_figures(run, count)
        peer_p50 = latencies.percentile_ns(50) / 1000
    against = PEER if peer_rate else ""
    with rig.running(run, rig.DEFAULTS) as exchange:
        rate = rig.throughput(run, exchange, **PLAN).orders_per_s
    yield Row("defaults, every role keeping up", rate, "orders/s", against, peer_rate, at_least=peer_rate and 10)
    with rig.running(run, rig.fastest()) as exchange:

        async def work(load):
            return paced.order_round_trips(load, count)

        p50 = rig.under_load(exchange, work, **PLAN).percentile_ns(50) / 1000
    yield Row("colocated, memory, busy-poll, p50", p50, "µs", against, peer_p50, at_most=peer_p50 and 0.5)
