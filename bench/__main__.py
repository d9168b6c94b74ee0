"""Runs the benchmarks, prints one table, and draws latency by percentile and against load."""

import argparse
import importlib
import json
import pkgutil
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from pathlib import Path

import bench
from bench import plots, table
from bench.other_commit import OtherCommit
from bench.rig import PEER_FIGURES
from gapless.domain import ledger

FIRST = ("latency", "throughput", "scale")


def benchmarks():
    names = [module.name for module in pkgutil.iter_modules(bench.__path__) if not module.name.startswith("_")]
    modules = {name: importlib.import_module(f"bench.{name}") for name in (*FIRST, *names)}
    return {name: module.rows for name, module in modules.items() if hasattr(module, "rows")}


def parse(known):
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}; all by default")
    add("--quick", action="store_true", help="small sizes: shows that it works, not how fast")
    add("--runs", type=int, default=1, help="the table gives the run with the median ratio")
    add("--against", metavar="COMMIT", help="also build that commit, and run its benchmarks in turn with these")
    add("--json", action="store_true", help="print the rows as JSON")
    add("--out", type=Path, default=Path("build/bench"), help="for plots and scratch files; use a real disk")
    add("--peers", type=Path, metavar="FILE", help="a JSON object of peers' figures, measured beside this run")
    add("--peer", action="append", default=[], metavar="NAME=N", help=f"one of {', '.join(PEER_FIGURES)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"there is no benchmark {unknown.pop()}; there are {', '.join(known)}")
    if arguments.runs < 1:
        parser.error("--runs is at least 1")
    try:
        given = dict(json.loads(arguments.peers.read_text(encoding="utf-8-sig"))) if arguments.peers else {}
        given |= dict(pair.partition("=")[::2] for pair in arguments.peer)
        arguments.peers = {name: float(figure) for name, figure in given.items()}
    except (OSError, TypeError, ValueError) as error:
        parser.error(f"a peer's figure cannot be read: {error}")
    for name, figure in arguments.peers.items():
        if name not in PEER_FIGURES or not figure > 0:
            parser.error(f"{name}={figure:g} is not a figure above zero for one of {', '.join(PEER_FIGURES)}")
    return arguments


def measure(rows, arguments, curves):
    with tempfile.TemporaryDirectory(dir=arguments.out.absolute()) as directory:
        yield from rows(bench.Run(Path(directory), arguments.quick, arguments.peers, curves))


def main():
    known = benchmarks()
    arguments = parse(known)
    if ledger.__file__.endswith(".py"):
        print("The cores are not compiled, so these figures mean little; use `make bench`.", file=sys.stderr)
    arguments.out.mkdir(parents=True, exist_ok=True)
    found, curves, failed = defaultdict(list), {}, []
    other = OtherCommit(arguments.against, arguments.out, arguments.quick) if arguments.against else None
    for _ in range(arguments.runs):
        for name in arguments.names or known:
            started_s = time.monotonic()
            try:
                rows = measure(known[name], arguments, curves)
                for row in other.compared(name, rows) if other else rows:
                    found[name, row.what].append(row)
            except Exception:
                traceback.print_exc()
                failed.append(name)
            print(f"{name}: {time.monotonic() - started_s:.0f} s", file=sys.stderr)
    rows = [(name, table.median(runs)) for (name, _), runs in found.items()]
    print(table.as_json(rows) if arguments.json else table.as_markdown(rows))
    for path in plots.draw(curves, arguments.out):
        print(f"drew {path}", file=sys.stderr)
    if failed:
        sys.exit(f"failed, so rows are missing: {', '.join(failed)}")


if __name__ == "__main__":
    main()
