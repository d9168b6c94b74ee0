"""The simulator's first seeds. `python -m tests.simulation SEED` replays one that fails."""

from collections import Counter
from importlib.machinery import SourceFileLoader

import pytest

from gapless.engine import executor
from tests.simulation.failover import simulate_failover
from tests.simulation.faults import FAULTS
from tests.simulation.orders import STYLES
from tests.simulation.scenario import simulate

SEEDS = 100 if isinstance(executor.__loader__, SourceFileLoader) else 250
PATHS = [
    *(f"fault: {fault.__name__}" for fault in FAULTS),
    *(f"accepted: {style}" for style in set(STYLES) - {"off tick"}),
    *(f"crash in a {operation}" for operation in ("create", "rename", "sync", "write")),
    *(f"change: {name}" for name in ("DayStarted", "OrdersCanceled", "PhaseSet", "Retired", "VenueSet")),
    *(f"report: {kind}" for kind in ("carried", "crossed", "fee", "modified", "prevented", "refilled", "replaced")),
    *(f"transfer through a gateway: {outcome}" for outcome in ("applied", "invalid", "repeated")),
    *(f"transfer through the engine: {outcome}" for outcome in ("applied", "owned", "repeated")),
    "ack = disk",
    "ack = memory",
    "acknowledged reports lost, as ack = memory allows",
    "batch sent again",
    "books compared",
    "canceled on disconnect",
    "colocated",
    "consumer ahead of the journal",
    "damaged checkpoint skipped",
    "disconnect: slow",
    "message replayed",
    "order of an earlier attachment ignored",
    "orders sent again",
    "poison refused",
    "re-request answered",
    "rejected: insufficient_funds",
    "snapshot ahead",
    "snapshot fast-forwarded, reports",
    "snapshot resync",
    "source fenced",
    "split",
    "stopped by a disk error",
    "the account logged in again",
    "the account logged in at another gateway",
    "torn journal tail cut",
]


FAILOVER_SEEDS = 80
FAILOVER_PATHS = ["deposed", "failover", "leader alone", "seeded from a checkpoint", "unacknowledged tail cut"]


def run(seed, failover=False):
    try:
        return simulate_failover(seed) if failover else simulate(seed)
    except Exception as error:
        error.add_note(f"replay it with: python -m tests.simulation {seed}{' --failover' * failover}")
        raise


@pytest.mark.timeout(600)
def test_no_seed_finds_a_violation_and_together_they_reach_every_path():
    reached = Counter()
    for seed in range(SEEDS):
        reached.update(run(seed).world.reached)
    assert {path: reached[path] for path in PATHS if reached[path] < SEEDS // 50} == {}


def test_no_failover_loses_a_released_report():
    reached = sum((run(seed, failover=True).world.reached for seed in range(FAILOVER_SEEDS)), Counter())
    assert {path: reached[path] for path in FAILOVER_PATHS if reached[path] < FAILOVER_SEEDS // 10} == {}


def test_a_seed_fixes_the_whole_run():
    first, again, other = run(7), run(7), run(8)
    assert first.witness.stream == again.witness.stream != other.witness.stream
    assert first.world.reached == again.world.reached
