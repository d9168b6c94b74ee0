"""Every fourth seed leaves the days and phases to the scheduler, under a clock that jumps."""

import pytest

from gapless.engine import scheduler
from tests.simulation.scenario import simulate
from tests.simulation.world import ViolationError


def test_a_scheduler_that_trusts_steps_taken_in_the_future_is_caught(monkeypatch):
    def run_seeds():
        for seed in range(3, 100, 4):
            simulate(seed)

    monkeypatch.setattr(scheduler, "MAX_EARLY_S", 10**10)
    with pytest.raises(ViolationError, match="all converges once the faults stop"):
        run_seeds()
