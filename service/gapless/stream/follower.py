"""The subscriber's sockets and timers."""

import asyncio
import contextlib
import itertools
import socket
import time
from collections.abc import Callable

from gapless.config.fields import is_loopback, reach
from gapless.domain import snapshot
from gapless.domain.ledger import Ledger
from gapless.domain.states import Position
from gapless.errors import Refusal
from gapless.rpc.archiver import GetPage, GetSnapshot, archiver_client
from gapless.rpc.client import Client
from gapless.runtime import host
from gapless.runtime.log import log
from gapless.runtime.metrics import Metrics
from gapless.runtime.role import RebuildError, Role
from gapless.stream import sockets
from gapless.stream.subscriber import Subscriber
from gapless_protocol.reorder import Sink

RETRY_S = 0.05
WATCH_S = 1.0
IDLE_POLL_S = 0.02
URGENT_POLL_S = 0.001
FETCH_TIMEOUT_S = 5.0
SHORT_DATAGRAM_BYTES = 1_024
LONG_DATAGRAM_BYTES = 16_384


async def fetch_ledger(archiver: Client, partial: bool) -> Ledger:
    """The archiver's ledger as it is now. Waits for as long as it takes."""
    started_s = time.monotonic()
    while True:
        try:
            return snapshot.load((await archiver.call(GetSnapshot(partial))).blob, partial)
        except Refusal as refusal:
            if time.monotonic() - started_s > FETCH_TIMEOUT_S:
                started_s = time.monotonic()
                log.warning("waiting for the engine", cause=str(refusal))
            await asyncio.sleep(RETRY_S)


async def can_follow(archiver: Client, position: Position) -> bool:
    """Whether the journal goes on from there. Waits for an answer, and refuses if the journal itself is wrong."""
    while True:
        try:
            page = await archiver.call(GetPage(position))
        except Refusal:
            await fetch_ledger(archiver, partial=True)  # waits, and says for what
            await asyncio.sleep(RETRY_S)
            continue
        if page.is_unexplained:
            raise Refusal(page.lost)
        return not page.lost


class Follower:
    """Delivers the reports after `start` to `sink`, and calls `after_burst` after each burst of them.

    An urgent follower wakes for each datagram; any other reads on a timer, and leaves the order path its core.
    If history gives up its position, the role starts afresh. If the journal lacks it for no reason, the role stops.
    """

    def __init__(
        self,
        role: Role,
        sink: Sink,
        start: Position,
        *,
        urgent: bool,
        after_burst: Callable[[], object],
        drain_s: float = 0,
    ) -> None:
        self.role = role
        self.archiver = archiver_client(role.home)
        self.caught_up = asyncio.Event()  # set once it has caught up with the archiver
        self.discard: Callable[[], bool] | None = None  # a sandbox's way to lose datagrams on purpose
        self._stream = stream = role.home.settings.stream
        self._after_burst = after_burst
        self._urgent = urgent
        self._shortcuts = itertools.cycle([True] * 7 + [False])  # sometimes read on, or a backlog could stay for ever
        self._timer_armed = False
        self._addresses: dict[str, tuple[str, int]] = {}
        self._leader = role.home.leader
        self._leader.on_move.append(self._on_move)
        self._silent = False
        self._strays_logged = 0
        unicast = stream.mode == "unicast"
        self.subscriber = Subscriber(
            role.home.secret, sink, self, start, stream.reorder_ring, unicast, time.monotonic_ns()
        )
        local = is_loopback(reach(self._leader.archiver)[0]) and not role.home.settings.cluster.etcd
        self._direct = sockets.bound_socket(("127.0.0.1" if local else "", 0))
        self._main = self._direct if unicast else sockets.multicast_receiver(stream.group, stream)
        self._choose_encryption()
        for receiver in {self._direct, self._main}:
            if urgent or receiver is not self._main:
                role.loop.add_reader(receiver, self._drain, receiver)
        role.every(IDLE_POLL_S if urgent else drain_s or stream.drain_ms / 1000, self.drain)
        role.spawn(self._watch())
        # On its own timer, since the name of a host that is down can take long to fail.
        role.every(WATCH_S, self._diagnose)
        role.checks.append(self._why_not_ready)

    def drain(self) -> None:
        self._drain(self._main)

    def seek_engine(self) -> None:
        """Subscribes at once, since an engine that has just started or moved knows no unicast subscribers."""
        self.subscriber.subscribe_soon()
        self.subscriber.poll(time.monotonic_ns())

    def add_metrics(self, metrics: Metrics) -> None:
        subscriber, reorderer = self.subscriber, self.subscriber.reorderer
        metrics.gauge("stream_lag_reports", "Reports announced but not yet released", reorderer.behind)
        metrics.gauge("stream_ring_reports", "Reports waiting behind a hole", lambda: reorderer.waiting)
        metrics.gauge("stream_silent", "Whether no datagram has come for 2 s", lambda: self._silent)
        metrics.counter("stream_gaps", "Holes seen in the report stream", lambda: reorderer.gaps)
        metrics.counter("stream_duplicates", "Reports that came again", lambda: reorderer.duplicates)
        metrics.counter("stream_rerequests", "Re-requests sent", lambda: subscriber.rerequests)
        metrics.counter("stream_pages", "Ranges fetched over TCP", lambda: subscriber.pages)
        metrics.counter("stream_datagrams", "Datagrams taken", lambda: subscriber.datagrams)
        metrics.counter("stream_malformed_datagrams", "Stray, cut or forged datagrams", lambda: subscriber.malformed)
        metrics.counter("stream_foreign_datagrams", "Datagrams of another term", lambda: subscriber.foreign)
        metrics.counter("stream_socket_drops", "Datagrams lost to a full buffer", lambda: host.socket_drops(self._main))

    def request(self, datagram: bytes) -> None:
        self._send(datagram, self._leader.archiver)

    def subscribe(self, datagram: bytes) -> None:
        self._send(datagram, self._leader.engine)

    def fetch(self, position: Position) -> None:
        self.role.spawn(self._fetch(position))

    def _on_move(self) -> None:
        self._choose_encryption()
        self.role.spawn(self._resolve())

    def _choose_encryption(self) -> None:
        encrypts = sockets.encrypts(self._stream, self._leader)
        self.subscriber.set_encrypted(encrypts)
        host.receive_runs(self._main, encrypts)
        self._read = self._read_encrypted if encrypts else self._read_clear

    def _send(self, datagram: bytes, address: str) -> None:
        # Whatever is lost here is asked for again.
        with contextlib.suppress(OSError, KeyError):
            self._direct.sendto(datagram, self._addresses[address])

    def _drain(self, receiver: socket.socket) -> None:
        now_ns = time.monotonic_ns()
        if self._read(receiver, now_ns) == sockets.BURST:
            self.role.loop.call_soon(self._drain, receiver)
        self._settle(now_ns)

    def _read_clear(self, receiver: socket.socket, now_ns: int) -> int:
        count = 0
        for count, (datagram, sender) in enumerate(sockets.waiting_datagrams(receiver), 1):
            if not sender[0].startswith("127."):
                self.subscriber.malformed += 1
            elif self.discard is None or not self.discard():
                self.subscriber.on_datagram(datagram, now_ns)
            if self._urgent and count == 1 and len(datagram) < SHORT_DATAGRAM_BYTES and next(self._shortcuts):
                break  # there is seldom a second datagram; if there is, the loop calls us again
            if self._urgent and len(datagram) > LONG_DATAGRAM_BYTES:
                self._after_burst()  # answer clients before reading more
        return count

    def _read_encrypted(self, receiver: socket.socket, now_ns: int) -> int:
        count, discard = 0, self.discard
        for run in sockets.waiting_runs(receiver):
            count += 1
            self.subscriber.on_run(run if discard is None else [each for each in run if not discard()], now_ns)
            if self._urgent and len(run) * len(run[0]) > LONG_DATAGRAM_BYTES:
                self._after_burst()
        return count

    def _settle(self, now_ns: int) -> None:
        self._after_burst()
        self.subscriber.poll(now_ns)
        if not self._timer_armed and self.subscriber.needs_poll_soon():
            self._timer_armed = True
            self.role.loop.call_later(URGENT_POLL_S, self._on_timer)

    def _on_timer(self) -> None:
        self._timer_armed = False
        self.drain()

    async def _fetch(self, position: Position) -> None:
        try:
            page = await self.archiver.call(GetPage(position), FETCH_TIMEOUT_S)
        except Refusal:
            self.subscriber.on_fetch_failed(time.monotonic_ns())
            return
        if page.is_unexplained:
            raise Refusal(page.lost)
        if page.lost:
            raise RebuildError(page.lost)
        self.subscriber.on_page(page.head, position.seq + 1, page.blob, time.monotonic_ns())
        if self.subscriber.position().seq >= page.head.seq:
            self.caught_up.set()
        self._settle(time.monotonic_ns())

    async def _watch(self) -> None:
        while True:
            # Names are looked up again and again, because a restarted container has a new address.
            await self._resolve()
            await asyncio.sleep(WATCH_S)

    async def _resolve(self) -> None:
        addresses = {}
        for address in (self._leader.archiver, self._leader.engine):
            with contextlib.suppress(OSError):
                found = await self.role.loop.getaddrinfo(*reach(address), family=socket.AF_INET)
                addresses[address] = str(found[0][4][0]), int(found[0][4][1])
        if addresses and addresses != self._addresses:
            self._addresses = addresses
            self.seek_engine()

    def _diagnose(self) -> None:
        self.drain()
        silent = self.subscriber.is_silent(time.monotonic_ns())
        if silent and not self._silent:
            log.warning("report stream silent", cause=self._explain_silence())
        elif self._silent and not silent:
            log.info("report stream heard again")
        self._silent = silent
        strays = self.subscriber.malformed
        if strays > self._strays_logged:
            cause = "another exchange or program sends to this group, or has another secret or stream.interface"
            log.warning("stray datagrams dropped", count=strays - self._strays_logged, cause=cause)
            self._strays_logged = strays

    def _explain_silence(self) -> str:
        stream = self._stream
        if stream.mode == "unicast":
            heard = f"no datagram from {self._leader.engine}: the engine is down, or UDP is blocked"
        else:
            heard = (
                f"nothing on group {stream.group} through interface {stream.interface}: the engine is down, or "
                'this network drops multicast, in which case set stream.mode = "unicast"'
            )
        return f"{heard}. Meanwhile reports are fetched over TCP, slowly"

    def _why_not_ready(self) -> str:
        return self._explain_silence() if self._silent else ""
