"""LOBSTER and ITCH files as runs of steps, one file or several merged by time."""

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from operator import attrgetter
from pathlib import Path

from gapless.errors import Refusal
from gapless.recordings import lobster
from gapless.recordings.itch import Messages
from gapless.recordings.steps import PHASE, Listing, Step
from gapless_protocol.marketdata import files
from gapless_protocol.marketdata.captures import GapWarning

# LOBSTER's AAPL_2012-06-21_..., then 20120621, and Nasdaq's 06212012.NASDAQ_ITCH50 and S062112-v50.txt.gz
DATES = (
    (r"(?<!\d)(\d{4}-\d\d-\d\d)(?!\d)", "%Y-%m-%d"),
    (r"(?<!\d)(20\d{6})(?!\d)", "%Y%m%d"),
    (r"^([01]\d{3}20\d\d)\.", "%m%d%Y"),
    (r"(?i)^S(\d{6})-v", "%m%d%y"),
)

Runs = Iterator[list[Step]]
_time_ns = attrgetter("time_ns")


def read(
    path: Path, symbol: str, listed: dict[str, Listing], on_read: Callable[[int], object] = lambda count: None
) -> Runs:
    """A run may be empty, so that the caller gets a turn while nothing is for it. `on_read` hears counts of bytes."""
    try:
        with files.unpacked(path) as file:
            if ".csv" in map(str.lower, path.suffixes) or b"\0" not in file.peek(64)[:64]:
                runs = lobster.read(path, file, _lobster_listing(path, symbol, listed))
            else:
                messages = Messages({symbol: listed[symbol]} if symbol else listed)
                runs = (messages.read(blocks) for _, blocks in files.blocks_in(path, file, _raise_at_gap))
            told, has_order = 0, False
            for run in runs:
                offset = os.lseek(file.fileno(), 0, os.SEEK_CUR)
                on_read(offset - told)
                told = offset
                has_order = has_order or any(step.action != PHASE for step in run)
                yield run
        if not has_order:
            raise Refusal(f"{path} has no order in {symbol or 'a listed symbol'}; start the exchange with its symbols")
    except files.FileError as error:
        raise Refusal(str(error)) from None
    except GapWarning as gap:
        raise Refusal(f"{path}: {gap}, so its book cannot be known") from None


def apart(recordings: Sequence[tuple[Path, Runs]]) -> list[Runs]:
    """The same runs, but two files with one symbol at the same time are refused: their trades would count twice."""
    spans: dict[Listing, dict[int, tuple[int, int]]] = {}  # by recording, its first and last time so far

    def checked(index: int, path: Path, runs: Runs) -> Runs:
        for run in runs:
            for listing in {step.listing for step in run}:
                known = spans.setdefault(listing, {})
                first_ns, last_ns = known[index] = known.get(index, (run[0].time_ns,))[0], run[-1].time_ns
                for other, (from_ns, until_ns) in known.items():
                    if other != index and from_ns < last_ns and first_ns < until_ns:
                        both = f"{path} and {recordings[other][0]} both have {listing.symbol}"
                        raise Refusal(f"{both} at the same time of one day; replay only one of them")
            yield run

    return [checked(index, *each) if len(recordings) > 1 else each[1] for index, each in enumerate(recordings)]


def merged(recordings: Sequence[Runs]) -> Runs:
    """By time. Of steps at the same time, those of an earlier recording come first."""
    unplayed: dict[Runs, list[Step]] = {runs: [] for runs in recordings}
    while len(unplayed) > 1:
        for runs in [runs for runs, run in unplayed.items() if not run]:
            while (run := next(runs, None)) == []:
                yield []
            if run is None:
                del unplayed[runs]
            else:
                unplayed[runs] = run
        # Nothing that is still unread can come before the end of the run that ends first.
        first = min(unplayed.values(), key=lambda run: run[-1].time_ns, default=[])
        due: list[Step] = []
        cut, end_ns = bisect_right, first[-1].time_ns if first else 0
        for run in unplayed.values():
            count = cut(run, end_ns, key=_time_ns)
            cut = bisect_left if run is first else cut
            due += run[:count]
            del run[:count]
        yield sorted(due, key=_time_ns)
    for runs, run in unplayed.items():
        yield run
        yield from runs


def date_of(path: Path) -> date | None:
    for pattern, form in DATES:
        for text in re.findall(pattern, path.name):
            with suppress(ValueError):
                return datetime.strptime(text, form).date()
    return None


def require(path: Path, symbol: str, listed: dict[str, Listing]) -> None:
    if symbol:
        require_listed(symbol, listed)
    if not path.is_file():
        raise Refusal(f"{path} is not a file")


def require_listed(symbol: str, listed: dict[str, Listing]) -> None:
    if symbol not in listed:
        raise Refusal(f"{symbol!r} is not listed; start the exchange with it among its symbols")


def _lobster_listing(path: Path, symbol: str, listed: dict[str, Listing]) -> Listing:
    listing = listed.get(symbol or path.name.partition("_")[0].upper())
    if listing is None:
        raise Refusal(f"the name of {path} does not start with a listed symbol, as AAPL_ does; give the symbol")
    return listing


def _raise_at_gap(warning: Warning) -> None:
    if isinstance(warning, GapWarning):
        raise warning
