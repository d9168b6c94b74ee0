"""Market data from a feed's books, which the test keeps level with the engine."""

import random
from decimal import Decimal

import pytest

from gapless.domain import snapshot
from gapless.ports.fix import market_data
from gapless.roles.feed.market import Market, Progress
from gapless_protocol import codes
from tests.fix.rig import SYMBOLS, Rig
from tests.fix.wire import book_and_trades, values
from tests.simulation.disk import Disk

BTC = SYMBOLS[1]
REQUEST = "262=m|263={kind}|264={depth}|267=3|269=0|269=1|269=2|146=1|55={symbol}|"


class Venue:
    def __init__(self):
        self.rig = Rig()
        self.trader, self.watcher = self.rig.client(), self.rig.client()
        for client in (self.trader, self.watcher):
            client.log_on()
        self.engine, self.data = self.rig.engines[0], self.rig.port.requests.market_data
        self.ledger = snapshot.load(snapshot.dump(self.engine.ledger))
        self.market = Market(Disk(random.Random(1)), self.ledger, Progress())
        self.market.translator.open_session(self.ledger.session, False)
        feed = self.data.feeds[0]
        feed.books = self.market.update_books()
        feed.books.observer, feed.is_live = feed, True

    def ask(self, kind=1, depth=0, symbol=BTC, fields=""):
        return self.watcher.ask("V", REQUEST.format(kind=kind, depth=depth, symbol=symbol) + fields) + self.publish()

    def publish(self):
        made = b"".join(self.engine.history[self.ledger.seq :])
        self.market.translator.deliver(made, 0, len(made), self.ledger.seq + 1)
        self.market.translator.flush()
        self.market.update_books()
        self.data.publish()
        self.rig.settle()
        return self.watcher.received()

    def best_levels(self, depth):
        sizes = {}
        for order in self.engine.ledger.account(self.trader.account).open_orders():
            level = "0" if order.side == codes.BUY else "1", Decimal(order.price) / 100
            sizes[level] = sizes.get(level, 0) + order.shown * Decimal("0.0005")
        best = sorted(level for level in sizes if level[0] == "0")[-depth:]
        best += sorted(level for level in sizes if level[0] == "1")[:depth]
        return {level: sizes[level] for level in best}


@pytest.mark.parametrize("depth", [2, 1_000])
def test_a_snapshot_and_its_updates_give_the_book_and_every_trade(depth):
    venue, rng, traded = Venue(), random.Random(depth), 0
    heard = venue.ask(depth=depth % 1_000)
    for number in range(120):
        side = rng.randint(1, 2)
        answers = venue.trader.order(
            number, side, f"0.00{rng.randint(1, 9)}", 96 + 2 * side + rng.randrange(7) / 2, symbol=BTC
        )
        traded += sum(Decimal(answer[32]) for answer in answers if answer.get(851) == "2")
        if rng.random() < 0.4:
            heard += venue.publish()
            assert book_and_trades(heard) == (venue.best_levels(depth), traded)
    assert traded > 0
    assert [message[35] for message in heard].count("W") == 1


def test_snapshots_alone_and_the_end_of_a_subscription():
    venue = Venue()
    venue.trader.order("a", 1, 1, 10, symbol=BTC)
    assert [values(each, "35 55 269 270 271") for each in venue.ask(kind=0)] == [f"35=W 55={BTC} 269=0 270=10 271=1"]
    assert not venue.data.topics
    venue.ask(fields="265=0")
    venue.trader.order("b", 1, 2, 10, symbol=BTC)
    assert [values(each, "35 271 346") for each in venue.publish()] == ["35=W 271=3 346=2"]
    assert venue.ask(kind=2) == []
    venue.trader.order("c", 1, 2, 10, symbol=BTC)
    assert venue.publish() == []
    venue.ask()
    venue.watcher.disconnect()
    assert not venue.data.topics


def test_one_account_cannot_multiply_the_work_for_a_symbol():
    venue, heard = Venue(), []
    for depth in range(1, market_data.MAX_PER_SYMBOL + 2):
        heard += venue.watcher.ask("V", f"262={depth}|263=1|264={depth}|267=1|269=2|146=1|55=AAPL")
    assert [values(each, "35 281") for each in heard] == ["35=Y 281=2"]
    assert len(venue.data.topics) == market_data.MAX_PER_SYMBOL
    assert venue.ask()[-1][55] == BTC
    fellow, request = venue.rig.client(venue.watcher.account), REQUEST.format(kind=1, depth=1, symbol="AAPL")
    fellow.log_on()
    assert values(*fellow.ask("V", request), "35 281") == "35=Y 281=2"
    assert venue.trader.ask("V", request) == []
    venue.watcher.disconnect()
    assert fellow.ask("V", request) == []


def test_refusals():
    venue = Venue()
    many = "|".join(["55=AAPL"] * (market_data.MAX_SUBSCRIPTIONS + 1))
    refusals = venue.ask(symbol="NOPE") + venue.ask(depth=1_001) + venue.ask(fields="266=N") + venue.ask(kind=2)
    refusals += venue.watcher.ask("V", "262=m|263=0|264=1|267=1|269=4|146=1|55=AAPL")
    refusals += venue.watcher.ask("V", f"262=m|263=0|264=1|267=1|269=0|146={market_data.MAX_SUBSCRIPTIONS + 1}|{many}")
    refusals += venue.ask()[1:] + venue.ask()
    venue.data.give_up(0)
    venue.rig.settle()
    reasons = [values(refusal, "35 281") for refusal in refusals + venue.watcher.received()]
    assert reasons == [
        "35=Y 281=0",
        "35=Y 281=5",
        "35=Y 281=7",
        "35=Y",
        "35=Y 281=8",
        "35=Y 281=2",
        "35=Y 281=1",
        "35=Y",
    ]
