"""The floor for many connections: an echo in C, and a client that paces it as the load generator paces an exchange.

The connections take turns, each with its share of the window, and one write holds a turn's requests.
"""

import asyncio
import itertools
import subprocess
import time
from pathlib import Path

import uvloop

from gapless.runtime import host
from gapless.tools.loadgen.plan import Plan

REQUEST_BYTES = 34  # the mean of the load generator's orders and cancels
TIMEOUT_S = 60


class Window:
    def __init__(self):
        self.unanswered_bytes = 0
        self.news = asyncio.Event()


class Reader(asyncio.Protocol):
    def __init__(self, window):
        self.window = window

    def data_received(self, data):
        self.window.unanswered_bytes -= len(data)
        self.window.news.set()


async def echoed_per_s(port, connections, seconds):
    window, size, loop = Window(), Plan().window, asyncio.get_running_loop()
    made = [await loop.create_connection(lambda: Reader(window), "127.0.0.1", port) for _ in range(connections)]
    turns, turn = itertools.cycle(transport for transport, _ in made), bytes(size // connections * REQUEST_BYTES)
    sent_bytes, started_s = 0, time.monotonic()
    async with asyncio.timeout(seconds + TIMEOUT_S):
        while (is_sending := time.monotonic() < started_s + seconds) or window.unanswered_bytes:
            while is_sending and window.unanswered_bytes + len(turn) <= size * REQUEST_BYTES:
                next(turns).write(turn)
                window.unanswered_bytes += len(turn)
                sent_bytes += len(turn)
            window.news.clear()
            await window.news.wait()
    rate = sent_bytes / REQUEST_BYTES / (time.monotonic() - started_s)
    for transport, _ in made:
        transport.close()
    return rate


def requests_per_s(directory, connections, seconds):
    program = directory / "epoll_echo"
    subprocess.run(["cc", "-O2", Path(__file__).with_name("epoll_echo.c"), "-o", program], check=True)
    host.allow_many_files()
    with subprocess.Popen([program], stdout=subprocess.PIPE) as echo:
        try:
            return uvloop.run(echoed_per_s(int(echo.stdout.readline()), connections, seconds))
        finally:
            echo.terminate()
