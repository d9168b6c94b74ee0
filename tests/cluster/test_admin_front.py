"""The admin API of an exchange with several partitions."""

import json
import shutil
import signal
from datetime import UTC, datetime, timedelta

import pytest

from gapless.errors import Refusal
from gapless.journal import checkpoints, run_state
from gapless.journal.disk import Directory
from gapless.journal.history import History
from gapless.roles.admin.errors import InvalidError, LaggingError, UnavailableError
from tests.cluster.rig import kinds
from tests.exchange import eventually
from tests.wire import enter

pytestmark = pytest.mark.long

BTC = {"symbol": "BTC-USD", "base": "BTC", "quote": "USD", "lot": "0.0001", "tick": "1"}


def ledger_of(venue, partition):
    """Read from the journal, not through the API."""
    disk = Directory(venue.home.each_partition()[partition].journal)
    history = History(disk, *checkpoints.newest(disk, lambda path: None))
    history.catch_up()
    return history.ledger


def assert_alike(venue):
    first, *others = [
        (
            [asset.spec for asset in ledger.assets],
            [account.spec for account in ledger.all_accounts()],
            (ledger.venue.mode, ledger.venue.withdrawals, ledger.day, ledger.day_open),
        )
        for ledger in (ledger_of(venue, number) for number in range(venue.settings.partitions))
    ]
    assert others
    assert all(other == first for other in others)


def places(venue):
    return [(row["symbol"], row["partition"]) for row in venue.api("GET", "/v1/instruments")]


def edit_file(venue, old, new):
    path = venue.path / "gapless.toml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    venue.reload()


@pytest.mark.parametrize(("symbol", "new"), [("AAPL", 1), ("MSFT", 0)])
def test_a_symbol_that_moves_keeps_its_lot_while_clients_are_logged_in(venue, symbol, new):
    venue.login("alice")
    venue.api("DELETE", f"/v1/instruments/{symbol}")
    listing = {"symbol": symbol, "base": symbol, "quote": "USD", "partition": new}
    for _ in range(2):
        with pytest.raises(Refusal, match="another lot"):
            venue.api("POST", "/v1/instruments", listing | {"lot": "100"})
    assert venue.api("POST", "/v1/instruments", listing)["partition"] == new


def test_a_symbol_is_on_one_partition_and_its_calls_reach_that(venue):
    assert places(venue) == [("AAPL", 0), ("MSFT", 1)]
    venue.api("POST", "/v1/assets", {"name": "BTC", "decimals": 8})
    with pytest.raises(InvalidError, match="no partition 2"):
        venue.api("POST", "/v1/instruments", BTC | {"partition": 2})
    assert venue.cli("admin", "instrument", "add", "BTC-USD", "BTC", "USD", "--partition", 1).returncode == 0
    for again in (BTC, BTC | {"partition": 0}):
        with pytest.raises(Refusal, match="listed already"):
            venue.api("POST", "/v1/instruments", again)
    with pytest.raises(Refusal, match="BTC-USD trades BTC"):
        venue.api("PATCH", "/v1/assets/btc", {"listed": False})
    edited = venue.api("PATCH", "/v1/instruments/btc-usd", {"taker_fee": "0.1%", "providers": ["bob"]})
    assert (edited["partition"], edited["providers"]) == (1, ["bob"])
    assert venue.cli("admin", "halt", "MSFT").stdout == "MSFT is halted\n"
    client = venue.login("alice", partition=1)
    client.send(enter(1, "B", 1, "10", "MSFT"), enter(2, "B", 1, "10", "AAPL"))
    assert kinds(client) == "JJ"
    venue.api("DELETE", "/v1/instruments/BTC-USD")
    venue.api("POST", "/v1/instruments", BTC | {"partition": 0, "lot": "1"})
    assert places(venue) == [("AAPL", 0), ("BTC-USD", 0), ("MSFT", 1)]
    assert [line.split()[-1] for line in venue.cli("admin", "instrument", "list").stdout.splitlines()] == [
        "partition",
        *"001",
    ]
    venue.api("DELETE", "/v1/instruments/BTC-USD")
    venue.api("PATCH", "/v1/assets/btc", {"listed": False})
    assert_alike(venue)


def test_orders_balances_and_history_cover_every_partition(venue):
    apple, microsoft, buyer = (venue.login(name, partition=n) for name, n in (("alice", 0), ("alice", 1), ("bob", 1)))
    apple.send(*(enter(ref, "B", 1, "10") for ref in (1, 2, 3)))
    microsoft.send(enter(1, "B", 1, "10", "MSFT"), enter(3, "B", 1, "10", "MSFT"), enter(4, "S", 4, "50", "MSFT"))
    assert (kinds(apple), kinds(microsoft)) == ("AAA", "AAA")
    buyer.send(enter(1, "B", 4, "50", "MSFT"))
    assert kinds(buyer) == "AE"
    assert venue.balances("alice") == {
        "USD": {"total": "1200.00", "held": "50.00", "available": "1150.00"},
        "MSFT": {"total": "6", "held": "0", "available": "6"},
    }
    for limit in (1, 2, 5, 6):
        page, found = {"next": 0}, []
        while page["next"] is not None:
            page = venue.api("GET", f"/v1/orders?limit={limit}&after={page['next']}")
            found += [(order["ref"], order["symbol"]) for order in page["orders"]]
        assert found == [(1, "AAPL"), (1, "MSFT"), (2, "AAPL"), (3, "AAPL"), (3, "MSFT")]
    assert [row["open_orders"] for row in venue.api("GET", "/v1/accounts")["accounts"]] == [0, 5, 0]

    with pytest.raises(InvalidError, match="give partition"):
        venue.api("GET", "/v1/events")
    page = venue.api("GET", "/v1/events?partition=1&account=bob")
    assert [event["quote_amount"] for event in page["events"]] == ["-200.00"]
    with pytest.raises(Refusal, match="not in this journal"):
        venue.api("GET", f"/v1/events?partition=0&after=1&stream={page['stream']}")
    lines = map(json.loads, venue.cli("admin", "events", "--account", "bob", "--json").stdout.splitlines())
    assert [(event["partition"], event["type"]) for event in lines] == [(0, "transfer"), (1, "fill")]

    with pytest.raises(InvalidError, match="needs its symbol"):
        venue.api("POST", "/v1/orders/cancel", {"account": "alice", "ref": 1})
    assert venue.api("POST", "/v1/orders/cancel", {"account": "alice", "ref": 1, "symbol": "MSFT"}) == {"canceled": 1}
    assert venue.api("POST", "/v1/orders/cancel", {"account": "alice"}) == {"canceled": 4}


def test_controls_days_and_a_bulk_load_are_everywhere_when_the_call_returns(venue):
    client = venue.login("alice", partition=1)
    client.send(enter(1, "B", 1, "10", "MSFT"))
    assert kinds(client) == "A"
    rows = "".join(f"u{number},5\n" for number in range(6_000))
    for call in (
        ("PATCH", "/v1/accounts/alice", {"blocked": True, "max_rate": 7}),
        ("POST", "/v1/load", f"name,USD\n{rows}".encode()),
        ("PATCH", "/v1/venue", {"mode": "cancel-only"}),
        ("POST", "/v1/day/end"),
        ("POST", "/v1/day/start"),
    ):
        venue.api(*call)
        assert_alike(venue)
        assert venue.api("GET", "/v1/orders")["orders"] == []
    assert venue.balances("u5999")["USD"]["total"] == "5.00"
    assert venue.cli("audit").returncode == 0


def test_a_stalled_partition_is_named_and_then_follows(venue):
    venue.kill("engine", signal.SIGSTOP, partition=1)
    try:
        with pytest.raises(LaggingError, match=r"made, but partition 1 lags.*will follow"):
            venue.api("POST", "/v1/day/end")
        venue.api("POST", "/v1/accounts/bob/deposits", {"asset": "USD", "amount": "1"})
        venue.api("POST", "/v1/instruments/AAPL/phase", {"phase": "halted"})
        assert venue.balances("bob")["USD"]["total"] == "1001.00"
    finally:
        venue.kill("engine", signal.SIGCONT, partition=1)
    assert venue.api("POST", "/v1/day/start")["day"] == 2
    assert_alike(venue)


def test_either_side_can_restart_and_only_what_changed_is_made_again(venue):
    venue.kill("admin-api", partition=1)
    venue.api("PATCH", "/v1/accounts/bob", {"max_rate": 5})
    before = venue.api("GET", "/v1/changes?partition=1")["next"]
    venue.down()
    venue.up()
    venue.api("PATCH", "/v1/accounts/alice", {"max_rate": 6})
    made = venue.api("GET", f"/v1/changes?partition=1&after={before}")["changes"]
    assert [(change["action"], change["subject"]) for change in made] == [("account", "alice")]
    assert_alike(venue)


def test_an_added_partition_catches_up_and_no_symbol_moves(make_exchange):
    venue = make_exchange(partitions=2)
    venue.up(GAPLESS_PARTITIONS="1")
    venue.add_account("alice", USD=1000)
    venue.api("POST", "/v1/assets", {"name": "BTC", "decimals": 8})
    for path in ("end", "start") * 2:
        venue.api("POST", f"/v1/day/{path}")
    venue.down()
    edit_file(
        venue,
        'symbol = "MSFT"',
        'symbol = "X"\nbase = "BTC"\nquote = "USD"\n[[instruments]]\nsymbol = "MSFT"\npartition = 1',
    )
    venue.up()
    assert_alike(venue)
    assert places(venue) == [("AAPL", 0), ("MSFT", 0), ("X", 1)]
    (note,) = venue.api("GET", "/v1/venue")["notes"]
    assert "MSFT: partition is 1 in the file, but it stays on 0" in note
    client = venue.login("alice", partition=1)
    client.send(enter(1, "B", 100, "10", "X"), enter(2, "B", 1, "10", "X"))
    assert kinds(client) == "AJ"


def test_a_bad_entry_for_any_partition_stops_the_first_start(make_exchange):
    venue = make_exchange(partitions=2)
    edit_file(venue, 'symbol = "MSFT"', 'symbol = "MSFT"\npartition = 2')
    assert venue.spawn("up").wait() == 1
    assert "instrument MSFT: there is no partition 2" in venue.log()


def lose_the_end(venue, partition, make_changes):
    """Leaves the exchange stopped, and one journal as it was before the changes."""
    journal = venue.home.each_partition()[partition].journal
    venue.down()
    shutil.copytree(journal, venue.path / "earlier")
    venue.up()
    make_changes()
    venue.down()
    shutil.rmtree(journal)
    (venue.path / "earlier").rename(journal)
    run_state.save(Directory(journal), run_state.RunState(shortened=True))


@pytest.mark.parametrize("partition", [0, 1])
def test_a_partition_that_lost_its_end_freezes_the_venue_and_gets_the_numbers_back(venue, partition):
    def make_changes():
        venue.add_account("carol")
        venue.api("POST", "/v1/assets", {"name": "BTC", "decimals": 8})
        venue.api("POST", "/v1/day/end")

    lose_the_end(venue, partition, make_changes)
    venue.up()
    assert_alike(venue)
    shown = venue.api("GET", "/v1/venue")
    assert (shown["mode"], shown["withdrawals"], shown["accounts"], shown["day_open"]) == ("halted", False, 4, False)
    venue.api("PATCH", "/v1/venue", {"mode": "open", "withdrawals": True})
    venue.kill("admin-api", partition=1)
    venue.api("POST", "/v1/day/start")
    assert ledger_of(venue, 1).venue.mode == "open"


def test_partition_0_gets_lost_keys_and_revocations_back(venue):
    old = venue.api("POST", "/v1/accounts/alice/keys", {})["key"]

    def make_changes():
        venue.api("DELETE", f"/v1/keys/{old}")
        venue.api("POST", "/v1/accounts/alice/keys", {"kind": "fix"})

    lose_the_end(venue, 0, make_changes)
    venue.up()
    expected = [("ouch", True), ("fix", False)]
    eventually(lambda: [(key["kind"], key["revoked"]) for key in venue.api("GET", "/v1/keys")["keys"]] == expected)
    assert ledger_of(venue, 0).key_names == ledger_of(venue, 1).key_names


def test_an_asset_number_with_two_meanings_halts_the_venue(venue):
    lose_the_end(venue, 0, lambda: venue.api("POST", "/v1/assets", {"name": "BTC", "decimals": 8}))
    with (venue.path / "gapless.toml").open("a") as file:
        file.write('[[assets]]\nname = "ETH"\ndecimals = 8\n')
    venue.spawn("up")
    eventually(lambda: "asset 4 is both BTC with 8 decimals and ETH" in venue.log())
    with pytest.raises(UnavailableError, match="asset 4 is both"):
        venue.api("PATCH", "/v1/venue", {"mode": "open"})
    for partition in (0, 1):
        eventually(lambda n=partition: ledger_of(venue, n).venue.mode == "halted")


def test_the_schedule_reaches_every_partition(make_exchange):
    now = datetime.now(UTC)
    hours = {"day_start": -4, "trading": -3, "closed": -2, "day_end": -1}
    schedule = {step: f"{now + timedelta(hours=offset):%H:%M}" for step, offset in hours.items()}
    venue = make_exchange(partitions=2, schedule=schedule).up()
    assert [row["phase"] for row in venue.api("GET", "/v1/instruments")] == ["closed", "closed"]
    assert not ledger_of(venue, 1).day_open
