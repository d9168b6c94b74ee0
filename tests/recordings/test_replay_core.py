"""Recordings played into the engine's core."""

import gzip
import random
from collections import Counter
from pathlib import Path

import pytest

from gapless.errors import Refusal
from gapless.recordings import lobster
from gapless.recordings.replay import Replay, Verb
from gapless.recordings.steps import Action, Step, read_lobster
from tests.feed.venue import BUY, CENT, PRICE, SELL, Venue

DATA = Path(__file__).parents[3] / "shared" / "data" / "lobster"
ROWS = "34200.25,1,7,100,500,1\n57599.9,6,-2,5000,1000100,-1\n"


class Player:
    def __init__(self):
        self.venue, self.replay, self.refs = Venue(), Replay(), {}

    def play(self, step):
        venue = self.venue
        for verb, order, shares in self.replay.play(step):
            if verb is Verb.ENTER:
                self.refs[order] = venue.order(2, BUY if order.buys else SELL, shares, order.price)
            elif verb is Verb.TAKE:
                venue.order(3, SELL if order.buys else BUY, shares, order.price, immediate=True)
            elif live := venue.ledger.account(2).order(self.refs[order]):
                venue.cancel(2, live.key, live.done + shares)

    def book(self):
        return sorted((price, shown) for side in self.venue.visible(1) for price, queue in side for _, shown in queue)


@pytest.mark.parametrize("seed", range(3))
def test_the_book_and_the_volume_are_the_recording_s_whichever_order_it_fills(seed):
    chance, player, orders, volume = random.Random(seed), Player(), {}, 0
    for ref in range(400):
        if len(orders) < chance.randint(1, 20):
            buys = chance.random() < 0.5
            price, shares = orders[ref] = PRICE + chance.randint(1, 3) * (-CENT if buys else CENT), chance.randint(1, 9)
            player.play(Step(0, Action.ADD, ref, shares, price, "AAPL", buys))
        else:
            price, left = orders.pop(ref := chance.choice(list(orders)))
            action, shares = chance.choice((Action.FILL, Action.REDUCE)), chance.randint(1, left)
            orders.update({ref: (price, left - shares)} if shares < left else {})
            volume += shares * (action is Action.FILL)
            player.play(Step(0, action, ref, shares))
        assert (player.book(), player.venue.ledger.instrument(1).volume) == (sorted(orders.values()), volume)


def test_an_order_that_crosses_in_an_auction_waits_for_the_cross():
    player = Player()
    player.play(Step(0, Action.ADD, 1, 30, PRICE, "AAPL", False))
    player.play(Step(0, Action.ADD, 2, 100, PRICE + CENT, "AAPL", True))
    for ref in (1, 2):
        player.play(Step(0, Action.REDUCE, ref, 30))
    assert (player.book(), player.venue.ledger.instrument(1).volume) == ([(PRICE + CENT, 70)], 0)


@pytest.mark.skipif(not DATA.exists(), reason="needs LOBSTER's sample of AAPL in ../shared/data")
def test_a_file_that_omits_deletes_is_refused_and_a_deep_one_is_not():
    def verbs(name):
        replay = Replay()
        return Counter(request.verb for step in read_lobster(DATA / name, "AAPL") for request in replay.play(step))

    assert verbs("AAPL_message_50.csv")[Verb.TAKE] == 4_055
    with pytest.raises(Refusal, match="more levels"):
        verbs("AAPL_message_1.csv")


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(ROWS.encode(), mtime=0),
        f"AAPL, June 2012\n\nTime,Type,Order ID,Size,Price,Direction\n{ROWS},,,,,\n".encode(),
        ROWS.replace("34200.25,1,7,100", "3.420025E+04,1.0e+00,7,1.000e+02").encode(),
        f"0,1,2,3,4,5\n{ROWS}".encode(),
        ROWS.replace(",", ";").replace(".", ",").encode("utf-8-sig"),
        b",time,event,id,price,size,side\n0,34200.25,1,7,500,100,1\n1,57599.9,6,-2,1000100,5000,-1\n",
    ],
)
def test_a_lobster_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert list(lobster.read(tmp_path / "file")) == [
        (34200_250_000_000, 1, 7, 100, 500, True),
        (57599_900_000_000, 6, -2, 5000, 1000100, False),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"3420O.25,1,7,100,500,1\n", "line 1: the time is"),
        (b"34,200;1;7;100;500;1\n", "line 1: the time is"),
        (b"t,e,o,price,n,d\n" + ROWS.encode(), "line 1: the header moves a column"),
        (gzip.compress(ROWS.encode(), mtime=0)[:-5], "gzip stream is damaged"),
    ],
)
def test_a_doubtful_lobster_file_is_refused(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(Refusal, match=cause):
        list(lobster.read(tmp_path / "file"))
