import subprocess
import sys
from pathlib import Path

import pytest

from gapless.runtime import host

SCHEDULING = Path("/proc/self/sched")
ASK_AND_START_A_CHILD = """
import os, subprocess
from gapless.runtime import host
os.nice(1)
niceness = os.nice(0)
host.ask_for_short_slices()
assert os.nice(0) == niceness
subprocess.run(["grep", "-h", "se.slice", f"/proc/{os.getpid()}/sched", "/proc/self/sched"], check=True)
"""


def slices_in(text):
    return [int(line.split()[-1]) for line in text.splitlines() if line.startswith("se.slice")]


def has_custom_slices():
    release = sys.platform == "linux" and Path("/proc/sys/kernel/osrelease").read_text()
    return release and tuple(map(int, release.split(".")[:2])) >= (6, 12) and SCHEDULING.exists()


@pytest.mark.skipif(not has_custom_slices(), reason="needs Linux 6.12, with the scheduler's figures in /proc")
def test_a_short_slice_is_not_passed_to_a_child():
    shown = subprocess.check_output([sys.executable, "-c", ASK_AND_START_A_CHILD], text=True)
    assert slices_in(shown) == [host.SLICE_NS, *slices_in(SCHEDULING.read_text())]
