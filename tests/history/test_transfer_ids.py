"""The ledger's memory of transfers is made small here, so that they are soon forgotten."""

import shutil

import pytest

from gapless.config.home import Home
from gapless.domain import changes, ledger, limits
from gapless.engine.replication import messages
from gapless.engine.replication.replica import Replica
from gapless.engine.replication.replicator import Replicator
from gapless.errors import Refusal
from gapless.history import worker
from gapless.journal import transfer_ids
from gapless.journal.disk import Directory
from gapless.journal.pruning import prune
from gapless.roles.admin.endpoints.past import was_applied
from gapless.roles.admin.errors import UnavailableError
from gapless.tools.backup import back_up
from tests.history.rig import context_of
from tests.journal.venue import ALICE, USD, Journaled, flip, trade_days

pytestmark = pytest.mark.skipif(not ledger.__file__.endswith(".py"), reason="compiled code has the real limit built in")


@pytest.fixture
def venue(tmp_path, monkeypatch):
    for module in (limits, ledger):
        monkeypatch.setattr(module, "REMEMBERED_TRANSFERS", 20)
    venue = Journaled(tmp_path / "live", durable=True)
    for number in range(150):
        venue.change(transfer(number))
        if number in (49, 99):
            trade_days(venue, 1)
    return venue


def transfer(number):
    return changes.Transfer(f"wire {number}", ALICE, USD, 100 + number)


async def assert_all_are_known(path, state):
    context = context_of(path, state)
    assert len(state.transfers) == 20
    assert [await was_applied(context, transfer(number)) for number in range(151)] == [True] * 150 + [False]
    for number in (0, 60, 110, 149):
        with pytest.raises(Refusal, match="another transfer has this id"):
            await was_applied(context, changes.Transfer(f"wire {number}", ALICE, USD, 1))


async def test_after_pruning_the_loss_of_the_index_and_a_restore(venue, tmp_path):
    await assert_all_are_known(venue.path, venue.ledger)
    for keep_days in (2, 1):
        assert prune(venue.disk.root, keep_days, None).segments
    assert len(transfer_ids.names(venue.disk)) == 2
    shutil.rmtree(venue.path / "history")
    await assert_all_are_known(venue.path, venue.ledger)
    back_up(Home(venue.path), tmp_path / "backup")
    await assert_all_are_known(tmp_path / "backup", Journaled(tmp_path / "backup", seed=1).ledger)


@pytest.mark.parametrize("is_pruned", [False, True])
async def test_on_a_new_standby(venue, tmp_path, is_pruned):
    if is_pruned:
        prune(venue.disk.root, 1, None)
    (other := tmp_path / "standby").mkdir()
    shutil.copy(venue.path / "gapless.toml", other)
    (disk := Directory(other / "journal")).create()
    replica, sent = Replica(disk, 16_384, print), []
    leader = Replicator(venue.sequencer, lambda reports, seq: None, may_go_alone=True)
    leader.on_follow(replica.follow("standby"), lambda message: sent.append(messages.decode(messages.encode(message))))
    while sent:
        if isinstance(message := sent.pop(0), messages.Seed):
            replica.on_seed(message)
        else:
            replica.on_records(message, leader.on_stored)
    await assert_all_are_known(other, replica.ledger)


async def test_no_transfer_is_taken_for_new_while_its_id_cannot_be_checked(venue, monkeypatch):
    monkeypatch.setattr(worker, "PATIENCE_S", 0)
    monkeypatch.setattr("gapless.history.index.STEP_REPORTS", 1)
    with pytest.raises(UnavailableError, match="being indexed"):
        await was_applied(context_of(venue.path, venue.ledger), transfer(60))
    prune(venue.disk.root, 1, None)
    shutil.rmtree(venue.path / "history")
    flip(venue.paths("ids")[0], 20)
    with pytest.raises(UnavailableError, match="damaged"):
        await was_applied(context_of(venue.path, venue.ledger), transfer(0))
