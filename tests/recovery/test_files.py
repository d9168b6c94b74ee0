"""The engine's core restarts on real files that a crash or a bad disk has been at."""

import errno
import multiprocessing
import os
import shutil
import signal

import pytest
from librt.strings import BytesWriter

from gapless.domain import changes, commands, kinds
from gapless.domain.codecs import commands as layout
from gapless.domain.codecs import journal, order_fields
from gapless.domain.ledger import Ledger
from gapless.engine import startup
from gapless.engine.executor import FencedError
from gapless.errors import Refusal
from gapless.journal import files, recovery, storage
from gapless.journal.file_io import PlainFile
from gapless.journal.history import History
from gapless.runtime import host
from gapless_protocol import codes
from tests.feed.venue import BUY, SELL, instrument
from tests.journal.venue import AAPL, ALICE, BOB, USD, Journaled, audited, contents

DOLLAR = 10_000
TEN = 10 * DOLLAR
CAROL = 4


@pytest.fixture
def venue(tmp_path):
    return Journaled(tmp_path / "live", durable=True, funds=0)


def restart(venue):
    return Journaled(venue.path, seed=venue.ledger.seq)


def holdings(venue, account):
    return venue.total(account, USD) / DOLLAR, venue.total(account, AAPL)


def offer(venue, cash, shares):
    venue.deposit(ALICE, USD, cash * DOLLAR)
    venue.deposit(BOB, AAPL, shares)
    venue.order(BOB, SELL, shares, TEN)


def test_nothing_is_confirmed_after_the_last_sync_of_a_clean_stop(tmp_path):
    venue = Journaled(tmp_path, funds=0)
    venue.sequencer.make(changes.Transfer("unanswered", ALICE, USD, 1), venue.now_ns)
    startup.stop(venue.sequencer)
    assert venue.sequencer.commit() == b""
    with pytest.raises(FencedError, match="stopping"):
        venue.deposit(ALICE, USD, 1)
    assert venue.disk.marks()[storage.COMMITTED] == venue.disk.marks()[storage.SYNCED]


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_checkpoint_falls_back_to_the_one_before_and_never_to_nothing(venue, kept):
    offer(venue, 1000, 100)
    first = venue.checkpoint()
    venue.order(ALICE, BUY, 40, TEN)
    second = venue.checkpoint()
    os.truncate(second, int(second.stat().st_size * kept))
    again = restart(venue)
    assert again.warnings == ["damaged checkpoint skipped"]
    assert (holdings(again, ALICE), holdings(again, BOB)) == ((600, 40), (400, 60))
    os.truncate(first, 0)
    again.paths("segment")[0].unlink()
    with pytest.raises(Refusal, match="no whole checkpoint covers it; run `gapless repair`"):
        restart(again)


def test_records_inside_a_checkpoint_are_not_applied_again(venue):
    venue.deposit(ALICE, USD, 1000 * DOLLAR)
    venue.deposit(ALICE, USD, 500 * DOLLAR)
    venue.checkpoint()
    again = restart(venue)
    assert (holdings(again, ALICE), again.ledger.terms[-1].seq) == ((1500, 0), venue.ledger.seq + 1)


def ten_deposits(venue):
    """Returns where each record starts and the last one ends. The marks say that the tenth was never confirmed."""
    offsets = [venue.sequencer.writer.offset]
    for _ in range(10):
        venue.deposit(ALICE, USD, 100 * DOLLAR)
        offsets.append(venue.sequencer.writer.offset)
    recovery.set_marks(venue.disk, venue.ledger.seq - 1)
    return offsets


def damaged_versions(data, start, end):
    for at in range(start, end):
        yield data[:at] if at % 2 else data[:at] + bytes(end - at) + data[end:]
    body = start + journal.RECORD_SIZE
    yield data[:body] + bytes(end - body) + data[end:]


def test_a_torn_last_record_is_cut_wherever_it_tore(venue, tmp_path, monkeypatch):
    for module, name in ((os, "fsync"), (host, "sync_data")):  # hundreds of starts, and no power loss among them
        monkeypatch.setattr(module, name, lambda descriptor: None)
    *_, start, end = ten_deposits(venue)
    (segment,) = venue.paths("segment")
    whole = segment.read_bytes()
    for data in filter(whole.__ne__, damaged_versions(whole, start, end)):
        segment.write_bytes(data)
        again = Journaled(shutil.copytree(venue.path, tmp_path / "trial"), seed=1)
        assert holdings(again, ALICE) == (900, 0)
        again.deposit(ALICE, USD, 50 * DOLLAR)
        assert holdings(restart(again), ALICE) == (950, 0)
        shutil.rmtree(again.path)


def test_the_same_damage_before_confirmed_records_stops_the_start_and_changes_nothing(venue):
    start, end = ten_deposits(venue)[4:6]
    (segment,) = venue.paths("segment")
    whole = segment.read_bytes()
    for data in filter(whole.__ne__, damaged_versions(whole, start, end)):
        segment.write_bytes(data)
        before = contents(venue.path)
        with pytest.raises(files.DamageError, match=f"{segment.name} at offset {start}:"):
            restart(venue)
        assert contents(venue.path) == before


class FailingSync:
    def __init__(self, file):
        self.write = file.write

    def sync(self):
        raise OSError(errno.EIO, os.strerror(errno.EIO))


@pytest.mark.parametrize("survives", [False, True])
def test_nothing_leaves_before_its_record_is_safe_nor_after_a_failed_sync(venue, survives):
    offer(venue, 1000, 10)
    writer, (segment,), safe_seq = venue.sequencer.writer, venue.paths("segment"), venue.ledger.seq
    flushed, file = segment.read_bytes(), writer.file
    writer.file = FailingSync(file)
    with pytest.raises(Refusal, match=f"Input/output error. Nothing after report {safe_seq} was acknowledged"):
        venue.order(ALICE, BUY, 10, TEN)
    writer.file = file
    with pytest.raises(Refusal, match="cannot write the journal"):
        venue.deposit(ALICE, USD, DOLLAR)
    history = History(venue.disk, Ledger(), b"")
    history.catch_up()
    assert (history.ledger.seq, segment.read_bytes() == flushed) == (safe_seq, False)
    if not survives:
        segment.write_bytes(flushed)
    again = restart(venue)
    assert holdings(again, ALICE) == ((900, 10) if survives else (1000, 0))
    assert audited(venue.path).open_orders == (0 if survives else 1)


def test_acknowledged_reports_lost_from_memory_mean_a_new_session_and_new_numbers(tmp_path):
    venue = Journaled(tmp_path, funds=0)
    offer(venue, 1000, 10)
    (segment,) = venue.paths("segment")
    offset = venue.sequencer.writer.offset
    venue.order(ALICE, BUY, 10, TEN)
    os.truncate(segment, offset)
    with pytest.raises(files.DamageError):
        audited(tmp_path)
    again = restart(venue).ledger
    assert again.session != venue.ledger.session
    assert again.last_match > venue.ledger.last_match
    assert not again.includes(venue.ledger.position())


def test_a_new_fee_does_not_rewrite_an_old_trade(venue):
    offer(venue, 2000, 110)
    for rate, quantity, left in ((1_000, 100, 999), (5_000, 10, 898.5)):
        venue.change(instrument(1, taker_rate=rate))
        venue.order(ALICE, BUY, quantity, TEN)
        venue = restart(venue)
        assert holdings(venue, ALICE)[0] == left
    assert audited(venue.path, rematch=True).trades == 2


def test_an_order_that_partly_traded_stays_traded(venue):
    offer(venue, 1000, 30)
    venue.deposit(CAROL, USD, 1000 * DOLLAR)
    venue.order(ALICE, BUY, 50, TEN, immediate=True)
    again = restart(venue)
    again.order(CAROL, BUY, 30, TEN, immediate=True)
    assert (holdings(again, CAROL), holdings(again, ALICE)) == ((1000, 0), (700, 30))
    assert again.ledger.account(ALICE).balance(USD).held == 0


def test_a_restart_keeps_the_stream_name_and_an_empty_directory_does_not(venue):
    heard = venue.ledger.position()
    again = restart(venue).ledger
    assert (again.includes(heard), again.position().identity, again.seq) == (True, heard.identity, heard.seq + 1)
    shutil.rmtree(venue.disk.root)
    assert not restart(venue).ledger.includes(heard)


def test_a_checkpoint_that_a_crash_left_half_written_is_cleared_away(venue):
    draft = venue.disk.root / f"{files.name(3, files.CHECKPOINT)}.draft"
    draft.write_bytes(b"half")
    venue.change(changes.Noted("more"))
    venue.checkpoint()
    assert not draft.exists()


def restart_and_resend(path, batch, deadly):
    """In a process of its own, which dies without a word at command number `deadly`. Returns its exit status."""

    def run():
        venue = Journaled(path)
        mark = venue.executor.watcher

        def mark_and_die(source, number):
            mark(source, number)
            if number == deadly:
                os.kill(os.getpid(), signal.SIGKILL)

        venue.executor.watcher = mark_and_die
        venue.sequencer.submit(batch, venue.now_ns)
        venue.sequencer.commit()

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()
    return process.exitcode


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(("deaths", "paid"), [([3, 3], 5), ([3], 7), ([3, 4, 3], 7)])
def test_only_a_command_that_kills_the_process_twice_running_is_set_aside(venue, deaths, paid):
    venue.sequencer.submit(commands.batch(77, 1, commands.change(changes.Joined("test"))), venue.now_ns)
    venue.sequencer.commit()
    deposits = [changes.Transfer(f"d{amount}", ALICE, USD, amount * DOLLAR) for amount in (1, 2, 4)]
    batch = commands.batch(77, 2, b"".join(map(commands.change, deposits)))
    for deadly in deaths:
        assert restart_and_resend(venue.path, batch, deadly) == -signal.SIGKILL
    assert restart_and_resend(venue.path, batch, None) == 0
    again = restart(venue)
    assert (holdings(again, ALICE), again.sequencer.poisoned) == ((paid, 0), [])
    assert audited(venue.path, rematch=True).ledger.seq == again.ledger.seq


def test_a_deadly_order_is_refused_when_it_comes_again_through_a_new_source(venue):
    unlisted_instrument = 999
    handling = kinds.LIMIT, codes.DAY, codes.VISIBLE, codes.AGENCY, codes.NO, codes.CONTINUOUS
    out = BytesWriter()
    commands.begin(out, kinds.ATTACH, ALICE, layout.ATTACH_SIZE)
    layout.write_attach(out, 0, 0)
    commands.begin(out, kinds.ENTER, ALICE, layout.HEADER_SIZE + order_fields.ORDER_SIZE)
    order_fields.write_order(out, 900, unlisted_instrument, BUY, 1, 100, *handling, (0, 0), 100, 0, 0, b"")

    def send(venue, source):
        venue.sequencer.submit(commands.batch(source, 1, commands.change(changes.Joined("test"))), venue.now_ns)
        venue.sequencer.submit(commands.batch(source, 2, out.getvalue()), venue.now_ns)

    with pytest.raises(IndexError):
        send(venue, 77)
    again = restart(venue)
    send(again, 78)
    assert (again.ledger.account(ALICE).last_ref, again.ledger.account(ALICE).orders.count) == (900, 0)


def test_a_file_that_is_dropped_gives_its_descriptor_back(tmp_path):
    (tmp_path / "file").touch()
    descriptor = PlainFile(tmp_path / "file", os.O_RDONLY).descriptor
    with pytest.raises(OSError, match="Bad file descriptor"):
        os.fstat(descriptor)
