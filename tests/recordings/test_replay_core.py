"""Recordings played into the engine's core."""

import gzip
import random
from collections import Counter
from datetime import date
from pathlib import Path

import pytest

from gapless.errors import Refusal
from gapless.recordings import reading
from gapless.recordings.requests import Requests, Verb
from gapless.recordings.steps import ADD, FILL, REDUCE, Listing, Step
from tests.feed.venue import BUY, CENT, PRICE, SELL, Venue

DATA = Path(__file__).parents[3] / "shared" / "data" / "lobster"
ROWS = "34200.25,1,7,100,500,1\n57599.9,6,-2,5000,1000100,-1\n"
AAPL = Listing(1, "AAPL", 4)


def read(path):
    return [step for run in reading.read(path, "AAPL", {"AAPL": AAPL}) for step in run]


class Player:
    def __init__(self):
        self.venue, self.requests, self.refs = Venue(), Requests(), {}

    def play(self, action, ref, shares, price=0, side=0):
        venue = self.venue
        for verb, order, _, buys, limit, size in self.requests.of(Step(AAPL, 0, action, ref, shares, price, side)):
            if verb is Verb.ENTER:
                self.refs[order] = venue.order(2, BUY if buys else SELL, size, limit)
            elif verb is Verb.TAKE:
                venue.order(3, SELL if buys else BUY, size, limit, immediate=True)
            elif live := venue.ledger.account(2).order(self.refs[order]):
                venue.cancel(2, live.key, live.done + size)

    def book(self):
        return sorted((price, shown) for side in self.venue.visible(1) for price, queue in side for _, shown in queue)


@pytest.mark.parametrize("seed", range(3))
def test_ordinary_orders_keep_the_recorded_book_and_count_the_volume_that_they_cannot_trade(seed):
    chance, player, orders, volume = random.Random(seed), Player(), {}, 0
    for ref in range(400):
        if len(orders) < chance.randint(1, 20):
            buys = chance.random() < 0.5
            price, shares = orders[ref] = PRICE + chance.randint(1, 3) * (-CENT if buys else CENT), chance.randint(1, 9)
            player.play(ADD, ref, shares, price, BUY if buys else SELL)
        else:
            price, left = orders.pop(ref := chance.choice(list(orders)))
            action, shares = chance.choice((FILL, REDUCE)), chance.randint(1, left)
            orders.update({ref: (price, left - shares)} if shares < left else {})
            volume += shares * (action == FILL)
            player.play(action, ref, shares)
        traded = player.venue.ledger.instrument(1).volume
        assert (player.book(), traded + player.requests.skipped_volume) == (sorted(orders.values()), volume)
    assert 0 < traded < volume


def test_an_order_that_crosses_in_an_auction_waits_for_the_cross():
    player = Player()
    player.play(ADD, 1, 30, PRICE, SELL)
    player.play(ADD, 2, 100, PRICE + CENT, BUY)
    for ref in (1, 2):
        player.play(REDUCE, ref, 30)
    assert (player.book(), player.venue.ledger.instrument(1).volume) == ([(PRICE + CENT, 70)], 0)


@pytest.mark.skipif(not DATA.exists(), reason="needs LOBSTER's sample of AAPL in ../shared/data")
def test_a_file_that_omits_deletes_is_refused_and_a_deep_one_is_not():
    def verbs(name):
        requests = Requests()
        return Counter(request.verb for step in read(DATA / name) for request in requests.of(step))

    assert verbs("AAPL_message_50.csv")[Verb.TAKE] == 4_055 - 24  # those are out of turn
    with pytest.raises(Refusal, match="more levels"):
        verbs("AAPL_message_1.csv")


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(ROWS.encode(), mtime=0),
        f"AAPL, June 2012\n\nTime,Type,Order ID,Size,Price,Direction\n{ROWS},,,,,\n".encode(),
        ROWS.replace("34200.25,1,7,100", "3.420025E+04,1.0e+00,7,1.000e+02").encode(),
        ROWS.replace("1,7,100,500,1", "1.0,7.0,100.0,500.0,1.0").encode(),
        f"0,1,2,3,4,5\n{ROWS}".encode(),
        (",0,1,2,3,4,5\n" + "".join(f"{index},{row}\n" for index, row in enumerate(ROWS.split()))).encode(),
        ROWS.replace("\n", ",null\r").rstrip().encode(),
        ROWS.replace(",", ";").replace(".", ",").encode("utf-8-sig"),
        b",time,event,id,price,size,side\n0,34200.25,1,7,500,100,1\n1,57599.9,6,-2,1000100,5000,-1\n",
    ],
)
def test_a_lobster_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert [(s.time_ns, s.kind, s.ref, s.shares, s.price_units, s.side) for s in read(tmp_path / "file")] == [
        (34200_250_000_000, "add", 7, 100, 500, "buy"),
        (57599_900_000_000, "cross", -2, 5000, 1000100, None),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"3420O.25,1,7,100,500,1\n", "line 1: the time is"),
        (ROWS.encode() + b"57600,1,9223372036854775808,1,1,1", "line 3: the order's number is"),
        (ROWS.encode() + b"57600,1,1,1,1,1\n" * 5_000 + b"57600,8,1,1,1,1", "line 5003: the event is"),
        (b"34,200;1;7;100;500;1\n", "line 1: the time is"),
        (b"t,e,o,price,n,d\n" + ROWS.encode(), "line 1: the header moves a column"),
        (gzip.compress(ROWS.encode(), mtime=0)[:-5], "gzip stream is damaged"),
    ],
)
def test_a_doubtful_lobster_file_is_refused(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(Refusal, match=cause):
        read(tmp_path / "file")


@pytest.mark.parametrize("seed", range(20))
def test_recordings_merge_by_time_and_then_in_their_order_however_they_are_cut(seed):
    chance = random.Random(seed)
    times = [sorted(chance.choices(range(9), k=chance.randint(0, 30))) for _ in range(3)]
    whole = [[Step(AAPL, time_ns, ADD, 0, 1, 1, BUY) for time_ns in each] for each in times]

    def runs(steps):
        while steps:
            count = chance.randint(0, 5)
            yield steps[:count]
            steps = steps[count:]

    merged = [step for run in reading.merged([runs(steps) for steps in whole]) for step in run]
    assert merged == sorted((step for steps in whole for step in steps), key=lambda step: step.time_ns)


@pytest.mark.parametrize(
    "name",
    ["AAPL_2012-06-21_34200000_37800000_message_50.csv", "06212012.NASDAQ_ITCH50.gz", "S062112-v50.txt", "x20120621"],
)
def test_a_file_s_name_gives_its_date(name):
    assert reading.date_of(Path(name)) == date(2012, 6, 21)
    assert reading.date_of(Path("AAPL_20700000_34200000_message.csv")) is None
