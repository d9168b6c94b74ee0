import shutil
from contextlib import closing

import pytest

from gapless.config.home import Home
from gapless.domain import changes
from gapless.errors import Refusal
from gapless.history.trades.store import Store
from gapless.journal import files, read_only
from gapless.journal.account_database import Database
from gapless.journal.pruning import prune
from gapless.rpc.accounts import Credential
from gapless.tools.audit.run import audit
from gapless.tools.backup import back_up
from tests.feed.venue import BUY, PRICE, SELL
from tests.journal.venue import ALICE, BOB, Journaled, audited, contents, flip, trade_days


@pytest.fixture
def venue(tmp_path):
    venue = Journaled(tmp_path / "live", gateway={"tls_certificate": "tls/chain.pem"})
    venue.trade_at_random(300, events=False)
    return venue


def test_each_backup_copies_only_what_is_new(venue, tmp_path):
    (venue.path / "tls").mkdir()
    (venue.path / "tls/chain.pem").write_text("chain")
    copy, last_seq, size_bytes = tmp_path / "copy", 0, 0
    for steps in (0, 0, 1, 200, 3):
        venue.trade_at_random(steps)
        venue.checkpoint()
        (copied,) = back_up(Home(venue.path), copy)
        assert (copied.first_seq, copied.last_seq) == (last_seq + 1, venue.ledger.seq)
        last_seq, size_bytes = copied.last_seq, size_bytes + copied.size_bytes
        assert audited(copy, rematch=True).ledger.seq == last_seq
    assert size_bytes == sum(path.stat().st_size for path in copy.glob("journal/*.segment"))
    for name in ("gapless.toml", "secret", "admin.token", "read.token", "tls/chain.pem"):
        assert (copy / name).read_bytes() == (venue.path / name).read_bytes()
    assert not [path for path in (copy, *copy.rglob("*")) if path.stat().st_mode & 0o077]


def test_the_stores_of_trades_are_copied_as_they_were_before_the_journal_was_read(venue, tmp_path):
    names, copy = ("feed", "view"), tmp_path / "copy"
    for name in names:
        (venue.path / name).mkdir()
    feed, view = (Store(venue.path / name / "trades.db", 1 << 20) for name in names)
    with closing(feed), closing(view):
        for position in ("first", "second"):
            feed.commit(position)
            view.commit(position)
            back_up(Home(venue.path), copy, lambda count: feed.commit("too late"))
            assert not [path for path in copy.rglob("*") if path.stat().st_mode & 0o077]
            for name in names:
                with closing(Store(copy / name / "trades.db", 1 << 20)) as copied:
                    assert copied.progress.position == position
        assert feed.progress.position == "too late"


def test_a_damaged_store_of_trades_does_not_stop_a_backup(venue, tmp_path):
    (venue.path / "feed").mkdir()
    (venue.path / "feed/trades.db").write_text("not a database" * 100)
    back_up(Home(venue.path), tmp_path / "copy")
    assert audited(tmp_path / "copy").ledger.seq == venue.ledger.seq
    assert not (tmp_path / "copy/feed").exists()


def test_starting_a_backup_or_its_copy_is_a_restore(venue, tmp_path):
    back_up(Home(venue.path), tmp_path / "copy")
    shutil.copytree(tmp_path / "copy", tmp_path / "second")
    venue.trade_at_random(100, events=False)
    seen = [venue.ledger]
    for seed, name in enumerate(("copy", "second"), 1):
        restored = Journaled(tmp_path / name, seed)
        ledger = restored.ledger
        assert (ledger.venue.mode, ledger.venue.withdrawals) == ("halted", False)
        assert ledger.position().identity not in [other.position().identity for other in seen]
        assert ledger.session not in [other.session for other in seen]
        assert ledger.last_match > max(other.last_match for other in seen)
        restored.change(changes.VenueSet())
        restored.order(BOB, SELL, 1, PRICE)
        restored.order(ALICE, BUY, 1, 2 * PRICE)
        assert restored.stop().executor.market.trades
        assert Journaled(restored.path, seed).ledger.venue.mode == "open"
        seen.append(ledger)


def test_histories_are_never_mixed(venue, tmp_path):
    home, copy = Home(venue.path), tmp_path / "copy"
    back_up(home, copy)
    other = Journaled(tmp_path / "other", seed=1)
    other.trade_at_random(600)
    before = contents(copy)
    with pytest.raises(Refusal, match="another history"):
        back_up(Home(other.path), copy)
    assert contents(copy) == before

    mark = (copy / "journal/run.json").read_bytes()
    Journaled(copy, seed=2).stop()
    venue.trade_at_random(50)
    before = contents(copy)
    with pytest.raises(Refusal, match="has been started"):
        back_up(home, copy)
    assert contents(copy) == before
    (copy / "journal/run.json").write_bytes(mark)  # as if that start had crashed just before clearing it
    with pytest.raises(Refusal, match="another history"):
        back_up(home, copy)


@pytest.mark.parametrize("partitions", [1, 2])
def test_a_rehearsal_cannot_be_backed_up_over_the_backup_that_it_came_from(tmp_path, partitions):
    live, copy, rehearsal = tmp_path / "live", tmp_path / "copy", tmp_path / "rehearsal"
    venues = [Journaled(live, partition=number, partitions=partitions) for number in range(partitions)]
    back_up(Home(live), copy)
    shutil.copytree(copy, rehearsal)
    Journaled(rehearsal, seed=1, partition=partitions - 1, partitions=partitions).deposit(ALICE, 1, 5)
    before = contents(copy)
    with pytest.raises(Refusal, match="another history"):
        back_up(Home(rehearsal), copy)
    assert contents(copy) == before
    venues[0].deposit(ALICE, 1, 7)
    assert back_up(Home(live), copy)[0].last_seq == venues[0].ledger.seq


@pytest.mark.parametrize("archive_is_used", [False, True])
def test_a_restored_copy_prunes_into_an_archive_of_its_own(tmp_path, archive_is_used):
    def pruned_and_audited(venue):
        trade_days(venue, 2)
        assert prune(venue.disk.root, 1, archive).segments
        with read_only.reading(venue.disk.root, archive) as view:
            found = audit(view)
        return (found.first_seq, found.ledger.position()) == (1, venue.ledger.position())

    archive = tmp_path / "cold"
    original = Journaled(tmp_path / "live", archiver={"archive": str(archive)})
    assert not archive_is_used or pruned_and_audited(original)
    back_up(Home(original.path), tmp_path / "first")
    before = contents(archive)
    first = Journaled(tmp_path / "first", seed=1)
    first.change(changes.VenueSet())
    assert pruned_and_audited(first)
    back_up(Home(first.path), tmp_path / "second")
    second = Journaled(tmp_path / "second", seed=2)
    second.change(changes.VenueSet())
    assert pruned_and_audited(second)
    assert contents(archive) == before
    assert all(map(pruned_and_audited, (original, first, second)))


def test_a_backup_keeps_a_password_that_is_newer_than_the_source_s(venue, tmp_path):
    home = Home(venue.path)
    for credential in (Credential(2, "new"), Credential(1, "replaced")):
        shutil.rmtree(home.accounts_database.parent, ignore_errors=True)
        Database(home.accounts_database).store_credentials({"ALICE": credential})
        back_up(home, tmp_path / "copy")
    assert Database(Home(tmp_path / "copy").accounts_database).credentials()["ALICE"].hash == "new"


def test_only_an_empty_directory_or_a_backup_is_written_to(venue, tmp_path):
    for target in (tmp_path, venue.path, venue.disk.root / "inside"):
        with pytest.raises(Refusal, match="new directory"):
            back_up(Home(venue.path), target)
    assert [path.name for path in tmp_path.iterdir()] == ["live"]


def test_a_backup_that_met_damage_cannot_be_started_and_goes_on_later(venue, tmp_path):
    copy, damaged = tmp_path / "copy", venue.paths("segment")[2]
    venue.checkpoint()
    flip(damaged, 300)
    with pytest.raises(files.DamageError):
        back_up(Home(venue.path), copy)
    assert not (copy / "gapless.toml").exists()
    with open(max(copy.glob("journal/*.segment")), "r+b") as torn:
        torn.truncate(1000)
    flip(damaged, 300)
    assert back_up(Home(venue.path), copy)[0].first_seq > 1
    assert audited(copy).ledger.seq == venue.ledger.seq


def test_a_pruned_journal_is_backed_up_from_its_base_and_its_archive_closes_a_gap(venue, tmp_path):
    back_up(Home(venue.path), tmp_path / "old")
    trade_days(venue, 3)
    prune(venue.disk.root, 1, tmp_path / "archive")
    with pytest.raises(Refusal, match="pruned past"):
        back_up(Home(venue.path), tmp_path / "old")
    home = Home(venue.path, {"GAPLESS_ARCHIVER__ARCHIVE": str(tmp_path / "archive")})
    for name in ("old", "new"):
        back_up(home, tmp_path / name)
        found = audited(tmp_path / name)
        assert (found.first_seq == 1, found.ledger.seq) == (name == "old", venue.ledger.seq)
