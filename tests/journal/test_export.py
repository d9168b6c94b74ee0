import csv
import io
import json
from decimal import Decimal

import pytest

from gapless.domain import changes
from gapless.domain.ledger import Ledger
from gapless.journal import read_only
from gapless.journal.scan import fold
from gapless.tools.export import search
from gapless.tools.export.formats import CsvOutput
from gapless.tools.export.run import export
from gapless.tools.export.tables import COLUMNS
from gapless.tools.export.trace import Tracer
from tests.feed.venue import BUY, CENT, PRICE, SELL, UNTIL_CANCELED, iceberg, stop
from tests.journal.venue import ALICE, BOB, USD, Journaled, gapless


def rows(venue, *arguments):
    outcome = gapless("export", venue.path, *arguments)
    assert outcome.returncode == 0, outcome.stderr
    return list(csv.DictReader(io.StringIO(outcome.stdout)))


def test_the_tables_add_up_to_the_balances_as_of_any_report(tmp_path):
    venue = Journaled(tmp_path)
    venue.trade_at_random(300, events=False)
    early = venue.ledger.seq
    venue.trade_at_random(100, events=False)
    venue.checkpoint()
    venue.deposit(ALICE, USD, 12_345)
    venue.trade_at_random(100, events=False)
    for seq in (early, venue.ledger.seq):
        totals, holds = {}, {}
        for row in rows(venue, "transfers", "--seq", seq):
            key = row["account"], row["asset"]
            totals[key] = totals.get(key, 0) + Decimal(row["amount"])
        trades = rows(venue, "trades", "--seq", seq)
        for row in trades:
            for party, sign in (("buyer", 1), ("seller", -1)):
                totals[row[party], "USD"] -= sign * Decimal(row["value"])
                totals[row[party], row["symbol"]] += sign * int(row["quantity"])
        for row in rows(venue, "orders", "--seq", seq):
            key = row["account"], row["held_asset"]
            holds[key] = holds.get(key, 0) + Decimal(row["held"])
        balances = {(row["account"], row["asset"]): row for row in rows(venue, "balances", "--seq", seq)}
        assert {key: Decimal(row["total"]) for key, row in balances.items()} == totals
        assert {key: Decimal(row["held"]) for key, row in balances.items() if row["held"] != "0"} == holds
    some = [row for row in trades if int(row["seq"]) >= early and "BOB" in (row["buyer"], row["seller"])]
    assert some
    assert rows(venue, "trades", "--from-seq", early, "--account", "bob") == some
    assert rows(venue, "trades", "--from-seq", trades[-1]["seq"]) == trades[-1:]


def test_balances_at_any_report_show_whole_commands_only(tmp_path):
    venue = Journaled(tmp_path, funds=10**9)
    for _ in range(3):
        venue.order(BOB, SELL, 1, PRICE)
    before = venue.ledger.seq
    venue.order(ALICE, BUY, 3, PRICE)
    after = venue.ledger.seq
    venue.order(BOB, SELL, 1, PRICE)
    with read_only.reading(venue.disk.root) as disk:
        for seq in range(before, after + 1):
            file = io.StringIO()
            used = export(disk, "balances", CsvOutput(file, COLUMNS["balances"].split()), 0, seq)
            found = csv.DictReader(io.StringIO(file.getvalue()))
            assert sum(Decimal(row["total"]) for row in found if row["asset"] == "USD") == 300_000
            assert used == (after if seq == after else before)


def test_an_account_is_found_by_its_id_as_by_its_login(tmp_path):
    venue = Journaled(tmp_path)
    venue.order(BOB, SELL, 1, PRICE)
    venue.order(ALICE, BUY, 1, PRICE)
    venue.change(changes.AccountSet(BOB, "BOB", external_id="customer-7"))
    for table in ("trades", "balances"):
        assert rows(venue, table, "--account", "customer-7") == rows(venue, table, "--account", "bob") != []
    assert "account BOB" in gapless("trace", venue.path, "--account", "customer-7", "--ref", 1).stdout


def test_text_stays_text_in_csv_and_exact_in_json_lines(tmp_path):
    venue = Journaled(tmp_path / "live", funds=0)
    venue.change(changes.Transfer('=HYPERLINK("x"),\né', ALICE, USD, 50_000, actor="@me"))
    venue.deposit(ALICE, USD, -12_345)
    first, second = rows(venue, "transfers")
    assert (first["id"], first["actor"], second["amount"]) == ('\'=HYPERLINK("x"),\né', "'@me", "-1.2345")
    assert gapless("export", venue.path, "transfers", "-o", tmp_path / "out.jsonl").returncode == 0
    first = json.loads((tmp_path / "out.jsonl").read_text(encoding="utf-8").splitlines()[0])
    assert (first["id"], first["amount"]) == ('=HYPERLINK("x"),\né', "5.00")
    assert first["time"].startswith("2027-01-15T08:00:00.0000")


@pytest.mark.parametrize(
    ("given", "written"),
    [("+1", "'+1"), ("-1", "'-1"), (" =1", "' =1"), ("a;=1", "a;'=1"), ("a\t@b", "a\t'@b"), ("a-1", "a-1"), ("", "")],
)
def test_no_cell_starts_a_formula(given, written):
    assert CsvOutput(io.StringIO(), ()).text(given) == written


def test_an_account_named_like_a_number_stays_text(tmp_path):
    venue = Journaled(tmp_path)
    number = len(venue.ledger.accounts) + 1
    venue.change(changes.AccountSet(number, "007"))
    venue.deposit(number, USD, 1)
    for table in ("transfers", "balances"):
        assert [row["account"] for row in rows(venue, table, "--account", "007")] == ["'007"]


def test_no_id_is_turned_into_a_number_or_a_date():
    given = ["007", "12E3", "1-2", "1234567890123456", "DEC26", "120", "12AB", "MAY"]
    assert [CsvOutput(io.StringIO(), ()).text(text) for text in given] == [f"'{text}" for text in given[:5]] + given[5:]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("trades", "--seq", 10**30), "the journal ends at"),
        (("trades", "--from-seq", -1), "allowed: 1 to"),
        (("orders", "--from-seq", 1), "use --seq"),
        (("trades", "--account", "nobody"), "no account 'nobody'"),
    ],
)
def test_a_refused_export_leaves_the_old_file(tmp_path, arguments, complaint):
    venue, target = Journaled(tmp_path / "live"), tmp_path / "out.csv"
    target.write_text("old")
    assert complaint in gapless("export", venue.path, *arguments, "-o", target).stderr
    assert (target.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)


def story(venue, *arguments):
    return [line.split("Z  ")[-1] for line in gapless("trace", venue.path, *arguments).stdout.splitlines()]


def test_a_trace_follows_replaces_and_days_from_any_of_the_orders_numbers(tmp_path):
    venue = Journaled(tmp_path)
    first = venue.order(ALICE, BUY, 100, PRICE, UNTIL_CANCELED)
    venue.order(BOB, SELL, 30, PRICE)
    second = venue.order(ALICE, BUY, 100, PRICE - CENT, UNTIL_CANCELED, old_ref=first)
    venue.change(changes.VenueSet("cancel-only"))
    rejected = venue.order(ALICE, BUY, 200, PRICE, UNTIL_CANCELED, old_ref=second)
    venue.change(changes.VenueSet())
    venue.next_day("SESSION002")
    venue.cancel(ALICE, 0xF0000000)
    venue.order(ALICE, SELL, 7, PRICE)
    told = [
        "account ALICE, finished, lifelong id 1",
        "accepted ref 1, order 1: buy 100 AAPL at 100.00, until canceled",
        "executed 30 at 100.00 as maker, trade 1, fee 0; 70 open",
        "replaced ref 1 by ref 2, order 3: buy 70 AAPL at 99.99, until canceled",
        "rejected ref 3: cancel only (0x10f); it asked to buy 200 AAPL at 100.00",
        "carried ref 2 over as ref 4026531840, order 3: buy 70 AAPL at 99.99, until canceled",
        "canceled 70 by its owner; 0 open",
    ]
    assert story(venue, "--order", 3) == story(venue, "--account", "alice", "--ref", rejected) == told
    today = ["account ALICE, still open, lifelong id 4", "accepted ref 1, order 4: sell 7 AAPL at 100.00"]
    assert story(venue, "--account", "alice", "--ref", 1) == told + today
    assert story(venue, "--account", "alice", "--ref", 1, "--day", 2) == today
    assert "no such order" in gapless("trace", venue.path, "--order", 99).stderr
    assert "--account" in gapless("trace", venue.path, "--ref", 1).stderr


def test_a_trace_by_number_reads_only_what_it_needs_and_tells_the_same(tmp_path, monkeypatch):
    venue = Journaled(tmp_path)
    venue.trade_at_random(100, events=False)
    replaced = venue.order(ALICE, BUY, 100, PRICE // 2)
    venue.checkpoint()
    venue.order(ALICE, BUY, 90, PRICE // 2, old_ref=replaced)
    venue.trade_at_random(100, events=False)
    monkeypatch.setattr(search, "STAGE_REPORTS", 5)
    shortened = 0
    with read_only.reading(tmp_path / "journal") as disk:
        for number in range(1, venue.ledger.last_order_id + 2):
            read, whole = [], Tracer(Ledger(), "", 0, number, None, 0)
            fold(disk, whole, disk.last_seq)
            quick = search.search(disk, Ledger(), lambda start, n=number: Tracer(start, "", 0, n, None, 0), read.append)
            assert [each.events for each in quick.found] == [each.events for each in whole.found]
            shortened += sum(read) < disk.last_seq
    assert shortened > venue.ledger.last_order_id / 2


def test_a_trace_tells_of_triggers_and_refills(tmp_path):
    venue = Journaled(tmp_path)
    venue.order(ALICE, BUY, 100, PRICE, iceberg(40))
    venue.order(BOB, SELL, 45, PRICE, stop(PRICE))
    venue.order(BOB, SELL, 1, PRICE)
    assert "refilled as order 5; 60 open, 40 shown" in story(venue, "--order", 5)
    assert story(venue, "--account", "BOB", "--ref", 1)[1:3] == [
        "accepted ref 1, order 2: sell 45 AAPL at 100.00, stop 100.00",
        "triggered, as order 4",
    ]
