"""Rows as one table."""

import json
import math

TITLES = ("what", "measured", "floor or peer", "ratio", "target", "")


def ratio(row):
    if row.reference is None:
        return None
    return row.value / row.reference if row.reference else math.inf


def judged(row):
    return row.value if row.reference is None else ratio(row)


def median(runs):
    """A ratio holds within a run only, so one run's whole row is taken."""
    return sorted(runs, key=judged)[len(runs) // 2]


def is_met(row):
    if row.at_least is None and row.at_most is None:
        return None
    return (row.at_least is None or judged(row) >= row.at_least) and (row.at_most is None or judged(row) <= row.at_most)


def as_json(rows):
    return json.dumps(
        [{"benchmark": name, **row._asdict(), "ratio": ratio(row), "met": is_met(row)} for name, row in rows], indent=1
    )


def as_markdown(rows):
    lines = [TITLES, *(_cells(name, row) for name, row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in lines)


def _cells(name, row):
    compared = row.reference is not None
    bounds = (("≥", row.at_least), ("≤", row.at_most))
    return (
        f"{name}: {row.what}",
        f"{_number(row.value)} {row.unit}",
        f"{row.against}: {_number(row.reference)}" if compared else row.against,
        _number(ratio(row)) if compared else "",
        ", ".join(f"{sign} {bound:,g}" for sign, bound in bounds if bound is not None),
        {True: "met", False: "MISSED", None: ""}[is_met(row)],
    )


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
