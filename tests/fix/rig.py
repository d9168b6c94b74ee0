"""Engines and a gateway with a FIX port, joined by queues that a test can hold back or lose."""

from collections import deque

from gapless.config.settings import GatewaySettings
from gapless.domain import changes, commands, keys, kinds, snapshot
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger, change_in, concerning
from gapless.engine.executor import Executor
from gapless.engine.slices import Slicer
from gapless.entry.connections import Connections
from gapless.entry.gateway import Gateway
from gapless.entry.partition import Partition
from gapless.entry.session import Ending
from gapless.ports.fix.port import FixPort
from gapless_protocol import mold
from tests.engine.venue import Transport
from tests.fix.wire import Initiator

SECOND_NS = 10**9
SYMBOLS = ("AAPL", "BTC-USD.LONGNAME")
USD, AAPL, BTC = 1, 2, 3
PAGE_REPORTS = 7


class Engine:
    def __init__(self, rig, index, count):
        self.rig, self.ledger, self.history = rig, Ledger(), []
        self.executor = Executor(self.ledger)
        self.slicer = Slicer(self.executor)
        self.batches = deque()
        self.pruned_seq = 0
        self.change(changes.TermStarted(1, "TEST", index, count, "SESSION001"))

    def change(self, change):
        answer = self.run_own(commands.change(change))
        assert not (answer[2] == kinds.CHANGED and isinstance(change_in(answer, 0), changes.Refused)), answer

    def run_own(self, command):
        return self.run(commands.batch(kinds.ENGINE_SOURCE, self.ledger.engine_source.last_number + 1, command))

    def run(self, batch):
        self.rig.now_ns += 1_000
        made, at = self.executor.execute(batch, self.rig.now_ns, 0), 0
        while at < len(made):
            self.history.append(made[at : (at := mold.block_end(made, at))])
        return made


class Shell:
    """Of the gateway, on one partition."""

    def __init__(self, rig, engine, source):
        self.rig, self.engine = rig, engine
        ledger = snapshot.load(snapshot.dump_venue(engine.ledger), partial=True)
        self.core = Partition(ledger, source, self, GatewaySettings(update_buffer=1024), lambda answer: None)
        self.calls = deque([lambda: None])

    def due_steps(self):
        steps = [self.call] if self.calls else []
        return steps + [self.deliver] * (self.core.ledger.seq < self.engine.ledger.seq)

    def call(self):
        self.calls.popleft()()
        self.flush()

    def deliver(self):
        seq = self.core.ledger.seq
        some = b"".join(self.engine.history[seq : seq + self.rig.burst])
        self.core.deliver(some, 0, len(some), seq + 1)
        self.flush()

    def flush(self):
        self.core.flush(self.rig.now_ns)
        self.send()

    def send(self):
        if batch := self.core.outbox.take():
            self.engine.batches.append(batch)

    def authenticate(self, session, password, admit, refuse):
        def answer():
            key = self.engine.ledger.key_names.get(session.username.upper())
            if key is None or password != "secret":
                refuse(Ending.DENIED, "wrong name or password")
                return
            ledgers = [engine.ledger for engine in self.rig.engines]
            admit([(ledger.position(), snapshot.dump_account(ledger.account(key.account))) for ledger in ledgers])

        self.calls.append(answer)

    def fetch_account_page(self, reader, stream, after_seq, last_seq):
        through_seq = min(after_seq + PAGE_REPORTS, last_seq)
        page = b"".join(self.engine.history[after_seq:through_seq])
        if after_seq < self.engine.pruned_seq:
            self.calls.append(reader.on_unreadable)
        else:
            self.calls.append(lambda: reader.on_page(concerning(stream, page, 0, len(page)), through_seq))

    def locate(self, reader, stream, session, message, then):
        seq, sent = self.core.ledger.day_first_seq, 0
        for report in self.engine.history[seq:]:
            kind, count = reports.header_kind(report, 0), 0
            if reports.header_stream(report, 0) == stream:
                is_counted = kinds.is_for_client(kind) or kinds.is_aside(kind)
                count = reports.numbered_count(report, 0) if kind == kinds.NUMBERED else is_counted
            if sent + count >= message - 2:
                break
            seq, sent = seq + 1, sent + count
        self.calls.append(lambda: then(seq, sent))

    def call_soon(self, work):
        self.calls.append(work)

    def send_soon(self):
        self.rig.sends[self] = None

    def log(self, event, peer, account, cause):
        self.rig.log.append(cause)


class Rig:
    """AAPL is on the first partition, and the long symbol on the last. Each call settles unless `is_stepping`."""

    def __init__(self, partitions=1, **fees):
        self.now_ns = 1_800_000_000 * SECOND_NS
        self.engines = [Engine(self, index, partitions) for index in range(partitions)]
        self.log, self.sends, self.shells, self.clients = [], {}, [], []
        self.source, self.burst, self.is_stepping = 1, 1_000, False
        self.change(changes.AccountSet(kinds.FEE_ACCOUNT, "FEES"))
        for number, (name, decimals) in enumerate((("USD", 6), ("AAPL", 0), ("BTC", 18)), 1):
            self.change(changes.AssetSet(number, name, decimals))
        self.engines[0].change(changes.InstrumentSet(1, SYMBOLS[0], AAPL, USD, 100, 1, **fees))
        number = len(self.engines[-1].ledger.instruments) + 1
        terms = {"code": "BTCUSD", "price_decimals": 2, "max_quantity": 10**9}
        self.engines[-1].change(changes.InstrumentSet(number, SYMBOLS[1], BTC, USD, 50, 5 * 10**14, **terms))
        self.restart_gateway()

    def change(self, change):
        for engine in self.engines:
            engine.change(change)
        self.settle()

    def account(self):
        number = len(self.engines[0].ledger.accounts) + 1
        self.change(changes.AccountSet(number, f"A{number}"))
        for asset, amount in ((USD, 10**16), (AAPL, 10**7), (BTC, 10**24)):
            self.engines[0].change(changes.Transfer(f"{number}-{asset}", number, asset, amount))
        return number

    def client(self, account=0, kind=None, **settings):
        """With a new key, and not connected."""
        account = account or self.account()
        number = self.engines[0].ledger.account(account).last_key + 1
        self.change(changes.KeySet(account, number, f"K{account}-{number}", "fix", **settings))
        self.clients.append((kind or Client)(self, f"K{account}-{number}", keys.route(account, number)))
        return self.clients[-1]

    def restart_gateway(self):
        """What it had yet to send is lost. What an engine had yet to run may come late."""
        self.source += 1
        self.sends.clear()
        self.shells = [Shell(self, engine, self.source) for engine in self.engines]
        partitions = [shell.core for shell in self.shells]
        self.gateway = Gateway(partitions)
        self.port = FixPort(Connections(self.gateway, partitions[0]), lambda: self.now_ns, lambda: None)
        for client in self.clients:
            client.on_lost()
        while any(partition.outbox.in_flight() for partition in partitions):
            self.due_steps()[0]()

    def next_day(self):
        self.change(changes.DayEnded())
        self.change(changes.DayStarted(f"SESSION{self.engines[0].ledger.day + 1:03}"))
        self.wait(3)

    def wait(self, seconds):
        for _ in range(round(seconds * 2)):
            self.tick(SECOND_NS // 2)
            self.settle()

    def tick(self, step_ns):
        self.now_ns += step_ns
        for engine in self.engines:
            if due := engine.slicer.expire(self.now_ns):
                engine.run_own(due)
        for shell in self.shells:
            shell.core.on_timer(self.now_ns)
            self.gateway.on_timer(self.now_ns)
            shell.flush()

    def due_steps(self):
        steps = [lambda shell=shell: (self.sends.pop(shell), shell.send()) for shell in self.sends]
        steps += [lambda each=each: each.run(each.batches.popleft()) for each in self.engines if each.batches]
        steps += [step for shell in self.shells for step in shell.due_steps()]
        return steps + [client.on_lost for client in self.clients if client.wire and client.wire.is_closing()]

    def settle(self):
        while not self.is_stepping and (steps := self.due_steps()):
            steps[0]()

    def reports(self, route):
        """Of a key, on every partition."""
        history = [report for engine in self.engines for report in engine.history]
        return [report for report in history if reports.header_stream(report, 0) == route]


class Client(Initiator):
    def __init__(self, rig, key, route):
        super().__init__(key, "secret")
        self.rig, self.route, self.account = rig, route, keys.account_in(route)
        self.wire = self.connection = None
        self.left = b""  # by a connection that has ended

    def connect(self):
        self.wire, self.left = Transport(), b""
        self.connection = self.rig.port.connect(self.wire, "client:1", self.rig.now_ns)

    def now_s(self):
        return self.rig.now_ns // SECOND_NS

    def write(self, data):
        if self.wire:
            self.connection.on_data(data, self.rig.now_ns)
            self.rig.shells[0].send()
        self.rig.settle()

    def read(self):
        if not self.wire:
            data, self.left = self.left, b""
            return data
        data, self.wire.unread = self.wire.unread, b""
        return data

    def on_lost(self):
        if self.wire:
            self.left, self.wire = self.wire.unread, None
            if self.connection in self.rig.port.connections.all:
                self.connection.on_closed()

    def disconnect(self):
        self.on_lost()
        self.rig.settle()
