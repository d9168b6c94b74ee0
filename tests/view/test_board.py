import random
import threading

import pytest
from msgspec.structs import astuple

from gapless_protocol import codes
from gapless_protocol.marketdata import kinds
from gapless_protocol.marketdata.books import Books
from gapless_protocol.view import history
from gapless_protocol.view.board import SELECTED_PRINTS
from tests.view.rig import REFERENCE, action, add, delete, expect, feed, flow, new_board, reply_of, trade


@pytest.mark.parametrize("seed", range(150))
def test_a_reply_delayed_by_any_amount_loses_no_tick_and_no_static_field(seed):
    """The view joins late, so the trades from before are in the reply alone. It may lag the venue at any point."""
    chance = random.Random(seed)
    messages = [action(1), *flow(seed, 400, auctions=True)]
    joined, asked, taken = sorted(chance.randint(1, 400) for _ in range(3))
    answered = chance.randint(asked, 401)
    end = chance.randint(max(taken, answered), 401)
    venue = Books()
    venue.start("DAY", 1)
    feed(venue, *messages[:taken])
    reply = reply_of(venue, "S1")
    feed(venue, *messages[taken:end])

    board, books = new_board("primary", has_lookups=True)
    books.load("DAY", b"".join(each for each in messages[:joined] if each[2:3] not in b"PI"), joined)
    feed(books, *messages[joined:asked])
    board.select("S1")
    (question,) = board.take_due_lookups()
    for seq in range(asked, end + 1):
        if seq == answered:
            board.answer(question, reply)
        feed(books, *messages[seq:end][:1])
        if chance.random() < 0.2:
            board.refresh()
    board.refresh()

    shown, truth = board.snapshot("S1", "primary"), reply_of(venue, "S1")
    assert shown.reference == REFERENCE
    assert astuple(shown.images.trade)[1:] == truth.trades
    assert astuple(shown.images.expected)[1:] == truth.auction
    assert shown.move.price == (truth.auction.price or truth.trades.last_price)
    assert [shown.bids, shown.asks] == [tuple(rung[:3] for rung in side) for side in (truth.bids, truth.asks)]
    assert shown.images.status.phase == truth.phase


@pytest.mark.parametrize("since", ["released", "selected again", "a new session"])
def test_a_late_reply_is_dropped(since):
    board, books = new_board("primary", has_lookups=True)
    board.select("S1")
    (question,) = board.take_due_lookups()
    reply = reply_of(books, "S1")
    if since == "a new session":
        books.start("NEXT", 1)
        feed(books, action(1))
    else:
        board.release("S1")
    if since == "selected again":
        board.select("S1")
    board.answer(question, reply)
    board.refresh()
    if since == "released":
        assert (board.snapshot("S1"), board.take_due_lookups()) == (None, [])
    else:
        assert (board.snapshot("S1").reply, len(board.take_due_lookups())) == (None, 1)


def test_a_repeated_lookup_does_not_put_an_old_expected_price_over_a_later_trade():
    board, primary, ats = new_board("primary", "ats", has_lookups=True)
    board.select("S1")
    feed(primary, action(1, kinds.QUOTING, b"CLOS"), expect(1, 71_000))
    feed(ats, trade(1, 5, 71_200))
    for question in board.take_due_lookups():
        board.answer(question, reply_of(board.sources[question.feed].books, "S1"))
    assert [(slot.shows, slot.move.price) for slot in board.slots["S1"].values()] == [
        ("expected", 71_000),
        ("traded", 71_200),
        ("traded", 71_200),
    ]


def test_a_misspelt_venue_is_refused():
    board, _ = new_board("primary")
    with pytest.raises(ValueError, match="allowed: primary, ats, consolidated"):
        board.snapshot("S1", "ATS")


def test_an_outside_feed_writes_the_consolidated_slot_until_it_is_stale():
    board, primary, outside = new_board("primary", "consolidated")
    board.select("S1")
    feed(primary, add(1, 1, codes.BUY, 5, 100))
    feed(outside, add(1, 1, codes.BUY, 7, 200))
    board.refresh()
    assert board.snapshot("S1").bids == ((200, 7, 1),)
    board.set_stale("consolidated", True)
    board.refresh()
    assert (board.snapshot("S1").bids, board.snapshot("S1").sources) == (((100, 5, 1),), ("primary",))


def test_trades_are_never_coalesced_and_the_last_to_arrive_is_the_last():
    board, primary, ats = new_board("primary", "ats")
    board.select("S1")
    for books, price in ((ats, 300), (primary, 400), (primary, 100), (ats, 200)):
        feed(books, trade(1, 10, price))
    board.refresh()
    sales, is_cut = history.prints(board, "S1", 0, 100)
    assert ([sale.price for sale in sales], is_cut) == ([300, 400, 100, 200], False)
    assert history.prints(board, "S1", sales[1].stamp, 100) == (sales[2:], False)
    assert (board.snapshot("S1").move.price, board.snapshot("S1").images.trade.volume) == (200, 40)
    assert [bar[3:] for bar in history.bars(board, "S1")] == [(300, 400, 100, 200, 40)]

    feed(primary, *[trade(1, 1, 100)] * 3 * SELECTED_PRINTS)
    kept, is_cut = history.prints(board, "S1", 0, 10 * SELECTED_PRINTS)
    assert is_cut
    assert SELECTED_PRINTS <= len(kept) <= 2 * SELECTED_PRINTS + 2


def test_another_thread_sees_only_whole_snapshots_that_never_change():
    board, books = new_board("primary")
    board.select("S1")
    seen, done = {}, threading.Event()

    def read():
        while not done.is_set():
            snapshot = board.snapshot("S1")
            seen.setdefault(id(snapshot), (snapshot, repr(snapshot)))

    reader = threading.Thread(target=read)
    reader.start()
    ref = 0
    while len(seen) < 10:
        ref += 2
        feed(books, delete(1, ref - 2), add(1, ref, codes.BUY, ref, 100))
        feed(books, delete(1, ref - 1), add(1, ref + 1, codes.SELL, ref, 200))
        board.refresh()
    done.set()
    reader.join()
    for snapshot, text in seen.values():
        assert repr(snapshot) == text
        assert [level[1] for level in snapshot.bids] == [level[1] for level in snapshot.asks]
    with pytest.raises(AttributeError):
        snapshot.stale = True
