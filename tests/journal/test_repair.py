import pytest

from gapless.config.home import Home
from gapless.domain import money, snapshot
from gapless.errors import Refusal
from gapless.journal import files, storage
from gapless.journal.pruning import prune
from gapless.tools.backup import back_up
from gapless.tools.repair import Repair
from tests.journal.venue import ALICE, USD, Journaled, audited, contents, flip, gapless, trade_days


@pytest.fixture
def venue(tmp_path):
    """Stopped, with a backup that lacks the last quarter."""
    venue = Journaled(tmp_path / "live")
    venue.trade_at_random(600, events=False)
    back_up(Home(venue.path), tmp_path / "copy")
    venue.trade_at_random(200, events=False)
    return venue.stop()


def repair(venue, backup=None, cut=False):
    Repair(Home(venue.path), print, lambda count: None).run(backup, cut)


def is_intact(venue):
    return snapshot.dump(audited(venue.path).ledger) == snapshot.dump(venue.ledger)


def test_a_backup_mends_each_kind_of_damage_and_the_originals_are_kept(venue, tmp_path):
    first, second, third, fourth, *_ = venue.paths("segment")
    flip(first, 3)
    flip(second, 5_000)
    third.unlink()
    fourth.write_bytes(fourth.read_bytes()[:999])
    damaged = {path.name: path.read_bytes() for path in (first, second, fourth)}
    outcome = gapless("repair", venue.path, "--from", tmp_path / "copy")
    assert outcome.returncode == 0, outcome.stderr
    assert is_intact(venue)
    assert {path.name: path.read_bytes() for path in venue.disk.root.glob("before-repair-*/*")} == damaged
    assert Journaled(venue.path, seed=1).ledger.venue.mode == "open"


def test_a_cut_is_first_described_then_made_and_the_exchange_starts_frozen(venue, tmp_path):
    last = venue.paths("segment")[-2]
    flip(last, 5_000)
    before = contents(venue.path)
    told = gapless("repair", venue.path, "--from", tmp_path / "copy")
    assert (told.returncode, contents(venue.path)) == (1, before)
    assert gapless("repair", venue.path, "--cut").returncode == 0
    assert f"lose reports {audited(venue.path).ledger.seq + 1} to {venue.ledger.seq} " in told.stderr
    assert before[last.relative_to(venue.path)] in contents(venue.path).values()
    again = Journaled(venue.path, seed=1).ledger
    assert (again.venue.mode, again.last_match > venue.ledger.last_match) == ("halted", True)
    assert not again.includes(venue.ledger.position())


def test_damage_to_the_first_record_leaves_an_empty_exchange(venue):
    flip(venue.paths("segment")[0], 30)
    repair(venue, cut=True)
    assert audited(venue.path).ledger.seq == 0


@pytest.mark.parametrize("steps_after", [0, 5, 200])
@pytest.mark.parametrize("damaged", [0, -1])
def test_a_cut_loses_no_state_that_a_checkpoint_has(tmp_path, damaged, steps_after):
    venue = Journaled(tmp_path)
    venue.trade_at_random(300, events=False)
    venue.checkpoint()
    segment = venue.paths("segment")[damaged]
    venue.trade_at_random(steps_after, events=False)
    flip(segment, 30)
    with pytest.raises(Refusal, match="keep every order and balance"):
        repair(venue.stop())
    repair(venue, cut=True)
    assert is_intact(venue)
    assert Journaled(tmp_path, seed=1).ledger.seq == venue.ledger.seq + 1
    assert audited(tmp_path).ledger.venue.mode == "open"


@pytest.mark.parametrize("remedy", ["pruned backup", "full backup", "cut"])
def test_a_damaged_base_is_replaced(tmp_path, remedy):
    venue = Journaled(tmp_path / "live")
    trade_days(venue, 3)
    back_up(Home(venue.path), tmp_path / "full backup")
    prune(venue.stop().disk.root, 1, None)
    back_up(Home(venue.path), tmp_path / "pruned backup")
    flip(venue.paths("base")[0], 100)
    repair(venue, None if remedy == "cut" else tmp_path / remedy, remedy == "cut")
    assert is_intact(venue)


@pytest.mark.parametrize("offset", [30, 5_000])
def test_another_history_mends_nothing(venue, tmp_path, offset):
    other = Journaled(tmp_path / "other", seed=1)
    other.trade_at_random(900)
    back_up(Home(other.path), tmp_path / "other copy")
    Journaled(tmp_path / "copy", seed=2).stop()
    flip(venue.paths("segment")[0], offset)
    before = contents(venue.path)
    for name, complaint in (("other copy", "another history"), ("copy", "has been started")):
        with pytest.raises(Refusal, match=complaint):
            repair(venue, tmp_path / name)
    assert "not a copy" in gapless("repair", venue.path, "--from", venue.path).stderr
    assert contents(venue.path) == before


@pytest.mark.parametrize("name", ["run.json", "marks"])
def test_a_damaged_small_file_stops_the_start_and_is_mended(venue, name):
    (venue.disk.root / name).write_bytes(b"\xff" * 8 * storage.MARK_COUNT)
    with pytest.raises(Refusal, match="gapless repair"):
        Journaled(venue.path, seed=1)
    repair(venue)
    assert Journaled(venue.path, seed=1).ledger.includes(venue.ledger.position())


def test_without_marks_damage_is_not_taken_for_a_torn_tail(venue):
    flip(venue.paths("segment")[-1], 30)
    (venue.disk.root / "marks").unlink()
    for attempt in (audited, Journaled):
        with pytest.raises(files.DamageError):
            attempt(venue.path)
    with pytest.raises(Refusal, match="and all after it"):
        repair(venue)
    repair(venue, cut=True)
    assert Journaled(venue.path, seed=1).ledger.venue.mode == "halted"


def test_damaged_and_wrong_checkpoints_are_set_aside(tmp_path):
    venue = Journaled(tmp_path)
    flip(venue.checkpoint(), 100)
    venue.deposit(ALICE, USD, 1)
    venue.ledger.account(ALICE).move(USD, money.of(1), money.of(0))
    venue.checkpoint()
    repair(venue.stop())
    assert Journaled(tmp_path, seed=1).total(ALICE, USD) == 10**16 + 1
