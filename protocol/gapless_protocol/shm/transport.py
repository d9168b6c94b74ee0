"""An asyncio transport on two rings. Their Unix socket carries wake-ups, and its end is the connection's.

A side that does not poll is woken after every write. Python has no memory fence, and without one a flag
that says "asleep now" could lose a wake-up.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Final, cast, final

from mypy_extensions import i64

from gapless_protocol.shm.rings import RingError, Rings

HIGH_WATER_BYTES: Final = 65_536
WAKE_UPS_PER_READ: Final = 4_096
FIRST_RETRY_S: Final = 0.001  # nobody says when a full ring has room again
LAST_RETRY_S: Final = 0.032
LAST_REQUESTS_S: Final = 1.0  # for which a server still takes what a client wrote before it left


@final
class RingTransport:
    """If its rings promise to poll, the owner calls `poll` until `on_lost` is called, with the error if any."""

    def __init__(
        self,
        link: socket.socket,
        rings: Rings,
        protocol: asyncio.Protocol,
        peer: tuple[str, str],
        on_lost: Callable[["RingTransport", Exception | None], object] | None = None,
    ) -> None:
        self.rings: Final = rings
        self.peer = peer
        self._loop = asyncio.get_running_loop()
        self._link = link
        self._protocol = protocol
        self._receive = protocol.data_received
        self._on_lost = on_lost
        self._unsent = bytearray()
        self._unsent_bytes: i64 = 0
        self._high_water: i64 = HIGH_WATER_BYTES
        self._wake_ups: i64 = 0
        self._retry_s = FIRST_RETRY_S
        self._is_retry_due = False
        self._is_drain_due = False
        self._is_reading = True
        self._is_protocol_paused = False
        self._ends_output = False
        self._is_closing = False
        self._is_lost = False
        self._has_peer_left = False

    def start(self) -> None:
        self._loop.add_reader(self._link.fileno(), self._on_wake_up)
        self._protocol.connection_made(cast(asyncio.Transport, self))

    def poll(self) -> bool:
        """Passes on what has come, and says whether anything had."""
        if self._unsent_bytes:
            self._flush()
        if not self._is_reading:
            return False
        try:
            data = self.rings.read()
        except RingError as error:
            self._lose(error)
            return False
        if len(data) == 0:
            return False
        receive = self._receive
        receive(data)
        return True

    def write(self, data: bytes) -> None:
        if self._is_closing or self._ends_output or self._has_peer_left:
            return
        count = i64(0) if self._unsent_bytes else self._put(data)
        if count < len(data) and not self._is_lost:
            self._unsent.extend(data[count:])
            self._unsent_bytes = len(self._unsent)
            self._retry_later()
            if self._unsent_bytes > self._high_water and not self._is_protocol_paused:
                self._is_protocol_paused = True
                self._protocol.pause_writing()

    def write_eof(self) -> None:
        self._ends_output = True
        self._flush()

    def get_write_buffer_size(self) -> int:
        return self._unsent_bytes

    def set_write_buffer_limits(self, high: int) -> None:
        self._high_water = high

    def get_extra_info(self, name: str) -> object:
        return self._link if name == "socket" else self.peer if name == "peername" else None

    def pause_reading(self) -> None:
        self._is_reading = False

    def resume_reading(self) -> None:
        if not self._is_closing:
            self._is_reading = True
            self._drain_soon()

    def is_closing(self) -> bool:
        return self._is_closing

    def close(self) -> None:
        self._is_closing, self._is_reading = True, False
        self._flush()

    def abort(self) -> None:
        self._lose(None)

    def _put(self, data: bytes) -> i64:
        try:
            count = self.rings.write(data)
        except RingError as error:
            self._lose(error)
            return 0
        if count and not self.rings.peer_polls():
            with suppress(OSError):  # a full socket will wake the peer too, and a closed one is noticed by reading
                self._link.send(b"\0", socket.MSG_NOSIGNAL)
        return count

    def _flush(self) -> None:
        if self._is_lost:
            return
        try:
            room = self.rings.room()
        except RingError as error:
            self._lose(error)
            return
        if room and self._unsent_bytes:
            count = self._put(bytes(self._unsent[:room]))
            del self._unsent[:count]
            self._unsent_bytes = len(self._unsent)
            self._retry_s = FIRST_RETRY_S
        if self._is_closing and (self._unsent_bytes == 0 or self._has_peer_left):
            self._lose(None)
        elif self._unsent_bytes == 0 and self._ends_output:
            with suppress(OSError):
                self._link.shutdown(socket.SHUT_WR)
        elif self._is_protocol_paused and self._unsent_bytes <= self._high_water // 4:
            self._is_protocol_paused = False
            self._protocol.resume_writing()

    def _retry_later(self) -> None:
        if not self._is_retry_due and self._unsent_bytes:
            self._is_retry_due = True
            self._loop.call_later(self._retry_s, self._retry)
            self._retry_s = min(2 * self._retry_s, LAST_RETRY_S)

    def _retry(self) -> None:
        self._is_retry_due = False
        self._flush()
        self._retry_later()

    def _on_wake_up(self) -> None:
        try:
            count = len(self._link.recv(WAKE_UPS_PER_READ))
        except BlockingIOError:
            return
        except OSError:  # a peer that leaves wake-ups unread resets the socket
            count = 0
        self._wake_ups += count
        if count == 0:
            self._has_peer_left = True
            self._loop.remove_reader(self._link.fileno())
            if self.rings.is_server:  # a throttled client's death must not wait for its turn
                self._loop.call_later(LAST_REQUESTS_S, self.abort)
        if not self._is_drain_due:
            self._drain()

    def _drain_soon(self) -> None:
        if not self._is_drain_due:
            self._is_drain_due = True
            self._loop.call_soon(self._drain)

    def _drain(self) -> None:
        self._is_drain_due = False
        self.poll()
        if self._is_lost:
            return
        try:
            unread = self.rings.unread_bytes()
        except RingError as error:
            self._lose(error)
            return
        if self._wake_ups > self.rings.read_count + unread:
            self._lose(RingError("the peer sends wake-ups without writing"))
        elif unread and self._is_reading:
            self._drain_soon()
        elif self._has_peer_left and (self._is_reading or self._is_closing):
            self._lose(None)

    def _lose(self, error: Exception | None) -> None:
        if not self._is_lost:
            self._is_lost = self._is_closing = True
            self._is_reading = False
            self._unsent.clear()
            self._unsent_bytes = 0
            self._loop.remove_reader(self._link.fileno())
            with suppress(OSError):  # closing would not end it while a forked child has a copy
                self._link.shutdown(socket.SHUT_RDWR)
            self._loop.call_soon(self._release, error)

    def _release(self, error: Exception | None) -> None:
        self._link.close()
        self.rings.close()
        if self._on_lost is not None:
            self._on_lost(self, error)
        self._protocol.connection_lost(error)
