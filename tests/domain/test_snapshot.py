import pytest

from gapless.domain import limits, snapshot
from gapless.domain.ledger import InvariantError, Ledger
from tests.engine.venue import Venue, iceberg, lifetime, stop
from tests.wire import enter


@pytest.fixture
def venue():
    venue = Venue(taker_rate=100)
    a = venue.trader(external_id="desk/7")
    a.send(enter(1, "S", 9, "10", appendage=iceberg(4)), enter(2, "B", 1, "10"))
    a.send(enter(3, "B", 1, "12", time_in_force="6", appendage=stop("11") + lifetime(60)))
    venue.phase("closing")
    a.send(enter(4, "B", 2, "10", cross="C"))
    venue.wait(1)
    return venue


def test_a_loaded_ledger_has_the_same_state_and_bytes(venue):
    loaded = snapshot.load(snapshot.dump(venue.ledger))
    assert snapshot.dump(loaded) == snapshot.dump(venue.ledger)
    assert (loaded.position(), loaded.transfers) == (venue.ledger.position(), venue.ledger.transfers)
    assert loaded.instrument(1).indicative == (100_000, 2, -1)
    orders = loaded.external_ids["desk/7"].open_orders()
    assert [(order.key, order.open, order.shown, order.done) for order in orders] == [
        (1, 8, 3, 1),
        (3, 1, 0, 0),
        (4, 2, 0, 0),
    ]


def test_another_version_is_refused_by_name(venue):
    version = f'"version":{limits.JOURNAL_VERSION}'.encode()
    with pytest.raises(snapshot.SnapshotError, match="version"):
        snapshot.load(snapshot.dump(venue.ledger).replace(version, version[:-1] + b"9", 1))


def test_the_wrong_kind_of_snapshot_is_refused(venue):
    account = snapshot.dump_account(venue.ledger.account(2))
    for data in (b"", account):
        with pytest.raises(snapshot.SnapshotError, match="venue"):
            snapshot.load(data)
    with pytest.raises(snapshot.SnapshotError, match="more than one"):
        snapshot.load_account(Ledger(), account * 2)


def test_reports_out_of_sequence_are_refused(venue):
    with pytest.raises(InvariantError, match="cannot follow"):
        Ledger().deliver(venue.history, 0, len(venue.history), 2)
