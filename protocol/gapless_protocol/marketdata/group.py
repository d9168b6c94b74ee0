"""A reader's UDP: the datagrams of the group, and re-requests for those that were lost."""

import asyncio
import socket
import time
from contextlib import ExitStack, suppress
from typing import Protocol

from gapless_protocol import mold
from gapless_protocol.marketdata.addresses import FeedAddresses
from gapless_protocol.marketdata.connection import FeedError, cause
from gapless_protocol.reorder import NEVER, Reorderer

DATAGRAMS_PER_TURN = 256


class Listener(Protocol):
    addresses: FeedAddresses
    order: Reorderer
    session: str

    def on_datagram(self, datagram: bytes, is_group: bool) -> None:
        """It is well formed, and may be several joined. It comes from the group, or answers a re-request."""

    def on_failure(self, error: Exception) -> None:
        """Called if `on_datagram` raised. The loop would only log that, and go on with damaged books."""


class Membership:
    """Membership of the multicast group, which lasts until `sockets` is closed."""

    def __init__(self, listener: Listener, drain_s: float, sockets: ExitStack) -> None:
        self._listener = listener
        self._drain_s = drain_s
        self._loop = asyncio.get_running_loop()
        self._drain_timer: asyncio.TimerHandle | None = None
        self._request_timer: asyncio.TimerHandle | None = None
        addresses = listener.addresses
        try:
            self._member = addresses.join_group(sockets)
            self._asker = addresses.reach_requests(sockets) if addresses.requests else None
        except OSError as error:
            where = f"{addresses.group} on interface {addresses.interface}"
            raise FeedError(f"cannot join {where}: {cause(error)}") from None
        sockets.callback(self._leave)
        self._loop.add_reader(self._member.fileno(), self._drain_group)
        if self._asker is not None:
            self._loop.add_reader(self._asker.fileno(), self._drain, self._asker)

    def _leave(self) -> None:
        for opened in filter(None, (self._member, self._asker)):
            self._loop.remove_reader(opened.fileno())
        for timer in filter(None, (self._request_timer, self._drain_timer)):
            timer.cancel()

    def _drain_group(self) -> None:
        """With `drain_s`, a timer reads for as long as it finds something."""
        taken = self._drain(self._member)
        if self._drain_s and taken:
            self._loop.remove_reader(self._member.fileno())
            rest_s = 0 if taken == DATAGRAMS_PER_TURN else self._drain_s
            self._drain_timer = self._loop.call_later(rest_s, self._drain_group)
        elif self._drain_s:
            self._loop.add_reader(self._member.fileno(), self._drain_group)

    def _drain(self, source: socket.socket) -> int:
        received: list[bytes] = []
        with suppress(OSError):  # nothing more to read, or an ICMP error for a refused re-request
            for _ in range(DATAGRAMS_PER_TURN):
                received.append(source.recv(65536))
        try:
            for datagram in mold.joined(received):
                self._listener.on_datagram(datagram, source is self._member)
            self._ask()
        except Exception as error:
            self._listener.on_failure(error)
        return len(received)

    def _ask(self) -> None:
        order = self._listener.order
        if self._asker is None or order.request_due_ns == NEVER:
            return
        now_ns = time.monotonic_ns()
        if count := order.take_request(now_ns):
            with suppress(OSError):  # a lost re-request is repeated
                self._asker.send(mold.header(self._listener.session.encode("latin-1").ljust(10), order.next_seq, count))
        if self._request_timer is not None:
            self._request_timer.cancel()
        delay_s = max(int(order.request_due_ns - now_ns) / 1e9, 0.001)
        self._request_timer = self._loop.call_later(delay_s, self._ask)
