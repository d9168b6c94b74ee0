"""Recordings replayed in the library's exchange."""

import csv
import random
import struct
import threading
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from gapless.domain import snapshot
from gapless.local import Exchange, SandboxError, SkippedVolumeWarning
from gapless_protocol.client import RejectedError
from gapless_protocol.marketdata import files
from tests.feed.test_books import add, block, execute
from tests.feed.venue import Venue

DATA = Path(__file__).parents[3] / "shared" / "data" / "lobster"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="needs LOBSTER's sample of AAPL in ../shared/data")
EVENTS = {"add": 1, "reduce": 2, "delete": 3, "fill": 4, "hidden": 5, "cross": 6, "halt": 7}
HALTED, QUOTING, RESUMED = (f"halt 0 0 {price} sell" for price in ("-0.0001", "0", "0.0001"))


@pytest.fixture
def exchange():
    return Exchange(accounts=["ALICE", "BOB"])


@pytest.fixture
def recorded(tmp_path):
    def save(*rows, name="AAPL_2012-06-21_message.csv", start=34_200, gap=1):
        """Each row is like `add 7 100 99.50 buy`, a second after the one before."""
        lines = []
        for index, row in enumerate(rows):
            event, ref, shares, price, side = row.split()
            cells = (
                start + index * gap,
                EVENTS[event],
                ref,
                shares,
                int(Decimal(price) * 10_000),
                1 - 2 * (side != "buy"),
            )
            lines.append(",".join(map(str, cells)) + "\n")
        (tmp_path / name).write_text("".join(lines))
        return tmp_path / name

    return save


def volume(exchange, symbol="AAPL"):
    return int(exchange.admin("GET", f"/v1/instruments/{symbol}")["volume"])


def fills_of(exchange, path, *order, after=1, **options):
    """ALICE's filled shares after each later event, if she places the order after that many."""
    replay = exchange.replay(path)
    for _ in range(after):
        next(replay)
    placed = exchange.client("ALICE").place("AAPL", *order, **options)
    return [placed.filled for _ in replay]


@pytest.mark.parametrize(
    ("rows", "filled"),
    [
        (["add 2 50 100 buy", "fill 1 100 100 buy", "fill 2 20 100 buy"], [0, 0, 20]),
        (["add 2 50 100 buy", "delete 1 100 100 buy", "fill 2 50 100 buy"], [0, 0, 30]),
        (["add 2 50 100 buy", "fill 2 50 100 buy", "fill 1 100 100 buy"], [0, 0, 0]),  # the first is passed over
        (["delete 1 100 100 buy", "add 2 50 99 buy", "fill 2 10 99 buy"], [0, 0, 10]),
        (["hidden 0 5 100 buy", "delete 1 100 100 buy", "hidden 0 5 100 buy", "hidden 0 5 100.005 buy"], [0, 0, 5, 5]),
        (["delete 1 100 100 buy", "hidden 0 5 100 sell"], [0, 0]),
        (["delete 1 100 100 buy", "fill 9 5 100 buy", "fill 8 7 99.99 buy"], [0, 0, 7]),  # older than the file
        (["delete 1 100 100 buy", "add 2 12 100 sell"], [0, 12]),
        (["cross 0 500 100 buy", "cross 0 20 99 buy"], [0, 20]),
    ],
)
def test_an_order_is_filled_in_its_turn_and_no_sooner(exchange, recorded, rows, filled):
    assert fills_of(exchange, recorded("add 1 100 100 buy", *rows), "buy", 30, "100") == filled


def test_a_hidden_order_comes_after_a_recorded_one_and_an_iceberg_goes_to_the_back(exchange, recorded):
    path = recorded("add 1 1 90 buy", "hidden 0 5 100 buy", "hidden 0 5 99 buy")
    assert fills_of(exchange, path, "buy", 5, "100", hidden=True) == [0, 5]
    path = recorded("add 1 1 90 buy", "add 2 50 100 buy", "fill 2 25 100 buy")
    assert fills_of(exchange, path, "buy", 30, "100", show=10) == [0, 10]
    assert exchange.quotes("AAPL", 1)[0] == [(100, 25 + 10)]


def test_a_recorded_trade_triggers_a_stop_and_what_a_user_takes_stays_taken(exchange, recorded):
    path = recorded("add 1 100 101 sell", "hidden 0 5 100 buy", "reduce 1 10 101 sell", "fill 1 90 101 sell")
    assert fills_of(exchange, path, "buy", 60, "101", stop="100") == [60, 60, 60]
    assert (exchange.quotes("AAPL"), volume(exchange)) == (([], []), 5 + 60 + 90)


@pytest.mark.parametrize("resumes_first", [False, True])
def test_a_halt_shows_its_crossed_book_and_ends_in_the_recorded_cross(exchange, recorded, resumes_first):
    cross = ["reduce 1 40 100 sell", "reduce 2 40 102 buy", "cross 0 40 101 buy"]
    rest = [RESUMED, *cross] if resumes_first else [*cross, RESUMED]
    replay = exchange.replay(recorded("add 1 40 100 sell", HALTED, QUOTING, "add 2 40 102 buy", *rest))
    alice = exchange.client("ALICE")
    assert [next(replay).kind, next(replay).phase] == ["add", "halted"]
    with pytest.raises(RejectedError, match="halted"):
        alice.buy("AAPL", 1, "100")
    assert (next(replay).phase, next(replay).price) == ("reopening", 102)
    assert exchange.quotes("AAPL") == ([(102, 40)], [(100, 40)])
    order = alice.buy("AAPL", 10, "101.50")
    list(replay)
    assert (order.average_price, volume(exchange), replay.fills[0]["liquidity"]) == (101, 40, "cross")
    assert exchange.admin("GET", "/v1/instruments/AAPL")["phase"] == "trading"


def test_the_clock_is_the_recording_s_in_the_venue_s_zone(recorded):
    exchange, events = Exchange(accounts=["ALICE"], settings={"timezone": "America/New_York"}), []
    exchange.set_account("ALICE", max_rate=10)
    alice = exchange.client("ALICE", on_event=events.append)
    expiring = alice.buy("AAPL", 1, "50", expire_after_s=3)
    replay = exchange.replay(recorded(*[f"add {ref} 1 100 sell" for ref in range(5)]))
    first = next(replay)
    alice.buy("AAPL", 1, "100")
    assert first.time == exchange.now == events[-1].time == datetime(2012, 6, 21, 13, 30, tzinfo=UTC)
    assert [expiring.done for _ in replay] == [False, False, False, True]


def test_a_schedule_follows_the_recording_s_clock(recorded):
    exchange = Exchange(accounts=["ALICE"], settings={"schedule.trading": "09:30", "schedule.closed": "16:00"})
    replay = exchange.replay(recorded(*[f"add {ref} 1 100 sell" for ref in range(3)], start=30_000, gap=15_000))
    phases = [exchange.admin("GET", "/v1/instruments/AAPL")["phase"] for _ in replay]
    assert phases == ["closed", "trading", "closed"]


@pytest.mark.parametrize(
    ("latency", "filled"),
    [({}, 5), ({"latency_s": 0.9}, 5), ({"latency_s": 1}, 0), ({"latency_s": 0.5, "feed_latency_s": 0.6}, 0)],
)
def test_a_late_order_misses_what_it_saw(exchange, recorded, latency, filled):
    replay = exchange.replay(recorded("add 1 5 100 sell", "delete 1 5 100 sell", "add 2 5 101 sell", "add 3 1 9 buy"))
    next(replay)
    order = exchange.client("ALICE", **latency).submit("AAPL", "buy", 5, "100", time_in_force="ioc")
    assert (len(list(replay)), order.done, order.filled) == (3, True, filled)


def test_events_that_a_call_waits_past_are_kept_and_a_call_that_takes_no_time_plays_none(exchange, recorded):
    rows = [f"add {ref} 1 100 sell" for ref in range(6)]
    replay = exchange.replay(recorded(*rows))
    next(replay)
    exchange.advance(seconds=2.5)
    assert exchange.quotes("AAPL")[1] == [(100, 3)]
    assert (next(replay).ref, [event.ref for event in replay.meanwhile]) == (3, [1, 2])
    assert (next(replay).ref, replay.meanwhile) == (4, [])
    assert [volume(exchange) for _ in exchange.replay(recorded(*rows, gap=0))] == [0] * 6
    assert [event.ref for event in exchange.replay(recorded(*rows), every_s=2)] == [0, 2, 4, 5]


def test_files_are_merged_by_time_and_each_day_starts_with_empty_books(exchange, recorded):
    paths = [
        recorded("add 1 3 90 sell", name="AAPL_2012-06-22.csv"),
        recorded("add 1 1 100 buy", "add 2 1 100 buy", gap=2),
        recorded("add 1 2 30 buy", name="msft_2012-06-21.csv", start=34_201),
    ]
    seen = [(event.symbol, event.time.day, event.time.second) for event in exchange.replay(paths)]
    assert seen == [("AAPL", 21, 0), ("MSFT", 21, 1), ("AAPL", 21, 2), ("AAPL", 22, 0)]
    assert (exchange.quotes("AAPL"), exchange.quotes("MSFT")) == (([], [(90, 3)]), ([], []))


def test_results_count_fees_and_rebates_and_agree_with_the_balances(exchange, recorded, tmp_path):
    exchange.set_instrument("AAPL", maker_fee="-0.1%", taker_fee="0.2%")
    alice = exchange.client("ALICE")
    before = alice.balances()["USD"].total
    replay = exchange.replay(recorded("add 1 50 99 buy", "add 2 50 102.01 sell", "fill 1 10 99 buy", "add 3 9 101 buy"))
    alice.buy("AAPL", 10, "100")
    list(replay)
    assert [(row["time"].second, row["position"], row["profit"]) for row in replay.positions] == [
        (2, 10, 1 + 5.05),
        (3, 10, 1 + 15.05),
    ]
    alice.sell("AAPL", 10, None)
    fills = [(fill["side"], fill["quantity"], fill["price"], fill["fee"], fill["liquidity"]) for fill in replay.fills]
    assert fills == [("buy", 10, 100, -1, "maker"), ("sell", 9, 101, 1.818, "taker"), ("sell", 1, 99, 0.198, "taker")]
    assert replay.totals[0]["profit"] == float(alice.balances()["USD"].total - before) == 6.984
    assert replay.plot(tmp_path / "plot.html").data[2].y[-1] == 6.984
    exchange.bust(3)
    assert replay.totals[0]["position"] == 1
    assert replay.totals[0]["cash"] == float(alice.balances()["USD"].total - before)


def test_a_sample_shows_no_fill_that_came_after_it(exchange, recorded):
    alice = exchange.client("ALICE")
    replay = exchange.replay(recorded("add 1 50 100 sell", "add 2 50 99 buy", gap=10))
    next(replay)
    alice.buy("AAPL", 1, None)
    exchange.advance(seconds=4.5)
    alice.buy("AAPL", 2, None)
    list(replay)
    assert [(row["time"].second, row["position"]) for row in replay.positions] == [(0, 1), (5, 3), (10, 3)]


def test_on_event_hears_of_a_submitted_order_before_the_recording_goes_on(exchange, recorded):
    seconds = []
    alice = exchange.client("ALICE", on_event=lambda event: seconds.append(exchange.now.second))
    for _ in exchange.replay(recorded("add 1 5 100 sell", "add 2 5 100 sell")):
        alice.submit("AAPL", "buy", 1, "1")
    assert seconds == [0, 1]


def test_files_with_one_symbol_may_follow_each_other_but_not_overlap(exchange, recorded):
    first = recorded("add 1 5 100 sell", "fill 1 1 100 sell", name="AAPL_a.csv")
    later = recorded("fill 1 2 100 sell", "fill 1 1 100 sell", name="AAPL_b.csv", start=34_201)
    assert (len(list(exchange.replay([first, later]))), volume(exchange)) == (4, 4)
    with pytest.raises(SandboxError, match="both have AAPL"):
        list(exchange.replay([first, recorded("add 1 5 100 sell", "fill 1 1 100 sell", name="AAPL_copy.csv")]))


def test_an_order_recorded_between_two_of_the_venue_s_days_does_not_stay_for_ever(exchange, recorded):
    replay = exchange.replay(recorded("add 1 5 100 sell", "add 2 5 102 sell", "delete 1 5 100 sell", "add 3 5 101 buy"))
    exchange.end_day()
    next(replay)
    exchange.start_day()
    list(replay)
    assert (exchange.quotes("AAPL"), replay.skipped) == (([(101, 5)], [(102, 5)]), {"day_ended": 1})


@pytest.mark.parametrize("seed", range(4))
def test_the_exchange_s_own_feed_replays_to_the_same_books_and_volume(exchange, tmp_path, seed):
    venue = Venue(tmp_path, seed)
    venue.trade_at_random(600)
    replay = exchange.replay(venue.market.store.paths[0])
    assert {event.kind for event in replay} >= {"add", "fill", "phase"}
    for locate, symbol in enumerate(("AAPL", "MSFT"), 1):
        wanted = [[(Decimal(price) / 10_000, shares) for price, shares, _ in side] for side in venue.levels(locate)]
        assert list(exchange.quotes(symbol, 1_000)) == wanted
        assert (volume(exchange, symbol), replay.skipped) == (venue.ledger.instrument(locate).volume, {})


def test_itch_fills_on_either_side_of_a_hidden_trade_and_warns_of_a_trade_without_a_price(tmp_path):
    exchange = Exchange(accounts=["ALICE"], symbols=["S1"])
    hidden = block(b"P", struct.pack(">qcI8sIq", 0, b"B", 4, b"S1      ", 60_000, 1))
    (tmp_path / "day").write_bytes(add(1, b"B", 9, 50_000) + add(1, b"B", 9, 100, 2) + hidden + execute(7, 30))
    order = exchange.client("ALICE").sell("S1", 10, "6")
    with pytest.warns(SkippedVolumeWarning, match="30 recorded shares"):
        assert len(list(exchange.replay(tmp_path / "day", symbol="S1"))) == 3
    assert order.filled == 4


@pytest.mark.parametrize("seed", range(5))
def test_with_random_orders_of_users_the_reports_still_give_the_engine_s_state(exchange, recorded, seed):
    chance, rows, live = random.Random(seed), [], {}
    for ref in range(300):
        side = chance.choice(("buy", "sell"))
        price = 100 + chance.randint(1, 3) * (1 if side == "sell" else -1)
        if len(live) < chance.randint(1, 12):
            live[ref] = f"{price} {side}"
            rows.append(f"add {ref} 20 {live[ref]}")
        else:
            old, event = chance.choice(list(live)), chance.choice(("fill", "reduce", "delete", "hidden", "cross"))
            rows.append(f"{event} {old} {chance.randint(1, 25)} {live.pop(old) if event == 'delete' else live[old]}")
    exchange.set_instrument("AAPL", maker_fee="-0.01%", taker_fee="0.03%")
    clients = [exchange.client("ALICE"), exchange.client("BOB", latency_s=0.7)]
    before = clients[0].balances()
    replay, ledger = exchange.replay(recorded(*rows)), exchange._venue.ledger
    exchange._venue.sinks.append(follower := snapshot.load(snapshot.dump(ledger)))
    for _ in replay:
        options = chance.choice(({}, {}, {"show": 2}, {"hidden": True}, {"stop": 100}, {"expire_after_s": 2}))
        terms = chance.choice(("buy", "sell")), chance.randint(3, 9), chance.randint(97, 103)
        chance.choice(clients).submit("AAPL", *terms, **options)
        bids, asks = exchange.quotes("AAPL", 1)
        assert not (bids and asks and bids[0][0] >= asks[0][0])
    assert snapshot.dump(follower) == snapshot.dump(ledger)
    total, after = next(row for row in replay.totals if row["account"] == "ALICE"), clients[0].balances()
    assert (total["position"], total["cash"]) == tuple(float(after[a].total - before[a].total) for a in ("AAPL", "USD"))


def test_a_replay_starts_no_thread(exchange, recorded):
    before = set(threading.enumerate())
    assert len(list(exchange.replay(recorded("add 1 5 100 sell"), progress=True))) == 1
    assert set(threading.enumerate()) <= before


def test_what_cannot_be_replayed_is_refused_with_its_cause(exchange, recorded, tmp_path):
    good = recorded("add 1 5 100 sell")
    exchange.add_asset("EUR", 2)
    exchange.add_instrument("PENNY", "AAPL", "EUR", lot="1", tick="0.01")
    for paths, options, cause in [
        (tmp_path / "none.csv", {}, "is not a file"),
        ([], {}, "no file"),
        ([good, good], {}, "twice"),
        ([good, recorded("add 1 5 100 sell", name="MSFT.csv")], {}, "has no date"),
        (good, {"symbol": "GOOG"}, "'GOOG' is not listed"),
        (good, {"day": "1900-01-01"}, "the years"),
        (recorded(name="AAPL_empty.csv"), {}, "has no order"),
        (recorded("add 1 5 100 sell", "add 2 5 100 buy", name="AAPL_1.csv"), {}, "more levels"),
        (recorded("add 1 5 0.5049 sell", "fill 1 5 0.5049 sell", name="PENNY_2.csv"), {}, "finer tick"),
    ]:
        with pytest.raises(SandboxError, match=cause):
            list(exchange.replay(paths, **options))
    assert len(list(exchange.replay(good))) == 1
    with pytest.raises(SandboxError, match="REPLAY"):
        Exchange(accounts=["REPLAY"]).replay(good)


@needs_data
def test_an_hour_of_nasdaq_has_lobster_s_best_prices_and_all_its_volume(exchange):
    def rows(name):
        return csv.reader((DATA / f"AAPL_{name}.csv").read_text().splitlines())

    tops, agreed, traded = zip(rows("message_1"), rows("orderbook_1"), strict=True), Counter(), 0
    wanted = next(tops)
    for row, _ in zip(rows("message_50"), exchange.replay(DATA / "AAPL_message_50.csv"), strict=True):
        traded += int(row[3]) if row[1] in "45" else 0
        if wanted and row == wanted[0]:
            bids, asks = exchange.quotes("AAPL", 1)
            top = [str(cell) for price, shares in asks + bids for cell in (int(price * 10_000), shares)]
            agreed[top == wanted[1]] += 1
            wanted = next(tops, None)
    assert (agreed, volume(exchange)) == ({True: 25_541, False: 100}, traded)


@needs_data
def test_an_itch_day_with_crossed_books_ends_as_a_reader_of_the_feed_has_it():
    path, symbols = DATA.parent / "itch" / "ex20101224.TEST_ITCH_50", ["ALC", "BOB", "CHAR"]
    exchange, books = Exchange(symbols=symbols), files.read_books(path)
    with pytest.warns(SkippedVolumeWarning):
        assert {(event.symbol, event.time.day) for event in exchange.replay(path)} == {(each, 24) for each in symbols}
    for symbol in symbols:
        book = books.get(symbol)
        wanted = [[(Decimal(price) / 10_000, n) for price, n, _ in side.top(999)] for side in (book.bids, book.asks)]
        assert (list(exchange.quotes(symbol, 999)), volume(exchange, symbol)) == (wanted, book.trading.volume)


@needs_data
def test_a_strategy_has_the_same_fills_in_ten_runs():
    def fills():
        exchange = Exchange(accounts=["ALICE"])
        alice = exchange.client("ALICE", latency_s=0.001)
        replay = exchange.replay(DATA / "AAPL_message_50.csv", every_s=1)
        for _ in zip(range(60), replay, strict=False):
            alice.cancel_all()
            for side, levels in zip(("buy", "sell"), exchange.quotes("AAPL", 1), strict=True):
                alice.submit("AAPL", side, 100, levels[0][0])
        return replay.fills

    first = fills()
    assert len(first) > 10
    assert all(fills() == first for _ in range(9))
