"""Benchmarks: `python -m bench [NAME ...]`, from the repository's root.

A benchmark is a module here with a function `rows(run: Run)` that yields each `Row`. It checks that the work it timed
was done, and raises if not. With `run.quick` it takes seconds, and otherwise well under a minute.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    """A target bounds `value / reference`, or the value itself where there is no reference."""

    what: str
    value: float
    unit: str
    against: str = ""  # the name of the floor or peer
    reference: float | None = None  # its figure, in the same unit
    at_least: float | None = None
    at_most: float | None = None


@dataclass
class Run:
    directory: Path  # empty, on a real disk, and removed afterwards
    quick: bool = False
    peers: dict[str, float] = field(default_factory=dict)  # figures measured beside this run
    curves: dict[str, dict[str, list[tuple[float, float]]]] = field(default_factory=dict)  # points, by plot and line
