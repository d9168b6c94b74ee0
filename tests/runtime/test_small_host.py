"""A colocated exchange that may open few files, and inherits orphans as a container's process 1 does."""

import contextlib
import http.client
import json
import socket
import subprocess
import sys

import psutil
import pytest

from gapless.config.fields import split_address
from tests.exchange import GAPLESS, Exchange, eventually
from tests.feed.venue import mold_settings
from tests.wire import enter

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prctl")

OPEN_FILES = 400
LAUNCHER = f"""
import ctypes, os, resource, sys
PR_SET_CHILD_SUBREAPER = 36
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
resource.setrlimit(resource.RLIMIT_NOFILE, ({OPEN_FILES}, {OPEN_FILES}))
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture(scope="module")
def venue(tmp_path_factory):
    on = {"enabled": True}
    feed = on | mold_settings()
    path = tmp_path_factory.mktemp("small") / "exchange"
    exchange = Exchange(path, topology="colocated", engine={"segment_kb": 16}, feed=feed, view=on)
    exchange.prefix = [sys.executable, "-c", LAUNCHER]
    try:
        yield exchange.up()
    finally:
        exchange.down()
    assert all(map(json.loads, exchange.log().splitlines()))


def status(address, path="/", **headers):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def test_a_crowd_of_idle_sockets_leaves_the_journal_its_files(venue):
    venue.add_account("alice", USD=1_000_000)
    with contextlib.ExitStack() as crowd:
        for _ in range(OPEN_FILES + 100):
            crowd.enter_context(socket.create_connection(split_address(venue.settings.gateway.listen)))
        alice = venue.login("alice")
        for number in range(1, 500):  # several segments
            alice.send(enter(number, "B", 1, "1"))
        assert {alice.read().kind for _ in range(1, 500)} == {"A"}
    assert ("restarting" in venue.log(), "connection limits lowered" in venue.log()) == (False, True)


def test_the_doctor_tells_of_the_lowered_limits(venue):
    command = [*venue.prefix, *GAPLESS, "doctor", venue.path, "--json"]
    finding = json.loads(subprocess.run(command, capture_output=True).stdout)["open files"]
    assert (finding["verdict"], "gateway.max_connections to 204" in finding["seen"]) == ("warn", True)


def test_the_view_outlasts_callers_that_never_hang_up(venue):
    with contextlib.ExitStack() as crowd:
        for _ in range(OPEN_FILES + 100):
            caller = crowd.enter_context(socket.create_connection(split_address(venue.settings.view.listen), 20))
            caller.sendall(b"GET /api/market HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert caller.recv(4096).startswith(b"HTTP/1.1 200")


def test_a_malformed_request_is_logged_without_its_bytes(venue):
    assert status(venue.settings.view.listen, Cookie="Zq7" * 3_000) == 400
    eventually(lambda: "library message" in venue.log())
    assert "Zq7" not in venue.log()


@pytest.mark.parametrize("header", [{"Host": "other.example"}, {"Origin": "https://other.example"}])
def test_no_port_answers_a_foreign_web_page(venue, header):
    settings = venue.settings
    token = {"Authorization": f"Bearer {venue.home.credential('admin.token')}"}
    pages = {settings.view.listen: "/", settings.engine.metrics: "/metrics", settings.admin.listen: "/openapi.json"}
    for address, path in pages.items():
        assert (status(address, path, **token), status(address, path, **token, **header)) == (200, 403)


def test_the_archiver_of_a_dead_engine_is_reaped(venue):
    archiver = venue.pid("archiver")
    venue.kill("engine")
    eventually(lambda: not psutil.pid_exists(archiver))
