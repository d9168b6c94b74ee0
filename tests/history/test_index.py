import contextlib
import shutil
import sqlite3
from decimal import Decimal

import pytest

from gapless.config.home import Home
from gapless.domain import changes, commands
from gapless.history import dates, searches
from gapless.journal import read_only
from gapless.journal.pruning import prune
from gapless.roles.admin.errors import InvalidError, UnknownNameError
from gapless.tools.backup import back_up
from tests.history.rig import context_of, outcomes, page, search
from tests.journal.venue import ALICE, USD, Journaled, trade_days
from tests.recovery.released import STORE

HOUR_NS = 3_600 * 10**9


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """Several spans, over three days that each start 24 hours later."""
    venue = Journaled(tmp_path_factory.mktemp("busy") / "live", timezone="Asia/Seoul", segment_bytes=4_096)
    for day in range(3):
        venue.trade_at_random(900, events=False)
        venue.deposit(ALICE, USD, day + 1)
        venue.now_ns += 24 * HOUR_NS
        venue.next_day(f"SESSION{day:03}")
    venue.trade_at_random(200, events=False)
    return venue, context_of(venue.path, venue.ledger), outcomes(venue.path)


def as_listed(order):
    return order.seq, order.id, order.ref, order.status, order.open, order.filled, Decimal(order.filled_value)


def as_expected(order):
    filled, value = sum(lots for _, lots, _ in order.fills), sum(lots * price for _, lots, price in order.fills)
    return order.seq, order.id, order.ref, order.status, order.open, filled, value * order.lot / 10_000


async def accepted(context, **query):
    return [as_listed(order) for order in await search(context, "orders", **query) if order.status != "rejected"]


async def test_each_order_ends_as_its_reports_say(busy, monkeypatch):
    _, context, orders = busy
    assert await accepted(context, limit=1_000) == list(map(as_expected, orders))
    assert await context.indexer.ask(lambda index: index.span_count()) > 2
    assert {order.status for order in orders} == {"open", "filled", "canceled"}
    monkeypatch.setattr(searches, "PAGE_WORK", 200)  # so that pages end early
    alices = [as_expected(order) for order in orders if (order.account, order.instrument) == (ALICE, 2)]
    assert await accepted(context, account="alice", symbol="msft", limit=37) == alices
    assert await accepted(context, status="open") == [as_expected(order) for order in orders if order.open]
    monkeypatch.setattr("gapless.history.orders.MAX_LISTED_ORDERS", 0)
    assert [one[:4] + one[5:] for one in await accepted(context, status="open")] == [
        one[:4] + one[5:] for one in map(as_expected, orders) if one[3] == "open"
    ]


async def test_an_order_and_its_fills_are_found_by_id(busy):
    _, context, orders = busy
    for order in orders[::40]:
        assert await accepted(context, id=order.id) == [as_expected(order)]
        fills = await search(context, "fills", order=order.id)
        assert [(fill.seq, fill.quantity) for fill in fills] == [fill[:2] for fill in reversed(order.fills)]
        for fill in fills[:1]:
            assert sorted(side.side[:3] for side in await search(context, "fills", trade=fill.trade)) == ["buy", "sel"]
    assert await search(context, "orders", id=10**15) == []


async def test_dates_are_the_venues_and_movements_add_up(busy):
    venue, context, _ = busy
    # It began at 08:00 UTC on the 15th, which is 17:00 in Seoul.
    days = [await search(context, "fills", account="ALICE", date=f"2027-01-{day}") for day in (18, 17, 16, 15)]
    assert all(days)
    fills = await search(context, "fills", account="ALICE")
    assert [fill for day in days for fill in day] == fills
    assert (
        await search(context, "fills", account="ALICE", since="2027-01-16T16:59", until="2027-01-16T17:01") == days[2]
    )
    transfers = await search(context, "transfers", account="ALICE", asset="usd", limit=2)
    total = sum(Decimal(one.amount) for one in transfers) + sum(Decimal(fill.quote_amount) for fill in fills)
    assert total * 10_000 == venue.total(ALICE, USD)
    assert [one.amount for one in await search(context, "transfers", date="2027-01-16")] == ["0.0002"]
    assert await search(context, "transfers", id=transfers[1].id) == [transfers[1]]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"date": "yesterday"}, "date is 'yesterday'; allowed: a date such as"),
        ({"since": "2027-02-30"}, "since is .*allowed"),
        ({"until": "0001-01-01"}, "until is .*allowed"),
        ({"since": "2027-01-02", "until": "2027-01-01"}, "no later than until"),
        ({"date": "2027-01-02", "until": "2027-01-03"}, "allowed: date, or else since and until"),
        ({"before": "5.5"}, "before is 5.5; allowed"),
        ({"symbol": "NONE"}, "has ever been listed"),
        ({"account": "nobody"}, "no account"),
    ],
)
async def test_a_bad_search_is_explained(busy, query, cause):
    with pytest.raises((InvalidError, UnknownNameError), match=cause):
        await page(busy[1], "orders", **query)


def test_a_date_follows_summer_time():
    lengths = [dates.period("America/New_York", day, "", "") for day in ("2027-03-14", "2027-11-07")]
    assert [(latest + 1 - earliest) / HOUR_NS for earliest, latest in lengths] == [23, 25]


def overwrite(path):
    path.write_bytes(b"no database" * 9_000)


def set_version(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 999")


@pytest.mark.parametrize("harm", [lambda path: None, lambda path: shutil.rmtree(path.parent), overwrite, set_version])
@pytest.mark.long
async def test_the_index_goes_on_or_is_made_again(busy, tmp_path, harm):
    venue, context, orders = busy
    await page(context, "fills")
    shutil.copytree(venue.path, tmp_path / "copy")
    if harm is overwrite:
        (tmp_path / "copy/history/history.db-wal").unlink()
    harm(tmp_path / "copy/history/history.db")
    expected = [as_expected(order) for order in orders if order.account == ALICE]
    assert await accepted(context_of(tmp_path / "copy", venue.ledger), account="ALICE", limit=1_000) == expected


async def test_a_restored_journal_shows_nothing_of_what_it_lost(tmp_path):
    venue = Journaled(tmp_path / "live")
    back_up(Home(venue.path), tmp_path / "backup")
    venue.change(changes.Transfer("lost", ALICE, USD, 5))
    assert await search(context_of(venue.path, venue.ledger), "transfers", id="lost")
    shutil.copytree(venue.path / "history", tmp_path / "backup/history")
    restored = Journaled(tmp_path / "backup", seed=1)
    restored.trade_at_random(20, events=False)
    assert await search(context_of(restored.path, restored.ledger), "transfers", id="lost") == []


@pytest.mark.parametrize("archive", ["cold", ""])
@pytest.mark.long
async def test_archived_days_stay_and_deleted_ones_are_owned_up_to(tmp_path, archive):
    venue = Journaled(tmp_path / "live", archiver={"archive": archive})
    trade_days(venue, 3)
    context = context_of(venue.path, venue.ledger)
    before = await search(context, "fills")
    first_seq = prune(venue.disk.root, 1, Home(venue.path).archive).first_kept_seq
    expected = [fill for fill in before if archive or fill.seq >= first_seq]
    assert expected
    for _ in range(2):
        found = await page(context, "fills", limit=1_000)
        assert (found.items, found.next, found.pruned) == (expected, None, not archive)
        shutil.rmtree(venue.path / "history")
    if archive:
        sorted((venue.path / archive).glob("*.segment"))[1].unlink()
        found = await page(context, "fills", limit=1_000)
        assert found.pruned
        assert found.items == before[: len(found.items)] != before


@pytest.mark.long
async def test_a_large_batch_is_split_into_runs(tmp_path):
    venue = Journaled(tmp_path / "live", segment_bytes=1 << 22)
    venue.trade_at_random(50, events=False)
    venue.run(b"".join(commands.change(changes.Transfer(f"b{n}", ALICE, USD, 1)) for n in range(5_000)))
    venue.trade_at_random(50, events=False)
    context = context_of(venue.path, venue.ledger)
    assert await accepted(context) == list(map(as_expected, outcomes(venue.path)))
    assert len(await search(context, "transfers", account="ALICE", asset="USD", limit=1_000)) == 5_001


async def test_what_the_release_stored_is_history_too(tmp_path):
    shutil.unpack_archive(STORE / "0.1.0.tar.xz", tmp_path)
    with read_only.reading(tmp_path / "journal") as disk:
        ledger = disk.last_state()
    assert await accepted(context_of(tmp_path, ledger)) == list(map(as_expected, outcomes(tmp_path)))
    venue = Journaled(tmp_path, seed=1, now_ns=ledger.time_ns + 10**9)
    venue.change(changes.OrdersCanceled())
    orders = outcomes(tmp_path)
    assert await accepted(context_of(tmp_path, venue.ledger)) == list(map(as_expected, orders))
    assert "open" not in {order.status for order in orders}
