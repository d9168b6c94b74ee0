"""Orders and cancels a second with 4,096 in flight, and latency against load."""

import shutil
from functools import partial

from bench import Row, plots, rig
from gapless.runtime.host import LOOPBACK_DATAGRAM_BYTES
from gapless.tools.demo.story import lose_datagrams
from tests.admin.test_door import certify
from tests.encrypted import encrypted
from tests.feed.test_books import DATA

LOBSTER = DATA / "lobster" / "AAPL_message_50.csv"
TLS = {"gateway": {"tls_certificate": "bench.pem", "tls_key": "bench.key"}}
LOAD_SHARES = (0.01, 0.1, 0.3, 0.6, 0.9)
UNIT = "orders/s"


def draw_against_load(run, exchange, name, top_rate):
    async def work(load):
        pace = {"seconds": rig.seconds(run) / 3}
        return [await load.measure(rig.Plan(rate=top_rate * share, **pace)) for share in LOAD_SHARES]

    steps = rig.under_load(exchange, work)
    for percentile in ("p50", "p99"):
        points = [(step.orders_per_s, step.latency_us[percentile]) for step in steps]
        run.curves.setdefault(plots.BY_LOAD, {})[f"{name}, {percentile}"] = points


def with_loss(run, exchange):
    async def work(load):
        await lose_datagrams(exchange.home, 0.05)
        figures = await rig.timed(exchange, load, seconds=rig.seconds(run))
        await lose_datagrams(exchange.home, 0)
        return figures

    return rig.under_load(exchange, work)


def rows(run):
    parity = rig.parity(run, "parity_orders_per_s")
    with rig.running(run, rig.fastest()) as exchange:
        figures = rig.throughput(run, exchange)
        wide = rig.throughput(run, exchange, instruments=1, wide=True, prefix="LW")
    yield Row("colocated, memory, busy-poll", figures.orders_per_s, UNIT, *parity, at_least=15)
    yield Row("the same, with 18 decimals", wide.orders_per_s, UNIT, "4 decimals", figures.orders_per_s, at_least=0.75)
    own_rate = figures.sent / figures.own_cpu_s
    yield Row("the load generator, by its CPU time", own_rate, UNIT, "that server", figures.orders_per_s, at_least=1)

    with rig.running(run, rig.colocated()) as exchange:
        figures = rig.throughput(run, exchange)
        draw_against_load(run, exchange, "colocated, disk", figures.orders_per_s)
    yield Row("colocated, disk", figures.orders_per_s, UNIT, *parity, at_least=35)
    yield Row("colocated, disk, p99", figures.latency_us["p99"] / 1000, "ms", at_most=5)

    with rig.running(run, rig.DEFAULTS) as exchange:
        mode, rate = exchange.settings.stream.mode, rig.throughput(run, exchange).orders_per_s
        yield Row(f"defaults ({mode}), every role keeping up", rate, UNIT, *parity, at_least=25)
        counts = rig.metrics(exchange, "engine")
        size = counts["gapless_journal_written_bytes_total"] / counts["gapless_commands_total"]
        yield Row("journal for each order or cancel", size, "bytes", at_most=100)
        yield Row("5% of the gateway's datagrams lost", with_loss(run, exchange).orders_per_s, UNIT, "defaults", rate)
        if LOBSTER.exists() and not run.quick:
            for connections, name in ((1, "on one connection"), (2, "taker and maker taking turns")):
                plan = {"lobster": str(LOBSTER), "connections": connections}
                figures = rig.under_load(exchange, partial(rig.timed, exchange), **plan)
                yield Row(f"an hour of AAPL, {name}", figures.orders_per_s, UNIT, "defaults", rate)
        draw_against_load(run, exchange, "defaults", rate)

    if mode == "multicast":
        with rig.running(run, rig.DEFAULTS | {"stream": {"mode": "unicast"}}) as exchange:
            yield Row("unicast", rig.throughput(run, exchange).orders_per_s, UNIT, "defaults", rate)
    with rig.running(run, encrypted(**rig.DEFAULTS, stream={"datagram_bytes": LOOPBACK_DATAGRAM_BYTES})) as exchange:
        yield Row("encrypted unicast", rig.throughput(run, exchange).orders_per_s, UNIT, "defaults", rate, at_least=0.8)
    with rig.running(run, encrypted(**rig.DEFAULTS)) as exchange:
        figures = rig.throughput(run, exchange)
        yield Row("encrypted unicast, Ethernet's datagrams", figures.orders_per_s, UNIT, "defaults", rate, at_least=0.8)
    if shutil.which("openssl"):
        with rig.running(run, rig.DEFAULTS | TLS, partial(certify, name="bench")) as exchange:
            yield Row("TLS", rig.throughput(run, exchange).orders_per_s, UNIT, "defaults", rate)
