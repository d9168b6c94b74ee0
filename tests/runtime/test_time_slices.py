import platform
from pathlib import Path

import pytest

from gapless.runtime import host
from tests.exchange import eventually


def slice_ns(pid):
    lines = Path(f"/proc/{pid}/sched").read_text().splitlines()
    return next(int(line.split()[-1]) for line in lines if line.startswith("se.slice"))


def has_custom_slices():
    return Path("/proc/self/sched").exists() and tuple(map(int, platform.release().split(".")[:2])) >= (6, 12)


@pytest.mark.skipif(not has_custom_slices(), reason="needs Linux 6.12, with the scheduler's figures in /proc")
def test_only_the_order_path_has_short_slices_even_after_a_child_restarts(exchange):
    first = exchange.pid("archiver")
    exchange.kill("archiver")
    eventually(lambda: exchange.pid("archiver") not in (first, None))
    exchange.wait_ready("archiver")
    short = {
        role
        for role in ("engine", "gateway", "archiver", "accounts")
        if slice_ns(exchange.pid(role)) == host.SHORT_SLICE_NS
    }
    assert short == {"engine", "gateway"}
