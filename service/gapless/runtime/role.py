"""The life of a role's process: listeners, timers, probes, signals, and stopping on any unexpected error."""

import asyncio
import contextlib
import gc
import os
import signal
import socket
import ssl
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any

import uvloop

from gapless.config.fields import is_encrypted
from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.runtime import histogram, host, link_tls, metrics, open_files
from gapless.runtime.limiter import MAX_HANDSHAKES, ConnectionLimiter, dropped
from gapless.runtime.log import capture_libraries, log, traceback_of
from gapless.runtime.on_loop import LoopReader
from gapless.runtime.origins import OriginPolicy

PULSE_S = 0.1
STUCK_S = 10
BACKLOG = 4096
YOUNG_OBJECTS = 50_000


class RebuildError(Exception):
    """The role's state is no longer of use. Its process starts afresh."""


class Process:
    """What a role's partitions share."""

    def __init__(self) -> None:
        self.on_stop = contextlib.AsyncExitStack()
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.started = False
        self.tasks: set[asyncio.Task[Any]] = set()
        self.partitions: dict[int, Role] = {}
        self.pollers: list[Callable[[], None]] = []
        self.stalls = histogram.durations()
        self._pulse_ns = time.monotonic_ns()

    def why_unhealthy(self) -> str:
        stuck = self.started and time.monotonic_ns() - self._pulse_ns > STUCK_S * 1e9
        return f"the event loop has not run for {STUCK_S} s" if stuck else ""

    def pulse(self) -> None:
        now_ns = time.monotonic_ns()
        if self.started:
            self.stalls.observe(max(0, now_ns - self._pulse_ns - int(PULSE_S * 1e9)))
        self._pulse_ns = now_ns


class Role:
    """A process as one partition sees it, with that partition's settings and probes."""

    def __init__(self, name: str, home: Home, process: Process) -> None:
        self.name = name
        self.home = home
        self.loop = asyncio.get_running_loop()
        self.on_stop = process.on_stop
        self.ended = process.ended
        self.pollers = process.pollers  # under busy-poll, each is called in every turn of the loop
        self.checks: list[Callable[[], str]] = []  # each says why the role is not ready, or nothing
        self._process = process
        self._failed_check = LoopReader(self.loop, self._run_checks, "starting")
        home.settings = open_files.fitted(home.settings)
        process.partitions[home.partition] = self

    def each_partition(self) -> list["Role"]:
        known = self._process.partitions
        return [
            known.get(home.partition) or Role(self.name, home, self._process) for home in self.home.each_partition()
        ]

    def serve_metrics(self, address: str) -> metrics.Metrics:
        served = metrics.Metrics(self.loop, lambda: not self.why_not_ready())
        served.counter(
            "collections", "Runs of the garbage collector", lambda: sum(g["collections"] for g in gc.get_stats())
        )
        served.histogram("loop_stall_seconds", "How late the event loop ran a timer", self._process.stalls)
        served.counters("strangers_dropped", "Connections cut before a handshake", "reason", lambda: dropped)
        probes = {"/health": self._process.why_unhealthy, "/ready": self.why_not_ready}
        with self.binding(address) as bound:
            metrics.serve(bound, served, probes, OriginPolicy(self.home.settings, address))
        return served

    @contextlib.contextmanager
    def binding(self, address: str, for_roles: bool = False) -> Iterator[tuple[str, int]]:
        try:
            yield self.home.bind(address, for_roles)
        except OSError as error:
            raise Refusal(
                f"the {self.name} cannot listen on {address}: {error.strerror}; "
                "stop what uses it, or change the address in gapless.toml"
            ) from None

    async def listen(
        self,
        address: str,
        protocol: Callable[[], asyncio.Protocol],
        tls: ssl.SSLContext | None = None,
        limiter: ConnectionLimiter | None = None,
        for_roles: bool = False,
        is_shared: bool = False,
    ) -> None:
        """`limiter` is for a protocol that does not itself bound its unauthenticated connections."""
        with self.binding(address, for_roles) as bound:
            listener = socket.create_server(bound, backlog=BACKLOG, reuse_port=is_shared)
        listener.setblocking(False)
        if limiter is not None:
            self.on_stop.callback(self.spawn(limiter.serve(listener, protocol, tls)).cancel)
        elif tls is None:
            self.on_stop.callback((await self.loop.create_server(protocol, sock=listener, backlog=BACKLOG)).close)
        else:
            limiter = ConnectionLimiter(self.name, MAX_HANDSHAKES)
            self.on_stop.callback(self.spawn(limiter.serve(listener, protocol, tls, handshake_only=True)).cancel)

    async def listen_for_roles(self, address: str, link: Callable[[], asyncio.Protocol]) -> None:
        tls = link_tls.context(self.home.secret, is_server=True) if is_encrypted(address) else None
        await self.listen(address, link, tls, for_roles=True)

    def tls(self, certificate: str, key: str) -> ssl.SSLContext | None:
        """Paths are relative to the exchange's directory."""
        if not certificate:
            if key:
                raise Refusal("tls_key is set without tls_certificate; set both, or neither")
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.home.path / certificate, self.home.path / key if key else None)
        except OSError as error:
            raise Refusal(f"cannot use the TLS certificate {certificate} and its key: {error}") from None
        return context

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """An exception in it ends the role."""
        task = self.loop.create_task(work)
        self._process.tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    def every(self, interval_s: float, action: Callable[[], object]) -> None:
        """An exception in it ends the role, as in any callback."""

        def run() -> None:
            if not self.ended.done():
                action()
                self.loop.call_later(interval_s, run)

        self.loop.call_later(interval_s, run)

    def serve_orders(self) -> None:
        """For the roles on the order path, once they have started."""
        host.touch_heap()
        host.ask_for_slices(host.SHORT_SLICE_NS)
        if self.home.settings.lock_memory:
            host.lock_memory()
        if self.home.settings.busy_poll:
            self._busy_poll()

    def _busy_poll(self) -> None:
        # While a callback is waiting, the loop polls without sleeping.
        call_soon, pollers = self.loop.call_soon, self.pollers

        def spin() -> None:
            for poll in pollers:
                poll()
            call_soon(spin)

        spin()

    def stop(self, error: BaseException | None = None) -> None:
        if self.ended.done():
            return
        if error is None:
            self.ended.set_result(None)
        else:
            self.ended.set_exception(error)

    def why_not_ready(self) -> str:
        """For the thread that serves the probes."""
        if self.ended.done():
            return "stopping"
        if not self._process.started:
            return "starting"
        return self._process.why_unhealthy() or self._failed_check.get()

    def _run_checks(self) -> str:
        return next(filter(None, (check() for check in self.checks)), "")

    def _on_task_done(self, task: asyncio.Task[Any]) -> None:
        self._process.tasks.discard(task)
        if not task.cancelled() and task.exception() is not None:
            self.stop(task.exception())

    def on_loop_error(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        # A callback that failed may have been about to schedule itself again, so it never passes for a lost peer.
        is_lost_peer = "handle" not in context and isinstance(error, ConnectionError | TimeoutError | ssl.SSLError)
        is_transport_error = "transport" in context and (isinstance(error, OSError) or _is_late_tls_write(error))
        # uvloop goes on looking a name up after the connect has timed out, as it may when the peer's host has died.
        is_abandoned_lookup = "future" in context and isinstance(error, socket.gaierror)
        if error is None or is_lost_peer or is_transport_error or is_abandoned_lookup:
            log.warning("connection failed", cause=context["message"], error=error)
        else:
            # The loop would only log it, and go on with damaged state.
            self.stop(error)

    def on_thread_error(self, failure: threading.ExceptHookArgs) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self.loop.call_soon_threadsafe(self.stop, failure.exc_value)


def _is_late_tls_write(error: BaseException | None) -> bool:
    """When a timeout closes a socket just as its handshake ends, uvloop still writes the last part to it."""
    return (
        isinstance(error, RuntimeError)
        and str(error).endswith("the handler is closed")
        and all(frame.f_code.co_filename.startswith("uvloop/") for frame, _ in traceback.walk_tb(error.__traceback__))
    )


def run_role(name: str, home: Home, start: Callable[[Role], Awaitable[None]], parent_socket: int | None) -> None:
    """`start` returns once the role works. The parent is told on its socket; if that closes, the role stops."""
    log.role = f"{name} {home.partition}" if home.partition else name
    capture_libraries()
    os.umask(0o077)
    home.data.mkdir(exist_ok=True)
    host.allow_many_files()
    host.keep_freed_memory()
    host.ask_for_slices(host.USUAL_SLICE)  # a child of the engine inherits a short one
    _warn_of_host_limits(name, home)
    has_started = False

    async def start_and_note(role: Role) -> None:
        nonlocal has_started
        await start(role)
        has_started = True

    try:
        uvloop.run(_live(name, home, start_and_note, parent_socket))
    except RebuildError as error:
        log.warning("rebuilding", cause=str(error))
        log.flush()
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    except Exception as error:
        if isinstance(error, Refusal) and not has_started:
            raise
        # Printing it would block on a full pipe, and the role would neither work nor exit.
        trace = {} if isinstance(error, Refusal | OSError) else {"traceback": traceback_of(error)}
        log.error("role failed", cause=str(error), **trace)
        sys.exit(1)
    finally:
        log.flush()


def _warn_of_host_limits(name: str, home: Home) -> None:
    if lowered := open_files.lowered_for(name, home.settings):
        log.warning("connection limits lowered", limits=lowered, cause=f"only {open_files.limit()} files may be open")
    if (granted := host.granted_udp_buffers()[0]) < host.UDP_BUFFER_BYTES:
        remedy = host.buffer_sysctl(host.UDP_BUFFER_BYTES)
        log.warning("small receive buffer", asked_bytes=host.UDP_BUFFER_BYTES, granted_bytes=granted, remedy=remedy)


async def _live(name: str, home: Home, start: Callable[[Role], Awaitable[None]], parent_socket: int | None) -> None:
    process = Process()
    role = Role(name, home, process)
    role.loop.set_exception_handler(role.on_loop_error)
    threading.excepthook = role.on_thread_error
    role.every(PULSE_S, process.pulse)
    for number in (signal.SIGTERM, signal.SIGINT):
        role.loop.add_signal_handler(number, role.stop)

    def on_orphaned(descriptor: int) -> None:
        role.loop.remove_reader(descriptor)
        role.stop()

    if parent_socket is not None:
        role.loop.add_reader(parent_socket, on_orphaned, parent_socket)

    async def begin() -> None:
        await start(role)
        gc.freeze()
        gc.set_threshold(YOUNG_OBJECTS)
        process.started = True
        log.info("started")
        if parent_socket is not None:
            with contextlib.suppress(OSError):
                os.write(parent_socket, b"\n")

    async with role.on_stop:
        role.spawn(begin())
        await role.ended
