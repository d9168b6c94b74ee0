import pytest

from gapless.domain import snapshot
from gapless.errors import Refusal
from gapless.journal import files
from gapless.journal.pruning import prune
from tests.journal.venue import Journaled, contents, flip, gapless, trade_days


@pytest.fixture
def venue(tmp_path):
    return Journaled(tmp_path / "live")


@pytest.mark.parametrize("keep_days", [1, 2])
def test_all_goes_but_the_segments_of_the_kept_days(venue, keep_days):
    starts = trade_days(venue, 4)
    assert prune(venue.disk.root, keep_days, None).segments > 0
    first, second, *_ = files.numbers(venue.disk, files.SEGMENT)
    assert first <= starts[-keep_days] < second
    assert prune(venue.disk.root, keep_days, None).segments == 0
    assert gapless("audit", venue.path, "--rematch").returncode == 0


def test_the_base_alone_starts_the_exchange_when_no_checkpoint_is_whole(venue):
    trade_days(venue, 3)
    prune(venue.stop().disk.root, 1, None)
    for path in venue.paths("checkpoint"):
        flip(path, 100)
    again = Journaled(venue.path, seed=1)
    assert again.warnings == ["damaged checkpoint skipped"] * 2
    assert [snapshot.dump_account(account) for account in again.ledger.all_accounts()] == [
        snapshot.dump_account(account) for account in venue.ledger.all_accounts()
    ]


def test_what_a_checkpoint_needs_stays_the_feeds_too(venue):
    trade_days(venue, 2)
    oldest = files.numbers(venue.disk, files.CHECKPOINT)[0]
    venue.trade_at_random(300)
    venue.next_day("SESSIONNEW")
    feed = venue.path / "feed"
    feed.mkdir()
    (feed / files.name(30, files.CHECKPOINT)).touch()
    pruned = prune(venue.disk.root, 1, None, feed)
    assert (pruned.segments, pruned.kept_for, pruned.is_complete) == (0, "the feed's oldest checkpoint", False)
    assert prune(venue.disk.root, 1, None).kept_for == "the oldest checkpoint"
    first, second, *_ = files.numbers(venue.disk, files.SEGMENT)
    assert first <= oldest < second


def test_audit_and_export_reach_into_the_archive(venue, tmp_path):
    archive = tmp_path / "cold" / "archive"
    trade_days(venue, 2)
    early = gapless("export", venue.path, "balances", "--seq", 100).stdout
    assert gapless("prune", venue.path, "--keep-days", 1, "--archive", archive).returncode == 0
    trade_days(venue, 2)
    whole = gapless("export", venue.path, "trades", "--archive", archive).stdout.splitlines()
    assert gapless("prune", venue.path, "--keep-days", 1, "--archive", archive).returncode == 0

    assert len(whole) - 1 == venue.executor.market.trades
    assert gapless("export", venue.path, "trades", "--archive", archive).stdout.splitlines() == whole
    recent = gapless("export", venue.path, "trades").stdout.splitlines()[1:]
    assert 0 < len(recent) < len(whole) - 1
    assert recent == whole[-len(recent) :]
    assert gapless("export", venue.path, "balances", "--seq", 100, "--archive", archive).stdout == early
    assert "--archive" in gapless("export", venue.path, "balances", "--seq", 100).stderr
    assert gapless("audit", venue.path, "--rematch", "--archive", archive).stdout.startswith("reports 1 to")
    flip(min(archive.iterdir()), 300)
    assert gapless("audit", venue.path, "--archive", archive).returncode == 1


def test_nothing_goes_unasked_damaged_or_into_another_archive(venue, tmp_path):
    trade_days(venue, 3)
    before = contents(venue.stop().path)
    assert "--delete" in gapless("prune", venue.path, "--keep-days", 1).stderr
    assert "--keep-days" in gapless("prune", venue.path, "--delete").stderr
    assert gapless("prune", venue.path, "--keep-days", 1, "--dry-run").stdout.startswith("would prune")
    (tmp_path / venue.paths("segment")[1].name).write_bytes(b"of another exchange")
    for archive in (tmp_path, venue.disk.root):
        with pytest.raises(Refusal, match=r"its own archive|own directory"):
            prune(venue.disk.root, 1, archive)
    flip(venue.paths("segment")[0], 300)
    with pytest.raises(files.DamageError):
        prune(venue.disk.root, 1, None)
    assert contents(venue.path).keys() == before.keys()


def test_a_prune_that_was_interrupted_is_harmless_and_can_be_finished(venue):
    trade_days(venue, 3)
    saved = {path: path.read_bytes() for path in venue.paths("segment")}
    count = prune(venue.disk.root, 1, None).segments
    for path in list(saved)[2:count]:
        path.write_bytes(saved[path])
    assert gapless("audit", venue.path).returncode == 0
    assert prune(venue.disk.root, 1, None).segments == count - 2
