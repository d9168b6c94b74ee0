"""The sequencer's clock, and its own commands."""

import pytest

from gapless.domain import changes, commands, kinds
from gapless.domain.limits import TURN_REPORTS
from gapless.engine.sequencer import THROTTLE_TURNS
from gapless_protocol import codes
from tests.engine.venue import SECOND_NS, iceberg, lifetime
from tests.journal.venue import ALICE, BOB, Journaled, audited

HOUR_NS = 3_600 * SECOND_NS


class Host:
    """Its monotonic clock is the venue's `now_ns`."""

    def __init__(self, path):
        self.venue, self.error_ns = Journaled(path), 0

    def wait(self, seconds):
        venue = self.venue
        venue.now_ns += int(seconds * SECOND_NS)
        venue.sequencer.follow_clock(venue.now_ns, venue.now_ns + self.error_ns)
        venue.sequencer.on_timer(venue.now_ns)
        venue.sequencer.commit()

    def send(self, source, number, change):
        self.venue.sequencer.submit(commands.batch(source, number, commands.change(change)), self.venue.now_ns)

    def restart(self):
        self.venue = Journaled(self.venue.stop().path, seed=1, now_ns=self.venue.now_ns + self.error_ns)
        self.error_ns = 0

    def bid_for(self, seconds):
        self.venue.order(ALICE, codes.BUY, 1, 100, lifetime(seconds))

    def open_bids(self):
        return self.venue.ledger.account(ALICE).orders.count


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("hours", [365 * 24, 5, -5])
def test_lifetimes_and_auctions_keep_their_lengths_when_the_clock_jumps_and_comes_back(tmp_path, hours, restarts):
    host = Host(tmp_path)
    host.venue.change(changes.PhaseSet(2, "opening", until_ns=host.venue.now_ns + 10 * SECOND_NS))
    host.bid_for(10)
    host.error_ns = hours * HOUR_NS
    host.wait(0.5)
    host.bid_for(3)
    host.wait(0.5)
    host.error_ns = 0
    if not restarts or hours < 0:  # a clock that is later after a restart cannot be told from a long stop
        host.wait(0)
        assert host.venue.sequencer.clock.steps == 2
    if restarts:
        host.restart()
    seen = []
    for _ in range(3):
        seen.append((host.open_bids(), host.venue.ledger.instrument(2).phase))
        host.wait(5)
    assert seen == [(2, kinds.OPENING), (1, kinds.OPENING), (0, kinds.TRADING)]
    assert abs(host.venue.ledger.time_ns - host.venue.now_ns) <= 6 * SECOND_NS
    audited(host.venue.stop().path, rematch=True)


def test_a_timer_that_crashes_the_engine_stops_no_other(tmp_path):
    host = Host(tmp_path)
    host.bid_for(2)
    host.send(77, 1, changes.Joined("gateway", "127.0.0.1:1"))
    host.venue.change(changes.Noted("all that is committed"))
    host.venue.sequencer.slicer.auctions_to_tick.append(1)
    host.venue.executor.watcher = lambda source, number: 1 / 0
    with pytest.raises(ZeroDivisionError):
        host.wait(0)
    host.restart()
    assert (host.venue.sequencer.suspended_kinds, host.open_bids()) == ({kinds.TICK}, 1)
    host.wait(0)
    host.wait(3)
    assert (77 in host.venue.ledger.sources, host.open_bids()) == (False, 0)


def test_after_a_burst_of_long_batches_long_work_waits_for_slices(tmp_path):
    host = Host(tmp_path)
    venue, fills, lengths = host.venue, TURN_REPORTS // 10 * 3, []
    for _ in range(15):
        venue.order(BOB, codes.SELL, 1_000, 100, iceberg(1))
    for _ in range(THROTTLE_TURNS + 3):
        before = venue.ledger.seq
        venue.order(ALICE, codes.BUY, fills, 100)
        lengths.append(venue.ledger.seq - before)
    assert lengths[0] > 2 * fills
    assert max(lengths[-2:]) < 20
    while not venue.ledger.backlog.is_empty():
        host.wait(0.005)
    host.wait(1)
    assert (venue.executor.market.open_orders, venue.ledger.backlog.throttled) == (0, False)
    audited(venue.stop().path, rematch=True)
