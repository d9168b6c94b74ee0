"""`make bench` beside another commit, here one whose Makefile prints a figure and notes its turn."""

import shutil
import subprocess

import pytest

from bench import Row
from bench.other_commit import OtherCommit

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
MAKEFILE = """\
.PHONY: bench
bench:
\techo "theirs: $(ARGS)" >> ../../turns
\techo '[{"what": "rate", "value": 50, "unit": "orders/s"}, {"what": "wait", "value": 1, "unit": "s"}]'
"""


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Makefile").write_text(MAKEFILE)
    (tmp_path / "bench").mkdir()
    (tmp_path / "bench" / "speed.py").touch()
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm first"):
        subprocess.run(["git", *command.split()], check=True)
    return tmp_path / "out"


def ours(out):
    with (out / "turns").open("a") as turns:
        turns.write("ours\n")
    yield Row("rate", 100, "orders/s")
    yield Row("wait", 2, "ms")


def test_the_two_take_turns_and_like_rows_are_compared(out):
    other = OtherCommit("HEAD", out, quick=False)
    first, second = (list(other.compared("speed", ours(out))) for _ in range(2))
    compared = Row(f"rate, against {other.commit}", 100, "orders/s", other.commit, 50)
    assert first == second == [Row("rate", 100, "orders/s"), compared, Row("wait", 2, "ms")]
    theirs = "theirs: speed --json"
    assert (out / "turns").read_text().splitlines() == ["theirs: --help", "ours", theirs, theirs, "ours"]
    assert len(list(other.compared("newer", ours(out)))) == 2


def test_an_unknown_commit_is_named(out):
    with pytest.raises(SystemExit, match="no commit '--nothing'"):
        OtherCommit("--nothing", out, quick=False)
