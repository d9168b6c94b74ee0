"""UDP sockets, none of which ever blocks."""

import socket
import sys
from collections.abc import Callable, Iterator
from ipaddress import IPv4Address

from gapless.config.fields import is_encrypted, is_loopback, split_address
from gapless.config.leader_addresses import LeaderAddresses
from gapless.config.settings import StreamSettings
from gapless.errors import Refusal
from gapless.runtime import host
from gapless_protocol.mold import ETHERNET_DATAGRAM_BYTES

MAX_DATAGRAM_BYTES = 65_536
CONTROL_BYTES = socket.CMSG_SPACE(4)
BURST = 256  # datagrams read before the loop gets a turn

SendTo = Callable[[bytes, tuple[str, int]], object]


def udp_socket() -> socket.socket:
    made = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    made.setblocking(False)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, host.UDP_BUFFER_BYTES)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, host.UDP_BUFFER_BYTES)
    return made


def bound_socket(address: tuple[str, int]) -> socket.socket:
    made = udp_socket()
    made.bind(address)
    return made


def multicast_sender(stream: StreamSettings) -> socket.socket:
    sender = udp_socket()
    try:
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, _interface(stream))
    except OSError as error:
        raise _no_multicast(stream, error) from None
    sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, stream.ttl)
    return sender


def sending_to(sender: socket.socket, target: tuple[str, int]) -> SendTo:
    """The `sendto` of a socket with no other target. Unless it is connected, Linux finds a group's route each time."""
    try:
        address = IPv4Address(socket.inet_aton(target[0]))
    except OSError:
        raise Refusal(f"{target[0]} is not an IPv4 address; write its numbers without leading zeros") from None
    # Connected to one reader, it would lose a datagram each time that nobody listens. A link that is down has no route.
    if address.is_multicast and not sender.connect_ex(target):
        return lambda datagram, _: sender.send(datagram)
    return sender.sendto


def multicast_receiver(group: str, stream: StreamSettings) -> socket.socket:
    address = split_address(group)
    receiver = udp_socket()
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        # Bound to the group, it hears no other group on the same port.
        receiver.bind(address)
        receiver.setsockopt(
            socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton(address[0]) + _interface(stream)
        )
    except OSError as error:
        raise _no_multicast(stream, error) from None
    return receiver


def datagram_bytes(stream: StreamSettings, server_address: str) -> int:
    """The largest datagram to send: large only where nothing can leave this host."""
    if stream.datagram_bytes >= ETHERNET_DATAGRAM_BYTES:
        return stream.datagram_bytes
    hosts = (stream.interface, split_address(server_address)[0])
    return host.LOOPBACK_DATAGRAM_BYTES if all(map(is_loopback, hosts)) else ETHERNET_DATAGRAM_BYTES


def encrypts(stream: StreamSettings, leader: LeaderAddresses) -> bool:
    """All datagrams between roles are encrypted if any of them can leave the host."""
    is_multicast_afar = stream.mode == "multicast" and not is_loopback(stream.interface)
    return is_multicast_afar or is_encrypted(leader.engine) or is_encrypted(leader.archiver)


def waiting_datagrams(receiver: socket.socket) -> Iterator[tuple[bytes, tuple[str, int]]]:
    for _ in range(BURST):
        try:
            yield receiver.recvfrom(MAX_DATAGRAM_BYTES)
        except BlockingIOError:
            return


def waiting_runs(receiver: socket.socket) -> Iterator[list[bytes]]:
    """The datagrams of each read, after `host.receive_runs`."""
    for _ in range(BURST):
        try:
            data, control, _, _ = receiver.recvmsg(MAX_DATAGRAM_BYTES, CONTROL_BYTES)
        except BlockingIOError:
            return
        size = int.from_bytes(control[0][2], sys.byteorder) if control else 0
        yield [data[at : at + size] for at in range(0, len(data), size)] if size else [data]


def _interface(stream: StreamSettings) -> bytes:
    return socket.inet_aton(socket.gethostbyname(stream.interface))


def _no_multicast(stream: StreamSettings, error: OSError) -> Refusal:
    return Refusal(
        f"no multicast on interface {stream.interface}: {error.strerror}; "
        'set stream.interface to an address of this host, or stream.mode = "unicast"'
    )
