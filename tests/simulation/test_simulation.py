"""The simulator's first seeds. `python -m tests.simulation SEED` replays one that fails."""

from collections import Counter
from importlib.machinery import SourceFileLoader

import pytest

from gapless.engine import executor
from tests.simulation.catalog import SCENARIOS
from tests.simulation.faults import FAULTS
from tests.simulation.orders import STYLES

IS_COMPILED = not isinstance(executor.__loader__, SourceFileLoader)
SEEDS = {
    "single": 150 if IS_COMPILED else 100,
    "partitions": 40,
    "failover": 50,
    "redundant": 30,
    "clusters": 8,
    "fix": 12,
}
PATHS = [
    *(f"fault: {fault.__name__}" for fault in FAULTS),
    *(f"accepted: {style}" for style in set(STYLES) - {"off tick"}),
    *(f"crash in a {operation}" for operation in ("create", "rename", "sync", "write")),
    *(f"change: {name}" for name in ("DayStarted", "OrdersCanceled", "PhaseSet", "Retired", "VenueSet")),
    *(f"change: {name}" for name in ("CancelDeferred", "ClockStepped", "DayRollDeferred", "MatchingDeferred")),
    *(f"report: {kind}" for kind in ("carried", "crossed", "fee", "modified", "prevented", "refilled", "replaced")),
    *(f"transfer through a gateway: {outcome}" for outcome in ("applied", "invalid", "repeated")),
    *(f"transfer through the engine: {outcome}" for outcome in ("applied", "repeated")),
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
    "logged in by key",
    "report: copied",
    "message replayed",
    "order of an earlier attachment ignored",
    "orders sent again",
    "poison refused",
    "re-request answered",
    "rejected: disk_full",
    "rejected: insufficient_funds",
    "rejected: stale",
    "snapshot ahead",
    "snapshot fast-forwarded, reports",
    "snapshot resync",
    "source fenced",
    "split",
    "stopped by a disk error",
    "sync overlapped",
    "the account logged in again",
    "the account logged in at another gateway",
    "torn journal tail cut",
    "wrong journal refused",
]
FAILOVER_PATHS = [
    "stepped down",
    "failover",
    "handed over",
    "no standby",
    "copying the leader's checkpoint and journal",
    "dropping reports that the leader lacks",
    "fault: restore_etcd",
]
REDUNDANT_PATHS = [
    "batch sent again",
    "client traded on through a failover",
    "stepped down",
    "failover",
    "handed over",
    "logged in by key",
    "message replayed",
    "transfer through the engine: owned",
]
CLUSTERS_PATHS = [
    "account split between gateways",
    "client traded on through a failover",
    "failover",
    "funds of another partition spent",
    "handed over",
    "host lost with all its partitions",
]
PARTITION_PATHS = [
    *(f"fault: {fault}" for fault in ("kill_consumer", "kill_engine", "lose_power", "pause_role")),
    "2 partitions",
    "3 partitions",
    "account split between gateways",
    "canceled on disconnect",
    "change: DayStarted",
    "end of session on partition 1",
    "logged in by key",
    "funds of another partition spent",
    "order of an earlier attachment ignored",
    "rejected: insufficient_funds",
    "snapshot ahead",
    "snapshot resync",
    "the account was closed, taken or refused on another partition",
    "withdrawal from an owned account",
    "withdrawal from an unowned account",
    "withdrawal put off",
]
FIX_PATHS = ["FIX fill", "FIX message sent again", "FIX requests asked for again"]


def run(scenario, seed):
    try:
        return SCENARIOS[scenario](seed)
    except Exception as error:
        error.add_note(f"replay it with: python -m tests.simulation {seed} --scenario {scenario}")
        raise


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("scenario", "paths", "seeds_per_hit"),
    [
        ("single", PATHS, 50),
        ("partitions", PARTITION_PATHS, 10),
        ("failover", FAILOVER_PATHS, 10),
        ("redundant", REDUNDANT_PATHS, 10),
        ("clusters", CLUSTERS_PATHS, 8),
        ("fix", FIX_PATHS, 1),
    ],
    ids=list(SCENARIOS),
)
def test_no_seed_finds_a_violation_and_together_they_reach_every_path(scenario, paths, seeds_per_hit):
    reached = Counter()
    for seed in range(SEEDS[scenario]):
        reached.update(run(scenario, seed).world.reached)
    assert {path: reached[path] for path in paths if reached[path] < SEEDS[scenario] // seeds_per_hit} == {}


def test_a_seed_fixes_the_whole_run():
    first, again, other = (run("single", seed) for seed in (7, 7, 8))
    assert first.witness.stream == again.witness.stream != other.witness.stream
    assert first.world.reached == again.world.reached


@pytest.mark.parametrize("scenario", ["partitions", "redundant"])
def test_a_seed_fixes_a_run_with_several_engines(scenario):
    assert run(scenario, 7).world.reached == run(scenario, 7).world.reached
