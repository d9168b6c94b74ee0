"""What a run measured."""

from msgspec import Struct

from gapless.tools.loadgen.latencies import percentile_ns
from gapless.tools.loadgen.records import Tally
from gapless_protocol import rejections

PERCENTILES = {f"p{percent}": percent for percent in (50, 90, 99, 99.9, 99.99)} | {"max": 100}
NOT_TRADING = {rejections.NAMES[code] for code in (rejections.HALTED, rejections.CLOSED, rejections.CANCEL_ONLY)}


class Figures(Struct):
    """`sent` is the sum of `accepted`, `canceled`, `late_cancels` and `rejected`. Only the first two are timed."""

    seconds: float
    orders_per_s: float
    sent: int
    accepted: int
    canceled: int
    late_cancels: int
    rejected: int
    rejections: dict[str, int]
    fills: int
    bought_lots: int
    sold_lots: int
    latency_us: dict[str, float]
    own_cpu_s: float

    def problem(self) -> str:
        """Why these figures do not measure an exchange that trades; empty if they do."""
        if self.accepted > self.rejected and not self.rejections.keys() & NOT_TRADING:
            return ""
        outcome = f"{self.accepted:,} orders were accepted and {self.rejected:,} rejected"
        return f"{outcome}: {self._reasons() or 'none was sent'}"

    def _reasons(self) -> str:
        return ", ".join(f"{name} {count:,}" for name, count in self.rejections.items())

    def lines(self) -> list[str]:
        reasons = self._reasons()
        return [
            f"throughput  {self.orders_per_s:,.0f} orders and cancels a second, for {self.seconds:.1f} s",
            f"sent        {self.sent:,}: {self.accepted:,} orders accepted, {self.canceled:,} cancels done, "
            f"{self.late_cancels:,} cancels too late",
            f"rejected    {self.rejected:,}" + (f": {reasons}" if reasons else ""),
            f"fills       {self.fills:,}: {self.bought_lots:,} lots bought, {self.sold_lots:,} sold",
            "latency us  " + "  ".join(f"{name} {value:,.1f}" for name, value in self.latency_us.items()),
            f"own CPU     {self.own_cpu_s / self.seconds:.0%} of a core",
        ]


def latency_us(distribution: list[tuple[int, int]]) -> dict[str, float]:
    return {name: percentile_ns(distribution, percent) / 1000 for name, percent in PERCENTILES.items()}


def figures(tally: Tally, seconds: float, own_cpu_s: float) -> Figures:
    return Figures(
        seconds=seconds,
        orders_per_s=int(tally.accepted + tally.canceled) / seconds,
        sent=tally.sent,
        accepted=tally.accepted,
        canceled=tally.canceled,
        late_cancels=tally.late_cancels,
        rejected=sum(tally.rejections.values()),
        rejections={rejections.NAMES.get(code, hex(code)): count for code, count in tally.rejections.items()},
        fills=tally.fills,
        bought_lots=tally.bought_lots,
        sold_lots=tally.sold_lots,
        latency_us=latency_us(tally.latencies.distribution()),
        own_cpu_s=own_cpu_s,
    )
