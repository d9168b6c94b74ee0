import pytest

from gapless.config.fields import split_address
from gapless.config.settings import StreamSettings
from gapless.errors import Refusal
from gapless.stream import sockets
from tests.exchange import needs_multicast


def test_a_reader_that_starts_late_gets_the_next_datagram():
    with sockets.bound_socket(("127.0.0.1", 0)) as early:
        target = early.getsockname()
    with sockets.udp_socket() as sender:
        send = sockets.sending_to(sender, target)
        send(b"unheard", target)
        with sockets.bound_socket(target) as reader:
            send(b"heard", target)
            reader.settimeout(30)
            assert reader.recv(100) == b"heard"


@needs_multicast
@pytest.mark.parametrize("group", ["239.255.7.99:17099", "239.255.07.99:17099"])
def test_a_group_is_sent_to_by_a_route_that_is_found_once(group):
    stream = StreamSettings(group=group)
    with sockets.multicast_sender(stream) as sender:
        target = split_address(stream.group)
        send = sockets.sending_to(sender, target)
        send(b"unheard", target)
        with sockets.multicast_receiver(stream.group, stream) as reader:
            send(b"heard", target)
            reader.settimeout(30)
            assert b"heard" in (reader.recv(100) for _ in range(2))
        assert sender.getpeername() == ("239.255.7.99", 17099)


def test_a_group_that_the_system_cannot_read_is_refused():
    with sockets.udp_socket() as sender, pytest.raises(Refusal, match="without leading zeros"):
        sockets.sending_to(sender, ("239.255.08.99", 17099))
