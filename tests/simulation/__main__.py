"""python -m tests.simulation SEED replays one seed aloud; with --count it runs many."""

import argparse
from collections import Counter

from tqdm import tqdm

from tests.simulation.catalog import SCENARIOS

parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
parser.add_argument("seed", type=int, help="the first seed")
parser.add_argument("--count", type=int, default=1, help="how many seeds to run")
parser.add_argument("--paths", action="store_true", help="print how often each path was reached")
parser.add_argument("--scenario", choices=SCENARIOS, default="single", help="what to simulate (default: single)")
options = parser.parse_args()
run = SCENARIOS[options.scenario]

reached, failures = Counter(), 0
if options.count == 1:
    reached = run(options.seed, verbose=True).world.reached
else:
    for seed in tqdm(range(options.seed, options.seed + options.count), unit="seed", disable=None):
        try:
            reached.update(run(seed).world.reached)
        except Exception as error:
            failures += 1
            tqdm.write(f"seed {seed}: {type(error).__name__}: {error}")
if options.paths:
    for path, count in sorted(reached.items()):
        print(f"{count:12,}  {path}")
print(f"{options.count:,} seeds, {failures:,} failed")
raise SystemExit(bool(failures))
