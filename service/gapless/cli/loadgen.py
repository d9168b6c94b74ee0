import argparse
import asyncio
import json
import signal
from pathlib import Path
from typing import Any, get_args

import msgspec
import uvloop
from tqdm import tqdm

from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.tools.loadgen.figures import Figures
from gapless.tools.loadgen.flows import STEP_CELLS
from gapless.tools.loadgen.plan import Plan
from gapless.tools.loadgen.run import Run
from gapless.tools.loadgen.session import CheckError

PROGRESS_S = 0.25
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
PLACEHOLDERS = {"lobster": "FILE", "tls_authority": "FILE", "address": "HOST:PORT"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    for field in msgspec.structs.fields(Plan):
        kind, meta = get_args(field.type)
        text = meta.description + (f" (default: {field.default})" if field.default else "")
        takes: dict[str, Any] = {"type": kind, "metavar": PLACEHOLDERS.get(field.name, "TEXT" if kind is str else "N")}
        how = {"action": "store_true"} if kind is bool else takes
        parser.add_argument(f"--{field.name.replace('_', '-')}", default=field.default, help=text, **how)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(arguments: argparse.Namespace) -> None:
    load = Run(Home(arguments.directory), _plan(arguments))
    figures, failed_check = uvloop.run(_trade(load))
    failure = failed_check or (figures.problem() if figures else "")
    skipped = load.recording.skipped_rows if load.recording else 0
    if arguments.json:
        checks = {"reconnects": load.reconnects(), "skipped_rows": skipped, "reconciled": not failed_check}
        print(json.dumps((msgspec.to_builtins(figures) or {}) | checks | {"failure": failure or None}))
    elif figures:
        print("\n".join(figures.lines()))
        if load.recording:
            print(f"skipped     {skipped:,} rows: hidden fills, crosses, halts, and orders from before the file")
        if load.plan.reconnect:
            print(f"reconnects  {load.reconnects():,}")
        if not failed_check:
            print("checked     every request was answered once, and every account's balances reconcile")
    if failure:
        raise Refusal(failure)


def _plan(arguments: argparse.Namespace) -> Plan:
    try:
        return msgspec.convert(arguments, Plan, from_attributes=True)
    except msgspec.ValidationError as error:
        problem, _, name = str(error).partition(" - at `$.")
        if not name:
            raise Refusal(problem) from None
        name = name.rstrip("`")
        meaning = get_args(Plan.__annotations__[name])[1].description
        bound = "" if "regex" in problem else f"; {problem.replace('`', '').lower()}"
        raise Refusal(f"--{name.replace('_', '-')} cannot be {getattr(arguments, name)!r} ({meaning}){bound}") from None


async def _trade(load: Run) -> tuple[Figures | None, str]:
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
            progress = asyncio.create_task(_show_progress(load))
            try:
                figures = await load.measure()
            finally:
                progress.cancel()
            await load.settle()
    except (CheckError, Refusal) as error:
        return figures, str(error)
    return figures, ""


async def _show_progress(load: Run) -> None:
    tally = load.run_state.tally
    total = load.plan.orders or (len(load.recording.steps) // STEP_CELLS if load.recording else None)
    with tqdm(total=total, unit=" orders", unit_scale=True, leave=False, disable=None) as bar:
        while not bar.disable:
            await asyncio.sleep(PROGRESS_S)
            slowest = f"slowest {int(tally.latencies.max_ns) / 1e6:.1f} ms"
            bar.set_postfix_str(f"{sum(tally.rejections.values()):,} rejected, {slowest}", refresh=False)
            bar.update(int(tally.sent) - bar.n)
