"""Runs at one rate after another, to find the highest that meets the goals."""

from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from gapless.tools.loadgen.figures import Figures
from gapless.tools.loadgen.goals import FIRST_RATE, STEP_SECONDS, Goals, rates_to_try
from gapless.tools.loadgen.run import Run
from gapless.tools.loadgen.series import Series


class Step(Struct):
    rate: float
    missed: list[str]
    figures: Figures

    def line(self) -> str:
        return f"ramp        {self.rate:,.0f} a second: {'; '.join(self.missed) or 'passed'}"


class Ramp:
    def __init__(self, goals: Goals) -> None:
        self.steps: list[Step] = []
        self._goals = goals

    def best(self) -> Step | None:
        return max((step for step in self.steps if not step.missed), key=lambda step: step.rate, default=None)

    def shown(self) -> Step | None:
        """The best step, or else the last."""
        return self.best() or next(reversed(self.steps), None)

    async def climb(self, load: Run, series: Series | None) -> None:
        """A step that `load.stop` cuts short does not count."""
        seconds, rates = load.plan.seconds or STEP_SECONDS, rates_to_try(load.plan.rate or FIRST_RATE)
        rate = next(rates)
        with suppress(StopIteration):
            while True:
                figures = await load.measure(replace(load.plan, rate=rate, seconds=seconds), series)
                if load.is_stopping:
                    return
                problem = figures.problem()
                missed = [problem] if problem else self._goals.missed_at(rate, figures, seconds)
                self.steps.append(Step(rate, missed, figures))
                if problem:
                    break
                rate = rates.send(not missed)
