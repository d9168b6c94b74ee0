import ctypes
import os
import signal
import subprocess

import pytest

from gapless.runtime import host
from tests.exchange import Exchange

CLONE_NEWNET = 0x40000000


def pytest_configure():
    host.allow_many_files()
    # A shell's background job ignores SIGINT, and so would every program that a test means to interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Parallel workers (`-n`, as root on Linux) each get a network namespace, so that no ports or filters clash.
    if "PYTEST_XDIST_WORKER" in os.environ:
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "parallel tests need root, to make network namespaces")
        subprocess.run(["sh", "-ec", "ip link set lo up multicast on; ip route add 224.0.0.0/4 dev lo"], check=True)


@pytest.fixture
def make_exchange(tmp_path):
    """Makes exchanges that are not running yet, and stops them afterwards."""
    made = []

    def make(**settings):
        made.append(Exchange(tmp_path / f"exchange{len(made)}", **settings))
        return made[-1]

    yield make
    for exchange in made:
        exchange.down()
        if exchange.log_path.exists():
            print(exchange.log())


@pytest.fixture
def exchange(make_exchange):
    return make_exchange().up()
