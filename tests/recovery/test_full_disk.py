"""A disk that runs low slows its heaviest writers, and a nearly full one leaves a venue that takes cancels."""

import errno
import shutil
from unittest.mock import Mock

import pytest

from gapless.domain.changes import DiskSpace
from gapless.engine import disk_space
from gapless.journal import files, storage
from gapless.journal.disk import Directory
from gapless.roles.archiver.shell import affordable_bytes
from gapless_protocol import codes, mold, rejections
from tests.exchange import eventually
from tests.journal.venue import ALICE, USD, Journaled, audited
from tests.wire import cancel, enter, tag

MB = 1 << 20


def test_the_pace_falls_with_the_room_and_the_venue_does_not_flap():
    def assess(now, free_mb, open_orders=0):
        return disk_space.assess(now, free_mb * MB, 0, 10**12, open_orders)

    roomy = assess(DiskSpace(), 2_000)
    low = assess(roomy, 500)
    lower = assess(low, 100)
    full = assess(lower, 31)
    assert (roomy.pace, roomy.is_full, full.is_full) == (0, False, True)
    assert low.pace > lower.pace > 0
    assert (assess(low, 450), assess(full, 40), assess(full, 2_000)) == (low, full, roomy)
    assert assess(lower, 100, open_orders=1_000_000).is_full


@pytest.mark.long
@pytest.mark.parametrize(("topology", "ack"), [("split", "disk"), ("colocated", "memory")])
def test_a_sweep_stops_short_of_a_full_disk_and_the_venue_reopens(small_disk, make_exchange, topology, ack):
    exchange = make_exchange(topology=topology, ack=ack, engine={"segment_kb": 65_536})
    exchange.home.journal.symlink_to(small_disk)
    (small_disk / "ballast").write_bytes(bytes(11 * MB))
    exchange.up()
    maker, taker = exchange.trader("maker", AAPL=10**6), exchange.trader("taker", USD=10**6)
    bob = exchange.trader("bob", USD=100)
    bob.send(enter(1, "B", 1, "1", "MSFT"))
    maker.send(*(enter(ref, "S", 1_000, "1", appendage=tag(codes.TAG_MAX_FLOOR, 1, 4)) for ref in range(1, 26)))
    assert (bob.read().kind, len(maker.drain())) == ("A", 25)
    assert exchange.metric("engine", "gapless_disk_pace") > 0
    taker.send(enter(1, "B", 25_000, "1"))
    eventually(lambda: exchange.metric("engine", "gapless_disk_full"))

    bob.send(enter(2, "B", 1, "1", "MSFT"), cancel(1))
    assert (bob.read().reason, bob.read().kind) == (rejections.DISK_FULL, "C")
    exchange.add_account("carol", USD=1)
    status = exchange.cli("status", "--interval", "0.1")
    assert (status.returncode, "takes only cancels" in status.stdout) == (1, True)
    assert "Nothing after report" not in exchange.log()
    exchange.down()
    assert exchange.up().metric("engine", "gapless_disk_full")

    (small_disk / "ballast").unlink()
    eventually(lambda: not exchange.metric("engine", "gapless_disk_full"))
    assert 0 < int(exchange.balances("taker")["AAPL"]["total"]) < 25_000
    bob = exchange.login("bob", sequence=0)
    bob.send(enter(3, "B", 1, "1", "MSFT"))
    assert bob.read().kind == "A"
    exchange.down()
    assert audited(exchange.path, rematch=True).open_orders == 26


@pytest.mark.long
def test_the_engine_lives_on_when_another_program_fills_the_disk(small_disk, make_exchange):
    exchange = make_exchange(engine={"segment_kb": 256})
    exchange.home.journal.symlink_to(small_disk)
    alice = exchange.up().trader("alice", USD=100)
    alice.send(enter(1, "B", 1, "1"))
    assert alice.read().kind == "A"
    fill(small_disk)
    eventually(lambda: exchange.metric("engine", "gapless_disk_full"))
    alice.send(enter(2, "B", 1, "1"), cancel(1))
    assert (alice.read().reason, alice.read().kind) == (rejections.DISK_FULL, "C")
    (small_disk / "ballast").unlink()
    eventually(lambda: not exchange.metric("engine", "gapless_disk_full"))
    alice.send(enter(3, "B", 1, "1"))
    assert alice.read().kind == "A"


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "ballast").write_bytes(bytes(16 * MB))


@pytest.mark.parametrize("durable", [False, True])
def test_reports_wait_while_no_segment_can_be_made(tmp_path, monkeypatch, durable):
    venue = Journaled(tmp_path, durable=durable)
    writer, before = venue.sequencer.writer, venue.total(ALICE, USD)
    with monkeypatch.context() as patch:
        patch.setattr(venue.disk, "allocate", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
        for _ in range(500):
            venue.deposit(ALICE, USD, 1)
        assert (writer.is_out_of_room, writer.failure, venue.sequencer.commit()) == (True, "", b"")
    waiting = venue.ledger.seq - writer.marks[storage.COMMITTED]
    reports = venue.sequencer.commit()
    assert (mold.fit_blocks(reports, 0, len(reports), 500)[1], writer.is_out_of_room) == (waiting, False)
    assert Journaled(venue.stop().path, seed=1).total(ALICE, USD) == before + 500


@pytest.mark.parametrize("crashes", [False, True])
def test_a_spare_that_is_too_short_for_the_waiting_reports_loses_nothing(tmp_path, monkeypatch, crashes):
    venue = Journaled(tmp_path, durable=True)
    venue.disk.direct = True  # so the spare's header is not in its file
    writer, before, first_seq = venue.sequencer.writer, venue.total(ALICE, USD), venue.ledger.seq
    venue.disk.replace("short", bytes(100))
    with monkeypatch.context() as patch:
        patch.setattr(venue.disk, "allocate", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
        while not writer.is_out_of_room:
            venue.deposit(ALICE, USD, 1)
        venue.disk.rename("short", files.SPARE)
        assert (venue.sequencer.commit(), files.SPARE in venue.disk.names()) == (b"", False)
    assert crashes or venue.sequencer.commit()
    acknowledged = writer.committed_seq - first_seq
    assert Journaled(tmp_path, seed=1).stop().total(ALICE, USD) == before + acknowledged
    audited(tmp_path)


@pytest.mark.parametrize(("total", "free", "size"), [(900, 900, 100), (900, 90, 30), (900, 0, 0), (0, 0, 100)])
def test_checkpoints_leave_room_unless_the_disk_does_not_tell_its_size(tmp_path, monkeypatch, total, free, size):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: Mock(total=total, free=free))
    assert affordable_bytes(Directory(tmp_path), 100) == size


@pytest.mark.long
@pytest.mark.parametrize(("topology", "ack"), [("split", "disk"), ("colocated", "memory")])
def test_the_engine_waits_when_even_the_reserve_is_gone(small_disk, make_exchange, topology, ack):
    exchange = make_exchange(topology=topology, ack=ack, engine={"segment_kb": 16})
    exchange.home.journal.symlink_to(small_disk)
    alice = exchange.up().trader("alice", USD=10_000)
    alice.send(*(enter(ref, "B", 1, "1") for ref in range(1, 3_001)))
    assert {alice.read().kind for _ in range(3_000)} == {"A"}
    fill(small_disk)
    alice.send(*(cancel(ref) for ref in range(1, 3_001)))
    eventually(lambda: "nothing is acknowledged" in exchange.cli("status", "--interval", "0.1").stdout)
    (small_disk / "ballast").unlink()
    assert [alice.read().ref for _ in range(3_000)] == list(range(1, 3_001))
    eventually(lambda: not exchange.metric("engine", "gapless_disk_full"))
    exchange.down()
    assert ("restarting" in exchange.log(), audited(exchange.path, rematch=True).open_orders) == (False, 0)
