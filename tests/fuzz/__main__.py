"""Fuzzes each parser for a given time, and stops at the first failure."""

import argparse
import faulthandler
import itertools
import time
from collections import Counter

from tests.fuzz.targets import TARGETS, run

HANG_S = 60

parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"any of {', '.join(TARGETS)}; all if none")
parser.add_argument("--seconds", type=float, default=10, help="for each target; 0 runs one seed")
parser.add_argument("--seed", type=int, default=0, help="the first seed")
options = parser.parse_args()
if unknown := set(options.targets) - set(TARGETS):
    parser.error(f"there is no target {unknown.pop()}")

faulthandler.enable()
for name in options.targets or TARGETS:
    outcomes, deadline_s = Counter(), time.monotonic() + options.seconds
    for seed in itertools.count(options.seed):
        # A thread watches, because a loop in compiled code never sees a signal.
        faulthandler.dump_traceback_later(HANG_S, exit=True)
        outcomes += run(name, seed)
        if time.monotonic() >= deadline_s:
            break
    print(f"{name}: seeds {options.seed} to {seed}, {dict(outcomes)}", flush=True)
