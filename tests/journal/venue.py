"""The engine's core on a real journal, without processes."""

import hashlib
import random
import subprocess

from gapless.config import home
from gapless.domain import changes, commands, kinds
from gapless.engine import startup
from gapless.journal import checkpoints, maintenance, read_only
from gapless.journal.disk import Directory
from gapless.tools.audit.run import audit
from tests.exchange import GAPLESS
from tests.feed import venue as trading

ALICE, BOB = 2, 3
USD, AAPL = 1, 2


class Journaled(trading.Venue):
    """Opens the exchange at `path`, and first creates it if need be."""

    def __init__(
        self, path, seed=0, durable=False, funds=10**16, segment_bytes=16_384, now_ns=0, partition=0, **settings
    ):
        self.path = path
        if not (path / home.SETTINGS_FILE).exists():
            home.create(path, settings)
        self.disk = Directory(path / (f"partition-{partition}" if partition else "") / "journal")
        self.disk.create()
        self.random = random.Random(seed)
        self.market = None
        self.warnings = []
        self.now_ns = now_ns or 1_800_000_000 * 10**9 + seed * 10**12
        how = startup.Start(durable, segment_bytes, 10**9, self.now_ns, 0, "boot", self.random.randrange)
        how = how._replace(partition=partition, partitions=settings.get("partitions", 1))
        self.sequencer = startup.start(self.disk, how, lambda event, file: self.warnings.append(event))
        self.ledger, self.executor = self.sequencer.ledger, self.sequencer.executor
        if len(self.ledger.assets) == 0:
            self._list(funds)
            self.attach()

    def run(self, blocks):
        self.now_ns += 1_000
        number = self.ledger.engine_source.last_number + 1
        self.sequencer.submit(commands.batch(kinds.ENGINE_SOURCE, number, blocks), self.now_ns)
        self.sequencer.commit()

    def deposit(self, account, asset, amount):
        self.change(changes.Transfer(f"t{self.ledger.seq}", account, asset, amount))

    def total(self, account, asset):
        return self.ledger.account(account).balance(asset).total

    def checkpoint(self):
        maintenance.store_checkpoint(self.disk, self.ledger.seq, checkpoints.encode(self.ledger, b""))
        return self.paths("checkpoint")[-1]

    def stop(self):
        startup.stop(self.sequencer)
        self.sequencer.writer.file.close()
        return self

    def paths(self, suffix):
        return sorted(self.disk.root.glob(f"*.{suffix}"))

    def _list(self, funds):
        for number, name in enumerate(("USD", *trading.SYMBOLS), 1):
            self.change(changes.AssetSet(number, name, 4 if number == USD else 0))
        for number, name in enumerate(("ALICE", "BOB", "CAROL"), ALICE):
            self.change(changes.AccountSet(number, name, self_trade="decrement" if name == "CAROL" else "allow"))
            for asset in (1, 2, 3) if funds else ():
                self.deposit(number, asset, funds)
        self.change(trading.instrument(1), trading.instrument(2))


def gapless(*arguments):
    return subprocess.run([*GAPLESS, *map(str, arguments)], capture_output=True, text=True, timeout=150)


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x40
    path.write_bytes(data)


def contents(directory):
    found = [path for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock"]
    return {path.relative_to(directory): hashlib.sha256(path.read_bytes()).hexdigest() for path in found}


def audited(path, rematch=False):
    with read_only.reading(path / "journal") as disk:
        return audit(disk, rematch)


def trade_days(venue, days):
    """Returns the first report of each new day."""
    starts = []
    for _ in range(days):
        venue.next_day(f"SESSION{venue.ledger.day:03}")
        starts.append(venue.ledger.day_first_seq)
        for _ in range(2):
            venue.trade_at_random(150, events=False)
            venue.checkpoint()
    return starts
