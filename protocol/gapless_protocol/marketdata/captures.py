"""MoldUDP64 in a pcap or pcapng capture: each message once, in sequence."""

import heapq
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from io import BufferedIOBase

import dpkt

from gapless_protocol import mold
from gapless_protocol.codecs import itch
from gapless_protocol.codecs import mold as layout
from gapless_protocol.marketdata import framing, kinds, messages

MAX_RECORD_BYTES = 1 << 24
REORDER_BYTES = 1 << 24  # how many bytes of later packets may arrive before a late one
PCAPNG = bytes.fromhex("0a0d0d0a")
PCAP_BYTE_ORDERS = {
    bytes.fromhex(magic): order
    for magic, order in (("a1b2c3d4", ">"), ("a1b23c4d", ">"), ("d4c3b2a1", "<"), ("4d3cb2a1", "<"))
}
MAGICS = {PCAPNG, *PCAP_BYTE_ORDERS}
INTERFACE_BLOCK, OLD_PACKET_BLOCK, SIMPLE_PACKET_BLOCK, PACKET_BLOCK = 1, 2, 3, 6
# By link type: where the header has its EtherType, if it has one, and the header's length.
LINK_HEADERS: dict[int, tuple[int | None, int]] = {
    0: (None, 4),  # BSD loopback
    1: (12, 14),  # Ethernet
    101: (None, 0),  # raw IP
    108: (None, 4),  # OpenBSD loopback
    113: (14, 16),  # Linux's "any"
    228: (None, 0),  # raw IPv4
    229: (None, 0),  # raw IPv6
    276: (0, 20),  # Linux's "any", version 2
}
VLAN_TYPES = {b"\x81\x00", b"\x88\xa8", b"\x91\x00"}
IP_TYPES = {b"\x08\x00", b"\x86\xdd"}
NOT_MOLD = "not MoldUDP64"


class GapWarning(UserWarning):
    """Messages are missing, so books that are built past them may be wrong."""


class SkippedWarning(UserWarning):
    """Packets of the capture were not read."""


class Capture:
    """Follows the first session to its end, and then the next. `offset` is that of the record being read."""

    def __init__(self, file: BufferedIOBase, warn: Callable[[Warning], None]) -> None:
        self.offset = 0
        self._file = file
        self._warn = warn
        self._skipped: Counter[str] = Counter()
        self._session = b""
        self._past_sessions: set[bytes] = set()
        self._ended = False
        self._first_seq = self._next_seq = 0
        self._early: list[tuple[int, int, bytes]] = []  # a heap of first number, count and blocks
        self._early_bytes = 0

    def runs(self) -> Iterator[tuple[int, bytes]]:
        """Raises ValueError at a fault, after the messages that precede it."""
        found, fault = False, ""
        try:
            for link, frame in self._frames():
                datagram = _datagram(link, frame)
                if isinstance(datagram, str):
                    self._skipped[datagram] += 1
                else:
                    found = found or len(datagram) > layout.HEADER_SIZE
                    yield from self._take(datagram)
        except (struct.error, IndexError):
            fault = "the capture's record here is cut short or damaged"
        except ValueError as error:
            fault = str(error)
        yield from self._release(0)
        skipped = ", ".join(f"{count:,} ({cause})" for cause, count in self._skipped.most_common(10))
        if fault or not found:
            raise ValueError(
                fault or f"the capture ends without a MoldUDP64 packet of messages; skipped: {skipped or 0}"
            )
        if skipped:
            self._warn(SkippedWarning(f"packets skipped: {skipped}"))

    def _take(self, datagram: bytes) -> Iterator[tuple[int, bytes]]:
        session, seq = layout.header_session(datagram, 0), layout.header_sequence(datagram, 0)
        blocks = datagram[layout.HEADER_SIZE :]
        if blocks and seq and (not self._session or (self._ended and session not in self._past_sessions)):
            yield from self._release(0)
            self._session, self._ended, self._first_seq, self._next_seq = session, False, 0, 0
            self._past_sessions.add(session)
        if seq and session != self._session:
            if blocks:
                self._skipped[f"of another session, {session.decode('latin-1').strip()!a}"] += 1
            return
        end, count = framing.valid_blocks(blocks, messages.LENGTHS)
        if end < len(blocks):
            raise ValueError(f"in this packet, {messages.objection(blocks, end)}")
        if seq:
            self._ended |= layout.header_count(datagram, 0) == mold.END_OF_SESSION or _ends_session(blocks, count)
            heapq.heappush(self._early, (seq, count, blocks))
            self._early_bytes += len(datagram)
            yield from self._release(REORDER_BYTES)
        elif blocks:  # some captures are published with their numbers zeroed
            yield 0, blocks

    def _release(self, kept_bytes: int) -> Iterator[tuple[int, bytes]]:
        """Yields what is next in sequence. It skips a gap once more than `kept_bytes` are waiting behind it."""
        while self._early and (self._early[0][0] <= max(self._next_seq, 1) or self._early_bytes > kept_bytes):
            seq, count, blocks = heapq.heappop(self._early)
            self._early_bytes -= layout.HEADER_SIZE + len(blocks)
            if not self._first_seq:
                self._first_seq = self._next_seq = seq
            if seq > self._next_seq:
                self._warn(GapWarning(f"the capture has a gap: messages {self._next_seq} to {seq - 1} are missing"))
                self._next_seq = seq
            if seq + count > self._next_seq:
                yield self._next_seq, blocks[mold.fit_blocks(blocks, 0, len(blocks), self._next_seq - seq)[0] :]
                self._next_seq = seq + count
            elif count and seq < self._first_seq:
                self._skipped["too far out of order"] += 1

    def _frames(self) -> Iterator[tuple[int, bytes]]:
        """Each frame, with its link type. dpkt's readers see only the first interface, and miss a truncation."""
        magic = self._read(4)
        if magic == PCAPNG:
            yield from self._pcapng_frames()
            return
        order = PCAP_BYTE_ORDERS[magic]
        (link,) = struct.unpack(f"{order}16xI", self._read(20))
        while head := self._start_record(16):
            yield link & 0xFFFF, self._read(struct.unpack(f"{order}8xI4x", head)[0])

    def _pcapng_frames(self) -> Iterator[tuple[int, bytes]]:
        order, head = "<", PCAPNG + self._read(8)
        links: list[int] = []
        while head:
            if head.startswith(PCAPNG):
                order, links = "<" if head.endswith(bytes.fromhex("4d3c2b1a")) else ">", []
            kind, size = struct.unpack(f"{order}II4x", head)
            block = head + self._read(size - len(head))
            if kind == INTERFACE_BLOCK:
                links += struct.unpack_from(f"{order}H", block, 8)
            elif kind == SIMPLE_PACKET_BLOCK:
                yield links[0], block[12:-4]
            elif kind == PACKET_BLOCK or kind == OLD_PACKET_BLOCK:
                interface, length = struct.unpack_from(order + ("I8xI" if kind == PACKET_BLOCK else "H10xI"), block, 8)
                yield links[interface], block[28 : 28 + length]
            head = self._start_record(12)

    def _start_record(self, size: int) -> bytes:
        self.offset = self._file.tell()
        return self._file.read(size)

    def _read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_RECORD_BYTES or len(data := self._file.read(size)) < size:
            raise IndexError
        return data


def _ends_session(blocks: bytes, count: int) -> bool:
    last = mold.fit_blocks(blocks, 0, len(blocks), count - 1)[0]
    is_event = count > 0 and itch.header_type(blocks, last) == kinds.EVENT
    return is_event and itch.event_code(blocks, last) == kinds.LAST_MESSAGE


def _datagram(link: int, frame: bytes) -> bytes | str:
    """The frame's MoldUDP64 datagram, or the reason why it has none."""
    if link not in LINK_HEADERS:
        return f"of link type {link}"
    type_at, start = LINK_HEADERS[link]
    if type_at is not None:
        while frame[type_at : type_at + 2] in VLAN_TYPES:
            type_at, start = start + 2, start + 4
        if frame[type_at : type_at + 2] not in IP_TYPES:
            return NOT_MOLD
    try:
        ip = (dpkt.ip6.IP6 if frame[start] >> 4 == 6 else dpkt.ip.IP)(frame[start:])
    except (dpkt.UnpackError, IndexError, AttributeError):
        return "with a damaged IP header"
    if isinstance(ip, dpkt.ip.IP) and (ip.mf or ip.offset):
        return "IP fragments"
    if not isinstance(ip.data, dpkt.udp.UDP):
        return NOT_MOLD
    size = ip.data.ulen - ip.data.__hdr_len__
    datagram = bytes(ip.data.data[:size])
    if len(datagram) < size:
        return "cut short by the capture's snapshot length"
    if len(datagram) < layout.HEADER_SIZE:
        return NOT_MOLD
    count = layout.header_count(datagram, 0)
    count = 0 if count == mold.END_OF_SESSION else count
    is_whole = mold.fit_blocks(datagram, layout.HEADER_SIZE, len(datagram), count) == (len(datagram), count)
    return datagram if is_whole and 0 <= layout.header_sequence(datagram, 0) < mold.MAX_SEQUENCE else NOT_MOLD
