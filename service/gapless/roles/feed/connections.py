"""What the feed's three TCP ports share: SoupBinTCP's login and heartbeats, limits, and fair turns."""

import asyncio
import socket
import time
from collections import Counter, OrderedDict
from functools import cached_property
from typing import cast

from gapless.runtime.log import log
from gapless_protocol import codes, soup
from gapless_protocol.soup import Login
from gapless_protocol.soup_server import ProtocolError, SoupServer

TICK_S = 0.25
LOGIN_S = 10.0
IDLE_S = 30.0
LINGER_S = 60.0  # how long a reader has to read the last messages before we close
MAX_IDLE_PACKETS_PER_TICK = 256  # the most packets that ask for nothing, such as heartbeats
UNSENT_BYTES = 256 << 10
WORK_S = 0.002
REST_PER_WORK = 2
LONGEST_REST_S = 0.02


class ReaderRegistry:
    """Replays, snapshots and lookups take short turns, and together use at most a third of the time."""

    def __init__(self, max_readers: int) -> None:
        self.max_readers = max_readers
        self.readers: set[FeedConnection] = set()
        self.dismissed = 0
        self._hosts: Counter[str] = Counter()
        self._queue: OrderedDict[FeedConnection, None] = OrderedDict()
        self._scheduled = False
        self._worked_s = 0.0

    def admit(self, reader: "FeedConnection") -> str:
        """Returns the reason to refuse the connection, if there is one."""
        if len(self.readers) >= self.max_readers:
            return f"the feed has its {self.max_readers} readers (feed.max_readers)"
        if not reader.host.startswith("127.") and self._hosts[reader.host] >= self.max_readers // 4:
            return f"one host may have {self.max_readers // 4} connections (a quarter of feed.max_readers)"
        self.readers.add(reader)
        self._hosts[reader.host] += 1
        return ""

    def leave(self, reader: "FeedConnection") -> None:
        self._queue.pop(reader, None)
        if reader in self.readers:
            self.readers.remove(reader)
            self._hosts[reader.host] -= 1
            if not self._hosts[reader.host]:
                del self._hosts[reader.host]

    def enqueue(self, reader: "FeedConnection") -> None:
        self._queue[reader] = None
        if not self._scheduled:
            self._scheduled = True
            asyncio.get_running_loop().call_soon(self._give_turn)

    def tick(self) -> None:
        now_s = time.monotonic()
        for reader in list(self.readers):
            reader.tick(now_s)

    def _give_turn(self) -> None:
        if not self._queue:
            self._scheduled = False
            return
        reader, _ = self._queue.popitem(last=False)
        started_s = time.monotonic()
        if reader.can_send() and reader.take_turn():
            self._queue[reader] = None
        self._worked_s += time.monotonic() - started_s
        rest_s = 0.0
        if self._worked_s >= WORK_S:
            rest_s, self._worked_s = min(REST_PER_WORK * self._worked_s, LONGEST_REST_S), 0.0
        asyncio.get_running_loop().call_later(rest_s, self._give_turn)


class FeedConnection(asyncio.Protocol):
    """Any user name and password will do. A reader that stops reading is sent no more until it reads again."""

    transport: asyncio.Transport

    def __init__(self, registry: ReaderRegistry) -> None:
        self.registry = registry
        self.host = ""
        self.logged_in = False
        self.deadline_s = time.monotonic() + LOGIN_S
        self._full = False
        self._finished = False
        self._idle_packets = 0

    @cached_property
    def soup(self) -> SoupServer:
        return SoupServer(self.transport, time.monotonic_ns())

    def log_in(self, login: Login) -> None:
        raise NotImplementedError

    def take_turn(self) -> bool:
        """Does a little of its work, and says whether there is more."""
        raise NotImplementedError

    def on_request(self, payload: bytes) -> None:
        self.dismiss("this port takes no messages")

    def gets_heartbeats(self) -> bool:
        return True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(UNSENT_BYTES)
        # Left to itself, the kernel would take megabytes for each reader that has stalled.
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, UNSENT_BYTES)
        self.host = (transport.get_extra_info("peername") or ("",))[0]
        if objection := self.registry.admit(self):
            self.dismiss(objection)

    def connection_lost(self, exc: Exception | None) -> None:
        self.registry.leave(self)

    def pause_writing(self) -> None:
        self._full = True

    def resume_writing(self) -> None:
        self._full = False
        if self.logged_in:
            self.registry.enqueue(self)

    def data_received(self, data: bytes) -> None:
        server = self.soup
        server.receive(data, time.monotonic_ns())
        try:
            while not self.transport.is_closing() and (kind := server.peek()):
                self._on_packet(kind)
                server.consume()
        except ProtocolError as error:
            self.dismiss(str(error))

    def can_send(self) -> bool:
        return not (self._full or self._finished or self.transport.is_closing())

    def send(self, packets: bytes) -> None:
        if not self._finished:
            self.soup.send(packets, time.monotonic_ns())

    def accept(self, session: str, seq: int) -> None:
        self.logged_in = True
        self.deadline_s = float("inf")
        self.send(soup.login_accepted(session, seq))
        self.registry.enqueue(self)

    def reject_session(self, current: str) -> None:
        self.finish(soup.login_rejected(codes.SESSION_UNAVAILABLE, f"the current session is {current}"))

    def finish(self, packets: bytes) -> None:
        # Close only our side. A heartbeat to a closed socket would reset it, and the reader would lose the end.
        if not self._finished and not self.transport.is_closing():
            self.send(packets)
            self._finished = True
            self.deadline_s = min(self.deadline_s, time.monotonic() + LINGER_S)
            self.transport.write_eof()

    def dismiss(self, reason: str) -> None:
        log.warning("reader dismissed", peer=self.host, cause=reason)
        self.registry.dismissed += 1
        self.send(soup.debug(reason))
        self.transport.abort()

    def tick(self, now_s: float) -> None:
        self._idle_packets = 0
        if now_s > self.deadline_s:
            self.dismiss("it took too long to read to the end" if self.logged_in else f"no login in {LOGIN_S:g} s")
        elif now_s - int(self.soup.heard_ns) / 1e9 > IDLE_S:
            self.dismiss(f"no heartbeat for {IDLE_S:g} s")
        elif self.logged_in and self.can_send() and self.gets_heartbeats():
            self.soup.keep_alive(int(now_s * 1e9), int(TICK_S * 1e9))

    def _on_packet(self, kind: int) -> None:
        if kind == codes.LOGIN_REQUEST:
            self.log_in(self.soup.login())
        elif kind == codes.UNSEQUENCED and self.logged_in:
            self.on_request(self.soup.inbox[self.soup.payload_at() : self.soup.end])
        elif kind == codes.LOGOUT:
            self.transport.abort()
        else:
            self._idle_packets += 1
            if self._idle_packets > MAX_IDLE_PACKETS_PER_TICK:
                self.dismiss("too many heartbeats or debug packets")
