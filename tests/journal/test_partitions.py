"""Backup, audit and repair where one partition spends what another has earned."""

import shutil

import pytest

from gapless.config.home import Home
from gapless.domain import changes
from gapless.errors import Refusal
from gapless.journal import backup_manifest, read_only, storage
from gapless.journal.disk import Directory, locked
from gapless.tools import backup, consistent_cut
from tests.feed.venue import BUY, PRICE
from tests.journal.venue import ALICE, USD, Journaled, audited, flip, gapless


class Pair:
    """Two running engines. No gateway checks their orders, so an account can be overdrawn."""

    def __init__(self, path):
        self.first, self.second = (Journaled(path, funds=0, partition=n, partitions=2) for n in (0, 1))
        self.home = Home(path)

    def earn(self):
        self.first.deposit(ALICE, USD, PRICE)

    def spend(self):
        self.second.order(ALICE, BUY, 1, PRICE)

    def ends(self):
        return [self.first.ledger.seq, self.second.ledger.seq]


@pytest.fixture
def pair(tmp_path, monkeypatch):
    monkeypatch.setattr(consistent_cut, "PAUSE_S", 0)
    made = Pair(tmp_path / "live")
    with locked(made.first.disk, "engine"), locked(made.second.disk, "engine"):
        yield made


def test_a_copy_is_extended_until_what_was_spent_has_been_earned(pair, tmp_path, monkeypatch):
    """The market moves on just after each look at partition 0, so no two marks ever fit together."""
    look = read_only.released_seq

    def look_then_trade(disk):
        seq = look(disk)
        if disk.journal == pair.home.journal:
            pair.earn()
            pair.spend()
        return seq

    with monkeypatch.context() as busy:
        busy.setattr(read_only, "released_seq", look_then_trade)
        copied = backup.back_up(pair.home, tmp_path / "copy")
    ledgers = [audited(tmp_path / "copy" / part).ledger for part in ("", "partition-1")]
    assert [part.last_seq for part in copied] == [ledger.seq for ledger in ledgers] != pair.ends()
    assert ledgers[0].account(ALICE).balance(USD).total == ledgers[1].account(ALICE).balance(USD).held == PRICE


@pytest.mark.long
def test_a_real_overdraft_fails_the_audit_and_the_backup(pair, tmp_path):
    pair.spend()
    outcome = gapless("audit", pair.home.path)
    assert (outcome.returncode, f"ALICE is overdrawn by {PRICE} units of USD" in outcome.stderr) == (1, True)
    with pytest.raises(Refusal, match=r"nothing was copied.*ALICE is overdrawn"):
        backup.back_up(pair.home, tmp_path / "copy")
    assert not (tmp_path / "copy").exists()
    pair.earn()
    assert gapless("audit", pair.home.path).returncode == 0


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (changes.AccountSet(5, "DAVE"), "lists the account DAVE"),
        (changes.AssetSet(4, "EUR", 2), "lists the asset EUR"),
        (changes.DayEnded(), "has ended or started day 1"),
    ],
)
def test_no_copy_is_ahead_of_partition_0(pair, tmp_path, change, fault):
    pair.second.change(change)
    with pytest.raises(Refusal, match=f"partition 1 {fault}"):
        backup.back_up(pair.home, tmp_path / "copy")
    pair.first.change(change)
    assert [part.last_seq for part in backup.back_up(pair.home, tmp_path / "copy")] == pair.ends()


def test_an_interrupted_backup_starts_as_the_last_whole_one_or_goes_on(pair, tmp_path):
    copy = tmp_path / "copy"
    backup.back_up(pair.home, copy)
    whole = pair.ends()
    for _ in range(100):
        pair.earn()
        pair.spend()
    flip(damaged := pair.second.paths("segment")[-2], 9_000)
    pair.second.checkpoint()
    with pytest.raises(Refusal, match="damaged"):
        backup.back_up(pair.home, copy)
    assert audited(copy).ledger.seq > whole[0]
    assert f"reports 1 to {whole[0]}:" in gapless("audit", copy).stdout

    shutil.copytree(copy, tmp_path / "restored")
    for home, last_seq in zip(Home(tmp_path / "restored").each_partition(), whole, strict=True):
        backup_manifest.trim(home, Directory(home.journal))
        assert audited(home.data).ledger.seq == last_seq

    flip(damaged, 9_000)
    assert [part.last_seq for part in backup.back_up(pair.home, copy)] == pair.ends()
    assert gapless("audit", copy).returncode == 0


def test_a_partition_is_mended_from_its_own_copy(tmp_path):
    pair = Pair(tmp_path / "live")
    backup.back_up(pair.home, tmp_path / "copy")
    flip(pair.second.stop().paths("segment")[0], 500)
    outcome = gapless("repair", pair.home.path, "--partition", 1, "--from", tmp_path / "copy")
    assert outcome.returncode == 0, outcome.stderr


def test_a_host_that_does_not_lead_cannot_be_sure_of_an_overdraft(pair, tmp_path):
    home = Home(pair.home.path, {"GAPLESS_ACK": "standby", "GAPLESS_CLUSTER__ETCD": "http://127.0.0.1:1"})
    pair.spend()
    pair.second.disk.marks()[storage.LEADING] = 1
    with pytest.raises(Refusal, match="does not lead partition 0, so its copy may merely be behind"):
        backup.back_up(home, tmp_path / "copy")
