"""The engine's core under random trading, with a feed's core behind it."""

import random
import socket
import weakref

from librt.strings import BytesWriter

from gapless.domain import changes, commands, kinds, money
from gapless.domain.codecs import commands as command_codec
from gapless.domain.codecs import order_fields
from gapless.domain.ledger import Ledger
from gapless.engine.executor import Executor
from gapless.engine.slices import Slicer
from gapless.journal.disk import Directory
from gapless.roles.feed.market import Market, Progress
from gapless_protocol import codes
from gapless_protocol.marketdata import files, messages
from tests.engine.venue import UNTIL_CANCELED, iceberg, stop
from tests.exchange import ONLY_LOOPBACK

SYMBOLS = ("AAPL", "MSFT")
ACCOUNTS = (2, 3, 4)
BUY, SELL = codes.BUY, codes.SELL
CENT = 100
PRICE = 100 * 100 * CENT


def free_address():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def mold_settings():
    """Where multicast could leave the machine, MoldUDP64 goes to one port of loopback instead."""
    return {} if ONLY_LOOPBACK else {"group": free_address()}


def instrument(number, **fields):
    return changes.InstrumentSet(number, SYMBOLS[number - 1], number + 1, 1, CENT, 1, **fields)


class Venue:
    def __init__(self, directory=None, seed=0):
        self.random = random.Random(seed)
        self.ledger = Ledger()
        self.executor = Executor(self.ledger)
        self.market = directory and Market(Directory(directory), Ledger(), Progress())
        if self.market:
            weakref.finalize(self, self.market.close)
        self.reports = []
        self.now_ns = 1_800_000_000 * 10**9
        self.change(changes.TermStarted(1, "TEST", session="SESSION001"))
        for number, name in enumerate(("USD", *SYMBOLS), 1):
            self.change(changes.AssetSet(number, name, 4 if number == 1 else 0))
        for number, name in enumerate(("FEES", "ALICE", "BOB", "CAROL"), 1):
            self.change(changes.AccountSet(number, name, self_trade="decrement" if number == 4 else "allow"))
            for asset in (1, 2, 3):
                self.change(changes.Transfer(f"{name}{asset}", number, asset, 10**16))
        self.change(instrument(1), instrument(2), changes.MemoSet("listed", ""))
        self.attach()

    def run(self, blocks):
        self.now_ns += 1_000
        first_seq = self.ledger.seq + 1
        batch = commands.batch(kinds.ENGINE_SOURCE, self.ledger.engine_source.last_number + 1, blocks)
        made = self.executor.execute(batch, self.now_ns, -20)
        self.reports.append(made)
        if self.market:
            self.market.translator.deliver(made, 0, len(made), first_seq)
            self.market.translator.flush()

    def change(self, *made):
        for change in made:
            self.run(commands.change(change))

    def attach(self):
        for account in ACCOUNTS:
            self._command(kinds.ATTACH, account, command_codec.write_attach, 0, 0)

    def next_day(self, session):
        self.change(changes.DayEnded(), changes.DayStarted(session))
        self.attach()

    def tick(self):
        slicer = Slicer(self.executor)
        slicer.begin_auction_round(self.now_ns)
        self.run(slicer.expire(self.now_ns) + slicer.tick() or commands.bare(kinds.MARK))

    def order(self, account, side, quantity, price, extra=b"", *, locate=1, hidden=False, immediate=False, old_ref=0):
        ref = self.ledger.account(account).last_ref + 1
        handling = codes.IMMEDIATE if immediate else codes.DAY, codes.HIDDEN if hidden else codes.VISIBLE
        markings = codes.AGENCY, codes.NO, codes.CONTINUOUS
        listed = self.ledger.instrument(locate)
        hold = listed.lot_hold(side, price, max(listed.maker_rate, listed.taker_rate))
        costs = money.to_int(hold), listed.maker_rate, listed.taker_rate

        def write(out):
            if old_ref:
                command_codec.write_replace(out, old_ref)
            what = ref, locate, side, quantity, price, kinds.LIMIT
            order_fields.write_order(out, *what, *handling, *markings, (0, 0), *costs, extra)

        self._command(kinds.REPLACE if old_ref else kinds.ENTER, account, write)
        return ref

    def cancel(self, account, ref, size=0):
        self._command(kinds.CANCEL, account, command_codec.write_resize, ref, size, 0)

    def trade_at_random(self, steps, events=True):
        pick, chance = self.random.choice, self.random.random
        for _ in range(steps):
            account, roll = pick(ACCOUNTS), chance()
            orders = self.ledger.account(account).open_orders()
            old = pick(orders) if orders and roll < max(0.3, len(orders) / 300) else None
            if old and chance() < 0.6:
                self.cancel(account, old.key, pick((0, 0, old.done + old.open // 2)))
            elif events and roll > 0.98:
                self._random_event()
            else:
                side = old.side if old else pick((BUY, BUY, SELL, codes.SELL_SHORT))
                price = PRICE + self.random.randint(-4, 14) * (-CENT if side == BUY else CENT)
                extra = pick((b"", b"", b"", UNTIL_CANCELED, iceberg(40), stop(price)))
                handling = {"hidden": not extra and chance() < 0.15, "immediate": not extra and chance() < 0.1}
                where = {"locate": old.instrument, "old_ref": old.key} if old else {"locate": pick((1, 2))}
                self.order(account, side, self.random.randint(1, 300), price, extra, **handling, **where)

    def visible(self, locate):
        """The engine's own queues, bids then asks: (price, [(id, shown), ...]), best first."""
        book = self.executor.market.book(locate)
        sides = []
        for side in (book.bids, book.asks):
            levels = []
            for level in sorted(side.heap, key=lambda level: level.key):
                queue, order = [], level.first
                while order is not None:
                    queue += [(order.id, order.shown)] if order.shown else []
                    order = order.behind
                levels += [(level.first.price, queue)] if queue else []
            sides.append(levels)
        return sides

    def levels(self, locate):
        return [
            [(price, sum(shown for _, shown in queue), len(queue)) for price, queue in side]
            for side in self.visible(locate)
        ]

    def agrees_with(self, books):
        found = [[book.bids.top(10**6), book.asks.top(10**6)] for book in map(books.get, SYMBOLS) if book]
        return books.anomalies == 0 and found == [self.levels(1), self.levels(2)]

    def published(self, since=0):
        runs = [blocks for _, blocks in files.read_blocks(self.market.store.paths[0])]
        return [messages.decode(blocks, at) for blocks in runs for at in messages.starts(blocks)][since:]

    def _random_event(self):
        pick, locate = self.random.choice, self.random.randint(1, 2)
        phase = pick(("trading", "trading", "trading", "opening", "closing", "reopening", "halted", "closed"))
        self.change(changes.PhaseSet(locate, phase))
        self.change(instrument(locate, providers=pick(((), (2,), (2, 3)))))
        self.change(changes.VenueSet(pick(("open",) * 8 + ("halted", "cancel-only"))))
        self.tick()

    def _command(self, kind, account, write, *values):
        body, out = BytesWriter(), BytesWriter()
        write(body, *values)
        commands.begin(out, kind, account, command_codec.HEADER_SIZE + len(body))
        self.run(out.getvalue() + body.getvalue())
