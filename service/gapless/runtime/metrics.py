"""A role's HTTP endpoints: /metrics, /health and /ready. Cores count in plain integers, read at each scrape."""

import asyncio
import contextlib
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from http.server import BaseHTTPRequestHandler
from itertools import accumulate
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from gapless.runtime.histogram import Histogram
from gapless.runtime.log import log
from gapless.runtime.on_loop import LoopReader
from gapless.runtime.origins import OriginPolicy

NANOSECONDS = 1e9
MAX_CONNECTIONS = 32
REQUEST_S = 5
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics(Collector):
    """Names get the prefix gapless_, and counters the suffix _total. Each `read` runs on the event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop, is_ready: Callable[[], bool]) -> None:
        """`is_ready` runs on the scrape's thread, so that it can report a stuck loop."""
        self._families: list[Callable[[], Metric]] = []
        self._is_ready = is_ready
        self._reader = LoopReader[list[Metric]](loop, lambda: [family() for family in self._families], [])

    def counter(self, name: str, text: str, read: Callable[[], Any]) -> None:
        self._families.append(lambda: CounterMetricFamily(f"gapless_{name}", text, read()))

    def gauge(self, name: str, text: str, read: Callable[[], Any]) -> None:
        self._families.append(lambda: GaugeMetricFamily(f"gapless_{name}", text, read()))

    def counters(self, name: str, text: str, label: str, read: Callable[[], Mapping[str, int]]) -> None:
        def family() -> Metric:
            counters = CounterMetricFamily(f"gapless_{name}", text, labels=[label])
            for value, count in read().items():
                counters.add_metric([value], count)
            return counters

        self._families.append(family)

    def histogram(self, name: str, text: str, histogram: Histogram) -> None:
        """One whose name ends in _seconds observes nanoseconds."""
        unit = NANOSECONDS if name.endswith("_seconds") else 1
        bounds = [str(int(histogram.first_bound << n) / unit) for n in range(len(histogram.counts) - 1)] + ["+Inf"]

        def family() -> Metric:
            buckets = list(zip(bounds, accumulate(map(int, histogram.counts)), strict=True))
            return HistogramMetricFamily(f"gapless_{name}", text, buckets, histogram.total / unit)

        self._families.append(family)

    def collect(self) -> Iterable[Metric]:
        ready = GaugeMetricFamily("gapless_ready", "Whether the role can do its job", self._is_ready())
        return [ready, *self._reader.get()]


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1_024

    def __init__(self, address: tuple[str, int], handler: type[BaseHTTPRequestHandler]) -> None:
        super().__init__(address, handler)
        self._deadlines_s: dict[Any, float] = {}  # of each connection, oldest first

    def process_request(self, request: Any, client_address: Any) -> None:
        self._deadlines_s[request] = time.monotonic() + REQUEST_S
        super().process_request(request, client_address)

    def service_actions(self) -> None:
        """Runs after each new connection, and each second. The oldest makes room for a real scraper."""
        self._deadlines_s = {request: due_s for request, due_s in self._deadlines_s.items() if request.fileno() >= 0}
        for request, deadline_s in list(self._deadlines_s.items()):
            if len(self._deadlines_s) > MAX_CONNECTIONS or deadline_s < time.monotonic():
                del self._deadlines_s[request]
                with contextlib.suppress(OSError):
                    request.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(error := sys.exception(), ConnectionError):  # a scraper that hangs up is no news
            log.error("scrape failed", cause=repr(error))


def serve(
    address: tuple[str, int], metrics: Metrics, probes: Mapping[str, Callable[[], str]], origins: OriginPolicy
) -> None:
    """Serves from a thread, so that a stuck loop is reported. A probe returns what is wrong, or nothing."""
    registry = CollectorRegistry()
    registry.register(metrics)
    ProcessCollector(registry=registry)

    def answer(path: str) -> tuple[int, str, bytes]:
        if path == "/metrics":
            return 200, CONTENT_TYPE, generate_latest(registry)
        if path in probes:
            problem = probes[path]()
            return 503 if problem else 200, "text/plain", f"{problem or 'ok'}\n".encode()
        return 404, "text/plain", b"try /metrics, /health or /ready\n"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if refusal := origins.refusal(self.headers["Host"], self.headers["Origin"]):
                status, content_type, body = 403, "text/plain", f"{refusal}\n".encode()
            else:
                status, content_type, body = answer(self.path.partition("?")[0])
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Scrapes are not logged."""

    threading.Thread(target=_Server(address, Handler).serve_forever, args=(1,), daemon=True).start()
