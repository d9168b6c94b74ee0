import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = ("etcd", "nft", "ip", "unshare", "nsenter")


@pytest.mark.skipif(os.geteuid() != 0 or not all(map(shutil.which, PROGRAMS)), reason=f"needs root and {PROGRAMS}")
@pytest.mark.long
def test_one_fault_of_each_kind():
    command = ["unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$0" -m tests.cluster.drill', sys.executable]
    outcome = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    assert outcome.stdout.count("longest pause") == 4
