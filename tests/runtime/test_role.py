"""The life of a role: each script below is the start of one, in a process of its own."""

import errno
import json
import os
import socket
import subprocess
import sys
import textwrap

import pytest

from gapless.config.fields import split_address
from gapless.runtime import host, role
from gapless.runtime.log import FIELD_CHARACTERS, LINES_PER_EVENT
from tests.exchange import eventually

PROGRAM = """
import asyncio, logging, os, pathlib, sys, threading, time, warnings
from gapless.config.home import Home
from gapless.runtime import role as runtime

def fail():
    raise OSError({error}, os.strerror({error}))

async def fail_in_task():
    fail()

def when_told(action):
    asyncio.get_running_loop().add_reader(0, lambda: os.read(0, 1) and action())

async def start(role):
    metrics = role.serve_metrics(role.home.settings.view.metrics)
{body}

runtime.run_role("view", Home(pathlib.Path(sys.argv[1])), start, None)
"""


@pytest.fixture
def run_role(make_exchange):
    def run(body, error=errno.EMFILE, **settings):
        exchange = make_exchange(**settings)
        program = PROGRAM.format(body=textwrap.indent(textwrap.dedent(body), "    "), error=error)
        with exchange.log_path.open("a") as log:
            command = [sys.executable, "-c", program, exchange.path]
            exchange.processes["view"] = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log, bufsize=0)
        exchange.wait_ready("view")
        return exchange, exchange.processes["view"]

    return run


def log_lines(exchange):
    return [json.loads(line) for line in exchange.log().splitlines()]


@pytest.mark.parametrize(
    ("work", "error"),
    [
        ("role.every(0.001, fail)", errno.EMFILE),
        ("role.loop.call_later(0.001, fail)", errno.ECONNRESET),
        ("fail()", errno.ENOSPC),
        ("role.spawn(fail_in_task())", errno.ECONNRESET),
        ("asyncio.create_task(fail_in_task())", errno.EIO),
        ("threading.Thread(target=fail).start()", errno.EMFILE),
    ],
)
def test_background_work_that_fails_ends_the_role(run_role, work, error):
    exchange, process = run_role(f"when_told(lambda: {work})", error)
    process.stdin.write(b"x")
    assert process.wait(30) == 1
    last = log_lines(exchange)[-1]
    assert (last["event"], os.strerror(error) in last["cause"]) == ("role failed", True)


def test_a_scrape_sees_no_change_half_made_and_a_stuck_loop_is_reported(run_role):
    exchange, process = run_role("""
        runtime.STUCK_S = 0.5
        state = {"halfway": 0}
        metrics.gauge("halfway", "", lambda: state["halfway"])
        role.checks.append(lambda: "halfway" if state["halfway"] else "")

        def change_slowly():
            state["halfway"] = 1
            os.set_blocking(0, True)
            os.read(0, 1)
            state["halfway"] = 0

        when_told(change_slowly)
    """)
    assert exchange.metric("view", "gapless_halfway") == 0
    process.stdin.write(b"x")
    eventually(lambda: exchange.get("view", "/health") is None)
    assert {"gapless_halfway 0.0", "gapless_ready 0.0"} <= set(exchange.get("view", "/metrics").splitlines())
    process.stdin.write(b"x")
    exchange.wait_ready("view")


def test_a_metric_that_cannot_be_read_fails_the_scrape_and_not_the_role(run_role):
    exchange, _ = run_role('metrics.gauge("broken", "", fail)')
    eventually(lambda: exchange.get("view", "/metrics") is None)
    exchange.wait_ready("view")
    eventually(lambda: "scrape failed" in exchange.log())


def test_whatever_a_library_says_is_a_short_line_of_json(run_role):
    exchange, _ = run_role("""
        class Broken:
            def __del__(self):
                fail()

        Broken()
        warnings.warn("long \\udc80" * 10_000)
        for _ in range(100):
            logging.getLogger("asyncio").error("bad %s", "Zq7", exc_info=ValueError("Zq7"))
    """)
    eventually(lambda: "started" in exchange.log())
    said = [line for line in log_lines(exchange) if line["event"] == "library message"]
    assert len(said) == LINES_PER_EVENT
    assert (len(said[0]["text"]), said[1]["logger"], said[1]["error"]) == (FIELD_CHARACTERS, "asyncio", "ValueError")
    assert ("exception ignored" in exchange.log(), "Zq7" in exchange.log()) == (True, False)


def test_an_idle_http_connection_is_closed(run_role):
    exchange, _ = run_role("""
        from aiohttp import web
        from gapless.runtime import http, origins

        http.IDLE_S = 2
        address = role.home.settings.view.listen
        policy = origins.OriginPolicy(role.home.settings, address)
        await role.listen(address, await http.protocol_factory("view", web.Application(), policy))
    """)
    with socket.create_connection(split_address(exchange.settings.view.listen), 20) as caller:
        caller.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b"".join(iter(lambda: caller.recv(4096), b"")).startswith(b"HTTP/1.1 404")


@pytest.mark.parametrize(
    ("name", "topology", "limits"),
    [
        ("gateway", "split", ["gateway.max_connections"]),
        ("engine", "colocated", ["gateway.max_connections"]),
        ("feed", "split", ["feed.max_readers"]),
        ("engine", "split", []),
        ("archiver", "colocated", []),
    ],
)
def test_a_role_tells_only_of_its_own_lowered_limits(monkeypatch, make_exchange, name, topology, limits):
    said = {}
    monkeypatch.setattr(role.log, "warning", lambda event, **fields: said.update(fields))
    monkeypatch.setattr(role.open_files, "limit", lambda: 140)
    role._warn_of_host_limits(name, make_exchange(topology=topology).home)
    assert list(said.get("limits", [])) == limits


def test_a_small_receive_buffer_is_said_at_the_start(monkeypatch, make_exchange):
    said = {}
    monkeypatch.setattr(role.log, "warning", lambda event, **fields: said.update({event: fields}))
    monkeypatch.setattr(host, "granted_udp_buffers", lambda: (212_992, 212_992))
    role._warn_of_host_limits("feed", make_exchange().home)
    assert said["small receive buffer"]["granted_bytes"] == 212_992
