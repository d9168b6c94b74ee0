import ctypes
import os
import shutil
import signal
import subprocess
from collections import deque

import pytest

from gapless.config import ports
from gapless.runtime import host
from tests.exchange import ONLY_LOOPBACK, Exchange

CLONE_NEWNET = 0x40000000
# Above the default ports and those of sandboxes, and below those of outgoing connections.
WORKERS_PORTS = range(19_000, 32_700)
MAX_WORKERS = 4


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "long: takes more than a few seconds, so `make test` leaves it to `make test-long`"
    )
    config.addinivalue_line("markers", "namespace: runs only in a network namespace that holds just loopback")
    if (config.getoption("numprocesses", 0) or 0) > MAX_WORKERS:
        raise pytest.UsageError(f"there are ports for {MAX_WORKERS} workers")
    host.allow_many_files()
    # A shell's background job ignores SIGINT, and so would every program that a test means to interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        _take_own_ports(int(worker.removeprefix("gw")) % MAX_WORKERS)
        if ONLY_LOOPBACK and os.geteuid() == 0:
            _take_own_namespace()


def _take_own_ports(worker):
    """An exchange that is stopped leaves its ports free, so another worker must never look there."""
    count = len(WORKERS_PORTS) // MAX_WORKERS // ports.BLOCKS.step * ports.BLOCKS.step
    own = WORKERS_PORTS[worker * count :][:count]
    ports.BLOCKS = own[:: ports.BLOCKS.step]
    ports._unguarded = deque(maxlen=len(ports.BLOCKS) // 3)


def _take_own_namespace():
    """Packet filters and bridges would reach the other workers' tests."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    subprocess.run(["sh", "-ec", "ip link set lo up multicast on; ip route add 224.0.0.0/4 dev lo"], check=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "cluster" in item.fixturenames:  # elections take seconds
            item.add_marker("long")
        if item.get_closest_marker("namespace") and not ONLY_LOOPBACK:
            item.add_marker(pytest.mark.skip(reason="needs a network namespace that holds just loopback"))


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


@pytest.fixture
def small_disk(tmp_path):
    path = tmp_path / "small"
    path.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield path
    subprocess.run(["umount", "--lazy", path], check=True)
