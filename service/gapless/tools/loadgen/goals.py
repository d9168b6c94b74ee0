"""What a run must achieve, and the search for the highest rate that does."""

import re
from collections.abc import Generator
from typing import Annotated

from gapless.config.fields import Section, doc
from gapless.tools.loadgen.figures import PERCENTILES, Figures

MICROSECONDS = {"us": 1, "µs": 1, "ms": 1_000, "s": 1_000_000}
LIMIT = re.compile(r"(?P<name>[\w.]+)=(?P<number>[0-9]{1,12}(\.[0-9]+)?)(?P<unit>us|µs|ms|s)")
FIRST_RATE = 1_000
STEP_SECONDS = 2
LOWEST_SHARE = 1 / 8  # of the first rate
HIGHEST_RATE = 10**8
PRECISION = 0.05
KEPT_UP = 0.95  # the share of a rate at which its requests must be answered


class Goals(Section, frozen=True, kw_only=True):
    """Each field is an option of `gapless loadgen`."""

    max_latency: Annotated[str, doc(f"such as p99=500us,max=20ms; of {', '.join(PERCENTILES)}")] = ""
    min_throughput: Annotated[float, doc("orders and cancels a second", ge=0, le=HIGHEST_RATE)] = 0
    max_rejected: Annotated[int, doc("orders that may be rejected", ge=0)] | None = None
    max_reconnects: Annotated[int, doc("reconnects that --reconnect may make", ge=0)] | None = None
    ramp: Annotated[
        bool, doc(f"find the highest rate within --max-latency, from --rate ({FIRST_RATE}) in steps of --seconds (2)")
    ] = False

    def __post_init__(self) -> None:
        if not self.latency_limits_us() and self.ramp:
            raise ValueError("--ramp needs a latency to stay within, such as --max-latency p99=1ms")

    def latency_limits_us(self) -> dict[str, float]:
        limits: dict[str, float] = {}
        for text in self.max_latency.lower().replace(" ", "").split(",") if self.max_latency else ():
            found = LIMIT.fullmatch(text)
            if found is None or found["name"] not in PERCENTILES or found["name"] in limits:
                raise ValueError(
                    f"--max-latency has {text!r}; allowed: each of {', '.join(PERCENTILES)} once, "
                    "with a time in us, ms or s, such as p99=500us"
                )
            limits[found["name"]] = float(found["number"]) * MICROSECONDS[found["unit"]]
        return limits

    def are_set(self) -> bool:
        return self != Goals()

    def missed(self, figures: Figures, reconnects: int) -> list[str]:
        found = self._missed_latencies(figures)
        if figures.orders_per_s < self.min_throughput:
            found.append(f"throughput is {figures.orders_per_s:,.0f} a second, below {self.min_throughput:,.0f}")
        if self.max_rejected is not None and figures.rejected > self.max_rejected:
            found.append(f"{figures.rejected:,} orders were rejected, above {self.max_rejected:,}")
        if self.max_reconnects is not None and reconnects > self.max_reconnects:
            found.append(f"there were {reconnects:,} reconnects, above {self.max_reconnects:,}")
        return found

    def missed_at(self, rate: float, figures: Figures, planned_s: float) -> list[str]:
        """A generous latency would pass a short step at a rate that builds an ever longer queue."""
        found = self._missed_latencies(figures)
        if (figures.seconds - figures.latency_us["p50"] / 1e6) * KEPT_UP > planned_s:  # a distant exchange is not slow
            found.append(f"only {figures.sent / figures.seconds:,.0f} of {rate:,.0f} requests a second were answered")
        return found

    def _missed_latencies(self, figures: Figures) -> list[str]:
        return [
            f"{name} latency is {figures.latency_us[name]:,.1f} us, above {limit_us:,.1f}"
            for name, limit_us in self.latency_limits_us().items()
            if figures.latency_us[name] > limit_us
        ]


def rates_to_try(first: float) -> Generator[float, bool, None]:
    """Send it whether each rate passed. It doubles until one fails, and then halves the interval."""
    passed, failed, rate = 0.0, float("inf"), first
    while first * LOWEST_SHARE <= rate <= HIGHEST_RATE and failed > passed * (1 + PRECISION):
        if (yield rate):
            passed = rate
        else:
            failed = rate
        rate = min(2 * rate, (passed + failed) / 2)
