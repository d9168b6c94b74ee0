"""The engine's core alone.

Commands in, reports out, with balances, in CPU time. The peers keep a book and nothing else, and so does "the book
alone", which is given the mixed flow as they are.

`python -m bench.matching FILE` writes the mixed flow, for a peer that is timed elsewhere. Each line is
`ref,side,quantity,price`, where the side is B, S or X (a cancel), and what an order does not trade rests.
"""

import argparse
import importlib.util
import random
import time
from functools import cache, partial
from pathlib import Path

from librt.strings import BytesWriter

from bench import Row
from bench.rig import BOOK_PEERS
from gapless.domain import changes, commands, kinds, money
from gapless.domain.codecs import commands as layout
from gapless.domain.codecs import order_fields
from gapless.engine.slices import Slicer
from gapless.tools.loadgen.bare_book import BareBook
from gapless_protocol import codes
from gapless_protocol.text import BLANK_FIRM, BLANK_SYMBOL
from tests.engine import venue as rig

BATCH = 256
MIDDLE = 1_000_000
RESTING = 5_000
MIXED = 2_000_000  # operations in the mixed flow
BUY, SELL = codes.BUY, codes.SELL


class Core:
    """One funded account on an executor. Commands queue up until `run`."""

    def __init__(self):
        venue = rig.Venue()
        self.account = venue.trader(10**17, 10**17).number
        self.executor, self.ledger, self.now_ns = venue.executor, venue.ledger, venue.now_ns
        self.slicer = Slicer(self.executor)
        self.queued, self.ref = [], 0

    def order(self, side, quantity, price, tags=b"", life=codes.DAY, display=codes.VISIBLE, **where):
        self.ref += 1
        instrument, old_ref = where.get("instrument", 1), where.get("old_ref", 0)
        body = BytesWriter()
        if old_ref:
            layout.write_replace(body, old_ref)
        what = self.ref, instrument, side, quantity, price, where.get("pricing", kinds.LIMIT), life, display
        hold = money.to_int(self.ledger.instrument(1).lot_hold(side, price, 0))
        order_fields.write_order(body, *what, codes.AGENCY, codes.NO, codes.CONTINUOUS, (0, 0), hold, 0, 0, tags)
        self._queue(kinds.REPLACE if old_ref else kinds.ENTER, body)
        return self.ref

    def cancel(self, ref):
        body = BytesWriter()
        layout.write_resize(body, ref, 0, 0)
        self._queue(kinds.CANCEL, body)

    def mass_cancel(self):
        self.ref += 1
        body = BytesWriter()
        layout.write_control(body, self.ref, BLANK_FIRM, BLANK_SYMBOL, b"")
        self._queue(kinds.MASS_CANCEL, body)

    def change(self, change):
        self.queued.append(commands.change(change))

    def run(self):
        """Returns the CPU seconds that the queued commands took."""
        first = self.ledger.sources[rig.GATEWAY].last_number + 1
        batches = [
            commands.batch(rig.GATEWAY, first + at, b"".join(self.queued[at : at + BATCH]))
            for at in range(0, len(self.queued), BATCH)
        ]
        self.queued = []
        start = time.process_time()
        for batch in batches:
            self.executor.execute(batch, self.now_ns, 0)
        while not self.ledger.backlog.is_empty():
            self.run_slices()
        return time.process_time() - start

    def run_slices(self):
        for make in (self.slicer.cancel, self.slicer.match, self.slicer.roll_day):
            if command := make():
                number = self.ledger.engine_source.last_number + 1
                self.executor.execute(commands.batch(kinds.ENGINE_SOURCE, number, command), self.now_ns, 0)

    def rate(self):
        return len(self.queued) / self.run()

    def volume(self):
        return self.ledger.instrument(1).volume

    def expect_open(self, count):
        if self.executor.market.open_orders != count:
            raise RuntimeError(f"{self.executor.market.open_orders} orders are open, not {count}")

    def _queue(self, kind, body):
        out = BytesWriter()
        commands.begin(out, kind, self.account, layout.HEADER_SIZE + len(body))
        self.queued.append(out.getvalue() + body.getvalue())


@cache
def mixed_flow(count):
    """48% passive, 42% cancels and 10% marketable orders, as (ref, side, quantity, price), side 0 a cancel.

    Returns them and the volume that they trade.
    """
    rng, core, flow, refs = random.Random(1), Core(), [], []
    account = core.ledger.account(core.account)
    while len(flow) < count:
        roll, side = rng.random(), rng.choice((BUY, SELL))
        away = -1 if side == BUY else 1
        if roll < 0.48 or len(flow) < RESTING:
            wanted = side, 100, MIDDLE + away * rng.randint(1, 50)
            refs.append(core.order(*wanted))
            flow.append((core.ref, *wanted))
        elif roll < 0.58:
            wanted = side, 80 if account.orders.count > RESTING else 40, MIDDLE - away * 50
            flow.append((core.order(*wanted), *wanted))
        else:
            while account.order(ref := refs.pop(rng.randrange(len(refs)))) is None:
                pass
            core.cancel(ref)
            flow.append((ref, 0, 0, 0))
        core.run()
    return flow, core.volume()


def our_mix(flow, volume):
    core = Core()
    for ref, side, quantity, price in flow:
        core.order(side, quantity, price) if side else core.cancel(ref)
    rate = core.rate()
    if core.volume() != volume:
        raise RuntimeError(f"{core.volume()} lots traded, not {volume}")
    return rate


def book_mix(flow, volume):
    book = BareBook(Core().ledger.instrument(1), [cell for operation in flow for cell in operation])
    start = time.process_time()
    book.run()
    seconds = time.process_time() - start
    if book.volume != volume:
        raise RuntimeError(f"{book.volume} lots traded in the book alone, not {volume}")
    return len(flow) / seconds


def light_mix(flow):
    from lightmatchingengine.lightmatchingengine import LightMatchingEngine, Side

    engine, ids, sides = LightMatchingEngine(), {}, {BUY: Side.BUY, SELL: Side.SELL}
    start = time.process_time()
    for ref, side, quantity, price in flow:
        if side:
            ids[ref] = engine.add_order("AAPL", price, quantity, sides[side])[0].order_id
        else:
            engine.cancel_order(ids.pop(ref), "AAPL")
    return len(flow) / (time.process_time() - start)


def limit_order_book_mix(flow):
    from limit_order_book import LimitOrderBook

    book = LimitOrderBook()
    start = time.process_time()
    for ref, side, quantity, price in flow:
        book.limit(side == BUY, ref, quantity, price) if side else book.cancel(ref)
    return len(flow) / (time.process_time() - start)


INSTALLED_PEERS = {"lightmatchingengine": light_mix, "limit_order_book": limit_order_book_mix}
# Each is the resting order's fields, then the incoming order's.
ORDER_TYPES = {
    "limit": ({}, {}),
    "immediate or cancel": ({}, {"life": codes.IMMEDIATE}),
    "fill or kill": ({}, {"life": codes.IMMEDIATE, "tags": rig.at_least(100)}),
    "market": ({}, {"pricing": kinds.MARKET}),
    "post-only": ({"tags": rig.POST_ONLY}, {}),
    "hidden": ({"display": codes.HIDDEN}, {}),
    "iceberg in 4 parts": ({"tags": rig.iceberg(25)}, {}),
    "good till cancelled": ({"tags": rig.UNTIL_CANCELED}, {}),
    "good till time": ({"life": codes.UNTIL_TIME, "tags": rig.lifetime(60)}, {}),
    "self-trade prevented": ({}, {"tags": rig.self_trade("D")}),
}


def order_type(resting, incoming, count):
    core = Core()
    for _ in range(count // 2):
        core.order(SELL, 100, MIDDLE, **resting)
        core.order(BUY, 100, MIDDLE, **incoming)
    rate = core.rate()
    core.expect_open(0)
    return rate


def stop_cascade(count):
    """Each stop's trade triggers the next."""
    core = Core()
    for step in range(count // 2):
        core.order(SELL, 1, MIDDLE + step + 1)
        core.order(BUY, 1, 2 * MIDDLE, rig.stop(MIDDLE + step))
    core.order(SELL, 1, MIDDLE)
    core.order(BUY, 1, MIDDLE)
    rate = core.rate()
    core.expect_open(0)
    return rate


def replaces(count):
    core = Core()
    ref = core.order(BUY, 100, MIDDLE)
    for step in range(count):
        ref = core.order(BUY, 100, MIDDLE - step % 50, old_ref=ref)
    rate = core.rate()
    core.expect_open(1)
    return rate


def fill_and_cancel(count, prices=1, instruments=1, cancels_only=False):
    """Builds a book of bids, then cancels them in random order."""
    rng, core = random.Random(1), Core()
    for number in range(3, instruments + 1):
        core.change(changes.InstrumentSet(number, f"S{number}", rig.AAPL, rig.USD, 1, 1))
    core.run()
    refs = [core.order(BUY, 1, rng.randint(1, prices), instrument=rng.randint(1, instruments)) for _ in range(count)]
    entry_s = core.run()
    core.expect_open(count)
    rng.shuffle(refs)
    for ref in refs:
        core.cancel(ref)
    cancel_s = core.run()
    core.expect_open(0)
    return count / cancel_s if cancels_only else 2 * count / (entry_s + cancel_s)


def sweep_ms(levels):
    core = Core()
    for step in range(levels):
        core.order(SELL, 1, MIDDLE + step)
    core.run()
    core.order(BUY, levels, MIDDLE + levels)
    return _emptying_ms(core)


def cross_ms(count, prices):
    rng, core = random.Random(1), Core()
    core.change(changes.PhaseSet(1, "opening"))
    for _ in range(count // 2):
        core.order(BUY, 100, MIDDLE + rng.randrange(prices))
        core.order(SELL, 100, MIDDLE - rng.randrange(prices))
    core.run()
    core.expect_open(count)
    core.change(changes.PhaseSet(1, "trading"))
    return _emptying_ms(core)


def mass_cancel_ms(count):
    rng, core = random.Random(1), Core()
    for _ in range(count):
        core.order(BUY, 100, MIDDLE - rng.randrange(1_000))
    core.run()
    core.expect_open(count)
    core.mass_cancel()
    return _emptying_ms(core)


def _emptying_ms(core):
    seconds = core.run()
    core.expect_open(0)
    return seconds * 1_000


def mixed_rows(run):
    flow, volume = mixed_flow(10_000 if run.quick else MIXED)
    ours = {"mixed flow": our_mix(flow, volume), "the book alone": book_mix(flow, volume)}
    for what, rate in ours.items():
        yield Row(what, rate, "commands/s")
    for figure, (name, what, target) in BOOK_PEERS.items():
        if figure in run.peers:
            yield Row(f"{what}, against {name}", ours[what], "commands/s", name, run.peers[figure], at_least=target)
    for name, peer in INSTALLED_PEERS.items():
        if importlib.util.find_spec(name):
            yield Row(
                f"mixed flow, against {name}", ours["mixed flow"], "commands/s", name, peer(flow[: len(flow) // 10])
            )


def rows(run):
    yield from mixed_rows(run)
    count = 5_000 if run.quick else 100_000
    rates = {name: partial(order_type, *fields) for name, fields in ORDER_TYPES.items()} | {
        "stops in a cascade": stop_cascade,
        "replace": replaces,
        "a deep queue at one price": fill_and_cancel,
        "prices far apart": partial(fill_and_cancel, prices=codes.MAX_PRICE),
        "a cancel storm": partial(fill_and_cancel, prices=100, cancels_only=True),
        "5,000 instruments": partial(fill_and_cancel, prices=100, instruments=5_000),
    }
    for name, measure in rates.items():
        yield Row(name, measure(count), "commands/s")
    yield Row("a sweep of 1,000 levels", sweep_ms(1_000), "ms")
    yield Row(f"a cross of {count:,} orders at 1,000 prices", cross_ms(count, 500), "ms")
    yield Row(f"a cross of {count:,} orders at scattered prices", cross_ms(count, MIDDLE), "ms")
    yield Row(f"a mass cancel of {count:,} orders", mass_cancel_ms(count), "ms")


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.matching", description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    with parser.parse_args().file.open("w") as file:
        flow, volume = mixed_flow(MIXED)
        for ref, side, quantity, price in flow:
            file.write(f"{ref},{chr(side) if side else 'X'},{quantity},{price}\n")
    print(f"{len(flow)} operations, which trade {volume} lots")


if __name__ == "__main__":
    main()
