"""Random roles are killed under load. KILL_ROUNDS sets the rounds, over all four set-ups together."""

import collections
import contextlib
import os
import random
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from gapless.errors import Refusal
from gapless_protocol import codes
from tests.exchange import eventually
from tests.feed.venue import mold_settings
from tests.journal.venue import audited
from tests.wire import LoginRejectedError, enter

ROUNDS = -(-int(os.environ.get("KILL_ROUNDS", "8")) // 4)
SEED = int(os.environ.get("KILL_SEED", "1"))
NAMES = ("ann", "ben", "cat")
BURST = 40
CASH, SHARES = 10**9, 10**8
USD, AAPL = 1, 2
PATIENCE_S = 90


class Trader:
    """After a disconnect it asks for the first message that it lacks, and sends its whole last burst again."""

    def __init__(self, exchange, name):
        self.exchange, self.name = exchange, name
        self.random = random.Random(f"{SEED}{name}")
        self.heard, self.accepted, self.burst = [], [], []
        self.sides = {}
        self.session = ""
        self.cash, self.shares = CASH * 10_000, SHARES

    def run(self, stop):
        while not stop.is_set() or len(self.accepted) < len(self.sides):
            try:
                with contextlib.closing(self.log_in()) as client:
                    self.trade(client, stop)
            except (OSError, LoginRejectedError, UnicodeError):
                assert not stop.is_set() or time.monotonic() < stop.deadline_s
                time.sleep(0.02)

    def log_in(self):
        client = self.exchange.login(self.name, session=self.session, sequence=len(self.heard) + 1)
        assert (client.session, client.sequence) == (self.session or client.session, len(self.heard) + 1)
        self.session = client.session
        return client

    def trade(self, client, stop):
        while True:
            client.send(*self.burst)
            while len(self.accepted) < len(self.sides):
                self.hear(client.read())
            if stop.is_set():
                return
            self.burst = [self.new_order() for _ in range(BURST)]

    def new_order(self):
        ref, pick = len(self.sides) + 1, self.random.randint
        self.sides[ref] = self.random.choice("BS")
        return enter(ref, self.sides[ref], pick(1, 9), pick(995, 1005) * 100)

    def hear(self, message):
        self.heard.append(message.raw)
        if message.kind == "A":
            self.accepted.append(message.ref)
        else:
            assert message.kind == "E"
            bought = message.quantity if ord(self.sides[message.ref]) == codes.BUY else -message.quantity
            self.shares += bought
            self.cash -= bought * message.price

    def check(self, ledger):
        with contextlib.closing(self.log_in()) as client:
            for message in client.drain():
                self.hear(message)
        assert self.accepted == list(self.sides)
        with contextlib.closing(self.exchange.login(self.name, session=self.session)) as client:
            assert [client.payload() for _ in self.heard] == self.heard
        account = ledger.account_names[self.name.upper()]
        assert (account.balance(USD).total, account.balance(AAPL).total) == (self.cash, self.shares)


def deposit_again_and_again(exchange, stop):
    """Each deposit is repeated under its id until it is confirmed. Returns how many there were."""
    count = 0
    while not stop.is_set():
        body = {"asset": "USD", "amount": "1", "id": secrets.token_hex(8)}
        eventually(lambda body=body: is_deposited(exchange, body), PATIENCE_S)
        count += 1
        time.sleep(0.01)
    return count


def is_deposited(exchange, body):
    with contextlib.suppress(Refusal, OSError):
        exchange.api("POST", "/v1/accounts/saver/deposits", body)
        return True
    return False


def processes_of(exchange):
    listing = [process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"])]
    return [words for words in listing if str(exchange.path) in words]


def kill_some(exchange, roles, chance):
    """The second victim may still be recovering from the first one's death."""
    victims = chance.choices(roles, k=chance.choice((1, 1, 2)))
    for victim in victims:
        time.sleep(chance.random() * 0.3)
        with contextlib.suppress(ProcessLookupError):
            exchange.kill(victim)
        if victim == "up":
            eventually(lambda: not processes_of(exchange))
            exchange.spawn("up")
    return victims


@pytest.mark.timeout(180 + 20 * ROUNDS)
@pytest.mark.parametrize("ack", ["disk", "memory"])
@pytest.mark.parametrize("topology", ["split", "colocated"])
@pytest.mark.long
def test_no_acknowledged_order_is_lost_or_doubled(make_exchange, topology, ack):
    small = {"engine": {"segment_kb": 256}, "archiver": {"checkpoint_reports": 5_000}}
    exchange = make_exchange(topology=topology, ack=ack, feed={"enabled": True, **mold_settings()}, **small).up()
    for name in NAMES:
        exchange.add_account(name, USD=CASH, AAPL=SHARES)
    exchange.add_account("saver")
    roles = ["up", "engine", "engine", "archiver", "accounts", "feed", *["gateway"] * 2 * (topology == "split")]
    traders, stop = [Trader(exchange, name) for name in NAMES], threading.Event()
    chance, kills = random.Random(f"{SEED}{topology}{ack}"), collections.Counter()
    with ThreadPoolExecutor(len(traders) + 1) as pool:
        work = [pool.submit(trader.run, stop) for trader in traders]
        work.append(pool.submit(deposit_again_and_again, exchange, stop))
        try:
            for _ in range(ROUNDS):
                kills.update(kill_some(exchange, roles, chance))
                for trader, trading in zip(traders, work, strict=False):
                    wanted = len(trader.accepted) + 3 * BURST
                    eventually(lambda t=trader, w=trading, n=wanted: w.done() or len(t.accepted) > n, PATIENCE_S)
                    assert not trading.done(), trading.exception()
        finally:
            stop.deadline_s = time.monotonic() + PATIENCE_S
            stop.set()
        *_, deposits = [each.result() for each in work]

    exchange.wait_ready(*set(roles) - {"up"})
    found = audited(exchange.path, rematch=True)
    for trader in traders:
        trader.check(found.ledger)
    assert found.ledger.last_order_id == sum(len(trader.accepted) for trader in traders)
    assert found.ledger.account_names["SAVER"].balance(USD).total == deposits * 10_000
    assert exchange.down() == [0]
    assert (processes_of(exchange), "Traceback" in exchange.log()) == ([], False)
    assert exchange.cli("audit").returncode == 0
    print(f"killed {dict(kills)}: {found.ledger.last_order_id} orders, {found.trades} trades, {deposits} deposits")
