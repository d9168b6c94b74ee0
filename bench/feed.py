"""The public feed."""

import datetime
import importlib.util
import os
import random
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from hdrh.histogram import HdrHistogram

from bench import Row
from gapless.domain import changes
from gapless.domain.ledger import Ledger
from gapless.journal.disk import Directory
from gapless.roles.feed.addresses import reader_addresses
from gapless.roles.feed.market import Market, Progress
from gapless.roles.feed.mold_server import Sender
from gapless_protocol import mold
from gapless_protocol.codecs import mold as mold_layout
from gapless_protocol.marketdata import files
from tests import wire
from tests.exchange import GAPLESS, Exchange
from tests.feed.venue import Venue, mold_settings

DATE = datetime.datetime(2027, 1, 15)
STEPS = 40_000
REPEATS = 50
BURST_BYTES = 60_000
ROUNDS = 5


def best_rate(work, rounds=ROUNDS):
    """Items a second of CPU time, all threads counted. `work` returns how many it did."""
    rates = []
    for _ in range(rounds):
        started_s = time.process_time()
        rates.append(work() / (time.process_time() - started_s))
    return max(rates)


def trade(directory):
    """Random trading that leaves no order, so that its messages can be repeated."""
    venue = Venue(directory)
    venue.trade_at_random(STEPS, events=False)
    venue.change(changes.OrdersCanceled())
    return venue


def translation(venue, directory):
    """Reports into the ledger, ITCH, the store, the books and datagrams that are not sent."""
    reports = b"".join(venue.reports)

    def work():
        market, sender, at = Market(Directory(directory), Ledger(), Progress()), Sender(lambda datagram: None), 0
        market.on_messages = lambda store, blocks, count: sender.publish(store, blocks, count, 0)
        while at < len(reports):
            end, _ = mold.fit_blocks(reports, at, min(len(reports), at + BURST_BYTES), BURST_BYTES)
            market.translator.deliver(reports, at, end, market.ledger.seq + 1)
            market.translator.flush()
            at = end
        assert market.update_books().seq == market.store.count
        market.close()
        for path in market.store.paths:
            path.unlink()
        return market.ledger.seq

    return best_rate(work)


def builders(path):
    """Each reads the file and keeps its books, with no output."""

    def itch_book():
        import itch_book

        feed = itch_book.open(str(path), date=DATE.date())
        for _ in feed.batches(tables=("system_events",)):
            pass
        return feed.stats["messages"]

    def meatpy():
        from meatpy.itch50 import ITCH50MarketProcessor, ITCH50MessageReader

        processor = ITCH50MarketProcessor("AAPL", DATE)
        counted = zip(range(1, 20_001), ITCH50MessageReader().read_file(str(path)), strict=False)
        return max(number for number, message in counted if not processor.process_message(message))

    rates = {"gapless": best_rate(lambda: files.read_books(path).seq)}
    for peer, rounds in ((itch_book, ROUNDS), (meatpy, 1)):
        rates[peer.__name__] = best_rate(peer, rounds + 1) if importlib.util.find_spec(peer.__name__) else None
    return rates


def tail_rate(path, count):
    """Of the whole command, start-up included."""
    started_s = time.monotonic()
    printed = subprocess.check_output([*GAPLESS, "tail", path, "--count", str(count)])
    return printed.count(b"\n") / (time.monotonic() - started_s)


def ack_to_feed(directory, orders=500):
    """From an order's Accepted to its Add Order, both as the client reads them. One order at a time."""
    exchange = Exchange(directory, feed={"enabled": True, **mold_settings()}).up()
    delays_us = HdrHistogram(1, 60_000_000, 3)
    try:
        with ExitStack() as sockets:
            trader = exchange.trader("BENCH", USD=10**9)
            group = reader_addresses(exchange.settings).join_group(sockets)
            group.settimeout(10)
            for ref in range(1, orders + 1):
                time.sleep(random.uniform(0, exchange.settings.stream.drain_ms / 1000))  # at any point of the timer
                trader.send(wire.enter(ref, "B", 1, "1.00"))
                trader.payload()
                acknowledged_ns = time.perf_counter_ns()
                while mold_layout.header_count(group.recv(65_536), 0) == 0:
                    pass
                delays_us.record_value((time.perf_counter_ns() - acknowledged_ns) // 1000)
    finally:
        exchange.down()
    return {percent: delays_us.get_value_at_percentile(percent) for percent in (50, 99)}


def rows(run):
    """BENCH_ITCH_FILE may name an ITCH file for the book builders, in place of random trading."""
    venue, day = trade(run.directory), run.directory / "day.itch"
    day.write_bytes(venue.market.store.paths[0].read_bytes() * (2 if run.quick else REPEATS))
    rates = builders(Path(os.environ.get("BENCH_ITCH_FILE", day)))
    ours = rates.pop("gapless")
    for peer, rate in rates.items():
        against = peer if rate else f"{peer} is not installed (.[judges])"
        target = 2 if rate and peer == "itch_book" else None
        yield Row(f"books from ITCH, against {peer}", ours, "messages/s", against, rate, at_least=target)
    yield Row("gapless tail, as text", tail_rate(day, 20_000 if run.quick else 200_000), "messages/s")
    (run.directory / "again").mkdir()
    yield Row("reports into ITCH", translation(venue, run.directory / "again"), "reports/s")
    for percent, delay_us in ack_to_feed(run.directory / "exchange", 50 if run.quick else 500).items():
        yield Row(f"acknowledgement to feed, p{percent}", delay_us, "µs")
