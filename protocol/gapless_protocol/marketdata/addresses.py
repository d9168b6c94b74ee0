"""Where a venue's feed is, and the sockets on which its datagrams arrive."""

import functools
import logging
import socket
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from ipaddress import IPv4Address

RECEIVE_BUFFER_BYTES = 4 << 20


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise ValueError(f"{address!r} is not an address such as 127.0.0.1:17014")
    return host, int(port)


@dataclass(frozen=True, kw_only=True)
class FeedAddresses:
    """Each is HOST:PORT, or empty if it is not to be used. A reader needs `group` or `soup`."""

    group: str = ""  # MoldUDP64
    requests: str = ""  # its re-requests
    soup: str = ""  # the same messages over SoupBinTCP
    glimpse: str = ""
    lookups: str = ""
    interface: str = "127.0.0.1"  # the local address on which to join the group

    def __post_init__(self) -> None:
        if not self.group and not self.soup:
            raise ValueError("a feed needs the address of its group or of its SoupBinTCP port")
        for address in filter(None, (self.group, self.requests, self.soup, self.glimpse, self.lookups)):
            split_address(address)

    def join_group(self, sockets: ExitStack) -> socket.socket:
        member = _datagram_socket(sockets)
        member.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        member.bind(split_address(self.group))
        group = IPv4Address(member.getsockname()[0])
        if group.is_multicast:
            membership = group.packed + socket.inet_aton(socket.gethostbyname(self.interface))
            member.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
        return member

    def reach_requests(self, sockets: ExitStack) -> socket.socket:
        asker = _datagram_socket(sockets)
        asker.connect(split_address(self.requests))
        return asker


def _datagram_socket(sockets: ExitStack) -> socket.socket:
    opened = sockets.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    opened.setblocking(False)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
    # Linux reports double, for its own bookkeeping.
    granted = opened.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // (2 if sys.platform == "linux" else 1)
    if granted < RECEIVE_BUFFER_BYTES:
        _warn_once(
            f"the receive buffer is {granted} bytes, so bursts are dropped and asked for again; "
            f"on Linux, set net.core.rmem_max to {RECEIVE_BUFFER_BYTES}"
        )
    return opened


@functools.cache
def _warn_once(text: str) -> None:
    logging.getLogger(__package__).warning(text)


LOCAL = FeedAddresses(
    group="239.255.17.2:17012",
    requests="127.0.0.1:17013",
    glimpse="127.0.0.1:17014",
    soup="127.0.0.1:17015",
    lookups="127.0.0.1:17016",
)
