"""Another commit, built by its own Makefile, whose benchmarks take turns with ours."""

import json
import os
import subprocess
import sys
from collections import Counter

from bench import Row


class OtherCommit:
    """Its build stays under `out` for the next time."""

    def __init__(self, name, out, quick):
        asked = ["git", "rev-parse", "--verify", "--quiet", "--short", "--end-of-options", f"{name}^{{commit}}"]
        self.commit = subprocess.run(asked, stdout=subprocess.PIPE, text=True, check=False).stdout.strip()
        if not self.commit:
            sys.exit(f"git knows no commit {name!r}")
        self._tree, self._turns = out.absolute() / "commits" / self.commit, Counter()
        self._options = "--json --quick" if quick else "--json"
        if not (self._tree / "Makefile").exists():
            self._tree.mkdir(parents=True, exist_ok=True)
            archive = subprocess.check_output(["git", "archive", self.commit])
            subprocess.run(["tar", "-x", "-C", self._tree], input=archive, check=True)
        self._make_bench("--help")  # so that nothing is compiled between two runs

    def compared(self, name, rows):
        """Our rows, each followed by its ratio to the same row there. `rows` is lazy, so each goes first in turn."""
        self._turns[name] += 1
        if self._turns[name] % 2:
            rows = list(rows)
        theirs = self._figures(name)
        for row in rows:
            yield row
            if (figure := theirs.get((row.what, row.unit))) is not None:
                yield Row(f"{row.what}, against {self.commit}", row.value, row.unit, self.commit, figure)

    def _figures(self, name):
        if not (self._tree / "bench" / f"{name}.py").exists():
            print(f"{self.commit} has no benchmark {name}", file=sys.stderr)
            return {}
        printed = self._make_bench(f"{name} {self._options}")
        return {(row["what"], row["unit"]): row["value"] for row in json.loads(printed)}

    def _make_bench(self, arguments):
        command = ["make", "--silent", "--no-print-directory", "-C", self._tree, "bench", f"ARGS={arguments}"]
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}  # or it runs our code
        return subprocess.check_output(command, text=True, env=environment)
