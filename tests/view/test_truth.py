"""What the view says after a restart, a halt, a new listing, a new day and the loss of an engine."""

import signal
import struct

import pytest

from gapless.history.trades.store import Terms
from gapless.roles.view import payloads
from gapless.roles.view.candles import CandleStore, Run
from gapless_protocol import codes
from gapless_protocol.marketdata import kinds
from gapless_protocol.marketdata.candles import Interval
from gapless_protocol.view.recorder import BUST, DAY_NS, Clock
from tests.exchange import eventually
from tests.view.conftest import get, until
from tests.view.rig import REFERENCE, action, add, expect, feed, new_board, reply_of, trade

SECOND_NS = 10**9


def test_a_halted_venue_is_left_out_of_the_depth_but_its_trades_count():
    board, primary, ats = new_board("primary", "ats")
    feed(primary, add(1, 1, codes.SELL, 5, 200))
    feed(ats, add(1, 1, codes.SELL, 7, 100), trade(1, 3, 100), action(1, kinds.HALTED))
    board.select("S1")
    slot = board.snapshot("S1")
    assert (slot.asks, slot.left_out, slot.images.trade.volume) == (((200, 5, 1),), (("ats", "halted"),), 3)


def test_a_first_days_change_outlasts_a_cross_and_no_size_comes_before_the_lookup():
    board, books = new_board("primary", has_lookups=True)
    feed(books, trade(1, 1, 995_000), expect(1, 1_010_000), trade(1, 1, 1_010_000), add(1, 1, codes.BUY, 5, 100))
    board.select("S1")
    quote = payloads.quote(board.snapshot("S1"))
    assert (quote["pending"], quote["lot"], quote["volume"], quote["bids"]) == (True, None, None, [])
    reference = REFERENCE._replace(previous_close=0, reference_price=1_010_000)
    board.answer(board.take_due_lookups()[0], reply_of(books, "S1")._replace(reference=reference))
    assert payloads.quote(board.snapshot("S1"))["percent"] == "1.51"


def test_candles_go_by_the_trades_own_times_and_a_replay_adds_none_twice(tmp_path):
    clock, terms = Clock(), Terms("primary S", "S", "USD", 1, 1)
    clock.midnight_ns = 20_000 * DAY_NS
    clock.now_ns = clock.midnight_ns + 60 * SECOND_NS
    cells = [1, DAY_NS - SECOND_NS, 100, 1, 2, 6 * SECOND_NS, 105, 2, 3, 7 * SECOND_NS, 900, 4]
    for heard in (cells, [*cells, 4, BUST, 3, 4, 5, BUST, 2, 1]):
        store = CandleStore(tmp_path, 1 << 20)
        store.add([Run("DAY", terms, struct.pack(f"<{len(heard)}q", *heard))], clock)
        store.commit()
    midnight_s = clock.midnight_ns // SECOND_NS
    found = store.candles([terms.symbol], Interval(5), 0, 2**40)
    assert [(each.start_s - midnight_s, each.high, each.volume) for each in found] == [(-5, 100, 1), (5, 105, 1)]
    assert store.candles([terms.symbol], Interval(5), 0, midnight_s) == found[:1]


@pytest.mark.long
def test_a_restart_changes_no_figure_trade_or_bar(venues):
    def said():
        quote = until(venues.view, "/api/quotes/KEPT", volume=6, sources=["primary", "ats"])
        sales = [(sale["time"], sale["price"]) for sale in get(venues.view, "/api/trades/KEPT")["list"]]
        bars = [bar[1:] for bar in get(venues.view, "/api/bars/KEPT?seconds=86400")["bars"]]
        return quote["open"], quote["last"], sales, bars

    venues.list("KEPT")
    for volume, venue, lots, price in [(1, "ats", 1, "101"), (3, "primary", 2, "107"), (6, "ats", 3, "104")]:
        venues.cross(venue, "KEPT", lots, price)
        until(venues.view, "/api/quotes/KEPT", volume=volume)
    before = said()
    assert (before[:2], before[3]) == (("101.00", "104.00"), [["101.00", "107.00", "101.00", "104.00", 6]])
    venues.view.kill("view", signal.SIGTERM)
    venues.view.spawn("view")
    venues.view.wait_ready("view")
    assert said() == before


@pytest.mark.long
def test_a_symbol_that_is_listed_again_is_live_and_a_new_day_keeps_only_the_bars(venues):
    venues.list("AGAIN")
    venues.cross("primary", "AGAIN", 3, "100")
    eventually(lambda: get(venues.view, "/api/bars/AGAIN?venue=primary").get("bars"))
    api, instrument = venues.primary.api, {"symbol": "AGAIN", "base": "AGAIN", "quote": "USD"}
    api("DELETE", "/v1/instruments/AGAIN")
    api("POST", "/v1/instruments", instrument)
    venues.cross("primary", "AGAIN", 4, "102")
    until(venues.view, "/api/quotes/AGAIN?venue=primary", last="102.00", volume=4)
    eventually(lambda: get(venues.view, "/api/bars/AGAIN?venue=primary&seconds=86400")["bars"][-1][4] == "102.00")
    api("POST", "/v1/day/end")
    api("DELETE", "/v1/instruments/AGAIN")
    api("POST", "/v1/instruments", instrument | {"lot": "10"})
    api("POST", "/v1/day/start")
    venues.log_in()
    venues.cross("primary", "AGAIN", 2, "101")
    until(venues.view, "/api/quotes/AGAIN?venue=primary", lot="10", last="101.00", volume=2)
    assert [(sale["quantity"], sale["lot"]) for sale in get(venues.view, "/api/trades/AGAIN")["list"]] == [(2, "10")]
    assert get(venues.view, "/api/bars/AGAIN?venue=primary&seconds=86400")["bars"][0][5] == 2.7


@pytest.mark.long
def test_a_venue_whose_engine_is_frozen_is_stale(venues):
    venues.ats.kill("engine", signal.SIGSTOP)
    try:
        until(venues.view, "/api/quotes/AAPL", left_out={"ats": "stale"})
    finally:
        venues.ats.kill("engine", signal.SIGCONT)
    until(venues.view, "/api/quotes/AAPL", left_out={}, sources=["primary", "ats"])
