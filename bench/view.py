"""The market view."""

import asyncio
import re
import statistics
import time

import aiohttp
import uvloop
from hdrh.histogram import HdrHistogram

from bench import Row
from gapless.config.home import SETTINGS_FILE
from gapless_protocol import mold
from gapless_protocol.marketdata.reader import RING_MESSAGES
from gapless_protocol.reorder import Reorderer
from tests import wire
from tests.exchange import Exchange
from tests.view import rig

SYMBOLS = 500
VIEWERS = 100
DATAGRAM_BYTES = 1452
REFRESH_MESSAGES = 50_000  # 50 ms of the feeds, at the target rate
STEP_S = 0.025
CHANGES_PER_STEP = 50
STOCK = '\n[[assets]]\nname = "{0}"\ndecimals = 0\n[[instruments]]\nsymbol = "{0}"\nbase = "{0}"\nquote = "USD"\n'
NAMES = [rig.symbol_of(locate) for locate in range(1, SYMBOLS + 1)]
PROBE = NAMES[0]
PROBE_BID = re.compile(rb'"symbol":"%b"[^}]*?"bid":"(\d+)\.00"' % PROBE.encode())


def datagrams(count):
    data, at, found = b"".join(rig.flow(1, count, SYMBOLS)), 0, []
    while at < len(data):
        end, messages = mold.fit_blocks(data, at, len(data), DATAGRAM_BYTES)
        found.append((data[at:end], messages))
        at = end
    return found


def into_slots(packets, selected):
    """Messages a second of CPU time: two venues' datagrams through the reorder rings, the books and the slots."""
    board, *venues = rig.new_board("primary", "ats", symbols=SYMBOLS)
    rings = [Reorderer(books, books.seq + 1, RING_MESSAGES) for books in venues]
    for symbol in selected:
        board.select(symbol)
    first_stamp = refreshed_stamp = board.clock.stamp
    started_s = time.process_time()
    for data, count in packets:
        for ring in rings:
            ring.offer(data, 0, len(data), ring.next_seq, count, 0)
        if board.clock.stamp - refreshed_stamp >= REFRESH_MESSAGES:
            refreshed_stamp = board.clock.stamp
            board.refresh()
    board.refresh()
    spent_s = time.process_time() - started_s
    assert board.clock.stamp - first_stamp == 2 * sum(count for _, count in packets)
    for symbol in selected:
        twice = tuple((price, 2 * shares, 2 * orders) for price, shares, orders in venues[0].get(symbol).bids.top())
        assert board.snapshot(symbol).bids == twice
    return (board.clock.stamp - first_stamp) / spent_s


class Trader:
    """Moves the one bid that it has in each symbol."""

    def __init__(self, exchange):
        self.client = exchange.trader("BENCH", USD=10**9)
        self.client.send(*(wire.enter(ref, "B", 1, "1", name) for ref, name in enumerate(NAMES, 1)))
        self.refs = dict(zip(NAMES, range(1, SYMBOLS + 1), strict=True))
        self.last_ref = SYMBOLS
        self.price = 1
        self.sent_ns = {}  # by price

    async def trade(self, seconds):
        for _ in range(round(seconds / STEP_S)):
            self.price += 1
            first = self.price * CHANGES_PER_STEP % SYMBOLS
            orders = []
            for name in dict.fromkeys([PROBE, *NAMES[first : first + CHANGES_PER_STEP]]):
                self.last_ref += 1
                orders.append(wire.replace(self.refs[name], self.last_ref, 1, str(self.price)))
                self.refs[name] = self.last_ref
            self.sent_ns[self.price] = time.perf_counter_ns()
            self.client.send(*orders)
            await asyncio.sleep(STEP_S)
            await asyncio.to_thread(self.client.socket.recv, 1 << 20)


async def watch(link, trader, delays_us, seen):
    """A change counts as shown when it, or a later one, arrives."""
    async for message in link:
        now_ns = time.perf_counter_ns()
        if found := PROBE_BID.search(message.data.encode()):
            for price in range(seen[link] + 1, int(found[1]) + 1):
                if price > 1:
                    delays_us.record_value((now_ns - trader.sent_ns[price]) // 1000)
            seen[link] = int(found[1])


async def until_shown(seen, price):
    async with asyncio.timeout(30):
        while min(seen.values()) < price:
            await asyncio.sleep(STEP_S)


async def serve_viewers(exchange, seconds):
    trader, url = Trader(exchange), f"http://{exchange.settings.view.listen}/api/stream"
    delays_us = HdrHistogram(1, 60_000_000, 3)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        seen = {await session.ws_connect(url): 0 for _ in range(VIEWERS)}
        for link, name in zip(seen, NAMES[1:], strict=False):
            await link.send_json({"rows": NAMES, "quotes": [name]})
        watchers = [asyncio.create_task(watch(link, trader, delays_us, seen)) for link in seen]
        await until_shown(seen, 1)
        await trader.trade(1)  # while the lookups are answered
        delays_us.reset()
        await trader.trade(seconds)
        await until_shown(seen, trader.price)
        slowest_us = delays_us.get_value_at_percentile(99)
        for watcher in watchers:
            watcher.cancel()
        await asyncio.gather(*(link.close() for link in seen))

        stalled = await session.ws_connect(url)
        await stalled.send_json({"rows": NAMES, "quotes": NAMES})  # and it never reads
        for _ in range(30):  # until the buffers on both sides are full
            frames = exchange.metric("view", "gapless_view_frames_total")
            await trader.trade(0.5)
            if exchange.metric("view", "gapless_view_frames_total") == frames:
                break
        before = exchange.metric("view", "process_resident_memory_bytes")
        await trader.trade(seconds / 2)
        assert exchange.metric("view", "gapless_view_viewers") == 1
        assert exchange.metric("view", "gapless_view_frames_total") <= frames + 1, "the viewer did not stall"
        return slowest_us / 1000, (exchange.metric("view", "process_resident_memory_bytes") - before) / 2**20


async def quote_ms(exchange, count=500):
    """The median, on one connection."""
    times_s = []
    async with aiohttp.ClientSession(f"http://{exchange.settings.view.listen}", raise_for_status=True) as session:
        for _ in range(count):
            started_s = time.perf_counter()
            async with session.get(f"/api/quotes/{PROBE}") as response:
                assert (await response.json())["bids"]
            times_s.append(time.perf_counter() - started_s)
    return statistics.median(times_s) * 1000


def rows(run):
    packets = datagrams(50_000 if run.quick else 500_000)
    for selected, who in (((), "nobody looking"), (NAMES, f"{SYMBOLS} symbols' slots refreshed every 50 ms")):
        rate = max(into_slots(packets, selected) for _ in range(3))
        yield Row(f"two feeds into the view, {who}", rate, "messages/s", at_least=1_000_000)
    exchange = Exchange(run.directory / "exchange", ack="memory", feed={"enabled": True}, view={"enabled": True})
    with (exchange.path / SETTINGS_FILE).open("a") as file:
        file.write("".join(map(STOCK.format, NAMES)))
    try:
        exchange.up().wait_ready("view")
        delay_ms, growth_mb = uvloop.run(serve_viewers(exchange, 1 if run.quick else 8))
        http_ms = uvloop.run(quote_ms(exchange))
    finally:
        exchange.down()
    yield Row(f"order to viewer, {SYMBOLS} symbols and {VIEWERS} viewers, p99", delay_ms, "ms", at_most=100)
    yield Row("the view's memory growth with a stalled viewer", growth_mb, "MB", at_most=2)
    yield Row("a quote over HTTP, p50", http_ms, "ms")
