"""Writes a run's intervals as CSV, for HdrHistogram's tools, and as a plot."""

import csv
import io
import re
from collections import Counter
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path

from hdrh.histogram import HdrHistogram
from plotly.subplots import make_subplots

from gapless.tools.loadgen.figures import PERCENTILES, latency_us
from gapless.tools.loadgen.ramp import Step
from gapless.tools.loadgen.series import Series

HIGHEST_NS = 10**16  # beyond the longest run
DIGITS = 3
NINES = ("0%", "90%", "99%", "99.9%", "99.99%", "99.999%", "99.9999%")


def write_series(path: Path, series: Series) -> None:
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        counts = ["time", "elapsed_s", "seconds", "rate", "sent", "orders_per_s", "rejected", "fills"]
        rows.writerow([*counts, *(f"{name}_us" for name in PERCENTILES)])
        for one in series:
            start = datetime.fromtimestamp(series.started_s + one.start_s, UTC).isoformat(timespec="milliseconds")
            times = start, f"{one.start_s:.3f}", f"{one.seconds:.3f}"
            made = one.rate or "", one.sent, round(one.answered / one.seconds, 1), one.rejected, one.fills
            latencies = latency_us(one.latencies).values() if one.latencies else [""] * len(PERCENTILES)
            rows.writerow([*times, *made, *latencies])


def write_histogram(path: Path, series: Series, rate: float) -> None:
    """The percentiles at that rate, in milliseconds, if the name ends in .hgrm. Else a log of all the intervals."""
    if path.suffix.lower() == ".hgrm":
        histogram, table = _histogram(_total(series, rate)), io.BytesIO()
        histogram.output_percentile_distribution(table, 1e6)
        deviation = f"{histogram.get_stddev() / 1e6:12.3f}"  # the library leaves this one in nanoseconds
        path.write_text(re.sub(r"(?<=StdDeviation   = )[^]]*", deviation, table.getvalue().decode()))
        return
    # The library's own writer fails on a start time, and cuts each maximum to whole milliseconds.
    with path.open("w") as file:
        started = datetime.fromtimestamp(series.started_s, UTC)
        print("#[Histogram log format version 1.3]", file=file)
        print(f"#[StartTime: {series.started_s:.3f} (seconds since epoch), {started:%c UTC}]", file=file)
        print('"StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram"', file=file)
        for one in series:
            histogram = _histogram(one.latencies)
            times = f"{one.start_s:.3f},{one.seconds:.3f},{histogram.get_max_value() / 1e6:.3f}"
            print(times, histogram.encode().decode(), sep=",", file=file)


def write_plot(path: Path, series: Series, rate: float, steps: list[Step], limits_us: dict[str, float]) -> None:
    """One HTML file that needs no network."""
    at_rate = f", at {rate:,.0f} a second" if rate else ""
    titles = ["Throughput", "Latency", f"Latency by percentile{at_rate}", *(["Latency by rate"] if steps else [])]
    plot = make_subplots(rows=len(titles), subplot_titles=titles, vertical_spacing=0.3 / len(titles))
    plot.update_layout(template="plotly_white", height=340 * len(titles), title="gapless loadgen")
    points = [
        (one.start_s + one.seconds, one.answered / one.seconds, latency_us(one.latencies) if one.latencies else {})
        for one in series
    ]
    ends_s = [point[0] for point in points]
    alone = {"showlegend": False, "line_color": "dimgray", "col": 1}
    plot.add_scatter(x=ends_s, y=[point[1] for point in points], name="throughput", row=1, **alone)
    by_rate = sorted(steps, key=lambda step: step.rate)
    for name, color in zip(PERCENTILES, plot.layout.template.layout.colorway, strict=False):
        style = {"name": name, "legendgroup": name, "line_color": color, "col": 1}
        plot.add_scatter(x=ends_s, y=[point[2].get(name) for point in points], row=2, **style)
        if steps:
            latencies = [step.figures.latency_us[name] for step in by_rate]
            plot.add_scatter(x=[step.rate for step in by_rate], y=latencies, showlegend=False, row=4, **style)
        for row in (2, 4)[: 2 if steps else 1] if name in limits_us else ():
            plot.add_hline(limits_us[name], row=row, col=1, line={"dash": "dash", "color": color, "width": 1})
    total = _total(series, rate)
    below = [0, *accumulate(count for _, count in total)]
    rarities = [below[-1] / (below[-1] - count) for count in below[:-1]]  # 100 is the 99th percentile
    plot.add_scatter(x=rarities, y=[ns / 1000 for ns, _ in total], name="latency", row=3, **alone)
    plot.update_yaxes(title="microseconds", type="log", dtick="D2", tickformat=",~r")
    plot.update_yaxes(title="orders and cancels a second", type="linear", tickmode="auto", rangemode="tozero", row=1)
    plot.update_xaxes(title="seconds")
    plot.update_xaxes(title="", type="log", tickvals=[10**n for n in range(len(NINES))], ticktext=NINES, row=3)
    plot.update_xaxes(title="requests a second", type="log", row=4)
    plot.write_html(path, config={"displaylogo": False})


def _total(series: Series, rate: float) -> list[tuple[int, int]]:
    counts: Counter[int] = Counter()
    for one in series:
        if one.rate == rate:
            counts.update(dict(one.latencies))
    return sorted(counts.items())


def _histogram(latencies: list[tuple[int, int]]) -> HdrHistogram:
    histogram = HdrHistogram(1, HIGHEST_NS, DIGITS)
    for value_ns, count in latencies:
        histogram.record_value(value_ns, count)
    return histogram
