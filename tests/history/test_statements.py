import csv
import io
import json
from collections import Counter
from decimal import Decimal

import pytest

from gapless.config.home import Home
from gapless.domain import changes, kinds
from gapless.domain.codecs import reports
from gapless.journal.pruning import prune
from tests.feed.venue import BUY, PRICE, SELL, instrument
from tests.history.rig import each_report
from tests.journal.venue import ALICE, BOB, USD, Journaled, gapless, trade_days

DAY_NS = 24 * 3_600 * 10**9


@pytest.fixture(scope="module")
def venue(tmp_path_factory):
    """It begins at 03:00 on 2027-01-15 in New York."""
    path = tmp_path_factory.mktemp("statements") / "live"
    venue = Journaled(path, timezone="America/New_York", funds=10**10, archiver={"archive": "cold"})
    venue.change(instrument(1, maker_rate=-100, taker_rate=1_000))
    for _ in range(3):
        trade_days(venue, 1)
        venue.deposit(ALICE, USD, 12_345)
        venue.now_ns += DAY_NS
    return venue


def table(*arguments):
    done = gapless(*arguments)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(done.stdout[1:])))


def balances(rows, kind):
    return {row["asset"]: Decimal(row["balance"]) for row in rows if row["type"] == kind}


@pytest.mark.parametrize(("name", "number"), [("alice", ALICE), ("FEES", kinds.FEE_ACCOUNT)])
def test_statements_add_up_and_follow_each_other(venue, name, number):
    running, types = Counter(), set()
    for dates in (["--date", "2027-01-15"], ["--since", "2027-01-16", "--until", "2027-01-17"]):
        rows = table("statement", venue.path, name, *dates)
        assert +Counter(balances(rows, "opening balance")) == +running
        for row in rows:
            running[row["asset"]] += Decimal(row["amount"] or 0)
            assert Decimal(row["balance"]) == running[row["asset"]]
            types.add(row["type"])
        assert balances(rows, "closing balance") == running
    assert running["USD"] * 10_000 == venue.total(number, USD)
    assert rows[0]["time"] == "2027-01-16T00:00:00.000000000-05:00"
    assert types > ({"deposit", "trade", "fee", "rebate"} if number == ALICE else {"fee income"})


@pytest.mark.long
def test_the_order_log_has_each_event_of_the_day_once(venue):
    rows = table("order-log", venue.path, "--date", "2027-01-16")
    start_ns = 1_800_000_000 * 10**9 + DAY_NS
    expected = [
        seq
        for seq, report in each_report(venue.path)
        if start_ns <= reports.header_time(report, 0) < start_ns + DAY_NS
        and reports.header_kind(report, 0) in (*range(kinds.ACCEPTED, kinds.REJECTED + 1), kinds.MOVED, kinds.REFUSED)
    ]
    assert [int(row["seq"]) for row in rows] == expected
    assert {row["event"] for row in rows} > {"accepted", "replaced", "filled", "canceled", "carried over"}
    assert {row["time"][:13] for row in rows} == {"2027-01-16T03"}


@pytest.mark.long
def test_archived_days_count_and_deleted_ones_are_refused(venue, tmp_path):
    dates = "statement", venue.path, "alice", "--since", "2027-01-15"
    before = table(*dates)
    assert prune(venue.disk.root, 1, Home(venue.path).archive).segments
    assert table(*dates) == before
    assert "were pruned" in gapless(*dates, "--archive", tmp_path).stderr
    assert "no account" in gapless("statement", venue.path, "nobody", "--date", "2027-01-15").stderr
    assert "allowed: a date" in gapless("order-log", venue.path, "--date", "15/01/2027").stderr


@pytest.mark.long
def test_a_spreadsheet_changes_nothing(tmp_path):
    venue = Journaled(tmp_path / "live")
    venue.change(changes.AccountSet(ALICE, "ALICE", external_id="=HYPERLINK(1) Zoë"), changes.AssetSet(4, "005930", 2))
    venue.change(changes.InstrumentSet(3, "005930", 4, USD, 100, 1_000), changes.Transfer("+cmd", BOB, 4, 10**6))
    venue.change(changes.Transfer("@sum", ALICE, USD, 1))
    venue.order(BOB, SELL, 3, PRICE, locate=3)
    venue.order(ALICE, BUY, 3, PRICE, locate=3)
    arguments = "statement", venue.path, "alice", "--date", "2027-01-15"
    deposit, shares, payment = [row for row in table(*arguments) if row["amount"]][-3:]
    assert (deposit["account_id"], deposit["id"]) == ("'=HYPERLINK(1) Zoë", "'@sum")
    assert deposit["balance"] == "'1000000000000.0001"
    assert (shares["asset"], shares["symbol"], shares["quantity"]) == ("'005930", "'005930", "30.00")
    assert payment["amount"] == "-3000.00"
    assert json.loads(gapless(*arguments, "--format", "jsonl").stdout.splitlines()[-1])["asset"] == "005930"
    accepted = table("order-log", venue.path, "--date", "2027-01-15")[1]
    assert (accepted["account_id"], accepted["symbol"], accepted["quantity"]) == (
        "'=HYPERLINK(1) Zoë",
        "'005930",
        "30.00",
    )
