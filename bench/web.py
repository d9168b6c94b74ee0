"""Orders through one web process, each on disk before its answer, beside a bare aiohttp server on the same core."""

import asyncio
import contextlib
import json
import os
import struct
import subprocess
import sys
import time

import psutil
import uvloop

from bench import Row
from bench.rig import engine_core, off_core, running
from gapless.config.fields import split_address
from gapless.config.ports import on_free_ports
from tests.web.caller import Caller

CONNECTIONS = 64
IN_FLIGHT = 1_000  # on the one WebSocket; with few, the wait for the disk would set the rate
ORDER = {"symbol": "AAPL", "side": "BUY", "type": "LIMIT", "timeInForce": "GTC", "quantity": "1"}
ACCEPTED = b'"status":"NEW"'
UPGRADE = (
    b"GET /ws-api/v3 HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


def terms(number):
    """Bids that rest, at a thousand prices."""
    return ORDER | {"price": f"{1 + number % 1000 / 100:.2f}", "newClientOrderId": f"b{time.time_ns():x}-{number}"}


def post(caller, number):
    body = caller.signed(**terms(number))
    head = f"POST /api/v3/order HTTP/1.1\r\nHost: localhost\r\nX-MBX-APIKEY: {caller.key}\r\n"
    return (
        f"{head}Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )


def frame(caller, number):
    text = json.dumps(caller.message(number, "order.place", **terms(number)), separators=(",", ":")).encode()
    return struct.pack("!BBHI", 0x81, 0x80 | 126, len(text), 0) + text  # with a mask of zeros


class Sender(asyncio.Protocol):
    """Sends one request for each order that was accepted. The requests are signed beforehand."""

    def __init__(self, requests):
        self.requests = requests
        self.unanswered = 0
        self.tail = b""
        self.heard = asyncio.Event()
        self.done = asyncio.Event()

    def connection_made(self, transport):
        self.transport = transport

    def send(self, count):
        batch = self.requests[-count:]
        del self.requests[-count:]
        self.unanswered += len(batch)
        self.transport.write(b"".join(batch))
        if not self.unanswered:
            self.done.set()

    def data_received(self, data):
        self.heard.set()
        data = self.tail + data
        self.tail = data[1 - len(ACCEPTED) :]
        if count := data.count(ACCEPTED):
            self.unanswered -= count
            self.send(count)


async def send_all(address, requests, is_websocket):
    loop, count = asyncio.get_running_loop(), len(requests)
    senders = [Sender(requests) for _ in range(1 if is_websocket else CONNECTIONS)]
    async with asyncio.timeout(120):  # an order that is not accepted ends here
        for sender in senders:
            await loop.create_connection(lambda sender=sender: sender, *split_address(address))
            if is_websocket:
                sender.transport.write(UPGRADE)
                await sender.heard.wait()
        started_s = time.perf_counter()
        for sender in senders:
            sender.send(IN_FLIGHT if is_websocket else 1)
        for sender in senders:
            await sender.done.wait()
            sender.transport.close()
    return count / (time.perf_counter() - started_s)


def cpu_s(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


def measure(address, pid, requests, is_websocket):
    """Orders a second, and the server's microseconds of CPU for each."""
    count, before_s = len(requests), cpu_s(pid)
    return uvloop.run(send_all(address, requests, is_websocket)), (cpu_s(pid) - before_s) / count * 1e6


@contextlib.contextmanager
def bare_server(secret):
    address = on_free_ports({})["web"]["listen"]
    command = [sys.executable, "-u", "-m", "bench.web_bare", str(split_address(address)[1])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        try:
            server.stdin.write(secret.encode() + b"\n")
            server.stdin.flush()
            server.stdout.readline()
            yield address, server.pid
        finally:
            server.kill()


def rows(run):
    core = engine_core()
    with off_core(core), running(run, {"web": {"enabled": True}}) as exchange:
        exchange.add_account("BENCH", USD=10**9)
        caller, pid, placed = Caller(exchange, "BENCH"), exchange.pid("web"), 0
        caller.balance("USD")
        with bare_server(caller.secret) as bare:
            for each in (pid, bare[1]) if core >= 0 else ():
                os.sched_setaffinity(each, {core})
            for what, make, count in (("POSTs", post, 50_000), ("WebSocket orders", frame, 100_000)):
                count //= 20 if run.quick else 1
                requests = [make(caller, number) for number in range(count)]
                rate, cost_us = measure(caller.address, pid, requests.copy(), make is frame)
                floor, floor_us = measure(*bare, requests, make is frame)
                placed += count
                yield Row(f"{what}, each on disk", rate, "orders/s", "bare aiohttp", floor, at_least=0.7)
                yield Row(f"{what}, the web process's CPU for each", cost_us, "µs", "bare aiohttp", floor_us)
        if (found := exchange.metric("engine", "gapless_open_orders")) != placed:
            raise RuntimeError(f"{placed} orders were answered, and the engine has {found}")
        idle_s, before_s = 1 if run.quick else 5, cpu_s(pid)
        time.sleep(idle_s)
        yield Row("an idle web process", (cpu_s(pid) - before_s) / idle_s * 100, "% of a core", at_most=1)
