"""The store of trades against a plain list of them."""

import itertools
import random
from datetime import UTC, datetime

import pytest
from librt.strings import BytesWriter

from gapless.history.trades import packing, queries, store
from gapless.history.trades.store import Store, Terms
from gapless_protocol.marketdata.candles import DAY_S, DECIMALS, HOUR_S, MONTH_S, WEEK_S, Candle, Interval, Trade

CENT, SHARE = 10 ** (DECIMALS - 2), 10**DECIMALS
TERMS = Terms("AAPL", "AAPL", "USD", CENT, SHARE)
START_S = int(datetime(2030, 1, 30, 23, 58, tzinfo=UTC).timestamp())
NS = 10**9


@pytest.fixture
def kept(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "RUN_BYTES", 5 * packing.SIZE)
    opened = Store(tmp_path / "trades.db", 1 << 30)
    yield opened
    opened.close()


def add(kept, rows, terms=TERMS):
    """A row is id, time, price, lots, taker and whether the buyer was maker."""
    out = BytesWriter()
    for row in rows:
        packing.pack(out, *row)
    kept.add([(terms, out.getvalue())])


def flow(seed, count):
    chance, rows, time_ns = random.Random(seed), [], START_S * NS
    while len(rows) < count:
        time_ns += chance.choice([1, 1, NS // 3, 50 * NS, HOUR_S * NS, 2 * DAY_S * NS]) * chance.randint(0, 2)
        taker, is_sell = len(rows), chance.random() < 0.5
        for price in sorted(chance.choices([99, 100, 1_999_999_999], k=chance.choice([1, 1, 2, 13]))):
            rows.append((3 * len(rows) + 1, time_ns, price, chance.choice([1, 7, 1_999_999_999]), taker, is_sell))
    return rows


def candle_of(start_s, rows):
    prices, bought = [row[2] * CENT for row in rows], [row for row in rows if not row[5]]
    sums = [
        total
        for some in (rows, bought)
        for total in (sum(row[3] for row in some) * SHARE, sum(row[2] * row[3] for row in some) * CENT * SHARE)
    ]
    return Candle(start_s, prices[0], max(prices), min(prices), prices[-1], *sums, len(rows), rows[0][0], rows[-1][0])


def trades_of(rows, aggregate):
    groups = [list(same) for _, same in itertools.groupby(rows, lambda row: (*row[1:3], row[4]) if aggregate else row)]
    return [
        Trade(one[0][0], one[-1][0], one[0][1], one[0][2] * CENT, sum(row[3] for row in one) * SHARE, one[0][5])
        for one in groups
    ]


def assert_holds(kept, rows):
    for width_s, zone_s in itertools.product((1, 180, 4 * HOUR_S, 3 * DAY_S, WEEK_S, MONTH_S), (0, 20_700, -HOUR_S)):
        interval = Interval(width_s, zone_s)
        groups = itertools.groupby(rows, lambda row, interval=interval: interval.start(row[1] // NS))
        assert queries.candles(kept, "AAPL", interval, 0, 2**33) == [candle_of(at, list(some)) for at, some in groups]
    for middle in rows[:: len(rows) // 5]:
        minute_s = middle[1] // NS // 60 * 60
        later = [row for row in rows if row[1] >= minute_s * NS]
        assert queries.summary(kept, "AAPL", minute_s) == candle_of(minute_s, later)
        for aggregate, limit in itertools.product((False, True), (1, 4, 1_000)):
            for asked, wanted in (
                ({}, trades_of(rows, aggregate)[-limit:]),
                ({"from_id": middle[0]}, trades_of([row for row in rows if row[0] >= middle[0]], aggregate)[:limit]),
                ({"start_ns": middle[1]}, trades_of([row for row in rows if row[1] >= middle[1]], aggregate)[:limit]),
                ({"end_ns": middle[1]}, trades_of([row for row in rows if row[1] <= middle[1]], aggregate)[-limit:]),
            ):
                assert queries.trades(kept, "AAPL", limit, aggregate=aggregate, **asked) == wanted, asked


@pytest.mark.parametrize("seed", range(2))
def test_it_equals_the_list_through_busts_a_rewind_and_a_restart(kept, tmp_path, seed):
    rows = flow(seed, 120)
    for at in range(0, len(rows), 17):
        add(kept, rows[at : at + 17])
        kept.sum_candles()
    assert_holds(kept, rows)
    for row in random.Random(seed).sample(rows, 30):
        kept.bust("AAPL", row[0], START_S * NS + 5)
        rows.remove(row)
    assert not kept.rewind(START_S * NS)
    assert kept.rewind(rows[70][1])
    kept.commit("here")
    add(kept, [(10**6, rows[-1][1], 5, 5, 0, False)])
    kept.close()
    again = Store(tmp_path / "trades.db", 1 << 30)
    assert again.progress.position == "here"
    assert_holds(again, [row for row in rows if row[1] <= rows[70][1]])


def test_weeks_start_on_monday_and_months_on_the_first():
    assert datetime.fromtimestamp(Interval(WEEK_S).start(START_S), UTC) == datetime(2030, 1, 28, tzinfo=UTC)
    assert datetime.fromtimestamp(Interval(MONTH_S).start(START_S, 2), UTC) == datetime(2030, 3, 1, tzinfo=UTC)


def test_a_quiet_interval_stays_at_the_last_price(kept):
    add(kept, [(1, START_S * NS, 100, 1, 1, False), (2, (START_S + 185) * NS, 105, 1, 2, False)])
    found = queries.series(kept, "AAPL", Interval(60), None, START_S + 250, 1_000)
    assert [(each.close // CENT, each.trades) for each in found] == [(100, 1), (100, 0), (100, 0), (105, 1), (105, 0)]
    assert queries.series(kept, "AAPL", Interval(60), START_S + 1, START_S + 250, 2) == found[1:3]
    assert queries.series(kept, "AAPL", Interval(60), START_S + 999, START_S + 250, 2) == []


def test_candles_are_adjusted_for_a_split_and_go_on_after_a_relisting(kept):
    add(kept, [(1, START_S * NS, 400_00, 10, 1, False)])
    kept.split("AAPL", 4, 1, START_S * NS)
    assert queries.close_before(kept, "AAPL", START_S + 60) == 100 * SHARE
    add(kept, [(2, START_S * NS + 1, 101_00, 5, 2, False)])
    add(kept, [(3, START_S * NS + 2, 99_000, 2, 3, False)], TERMS._replace(price_unit=CENT // 10, lot=10 * SHARE))
    (candle,) = queries.series(kept, "AAPL", Interval(DAY_S), None, START_S, 5)
    assert [each // SHARE for each in candle[1:6]] == [100, 101, 99, 99, 65]
    assert [each.price // SHARE for each in queries.trades(kept, "AAPL", 5)] == [400, 101, 99]
    add(kept, [(4, START_S * NS + 3, 7_00, 1, 4, False)], TERMS._replace(quote="EUR"))
    assert queries.summary(kept, "AAPL", START_S).trades == 1


def test_old_trades_go_and_their_candles_stay(tmp_path):
    kept, rows = Store(tmp_path / "trades.db", 2_000), flow(5, 300)
    for row in rows:
        add(kept, [row])
        kept.commit("")
    left = queries.trades(kept, "AAPL", 1_000)
    assert 5 < len(left) < 2_000 // packing.SIZE
    assert left == trades_of(rows, False)[-len(left) :]
    assert queries.summary(kept, "AAPL", START_S) == candle_of(START_S, rows)
