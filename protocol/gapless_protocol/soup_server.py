"""The server's side of one SoupBinTCP connection: framing, the order of packets, and heartbeats."""

from typing import Final, Protocol, final

from mypy_extensions import i64

from gapless_protocol import codes, soup
from gapless_protocol.codecs import soup as layout

MAX_PACKET_BYTES: Final = 1_024  # of any type but Debug
HEARTBEAT: Final = soup.packet(codes.SERVER_HEARTBEAT)
END_OF_SESSION: Final = soup.packet(codes.END_OF_SESSION)


class ProtocolError(Exception):
    """The client sent something that cannot be read. Its connection closes."""


class Transport(Protocol):
    """The part of an asyncio transport that a core uses."""

    def write(self, data: bytes, /) -> None: ...
    def get_write_buffer_size(self) -> int: ...
    def pause_reading(self) -> None: ...
    def resume_reading(self) -> None: ...
    def is_closing(self) -> bool: ...
    def close(self) -> None: ...
    def abort(self) -> None: ...


@final
class SoupServer:
    """The caller looks at one packet at a time, and may leave it for later by not calling `consume`."""

    def __init__(self, transport: Transport, now_ns: i64) -> None:
        self.transport = transport
        self.heard_ns = now_ns
        self.sent_ns = now_ns
        self.has_login = False  # the client has sent a Login Request
        self.inbox = b""
        self.at: i64 = 0  # where the next packet starts
        self.end: i64 = 0  # where it ends, once `peek` has found it whole

    def receive(self, data: bytes, now_ns: i64) -> None:
        self.heard_ns = now_ns
        self.inbox = self.inbox[self.at :] + data if len(self.inbox) else data
        self.at = 0

    def peek(self) -> i64:
        """The next packet's type, or 0 until it is whole. Raises ProtocolError as soon as its header is wrong."""
        size: i64 = len(self.inbox)
        if self.at + layout.HEADER_SIZE > size:
            if soup.packet_end(self.inbox, self.at):
                raise ProtocolError("a packet of length 0 has no place here")
            return 0
        kind = layout.header_type(self.inbox, self.at)
        length = layout.header_length(self.inbox, self.at)
        if kind != codes.UNSEQUENCED or not self.has_login or length < 2 or length > MAX_PACKET_BYTES:
            self._check(kind, length)
        self.end = self.at + soup.LENGTH_BYTES + length
        return kind if self.end <= size else i64(0)

    def payload_at(self) -> i64:
        return self.at + layout.HEADER_SIZE

    def login(self) -> soup.Login:
        """Reads the next packet as a Login Request."""
        self.has_login = True
        try:
            return soup.parse_login_request(self.inbox[self.payload_at() : self.end])
        except ValueError as error:
            raise ProtocolError(str(error)) from None

    def consume(self) -> None:
        self.at = self.end
        if self.at >= len(self.inbox):
            self.discard_input()

    def discard_input(self) -> None:
        self.inbox = b""
        self.at = 0

    def send(self, packets: bytes, now_ns: i64) -> None:
        self.sent_ns = now_ns
        if not self.transport.is_closing():
            self.transport.write(packets)

    def keep_alive(self, now_ns: i64, timer_step_ns: i64) -> None:
        """Sends a heartbeat if the next call would be too late for one within a second."""
        if now_ns - self.sent_ns + timer_step_ns >= 1_000_000_000:
            self.send(HEARTBEAT, now_ns)

    def _check(self, kind: i64, length: i64) -> None:
        if kind == codes.UNSEQUENCED:
            if not self.has_login:
                raise ProtocolError("data came before the login")
        elif kind == codes.LOGIN_REQUEST:
            if self.has_login:
                raise ProtocolError("a second login came on one connection")
        elif kind != codes.CLIENT_HEARTBEAT and kind != codes.LOGOUT and kind != codes.DEBUG:
            raise ProtocolError(f"unknown SoupBinTCP packet type {bytes([kind])!r}")
        if length < (2 if kind == codes.UNSEQUENCED else 1) or (length > MAX_PACKET_BYTES and kind != codes.DEBUG):
            raise ProtocolError(f"a packet of type {bytes([kind])!r} cannot have length {length}")
