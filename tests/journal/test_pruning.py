import asyncio
import re

import pytest

from gapless.domain import kinds, snapshot
from gapless.domain.codecs import reports
from gapless.errors import Refusal
from gapless.journal import checkpoints, files
from gapless.journal.history import History
from gapless.journal.pruning import prune
from gapless_protocol.client import Client
from tests.exchange import PASSWORD, eventually
from tests.journal.venue import ALICE, BOB, Journaled, audited, contents, flip, gapless, trade_days
from tests.simulation.witness import split
from tests.wire import cancel, enter

HOUR_NS = 3_600 * 10**9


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


def trade_hours(venue, hours):
    """All in one day. Returns the first report of each hour."""
    starts = []
    for _ in range(hours):
        venue.now_ns += HOUR_NS
        starts.append(venue.ledger.seq + 1)
        for _ in range(2):
            venue.trade_at_random(150, events=False)
            venue.checkpoint()
    return starts


@pytest.mark.long
def test_a_day_that_never_ends_is_pruned_by_age_and_audit_export_and_backup_go_on(tmp_path):
    venue, archive = Journaled(tmp_path / "live", now_ns=10**18), tmp_path / "cold"
    starts = trade_hours(venue, 4)
    whole = gapless("export", venue.path, "trades").stdout
    assert prune(venue.disk.root, 1, archive).segments == 0
    pruned = prune(venue.disk.root, 1, archive, keep_from_ns=venue.now_ns - HOUR_NS * 3 // 2)
    first, second, *_ = files.numbers(venue.disk, files.SEGMENT)
    assert (first < starts[-2] <= second, pruned.kept_for) == (True, "the hours that are kept")
    assert gapless("export", venue.path, "trades", "--archive", archive).stdout == whole
    venue.stop()
    assert gapless("backup", venue.path, tmp_path / "copy").returncode == 0
    assert audited(tmp_path / "copy", rematch=True).ledger.seq == venue.ledger.seq

    for hours in ("0", "-1", "nan", "inf"):
        assert "--keep-hours above 0" in gapless("prune", venue.path, "--keep-hours", hours, "--delete").stderr
    assert "for the oldest checkpoint" in gapless("prune", venue.path, "--keep-hours", 1, "--delete").stdout
    assert audited(venue.path, rematch=True).first_seq > first


def messages_from(history, account, message):
    """The number of the first that is there, and the reports from it on."""
    seq, sent = history.locate(account, message)
    found = []
    while seq < history.ledger.seq:
        blocks, seq = history.account_page(account, seq, history.ledger.seq)
        found += [report for report in split(blocks) if kinds.is_for_client(reports.header_kind(report, 0))]
    return max(message, sent + 1), found[max(message - sent - 1, 0) :]


def test_a_replay_after_pruning_has_the_same_numbers_and_starts_at_the_oldest_kept_message(venue):
    trade_hours(venue, 4)
    live = History(venue.disk, checkpoints.origin(venue.disk), b"")
    live.catch_up()
    before = {account: messages_from(live, account, 1)[1] for account in (ALICE, BOB)}
    prune(venue.disk.root, 0, None, keep_from_ns=venue.now_ns - HOUR_NS * 3 // 2)
    base = checkpoints.read(venue.disk, files.numbers(venue.disk, files.BASE)[0], files.BASE)
    oldest = {account: base.ledger.account(account).sent + 1 for account in before}
    from_base = History(venue.disk, *base)
    from_base.catch_up()
    for history in (live, from_base):
        for account, whole in before.items():
            assert 1 < oldest[account] < len(whole)
            for message in (1, oldest[account] - 1, oldest[account], len(whole)):
                first = max(message, oldest[account])
                assert messages_from(history, account, message) == (first, whole[first - 1 :])


@pytest.mark.long
def test_the_archiver_prunes_by_age_and_a_client_is_told_where_its_messages_start(make_exchange):
    archiver = {"keep_hours": 0.0003}
    exchange = make_exchange(engine={"segment_kb": 16}, archiver=archiver, feed={"enabled": True}).up()
    client, heard = exchange.trader("alice", USD=1000), []

    def trade_until_pruned():
        for ref in range(len(heard) // 2 + 1, len(heard) // 2 + 5):
            client.send(enter(ref, "B", 1, "1"), cancel(ref))
            heard.extend((client.payload(), client.payload()))
        return any(exchange.home.journal.glob("*.base"))

    eventually(trade_until_pruned, 60)
    exchange.down()
    exchange.up(GAPLESS_ARCHIVER__KEEP_HOURS="0")
    told = re.search(rb"messages before (\d+) were pruned", exchange.login("alice", sequence=1)._stream.read())
    again = exchange.login("alice", sequence=int(told[1]))
    assert [again.payload() for _ in heard[int(told[1]) - 1 :]] == heard[int(told[1]) - 1 :]

    async def start_client():
        async with Client(exchange.settings.gateway.listen, "alice", PASSWORD) as client:
            return len(client.open_orders)

    assert asyncio.run(start_client()) == len(exchange.api("GET", "/v1/orders?account=alice&limit=10000")["orders"])
    assert exchange.cli("audit", "--rematch").returncode == 0
