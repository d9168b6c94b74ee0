import pytest
from librt.strings import BytesWriter
from msgspec.structs import replace

from gapless.domain import changes, kinds, money
from gapless.domain.codecs import reports
from gapless.domain.layouts import reports as layouts
from gapless.domain.limits import JOURNAL_VERSION
from gapless.engine import startup
from gapless.errors import Refusal
from gapless.journal import files, trades
from gapless.journal.reader import Reader
from gapless.journal.writer import Writer
from gapless.tools.audit.run import AuditError, CheckpointError
from gapless_protocol import mold
from tests.feed.venue import BUY, PRICE, SELL
from tests.journal.venue import ALICE, BOB, USD, Journaled, audited, contents, flip, gapless


@pytest.mark.parametrize("seed", range(3))
def test_random_trading_over_days_and_restarts_passes(tmp_path, seed):
    count = 0
    for life in range(3):
        venue = Journaled(tmp_path, seed * 3 + life)
        venue.trade_at_random(400)
        venue.checkpoint()
        venue.next_day(f"SESSION00{life}")
        venue.trade_at_random(100)
        count += venue.stop().executor.market.trades
    found = audited(tmp_path, rematch=True)
    assert (found.ledger.seq, found.trades, found.checkpoints) == (venue.ledger.seq, count, 2)
    assert found.open_orders == venue.executor.market.open_orders


@pytest.mark.parametrize("is_true", [True, False])
def test_a_bust_is_compared_with_its_trade_in_whichever_segment(tmp_path, is_true):
    venue = Journaled(tmp_path)
    venue.trade_at_random(600)
    ledger = venue.ledger
    found = [trades.find(venue.disk, match, ledger.seq, 0) for match in range(1, ledger.last_match + 2)]
    assert [bust and bust.match for bust in found] == [*range(1, ledger.last_match + 1), None]
    assert len(venue.paths("segment")) > 2
    venue.change(found[0] if is_true else replace(found[1], match=1, seq=found[0].seq))
    venue.checkpoint()
    venue.stop()
    if is_true:
        assert list(audited(tmp_path, rematch=True).ledger.adjustments.busts) == [1]
    else:
        with pytest.raises(AuditError, match="differs from that trade"):
            audited(tmp_path)


def one_trade_forged(path, forge):
    """Stores a trade's record anew, checksum and all, after `forge` has changed its list of reports."""
    venue = Journaled(path, funds=10**9)
    venue.order(BOB, SELL, 10, PRICE)
    before = venue.ledger.seq
    venue.order(ALICE, BUY, 10, PRICE)
    reader = Reader(venue.stop().disk)
    reader.seek(before + 1)
    while (record := reader.expect()).first_seq <= before:
        pass
    reader.close()
    blocks, at = [], record.reports_at
    while at < len(record.data):
        blocks.append(bytearray(record.data[at : (at := mold.block_end(record.data, at))]))
    assert [reports.header_kind(bytes(block), 0) for block in blocks] == [kinds.ACCEPTED, *[kinds.EXECUTED] * 2]
    forge(blocks)
    writer = Writer(venue.disk, before, 16_384, True)
    with open(venue.paths("segment")[-1], "r+b") as segment:
        segment.truncate(record.offset)
    writer.append(record.commands(), b"".join(blocks), len(blocks), record.time_ns(), 0)
    writer.commit()


def change(index, layout, at=0, **deltas):
    def forge(blocks):
        fields = layout.parse(blocks[index][at:])
        built = layout.build(fields | {name: fields[name] + delta for name, delta in deltas.items()})
        blocks[index][at : at + len(built)] = built

    return forge


def change_fill(index, **deltas):
    def forge(blocks):
        data, out = bytes(blocks[index]), BytesWriter()
        names = "ref order_id instrument side open shown quantity price liquidity match".split()  # noqa: SIM905
        values = [getattr(reports, f"executed_{name}")(data, 0) + deltas.get(name, 0) for name in names]
        reports.write_executed(out, *values, money.to_int(reports.executed_fee(data, 0)))
        blocks[index][-len(out) :] = out.getvalue()

    return forge


FIRST_LEG = layouts.HEADER.sizeof()


@pytest.mark.parametrize(
    ("forge", "complaint"),
    [
        (change(1, layouts.LEG, FIRST_LEG, total=1), r"changes the sum of USD by \+1"),
        (change(2, layouts.LEG, FIRST_LEG, total=-(10**10)), "ALICE is left with -"),
        (change(2, layouts.LEG, FIRST_LEG, held=1), r"ALICE holds \+1 units more"),
        (change(0, layouts.HEADER, number=1), "but .* was next"),
        (change(0, layouts.HEADER, time=-(10**9)), "its time is before"),
        (change(1, layouts.HEADER, route=50), "does not exist"),
        (change_fill(1, match=-1), "trade number 0 was used before"),
        (change_fill(1, price=100), "two sides of trade 1 differ"),
        (change_fill(2, price=100), "beyond the order's limit"),
        (change_fill(2, open=1), "does not fit an open order"),
        (list.pop, "one side only"),
    ],
)
def test_a_wrong_report_under_a_good_checksum_is_found(tmp_path, forge, complaint):
    one_trade_forged(tmp_path, forge)
    with pytest.raises(AuditError, match=complaint):
        audited(tmp_path)


def test_only_matching_again_finds_a_wrong_report_that_balances(tmp_path):
    one_trade_forged(tmp_path, change_fill(1, liquidity=1))
    last_seq = audited(tmp_path).ledger.seq
    with pytest.raises(AuditError, match=f"report {last_seq - 1} .* gives a different report"):
        audited(tmp_path, rematch=True)


def test_only_the_terms_of_this_release_are_matched_again(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(startup, "JOURNAL_VERSION", 1)
        one_trade_forged(tmp_path, change_fill(1, liquidity=1))
    older = audited(tmp_path).commands
    venue = Journaled(tmp_path, seed=1)
    venue.trade_at_random(50)
    found = audited(venue.stop().path, rematch=True)
    assert found.older_commands == older < found.commands


def test_a_journal_of_a_later_release_is_refused(tmp_path):
    venue = Journaled(tmp_path)
    later = changes.TermStarted(2**31, "TEST", version=JOURNAL_VERSION + 1)
    json = changes.encode(later)
    report = BytesWriter()
    reports.write_header(report, reports.HEADER_SIZE - 2 + len(json), kinds.CHANGED, 0, 0, venue.now_ns, 0, 0, 0)
    venue.sequencer.writer.append(b"", report.getvalue() + json, 1, venue.now_ns, 0)
    venue.sequencer.writer.commit()
    with pytest.raises(Refusal, match="later release"):
        Journaled(venue.stop().path)


def test_a_checkpoint_is_compared_with_the_fold(tmp_path):
    venue = Journaled(tmp_path)
    venue.ledger.account(ALICE).move(USD, money.of(1), money.of(0))
    venue.checkpoint()
    with pytest.raises(CheckpointError):
        audited(venue.stop().path)


def test_missing_segments_are_found_although_checkpoints_cover_them(tmp_path):
    venue = Journaled(tmp_path)
    venue.trade_at_random(400)
    venue.checkpoint()
    venue.stop().paths("segment")[1].unlink()
    with pytest.raises(files.DamageError, match="no record"):
        audited(tmp_path)
    venue.paths("segment")[0].unlink()
    with pytest.raises(files.PrunedError, match="gapless repair"):
        audited(tmp_path)


def test_the_command_exits_0_only_if_all_is_whole_and_changes_nothing(tmp_path):
    venue = Journaled(tmp_path)
    venue.trade_at_random(200)
    checkpoint = venue.stop().checkpoint()
    before = contents(tmp_path)
    assert gapless("audit", tmp_path, "--rematch").returncode == 0
    assert contents(tmp_path) == before
    for path in (checkpoint, venue.paths("segment")[0]):
        flip(path, 500)
        outcome = gapless("audit", tmp_path)
        assert (outcome.returncode, str(path) in outcome.stderr, "Traceback" in outcome.stderr) == (1, True, False)
