import argparse
import asyncio
import contextlib
import json
import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
import uvloop
from tqdm import tqdm

from gapless.config.fields import Section
from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.tools.loadgen import target
from gapless.tools.loadgen.figures import Figures
from gapless.tools.loadgen.flows import STEP_CELLS
from gapless.tools.loadgen.goals import Goals
from gapless.tools.loadgen.plan import Plan
from gapless.tools.loadgen.ramp import Ramp
from gapless.tools.loadgen.run import Run
from gapless.tools.loadgen.series import Series
from gapless.tools.loadgen.session import CheckError

Options = TypeVar("Options", bound=Section)

PROGRESS_S = 0.25
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
PLACEHOLDERS = {"lobster": "FILE", "tls_authority": "FILE", "address": "HOST:PORT", "max_latency": "NAME=TIME,..."}
TOKEN_VARIABLE = "GAPLESS_TOKEN"
MISSED_STATUS = 3
SHORTEST_INTERVAL_S = 0.05
MAX_PLOTTED_INTERVALS = 100_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("place", metavar="DIR|URL", help="a sandbox's directory, or the URL of its admin API")
    _add_fields(parser, Plan)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    _add_fields(parser.add_argument_group("goals", f"A run that misses one exits with {MISSED_STATUS}."), Goals)
    add = parser.add_argument_group("files").add_argument
    add("--series", type=Path, metavar="FILE", help="CSV, with a row for each interval")
    add("--histogram", type=Path, metavar="FILE", help="HdrHistogram's interval log, or its percentiles if *.hgrm")
    add("--plot", type=Path, metavar="FILE", help="HTML, with throughput and latency")
    add("--interval", type=float, default=1, metavar="N", help="seconds in each (default: 1)")
    add = parser.add_argument_group("with a URL", f"The admin token is read from {TOKEN_VARIABLE}.").add_argument
    add("--token-file", type=Path, metavar="FILE", help="read it from this file instead")
    add("--admin-authority", default="", metavar="FILE", help="trust this PEM file for the admin API's certificate")
    add("--admin-name", default="", metavar="TEXT", help="the name in that certificate, if not the URL's host")


def _add_fields(parser: "argparse._ActionsContainer", options: type[Section]) -> None:
    for field in msgspec.structs.fields(options):
        kind, meta = _described(field.type)
        text = meta.description + (f" (default: {field.default})" if field.default else "")
        takes: dict[str, Any] = {"type": kind, "metavar": PLACEHOLDERS.get(field.name, "TEXT" if kind is str else "N")}
        how = {"action": "store_true"} if kind is bool else takes
        parser.add_argument(f"--{field.name.replace('_', '-')}", default=field.default, help=text, **how)


def _described(annotation: Any) -> tuple[Any, ...]:
    """The type and the Meta of a field, which may be optional."""
    parts = get_args(annotation)
    return get_args(parts[0]) if type(None) in parts else parts


def run(arguments: argparse.Namespace) -> int:
    plan, goals = _read(arguments, Plan), _read(arguments, Goals)
    if goals.ramp and (plan.orders or plan.lobster):
        raise Refusal("--ramp sends synthetic flow for --seconds at each rate; leave out --orders and --lobster")
    has_files = _check_files(arguments, plan)
    load, ramp = Run(_place(arguments, plan), plan), Ramp(goals) if goals.ramp else None
    with tempfile.TemporaryFile() if has_files else contextlib.nullcontext() as spool:
        series = None if spool is None else Series(arguments.interval, spool)
        figures, failed_check = uvloop.run(_trade(load, ramp, series))
        step = ramp.shown() if ramp else None
        figures = step.figures if step else figures
        failure = failed_check or (figures.problem() if figures else "")
        missed = _missed(load, goals, ramp, figures)
        if arguments.json:
            _print_json(load, ramp, figures, {"reconciled": not failed_check, "failure": failure or None}, missed)
        else:
            _print_text(load, ramp, figures, not failed_check, goals.are_set() and not missed and not failure)
        if series is not None:
            _write_files(arguments, series, step.rate if step else plan.rate, ramp, goals)
    for text in missed:
        print(f"gapless loadgen: missed a goal: {text}", file=sys.stderr)
    if failure:
        raise Refusal(failure)
    return MISSED_STATUS if missed else 0


def _read(arguments: argparse.Namespace, options: type[Options]) -> Options:
    try:
        return msgspec.convert(arguments, options, from_attributes=True)
    except msgspec.ValidationError as error:
        problem, _, name = str(error).partition(" - at `$.")
        if not name:
            raise Refusal(problem) from None
        name = name.rstrip("`")
        meaning = _described(options.__annotations__[name])[1].description
        bound = "" if "regex" in problem else f"; {problem.replace('`', '').lower()}"
        raise Refusal(f"--{name.replace('_', '-')} cannot be {getattr(arguments, name)!r} ({meaning}){bound}") from None


def _place(arguments: argparse.Namespace, plan: Plan) -> Home | target.Target:
    if "://" not in arguments.place:
        if ":" in arguments.place and not os.path.exists(arguments.place):
            raise Refusal("that is an address; give a directory, or the admin API's URL, such as https://HOST:PORT")
        return Home(Path(arguments.place))
    if arguments.token_file is not None:
        token = arguments.token_file.read_text(encoding="utf-8-sig", errors="replace")
    elif (token := os.environ.get(TOKEN_VARIABLE)) is None:
        raise Refusal(f"a URL needs the admin token, in {TOKEN_VARIABLE} or in --token-file")
    return target.remote(arguments.place, token.strip(), plan, arguments.admin_authority, arguments.admin_name)


def _check_files(arguments: argparse.Namespace, plan: Plan) -> bool:
    """Now, so that no long run ends in a file that cannot be written. Returns whether any is wanted."""
    paths = [path for path in (arguments.series, arguments.histogram, arguments.plot) if path is not None]
    if not SHORTEST_INTERVAL_S <= arguments.interval <= 86_400:
        raise Refusal(f"--interval is {arguments.interval:g}; allowed: {SHORTEST_INTERVAL_S} to 86400 seconds")
    if arguments.plot is not None and arguments.plot.suffix.lower() not in (".html", ".htm"):
        raise Refusal(f"--plot writes a web page, so name it {arguments.plot.stem}.html")
    if arguments.plot is not None and plan.seconds > MAX_PLOTTED_INTERVALS * arguments.interval:
        raise Refusal(f"--plot draws up to {MAX_PLOTTED_INTERVALS:,} intervals; give a longer --interval")
    named = [Path(path).resolve() for path in (*paths, plan.lobster, arguments.token_file) if path]
    if len(set(named)) < len(named):
        raise Refusal("one file is named twice, and would be overwritten")
    for path in paths:
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise Refusal(f"cannot write {path}: it is a folder, its folder is missing, or it is not yours")
    return bool(paths)


def _missed(load: Run, goals: Goals, ramp: Ramp | None, figures: Figures | None) -> list[str]:
    missed = goals.missed(figures, load.reconnects()) if figures else []
    if ramp is not None and ramp.steps and ramp.best() is None:
        lowest = ramp.steps[-1]
        missed = [f"no rate passed, down to {lowest.rate:,.0f} a second", *dict.fromkeys(lowest.missed + missed)]
    if goals.are_set() and load.is_stopping:  # or a job that was cancelled would let a deployment through
        missed.append("the run was stopped before its end")
    return missed


def _print_json(
    load: Run, ramp: Ramp | None, figures: Figures | None, checks: dict[str, Any], missed: list[str]
) -> None:
    told = (msgspec.to_builtins(figures) or {}) | {"reconnects": load.reconnects()}
    told |= {"skipped_rows": load.recording.skipped_rows if load.recording else 0, **checks, "missed": missed}
    if ramp is not None:
        best = ramp.best()
        told |= {"highest_rate": best and best.rate, "ramp": msgspec.to_builtins(ramp.steps)}
    print(json.dumps(told), flush=True)


def _print_text(load: Run, ramp: Ramp | None, figures: Figures | None, is_checked: bool, has_passed: bool) -> None:
    if figures is None:
        return
    lines = [step.line() for step in ramp.steps] if ramp else []
    if ramp is not None and (best := ramp.best()) is not None:
        lines.append(f"highest     {best.rate:,.0f} requests a second, at which these were measured:")
    lines += figures.lines()
    if load.recording:
        skipped = load.recording.skipped_rows
        lines.append(f"skipped     {skipped:,} rows: hidden fills, crosses, halts, and orders from before the file")
    if load.plan.reconnect:
        lines.append(f"reconnects  {load.reconnects():,}")
    if is_checked:
        lines.append("checked     every request was answered once, and every account's balances reconcile")
    if has_passed:
        lines.append("goals       all met")
    print("\n".join(lines), flush=True)


def _write_files(arguments: argparse.Namespace, series: Series, rate: float, ramp: Ramp | None, goals: Goals) -> None:
    from gapless.tools.loadgen import files  # its libraries are slow to import

    if arguments.series is not None:
        files.write_series(arguments.series, series)
    if arguments.histogram is not None:
        files.write_histogram(arguments.histogram, series, rate)
    if arguments.plot is not None:
        files.write_plot(arguments.plot, series, rate, ramp.steps if ramp else [], goals.latency_limits_us())


async def _trade(load: Run, ramp: Ramp | None, series: Series | None) -> tuple[Figures | None, str]:
    figures, loop = None, asyncio.get_running_loop()

    def stop() -> None:
        """The first signal ends the sending, and the checks still run. A second one ends the process."""
        load.stop()
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    try:
        async with load.connected():
            for number in STOP_SIGNALS:
                loop.add_signal_handler(number, stop)
            await load.prepare()
            progress = asyncio.create_task(_show_progress(load, ramp))
            try:
                if ramp is None:
                    figures = await load.measure(series=series)
                else:
                    await ramp.climb(load, series)
            finally:
                progress.cancel()
            await load.settle()
    except (CheckError, Refusal) as error:
        return figures, str(error)
    return figures, ""


async def _show_progress(load: Run, ramp: Ramp | None) -> None:
    total = load.plan.orders or (len(load.recording.steps) // STEP_CELLS if load.recording else None)
    with tqdm(total=total, unit=" orders", unit_scale=True, leave=False, disable=None) as bar:
        while not bar.disable:
            await asyncio.sleep(PROGRESS_S)
            tally, steps = load.run_state.tally, ramp.steps if ramp else []
            slowest = f"slowest {int(tally.latencies.max_ns) / 1e6:.1f} ms"
            bar.set_description_str(" ".join(steps[-1].line().split()[1:]) if steps else "", refresh=False)
            bar.set_postfix_str(f"{sum(tally.rejections.values()):,} rejected, {slowest}", refresh=False)
            bar.update(sum(step.figures.sent for step in steps) + int(tally.sent) - bar.n)
