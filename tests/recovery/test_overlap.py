"""A large batch syncs in a thread while the next is matched. Its reports still wait for that sync."""

import errno
import threading

import pytest

from gapless.domain import changes, commands, kinds
from gapless.errors import Refusal
from gapless.journal import storage
from gapless.journal.file_io import PlainFile
from gapless.journal.syncer import ThreadSyncer
from gapless_protocol import mold
from tests.journal.venue import ALICE, USD, Journaled

LARGE, SMALL = 400, 2  # deposits


class SlowDisk:
    """Syncs in a thread wait until they are let through."""

    def __init__(self, venue, monkeypatch):
        self.venue, self.sequencer = venue, venue.sequencer
        self.gate, self.done = threading.Semaphore(0), threading.Semaphore(0)
        self.error = None
        real_sync = PlainFile.sync

        def sync(file):
            if threading.current_thread() is not threading.main_thread():
                assert self.gate.acquire(timeout=30)
                if self.error:
                    raise self.error
            real_sync(file)

        monkeypatch.setattr(PlainFile, "sync", sync)
        self.sequencer.syncer = ThreadSyncer(lambda took_ns: self.done.release())

    def submit(self, count):
        ledger = self.venue.ledger
        deposits = [changes.Transfer(f"{ledger.seq}-{number}", ALICE, USD, 1) for number in range(count)]
        blocks = b"".join(map(commands.change, deposits))
        batch = commands.batch(kinds.ENGINE_SOURCE, ledger.engine_source.last_number + 1, blocks)
        self.sequencer.submit(batch, self.venue.now_ns)

    def let_through(self):
        self.gate.release()
        assert self.done.acquire(timeout=30)

    def released(self):
        reports = self.sequencer.commit()
        return mold.fit_blocks(reports, 0, len(reports), len(reports))[1]

    def marks(self):
        marks = self.venue.disk.marks()
        return marks[storage.COMMITTED], marks[storage.SYNCED]


@pytest.fixture
def disk(tmp_path, monkeypatch):
    return SlowDisk(Journaled(tmp_path, durable=True, segment_bytes=1 << 18), monkeypatch)


def test_nothing_leaves_or_is_marked_before_its_own_sync(disk):
    start = disk.venue.ledger.seq
    disk.submit(LARGE)
    assert (disk.released(), disk.released(), disk.marks()) == (0, 0, (start, start))
    disk.submit(LARGE + 1)
    disk.let_through()
    assert (disk.released(), disk.released(), disk.marks()) == (LARGE, 0, (start + LARGE,) * 2)
    disk.submit(SMALL)
    disk.let_through()
    assert [disk.released() for _ in range(3)] == [LARGE + 1, SMALL, 0]
    assert disk.sequencer.is_committed()
    assert Journaled(disk.venue.path, seed=1).total(ALICE, USD) == disk.venue.total(ALICE, USD)


def test_a_terms_first_commit_is_synced_on_return_however_large(disk):
    disk.submit(LARGE)
    disk.sequencer.commit(force_sync=True)
    assert disk.marks() == (disk.venue.ledger.seq,) * 2


def test_a_sync_that_fails_in_the_thread_is_final(disk):
    start = disk.venue.ledger.seq
    disk.submit(LARGE)
    assert disk.released() == 0
    disk.error = OSError(errno.EIO, "Input/output error")
    disk.let_through()
    for _ in range(2):
        disk.submit(SMALL)
        with pytest.raises(Refusal, match=f"Nothing after report {start} was acknowledged"):
            disk.released()
    assert disk.marks() == (start, start)
