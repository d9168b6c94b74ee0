"""The library's venue, run a step at a time and checked after each."""

from collections import Counter
from datetime import UTC

from gapless.config.settings import GatewaySettings
from gapless.domain import changes, commands, kinds, limits, money, snapshot
from gapless.domain.ledger import Ledger, change_in
from gapless.engine.executor import Executor
from gapless.entry import in_flight
from gapless.local import venue as local
from gapless.local.engine import Engine
from gapless_protocol import codes, mold, soup
from gapless_protocol.appendage import amount_element, amount_in, elements
from tests import wire
from tests.wire import tag, units

USD, AAPL, MSFT = 1, 2, 3  # assets
GATEWAY = local.GATEWAY_SOURCE
SECOND_NS = 10**9
IOC = {"time_in_force": "3"}
UNTIL_CANCELED = tag(codes.TAG_UNTIL_CANCELED, "Y")
POST_ONLY = tag(codes.TAG_POST_ONLY, "P")
SUMMARIES = {
    "A": ("ref", "quantity"),
    "U": ("old_ref", "ref", "quantity"),
    "C": ("ref", "quantity", "reason"),
    "D": ("ref", "quantity"),
    "E": ("ref", "quantity", "price"),
    "J": ("ref", "reason"),
    "M": ("ref", "side", "quantity"),
    "Q": ("next_ref",),
    "S": ("code",),
}


def stop(price):
    return tag(codes.TAG_STOP_PRICE, units(price), 8)


def iceberg(shown):
    return tag(codes.TAG_MAX_FLOOR, shown, 4)


def at_least(quantity):
    return tag(codes.TAG_MIN_QUANTITY, quantity, 4)


def lifetime(seconds):
    return tag(codes.TAG_EXPIRE_TIME, seconds, 4)


def self_trade(letter):
    return tag(codes.TAG_SELF_TRADE, letter)


def for_amount(amount):
    return amount_element(codes.TAG_AMOUNT, amount)


def summary(message):
    """A message as a short tuple, such as ("C", ref, quantity, "U")."""
    names = SUMMARIES.get(message.kind, ("ref",))
    letters = () if message.kind == "J" else ("reason", "side", "code")
    return message.kind, *(chr(message[name]) if name in letters else message[name] for name in names)


def fee_of(executed):
    return amount_in(elements(executed.appendage), codes.TAG_FEE)


def tax_of(executed):
    return amount_in(elements(executed.appendage), codes.TAG_TAX)


class Transport:
    """What the gateway writes to."""

    def __init__(self):
        self.unread, self.closed = b"", False

    def write(self, data):
        self.unread += data

    def get_write_buffer_size(self):
        return 0

    def is_closing(self):
        return self.closed

    def close(self):
        self.closed = True

    abort = close

    def pause_reading(self):
        pass

    resume_reading = pause_reading


class Trader(Transport):
    """An account and its client."""

    def __init__(self, venue, number):
        super().__init__()
        self.venue, self.number, self.connection = venue, number, None

    def login(self, sequence=0):
        venue, self.closed, self.unread = self.venue, False, b""
        self.connection = venue.port.connect(self, "test", venue.now_ns)
        self.send(soup.login_request(str(self.number), "secret", "", sequence))
        return self

    def send(self, *packets):
        """Returns the summaries of all that is unread afterwards."""
        self.post(*packets)
        return self.events()

    def post(self, *packets):
        self.connection.on_data(b"".join(packets), self.venue.now_ns)
        self.venue.settle()

    def disconnect(self):
        self.connection.on_closed()
        self.venue.settle()

    def packets(self):
        data, self.unread, at, found = self.unread, b"", 0, []
        while at < len(data):
            end = mold.block_end(data, at)
            found.append((chr(data[at + 2]), data[at + 3 : end]))
            at = end
        return found

    def messages(self):
        return [wire.parse(payload) for kind, payload in self.packets() if kind == "S"]

    def events(self):
        return [summary(message) for message in self.messages()]

    def funds(self, asset=USD):
        balance = self.venue.ledger.account(self.number).balance(asset)
        return balance.total, balance.held

    def orders(self):
        return {order.key: order.open for order in self.venue.ledger.account(self.number).open_orders()}

    def configure(self, **controls):
        self.venue.change(changes.AccountSet(self.number, str(self.number), **controls))


class Venue:
    """While `paused`, commands wait before the engine. While `lagging`, reports wait before the gateway.

    Deferred work is finished before each call returns. While `stepping`, it waits for calls of `run_slices`.
    """

    def __init__(self, turn_reports=limits.TURN_REPORTS, lot=1, **instrument):
        self.lot = lot
        self.now_ns = 1_800_000_000 * SECOND_NS
        wiring = local.Venue(GatewaySettings(update_buffer=1024), UTC, self.now_ns, in_flight.RING)
        self.partition, self.gateway, self.port = wiring.partition, wiring.gateway, wiring.port
        self.recent, self.calls = wiring.recent, wiring.services.calls
        self.use(wiring.engine)
        self.folded, self.twin = Ledger(), None
        self.history, self.batches, self.undelivered = b"", [], b""
        self.paused = self.lagging = self.stepping = self.restarts_often = False
        self.turns, self.idle_slices = [], 0  # how many reports each batch gave; slices since one that gave several
        self.traders = []
        self.checks_gateway = True  # which makes it build every order
        version = limits.JOURNAL_VERSION
        self.change(changes.TermStarted(1, "TEST", session="SESSION001", version=version, turn_reports=turn_reports))
        self.change(changes.AccountSet(kinds.FEE_ACCOUNT, "FEES"))
        for number, name in enumerate(("USD", "AAPL", "MSFT"), 1):
            self.change(changes.AssetSet(number, name, 4 if number == USD else 0))
        self.configure(**instrument)
        self.change(changes.InstrumentSet(2, "MSFT", MSFT, USD, 100, 1))

    def configure(self, tick=1, **fields):
        self.change(changes.InstrumentSet(1, "AAPL", AAPL, USD, tick, self.lot, **fields))

    def trader(self, cash="1000000", shares=10_000, **controls):
        trader = Trader(self, len(self.ledger.accounts) + 1)
        self.traders.append(trader)
        trader.configure(**controls)
        for asset, amount in ((USD, units(cash)), (AAPL, shares), (MSFT, shares)):
            if amount:
                self.deposit(trader, asset, amount)
        return trader.login()

    def deposit(self, trader, asset, amount):
        self.change(changes.Transfer(str(self.ledger.seq), trader.number, asset, amount))

    def change(self, change):
        refusal = self.attempt(change)
        assert not refusal, refusal

    def attempt(self, change):
        """Returns the reason if the change is refused."""
        made = self.run_own(commands.change(change))
        answer = change_in(made, 0) if made[2] == kinds.CHANGED else None
        return answer.reason if isinstance(answer, changes.Refused) else ""

    def phase(self, phase, **fields):
        self.change(changes.PhaseSet(1, phase, **fields))

    def reference(self, price):
        self.change(changes.ReferenceSet(1, units(price)))

    def wait(self, seconds):
        self.now_ns += int(seconds * SECOND_NS)
        while due := self.slicer.expire(self.now_ns):
            self.run_own(due)
        self.slicer.begin_auction_round(self.now_ns)
        while ticks := self.slicer.tick():
            self.run_own(ticks)

    def has_deferred_work(self):
        return self.engine.has_deferred_work()

    def run_slices(self):
        for kind in local.SLICES:
            if command := self.engine.next_slice(kind):
                self._run(self.engine.own_batch(command))

    def use(self, engine):
        self.engine, self.executor, self.slicer = engine, engine.executor, engine.slicer
        self.ledger = self.recent.ledger = engine.ledger

    def restart(self):
        """As after a crash, or from a checkpoint."""
        self.use(Engine(snapshot.load(snapshot.dump(self.ledger))))

    def next_day(self):
        self.change(changes.DayEnded())
        self.change(changes.DayStarted(f"SESSION{self.ledger.day + 1:03}"))

    def instrument(self, symbol="AAPL"):
        return self.ledger.instrument_names[symbol]

    def resume(self):
        self.paused = self.lagging = self.stepping = False
        self.settle()

    def restore_twin(self):
        """From here on, an executor that starts from a snapshot must give the same bytes."""
        self.twin = Executor(snapshot.load(snapshot.dump(self.ledger)))

    def settle(self):
        while self.partition:
            self.partition.flush(self.now_ns)
            if batch := self.partition.outbox.take():
                self.batches.append(batch)
            if self.calls:
                self.calls.popleft()()
            elif self.undelivered and not self.lagging:
                self.deliver(len(self.undelivered))
            elif self.batches and not self.paused:
                self.run_batch()
            elif not self.stepping and self.has_deferred_work() and self.idle_slices < 100:
                if self.restarts_often:
                    self.restore_twin()
                self.idle_slices += 1
                self.run_slices()
            else:
                self.check()
                return

    def run_batch(self):
        self._run(self.batches.pop(0))

    def deliver(self, count):
        end = mold.fit_blocks(self.undelivered, 0, len(self.undelivered), count)[0]
        blocks, self.undelivered = self.undelivered[:end], self.undelivered[end:]
        self.partition.deliver(blocks, 0, end, self.partition.ledger.seq + 1)

    def check(self):
        totals = Counter()
        for account in self.ledger.all_accounts():
            needed = Counter()
            for order in account.open_orders():
                instrument = self.ledger.instrument(order.instrument)
                assert order.open > 0
                assert 0 <= order.shown <= order.open
                lots = 1 if order.holds_amount() else order.open
                needed[instrument.hold_asset(order.side)] += lots * money.to_int(order.lot_hold)
            assert {balance.key: balance.held for balance in account.holdings() if balance.held} == needed
            for balance in account.holdings():
                may_owe = (account.number, balance.key) in self.ledger.adjustments.debts
                assert may_owe or 0 <= balance.held <= balance.total + account.highest_credit(balance.key)
                totals[balance.key] += balance.total
        assert totals == Counter({asset.spec.asset: asset.supply for asset in self.ledger.assets})
        for book in self.executor.market.books:
            assert book.instrument.phase != kinds.TRADING or not book.is_crossed()
        assert snapshot.dump(self.folded) == snapshot.dump(self.ledger)
        if not self.batches and not self.undelivered:
            assert self.partition.outbox.in_flight() == 0
            for account in self.partition.young_orders.build_all().all_accounts() if self.checks_gateway else ():
                assert not any(balance.pending for balance in account.balances.entries())
                assert snapshot.dump_account(account) == snapshot.dump_account(self.ledger.account(account.number))

    def run_own(self, command):
        made = self._run(self.engine.own_batch(command))
        self.idle_slices = 0
        self.settle()
        return made

    def _run(self, batch):
        made = self.executor.execute(batch, self.now_ns, 0)
        assert self.twin is None or self.twin.execute(batch, self.now_ns, 0) == made
        self.turns.append(self.ledger.seq - self.folded.seq)
        self.idle_slices *= self.turns[-1] == 1
        self.recent.add(made, self.folded.seq + 1)
        self.folded.deliver(made, 0, len(made), self.folded.seq + 1)
        self.history += made
        if self.partition:
            self.undelivered += made
        return made
